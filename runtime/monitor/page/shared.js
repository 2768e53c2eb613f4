// What the parts of the page share. Every name from the world is set as text, never as markup.

export const PALETTE = ["#5cc8ff", "#ffb454", "#7ee787", "#ff7b9c", "#c8a2ff", "#4fe0d0", "#f2e966", "#b0bccf"];

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function swatch(colour, className = "swatch") {
  const made = element("span", className);
  made.style.background = colour;
  return made;
}

export function number(value) {
  if (value === null) return "not finite";
  if (Array.isArray(value)) return `[${value.slice(0, 16).map(number).join(" ")}${value.length > 16 ? " …" : ""}]`;
  const whole = Number.isInteger(value) || Math.abs(value) >= 1000;
  return value.toLocaleString("en", whole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

// Match a canvas to its size on the screen, and return the device's pixels per CSS pixel.
export function fitCanvas(canvas) {
  const ratio = Math.min(devicePixelRatio, 2);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.max(Math.round(size * ratio), 1));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return ratio;
}

// A reply is one line of JSON, and then any float32 data.
export async function ask(command, fields = {}) {
  let response;
  try {
    response = await fetch(`api/${command}${location.search}`, { method: "POST", body: JSON.stringify(fields) });
    if (!response.ok) return { error: await response.text(), ended: response.status === 403 };
    const bytes = new Uint8Array(await response.arrayBuffer());
    const end = bytes.indexOf(10);
    const reply = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
    return { ...reply, data: new Float32Array(bytes.slice(end + 1).buffer) };
  } catch {
    return { error: "The world has ended, or its page is no longer served.", ended: true };
  }
}

// What the parts of the page share. Every name from the world is set as text, never as markup.

export const byId = (id) => document.getElementById(id);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export const figure = (text, className = "") => element("span", `figure ${className}`, text);

export function swatch(colour, className = "swatch") {
  const made = element("span", className);
  made.style.background = colour;
  return made;
}

export function checkbox(checked, onChange) {
  const box = Object.assign(element("input", ""), { type: "checkbox", checked });
  box.addEventListener("change", () => onChange(box.checked));
  return box;
}

// Text that has not changed is left alone, so that it can be selected and costs no layout.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const shapes = new WeakMap();

// Give a node new children only if `shape`, which is all that they depend on, has changed.
export function rebuild(node, shape, makeChildren) {
  const text = JSON.stringify(shape);
  if (shapes.get(node) !== text) node.replaceChildren(...makeChildren());
  shapes.set(node, text);
}

export function setFigures(node, texts) {
  node.querySelectorAll(".figure").forEach((cell, index) => setText(cell, texts[index]));
}

// A list of names, each with a text.
export function showRows(node, rows) {
  const names = rows.map(([name]) => name);
  rebuild(node, names, () => names.flatMap((name) => [element("span", "dim", name), figure("")]));
  setFigures(node, rows.map(([, text]) => text));
}

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FRACTION = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const EXACT = new Intl.NumberFormat("en", { maximumSignificantDigits: 14 });

export function number(value) {
  if (typeof value === "bigint") return WHOLE.format(value);
  if (!Number.isFinite(value)) return "not finite";
  const size = Math.abs(value);
  if (size >= 1e16 || (size && size < 1e-4)) return value.toExponential(3);
  return (size >= 1000 ? WHOLE : FRACTION).format(value || 0);
}

const PRECISE = new Intl.NumberFormat("en", { maximumSignificantDigits: 6, maximumFractionDigits: 1, roundingPriority: "morePrecision" });

// A total's value, whose decimals matter however large it is.
export const reading = (value) => (typeof value === "number" && Math.abs(value) >= 100 && Math.abs(value) < 1e15 ? PRECISE.format(value) : number(value));

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(element("a", ""), { href, download: `${name.replace(/[^\p{L}\p{N}-]+/gu, "_")}.csv` }).click();
  URL.revokeObjectURL(href);
}

// A round number on an axis, with all of its digits.
export function roundNumber(value) {
  const size = Math.abs(value);
  if (size >= 1e9 || (size && size < 1e-4)) return Number(value.toPrecision(14)).toExponential();
  return EXACT.format(value || 0);
}

// Round numbers from `low` to `high`, about `count` at most, and at least `least` apart.
export function roundSteps(low, high, count, least = 0) {
  const wanted = Math.max((high - low) / Math.max(count, 1), least);
  const unit = 10 ** Math.floor(Math.log10(wanted));
  const step = unit * [1, 2, 5, 10].find((times) => times * unit >= wanted);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 || 0 }, (_, index) => (first + index) * step);
}

// Match a canvas to its size on the screen, and return the device's pixels per CSS pixel.
export function fitCanvas(canvas) {
  const ratio = Math.min(devicePixelRatio, 2);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.max(Math.round(size * ratio), 1));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return ratio;
}

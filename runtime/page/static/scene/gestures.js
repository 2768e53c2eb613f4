// Moves the camera by mouse, touch and keyboard.

const CLICK_PIXELS = 5;
const KEY_PIXELS = 40;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOMS = { "+": 1.25, "=": 1.25, "-": 0.8 };

export function hint(camera) {
  const is3d = camera.dims === 3;
  if (camera.canvas.matches(":focus-visible")) {
    return `arrows ${is3d ? "turn, with shift pan" : "pan"} · + − zoom · 0 fits · Enter inspects`;
  }
  if (matchMedia("(pointer: coarse)").matches) return `drag to ${is3d ? "turn" : "pan"} · pinch to zoom · tap to inspect`;
  return `drag to ${is3d ? "turn, with shift to pan" : "pan"} · scroll to zoom · click to inspect`;
}

// `on` has `move(hasPanned)`, `click(x, y, reach)`, `hover(x, y)` and `escape()`.
export function listen(camera, on) {
  const { canvas } = camera;
  const pointers = new Map();
  let travelled = 0;
  let pinched = [0, 0, 0]; // how far the middle of two fingers has gone on each axis, and they from each other

  function drag(x, y, wantsPan) {
    const turns = camera.dims === 3 && !wantsPan;
    if (turns) camera.turn(x, y); else camera.pan(x, y);
    on.move(!turns);
  }

  function pinch(from, to, other) {
    const apart = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
    camera.zoom(apart(to) / apart(from), (from[0] + other[0]) / 2, (from[1] + other[1]) / 2);
    camera.pan((to[0] - from[0]) / 2, (to[1] - from[1]) / 2);
    pinched = [(to[0] - from[0]) / 2, (to[1] - from[1]) / 2, apart(to) - apart(from)].map((part, at) => part + pinched[at]);
    on.move(Math.hypot(pinched[0], pinched[1]) > Math.abs(pinched[2]) + 4 * CLICK_PIXELS);
  }

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    pinched = [0, 0, 0];
    travelled = pointers.size > 1 || event.button ? Infinity : 0;
  });
  canvas.addEventListener("pointermove", (event) => {
    const [from, to] = [pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
    on.hover(...to);
    if (!from) return;
    travelled = Math.max(travelled, Math.hypot(to[0] - from[0], to[1] - from[1]));
    if (travelled < CLICK_PIXELS) return;
    pointers.set(event.pointerId, to);
    const other = [...pointers.values()].find((place) => place !== to);
    if (other) pinch(from, to, other);
    else drag(to[0] - from[0], to[1] - from[1], event.shiftKey || event.buttons > 1);
  });
  canvas.addEventListener("pointerup", (event) => {
    const wasClick = pointers.delete(event.pointerId) && travelled < CLICK_PIXELS;
    if (wasClick) on.click(event.offsetX, event.offsetY, event.pointerType === "touch" ? 14 : 6);
  });
  canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => on.hover());
  canvas.addEventListener("contextmenu", (event) => camera.dims === 3 && event.preventDefault());
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    camera.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 30 : 1) / 400), event.offsetX, event.offsetY);
    on.move(false);
  }, { passive: false });

  canvas.addEventListener("keydown", (event) => {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key in ARROWS) drag(...ARROWS[key].map((part) => part * KEY_PIXELS), event.shiftKey);
    else if (key in ZOOMS || key === "0") {
      if (key === "0") camera.reset(); else camera.zoom(ZOOMS[key]);
      on.move(false);
    } else if (key === "Enter") on.click(canvas.clientWidth / 2, canvas.clientHeight / 2, KEY_PIXELS / 2);
    else if (key === "Escape") on.escape();
    else return;
    event.preventDefault();
  });
}

// The world's own coordinates, along its edges.

import { clamp, roundNumber, roundSteps } from "../shared.js";

const GAP = 11; // from an edge to the middle of its labels

function label(pen, text, x, y, angle = 0) {
  pen.save();
  pen.translate(x, y);
  pen.rotate(angle);
  pen.strokeText(text, 0, 0);
  pen.fillText(text, 0, 0);
  pen.restore();
}

// They stay on the canvas when the edges leave it.
function flat(pen, camera, origin) {
  const { clientWidth: width, clientHeight: height } = camera.canvas;
  const [left, bottom] = camera.project(camera.lo);
  const [low, high] = [camera.unproject(2 * GAP, height - 2 * GAP), camera.unproject(width - 2 * GAP, 2 * GAP)];
  for (const axis of [0, 1]) {
    const [from, to] = [Math.max(low[axis], camera.lo[axis]), Math.min(high[axis], camera.hi[axis])];
    for (const value of roundSteps(from + origin[axis], to + origin[axis], (to - from) * camera.scale / 80)) {
      const at = camera.project([value - origin[0], value - origin[1]])[axis];
      const [text, under] = [roundNumber(value), clamp(bottom + GAP, 0, height - GAP)];
      if (!axis) label(pen, text, at, under);
      else if (at + pen.measureText(text).width / 2 < under - 5) label(pen, text, clamp(left - GAP, GAP, width), at, -Math.PI / 2);
    }
  }
}

// Each axis is named beside the one of its four edges that is lowest on the canvas, or for z farthest left.
function solid(pen, camera, origin) {
  const { lo, hi } = camera;
  const middle = lo.map((low, axis) => (low + hi[axis]) / 2);
  const centre = camera.project(middle);
  for (const axis of [0, 1, 2]) {
    const onEdge = (edge, value) => camera.project(middle.map((_, other) => (
      other === axis ? value : [lo, hi][edge >> (other + 2 - axis) % 3 & 1][other])));
    const outward = (edge) => (axis < 2 ? onEdge(edge, middle[axis])[1] : -onEdge(edge, middle[axis])[0]);
    const [edge] = [0, 1, 2, 3].sort((one, other) => outward(other) - outward(one));
    const [from, to] = [onEdge(edge, lo[axis]), onEdge(edge, hi[axis])];
    const angle = Math.atan((to[1] - from[1]) / (to[0] - from[0])) || 0;
    const [x, y] = onEdge(edge, middle[axis]);
    const side = GAP * Math.sign((y - centre[1]) * Math.cos(angle) - (x - centre[0]) * Math.sin(angle));
    const digits = clamp(3 - Math.floor(Math.log10(hi[axis] - lo[axis])), 0, 40);
    const [low, high] = [lo, hi].map((corner) => roundNumber(Number((corner[axis] + origin[axis]).toFixed(digits))));
    const isForward = (to[0] - from[0]) * Math.cos(angle) + (to[1] - from[1]) * Math.sin(angle) >= 0;
    const text = `${"xyz"[axis]} from ${isForward ? low : high} to ${isForward ? high : low}`;
    label(pen, text, x - side * Math.sin(angle), y + side * Math.cos(angle), angle);
  }
}

export function drawRulers(pen, camera, origin) {
  Object.assign(pen, { font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  Object.assign(pen, { fillStyle: "#a9b4c6", strokeStyle: "#0b0e13", lineWidth: 4, lineJoin: "round" });
  (camera.dims === 3 ? solid : flat)(pen, camera, origin);
}

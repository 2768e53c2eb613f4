// Draws a frame: entities, and over them the outlines of cells and clusters.

import { Camera } from "./camera.js";
import { PALETTE, element, fitCanvas, number, swatch } from "./shared.js";

const SHADES = 48;
const shades = (colour) => Array.from({ length: SHADES }, (_, index) => colour(index / (SHADES - 1)));
const RAMP = shades((t) => `hsl(${250 - 205 * t} 85% ${64 - 8 * Math.sin(Math.PI * t)}%)`);
const WHEEL = shades((t) => `hsl(${360 * t} 80% 66%)`);
const UNCOLOURED = "#5a6578";

// Cut a frame's data into each layer's arrays, in the order that they were written.
function unpack(frame) {
  let at = 0;
  const dims = frame.lo.length;
  const take = (length) => frame.data.subarray(at, at += length);
  const axes = (length) => frame.lo.map(() => take(length));
  return frame.layers.map((layer) => ({
    ...layer,
    pos: axes(layer.shown),
    half: layer.boxes ? axes(layer.shown) : null,
    values: layer.coloured ? take(layer.shown) : null,
    cells: take(layer.cells * 2 * dims),
    clusters: take(layer.clusters * 2 * dims),
  }));
}

function colouring(layers, colour) {
  if (colour.endsWith(".direction")) return { least: -Math.PI, most: Math.PI, ramp: WHEEL, ends: ["−180°", "180°"] };
  const members = layers.flatMap((layer) => layer.members ?? []);
  let [least, most] = [Math.min(...members.map(([value]) => value)), Math.max(...members.map(([value]) => value))];
  for (const value of layers.flatMap((layer) => (layer.values ? Array.from(layer.values) : []))) {
    if (Number.isFinite(value)) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  if (least > most) least = most = 0;
  return { least, most, ramp: RAMP, ends: [number(least), number(most)], members };
}

function shadeOf(value, { least, most }) {
  const shade = Math.round((value - least) / (most - least || 1) * (SHADES - 1));
  return Number.isFinite(shade) ? Math.min(Math.max(shade, 0), SHADES - 1) : SHADES;
}

export class Scene {
  constructor(canvas, onMove) {
    Object.assign(this, { canvas, pen: canvas.getContext("2d"), layers: [], colour: "" });
    this.camera = new Camera(canvas, () => { this.redraw(); onMove(); });
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  show(frame, colour) {
    Object.assign(this.camera, { lo: frame.lo, hi: frame.hi });
    Object.assign(this, { layers: unpack(frame), colour });
    this.scale = colouring(this.layers, colour);
    this.redraw();
  }

  redraw() {
    this.request ??= requestAnimationFrame(() => { this.request = null; this.draw(); });
  }

  colourOf(index) { return this.colour ? UNCOLOURED : PALETTE[index % PALETTE.length]; }

  draw() {
    const { pen, canvas, camera, layers } = this;
    this.ratio = fitCanvas(canvas);
    pen.clearRect(0, 0, canvas.width, canvas.height);
    if (!this.scale) return;
    this.matrix = camera.matrix();
    this.outline([...camera.lo, ...camera.hi], "#3a465a");
    for (const layer of layers) this.outline(layer.cells, "#6f86ad55");
    const shown = layers.reduce((sum, layer) => sum + layer.shown, 0);
    for (const [index, layer] of [...layers.entries()].sort((a, b) => b[1].shown - a[1].shown)) {
      const crowd = (layer.shown + shown) / 2 / (camera.dims === 3 ? camera.zoom : 1);
      const size = Math.min(Math.max(0.42 * Math.min(canvas.width, canvas.height) / Math.sqrt(crowd), 1.4), 8 * this.ratio);
      for (const [colour, rows] of this.groups(layer, index)) this.entities(layer, rows, colour, size);
    }
    for (const layer of layers) this.outline(layer.clusters, camera.dims === 3 ? "#ffffff30" : "#ffffff80");
  }

  // Rows by colour, since changing the pen's colour costs more than a dot.
  groups(layer, index) {
    if (!layer.values) return [[this.colourOf(index), layer.pos[0].keys()]];
    const groups = [...this.scale.ramp, UNCOLOURED].map((colour) => [colour, []]);
    layer.values.forEach((value, row) => groups[shadeOf(value, this.scale)][1].push(row));
    return groups;
  }

  entities({ pos, half }, rows, colour, size) {
    const { pen, matrix: [a, d] } = this;
    const reach = (row, line) => half.reduce((sum, axis, index) => sum + Math.abs(line[index]) * axis[row], 0);
    pen.fillStyle = colour;
    pen.globalAlpha = half ? 0.7 : 0.95;
    for (const row of rows) {
      const [x, y, z] = [pos[0][row], pos[1][row], pos[2] ? pos[2][row] : 0];
      const [left, top] = [a[0] * x + a[1] * y + a[2] * z + a[3], d[0] * x + d[1] * y + d[2] * z + d[3]];
      if (half) {
        const [wide, high] = [Math.max(reach(row, a), 0.7), Math.max(reach(row, d), 0.7)];
        pen.fillRect(left - wide, top - high, 2 * wide, 2 * high);
      } else if (size < 3.5) {
        pen.fillRect(left - size / 2, top - size / 2, size, size);
      } else {
        pen.beginPath();
        pen.arc(left, top, size / 2, 0, 2 * Math.PI);
        pen.fill();
      }
    }
    pen.globalAlpha = 1;
  }

  // The edges of boxes, each given as its low corner and then its high one.
  outline(corners, colour) {
    const { pen, matrix, camera: { dims } } = this;
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1 });
    for (let at = 0; at < corners.length; at += 2 * dims) {
      const points = Array.from({ length: 1 << dims }, (_, corner) => matrix.map((line) => {
        let sum = line[3];
        for (let axis = 0; axis < dims; axis++) sum += line[axis] * corners[at + axis + dims * (corner >> axis & 1)];
        return Math.round(sum) + 0.5;
      }));
      pen.beginPath();
      points.forEach((point, corner) => {
        for (let bit = 1; bit < points.length; bit *= 2) {
          if (!(corner & bit)) { pen.moveTo(...point); pen.lineTo(...points[corner | bit]); }
        }
      });
      pen.stroke();
    }
  }

  key() {
    const lines = this.layers.map((layer, index) => {
      const sample = layer.sampled ? [element("span", "dim", `, sampled: ${number(layer.shown)} drawn`)] : [];
      const mark = layer.values ? [] : [swatch(this.colourOf(index))];
      return element("div", "", ...mark, `${number(layer.count)} ${layer.name}`, ...sample);
    });
    if (this.colour && this.scale.members?.length) {
      const shaded = new Map(this.scale.members.map(([value, name]) => [name, shadeOf(value, this.scale)]));
      for (const [name, shade] of shaded) lines.push(element("div", "dim", swatch(this.scale.ramp[shade]), name));
    } else if (this.colour) {
      const { ramp, ends } = this.scale;
      lines.push(element("div", "dim", ends[0], swatch(`linear-gradient(90deg, ${ramp})`, "ramp"), ends[1]));
    }
    if (this.layers.some((layer) => layer.crowded)) {
      lines.push(element("div", "dim", `Too many outlines to draw${this.camera.dims === 2 ? ": zoom in" : ""}`));
    }
    return lines.length ? lines : ["No archetype has a position."];
  }
}

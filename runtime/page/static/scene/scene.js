// Draws a picture, from the bottom up: rasters, shapes, links, entities, outlines, rulers, and a ring around the subject.

import { Camera } from "./camera.js";
import { choices } from "../choices.js";
import { Marks, packed } from "./marks.js";
import { drawRulers } from "./rulers.js";
import { drawShapes, shapeAt } from "./shapes.js";
import { clamp, fitCanvas } from "../shared.js";

const LINES_IN_A_PATH = 64; // a canvas is slow with long paths

// A row of it is a column of the raster, as the array has it.
function imageOf({ arrays: { shades }, legend }) {
  const [height, width] = shades.shape;
  const [image, palette] = [new ImageData(width, height), Int32Array.from(legend.colours, packed)];
  const pixels = new Int32Array(image.data.buffer);
  for (let at = 0; at < pixels.length; at++) pixels[at] = palette[shades[at]];
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// The index of the nearest centre to a place, which is counted in cells.
function hexagonAt([x, y], sides, lengths, wrapped) {
  const within = (index, axis) => (wrapped[axis] ? index : clamp(index, 0, sides[axis] - 1));
  const [low, high] = [0, 1].map((up) => {
    const row = within(Math.floor(y - 0.5) + up, 1), shift = Math.abs(row % 2) / 2, column = within(Math.floor(x - shift), 0);
    const gaps = [x - shift - column - 0.5, y - row - 0.5].map((gap, axis) => gap * lengths[axis] / sides[axis]);
    return { key: [column, row].map((index, axis) => (index + sides[axis]) % sides[axis]), distance: Math.hypot(...gaps) };
  });
  return (low.distance < high.distance ? low : high).key;
}

export class Scene {
  constructor(canvas) {
    Object.assign(this, { canvas, pen: canvas.getContext("2d"), camera: new Camera(canvas), marks: new Marks() });
    Object.assign(this, { picture: null, ringed: null, drawingMs: 0 });
    for (const event of ["focus", "blur"]) canvas.addEventListener(event, () => this.redraw());
  }

  show(picture) {
    const { space, lo, hi } = picture;
    Object.assign(this.camera, { space, lo, hi });
    this.picture = picture;
    this.redraw();
  }

  redraw() {
    this.request ??= requestAnimationFrame(() => {
      this.request = null;
      if (!this.picture) return;
      const began = performance.now();
      this.draw();
      setTimeout(() => { this.drawingMs = performance.now() - began; }); // by then the browser has painted it
    });
  }

  get origin() { return this.picture.origin ?? [0, 0, 0]; }

  // Those that are drawn, from the bottom up. A switch acts at once, before the next picture comes.
  layers(form) {
    const isDrawn = (layer) => Object.keys(layer.arrays).length && (choices.switches[layer.name] ?? true);
    return this.picture.layers.filter((layer) => layer.form === form && isDrawn(layer)).sort((a, b) => a.height - b.height);
  }

  draw() {
    const { pen, canvas, camera, picture } = this;
    this.ratio = fitCanvas(canvas);
    this.matrix = camera.matrix(this.ratio);
    pen.reset();
    for (const layer of this.layers("image")) this.drawImage(layer);
    for (const layer of this.layers("shapes")) drawShapes(pen, layer, this.matrix, this.ratio);
    if (picture.space === "map") this.outline([...camera.lo, ...camera.hi], "#3a465a");
    for (const layer of this.layers("lines")) this.drawLines(layer);
    const points = this.layers("points");
    if (points.length) pen.drawImage(this.marked(false).finish(), 0, 0);
    for (const { arrays: { cells = [], clusters = [] } } of points) {
      this.outline(cells, "#6f86ad77");
      this.outline(clusters, camera.dims === 3 ? "#ffffff30" : "#ffffff80");
    }
    pen.scale(this.ratio, this.ratio);
    if (picture.space === "map") drawRulers(pen, camera, this.origin);
    if (this.ringed) this.ring(camera.project(this.ringed), 11);
    if (canvas.matches(":focus-visible")) this.ring([canvas.clientWidth / 2, canvas.clientHeight / 2], 3);
  }

  drawImage(layer) {
    const { pen, camera, matrix: [a, d] } = this;
    const { corners } = layer.arrays;
    const image = layer.image ??= imageOf(layer);
    const [wide, high] = [0, 1].map((axis) => (corners[camera.dims + axis] - corners[axis]) / layer.arrays.shades.shape[axis]);
    const [x, y] = camera.project([...corners.subarray(0, camera.dims)], this.matrix);
    pen.save();
    pen.imageSmoothingEnabled = Math.min(wide, high) * camera.scale * this.ratio < 1;
    pen.setTransform(a[1] * high, d[1] * high, a[0] * wide, d[0] * wide, x, y);
    pen.drawImage(image, 0, 0);
    pen.restore();
  }

  drawLines({ arrays: { from, to, shades }, legend, opacity }) {
    const { pen, camera, matrix: [a, d] } = this;
    const count = from.shape[1];
    const along = (line, ends, row) => line[0] * ends[row] + line[1] * ends[count + row] + line[2] * (ends[2 * count + row] ?? 0) + line[3];
    const groups = legend.colours.map(() => []);
    for (let row = 0; row < count; row++) groups[shades ? shades[row] : 0].push(row);
    pen.save();
    if (this.picture.wraps && camera.dims === 2) {
      const [[left, bottom], [right, top]] = [camera.lo, camera.hi].map((corner) => camera.project(corner, this.matrix));
      pen.beginPath();
      pen.rect(left, top, right - left, bottom - top);
      pen.clip();
    }
    Object.assign(pen, { lineWidth: shades && opacity > 0.5 ? 3 * this.ratio : count < 500 ? 1.5 * this.ratio : 1, globalAlpha: opacity });
    groups.forEach((rows, shade) => {
      pen.strokeStyle = legend.colours[shade];
      for (let first = 0; first < rows.length; first += LINES_IN_A_PATH) {
        pen.beginPath();
        for (const row of rows.slice(first, first + LINES_IN_A_PATH)) {
          pen.moveTo(along(a, from, row), along(d, from, row));
          pen.lineTo(along(a, to, row), along(d, to, row));
        }
        pen.stroke();
      }
    });
    pen.restore();
  }

  marked(isPicking) {
    const { canvas, camera, marks } = this;
    marks.begin(canvas.width, canvas.height, camera.dims === 3, isPicking);
    let first = 0;
    for (const layer of this.layers("points")) {
      marks.add(layer, first, this.matrix, camera.scale, this.ratio);
      first += layer.arrays.ids.length;
    }
    return marks;
  }

  // The edges of boxes, each given as its low corner and then its high one.
  outline(corners, colour) {
    const { pen, matrix, camera } = this;
    const { dims, lo } = camera;
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1 });
    for (let at = 0; at < corners.length; at += 2 * dims) {
      const points = Array.from({ length: 1 << dims }, (_, corner) => {
        const [x, y] = camera.project(lo.map((__, axis) => corners[at + axis + dims * (corner >> axis & 1)]), matrix);
        return [Math.round(x) + 0.5, Math.round(y) + 0.5];
      });
      pen.beginPath();
      points.forEach((point, corner) => {
        for (let bit = 1; bit < points.length; bit *= 2) {
          if (!(corner & bit)) { pen.moveTo(...point); pen.lineTo(...points[corner | bit]); }
        }
      });
      pen.stroke();
    }
  }

  ring([x, y], radius) {
    const { pen } = this;
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    for (const [strokeStyle, lineWidth] of [["#000000", 5], ["#ffffff", 2]]) Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  }

  // The entity nearest to a pixel, or else the shape or the cell under it. Over those, a click must come closer to an entity.
  subjectAt(x, y, reach) {
    this.draw(); // the camera may have moved since the last frame
    const { camera, ratio } = this;
    const [raster, shapes] = [this.layers("image").at(-1), this.layers("shapes").reverse()];
    let row = this.marked(true).ownerNear(x * ratio, y * ratio, reach * ratio * (raster || shapes.length ? 0.5 : 1));
    for (const { name, arrays: { ids } } of row < 0 ? [] : this.layers("points")) {
      if (row < ids.length) return { layer: name, key: [ids[row]] };
      row -= ids.length;
    }
    for (const layer of shapes) {
      const id = shapeAt(this.pen, layer, this.matrix, x * ratio, y * ratio, reach * ratio * 0.5);
      if (id) return { layer: layer.name, key: [id] };
    }
    if (!raster) return null;
    const point = camera.unproject(x, y, camera.dims === 3 ? raster.arrays.corners[2] : 0);
    const place = point.map((part, axis) => (part - camera.lo[axis]) / camera.sides[axis] * raster.sides[axis]);
    const isInside = place.every((part, axis) => part >= 0 && part < raster.sides[axis]);
    const key = raster.hexagonal ? hexagonAt(place, raster.sides, camera.sides, raster.hexagonal.wraps) : place.map(Math.floor);
    return isInside ? { layer: raster.name, key: camera.dims === 3 ? [...key, raster.slice] : key } : null;
  }
}

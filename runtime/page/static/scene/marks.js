// Draws entities into an array of pixels, which for 100,000 is many times faster than a canvas's own shapes.
// In 3D each pixel has a depth: near things hide far ones, and far ones are smaller and fade into the ground.

import { EDGE_SHADOW, FACE_SHADOWS, FOG, GROUND as GROUND_COLOUR, WIDEST_DOT } from "../looks.js";
import { clamp } from "../shared.js";

const OPAQUE = 0xff000000;
const GROUND = packed(GROUND_COLOUR);

// From "#rrggbb" to a pixel.
export function packed(colour) {
  const rgb = parseInt(colour.slice(1), 16);
  return OPAQUE | (rgb & 0xff) << 16 | rgb & 0xff00 | rgb >> 16;
}

// It keeps the alpha of the first.
function mix(one, other, share) {
  const weight = share * 256 | 0;
  const outer = ((one & 0xff00ff) * (256 - weight) + (other & 0xff00ff) * weight) >>> 8 & 0xff00ff;
  const green = ((one & 0xff00) * (256 - weight) + (other & 0xff00) * weight) >>> 8 & 0xff00;
  return one & OPAQUE | outer | green;
}

const stamps = [];

// The pixels of a dot, as threes of x, y and the share that is covered. The smallest are squares.
function stamp(width) {
  if (!stamps[width]) {
    const cells = [];
    for (let y = 0; y < width; y++) {
      for (let x = 0; x < width; x++) {
        const cover = width < 3 ? 1 : width / 2 + 0.5 - Math.hypot(x + 0.5 - width / 2, y + 0.5 - width / 2);
        if (cover > 0.1) cells.push(x, y, Math.min(Math.round(cover * 255), 255));
      }
    }
    stamps[width] = Int32Array.from(cells);
  }
  return stamps[width];
}

export class Marks {
  constructor() {
    this.canvas = new OffscreenCanvas(1, 1);
  }

  // With `isPicking`, each pixel also notes its owner.
  begin(width, height, is3d, isPicking) {
    if (width !== this.width || height !== this.height) {
      Object.assign(this.canvas, { width, height });
      Object.assign(this, { width, height, image: new ImageData(width, height), depths: null });
      this.pixels = new Int32Array(this.image.data.buffer);
    }
    this.pixels.fill(0);
    this.depths = is3d ? (this.depths ?? new Float32Array(width * height)).fill(Infinity) : null;
    this.owners = isPicking ? new Int32Array(width * height).fill(-1) : null;
  }

  finish() {
    this.canvas.getContext("2d").putImageData(this.image, 0, 0);
    return this.canvas;
  }

  // `first` is the number of the layer's first entity among all that are drawn.
  add(layer, first, matrix, scale, ratio) {
    const { pos, half, shades, ids: { length: count } } = layer.arrays;
    const [a, d, z] = matrix;
    this.opacity = this.depths ? 1 : layer.opacity;
    const [palette, is3d] = [Int32Array.from(layer.legend.colours, packed), Boolean(this.depths)];
    const size = Math.min(Math.max(layer.mark * scale, 1) * (is3d ? 1.5 : 1), WIDEST_DOT) * ratio;
    for (let row = 0; row < count; row++) {
      const east = pos[row], north = pos[count + row], up = is3d ? pos[2 * count + row] : 0;
      const x = a[0] * east + a[1] * north + a[2] * up + a[3];
      const y = d[0] * east + d[1] * north + d[2] * up + d[3];
      const depth = z[0] * east + z[1] * north + z[2] * up + z[3];
      const colour = palette[shades ? shades[row] : 0];
      if (!half) this.dot(x, y, depth, is3d ? size * (1.3 - 0.6 * clamp(depth, 0, 1)) : size, colour, first + row);
      else if (!is3d) this.rectangle(x, y, half[row] * a[0], -half[count + row] * d[1], ratio, colour, first + row);
      else {
        const arms = [0, 1, 2].map((axis) => matrix.map((line) => line[axis] * half[axis * count + row]));
        this.box([x, y, depth], arms, ratio, colour, first + row);
      }
    }
  }

  dot(x, y, depth, size, colour, owner) {
    const { width, height, pixels, depths, owners, opacity } = this;
    if (!(x > -size && x < width + size && y > -size && y < height + size)) return;
    const across = Math.max(Math.round(size), 1);
    const cells = stamp(across), left = Math.round(x - across / 2), top = Math.round(y - across / 2);
    const seen = depths ? mix(colour, GROUND, FOG * clamp(depth, 0, 1)) : colour;
    for (let cell = 0; cell < cells.length; cell += 3) {
      const column = left + cells[cell], line = top + cells[cell + 1], cover = cells[cell + 2] * opacity | 0, at = line * width + column;
      if (column < 0 || column >= width || line < 0 || line >= height || (depths && depths[at] <= depth)) continue;
      if (depths) {
        depths[at] = depth;
        pixels[at] = mix(seen, GROUND, 1 - cover / 255);
      } else if (cover === 255 || !pixels[at]) pixels[at] = seen & ~OPAQUE | cover << 24;
      else pixels[at] = mix(pixels[at], seen, cover / 255) & ~OPAQUE | Math.max(pixels[at] >>> 24, cover) << 24;
      if (owners) owners[at] = owner;
    }
  }

  // One that is large enough has a darker edge, which parts it from its neighbours.
  rectangle(x, y, wide, high, ratio, colour, owner) {
    const { width, height, pixels, owners } = this;
    const left = Math.round(x - Math.max(wide, ratio / 2)), right = Math.round(x + Math.max(wide, ratio / 2));
    const top = Math.round(y - Math.max(high, ratio / 2)), bottom = Math.round(y + Math.max(high, ratio / 2));
    const edge = Math.min(wide, high) > 3 ? mix(colour, GROUND, EDGE_SHADOW) : colour;
    for (let line = Math.max(top, 0); line < Math.min(bottom, height); line++) {
      for (let column = Math.max(left, 0); column < Math.min(right, width); column++) {
        const isEdge = line === top || line === bottom - 1 || column === left || column === right - 1;
        pixels[line * width + column] = isEdge ? edge : colour;
        if (owners) owners[line * width + column] = owner;
      }
    }
  }

  // `arms` lead from the centre to the middle of a face on each axis. Of each pair of faces, the nearer is seen.
  box(centre, arms, ratio, colour, owner) {
    const reach = Math.max(...arms.map(([x, y]) => Math.hypot(x, y)));
    if (reach < 1.5 * ratio) return this.dot(...centre, Math.max(2 * reach, ratio), colour, owner);
    arms.forEach((arm, axis) => {
      const middle = centre.map((part, index) => part + (arm[2] > 0 ? -arm[index] : arm[index]));
      this.face(middle, arms[(axis + 1) % 3], arms[(axis + 2) % 3], mix(colour, GROUND, FACE_SHADOWS[axis]), owner);
    });
  }

  // The parallelogram of all points `middle + s u + t v`, with s and t from -1 to 1.
  face([x, y, depth], u, v, colour, owner) {
    const { width, height, pixels, depths, owners } = this;
    const area = u[0] * v[1] - u[1] * v[0];
    const wide = Math.abs(u[0]) + Math.abs(v[0]), high = Math.abs(u[1]) + Math.abs(v[1]);
    const innerS = 1 - Math.hypot(v[0], v[1]) / Math.abs(area), innerT = 1 - Math.hypot(u[0], u[1]) / Math.abs(area);
    for (let line = Math.max(Math.floor(y - high), 0); line < Math.min(y + high, height); line++) {
      for (let column = Math.max(Math.floor(x - wide), 0); column < Math.min(x + wide, width); column++) {
        const across = column + 0.5 - x, down = line + 0.5 - y, at = line * width + column;
        const s = (across * v[1] - down * v[0]) / area, t = (down * u[0] - across * u[1]) / area;
        const here = depth + s * u[2] + t * v[2];
        if (!(Math.abs(s) <= 1 && Math.abs(t) <= 1 && here < depths[at])) continue;
        const lit = Math.abs(s) > innerS || Math.abs(t) > innerT ? mix(colour, GROUND, EDGE_SHADOW) : colour;
        depths[at] = here;
        pixels[at] = mix(lit, GROUND, FOG * clamp(here, 0, 1));
        if (owners) owners[at] = owner;
      }
    }
  }

  // The owner of the nearest pixel that has one, or -1.
  ownerNear(x, y, reach) {
    let [found, least] = [-1, reach];
    for (let line = Math.max(Math.floor(y - reach), 0); line < Math.min(y + reach, this.height); line++) {
      for (let column = Math.max(Math.floor(x - reach), 0); column < Math.min(x + reach, this.width); column++) {
        const [owner, distance] = [this.owners[line * this.width + column], Math.hypot(column + 0.5 - x, line + 0.5 - y)];
        if (owner >= 0 && distance < least) [found, least] = [owner, distance];
      }
    }
    return found;
  }
}

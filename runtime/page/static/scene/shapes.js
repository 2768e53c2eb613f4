// Draws a layer of polygons and lines, and finds the one at a pixel.
import { BORDER, PLAIN_FILL } from "../looks.js";

function* pathsOf({ arrays: { vertices, rings, first_rings: firsts, ids } }, [a, d]) {
  const count = vertices.shape[1];
  for (let row = 0; row < ids.length; row++) {
    const path = new Path2D();
    for (let ring = firsts[row]; ring < firsts[row + 1]; ring++) {
      for (let at = rings[ring]; at < rings[ring + 1]; at++) {
        path[at === rings[ring] ? "moveTo" : "lineTo"](a[0] * vertices[at] + a[3], d[1] * vertices[count + at] + d[3]);
      }
    }
    yield [row, path];
  }
}

export function drawShapes(pen, layer, matrix, ratio) {
  const { areas, shades } = layer.arrays;
  pen.save();
  pen.lineJoin = "round";
  for (const [row, path] of pathsOf(layer, matrix)) {
    const colour = layer.legend.colours[shades ? shades[row] : 0];
    if (areas[row]) Object.assign(pen, { fillStyle: colour, globalAlpha: shades ? 1 : PLAIN_FILL }).fill(path, "evenodd");
    const strokeStyle = areas[row] && shades ? BORDER : colour;
    Object.assign(pen, { strokeStyle, globalAlpha: 1, lineWidth: areas[row] ? 1 : 2 * ratio }).stroke(path);
  }
  pen.restore();
}

// The id of the topmost polygon that holds the pixel, or line that comes within reach.
export function shapeAt(pen, layer, matrix, x, y, reach) {
  const { areas, ids } = layer.arrays;
  pen.save();
  pen.resetTransform();
  pen.lineWidth = 2 * reach;
  const isHit = ([row, path]) => (areas[row] ? pen.isPointInPath(path, x, y, "evenodd") : pen.isPointInStroke(path, x, y));
  const found = [...pathsOf(layer, matrix)].findLast(isHit);
  pen.restore();
  return found && ids[found[0]];
}

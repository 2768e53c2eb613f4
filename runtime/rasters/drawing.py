"""A raster as a layer of a picture: an image of the cells in sight, or in 3D of one slice."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Ptr, f32, kernel
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.lattice import Lattice
from tickfence.workers.queries.cells import cell_holding
from ..state.colouring import Colouring, Paint, usual_colouring
from ..state.viewport import Inspection, Layer, Viewport
from .store import RasterStore

MOST_PIXELS = 1024  # along an axis
_CELLS_FOR_A_SCALE = 65_536


def _in_sight(store: RasterStore, viewport: Viewport, axis: int) -> range:
    """The indices to draw. They are multiples of their step, so that panning shows the same cells."""
    first, last = 0, store.sides[axis]
    if viewport.window:
        low, high = ((edge - store.lattice.lo[axis]) / store.lattice.edge[axis] for edge in viewport.window[axis::2])
        first, last = max(math.floor(low), first), min(math.ceil(high), last)
    step = max(math.ceil((last - first) / MOST_PIXELS), 1)
    return range(first - first % step, last, step) if first < last else range(0)


@kernel
def _rows_at(shape: Shape, lattice: Lattice, xs: Ptr[f32], wide: int, ys: Ptr[f32], high: int, rows: Ptr[int]) -> None:
    for x in range(wide):
        for y in range(high):
            rows[x * high + y] = cell_holding(shape, lattice, (xs[x], ys[y]))


def _hexagons(store: RasterStore, indices: list[range]) -> NDArray[np.int64]:
    """The row of each pixel's hexagon, in an image that covers some indices."""
    pixels = min(MOST_PIXELS // max(map(len, indices)), 128)
    places = (each.start + (np.arange(len(each) * pixels) + 0.5) / pixels for each in indices)
    xs, ys = (np.float32(store.lattice.lo[axis] + each * store.lattice.edge[axis]) for axis, each in enumerate(places))
    arrays: Any = xs, ys, np.empty((xs.size, ys.size), np.int64)
    _rows_at(store.shape, store.lattice, arrays[0], xs.size, arrays[1], ys.size, arrays[2])
    return arrays[2]


def _paint(store: RasterStore, colouring: Colouring, indices: list[range]) -> Paint:
    cells, part = store.table.population, tuple(slice(each.start, each.stop, each.step) for each in indices)
    colouring = colouring.with_texts(store, lambda column: column[:cells])
    if (
        store.schema.is_hex
        and 0 < max(map(len, indices)) * indices[0].step * indices[1].step < MOST_PIXELS // 2
        and all(indices)
    ):
        rows = _hexagons(store, indices)
        values = colouring.values(store, lambda column: column.take(rows))
    else:
        values = colouring.values(store, lambda column: column[:cells].reshape(store.sides)[part])
        values = values.reshape(len(indices[0]), len(indices[1]))
    if colouring.members:
        column = colouring.values(store, lambda column: column[:cells])
        counts = [int(np.count_nonzero(column == column.dtype.type(number))) for number in colouring.members]
        return Paint(colouring, values, counts, np.zeros(0))
    stride = cells // _CELLS_FOR_A_SCALE + 1
    while math.gcd(stride, cells) > 1:  # or the sample would be a few columns
        stride += 1
    return Paint(colouring, values, [], colouring.values(store, lambda column: column[:cells:stride]))


def _point(store: RasterStore, index: Any) -> NDArray[np.float64]:
    dims = len(store.sides)
    return np.array(store.lattice.lo[:dims]) + np.multiply(index, store.lattice.edge[:dims])


def layer(store: RasterStore, viewport: Viewport, is_first: bool) -> Layer:
    """A raster's layer. Only the first is on until someone chooses, since one would cover another."""
    schema, usual = store.schema, usual_colouring(store.schema, is_alone=True)
    made = Layer(schema, "image", store.table.population, usual, viewport.switches.get(schema.name, is_first))
    colouring = viewport.colouring(schema, usual) or usual
    is_drawn = made.is_on and colouring and viewport.diagram is None
    indices = [_in_sight(store, viewport, axis) if is_drawn else range(0) for axis in (0, 1)]
    low, high = [each.start + 0.0 for each in indices], [each.start + len(each) * each.step + 0.0 for each in indices]
    made.facts = {"sides": store.sides, "hexagonal": schema.is_hex and {"wraps": store.shape.wrap}}
    if len(store.sides) == 3:
        level = min(max(viewport.slices.get(schema.name, store.sides[2] // 2), 0), store.sides[2] - 1)
        indices, low, high = [*indices, range(level, level + 1)], [*low, level + 0.5], [*high, level + 0.5]
        made.facts["slice"] = level
    made.paint = _paint(store, colouring, indices) if colouring else None
    if all(indices):
        made.arrays["corners"] = _point(store, [low, high])
        step = indices[0].step * indices[1].step
        made.note = f"one cell in {step:,} is drawn" if step > 1 else ""
    elif made.is_on and not is_drawn:
        made.note = "on the map" if colouring else "no field to colour by"
    return made


def inspect(store: RasterStore, index: tuple[int, ...], origin: Any, viewport: Viewport) -> Inspection | None:
    if len(index) != len(store.sides) or not all(0 <= at < side for at, side in zip(index, store.sides, strict=True)):
        return None
    centre = _point(store, store.place_of(index)).astype(np.float32)
    fields: dict[str, Any] = {"index": (np.array(index), None)}
    fields["pos"] = centre if origin is None else centre + np.array(origin, np.float64), None
    for name, field in store.schema.by_name.items():
        values = np.array([view[index] for view in store.views(name)]).reshape(1, *field.type.shape)
        fields[name] = store.decoded(name, values)[0], field.type
    return Inspection(fields, centre.tolist() if viewport.diagram is None else None)

"""A raster in shared memory: its schema, its table, and the arithmetic between rows, indices and points.

A cell's *row* is its place in C order, so the last axis is contiguous. A *line* is a run along that axis, and a *tile*
is `TILE` consecutive rows, which a worker takes as it would a cluster.
"""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Annotated, Any

from tickfence.kernel import Descriptor, Ptr, Vec, f32, i32, inline, struct
from tickfence.kernel.ops import bits, convert, floor, rarely, select, view
from ..basics import up_to
from ..structs import Table
from .schema import Field, FieldType, Schema

TILE = 2048
MOST_CELLS = 2**31 - TILE
BUILT_IN = ("pos", "index")  # what every cell has, and no column holds


@dataclass(frozen=True)
class RasterSchema(Schema):
    axes: int = 2  # the world's, once it is in one

    is_hex: bool = False  # type: ignore[misc]

    keeper, boxes = "rasters", False
    refusal = "{name} is a raster, whose cells have no ids and are never spawned or destroyed. Use `fill` and `read`."

    def in_world(self, dims: int, is_coarse: bool) -> "RasterSchema":
        return dataclasses.replace(self, axes=dims)

    @property
    def dims(self) -> int:
        return self.axes

    @functools.cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    @functools.cached_property
    def stored(self) -> tuple[Field, ...]:
        return Schema(self.name, self.fields).stored[1:]

    @property
    def identity(self) -> tuple[str, list[tuple[str, FieldType]]]:
        return f"{self.axes}D {'hexagonal ' * self.is_hex}raster {self.name}", super().identity[1]

    def __str__(self) -> str:
        return f"the {'hexagonal ' * self.is_hex}raster {super().__str__()}"


@struct
class Around(Descriptor):
    """The cells beside any one that lies on the same faces of its raster."""

    steps: Annotated[Ptr[i32], 31]  # in rows
    count: i32


@struct
class Lattice(Descriptor):
    """A raster's table, and how its cells tile the world. Floats hold every row exactly, and divide fast in lanes."""

    table: Table  # first, so that a binding of it is also one of the whole
    lo: Annotated[Ptr[float], 3]
    size: Annotated[Ptr[float], 3]  # of the world
    edge: Annotated[Ptr[float], 3]  # of a cell
    per_edge: Annotated[Ptr[float], 3]
    count: Annotated[Ptr[float], 3]
    per_count: Annotated[Ptr[float], 3]
    stride: Annotated[Ptr[int], 3]  # in rows
    is_binary: int  # edges are powers of two, and faces their multiples, so float32 finds a cell exactly
    is_resolved: int  # float32 has many values within each cell
    # `row * spin` wraps round once in each run along an axis, and so tells an index of 0, and the last, from the rest.
    spin: Annotated[Ptr[int], 3]
    after_first: Annotated[Ptr[int], 3]  # this and the next are such products, halved
    at_last: Annotated[Ptr[int], 3]
    bias: Annotated[Ptr[int], 3]  # added to the whole product, it puts just the inner indices below the next
    inner: Annotated[Ptr[int], 3]
    # By diagonals or none, or a hexagon's parity; then on each axis by first, inner or last.
    around: Annotated[Ptr[Around], 2 * 27]


@inline
def lattice_of(table: Table) -> Lattice:
    return view(table, Lattice)[0]


@inline
def line_of(row: Vec, per_count: float) -> Vec:
    """`row // count`, by a multiplication. The half keeps the product clear of whole numbers."""
    return floor((row + 0.5) * per_count)


@inline
def _index_anywhere(lattice: Lattice, axis: int, place: Vec) -> Vec:
    """Along one axis. A nudge beyond the rounding errors puts a point that lies on a face into the upper cell."""
    if lattice.is_binary:
        return float(floor(place * f32(lattice.per_edge[axis]))) - lattice.lo[axis] * lattice.per_edge[axis]
    cells = (float(place) - lattice.lo[axis]) * lattice.per_edge[axis]
    return floor(cells + abs(cells) * 2.0**-51)


@inline
def _within_lap(wraps: bool, lattice: Lattice, axis: int, index: Vec) -> Vec:
    count = lattice.count[axis]
    wrapped = index - count * line_of(index, lattice.per_count[axis]) if wraps else index
    return min(max(wrapped, 0.0), count - 1.0)


@inline
def index_holding(wraps: bool, lattice: Lattice, axis: int, place: Vec) -> Vec:
    return _within_lap(wraps, lattice, axis, _index_anywhere(lattice, axis, place))


@inline
def row_holding(wrap: Any, lattice: Lattice, place: Any) -> Vec:
    """The row of the cell that holds a finite point, as a float."""
    axes = up_to(len(wrap))
    return sum([index_holding(wrap[axis], lattice, axis, place[axis]) * lattice.stride[axis] for axis in axes])


@inline
def one_row_holding(wrap: Any, lattice: Lattice, place: Any) -> int:
    """`row_holding` for one point. If that is inside the world, nothing waits for it to be wrapped."""
    axes = up_to(len(wrap))
    indices = [_index_anywhere(lattice, axis, place[axis]) for axis in axes]
    if rarely(not all([0 <= indices[axis] < lattice.count[axis] for axis in axes])):
        return int(row_holding(wrap, lattice, place))
    return sum([int(indices[axis]) * (lattice.stride[axis] if axis < len(wrap) - 1 else 1) for axis in axes])


@inline
def rows_holding(wrap: Any, lattice: Lattice, place: Any) -> Vec:
    """`row_holding` for vectors, as int32. On a binary lattice, a point within one lap of it needs no float64."""
    if lattice.is_binary:
        axes = up_to(len(wrap))
        counts = [f32(lattice.count[axis]) for axis in axes]
        firsts = [f32(lattice.lo[axis] * lattice.per_edge[axis]) for axis in axes]
        found = [floor(place[axis] * f32(lattice.per_edge[axis])) - firsts[axis] for axis in axes]
        near = [_one_lap(wrap[axis], found[axis], counts[axis]) for axis in axes]
        if not bits(any([(near[axis] < 0) | (near[axis] >= counts[axis]) for axis in axes])):
            return sum([convert(near[axis], i32) * lattice.stride[axis] for axis in axes])
    return convert(row_holding(wrap, lattice, place), i32)


@inline
def _one_lap(wraps: bool, index: Vec, count: f32) -> Vec:
    if wraps:
        return index + select(index < 0, count, 0.0) - select(index >= count, count, 0.0)
    return min(max(index, 0.0), count - 1)


@inline
def shift_of(index_y: Vec) -> Vec:
    """How many cells to the right a row of hexagons lies."""
    return index_y / 2 - floor(index_y / 2)


@inline
def _in_row(wrap: Any, lattice: Lattice, place: Any, index_y: Vec) -> tuple[Vec, Vec]:
    """The nearest hexagon of one row, which on a torus may be of any lap, and its squared distance."""
    across, up = [(float(place[axis]) - lattice.lo[axis]) * lattice.per_edge[axis] for axis in (0, 1)]
    nearest = floor(across - shift_of(index_y))
    index_x = nearest if wrap[0] else min(max(nearest, 0.0), lattice.count[0] - 1)
    gap_x, gap_y = (
        (across - shift_of(index_y) - index_x - 0.5) * lattice.edge[0],
        (up - index_y - 0.5) * lattice.edge[1],
    )
    x, y = [_within_lap(wrap[axis], lattice, axis, (index_x, index_y)[axis]) for axis in (0, 1)]
    return x * lattice.stride[0] + y, gap_x * gap_x + gap_y * gap_y


@inline
def hexagon_holding(wrap: Any, lattice: Lattice, place: Any) -> Vec:
    """The row of the nearest centre, as a float. It is in one of the two rows nearest in y, and a tie goes up."""
    below, last = floor((float(place[1]) - lattice.lo[1]) * lattice.per_edge[1] - 0.5), lattice.count[1] - 1
    lower = below if wrap[1] else max(min(below, last - 1), 0.0)
    low, high = [_in_row(wrap, lattice, place, y) for y in (lower, lower + 1 if wrap[1] else min(lower + 1, last))]
    return select(low[1] < high[1], low[0], high[0])


@inline
def centre_of(index: Vec, lo: float, edge: float) -> Vec:
    return f32(lo + (index + 0.5) * edge)


@inline
def is_inner(dims: int, lattice: Lattice, row: int) -> bool:
    """Whether a cell lies on no face of its raster."""
    return all([row * lattice.spin[axis] + lattice.bias[axis] < lattice.inner[axis] for axis in up_to(dims)])


@inline
def around_of(dims: int, lattice: Lattice, row: int, diagonal: bool) -> Around:
    faces = int(diagonal)
    for axis in up_to(dims):
        along = row * lattice.spin[axis] >> 1
        faces = 3 * faces + (along >= lattice.after_first[axis]) + (along >= lattice.at_last[axis])
    return lattice.around[faces]


@inline
def indices_of(dims: int, lattice: Lattice, row: int) -> Any:
    last = float(row)
    line = line_of(last, lattice.per_count[dims - 1])
    if dims == 2:
        return line, last - line * lattice.count[1]
    plane = line_of(line, lattice.per_count[1])
    return plane, line - plane * lattice.count[1], last - line * lattice.count[2]

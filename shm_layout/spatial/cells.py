"""The sparse grid: which cell a point belongs to, and how cells come and go.

A cell's key is its index in a dense grid, x fastest, with the levels one after another. Only
occupied cells exist, found through a hash of their keys.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tickfence.kernel import F32x4, F64x4, I32x4, Vec, f32, i32, inline, kernel
from tickfence.kernel.ops import bits, call_c, convert, floor, greatest, iota, multiply_add, pack, rint, select
from ..basics import F32_MAX, every, is_finite, return_to, take_from
from ..hashmap import erase, lookup, put
from ..structs import MAX_LEVELS, NONE, Cell, Cluster, Geometry, Table
from .settings import Grid, corners, sides, spacing, wrapped_axes

_WHOLE = 1.5 * 2**23  # a float32 that this is added to is rounded to a whole number


@dataclass(frozen=True)
class Shape:
    """What a kernel is specialised for."""

    wrap: tuple[bool, ...]
    boxes: bool = False
    has_geometry: bool = False
    is_hex: bool = False

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(len(self.wrap)))

    @property
    def wraps(self) -> bool:
        return any(self.wrap)


@functools.lru_cache(maxsize=64)
def _without_cells(grid: Grid) -> Geometry:
    geometry, dims = Geometry(), len(grid.lo)
    size, wrap = sides(grid), np.array(wrapped_axes(grid))
    geometry.lo[:dims], geometry.hi[:dims] = lo, hi = corners(grid)
    geometry.least[:dims] = np.where(wrap, lo, -F32_MAX)
    geometry.most[:dims] = np.where(wrap, np.nextafter(np.array(hi, np.float32), -np.inf), F32_MAX)
    geometry.period[:dims], geometry.per_period[:dims] = size * wrap, wrap / size
    geometry.slack[:dims] = [4 * spacing(grid) + 1e-18] * dims
    return geometry


@functools.lru_cache(maxsize=16)
def lay_out(grid: Grid, cell_size: float, boxes: bool) -> tuple[Geometry, int]:
    """The geometry of a grid with cells of about this size, and how many keys it has. Copy it to change it."""
    geometry, counts, edges = Geometry.from_buffer_copy(_without_cells(grid)), [], []
    for axis, (size, wraps) in enumerate(zip(sides(grid).tolist(), wrapped_axes(grid), strict=True)):
        counts.append(count := max(round(size / cell_size) if wraps else math.ceil(size / cell_size), 1))
        edges.append(edge := size / count if wraps else cell_size)
        geometry.edge[axis], geometry.per_edge[axis] = edge, 1 / edge
        geometry.band[axis], geometry.last[axis] = grid.hysteresis_ratio * edge, count - 1
    geometry.cell_size = max(edges)
    keys = 0
    for level in range(MAX_LEVELS):
        geometry.first_key[level], geometry.levels = keys, level + 1
        on_level = math.prod([((count - 1) >> 2 * level) + 1 for count in counts])
        keys += on_level
        if not boxes or on_level == 1:
            break
    return geometry, keys


@inline
def wrap_offset(difference: Vec, period: f32, per_period: f32) -> Vec:
    """The short way round a torus: the one formula for it. Below half a period it returns its argument's bits."""
    return difference - period * (rint(difference * per_period) + 0.0)


@inline
def wrap_inner_offset(difference: Vec, period: f32, per_period: f32) -> Vec:
    """The same bits in fewer steps, between two points inside the torus: the laps are then 0 or 1 either way."""
    return multiply_add(difference * per_period + _WHOLE - _WHOLE, -period, difference)


@inline
def wrap_axis(geometry: Geometry, axis: int, value: f32) -> f32:
    lo, hi = geometry.lo[axis], geometry.hi[axis]
    if geometry.period[axis] == 0 or lo <= value < hi:
        return value
    size = float(hi) - lo
    rest = call_c("fmod", float, float(value) - lo, size)
    wrapped = f32(lo + (rest + size if rest < 0 else rest))
    return wrapped if wrapped < hi else lo


@kernel
def _wrap_outsider(geometry: Geometry, place: F32x4) -> F32x4:
    return pack([wrap_axis(geometry, axis, place[axis]) for axis in (0, 1, 2)], f32)


@inline
def wrap_point(geometry: Geometry, place: F32x4) -> F32x4:
    """A finite point, brought into `[lo, hi)` on the wrapped axes."""
    outside = (place < geometry.least) | (place > geometry.most)
    return _wrap_outsider(geometry, place) if bits(outside) else place


@inline
def pokes_out(geometry: Geometry, lo: F32x4, hi: F32x4) -> bool:
    """Whether a box passes an open side of the world."""
    return bits(((lo < geometry.lo) | (hi > geometry.hi)) & (geometry.period == 0)) != 0


@inline
def is_placeable(place: F32x4, half: F32x4) -> bool:
    return every(is_finite(place) & is_finite(half) & (half >= 0))


@inline
def coords_of(geometry: Geometry, place: F64x4) -> I32x4:
    """The coordinates on level 0. What lies outside belongs to the nearest edge cell."""
    exact = floor((place - float(geometry.lo)) * geometry.per_edge)
    return convert(min(max(exact, 0.0), float(geometry.last)), i32)


@inline
def coords_along(geometry: Geometry, axis: int, places: Vec) -> Vec:
    """What `coords_of` gives on one axis, for several float32 places."""
    exact = floor((float(places) - float(geometry.lo[axis])) * geometry.per_edge[axis])
    return convert(min(max(exact, 0.0), float(geometry.last[axis])), i32)


@inline
def largest_half(geometry: Geometry, level: int) -> float:
    """The largest `half` on any level but the last, which takes the rest."""
    return geometry.cell_size * (1 << 2 * level) * 0.5


@inline
def level_of(geometry: Geometry, half: F32x4) -> int:
    level = 0
    while level + 1 < geometry.levels and greatest(half) > f32(largest_half(geometry, level)):
        level += 1
    return level


@inline
def key_at(geometry: Geometry, level: int, x: int, y: int, z: int) -> int:
    counts = (geometry.last >> 2 * level) + 1
    return geometry.first_key[level] + (z * counts[1] + y) * counts[0] + x


@inline
def key_of(geometry: Geometry, place: F32x4, half: F32x4) -> int:
    level = level_of(geometry, half)
    coords = coords_of(geometry, float(place)) >> 2 * level
    return key_at(geometry, level, coords[0], coords[1], coords[2])


@inline
def faces_of(geometry: Geometry, cell: Cell) -> tuple[F64x4, F64x4]:
    edge = geometry.edge * (1 << 2 * cell.coords[3])
    lo = float(geometry.lo) + float(cell.coords) * edge
    return lo, lo + edge


@inline
def edge_of(geometry: Geometry, cell: Cell) -> float:
    return geometry.cell_size * (1 << 2 * cell.coords[3])


@inline
def extent_of(geometry: Geometry, lo: F32x4, hi: F32x4) -> f32:
    """The longest side of a box, clamped to the world."""
    return greatest(max(min(hi, geometry.hi) - max(lo, geometry.lo), 0.0))


@inline
def clusters_of(table: Table, cell: Cell) -> Iterator[tuple[int, Cluster]]:
    """Yield a cell's clusters and their headers in query order. The loop may release the one it has."""
    cluster = cell.first
    while cluster != NONE:
        header = table.clusters[cluster]
        following = header.next
        yield cluster, header
        cluster = following


@kernel
def open_cell(table: Table, key: int) -> int:
    """The cell with this key, made if need be."""
    index = lookup(table.spatial.cell_map, key)
    if index != NONE:
        return index
    pool, geometry = table.spatial.cell_pool, table.geometry
    assert pool.used < pool.capacity
    index = take_from(pool, table.spatial.cells, "first")
    put(table.spatial.cell_map, key, index)
    level = geometry.levels - 1
    while geometry.first_key[level] > key:
        level -= 1
    geometry.cells_on[level] += 1
    counts, rest = (geometry.last >> 2 * level) + 1, key - geometry.first_key[level]
    cell = table.spatial.cells[index]
    coords = pack((rest % counts[0], rest // counts[0] % counts[1], rest // counts[0] // counts[1]), i32)
    cell.coords, cell.key = select(iota(4) == 3, level, coords), key
    cell.first, cell.open, cell.root, cell.waiting = NONE, NONE, NONE, NONE
    cell.clusters, cell.entities, cell.incoming, cell.stamp, cell.nodes = 0, 0, 0, 0, 0
    return index


@kernel
def release_cell(table: Table, index: int) -> None:
    cell = table.spatial.cells[index]
    assert not cell.clusters and not cell.entities and cell.root == NONE
    if cell.waiting != NONE:
        place = 0
        while table.spatial.queue[place].value != index:
            place += 1
        table.spatial.queued -= 1
        table.spatial.queue[place] = table.spatial.queue[table.spatial.queued]
    erase(table.spatial.cell_map, cell.key)
    table.geometry.cells_on[cell.coords[3]] -= 1
    cell.key, cell.waiting = NONE, NONE
    return_to(table.spatial.cell_pool, table.spatial.cells, "first", index)

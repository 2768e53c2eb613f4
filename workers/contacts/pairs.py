"""Find and test the pairs. A body looks on every layer that is at least as coarse as its own.

So the finer of two bodies finds the other, and of two on equally coarse layers the one stored first does.
Where a cluster spans few of a layer's bins, its bodies look together, and each one found is compared
with a vector of them at once. Nothing is written but the heap that this tick fills.
"""

from collections.abc import Iterator
from typing import Annotated

from ...shm_layout.basics import INF, claim_entries, low_bits, set_bits
from ...shm_layout.clusters import id_at
from ...shm_layout.native import Ptr, Struct, Vec, inline, kernel, struct
from ...shm_layout.native.kinds import size_of
from ...shm_layout.native.ops import (
    atomic_add,
    bit_length,
    bits,
    copy_bytes,
    field,
    load,
    popcount,
    select,
    stack,
    view,
)
from ...shm_layout.spatial.cells import Shape, wrap_offset
from ...shm_layout.spatial.heap import Scene, Touch, touched_before
from ...shm_layout.spatial.tiling import Layer, Sweeps, Tiling, bins_near, bodies_in, vector_at
from ...shm_layout.structs import SLOTS, Geometry, Table
from ..board import Board, Seat, Task
from ..commands import handle
from .impact import MISSED, RUNAWAY, first_touch

_STEP = 16
_BINS_PER_ASKER = 3
_BATCH = 64


@struct
class Search(Struct):
    """One chunk's work."""

    scene: Ptr[Scene]
    tick: int
    tested: int
    count: int
    found: Annotated[Ptr[Touch], _BATCH]


@inline
def _post(search: Search) -> None:
    log = search.scene[0].heaps[~search.tick & 1].touches
    first = claim_entries(log, search.count) if search.count else -1
    if first >= 0:
        copy_bytes(view(log.data, Touch) + first, search.found, search.count * size_of(Touch))
    search.count = 0


@kernel
def _test(shape: Shape, search: Search, own: Table, row: int, other: Table, their_row: int) -> None:
    """Time a pair whose swept boxes overlap. The lower id goes first, so that it does not matter who found whom."""
    scene, touch = search.scene[0], search.found[search.count]
    own_id, their_id = id_at(own, row), id_at(other, their_row)
    if own_id < their_id:
        outcome = first_touch(shape, own, row, other, their_row, touch)
    else:
        outcome = first_touch(shape, other, their_row, own, row, touch)
    if outcome == MISSED:
        return
    if outcome == RUNAWAY:
        atomic_add(field(scene, "runaways"), 1)
        touch.time = INF
    touch.ids[0], touch.ids[1] = min(own_id, their_id), max(own_id, their_id)
    touch.began = not touched_before(scene, search.tick, touch.ids[0], touch.ids[1])
    search.count += 1
    if search.count == _BATCH:
        _post(search)


@inline
def _are_apart(shape: Shape, geometry: Geometry, axis: int, centre: Vec, reach: Vec, other: Sweeps, slot: int) -> Vec:
    gap = centre - other.centre[SLOTS * axis + slot]
    short = wrap_offset(gap, geometry.period[axis], geometry.per_period[axis]) if shape.wrap[axis] else gap
    return abs(short) > reach + other.reach[SLOTS * axis + slot]


@inline
def _overlapping(shape: Shape, geometry: Geometry, own: Sweeps, askers: int, other: Sweeps, slot: int) -> int:
    """The askers whose swept boxes overlap one other."""
    apart = 0
    for first in range(0, bit_length(askers), _STEP):
        centre = [load(own.centre + (SLOTS * axis + first), _STEP) for axis in shape.axes]
        reach = [load(own.reach + (SLOTS * axis + first), _STEP) for axis in shape.axes]
        tests = [_are_apart(shape, geometry, axis, centre[axis], reach[axis], other, slot) for axis in shape.axes]
        apart |= bits(any(tests)) << first
    return askers & ~apart


@inline
def _stored_before(own: Table, cluster: int, other: Table, row: int) -> int:
    """The slots of a cluster that come before another body, by archetype and then by row."""
    ahead = handle(other, row) - handle(own, SLOTS * cluster)
    return select(ahead > 0, low_bits(max(ahead, 1)), 0)


@inline
def _look_alone(shape: Shape, search: Search, own: Tiling, row: int, other: Tiling, layer: Layer) -> None:
    table, their_table, sweeps = own.table[0], other.table[0], own.sweeps[row >> 6]
    geometry, is_finer = table.geometry, sweeps.room[row & 63] < layer.room
    centre, reach = vector_at(shape, sweeps.centre, row & 63), vector_at(shape, sweeps.reach, row & 63)
    for body in bodies_in(shape, other, layer, *bins_near(shape, geometry, layer, centre - reach, centre + reach)):
        if is_finer or handle(table, row) < handle(their_table, body.row):
            theirs, slot = other.sweeps[body.row >> 6], body.row & 63
            search.tested += 1
            if not any([_are_apart(shape, geometry, at, centre[at], reach[at], theirs, slot) for at in shape.axes]):
                _test(shape, search, table, row, their_table, body.row)


@inline
def _look(shape: Shape, search: Search, own: Tiling, cluster: int, other: Tiling, layer: Layer) -> None:
    table, their_table, sweeps = own.table[0], other.table[0], own.sweeps[cluster]
    geometry, rooms = table.geometry, load(sweeps.room, SLOTS)
    finer, alike = bits(rooms < layer.room) & sweeps.live, bits(rooms == layer.room) & sweeps.live
    if not finer | alike:
        return
    first, spans = bins_near(shape, geometry, layer, sweeps.lo, sweeps.hi)
    if spans[0] * spans[1] * (spans[2] if len(shape.axes) == 3 else 1.0) > _BINS_PER_ASKER * popcount(finer | alike):
        for slot in set_bits(finer | alike):
            _look_alone(shape, search, own, SLOTS * cluster + slot, other, layer)
        return
    centre, reach = sweeps.lo * 0.5 + sweeps.hi * 0.5, sweeps.hi * 0.5 - sweeps.lo * 0.5
    for body in bodies_in(shape, other, layer, first, spans):
        askers = finer | alike & _stored_before(table, cluster, their_table, body.row)
        theirs, at = other.sweeps[body.row >> 6], body.row & 63
        if askers and not any([_are_apart(shape, geometry, a, centre[a], reach[a], theirs, at) for a in shape.axes]):
            search.tested += popcount(askers)
            for slot in set_bits(_overlapping(shape, geometry, sweeps, askers, theirs, at)):
                _test(shape, search, table, SLOTS * cluster + slot, their_table, body.row)


@inline
def _layers_for(scene: Scene, own: Tiling) -> Iterator[tuple[Tiling, Layer]]:
    for number in range(scene.tiling_count):
        other = scene.tilings[number][0]
        for level in range(0 if own.is_static and other.is_static else other.levels):
            if other.layers[level].bodies:
                yield other, other.layers[level]


@kernel
def find_pairs(shape: Shape, board: Board, seat: Seat, task: Task, first: int, last: int) -> int:
    own, scene, search = view(task.bindings[0], Tiling)[0], view(task.bindings[1], Scene), stack(Search)
    search.scene, search.tick, search.tested, search.count = scene, board.tick, 0, 0
    for other, layer in _layers_for(scene[0], own):
        for cluster in range(first, last):
            _look(shape, search, own, cluster, other, layer)
    _post(search)
    atomic_add(field(scene[0], "pairs_tested"), search.tested)
    return 0

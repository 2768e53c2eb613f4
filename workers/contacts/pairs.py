"""Find and test the pairs. A body looks on every layer that is at least as coarse as its own.

So the finer of two bodies finds the other, and of two on equally coarse layers the lower id does.
Where a cluster spans few of a layer's bins, its bodies look together, and each one found is compared
with a vector of them at once. Nothing is written but the heap that this tick fills.
"""

from collections.abc import Iterator
from typing import Annotated

from ...shm_layout.basics import claim_entries, set_bits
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
from ...shm_layout.spatial.tiling import Body, Layer, Sweeps, Tiling, bins_near, bodies_in, vector_at
from ...shm_layout.structs import SLOTS, Geometry
from ..board import Board, Seat, Task
from .impact import RUNAWAY, TOUCHED, first_touch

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
def _test(shape: Shape, search: Search, own: Tiling, row: int, other: Tiling, body: Body) -> None:
    """Time a pair whose swept boxes overlap, unless it is the other body's to find."""
    sweeps, scene, touch = own.sweeps[row >> 6], search.scene[0], search.found[search.count]
    entity_id = sweeps.ids[row & 63]
    if entity_id < body.entity_id:
        outcome = first_touch(shape, own.table[0], row, other.table[0], body.row, touch)
    elif sweeps.room[row & 63] < other.layers[body.level].room:
        outcome = first_touch(shape, other.table[0], body.row, own.table[0], row, touch)
    else:
        return
    if outcome == RUNAWAY:
        atomic_add(field(scene, "runaways"), 1)
    if outcome == TOUCHED:
        touch.ids[0], touch.ids[1] = min(entity_id, body.entity_id), max(entity_id, body.entity_id)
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
def _look_alone(shape: Shape, search: Search, own: Tiling, row: int, other: Tiling, layer: Layer) -> None:
    geometry, sweeps = own.table[0].geometry, own.sweeps[row >> 6]
    centre, reach = vector_at(shape, sweeps.centre, row & 63), vector_at(shape, sweeps.reach, row & 63)
    for body in bodies_in(shape, other, layer, *bins_near(shape, geometry, layer, centre - reach, centre + reach)):
        theirs, slot = other.sweeps[body.row >> 6], body.row & 63
        search.tested += 1
        if not any([_are_apart(shape, geometry, axis, centre[axis], reach[axis], theirs, slot) for axis in shape.axes]):
            _test(shape, search, own, row, other, body)


@inline
def _look(shape: Shape, search: Search, own: Tiling, cluster: int, other: Tiling, layer: Layer) -> None:
    geometry, sweeps = own.table[0].geometry, own.sweeps[cluster]
    askers = bits(load(sweeps.room, SLOTS) <= layer.room) & sweeps.live
    if not askers:
        return
    first, spans = bins_near(shape, geometry, layer, sweeps.lo, sweeps.hi)
    if spans[0] * spans[1] * (spans[2] if len(shape.axes) == 3 else 1.0) > _BINS_PER_ASKER * popcount(askers):
        for slot in set_bits(askers):
            _look_alone(shape, search, own, SLOTS * cluster + slot, other, layer)
        return
    for body in bodies_in(shape, other, layer, first, spans):
        others = askers & ~select((own == other) & (body.row >> 6 == cluster), 1 << (body.row & 63), 0)
        search.tested += popcount(others)
        for slot in set_bits(_overlapping(shape, geometry, sweeps, others, other.sweeps[body.row >> 6], body.row & 63)):
            _test(shape, search, own, SLOTS * cluster + slot, other, body)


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

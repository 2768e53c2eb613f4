"""Find and test the pairs of swept bodies. Each searches every layer that is at least as coarse as its own.

So the finer of two bodies finds the other, and of two on equally coarse layers the one stored first does.
Where a cluster spans few of a layer's bins, its bodies look together, and each one found is compared
with a vector of them at once. Nothing is written but the heap that this tick fills.
"""

from collections.abc import Iterator
from typing import Annotated, Any

from tickfence.kernel import F32x4, Ptr, Struct, Vec, i32, inline, kernel, ops, struct
from tickfence.shm_layout.basics import INF, append_entries, low_bits, set_bits
from tickfence.shm_layout.contacts.heap import ContactStore, Touch, touched_before
from tickfence.shm_layout.contacts.tiling import ROUNDING, Layer, Sweeps, Tiling, bins_near, first_bodies, vector_at
from tickfence.shm_layout.shared_world import SharedWorld, Task, WorkerState
from tickfence.shm_layout.spatial.cells import Shape, wrap_offset
from tickfence.shm_layout.storage.clusters import id_at
from tickfence.shm_layout.structs import NONE, SLOTS, Geometry, Pair, Table
from ..commands import handle
from .impact import MISSED, RUNAWAY, first_touch

_STEP = 16
_BINS_PER_BODY = 6
_MOST_BINS = _BINS_PER_BODY * SLOTS  # a body alone is inside its own room, so it spans at most six bins an axis
_BATCH = 64
_PAIRS_PER_POLL = 1 << 20


@struct
class Search(Struct):
    """One chunk's work."""

    contacts: Ptr[ContactStore]
    own: Ptr[Tiling]
    other: Ptr[Tiling]
    layer: Ptr[Layer]  # of the other
    most_bins: int
    tick: int
    tested: int
    count: int
    found: Annotated[Ptr[Touch], _BATCH]


@inline
def _flush(search: Search) -> None:
    append_entries(search.contacts[0].heaps[~search.tick & 1].touches, search.found, search.count)
    search.count = 0


@kernel
def _test(shape: Shape, search: Search, own: Table, row: int, other: Table, their_row: int) -> None:
    """Find a candidate pair's time of impact. The lower id goes first, so it does not matter which found the other."""
    contacts, touch = search.contacts[0], search.found[search.count]
    own_id, their_id = id_at(own, row), id_at(other, their_row)
    if own_id < their_id:
        outcome = first_touch(shape, own, row, other, their_row, touch)
    else:
        outcome = first_touch(shape, other, their_row, own, row, touch)
    if outcome == MISSED:
        return
    if outcome == RUNAWAY:
        ops.atomic_add(ops.field(contacts, "runaways"), 1)
        touch.time = INF
    touch.ids[0], touch.ids[1] = min(own_id, their_id), max(own_id, their_id)
    touch.began = not touched_before(contacts, search.tick, touch.ids[0], touch.ids[1])
    search.count += 1
    if search.count == _BATCH:
        _flush(search)


@inline
def _gap(shape: Shape, geometry: Geometry, axis: int, difference: Vec) -> Vec:
    period, per_period = geometry.period[axis], geometry.per_period[axis]
    return abs(wrap_offset(difference, period, per_period) if shape.wrap[axis] else difference)


@inline
def _are_apart(shape: Shape, geometry: Geometry, centre: Any, reach: Any, other: Sweeps, slot: int) -> Vec:
    """For one box or a vector of them, given per axis. What overflows to NaN is not apart."""
    gaps = [_gap(shape, geometry, axis, centre[axis] - other.centre[SLOTS * axis + slot]) for axis in shape.axes]
    return any([gaps[axis] > reach[axis] + other.reach[SLOTS * axis + slot] for axis in shape.axes])


@inline
def _overlapping(shape: Shape, geometry: Geometry, own: Sweeps, slots: int, other: Sweeps, slot: int) -> int:
    """Those of the slots, and some beside them, whose swept boxes overlap one other."""
    overlapping = 0
    for first in range(ops.lowest_bit(slots) & -_STEP, ops.bit_length(slots), _STEP):
        centre = [ops.load(own.centre + (SLOTS * axis + first), _STEP) for axis in shape.axes]
        reach = [ops.load(own.reach + (SLOTS * axis + first), _STEP) for axis in shape.axes]
        overlapping |= ops.bits(~_are_apart(shape, geometry, centre, reach, other, slot)) << first
    return overlapping


@inline
def _stored_before(own: Table, cluster: int, other: Table, row: int) -> int:
    """The slots of a cluster that come before another body, by archetype and then by row."""
    ahead = handle(other, row) - handle(own, SLOTS * cluster)
    return ops.select(ahead > 0, low_bits(max(ahead, 1)), 0)


@kernel
def _search_layer(shape: Shape, search: Search, cluster: int, finer: int, alike: int, lo: F32x4, hi: F32x4) -> bool:
    """Test some of a cluster's bodies, which lie in a box, against one layer; or say that it spans too many bins.

    All of the bins' lists are followed side by side and without a branch, so that their cache misses overlap.
    """
    own, other, layer = search.own[0], search.other[0], search.layer[0]
    table, their_table, sweeps = own.table[0], other.table[0], own.sweeps[cluster]
    geometry, cursors, near = table.geometry, ops.stack(i32, _MOST_BINS + 1), ops.stack(Pair, _MOST_BINS + 1)
    first, spans = bins_near(shape, geometry, layer, lo, hi)
    group, lists, tested = finer | alike, 0, 0
    if spans[0] * spans[1] * (spans[2] if len(shape.axes) == 3 else 1.0) > search.most_bins:
        return False
    for number in first_bodies(shape, other, layer, first, spans):
        cursors[lists] = number
        lists += number != NONE
    assert lists <= _MOST_BINS
    centre = lo * 0.5 + hi * 0.5
    reach = (hi * 0.5 - lo * 0.5) + max(abs(lo), abs(hi)) * ROUNDING
    while lists:
        longer, count = 0, 0
        for index in range(lists):
            body = other.bodies[cursors[index]]
            row, cursors[longer] = body.row, body.next
            longer += cursors[longer] != NONE
            seekers = finer | alike & _stored_before(table, cluster, their_table, row)
            is_near = ~_are_apart(shape, geometry, centre, reach, other.sweeps[row >> 6], row & 63)
            near[count].key, near[count].value = seekers, row
            count += is_near & (seekers != 0)
            tested += ops.select(is_near, ops.popcount(seekers), int(seekers != 0))
        for index in range(count):
            theirs = near[index].value
            overlapping = _overlapping(shape, geometry, sweeps, group, other.sweeps[theirs >> 6], theirs & 63)
            for slot in set_bits(overlapping & near[index].key):
                _test(shape, search, table, SLOTS * cluster + slot, their_table, theirs)
        lists = longer
    search.tested += tested
    return True


@inline
def _search_cluster(shape: Shape, search: Search, cluster: int) -> None:
    sweeps, room = search.own[0].sweeps[cluster], search.layer[0].room
    rooms = ops.load(sweeps.room, SLOTS)
    finer, alike = ops.bits(rooms < room) & sweeps.live, ops.bits(rooms == room) & sweeps.live
    search.most_bins = _BINS_PER_BODY * ops.popcount(finer | alike)
    if finer | alike and not _search_layer(shape, search, cluster, finer, alike, sweeps.lo, sweeps.hi):
        search.most_bins = _MOST_BINS
        for slot in set_bits(finer | alike):
            centre, reach = vector_at(shape, sweeps.centre, slot), vector_at(shape, sweeps.reach, slot)
            _search_layer(shape, search, cluster, finer & 1 << slot, alike & 1 << slot, centre - reach, centre + reach)


@inline
def _layers_for(contacts: ContactStore, own: Tiling) -> Iterator[tuple[Tiling, Layer]]:
    for number in range(contacts.tiling_count):
        other = contacts.tilings[number][0]
        for level in range(0 if own.is_static and other.is_static else other.levels):
            if other.layers[level].bodies:
                yield other, other.layers[level]


@inline
def _add_tested(shared: SharedWorld, search: Search) -> None:
    """Add to the counter. With no workers to kill, this is also where a timeout or Ctrl-C gets its turn."""
    contacts = search.contacts[0]
    before = ops.atomic_add(ops.field(contacts, "pairs_tested"), search.tested)
    is_due = (before + search.tested) // _PAIRS_PER_POLL > before // _PAIRS_PER_POLL
    if is_due and shared.should_stop and ops.call_address(shared.should_stop):
        contacts.stopped = 1
    search.tested = 0


@kernel
def find_pairs(shape: Shape, shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    """It stops once the heap is too small, so that a huge pile-up runs out of memory soon and not after hours."""
    own, search = ops.view(task.bindings[0], Tiling)[0], ops.stack(Search)
    contacts = ops.view(task.bindings[1], ContactStore)
    search.contacts, search.tick, search.tested, search.count = contacts, shared.tick, 0, 0
    touches = contacts[0].heaps[~shared.tick & 1].touches
    for other, layer in _layers_for(contacts[0], own):
        search.own, search.other, search.layer = ops.view(own, Tiling), ops.view(other, Tiling), ops.view(layer, Layer)
        for cluster in range(first, last):
            if search.tested > _PAIRS_PER_POLL:
                _add_tested(shared, search)
            if contacts[0].stopped or touches.count > touches.capacity:
                return 0
            _search_cluster(shape, search, cluster)
    _flush(search)
    _add_tested(shared, search)
    return 0

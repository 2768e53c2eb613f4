"""The sweep: each body's box over this tick's move, and a change for each that no longer fits its bin.

It runs after the survey, so every position is finite. It writes a cluster's `Sweeps`, the rows of
its bodies and the log of changes; the first two are copies, which a failed tick makes anew.
"""

from typing import Any

from tickfence.kernel import Vec, f32, inline, kernel, ops
from tickfence.shm_layout.basics import INF, append_entries, box_of_lanes, set_bits
from tickfence.shm_layout.contacts import tiling as bins
from tickfence.shm_layout.contacts.tiling import Change, Sweeps, Tiling, vector_at
from tickfence.shm_layout.hashmap import lookup
from tickfence.shm_layout.shared_world import SharedWorld, Task, WorkerState
from tickfence.shm_layout.spatial.cells import Shape, wrap_offset
from tickfence.shm_layout.storage.clusters import column, id_at, move_ends
from tickfence.shm_layout.structs import NONE, SLOTS, Geometry, Table

_STEP = 8
_SHRUNK = 4 * bins.ROOM_PER_BODY  # a body this much smaller than its room belongs two layers down


@inline
def _fits_bin(shape: Shape, tiling: Tiling, centre: Any, reach: Any, home: Any, room: Vec) -> Vec:
    """Whether a swept box may stay in a bin: for one body or a vector of them, given per axis."""
    geometry, margin = tiling.table[0].geometry, f32(tiling.table[0].tuning.margin)
    fits = all([_gap(shape, geometry, axis, centre[axis], home[axis]) + reach[axis] <= room for axis in shape.axes])
    fat_half = max([reach[axis] for axis in shape.axes]) + margin
    return fits & ((_SHRUNK * fat_half > min(room, tiling.widest_room)) | (room == tiling.layers[0].room))


@inline
def _gap(shape: Shape, geometry: Geometry, axis: int, centre: Vec, home: Vec) -> Vec:
    if shape.wrap[axis]:
        return abs(wrap_offset(centre - home, geometry.period[axis], geometry.per_period[axis]))
    return abs(min(max(centre, geometry.lo[axis]), geometry.hi[axis]) - home)


@inline
def _swept(table: Table, axis: int, row: int) -> tuple[Vec, Vec]:
    """The centre and reach on one axis, of the bodies from `row` on."""
    start = ops.load(column(table, table.columns.pos + axis, f32) + row, _STEP) * 0.5
    end = ops.load(move_ends(table, axis) + row, _STEP) * 0.5
    no_size = ops.splat(0, f32, _STEP)
    half = ops.load(column(table, table.columns.half + axis, f32) + row, _STEP) if table.boxes else no_size
    centre, reach = start + end, half + abs(end - start)
    scale = max(abs(table.geometry.lo[axis]), abs(table.geometry.hi[axis]))
    return centre, reach + (reach + abs(centre) + scale) * bins.ROUNDING


@inline
def _sweep_cluster(shape: Shape, tiling: Tiling, cluster: int, live: int) -> int:
    """Fill in the swept boxes, and return the slots that are not known to suit their bins."""
    table, sweeps, settled = tiling.table[0], tiling.sweeps[cluster], 0
    lows, highs = [ops.splat(INF, f32, _STEP) for _ in shape.axes], [ops.splat(-INF, f32, _STEP) for _ in shape.axes]
    for slot in range(0, ops.bit_length(live), _STEP):
        row, alive = SLOTS * cluster + slot, ops.lanes_of(live >> slot, _STEP)
        boxes = [_swept(table, axis, row) for axis in shape.axes]
        centre, reach = [box[0] for box in boxes], [box[1] for box in boxes]
        for axis in shape.axes:
            ops.store(sweeps.centre + (SLOTS * axis + slot), centre[axis])
            ops.store(sweeps.reach + (SLOTS * axis + slot), reach[axis])
        lows = [min(ops.select(alive, centre[axis] - reach[axis], INF), lows[axis]) for axis in shape.axes]
        highs = [max(ops.select(alive, centre[axis] + reach[axis], -INF), highs[axis]) for axis in shape.axes]
        home = [ops.load(sweeps.home + (SLOTS * axis + slot), _STEP) for axis in shape.axes]
        known = ops.load(sweeps.ids + slot, _STEP) == ops.load(column(table, 0, int) + row, _STEP)
        fits = _fits_bin(shape, tiling, centre, reach, home, ops.load(sweeps.room + slot, _STEP))
        settled |= ops.bits(known & fits) << slot
    sweeps.lo, sweeps.hi = box_of_lanes(lows, highs)
    return live & ~settled


@inline
def _note_home(shape: Shape, tiling: Tiling, sweeps: Sweeps, slot: int, level: int, key: int) -> None:
    home = bins.middle_of(tiling.table[0].geometry, tiling.layers[level], key)
    for axis in shape.axes:
        sweeps.home[SLOTS * axis + slot] = home[axis]
    sweeps.room[slot] = tiling.layers[level].room


@inline
def _find_bin(shape: Shape, tiling: Tiling, row: int, change: Change) -> bool:
    """Find the bin of a new or moved body, fill in `change`, and say whether it must be made."""
    table, sweeps, slot = tiling.table[0], tiling.sweeps[row >> 6], row & 63
    centre, reach = vector_at(shape, sweeps.centre, slot), vector_at(shape, sweeps.reach, slot)
    change.entity_id, change.row = id_at(table, row), row
    change.body = lookup(tiling.index, change.entity_id)
    if change.body != NONE and sweeps.ids[slot] != change.entity_id:
        body = tiling.bodies[change.body]
        body.row, sweeps.ids[slot] = row, change.entity_id
        _note_home(shape, tiling, sweeps, slot, body.level, body.key)
        if _fits_bin(shape, tiling, centre, reach, vector_at(shape, sweeps.home, slot), sweeps.room[slot]):
            return False
    change.level = bins.level_for(tiling, ops.greatest(reach) + f32(table.tuning.margin))
    change.key, sweeps.ids[slot] = bins.bin_of(table.geometry, tiling.layers[change.level], centre), change.entity_id
    _note_home(shape, tiling, sweeps, slot, change.level, change.key)
    return change.body == NONE or tiling.bodies[change.body].key != change.key


@kernel
def sweep(shape: Shape, shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    tiling, table = ops.view(task.bindings[0], Tiling)[0], task.table[0]
    changes, count = ops.stack(Change, 2 * SLOTS), 0
    for cluster in range(first, first if tiling.is_current else last):
        sweeps, live = tiling.sweeps[cluster], table.clusters[cluster].live
        if cluster >= tiling.swept_clusters:
            ops.zero_bytes(sweeps.ids, 8 * SLOTS)
            sweeps.live = 0
        # Clear a vacated slot's cached id: the same entity may return to it from another bin.
        for slot in set_bits(sweeps.live & ~live):
            sweeps.ids[slot] = 0
        sweeps.live = live
        for slot in set_bits(_sweep_cluster(shape, tiling, cluster, live)):
            count += _find_bin(shape, tiling, SLOTS * cluster + slot, changes[count])
        for slot in set_bits(table.extras[cluster].gone if table.dying else 0):
            change = changes[count]
            change.entity_id, change.key, change.row = id_at(table, SLOTS * cluster + slot), NONE, 0
            change.body = lookup(tiling.index, change.entity_id)
            count += change.body != NONE
        if count >= SLOTS:
            append_entries(tiling.changes, changes, count)
            count = 0
    append_entries(tiling.changes, changes, count)
    assert tiling.changes.count <= tiling.changes.capacity  # the log has room for a change of every body
    return 0

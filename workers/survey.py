"""The survey: workers look at each cluster that moved, so that the serial fence reads only their findings.

It writes a cluster's finding and marks, and a record for each entity that leaves its cell. It never
writes a column, and nothing that it writes outlives a failed tick.
"""

from typing import Any

from tickfence.kernel import F32x4, f32, i32, inline, kernel
from tickfence.kernel.ops import (
    atomic_add,
    bit_length,
    bits,
    convert,
    field,
    greatest,
    lanes_of,
    least,
    load,
    pack,
    popcount,
    reinterpret,
    select,
    splat,
    stack,
    total,
    view,
)
from tickfence.shm_layout.basics import INF, claim_entries, every, point, set_bits
from tickfence.shm_layout.hashmap import lookup
from tickfence.shm_layout.shared_world import LARGEST_CHUNK, MISPLACED, SharedWorld, Task, WorkerState
from tickfence.shm_layout.spatial.cells import (
    Shape,
    coords_of,
    edge_of,
    extent_of,
    faces_of,
    is_placeable,
    key_at,
    key_of,
    largest_half,
    pokes_out,
    wrap_point,
)
from tickfence.shm_layout.spatial.packing import drift_target, repair_limit
from tickfence.shm_layout.storage.clusters import each_column, final_column, half_of, id_at, pos_of, range_of, vector_in
from tickfence.shm_layout.structs import DRIFTING, LOOSE, SLOTS, SURVEYED, Cell, Counters, Record, Table

_STEP = 8


@inline
def _columns(shape: Shape, table: Table, first: int, cluster: int) -> Any:
    return [final_column(table, first + axis, f32) + SLOTS * cluster for axis in shape.axes]


@inline
def _differs(shape: Shape, table: Table, first: int, cluster: int) -> bool:
    for axis in shape.axes:
        before = load(view(table.columns.banks[first + axis], i32) + SLOTS * cluster, SLOTS)
        after = load(final_column(table, first + axis, i32) + SLOTS * cluster, SLOTS)
        if bits(before != after) & table.clusters[cluster].live:
            return True
    return False


@inline
def _resized(shape: Shape, table: Table, cell: Cell, cluster: int) -> int:
    """The slots whose size no longer suits the cell's level, or is no size at all."""
    halves, level = (
        [load(values, SLOTS) for values in _columns(shape, table, table.columns.half, cluster)],
        cell.coords[3],
    )
    upper = f32(largest_half(table.geometry, level)) if level + 1 < table.geometry.levels else f32(3e38)
    lower = f32(largest_half(table.geometry, level - 1)) if level else f32(-1)
    return ~bits(all([(half >= 0) & (half <= upper) for half in halves]) & (max(halves) > lower))


@inline
def _limits(table: Table, cell: Cell) -> tuple[F32x4, F32x4, F32x4, F32x4]:
    """A cell's faces, then how far a centre may go and stay. An open world's edge cells reach for ever."""
    geometry = table.geometry
    lo, hi = faces_of(geometry, cell)
    lo, hi = select(cell.coords == 0, -INF, lo), select(cell.coords >= geometry.last >> 2 * cell.coords[3], INF, hi)
    return f32(lo), f32(hi), max(f32(lo - geometry.band), geometry.least), min(f32(hi + geometry.band), geometry.most)


@inline
def _find_crossings(shape: Shape, table: Table, cell: Cell, cluster: int, counts: Counters) -> None:
    """Fill in a finding's crossings and box. Those who leave become NaN, which `min`, `max` and `<` pass over."""
    result, live = table.surveys[cluster], table.clusters[cluster].live
    face_lo, face_hi, keep_lo, keep_hi = _limits(table, cell)
    eligible = live & ~_resized(shape, table, cell, cluster) if shape.boxes else live
    columns = _columns(shape, table, table.columns.pos, cluster)
    lows, highs = [splat(INF, f32, _STEP) for _ in shape.axes], [splat(-INF, f32, _STEP) for _ in shape.axes]
    staying, beyond = 0, 0
    for slot in range(0, bit_length(live), _STEP):
        places = [load(values + slot, _STEP) for values in columns]
        stays = all([(places[axis] >= keep_lo[axis]) & (places[axis] <= keep_hi[axis]) for axis in shape.axes])
        stays &= lanes_of(eligible >> slot, _STEP)
        kept = [reinterpret(reinterpret(place, i32) | -convert(~stays, i32), f32) for place in places]
        lows = [min(kept[axis], lows[axis]) for axis in shape.axes]
        highs = [max(kept[axis], highs[axis]) for axis in shape.axes]
        staying |= bits(stays) << slot
        inside = all([(places[axis] >= face_lo[axis]) & (places[axis] <= face_hi[axis]) for axis in shape.axes])
        beyond |= bits(~inside) << slot
    result.crossing, result.drifters = live & ~staying, 0
    result.lo, result.hi = pack([least(low) for low in lows], f32), pack([greatest(high) for high in highs], f32)
    result.pad = point(0)
    if shape.boxes:
        halves = _columns(shape, table, table.columns.half, cluster)
        result.pad = max(pack([range_of(values, staying)[1] for values in halves], f32), 0.0)
    counts.hysteresis_absorbed += popcount(beyond & staying)


@kernel
def _find_drifters(shape: Shape, table: Table, cell: Cell, cluster: int, counts: Counters) -> int:
    """Return the marks that a cluster's width earns it."""
    result, live = table.surveys[cluster], table.clusters[cluster].live
    extent = extent_of(table.geometry, result.lo, result.hi)
    if extent > repair_limit(table, cell):
        return LOOSE
    target = drift_target(table, cell)
    if extent <= target:
        return 0
    staying = live & ~result.crossing
    places = [load(values, SLOTS) for values in _columns(shape, table, table.columns.pos, cluster)]
    chosen = lanes_of(staying, SLOTS)
    away = max([abs(place - total(select(chosen, place, 0.0)) / f32(popcount(staying))) for place in places])
    margin = table.tuning.drift_margin_ratio * edge_of(table.geometry, cell)
    drifters = bits(away > f32(target / 2 + margin)) & live
    counts.drift_absorbed += popcount(bits(away > f32(target / 2)) & live & ~drifters)
    counts.drifters_detected += popcount(drifters)
    counts.relocations_superseded += popcount(drifters & ~staying)
    result.drifters = drifters & staying
    return DRIFTING if result.drifters else 0


@inline
def locate(table: Table, record: Record) -> bool:
    """Wrap a record's position and give it its cell's key, or say that the grid cannot hold it."""
    given, half = pos_of(table, record), half_of(table, record)
    if not is_placeable(given, half):
        return False
    place = wrap_point(table.geometry, given)
    if bits(place != given):
        for axis in range(table.dims):
            vector_in(record, table.columns.pos_offset)[axis] = place[axis]
    if pokes_out(table.geometry, place, place):
        table.spatial.strayed = 1
    record.key = key_of(table.geometry, place, half)
    record.cell = lookup(table.spatial.cell_map, record.key)
    return True


@inline
def _locate_leaver(shape: Shape, table: Table, record: Record, row: int) -> bool:
    """As `locate`, with a short way for a point that stays inside the world. Its cell is looked up afterwards."""
    geometry = table.geometry
    place = pack([final_column(table, table.columns.pos + axis, f32)[row] for axis in shape.axes], f32)
    if shape.boxes or not every((place >= geometry.lo) & (place <= min(geometry.hi, geometry.most))):
        return _locate_any(table, record)
    coords = coords_of(geometry, float(place))
    record.key = key_at(geometry, 0, coords[0], coords[1], coords[2] if len(shape.axes) == 3 else 0)
    return True


@kernel
def _locate_any(table: Table, record: Record) -> bool:
    return locate(table, record)


@inline
def _record_leavers(
    shape: Shape, table: Table, worker: WorkerState, first: int, last: int, start: int, count: int
) -> bool:
    """A pass per step over all of a chunk's leavers, so that each loop is long and its cache misses overlap."""
    rows, listed = stack(i32, SLOTS * LARGEST_CHUNK + 8), 0
    for cluster in range(first, last):
        if table.marks[cluster] & SURVEYED:
            result = table.surveys[cluster]
            result.first_record += start
            for slot in set_bits(result.crossing):
                rows[listed] = SLOTS * cluster + slot
                listed += 1
    records, stride = table.movers.data + start * table.movers.stride, table.movers.stride
    for number, kind, offset in each_column(table):
        values = final_column(table, number, kind)
        for index in range(count):
            view(records + (index * stride + offset), kind)[0] = values[rows[index]]
    for index in range(count):
        if not _locate_leaver(shape, table, view(records + index * stride, Record)[0], rows[index]):
            worker.fault.cluster, worker.fault.entity_id = rows[index] >> 6, id_at(table, rows[index])
            worker.fault.slot = rows[index] & 63
            return False
    for index in range(count):
        record = view(records + index * stride, Record)[0]
        record.cell = lookup(table.spatial.cell_map, record.key)
    return True


@kernel
def survey(shape: Shape, shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    table, counts, leavers, moved = task.table[0], stack(Counters), 0, False
    for name in ("hysteresis_absorbed", "drift_absorbed", "drifters_detected", "relocations_superseded"):
        field(counts, name)[0] = 0
    for cluster in range(first, last):
        if not table.clusters[cluster].live & (-1 if shape.boxes else ~table.synced[cluster]):
            continue
        resized = shape.boxes and _differs(shape, table, table.columns.half, cluster)
        if not (resized or _differs(shape, table, table.columns.pos, cluster)):
            continue
        cell, result = table.spatial.cells[table.clusters[cluster].cell], table.surveys[cluster]
        _find_crossings(shape, table, cell, cluster, counts)
        crowded = cell.clusters > 1 and table.tuning.budget_ms > 0
        table.marks[cluster] |= SURVEYED | (_find_drifters(shape, table, cell, cluster, counts) if crowded else 0)
        if not table.spatial.strayed and pokes_out(table.geometry, result.lo, result.hi):
            table.spatial.strayed = 1
        result.first_record = leavers
        leavers, moved = leavers + popcount(result.crossing), True
    if not moved:
        return 0
    table.has_marks = 1
    for name in ("hysteresis_absorbed", "drift_absorbed", "drifters_detected", "relocations_superseded"):
        if field(counts, name)[0]:
            atomic_add(field(table.counters, name), field(counts, name)[0])
    start = claim_entries(table.movers, leavers) if leavers else -1
    return MISPLACED if start >= 0 and not _record_leavers(shape, table, worker, first, last, start, leavers) else 0

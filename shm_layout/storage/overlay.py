"""An *overlay* is a second table over an archetype, which files its entities where they have moved to in this tick.

No entity changes its row before the fence. So a query that must see moves searches the overlay, whose first clusters
are copies of the archetype's. Whoever has strayed too far from its cell is *displaced* to a cluster after those. An
overlay is made anew for each stage that needs it, and so is never saved or undone.
"""

from typing import Any

from tickfence.kernel import F32x4, Ptr, Vec, f32, inline, kernel, u32
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import (
    bits,
    convert,
    copy_bytes,
    greatest,
    lanes_of,
    load,
    pack,
    select,
    store,
    view,
    zero_bytes,
)
from ..basics import INF, every, is_finite, point, set_bits
from ..hashmap import put
from ..spatial import cells
from ..spatial.cells import Shape
from ..structs import NONE, SLOTS, Cell, Cluster, Geometry, Pair, Table
from .clusters import (
    column,
    half_at,
    id_at,
    live_rows,
    open_cluster,
    pos_at,
    release_cluster,
    take_slot,
    tighten,
    vacate,
)

_FARTHEST = 0.25  # cell edges. If nobody has strayed farther, queries reach that much farther, and nobody is displaced
_MOST_PACKED = 640


@inline
def slot_of(table: Table, row: int) -> int:
    """Where a table that may be an overlay has a row. NONE stays so."""
    if not table.overlay.has_displaced or row == NONE:
        return row
    is_home = row < table.overlay.home_rows and table.clusters[row >> 6].live >> (row & 63) & 1 != 0
    return row if is_home else table.overlay.slots[row]


@kernel
def to_rows(overlay: Table, slots: Ptr[u32], count: int) -> None:
    for index in range(count):
        slots[index] = select(
            slots[index] < overlay.overlay.home_rows, slots[index], overlay.overlay.rows[slots[index]]
        )


@inline
def source_of(table: Table) -> Table:
    """The archetype's own table."""
    return view(table.overlay.source, Table)[0] if table.overlay.source else table


@inline
def _beyond(shape: Shape, geometry: Geometry, cell: Cell, place: Any, half: Any) -> Vec:
    """How many cell edges some wrapped places are outside a cell. One that has outgrown its level is infinitely far."""
    lo, hi = cells.faces_of(geometry, cell)
    is_last = cell.coords >= geometry.last >> 2 * cell.coords[3]
    end = select(is_last, geometry.hi, hi)
    faces = (lo + end) / 2, (end - lo) / 2, select(cell.coords == 0, -INF, lo), select(is_last, INF, hi)
    middle, reach, low, high = [convert(each, f32) for each in faces]
    gaps = [
        abs(cells.wrap_offset(place[axis] - middle[axis], geometry.period[axis], geometry.per_period[axis]))
        - reach[axis]
        if shape.wrap[axis]
        else max(low[axis] - place[axis], place[axis] - high[axis])
        for axis in shape.axes
    ]
    farthest = max([gaps[axis] * f32(geometry.per_edge[axis]) for axis in shape.axes])
    if not shape.boxes:
        return farthest
    largest = f32(cells.largest_half(geometry, cell.coords[3])) if cell.coords[3] + 1 < geometry.levels else f32(INF)
    return select(max([half[axis] for axis in shape.axes]) <= largest, farthest, INF)


@inline
def _has_free_slot(overlay: Table, cluster: int) -> bool:
    return SLOTS * cluster >= overlay.overlay.home_rows and overlay.clusters[cluster].live != -1


@inline
def _set_place(shape: Shape, overlay: Table, slot: int, place: F32x4, half: F32x4) -> None:
    for axis in shape.axes:
        column(overlay, overlay.columns.pos + axis, f32)[slot] = place[axis]
        if shape.boxes:
            column(overlay, overlay.columns.half + axis, f32)[slot] = half[axis]
    overlay.spatial.strayed |= cells.pokes_out(overlay.geometry, place, place)


@kernel
def file(shape: Shape, overlay: Table, row: int, place: F32x4, half: F32x4) -> bool:
    """Give a row a slot among the displaced, or say that the overlay is full."""
    return _file_in(shape, overlay, cells.key_of(overlay.geometry, place, half), row, place, half)


@inline
def _file_in(shape: Shape, overlay: Table, key: int, row: int, place: F32x4, half: F32x4) -> bool:
    clusters, pool = overlay.cluster_pool, overlay.spatial.cell_pool
    if clusters.used == clusters.capacity or pool.used == pool.capacity:
        return False
    index = cells.open_cell(overlay, key)
    cell = overlay.spatial.cells[index]
    if not _has_free_slot(overlay, cell.open):
        cell.open = cell.first if _has_free_slot(overlay, cell.first) else open_cluster(overlay, index)
    slot = take_slot(overlay, cell.open, place, half)
    cell.entities += 1
    _set_place(shape, overlay, slot, place, half)
    column(overlay, 0, int)[slot] = id_at(source_of(overlay), row)
    overlay.overlay.rows[slot], overlay.overlay.slots[row], overlay.overlay.has_displaced = row, slot, 1
    return True


@kernel
def remove(overlay: Table, row: int) -> None:
    slot = slot_of(overlay, row)
    header = overlay.clusters[slot >> 6]
    vacate(overlay, header, 1 << (slot & 63), 1)
    overlay.overlay.slots[row] = NONE
    if slot >= overlay.overlay.home_rows:
        overlay.spatial.cells[header.cell].open = slot >> 6
        if not header.live:
            release_cluster(overlay, slot >> 6)


@inline
def move(shape: Shape, overlay: Table, row: int, place: F32x4, half: F32x4) -> bool:
    """Follow a living row to a wrapped place, in a time that no distance changes; or say that the overlay is full."""
    slot, geometry = slot_of(overlay, row), overlay.geometry
    header = overlay.clusters[slot >> 6]
    if _beyond(shape, geometry, overlay.spatial.cells[header.cell], place, half) > overlay.overlay.farthest:
        remove(overlay, row)
        return file(shape, overlay, row, place, half)
    _set_place(shape, overlay, slot, place, half)
    header.lo, header.hi, header.pad = min(header.lo, place), max(header.hi, place), max(header.pad, half)
    return True


@inline
def _copy_layout(overlay: Table, table: Table) -> None:
    """Copy the clusters and the cells, without their R-Trees and their queue. A packed overlay starts with none."""
    pool, spatial, is_packed = overlay.cluster_pool, overlay.spatial, overlay.overlay.is_packed != 0
    top = 0 if is_packed else table.cluster_pool.top
    overlay.geometry, overlay.population, spatial.strayed = table.geometry, table.population, table.spatial.strayed
    overlay.overlay.source, overlay.overlay.home_rows, overlay.overlay.has_displaced = int(table), SLOTS * top, 0
    overlay.hold.has_straddlers, pool.top, pool.used, pool.free, pool.wanted = 1, top, top, NONE, pool.capacity
    copy_bytes(overlay.clusters, table.clusters, size_of(Cluster) * top)
    copy_bytes(column(overlay, 0, int), column(table, 0, int), 8 * SLOTS * top)
    theirs, own = table.spatial.cell_pool, spatial.cell_pool
    own.top, own.used, own.free = (0, 0, NONE) if is_packed else (theirs.top, theirs.used, theirs.free)
    zero_bytes(spatial.cell_map.entries, size_of(Pair) * spatial.cell_map.capacity)
    for index in range(own.top):
        spatial.cells[index] = table.spatial.cells[index]
        cell = spatial.cells[index]
        cell.root, cell.waiting = NONE, NONE
        if cell.key != NONE:
            put(spatial.cell_map, cell.key, index)


@inline
def _vectors(shape: Shape, columns: Ptr[int], cluster: int) -> Any:
    return [load(view(columns[axis], f32) + SLOTS * cluster, SLOTS) for axis in shape.axes]


@inline
def outsiders(shape: Shape, geometry: Geometry, columns: Ptr[int], cluster: int) -> int:
    """The slots of a cluster whose positions are finite, and need wrapping."""
    places = _vectors(shape, columns, cluster)
    outside = any([(places[axis] < geometry.least[axis]) | (places[axis] > geometry.most[axis]) for axis in shape.axes])
    return bits(outside & all([is_finite(place) for place in places]))


@inline
def _copy_places(shape: Shape, overlay: Table, pos: Ptr[int], half: Ptr[int], cluster: int) -> Vec:
    """Fill a cluster, and give `_beyond` for its slots. Nothing finds one whose place the survey is going to refuse."""
    header, columns, first = overlay.clusters[cluster], overlay.columns, SLOTS * cluster
    places = _vectors(shape, pos, cluster)
    halves = _vectors(shape, half, cluster) if shape.boxes else ()
    for axis in shape.axes:
        store(column(overlay, columns.pos + axis, f32) + first, places[axis])
        if shape.boxes:
            store(column(overlay, columns.half + axis, f32) + first, halves[axis])
    placed = bits(all([*[is_finite(place) for place in places], *[is_finite(size) & (size >= 0) for size in halves]]))
    for slot in set_bits(header.live & ~placed):
        overlay.overlay.slots[first + slot] = NONE
    header.live &= placed
    for slot in set_bits(header.live & outsiders(shape, overlay.geometry, pos, cluster) if shape.wraps else 0):
        wrapped = cells.wrap_point(overlay.geometry, pos_at(overlay, first + slot))
        _set_place(shape, overlay, first + slot, wrapped, half_at(overlay, first + slot))
    tighten(overlay, cluster)
    overlay.spatial.strayed |= cells.pokes_out(overlay.geometry, header.lo, header.hi)
    wrapped_places = _vectors(shape, columns.banks + columns.pos, cluster)
    gaps = _beyond(shape, overlay.geometry, overlay.spatial.cells[header.cell], wrapped_places, halves)
    return select(lanes_of(header.live, SLOTS), gaps, 0.0)


@inline
def _pack(shape: Shape, overlay: Table, table: Table, pos: Ptr[int]) -> bool:
    """File every point in the first cell, and let it stray over the whole world."""
    geometry, key = overlay.geometry, table.geometry.first_key[0]
    overlay.overlay.farthest = float(greatest(geometry.last)) + 2
    geometry.band = overlay.overlay.farthest * geometry.edge + 2 * geometry.slack
    for row in live_rows(table):
        given, overlay.overlay.slots[row] = pack([view(pos[axis], f32)[row] for axis in shape.axes], f32), NONE
        if every(is_finite(given)):
            place = cells.wrap_point(geometry, given)
            own = cells.key_of(geometry, place, point(0)) if cells.pokes_out(geometry, place, place) else key
            if not _file_in(shape, overlay, own, row, place, point(0)):
                return False
    return True


@kernel
def fill(shape: Shape, overlay: Table, table: Table, pos: Ptr[int], half: Ptr[int], may_pack: int) -> bool:
    """Make the overlay of a table whose places are in these columns, or say that it is full."""
    overlay.overlay.is_packed = may_pack != 0 and not shape.boxes and table.population <= _MOST_PACKED
    _copy_layout(overlay, table)
    if overlay.overlay.is_packed:
        return _pack(shape, overlay, table, pos)
    geometry, farthest = overlay.geometry, 0.0
    usual = greatest(geometry.band * geometry.per_edge)
    for cluster in range(table.cluster_pool.top):
        overlay.unplaced[cluster] = 0
        if table.clusters[cluster].live:
            gaps = _copy_places(shape, overlay, pos, half, cluster)
            overlay.unplaced[cluster], farthest = bits(gaps > f32(usual)), max(float(greatest(gaps)), farthest)
    overlay.overlay.farthest = max(farthest, usual) if farthest <= _FARTHEST else usual
    geometry.band = overlay.overlay.farthest * geometry.edge + 2 * geometry.slack
    for cluster in range(table.cluster_pool.top if farthest > _FARTHEST else 0):
        if overlay.unplaced[cluster]:
            overlay.clusters[cluster].live &= ~overlay.unplaced[cluster]
            tighten(overlay, cluster)
        for slot in set_bits(overlay.unplaced[cluster]):
            row = SLOTS * cluster + slot
            if not file(shape, overlay, row, pos_at(overlay, row), half_at(overlay, row)):
                return False
    return True

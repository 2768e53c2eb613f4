"""What a turn does to structure, at once: it makes, moves and destroys entities. Systems call these by their addresses.

A newborn takes a free slot, and nobody else changes rows. So an undo need only take the newborns out, the last first.
Nothing here grows memory. Where there is no room the tick runs again, with more.
"""

from tickfence.kernel import Descriptor, F32x4, Ptr, Struct, f32, i32, inline, kernel, struct, u8, u32
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import copy_bytes, lowest_bit, pack, view
from tickfence.shm_layout.basics import INF, Buffer, point, return_to, room_for
from tickfence.shm_layout.hashmap import erase, lookup
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.cells import Shape, open_cell
from tickfence.shm_layout.spatial.hold import is_held, note_arrival
from tickfence.shm_layout.storage import overlay
from tickfence.shm_layout.storage.clusters import each_column, half_of, id_at, open_cluster, pos_of, tighten, unpack
from tickfence.shm_layout.storage.links import Adjacency, Ends, head_of, node_of
from tickfence.shm_layout.storage.summaries import forget_cluster, summaries_of
from tickfence.shm_layout.structs import ID_WORD, LOOSE, NONE, RESHAPED, SLOTS, Cell, Record, Table
from tickfence.shm_layout.turns import NO_PLACE, NO_ROOM, Ledger, Window
from tickfence.workers.movement.survey import locate
from tickfence.workers.queries.by_id import is_live, row_of
from tickfence.workers.queries.links import note_dead
from tickfence.workers.turns.clock import reschedule, times_of
from ..fence.reserve import cancel_reservation
from ..links.births import destroy_row
from ..links.lists import insert_one
from ..links.nodes import give_node

_SPARE_IDS = 16


@struct
class Birth(Struct):
    table: Ptr[Table]
    row: int
    # As they were before it:
    open: int  # of its cell
    clusters: int
    top: int


@struct
class BirthJournal(Descriptor):
    """What the running tick's turns have done that only this can undo."""

    entries: Buffer
    count: int
    rosters: Buffer  # for each that was purged: its table, its count, and its ids, as they were before
    saved: int  # words


@inline
def _taken(table: Table, cluster: int) -> int:
    """The slots of the living, and those of this tick's dead, whose values an undo would need."""
    return table.clusters[cluster].live | table.extras[cluster].gone


@inline
def _has_room(table: Table) -> bool:
    clusters, cells = table.cluster_pool, table.spatial.cell_pool
    is_indexed = not table.index.capacity or 2 * table.population < table.index.capacity
    is_enrolled = not table.roster.capacity or table.roster.count < table.roster.capacity
    return clusters.used < clusters.capacity and cells.used < cells.capacity and is_indexed and is_enrolled


@inline
def _cluster_with_room(table: Table, cell: Cell, index: int) -> int:
    if cell.entities == SLOTS * cell.clusters:
        table.cluster_pool.wanted = table.cluster_pool.capacity
        return open_cluster(table, index)
    while _taken(table, cell.open) == -1:
        cell.open = cell.first if table.clusters[cell.open].next == NONE else table.clusters[cell.open].next
    return cell.open


@inline
def _take_row(table: Table, journal: BirthJournal, record: Record) -> int:
    index = open_cell(table, record.key) if record.cell == NONE else record.cell
    cell, place, half = table.spatial.cells[index], pos_of(table, record), half_of(table, record)
    birth = room_for(journal.entries, size_of(Birth) * (journal.count + 1), Birth)[journal.count]
    birth.table, birth.open, birth.clusters, birth.top = (
        view(table, Table),
        cell.open,
        cell.clusters,
        table.cluster_pool.top,
    )
    cluster = _cluster_with_room(table, cell, index)
    header, birth.row = table.clusters[cluster], SLOTS * cluster + lowest_bit(~_taken(table, cluster))
    header.live |= 1 << (birth.row & 63)
    header.lo, header.hi, header.pad = min(header.lo, place), max(header.hi, place), max(header.pad, half)
    journal.count, cell.entities, table.population = journal.count + 1, cell.entities + 1, table.population + 1
    table.marks[cluster] |= RESHAPED | LOOSE * (cell.clusters > 1)
    table.has_marks, table.row_order.follows_roster = 1, 0
    table.counters.spawned += 1
    for summary in summaries_of(table):
        forget_cluster(summary, cluster)
    if is_held(table):
        note_arrival(table, place)
    return birth.row


@inline
def _full(ledger: Ledger) -> int:
    ledger.is_full = 1
    return NO_ROOM


@inline
def _list_link(ledger: Ledger, link: int, source: int, target: int) -> bool:
    """Put a new link in its ends' lists. One with a dead end dies at once."""
    sides, rows = [view(ledger.sides[end], Adjacency)[0] for end in (0, 1)], (source, target)
    nodes = [sides[end].nodes[rows[end]] if sides[end].nodes else rows[end] for end in (0, 1)]
    for end in (0, 1):
        if view(ledger.ends, Ends)[0].nodes[end]:
            view(view(ledger.ends, Ends)[0].nodes[end], u32)[link] = nodes[end]
        if not is_live(ledger.end_tables[end][0], rows[end]):
            destroy_row(ledger.table[0], link)
    return not is_live(ledger.table[0], link) or insert_one(sides[0], sides[1], link, nodes[0], nodes[1])


@inline
def _start_clocks(ledger: Ledger, row: int) -> None:
    window = view(ledger.window, Window)[0]
    for number in range(window.seat_count if window.pool_count else 0):
        seat = window.seats[number]
        if int(seat.table[0]) == int(ledger.table[0]):
            reschedule(window, seat, row, INF, times_of(seat)[row])


@kernel
def give_birth(shape: Shape, ledger: Ledger, record: Record, source: int, target: int) -> int:
    """Give the row of a new entity with a record's values, or why there is none. A link joins two rows."""
    table, shared = ledger.table[0], view(ledger.shared, SharedWorld)[0]
    if not _has_room(table):
        return _full(ledger)
    if not shape.axes:
        record.key, record.cell = 0, lookup(table.spatial.cell_map, 0)
    elif not locate(table, record):
        return NO_PLACE
    view(record, int)[ID_WORD] = shared.next_id
    for end in range(2 if ledger.ends else 0):
        view(int(record) + ledger.end_offsets[end], int)[0] = id_at(
            ledger.end_tables[end][0], target if end else source
        )
    row = _take_row(table, view(ledger.births, BirthJournal)[0], record)
    unpack(table, record, row)
    for number, kind, offset in each_column(table):
        view(ledger.columns[number][0], kind)[row] = view(view(record, u8) + offset, kind)[0]
    if table.roster.capacity:
        view(table.roster.data, int)[table.roster.count] = shared.next_id
        table.roster.count += 1
    if ledger.nodes[0]:
        view(ledger.nodes[0], int)[row] = shared.next_id
        give_node(view(ledger.nodes[1], i32), view(ledger.nodes[2], i32), view(ledger.nodes[3], int), row)
    shared.next_id += 1
    if ledger.ends and not _list_link(ledger, row, source, target):
        return _full(ledger)
    if shape.axes and ledger.overlay:
        ledger.overlay[0].population = table.population
        if not overlay.file(shape, ledger.overlay[0], row, pos_of(table, record), half_of(table, record)):
            return _full(ledger)
    _start_clocks(ledger, row)
    return row


@kernel
def _purge_roster(journal: BirthJournal, table: Table) -> None:
    ids, count, at, kept = view(table.roster.data, int), table.roster.count, 0, 0
    words = room_for(journal.rosters, 8 * (journal.saved + count + 2), int)
    while at < journal.saved and words[at] != int(table):
        at += words[at + 1] + 2
    if at == journal.saved:
        words[at], words[at + 1], journal.saved = int(table), count, at + count + 2
        copy_bytes(words + (at + 2), ids, 8 * count)
    for place in range(count):
        ids[kept] = ids[place]
        kept += row_of(table, ids[kept]) != NONE
    table.roster.count = kept


@inline
def _purge_if_due(ledger: Ledger, table: Table) -> None:
    """Drop the dead from the roster once they are most of it, or `ctx.all` and `ctx.sample` would grow ever slower."""
    if table.roster.count > 2 * (table.population - table.dying) + _SPARE_IDS:
        _purge_roster(view(ledger.births, BirthJournal)[0], table)


@kernel
def _kill_links(ledger: Ledger, row: int) -> None:
    """Destroy the links that end at a row, and those that end at them."""
    for number in range(ledger.list_count):
        lists, links = view(ledger.lists[number].key, Adjacency)[0], view(ledger.lists[number].value, Ledger)[0]
        head = head_of(lists, row)
        for place in range(head.start, head.start + head.count):
            if is_live(links.table[0], lists.links[place]):
                destroy_row(links.table[0], lists.links[place])
                note_dead(lists, node_of(lists, row), lists.others[place])
                if links.list_count:
                    _kill_links(links, lists.links[place])
        _purge_if_due(ledger, links.table[0])


@kernel
def kill(ledger: Ledger, row: int) -> int:
    """Destroy an entity and its links. They stay in the lists until those are read, or the window has closed."""
    if is_live(ledger.table[0], row):
        destroy_row(ledger.table[0], row)
        _purge_if_due(ledger, ledger.table[0])
        if ledger.overlay:
            overlay.remove(ledger.overlay[0], row)
        if ledger.ends:
            source, target = [view(view(ledger.ends, Ends)[0].nodes[end], u32)[row] for end in (0, 1)]
            note_dead(view(ledger.sides[0], Adjacency)[0], source, target)
        if ledger.list_count:
            _kill_links(ledger, row)
    return 0


@inline
def _vector_at(shape: Shape, columns: Ptr[Ptr[int]], row: int) -> F32x4:
    return pack([view(columns[axis][0], f32)[row] for axis in shape.axes], f32)


@kernel
def follow(shape: Shape, ledger: Ledger, row: int) -> int:
    table = ledger.table[0]
    if table.dying and not is_live(table, row):
        return 0
    place = _vector_at(shape, ledger.columns + table.columns.pos, row)
    half = _vector_at(shape, ledger.columns + table.columns.half, row) if shape.boxes else point(0)
    return 0 if overlay.move(shape, ledger.overlay[0], row, place, half) else _full(ledger)


@inline
def _close_cluster(table: Table, cell: Cell, cluster: int, top: int) -> None:
    """The inverse of `open_cluster`, down to the order of the free clusters."""
    header, pool = table.clusters[cluster], table.cluster_pool
    cell.first, cell.clusters, header.cell = header.next, cell.clusters - 1, NONE
    if cell.first != NONE:
        table.extras[cell.first].previous = NONE
    if pool.top == top:
        return_to(pool, table.clusters, "next", cluster)
    else:
        pool.top, pool.used = top, pool.used - 1


@inline
def _put_rosters_back(journal: BirthJournal, first_newborn: int) -> None:
    words, at = view(journal.rosters.data, int), 0
    while at < journal.saved:
        roster, ids, count = view(words[at], Table)[0].roster, words + (at + 2), words[at + 1]
        at += count + 2
        while count and ids[count - 1] >= first_newborn:
            count -= 1
        copy_bytes(roster.data, ids, 8 * count)
        roster.count = count
    journal.saved = 0


@kernel
def take_back(shared: SharedWorld, journal: BirthJournal) -> None:
    """Take out the newborns of a tick whose deaths and moves are undone already."""
    while journal.count:
        journal.count -= 1
        birth = view(journal.entries.data, Birth)[journal.count]
        table, cluster = birth.table[0], birth.row >> 6
        cell = table.spatial.cells[table.clusters[cluster].cell]
        table.clusters[cluster].live &= ~(1 << (birth.row & 63))
        if table.index.capacity:
            erase(table.index, id_at(table, birth.row))
        table.roster.count -= table.roster.capacity != 0
        cell.entities, table.population, shared.next_id = cell.entities - 1, table.population - 1, shared.next_id - 1
        if cell.clusters == birth.clusters:
            tighten(table, cluster)
        else:
            _close_cluster(table, cell, cluster, birth.top)
        cell.open, table.row_order.is_checked = birth.open, 0
    _put_rosters_back(journal, shared.next_id)
    for number in range(shared.table_count):
        cancel_reservation(shared.tables[number][0])

"""The workers' part of migration: they copy each entity that leaves its cell into a free slot of its new one.

The survey posts each migrant's record to the *inbox* of its new cell. `place` then empties the inboxes. It writes the
columns of slots that are free or just left, the id index, and `SurveyResult`s, which the fence adopts; it changes no
cluster or cell. A migrant that needs a new cell or cluster, or another placement than first fit, is left *unplaced*,
and the fence inserts it. Arrivals are taken in the order of their old rows, whichever worker posted them.
"""

from collections.abc import Iterator

from tickfence.kernel import Ptr, Struct, i32, inline, kernel, ops, struct, u8
from tickfence.shm_layout.basics import Buffer, entry_of, free_buffer, low_bits, room_for, set_bits
from tickfence.shm_layout.hashmap import put
from tickfence.shm_layout.shared_world import SharedWorld, Task, WorkerState
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.spatial.cells import clusters_of
from tickfence.shm_layout.spatial.settings import FIRST_FIT
from tickfence.shm_layout.storage.clusters import column, each_column, final_column, half_of, pos_of
from tickfence.shm_layout.structs import LOOSE, NONE, RESHAPED, SLOTS, SURVEYED, Cell, Pair, Record, Table


@struct
class Migrant(Struct):
    """A `Record` in the log of movers."""

    next: int  # in an inbox, the next migrant's number plus one; else its cell's key
    cell: i32
    row: i32  # that it leaves


@inline
def _leave_unplaced(table: Table, row: int) -> None:
    ops.atomic_add(table.unplaced + (row >> 6), 1 << (row & 63))


@inline
def post(table: Table, number: int) -> None:
    """Put a migrant in the inbox of its new cell, which is kept under the cell's first cluster."""
    migrant = entry_of(table.movers, number, Migrant)
    if migrant.cell == NONE or table.tuning.placement != FIRST_FIT or table.spatial.cells[migrant.cell].root != NONE:
        _leave_unplaced(table, migrant.row)
    else:
        inbox = table.inboxes[table.spatial.cells[migrant.cell].first]
        migrant.next = ops.atomic_exchange(ops.field(inbox, "last"), number + 1)


@inline
def _listed(table: Table, last: int, buffer: Buffer) -> tuple[Ptr[Pair], int]:
    """An inbox's migrants, from the highest old row down. The value of each pair is a record's address."""
    count, link = 0, last
    while link:
        migrant = entry_of(table.movers, link - 1, Migrant)
        pair = room_for(buffer, 32 * (count + 1), Pair)[count]
        pair.key, pair.value, link = 2**31 - migrant.row, int(migrant), migrant.next  # the list runs mostly backwards
        count += 1
    pairs = ops.view(buffer.data, Pair)
    sort_pairs(pairs, pairs + count, count)
    return pairs, count


@inline
def _fill(table: Table, cluster: int, free: int, arrivals: Ptr[Pair], count: int) -> None:
    """Copy `count` arrivals into a cluster's lowest free slots."""
    header, result, rows = table.clusters[cluster], table.surveys[cluster], ops.stack(int, SLOTS)
    if not table.marks[cluster] & SURVEYED:
        result.lo, result.hi, result.pad, result.crossing = header.lo, header.hi, header.pad, 0
    left = free
    for index in range(count):
        record = ops.view(arrivals[index].value, Record)[0]
        rows[index], left = SLOTS * cluster + ops.lowest_bit(left), left & (left - 1)
        result.lo, result.hi = min(result.lo, pos_of(table, record)), max(result.hi, pos_of(table, record))
        result.pad = max(result.pad, half_of(table, record))
    result.arrived = free ^ left
    for number, kind, offset in each_column(table):
        values = final_column(table, number, kind)
        for index in range(count):
            values[rows[index]] = ops.view(arrivals[index].value + offset, kind)[0]
    for index in range(count if table.index.capacity else 0):
        put(table.index, column(table, 0, int)[rows[index]], rows[index])


@inline
def _place_in(table: Table, cell: Cell, arrivals: Ptr[Pair], count: int) -> int:
    """Return how many found a slot. Those of this tick's dead are not used, as an undo would need them."""
    done = 0
    for cluster, header in clusters_of(table, cell):
        free = ~(header.live | (table.links[cluster].gone if table.dying else 0))
        free |= table.surveys[cluster].crossing if table.marks[cluster] & SURVEYED else 0
        taken = min(ops.popcount(free), count - done)
        if taken:
            _fill(table, cluster, free, arrivals + done, taken)
            table.marks[cluster] |= SURVEYED | RESHAPED | LOOSE * (cell.clusters > 1)
            done += taken
            if done == count:
                break
    return done


@kernel
def place(shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    table, buffer = task.table[0], ops.stack(Buffer)
    buffer.data, buffer.size = ops.view(0, u8), 0
    for cluster in range(first, last):
        inbox = table.inboxes[cluster]
        if inbox.last:
            arrivals, count = _listed(table, inbox.last, buffer)
            inbox.placed = _place_in(table, table.spatial.cells[table.clusters[cluster].cell], arrivals, count)
            for index in range(inbox.placed, count):
                _leave_unplaced(table, ops.view(arrivals[index].value, Migrant)[0].row)
    free_buffer(buffer)
    return 0


@inline
def unplaced_records(table: Table) -> Iterator[Record]:
    """In the order of their old rows."""
    for first in range(0, table.cluster_pool.top if table.movers.count else 0, 16):
        for offset in set_bits(ops.bits(ops.load(table.unplaced + first, 16) != 0)):
            result = table.surveys[first + offset]
            for slot in set_bits(table.unplaced[first + offset]):
                number = result.first_record + ops.popcount(result.crossing & low_bits(slot + 1)) - 1
                assert entry_of(table.movers, number, Migrant).row == SLOTS * (first + offset) + slot
                yield entry_of(table.movers, number, Record)


@inline
def take_back(table: Table) -> None:
    """Undo `place`, from any point. A column that no system writes has one bank, so leavers' values were lost there."""
    for number, kind, offset in each_column(table):
        for index in range(0 if table.columns.final_bank[number] else table.movers.count):
            migrant = entry_of(table.movers, index, Migrant)
            column(table, number, kind)[migrant.row] = ops.view(int(migrant) + offset, kind)[0]
    for index in range(table.movers.count if table.index.capacity else 0):
        row = entry_of(table.movers, index, Migrant).row
        put(table.index, column(table, 0, int)[row], row)

"""The fence's migrate phase: entities that left their cells are inserted into clusters of their new ones.

Their values are in the survey's records and `bounds.adopt_surveys` has freed their slots, so an arrival may take a
slot that another has just left. Source clusters are taken in order, whichever worker surveyed them.
"""

from tickfence.kernel import Ptr, inline, kernel, u8
from tickfence.kernel.ops import convert, iota, popcount, prefetch, stack, store, view
from tickfence.shm_layout.basics import entry_of
from tickfence.shm_layout.storage.clusters import column, each_column, marked, note_row, width_of
from tickfence.shm_layout.structs import SLOTS, SURVEYED, Record, Table
from .placement import place_arrival

_BATCH = 128


@inline
def _admit_batch(table: Table, batch: Ptr[int], count: int) -> None:
    """An arrival is a chain of cache misses: record, cell, cluster, columns. A pass per link lets them overlap."""
    rows, ids = stack(int, _BATCH + SLOTS), column(table, 0, int)
    for index in range(count):
        batch[index] = int(entry_of(table.movers, batch[index], Record))
        prefetch(table.spatial.cells + view(batch[index], Record)[0].cell)
    for index in range(count):
        prefetch(table.clusters + table.spatial.cells[view(batch[index], Record)[0].cell].open)
    for index in range(count):
        rows[index] = place_arrival(table, view(batch[index], Record)[0], table.tuning.placement)
        prefetch(ids + rows[index])
    for number, kind, offset in each_column(table):
        values, following = column(table, number, kind), column(table, min(number + 1, table.columns.count - 1), u8)
        width = width_of(table, number + 1)
        for index in range(count):
            prefetch(following + rows[index] * width)
            values[rows[index]] = view(batch[index] + offset, kind)[0]
    for index in range(count if table.index.capacity else 0):
        note_row(table, rows[index])


@kernel
def migrate(table: Table) -> None:
    table.counters.migrations = table.movers.count
    if not table.movers.count:
        return
    batch, count = stack(int, _BATCH + SLOTS + 8), 0
    for cluster in marked(table, SURVEYED):
        result = table.surveys[cluster]
        leavers = popcount(result.crossing)
        assert not leavers or result.first_record + leavers <= table.movers.count
        for done in range(0, max(leavers, 1), 8):
            store(batch + count + done, convert(iota(8), int) + (result.first_record + done))
        count += leavers
        if count >= _BATCH:
            _admit_batch(table, batch, count)
            count = 0
    _admit_batch(table, batch, count)

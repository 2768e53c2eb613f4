"""Migration: those who crossed a face enter their new cells.

Their values are in the survey's records and `bounds.adopt_findings` has freed their slots, so an
arrival may take a slot that another has just left. Clusters are served in order, whichever worker
surveyed them.
"""

from ...shm_layout.basics import entry_of
from ...shm_layout.clusters import column, each_column, marked, unpack
from ...shm_layout.native import Ptr, inline, kernel
from ...shm_layout.native.ops import convert, iota, popcount, prefetch, stack, store
from ...shm_layout.structs import SLOTS, SURVEYED, Record, Table
from .placement import seat

_BATCH = 48


@inline
def _admit_batch(table: Table, batch: Ptr[int], count: int) -> None:
    """An arrival is a chain of cache misses: record, cell, cluster, columns. A pass per link lets them overlap."""
    movers, rows = table.movers, stack(int, _BATCH + SLOTS)
    for index in range(count):
        prefetch(table.cells + entry_of(movers, batch[index], Record).cell)
    for index in range(count):
        prefetch(table.clusters + table.cells[entry_of(movers, batch[index], Record).cell].open)
    for index in range(count):
        rows[index] = seat(table, entry_of(movers, batch[index], Record), table.tuning.placement)
        for number, kind, _ in each_column(table):
            prefetch(column(table, number, kind) + rows[index])
    for index in range(count):
        unpack(table, entry_of(movers, batch[index], Record), rows[index])


@kernel
def migrate(table: Table) -> None:
    table.counters.migrations = table.movers.count
    if not table.movers.count:
        return
    batch, count = stack(int, _BATCH + SLOTS + 8), 0
    for cluster in marked(table, SURVEYED):
        finding = table.findings[cluster]
        leavers = popcount(finding.crossing)
        for done in range(0, max(leavers, 1), 8):
            store(batch + count + done, convert(iota(8), int) + (finding.first_record + done))
        count += leavers
        if count >= _BATCH:
            _admit_batch(table, batch, count)
            count = 0
    _admit_batch(table, batch, count)

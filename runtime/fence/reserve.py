"""Before it changes anything, the fence counts the cells and clusters that it needs, so that it cannot fail later."""

from tickfence.kernel import inline, kernel
from tickfence.kernel.ops import prefetch
from tickfence.shm_layout.basics import entry_of
from tickfence.shm_layout.spatial.cells import open_cell, release_cell
from tickfence.shm_layout.spatial.settings import GROWTH_CAP
from tickfence.shm_layout.structs import NONE, SLOTS, Log, Record, Table

_FRESH_FOR_RELOCATION = 32
_AHEAD = 16


@inline
def begin_reservation(table: Table) -> None:
    table.spatial.stamp = (table.spatial.stamp & 0x3FFFFFFF) + 1
    table.budget.fresh_left = min(table.counters.drifters_detected, _FRESH_FOR_RELOCATION)
    table.cluster_pool.wanted, table.spatial.cell_pool.wanted = table.cluster_pool.used + table.budget.fresh_left, 0


@inline
def expect(table: Table, record: Record) -> None:
    """Find or open a record's cell, and count a cluster for each 64 arrivals beyond the cell's free slots."""
    if record.cell == NONE:
        if table.spatial.cell_pool.used == table.spatial.cell_pool.capacity:
            table.spatial.cell_pool.wanted = table.spatial.cell_pool.capacity * 3 // 2 + 1
            return
        record.cell = open_cell(table, record.key)
    cell = table.spatial.cells[record.cell]
    incoming = cell.incoming if cell.stamp == table.spatial.stamp else 0
    cell.incoming, cell.stamp = incoming + 1, table.spatial.stamp
    placed = table.inboxes[cell.first].placed if cell.clusters else 0
    excess = incoming - max(SLOTS * cell.clusters - cell.entities - placed, 0)
    table.cluster_pool.wanted += (excess >= 0) & (excess & (SLOTS - 1) == 0)
    if table.tuning.placement == GROWTH_CAP:
        table.cluster_pool.wanted += incoming < table.tuning.max_open_clusters


@inline
def expect_all(table: Table, arrivals: Log) -> None:
    for index in range(arrivals.count):
        prefetch(table.spatial.cells + entry_of(arrivals, min(index + _AHEAD, arrivals.count - 1), Record).cell)
        expect(table, entry_of(arrivals, index, Record))


@inline
def has_room(table: Table) -> bool:
    return table.cluster_pool.wanted <= table.cluster_pool.capacity and not table.spatial.cell_pool.wanted


@kernel
def cancel_reservation(table: Table) -> None:
    """Release the cells that a reservation opened, and that are still empty."""
    for index in range(table.spatial.cell_pool.top):
        if table.spatial.cells[index].key != NONE and not table.spatial.cells[index].clusters:
            release_cell(table, index)

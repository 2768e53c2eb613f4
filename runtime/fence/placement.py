"""Which of a cell's clusters takes an arrival."""

from tickfence.kernel import F32x4, inline, kernel
from tickfence.shm_layout.basics import INF
from tickfence.shm_layout.spatial.cells import clusters_of, extent_of
from tickfence.shm_layout.spatial.packing import drift_target, half_perimeter
from tickfence.shm_layout.spatial.settings import PLACEMENTS
from tickfence.shm_layout.storage.clusters import half_of, open_cluster, pos_of, take_slot, unpack
from tickfence.shm_layout.structs import LOOSE, NONE, RESHAPED, SLOTS, Cell, Record, Table

FIRST_FIT, GROWTH_CAP = PLACEMENTS.index("first_fit"), PLACEMENTS.index("growth_cap")
FULL = -1


@inline
def _first_fit(table: Table, cell: Cell) -> int:
    """The search goes on from where the last one ended, so that filling a large cell is not quadratic."""
    while table.clusters[cell.open].live == FULL:
        following = table.clusters[cell.open].next
        cell.open = cell.first if following == NONE else following
    return cell.open


@kernel
def _least_enlarged(table: Table, cell_index: int, place: F32x4) -> int:
    cell, best, least, unfilled = table.spatial.cells[cell_index], NONE, INF, 0
    for cluster, header in clusters_of(table, cell):
        if header.live != FULL:
            unfilled += 1
            growth = half_perimeter(min(header.lo, place), max(header.hi, place)) - half_perimeter(header.lo, header.hi)
            if best == NONE or growth < least:
                best, least = cluster, growth
    tuning = table.tuning
    if tuning.placement == GROWTH_CAP and unfilled < tuning.max_open_clusters and least > 0 and cell.incoming > 0:
        chosen = table.clusters[best]
        extent = extent_of(table.geometry, min(chosen.lo, place), max(chosen.hi, place))
        if extent > tuning.growth_cap_slack * drift_target(table, cell):
            # The plan allowed for this many openings in the cell, and no more.
            cell.incoming = min(cell.incoming, tuning.max_open_clusters) - 1
            return open_cluster(table, cell_index)
    return best


@inline
def place_arrival(table: Table, record: Record, placement: int) -> int:
    """Take a slot for a planned record in its cell, and return the row."""
    cell, place = table.spatial.cells[record.cell], pos_of(table, record)
    assert record.cell != NONE and cell.key != NONE and cell.entities <= SLOTS * cell.clusters
    if cell.entities == SLOTS * cell.clusters:
        cluster = open_cluster(table, record.cell)
    elif placement == FIRST_FIT:
        cluster = _first_fit(table, cell)
    else:
        cluster = _least_enlarged(table, record.cell, place)
    cell.entities += 1
    table.marks[cluster] |= RESHAPED | LOOSE * (cell.clusters > 1)
    return take_slot(table, cluster, place, half_of(table, record))


@inline
def admit(table: Table, record: Record, placement: int) -> None:
    unpack(table, record, place_arrival(table, record, placement))

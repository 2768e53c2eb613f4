"""The fence's relocate phase: an entity far from the rest of its cluster moves to a nearer one in the same cell."""

from tickfence.kernel import F32x4, Ptr, f32, i32, inline, kernel
from tickfence.kernel.ops import greatest, popcount, stack
from tickfence.shm_layout.basics import INF, set_bits
from tickfence.shm_layout.spatial.cells import clusters_of, edge_of
from tickfence.shm_layout.spatial.packing import WELL_FILLED, drift_target, growth_of
from tickfence.shm_layout.storage.clusters import marked, move_within_cell, open_cluster, pos_at
from tickfence.shm_layout.structs import DRIFTING, NONE, SLOTS, Cell, Table
from .budget import charge_search, spend
from .placement import FULL

_MOST_HOSTS = 32
_LOOKS_PER_MOVE = 16
_PATIENCE_TICKS = 3
_WIDEST = 4.0


@inline
def _find_hosts(table: Table, cell: Cell, cluster: int, reach: f32, hosts: Ptr[i32]) -> int:
    """List and count the hosts: the clusters with a free slot whose centres are within `reach` of this one's box."""
    own, count, looks = table.clusters[cluster], 0, 0
    for other, header in clusters_of(table, cell):
        looks += 1
        centre = header.lo * 0.5 + header.hi * 0.5
        near = greatest(max(own.lo - centre, centre - own.hi)) <= reach
        if near and other != cluster and header.live and header.live != FULL:
            hosts[count] = other
            count += 1
            if count == _MOST_HOSTS:
                break
    charge_search(table, looks // _LOOKS_PER_MOVE)
    return count


@inline
def _best_host(table: Table, place: F32x4, reach: f32, hosts: Ptr[i32], count: int) -> int:
    """The host that grows least, among those where the entity would not be a drifter again."""
    best, least = NONE, f32(INF)
    for index in range(count):
        header = table.clusters[hosts[index]]
        if header.live != FULL and greatest(abs(header.lo * 0.5 + header.hi * 0.5 - place)) <= reach:
            growth = growth_of(header, place)
            if growth < least:
                best, least = hosts[index], growth
    return best


@inline
def _relocate_from(table: Table, cluster: int) -> None:
    counters, cell_index = table.counters, table.clusters[cluster].cell
    cell, hosts = table.spatial.cells[cell_index], stack(i32, _MOST_HOSTS + SLOTS)
    reach = f32(drift_target(table, cell) / 2 + table.tuning.drift_margin_ratio * edge_of(table.geometry, cell))
    count = _find_hosts(table, cell, cluster, reach, hosts)
    for slot in set_bits(table.surveys[cluster].drifters):
        if not table.budget.moves_left:
            counters.relocations_throttled += 1
            continue
        host = _best_host(table, pos_at(table, SLOTS * cluster + slot), reach, hosts, count)
        if host == NONE and table.budget.fresh_left and cell.entities > WELL_FILLED * cell.clusters:
            table.budget.fresh_left -= 1
            host = open_cluster(table, cell_index)
            hosts[count] = host
            count += 1
        if host == NONE:
            counters.drifters_unplaced += 1
            charge_search(table, 1)
        else:
            move_within_cell(table, SLOTS * cluster + slot, host)
            counters.relocations += 1
            spend(table, 1)


@inline
def _adjust_target(table: Table) -> None:
    """Widen the target while the budget keeps running out, and let it narrow slowly afterwards."""
    if table.counters.relocations_throttled:
        table.budget.throttled_ticks += 1
        table.lifetime.unpaid_moves += table.counters.relocations_throttled
        if table.budget.throttled_ticks >= _PATIENCE_TICKS:
            table.budget.widening = min(table.budget.widening * 1.1, _WIDEST)
    else:
        table.budget.throttled_ticks, table.budget.widening = 0, max(table.budget.widening * 0.998, 1.0)


@kernel
def relocate(table: Table) -> None:
    for cluster in marked(table, DRIFTING):
        if table.budget.moves_left:
            _relocate_from(table, cluster)
        else:
            table.counters.relocations_throttled += popcount(table.surveys[cluster].drifters)
    _adjust_target(table)

"""How wide a cell's clusters may be before they are worth tightening. The survey and the fence share these limits."""

from tickfence.kernel import F32x4, f32, inline
from tickfence.kernel.ops import call_c, sqrt, total
from ..basics import INF
from ..structs import Cell, Cluster, Table
from .cells import edge_of

# A cell with fewer entities per cluster than this gives a cluster up, and one with more may open one.
WELL_FILLED = 48


@inline
def packing_bound(table: Table, cell: Cell) -> float:
    """The side of a cube with one cluster's share of the cell, in cells."""
    share = 1.0 / cell.clusters
    return sqrt(share) if table.dims == 2 else call_c("cbrt", float, share)


@inline
def drift_target(table: Table, cell: Cell) -> float:
    """The width that relocation aims for, in world units; infinite where there is nothing to gain."""
    tuning = table.tuning
    ratio = max(tuning.packing_slack * packing_bound(table, cell), tuning.target_extent_ratio) * table.budget.widening
    return ratio * edge_of(table.geometry, cell) if ratio < 1 else INF


@inline
def repair_limit(table: Table, cell: Cell) -> float:
    """A cluster wider than this, in world units, puts its cell in the repair queue."""
    floor = table.tuning.packing_slack * packing_bound(table, cell)
    if cell.clusters < 2 or floor >= 1:
        return INF
    return max(floor, table.tuning.repair_extent_ratio) * edge_of(table.geometry, cell)


@inline
def half_perimeter(lo: F32x4, hi: F32x4) -> f32:
    """The sum of a box's sides, which unlike its volume does not vanish when it is flat; 0 for an empty box."""
    return total(max(hi - lo, 0.0))


@inline
def growth_of(header: Cluster, place: F32x4) -> f32:
    """How much a cluster's box would grow to hold a point."""
    return half_perimeter(min(header.lo, place), max(header.hi, place)) - half_perimeter(header.lo, header.hi)

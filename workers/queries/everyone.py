"""The living of a whole table, in id order: the roster lists every living id, and some dead ones."""

from tickfence.kernel import Ptr, inline, kernel, u32
from tickfence.kernel.ops import rarely, view
from tickfence.shm_layout.basics import room_for
from tickfence.shm_layout.structs import NONE, SLOTS, Table
from ..search.site import Askers, Site, room_for_hits
from .by_id import row_of


@inline
def living_in(table: Table) -> int:
    return table.population - table.dying


@inline
def follows_roster(table: Table) -> bool:
    return table.row_order.follows_roster != 0 and table.dying == 0


@inline
def row_in_roster(table: Table, place: int) -> int:
    """The row of the id at a place in the roster, or NONE if it is dead."""
    ids = view(table.roster.data, int)
    assert table.is_dense or not follows_roster(table) or row_of(table, ids[place]) == place
    return place if follows_roster(table) else row_of(table, ids[place])


@kernel
def _list(table: Table, rows: Ptr[u32]) -> None:
    count = 0
    for place in range(table.roster.count):
        row = row_in_roster(table, place)
        rows[count], count = row, count + (row != NONE)


@inline
def everyone(counting: bool, table: Table, site: Site) -> int:
    if not counting:
        _list(table, room_for_hits(site, living_in(table)))
    return living_in(table)


@inline
def living_rows(table: Table, site: Site, askers: Askers) -> Ptr[u32]:
    """The same rows, which a site lists only once in a stage. At least 64 may be read."""
    if rarely(not askers.stage or site.living_stage != askers.stage or site.living_table != int(table)):
        _list(table, room_for(site.clusters, 4 * (living_in(table) + SLOTS), u32))
        site.living_stage, site.living_table = askers.stage, int(table)
    return view(site.clusters.data, u32)

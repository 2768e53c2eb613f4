"""`won` and `claimed_by`: read the outcome of a round of claims."""

from tickfence.kernel import Ptr, Struct, inline, struct
from tickfence.shm_layout.structs import NONE, Log, Table
from ..commands import handle, row_in, table_in
from .by_id import is_live, zero_or_one
from .site import Site

WINNER, PRIZE = 0, 1
STAMP_SHIFT = 40  # a handle fits below it
LAST_STAMP = 1 << 22


@struct
class ClaimResult(Struct):
    """Each winner's prize and each prize's winner, by row. Entries carry their round's stamp, so none is cleared."""

    stamp: int
    claims: Ptr[Log]
    salt: int  # of the system that claims
    tables: int  # how many archetypes `partners` covers
    partners: Ptr[Ptr[int]]  # at `2 * table + role`; null where an archetype cannot have that role


@inline
def entry_for(outcome: ClaimResult, entity: int, role: int) -> Ptr[int]:
    return outcome.partners[2 * table_in(entity) + role] + row_in(entity)


@inline
def unstamped(entry: int, stamp: int) -> int:
    """What an entry holds, or NONE if it is of another round."""
    return entry - (stamp << STAMP_SHIFT) if entry >> STAMP_SHIFT == stamp else NONE


@inline
def partner(table: Table, site: Site, outcome: ClaimResult, own: Table, row: int, role: int) -> int:
    entity, other = handle(own, row), NONE
    if table_in(entity) < outcome.tables and int(outcome.partners[2 * table_in(entity) + role]):  # type: ignore[call-overload]
        other = unstamped(entry_for(outcome, entity, role)[0], outcome.stamp)
    found = other != NONE and table_in(other) == table.number and is_live(table, row_in(other))
    return zero_or_one(site, row_in(other) if found else NONE)

"""`won` and `claimed_by`: read the outcome of a round of claims."""

from ...shm_layout.hashmap import lookup
from ...shm_layout.native import inline, kernel
from ...shm_layout.structs import NONE, Map, Table
from ..commands import row_in, table_in
from .by_id import is_live, zero_or_one
from .site import Site

WINNER, PRIZE = 0, 1


@inline
def outcome_key(entity: int, role: int) -> int:
    """A round maps each winner to its prize, and each prize to its winner."""
    return entity + (role << 60)


@kernel
def partner(table: Table, site: Site, outcome: Map, entity: int, role: int) -> int:
    other = lookup(outcome, outcome_key(entity, role)) if outcome.capacity else NONE
    found = other != NONE and table_in(other) == table.number and is_live(table, row_in(other))
    return zero_or_one(site, row_in(other) if found else NONE)

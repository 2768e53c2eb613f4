"""`won`, `claimed_by` and `partner`: read the outcome of a round of claims or of proposals."""

from tickfence.kernel import Ptr, Struct, Vec, inline, kernel, struct
from tickfence.kernel.ops import bits, load, lowest_bit, pack, select, splat, stack, store, view
from tickfence.shm_layout.basics import entry_of, set_bits, up_to
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.storage.summaries import Summary, is_crowded, wake
from tickfence.shm_layout.structs import NONE, Log, Table
from ..queries.by_id import is_live, zero_or_one
from ..search.site import Site, room_for_hits, room_for_pairs
from .logs import Claim, handle, row_in, table_in

WINNER, PRIZE = 0, 1
STAMP_SHIFT = 40  # a handle fits below it
LAST_STAMP = 1 << 22


@struct
class Grant(Struct):
    """A link in the list of a prize's winners."""

    winner: int  # a handle
    winner_id: int
    previous: int  # or NONE
    winners: int  # so far, with this one


@struct
class ClaimResult(Struct):
    """Each winner's prize and each prize's winner, by row. Entries carry their round's stamp, so none is cleared."""

    stamp: int
    claims: Ptr[Log]
    salt: int  # of the system that claims
    tables: int  # how many archetypes `partners` covers
    partners: Ptr[Ptr[int]]  # at `2 * table + role`; null where an archetype cannot have that role
    grants: Ptr[Grant]  # null unless claims have a capacity; then a prize's entry is the index of its latest


@inline
def entry_for(outcome: ClaimResult, entity: int, role: int) -> Ptr[int]:
    return outcome.partners[2 * table_in(entity) + role] + row_in(entity)


@inline
def unstamped(entry: int, stamp: int) -> int:
    """What an entry holds, or NONE if it is of another round."""
    return entry - (stamp << STAMP_SHIFT) if entry >> STAMP_SHIFT == stamp else NONE


@inline
def _has_role(outcome: ClaimResult, entity: int, role: int) -> bool:
    return table_in(entity) < outcome.tables and int(outcome.partners[2 * table_in(entity) + role]) != 0


@inline
def _held(outcome: ClaimResult, entity: int, role: int) -> int:
    if _has_role(outcome, entity, role):
        return unstamped(entry_for(outcome, entity, role)[0], outcome.stamp)
    return NONE


@inline
def _is_in(table: Table, entity: int) -> bool:
    return entity != NONE and table_in(entity) == table.number and is_live(table, row_in(entity))


@kernel
def _list_winners(table: Table, site: Site, grants: Ptr[Grant], latest: int) -> int:
    """List a prize's winners in `table` as the site's hits, in id order, and return how many."""
    hits, found = room_for_hits(site, grants[latest].winners), room_for_pairs(site, grants[latest].winners)
    count, index = 0, latest
    while index != NONE:
        found[count].key, found[count].value = grants[index].winner_id, row_in(grants[index].winner)
        count += _is_in(table, grants[index].winner)
        index = grants[index].previous
    sort_pairs(found, found + count, count)
    for hit in range(count):
        hits[hit] = found[hit].value
    return count


@inline
def only_partner(table: Table, outcome: int, own: int, row: int, role: int) -> int:
    """The row of what an entity won, of its one winner or of its partner, or NONE."""
    other = _held(view(outcome, ClaimResult)[0], handle(view(own, Table)[0], row), role)
    return row_in(other) if _is_in(table, other) else NONE


@inline
def partners_in_lanes(width: int, table: Table, active: Vec, outcome: Vec, own: Vec, row: Vec, role: Vec) -> Vec:
    """Each active lane's `only_partner`. Only `row` differs between lanes, and most have no entry of this round."""
    nobody, rows, one = splat(NONE, int, width), stack(int, width), lowest_bit(bits(active))
    if not bits(active):
        return nobody
    result, first = view(outcome[one], ClaimResult)[0], handle(view(own[one], Table)[0], 0)
    if not _has_role(result, first, role[one]):
        return nobody
    store(rows, select(active, row, 0))
    entries = pack([entry_for(result, first, role[one])[rows[lane]] for lane in up_to(width)], int, width)
    is_ours = active & (table_in(entries) == table_in(result.stamp << STAMP_SHIFT | handle(table, 0)))
    if not bits(is_ours):
        return nobody
    store(rows, select(is_ours, row_in(entries), NONE))
    for lane in set_bits(bits(is_ours)):
        rows[lane] = select(is_live(table, rows[lane]), rows[lane], NONE)
    return load(rows, width)


@kernel
def wake_matched(outcome: ClaimResult, table: Table, alarm: Summary) -> None:
    """Wake each row of a table that has won, been won or found a partner."""
    count = outcome.claims[0].count if outcome.claims else 0
    if is_crowded(alarm, table, count):
        return
    for index in range(count):
        claim = entry_of(outcome.claims[0], index, Claim)
        if _held(outcome, claim.caller, WINNER) != NONE:
            for entity in (claim.caller, claim.target):
                if table_in(entity) == table.number:
                    wake(alarm, row_in(entity))


@inline
def has_one_winner(outcome: int) -> bool:
    return not view(outcome, ClaimResult)[0].grants


@inline
def partner(table: Table, site: Site, outcome: ClaimResult, own: Table, row: int, role: int) -> int:
    other = _held(outcome, handle(own, row), role)
    if role == PRIZE and other != NONE and outcome.grants:
        return _list_winners(table, site, outcome.grants, other)
    return zero_or_one(site, row_in(other) if _is_in(table, other) else NONE)

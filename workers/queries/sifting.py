"""`all`, and the *sieve* of `.where`: a site that keeps the results which pass a test, until they are looped over."""

from tickfence.kernel import inline
from tickfence.shm_layout.structs import NONE, Table
from ..random.draws import index_below, within_draw
from ..search.site import Site, hits_of, key_of, room_for_hits, room_for_pairs
from .by_id import is_live
from .sample import FEW, row_in_roster


@inline
def everyone(counting: bool, table: Table, site: Site) -> int:
    """The roster is in id order."""
    living, count = table.population - table.dying, 0
    hits = room_for_hits(site, 0 if counting else living)
    for place in range(0 if counting else table.roster.count):
        row = row_in_roster(table, place)
        hits[count], count = row, count + (row != NONE)
    return living


@inline
def open_sieve(sieve: Site) -> int:
    """Give a stamp, by which its results can tell that it has not been opened again."""
    sieve.sifted, sieve.attempts, sieve.stamp = 0, 0, sieve.stamp + 1
    return sieve.stamp


@inline
def keep(sieve: Site, row: int, key: int) -> None:
    count = sieve.sifted
    room_for_hits(sieve, count)[count], room_for_pairs(sieve, count + 1)[count].key = row, key
    sieve.sifted = count + 1


@inline
def _is_kept(sieve: Site, row: int) -> bool:
    found = False
    for index in range(sieve.sifted):
        found |= hits_of(sieve)[index] == row
    return found


@inline
def next_candidate(table: Table, sieve: Site, k: int, state: int) -> int:
    """The next row to test for a sample of `k` from a whole table, or NONE.

    Rows are drawn at random until `k` have passed. After as many draws as rows, it starts afresh, and tests all.
    """
    listed = table.roster.count
    draws = listed if k <= FEW else 0
    while sieve.attempts < draws + listed and (sieve.sifted < k or sieve.attempts > draws):
        attempt, sieve.attempts = sieve.attempts, sieve.attempts + 1
        if attempt == draws:
            sieve.sifted = 0
        is_drawn = attempt < draws
        row = row_in_roster(table, index_below(within_draw(state, attempt), listed) if is_drawn else attempt - draws)
        if row != NONE and not (is_drawn and _is_kept(sieve, row)):
            return row
    return NONE


@inline
def sifted(are_rows: bool, table: Table, site: Site, sieve: Site) -> int:
    """Copy what a sieve has kept, less those destroyed since."""
    hits, pairs, count = room_for_hits(site, sieve.sifted), room_for_pairs(site, sieve.sifted), 0
    for index in range(sieve.sifted):
        hits[count], pairs[count].key = hits_of(sieve)[index], key_of(sieve, index)
        count += not (are_rows and table.dying) or is_live(table, hits[count])
    return count

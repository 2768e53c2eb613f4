"""The *sieve* of `.where` and of a weighted sample: a site that keeps the results which pass, until they are used."""

from typing import Any

from tickfence.kernel import Vec, f32, inline, kernel
from tickfence.kernel.ops import reinterpret, select, sqrt, stack, view, zero_bytes
from tickfence.shm_layout.hashmap import lay_out_map, lookup, put
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.storage.clusters import id_at
from tickfence.shm_layout.structs import NONE, Map, Pair, Table
from ..maths.elementary import log
from ..random.draws import index_below, rank_of, within_draw
from ..search.site import Site, hits_of, key_of, room_for_hits, room_for_pairs
from .by_id import is_live
from .everyone import living_in, row_in_roster
from .sample import FEW, keep_ranked, room_for_ranks
from .urn import Urn, next_bad, next_by_weight


@inline
def open_sieve(sieve: Site) -> int:
    """Give a stamp, by which its results can tell that it has not been opened again."""
    sieve.sifted, sieve.attempts, sieve.stamp = 0, 0, sieve.stamp + 1
    sieve.seeking.mapped, sieve.seeking.scanned, sieve.seeking.copies = 0, 0, 0
    return sieve.stamp


@inline
def keep(sieve: Site, row: int, key: int, rank: int) -> None:
    """`key` holds the result's details."""
    count = sieve.sifted
    pair, room_for_hits(sieve, count)[count] = room_for_pairs(sieve, count + 1)[count], row
    pair.key, pair.value, sieve.sifted = key, rank, count + 1


@inline
def sifted(are_rows: bool, table: Table, site: Site, sieve: Site) -> int:
    """Copy what a sieve has kept, less those destroyed since."""
    hits, pairs, count = room_for_hits(site, sieve.sifted), room_for_pairs(site, sieve.sifted), 0
    for index in range(sieve.sifted):
        hits[count], pairs[count].key = hits_of(sieve)[index], key_of(sieve, index)
        count += not (are_rows and table.dying) or is_live(table, hits[count])
    return count


# Ranks


@inline
def rank_by_weight(state: Vec, identity: Vec, weight: Vec) -> Vec:
    """The lowest ranks are a sample in proportion to the weights (Efraimidis and Spirakis, 2006)."""
    fraction = reinterpret(rank_of(state, identity) >> 11 | 0x3FF0000000000001, float) - 1.0
    return -reinterpret(weight / -log(fraction), int)


@kernel
def keep_lowest(table: Table, sieve: Site, are_rows: bool, k: int) -> None:
    """Keep the `k` of the lowest ranks, in that order. Of equal rows, the lower id is first."""
    count, hits, pairs = sieve.sifted, hits_of(sieve), view(sieve.pairs.data, Pair)
    ranked, kept, start = room_for_ranks(sieve, count), max(min(count, k), 0), 0
    for index in range(count):
        ranked[index].key, ranked[index].value = pairs[index].value, index
    sort_pairs(ranked, ranked + count, count)
    while are_rows and start < kept:
        end = start + 1
        while end < count and ranked[end].key == ranked[start].key:
            end += 1
        for index in range(start, end if end - start > 1 else 0):
            ranked[index].key = id_at(table, hits[ranked[index].value])
        sort_pairs(ranked + start, ranked + count, end - start)
        start = end
    keep_ranked(sieve, ranked, count, kept)
    sieve.sifted = kept


# The candidates for a sample of a whole table


@inline
def _is_kept(sieve: Site, k: int, row: int) -> bool:
    found, kept = False, stack(Map)
    if k <= FEW:
        for index in range(sieve.sifted):
            found |= hits_of(sieve)[index] == row
        return found
    entries = lay_out_map(kept, sieve.spare, k)
    zero_bytes(entries, 16 * kept.capacity if sieve.sifted and not sieve.seeking.mapped else 0)
    for index in range(sieve.seeking.mapped, sieve.sifted):
        put(kept, hits_of(sieve)[index], 1)
    sieve.seeking.mapped = sieve.sifted
    return sieve.sifted != 0 and lookup(kept, row) != NONE


@inline
def _next_at_random(table: Table, sieve: Site, k: int, state: int) -> int:
    """Rows are drawn until `k` have passed. After as many draws as rows, it starts afresh, and gives all in order."""
    listed = table.roster.count
    draws = listed if k <= living_in(table) >> 1 else 0
    while sieve.attempts < draws + listed and (sieve.sifted < k or sieve.attempts > draws):
        attempt, sieve.attempts = sieve.attempts, sieve.attempts + 1
        if attempt == draws:
            sieve.sifted = 0
        is_drawn = attempt < draws
        row = row_in_roster(table, index_below(within_draw(state, attempt), listed) if is_drawn else attempt - draws)
        if row != NONE and not (is_drawn and _is_kept(sieve, k, row)):
            return row
    return NONE


@inline
def _next_weighted(table: Table, sieve: Site, urn: Urn, k: int, state: int) -> int:
    """Those with no proper weight come first, since any that passes fails the tick."""
    if sieve.seeking.scanned != NONE:
        place = next_bad(table, urn, sieve.seeking.scanned)
        sieve.seeking.scanned = place + (place != NONE)
        if place != NONE:
            return row_in_roster(table, place)
    return next_by_weight(table, sieve, urn, state) if sieve.sifted < k else NONE


@inline
def _is_among(table: Table, some: Site, row: int) -> bool:
    """Whether a sieve, whose rows are in id order, has this one."""
    low, high, rows = 0, some.sifted, hits_of(some)
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if id_at(table, rows[middle]) < id_at(table, row) else (low, middle)
    return low < some.sifted and rows[low] == row


@inline
def next_candidate(table: Table, sieve: Site, urn: int, among: int, k: int, state: int) -> int:
    """The next row to test for a sample of `k`, or NONE. An `Urn`, and a sieve that it must be in, may each be 0."""
    while True:
        row = (
            _next_weighted(table, sieve, view(urn, Urn)[0], k, state)
            if urn
            else _next_at_random(table, sieve, k, state)
        )
        if row == NONE or not among or _is_among(table, view(among, Site)[0], row):
            return row
    return NONE


@inline
def keep_drawn(sampler: Any, table: Table, sieve: Site, k: int, state: int) -> None:
    """Keep `k` in a random order."""
    room_for_hits(sieve, 0)
    sieve.sifted = sampler(table, sieve, sieve.sifted, k, state)


@inline
def draw_among(table: Table, sieve: Site, among: int, k: int, state: int) -> None:
    """Keep the candidates that are in another sieve, as if its test were made again."""
    row = next_candidate(table, sieve, 0, among, k, state)
    while row != NONE:
        keep(sieve, row, 0, 0)
        row = next_candidate(table, sieve, 0, among, k, state)


@kernel
def sample_by_weight(table: Table, site: Site, k: int, urn: Urn, state: int) -> int:
    open_sieve(site)
    while site.sifted < k:
        row = next_by_weight(table, site, urn, state)
        if row == NONE:
            break
        keep(site, row, 0, 0)
    return site.sifted


# The spheres in which the nearest that pass are sought


@inline
def first_radius(cell_size: Vec, k: Vec, limit: Vec) -> Vec:
    """With automatic cells it holds about eight for each of `k`."""
    radius = f32(0.25 * cell_size * sqrt(float(max(k, 1))))
    return select(1.5 * radius < limit, radius, limit)


@inline
def next_radius(radius: Vec, limit: Vec, span: Vec) -> Vec:
    """Past the world's `span`, it goes to the limit at once."""
    return select((3 * radius < limit) & (radius < span) & (radius > 0), 2 * radius, limit)

"""Random choices among entities. They depend on ids and draws, and never on where an entity is stored."""

from tickfence.kernel import kernel
from tickfence.kernel.ops import bit_length, stack, view, zero_bytes
from tickfence.shm_layout.basics import GOLDEN, room_for
from tickfence.shm_layout.hashmap import lookup, put
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.storage.clusters import id_at, live_rows
from tickfence.shm_layout.structs import NONE, Map, Pair, Table
from ..draws import randint, rank_of
from .by_id import row_of
from .site import Site, hits_of, room_for_hits, room_for_pairs


@kernel
def sample_hits(table: Table, site: Site, count: int, k: int, state: int) -> int:
    """Keep `k` of a site's hits, in a random order. Each keeps its key, which holds its details."""
    kept, hits = max(min(count, k), 0), hits_of(site)
    before = room_for_pairs(site, count)
    ranked = room_for(site.spare, 32 * count + 16, Pair)
    for index in range(count):
        ranked[index].key, ranked[index].value = rank_of(state, id_at(table, hits[index])), index
    if kept == 1:
        for index in range(count):
            if ranked[index].key < ranked[0].key:
                ranked[0] = ranked[index]
    else:
        sort_pairs(ranked, ranked + count, count)
    for index in range(kept):
        ranked[index].key, ranked[index].value = before[ranked[index].value].key, hits[ranked[index].value]
    for index in range(kept):
        before[index].key, hits[index] = ranked[index].key, ranked[index].value
    return kept


@kernel
def sample(table: Table, site: Site, k: int, state: int) -> int:
    """Draw from the roster, which lists every living id and some dead ones, until `k` distinct ones live."""
    if k <= 0:
        return 0
    living, count = table.population - table.dying, 0
    if 2 * min(k, living) >= living:
        hits = room_for_hits(site, living)
        for row in live_rows(table):
            hits[count] = row
            count += 1
        return sample_hits(table, site, count, k, state)
    taken, hits, draw = stack(Map), room_for_hits(site, k), rank_of(state, 0)
    taken.capacity, taken.shift, taken.direct = 4 << bit_length(k), 62 - bit_length(k), 0
    taken.entries = room_for_pairs(site, taken.capacity)
    zero_bytes(taken.entries, 16 * taken.capacity)
    while count < k:
        draw += GOLDEN
        row = row_of(table, view(table.roster.data, int)[randint(draw, 0, table.roster.count)])
        if row != NONE and lookup(taken, row) == NONE:
            put(taken, row, 1)
            hits[count] = row
            count += 1
    return count

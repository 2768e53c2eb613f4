"""Random choices among entities. They depend on ids and draws, and never on where an entity is stored."""

from collections.abc import Iterator

from tickfence.kernel import F32x4, Ptr, Vec, f32, i32, inline, kernel
from tickfence.kernel.kinds import i8
from tickfence.kernel.ops import (
    bits,
    convert,
    copy_bytes,
    greatest,
    iota,
    load,
    lowest_bit,
    rarely,
    select,
    splat,
    stack,
    store,
    view,
    zero_bytes,
)
from tickfence.kernel.shuffles import pick_lanes
from tickfence.shm_layout.basics import low_bits, room_for, set_bits
from tickfence.shm_layout.hashmap import lay_out_map, lookup, put
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.clusters import column, id_at, live_rows
from tickfence.shm_layout.structs import NONE, SLOTS, Map, Pair, Table
from ..random.draws import index_below, randint, rank_of, within_draw
from ..search.site import Askers, Site, hits_of, room_for_hits, room_for_pairs
from ..search.sphere import within
from .by_id import is_live, row_of, zero_or_one
from .everyone import follows_roster, living_in, living_rows, row_in_roster
from .shuffling import shuffle, shuffle_lanes

FEW = 32  # in a sample, whose draws are then compared each with each


@inline
def room_for_ranks(site: Site, count: int) -> Ptr[Pair]:
    return room_for(site.spare, 32 * count + 16, Pair)


@inline
def keep_ranked(site: Site, ranked: Ptr[Pair], count: int, kept: int) -> None:
    """Keep the hits whose indices are the first values of `ranked`, each with its key."""
    hits, before = hits_of(site), room_for_pairs(site, count)
    for index in range(kept):
        ranked[index].key, ranked[index].value = before[ranked[index].value].key, hits[ranked[index].value]
    for index in range(kept):
        before[index].key, hits[index] = ranked[index].key, ranked[index].value


@kernel
def sample_hits(table: Table, site: Site, count: int, k: int, state: int) -> int:
    """Keep `k` of a site's hits, in a random order. Each keeps its key, which holds its details."""
    kept, hits = max(min(count, k), 0), hits_of(site)
    ranked = room_for_ranks(site, count)
    for index in range(count):
        ranked[index].key, ranked[index].value = rank_of(state, id_at(table, hits[index])), index
    if kept == 1:
        for index in range(count):
            if ranked[index].key < ranked[0].key:
                ranked[0] = ranked[index]
    else:
        sort_pairs(ranked, ranked + count, count)
    keep_ranked(site, ranked, count, kept)
    return kept


@kernel
def sample_places(table: Table, site: Site, count: int, k: int, state: int) -> int:
    """`sample_hits` for hits that have no details, and whose order follows no layout. It need not rank them."""
    kept, hits = max(min(count, k), 0), hits_of(site)
    if k == 1:
        hits[0] = hits[index_below(state, count)]
    for drawn in range(0 if k == 1 else kept):
        place = drawn + index_below(within_draw(state, drawn), count - drawn)
        hits[drawn], hits[place] = hits[place], hits[drawn]
    return kept


@kernel
def sample_within(
    shape: Shape,
    table: Table,
    site: Site,
    askers: Askers,
    centre: F32x4,
    radius: f32,
    skip_row: int,
    k: int,
    state: int,
) -> int:
    return sample_hits(table, site, within(shape, False, table, site, askers, centre, radius, skip_row), k, state)


@inline
def _count_consecutive(table: Table) -> int:
    ids = column(table, 0, int)
    for cluster in range(table.cluster_pool.top):
        first = SLOTS * cluster
        in_place = bits(load(ids + first, SLOTS) - int(iota(SLOTS)) == ids[0] + first) & table.clusters[cluster].live
        if in_place != -1:
            return first + lowest_bit(~in_place)
    return SLOTS * table.cluster_pool.top


@kernel
def check_row_order(table: Table) -> None:
    """Note how the ids lie in the rows. Only a table that a tick left unchanged is checked."""
    order, ids = table.row_order, view(table.roster.data, int)
    if order.changes != table.changes:
        order.changes, order.is_checked, order.follows_roster, order.consecutive = table.changes, 0, 0, 0
    elif not order.is_checked and table.population:
        row, listed = 0, table.population if table.population == table.roster.count else 0
        while row < listed and is_live(table, row) and id_at(table, row) == ids[row]:
            row += 1
        order.is_checked, order.follows_roster = 1, int(row == table.population)
        order.consecutive = _count_consecutive(table)


@inline
def _is_shuffled(table: Table, k: Vec) -> Vec:
    """Whether a sample is the start of a shuffle of a few. Drawing until none repeats would take long."""
    return (k > 1) & (living_in(table) <= SLOTS)


@inline
def _nth_place(table: Table, index: Vec, state: Vec) -> Vec:
    """A place in the roster. If rows follow that and the first `k` places differ, they are what `sample` gives."""
    return index_below(within_draw(state, index), table.roster.count)


@inline
def _draws_differ(table: Table, hits: Ptr[i32], k: int, state: int) -> bool:
    places, repeats = convert(_nth_place(table, int(iota(FEW)), state), i32), 0
    store(hits, places)
    for index in range(1, k):
        repeats |= bits(places == hits[index]) & low_bits(index)
    return repeats == 0


@inline
def open_drawn(width: int, table: Table, site: Site, askers: Askers, active: Vec, k: Vec, state: Vec) -> Vec:
    """The lanes for which `nth_drawn` gives the sample."""
    if living_in(table) <= SLOTS:
        living_rows(table, site, askers)
        most = greatest(select(active, min(k, living_in(table)), 0))
        shuffle_lanes(width, room_for(site.places, SLOTS * width, i8), living_in(table), most, state)
        return k != 1
    is_few = (k <= FEW) & (2 * k < table.population)
    if not follows_roster(table):
        return k <= 0
    places, repeats = stack(i32, FEW * width), splat(0, i32, width) != 0
    for index in range(greatest(select(active & is_few, k, 0))):
        own = convert(_nth_place(table, index, state), i32)
        store(places + index * width, own)
        for earlier in range(index):
            repeats |= load(places + earlier * width, width) == own
    return is_few & ~repeats


@inline
def nth_drawn(width: int, table: Table, site: Site, active: Vec, index: Vec, k: Vec, state: Vec) -> Vec:
    """The lanes are in step."""
    if living_in(table) > SLOTS:
        return _nth_place(table, index, state)
    places = convert(load(view(site.places.data, i8) + width * (index[0] & SLOTS - 1), width), i32) & SLOTS - 1
    return int(places if follows_roster(table) else pick_lanes(view(site.clusters.data, i32), places))


@inline
def _living(table: Table) -> Iterator[int]:
    """The rows of the living. Turns may have left most clusters dead, and they keep the roster short."""
    if table.roster.count < table.cluster_pool.top:
        for place in range(table.roster.count):
            if row_in_roster(table, place) != NONE:
                yield row_in_roster(table, place)
    else:
        for row in live_rows(table):  # noqa: UP028
            yield row


@inline
def _shuffled(table: Table, site: Site, askers: Askers, k: int, state: int) -> int:
    """In turns the living would be listed anew for each sample, so there it takes the roster if it can."""
    hits, is_listed = room_for_hits(site, SLOTS), askers.stage or table.roster.count != living_in(table)
    rows = living_rows(table, site, askers) if is_listed else hits
    shuffle(living_in(table), k, state, view(hits, i32))
    for index in range(k):
        hits[index] = rows[hits[index]] if is_listed else row_in_roster(table, hits[index])
    return k


@kernel
def sample(table: Table, site: Site, askers: Askers, k: int, state: int) -> int:
    """Draw from the roster, which lists every living id and some dead ones, until `k` distinct ones live."""
    if k <= 0:
        return 0
    living, count = living_in(table), 0
    if _is_shuffled(table, k):
        return _shuffled(table, site, askers, min(k, living), state)
    if k == 1:
        return zero_or_one(site, sample_one(table, state))
    if k > living - k:
        copy_bytes(room_for_hits(site, living), living_rows(table, site, askers), 4 * living)
        return sample_places(table, site, living, k, state)
    taken, hits, draw = stack(Map), room_for_hits(site, max(k, FEW)), state
    if k <= FEW and follows_roster(table) and _draws_differ(table, view(hits, i32), k, state):
        return k
    zero_bytes(lay_out_map(taken, site.pairs, k), 16 * taken.capacity)
    while count < k:
        row, draw = row_in_roster(table, randint(draw, 0, table.roster.count)), within_draw(draw, 1)
        if row != NONE and lookup(taken, row) == NONE:
            put(taken, row, 1)
            hits[count] = row
            count += 1
    return count


@inline
def _is_ranked(table: Table) -> bool:
    """Whether `sample` ranks the living to choose one, and does not draw from the roster."""
    return living_in(table) <= 2 and not table.is_dense


@kernel
def sample_one(table: Table, state: int) -> int:
    """The row that `sample` gives for a `k` of 1, or NONE."""
    chosen, draw = NONE, state
    if _is_ranked(table):
        for row in _living(table):
            if chosen == NONE or rank_of(state, id_at(table, row)) < rank_of(state, id_at(table, chosen)):
                chosen = row
        return chosen
    while chosen == NONE:
        chosen, draw = row_in_roster(table, randint(draw, 0, table.roster.count)), within_draw(draw, 1)
    return chosen


@inline
def sample_one_in_lanes(width: int, table: Table, active: Vec, state: Vec) -> Vec:
    """`sample_one` for each active lane. All lanes' ids are loaded before any is looked up, so the misses overlap."""
    places = index_below(state, table.roster.count)
    if not rarely(not follows_roster(table) or _is_ranked(table)):
        return places
    rows, states = stack(int, width), stack(int, width)
    store(rows, select(active, places, 0))
    store(states, state)
    for lane in range(0 if _is_ranked(table) else width):
        rows[lane] = view(table.roster.data, int)[rows[lane]]
    for lane in set_bits(bits(active)):
        row = NONE if _is_ranked(table) else row_of(table, rows[lane])
        rows[lane] = row if row != NONE else sample_one(table, states[lane])
    return load(rows, width)

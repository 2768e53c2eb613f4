"""`links` and `links_to`. A loop reads an entity's list in place, so only a sample leaves anything in its site."""

from tickfence.kernel import Ptr, inline, kernel, u8, u32
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import popcount, prefetch, rarely, stack, view, zero_bytes
from tickfence.shm_layout.basics import set_bits, up_to
from tickfence.shm_layout.hashmap import lay_out_map, lookup, put
from tickfence.shm_layout.storage.clusters import column
from tickfence.shm_layout.storage.links import Adjacency, Head, head_of, node_of
from tickfence.shm_layout.structs import NONE, SLOTS, Map, Table
from ..random.draws import randint, within_draw
from ..search.site import Site, room_for_hits, room_for_pairs
from .by_id import is_live

# Where a cluster has so many rows to run, later ones likely do too, and all of their heads are fetched.
_FEWEST_FOR_HEADS, _AHEAD, _LINES_OF_HEADS = 3, 6, up_to(size_of(Head))
_FEWEST_PASSED = 4


@inline
def degree(lists: Adjacency, row: int) -> int:
    return head_of(lists, row).count


@inline
def fetch_lists(lists: Adjacency, cluster: int, slots: int) -> None:
    """The lists of a few rows, or of entities that have moved, lie in no order. Their misses can at least overlap."""
    for slot in set_bits(slots if lists.nodes else 0):
        prefetch(lists.heads + lists.nodes[SLOTS * cluster + slot], False)
    if not lists.nodes and popcount(slots) >= _FEWEST_FOR_HEADS:
        for line in _LINES_OF_HEADS:
            prefetch(view(lists.heads + SLOTS * (cluster + _AHEAD), u8) + 64 * line, False)
    for slot in set_bits(slots):
        head = head_of(lists, SLOTS * cluster + slot)
        prefetch(lists.others + head.start, False)
        prefetch(lists.others + (head.start + head.count), False)


@inline
def _at(moved: Map, place: int) -> int:
    found = lookup(moved, place)
    return place if found == NONE else found


@kernel
def pick(site: Site, lists: Adjacency, row: int, k: int, state: int) -> int:
    """Leave `k` distinct places of a list in the hits. It shuffles only so far, so a hub costs no more than others."""
    count = degree(lists, row)
    kept = max(min(k, count), 0)
    hits, moved = room_for_hits(site, kept), stack(Map)
    if kept == 1:
        hits[0] = randint(state, 0, count)
        return 1
    zero_bytes(lay_out_map(moved, site.pairs, kept), 16 * moved.capacity)
    for drawn in range(kept):
        place = randint(within_draw(state, drawn), drawn, count)
        hits[drawn] = _at(moved, place)
        put(moved, place, _at(moved, drawn))
    return kept


@inline
def place_by_id(links: Ptr[u32], count: int, ids: Ptr[int], least: int) -> int:
    """How many of a list's first `count` links have a lower id."""
    low, high = 0, count
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if ids[links[middle]] < least else (low, middle)
    return low


# In turns, a destroyed link stays in its lists for a while.


@inline
def note_dead(lists: Adjacency, node: int, other: int) -> None:
    lists.dead[node] += 1
    view(lists.opposite, Adjacency)[0].dead[other] += lists.opposite != int(lists) or other != node


@inline
def dead_in(lists: Adjacency, row: int) -> int:
    return lists.dead[node_of(lists, row)] if lists.dead else 0


@kernel
def close_up(lists: Adjacency, links: Table, node: int) -> None:
    """Take the dead links from a list."""
    head, kept = lists.heads[node], 0
    own, others = lists.links + head.start, lists.others + head.start
    for place in range(head.count):
        own[kept], others[kept] = own[place], others[place]
        kept += is_live(links, own[kept])
    head.count, lists.dead[node], lists.closings = kept, 0, lists.closings + 1


@inline
def begin_walk(may_nest: bool, site: Site, lists: Adjacency, links: Table, row: int) -> None:
    """It closes a list up once it has passed over as many dead as that is long. So a long queue is not read whole."""
    walk, head = site.walk, head_of(lists, row)
    if links.dying and walk.passed >= max(head.count, _FEWEST_PASSED) and dead_in(lists, row):
        close_up(lists, links, node_of(lists, row))
        walk.passed = 0
    walk.place, walk.end, walk.closings = 0, head.count, lists.closings
    if may_nest and head.count:
        walk.final = lists.links[head.start + head.count - 1]


@inline
def next_entry(may_nest: bool, site: Site, lists: Adjacency, links: Table, row: int) -> int:
    """The entry of a walk's next living link, or NONE. A query within its loop may have closed the list up."""
    walk, head = site.walk, head_of(lists, row)
    own, ids = lists.links + head.start, column(links, 0, int)
    if may_nest and rarely(walk.closings != lists.closings):
        walk.place, walk.end = [place_by_id(own, head.count, ids, ids[link] + 1) for link in (walk.last, walk.final)]
        walk.closings = lists.closings
    place = walk.place
    while links.dying and place < walk.end and not is_live(links, own[place]):
        place += 1
    walk.passed, walk.place = walk.passed + (place - walk.place), place + 1
    if place >= walk.end:
        return NONE
    if may_nest:
        walk.last = own[place]
    return head.start + place


@kernel
def copy_list(site: Site, lists: Adjacency, start: int, count: int, is_listed: int) -> None:
    """Make a site's hits a sample's links, and their keys the far nodes. If `is_listed`, the hits were its places."""
    hits, pairs = room_for_hits(site, count), room_for_pairs(site, count)
    for index in range(count):
        place = start + (hits[index] if is_listed else index)
        hits[index], pairs[index].key = lists.links[place], lists.others[place]

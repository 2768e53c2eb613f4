"""`links` and `links_to`. A loop reads an entity's list in place, so only a sample leaves anything in its site."""

from tickfence.kernel import inline, kernel, u8
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import bit_length, popcount, prefetch, stack, view, zero_bytes
from tickfence.shm_layout.basics import set_bits, up_to
from tickfence.shm_layout.hashmap import lookup, put
from tickfence.shm_layout.storage.links import Adjacency, Head, head_of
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
    moved.capacity, moved.shift, moved.direct = 4 << bit_length(kept), 62 - bit_length(kept), 0
    moved.entries = room_for_pairs(site, moved.capacity)
    zero_bytes(moved.entries, 16 * moved.capacity)
    for drawn in range(kept):
        place = randint(within_draw(state, drawn), drawn, count)
        hits[drawn] = _at(moved, place)
        put(moved, place, _at(moved, drawn))
    return kept


@kernel
def close_up(lists: Adjacency, links: Table, head: Head) -> None:
    """Take the dead links from a list."""
    kept = 0
    own, others = lists.links + head.start, lists.others + head.start
    for place in range(head.count):
        own[kept], others[kept] = own[place], others[place]
        kept += is_live(links, own[kept])
    head.count = kept


@inline
def close_up_if_due(site: Site, lists: Adjacency, links: Table, row: int) -> None:
    """It is due once loops have passed over as many dead as it is long. So a long queue is not read whole."""
    if links.dying and site.attempts >= max(degree(lists, row), _FEWEST_PASSED):
        close_up(lists, links, head_of(lists, row))
        site.attempts = 0


@inline
def next_alive(site: Site, lists: Adjacency, links: Table, start: int, place: int, count: int) -> int:
    living = place
    while links.dying and living < count and not is_live(links, lists.links[start + living]):
        living += 1
    site.attempts += living - place
    return living


@kernel
def copy_list(site: Site, lists: Adjacency, start: int, count: int, is_listed: int) -> None:
    """Make a site's hits the links of a list that may change, and their keys the far nodes. If `is_listed`, of some."""
    hits, pairs = room_for_hits(site, count), room_for_pairs(site, count)
    for index in range(count):
        place = start + (hits[index] if is_listed else index)
        hits[index], pairs[index].key = lists.links[place], lists.others[place]

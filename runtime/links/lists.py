"""Editing an `Adjacency`, at a cost that follows the changes.

A list lies in a block whose size is of a class. One that outgrows its block, or leaves most of it empty, moves to
another, and the old one waits for the next list of that class. So nothing needs compacting. Every change misses the
cache, so each kernel fetches the heads and the lists of later changes while it makes one.
"""

from tickfence.kernel import Ptr, inline, kernel, u32
from tickfence.kernel.ops import bit_length, copy_bytes, prefetch, view
from tickfence.shm_layout.basics import set_bits
from tickfence.shm_layout.storage.clusters import marked
from tickfence.shm_layout.storage.links import Adjacency, Ends, Head
from tickfence.shm_layout.structs import HAS_DEATHS, SLOTS, Table
from tickfence.workers.queries.links import close_up, place_by_id

_AHEAD = 12
_LONG = 64  # a longer list is searched by halves, and closed up once for all its losses
_GAP = 0xFFFFFFFF  # in `others`, until then


@inline
def _size_for(count: int) -> int:
    """The size of block for so many entries. Sizes are the even numbers up to 32, and then four to a doubling."""
    step = bit_length(count - 1) - 3 if count > 32 else 1
    return (count - 1 >> step) + 1 << step if count else 0


@inline
def _class_of(size: int) -> int:
    step = bit_length(size - 1) - 3
    return 4 * step + (size >> step) if size > 32 else size >> 1


@inline
def _roomy(count: int) -> int:
    return _size_for(count + (count >> 2) + 2) if count else 0


@kernel
def _move(lists: Adjacency, head: Head, size: int) -> None:
    """Move a list to a block of this size. One is free, or there is room for it."""
    start = lists.free[_class_of(size)] if size else 0
    if start:
        lists.free[_class_of(size)] = lists.links[start]
    elif size:
        start = lists.top
        lists.top += size
    assert lists.top <= lists.capacity
    copy_bytes(lists.links + start, lists.links + head.start, 4 * head.count)
    copy_bytes(lists.others + start, lists.others + head.start, 4 * head.count)
    if head.capacity:
        lists.links[head.start] = lists.free[_class_of(head.capacity)]
        lists.free[_class_of(head.capacity)] = head.start
    head.start, head.capacity = start, size


@inline
def _fetch(lists: Adjacency, nodes: Ptr[int], index: int, count: int, at_end: bool) -> None:
    prefetch(lists.heads + nodes[min(index + 2 * _AHEAD, count - 1)])
    head = lists.heads[nodes[min(index + _AHEAD, count - 1)]]
    for entries in (lists.links, lists.others):
        prefetch(entries + (head.start + head.count))
        if not at_end:
            prefetch(entries + head.start)


@kernel
def count_links(lists: Adjacency, nodes: Ptr[int], unless: Ptr[int], count: int) -> None:
    """Add to the capacity of each node, unless it equals its partner in an array that may be null."""
    for index in range(count):
        prefetch(lists.heads + nodes[min(index + 2 * _AHEAD, count - 1)])
        lists.heads[nodes[index]].capacity += not unless or unless[index] != nodes[index]


@kernel
def lay_out(lists: Adjacency, nodes: int) -> None:
    """Give counted nodes their blocks, side by side."""
    lists.top = 1
    for node in range(nodes):
        head = lists.heads[node]
        head.start, head.capacity = lists.top, _size_for(max(head.capacity, lists.least))
        lists.top += head.capacity


@inline
def _has_room(lists: Adjacency, node: int) -> bool:
    """Whether a node's list can grow, twice over, as both ends of a link may be in these lists."""
    head = lists.heads[node]
    lists.wanted = lists.top + 2 * _roomy(head.count + 1) if head.count == head.capacity else 0
    return lists.wanted <= lists.capacity


@inline
def _append(lists: Adjacency, node: int, link: int, other: int) -> None:
    head = lists.heads[node]
    if head.count == head.capacity:
        _move(lists, head, _roomy(head.count + 1))
    lists.links[head.start + head.count], lists.others[head.start + head.count] = link, other
    head.count += 1


@inline
def insert_one(out: Adjacency, into: Adjacency, link: int, source: int, target: int) -> bool:
    """Append a link to the lists of two nodes, or say that one has a `wanted` capacity."""
    if not (_has_room(out, source) and _has_room(into, target)):
        return False
    _append(out, source, link, target)
    if int(out) != int(into) or source != target:
        _append(into, target, link, source)
    return True


@kernel
def insert(
    out: Adjacency, into: Adjacency, links: Ptr[int], sources: Ptr[int], targets: Ptr[int], first: int, count: int
) -> int:
    """Append links, whose ids ascend from above all others. Say where it stopped for a `wanted` capacity."""
    for index in range(first, count):
        _fetch(out, sources, index, count, True)
        _fetch(into, targets, index, count, True)
        if not insert_one(out, into, links[index], sources[index], targets[index]):
            return index
    return count


@inline
def _fit(lists: Adjacency, head: Head) -> None:
    size = max(_roomy(head.count), _size_for(lists.least))
    is_large = head.capacity > (size if lists.least and size == _size_for(lists.least) else 2 * size)
    if is_large and (lists.top + size <= lists.capacity or lists.free[_class_of(size)]):
        _move(lists, head, size)


@kernel
def remove(lists: Adjacency, ids: Ptr[int], links: Ptr[int], nodes: Ptr[int], count: int, gapped: Ptr[int]) -> int:
    """Take each link from its node's list, if it is there. Return how many `gapped` nodes need `close_gaps`."""
    gaps = 0
    for index in range(count):
        _fetch(lists, nodes, index, count, False)
        head, link = lists.heads[nodes[index]], links[index]
        own, others = lists.links + head.start, lists.others + head.start
        if head.count > _LONG:
            place = place_by_id(own, head.count - 1, ids, ids[link])
            if own[place] == link:
                others[place], gapped[gaps] = _GAP, nodes[index]
                gaps += 1
        else:
            kept = 0
            for place in range(head.count):
                own[kept], others[kept] = own[place], others[place]
                kept += own[place] != link
            head.count = kept
            _fit(lists, head)
    return gaps


@kernel
def close_gaps(lists: Adjacency, nodes: Ptr[int], count: int) -> None:
    for index in range(count):
        head, kept = lists.heads[nodes[index]], 0
        links, others = lists.links + head.start, lists.others + head.start
        for place in range(head.count):
            links[kept], others[kept] = links[place], others[place]
            kept += others[place] != _GAP
        head.count = kept
        _fit(lists, head)


@kernel
def purge(out: Adjacency, into: Adjacency, ends: Ends, table: Table) -> None:
    """After turns, take every dead link from the lists in which it still is."""
    for cluster in marked(table, HAS_DEATHS):
        for slot in set_bits(table.extras[cluster].gone):
            for end, lists in enumerate((out, into)):
                node = view(ends.nodes[end], u32)[SLOTS * cluster + slot]
                if lists.dead[node]:
                    close_up(lists, table, node)
                    _fit(lists, lists.heads[node])


@kernel
def list_links(lists: Adjacency, nodes: Ptr[int], count: int, links: Ptr[int]) -> int:
    """Count the links of some nodes, and list their rows unless `links` is null."""
    total = 0
    for index in range(count):
        head = lists.heads[nodes[index]]
        for place in range(head.count if links else 0):
            links[total + place] = lists.links[head.start + place]
        total += head.count
    return total

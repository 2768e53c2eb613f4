"""A heap of pairs, the least key first. A node has four children, which share a cache line.

Its *owner* is any struct with a private buffer `heap`, and a count `waiting`.
"""

from typing import Any

from tickfence.kernel import Ptr, inline
from tickfence.kernel.ops import select, view
from .basics import room_for
from .structs import Pair

LAST_KEY = 2**63 - 1  # no key is greater. The places after the heap's end hold it
_SKIPPED = 3  # so that siblings begin a line


@inline
def heap_of(owner: Any) -> Ptr[Pair]:
    return view(owner.heap.data, Pair) + _SKIPPED


@inline
def insert(owner: Any, key: int, value: int) -> None:
    place = owner.waiting
    heap = room_for(owner.heap, 16 * (place + _SKIPPED + 5), Pair) + _SKIPPED
    owner.waiting = place + 1
    for after in (1, 2, 3):
        heap[place + after].key = LAST_KEY
    while place and heap[place - 1 >> 2].key > key:
        heap[place] = heap[place - 1 >> 2]
        place = place - 1 >> 2
    heap[place].key, heap[place].value = key, value


@inline
def pop(owner: Any) -> tuple[int, int]:
    """Take the first key and value. The hole sinks to a leaf with no branch on a key, and the last entry rises."""
    heap, count = heap_of(owner), owner.waiting - 1
    first, last = (heap[0].key, heap[0].value), (heap[count].key, heap[count].value)
    owner.waiting, heap[count].key, place = count, LAST_KEY, 0
    while 4 * place + 1 < count:
        child = 4 * place + 1
        a, b, c, d = [heap[child + sibling].key for sibling in (0, 1, 2, 3)]
        least = child + select(min(c, d) < min(a, b), 2 + (d < c), int(b < a))
        heap[place] = heap[least]
        place = least
    if count:
        while place and heap[place - 1 >> 2].key > last[0]:
            heap[place] = heap[place - 1 >> 2]
            place = place - 1 >> 2
        heap[place].key, heap[place].value = last
    return first

"""A window's heap of waiting turns, the least key first. A node has four children, which share a cache line."""

from tickfence.kernel import Ptr, inline, kernel
from tickfence.kernel.ops import select, view
from tickfence.shm_layout.basics import room_for
from tickfence.shm_layout.structs import Pair
from tickfence.shm_layout.turns import Window

LAST_KEY = 2**63 - 1  # no key is greater. The places after the heap's end hold it
_SKIPPED = 3  # so that siblings begin a line


@inline
def turn_of(seat: int, row: int) -> int:
    return seat << 32 | row


@inline
def seat_and_row(turn: int) -> tuple[int, int]:
    return turn >> 32, turn & 0xFFFFFFFF


@inline
def heap_of(window: Window) -> Ptr[Pair]:
    return view(window.heap.data, Pair) + _SKIPPED


@kernel
def push(window: Window, key: int, turn: int) -> None:
    place = window.waiting
    heap = room_for(window.heap, 16 * (place + _SKIPPED + 5), Pair) + _SKIPPED
    window.waiting = place + 1
    for after in (1, 2, 3):
        heap[place + after].key = LAST_KEY
    while place and heap[place - 1 >> 2].key > key:
        heap[place] = heap[place - 1 >> 2]
        place = place - 1 >> 2
    heap[place].key, heap[place].value = key, turn


@inline
def pop(window: Window) -> tuple[int, int]:
    """Take the first key and turn. The hole sinks to a leaf with no branch on a key, and the last entry rises."""
    heap, count = heap_of(window), window.waiting - 1
    first, last = (heap[0].key, heap[0].value), (heap[count].key, heap[count].value)
    window.waiting, heap[count].key, place = count, LAST_KEY, 0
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

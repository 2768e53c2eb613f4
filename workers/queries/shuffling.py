"""A random order of up to 64 things, as a Lehmer code: the n-th digit counts among those that the first n left.

No step swaps anything in memory, so one entity's order is a few vector steps, and lanes each make their own.
"""

from tickfence.kernel import Ptr, Vec, i32, inline, kernel
from tickfence.kernel.kinds import i8, i16
from tickfence.kernel.ops import convert, iota, load, select, stack, store, view
from tickfence.shm_layout.basics import mix
from tickfence.shm_layout.structs import SLOTS
from ..random.draws import within_draw

_PAIRS = 8  # of digits, which one entity draws at a time


@inline
def _digits(state: Vec, pair: Vec, count: int) -> Vec:
    """Digits `2 * pair` and the next, each from 24 bits of one draw."""
    draw = mix(within_draw(state, pair))
    left = convert(count - 2 * pair, i32)
    return (convert(draw, i32) >> 8) * left >> 24, (convert(draw >> 32, i32) >> 8) * (left - 1) >> 24


@kernel
def shuffle(count: int, k: int, state: int, places: Ptr[i32]) -> None:
    """Give the first `k` of a random order of `count` places. There is room for 64."""
    digits = stack(i8, SLOTS)
    for first in range(0, k + 1 >> 1, _PAIRS):
        even, odd = _digits(state, int(iota(_PAIRS)) + first, count)
        store(view(digits + 2 * first, i16), convert(even | odd << 8, i16))
    order, numbers = load(digits, SLOTS), convert(iota(SLOTS), i8)
    for back in range(1, k):
        order += convert((numbers > k - 1 - back) & (order >= digits[k - 1 - back]), i8)
    store(places, convert(order, i32))


@inline
def draw_digits(width: int, digits: Ptr[i32], count: int, k: int, state: Vec) -> None:
    """Store each lane's first `k` digits, of which there is room for 64."""
    for pair in range(k + 1 >> 1):
        for at, digit in enumerate(_digits(state, pair, count)):
            store(digits + (2 * pair + at) * width, digit)


@inline
def nth_places(width: int, digits: Ptr[i32], index: int) -> Vec:
    places = load(digits + index * width, width)
    for back in range(index):
        places = select(places >= load(digits + (index - 1 - back) * width, width), places + 1, places)
    return places

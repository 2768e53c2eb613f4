"""A random order of up to 64 things, as a Lehmer code: the n-th digit counts among those that the first n left.

No step swaps anything in memory, so one entity's order is a few vector steps, and lanes each make their own.
"""

from tickfence.kernel import Ptr, Vec, i32, inline, kernel
from tickfence.kernel.kinds import i8, i16
from tickfence.kernel.ops import convert, iota, load, select, stack, store, view
from tickfence.kernel.shuffles import repeated
from tickfence.shm_layout.basics import mix, up_to
from tickfence.shm_layout.structs import SLOTS
from ..random.draws import within_draw

_HALF = 32  # bytes, whose comparison needs no mask register, and so is quicker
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
def _past(width: int, order: Vec, digit: Ptr[i8]) -> Vec:
    return order + convert(order >= repeated(load(digit, width), max(_HALF // width, 1)), i8)


@inline
def shuffle_lanes(width: int, places: Ptr[i8], count: int, k: int, state: Vec) -> None:
    """Give each lane's first place, then each one's second, and so on. There is room for 64 of each."""
    digits, together = stack(i8, SLOTS * width), SLOTS // width
    for pair in range(k + 1 >> 1):
        for at, digit in enumerate(_digits(state, pair, count)):
            store(digits + (2 * pair + at) * width, convert(digit, i8))
    for first in range(0, k, together):
        low, high = [load(digits + first * width + half, _HALF) for half in (0, _HALF)]
        for later in up_to(together - 1):
            digit, start = digits + (first + together - 2 - later) * width, (together - 1 - later) * width
            low = select(iota(_HALF) >= start, _past(width, low, digit), low)
            high = select(iota(_HALF) + _HALF >= start, _past(width, high, digit), high)
        for back in range(first):
            low, high = [_past(width, half, digits + (first - 1 - back) * width) for half in (low, high)]
        store(places + first * width, low)
        store(places + first * width + _HALF, high)

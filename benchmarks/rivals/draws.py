"""A random draw that numba inlines, where its own generator would cost a call."""

from typing import Any

from numba import njit, uint64


@njit(inline="always")
def bits32(who: Any, tick: int) -> Any:
    """32 random bits for a number below 2**32, which are others in each tick."""
    bits = (uint64(who) + (uint64(tick) << uint64(32))) * uint64(0x9E3779B97F4A7C15)
    return (bits ^ bits >> uint64(32)) * uint64(0xD6E8FEB86659FD93) >> uint64(32)

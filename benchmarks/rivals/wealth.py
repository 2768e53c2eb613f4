"""The wealth model in numpy and in numba. Each function is one tick, in place."""

from typing import Any

import numpy as np
from numba import njit, prange, uint64

from benchmarks.rivals.draws import bits32


def give(wealth: Any, rng: np.random.Generator) -> None:
    givers = wealth > 0
    wealth -= givers
    wealth += np.bincount(rng.integers(0, len(wealth), np.count_nonzero(givers)), minlength=len(wealth))


@njit(parallel=True)
def give_by_hand(wealth: Any, tallies: Any, tick: int) -> None:
    """Each thread counts its gifts in its own row of `tallies`. They are bytes, so that a row stays in cache."""
    threads, count = tallies.shape
    for thread in prange(threads):
        own = tallies[thread]
        for agent in range(uint64(count * thread // threads), uint64(count * (thread + 1) // threads)):
            own[bits32(agent, tick) * uint64(count) >> uint64(32)] += wealth[agent] > 0
    for thread in prange(threads):
        first, end = count * thread // threads, count * (thread + 1) // threads
        part = wealth[first:end]
        for row in range(threads):
            gifts = tallies[row, first:end]
            for agent in range(uint64(len(part))):
                part[agent] += np.int64(gifts[agent]) - ((row == 0) & (part[agent] > 0))
                gifts[agent] = 0


def give_a_tenth(wealth: Any, rng: np.random.Generator) -> None:
    gifts = 0.1 * wealth
    wealth -= gifts
    wealth += np.bincount(rng.integers(0, len(wealth), len(wealth)), gifts, len(wealth))

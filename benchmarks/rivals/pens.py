"""The environments of `examples/driving/pens.py` as one batch in numba, on one core."""

from typing import Any

import numpy as np
from numba import njit

from examples.driving.pens import AGENTS, GATHERED, NEAREST, SIDE, STEPS, STRIDE

_SIDE, _STRIDE = np.float32(SIDE), np.float32(STRIDE)


@njit(fastmath=False)
def _move(places: Any, actions: Any) -> None:
    for index in range(len(places)):
        place = places[index] + _STRIDE * actions[index]
        places[index] = place - _SIDE * np.floor(place / _SIDE)


@njit(fastmath=True)
def _observe(places: Any, seen: Any, rewards: Any) -> None:
    xs, ys, dx, dy, squares = np.empty((5, AGENTS), np.float32)
    best, nearest = np.empty(NEAREST + 1, np.float32), np.empty(NEAREST + 1, np.int64)
    for pen in range(len(places)):
        gaps = np.float32(0)
        for agent in range(AGENTS):
            xs[agent], ys[agent] = places[pen, agent, 0], places[pen, agent, 1]
        for agent in range(AGENTS):
            for other in range(AGENTS):
                x, y = xs[other] - xs[agent], ys[other] - ys[agent]
                dx[other], dy[other] = x - _SIDE * np.rint(x / _SIDE), y - _SIDE * np.rint(y / _SIDE)
                squares[other] = dx[other] * dx[other] + dy[other] * dy[other]
            squares[agent] = 1e9
            best[:] = 1e8
            for other in range(AGENTS):
                at = NEAREST
                while at and squares[other] < best[at - 1]:
                    best[at], nearest[at] = best[at - 1], nearest[at - 1]
                    at -= 1
                best[at], nearest[at] = squares[other], other
            for rank in range(NEAREST):
                seen[pen, agent, rank, 0], seen[pen, agent, rank, 1] = dx[nearest[rank]], dy[nearest[rank]]
                gaps += np.sqrt(best[rank])
        rewards[pen] = gaps / (-AGENTS * NEAREST)


class Batch:
    def __init__(self, pens: int, seed: int) -> None:
        self._rng, self._places = np.random.default_rng(seed), np.empty((pens, AGENTS, 2), np.float32)
        self._ages, self._ended = np.zeros(pens, int), np.ones(pens, bool)
        self._restart()

    def _restart(self) -> None:
        if len(pens := np.flatnonzero(self._ended)):
            self._places[pens], self._ages[pens] = self._rng.uniform(0, SIDE, (len(pens), AGENTS, 2)), 0
            self._ended[pens] = False

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any]:
        _move(self._places.ravel(), actions.ravel())
        self._ages += 1
        self._restart()
        seen, rewards = np.empty((len(actions), AGENTS, NEAREST, 2), np.float32), np.empty(len(actions), np.float32)
        _observe(self._places, seen, rewards)
        gathered, is_late = (self._ages > 0) & (rewards > GATHERED), self._ages >= STEPS
        self._ended = gathered | is_late
        return seen, rewards * (self._ages > 0), gathered, is_late

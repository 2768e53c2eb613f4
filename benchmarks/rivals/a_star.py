"""A* by hand: compressed rows, a binary heap, the straight line as its guide, and no clearing between searches."""

import math
from typing import Any

import numpy as np
from numba import njit


@njit(forceinline=True)
def _push(keys: Any, nodes: Any, place: int, key: float, node: int) -> None:
    while place and keys[(place - 1) >> 1] > key:
        parent = (place - 1) >> 1
        keys[place], nodes[place], place = keys[parent], nodes[parent], parent
    keys[place], nodes[place] = key, node


@njit(forceinline=True)
def _pop(keys: Any, nodes: Any, count: int) -> int:
    """`count` is how many stay."""
    first, key, place = nodes[0], keys[count], 0
    while 2 * place + 1 < count:
        child = 2 * place + 1 + (keys[2 * place + 2] < keys[2 * place + 1])
        if keys[child] >= key:
            break
        keys[place], nodes[place], place = keys[child], nodes[child], child
    keys[place], nodes[place] = key, nodes[count]
    return first


@njit(fastmath=True)
def route_lengths(firsts: Any, others: Any, costs: Any, pos: Any, starts: Any, goals: Any) -> Any:
    best, came_from, stamps = np.empty(len(pos)), np.empty(len(pos), np.int32), np.zeros(len(pos), np.int32)
    keys, nodes, lengths = np.empty(len(others) + 1), np.empty(len(others) + 1, np.int32), np.zeros(len(starts))
    for trip, (start, goal) in enumerate(zip(starts, goals)):  # noqa: B905
        seen, done, x, y, count = 2 * trip + 1, 2 * trip + 2, pos[goal, 0], pos[goal, 1], 1
        best[start], stamps[start], keys[0], nodes[0] = 0, seen, 0, start
        while count:
            count -= 1
            node = _pop(keys, nodes, count)
            if node == goal:
                break
            if stamps[node] == done:
                continue
            stamps[node] = done
            for entry in range(firsts[node], firsts[node + 1]):
                other, cost = others[entry], best[node] + costs[entry]
                if stamps[other] < seen or cost < best[other]:
                    best[other], came_from[other], stamps[other] = cost, entry, seen
                    _push(
                        keys, nodes, count, cost + math.sqrt((pos[other, 0] - x) ** 2 + (pos[other, 1] - y) ** 2), other
                    )
                    count += 1
        lengths[trip] = best[goal] if stamps[goal] >= seen else 0
    return lengths

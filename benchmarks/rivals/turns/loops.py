"""Models in turns by hand. Each sweep shuffles its agents by Fisher and Yates's method, as ours come in a new order."""

import math
from typing import Any

import numpy as np
from numba import njit, uint64

from benchmarks.models.turns.axelrod import FEATURES
from benchmarks.models.turns.gillespie import ILL, RECOVERED, RECOVERY, SUSCEPTIBLE, TRANSMISSION
from benchmarks.rivals.draws import stream, uniform

ONE = np.uint64(1)
_STEPS = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])


@njit(inline="always")
def _below(key: Any, count: Any) -> Any:
    key += uint64(0x9E3779B97F4A7C15)
    bits = (key ^ key >> uint64(32)) * uint64(0xD6E8FEB86659FD93) >> uint64(32)
    return bits * uint64(count) >> uint64(32), key


@njit(inline="always")
def _shuffle(order: Any, key: Any) -> Any:
    for count in range(len(order), 1, -1):
        other, key = _below(key, count)
        order[uint64(count - 1)], order[other] = order[other], order[uint64(count - 1)]
    return key


@njit(inline="always")
def _around(at: Any, size: Any) -> Any:
    return at - ONE if at else size - ONE, at + ONE if at + ONE < size else uint64(0)


def sites(size: int) -> Any:
    """Each site of a square, with its row in the high half."""
    return (np.arange(size, dtype=np.uint32)[:, None] << 16 | np.arange(size, dtype=np.uint32)).ravel()


@njit
def flip(is_up: Any, order: Any, temperature: float, tick: int) -> None:
    key, size = _shuffle(order, stream(0, tick, 1)), uint64(len(is_up))
    chances = np.exp(-(4.0 * np.arange(5) - 8) / temperature)
    for site in order:
        x, y = uint64(site >> 16), uint64(site & 0xFFFF)
        (left, right), (below, above), own = _around(x, size), _around(y, size), is_up[x, y]
        alike = (is_up[left, y] == own) + (is_up[right, y] == own) + (is_up[x, below] == own) + (is_up[x, above] == own)
        draw, key = uniform(key)
        if draw < chances[uint64(alike)]:
            is_up[x, y] = not own


@njit
def converse(traits: Any, order: Any, tick: int) -> None:
    key, size = _shuffle(order, stream(0, tick, 2)), uint64(len(traits))
    for site in order:
        x, y = uint64(site >> 16), uint64(site & 0xFFFF)
        (left, right), (below, above) = _around(x, size), _around(y, size)
        way, key = _below(key, 4)
        other_x, other_y, alike = (left, right, x, x)[way], (y, y, below, above)[way], 0
        for at in range(FEATURES):
            alike += traits[x, y, at] == traits[other_x, other_y, at]
        if 0 < alike < FEATURES:
            draw, key = _below(key, FEATURES)
            while draw < uint64(alike):
                feature, key = _below(key, FEATURES)
                if traits[x, y, feature] != traits[other_x, other_y, feature]:
                    traits[x, y, feature] = traits[other_x, other_y, feature]
                    break


@njit
def walk(is_taken: Any, pos: Any, order: Any, tick: int) -> None:
    key, size = _shuffle(order, stream(0, tick, 3)), uint64(len(is_taken))
    for walker in order:
        way, key = _below(key, 8)
        x, y = uint64(pos[walker, 0]), uint64(pos[walker, 1])
        (left, right), (below, above) = _around(x, size), _around(y, size)
        to_x, to_y = (left, x, right)[_STEPS[way, 0] + 1], (below, y, above)[_STEPS[way, 1] + 1]
        if not is_taken[to_x, to_y]:
            is_taken[x, y], is_taken[to_x, to_y] = False, True
            pos[walker, 0], pos[walker, 1] = to_x, to_y


@njit
def drop(grains: Any, stack: Any, size: int, count: int, tick: int) -> int:
    """`grains` is flat, with a border whose piles start above four, and so never topple. Gives the topplings."""
    key, width, topplings = stream(0, tick, 4), uint64(size + 2), 0
    for _ in range(count):
        x, key = _below(key, size)
        y, key = _below(key, size)
        stack[0] = (x + ONE) * width + y + ONE
        grains[stack[0]] += 1
        top = uint64(grains[stack[0]] == 4)
        while top:
            top -= ONE
            pile = uint64(stack[top])
            grains[pile] -= 4
            topplings += 1
            top += uint64(grains[pile] >= 4)
            for other in (pile - width, pile - ONE, pile + ONE, pile + width):
                grains[other] += 1
                if grains[other] == 4:
                    stack[top] = other
                    top += ONE
    return topplings


@njit
def _push(times: Any, people: Any, count: Any, time: float, person: Any) -> Any:
    place = count
    while place and times[(place - ONE) >> ONE] > time:
        parent = (place - ONE) >> ONE
        times[place], people[place], place = times[parent], people[parent], parent
    times[place], people[place] = time, person
    return count + ONE


@njit
def _pop(times: Any, people: Any, count: Any) -> Any:
    last, place = count - ONE, uint64(0)
    while place + place + ONE < last:
        left = place + place + ONE
        child = left + uint64(times[left + ONE] < times[left])
        if times[child] >= times[last]:
            break
        times[place], people[place], place = times[child], people[child], child
    times[place], people[place] = times[last], people[last]
    return last


@njit
def spread(starts: Any, friends: Any, state: Any, ill_at: Any, heap: Any, dt: float, tick: int) -> None:
    """The next-reaction method. `heap` is a binary heap's times and people, and its size."""
    (times, people, size), key = heap, stream(0, tick, 5)
    count = size[0]
    while count and times[0] < (tick + 1) * dt:
        now, person = times[0], people[0]
        count = _pop(times, people, count)
        if now != ill_at[person]:
            if now == -ill_at[person]:
                state[person] = RECOVERED
            continue
        draw, key = uniform(key)
        well_at = now - math.log(draw) / RECOVERY
        state[person], ill_at[person] = ILL, -well_at
        count = _push(times, people, count, well_at, person)
        for at in range(starts[person], starts[person + ONE]):
            draw, key = uniform(key)
            time, friend = now - math.log(draw) / TRANSMISSION, friends[at]
            if time < well_at and state[friend] == SUSCEPTIBLE and time < ill_at[friend]:
                ill_at[friend] = time
                count = _push(times, people, count, time, friend)
    size[0] = count

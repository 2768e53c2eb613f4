"""The planet by hand in parallel numba, on dense cell lists.

A count takes the cells that lie wholly inside its circle from the list's running sums, and tests only the runs at
either end of each row. Buildings are sorted once. Those who move are kept in spatial order, and sorted in every tick.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from benchmarks.rivals.counting_sort import CellIndex
from benchmarks.rivals.planet import SCENT, SIGHT, TICK_SECONDS, Fields

f32, i32, u32, u64 = np.float32, np.int32, np.uint32, np.uint64
SIZE, ROWS, COLUMNS, PLAYER_CELLS, LANES = 16_384, 256, 512, 256, 8
HEIGHT, WIDTH = f32(SIZE / ROWS), f32(SIZE / COLUMNS)
X, Y, VX, VY, HOME_X, HOME_Y, ROAM = range(7)


@njit(inline="always")
def _cell(x: np.float32, cells: int) -> int:
    return min(max(i32(x * f32(cells / SIZE)), 0), cells - 1)


@njit(parallel=True)
def _find_keys(xs: Any, ys: Any, rows: int, columns: int, keys: Any) -> None:
    for i in prange(len(keys)):
        keys[i] = _cell(ys[i], rows) * columns + _cell(xs[i], columns)


@njit(parallel=True)
def _gather(order: Any, xs: Any, ys: Any, sorted_xs: Any, sorted_ys: Any) -> None:
    for i in prange(len(order)):
        sorted_xs[i], sorted_ys[i] = xs[order[i]], ys[order[i]]


class Sorted:
    def __init__(self, xs: Any, ys: Any, rows: int, columns: int) -> None:
        self._source, self._shape = (xs, ys), (rows, columns)
        self.index, self.pos = CellIndex(len(xs), rows * columns), np.zeros((2, len(xs) + LANES), f32)
        _find_keys(xs, ys, rows, columns, self.index.keys)
        self.rebuild()

    def rebuild(self, keys_too: bool = False) -> None:
        if keys_too:
            _find_keys(*self._source, *self._shape, self.index.keys)
        self.index.rebuild()
        _gather(self.index.order, *self._source, *self.pos)


@njit(inline="always")
def _count_run(xs: Any, ys: Any, first: int, end: int, x: np.float32, y: np.float32) -> int:
    count, length = i32(0), i32(end - first)
    for k in range(u64((length + LANES - 1) // LANES * LANES)):
        dx, dy = xs[u64(first) + k] - x, ys[u64(first) + k] - y
        count = i32(count + i32((i32(k) < length) & (dx * dx + dy * dy <= f32(SIGHT * SIGHT))))
    return count


@njit(parallel=True, fastmath=True, error_model="numpy")
def _look_around(px: Any, py: Any, xs: Any, ys: Any, start: Any, seen: Any) -> None:
    for lap in prange(64):  # players lie in spatial order, so each thread takes them in many short stretches
        stretch = lap % 32 * 2 + lap // 32
        for i in range(len(seen) * stretch // 64, len(seen) * (stretch + 1) // 64):
            x, y, count = px[i], py[i], 0
            for row in range(_cell(y - f32(SIGHT), ROWS), _cell(y + f32(SIGHT), ROWS) + 1):
                below, above = f32(row) * HEIGHT - y, f32(row + 1) * HEIGHT - y
                near, far = max(below, -above, f32(0)), max(above, -below)
                outer = np.sqrt(max(f32(SIGHT * SIGHT) - near * near, f32(0))) + f32(0.01)
                inner = np.sqrt(max(f32(SIGHT * SIGHT) - far * far, f32(0))) - f32(0.01)
                left, right = _cell(x - outer, COLUMNS), _cell(x + outer, COLUMNS) + 1
                inner_left = min(_cell(x - inner, COLUMNS) + 1, right)
                inner_right = max(_cell(x + inner, COLUMNS), inner_left)
                base = u64(row * COLUMNS)
                a, b = start[base + u64(left)], start[base + u64(inner_left)]
                c, d = start[base + u64(inner_right)], start[base + u64(right)]
                count += _count_run(xs, ys, a, b, x, y) + i32(c - b) + _count_run(xs, ys, c, d, x, y)
            seen[i] += count


@njit(parallel=True, fastmath=True)
def _sniff(who: Any, state: Any, xs: Any, ys: Any, start: Any, order: Any, ids: Any, targets: Any) -> None:
    for turn in prange(len(who)):
        x, y, target, best = state[X, who[turn]], state[Y, who[turn]], 0, f32(SCENT * SCENT)
        left, right = _cell(x - f32(SCENT), PLAYER_CELLS), _cell(x + f32(SCENT), PLAYER_CELLS) + 1
        for row in range(_cell(y - f32(SCENT), PLAYER_CELLS), _cell(y + f32(SCENT), PLAYER_CELLS) + 1):
            for j in range(start[u64(row * PLAYER_CELLS + left)], start[u64(row * PLAYER_CELLS + right)]):
                squared = (xs[j] - x) ** 2 + (ys[j] - y) ** 2
                if squared <= best:
                    target, best = ids[order[j]], squared
        targets[who[turn]] = target


@njit(inline="always")
def _turn(state: Any, i: int, slow: float, fast: float) -> None:
    dx = state[HOME_X, i] + (2 * np.random.random() - 1) * state[ROAM, i] - state[X, i]
    dy = state[HOME_Y, i] + (2 * np.random.random() - 1) * state[ROAM, i] - state[Y, i]
    scale = (slow + (fast - slow) * np.random.random()) / np.hypot(dx, dy)
    state[VX, i], state[VY, i] = dx * scale, dy * scale


@njit(parallel=True)
def _turn_each(state: Any, who: Any, slow: float, fast: float) -> None:
    for turn in prange(len(who)):
        _turn(state, who[turn], slow, fast)


@njit(parallel=True, fastmath=True)
def _move(xs: Any, ys: Any, vxs: Any, vys: Any, phases: Any, now: int, ticks: int, keys: Any) -> None:
    for i in prange(len(keys)):
        moment = i32(phases[i]) + i32(now)
        seconds = f32(TICK_SECONDS) if (moment - 100 if moment >= 100 else moment) < ticks else f32(0)
        x, y = xs[i] + vxs[i] * seconds, ys[i] + vys[i] * seconds
        xs[i], ys[i], keys[i] = x, y, _cell(y, ROWS) * COLUMNS + _cell(x, COLUMNS)


def _in_grid_order(fields: Fields) -> Fields:
    x, y = fields["pos"].T
    order = np.lexsort((x, y // HEIGHT))
    return {name: values[order] for name, values in fields.items()}


class GridPlanet:
    def __init__(self, players: Fields, creatures: Fields, townspeople: Fields, structures: Fields, tick: int) -> None:
        self.players, *others = kinds = [_in_grid_order(fields) for fields in (players, creatures, townspeople)]
        roams = [self.players["roam"], *(np.full(len(f["id"]), r) for f, r in zip(others, (15, 10), strict=True))]
        parts = [np.column_stack([f["pos"], f["vel"], f["home"], r]) for f, r in zip(kinds, roams, strict=True)]
        self._state, ids = np.ascontiguousarray(np.vstack(parts).T, f32), np.concatenate([f["id"] for f in kinds])
        ends = np.cumsum([0, *map(len, parts)])
        self._slices = [slice(*ends[kind : kind + 2]) for kind in range(3)]
        self._phases, self._targets, self._tick = (ids % 100).astype(np.uint8), np.zeros(len(ids), int), tick
        # Who does what on which tick is fixed, so it is worked out once.
        rows = [np.arange(len(ids), dtype=u32)[part] for part in self._slices]
        self._sniffers = [rows[1][ids[rows[1]] % 16 == turn] for turn in range(16)]
        self._turners = [[own[ids[own] % 100 == turn] for turn in range(100)] for own in rows[1:]]
        self._rng, self._centres = np.random.default_rng(1), [axis[self._slices[0]] for axis in self._state[:2]]
        self._buildings = Sorted(*np.ascontiguousarray(structures["pos"].T), ROWS, COLUMNS)
        self._movers = Sorted(*self._state[:2], ROWS, COLUMNS)
        self._prey = Sorted(*self._centres, PLAYER_CELLS, PLAYER_CELLS)

    def tick(self) -> None:
        state, prey, tick, players = self._state, self._prey, self._tick, self.players
        self._movers.rebuild()
        prey.rebuild(keys_too=True)
        players["seen"][:] = 0
        for grid in (self._movers, self._buildings):
            _look_around(*self._centres, *grid.pos, grid.index.start, players["seen"])
        sniffers = self._sniffers[-tick % 16]
        _sniff(sniffers, state, *prey.pos, prey.index.start, prey.index.order, players["id"], self._targets)
        _turn_each(state, np.flatnonzero(self._rng.random(len(players["id"])) < 0.02).astype(u32), 5.0, 12.0)
        _turn_each(state, self._turners[0][-tick % 100], 2.0, 4.0)
        _turn_each(state, self._turners[1][-tick % 100], 1.4, 1.4)
        for part, ticks in zip(self._slices, (100, 20, 12), strict=True):
            columns = [column[part] for column in state[:4]]
            _move(*columns, self._phases[part], tick % 100, ticks, self._movers.index.keys[part])
        self._tick += 1

"""The evacuation on a vectorised numba cell list, and in JuPedSim. Each `tick` returns how many are left inside."""

from typing import Any

import numpy as np
import shapely.affinity
from numba import njit, prange

from benchmarks.rivals.counting_sort import CellIndex, Indices
from benchmarks.rivals.flocking import Floats

f32, i32, u64 = np.float32, np.int32, np.uint64
SIDE = f32(globals().get("HALL_SIDE", 50))  # a constant of the kernels, so another size runs this file anew
DOOR, DEPTH, WAY_OUT = f32(4), f32(2), f32(1.75)
BODY, SPEED, STEP = f32(0.4), f32(1.2), f32(0.05)
SIGHT, WALL, EXIT = BODY + SPEED, SIDE / 2, SIDE / 2 + 2 * WAY_OUT - DEPTH
LANES, SLICES, ROWS = 8, 3, int((SIDE + 2 * DEPTH) / SIGHT)
GONE = ROWS * ROWS * SLICES  # the last cell, where those who have left are sorted to


@njit(inline="always")
def _exp(x: np.float32) -> np.float32:
    """From -12 to 12: a series for a 32nd of it, squared five times."""
    t = x * f32(1 / 32)
    value = f32(1) + t * (f32(1) + t * (f32(0.5) + t * (f32(1 / 6) + t * (f32(1 / 24) + t * f32(1 / 120)))))
    for _ in range(5):
        value *= value
    return value


@njit(inline="always")
def _unit(x: np.float32, y: np.float32) -> tuple[np.float32, np.float32]:
    inverse = f32(1) / np.sqrt(max(x * x + y * y, f32(1e-20)))
    return x * inverse, y * inverse


@njit(inline="always")
def _cell(x: np.float32, cells: int) -> int:
    return min(max(int((x + WALL + DEPTH) * f32(cells / (SIDE + 2 * DEPTH))), 0), cells - 1)


@njit(inline="always")
def _wish(out: np.float32, aside: np.float32) -> tuple[np.float32, np.float32]:
    """The way out and the walls' push, for someone whose door is along the first axis. Both are not negative."""
    clear, to_wall = (DOOR - BODY) / f32(2), WALL - out
    is_hidden = to_wall > 0 and aside * WAY_OUT > clear * (to_wall + WAY_OUT)
    x, y = _unit(to_wall, clear - aside) if is_hidden else _unit(to_wall + WAY_OUT, -aside)
    past_jamb = min(aside - DOOR / f32(2), f32(0))
    for dx, dy in ((min(-to_wall, f32(0)), past_jamb), (f32(0), min(aside - WALL, f32(0)))):
        distance = np.sqrt(dx * dx + dy * dy)
        if 0 < distance <= BODY:
            push = f32(5) * _exp((BODY / f32(2) - distance) * f32(50)) / distance
            x, y = x + push * dx, y + push * dy
    return x, y


@njit(inline="always")
def _run(start: Indices, row: int, column: int) -> tuple[int, int]:
    first = start[u64(row * ROWS * SLICES + max(column - SLICES, 0))]
    return first, i32(start[u64(row * ROWS * SLICES + min(column + SLICES + 1, ROWS * SLICES))] - first)


@njit(parallel=True, fastmath=True, error_model="numpy")
def _walk(xs: Floats, ys: Floats, start: Indices, new_xs: Floats, new_ys: Floats, keys: Indices) -> None:
    for i in prange(len(keys)):
        x, y = xs[i], ys[i]
        out, aside = _wish(max(abs(x), abs(y)), min(abs(x), abs(y)))
        hx, hy = (out, aside) if abs(x) > abs(y) else (aside, out)
        hx, hy = hx if x >= 0 else -hx, hy if y >= 0 else -hy
        home, column = _cell(y, ROWS), _cell(x, ROWS * SLICES)
        for row in range(max(home - 1, 0), min(home + 2, ROWS)):
            first, length = _run(start, row, column)
            for k in range(u64((length + LANES - 1) // LANES * LANES)):
                dx, dy = x - xs[u64(first) + k], y - ys[u64(first) + k]
                squared = min(dx * dx + dy * dy, SIGHT * SIGHT)
                inverse = f32(1) / np.sqrt(max(squared, f32(1e-20)))
                hit = f32((i32(k) < length) & (squared < SIGHT * SIGHT))
                push = hit * f32(8) * _exp((BODY - squared * inverse) * f32(10)) * inverse
                hx, hy = hx + push * dx, hy + push * dy
        ex, ey = _unit(hx, hy)
        nearest = i32(SIGHT * SIGHT * f32(2**20))  # a minimum of integers is one that numba vectorises
        for row in range(max(home - 1, 0), min(home + 2, ROWS)):
            first, length = _run(start, row, column)
            for k in range(u64((length + LANES - 1) // LANES * LANES)):
                dx, dy = xs[u64(first) + k] - x, ys[u64(first) + k] - y
                squared = dx * dx + dy * dy
                ahead = (i32(k) < length) & (squared > 0) & (dx * ex + dy * ey >= 0) & (abs(dx * ey - dy * ex) <= BODY)
                nearest = min(nearest, i32((squared if ahead else f32(9)) * f32(2**20)))
        stride = max(np.sqrt(f32(nearest) * f32(2**-20)) - BODY, f32(0)) * STEP
        new_x, new_y = x + ex * stride, y + ey * stride
        new_xs[i], new_ys[i] = new_x, new_y
        key = _cell(new_y, ROWS) * ROWS * SLICES + _cell(new_x, ROWS * SLICES)
        keys[i] = GONE if max(abs(new_x), abs(new_y)) > EXIT else key


@njit
def _gather(order: Indices, pos: Floats, sorted_pos: Floats) -> None:
    for i in range(len(order)):
        sorted_pos[0, i], sorted_pos[1, i] = pos[0, order[i]], pos[1, order[i]]


class CrowdCellList:
    def __init__(self, pos: Floats) -> None:
        self._pos, self._sorted = np.zeros((2, 2, len(pos) + LANES), f32)
        self._pos[:, : len(pos)] = pos.T
        self._index = CellIndex(len(pos), GONE + 1)
        self._index.keys[:] = [_cell(y, ROWS) * ROWS * SLICES + _cell(x, ROWS * SLICES) for x, y in pos]
        self._index.rebuild()

    def tick(self) -> int:
        index = self._index
        inside = index.start[GONE]
        _gather(index.order[:inside], self._pos, self._sorted)
        index.keys = index.keys[:inside]
        _walk(*self._sorted, index.start, *self._pos, index.keys)
        index.rebuild()
        return int(index.start[GONE])


class JuPedSimCrowd:
    """Its own collision-free speed model, with the defaults that the example has, and its own routes."""

    def __init__(self, floor: Any, areas: Any, pos: Floats, doors: Indices) -> None:
        """Each person makes for one of the exits' areas."""
        import jupedsim

        model = jupedsim.CollisionFreeSpeedModel()
        self._run = run = jupedsim.Simulation(model=model, geometry=floor, dt=float(STEP))
        exits = [run.add_exit_stage(area) for area in areas]
        journeys = [run.add_journey(jupedsim.JourneyDescription([stage])) for stage in exits]
        for (x, y), door in zip(pos.tolist(), doors.tolist(), strict=True):
            route = {"journey_id": journeys[door], "stage_id": exits[door]}
            run.add_agent(jupedsim.CollisionFreeSpeedModelAgentParameters(position=(x, y), **route))

    def tick(self) -> int:
        self._run.iterate()
        return self._run.agent_count()


def hall_in_jupedsim(pos: Floats) -> JuPedSimCrowd:
    def turned(inner: float, outer: float, half_width: float) -> list[shapely.Polygon]:
        box = shapely.box(inner, -half_width, outer, half_width)
        return [shapely.affinity.rotate(box, 90 * quarter, (0, 0)) for quarter in range(4)]

    wall, end, jamb = float(WALL), float(WALL + DEPTH), float(DOOR / 2)
    floor = shapely.union_all([shapely.box(-wall, -wall, wall, wall), *turned(wall, end, jamb)])
    doors = np.round(np.arctan2(pos[:, 1], pos[:, 0]) / (np.pi / 2)).astype(int) % 4
    return JuPedSimCrowd(floor, turned(float(EXIT), end, jamb), pos, doors)

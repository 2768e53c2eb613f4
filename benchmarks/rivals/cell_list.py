"""The flock on a numba cell list, with a plain inner loop and with a vectorised one.

Each tick sorts the boids by cell, so the candidates in one row of cells are one contiguous run. A run
that lies across the seam is scanned from a shifted position, which keeps wrapping out of the inner loop.
"""

from collections.abc import Callable

import numpy as np
from numba import njit, prange

from benchmarks.rivals.counting_sort import CellIndex, Indices, cell_along
from benchmarks.rivals.flocking import ALIGNMENT, COHESION, SEPARATION, Floats, Flock, Rules, unit, wrapped

f32, i32, u64 = np.float32, np.int32, np.uint64
X, Y, VX, VY = range(4)
MOST_LANES = 16

# Over the boids in sight, oneself included: their number, their pull and heading (x, y), and the crowding (x, y).
Sums = tuple[np.float32, np.float32, np.float32, np.float32, np.float32]


@njit(inline="always")
def _scan_plain(boids: Floats, first: int, end: int, x: np.float32, y: np.float32, rules: Rules, sums: Sums) -> Sums:
    seen, follow_x, follow_y, crowd_x, crowd_y = sums
    for j in range(first, end):
        dx, dy = boids[X, j] - x, boids[Y, j] - y
        distance_sq = dx * dx + dy * dy
        if distance_sq <= rules.vision * rules.vision:
            seen += f32(1)
            follow_x += COHESION * dx + ALIGNMENT * boids[VX, j]
            follow_y += COHESION * dy + ALIGNMENT * boids[VY, j]
            if distance_sq < rules.space * rules.space:
                crowd_x += dx
                crowd_y += dy
    return seen, follow_x, follow_y, crowd_x, crowd_y


def _scan_vector(lanes: int) -> Callable[..., Sums]:
    """No branch and no signed index. The run is padded to whole vectors and masked, so no scalar tail runs."""

    @njit(inline="always")
    def scan(boids: Floats, first: int, end: int, x: np.float32, y: np.float32, rules: Rules, sums: Sums) -> Sums:
        seen, follow_x, follow_y, crowd_x, crowd_y = sums
        length = i32(end - first)
        for k in range(u64((length + lanes - 1) // lanes * lanes)):
            j = u64(first) + k
            dx, dy = boids[X, j] - x, boids[Y, j] - y
            distance_sq = dx * dx + dy * dy
            real = i32(k) < length
            visible = f32(real & (distance_sq <= rules.vision * rules.vision))
            close = f32(real & (distance_sq < rules.space * rules.space))
            seen += visible
            follow_x += visible * (COHESION * dx + ALIGNMENT * boids[VX, j])
            follow_y += visible * (COHESION * dy + ALIGNMENT * boids[VY, j])
            crowd_x += close * dx
            crowd_y += close * dy
        return seen, follow_x, follow_y, crowd_x, crowd_y

    return scan


def _compile_advance(scan: Callable[..., Sums], *, fastmath: bool) -> Callable[..., None]:
    @njit(parallel=True, fastmath=fastmath, error_model="numpy")
    def advance(
        boids: Floats, start: Indices, rows: int, slices: int, rules: Rules, out: Floats, keys: Indices
    ) -> None:
        """Steer and move the sorted `boids` into `out`, and note each one's new cell in `keys`."""
        size, columns = rules.size, rows * slices
        rows_per_unit, columns_per_unit = f32(rows / size), f32(columns / size)
        for i in prange(len(keys)):
            x, y, vx, vy = boids[X, i], boids[Y, i], boids[VX, i], boids[VY, i]
            home_row, home_column = cell_along(y, rows_per_unit, rows), cell_along(x, columns_per_unit, columns)
            left, right = home_column - slices, home_column + slices + 1
            sums = (f32(0), f32(0), f32(0), f32(0), f32(0))
            for row in range(home_row - 1, home_row + 2):
                lap = (row >= rows) - (row < 0)
                base, from_y = (row - lap * rows) * columns, y - f32(lap) * size
                first, end = start[u64(base + max(left, 0))], start[u64(base + min(right, columns))]
                sums = scan(boids, np.int64(first), np.int64(end), x, from_y, rules, sums)
                if left < 0 or right > columns:
                    lo, hi, from_x = (left + columns, columns, x + size) if left < 0 else (0, right - columns, x - size)
                    sums = scan(
                        boids, np.int64(start[base + lo]), np.int64(start[base + hi]), from_x, from_y, rules, sums
                    )
            seen, follow_x, follow_y, crowd_x, crowd_y = sums
            if seen > 1:
                share = f32(1) / (seen - f32(1))
                vx, vy = unit(
                    vx + (follow_x - ALIGNMENT * vx) * share - SEPARATION * crowd_x,
                    vy + (follow_y - ALIGNMENT * vy) * share - SEPARATION * crowd_y,
                )
            x, y = wrapped(x + vx * rules.speed, size), wrapped(y + vy * rules.speed, size)
            out[X, i], out[Y, i], out[VX, i], out[VY, i] = x, y, vx, vy
            keys[i] = cell_along(y, rows_per_unit, rows) * columns + cell_along(x, columns_per_unit, columns)

    return advance


@njit(parallel=True)
def _gather(order: Indices, boids: Floats, ids: Indices, sorted_boids: Floats, sorted_ids: Indices) -> None:
    for i in prange(len(order)):
        source = order[i]
        sorted_ids[i] = ids[source]
        for field in range(4):
            sorted_boids[field, i] = boids[field, source]


class PlainCellList(Flock):
    """Square cells as wide as a boid sees, and an `if` around the sums."""

    _advance = staticmethod(_compile_advance(_scan_plain, fastmath=False))
    _slices = 1

    def __init__(self, pos: Floats, vel: Floats, rules: Rules) -> None:
        count = len(pos)
        self._rules, self._rows = rules, int(rules.size / rules.vision)
        columns = self._rows * self._slices
        self._boids, self._sorted = np.zeros((2, 4, count + MOST_LANES), f32)
        self._boids[:, :count] = np.hstack([pos, vel]).T
        self._ids, self._spare_ids = np.arange(count, dtype=np.uint32), np.empty(count, np.uint32)
        self._index = CellIndex(count, self._rows * columns)
        shape = np.array([columns, self._rows])
        column, row = np.minimum((pos * f32(shape / rules.size)).astype(int), shape - 1).T
        self._index.keys[:] = row * columns + column

    def tick(self) -> None:
        index = self._index
        index.rebuild()
        _gather(index.order, self._boids, self._ids, self._sorted, self._spare_ids)
        self._ids, self._spare_ids = self._spare_ids, self._ids
        self._advance(self._sorted, index.start, self._rows, self._slices, self._rules, self._boids, index.keys)

    def state(self) -> tuple[Floats, Floats]:
        boids = self._boids[:, np.argsort(self._ids)].T
        return boids[:, :2], boids[:, 2:]


class VectorCellList(PlainCellList):
    """A loop that LLVM vectorises. Cells are sliced along x, which shortens each run."""

    _advance = staticmethod(_compile_advance(_scan_vector(8), fastmath=True))
    _slices = 3


class WideCellList(VectorCellList):
    """The same, padded to 16. Which is faster depends on the processor and on the length of the runs."""

    _advance = staticmethod(_compile_advance(_scan_vector(16), fastmath=True))

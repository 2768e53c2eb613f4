"""Derive a cell size from where the entities are.

The measure is the *crowd*: the geometric mean, over entities, of how many share each one's cell,
without the loneliest and the most crowded 15%.
Unlike a mean over cells it follows the clumps, where the entities and so the queries are.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Ptr, f32, kernel
from tickfence.kernel.ops import pack
from tickfence.shm_layout.spatial.cells import coords_of, key_at, lay_out
from tickfence.shm_layout.spatial.settings import Grid, sides, smallest_cell, too_coarse
from tickfence.shm_layout.structs import Geometry

TARGET_CROWD = 45.0
_TRIMMED = 0.15
# The grid is laid out again once the crowd is outside this range, and far from what the last layout reached.
CROWD_RANGE = (18.0, 72.0)
FAR = 1.6
_CLOSE_ENOUGH = 1.1
_FEWEST_PER_CELL = 4  # on average over cells, which bounds the empty slots that a sparse fringe costs


@kernel
def _keys_of(geometry: Geometry, points: Ptr[f32], dims: int, count: int, keys: Ptr[int]) -> None:
    for index in range(count):
        at = points + dims * index
        coords = coords_of(geometry, pack((at[0], at[1], at[2] if dims == 3 else f32(0)), float))
        keys[index] = key_at(geometry, 0, coords[0], coords[1], coords[2])


def crowd_of(populations: NDArray[Any]) -> float:
    """Mostly plain Python: between ticks numpy's code is out of cache, and each call costs tens of microseconds."""
    cells = np.bincount(populations)
    sizes = cells.nonzero()[0]
    groups = [(size, size * count) for size, count in zip(sizes.tolist(), cells[sizes].tolist(), strict=True) if size]
    everyone = sum(entities for _, entities in groups)
    low, high, below, logs = _TRIMMED * everyone, (1 - _TRIMMED) * everyone, 0, 0.0
    for size, entities in groups:
        if below < high and below + entities > low:
            logs += (min(below + entities, high) - max(below, low)) * math.log(size)
        below += entities
    return math.exp(logs / (high - low)) if everyone else 0.0


def run_lengths(ordered: NDArray[Any]) -> NDArray[np.int64]:
    return np.diff(np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1], [True]))))


def _populations(grid: Grid, size: float, points: Any) -> NDArray[np.int64]:
    keys: Any = np.empty(len(points), np.int64)
    geometry, key_count = lay_out(grid, size, boxes=False)
    _keys_of(geometry, points, points.shape[1], len(points), keys)
    return np.trim_zeros(np.sort(np.bincount(keys))) if key_count <= 4 * len(keys) else run_lengths(np.sort(keys))


def derive(grid: Grid, points: NDArray[np.float32], refuse_coarse: bool = False) -> float:
    """A cell size whose crowd is near the target, by the secant method on logarithms, kept in a bracket."""
    dims, largest, floor = points.shape[1], float(sides(grid).max()), smallest_cell(grid)
    if len(points) <= TARGET_CROWD * 1.4:
        return largest
    points = np.ascontiguousarray(points)
    spread = np.ptp(np.clip(points[:: len(points) // 4096 + 1], grid.lo, grid.hi), axis=0)
    low, high = floor, largest
    spread = spread[spread > 0.02 * spread.max()] if spread.max() > 0 else np.array([largest])
    size = min(max((spread.prod() * TARGET_CROWD / len(points)) ** (1 / len(spread)), low), high)
    tried: list[tuple[float, float, float]] = []
    for _ in range(10):
        populations = _populations(grid, size, points)
        crowd = crowd_of(populations)
        error = max(math.log(TARGET_CROWD / crowd), math.log(_FEWEST_PER_CELL * len(populations) / len(points)))
        slope = (tried[-1][1] - error) / math.log(size / tried[-1][2]) if tried else dims
        tried.append((abs(error), error, size))
        low, high = (size, high) if error > 0 else (low, size)
        if abs(error) < math.log(_CLOSE_ENOUGH) or high < 1.02 * low:
            break
        size = min(max(size * math.exp(min(max(error / max(slope, 0.5), -3), 3)), floor), largest)
        if not low <= size <= high or any(size == earlier for *_, earlier in tried):
            size = math.sqrt(low * high)
    _, error, size = min(tried, key=lambda trial: (round(trial[0], 3), -trial[2]))
    far_from_origin = max(map(abs, (*grid.lo, *grid.hi))) > 2 * largest
    if refuse_coarse and far_from_origin and high <= 1.02 * floor and error < -math.log(FAR):
        raise too_coarse(grid, size * math.exp(error / dims))
    return size

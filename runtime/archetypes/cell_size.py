"""Derive a cell size from where the entities are.

The measure is the *crowd*: the geometric mean, over entities, of how many share each one's cell,
without the loneliest and the most crowded 15%.
Unlike a mean over cells it follows the clumps, where the entities and so the queries are.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Ptr, f32, kernel
from tickfence.kernel.ops import call_c, pack
from tickfence.shm_layout.spatial.cells import coords_of, key_at, lay_out
from tickfence.shm_layout.spatial.settings import Grid, corners, longest_side, smallest_cell, too_coarse
from tickfence.shm_layout.structs import Geometry

TARGET_CROWD = 45.0
_TRIMMED = 0.15
FAR = 1.6  # a crowd that differs from another by this factor is worth a new layout
_CLOSE_ENOUGH = 1.1
_FEW, _CLOSE_ENOUGH_FOR_FEW = 2048, 1.3  # a closer size would save them less than the search costs
_FEWEST_PER_CELL = 4  # on average over cells, which bounds the empty slots that a sparse fringe costs


@kernel
def _keys_of(geometry: Geometry, points: Ptr[f32], dims: int, count: int, keys: Ptr[int]) -> None:
    for index in range(count):
        at = points + dims * index
        coords = coords_of(geometry, pack((at[0], at[1], at[2] if dims == 3 else f32(0)), float))
        keys[index] = key_at(geometry, 0, coords[0], coords[1], coords[2])


@kernel
def _spread_of(geometry: Geometry, points: Ptr[f32], dims: int, count: int, spreads: Ptr[float]) -> None:
    """The extent, within the world, of at most 4,096 of some points."""
    for axis in range(dims):
        low, high = geometry.hi[axis], geometry.lo[axis]
        for index in range(0, count, count // 4096 + 1):
            place = min(max(points[dims * index + axis], geometry.lo[axis]), geometry.hi[axis])
            low, high = min(low, place), max(high, place)
        spreads[axis] = float(high - low)


@kernel
def _mean_log(cells: Ptr[int], sizes: int) -> float:
    """`cells` has the number of cells of each population."""
    everyone, below, logs = 0, 0, 0.0
    for size in range(sizes):
        everyone += size * cells[size]
    low, high = _TRIMMED * everyone, (1 - _TRIMMED) * everyone
    for size in range(1, sizes):
        above = below + size * cells[size]
        if below < high and above > low and above > below:
            logs += (min(float(above), high) - max(float(below), low)) * call_c("log", float, float(size))
        below = above
    return logs / (high - low)


def crowd_of(populations: NDArray[Any]) -> float:
    """The crowd of cells with these populations."""
    cells: Any = np.bincount(populations)
    return math.exp(_mean_log(cells, len(cells))) if len(cells) > 1 else 0.0


def key_order(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A stable order of keys, and the keys in it. Where an index fits beside its key, a plain sort is much faster."""
    shift = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + shift < 63:
        packed = np.sort(keys << shift | np.arange(len(keys)))
        return packed & ((1 << shift) - 1), packed >> shift
    order = np.argsort(keys, kind="stable")
    return order, keys[order]


def run_starts(ordered: NDArray[Any]) -> NDArray[np.int64]:
    return np.flatnonzero(np.concatenate(([len(ordered) > 0], ordered[1:] != ordered[:-1])))


def run_lengths(ordered: NDArray[Any]) -> NDArray[np.int64]:
    return np.diff(run_starts(ordered), append=len(ordered))


def populations_of(keys: NDArray[np.int64], key_count: int) -> NDArray[np.int64]:
    """How many have each key that occurs."""
    if key_count > 4 * len(keys):
        return run_lengths(np.sort(keys))
    counts = np.bincount(keys)
    return counts[counts.nonzero()]


def _populations(grid: Grid, points: Any, size: float) -> NDArray[np.int64]:
    keys: Any = np.empty(len(points), np.int64)
    geometry, key_count = lay_out(grid, size, boxes=False)
    _keys_of(geometry, points, points.shape[1], len(points), keys)
    return populations_of(keys, key_count)


def search(
    grid: Grid, size: float, populations_at: Callable[[float], NDArray[Any]], target: float, tries: int
) -> tuple[float, float]:
    """A cell size whose crowd is near the target, by the secant method on logarithms from `size`, kept in a bracket.

    With it comes the logarithm of how far its crowd is below the target.
    """
    low, high = floor, largest = smallest_cell(grid), longest_side(grid)
    tried: list[tuple[float, float]] = []
    for _ in range(tries):
        populations = populations_at(size)
        sparseness = _FEWEST_PER_CELL * len(populations) / (everyone := int(populations.sum()))
        error = math.log(max(target / crowd_of(populations), sparseness))
        slope = (tried[-1][1] - error) / math.log(size / tried[-1][0]) if tried else len(grid.lo)
        tried.append((size, error))
        low, high = (size, high) if error > 0 else (low, size)
        if abs(error) < math.log(_CLOSE_ENOUGH_FOR_FEW if everyone < _FEW else _CLOSE_ENOUGH) or high < 1.02 * low:
            break
        size = min(max(size * math.exp(min(max(error / max(slope, 0.5), -3), 3)), floor), largest)
        if not low <= size <= high or any(size == earlier for earlier, _ in tried):
            size = math.sqrt(low * high)
    return min(tried, key=lambda trial: (round(abs(trial[1]), 3), -trial[0]))


def derive(grid: Grid, points: NDArray[np.float32], refuse_coarse: bool = False) -> float:
    """The cell size for entities at these points."""
    dims, largest, floor = points.shape[1], longest_side(grid), smallest_cell(grid)
    if len(points) <= TARGET_CROWD * 1.4:
        return largest
    points = np.ascontiguousarray(points)
    spreads: Any = (ctypes.c_double * dims)()
    _spread_of(lay_out(grid, largest, False)[0], cast(Any, points), dims, len(points), spreads)
    spread = [each for each in spreads if each > 0.02 * max(spreads)] or [largest]
    guess = min(max((math.prod(spread) * TARGET_CROWD / len(points)) ** (1 / len(spread)), floor), largest)
    populations_at = functools.partial(_populations, grid, points)
    size, error = search(grid, guess, populations_at, TARGET_CROWD, 10)
    is_far = refuse_coarse and max(map(abs, corners(grid).flat)) > 2 * largest
    if is_far and max(error, search(grid, floor, populations_at, TARGET_CROWD, 1)[1]) < -math.log(FAR):
        raise too_coarse(grid, size * math.exp(error / dims))
    return size

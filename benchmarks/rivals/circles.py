"""Circles on a vectorised numba cell list, with a `sin` that vectorises.

As in the flock's list, bodies are sorted by cell each tick, cells are sliced along x, and each run of
candidates is padded to whole vectors.
"""

import math
from collections.abc import Callable

import numpy as np
from numba import njit, prange

from benchmarks.rivals.counting_sort import CellIndex, Indices
from benchmarks.rivals.flocking import Floats

f32, i32, u64 = np.float32, np.int32, np.uint64
SLICES = 3


@njit(inline="always")
def _sin(x: np.float32) -> np.float32:
    """Reduce to half a turn, and sum a series that is good to float32."""
    turns = np.rint(x * f32(1 / math.pi))
    rest = x - turns * f32(math.pi)
    s = rest * rest
    series = f32(1 / 362880) + s * f32(-1 / 39916800)
    value = rest + rest * s * (f32(-1 / 6) + s * (f32(1 / 120) + s * (f32(-1 / 5040) + s * series)))
    return -value if i32(i32(turns) & i32(1)) else value


@njit(inline="always")
def _cell(x: np.float32, lo: np.float32, per_unit: np.float32, cells: int) -> int:
    return min(max(int((x - lo) * per_unit), 0), cells - 1)


def _compile_advance(lanes: int) -> Callable[..., None]:
    @njit(parallel=True, fastmath=True, error_model="numpy")
    def advance(
        pos: Floats,
        start: Indices,
        side: int,
        lo: float,
        size: float,
        radius: float,
        force: float,
        out: Floats,
        keys: Indices,
    ) -> None:
        columns, origin, reach = side * SLICES, f32(lo), f32(radius)
        per_unit, wave, push = f32(side / size), f32(-2 * 3.141 / radius), f32(force)
        per_slice = per_unit * f32(SLICES)
        for i in prange(len(keys)):
            x, y, z = pos[0, i], pos[1, i], pos[2, i]
            column, row = _cell(x, origin, per_slice, columns), _cell(y, origin, per_unit, side)
            layer = _cell(z, origin, per_unit, side)
            n = fx = fy = fz = f32(0)
            for near_layer in range(max(layer - 1, 0), min(layer + 2, side)):
                for near_row in range(max(row - 1, 0), min(row + 2, side)):
                    base = (near_layer * side + near_row) * columns
                    first = start[u64(base + max(column - SLICES, 0))]
                    length = i32(start[u64(base + min(column + SLICES + 1, columns))] - first)
                    for k in range(u64((length + lanes - 1) // lanes * lanes)):
                        j = u64(first) + k
                        dx, dy, dz = pos[0, j] - x, pos[1, j] - y, pos[2, j] - z
                        squared = dx * dx + dy * dy + dz * dz
                        hit = f32((i32(k) < length) & (squared > 0) & (squared < reach * reach))
                        inverse = f32(1) / np.sqrt(max(squared, f32(1e-20)))
                        scale = hit * _sin(wave * squared * inverse) * inverse
                        n, fx, fy, fz = n + hit, fx + scale * dx, fy + scale * dy, fz + scale * dz
            share = push / max(n, f32(1))
            x, y, z = x + fx * share, y + fy * share, z + fz * share
            out[0, i], out[1, i], out[2, i] = x, y, z
            line = _cell(z, origin, per_unit, side) * side + _cell(y, origin, per_unit, side)
            keys[i] = line * columns + _cell(x, origin, per_slice, columns)

    return advance


@njit(parallel=True)
def _gather(order: Indices, pos: Floats, ids: Indices, sorted_pos: Floats, sorted_ids: Indices) -> None:
    for i in prange(len(order)):
        sorted_ids[i] = ids[order[i]]
        for axis in range(3):
            sorted_pos[axis, i] = pos[axis, order[i]]


class CirclesCellList:
    def __init__(self, pos: Floats, size: float, radius: float, force: float, lanes: int) -> None:
        self._advance = _compile_advance(lanes)
        count, side = len(pos), int(size / radius)
        self._settings = side, 0.0, size, radius, force
        self._pos, self._sorted = np.zeros((2, 3, count + lanes), f32)
        self._pos[:, :count] = pos.T
        self._ids, self._spare_ids = np.arange(count, dtype=np.uint32), np.empty(count, np.uint32)
        self._index = CellIndex(count, side**3 * SLICES)
        shape = np.array([side * SLICES, side, side])
        column, row, layer = np.clip((pos * f32(shape / size)).astype(int), 0, shape - 1).T
        self._index.keys[:] = (layer * side + row) * shape[0] + column

    def tick(self) -> None:
        index = self._index
        index.rebuild()
        _gather(index.order, self._pos, self._ids, self._sorted, self._spare_ids)
        self._ids, self._spare_ids = self._spare_ids, self._ids
        self._advance(self._sorted, index.start, *self._settings, self._pos, index.keys)

    def positions(self) -> Floats:
        return self._pos[:, np.argsort(self._ids)].T

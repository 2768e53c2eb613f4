"""The rebuild of a cell list: a stable counting sort with one histogram per thread."""

import numpy as np
from numba import get_num_threads, njit, prange
from numpy.typing import NDArray

u32, u64 = np.uint32, np.uint64
Indices = NDArray[np.uint32]


class CellIndex:
    """Fill `keys` and call `rebuild`: the rows in cell `c` are then `order[start[c]:start[c + 1]]`."""

    def __init__(self, count: int, cells: int) -> None:
        self.keys = np.zeros(count, u32)
        self.order = np.zeros(count, u32)
        self.start = np.zeros(cells + 1, u32)
        self._cursors = np.zeros((get_num_threads(), cells), u32)

    def rebuild(self) -> None:
        _sort(self.keys, self._cursors, self.start, self.order)


@njit(inline="always")
def cell_along(x: np.float32, cells_per_unit: np.float32, side: int) -> np.int32:
    return min(np.int32(x * cells_per_unit), np.int32(side - 1))


@njit(parallel=True)
def _sort(keys: Indices, cursors: Indices, start: Indices, order: Indices) -> None:
    parts, cells = cursors.shape
    count = len(keys)
    for part in prange(parts):
        cursor = cursors[part]
        for cell in range(cells):
            cursor[cell] = 0
        for row in range(u64(count * part // parts), u64(count * (part + 1) // parts)):
            cursor[keys[row]] += u32(1)
    total = u32(0)
    for cell in range(u64(cells)):
        start[cell] = total
        for part in range(u64(parts)):
            here = cursors[part, cell]
            cursors[part, cell] = total
            total = u32(total + here)
    start[cells] = total
    for part in prange(parts):
        cursor = cursors[part]
        for row in range(u64(count * part // parts), u64(count * (part + 1) // parts)):
            key = keys[row]
            place = cursor[key]
            cursor[key] = place + u32(1)
            order[place] = row

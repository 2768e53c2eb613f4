"""A cell's `pos` and `index` in debug mode, which are computed when they are read."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..rasters.store import RasterStore
from .numbers import VECTORS, Whole


def built_ins(store: RasterStore) -> dict[str, Callable[[int], Any]]:
    """For each, a function from a row to its value."""
    lattice = store.lattice

    def pos(row: int) -> Any:
        centre = [lattice.lo[axis] + (at + 0.5) * lattice.edge[axis] for axis, at in enumerate(store.index_of(row))]
        return VECTORS[len(centre)](*np.array(centre, np.float32))

    return {"pos": pos, "index": lambda row: tuple(map(Whole, store.index_of(row)))}

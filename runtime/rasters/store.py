"""One raster's memory: a dense column for each number of each field."""

import hashlib
import itertools
import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import CapacityError, ConfigError
from tickfence.model.values import spread_to
from tickfence.shm_layout.spatial.cells import lay_out
from tickfence.shm_layout.spatial.settings import Grid, corners, longest_side
from tickfence.shm_layout.storage.arena import Arena, Block, require_memory
from tickfence.shm_layout.storage.lattice import MOST_CELLS, TILE, Lattice
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import Schema
from tickfence.workers.queries.cells import tabulate_adjacent

Sides = tuple[int, ...]


def _is_binary(lo: float, edge: float, side: int) -> bool:
    return math.frexp(edge)[0] == 0.5 and 2**-20 <= edge <= 2**20 and lo % edge == 0 and abs(lo / edge) + side < 2**22


class RasterStore(Rows):
    """A raster's table. It has no cells until `shape_as` gives it `sides`."""

    rows_per_cluster = TILE

    def __init__(self, arena: Arena, schema: Schema, grid: Grid, number: int) -> None:
        if schema.is_hex and schema.dims != 2:
            raise ConfigError(f"{schema.name} has hexagons, which are 2D, and the grid is 3D. Remove hex=True.")
        self.lattice = cast(Any, arena.new(Lattice))
        super().__init__(arena, schema, grid, number, self.lattice.table)
        self.grid, self.sides = grid, Sides()
        self.laid_out: Sides = ()  # those that the lattice describes
        table, dims = self.table, schema.dims
        # The name alone gives the keys, so the order in which rasters are declared changes no draw.
        table.is_dense = True
        table.first_key = 1 << 62 | int.from_bytes(hashlib.sha256(schema.name.encode()).digest()[:4]) >> 3 << 32
        table.geometry, table.row_order.follows_roster = lay_out(grid, longest_side(grid), False)[0], 1
        lo, hi = corners(grid).astype(np.float32).astype(float)
        self.lattice.lo[:dims], self.lattice.size[:dims] = lo, hi - lo
        for column in range(len(schema.columns)):
            self.require_bank(column, 0)

    def require_room(self, wanted: Sides) -> None:
        if self.schema.is_hex and self.shape.wrap[1] and wanted[1] % 2:
            cause = f"{self.schema.name} has hexagons and wraps in y, so it needs an even number of rows"
            raise ConfigError(f"{cause}, and not {wanted[1]}. Give it shape={wanted[0], wanted[1] + 1}.")
        what = f"the {' x '.join(f'{side:,}' for side in wanted)} cells of {self.schema.name}"
        if (cells := math.prod(wanted)) > MOST_CELLS:
            raise CapacityError(f"A raster can have {MOST_CELLS:,} cells, and not {what}. Use larger cells.")
        banks = zip(self.schema.columns, self._columns, strict=True)
        require_memory(cells * sum(kind.dtype.itemsize * len(blocks) for kind, blocks in banks), what)

    def shape_as(self, wanted: Sides) -> None:
        """Give an empty raster its cells, or with no sides take them away. A failure leaves it empty."""
        cells, table = math.prod(wanted) if wanted else 0, self.table
        tiles = -(-cells // TILE)
        try:
            for column in range(len(self._columns)):
                self._resize_column(column, tiles, Block.grow if wanted else Block.shrink)
        except CapacityError:
            self.shape_as(())
            raise
        if wanted != self.laid_out:
            self._lay_out(wanted)
        table.cluster_pool.capacity = tiles
        self._count(wanted, cells)

    def empty(self) -> None:
        """Take its cells away, and keep their memory for the next."""
        self._count((), 0)

    def _count(self, sides: Sides, cells: int) -> None:
        self.sides, self.table.cluster_pool.top = sides, -(-cells // TILE)
        self.table.population = self.table.roster.count = self.table.roster.capacity = cells

    def _lay_out(self, wanted: Sides) -> None:
        self.laid_out, lattice = wanted, self.lattice
        for axis, side in enumerate(wanted):
            lattice.count[axis], lattice.per_count[axis] = side, 1 / side
            lattice.per_edge[axis] = side / lattice.size[axis]
            lattice.edge[axis], lattice.stride[axis] = lattice.size[axis] / side, math.prod(wanted[axis + 1 :])
            spin, stride = 2**64 // (side * lattice.stride[axis]) + 1, lattice.stride[axis]
            firsts = (stride * spin >> 1, (side - 1) * stride * spin >> 1) if side > 1 else (2**63 - 1,) * 2
            lattice.spin[axis], (lattice.after_first[axis], lattice.at_last[axis]) = spin * (side > 1), firsts
            lattice.bias[axis], lattice.inner[axis] = 2**63 - stride * spin, max(side - 2, 0) * stride * spin - 2**63
        lattice.is_binary = all(map(_is_binary, lattice.lo, lattice.edge, wanted))
        if wanted:
            reach = np.maximum(np.abs(lattice.lo), np.abs(np.add(lattice.lo, lattice.size)))
            lattice.is_resolved = bool((reach * lattice.per_edge < 2**20).all())
            tabulate_adjacent(self.shape, lattice)

    def require_filled(self) -> None:
        if not self.sides:
            name, example = self.schema.name, (100,) * self.schema.dims
            raise ConfigError(f"The raster {name} was never filled. Call `world.fill({name}, shape={example})` first.")

    def views(self, name: str) -> list[NDArray[Any]]:
        """A field's columns, in the raster's shape."""
        return [
            self.column(column)[: self.table.population].reshape(self.sides) for column in self.schema.columns_of(name)
        ]

    def read(self, name: str) -> NDArray[Any]:
        views, kind = self.views(name), self.schema.by_name[name].type
        return np.stack(views, axis=-1).reshape(*self.sides, *kind.shape) if kind.shape else views[0].copy()

    def write(self, name: str, values: NDArray[Any]) -> None:
        """Set a field from checked values: one for each cell, or one for all."""
        shape, self.edits = self.schema.by_name[name].type.shape, self.edits + 1
        whole = spread_to(np.asarray(values), (*self.sides, *shape))
        for view, index in zip(self.views(name), itertools.product(*map(range, shape)), strict=True):
            view[...] = whole[cast(Any, (..., *index))]

    def gather(self, name: str, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self.schema.by_name[name].type.from_columns(
            [self.column(at)[rows] for at in self.schema.columns_of(name)]
        )

    def scatter(self, name: str, rows: NDArray[np.int64], values: NDArray[Any]) -> None:
        """Set a field in some cells, from a checked value for each."""
        self.edits += 1
        for at, numbers in zip(
            self.schema.columns_of(name), self.schema.by_name[name].type.to_columns(values), strict=True
        ):
            self.column(at)[rows] = numbers

    def rows_by_id(self) -> NDArray[np.int64]:
        return np.arange(self.table.population)

    def index_of(self, row: int) -> Sides:
        return tuple(map(int, np.unravel_index(row, self.sides)))

    def place_of(self, index: Any) -> list[Any]:
        """The centre of the cell at an index, or at an array of indices for each axis, in cells from `lo`."""
        return [index[0] + 0.5 + index[1] % 2 / 2 * self.schema.is_hex, *(each + 0.5 for each in index[1:])]

    def label(self, entity_id: int, noun: str = "") -> str:
        return f"{'cell' if noun else self.schema.name} {list(self.index_of(entity_id - self.table.first_key))}"

"""The coordinator's owner of one archetype's memory: it allocates and grows the blocks that a `Table` points to."""

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import CapacityError
from ..spatial.cells import lay_out
from ..spatial.rtree import nodes_for
from ..spatial.settings import PLACEMENTS, Grid, longest_side
from ..structs import NONE, SLOTS, Cell, Cluster, ClusterExtra, Inbox, Node, SurveyResult, Table, Tuning
from .arena import Arena, Block, array_at, require_memory
from .clusters import WORDS, gather_rows, list_by_id, scatter_rows
from .growable import PAIR, SharedLog, SharedMap
from .rows import Rows
from .schema import REMAINDER, Schema
from .summaries import Summaries

MAX_CLUSTERS = 2**31 // SLOTS - 1
SCRATCH_BYTES_PER_SLOT = 26
_STRUCTS = {"clusters": Cluster, "extras": ClusterExtra, "surveys": SurveyResult, "inboxes": Inbox}
_BYTES_PER_CLUSTER = {name: ctypes.sizeof(kind) for name, kind in _STRUCTS.items()}
_BYTES_PER_CLUSTER |= {"unplaced": 8, "marks": 1}
_SPATIAL_ARRAYS = ("cells", "nodes", "queue")
CLUSTER, CELL = np.dtype(Cluster), np.dtype(Cell)


def _grown(wanted: int) -> int:
    return wanted + wanted // 8 + 8


def _extra_bytes(grid: Grid, clusters: int) -> dict[str, int]:
    """The sizes of the arrays that follow the grid's settings."""
    unit = min(grid.repair_unit_clusters or clusters, clusters)
    nodes = nodes_for(clusters) * ctypes.sizeof(Node) if grid.tree_threshold else 0
    return {"scratch": max(unit * SLOTS * SCRATCH_BYTES_PER_SLOT, 16 * clusters), "nodes": nodes}


def _cell_bytes(cells: int) -> dict[str, int]:
    return {"cells": cells * CELL.itemsize, "queue": 2 * cells * PAIR.itemsize}


@functools.lru_cache(maxsize=64)
def _tuning_of(grid: Grid, has_place: bool) -> Tuning:
    special = {"placement": PLACEMENTS.index(grid.placement), "tree_threshold": grid.tree_threshold or 0, "margin": 0}
    values = vars(grid) | {name: value * has_place for name, value in special.items()}
    return Tuning(*(values[name] for name, *_ in Tuning._fields_))


class Store(Rows):
    def __init__(self, arena: Arena, schema: Schema, grid: Grid, number: int) -> None:
        super().__init__(arena, schema, grid, number, table := arena.new(Table))
        self._peak_capacity = 0  # in clusters, since the last `shrink`
        self._blocks = {name: arena.block() for name in (*_BYTES_PER_CLUSTER, "scratch", *_SPATIAL_ARRAYS)}
        self.cell_map, self.index = SharedMap(arena, table.spatial.cell_map), SharedMap(arena, table.index)
        self.movers = SharedLog(arena, table.movers, schema.record.itemsize)
        self.roster, self.summaries = SharedLog(arena, table.roster, 8), Summaries(arena, table)
        self.grid, self.margin = grid, schema.margin
        self.requested_cell_size = longest_side(grid)
        self.key_count = 1
        self.layouts = 0  # rises when all may have changed rows. Nothing else moves those of `keeps_rows`
        self.is_repaired = bool(schema.dims) and not schema.static  # whether repair and relocation run
        for column in range(len(schema.columns)):
            self.require_bank(column, 0)
        self.reserve(clusters=1, cells=1)
        self.reset(self.requested_cell_size)

    def _describe(self, schema: Schema, bank_words: Block) -> None:
        super()._describe(schema, bank_words)
        self._widths, columns = [kind.dtype.itemsize for kind in schema.columns], self.table.columns
        columns.wide, columns.narrow_start = self._widths.count(8), len(self._widths) - self._widths.count(1)
        if schema.dims:
            columns.pos, columns.pos_offset = schema.columns_of("pos")[0], schema.offset_of("pos")
        if schema.boxes:
            columns.half, columns.half_offset = schema.columns_of("half")[0], schema.offset_of("half")

    def reform(self, schema: Schema, keeps_values: bool = True) -> None:
        is_same = self.schema.has_columns_of(schema)
        super().reform(schema, keeps_values)
        if not is_same:
            self.summaries.drop_agreements()
            self.movers.restride(schema.record.itemsize)

    # Settings

    def tune(self, grid: Grid, margin: float | None) -> None:
        """Apply the settings that need no entity to move."""
        if grid is not self.grid:
            self._reserve_extras(grid, self.table.cluster_pool.capacity)
        self.grid, self.margin, self.table.tuning = grid, margin, _tuning_of(grid, bool(self.schema.dims))
        self.table.tuning.budget_ms = grid.budget_ms if self.is_repaired else 0
        self.table.tuning.margin = self.table.geometry.cell_size / 20 if margin is None else margin
        self.table.budget.widening, self.table.budget.throttled_ticks = 1.0, 0
        self.table.budget.measured_ns = grid.ns_per_entity

    def reset(self, cell_size: float, keep_index: bool = False) -> None:
        """Forget every entity and cell, and lay the grid out anew. It needs no memory."""
        table = self.table
        self.requested_cell_size, self.layouts = cell_size, self.layouts + 1
        table.geometry, self.key_count = lay_out(self.grid, cell_size, self.schema.boxes)
        for pool in (table.cluster_pool, table.spatial.cell_pool, table.spatial.node_pool):
            pool.top, pool.used, pool.free = 0, 0, NONE
        table.population = table.spatial.queued = table.spatial.promoted = 0
        table.changes += 1
        self.summaries.forget()
        self.cell_map.empty(self.key_count)
        if not keep_index:
            self.index.empty()
        self.tune(self.grid, self.margin)

    # Memory

    def require_spare_banks(self, clusters: int) -> int:
        """Give each column a bank 1 for a new layout of so many clusters, and return the capacity that it has."""
        capacity = min(2 * clusters + 64, self.table.cluster_pool.capacity)
        for column in range(len(self._columns)):
            self._add_banks(column, 1)
            self._resize_column(column, capacity, Block.grow)
        return capacity

    def drop_banks_above(self, column: int, bank: int) -> None:
        if not bank and len(self._columns[column]) > 1:
            self.summaries.forget()
        super().drop_banks_above(column, bank)

    def limit_clusters(self, capacity: int) -> None:
        """Give back the memory of the clusters from this number on, none of which is in use."""
        self.table.cluster_pool.capacity = capacity
        self._resize_clusters(capacity, Block.shrink)

    def fit(self) -> None:
        """After a large spawn, give back most of the room to grow."""
        pool = self.table.cluster_pool
        self.limit_clusters(min(pool.top + pool.top // 64 + 8, pool.capacity))

    def _grow(self, name: str, size: int, grow: Callable[[Block, int], None] = Block.grow) -> None:
        grow(self._blocks[name], size)
        setattr(self.table.spatial if name in _SPATIAL_ARRAYS else self.table, name, self._blocks[name].address)

    def _reserve_extras(self, grid: Grid, clusters: int) -> None:
        for name, size in _extra_bytes(grid, clusters).items():
            self._grow(name, size)

    def bytes_per_cluster(self) -> int:
        return SLOTS * sum(map(operator.mul, self._widths, map(len, self._columns))) + 160

    def _reserve_clusters(self, wanted: int) -> None:
        if wanted > MAX_CLUSTERS:
            raise CapacityError(
                f"{self.schema.name} needs {wanted:,} clusters, and an archetype can have {MAX_CLUSTERS:,}. "
                "Use fewer entities, or a larger cell_size."
            )
        pool, capacity = self.table.cluster_pool, min(_grown(wanted), MAX_CLUSTERS)
        purpose = f"{wanted:,} clusters of {self.schema.name}"
        require_memory((capacity - pool.capacity) * self.bytes_per_cluster(), purpose)
        self._resize_clusters(capacity, Block.grow)
        self._reserve_extras(self.grid, capacity)
        pool.capacity, self._peak_capacity = capacity, max(capacity, self._peak_capacity)

    def _resize_clusters(self, capacity: int, resize: Callable[[Block, int], None]) -> None:
        for column in range(len(self._columns)):
            self._resize_column(column, capacity, resize)
        for name, size in _BYTES_PER_CLUSTER.items():
            resize(self._blocks[name], (capacity + 64) * size)  # kernels read up to 64 at a time
            setattr(self.table, name, self._blocks[name].address)
        self.summaries.resize(capacity, resize)

    def expect(self, clusters: int, with_spare_banks: bool) -> None:
        """Have the pages that so many clusters will need committed over the next ticks."""
        table, capacity = self.table, max(_grown(clusters), self.table.cluster_pool.capacity)
        for column in range(len(self._columns) if with_spare_banks else 0):
            self._add_banks(column, 1)
        self._resize_clusters(capacity, Block.expect)
        cells = _grown(table.spatial.cell_pool.used * clusters // max(table.cluster_pool.used, 1))
        for name, size in (_extra_bytes(self.grid, capacity) | _cell_bytes(cells)).items():
            self._grow(name, size, Block.expect)
        self.cell_map.expect(cells, self.key_count)

    @property
    def is_oversized(self) -> bool:
        """Whether the peak capacity is over three times the need. A new layout leaves the index and logs at peak."""
        return self._peak_capacity > 3 * self.table.cluster_pool.top + 64

    def shrink(self) -> None:
        """Give back the memory that the present clusters, cells and entities do not need. No entity moves."""
        table, cells = self.table, self.table.spatial.cell_pool
        capacity = min(_grown(table.cluster_pool.top), table.cluster_pool.capacity)
        cells.capacity = min(_grown(cells.top), cells.capacity)
        self.limit_clusters(capacity)
        self._peak_capacity = capacity
        for name, size in (_extra_bytes(self.grid, capacity) | _cell_bytes(cells.capacity)).items():
            self._blocks[name].shrink(size)
        self.movers.shrink(_grown(table.population // 4 + 1024))
        self.roster.shrink(_grown(table.roster.count))
        self.cell_map.shrink(cells.capacity, self.key_count)
        self.index.shrink(table.population)

    def reserve(self, clusters: int = 0, cells: int = 0, entities: int = 0) -> None:
        """Make room for these totals. A failure leaves the table whole."""
        table = self.table
        if clusters > table.cluster_pool.capacity:
            self._reserve_clusters(clusters)
        if cells > table.spatial.cell_pool.capacity:
            capacity = _grown(cells)
            for name, size in _cell_bytes(capacity).items():
                self._grow(name, size)
            self.cell_map.reserve(capacity, self.key_count)
            table.spatial.cell_pool.capacity = capacity
        if table.index.capacity:
            self.index.reserve(entities)
        # More crossings than this make the log grow and the tick run again, once.
        if table.dims and not self.schema.static and entities // 8 + min(entities, 1024) > table.movers.capacity:
            self.movers.reserve(_grown(entities // 8 + min(entities, 1024)))
        listed = table.roster.count + entities - table.population
        if 0 < table.roster.capacity < listed:
            self.roster.reserve(_grown(listed))

    # Views

    @property
    def clusters(self) -> NDArray[Any]:
        return array_at(self.table.clusters, CLUSTER, self.table.cluster_pool.top)

    @property
    def cells(self) -> NDArray[Any]:
        return array_at(self.table.spatial.cells, CELL, self.table.spatial.cell_pool.top)

    def live_rows(self) -> NDArray[np.int64]:
        masks = np.ascontiguousarray(self.clusters["live"], "<i8")
        return np.flatnonzero(np.unpackbits(masks.view(np.uint8), bitorder="little").view(bool))

    def rows_by_id(self) -> NDArray[np.int64]:
        rows: Any = np.empty(SLOTS * self.table.cluster_pool.top + 1, np.int64)
        places: Any = np.empty(4 * self.table.population, np.int32)
        if (count := list_by_id(self.table, places, len(places), rows)) != NONE:
            return rows[:count]
        rows = self.live_rows()
        return rows[np.argsort(self.column(0)[rows])]

    def gather(self, name: str, rows: NDArray[np.int64]) -> NDArray[Any]:
        kind, first = self.schema.stored_by_name[name].type, self.schema.columns_of(name)[0]
        if kind.width == 1:
            return kind.from_columns([self.column(first).take(rows)])
        arrays: Any = (
            self.banks[0, first:],
            np.ascontiguousarray(rows, np.int64),
            np.empty((len(rows), *kind.shape), kind.dtype),
        )
        gather_rows(WORDS[kind.dtype.itemsize], arrays[0], kind.width, arrays[1], len(rows), arrays[2])
        return arrays[2]

    def scatter(self, name: str, rows: NDArray[np.int64], values: NDArray[Any]) -> None:
        """The inverse of `gather`."""
        kind, first = self.schema.stored_by_name[name].type, self.schema.columns_of(name)[0]
        arrays: Any = (
            self.banks[0, first:],
            np.ascontiguousarray(rows, np.int64),
            np.ascontiguousarray(values, kind.dtype),
        )
        self.edits += 1
        scatter_rows(WORDS[kind.dtype.itemsize], arrays[0], kind.width, arrays[1], len(rows), arrays[2])
        self.summaries.forget(rows >> 6 if len(rows) < self.table.cluster_pool.top else slice(None))

    def places(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """The positions of some rows as `World.read` gives them. Only with an origin are they in float64."""
        places = self.on_map(self.gather("pos", rows))
        return places + self.gather(REMAINDER, rows) if self.schema.has_remainder and self.grid.origin else places

    def on_map(self, places: NDArray[Any]) -> NDArray[Any]:
        """Positions as Python and files have them: with an origin, plus that, in float64."""
        return places if self.grid.origin is None else places + np.array(self.grid.origin, np.float64)

    def from_map(self, places: NDArray[Any]) -> NDArray[Any]:
        return places if self.grid.origin is None else places.astype(np.float64) - self.grid.origin

    def records(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        records = np.zeros(len(rows), self.schema.record)
        for name in self.schema.stored_by_name:
            records[name] = self.gather(name, rows)
        return records

    def keep_index(self) -> None:
        if not self.table.index.capacity:
            self.index.reserve(self.table.population)
            self.fill_index()

    def fill_index(self) -> None:
        if self.table.index.capacity:
            rows = self.live_rows()
            self.index.put(self.column(0)[rows], rows)

    def keep_roster(self) -> None:
        self.keep_index()
        if not self.table.roster.capacity:
            self.roster.reserve(_grown(self.table.population))
            self.enrol(self.column(0)[self.rows_by_id()])
            self.table.row_order.is_checked = 0

    def enrol(self, ids: NDArray[np.int64]) -> None:
        roster = self.table.roster
        if roster.capacity:
            array_at(roster.data, np.int64, roster.count + len(ids))[roster.count :] = ids
            roster.count += len(ids)

    def release(self) -> None:
        super().release()
        for block in self._blocks.values():
            block.clear()
        self.summaries.release()
        self.index.drop()
        self.cell_map.drop()

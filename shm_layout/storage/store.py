"""The coordinator's owner of one archetype's memory: it allocates and grows the blocks that a `Table` points to."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import CapacityError
from ..hashmap import lookup_all, put_all
from ..spatial.cells import Shape, lay_out
from ..spatial.rtree import nodes_for
from ..spatial.settings import PLACEMENTS, Grid, sides, wrapped_axes
from ..structs import BANKS, NONE, SLOTS, Cell, Cluster, ClusterLinks, Log, Map, Node, Pair, SurveyResult, Table, Tuning
from .arena import Arena, Block, array_at, require_memory
from .clusters import list_by_id
from .schema import Schema

MAX_CLUSTERS = 2**31 // SLOTS - 1
SCRATCH_BYTES_PER_SLOT = 26
_CLUSTER_ARRAYS = ("clusters", "links", "surveys", "marks", "synced", "scratch")
_SPATIAL_ARRAYS = ("cells", "nodes", "queue")
CLUSTER, CELL, PAIR = (np.dtype(kind) for kind in (Cluster, Cell, Pair))


def _grown(wanted: int) -> int:
    return wanted + wanted // 8 + 8


class SharedLog:
    """The memory behind a `Log`."""

    def __init__(self, arena: Arena, log: Log, stride: int) -> None:
        self.log, self._block = log, arena.block()
        log.stride = stride

    def reserve(self, entries: int) -> None:
        if entries > self.log.capacity:
            self._block.grow(entries * self.log.stride)
            self.log.data, self.log.capacity = self._block.address, entries

    def release(self) -> None:
        self._block.clear()

    @property
    def is_overfull(self) -> bool:
        return self.log.count > self.log.capacity

    def make_room(self) -> None:
        if self.is_overfull:
            self.reserve(self.log.count * 3 // 2 + 64)


class SharedMap:
    """The memory behind a `Map`, which it keeps at most half full."""

    def __init__(self, arena: Arena, table: Map) -> None:
        self.map, self._blocks = table, [arena.block(), arena.block()]

    def reserve(self, count: int, key_limit: float = math.inf) -> None:
        capacity = 1 << (2 * max(count, 8) - 1).bit_length()
        if capacity < key_limit <= 4 * capacity:
            capacity = 1 << (int(key_limit) - 1).bit_length()
        if capacity <= self.map.capacity:
            return
        old, new = self._blocks
        new.grow(capacity * PAIR.itemsize)
        entries = old.array(PAIR, self.map.capacity)
        entries = entries[entries["key"] != 0]
        self.map.entries, self.map.capacity = new.address, capacity
        self.map.shift, self.map.direct = 65 - capacity.bit_length(), key_limit <= capacity
        self.put(entries["key"] - 1, entries["value"])
        old.clear()
        self._blocks.reverse()

    def empty(self, key_limit: float = math.inf) -> None:
        self._blocks[0].array(PAIR, self.map.capacity)[:] = 0
        self.map.direct = key_limit <= self.map.capacity

    def drop(self) -> None:
        self._blocks[0].clear()
        self.map.capacity = 0

    def put(self, keys: Any, values: Any) -> None:
        if len(keys):
            pairs: Any = [np.ascontiguousarray(side, np.int64) for side in (keys, values)]
            put_all(self.map, pairs[0], pairs[1], len(keys))

    def get(self, keys: Any) -> NDArray[np.int64]:
        wanted: Any = np.ascontiguousarray(keys, np.int64)
        values: Any = np.empty(len(wanted), np.int64)
        lookup_all(self.map, wanted, values, len(wanted))
        return values


class Store:
    def __init__(self, arena: Arena, schema: Schema, grid: Grid, number: int) -> None:
        self.arena, self.schema = arena, schema
        self.shape = Shape(wrapped_axes(grid) if schema.dims else (), schema.boxes)
        self.table = table = arena.new(Table)
        widths = [kind.dtype.itemsize for kind in schema.columns]
        table.number, table.dims, table.boxes, table.columns.count = number, schema.dims, schema.boxes, len(widths)
        table.columns.wide, table.columns.narrow_start = widths.count(8), len(widths) - widths.count(1)
        if schema.dims:
            table.columns.pos, table.columns.pos_offset = schema.columns_of("pos")[0], schema.offset_of("pos")
        if schema.boxes:
            table.columns.half, table.columns.half_offset = schema.columns_of("half")[0], schema.offset_of("half")
        table.columns.banks = arena.block(8 * BANKS * len(widths)).address
        table.columns.final_bank = arena.block(len(widths)).address
        self.banks = array_at(table.columns.banks, np.int64, BANKS * len(widths)).reshape(BANKS, -1)
        self.final_bank = array_at(table.columns.final_bank, np.uint8, len(widths))
        self._columns: list[list[Block]] = [[] for _ in widths]
        self._blocks = {name: arena.block() for name in (*_CLUSTER_ARRAYS, *_SPATIAL_ARRAYS)}
        self.cell_map, self.index = SharedMap(arena, table.spatial.cell_map), SharedMap(arena, table.index)
        self.movers = SharedLog(arena, table.movers, schema.record.itemsize)
        self.roster = SharedLog(arena, table.roster, 8)
        self.grid, self.margin = grid, schema.margin
        self.requested_cell_size = float(sides(grid).max())
        self.key_count = 1
        for column in range(len(widths)):
            self.require_bank(column, 0)
        self.reserve(clusters=1, cells=1)
        self.reset(self.requested_cell_size)

    # Settings

    def tune(self, grid: Grid, margin: float | None) -> None:
        """Apply the settings that need no entity to move."""
        self._reserve_extras(grid, self.table.cluster_pool.capacity)
        self.grid, self.margin = grid, margin
        tuning = self.table.tuning
        special = {
            "placement": PLACEMENTS.index(grid.placement) if self.schema.dims else 0,
            "tree_threshold": (grid.tree_threshold or 0) if self.schema.dims else 0,
            "budget_ms": grid.budget_ms if self.schema.dims and not self.schema.static else 0,
            "margin": self.table.geometry.cell_size / 20 if margin is None else margin,
        }
        for name, *_ in Tuning._fields_:
            setattr(tuning, name, special[name] if name in special else getattr(grid, name))
        self.table.budget.widening, self.table.budget.throttled_ticks = 1.0, 0
        self.table.budget.measured_ns = grid.ns_per_entity

    def reset(self, cell_size: float) -> None:
        """Forget every entity and cell, and lay the grid out anew. It needs no memory."""
        table = self.table
        self.requested_cell_size = cell_size
        table.geometry, self.key_count = lay_out(self.grid, cell_size, self.schema.boxes)
        for pool in (table.cluster_pool, table.spatial.cell_pool, table.spatial.node_pool):
            pool.top, pool.used, pool.free = 0, 0, NONE
        table.population = table.spatial.queued = table.spatial.promoted = 0
        table.changes += 1
        array_at(table.synced, np.int64, table.cluster_pool.capacity)[:] = 0
        self.cell_map.empty(self.key_count)
        self.index.empty()
        self.tune(self.grid, self.margin)

    # Memory

    def require_bank(self, column: int, bank: int) -> None:
        while len(self._columns[column]) <= bank:
            block = self.arena.block(self._column_bytes(column, self.table.cluster_pool.capacity))
            self.banks[len(self._columns[column]), column] = block.address
            self._columns[column].append(block)

    def _column_bytes(self, column: int, clusters: int) -> int:
        return max(clusters, 1) * SLOTS * self.schema.columns[column].dtype.itemsize

    def _grow(self, name: str, size: int) -> None:
        self._blocks[name].grow(size)
        setattr(self.table.spatial if name in _SPATIAL_ARRAYS else self.table, name, self._blocks[name].address)

    def _reserve_extras(self, grid: Grid, clusters: int) -> None:
        unit = min(grid.repair_unit_clusters or clusters, clusters)
        self._grow("scratch", max(unit * SLOTS * SCRATCH_BYTES_PER_SLOT, 16 * clusters))
        if grid.tree_threshold:
            self._grow("nodes", nodes_for(clusters) * ctypes.sizeof(Node))

    def bytes_per_cluster(self) -> int:
        return sum(self._column_bytes(column, 1) * len(blocks) for column, blocks in enumerate(self._columns)) + 160

    def _reserve_clusters(self, wanted: int) -> None:
        if wanted > MAX_CLUSTERS:
            raise CapacityError(
                f"{self.schema.name} needs {wanted:,} clusters, and an archetype can have {MAX_CLUSTERS:,}. "
                "Use fewer entities, or a larger cell_size."
            )
        pool, capacity = self.table.cluster_pool, min(_grown(wanted), MAX_CLUSTERS)
        purpose = f"{wanted:,} clusters of {self.schema.name}"
        require_memory((capacity - pool.capacity) * self.bytes_per_cluster(), purpose)
        for column, blocks in enumerate(self._columns):
            for block in blocks:
                holder = self.banks[:, column] == block.address
                block.grow(self._column_bytes(column, capacity))
                self.banks[holder, column] = block.address
        for name, kind in (("clusters", Cluster), ("links", ClusterLinks), ("surveys", SurveyResult)):
            self._grow(name, capacity * ctypes.sizeof(kind))
        self._grow("marks", capacity + 64)
        self._grow("synced", 8 * capacity)
        self._reserve_extras(self.grid, capacity)
        pool.capacity = capacity

    def reserve(self, clusters: int = 0, cells: int = 0, entities: int = 0) -> None:
        """Make room for these totals. A failure leaves the table whole."""
        table = self.table
        if clusters > table.cluster_pool.capacity:
            self._reserve_clusters(clusters)
        if cells > table.spatial.cell_pool.capacity:
            capacity = _grown(cells)
            self._grow("cells", capacity * CELL.itemsize)
            self._grow("queue", 2 * capacity * PAIR.itemsize)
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

    def column(self, column: int) -> NDArray[Any]:
        rows = self.table.cluster_pool.top * SLOTS
        return array_at(int(self.banks[0, column]), self.schema.columns[column].dtype, rows)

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
        return self.schema.by_name[name].type.from_columns([self.column(c)[rows] for c in self.schema.columns_of(name)])

    def records(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        records = np.zeros(len(rows), self.schema.record)
        for name in self.schema.by_name:
            records[name] = self.gather(name, rows)
        return records

    def keep_index(self) -> None:
        """From now on, keep the map from id to row."""
        if not self.table.index.capacity:
            self.index.reserve(self.table.population)
            rows = self.live_rows()
            self.index.put(self.column(0)[rows], rows)

    def keep_roster(self) -> None:
        """From now on, keep the list of ids that `sample` draws from."""
        self.keep_index()
        if not self.table.roster.capacity:
            self.roster.reserve(_grown(self.table.population))
            self.enrol(self.column(0)[self.rows_by_id()])

    def enrol(self, ids: NDArray[np.int64]) -> None:
        roster = self.table.roster
        if roster.capacity:
            array_at(roster.data, np.int64, roster.count + len(ids))[roster.count :] = ids
            roster.count += len(ids)

    def release(self) -> None:
        """Give back the memory of a store that is no longer part of the world."""
        for block in (*self._blocks.values(), *(block for blocks in self._columns for block in blocks)):
            block.clear()
        self.index.drop()
        self.cell_map.drop()

"""Columns in banks, under a `Table`: all that a system needs of what it runs over, reads, adds to or claims."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..spatial.cells import Shape
from ..spatial.settings import Grid, wrapped_axes
from ..structs import BANKS, SLOTS, Table
from .arena import Arena, Block, array_at, require_memory
from .converting import carried
from .interned import Interned
from .schema import Schema


def shape_of(schema: Schema, wrap: tuple[bool, ...]) -> Shape:
    return Shape(wrap if schema.dims else (), schema.boxes, schema.has_geometry, schema.is_hex)


class Rows:
    """A table's columns and their banks. `Store` holds entities in one; a raster's is dense, with every row alive."""

    rows_per_cluster = SLOTS  # a multiple of SLOTS
    is_growing = False  # turns may add to it in the middle of a tick, as far as its capacity
    interned: Interned  # its world's, which the registry gives it
    edits = 0  # rises when Python changes a value. A change of the structure raises the table's `changes`

    def __init__(self, arena: Arena, schema: Schema, grid: Grid, number: int, table: Table) -> None:
        self.arena, self.table, self.shape = arena, table, shape_of(schema, wrapped_axes(grid))
        table.number, table.dims, table.boxes = number, schema.dims, schema.boxes
        self._describe(schema, arena.block((8 * BANKS + 1) * len(schema.columns)))

    def _describe(self, schema: Schema, bank_words: Block) -> None:
        """Take a schema, whose columns have no memory yet."""
        table, count = self.table, len(schema.columns)
        self.schema, self._bank_words, table.columns.count = schema, bank_words, count
        table.columns.banks = self._bank_words.address
        table.columns.final_bank = self._bank_words.address + 8 * BANKS * count
        self.banks = array_at(table.columns.banks, np.int64, BANKS * count).reshape(BANKS, -1)
        self.final_bank = array_at(table.columns.final_bank, np.uint8, count)
        self._columns: list[list[Block]] = [[] for _ in range(count)]

    @property
    def row_count(self) -> int:
        """An exclusive upper bound of the rows in use."""
        return self.rows_per_cluster * self.table.cluster_pool.top

    @property
    def most_clusters(self) -> int:
        """How many may be in use before the running tick's fence."""
        return self.table.cluster_pool.capacity if self.is_growing else self.table.cluster_pool.top

    @property
    def most_rows(self) -> int:
        return self.rows_per_cluster * self.most_clusters

    @property
    def row_capacity(self) -> int:
        return self.rows_per_cluster * self.table.cluster_pool.capacity

    def column(self, column: int) -> NDArray[Any]:
        return array_at(int(self.banks[0, column]), self.schema.columns[column].dtype, self.row_count)

    def decoded(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        """A field's stored numbers, as `read` gives them."""
        kind = self.schema.by_name[name].type
        return kind.from_interned(self.interned.decode(values)) if kind.is_interned else values

    def rows_by_id(self) -> NDArray[np.int64]:
        raise NotImplementedError

    def gather(self, name: str, rows: NDArray[np.int64]) -> NDArray[Any]:
        raise NotImplementedError

    def scatter(self, name: str, rows: NDArray[np.int64], values: NDArray[Any]) -> None:
        raise NotImplementedError

    def reform(self, schema: Schema, keeps_values: bool = True) -> None:
        """Take another version of the schema, or raise and change nothing. A new field has its default."""
        old = self.schema
        if old.has_columns_of(schema):
            self.schema = schema
            return
        kept = {name for name, _ in {(f.name, f.type) for f in old.stored} & {(f.name, f.type) for f in schema.stored}}
        rows = self.rows_by_id() if keeps_values and old.stored_by_name.keys() - kept else np.zeros(0, np.int64)
        values = carried(
            lambda name: self.gather(name, rows),
            old.by_name,
            schema.fields,
            lambda at: self.label(self.id_at(int(rows[at]))),
        )
        rooms = self.rows_per_cluster * max(self.table.cluster_pool.capacity, 1)
        sizes = {
            at: rooms * schema.columns[at].dtype.itemsize for at, name in enumerate(schema.field_at) if name not in kept
        }
        require_memory(sum(sizes.values()), f"the new fields of {schema.name}")
        blocks, words = (
            {at: self.arena.block(size) for at, size in sizes.items()},
            self.arena.block((8 * BANKS + 1) * len(schema.columns)),
        )
        banks, columns = self.banks.copy(), self._columns
        self._describe(schema, words)
        for field in schema.stored:
            for number, at in enumerate(schema.columns_of(field.name)):
                if field.name in kept:
                    before = old.columns_of(field.name)[number]
                    self.banks[:, at], self._columns[at], columns[before] = banks[:, before], columns[before], []
                else:
                    self.banks[0, at], self._columns[at] = blocks[at].address, [blocks[at]]
                    self.column(at).fill(np.ravel(field.default)[number])
        for block in (block for unused in columns for block in unused):
            block.clear()
        for name, array in values.items():
            self.scatter(name, rows, array)
        self.edits += 1

    def id_at(self, row: int) -> int:
        """What the kernel of this name gives."""
        return self.table.first_key + row if self.table.is_dense else int(self.column(0)[row])

    def label(self, entity_id: int, noun: str = "") -> str:
        """What a message calls one row, such as "Boid 17", or with a noun "entity 17"."""
        return f"{noun or self.schema.name} {entity_id}"

    def keep_index(self) -> None:
        """From now on, keep the map from id to row."""

    def keep_roster(self) -> None:
        """From now on, keep the list of ids that `sample` draws from."""

    # Banks

    def require_bank(self, column: int, bank: int) -> None:
        self._add_banks(column, bank)
        self._resize_column(column, self.table.cluster_pool.capacity, Block.grow)

    def _add_banks(self, column: int, bank: int) -> None:
        while len(self._columns[column]) <= bank:
            block = self.arena.block(1)
            self.banks[len(self._columns[column]), column] = block.address
            self._columns[column].append(block)

    def _resize_column(self, column: int, clusters: int, resize: Callable[[Block, int], None]) -> None:
        for block in self._columns[column]:
            holder = self.banks[:, column] == block.address
            resize(block, self._column_bytes(column, clusters))
            self.banks[holder, column] = block.address

    def drop_banks_above(self, column: int, bank: int) -> None:
        blocks = self._columns[column]
        while len(blocks) > bank + 1:
            address, self.banks[len(blocks) - 1, column] = self.banks[len(blocks) - 1, column], 0
            blocks.pop([block.address for block in blocks].index(address)).clear()

    def _column_bytes(self, column: int, clusters: int) -> int:
        return max(clusters, 1) * self.rows_per_cluster * self.schema.columns[column].dtype.itemsize

    def release(self) -> None:
        """Give back the memory of a table that is no longer part of the world."""
        for blocks in self._columns:
            for block in blocks:
                block.clear()

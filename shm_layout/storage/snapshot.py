"""Copy and restore one archetype's columns and its layout of clusters and cells, for rollback and checkpoints."""

import ctypes
import operator
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Const, Ptr, kernel, u8
from tickfence.kernel.ops import view
from ..basics import set_bits
from ..spatial.settings import Grid
from ..structs import NONE, SLOTS, Cell, Cluster, ClusterExtra, Node, Pair, SpatialIndex, Table
from .arena import array_at
from .clusters import WORDS
from .store import Store

# Checkpoints hold these by name. When one changes its meaning, raise LAYOUT_VERSION: older files then have their
# entities filed afresh, as they do by themselves when a name or a type changes.
LAYOUT_VERSION = 1
NUMBERS = ["population", "queued", "promoted", "widening", "throttled_ticks", "measured_ns", "stamp", "strayed"]
NUMBERS += [f"{pool}_pool.{part}" for pool in ("cluster", "cell", "node") for part in ("top", "used", "free")]
OPTIONAL_NUMBERS = {"hold.ticks_left": 0, "hold.has_straddlers": 0}  # with the value that a file without one means
NUMBERS += OPTIONAL_NUMBERS
STRUCTS = {
    name: np.dtype(kind)
    for name, kind in {"clusters": Cluster, "links": ClusterExtra, "cells": Cell, "nodes": Node, "queue": Pair}.items()
}
_RENAMED = {"links": "extras"}  # a stored name, and the table's field

_PIECE_CLUSTERS = 1024  # a piece of a column stays in cache between its copy, its checksum and the file


@dataclass(frozen=True)
class Layout:
    """Which slots are live, and all that is built on them."""

    grid: Grid
    margin: float | None
    cell_size: float
    numbers: dict[str, Any]  # by the names in NUMBERS
    structs: dict[str, NDArray[Any]]
    roster: NDArray[np.int64] | None


def _path_of(name: str) -> str:
    """Where in a table the field of a stored name is."""
    head = name.partition(".")[0]
    return name if hasattr(Table, head) else f"spatial.{name}" if hasattr(SpatialIndex, head) else f"budget.{name}"


_PATHS = {name: _path_of(name).rpartition(".") for name in NUMBERS}
_HOLDERS = {
    name: operator.attrgetter(holder) if holder else lambda table: table for name, (holder, *_) in _PATHS.items()
}
_numbers_in = operator.attrgetter(*map(_path_of, NUMBERS))
_arrays_in = operator.attrgetter(*(_path_of(_RENAMED.get(name, name)) for name in STRUCTS))


def _structs(table: Table) -> dict[str, NDArray[Any]]:
    clusters = table.cluster_pool.top
    lengths = (clusters, clusters, table.spatial.cell_pool.top, table.spatial.node_pool.top, table.spatial.queued)
    return dict(zip(STRUCTS, map(array_at, _arrays_in(table), STRUCTS.values(), lengths), strict=True))


def layout_of(store: Store) -> Layout:
    """A store's layout, whose arrays are views of the store."""
    table = store.table
    numbers = dict(zip(NUMBERS, _numbers_in(table), strict=True))
    roster = array_at(table.roster.data, np.int64, table.roster.count) if table.roster.capacity else None
    return Layout(store.grid, store.margin, store.requested_cell_size, numbers, _structs(table), roster)


def _adopt(store: Store, layout: Layout) -> None:
    table, numbers = store.table, layout.numbers
    store.tune(layout.grid, layout.margin)
    store.reserve(numbers["cluster_pool.top"], numbers["cell_pool.top"])
    if layout.roster is not None:
        store.roster.reserve(len(layout.roster) + 1)
    store.reset(layout.cell_size)
    for name, value in numbers.items():
        setattr(_HOLDERS[name](table), _PATHS[name][2], value)
    for name, target in _structs(table).items():
        target.view(np.uint8)[:] = layout.structs[name].view(np.uint8)
    cells = store.cells
    occupied = np.flatnonzero(cells["key"] != NONE)
    store.cell_map.put(cells["key"][occupied], occupied)
    for level, count in enumerate(np.bincount(cells["coords"][occupied, 3])):
        table.geometry.cells_on[level] = count


def rebuild(store: Store, layout: Layout, fill_column: Callable[[int], object]) -> None:
    """Replace a store's contents. `fill_column` is called with each column's number once the slots are there."""
    table = store.table
    _adopt(store, layout)
    for column in range(table.columns.count):
        fill_column(column)
    sampled, indexed = table.roster.capacity, table.index.capacity
    if indexed or sampled:
        store.index.reserve(table.population)
        store.fill_index()
    if sampled:
        table.roster.count = 0
        store.roster.reserve(table.population + 1)
        store.enrol(store.column(0)[store.rows_by_id()] if layout.roster is None else layout.roster)


def take(store: Store) -> Callable[[], None]:
    """Copy a store, and return the function that puts it back as it is now."""
    layout = layout_of(store)
    structs = {name: np.frombuffer(array.tobytes(), array.dtype) for name, array in layout.structs.items()}
    roster = None if layout.roster is None else layout.roster.copy()
    kept = Layout(layout.grid, layout.margin, layout.cell_size, layout.numbers, structs, roster)
    columns = [store.column(column).tobytes() for column in range(store.table.columns.count)]

    def fill_column(column: int) -> None:
        ctypes.memmove(int(store.banks[0, column]), columns[column], len(columns[column]))

    return lambda: rebuild(store, kept, fill_column)


@kernel
def _copy_live(
    kind: Const[Any], inward: Const[bool], clusters: Ptr[Cluster], count: int, slots: Ptr[u8], packed: Ptr[u8]
) -> None:
    """Copy between the live slots of some clusters, in row order, and an array with no gaps."""
    index = 0
    for cluster in range(count):
        values = view(slots, kind) + SLOTS * cluster
        for slot in set_bits(clusters[cluster].live):
            if inward:
                values[slot] = view(packed, kind)[index]
            else:
                view(packed, kind)[index] = values[slot]
            index += 1


def _pieces(store: Store, column: int) -> Iterator[tuple[Any, Any, Any]]:
    """Some clusters, their slots, and a buffer with room for just their live values. The buffer is reused."""
    clusters, slots = store.clusters, store.column(column)
    buffer = np.empty(min(len(slots), _PIECE_CLUSTERS * SLOTS), slots.dtype)
    for first in range(0, len(clusters), _PIECE_CLUSTERS):
        some = clusters[first : first + _PIECE_CLUSTERS]
        yield some, slots[first * SLOTS :], buffer[: np.bitwise_count(some["live"].view(np.uint64)).sum()]


def packed_column(store: Store, column: int) -> Iterator[NDArray[Any]]:
    """The live slots' values in row order, a piece at a time. Each piece overwrites the last."""
    for clusters, slots, piece in _pieces(store, column):
        _copy_live(WORDS[piece.itemsize], False, clusters, len(clusters), slots, piece)
        yield piece


def unpack_column(store: Store, column: int, fill_piece: Callable[[NDArray[Any]], object]) -> None:
    """The inverse of `packed_column`. Writing to the segment's file spares zeroing and mapping each fresh page."""
    arena = store.arena
    staged: Any = np.zeros_like(store.column(column)[: _PIECE_CLUSTERS * SLOTS])
    for clusters, slots, piece in _pieces(store, column):
        fill_piece(piece)
        _copy_live(WORDS[piece.itemsize], True, clusters, len(clusters), staged, piece)
        whole = staged[: len(clusters) * SLOTS]
        if os.pwrite(arena.descriptor, whole.data, slots.ctypes.data - arena.base) < whole.nbytes:
            slots[: len(whole)] = whole

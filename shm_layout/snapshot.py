"""A copy of all that the future of one archetype depends on, layout included, and the way back to it."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arena import array_at
from .spatial.settings import Grid
from .store import Store
from .structs import NONE, Cell, Cluster, Link, Node, Pair

_NUMBERS = ("population", "queued", "promoted", "widening", "throttled_ticks", "measured_ns", "stamp", "strayed")
_POOLS = ("cluster_pool", "cell_pool", "node_pool")


@dataclass(frozen=True)
class Snapshot:
    grid: Grid
    margin: float | None
    cell_size: float
    numbers: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def _views(store: Store) -> dict[str, NDArray[Any]]:
    table = store.table
    lengths = {
        "clusters": ctypes.sizeof(Cluster) * table.cluster_pool.top,
        "links": ctypes.sizeof(Link) * table.cluster_pool.top,
        "cells": ctypes.sizeof(Cell) * table.cell_pool.top,
        "nodes": ctypes.sizeof(Node) * table.node_pool.top,
        "queue": ctypes.sizeof(Pair) * table.queued,
    }
    views = {name: array_at(getattr(table, name), np.uint8, length) for name, length in lengths.items()}
    views["roster"] = array_at(table.roster.data, np.int64, table.roster.count)
    return views | {f"column_{column}": store.column(column) for column in range(table.columns)}


def take(store: Store) -> Snapshot:
    table = store.table
    numbers = {name: getattr(table, name) for name in _NUMBERS}
    numbers |= {name: [getattr(getattr(table, name), part) for part in ("top", "used", "free")] for name in _POOLS}
    arrays = {name: view.copy() for name, view in _views(store).items()}
    return Snapshot(store.grid, store.margin, store.requested_cell_size, numbers, arrays)


def restore(store: Store, snapshot: Snapshot) -> None:
    table, numbers = store.table, snapshot.numbers
    store.tune(snapshot.grid, snapshot.margin)
    store.reserve(numbers["cluster_pool"][0], numbers["cell_pool"][0], numbers["population"])
    store.roster.reserve(len(snapshot.arrays["roster"]))
    store.reset(snapshot.cell_size)
    for name in _NUMBERS:
        setattr(table, name, numbers[name])
    for name in _POOLS:
        pool = getattr(table, name)
        pool.top, pool.used, pool.free = numbers[name]
    table.roster.count = len(snapshot.arrays["roster"])
    for name, view in _views(store).items():
        view[:] = snapshot.arrays[name]
    cells = store.cells
    occupied = np.flatnonzero(cells["key"] != NONE)
    store.cell_map.put(cells["key"][occupied], occupied)
    for level, count in enumerate(np.bincount(cells["coords"][occupied, 3])):
        table.geometry.cells_on[level] = count
    sampled, indexed = table.roster.capacity, table.index.capacity
    store.index.drop()
    if indexed or sampled:
        store.keep_index()
    if sampled and not table.roster.count:
        store.enrol(store.column(0)[store.rows_by_id()])

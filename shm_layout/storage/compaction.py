"""Put clusters and cells back in key order in memory.

Recycling scatters them, and then neighbours in the world are no longer near each other in the
cache. Only their numbers change: each cell lists the same clusters, with the same slots, in the
same order. Whether to do it is read from the layout alone, so a restored world decides alike.
"""

import numpy as np

from ..structs import NONE, SLOTS, ClusterLinks
from .arena import array_at
from .store import PAIR, Store

_FEWEST_CLUSTERS = 1024  # fewer fit the cache in any order
_SCATTERED = 0.1  # the share of clusters whose key is below the one's before them


def is_scattered(store: Store) -> bool:
    if store.table.cluster_pool.used < _FEWEST_CLUSTERS or store.table.spatial.promoted:
        return False
    owners = store.clusters["cell"]
    keys = store.cells["key"][owners[owners != NONE]]
    return bool(np.count_nonzero(keys[1:] < keys[:-1]) > _SCATTERED * len(keys))


def _renumbering(order: np.ndarray, count: int) -> np.ndarray:
    """The new number of each old one. NONE, as an index, reads the extra place at the end and stays NONE."""
    numbers = np.full(count + 1, NONE, np.int32)
    numbers[order] = np.arange(len(order))
    return numbers


def _reorder(array: np.ndarray, order: np.ndarray, scratch: np.ndarray) -> None:
    rows = array.view(np.uint8).reshape(len(array), -1)
    ordered = scratch.reshape(-1)[: len(order) * rows.shape[1]].reshape(len(order), -1)
    rows[: len(order)] = np.take(rows, order, axis=0, out=ordered, mode="clip")


def compact(store: Store) -> None:
    """For a table without trees. Its large arrays are made first, so running out of memory changes nothing."""
    table, clusters, cells = store.table, store.clusters, store.cells
    links = array_at(table.links, np.dtype(ClusterLinks), len(clusters))
    occupied, active = np.flatnonzero(cells["key"] != NONE), np.flatnonzero(clusters["cell"] != NONE)
    cell_order = occupied[np.argsort(cells["key"][occupied])]
    new_cell = _renumbering(cell_order, len(cells))
    order = active[np.argsort(new_cell[clusters["cell"][active]], kind="stable")]
    new_cluster = _renumbering(order, len(clusters))

    live = store.live_rows() if table.index.capacity else order[:0]
    ids, rows = store.column(0)[live], new_cluster[live // SLOTS] * np.int64(SLOTS) + live % SLOTS
    scratch = np.empty((len(order), 8 * SLOTS), np.uint8)

    for array in (*(store.column(column).reshape(-1, SLOTS) for column in range(table.columns.count)), clusters, links):
        _reorder(array, order, scratch)
    _reorder(cells, cell_order, scratch)
    del scratch  # the small arrays below take its place
    for pool, kept in ((table.cluster_pool, order), (table.spatial.cell_pool, cell_order)):
        pool.top, pool.free = len(kept), NONE

    clusters, cells, queue = store.clusters, store.cells, array_at(table.spatial.queue, PAIR, table.spatial.queued)
    for records, name in ((clusters, "next"), (links[: len(order)], "previous"), (cells, "first"), (cells, "open")):
        records[name] = new_cluster[records[name]]
    clusters["cell"], queue["value"] = new_cell[clusters["cell"]], new_cell[queue["value"]]
    store.cell_map.put(cells["key"], np.arange(len(cells)))
    store.index.put(ids, rows)
    array_at(table.synced, np.int64, table.cluster_pool.capacity)[:] = 0
    table.changes += 1

"""Lay an archetype out anew at the start of a tick: on cells of another size, or with its clusters renumbered.

Workers copy the entities into the spare bank (`workers/movement/repacking.py`). The coordinator only groups runs of
slots and rebuilds the cells and clusters, so its share follows the number of clusters, and not the bytes that move.

A *run* is the slots of one old cluster that go to one new cell. A *group* is the runs that are packed together.
"""

import contextlib
import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import CapacityError
from tickfence.kernel import kernel
from tickfence.kernel.ops import popcount
from tickfence.shm_layout.spatial.cells import lay_out, open_cell
from tickfence.shm_layout.storage.arena import Arena, array_at
from tickfence.shm_layout.storage.clusters import open_cluster
from tickfence.shm_layout.storage.growable import SharedLog
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import LOOSE, NONE, SLOTS, Table
from tickfence.workers.movement.repacking import Group, NewLayout, Run, find_runs, repack
from ..fence.edits import settle
from ..support.signals import uninterrupted
from . import cell_size

RunKernel = Callable[[Any, Store], None]  # has the workers take a kernel over an archetype's clusters
RUN, GROUP = np.dtype(Run), np.dtype(Group)

_FEWEST_CLUSTERS = 1024  # fewer fit the cache in any order
_SCATTERED = 0.1  # the share of clusters out of key order above which they are renumbered
_RUNS_PER_CLUSTER = 6  # a first guess
_KEEP_MEMORY_TICKS = 100


def disorder(store: Store, is_queried: bool = True) -> float:
    """A score that is above 1 if recycling has left the clusters out of key order, or most of their numbers unused."""
    pool = store.table.cluster_pool
    if pool.top > 4 * pool.used + _FEWEST_CLUSTERS // 16:
        return math.inf
    if pool.used < _FEWEST_CLUSTERS or store.table.spatial.promoted or not is_queried:
        return 0.0
    return count_descents(store.table) / (_SCATTERED * pool.used)


@kernel
def count_descents(table: Table) -> int:
    """Count the clusters whose cell's key is below that of the cluster before."""
    count, last = 0, 0
    for cluster in range(table.cluster_pool.top):
        if table.clusters[cluster].cell != NONE:
            key = table.spatial.cells[table.clusters[cluster].cell].key
            count, last = count + (key < last), key
    return count


@kernel
def adopt_layout(table: Table, layout: NewLayout) -> None:
    """Give an emptied table the cells and clusters that `repack` filled."""
    table.cluster_pool.wanted = layout.groups[layout.group_count].first_cluster
    for group in range(layout.group_count):
        index = open_cell(table, layout.groups[group].key)
        for number in range(layout.groups[group].first_cluster, layout.groups[group + 1].first_cluster):
            cluster = open_cluster(table, index)
            assert cluster == number
            header, result = table.clusters[cluster], table.surveys[cluster]
            header.lo, header.hi, header.pad, header.live = result.lo, result.hi, result.pad, result.arrived
            table.spatial.cells[index].entities += popcount(header.live)
            table.population += popcount(header.live)
            table.marks[cluster] |= LOOSE * (table.dims != 0)


class Rearranger:
    """The memory and steps of a new layout, for all archetypes. If a step fails, the archetype is as it was."""

    def __init__(self, arena: Arena) -> None:
        self.layout = arena.new(NewLayout)
        self._runs, self._order = SharedLog(arena, self.layout.runs, ctypes.sizeof(Run)), arena.block()
        self._groups = arena.block()
        self._size: float | None = None  # that the runs are for
        self._keys = self._starts = self._populations = np.zeros(0, np.int64)  # of the groups
        self._idle_since: float = math.inf  # a tick. It is -1 until the first review after a use

    def expect(self, clusters: int) -> None:
        """Make memory ready for a new cell size, for an archetype of so many clusters."""
        if clusters >= _FEWEST_CLUSTERS:
            self._idle_since = -1
            with uninterrupted(), contextlib.suppress(CapacityError):
                self._runs.expect(_RUNS_PER_CLUSTER * clusters)
                self._order.expect(8 * _RUNS_PER_CLUSTER * clusters)
                self._groups.expect(2 * clusters * GROUP.itemsize)

    def _sort_runs(self, joined: bool) -> None:
        """Order the runs by key, and make a group of each cell's if `joined`, or else of each one."""
        runs = array_at(self.layout.runs.data, RUN, self.layout.runs.count)
        order, keys = cell_size.key_order(runs["key"])
        self._idle_since = -1
        with uninterrupted():
            self._order.grow(order.nbytes)
        self._order.array(np.int64, len(order))[:] = order
        sizes = np.bitwise_count(runs["slots"].view(np.uint64))[order]
        self._starts = cell_size.run_starts(keys) if joined else np.arange(len(keys))
        self._keys, self._populations = keys[self._starts], np.add.reduceat(sizes, self._starts, dtype=np.int64)

    def populations_at(self, store: Store, size: float, on_workers: RunKernel) -> NDArray[np.int64]:
        """How many entities each occupied cell of this size would hold."""
        log, self._size = self.layout.runs, None
        self.layout.geometry = lay_out(store.grid, size, store.schema.boxes)[0]
        wanted = _RUNS_PER_CLUSTER * store.table.cluster_pool.used
        while True:
            with uninterrupted():
                self._runs.reserve(wanted)
            log.count = 0
            on_workers(find_runs, store)
            if (wanted := log.count) <= log.capacity:
                break
        self._sort_runs(joined=True)
        self._size = size
        return self._populations

    def resize(
        self, store: Store, size: float, on_workers: RunKernel, sorts: bool, on_switched: Callable[[], None]
    ) -> None:
        """Lay every entity out on cells of this size. `on_switched` runs within the switch, with Ctrl-C held back."""
        if self._size != size:
            self.populations_at(store, size, on_workers)
        self._switch(store, size, on_workers, sorts, on_switched)

    def renumber(self, store: Store, on_workers: RunKernel) -> None:
        """Put the clusters in the order of their cells' keys, with no gaps. Each keeps its entities and their order."""
        clusters = store.clusters
        active = np.flatnonzero(clusters["live"])
        with uninterrupted():
            self._runs.reserve(len(active) + 1)
        self.layout.runs.count = len(active)
        runs = array_at(self.layout.runs.data, RUN, len(active))
        runs["key"], runs["cluster"] = store.cells["key"][clusters["cell"][active]], active
        runs["slots"] = clusters["live"][active]
        self._sort_runs(joined=False)
        self._switch(store, store.requested_cell_size, on_workers, False, on_switched=lambda: None)

    def _switch(
        self, store: Store, size: float, on_workers: RunKernel, sorts: bool, on_switched: Callable[[], None]
    ) -> None:
        """Have workers repack the entities into bank 1, then swap the banks and rebuild the cells and clusters."""
        layout, count = self.layout, len(self._keys)
        ends = np.cumsum(-(-self._populations // SLOTS))
        with uninterrupted():
            self._groups.grow((count + 1) * GROUP.itemsize)
            store.reserve(int(ends.max(initial=0)), len(cell_size.run_starts(self._keys)) + 1)
            capacity = store.require_spare_banks(int(ends.max(initial=0)))
        groups = self._groups.array(GROUP, count + 1)
        groups["key"][:count], groups["first_cluster"][0], groups["first_cluster"][1:] = self._keys, 0, ends
        groups["first_run"][:count], groups["first_run"][count] = self._starts, layout.runs.count
        layout.order, layout.groups = self._order.address, self._groups.address
        layout.group_count, layout.sorts, self._size = count, sorts, None
        try:
            on_workers(repack, store)
        except BaseException:
            with uninterrupted():
                store.fill_index()
            raise
        with uninterrupted():
            store.banks[[0, 1]] = store.banks[[1, 0]]
            store.reset(size, keep_index=True)
            adopt_layout(store.table, layout)
            if capacity < store.table.cluster_pool.capacity:
                store.limit_clusters(capacity)
            settle(store.table)
            on_switched()

    def forget(self) -> None:
        """Forget the runs that were found, since entities may have moved."""
        self._size = None

    def age(self, tick: int) -> None:
        """At a review: give back memory that has been idle for long."""
        self._idle_since = tick if self._idle_since < 0 else self._idle_since
        if _KEEP_MEMORY_TICKS <= abs(tick - self._idle_since) < math.inf:
            self._idle_since = math.inf
            self._runs.release()
            self._order.clear()
            self._groups.clear()

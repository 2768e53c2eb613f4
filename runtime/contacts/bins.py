"""The coordinator's owner of one swept archetype's tiling. No result depends on it, so it is never saved."""

import ctypes

from tickfence.shm_layout.contacts.tiling import Body, Change, Sweeps, Tiling, lay_out_layers
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.storage.store import SharedLog, SharedMap, Store
from tickfence.shm_layout.structs import NONE
from ..signals import uninterrupted
from .rebin import edit_bins, undo_bins


def _ample(count: int) -> int:
    return count + count // 4 + 8


class Bins:
    def __init__(self, arena: Arena, store: Store) -> None:
        self.store, self._table = store, store.table
        self.tiling = tiling = arena.new(Tiling)
        tiling.table, tiling.is_static = ctypes.addressof(store.table), store.schema.static  # type: ignore[assignment]
        self._bins, self._index = SharedMap(arena, tiling.bins), SharedMap(arena, tiling.index)
        self._changes = SharedLog(arena, tiling.changes, ctypes.sizeof(Change))
        self._bodies, self._sweeps = arena.block(), arena.block()
        self._settings: tuple[float, float] | None = None
        self._key_count = self._clusters = 0
        self._swept_at = NONE  # the table's `changes`

    def begin(self) -> bool:
        """Make ready for a sweep, and say whether it has anything to do."""
        table, tiling = self._table, self.tiling
        tiling.changes.count = 0
        settings = table.geometry.cell_size, table.tuning.margin
        is_current = table.changes == self._swept_at and not table.has_marks and settings == self._settings
        tiling.is_current = is_current
        if is_current:
            return False
        if settings != self._settings:
            with uninterrupted():
                self._lay_out(settings)
        # At worst every body is new, and all those filed have yet to leave.
        changes = table.population + tiling.body_pool.used
        if changes > tiling.changes.capacity or table.cluster_pool.top > self._clusters:
            with uninterrupted():
                self._changes.reserve(_ample(max(changes, 2 * table.population)))
                self._sweeps.grow(table.cluster_pool.capacity * ctypes.sizeof(Sweeps))
                tiling.sweeps, self._clusters = self._sweeps.address, table.cluster_pool.capacity
        self._swept_at = table.changes
        return True

    def edit(self) -> None:
        """Make the changes that the sweep asked for."""
        bodies = self.tiling.body_pool.used + self.tiling.changes.count
        if bodies > self.tiling.body_pool.capacity:
            with uninterrupted():
                self._reserve(_ample(bodies))
        edit_bins(self.tiling)

    def _lay_out(self, settings: tuple[float, float]) -> None:
        tiling, pool = self.tiling, self.tiling.body_pool
        self._settings = None
        self._key_count = lay_out_layers(tiling, self._table.geometry, self._table.dims)
        self._bins.drop()
        self._index.drop()
        self._reserve(1)
        pool.top, pool.used, pool.free = 0, 0, NONE
        tiling.swept_clusters, self._settings = 0, settings

    def _reserve(self, bodies: int) -> None:
        tiling = self.tiling
        self._bodies.grow(bodies * ctypes.sizeof(Body))
        tiling.bodies = self._bodies.address
        self._bins.reserve(bodies, self._key_count)
        self._index.reserve(bodies)
        tiling.body_pool.capacity = bodies

    def commit(self) -> None:
        self.tiling.changes_made = 0

    def undo(self) -> None:
        undo_bins(self.tiling)
        self._swept_at = NONE

    def release(self) -> None:
        self._bins.drop()
        self._index.drop()
        self._changes.release()
        self._bodies.clear()
        self._sweeps.clear()

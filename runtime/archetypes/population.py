"""One archetype's entities as Python changes them between ticks. Each change reserves first, then cannot fail."""

import dataclasses
import functools
import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel.calling import address
from tickfence.shm_layout.spatial.cells import lay_out
from tickfence.shm_layout.spatial.settings import Grid, longest_side
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.storage.store import SCRATCH_BYTES_PER_SLOT, Store
from tickfence.shm_layout.structs import LOOSE, NONE, SLOTS, STALE, Log, Table
from ..fence.edits import admit_all, locate_all, reserve_arrivals, settle, vacate_rows
from ..fence.refit import demote_all_trees
from ..fence.reserve import cancel_reservation
from ..support.signals import uninterrupted
from . import cell_size
from .cell_size import TARGET_CROWD
from .memory import MemoryUpkeep
from .overlay_store import OverlayStore
from .rearranging import Rearranger, RunKernel, disorder
from .sizing import STRIKES, Sizing

Scratch = NDArray[np.uint8] | None

REVIEW_EVERY_TICKS = 8
RENUMBER_EVERY_TICKS = 4 * REVIEW_EVERY_TICKS
_NEARLY = 0.4  # of the way to a new layout, from where its memory is made ready
FEW_CLUSTERS = 16
_SIZES_TRIED = 5  # the present one among them
# A retune of these may need memory, and so may fail after it has changed another archetype.
ALLOCATING_SETTINGS = ("cell_size", "hysteresis_ratio", "tree_threshold", "repair_unit_clusters")
_TREE_SETTINGS = ("tree_threshold", "tree_tightness")
_REPAIR_SETTINGS = (
    "budget_ms",
    "ns_per_entity",
    "packing_slack",
    "repair_extent_ratio",
    "critical_extent_ratio",
    "repair_unit_clusters",
    "repair_queue_max",
)
_NO_ROWS = np.zeros(0, np.int64)


def _as_log(records: NDArray[Any]) -> Log:
    return Log(data=address(records), stride=records.itemsize, count=len(records))


def _scratch_for(clusters: int) -> Scratch:
    """Room to sort a cell of one cluster more than this."""
    return np.empty((clusters + 1) * SLOTS * SCRATCH_BYTES_PER_SLOT, np.uint8)


def _in_key_order(records: NDArray[Any]) -> NDArray[Any]:
    order, _ = cell_size.key_order(records["$key"])
    return records.view((np.void, records.itemsize)).take(order).view(records.dtype)


class Population:
    def __init__(self, store: Store) -> None:
        self.store, self.table, self.name = store, store.table, store.schema.name
        self.sizing = Sizing()
        self.upkeep = MemoryUpkeep(store)
        self.askers: list[tuple[Table, float]] = []  # of each search that its layout serves: who asks, and how often
        self.had_other_ids = False  # some came from a table with a column `id`, which links may still name
        self._ordered = NONE  # the table's `changes` when its order was last found good
        self._crowd = (NONE, 0.0)
        if store.schema.dims and store.grid.cell_size:
            store.reset(store.grid.cell_size)

    @property
    def sizing(self) -> Sizing:
        return self._sizing

    @sizing.setter
    def sizing(self, sizing: Sizing) -> None:
        """Adopt a sizing. Repair and relocation only serve queries, so an unqueried archetype goes without them."""
        store, self._sizing = self.store, sizing
        store.is_repaired = bool(store.schema.dims) and not (store.schema.static or sizing.unqueried)
        self.table.tuning.budget_ms = store.grid.budget_ms if store.is_repaired else 0

    @functools.cached_property
    def overlay(self) -> OverlayStore:
        return OverlayStore(self.store)

    def release(self) -> None:
        self.store.release()
        self._drop_overlay()

    def _drop_overlay(self) -> None:
        if overlay := vars(self).pop("overlay", None):
            overlay.release()

    def reform(self, schema: Schema, keeps_values: bool = True) -> None:
        is_same = self.store.schema.has_columns_of(schema)
        self.store.reform(schema, keeps_values)
        if not is_same:
            self.upkeep.last_banks = {}
            self._drop_overlay()

    @property
    def is_automatic(self) -> bool:
        return bool(self.store.schema.dims) and self.store.grid.cell_size is None

    def crowd(self) -> float:
        if self._crowd[0] != self.table.changes:
            self._crowd = self.table.changes, cell_size.crowd_of(self.store.cells["entities"])
        return self._crowd[1]

    def rows_of(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each id's row, or NONE if it is not here. It builds the id index if there is none."""
        self.keep_index()
        return self.store.index.get(ids)

    def keep_index(self) -> None:
        """Keep the id index up to date for the next few dozen ticks."""
        if not self.table.index.capacity:
            with uninterrupted():
                self.store.keep_index()
        self.upkeep.note_index_used()

    def purge_roster(self) -> None:
        """Drop the dead from the ids that `ctx.sample` draws from, which leaves the list as if it were made now."""
        if self.table.roster.count > self.table.population:
            ids = self.store.column(0)[self.store.rows_by_id()]
            self.table.roster.count = 0
            self.store.enrol(ids)

    # Changes

    def start_afresh(self, grid: Grid, margin: float | None) -> None:
        """Make the archetype as it would be if it were declared now, in a world with these settings."""
        store, schema = self.store, self.store.schema
        grid = dataclasses.replace(grid, cell_size=schema.cell_size) if schema.cell_size else grid
        store.tune(grid, margin if schema.margin is None else schema.margin)
        store.reset((schema.dims and grid.cell_size) or longest_side(grid))
        self.table.spatial.strayed, self.sizing, self.had_other_ids = 0, Sizing(), False
        self.table.hold.ticks_left = self.table.hold.has_straddlers = self.table.roster.count = 0

    def add(self, records: NDArray[Any]) -> None:
        """Add entities, whose records are checked and have their ids."""
        store, total = self.store, self.table.population + len(records)
        ids = records["id"].copy()
        store.reserve(entities=total)
        if self.is_automatic and (total >= 2 * self.sizing.population or not self.table.population):
            everyone = np.concatenate([store.records(store.live_rows()), records]) if self.table.population else records
            size = cell_size.derive(store.grid, everyone["pos"], refuse_coarse=True)
            self._lay_out(store.grid, everyone, size, sort=total > len(records) or self._sorts(total))
        else:
            locate_all(self.table, _as_log(records))
            self._commit(_NO_ROWS, *self._plan(records, self._sorts(len(records))))
        store.enrol(ids)

    def remove(self, rows: Any) -> None:
        vacate_rows(self.table, rows, len(rows))
        settle(self.table)

    def write(self, rows: NDArray[np.int64], values: dict[str, NDArray[Any]]) -> None:
        """Assign fields in some distinct rows, and move each entity that leaves its cell."""
        store = self.store
        if not values.keys() & {"pos", "half"}:
            for name, value in values.items():
                store.scatter(name, rows, value)
            return
        records = store.records(rows)
        for name, value in values.items():
            records[name] = value
        locate_all(self.table, _as_log(records))
        leaving = records["$cell"] != store.clusters["cell"][rows // SLOTS]

        arrivals, scratch = self._plan(records[leaving], self._sorts(int(leaving.sum())))
        for name in values:
            store.scatter(name, rows[~leaving], records[name][~leaving])
        self._marks[rows // SLOTS] |= STALE | LOOSE
        self._commit(rows[leaving], arrivals, scratch)

    @property
    def _marks(self) -> NDArray[np.uint8]:
        return array_at(self.table.marks, np.uint8, self.table.cluster_pool.top)

    def _sorts(self, count: int) -> bool:
        return bool(self.table.dims) and 0 < self.store.grid.spawn_sort_threshold <= count

    def _plan(self, records: NDArray[Any], sort: bool) -> tuple[NDArray[Any], Scratch]:
        """Reserve all that admitting located `records` needs. Return them in order, with the scratch for a sort."""
        table = self.table
        records = _in_key_order(records) if sort else records
        try:
            while not reserve_arrivals(table, _as_log(records)):
                self.store.reserve(table.cluster_pool.wanted, table.spatial.cell_pool.wanted)
            if not (sort and len(records)):
                return records, None
            cells = self.store.cells
            arriving = cells["incoming"] * (cells["stamp"] == table.spatial.stamp)
            return records, _scratch_for(int((cells["clusters"] + arriving // SLOTS).max()))
        except BaseException:
            cancel_reservation(table)
            raise

    def _commit(self, leaving_rows: Any, planned: NDArray[Any], scratch: Any) -> None:
        if len(leaving_rows):
            vacate_rows(self.table, leaving_rows, len(leaving_rows))
        admit_all(self.table, _as_log(planned), cast(Any, 0 if scratch is None else scratch))
        settle(self.table)

    # The grid

    def _lay_out(self, grid: Grid, records: NDArray[Any], size: float, sort: bool = True) -> None:
        """Replace the table's contents with `records`, on cells of this size. All that can fail comes first."""
        store = self.store
        trial = Table.from_buffer_copy(self.table)
        trial.geometry, key_count = lay_out(grid, size, store.schema.boxes)
        trial.spatial.cell_map.direct = trial.spatial.strayed = 0
        locate_all(trial, _as_log(records))
        records["$cell"] = NONE
        records = _in_key_order(records) if sort else records
        populations = cell_size.populations_of(records["$key"], key_count) if len(records) else _NO_ROWS
        clusters = -(-populations // SLOTS)
        scratch = _scratch_for(int(clusters.max(initial=0))) if sort else None
        spare = np.minimum(populations, grid.max_open_clusters).sum() if grid.placement == "growth_cap" else 0
        store.reserve(int(clusters.sum() + spare), len(populations) + 1)
        store.tune(grid, store.margin)
        store.reset(size)
        self.table.spatial.strayed = trial.spatial.strayed
        self._commit(_NO_ROWS, self._plan(records, sort=False)[0], scratch)
        self.sizing = Sizing(len(records), self.crowd())

    def retune(self, grid: Grid, margin: float | None) -> None:
        store, old, old_margin = self.store, self.store.grid, self.store.margin

        def changes(*names: str) -> bool:
            return any(getattr(grid, name) != getattr(old, name) for name in names)

        if store.schema.dims and changes("cell_size", "hysteresis_ratio"):
            records, size = store.records(store.live_rows()), store.requested_cell_size
            if changes("cell_size"):
                size = grid.cell_size or cell_size.derive(grid, records["pos"])
            self._lay_out(grid, records, size)
        store.tune(grid, margin)
        if changes(*_TREE_SETTINGS) or margin != old_margin:
            demote_all_trees(self.table)
        if changes(*_REPAIR_SETTINGS):
            self._marks[store.clusters["live"] != 0] |= LOOSE
        settle(self.table)

    # Around a tick

    def review(self, rearranger: Rearranger) -> None:
        """Judge the cell size. It moves nothing, so it cannot fail a tick that stands."""
        table = self.table
        if self.is_automatic and table.population:
            queries = sum(asker.population * rate for asker, rate in self.askers)
            queries += self._sizing.asked / (8 * REVIEW_EVERY_TICKS)
            self._sizing.asked = self._sizing.asked * 7 // 8
            queries += table.population * self.store.schema.swept  # the contacts' bins follow the cells
            self._sizing.review(table.population, self.crowd(), table.dims, table.counters.migrations, queries)
            self.sizing = self._sizing
            excess = self.crowd() / max(self._sizing.target, self._sizing.crowd)
            is_drifting = abs(math.log(excess)) > _NEARLY * math.log(cell_size.FAR)
            if self._sizing.strikes or (is_drifting and self._sizing.target == TARGET_CROWD):
                self.upkeep.expect_layout(int(table.cluster_pool.used * min(max(excess, 1), 2)))
                rearranger.expect(table.cluster_pool.used)

    @property
    def _is_thin(self) -> bool:
        """Whether to pack clusters that the fence may not merge, because three quarters of their slots are free."""
        table = self.table
        return bool(table.keeps_rows) and 0 < 4 * table.population < SLOTS * (table.cluster_pool.used - FEW_CLUSTERS)

    @property
    def _is_queried(self) -> bool:
        return bool(self.askers or self._sizing.asked)

    def needs_rearranging(self, tick: int) -> bool:
        if self._sizing.strikes >= STRIKES or self._is_thin or (self._sizing.unqueried and self._is_queried):
            return True
        if tick % RENUMBER_EVERY_TICKS or self._ordered == self.table.changes:
            return False
        if (scatter := disorder(self.store, not self._sizing.unqueried)) > _NEARLY:
            self.upkeep.expect_layout(self.table.cluster_pool.used)
        self._ordered = NONE if scatter > 1 else self.table.changes
        return self._ordered == NONE

    def rearrange(self, tick: int, rearranger: Rearranger, run: RunKernel) -> bool:
        """At the start of a tick: take a new cell size, or renumber the clusters. Say whether the size changed.

        Layout decides the order of float sums, so neither may be skipped for want of memory: the tick fails instead.
        Each is decided by what a checkpoint holds, and a second call finds nothing to do.
        """
        store, old = self.store, self._sizing
        if self._is_queried:
            old.expect_queries()
        self.sizing = old
        self.upkeep.expect_layout(0)
        rearranger.forget()

        def note_size() -> None:
            self.sizing = Sizing(self.table.population, self.crowd(), 0, old.target, old.unqueried, old.asked)

        if old.strikes >= STRIKES:
            if size := self._better_cell_size(rearranger, run):
                rearranger.resize(store, size, run, sorts=not old.unqueried, on_switched=note_size)
                return True
            note_size()
        if self._is_thin:
            rearranger.resize(store, store.requested_cell_size, run, sorts=False, on_switched=lambda: None)
        elif self.needs_rearranging(tick):
            rearranger.renumber(store, run)
        return False

    def _better_cell_size(self, rearranger: Rearranger, run: RunKernel) -> float | None:
        store, target, present = self.store, self._sizing.target, self.store.requested_cell_size
        if not (self.is_automatic and self.table.population):
            return None

        def populations_at(size: float) -> NDArray[Any]:
            if size == present:
                return store.cells["entities"][store.cells["key"] != NONE]
            return rearranger.populations_at(store, size, run)

        size = longest_side(store.grid)
        if self.table.population > 1.4 * target:
            size, _ = cell_size.search(store.grid, present, populations_at, target, _SIZES_TRIED)
        return size if abs(math.log(size / present)) > 0.1 else None

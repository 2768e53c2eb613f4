"""Swept contacts as a kind of state: the pairs that touched in the last tick.

Its phase runs after the last stage and before the fence commits, while both ends of each move are in the banks:
workers sweep, the coordinator edits the bins, and workers test the pairs. If the bins give too many pairs, the
coordinator builds a motion tree, and the workers search that.
"""

import ctypes
import functools
import math
import time
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError, ModelError, TickError
from tickfence.kernel.calling import code_of, preload
from tickfence.shm_layout.contacts.heap import chain_touches
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.spatial.settings import wrapped_axes
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import NONE
from tickfence.workers.contacts.impact import MOST_LAPS
from tickfence.workers.contacts.pairs import find_pairs, find_pairs_in_tree
from tickfence.workers.contacts.sweep import sweep
from tickfence.workers.program import Code
from ..archetypes.registry import MAX_ARCHETYPES, Registry
from ..core.engine import Engine
from ..plan.tick_plan import Phase, TickPlan
from ..processes.worker import Interruption
from ..state.archive import Archive
from ..state.kind import StateKind
from ..support.signals import uninterrupted
from ..tick.faults import UNDONE
from .advice import advice
from .bins import Bins, edit_bins, undo_bins
from .heaps import Heaps, listing, why_not_swept
from .motion_tree import MotionTree, build_tree
from .validate import validate

_PHASE = Phase("contacts", "while finding contacts", "Spread out swept bodies that overlap")


class Contacts(StateKind):
    """The swept contacts. They take no memory and compile nothing until the world has a swept archetype."""

    name = "contacts"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self.swept: list[Bins] = []
        self._elapsed_ns = 0
        self._is_resting = False  # `run_once` keeps the last tick's contacts, and its moves are jumps, as by `write`
        self._sweeping = self._searching_bins = self._searching_tree = range(0)
        self._last_task = NONE

    @functools.cached_property
    def heaps(self) -> Heaps:
        heaps = Heaps(self.registry.arena)
        self._tilings = self.registry.arena.block(8 * MAX_ARCHETYPES)
        heaps.contacts.tilings = self._tilings.address
        return heaps

    @functools.cached_property
    def _tree(self) -> MotionTree:
        return MotionTree(self.registry.arena, self.heaps.contacts)

    def address_for(self, me: Schema, other: Schema) -> int:
        """The address of the `ContactStore`, for a system that asks what `me` touched. Both must be swept."""
        if reason := why_not_swept(me, other):
            raise ModelError(reason)
        return ctypes.addressof(self.heaps.contacts)

    @property
    def is_unused(self) -> bool:
        return not self.swept

    def attach(self, plan: TickPlan) -> None:
        self._is_resting = not plan.is_tick
        if self._is_resting:
            return
        stores = [population.store for population in self.registry if population.store.schema.swept]
        known = {bins.store: bins for bins in self.swept}
        with uninterrupted():
            self.swept = [known.pop(store) if store in known else Bins(self.registry.arena, store) for store in stores]
            for bins in known.values():
                bins.release()
        if not stores:
            return
        preload(edit_bins, undo_bins, chain_touches, build_tree)
        shape, contacts = Shape(wrapped_axes(self.registry.grid)), self.heaps.contacts
        words = {bins.store: [ctypes.addressof(bins.tiling), ctypes.addressof(contacts)] for bins in self.swept}
        array_at(contacts.tilings, np.int64, len(words))[:] = [tiling for tiling, _ in words.values()]
        contacts.tiling_count = len(words)
        self._sweeping, self._searching_bins, self._searching_tree = (
            plan.add_stage(_PHASE, Code(code_of(kernel, shape)), words)
            for kernel in (sweep, find_pairs, find_pairs_in_tree)
        )
        self._last_task = len(plan.work) - 1

    def prepare(self, run_jobs: Callable[[range], None]) -> None:
        if not self.swept or self._is_resting:
            return
        began, heaps, tick = time.perf_counter_ns(), self.heaps, self.shared.tick
        contacts, stale = heaps.contacts, [bins for bins in self.swept if bins.begin(tick)]
        if stale:
            run_jobs(self._sweeping)
        for bins in stale:
            bins.edit()
        with uninterrupted():
            heaps.trim(tick + 1)
        bodies = self._bodies()
        contacts.budget = budget = self._tree.budget(bodies)
        needs_tree = bodies > 0 and not (budget and self._search(run_jobs, self._searching_bins, budget))
        if needs_tree:
            self._tree.build(bodies)
            self._search(run_jobs, self._searching_tree)
        elif not bodies:
            self._start_search()
        if contacts.runaways:
            raise self._runaway(tick)
        heaps.seal(tick + 1)
        self._tree.note(tick, bodies, contacts.pairs_tested if needs_tree else contacts.work, needs_tree)
        contacts.pairs_tested += budget * needs_tree  # where the bins stopped would depend on the workers' timing
        self._elapsed_ns = time.perf_counter_ns() - began

    def _bodies(self) -> int:
        return sum(bins.tiling.body_pool.used for bins in self.swept)

    def _start_search(self) -> None:
        contacts = self.heaps.contacts
        self.heaps.clear(self.shared.tick + 1)
        contacts.pairs_tested = contacts.work = contacts.runaways = contacts.stopped = 0

    def _search(self, run_jobs: Callable[[range], None], stage: range, budget: float = math.inf) -> bool:
        """Fill the next tick's heap, growing it as needed; or return False if that tests too many pairs."""
        heaps, tick = self.heaps, self.shared.tick + 1
        while True:
            self._start_search()
            run_jobs(stage)
            if heaps.contacts.stopped:
                raise Interruption(self._last_task)
            if heaps.contacts.work > budget:
                return False
            if not heaps.is_overfull(tick):
                return True
            with uninterrupted():
                heaps.make_room(tick)

    def _runaway(self, tick: int) -> TickError:
        touches = self.heaps.filled(tick + 1)
        first, second = (
            f"{bins.store.schema.name} {entity_id}"
            for entity_id in min(touches["ids"][touches["time"] > 1].tolist())
            for bins in self.swept
            if entity_id in bins.store.column(0)[bins.store.live_rows()]
        )
        return TickError(
            f"In tick {tick}, {first} or {second} went round the world more than {MOST_LAPS:,} times, too often to "
            f"tell whether they met. Limit its speed, or place it with `world.write`. {UNDONE}"
        )

    def commit(self) -> None:
        for bins in () if self._is_resting else self.swept:
            bins.commit()

    def undo(self) -> None:
        for bins in () if self._is_resting else self.swept:
            bins.undo()

    def phase_ns(self) -> dict[str, int]:
        return {_PHASE.name: self._elapsed_ns} if self.swept and not self._is_resting else {}

    def counters(self) -> dict[str, int]:
        if not self.swept:
            return {}
        return {
            "bin_changes": sum(bins.tiling.changes.count for bins in self.swept),
            "pairs_tested": self.heaps.contacts.pairs_tested,
            "contacts": self.heaps.count(self.shared.tick),
        }

    def advice(self) -> list[str]:
        if not self.swept:
            return []
        names = ", ".join(bins.store.schema.name for bins in self.swept if bins.tiling.body_pool.used)
        found = self.heaps.count(self.shared.tick)
        return [*advice(names, self._bodies(), found, self._tree.tested, self._tree.overruns > 1)]

    # From Python

    def state(self) -> dict[str, NDArray[Any]]:
        """The last tick's contacts in time order, which is all that the future depends on; `{}` for none."""
        if "heaps" not in vars(self) or not self.heaps.count(self.shared.tick):
            return {}
        return self.heaps.read(self.shared.tick, len(self.registry.grid.lo))

    def save(self, archive: Archive) -> None:
        archive.arrays |= {f"contacts/{name}": array for name, array in self.state().items()}

    def validate(self) -> None:
        validate([bins.tiling for bins in self.swept], self.state())

    def restore(self, archive: Archive) -> None:
        if "heaps" in vars(self):
            for tick in (0, 1):
                self.heaps.clear(tick)
        if arrays := {name: archive.array(f"contacts/{name}") for name in archive.names("contacts/")}:
            self.heaps.write(self.shared.tick, len(self.registry.grid.lo), arrays)

    def between(self, first: Store, second: Store) -> NDArray[Any]:
        """What `World.contacts` gives."""
        if reason := why_not_swept(first.schema, second.schema):
            raise ConfigError(reason)
        return listing(self.heaps.touches(self.shared.tick), *(self.registry[s.schema.name] for s in (first, second)))


def contacts_of(engine: Engine) -> Contacts:
    return cast(Contacts, engine.kinds[Contacts.name])

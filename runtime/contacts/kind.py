"""Swept contacts as a kind of state: the pairs that touched in the last tick.

Its phase runs after the last stage and before the fence commits, while both ends of each move are in the banks:
workers sweep, the coordinator edits the bins, and workers test the pairs.
"""

import ctypes
import functools
import time
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tickfence.compiler.access import Binding
from tickfence.compiler.schedule import Step
from tickfence.errors import ConfigError, ModelError, TickError
from tickfence.kernel.calling import code_of, preload
from tickfence.shm_layout.contacts.heap import chain_touches
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.spatial.settings import wrapped_axes
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import NONE
from tickfence.workers.contacts.impact import MOST_LAPS
from tickfence.workers.contacts.pairs import find_pairs
from tickfence.workers.contacts.sweep import sweep
from tickfence.workers.program import Code
from ..engine import Engine
from ..entities.registry import MAX_ARCHETYPES, Registry
from ..processes.pool import Interruption
from ..signals import uninterrupted
from ..state.archive import Archive
from ..state.kind import StateKind
from ..tick.faults import UNDONE
from ..tick.plan import Phase, TickPlan
from .bins import Bins, edit_bins, undo_bins
from .heaps import Heaps, listing, why_not_swept
from .validate import validate

_PHASE = Phase("contacts", "while finding contacts", "Spread out swept bodies that overlap")


class Contacts(StateKind):
    """It takes no memory and compiles nothing until the world has a swept archetype."""

    name = "contacts"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self.swept: list[Bins] = []
        self._elapsed_ns = 0
        self._stages: list[range] = []
        self._last_task = NONE

    @functools.cached_property
    def heaps(self) -> Heaps:
        heaps = Heaps(self.registry.arena)
        heaps.contacts.tilings = self.registry.arena.block(8 * MAX_ARCHETYPES).address
        return heaps

    def bind(self, own: Store, step: Step, binding: Binding) -> int:
        other = self.registry[binding[1]].store
        if reason := why_not_swept(own.schema, other.schema):
            raise ModelError(reason)
        return ctypes.addressof(self.heaps.contacts)

    def attach(self, plan: TickPlan) -> None:
        stores = [population.store for population in self.registry if population.store.schema.swept]
        known = {bins.store: bins for bins in self.swept}
        with uninterrupted():
            self.swept = [known.pop(store) if store in known else Bins(self.registry.arena, store) for store in stores]
            for bins in known.values():
                bins.release()
        if not stores:
            return
        preload(edit_bins, undo_bins, chain_touches)
        shape, contacts = Shape(wrapped_axes(self.registry.grid)), self.heaps.contacts
        words = {bins.store: [ctypes.addressof(bins.tiling), ctypes.addressof(contacts)] for bins in self.swept}
        array_at(contacts.tilings, np.int64, len(words))[:] = [tiling for tiling, _ in words.values()]
        contacts.tiling_count = len(words)
        self._stages = [plan.add_stage(_PHASE, Code(code_of(kernel, shape)), words) for kernel in (sweep, find_pairs)]
        self._last_task = len(plan.work) - 1

    def prepare(self, run_jobs: Callable[[range], None]) -> None:
        if not self.swept:
            return
        began, heaps, tick = time.perf_counter_ns(), self.heaps, self.shared.tick
        contacts, stale = heaps.contacts, [bins for bins in self.swept if bins.begin()]
        if stale:
            run_jobs(self._stages[0])
        for bins in stale:
            bins.edit()
        while True:
            heaps.clear(tick + 1)
            contacts.pairs_tested = contacts.runaways = contacts.stopped = 0
            run_jobs(self._stages[1])
            if contacts.stopped:
                raise Interruption(self._last_task)
            if not heaps.is_overfull(tick + 1):
                break
            with uninterrupted():
                heaps.make_room(tick + 1)
        if contacts.runaways:
            raise self._runaway(tick)
        heaps.seal(tick + 1)
        self._elapsed_ns = time.perf_counter_ns() - began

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
        for bins in self.swept:
            bins.commit()

    def undo(self) -> None:
        for bins in self.swept:
            bins.undo()

    def phase_ns(self) -> dict[str, int]:
        return {_PHASE.name: self._elapsed_ns} if self.swept else {}

    def counters(self) -> dict[str, int]:
        if not self.swept:
            return {}
        return {
            "bin_changes": sum(bins.tiling.changes.count for bins in self.swept),
            "pairs_tested": self.heaps.contacts.pairs_tested,
            "contacts": self.heaps.count(self.shared.tick),
        }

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

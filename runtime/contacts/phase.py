"""The `contacts` phase: workers sweep, the coordinator edits the bins, and workers test the pairs.

It runs after the last stage and before the fence commits, while both ends of each move are in the banks.
"""

import ctypes
import functools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import TickError
from tickfence.kernel.calling import code_of, preload
from tickfence.shm_layout.contacts.heap import chain_touches
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.spatial.settings import wrapped_axes
from tickfence.shm_layout.storage.arena import Arena, array_at
from tickfence.shm_layout.structs import NONE
from tickfence.workers.contacts.impact import MOST_LAPS
from tickfence.workers.contacts.pairs import find_pairs
from tickfence.workers.contacts.sweep import sweep
from tickfence.workers.program import Code
from ..entities.registry import MAX_ARCHETYPES, Registry
from ..processes.pool import Interruption
from ..signals import uninterrupted
from ..tick.faults import UNDONE
from ..tick.plan import TickPlan
from .bins import Bins
from .heaps import Heaps
from .rebin import edit_bins, undo_bins

# The other's id, the time, the point, the normal, and whether it began.
PlainContact = tuple[int, float, tuple[float, ...], tuple[float, ...], bool]


class Contacts:
    """It takes no memory and compiles nothing until the world has a swept archetype."""

    def __init__(self, arena: Arena, shared: SharedWorld, registry: Registry) -> None:
        self._arena, self._shared, self._registry = arena, shared, registry
        self.swept: list[Bins] = []
        self.elapsed_ns = 0
        self._stages: list[range] = []
        self._last_task = NONE
        self._by_entity: dict[int, list[PlainContact]] | None = None

    @functools.cached_property
    def heaps(self) -> Heaps:
        heaps = Heaps(self._arena)
        heaps.scene.tilings = self._arena.block(8 * MAX_ARCHETYPES).address
        return heaps

    def join(self, plan: TickPlan, set_program: Callable[[list[Code]], None]) -> None:
        """Follow the world's swept archetypes, and give a plan their tasks."""
        stores = [population.store for population in self._registry if population.store.schema.swept]
        known = {bins.store: bins for bins in self.swept}
        if plan.swept == stores == list(known):
            return
        shape = Shape(wrapped_axes(self._registry.grid))
        kernels = [Code(code_of(kernel, shape)) for kernel in (sweep, find_pairs)]
        preload(edit_bins, undo_bins, chain_touches)
        with uninterrupted():
            self.swept = [known.pop(store) if store in known else Bins(self._arena, store) for store in stores]
            for bins in known.values():
                bins.release()
            tilings = [ctypes.addressof(bins.tiling) for bins in self.swept]
            scene = self.heaps.scene
            array_at(scene.tilings, np.int64, len(tilings))[:] = tilings
            scene.tiling_count = len(tilings)
            self._stages = plan.add_contacts(stores, kernels, tilings, ctypes.addressof(scene))
            self._last_task = len(plan.work) - 1
            set_program(plan.codes)

    def run(self, run_stage: Callable[[range], None]) -> None:
        began, heaps, tick = time.perf_counter_ns(), self.heaps, self._shared.tick
        scene, stale = heaps.scene, [bins for bins in self.swept if bins.begin()]
        if stale:
            run_stage(self._stages[0])
        for bins in stale:
            bins.edit()
        while True:
            heaps.clear(tick + 1)
            scene.pairs_tested = scene.runaways = scene.stopped = 0
            run_stage(self._stages[1])
            if scene.stopped:
                raise Interruption(self._last_task)
            if not heaps.is_overfull(tick + 1):
                break
            with uninterrupted():
                heaps.make_room(tick + 1)
        if scene.runaways:
            raise self._runaway(tick)
        heaps.seal(tick + 1)
        self.elapsed_ns = time.perf_counter_ns() - began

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
        self._by_entity = None
        for bins in self.swept:
            bins.commit()

    def undo(self) -> None:
        for bins in self.swept:
            bins.undo()

    def counters(self) -> dict[str, int]:
        if not self.swept:
            return {}
        return {
            "bin_changes": sum(bins.tiling.changes.count for bins in self.swept),
            "pairs_tested": self.heaps.scene.pairs_tested,
            "contacts": self.heaps.count(self._shared.tick),
        }

    # From Python

    def state(self) -> dict[str, NDArray[Any]]:
        """The last tick's contacts in time order, which is all that the future depends on; `{}` for none."""
        if "heaps" not in vars(self) or not self.heaps.count(self._shared.tick):
            return {}
        return self.heaps.read(self._shared.tick, len(self._registry.grid.lo))

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Take on a `state`, once the world is at its tick."""
        self._by_entity = None
        if "heaps" in vars(self):
            for tick in (0, 1):
                self.heaps.clear(tick)
        if arrays:
            self.heaps.write(self._shared.tick, len(self._registry.grid.lo), arrays)

    def of(self, entity_id: int) -> list[PlainContact]:
        """One entity's contacts with every archetype, the dead included, earliest first and then by id."""
        if self._by_entity is None:
            found = defaultdict(list)
            for a, b, moment, point, normal, began in zip(*(v.tolist() for v in self.state().values()), strict=True):
                found[a].append((b, moment, tuple(point), tuple(0.0 - part for part in normal), began))
                found[b].append((a, moment, tuple(point), tuple(normal), began))
            self._by_entity = found
        return self._by_entity.get(entity_id, [])

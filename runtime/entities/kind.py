"""Entities as a kind of state. They come first among the kinds, since their fence is the point where a tick stands."""

import contextlib
import copy
import ctypes
import time
from collections.abc import Callable, Iterator
from typing import Any

from tickfence.errors import CapacityError
from tickfence.kernel.calling import direct
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage import snapshot
from ..fence.commit import APPLY, MIGRATE, PHASES, begin_tick, fence, undo_tick
from ..signals import uninterrupted
from ..state.archive import Archive
from ..state.kind import StateKind
from ..state.viewport import Layer, Viewport
from ..tick.plan import StageJobs, TickPlan
from . import drawing, stored
from .advice import Adviser
from .population import Population
from .registry import Registry
from .validate import validate


class Entities(StateKind):
    name = "entities"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self._phase_ns: Any = (ctypes.c_int64 * (len(PHASES) + 1))()  # the fence keeps its clock in the last
        self._addresses = ctypes.addressof(shared), ctypes.addressof(self._phase_ns)
        self._rearranging_ns = self._tick = 0
        self._advisers: list[Adviser] = []
        self._advised = 0  # the registry's revision that they are for
        self._savepoints: list[dict[Population, Any]] = []  # for each open one, the archetypes edited since

    @property
    def advisers(self) -> list[Adviser]:
        if self._advised != self.registry.revision:
            known = {adviser.population: adviser for adviser in self._advisers}
            self._advisers = [known.get(p) or Adviser(p, self.shared.tick) for p in self.registry]
            self._advised = self.registry.revision
        return self._advisers

    # Between ticks

    @contextlib.contextmanager
    def editing(self, *populations: Population) -> Iterator[None]:
        """Every change to an archetype outside a tick happens in this block, so that savepoints can copy it first."""
        for saved in self._savepoints:
            for population in set(populations) - saved.keys():
                saved[population] = snapshot.take(population.store), copy.copy(population.sizing)
        try:
            with uninterrupted():
                yield
        except MemoryError:
            raise CapacityError("There is not enough memory for this many entities. Use fewer, or free some.") from None

    @contextlib.contextmanager
    def savepoint(self) -> Iterator[Callable[[], None]]:
        """An archetype is copied only when it is first edited."""
        registry, saved = self.registry, dict[Population, Any]()
        before, known = (registry.grid, registry.margin, self.shared.next_id), len(registry)

        def roll_back() -> None:
            registry.grid, registry.margin, self.shared.next_id = before
            for population, (put_back, sizing) in saved.items():
                put_back()
                population.sizing = sizing
            registry.truncate(known)

        self._savepoints.append(saved)
        try:
            yield roll_back
        finally:
            self._savepoints.pop()

    def rearrange(self) -> None:
        """Before a tick: lay out again each archetype whose cell size or order of clusters is due."""
        if self._savepoints:  # a `setup` is stepping the world
            with self.editing(*self.registry):
                pass
        tick, self._rearranging_ns = self.shared.tick, 0
        for adviser in self.advisers:
            if adviser.population.needs_rearranging(tick):
                began = time.perf_counter_ns()
                with self.editing():
                    if adviser.population.rearrange(tick):
                        adviser.restart(tick)
                self._rearranging_ns += time.perf_counter_ns() - began

    def review(self) -> None:
        """After a tick: judge the cell sizes, and log any warning. Nothing moves."""
        tick = self.shared.tick
        for adviser in self._advisers:
            if adviser.population.is_due(tick):
                adviser.population.review()
                adviser.mark(tick)
            adviser.warn(tick)

    # The tick

    def attach(self, plan: TickPlan) -> None:
        self._plan, self._begin_tick, self._try_fence = plan, direct(begin_tick), direct(fence)

    def begin(self) -> None:
        self._tick = self.shared.tick
        self._begin_tick(*self._addresses)
        self._plan.begin()

    def merge(self, stage: StageJobs) -> bool:
        if [log for log in stage.logs if log.is_overfull]:
            with uninterrupted():
                for log in stage.logs:
                    log.make_room()
            return False
        if stage.effects:
            began = time.perf_counter_ns()
            for effects in stage.effects:
                effects.merge()
            self._phase_ns[APPLY] += time.perf_counter_ns() - began
        return True

    def commit(self) -> None:
        """Run the fence, which advances the tick. Unlike any later commit it may fail, before it changes anything."""
        if self.shared.tick == self._tick:
            self._plan.reserve_for_births()
            while not self._try_fence(*self._addresses) & 1:
                self._reserve()
        for effects in self._plan.effects:
            effects.commit()

    def _reserve(self) -> None:
        began = time.perf_counter_ns()
        with uninterrupted():
            for population in self.registry:
                table = population.table
                population.store.reserve(table.cluster_pool.wanted, table.spatial.cell_pool.wanted)
        self._phase_ns[APPLY] += time.perf_counter_ns() - began

    def undo(self) -> None:
        for effects in reversed(self._plan.effects):
            effects.undo()
        undo_tick(self.shared)

    def phase_ns(self) -> dict[str, int]:
        times = dict(zip(PHASES, self._phase_ns[:-1], strict=True))
        times[PHASES[MIGRATE]] += self._rearranging_ns
        return times

    # The whole state

    def save(self, archive: Archive) -> None:
        archive.manifest["archetypes"] = [stored.save(archive, population) for population in self.registry]

    def restore(self, archive: Archive) -> None:
        for entry in archive.manifest["archetypes"]:
            stored.restore(archive, self.registry, entry, self.shared.next_id)

    def digest(self, hasher: Any) -> None:
        for population in sorted(self.registry, key=lambda population: population.name):
            store = population.store
            if len(rows := store.rows_by_id()):
                hasher.update(f"{store.schema.identity}{len(rows)}".encode())
                for column in range(store.table.columns.count):
                    hasher.update(store.column(column)[rows].data)

    def validate(self) -> None:
        validate([population.store for population in self.registry], self.shared.next_id)

    def draw(self, viewport: Viewport) -> list[Layer]:
        return drawing.layers([p.store for p in self.registry if p.store.schema.dims], viewport)

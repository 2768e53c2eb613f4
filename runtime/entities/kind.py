"""Entities as a kind of state. They also run the systems' merges, and the fence."""

import contextlib
import copy
import ctypes
import functools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from tickfence.errors import CapacityError
from tickfence.kernel.calling import code_address, code_of, direct, preload
from tickfence.merges.merge import FEW, TryAgain
from tickfence.shm_layout.shared_world import SharedWorld, Task
from tickfence.shm_layout.storage import snapshot
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import NONE
from tickfence.workers.movement.migrants import place
from tickfence.workers.movement.repacking import find_runs, repack
from tickfence.workers.program import Code
from tickfence.workers.script import Action, is_above, is_set, native, word_of
from ..archetypes.population import Population
from ..archetypes.rearranging import Rearranger, adopt_layout, count_descents
from ..archetypes.registry import Registry
from ..archetypes.sizing import STRIKES
from ..fence.commit import APPLY, CLOCK, PHASES, PLACING, begin_tick, end_lap, fence, place_few, start_lap, undo_tick
from ..fence.edits import settle
from ..plan.tick_plan import Phase, StageJobs, TickPlan
from ..state import manifest
from ..state.archive import Archive
from ..state.kind import KindActions, StateKind
from ..support.signals import uninterrupted
from . import stored
from .advice import Adviser
from .cues import may_lack_room, may_need_layout, needs_review
from .layout_undo import FormerLayout
from .validate import validate

if TYPE_CHECKING:
    from ..state.viewport import Inspection, Layer, Panel, Viewport

_PHASES = {
    place: Phase("migration", "while placing migrants", "Use a larger cell_size"),
    find_runs: Phase("repacking", "while choosing a cell size", "Set a cell_size"),
    repack: Phase("repacking", "while laying entities out anew", "Set a cell_size"),
}
FEWEST_MIGRANTS_FOR_WORKERS = 1024  # fewer are placed in less time than the workers take to meet


@contextlib.contextmanager
def _as_capacity_error() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise CapacityError("There is not enough memory for this many entities. Use fewer, or free some.") from None


def _copy_of(population: Population) -> Callable[[], None]:
    """Copy an archetype, and return the function that puts it back as it is now."""
    rebuild, sizing = snapshot.take(population.store), copy.copy(population.sizing)
    had_other_ids, schema = population.had_other_ids, population.store.schema

    def put_back() -> None:
        if not population.store.schema.has_columns_of(schema):
            population.reform(schema, keeps_values=False)
        rebuild()
        population.sizing, population.had_other_ids = copy.copy(sizing), had_other_ids

    return put_back


def _grow_logs(stage: StageJobs) -> None:
    with uninterrupted():
        for log in stage.logs:
            log.make_room()
    raise TryAgain


class Entities(StateKind):
    name = "entities"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self._phase_ns: Any = (ctypes.c_int64 * (CLOCK + 1))()
        self._addresses = ctypes.addressof(shared), ctypes.addressof(self._phase_ns)
        self._must_look, self._has_former = ctypes.c_int64(), ctypes.c_int64()  # at layouts; in `_former_layouts`
        self._rearranged = NONE, 0, 0  # the last tick that began so, and the workers' and the coordinator's time
        self.rearranger = Rearranger(registry.arena)
        self.sampled: frozenset[str] = frozenset()  # the archetypes that the last tick's systems, due or not, draw from
        self._former_layouts: dict[Population, FormerLayout] = {}  # of those that the running tick has laid out anew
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
        """A block for changing archetypes outside a tick. Open savepoints copy them first."""
        with _as_capacity_error(), uninterrupted():
            for saved in self._savepoints:
                for population in set(populations) - saved.keys():
                    saved[population] = _copy_of(population)
            yield

    def prepare_sampling(self, names: Iterable[str]) -> None:
        """Purge the stale rosters of the archetypes that systems are about to draw from with `ctx.sample`.

        Draws depend on the dead ids in a roster. Those are part of the state only while every tick keeps the roster up.
        Any other roster is left over from `run_once` or from a removed system, and must draw as a new one would.
        """
        for name in names:
            if name not in self.sampled and name not in self.registry.kept:
                self.registry[name].purge_roster()

    @contextlib.contextmanager
    def savepoint(self) -> Iterator[Callable[[], None]]:
        """Give a function that takes back the block's changes. An archetype is copied only when it is first edited."""
        registry, saved = self.registry, dict[Population, Callable[[], None]]()
        before = registry.grid, registry.margin, self.shared.next_id, self.sampled
        known, kept = len(registry), len(registry.kept)

        def roll_back() -> None:
            registry.grid, registry.margin, self.shared.next_id, self.sampled = before
            for population in (population for population in registry if population in saved):
                saved[population]()
            registry.truncate(known)
            registry.truncate_kept(kept)

        self._savepoints.append(saved)
        try:
            yield roll_back
        finally:
            self._savepoints.pop()

    def start_afresh(self) -> None:
        self.shared.next_id, self.sampled = 1, frozenset()
        with self.editing(*self.registry):
            for adviser in self.advisers:
                adviser.population.start_afresh(self.registry.grid, self.registry.margin)
                adviser.restart(self.shared.tick)

    def snapshot(self) -> Callable[[], None]:
        """Give a function that puts all entities back. An archetype that is declared later must be empty by then."""
        registry, before = self.registry, (self.registry.grid, self.registry.margin, self.sampled)
        kept = {population: _copy_of(population) for population in registry}

        def put_back() -> None:
            registry.grid, registry.margin, self.sampled = before
            for adviser in self.advisers:
                if adviser.population in kept:
                    kept[adviser.population]()
                else:
                    adviser.population.start_afresh(registry.grid, registry.margin)
                adviser.restart(self.shared.tick)

        return put_back

    # The tick

    def attach(self, plan: TickPlan) -> None:
        self._plan = plan
        plan.add_merges()
        preload(adopt_layout, count_descents, settle)
        for kernel in _PHASES:
            plan.number_of(Code(code_of(kernel)))
        self._jobs: dict[tuple[Any, Store], range] = {}

    def before_ticks(self) -> None:
        if self._savepoints:  # a `setup` is stepping the world
            with self.editing(*self.registry):
                pass
        if any(population.needs_rearranging(self.shared.tick) for population in self.registry):
            self._must_look.value = 1
        for adviser in self.advisers:
            adviser.brief()

    def actions(self, run_jobs: Callable[[range], None]) -> KindActions:
        plan, times = self._plan, self._phase_ns
        merges = {merge: merge.actions(run_jobs) for merge in plan.merges}

        def merging(stage: StageJobs) -> list[Action]:
            grow = functools.partial(_grow_logs, stage)
            checks = [
                native(is_above, *(word_of(log.log, name) for name in ("count", "capacity")), then=grow)
                for log in stage.logs
            ]
            steps = [action for merge in stage.merges for action in merges[merge].merge]
            return [*checks, native(start_lap, times), *steps, native(end_lap, times, APPLY)] if steps else [*checks]

        looking = functools.partial(self.rearrange, run_jobs)
        return KindActions(
            [native(may_need_layout, self.shared, self._must_look, then=looking)],
            [
                native(begin_tick, self.shared, times),
                *plan.totals.starting(),
                *(a for m in merges.values() for a in m.begin),
            ],
            merging,
            [self._placing(store, run_jobs) for stage in plan.runs for store in stage.surveyed],
            [
                native(is_set, self._has_former, then=self._forget_layouts),
                *(action for merge in merges.values() for action in merge.commit),
            ],
        )

    def _jobs_for(self, kernel: Any, store: Store) -> range:
        """The jobs that take a kernel over an archetype. They are added to the plan when they are first needed."""
        if (kernel, store) not in self._jobs:
            bindings = {store: [ctypes.addressof(self.rearranger.layout)]}
            self._jobs[kernel, store] = self._plan.add_stage(_PHASES[kernel], Code(code_of(kernel)), bindings)
        return self._jobs[kernel, store]

    def rearrange(self, run_jobs: Callable[[range], None]) -> None:
        """Lay out anew each archetype whose cell size or order of clusters is due."""
        tick, began, spans = self.shared.tick, time.perf_counter_ns(), []

        def run(kernel: Any, store: Store) -> None:
            start = time.perf_counter_ns()
            run_jobs(self._jobs_for(kernel, store))
            spans.append(time.perf_counter_ns() - start)

        if due := [adviser for adviser in self.advisers if adviser.population.needs_rearranging(tick)]:
            direct(begin_tick)(*self._addresses)  # forget the faults of an earlier attempt
            with _as_capacity_error():
                for adviser in due:
                    if adviser.population not in self._former_layouts:
                        self._former_layouts[adviser.population] = FormerLayout(adviser.population)
                        self._has_former.value = 1
                    if adviser.population.rearrange(tick, self.rearranger, run):
                        adviser.restart(tick)
            self._rearranged = tick, sum(spans), time.perf_counter_ns() - began - sum(spans)
        self._must_look.value = 0
        for adviser in due:
            adviser.brief()

    def _placing(self, store: Store, run_jobs: Callable[[range], None]) -> Action:
        """Have migrants copied to their new cells. A few are placed here, by the same kernel."""

        def on_workers() -> None:
            run_jobs(self._jobs_for(place, store))
            end_lap(self._phase_ns, PLACING)

        task, entry = Task(table=ctypes.addressof(store.table)), code_address(direct(place))
        return native(place_few, task, entry, FEWEST_MIGRANTS_FOR_WORKERS, self._phase_ns, then=on_workers)

    def fencing(self) -> list[Action]:
        """Run the fence, which advances the tick. It may fail for want of memory, before it changes anything."""
        plan = self._plan
        births = [native(may_lack_room, self.shared, FEW, then=plan.reserve_for_births)] * bool(plan.spawning)
        return [
            *births,
            *plan.totals.noting(self.shared),
            native(fence, *self._addresses, then=self._fence_with_more, when=False),
        ]

    def _fence_with_more(self) -> None:
        self._reserve()
        while not direct(fence)(*self._addresses) & 1:
            self._reserve()

    def _forget_layouts(self) -> None:
        self._former_layouts.clear()
        self._has_former.value = 0

    def reviewing(self) -> list[Action]:
        """After a tick: judge the cell sizes, and log any warning. Nothing moves."""
        return [
            native(
                needs_review, self.shared, each.population.table, each.cues, then=functools.partial(self._review, each)
            )
            for each in self.advisers
        ]

    def _review(self, adviser: Adviser) -> None:
        tick, population = self.shared.tick, adviser.population
        if adviser.cues.sizing_is_due:
            population.review(self.rearranger)
            adviser.mark(tick)
            self._must_look.value |= population.sizing.strikes >= STRIKES
        if adviser.cues.upkeep_is_due:
            population.upkeep.review()
            self.rearranger.age(tick)
        adviser.warn(tick)
        adviser.brief()

    def _reserve(self) -> None:
        began = time.perf_counter_ns()
        with uninterrupted():
            for population in self.registry:
                table = population.table
                population.store.reserve(table.cluster_pool.wanted, table.spatial.cell_pool.wanted)
        self._phase_ns[APPLY] += time.perf_counter_ns() - began

    def undo(self) -> None:
        undo_tick(self.shared)  # first, as it puts back the migrants' values with their adds
        self._plan.undo_merges()

    def abandon(self) -> None:
        while self._former_layouts:
            self._former_layouts.popitem()[1].put_back()

    def phase_ns(self) -> dict[str, int]:
        _, repack_ns, rearrange_ns = self._rearranged if self._rearranged[0] == self.shared.attempted else (NONE, 0, 0)
        times = {"survey": self._phase_ns[PLACING], "repack": repack_ns, "rearrange": rearrange_ns}
        return times | dict(zip(PHASES, self._phase_ns[:PLACING], strict=True))

    def advice(self) -> list[str]:
        return [sentence for adviser in self.advisers for sentence in adviser.advice(self.shared.tick)]

    # The whole state

    def save(self, archive: Archive) -> None:
        archive.manifest["archetypes"] = [
            stored.save(archive, each, each.name in self.sampled) for each in self.registry
        ]
        archive.manifest["lineages"] = {
            name: manifest.lineage_entry(each) for name, each in self.registry.lineages.items()
        }

    def restore(self, archive: Archive) -> None:
        for entry in archive.manifest["archetypes"]:
            stored.restore(archive, self.registry, entry, self.shared.next_id)
        lineages = archive.manifest.get("lineages", {})
        self.registry.lineages = {name: manifest.lineage_from(entry) for name, entry in lineages.items()}
        self.sampled = frozenset(population.name for population in self.registry if population.table.roster.capacity)

    def digest(self, hasher: Any) -> None:
        for population in sorted(self.registry, key=lambda population: population.name):
            store = population.store
            if len(rows := store.rows_by_id()):
                hasher.update(f"{store.schema.digested}{len(rows)}".encode())
                for column in range(store.table.columns.count):
                    hasher.update(store.column(column)[rows].data)

    def schemas(self) -> list[Schema]:
        return [population.store.schema for population in self.registry]

    def reform(self, schema: Schema) -> None:
        with _as_capacity_error():
            self.registry[schema.name].reform(schema)

    def codes(self) -> list[NDArray[Any]]:
        stores = [population.store for population in self.registry]
        return [store.gather(field.name, store.live_rows()) for store in stores for field in store.schema.interned]

    def validate(self) -> None:
        validate([population.store for population in self.registry], self.shared.next_id)

    # Pictures, whose code is imported on first use

    def draw(self, viewport: "Viewport") -> list["Layer"]:
        """A layer for each archetype. Links and shapes are entities too, but their own kinds draw them."""
        from . import drawing

        stores = [population.store for population in self.registry if not population.store.schema.ends]
        dots = [store for store in stores if viewport.diagram is not None or not store.schema.has_geometry]
        seen = [store for store in stores if store.table.dims or viewport.diagram is not None]
        return drawing.layers(dots, viewport, seen[0] if len(seen) == 1 and not self.registry.kept else None)

    def panels(self, subject: int) -> list["Panel"]:
        from . import drawing

        return [drawing.block(p.store) for p in self.registry if not (p.table.dims or p.table.keeps_rows)]

    def inspect(self, layer: str, key: tuple[int, ...], viewport: "Viewport") -> "Inspection | None":
        from . import drawing

        store = next((population.store for population in self.registry if population.name == layer), None)
        return drawing.inspect(store, key[0], viewport) if store else None

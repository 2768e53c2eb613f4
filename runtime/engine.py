"""The core of a world, and the interface that every feature stands on.

A feature may use any name here that has no underscore. It joins a running world as a `Driver`, through `Listeners`,
as a `Backend` or as a `StateKind`, so the core imports none of them.
"""

import contextlib
import dataclasses
import os
import time
import weakref
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tickfence.compiler.schedule import CompiledSystem
from tickfence.errors import CapacityError, ConfigError, TickError
from tickfence.model.loader import Module, failure, load_failure
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.settings import Grid, changed, checked_setting, sides, wrapped_axes
from tickfence.shm_layout.storage.arena import Arena
from .entities.kind import Entities
from .entities.population import ALLOCATING_SETTINGS, Population
from .entities.registry import Registry
from .gate import Gate
from .modules import admission
from .modules.model import Model
from .processes.on_demand import OnDemandPool
from .processes.pool import WorkerPool
from .report import RawReport, TickReport
from .signals import uninterrupted
from .state.kind import StateKind
from .tick.plan import TickPlan
from .tick.ticker import Ticker
from .tick.timetable import Timetable

# What turns systems into tasks, and what runs them.
Backend: TypeAlias = Callable[["Engine"], tuple[admission.Compiler, WorkerPool]]


@dataclass(frozen=True)
class Options:
    workers: int
    seed: int
    dt: float
    name: str | None
    tick_timeout: float | None
    on_demand: bool = False  # the workers are used only where that pays


class Driver:
    """Decides when `step` runs each tick, and what a failure means. This one runs at full speed, and lets it raise."""

    def await_turn(self) -> bool:
        """Return when the next tick is due; False if the run is to stop instead."""
        return True

    def run_tick(self, tick: Callable[[], int]) -> int:
        return tick()

    def survives(self, module: Module, failure: str) -> bool:
        """Whether the run goes on after a hook of this module has failed."""
        return False

    def summary(self) -> dict[str, Any]:
        """What a run's result says of its pace."""
        return {}


@dataclass
class Listeners:
    tick: list[Callable[[int], object]] = field(default_factory=list)  # given each tick's time, which needs no report
    report: list[Callable[[TickReport], object]] = field(default_factory=list)  # after each tick and its hooks
    save: list[Callable[[], object]] = field(default_factory=list)  # before a checkpoint, which an error prevents
    close: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)


def compiled(engine: "Engine") -> tuple[admission.Compiler, WorkerPool]:
    pool = OnDemandPool if engine.options.on_demand else WorkerPool
    return admission.Compiler(engine.registry), pool(engine.arena, engine.shared, engine.options.workers)


class Engine:
    """`host` is what hooks and `setup` get as their world. It is held weakly, so that dropping it ends the workers."""

    def __init__(self, host: Any, grid: Grid, options: Options, kinds: list[type[StateKind]], backend: Backend) -> None:
        self._host, self.options, self.owner = weakref.ref(host), options, os.getpid()
        self.gate = Gate(host)
        self.arena = Arena()
        self.shared = shared = self.arena.new(SharedWorld)
        shared.seed, shared.dt, shared.next_id = options.seed, options.dt, 1
        for axis, (wraps, size) in enumerate(zip(wrapped_axes(grid), sides(grid), strict=True)):
            shared.period[axis], shared.per_period[axis] = size * wraps, wraps / size
            shared.origin[axis] = grid.origin[axis] if grid.origin and axis < len(grid.lo) else 0
        self.calls = 0  # of `run_once`, each of which has draws of its own
        self.rng = np.random.default_rng(options.seed)
        self.registry = Registry(self.arena, shared, grid)
        self.entities = Entities(shared, self.registry)
        self.kinds = {kind.name: kind for kind in (self.entities, *(make(shared, self.registry) for make in kinds))}
        self.model, self.driver, self.listeners = Model(), Driver(), Listeners()
        self.compiler, self.pool = backend(self)
        self.ticker = Ticker(shared, self.pool, self.registry, list(self.kinds.values()), options.tick_timeout)
        self.timetable = self._timetable_of([])
        self.timetable.activate(self.model.params)
        self.plan = self.timetable.whole  # of the systems that are due in the running tick, or were in the last
        self.stopped = self.is_stepping = False
        self.ended_ns = 0  # when the last tick did, on the monotonic clock
        self._hooks: list[tuple[Module, Any, list[Any]]] = []  # each with the classes of its arguments
        self._counted: Set[str] = frozenset()  # the totals that a system adds to
        self._open_transactions = 0

    def close(self) -> None:
        if os.getpid() == self.owner:
            self.listeners.close.close()
            self.pool.close()
            self.arena.close()

    @property
    def is_busy(self) -> bool:
        """Whether the caller is a hook or a `setup`."""
        return self.is_stepping or self._open_transactions > 0

    def reads(self, parameter: str) -> bool:
        """Whether a system reads it, or a hook takes its class."""
        taken = [kind for *_, kinds in self._hooks for kind in kinds]
        for built in self.timetable.systems:
            if any(name == parameter for part in built.parts for name, _ in part.access.bound("param")):
                return True
            taken += [] if built.parts[0].code.object_code else built.system.arguments  # debug mode cannot tell
        return any(kind.__name__ == parameter.partition(".")[0] for kind in taken)

    # Changes between ticks

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """If the block fails, put back the model, the tick, its length, the draws and every kind of state."""
        shared, model, timetable = self.shared, self.model.copy(), self.timetable
        tick, dt, draws = shared.tick, shared.dt, self.rng.bit_generator.state
        with contextlib.ExitStack() as savepoints:
            roll_backs = [savepoints.enter_context(kind.savepoint()) for kind in self.kinds.values()]
            self._open_transactions += 1
            try:
                yield
            except BaseException:
                with uninterrupted():
                    self.model, shared.tick, shared.dt, self.rng.bit_generator.state = model, tick, dt, draws
                    for roll_back in roll_backs:
                        roll_back()
                    if self.timetable is not timetable:
                        self._follow(timetable.systems)
                    self.timetable.parameters.publish(self.model.params)
                raise
            finally:
                self._open_transactions -= 1

    def _timetable_of(self, systems: Sequence[CompiledSystem]) -> Timetable:
        binders = {name: kind.bind for name, kind in self.kinds.items()}
        return Timetable(self.shared, self.registry, systems, self.model.totals, binders)

    def _follow(self, systems: Sequence[CompiledSystem]) -> None:
        timetable, host = self._timetable_of(systems), type(self._host())
        hooks = [(m, hook, admission.wanted_by(hook.function, host)) for m in self.model.modules for hook in m.hooks]
        counted = {total for built in systems for total in self.compiler.totals_changed_by(built)}
        with uninterrupted():
            timetable.activate(self.model.params)
            self.timetable.release()
            self.timetable, self.plan, self._hooks, self._counted = timetable, timetable.whole, hooks, counted

    def run_modules(self, modules: list[Module]) -> None:
        """Compile these modules, and make them the ones that ticks run."""
        self.model.modules = modules
        self._follow(self.compiler.build(modules, self.model.params, self.model.totals))

    def submit(self, new: list[Module]) -> None:
        host = self._host()
        with self.transaction():
            modules = self.model.modules
            for module in new:
                admission.declare_values(module, type(host), self.model.params, self.model.totals)
                admission.declare_archetypes(module, self.registry)
                modules = admission.joined(modules, module)
            self.run_modules(self.model.pending.admit(modules, new))
            for module in new:
                if module.setup and module.name not in self.model.set_up:
                    self.model.set_up.add(module.name)
                    stale = self.compiler.constants.changed(self.model.modules)
                    try:
                        kinds = admission.wanted_by(module.setup, type(host))
                        totals = self.model.call(module, module.setup, kinds, host)
                    except Exception as error:
                        raise load_failure(error, f"`setup` of {module.name} failed") from None
                    self.model.assign(totals)
                    self.compiler.constants.refuse_changes(self.model.modules, stale, module)

    def remove(self, name: str) -> None:
        if not self.model.pending.forget(name, self.model.modules):
            with self.transaction():
                self.run_modules(admission.without(self.model.modules, name))

    def set(self, params: dict[str, Any]) -> None:
        """All of them, or none: an array may not fit in memory."""
        values = self.model.params
        before = dict(values.values)
        with uninterrupted():
            values.set(params)
            try:
                self.timetable.parameters.publish(values)
            except CapacityError:
                values.values = before
                self.timetable.parameters.publish(values)
                raise

    def retune(self, populations: list[Population] | None, settings: dict[str, Any]) -> None:
        """None means every archetype, also those to come. One with its own `cell_size=` keeps it."""
        registry, settings = self.registry, dict(settings)
        margins = [checked_setting("margin", settings.pop("margin"))] if "margin" in settings else []
        changes = []
        for population in list(registry) if populations is None else populations:
            store, schema = population.store, population.store.schema
            grid = changed(store.grid, settings)
            if populations is None and schema.cell_size:
                grid = dataclasses.replace(grid, cell_size=store.grid.cell_size)
            changes.append((population, grid, margins[0] if margins else store.margin))
        default = changed(registry.grid, settings) if populations is None else registry.grid
        risky = len(changes) > 1 and not settings.keys().isdisjoint(ALLOCATING_SETTINGS)
        with self.transaction() if risky else contextlib.nullcontext(), self.entities.editing(*(c[0] for c in changes)):
            for population, grid, margin in changes:
                population.retune(grid, margin)
            registry.grid = default
            registry.margin = margins[0] if margins and populations is None else registry.margin
        for adviser in self.entities.advisers:
            if populations is None or adviser.population in populations:
                adviser.restart(self.shared.tick)

    # Ticks

    def step(self, count: int) -> TickReport:
        if self.is_stepping:
            raise ConfigError("`step` cannot be called from a hook, which runs inside one. Let the run go on instead.")
        self.model.pending.require(self.model.modules)
        self.compiler.constants.warn_of_changes(self.model.modules)
        report, driver, listeners = None, self.driver, self.listeners
        self.stopped, self.is_stepping = False, True
        try:
            for remaining in reversed(range(count)):
                if not driver.await_turn():
                    break
                tick_ns = driver.run_tick(self._tick)
                for timer in listeners.tick:
                    timer(tick_ns)
                due = self._hooks and [hook for hook in self._hooks if self.shared.tick % hook[1].every == 0]
                if due or not remaining or listeners.report or self.stopped:
                    report = self.report(tick_ns)
                    self._run_hooks(due, report)
                    for listener in listeners.report:
                        listener(report)
                    if self.stopped:
                        break
        finally:
            self.is_stepping = False
        return report or TickReport()

    def follow_plan(self, plan: TickPlan) -> None:
        if plan is not self.plan:
            with uninterrupted():
                plan.activate()
                self.plan = plan

    def _tick(self) -> int:
        """Run one tick, and return its time in nanoseconds."""
        began, totals = time.monotonic_ns() - self.ticker.preparing_ns, self.model.totals
        self.follow_plan(plan := self.timetable.plan_for(self.shared.tick))
        plan.kept = {name: totals.values[name] for name in self.model.assigned - self._counted}
        self.ticker.run(self.plan)
        if totals.types:
            totals.values = self.plan.totals()
            self.model.history.record(self.shared.tick, totals)
        self.entities.review()
        self.ended_ns = time.monotonic_ns()
        return self.ended_ns - self.ticker.preparing_ns - began

    def _run_hooks(self, due: list[tuple[Module, Any, list[Any]]], report: TickReport) -> None:
        for module, hook, kinds in due:
            if not any(hook is current for _, current, _ in self._hooks):
                continue  # an earlier hook removed or replaced it
            try:
                if totals := self.model.call(module, hook.function, kinds, self._host()):
                    self.model.assign(totals)
                    self.model.history.record(self.shared.tick, self.model.totals)
                    report.totals.update(totals)
            except Exception as error:
                doing = f"The hook '{hook.name}' failed after tick {self.shared.tick - 1}, which stands"
                if not self.driver.survives(module, failure(error, doing)):
                    raise TickError(failure(error, doing)) from error
        if due:
            self.compiler.constants.warn_of_changes(self.model.modules)

    # Reading

    def task_ns(self) -> list[int]:
        """The last tick's time in each of the plan's `task_labels`."""
        return self.shared.task_ns[: len(self.plan.task_labels)]  # type: ignore[index,return-value]

    def report(self, tick_ns: int, totals: dict[str, Any] | None = None) -> TickReport:
        readings = [adviser.meter.read() for adviser in self.entities.advisers]
        others = {"worker_restarts": self.ticker.restarts, **self.ticker.counters()}
        others["shared_bytes"] = self.arena.committed_bytes
        times = self.plan.task_labels, self.task_ns(), self.ticker.phase_ns()
        raw = RawReport(tick_ns, self.plan.labels.values(), *times, readings, others)
        return raw.report(dict(self.model.totals.values) if totals is None else totals)

    def advice(self) -> list[str]:
        return [sentence for kind in self.kinds.values() for sentence in kind.advice()]

"""The coordinator: all that a `World` is, behind its public methods."""

import contextlib
import copy
import dataclasses
import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tickfence.compiler.schedule import schedule
from tickfence.errors import CapacityError, ConfigError, TickError
from tickfence.model.declare import Params
from tickfence.model.loader import Module, beside, failure, load_failure
from tickfence.model.signature import is_kind
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.settings import Grid, changed, checked_setting, sides, wrapped_axes
from tickfence.shm_layout.storage import snapshot
from tickfence.shm_layout.storage.arena import Arena
from .entities.advice import Adviser
from .entities.population import ALLOCATING_SETTINGS, Population
from .entities.registry import Registry
from .fence.commit import MIGRATE
from .modules import admission
from .modules.history import History
from .modules.parameters import Values
from .modules.pending import PendingModules
from .processes.pool import WorkerPool
from .report import RawReport, TickReport
from .signals import uninterrupted
from .tick.plan import TickPlan
from .tick.ticker import Ticker

if TYPE_CHECKING:
    from .control.command_queue import CommandQueue


class Engine:
    def __init__(
        self, grid: Grid, workers: int, seed: int, dt: float, tick_timeout: float | None, name: str | None, debug: bool
    ) -> None:
        self.name, self.tick_timeout = name, tick_timeout
        self.owner = os.getpid()
        self.arena = Arena()
        self.shared = shared = self.arena.new(SharedWorld)
        shared.seed, shared.dt, shared.next_id = seed, dt, 1
        for axis, (wraps, size) in enumerate(zip(wrapped_axes(grid), sides(grid), strict=True)):
            shared.period[axis], shared.per_period[axis] = size * wraps, wraps / size
        self.rng = np.random.default_rng(seed)
        self.registry = Registry(self.arena, shared, grid)
        self.params, self.totals, self.history = Values(), Values(), History()
        self.modules: list[Module] = []
        self.set_up: set[str] = set()  # the modules whose `setup` has run
        self.pending = PendingModules()
        if debug:
            from .debug import DebugCompiler, DebugPool
        self.compiler = DebugCompiler(self) if debug else admission.Compiler(self.registry)
        self.pool = DebugPool(self) if debug else WorkerPool(self.arena, shared, workers)
        self.ticker = Ticker(shared, self.pool, self.registry, tick_timeout)
        self.plan = TickPlan(self.arena, shared, self.registry, [], self.totals)
        self.stopped = self._stepping = False
        self._advisers: list[Adviser] = []
        self._advised = 0  # the registry's revision that they are for
        self._hooks: list[tuple[Module, Any, list[Any]]] = []
        self._saved: list[dict[Population, Any]] = []  # per open transaction
        self.watchers: list[Callable[[TickReport], object]] = []  # called after every tick and its hooks
        self.after_tick: Callable[[int], object] = bool  # is given its time, and unlike a watcher needs no report
        self.preparing_ns = 0  # spent in `step` on starting workers and loading code
        self.ended_ns = 0  # when the last tick did, on the monotonic clock
        self.queue: CommandQueue | None = None  # only in a named or paced world
        self._listener = contextlib.ExitStack()
        if name is not None:
            self._listen(name)

    def _listen(self, name: str) -> None:
        from .control.commands import listening

        try:
            self._listener.enter_context(listening(name, self))
        except BaseException:
            self.close()
            raise

    def open_queue(self) -> "CommandQueue":
        from .control.command_queue import CommandQueue

        self.queue = self.queue or CommandQueue(self)
        return self.queue

    def close(self) -> None:
        if os.getpid() == self.owner:
            self._listener.close()
            self.pool.close()
            self.arena.close()

    @property
    def is_busy(self) -> bool:
        """Whether the caller is a hook or a `setup`."""
        return self._stepping or bool(self._saved)

    @property
    def advisers(self) -> list[Adviser]:
        if self._advised != self.registry.revision:
            known = {adviser.population: adviser for adviser in self._advisers}
            self._advisers = [known.get(p) or Adviser(p, self.shared.tick) for p in self.registry]
            self._advised = self.registry.revision
        return self._advisers

    def reads(self, parameter: str) -> bool:
        """Whether a system reads it, or a hook takes its class."""
        systems = (step.built for stage in self.plan.stages for step in stage.steps)
        taken = [kind for *_, kinds in self._hooks for kind in kinds]
        for built in systems:
            if any(name == parameter for part in built.parts for name, _ in part.access.bound("param")):
                return True
            taken += [] if built.parts[0].code.object_code else built.system.arguments  # debug mode cannot tell
        return any(kind.__name__ == parameter.partition(".")[0] for kind in taken)

    # Changes between ticks

    @contextlib.contextmanager
    def editing(self, *populations: Population) -> Iterator[None]:
        for saved in self._saved:
            for population in set(populations) - saved.keys():
                saved[population] = snapshot.take(population.store), copy.copy(population.sizing)
        try:
            with uninterrupted():
                yield
        except MemoryError:
            raise CapacityError("There is not enough memory for this many entities. Use fewer, or free some.") from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """If the block fails, put everything back. An archetype is copied only when the block first edits it."""
        shared, registry = self.shared, self.registry
        before = (
            self.modules,
            self.params.copy(),
            self.totals.copy(),
            set(self.set_up),
            registry.grid,
            registry.margin,
        )
        numbers, known, draws, plan = (
            (shared.tick, shared.next_id),
            len(registry),
            self.rng.bit_generator.state,
            self.plan,
        )
        touches = self.ticker.contacts.state()
        self._saved.append({})
        try:
            yield
        except BaseException:
            with uninterrupted():
                self.modules, self.params, self.totals, self.set_up, registry.grid, registry.margin = before
                (shared.tick, shared.next_id), self.rng.bit_generator.state = numbers, draws
                for population, (kept, sizing) in self._saved[-1].items():
                    snapshot.restore(population.store, kept)
                    population.sizing = sizing
                registry.truncate(known)
                self.ticker.contacts.restore(touches)
                if self.plan is not plan:
                    self._follow(plan.stages, self._world_type)
                self.plan.publish(self.params)
            raise
        finally:
            self._saved.pop()

    def _follow(self, stages: list[Any], world_type: type) -> None:
        plan = TickPlan(self.arena, self.shared, self.registry, stages, self.totals)
        hooks = [(m, hook, admission.wanted_by(hook.function, world_type)) for m in self.modules for hook in m.hooks]
        with uninterrupted():
            plan.activate(self.params)
            self.plan.release()
            self.plan, self._hooks, self._world_type = plan, hooks, world_type
            self.pool.set_program(plan.codes)

    def run_modules(self, modules: list[Module], world: Any) -> None:
        self.modules = modules
        self._follow(schedule(self.compiler.build(modules, self.params, self.totals)), type(world))

    def submit(self, new: list[Module], world: Any) -> None:
        with self.transaction():
            modules = self.modules
            for module in new:
                admission.declare_values(module, type(world), self.params, self.totals)
                admission.declare_archetypes(module, self.registry)
                modules = admission.joined(modules, module)
            self.run_modules(self.pending.admit(modules, new), world)
            for module in new:
                if module.setup and module.name not in self.set_up:
                    self.set_up.add(module.name)
                    self._set_up(module, module.setup, world)

    def _set_up(self, module: Module, setup: Callable[..., Any], world: Any) -> None:
        try:
            self._call(module, setup, admission.wanted_by(setup, type(world)), world)
        except Exception as error:
            raise load_failure(error, f"`setup` of {module.name} failed") from None

    def _call(self, module: Module, function: Callable[..., Any], kinds: list[Any], world: Any) -> None:
        values = [
            world if kind is type(world) else (self.params if is_kind(kind, Params) else self.totals).view(kind)
            for kind in kinds
        ]
        with beside(module.path):
            function(*values)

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
        with self.transaction() if risky else contextlib.nullcontext(), self.editing(*(p for p, *_ in changes)):
            for population, grid, margin in changes:
                population.retune(grid, margin)
            registry.grid = default
            registry.margin = margins[0] if margins and populations is None else registry.margin
        for adviser in self.advisers:
            if populations is None or adviser.population in populations:
                adviser.restart(self.shared.tick)

    # Ticks

    def step(self, count: int, world: Any) -> TickReport:
        if self._stepping:
            raise ConfigError("`step` cannot be called from a hook, which runs inside one. Let the run go on instead.")
        self.pending.require(self.modules)
        if self._saved:
            with self.editing(*self.registry):
                pass
        report, queue = None, self.queue
        self.stopped, self._stepping = False, True
        try:
            for remaining in reversed(range(count)):
                if queue and not queue.await_turn(world):
                    break
                tick_ns = queue.run_tick(self._tick, world) if queue else self._tick()
                self.after_tick(tick_ns)
                due = self._hooks and [hook for hook in self._hooks if self.shared.tick % hook[1].every == 0]
                if due or not remaining or self.watchers or self.stopped:
                    report = self.report(tick_ns)
                    self._run_hooks(due, world)
                    for watcher in self.watchers:
                        watcher(report)
                    if self.stopped:
                        break
        finally:
            self._stepping = False
        return report or TickReport()

    def _tick(self) -> int:
        advisers, shared = self.advisers, self.shared
        began, rearranging_ns = time.monotonic_ns(), 0
        for adviser in advisers:
            if adviser.population.needs_rearranging(shared.tick):
                with self.editing():
                    if adviser.population.rearrange(shared.tick):
                        adviser.restart(shared.tick)
                rearranging_ns = time.monotonic_ns() - began
        self.ticker.run(self.plan)
        if rearranging_ns:
            self.ticker.phase_ns[MIGRATE] += rearranging_ns
        if self.totals.types:
            self.totals.values = self.plan.totals()
            self.history.record(shared.tick, self.totals.values)
        for adviser in advisers:
            if adviser.population.is_due(shared.tick):
                adviser.population.review()
                adviser.mark(shared.tick)
            adviser.warn(shared.tick)
        self.preparing_ns += self.ticker.preparing_ns
        self.ended_ns = time.monotonic_ns()
        return self.ended_ns - began - self.ticker.preparing_ns

    def _run_hooks(self, due: list[tuple[Module, Any, list[Any]]], world: Any) -> None:
        for module, hook, kinds in due:
            if not any(hook is current for _, current, _ in self._hooks):
                continue  # an earlier hook removed or replaced it
            try:
                self._call(module, hook.function, kinds, world)
            except Exception as error:
                doing = f"The hook '{hook.name}' failed after tick {self.shared.tick - 1}, which stands"
                if not (self.queue and self.queue.rollback.suspend(module, failure(error, doing), world)):
                    raise TickError(failure(error, doing)) from error

    def task_ns(self) -> list[int]:
        """The last tick's time in each of the plan's `task_labels`."""
        return self.shared.task_ns[: len(self.plan.task_labels)]  # type: ignore[index,return-value]

    def report(self, tick_ns: int) -> TickReport:
        readings = [adviser.meter.read() for adviser in self.advisers]
        others = self.ticker.counters()
        others["shared_bytes"] = self.arena.committed_bytes
        raw = RawReport(tick_ns, self.plan.task_labels, self.task_ns(), *self.ticker.fence_ns(), readings, others)
        return raw.report(dict(self.totals.values))

"""The core of a world, and the interface that every feature stands on.

A feature may use any name here that has no underscore. It joins a running world as a `Driver`, through `Listeners`,
as a `Backend` or as a `StateKind`, so the core imports none of them.
"""

import contextlib
import copy
import dataclasses
import functools
import os
import time
import weakref
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

import numpy as np

from tickfence.effects.compiled import CompiledSystem, names_read, names_written
from tickfence.effects.resources import Parameter, Total
from tickfence.errors import CapacityError, ConfigError, ModelError, TickError
from tickfence.kernel.helpers import helpers
from tickfence.kernel.kinds import Inline
from tickfence.model.loading.loader import Module, failure, load_failure
from tickfence.model.source.places import Place, located, warn
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.settings import Grid, changed, checked_setting
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.storage.schema import Schema
from tickfence.workers.turns.clock import time_at
from ..archetypes.population import ALLOCATING_SETTINGS, Population
from ..archetypes.registry import Registry
from ..entities.kind import Entities
from ..modules import admission
from ..modules.advice import Unreached, slow_lines
from ..modules.model import Model
from ..modules.reading import parameters_read
from ..modules.start import Start
from ..plan.forcing import forced_plans
from ..plan.tick_plan import TickPlan
from ..plan.timetable import Timetable
from ..processes.on_demand import OnDemandPool
from ..processes.pool import WorkerPool
from ..reports.report import RawReport, TickReport
from ..state.kind import StateKind
from ..support.gate import Gate
from ..support.signals import check_interrupt, finishing, interruptible, restore_handler, uninterrupted
from ..tick.hooks import BoundHook, UserCall
from ..tick.ticker import Ticker
from .reforming import Changes, Reformer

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

    paused_s = 0.0  # for which it has held the world, in all

    def await_tick(self) -> bool:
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
    reform: list[Callable[[], object]] = field(default_factory=list)  # before any fields change
    before_once: list[Callable[[], object]] = field(default_factory=list)  # `run_once` may replace the tick's events
    after_once: list[Callable[[], object]] = field(default_factory=list)  # unless it failed
    reset: list[Callable[[], object]] = field(default_factory=list)  # after each `setup`. An error undoes the reset
    save: list[Callable[[], object]] = field(default_factory=list)  # before a checkpoint, which an error prevents
    close: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)


def compiled(engine: "Engine") -> tuple[admission.Compiler, WorkerPool]:
    pool = OnDemandPool if engine.options.on_demand else WorkerPool
    return admission.Compiler(engine.registry), pool(engine.arena, engine.shared, engine.options.workers)


def _to_carry(total: str) -> str:
    """The form that keeps a total from tick to tick while systems change it."""
    name = total.rpartition(".")[2]
    return (
        "To carry it from tick to tick, let systems change a second total, and add that one in an @every(1) hook: "
        f"`totals.{name} += totals.change`."
    )


class Engine:
    """A world's parts. Hooks get `host` as their world; it is held weakly, so that dropping it ends the workers."""

    def __init__(self, host: Any, grid: Grid, options: Options, kinds: list[type[StateKind]], backend: Backend) -> None:
        self._host, self.options, self.owner = weakref.ref(host), options, os.getpid()
        self.gate, forced = Gate(host), forced_plans()
        self.arena = Arena()
        self.shared = shared = self.arena.new(SharedWorld)
        shared.seed, shared.dt, shared.next_id = options.seed, options.dt, 1
        for name, plan in forced.items():
            setattr(shared, name, plan)
        self.calls = 0  # of `run_once`, each of which has draws of its own
        self.rng = np.random.default_rng(options.seed)
        self.registry = Registry(self.arena, shared, grid)
        self.entities = Entities(shared, self.registry)
        others = [make(shared, self.registry) for make in kinds]
        self.kinds = {kind.name: kind for kind in (self.entities, *others)}
        for kind in self.kinds.values():
            kind.kinds = self.kinds
        self.model, self.driver, self.listeners = Model(Start(options.seed, options.dt, grid)), Driver(), Listeners()
        self.compiler, self.pool = backend(self)
        self.reformer = Reformer(self.registry, self.kinds, self.listeners.reform)
        self.compiler.view_of = self.reformer.view_of
        self.ticker = Ticker(shared, self.pool, self.entities, others, options.tick_timeout)
        self.timetable = self._timetable_of([])
        self.timetable.activate(self.model.params)
        self.plan = self.timetable.whole  # of the systems that are due in the running tick, or were in the last
        self.stopped = self.is_stepping = False
        self._hooks: list[BoundHook] = []
        self._user_calls: list[UserCall] = []  # the hook and the `setup`s that are running, outermost first
        self._overwritten: set[str] = set()  # the counted totals whose assignment by a hook has had its warning
        self._counted: Set[str] = frozenset()  # the totals that a system adds to
        self._unreached = Unreached([], self.registry)
        self._open_transactions = 0

    def close(self) -> None:
        if os.getpid() == self.owner:
            self.listeners.close.close()
            self.compiler.constants.release()
            helpers.dismiss()
            admission.wanted_by.cache_clear()
            self.pool.close()
            self.arena.close()
            restore_handler()

    @property
    def is_busy(self) -> bool:
        """Whether the caller is a hook or a `setup`."""
        return self.is_stepping or self._open_transactions > 0

    @property
    def is_in_model(self) -> bool:
        """Whether a hook or a `setup` is running. A live world also takes its caller's commands while it is busy."""
        return bool(self._user_calls)

    @property
    def time(self) -> float:
        """When the next tick starts."""
        shared = self.shared
        return cast(Inline, time_at).function(shared.time_base, shared.base_tick, shared.dt, shared.tick)

    @property
    def clock(self) -> tuple[float, float, int]:
        """`dt`, and the time and the tick of its last change."""
        return self.shared.dt, self.shared.time_base, self.shared.base_tick

    @clock.setter
    def clock(self, numbers: tuple[float, float, int]) -> None:
        self.shared.dt, self.shared.time_base, self.shared.base_tick = numbers

    def reads(self, parameter: str) -> bool:
        """Whether a system or a hook may read it."""
        read = names_read(self.timetable.systems, Parameter, planned=True)
        return parameter in read or any(parameter in parameters_read(bound.hook.function) for bound in self._hooks)

    @property
    def host(self) -> Any:
        return self._host()

    # Changes between ticks

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """If the block fails, put back the model, the tick, its length, the draws and every kind of state.

        Ctrl-C waits for the end of the block, except in any `interruptible` part of it.
        """
        self.adopt_assignments()
        with uninterrupted(), contextlib.ExitStack() as savepoints:
            shared, model, timetable = self.shared, self.model.copy(), self.timetable
            numbers, draws = (shared.tick, self.clock, self.calls), self.draws()
            planned = self.registry.revision, [*timetable.asides.values()]
            declarations, lineages, reforms = self.reformer.schemas(), self.registry.lineages, self.registry.reforms
            roll_backs = [savepoints.enter_context(kind.savepoint()) for kind in self.kinds.values()]
            self._open_transactions += 1
            try:
                yield
            except BaseException:
                with uninterrupted():
                    self.model, (shared.tick, self.clock, self.calls) = model, numbers
                    self.rewind_draws(*draws)
                    is_planned = self.registry.revision == planned[0] and all(
                        any(aside is old for old in planned[1]) for aside in timetable.asides.values()
                    )
                    for roll_back in roll_backs:
                        roll_back()
                    if self.registry.reforms != reforms:
                        self.reformer.take(declarations)
                    self.registry.lineages = lineages
                    self.registry.adopt_defaults(declarations)
                    if self.timetable is not timetable or not is_planned:  # a plan may name what is now gone
                        self._follow(timetable.systems)
                    self.timetable.parameters.publish(self.model.params)
                raise
            finally:
                self._open_transactions -= 1

    def draws(self) -> tuple[int, Any, int]:
        """The seed, the state of `rng`, and the number of generators that were spawned from it."""
        generator: Any = self.rng.bit_generator
        return self.shared.seed % 2**64, generator.state, generator.seed_seq.n_children_spawned

    def rewind_draws(self, seed: int, state: Any, children: int) -> None:
        """Go back to what `draws` gave. `rng` stays the same object, as a caller may hold it."""
        self.shared.seed, sequence = seed, np.random.SeedSequence(seed, n_children_spawned=children)
        self.rng.bit_generator.__setstate__((state, sequence))  # type: ignore[attr-defined]

    def seed_draws(self, seed: int) -> None:
        """Draw as a new world with this seed would."""
        generator: Any = np.random.PCG64(seed)
        self.shared.seed = seed
        self.rng.bit_generator.__setstate__((generator.state, generator.seed_seq))  # type: ignore[attr-defined]

    def _timetable_of(self, systems: Sequence[CompiledSystem]) -> Timetable:
        return Timetable(self.shared, self.registry, systems, self.model.totals, self.kinds)

    def _follow(self, systems: Sequence[CompiledSystem]) -> None:
        timetable, host = self._timetable_of(systems), cast(Any, type(self._host()))
        hooks = [
            BoundHook(f"{module.name}.{hook.name}", module, hook, admission.wanted_by(hook.function, host))
            for module in self.model.modules
            for hook in module.hooks
        ]
        counted = names_written(systems, Total)
        with uninterrupted():
            timetable.activate(self.model.params)
            self.timetable.release()
            self.timetable, self.plan, self._hooks, self._counted = timetable, timetable.whole, hooks, counted
            self._unreached = Unreached(systems, self.registry)

    def run_modules(self, modules: list[Module]) -> None:
        """Compile these modules, and make them the ones that ticks run."""
        self.model.modules = modules
        with interruptible():
            systems = self.compiler.build(modules, self.model.params, self.model.totals)
        self._follow(systems)

    def give(self, **changes: Any) -> None:
        """Note what `reset` is to start from, unless it is a hook or a `setup` that gives it."""
        if not self._user_calls:
            self.model.start = self.model.start._replace(**changes)

    def _note_edit(self, edit: Callable[[list[Module]], list[Module]]) -> None:
        """Before the modules change. Those that the caller gave are listed apart once the model has changed any."""
        start = self.model.start
        if self._user_calls and start.modules is None:
            self.model.start = start._replace(modules=self.model.modules)
        elif start.modules is not None:
            with contextlib.suppress(ConfigError):  # it removes what a hook has submitted
                self.give(modules=edit(start.modules))

    def admit(self, modules: list[Module], new: list[Module], may_convert: bool = True) -> Changes:
        """Declare what some new modules name, and run `modules`, which include them."""
        changes = self.reformer.declare(modules, new, self.compiler.constants, may_convert)
        totals = dict(self.model.totals.types)
        for module in new:
            admission.declare_values(module, type(self._host()), self.model.params, self.model.totals)
        self.model.history.follow_shapes(self.shared.tick, totals, self.model.totals.types)
        if changes:
            self.model.start = self.model.start._replace(is_extended=True)  # a fresh load lacks what is left behind
        self.model.note_first_values()
        self.run_modules(self.model.pending.admit(modules, new))
        return changes

    def submit(self, new: list[Module], may_convert: bool = True) -> Changes:
        """Without `may_convert`, the fields that the world has keep types that hold their values."""
        with self.transaction():
            self._note_edit(joining := functools.partial(functools.reduce, admission.joined, new))
            changes = self.admit(joining(self.model.modules), new, may_convert)
            self.set_up(new)
        return changes

    def reform(self, schemas: list[Schema]) -> None:
        """Give the world these versions of its archetypes and events, whole or not at all."""
        with self.transaction():
            self.reformer.take(schemas)
            self.run_modules(self.model.modules)

    def set_up(self, new: list[Module]) -> None:
        """Run each `setup` that has yet to run."""
        host = self._host()
        for module in new:
            if module.setup and module.name not in {*self.model.set_up, *self.model.pending.waiting}:
                self.model.set_up |= {module.name}
                stale = self.compiler.constants.changed(self.model.modules)
                try:
                    kinds = admission.wanted_by(module.setup, cast(Any, type(host)))
                    with interruptible():
                        self._call(UserCall(self.model, module, module.setup, kinds, host))
                except Exception as error:
                    raise load_failure(error, f"`setup` of {module.name} failed") from None
                self.compiler.constants.refuse_changes(self.model.modules, stale, module)
        self._refuse_lost_presets()

    def _refuse_lost_presets(self) -> None:
        """Refuse a starting value from `setup` for a total that a system changes, since no tick would see it."""
        for built in self.timetable.systems if self.model.preset & self._counted else ():
            for total in sorted(self.model.preset & names_written([built], Total)):
                place = built.writes(Total)[Total(total)]
                cause = f"`setup` gives the total {total} a starting value, and system '{built.system.name}' changes it"
                raise ModelError(located(place, f"{cause}, so each tick would start it afresh. {_to_carry(total)}"))

    def remove(self, name: str) -> None:
        with uninterrupted():
            waiting = copy.deepcopy(self.model.pending.waiting)
            try:
                if not self.model.pending.forget(name, self.model.modules):
                    with self.transaction():
                        self._note_edit(functools.partial(admission.without, name=name))
                        self.run_modules(admission.without(self.model.modules, name))
            except BaseException:
                self.model.pending.waiting = waiting
                raise

    def set(self, params: dict[str, Any]) -> None:
        """Set all of the parameters, or none: an array may not fit in memory."""
        values = self.model.params
        before = dict(values.values), values.given
        with uninterrupted():
            values.set(params, bool(self._user_calls))
            try:
                self.timetable.parameters.publish(values)
            except CapacityError:
                values.values, values.given = before
                self.timetable.parameters.publish(values)
                raise

    def retune(self, populations: list[Population] | None, settings: dict[str, Any]) -> None:
        """Change grid settings. None means all archetypes, also later ones; one with its own `cell_size=` keeps it."""
        registry, names = self.registry, None if populations is None else [each.name for each in populations]
        start, settings = self.model.start.retuned(names, settings), dict(settings)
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
            self.give(tuning=start.tuning, own_tuning=start.own_tuning)

    # Hooks and `setup`

    def _call(self, call: UserCall) -> None:
        outer, tables = self._user_calls, len(self.registry) + len(self.registry.kept)
        try:
            self._user_calls = [*outer, call]
            call.run()
            self.adopt_assignments()
        finally:
            self._user_calls = outer
            if len(self.registry) + len(self.registry.kept) != tables:
                self.model.start = self.model.start._replace(is_extended=True)

    def adopt_assignments(self) -> None:
        """Take over the totals that a running hook or `setup` has assigned so far. Call it before reading any."""
        for call in self._user_calls:
            if not (assigned := call.collect()):
                continue
            model = self.model
            with uninterrupted():
                model.totals.values = model.totals.values | assigned
                model.assigned, model.preset = model.assigned.union(assigned), model.preset.difference(assigned)
                if call.is_setup:
                    starts = {name: model.totals.types[name].identity for name in assigned}
                    model.preset |= {name for name in assigned if np.any(np.asarray(assigned[name]) != starts[name])}
                else:
                    model.history.record(self.shared.tick, model.totals)
            for total in () if call.is_setup else sorted(assigned.keys() & self._counted - self._overwritten):
                self._overwritten.add(total)
                cause = f"The hook '{call.function.__name__}' assigns {total}, which a system changes"
                effect = "This tick's report and history have the value, and the next tick starts afresh"
                warn(f"{cause}. {effect}. {_to_carry(total)}", Place.of(call.function))

    def _run_hooks(self, due: list[BoundHook]) -> None:
        """Run the due hooks. A checkpoint lists those that have not begun, and the next `step` runs them."""
        names = tuple([bound.full_name for bound in due])
        for at, (_, module, hook, kinds) in enumerate(due):
            self.model.due_hooks = names[at + 1 :]
            if not any(hook is current.hook for current in self._hooks):
                continue  # an earlier hook removed or replaced it
            try:
                with finishing():
                    self._call(UserCall(self.model, module, hook.function, kinds, self._host()))
                self.compiler.constants.refuse_stale(self.model.modules, hook.name)
            except Exception as error:
                doing = f"The hook '{hook.name}' failed after tick {self.shared.tick - 1}, which stands"
                if not self.driver.survives(module, failure(error, doing)):
                    raise TickError(failure(error, doing)) from error
                self.compiler.constants.refuse_stale(self.model.modules)

    # Ticks

    def step(self, count: int) -> TickReport:
        """Run ticks. Ctrl-C undoes one while its systems run, or else waits for its fence, hooks and listeners."""
        if self.is_stepping:
            raise ConfigError("`step` cannot be called from a hook, which runs inside one. Let the run go on instead.")
        self.model.pending.require(self.model.modules)
        self.compiler.constants.refuse_stale(self.model.modules)
        self.adopt_assignments()
        if self._unreached.waiting:
            self._unreached.warn()
        with uninterrupted(keeps_handler=True):
            self.stopped, self.is_stepping = False, True
            try:
                if left := self.model.due_hooks:
                    self.model.due_hooks = ()
                    self._run_hooks([bound for bound in self._hooks if bound.full_name in left])
                    check_interrupt()
                return self._run_ticks(0 if self.stopped else count)
            finally:
                self.is_stepping = False

    def _run_ticks(self, left: int) -> TickReport:
        report, driver, listeners, shared = None, self.driver, self.listeners, self.shared
        may_wait = type(driver).await_tick is not Driver.await_tick
        while left:
            if may_wait:
                with interruptible():
                    if not driver.await_tick():
                        break
            first, most = shared.tick, 1 if type(driver) is not Driver or listeners.tick or listeners.report else left
            for bound in self._hooks:
                most = min(most, bound.hook.every - first % bound.hook.every)
            tick_ns = driver.run_tick(functools.partial(self._ticks, most))
            left -= max(shared.tick - first, 1)
            for timer in listeners.tick:
                timer(tick_ns)
            due = self._hooks and [bound for bound in self._hooks if shared.tick % bound.hook.every == 0]
            if is_reported := due or listeners.report:
                report = self._after_tick(due, tick_ns)
            check_interrupt()  # the program's handler may also call `stop`
            if self.stopped or not left:
                report = report if is_reported else self.report(tick_ns)
                break
        return report or TickReport()

    def _after_tick(self, due: list[BoundHook], tick_ns: int) -> TickReport:
        """Run the hooks and then the listeners, who hear of the tick even if a hook fails."""
        report, totals = self.report(tick_ns), self.model.totals.values
        try:
            self._run_hooks(due)
        finally:
            if self.model.totals.values is not totals:
                report.totals.update(self.model.totals.values)
            if self.listeners.report:
                with finishing():
                    for listener in self.listeners.report:
                        listener(report)
        return report

    def follow_plan(self, plan: TickPlan) -> None:
        if plan is not self.plan:
            with uninterrupted():
                plan.activate()
                self.plan = plan

    def _ticks(self, most: int) -> int:
        """Run a tick, and as many more as need nothing of us. Return the last one's time in nanoseconds."""
        began, model, timetable, first = time.monotonic_ns(), self.model, self.timetable, self.shared.tick
        totals, assigned = model.totals, model.assigned and model.assigned - self._counted
        self.follow_plan(plan := timetable.plan_for(first))
        plan.totals.open(first, {name: totals.values[name] for name in assigned} if assigned else {})
        if timetable.sampled is not self.entities.sampled:
            self.entities.prepare_sampling(timetable.sampled)
        try:
            return self.ticker.run(plan, timetable.ticks_alike(first, min(most, plan.totals.most_ticks)), began)
        finally:
            if done := self.shared.tick - first:
                self.entities.sampled, model.assigned = timetable.sampled, assigned
            if done and totals.types:
                totals.values = plan.totals.after(done)
                for name, values in plan.totals.series(done - 1).items() if done > 1 else ():
                    model.history.load(name, totals.types[name], first + done - 1, values)
                model.history.record(first + done, totals)

    # Reading

    def task_ns(self) -> list[int]:
        """The last tick's time in each of the plan's `task_labels`."""
        return self.shared.task_ns[: len(self.plan.task_labels)]  # type: ignore[index,return-value]

    def task_rows(self) -> list[int]:
        """The rows that each of the plan's `task_labels` ran in the last tick."""
        return self.shared.task_rows[: len(self.plan.task_labels)]  # type: ignore[index,return-value]

    def report(self, tick_ns: int, totals: dict[str, Any] | None = None) -> TickReport:
        readings = [adviser.meter.read() for adviser in self.entities.advisers]
        others = {"worker_restarts": self.ticker.restarts, **self.ticker.counters()}
        others["shared_bytes"] = self.arena.committed_bytes
        times = self.plan.task_labels, self.task_ns(), self.task_rows(), self.ticker.phase_ns()
        raw = RawReport(tick_ns, self.plan.labels.values(), self.plan.in_turns, *times, readings, others)
        return raw.report(dict(self.model.totals.values) if totals is None else totals)

    def advice(self) -> list[str]:
        settings = [sentence for kind in self.kinds.values() for sentence in kind.advice()]
        return [*settings, *slow_lines(self.timetable.systems, self.registry)]

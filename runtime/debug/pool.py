"""A pool with no workers. It runs systems in Python, and writes to shared memory all that their kernels would."""

import bdb
import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tickfence.effects.bindings import Bank
from tickfence.errors import TickError, TickfenceError
from tickfence.merges.merge import TryAgain
from tickfence.merges.totals import BinsOf, Partials
from tickfence.model.context import Context
from tickfence.model.declare import Params, stored_as
from tickfence.model.signature import is_kind
from tickfence.model.source.places import Place, describe, is_ours, located
from tickfence.operations.interface.immediate import add_to_total
from tickfence.shm_layout.shared_world import Job, WorkerState
from tickfence.shm_layout.storage.schema import FieldType
from tickfence.shm_layout.structs import NONE
from ..core.engine import Engine
from ..plan.tick_plan import TaskInfo
from ..processes.pool import WorkerPool
from ..tick.faults import UNDONE
from ..turns import running
from ..turns.window import TurnWindow
from . import kernels
from .caller import NUMBERS
from .context import DebugContext
from .entities import Columns, columns_in
from .named import ParamsView, TotalsInTurns, TotalsView
from .numbers import Whole, vectors_in_float64
from .patching import patched
from .planning import DebugPart
from .values import interning


def _without_our_frames(error: BaseException) -> BaseException:
    frames, entry = [], error.__traceback__
    while entry:
        frames += [] if is_ours(entry.tb_frame.f_code.co_filename) else [entry]
        entry = entry.tb_next
    for entry, following in zip(frames, [*frames[1:], None], strict=False):
        entry.tb_next = following
    return error.with_traceback(frames[0] if frames else None)


class SystemTask:
    """One system over one archetype."""

    def __init__(self, engine: Engine, work: TaskInfo) -> None:
        assert work.step and isinstance(work.part, DebugPart)
        self._engine, self._store, self._part, self._system = engine, work.store, work.part, work.step.built.system
        self._scope, self.rows_run = engine.plan.scopes[work.step.number], 0

    def _own_columns(self) -> Columns:
        """The columns of `me`: copies in the next bank for the fields that it may write, and read-only otherwise."""
        before, after = (columns_in(self._store, bank, self._scope) for bank in (Bank.BEFORE, Bank.OWN))
        for name in self._store.schema.stored_by_name:
            for old, new in zip(before[name], after[name], strict=True):
                if self._part.planned.assigns(name):
                    new[:] = old
                else:
                    new.flags.writeable = False
        return after

    def _argument(self, kind: Any, context: DebugContext) -> Any:
        if kind is Context:
            return context
        if is_kind(kind, Params):
            return ParamsView(kind, self._engine.model.params.values)
        if self._system.in_turns:
            return TotalsInTurns(kind, self._scope, functools.partial(self._add_at_once, context))
        return TotalsView(kind, self._engine.plan.totals.now(), lambda name: BinsOf(name).value(self._scope))

    def _add_at_once(self, context: DebugContext, name: str, kind: FieldType, number: int, amount: Any) -> None:
        if self._engine.plan.totals.kept.pop(name, None) is not None:  # only a helper under another name adds to it
            self._scope.total(name)[1].fill(kind.identity)
        add_to_total(context._caller, name, kind, Whole(number), NUMBERS[kind.scalar](amount))

    @contextlib.contextmanager
    def taking_turns(self, worker: WorkerState) -> Iterator[Callable[[int, int], None]]:
        """Give the function that takes the turn of a row, with a serial number."""
        context = DebugContext(self._scope, self._part, self._part.reach, self._store)
        arguments = [self._argument(kind, context) for kind in self._system.arguments]

        def take(row: int, serial: int) -> None:
            with self._as_compiled():
                self._system.function(context._begin_turn(row, serial), *arguments)

        try:
            yield take
            context._caller.post(worker)
        finally:
            context._end({})
            for argument in (argument for argument in arguments if isinstance(argument, TotalsInTurns)):
                argument._end()

    @contextlib.contextmanager
    def _as_compiled(self) -> Iterator[None]:
        with (
            interning(self._store.interned),
            stored_as(self._engine.reformer.view_of),
            vectors_in_float64() if self._part.access.is_coarse else contextlib.nullcontext(),
            patched(self._part.reach),
        ):
            yield

    def require_time(self, should_stop: Callable[[], bool]) -> None:
        if should_stop():
            raise TickError(f"it passed the tick_timeout of {self._engine.options.tick_timeout} s. Allow more time")

    def failure(self, error: Exception, row: int) -> TickError:
        cause = str(error) if isinstance(error, TickfenceError) else describe(error)
        cause = "you left the debugger" if isinstance(error, bdb.BdbQuit) else cause.rstrip(".")
        entity = self._store.label(self._store.id_at(row))
        message = f"System '{self._system.name}' failed on {entity} in tick {self._engine.shared.tick}: {cause}."
        return TickError(located(Place.of_error(error) or Place.of(self._system.function), f"{message} {UNDONE}"))

    def run(self, worker: WorkerState, should_stop: Callable[[], bool]) -> int:
        """Run the entities in id order, which makes prints easy to follow. Gives 0, or the kind of a fault."""
        store, part, scope = self._store, self._part, self._scope
        context, counted = DebugContext(scope, part, part.reach, store), set[str]()
        columns = context._with_ends(store, self._own_columns())
        arguments = [self._argument(kind, context) for kind in self._system.arguments]
        kinds = {binding.name: scope.total(binding.name)[0] for binding in part.planned.bound(Partials)}
        amounts = {name: np.full((t.width, store.row_count), t.identity, t.dtype) for name, t in kinds.items()}
        with self._as_compiled():
            for row in part.domain.rows_by_id(store).tolist():
                self.rows_run += 1
                try:
                    self._system.function(context._begin(columns, row), *arguments)
                    for argument in arguments:
                        if isinstance(argument, TotalsView):
                            argument._take(amounts, row, counted)
                    self.require_time(should_stop)
                except Exception as error:
                    context._end(columns)
                    raise self.failure(error, row) from _without_our_frames(error)
        context._end(columns)
        for name in counted & self._engine.plan.totals.kept.keys():  # only a helper under another name adds to it
            scope.total(name)[1].fill(scope.total(name)[0].identity)
            del self._engine.plan.totals.kept[name]
        for each in part.planned.bound(Partials):
            both: Any = amounts[each.name][each.column], each.value(scope)
            kernels.fold_clusters(
                kinds[each.name], store.rows_per_cluster, both[0], store.table.cluster_pool.top, both[1]
            )
        return context._caller.post(worker)


class DebugPool(WorkerPool):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.arena, engine.shared, 0)
        self._engine = engine

    def _take_turns(self, window: TurnWindow, should_stop: Callable[[], bool]) -> None:
        engine, struct = self._engine, window.struct
        tasks = [SystemTask(engine, engine.plan.work[seat.task]) for _, _, seat in window.seats]
        with contextlib.ExitStack() as opened:
            for population in engine.registry:  # no other system of debug mode keeps them true
                population.store.summaries.forget()
                opened.callback(population.store.summaries.forget)
            window.open()
            opened.callback(window.close)
            takers = [opened.enter_context(task.taking_turns(self.worker_states[0])) for task in tasks]
            running.first_turn(struct, engine.shared)
            while struct.seat != NONE and not engine.shared.failed:
                number, row = struct.seat, struct.row
                try:
                    takers[number](row, struct.serial)
                    tasks[number].require_time(should_stop)
                except Exception as error:
                    if not window.is_full:
                        raise tasks[number].failure(error, row) from _without_our_frames(error)
                if window.is_full:
                    raise TryAgain
                window.seats[number][2].turns += 1
                running.next_turn(struct)

    def run(self, first_job: int, last_job: int, should_stop: Callable[[], bool]) -> None:
        """Run a stage's systems in Python, and then its other tasks natively."""
        plan = self._engine.plan
        if window := plan.windows.get(first_job):
            return self.run_here((first_job, last_job), lambda _: self._take_turns(window, should_stop), should_stop)
        shared: Any = self._engine.shared
        jobs: Any = (Job * last_job).from_address(shared.jobs)
        numbers, worker = (
            [n for job in jobs[first_job:] for n in range(job.first_task, job.last_task)],
            self.worker_states[0],
        )
        for _, number in sorted((step.number, number) for number in numbers if (step := plan.work[number].step)):
            began = time.perf_counter_ns()
            task = SystemTask(self._engine, plan.work[number])
            if fault := task.run(worker, should_stop):
                worker.fault.kind, worker.fault.task, shared.failed = fault, number, 1
                return
            worker.busy_ns[number], worker.rows_run[number] = time.perf_counter_ns() - began, task.rows_run
        for store in (store for run in plan.runs if run.first_job == first_job for store in run.surveyed):
            store.movers.reserve(store.table.population)  # or the tick might run again, and print again
        super().run(first_job, last_job, should_stop)

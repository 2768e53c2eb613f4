"""One tick: the stages in parallel, a merge after each, and then the fence. It happens whole or not at all."""

import logging
import math
import time

from tickfence.errors import TickError
from tickfence.merges.merge import TryAgain
from tickfence.shm_layout.shared_world import SharedWorld
from ..entities.kind import Entities
from ..plan.tick_plan import TickPlan
from ..processes.pool import WorkerPool
from ..processes.worker import Interruption
from ..state.kind import StateKind
from ..support.signals import check_interrupt, finishing, interruptible, uninterrupted
from . import faults

logger = logging.getLogger("tickfence")
MOST_DEATHS = 3  # in one tick; workers that die together are one
_BOOT_SECONDS = 10.0


class Ticker:
    """Takes every kind of state through a tick, and tries again after an overflow or a worker's death."""

    def __init__(
        self, shared: SharedWorld, pool: WorkerPool, entities: Entities, others: list[StateKind], timeout: float | None
    ) -> None:
        """Join a world's kinds of state. Entities stand apart, as their fence is the point where a tick stands."""
        self._shared, self._pool, self._registry, self._timeout = shared, pool, entities.registry, timeout
        self._entities, self._others, self._kinds = entities, others, [entities, *others]
        self._used = self._kinds  # those that the attached plan's ticks call
        self._deadline = math.inf
        self._attached: tuple[TickPlan, int] | None = None  # the plan and the registry's revision that the kinds saw
        self.restarts = 0  # workers replaced since the world began
        self.preparing_ns = 0  # spent so far on starting workers and loading code, which is no part of a tick's time
        self._retries_ns = 0  # spent on the last tick's attempts that were undone

    def _is_late(self) -> bool:
        """The pool asks this every few milliseconds of a long stage, so it is also where Ctrl-C undoes a tick."""
        check_interrupt()
        return time.monotonic() > self._deadline

    def _attach(self, plan: TickPlan) -> None:
        began, self._attached = time.perf_counter_ns(), None
        plan.drop_added_stages()
        with finishing():  # on first use, this compiles kernels
            for kind in self._kinds:
                kind.attach(plan)
        self._used = [kind for kind in self._kinds if not kind.is_unused]
        self._pool.set_program(list(plan.kernels))
        self._attached = plan, self._registry.revision
        self.preparing_ns += time.perf_counter_ns() - began

    def prepare_workers(self) -> None:
        began = time.perf_counter_ns()
        self._deadline = time.monotonic() + _BOOT_SECONDS + (self._timeout or math.inf)
        self._pool.prepare(self._is_late)
        self.preparing_ns += time.perf_counter_ns() - began

    def run(self, plan: TickPlan) -> None:
        """Run one tick of a plan, whole or not at all. The caller holds Ctrl-C back."""
        tick = self._shared.tick
        if self._attached != (plan, self._registry.revision):
            self._attach(plan)
        try:
            self._attempt_until_done(plan, tick)
        except BaseException:
            if self._shared.tick == tick:
                with uninterrupted():
                    for kind in self._kinds:
                        kind.abandon()
            raise

    def _attempt_until_done(self, plan: TickPlan, tick: int) -> None:
        deaths: list[Interruption] = []
        began_ns, self._retries_ns = time.monotonic_ns() - self.preparing_ns, 0
        while True:
            try:
                if not self._pool.is_ready:
                    self.prepare_workers()
                if self._attempt(plan):
                    return
                self._undo()
            except BaseException as error:
                self._undo() if self._shared.tick == tick else self._commit()
                if not isinstance(error, Interruption):
                    raise
                self._recover(plan, tick, error, deaths)
            phases = self._entities.phase_ns()  # a new layout outlasts the undo, and so does its time
            lost_ns = time.monotonic_ns() - self.preparing_ns - began_ns
            self._retries_ns = max(lost_ns - phases["repack"] - phases["rearrange"], 0)

    def replace_workers(self) -> None:
        left = len(self._pool.pids)
        self._pool.start()
        self.restarts += len(self._pool.pids) - left

    def _recover(self, plan: TickPlan, tick: int, loss: Interruption, deaths: list[Interruption]) -> None:
        """Replace lost workers, so that the undone tick can run again. A timeout or the third death raises."""
        self.replace_workers()
        if not loss.cause:
            raise faults.from_interruption(plan, tick, loss, self._timeout) from None
        deaths.append(loss)
        if len(deaths) == MOST_DEATHS:
            raise faults.from_deaths(plan, tick, deaths) from None
        what = f"{loss.cause}{faults.where_lost(plan, loss)}"
        logger.warning("Worker %s %s. Tick %d is undone, and runs again with a new worker.", loss.pid, what, tick)

    def phase_ns(self) -> dict[str, int]:
        """The last tick's time in each phase that is measured. Those of the fence are in the order that they ran."""
        times = {"waiting": self._shared.waiting_ns, "retries": self._retries_ns}
        for kind in self._others:
            times.update(kind.phase_ns())
        times.update(self._entities.phase_ns())
        return times

    def counters(self) -> dict[str, int]:
        """The last tick's counts that belong to no archetype."""
        return {name: count for kind in self._kinds for name, count in kind.counters().items()}

    def _commit(self) -> None:
        for kind in self._used:
            kind.commit()

    def _undo(self) -> None:
        with uninterrupted():
            for kind in reversed(self._used):
                kind.undo()

    def _attempt(self, plan: TickPlan) -> bool:
        """Try the tick once. False if it must simply run again, as when a log was too small, and has grown."""
        shared, kinds = self._shared, self._used
        self._deadline = time.monotonic() + self._timeout if self._timeout else math.inf
        for kind in kinds:
            kind.rearrange(self._run_jobs)
        for kind in kinds:
            kind.begin()
        for stage in plan.route:
            for prepare in stage.preparations:
                prepare()
            try:
                self._run_stage(plan, stage.first_job, stage.last_job)
            except TryAgain:
                return False
            if shared.failed and stage.is_fused and not self._is_late():
                plan.route = plan.runs  # so that the error names the first cell of the first pass that fails
                return False
            if shared.failed:
                found = [worker.fault for worker in self._pool.worker_states if worker.fault.kind]
                raise faults.from_faults(plan, shared, self._registry, found, self._timeout)
            for kind in kinds:
                if not kind.merge(stage, self._run_jobs):
                    return False
        for kind in reversed(kinds):
            kind.prepare(self._run_jobs)
        if self._timeout and self._is_late():
            cause = f"Tick {shared.tick} passed the tick_timeout of {self._timeout} s."
            raise TickError(f"{cause} Make it faster, or allow more time. {faults.UNDONE}")
        self._entities.fence()
        self._commit()
        return True

    def _run_stage(self, plan: TickPlan, first_job: int, last_job: int) -> None:
        if plan.is_interpreted:  # plain Python may never ask `_is_late`
            with interruptible():
                self._pool.run(first_job, last_job, self._is_late)
        elif first_job in plan.windows:
            self._pool.run_here((first_job, last_job), plan.windows[first_job].run, self._is_late)
        else:
            self._pool.run(first_job, last_job, self._is_late)

    def _run_jobs(self, jobs: range) -> None:
        self._pool.run(jobs.start, jobs.stop, self._is_late)

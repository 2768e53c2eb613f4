"""A tick's script: the stages in parallel, a merge after each, and the fence. It happens whole or not at all."""

import contextlib
import functools
import logging
import math
import time
from collections.abc import Iterator
from typing import Any, NoReturn

from tickfence.errors import TickError
from tickfence.kernel import kernel
from tickfence.kernel.helpers import helpers
from tickfence.merges.merge import TryAgain
from tickfence.shm_layout.linux import now_ns
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.structs import NONE
from tickfence.workers.script import Action, Progress, Script, is_set, native, word_of
from ..entities.kind import Entities
from ..plan.tick_plan import StageJobs, TickPlan
from ..processes.pool import WorkerPool
from ..processes.worker import Interruption
from ..state.kind import StateKind
from ..support.signals import check_interrupt, finishing, interruptible, uninterrupted
from . import faults

logger = logging.getLogger("tickfence")
MOST_DEATHS = 3  # in one tick; workers that die together are one
_BOOT_NS = 10_000_000_000
_SLICE_NS = 2_000_000


@kernel
def _has_passed(progress: Progress, limit_ns: int) -> bool:
    return now_ns() - progress.attempt_ns > limit_ns


class Ticker:
    """Takes every kind of state through a tick, and tries again after an overflow or a worker's death."""

    def __init__(
        self, shared: SharedWorld, pool: WorkerPool, entities: Entities, others: list[StateKind], timeout: float | None
    ) -> None:
        """Join a world's kinds of state. Entities stand apart, as their fence is the point where a tick stands."""
        self._shared, self._pool, self._registry, self._timeout = shared, pool, entities.registry, timeout
        self._entities, self._others, self._kinds = entities, others, [entities, *others]
        self._used = self._kinds  # those that the attached plan's ticks call
        self.progress: Any = Progress()
        self._route: list[StageJobs] | None = None  # that the script follows
        self._script: Script
        self._commits: list[Action] = []
        self._attached: tuple[TickPlan, int] | None = None  # the plan and the registry's revision that the kinds saw
        self.restarts = 0  # workers replaced since the world began
        self.preparing_ns = 0  # spent so far on starting workers and loading code, which is no part of a tick's time
        self._retries = NONE, 0  # a tick of the last run, and the time of its attempts that were undone

    def _is_late(self) -> bool:
        """The pool asks this every few milliseconds of a long stage, so it is also where Ctrl-C undoes a tick."""
        check_interrupt()
        return time.monotonic_ns() - self.progress.attempt_ns > 1e9 * (self._timeout or math.inf)

    @contextlib.contextmanager
    def _preparing(self) -> Iterator[None]:
        began = time.monotonic_ns()
        yield
        self.preparing_ns += (spent := time.monotonic_ns() - began)
        self.progress.began_ns += spent

    def _attach(self, plan: TickPlan) -> None:
        self._attached = self._route = None
        with self._preparing():
            plan.drop_added_stages()
            with finishing():  # on first use, this compiles kernels
                for kind in self._kinds:
                    kind.attach(plan)
            self._used = [kind for kind in self._kinds if not kind.is_unused]
            self._pool.set_program(list(plan.kernels))
        self._attached = plan, self._registry.revision

    def prepare_workers(self) -> None:
        with self._preparing():
            self.progress.attempt_ns = time.monotonic_ns() + _BOOT_NS
            self._pool.prepare(self._is_late)

    def run(self, plan: TickPlan, most: int, began_ns: int) -> int:
        """Run some ticks of a plan, each whole or not at all, and give the last one's time.

        It returns early after a few milliseconds, so that Python sees signals. The caller holds Ctrl-C back.
        """
        progress = self.progress
        progress.tick, progress.ticks_left, progress.began_ns = self._shared.tick, most, began_ns
        progress.until_ns, self._retries = began_ns + _SLICE_NS, (NONE, 0)
        if self._attached != (plan, self._registry.revision):
            self._attach(plan)
        try:
            self._attempt_until_done(plan)
        except BaseException:
            if self._shared.tick == progress.tick:
                with uninterrupted():
                    for kind in self._kinds:
                        kind.abandon()
            raise
        return progress.ended_ns - progress.began_ns

    def _attempt_until_done(self, plan: TickPlan) -> None:
        progress, deaths = self.progress, dict[int, list[Interruption]]()
        while True:
            try:
                if not self._pool.is_ready:
                    self.prepare_workers()
                for kind in self._used:
                    kind.before_ticks()
                script = self._script_of(plan)
                self._brief()
                progress.at, progress.attempt_ns = 0, time.monotonic_ns()
                return script.follow(self._brief)
            except TryAgain:
                self._undo()
            except BaseException as error:
                self._pool.settle()
                self._undo() if self._shared.tick == progress.tick else self._commit()
                if not isinstance(error, Interruption):
                    raise
                self._recover(plan, progress.tick, error, deaths.setdefault(progress.tick, []))
            phases = self._entities.phase_ns()  # a new layout outlasts the undo, and so does its time
            lost_ns = time.monotonic_ns() - progress.began_ns
            self._retries = progress.tick, max(lost_ns - phases["repack"] - phases["rearrange"], 0)

    def _brief(self) -> None:
        self._pool.brief(self._is_late)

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
        times = {
            "waiting": self._shared.waiting_ns,
            "retries": self._retries[1] * (self._retries[0] == self.progress.tick),
        }
        for kind in self._others:
            times.update(kind.phase_ns())
        times.update(self._entities.phase_ns())
        return times

    def counters(self) -> dict[str, int]:
        """The last tick's counts that belong to no archetype."""
        return {name: count for kind in self._kinds for name, count in kind.counters().items()}

    def _commit(self) -> None:
        for action in self._commits:
            action()

    def _undo(self) -> None:
        with uninterrupted():
            for kind in reversed(self._used):
                kind.undo()

    # The script

    def _script_of(self, plan: TickPlan) -> Script:
        if plan.route is not self._route:
            key = self._registry.revision, *self._used, *((stage.first_job, stage.last_job) for stage in plan.route)
            if key not in plan.scripts:
                with self._preparing(), finishing():
                    plan.scripts = {key: self._written(plan)}
                    helpers.dismiss()  # all that they might compile is loaded
            (self._script, self._commits), self._route = plan.scripts[key], plan.route
        return self._script

    def _written(self, plan: TickPlan) -> tuple[Script, list[Action]]:
        """A tick's script, and the actions of its commit."""
        kinds = [kind.actions(self._run_jobs) for kind in self._used]
        actions = [*(a for kind in kinds for a in kind.rearrange), *(a for kind in kinds for a in kind.begin)]
        for stage in plan.route:
            actions += [*stage.preparations, *self._running(plan, stage)]
            actions.append(
                native(is_set, word_of(self._shared, "failed"), then=functools.partial(self._fail, plan, stage))
            )
            actions += [action for kind in kinds for action in kind.merge(stage)]
        actions += [action for kind in reversed(kinds) for action in kind.prepare]
        if self._timeout:
            actions.append(
                native(_has_passed, self.progress, min(int(self._timeout * 1e9), 2**62), then=self._time_out)
            )
        commits = [action for kind in kinds for action in kind.commit]
        actions += [*self._entities.fencing(), *commits, *self._entities.reviewing() * plan.is_tick]
        return Script(actions, self.progress, self._shared), commits

    def _running(self, plan: TickPlan, stage: StageJobs) -> list[Action]:
        jobs = stage.first_job, stage.last_job
        if plan.is_interpreted:
            return [functools.partial(self._interpret, *jobs)]
        if stage.first_job in plan.windows:
            return self._pool.running_here(jobs, plan.windows[stage.first_job].actions)
        return [self._pool.running(*jobs, self._is_late)]

    def _interpret(self, first_job: int, last_job: int) -> None:
        with interruptible():  # plain Python may never ask `_is_late`
            self._pool.run(first_job, last_job, self._is_late)

    def _run_jobs(self, jobs: range) -> None:
        self._pool.run(jobs.start, jobs.stop, self._is_late)

    def _fail(self, plan: TickPlan, stage: StageJobs) -> NoReturn:
        self._pool.raise_caught()
        if (window := plan.windows.get(stage.first_job)) and window.is_full:
            raise TryAgain
        if stage.is_fused and not self._is_late():
            plan.route = plan.runs  # so that the error names the first cell of the first pass that fails
            raise TryAgain
        found = [worker.fault for worker in self._pool.worker_states if worker.fault.kind]
        raise faults.from_faults(plan, self._shared, self._registry, found, self._timeout)

    def _time_out(self) -> NoReturn:
        cause = f"Tick {self._shared.tick} passed the tick_timeout of {self._timeout} s."
        raise TickError(f"{cause} Make it faster, or allow more time. {faults.UNDONE}")

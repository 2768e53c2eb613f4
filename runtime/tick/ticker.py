"""One tick: the stages in parallel, a merge after each, and then the fence. It happens whole or not at all."""

import ctypes
import math
import time
from typing import Any

from tickfence.errors import TickError
from tickfence.kernel.calling import direct
from tickfence.shm_layout.shared_world import SharedWorld
from ..contacts.phase import Contacts
from ..entities.registry import Registry
from ..fence.commit import APPLY, PHASES, begin_tick, fence, undo_tick
from ..processes.pool import Interruption, WorkerPool
from ..signals import uninterrupted
from . import faults
from .plan import TickPlan
from .recovery import Recovery

_BOOT_SECONDS = 10.0
_WITH_CONTACTS = ("contacts", *PHASES)


class Ticker:
    def __init__(self, shared: SharedWorld, pool: WorkerPool, registry: Registry, timeout: float | None) -> None:
        self._shared, self._pool, self._registry, self._timeout = shared, pool, registry, timeout
        self._deadline = math.inf
        self.phase_ns: Any = (ctypes.c_int64 * (len(PHASES) + 1))()
        self._addresses = ctypes.addressof(shared), ctypes.addressof(self.phase_ns)
        self._begin_tick: Any = None
        self._try_fence: Any = None
        self.merge_ns = self.preparing_ns = 0
        self._recovery = Recovery(pool)
        self.contacts = Contacts(registry.arena, shared, registry)
        self._joined: tuple[Any, ...] = ()  # the plan and the archetypes that `contacts` last saw

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _prepare(self) -> None:
        """Start workers and load code, which is no part of a tick's time."""
        began = time.perf_counter_ns()
        self._begin_tick, self._try_fence = direct(begin_tick), direct(fence)
        self._deadline = time.monotonic() + _BOOT_SECONDS + (self._timeout or math.inf)
        if not self._pool.is_ready:
            self._pool.prepare(self._is_late)
        self.preparing_ns += time.perf_counter_ns() - began

    def _join(self, plan: TickPlan) -> None:
        began = time.perf_counter_ns()
        self.contacts.join(plan, self._pool.set_program)
        self._joined = (plan, self._registry.revision)
        self.preparing_ns += time.perf_counter_ns() - began

    def run(self, plan: TickPlan) -> None:
        tick, self.preparing_ns = self._shared.tick, 0
        if self._joined != (plan, self._registry.revision):
            self._join(plan)
        self._recovery.begin_tick()
        while True:
            try:
                if not (self._pool.is_ready and self._try_fence):
                    self._prepare()
                if self._attempt(plan):
                    return
                self._undo(plan)
            except BaseException as error:
                self._undo(plan) if self._shared.tick == tick else self._commit(plan)
                if not isinstance(error, Interruption):
                    raise
                if not self._recovery.recover(plan, tick, error):
                    raise faults.from_interruption(plan, tick, error, self._timeout) from None

    def fence_ns(self) -> tuple[tuple[str, ...], list[int]]:
        """The last tick's phases after the survey, and their times."""
        times = self.phase_ns[: len(PHASES)]
        times[APPLY] += self.merge_ns
        return (_WITH_CONTACTS, [self.contacts.elapsed_ns, *times]) if self.contacts.swept else (PHASES, times)

    def counters(self) -> dict[str, Any]:
        """The last tick's counters that belong to no archetype."""
        return {"worker_restarts": self._recovery.restarts, **self.contacts.counters()}

    def _commit(self, plan: TickPlan) -> None:
        for effects in plan.effects:
            effects.commit()
        self.contacts.commit()

    def _undo(self, plan: TickPlan) -> None:
        with uninterrupted():
            for effects in reversed(plan.effects):
                effects.undo()
            self.contacts.undo()
            undo_tick(self._shared)

    def _attempt(self, plan: TickPlan) -> bool:
        """False if a log was too small: it has grown, and the tick, being repeatable, can simply run again."""
        shared = self._shared
        self._deadline = time.monotonic() + (self._timeout or math.inf)
        self._begin_tick(*self._addresses)
        plan.begin()
        self.merge_ns = 0
        for run in plan.runs:
            self._pool.run(run.first_job, run.last_job, self._is_late)
            if shared.failed:
                found = [worker.fault for worker in self._pool.worker_states if worker.fault.kind]
                raise faults.from_faults(plan, shared, self._registry, found, self._timeout)
            if [log for log in run.logs if log.is_overfull]:
                with uninterrupted():
                    for log in run.logs:
                        log.make_room()
                return False
            if run.effects:
                began = time.perf_counter_ns()
                for effects in run.effects:
                    effects.merge()
                self.merge_ns += time.perf_counter_ns() - began
        if self.contacts.swept:
            self.contacts.run(self._run_jobs)
        if self._timeout and self._is_late():
            cause = (
                f"Tick {shared.tick} passed the tick_timeout of {self._timeout} s. Make it faster, or allow more time."
            )
            raise TickError(f"{cause} {faults.UNDONE}")
        self._fence(plan)
        self._commit(plan)
        return True

    def _run_jobs(self, jobs: range) -> None:
        self._pool.run(jobs.start, jobs.stop, self._is_late)

    def _fence(self, plan: TickPlan) -> None:
        plan.reserve_for_births()
        while not self._try_fence(*self._addresses) & 1:
            began = time.perf_counter_ns()
            with uninterrupted():
                for population in self._registry:
                    table = population.table
                    population.store.reserve(table.cluster_pool.wanted, table.spatial.cell_pool.wanted)
            self.phase_ns[APPLY] += time.perf_counter_ns() - began

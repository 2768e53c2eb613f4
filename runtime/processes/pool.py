"""The coordinator's side of the workers: it starts them, runs stages on them, and ends them."""

import ctypes
import functools
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from tickfence.kernel.calling import code_of, direct, preload
from tickfence.shm_layout import linux
from tickfence.shm_layout.shared_world import SharedWorld, WorkerState
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.structs import NONE
from tickfence.workers.dispatch import (
    BY_PYTHON,
    HERE,
    ON_WORKERS,
    UNSTARTED,
    Crew,
    await_barrier,
    recall,
    run_stage,
    serve,
    time_stage,
    try_stage,
)
from tickfence.workers.program import Code
from tickfence.workers.script import Action, is_above, native, word_of
from ..support.signals import uninterrupted
from .local import LocalRunner
from .worker import Interruption, Worker

_CHECK_EVERY_NS = 20_000_000
_GRACE_S = 1.0
_START_LIMIT_S = 120.0
_MOST_STAGES = 4096
NEVER_NS = 2**62


class WorkerPool:
    """The worker processes that run a plan's jobs. With none, the calling process runs the same kernels."""

    _LONG_AT_FIRST = 0  # a stage's count of its long runs in a row, before any

    def __init__(self, arena: Arena, shared: SharedWorld, count: int) -> None:
        self._arena, self._shared, self._owner = arena, shared, os.getpid()
        shared.worker_count = max(count, 1)
        states: Any = arena.new(WorkerState * shared.worker_count)
        shared.worker_states = ctypes.addressof(states)  # type: ignore[assignment]
        self.worker_states: list[WorkerState] = list(states)
        self.after_stage: Callable[[int, int], None] | None = None  # is given the stage's range of jobs
        self._codes: list[Code] = []
        self._long_runs: dict[tuple[object, int], Any] = {}  # by a stage's plan and first job
        self.is_ready = False  # every worker is running, and has the program
        self.count, self._local = count, LocalRunner(shared)
        self._workers: list[Worker | None] = [None] * count
        self._run_stage: Any = None
        self._crew: Any = Crew(sharers=count, should_stop=self._local.stop_callback.address)

    @property
    def _running(self) -> list[Worker]:
        return [worker for worker in self._workers if worker]

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._running]

    def open(self) -> None:
        """The world exists. Its workers boot while the coordinator compiles."""
        self.start()

    def demand(self) -> None:
        """Someone wants to see the workers, so they must exist and do the work."""

    def start(self) -> None:
        """Launch each worker that is missing."""
        self._launch(self.count)

    def _launch(self, count: int) -> None:
        cores = linux.cpu_capacity() if count else 0
        self._shared.spin_ns = 2_000_000 if self.count <= cores else 0
        self._shared.coordinator_spin_ns = 2_000_000 if self.count < cores else 100_000 if self.count == cores else 0
        for index, worker in enumerate(self._workers[:count]):
            if worker is None:
                self._workers[index] = Worker(self._arena, self._shared, self.worker_states[index])

    def close(self) -> None:
        if os.getpid() == self._owner:
            self._end_workers(self._running)
            self._local.close()

    def _end_workers(self, leaving: Iterable[Worker]) -> None:
        """Kill some workers, all before any is waited for, so that a Ctrl-C in between leaves none writing."""
        workers = list(leaving)
        for worker in workers:
            self.is_ready = False
            worker.kill()
        for worker in workers:
            worker.end()
            self._workers[self._workers.index(worker)] = None

    def set_program(self, codes: list[Code]) -> None:
        if codes != self._codes:
            self._codes, self.is_ready = codes, False

    def prepare(self, should_stop: Callable[[], bool]) -> None:
        """See that every worker is running and has loaded the program. `should_stop` is asked while waiting."""
        if self._workers:
            self.start()
            self._load_dispatch()
            self._ship(self._codes, should_stop)
        else:
            self._local.load(self._codes)
        self.is_ready = True

    def _load_dispatch(self) -> None:
        self._run_stage = direct(run_stage)
        preload(await_barrier, time_stage, recall)
        code_of(serve)

    def _ship(self, codes: list[Code], should_stop: Callable[[], bool]) -> None:
        """Recall the workers and send each the program. They load it side by side, and one's death spares the rest."""
        deadline, unsettled, losses = time.monotonic() + _START_LIMIT_S, self._running, []

        def is_late() -> bool:
            return should_stop() or time.monotonic() > deadline

        try:
            recall(self._shared)
            for worker in unsettled:
                worker.send(self._shared.generation, codes, is_late)
            for worker in list(unsettled):
                if loss := worker.await_ready(is_late):
                    losses.append(loss)
                else:
                    unsettled.remove(worker)
        finally:
            self._end_workers(unsettled)  # they may be half way through the exchange
        if losses:
            raise losses[0]

    # In a tick's script

    def _way(self) -> tuple[int, int, int]:
        """Who runs a stage; the time after which Python takes over, or 0; and the time that is long."""
        return (ON_WORKERS, _CHECK_EVERY_NS, NEVER_NS) if self._workers else (HERE, 0, NEVER_NS)

    def brief(self, should_stop: Callable[[], bool]) -> None:
        """Before a script goes on, tell it how to run stages."""
        crew, self._local.stop_callback.should_stop = self._crew, should_stop
        crew.way, crew.limit_ns, crew.short_ns = self._way()
        crew.entries = self._local.entries
        if self.after_stage or self._arena.expected or not self.is_ready:
            crew.way = BY_PYTHON

    def running(self, first_job: int, last_job: int, should_stop: Callable[[], bool]) -> Action:
        """`run` as an action."""
        was_long = ctypes.c_int64(self._LONG_AT_FIRST)

        def finish() -> None:
            self._run_jobs((first_job, last_job), should_stop, was_long, self._crew.worked_ns)
            self._after((first_job, last_job))

        return native(try_stage, self._shared, self._crew, first_job, last_job, was_long, then=finish)

    def running_here(self, jobs: tuple[int, int], actions: Callable[[int], list[Action]]) -> list[Action]:
        """Some actions that are a stage. They are given the address through which kernels ask whether to stop."""
        way, after = word_of(self._crew, "way"), functools.partial(self._after, jobs)
        return [
            *actions(self._local.stop_callback.address),
            native(is_above, way, ctypes.c_int64(ON_WORKERS), then=after),
        ]

    def raise_caught(self) -> None:
        """Raise what interrupted a stage in this process."""
        self._local.stop_callback.raise_caught()

    def settle(self) -> None:
        """After an exception, see that no worker is writing."""
        if self._crew.way == ON_WORKERS and self._crew.worked_ns == NONE and self.is_ready and self._late():
            self._abort()

    # From Python

    def _after(self, jobs: tuple[int, int]) -> None:
        if self.after_stage:
            self.after_stage(*jobs)

    def run(self, first_job: int, last_job: int, should_stop: Callable[[], bool]) -> None:
        """Run one stage to its barrier. When this returns or raises, no worker is writing."""
        if first_job < last_job:
            if len(self._long_runs) > _MOST_STAGES:
                self._long_runs.clear()
            was_long = self._long_runs.setdefault((self._shared.jobs, first_job), ctypes.c_int64(self._LONG_AT_FIRST))
            self._run_jobs((first_job, last_job), should_stop, was_long, UNSTARTED)
        self._after((first_job, last_job))

    def run_here(self, jobs: tuple[int, int], function: Callable[[int], None], should_stop: Callable[[], bool]) -> None:
        """Run a stage in this process while the workers rest. `function` is as `LocalRunner.call` takes it."""
        self._local.call(function, should_stop)
        self._after(jobs)

    def _run_jobs(self, jobs: tuple[int, int], should_stop: Callable[[], bool], was_long: Any, worked_ns: int) -> None:
        """`worked_ns` is UNSTARTED, or what a script's attempt at the stage gave."""
        if self._workers:
            self._run_on_workers(jobs, self.count, should_stop, is_begun=worked_ns != UNSTARTED)
        else:
            self._commit_ahead(jobs)
            self._local.run(jobs, should_stop)

    def _run_on_workers(
        self, jobs: tuple[int, int], sharers: int, should_stop: Callable[[], bool], is_begun: bool = False
    ) -> int:
        """Have the workers run a stage to its end, and give the time that they worked."""
        shared, commits = self._shared, not jobs[0] and self._arena.expected
        try:
            limit_ns = 0 if commits else _CHECK_EVERY_NS
            worked_ns = NONE if is_begun else self._run_stage(ctypes.addressof(shared), *jobs, sharers, limit_ns)
            if worked_ns != NONE:
                return worked_ns
            self._commit_ahead(jobs) if commits else self._check(should_stop)
            while not await_barrier(shared, _CHECK_EVERY_NS):
                self._check(should_stop)
            return time_stage(shared)
        except BaseException:
            self._abort()
            raise

    def _commit_ahead(self, jobs: tuple[int, int]) -> None:
        """During a tick's first stage, the coordinator commits memory that will soon be needed."""
        if not jobs[0] and self._arena.expected:
            with uninterrupted():
                self._arena.commit_ahead()

    def _late(self) -> list[Worker]:
        return [worker for worker in self._running if worker.state.finished != self._shared.generation]

    def _check(self, should_stop: Callable[[], bool]) -> None:
        for worker in self._running:
            if worker.is_dead():
                raise worker.death()
        # With none late, one may still have been stopped between its last chunk and the barrier.
        if should_stop() and (late := self._late() or [worker for worker in self._running if worker.is_stopped()]):
            task = max(worker.state.task for worker in late)
            self._end_workers(late)
            raise Interruption(task)

    def _abort(self) -> None:
        self.is_ready = False  # the recall also proves that the rest have left the barrier
        self._shared.failed += 1
        deadline = time.monotonic() + _GRACE_S
        try:
            while any(not worker.is_dead() for worker in self._late()) and time.monotonic() < deadline:
                time.sleep(0.001)
        finally:
            late = self._late()
            self._end_workers(worker for worker in self._running if worker in late or worker.is_dead())
        time_stage(self._shared)

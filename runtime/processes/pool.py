"""The coordinator's side of the workers: it starts them, runs stages on them, and ends them."""

import ctypes
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tickfence.kernel.calling import direct, preload
from tickfence.shm_layout import linux
from tickfence.shm_layout.shared_world import SharedWorld, WorkerState
from tickfence.shm_layout.storage.arena import Arena
from tickfence.workers.dispatch import await_barrier, open_stage, run_chunks, run_stage, time_stage
from tickfence.workers.program import Code, Program
from .worker import Interruption, Worker

__all__ = ["Interruption", "WorkerPool"]

_CHECK_EVERY_NS = 20_000_000
_GRACE_S = 1.0
_START_LIMIT_S = 120.0


class _StopCallback:
    """A C callback by which a long kernel in this process asks whether to stop. Signal handlers run during it."""

    def __init__(self) -> None:
        self.should_stop: Callable[[], bool] | None = None  # set for each stage
        self._caught: list[BaseException] = []
        answers = self._answers()
        next(answers)
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int64)(answers.__next__)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def _answers(self) -> Iterator[bool]:
        """A generator resumes inside its `try`, where a function could be interrupted before reaching it."""
        while True:
            try:
                while True:
                    yield bool(self._caught) or (self.should_stop is not None and self.should_stop())
            except GeneratorExit:
                return
            except BaseException as error:
                self._caught.append(error)

    def raise_caught(self) -> None:
        if self._caught:
            error, self._caught = self._caught[0], []
            raise error


class WorkerPool:
    """With no workers, the calling process runs the same kernels."""

    def __init__(self, arena: Arena, shared: SharedWorld, count: int) -> None:
        self._arena, self._shared, self._owner = arena, shared, os.getpid()
        shared.worker_count = max(count, 1)
        address = shared.worker_states = arena.block(shared.worker_count * ctypes.sizeof(WorkerState)).address
        self.worker_states: list[WorkerState] = list((WorkerState * shared.worker_count).from_address(address))
        cores = linux.usable_cores()
        shared.spin_ns = 2_000_000 if count <= cores else 0
        shared.coordinator_spin_ns = 2_000_000 if count < cores else 100_000 if count == cores else 0
        self.after_stage: Callable[[int, int], None] | None = None  # is given the stage's range of jobs
        self._codes: list[Code] = []
        self._shipped = False
        self._local = Program()
        self._stop_callback = _StopCallback()
        self._workers: list[Worker | None] = [None] * count
        self._run_stage: Any = None
        if not count:
            shared.should_stop = self._stop_callback.address

    @property
    def _running(self) -> list[Worker]:
        return [worker for worker in self._workers if worker]

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._running]

    @property
    def is_ready(self) -> bool:
        return self._shipped

    def start(self) -> None:
        """Launch each worker that is missing. They boot while the coordinator compiles."""
        for index, worker in enumerate(self._workers):
            if worker is None:
                self._workers[index] = Worker(self._arena, self._shared, self.worker_states[index])

    def close(self) -> None:
        if os.getpid() == self._owner:
            self._end_workers(self._running)
            self._local.load([])

    def _end_workers(self, leaving: Iterable[Worker]) -> None:
        """All are killed before any is waited for, so that a Ctrl-C in between leaves none writing."""
        workers = list(leaving)
        for worker in workers:
            self._shipped = False
            worker.kill()
        for worker in workers:
            worker.end()
            self._workers[self._workers.index(worker)] = None

    def set_program(self, codes: list[Code]) -> None:
        if codes != self._codes:
            self._codes, self._shipped = codes, False

    def prepare(self, should_stop: Callable[[], bool]) -> None:
        """See that every worker is running and has loaded the program. `should_stop` is asked while waiting."""
        if self._workers:
            self.start()
            self._run_stage = direct(run_stage)
            preload(await_barrier, time_stage)
            self._ship(should_stop)
        else:
            self._local.load(self._codes)
            preload(run_chunks, open_stage, time_stage)
        self._shipped = True

    def _ship(self, should_stop: Callable[[], bool]) -> None:
        """Recall the workers and send each the program. They load it side by side, and one's death spares the rest."""
        deadline, unsettled, losses = time.monotonic() + _START_LIMIT_S, self._running, []

        def is_late() -> bool:
            return should_stop() or time.monotonic() > deadline

        try:
            self._run_stage(ctypes.addressof(self._shared), 0, 0, 0)
            for worker in unsettled:
                worker.send(self._shared.generation, self._codes, is_late)
            for worker in list(unsettled):
                if loss := worker.await_ready(is_late):
                    losses.append(loss)
                else:
                    unsettled.remove(worker)
        finally:
            self._end_workers(unsettled)  # they may be half way through the exchange
        if losses:
            raise losses[0]

    def run(self, first_job: int, last_job: int, should_stop: Callable[[], bool]) -> None:
        """Run one stage to its barrier. When this returns or raises, no worker is writing."""
        shared = self._shared
        if not self._workers:
            self._run_here(first_job, last_job, should_stop)
        elif first_job < last_job:
            try:
                if not self._run_stage(ctypes.addressof(shared), first_job, last_job, _CHECK_EVERY_NS) & 1:
                    self._check(should_stop)
                    while not await_barrier(shared, _CHECK_EVERY_NS):
                        self._check(should_stop)
                    time_stage(shared)
            except BaseException:
                self._abort()
                raise
        if self.after_stage:
            self.after_stage(first_job, last_job)

    def _run_here(self, first_job: int, last_job: int, should_stop: Callable[[], bool]) -> None:
        self._stop_callback.should_stop = should_stop
        open_stage(self._shared, first_job, last_job)
        run_chunks(self._shared, self.worker_states[0], self._local.entries)  # type: ignore[arg-type]
        time_stage(self._shared)
        self._stop_callback.raise_caught()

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
        self._shipped = False  # the recall also proves that the rest have left the barrier
        self._shared.failed += 1
        deadline = time.monotonic() + _GRACE_S
        try:
            while any(not worker.is_dead() for worker in self._late()) and time.monotonic() < deadline:
                time.sleep(0.001)
        finally:
            late = self._late()
            self._end_workers(worker for worker in self._running if worker in late or worker.is_dead())
        time_stage(self._shared)

"""The coordinator's side of the workers: it starts them, runs stages on them, and ends them."""

import contextlib
import ctypes
import os
import pickle
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import psutil

from tickfence.errors import CapacityError
from tickfence.kernel.calling import code_of, direct, preload
from tickfence.shm_layout import linux
from tickfence.shm_layout.shared_world import SharedWorld, WorkerState
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.structs import NONE
from tickfence.workers.dispatch import await_barrier, run_alone, run_stage, serve, time_stage
from tickfence.workers.program import Code, Program
from ..signals import uninterrupted
from .child import Child

_CHECK_EVERY_NS = 20_000_000
_GRACE_S = 1.0
_START_LIMIT_S = 120.0
_PATIENCE_S = 0.02


@dataclass
class Interruption(Exception):
    """A stage did not finish. `task` is where the worker was, or NONE; no `pid` means that it was told to stop."""

    task: int = NONE
    pid: int | None = None
    cause: str = ""


class Worker(Child):
    """One worker: its process, and the socket that carries code. No call waits for ever."""

    def __init__(self, arena: Arena, shared: SharedWorld, state: WorkerState) -> None:
        self.state, self._is_new = state, True
        state.task, state.has_numba = NONE, 0
        try:
            self._channel, theirs = socket.socketpair()
            numbers = [theirs.fileno(), arena.descriptor, arena.base, arena.size]
            numbers += [ctypes.addressof(shared), ctypes.addressof(state)]
            with theirs:
                theirs.setblocking(True)  # whatever the user's default timeout
                super().__init__("tickfence.workers.process", numbers, [theirs.fileno(), arena.descriptor])
        except OSError as error:
            raise CapacityError(
                f"A worker cannot start: {error.strerror}. Use fewer workers, or raise `ulimit -n` and `ulimit -u`."
            ) from None
        self._channel.settimeout(_PATIENCE_S)

    def is_stopped(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return self.process.status() == psutil.STATUS_STOPPED
        return False

    def end(self) -> None:
        super().end()
        self._channel.close()

    def death(self) -> Interruption:
        return Interruption(self.state.task, self.process.pid, self.wait())

    def send(self, generation: int, codes: list[Code], is_late: Callable[[], bool]) -> None:
        """Send the program to a recalled worker. If that fails, so does `await_ready`."""
        loop = pickle.dumps(code_of(serve)) if self._is_new else b""
        unsent, self._is_new = memoryview(loop + pickle.dumps((generation, codes))), False
        while unsent:
            try:
                unsent = unsent[self._channel.send(unsent, socket.MSG_NOSIGNAL) :]
            except TimeoutError:
                if is_late():
                    return
            except OSError:
                return

    def await_ready(self, is_late: Callable[[], bool]) -> Interruption | None:
        """None once the worker holds the program."""
        while True:
            try:
                return None if self._channel.recv(1) else self.death()
            except TimeoutError:
                if self.is_dead():
                    return self.death()
                if is_late():
                    return Interruption(NONE, self.process.pid, "did not answer")
            except OSError:
                return self.death()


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
        cores = linux.cpu_capacity()
        shared.spin_ns = 2_000_000 if count <= cores else 0
        shared.coordinator_spin_ns = 2_000_000 if count < cores else 100_000 if count == cores else 0
        self.after_stage: Callable[[int, int], None] | None = None  # is given the stage's range of jobs
        self._codes: list[Code] = []
        self.is_ready = False  # every worker is running, and has the program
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
            self._run_stage = direct(run_stage)
            preload(await_barrier, time_stage)
            self._ship(should_stop)
        else:
            self._local.load(self._codes)
            self._run_alone = direct(run_alone)
        self.is_ready = True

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
        """Run one stage to its barrier. When this returns or raises, no worker is writing.

        While it waits for a tick's first stage, the coordinator commits memory that will soon be needed.
        """
        shared, commits = self._shared, not first_job and self._arena.expected
        if not self._workers:
            if commits:
                self._commit_ahead()
            self._run_here(first_job, last_job, should_stop)
        elif first_job < last_job:
            wait_ns = 0 if commits else _CHECK_EVERY_NS
            try:
                if not self._run_stage(ctypes.addressof(shared), first_job, last_job, wait_ns) & 1:
                    self._commit_ahead() if commits else self._check(should_stop)
                    while not await_barrier(shared, _CHECK_EVERY_NS):
                        self._check(should_stop)
                    time_stage(shared)
            except BaseException:
                self._abort()
                raise
        if self.after_stage:
            self.after_stage(first_job, last_job)

    def _commit_ahead(self) -> None:
        with uninterrupted():
            self._arena.commit_ahead()

    def _run_here(self, first_job: int, last_job: int, should_stop: Callable[[], bool]) -> None:
        self._stop_callback.should_stop = should_stop
        self._run_alone(ctypes.addressof(self._shared), first_job, last_job, self._local.table)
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

"""The coordinator's side of the workers: it starts them, runs stages on them, and ends them."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import psutil

from ..shm_layout import linux
from ..shm_layout.arena import Arena
from ..shm_layout.native.calling import code_of, preload
from ..shm_layout.structs import NONE
from .board import Board, Seat
from .dispatch import await_barrier, open_stage, run_chunks, serve, time_stage
from .program import Code, Program

_CHECK_EVERY_NS = 20_000_000
_GRACE_S = 1.0
_START_LIMIT_S = 120.0
# It needs no `__main__` guard in the user's script, and finds the same Tickfence as the coordinator.
_LAUNCH = "import sys; sys.path[:0] = {!r}; from tickfence.workers.process import main; main()"


@dataclass
class Interruption(Exception):
    """A stage did not finish. `task` is where the worker was, or NONE; no `pid` means that it was told to stop."""

    task: int = NONE
    pid: int | None = None
    cause: str = ""


@dataclass(frozen=True)
class Usage:
    pid: int
    cpu_seconds: float
    memory_bytes: int


class _Worker:
    def __init__(self, arena: Arena, board: Board, seat: Seat) -> None:
        self.seat, self.is_new = seat, True
        self.connection, theirs = Pipe()
        numbers = [os.getpid(), theirs.fileno(), arena.descriptor, arena.base, arena.size]
        numbers += [ctypes.addressof(board), ctypes.addressof(seat)]
        path = [entry for entry in sys.path if entry.endswith("-packages")]
        with theirs:
            self.process = psutil.Popen(
                [sys.executable, "-P", "-c", _LAUNCH.format([*path, str(Path(__file__).parents[2])])]
                + [str(number) for number in numbers],
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), arena.descriptor),
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is the coordinator's to handle
            )

    def is_dead(self) -> bool:
        return self.process.poll() is not None

    def end(self) -> None:
        if not self.is_dead():
            with contextlib.suppress(psutil.Error):
                self.process.kill()
            self.process.wait()
        self.connection.close()

    def obituary(self) -> Interruption:
        status = int(self.process.returncode)
        cause = f"was killed by {signal.Signals(-status).name}" if -32 < status < 0 else f"exited with status {status}"
        return Interruption(self.seat.task, self.process.pid, cause)


class _Watch:
    """Lets a long loop in this process ask Python whether to go on, which is also when signal handlers run."""

    def __init__(self) -> None:
        self.should_stop: Callable[[], bool] = bool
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
                    yield bool(self._caught) or self.should_stop()
            except GeneratorExit:
                return
            except BaseException as error:
                self._caught.append(error)

    def raise_caught(self) -> None:
        if self._caught:
            error, self._caught = self._caught[0], []
            raise error


class Pool:
    """With no workers, the calling process runs the same kernels."""

    def __init__(self, arena: Arena, board: Board, count: int) -> None:
        self._arena, self._board, self._owner = arena, board, os.getpid()
        board.seat_count = max(count, 1)
        address = board.seats = arena.block(board.seat_count * ctypes.sizeof(Seat)).address
        self.seats: list[Seat] = list((Seat * board.seat_count).from_address(address))
        cores = linux.usable_cores()
        board.spin_ns = 2_000_000 if count <= cores else 0
        board.coordinator_spin_ns = 2_000_000 if count < cores else 100_000 if count == cores else 0
        self._codes: list[Code] = []
        self._shipped = False
        self._local = Program()
        self._watch = _Watch()
        self._workers: list[_Worker | None] = [None] * count
        if not count:
            board.should_stop = self._watch.address

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers if worker]

    @property
    def is_ready(self) -> bool:
        return self._shipped

    def usage(self) -> list[Usage]:
        found = []
        for process in [worker.process for worker in self._workers if worker]:
            with contextlib.suppress(psutil.Error), process.oneshot():
                found.append(Usage(process.pid, sum(process.cpu_times()[:2]), process.memory_info().rss))
        return found

    def start(self) -> None:
        """Launch a worker for each empty seat. They boot while the coordinator compiles."""
        for index, worker in enumerate(self._workers):
            if worker is None:
                self._workers[index] = _Worker(self._arena, self._board, self.seats[index])

    def close(self) -> None:
        if os.getpid() == self._owner:
            self._dismiss(self._workers)
            self._local.load([])

    def _dismiss(self, leaving: list[Any]) -> None:
        for worker in filter(None, list(leaving)):
            worker.end()
            self._workers[self._workers.index(worker)] = None
            self._shipped = False

    def set_program(self, codes: list[Code]) -> None:
        self._codes, self._shipped = codes, False

    def prepare(self, should_stop: Callable[[], bool]) -> None:
        """Have every seat filled by a worker that holds the program. `should_stop` is asked while waiting."""
        if self._workers:
            self.start()
            try:
                self._ship(should_stop)
            except BaseException:
                self._dismiss(self._workers)  # some may be half way through the exchange
                raise
        else:
            self._local.load(self._codes)
            preload(run_chunks)
        preload(open_stage, await_barrier, time_stage)
        self._shipped = True

    def _ship(self, should_stop: Callable[[], bool]) -> None:
        workers = [worker for worker in self._workers if worker]
        open_stage(self._board, 0, 0)
        deadline = time.monotonic() + _START_LIMIT_S
        for worker in workers:
            try:
                # One that is stopped never reads, and a full pipe would hold the coordinator for ever.
                while worker.process.status() == psutil.STATUS_STOPPED:
                    self._pause(worker, should_stop, deadline)
                    time.sleep(0.01)
                if worker.is_new:
                    worker.connection.send(code_of(serve))
                worker.seat.finished, worker.seat.task = self._board.generation, NONE
                worker.connection.send(self._codes)
                worker.is_new = False
                while not worker.connection.poll(0.02):
                    self._pause(worker, should_stop, deadline)
                worker.connection.recv()
            except (EOFError, OSError, psutil.Error):
                worker.process.wait()
                raise worker.obituary() from None

    def _pause(self, worker: _Worker, should_stop: Callable[[], bool], deadline: float) -> None:
        if should_stop() or time.monotonic() > deadline:
            raise Interruption(NONE, worker.process.pid, "did not answer")

    def run(self, first_job: int, last_job: int, should_stop: Callable[[], bool]) -> None:
        """Run one stage to its barrier. When this returns or raises, no worker is writing."""
        board = self._board
        open_stage(board, first_job, last_job)
        if not self._workers:
            self._watch.should_stop = should_stop
            run_chunks(board, self.seats[0], self._local.entries)  # type: ignore[arg-type]
        try:
            self._watch.raise_caught()
            while self._workers and not await_barrier(board, _CHECK_EVERY_NS):
                self._check(should_stop)
        except BaseException:
            self._abort()
            raise
        finally:
            time_stage(board)

    def _late(self) -> list[_Worker]:
        return [w for w in self._workers if w and w.seat.finished != self._board.generation]

    def _check(self, should_stop: Callable[[], bool]) -> None:
        for worker in self._workers:
            if worker and worker.is_dead():
                raise worker.obituary()
        if should_stop() and (late := self._late()):
            task = max(worker.seat.task for worker in late)
            self._dismiss(late)
            raise Interruption(task)

    def _abort(self) -> None:
        self._board.failed += 1
        deadline = time.monotonic() + _GRACE_S
        while any(not worker.is_dead() for worker in self._late()) and time.monotonic() < deadline:
            time.sleep(0.001)
        self._dismiss([w for w in self._workers if w and (w.is_dead() or w in self._late())])
        self._shipped = False  # the recall also proves that the rest have left the barrier

"""The coordinator's hold on one worker process. No call here waits on a worker for ever."""

import contextlib
import ctypes
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from tickfence.errors import CapacityError
from tickfence.kernel.calling import code_of
from tickfence.shm_layout.shared_world import SharedWorld, WorkerState
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.structs import NONE
from tickfence.workers.dispatch import serve
from tickfence.workers.program import Code

_PATIENCE_S = 0.02


@dataclass
class Interruption(Exception):
    """A stage did not finish. `task` is where the worker was, or NONE; no `pid` means that it was told to stop."""

    task: int = NONE
    pid: int | None = None
    cause: str = ""


def python_running(module: str) -> list[str]:
    """A command that calls a module's `main`. It needs no `__main__` guard in the user's script, and finds the same
    Tickfence as this process."""
    root, libraries = str(Path(__file__).parents[3]), [entry for entry in sys.path if entry.endswith("-packages")]
    launch = f"import sys; sys.path[:0] = {[root, *libraries]!r}; from {module} import main; main()"
    return [sys.executable, "-P", "-u", "-c", launch]


def ending(status: int) -> str:
    """How a process ended, in words."""
    return f"was killed by {signal.Signals(-status).name}" if -32 < status < 0 else f"exited with status {status}"


class Worker:
    def __init__(self, arena: Arena, shared: SharedWorld, state: WorkerState) -> None:
        self.state, self._is_new = state, True
        state.task, state.has_numba = NONE, 0
        try:
            self._channel, theirs = socket.socketpair()
            numbers = [os.getpid(), theirs.fileno(), arena.descriptor, arena.base, arena.size]
            numbers += [ctypes.addressof(shared), ctypes.addressof(state)]
            with theirs:
                theirs.setblocking(True)  # whatever the user's default timeout
                self.process = psutil.Popen(
                    [*python_running("tickfence.workers.process"), *map(str, numbers)],
                    stdin=subprocess.DEVNULL,
                    pass_fds=(theirs.fileno(), arena.descriptor),
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                    process_group=0,  # Ctrl-C is the coordinator's to handle
                )
        except OSError as error:
            raise CapacityError(
                f"A worker cannot start: {error.strerror}. Use fewer workers, or raise `ulimit -n` and `ulimit -u`."
            ) from None
        self._channel.settimeout(_PATIENCE_S)

    def is_dead(self) -> bool:
        return self.process.poll() is not None

    def is_stopped(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return self.process.status() == psutil.STATUS_STOPPED
        return False

    def kill(self) -> None:
        if not self.is_dead():
            with contextlib.suppress(psutil.Error):
                self.process.kill()

    def end(self) -> None:
        self.kill()
        self.process.wait()
        self._channel.close()

    def death(self) -> Interruption:
        return Interruption(self.state.task, self.process.pid, ending(int(self.process.wait() or 0)))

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

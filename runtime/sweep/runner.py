"""Runs happen in a child process that is used again and again, so that one which crashes is only a row.

The child never imports MPI, which would abort the job that its parent belongs to.
"""

import contextlib
import os
import subprocess
import sys
import threading
import time
import warnings
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from tickfence.errors import ConfigError, TickfenceError
from tickfence.model.places import describe
from tickfence.model.sources import file_hash
from ..processes.worker import ending, python_running
from ..tick.recovery import MOST_DEATHS
from ..world import World, engine_of
from .study import Row, Trial


def _run(job: Trial) -> Row:
    began, row = time.perf_counter(), {}
    try:
        with World.load(
            job.model, params=job.settings, workers=0, seed=job.seed, tick_timeout=job.tick_timeout
        ) as world:
            try:
                row = dict(world.step(job.ticks).totals)
            finally:
                row["ticks_run"] = world.tick
            row |= {"entities": sum(world.count(p.name) for p in engine_of(world).registry), "digest": world.digest()}
    except (Exception, SystemExit) as error:
        row["error"] = str(error) if isinstance(error, TickfenceError) else describe(error)
    return {**row, "seconds": round(time.perf_counter() - began, 6)}


def _exit_with(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


def main() -> None:
    """The child's life. Its standard input is a pipe that closes when its parent ends, however that happens."""
    threading.Thread(target=_exit_with, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    warnings.simplefilter("ignore")  # loading warned once already, in the parent
    connection = Connection(int(sys.argv[1]))
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(_run(connection.recv()))


class Runner:
    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._lock, self._closed = threading.Lock(), False

    def _started(self) -> tuple[subprocess.Popen[bytes], Connection]:
        with self._lock:
            if self._closed:
                raise ConfigError("The sweep has ended.")
            if self._child is None:
                ours, theirs = Pipe()
                with theirs:
                    process = subprocess.Popen(
                        [*python_running(__name__), str(theirs.fileno())],
                        stdin=subprocess.PIPE,
                        pass_fds=[theirs.fileno()],
                        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                        process_group=0,  # Ctrl-C is the parent's to handle
                    )
                self._child = process, ours
            return self._child

    def run(self, job: Trial) -> Row:
        """A run whose process is killed starts again, as a tick would, and the third death is its error."""
        for _ in range(MOST_DEATHS):
            process, connection = self._started()
            try:
                connection.send(job)
                row: Row = connection.recv()
            except (EOFError, OSError):
                with process, connection:
                    self._child, status = None, process.wait()
                continue
            if file_hash(job.model) != job.sha256:
                raise ConfigError(
                    f"{job.model} changed during the sweep. Undo the edit and rerun, or use another --out."
                )
            return row
        return {"error": f"The run's process {ending(status)}, {MOST_DEATHS} times. Try it with `tickfence run`."}

    def close(self) -> None:
        """It may be called while another thread waits in `run`."""
        with self._lock:
            self._closed, child = True, self._child
        if child:
            child[0].kill()
            child[0].wait()

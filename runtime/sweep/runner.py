"""Run a sweep's trials in a reused child process, so that a crash costs one row of the table and not the sweep.

The child never imports MPI, which would abort the job that its parent belongs to.
"""

import contextlib
import sys
import threading
import time
import warnings
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from tickfence.errors import ConfigError, TickfenceError
from tickfence.model.places import describe
from tickfence.model.sources import file_hash
from ..processes.child import Child
from ..tick.ticker import MOST_DEATHS
from ..world import World, engine_of
from .study import Row, Trial


def _run(trial: Trial) -> Row:
    began, row = time.perf_counter(), {}
    try:
        with World.load(
            trial.model, params=trial.settings, workers=0, seed=trial.seed, tick_timeout=trial.tick_timeout
        ) as world:
            try:
                row = engine_of(world).model.totals.by_column(world.step(trial.ticks).totals)
            finally:
                row["ticks_run"] = world.tick
            row |= {"entities": sum(world.count(p.name) for p in engine_of(world).registry), "digest": world.digest()}
    except (Exception, SystemExit) as error:
        row["error"] = str(error) if isinstance(error, TickfenceError) else describe(error)
    return {**row, "seconds": round(time.perf_counter() - began, 6)}


def main() -> None:
    """In the child: run each trial that arrives, and send its row back."""
    warnings.simplefilter("ignore")  # loading warned once already, in the parent
    connection = Connection(int(sys.argv[1]))
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(_run(connection.recv()))


class Runner:
    def __init__(self) -> None:
        self._child: tuple[Child, Connection] | None = None
        self._lock, self._closed = threading.Lock(), False

    def _started(self) -> tuple[Child, Connection]:
        with self._lock:
            if self._closed:
                raise ConfigError("The sweep has ended.")
            if self._child is None:
                ours, theirs = Pipe()
                with theirs:
                    self._child = Child(__name__, [theirs.fileno()], [theirs.fileno()]), ours
            return self._child

    def run(self, trial: Trial) -> Row:
        """A run whose process is killed starts again, as a tick would, and the third death is its error."""
        for _ in range(MOST_DEATHS):
            child, connection = self._started()
            try:
                connection.send(trial)
                row: Row = connection.recv()
            except (EOFError, OSError):
                with connection:
                    self._child, ending = None, child.wait()
                continue
            if file_hash(trial.model) != trial.sha256:
                raise ConfigError(
                    f"{trial.model} changed during the sweep. Undo the edit and rerun, or use another --out."
                )
            return row
        return {"error": f"The run's process {ending}, {MOST_DEATHS} times. Try it with `tickfence run`."}

    def close(self) -> None:
        """It may be called while another thread waits in `run`."""
        with self._lock:
            self._closed, child = True, self._child
        if child:
            child[0].end()

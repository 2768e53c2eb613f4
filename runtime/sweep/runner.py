"""Run a sweep's trials in a reused child process, so that a crash costs one row of the table and not the sweep.

The child never imports MPI, which would abort the job that its parent belongs to.
"""

import contextlib
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from tickfence.errors import ConfigError, TickfenceError
from tickfence.model.loading.sources import file_hash
from tickfence.model.source.places import describe
from ..processes.child import Child
from ..tick.ticker import MOST_DEATHS
from ..world import World, engine_of
from .study import TICK, Row, Trial

_BATCH_S = 0.05  # after which the rest of a batch is handed back


def _history(world: World) -> list[Row]:
    totals, past = engine_of(world).model.totals, world.history()
    values = [
        {name: kind.from_numpy(past[name][at]) for name, kind in totals.types.items()} for at in range(world.tick)
    ]
    return [{TICK: tick, **totals.by_column(each)} for tick, each in enumerate(values, 1)]


@contextlib.contextmanager
def _model_file(trial: Trial) -> Iterator[Path]:
    """The path of a trial's model, or of a temporary copy if this machine lacks the file."""
    if trial.model.exists():
        yield trial.model
        return
    with tempfile.TemporaryDirectory(prefix="tickfence-") as folder:
        for name, content in trial.files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        yield Path(folder, trial.model.name)


class _Bench:
    """In the child: the one world that does every run. A runner serves one sweep, and so one model."""

    def __init__(self, trial: Trial, closing: contextlib.ExitStack) -> None:
        self._model, self._closing = closing.enter_context(_model_file(trial)), closing
        self._world: World | None = None

    def _started(self, trial: Trial) -> World:
        if self._world:
            self._world.reset(trial.seed, trial.settings)
        else:
            options = {"workers": 0, "seed": trial.seed, "tick_timeout": trial.tick_timeout}
            self._world = self._closing.enter_context(World.load(self._model, params=trial.settings, **options))
        return self._world

    def run(self, trial: Trial) -> list[Row]:
        """Do a run, and give its row, or with a history one for each tick done."""
        began, row, ticks = time.perf_counter(), {}, []
        try:
            engine = engine_of(world := self._started(trial))
            try:
                row = engine.model.totals.by_column(world.step(trial.ticks).totals)
            finally:
                row["ticks_run"], ticks = world.tick, _history(world) if trial.history else []
            row["entities"] = sum(population.table.population for population in engine.registry)
            row["digest"] = world.digest()
        except (Exception, SystemExit) as error:
            cause = str(error) if isinstance(error, TickfenceError) else describe(error)
            row["error"] = cause.replace(str(self._model.parent), str(trial.model.parent))
        row["seconds"] = round(time.perf_counter() - began, 6)
        return [row | tick for tick in ticks] or [row]


def main() -> None:
    """In the child: run the first trials of each batch that arrives, and send their rows back."""
    warnings.simplefilter("ignore")  # loading warned once already, in the parent
    connection, bench = Connection(int(sys.argv[1])), None
    with contextlib.suppress(EOFError, ConnectionError), contextlib.ExitStack() as closing:
        while True:
            trials: list[Trial] = connection.recv()
            if bench is None:
                sys.path[:0], bench = trials[0].import_paths, _Bench(trials[0], closing)
            runs, until = list[list[Row]](), time.monotonic() + _BATCH_S
            while len(runs) < len(trials) and not (runs and time.monotonic() > until):
                runs.append(bench.run(trials[len(runs)]))
            connection.send(runs)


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

    def run(self, trials: list[Trial]) -> list[list[Row]]:
        """The rows of at least the first trial, and of as many more as are quickly done.

        A run whose process is killed starts again, as a tick would, and the third death is its error.
        """
        trial, deaths = trials[0], 0
        while deaths < MOST_DEATHS:
            child, connection = self._started()
            try:
                connection.send(trials)
                runs: list[list[Row]] = connection.recv()
            except (EOFError, OSError):
                with connection:
                    self._child, ending = None, child.wait()
                trials, deaths = [trial], deaths + (len(trials) == 1)  # any of several may be to blame
                continue
            if trial.model.exists() and file_hash(trial.model) != trial.sha256:
                raise ConfigError(
                    f"{trial.model} changed during the sweep. Undo the edit and rerun, or use another --out."
                )
            return runs
        return [[{"error": f"The run's process {ending}, {MOST_DEATHS} times. Try it with `tickfence run`."}]]

    def close(self) -> None:
        """End the child process, also while another thread waits in `run`."""
        with self._lock:
            self._closed, child = True, self._child
        if child:
            child[0].end()

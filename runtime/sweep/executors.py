"""Hand the runs that a table lacks to this machine's cores or to MPI ranks, and write the table as they return."""

import contextlib
import itertools
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait

from tickfence.errors import ConfigError
from tickfence.kernel import cache
from tickfence.shm_layout import linux
from .runner import Runner
from .study import Key, Row, Study, Trial
from .table import ResultTable

# What MPICH, Open MPI and `srun` tell the processes that they start.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_WAKE_S = 0.1
_WORK_PER_WRITE = 20  # writing takes no more than about a twentieth of the time, however long the table

_runners: dict[int, Runner] = {}  # by thread


def run_trial(trial: Trial) -> Row:
    return _runners.setdefault(threading.get_ident(), Runner()).run(trial)


@contextlib.contextmanager
def _some_cache() -> Iterator[None]:
    """With nowhere to keep compiled code, every run would compile again."""
    with contextlib.suppress(OSError):
        cache.folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.access(cache.folder(), os.W_OK):
        yield
        return
    with tempfile.TemporaryDirectory(prefix="tickfence-") as folder:
        os.environ["TICKFENCE_CACHE"] = folder
        yield


@contextlib.contextmanager
def _local(count: int) -> Iterator[tuple[Executor, int]]:
    threads = ThreadPoolExecutor(count)
    try:
        yield threads, count
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def _ranks(launched: int) -> Iterator[tuple[Executor, int] | None]:
    try:
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
    except (ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ConfigError(f"A sweep under MPI needs mpi4py ({cause}). Run: pip install 'tickfence[mpi]'") from None
    if MPI.COMM_WORLD.size != launched:
        raise ConfigError(
            f"{launched} processes were started, but MPI sees {MPI.COMM_WORLD.size}, so each would do every run. "
            "Use the `mpiexec` of the MPI library that mpi4py loads, such as the one beside this Python."
        )
    with MPICommExecutor(MPI.COMM_WORLD) as ranks:
        yield None if ranks is None else (ranks, launched - 1)


@contextlib.contextmanager
def executor(workers: int | None) -> Iterator[tuple[Executor, int] | None]:
    """An executor for `run_trial`, and how many it runs at once. MPI ranks after the first serve, then get None."""
    launched = next((int(size) for name in _SIZE_VARIABLES if (size := os.environ.get(name, "")).isdigit()), 1)
    try:
        with _some_cache(), _ranks(launched) if launched > 1 else _local(workers or linux.usable_cores()) as found:
            yield found
    finally:
        for runner in list(_runners.values()):
            runner.close()


def fill(
    table: ResultTable, study: Study, keys: list[Key], executor: Executor, width: int, done: Callable[[], object]
) -> None:
    """Only `width` runs are handed out at a time, so that an error or Ctrl-C leaves no queue to drain."""
    waiting, running = iter(keys), dict[Future[Row], Key]()
    written, write_at = len(table.rows), 0.0

    def hand_out() -> None:
        for key in itertools.islice(waiting, width - len(running)):
            running[executor.submit(run_trial, study.trial(key))] = key

    try:
        hand_out()
        while running:
            for future in wait(running, _WAKE_S, FIRST_COMPLETED).done:
                key = running.pop(future)
                table.rows[key] = study.row(key, future.result())
                done()
            hand_out()
            if len(table.rows) > written and (began := time.monotonic()) >= write_at:
                written = len(table.rows)
                table.write()
                write_at = began + _WORK_PER_WRITE * (time.monotonic() - began)
    finally:
        if len(table.rows) > written:
            table.write()

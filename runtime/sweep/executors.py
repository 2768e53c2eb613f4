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
_RANK_VARIABLES = ("PMIX_RANK", "PMI_RANK")  # a launcher may give only these, and leave the size to MPI
_ALONE = "To let each process run a sweep of its own, with its own --out, add --no-mpi."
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


def _first_number(names: tuple[str, ...]) -> int | None:
    return next((int(text) for name in names if (text := os.environ.get(name, "")).isdecimal()), None)


def _mpi_size() -> int:
    """The ranks of the job that this process was launched in; 1 if it is alone."""
    launched, rank = _first_number(_SIZE_VARIABLES), _first_number(_RANK_VARIABLES)
    if launched in (0, 1) or (launched is None and rank is None):
        return 1
    least = launched or (rank or 0) + 1
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        if least == 1:
            return 1  # if there are other ranks, they say so
        cause = str(error).splitlines()[0]
        raise ConfigError(
            f"A sweep under MPI needs mpi4py ({cause}). Run: pip install 'tickfence[mpi]'. {_ALONE}"
        ) from None
    if (size := int(MPI.COMM_WORLD.size)) < least or launched not in (None, size):
        raise ConfigError(
            f"{launched or f'At least {least}'} processes were started, but MPI sees {size}, so each would do every "
            "run. Use the `mpiexec` of the MPI library that mpi4py loads, such as the one beside this Python, or give "
            f"`srun` that library's --mpi=pmi2 or --mpi=pmix. {_ALONE}"
        )
    return size


@contextlib.contextmanager
def _ranks(size: int) -> Iterator[tuple[Executor, int] | None]:
    from mpi4py.futures import MPICommExecutor

    with MPICommExecutor() as ranks:
        yield None if ranks is None else (ranks, size - 1)


@contextlib.contextmanager
def executor(workers: int | None, mpi: bool = True) -> Iterator[tuple[Executor, int] | None]:
    """An executor for `run_trial`, and how many it runs at once. MPI ranks after the first serve, then get None."""
    size = _mpi_size() if mpi else 1
    try:
        with _some_cache(), _ranks(size) if size > 1 else _local(workers or linux.usable_cores()) as found:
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

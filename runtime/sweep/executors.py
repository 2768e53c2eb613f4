"""Run a sweep's missing runs on local cores, MPI ranks or a given executor, and save the table as they return."""

import contextlib
import os
import tempfile
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait

from tickfence.errors import ConfigError, TickfenceError
from tickfence.kernel import cache
from tickfence.model.source.places import describe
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

_LEAST_BATCHES = 8  # that are left for each worker, so that all end together
_MOST_HANDED_OUT = 1024  # to an executor whose size is not known

_runners: dict[tuple[int, int], tuple[str, Runner]] = {}  # by process and thread, each with the sweep that it serves


def run_trials(sweep: str, trials: list[Trial]) -> list[list[Row]]:
    """Run the first of some trials on this thread's runner, which lasts until the next sweep or the process's end."""
    here = os.getpid(), threading.get_ident()
    served, runner = _runners.get(here, ("", None))
    if served != sweep or runner is None:
        if runner:
            runner.close()
        _runners[here] = sweep, (runner := Runner())
    return runner.run(trials)


def _close_runners(sweep: str | None = None) -> None:
    for here, (served, runner) in list(_runners.items()):
        if here[0] == os.getpid() and sweep in (served, None):
            runner.close()


@contextlib.contextmanager
def _writable_cache() -> Iterator[None]:
    """If the cache is unwritable, point `TICKFENCE_CACHE` at a temporary one, or every run would compile again."""
    with contextlib.suppress(OSError):
        cache.folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.access(cache.folder(), os.W_OK):
        yield
        return
    with tempfile.TemporaryDirectory(prefix="tickfence-") as folder:
        before, os.environ["TICKFENCE_CACHE"] = os.environ.get("TICKFENCE_CACHE"), folder
        try:
            yield
        finally:
            os.environ.pop("TICKFENCE_CACHE") if before is None else os.environ.update(TICKFENCE_CACHE=before)


@contextlib.contextmanager
def _local(workers: int | None) -> Iterator[tuple[Executor, int]]:
    threads = ThreadPoolExecutor(count := workers or linux.usable_cores())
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
    """An executor for `run_trials`, and how many it runs at once. MPI ranks after the first serve, then get None."""
    size = _mpi_size() if mpi else 1
    try:
        with _writable_cache(), _ranks(size) if size > 1 else _local(workers) as found:
            yield found
    finally:
        _close_runners()


@contextlib.contextmanager
def given_or_local(given: Executor | None, workers: int | None) -> Iterator[tuple[Executor, int]]:
    """The given executor, or else local threads, and how many runs to hand it at once."""
    with _writable_cache(), contextlib.ExitStack() as stack:
        yield (given, workers or _MOST_HANDED_OUT) if given else stack.enter_context(_local(workers))


def _lost_run_error(table: ResultTable, error: BaseException) -> BaseException:
    """The error to raise for a lost run. A model's own errors are rows, so any but ours is the executor's."""
    if isinstance(error, TickfenceError):
        return error
    kept = f"The {len(table.runs):,} runs done so far are in {table.path}, and the same call does the rest."
    remedy = kept if table.path else "Give `out=`, so that the runs that are done are kept."
    cause = "it was cancelled, as by a shutdown" if isinstance(error, CancelledError) else describe(error).rstrip(".")
    return TickfenceError(f"The executor lost a run: {cause}. {remedy}")


def fill(table: ResultTable, study: Study, executor: Executor, width: int, done: Callable[[], object]) -> None:
    """Do the missing runs, `width` batches at a time, so that an error or Ctrl-C leaves little to cancel."""
    waiting, running = deque(table.missing()), dict[Future[list[list[Row]]], list[Key]]()
    sweep, written, write_at, batch = uuid.uuid4().hex, len(table.runs), 0.0, 1

    def hand_out() -> None:
        while waiting and len(running) < width:
            keys = [waiting.popleft() for _ in range(min(batch, len(waiting) // (_LEAST_BATCHES * width) + 1))]
            running[executor.submit(run_trials, sweep, list(map(study.trial, keys)))] = keys

    def keep_results() -> int:
        """Move the runs that have returned into the table, and count them. Batches grow while they are done whole."""
        nonlocal batch
        known = len(table.runs)
        returned = [future for future in running if future.done() and not (future.cancelled() or future.exception())]
        for future in returned:
            keys, runs = running[future], future.result()
            for key, rows in zip(keys, runs, strict=False):
                table.runs[key] = [study.row(key, row) for row in rows]
            waiting.extendleft(reversed(keys[len(runs) :]))
            batch = len(runs) * (2 if len(runs) == len(keys) else 1)
            del running[future]
        return len(table.runs) - known

    def take_in() -> None:
        wait(running, _WAKE_S, FIRST_COMPLETED)  # it never reports a future that a shutdown has cancelled
        for _ in range(keep_results()):
            done()
        for future in running:
            if future.done():
                future.result()  # raises if the run was lost

    try:
        while True:
            try:
                hand_out()
                if not running:
                    return
                take_in()
            except Exception as error:
                keep_results()
                raise _lost_run_error(table, error) from error
            if len(table.runs) > written and (began := time.monotonic()) >= write_at:
                written = len(table.runs)
                table.write()
                write_at = began + _WORK_PER_WRITE * (time.monotonic() - began)
    finally:
        try:
            for future in running:
                with contextlib.suppress(Exception):  # some executors, such as Parsl's, cannot cancel
                    future.cancel()
            keep_results()
            _close_runners(sweep)
        finally:
            if len(table.runs) > written:
                table.write()

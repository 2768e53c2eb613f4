"""Where runs happen: on this machine's cores, or on the other ranks of an MPI job."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

from tickfence.errors import ConfigError
from tickfence.kernel import cache
from tickfence.shm_layout import linux
from .runner import Runner
from .study import Row, Trial

# What MPICH, Open MPI and `srun` tell the processes that they start.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")

_runners: dict[int, Runner] = {}  # by thread


def run_job(job: Trial) -> Row:
    return _runners.setdefault(threading.get_ident(), Runner()).run(job)


def _close_runners() -> None:
    for runner in list(_runners.values()):
        runner.close()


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
    """An executor for `run_job`, and how many it runs at once. Every MPI rank but the first serves, then gets None."""
    launched = next((int(size) for name in _SIZE_VARIABLES if (size := os.environ.get(name, "")).isdigit()), 1)
    try:
        with _some_cache(), _ranks(launched) if launched > 1 else _local(workers or linux.usable_cores()) as found:
            yield found
    finally:
        _close_runners()

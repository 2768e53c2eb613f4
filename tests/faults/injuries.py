"""The things that the simulator does to a world. Each is a context around one `step`."""

import contextlib
import ctypes
import errno
import mmap
import os
import random
import signal
import socket
import struct
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import psutil

from tickfence import World
from tickfence.runtime.archetypes.cell_size import TARGET_CROWD
from tickfence.runtime.archetypes.sizing import STRIKES
from tickfence.runtime.entities import kind
from tickfence.runtime.tick import ticker
from tickfence.runtime.world import engine_of

TRAP_FOLDER = "FAULT_TRAP_FOLDER"


@contextlib.contextmanager
def trappable_workers() -> Iterator[None]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        path = os.pathsep.join(filter(None, [str(Path(__file__).with_name("trap")), os.environ.get("PYTHONPATH")]))
        with mock.patch.dict(os.environ, {TRAP_FOLDER: folder, "PYTHONPATH": path}):
            yield


def _protect(pid: int, start: int, end: int, access: int) -> None:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as worker:  # it may be dead, or still starting
        worker.connect(f"{os.environ[TRAP_FOLDER]}/{pid}")
        worker.send(struct.pack("3q", start, end - start, access))
        assert worker.recv(1) != b"n"


@contextlib.contextmanager
def trapped(world: World, rng: random.Random, address: int, size: int) -> Iterator[None]:
    """One worker dies when it writes past a random page of these bytes."""
    pid, end = rng.choice(world.worker_pids), address + size
    start = rng.randrange(address, end) // mmap.PAGESIZE * mmap.PAGESIZE
    _protect(pid, start, end, mmap.PROT_READ)
    try:
        yield
    finally:
        _protect(pid, start, end, mmap.PROT_READ | mmap.PROT_WRITE)


def die_in_a_copy(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
    """A worker's first write to a cluster's new values is always the copy that leaves the old ones for the undo."""
    store = engine_of(world).registry["Fish"].store
    column = rng.choice([column for column, bank in enumerate(store.final_bank) if bank])
    return trapped(world, rng, int(store.banks[store.final_bank[column], column]), store.column(column).nbytes)


def die_writing(*fields: str) -> Callable[[World, random.Random], contextlib.AbstractContextManager[None]]:
    """In one column of one of these fields, when the worker may already have written other rows and columns."""

    def injure(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
        store = engine_of(world).registry["Fish"].store
        column = rng.choice(store.schema.columns_of(rng.choice(fields)))
        spare = rng.choice([address for address in store.banks[1:, column].tolist() if address])
        return trapped(world, rng, spare, store.column(column).nbytes)

    return injure


@contextlib.contextmanager
def die_in_a_thaw(world: World, rng: random.Random) -> Iterator[None]:
    """The tick is given up at the first death, with rows half written that the tick in its place does not write."""
    world.set(thaw=rng.randrange(10))
    try:
        with mock.patch.object(ticker, "MOST_DEATHS", 1), die_writing("due", "energy", "dives", "pos")(world, rng):
            yield
    finally:
        world.set(thaw=-1)


def die_in_the_survey(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
    """Only the survey writes its results, and the records of those who change cell."""
    table = engine_of(world).registry["Fish"].table
    if table.movers.count and rng.random() < 0.5:
        return trapped(world, rng, table.movers.data, table.movers.count * table.movers.stride)
    return trapped(world, rng, table.surveys, 64 * table.cluster_pool.top)


def die_in_the_add_merge(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
    """No system assigns `gifts`, so they are added in place, and the worker dies with only some of them made."""
    store = engine_of(world).registry["Fish"].store
    (column,) = store.schema.columns_of("gifts")
    return trapped(world, rng, int(store.banks[0, column]), store.column(column).nbytes)


def die_in_the_destroy_merge(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
    """Between a cluster's mark and its mask of the destroyed."""
    table = engine_of(world).registry["Fish"].table
    return trapped(world, rng, table.extras, 16 * table.cluster_pool.top)


def die_among_claims(name: str, role: int) -> Callable[[World, random.Random], contextlib.AbstractContextManager[None]]:
    """Proposals are the first to write the prizes' entries, and only the award writes the winners'."""

    def injure(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
        engine = engine_of(world)
        table = engine.registry[name].table
        outcome = next(merge.outcome for merge in engine.plan.merges if hasattr(merge, "outcome"))
        entries = ctypes.c_int64.from_address(outcome.partners + 8 * (2 * table.number + role)).value
        size = 8 * 64 * table.cluster_pool.top
        return trapped(world, rng, entries, size) if entries and size else contextlib.nullcontext()

    return injure


@contextlib.contextmanager
def die_in_migration(world: World, rng: random.Random) -> Iterator[None]:
    """A worker writes an id only when it places a migrant, perhaps over one that left."""
    ids = engine_of(world).registry["Fish"].store.column(0)
    with mock.patch.object(kind, "FEWEST_MIGRANTS_FOR_WORKERS", 1), trapped(world, rng, ids.ctypes.data, ids.nbytes):
        engine_of(world).registry.revision += 1  # so that the tick's script is written anew
        try:
            yield
        finally:
            engine_of(world).registry.revision += 1


def make_a_new_layout_due(world: World) -> None:
    """With an automatic cell size, the next tick begins by making the cells twice or half as wide."""
    sizing = engine_of(world).registry["Fish"].sizing
    sizing.target, sizing.strikes = 4 * TARGET_CROWD if sizing.target == TARGET_CROWD else TARGET_CROWD, STRIKES


def die_in_repacking(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
    """Only a new layout writes the spare bank of the ids, and the log of runs."""
    store, runs = engine_of(world).registry["Fish"].store, engine_of(world).entities.rearranger.layout.runs
    if runs.capacity and rng.random() < 0.3:
        return trapped(world, rng, runs.data, runs.count * runs.stride)
    store.require_spare_banks(store.table.cluster_pool.capacity)
    return trapped(world, rng, int(store.banks[1, 0]), store.column(0).nbytes)


@contextlib.contextmanager
def _meanwhile(act: Callable[[threading.Event], object]) -> Iterator[None]:
    ended = threading.Event()
    thread = threading.Thread(target=act, args=(ended,))
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _signal(worker: psutil.Process, number: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        worker.send_signal(number)


def kill_in(place: str) -> Callable[[World, random.Random], contextlib.AbstractContextManager[None]]:
    """SIGKILL the first worker that is seen in a system, or in the contacts phase."""

    def injure(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
        plan, worker_states = engine_of(world).plan, engine_of(world).pool.worker_states
        systems = [number for number, work in enumerate(plan.work) if work.step]
        contacts = [number for number, work in enumerate(plan.work) if work.phase.name == "contacts"]
        tasks = [rng.choice(systems)] if place == "system" else contacts
        workers = list(zip(map(psutil.Process, world.worker_pids), worker_states, strict=True))

        def watch(ended: threading.Event) -> None:
            while not ended.wait(1e-5):
                for worker, state in workers:
                    if state.task in tasks:
                        return _signal(worker, signal.SIGKILL)

        return _meanwhile(watch)

    return injure


def kill_at_any_time(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
    """At a barrier, in a merge, in the fence, asleep or while it starts; and sometimes all the workers at once."""
    pids = world.worker_pids if rng.random() < 0.2 else [rng.choice(world.worker_pids)]
    workers, delay_s = [psutil.Process(pid) for pid in pids], rng.uniform(0, 0.005)

    def kill(ended: threading.Event) -> None:
        ended.wait(delay_s)
        for worker in workers:
            _signal(worker, signal.SIGKILL)

    return _meanwhile(kill)


def stop_for(longest_s: float) -> Callable[[World, random.Random], contextlib.AbstractContextManager[None]]:
    """SIGSTOP a worker, until the time is up or the step has ended."""

    def injure(world: World, rng: random.Random) -> contextlib.AbstractContextManager[None]:
        worker, delay_s = psutil.Process(rng.choice(world.worker_pids)), rng.uniform(0, 0.002)

        def stop(ended: threading.Event) -> None:
            time.sleep(delay_s)
            _signal(worker, signal.SIGSTOP)
            ended.wait(longest_s)
            _signal(worker, signal.SIGCONT)

        return _meanwhile(stop)

    return injure


@contextlib.contextmanager
def fill_shared_memory(_: World, rng: random.Random) -> Iterator[None]:
    """After a few more requests, the segment cannot grow."""
    left, allocate = [rng.choice((0, 0, 1, 3, 9))], os.posix_fallocate

    def refusing(*arguments: int) -> None:
        left[0] -= 1
        if left[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        allocate(*arguments)

    with mock.patch("os.posix_fallocate", refusing):
        yield

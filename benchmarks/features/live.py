"""What a live world pays: for a module that compiles, for replacements and for its timers."""

import contextlib
import ctypes
import os
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import psutil

from benchmarks.rivals.flocking import Rules
from benchmarks.support.harness import seconds
from benchmarks.support.tables import show
from benchmarks.support.worlds import FLOCK_MODEL, flock_world
from tickfence import World
from tickfence.kernel import kernel
from tickfence.kernel.calling import direct
from tickfence.runtime.control import client
from tickfence.runtime.control.command_queue import CommandQueue
from tickfence.runtime.telemetry.run_stats import RunStats
from tickfence.runtime.world import engine_of
from tickfence.shm_layout.linux import now_ns
from tickfence.workers.dispatch import time_stage

HZ = 30
NAME = f"benchmark-{os.getpid()}"
GUST = """
from tickfence import Archetype, Context, Vec2, system

class Boid(Archetype):
    pos: Vec2
    vel: Vec2

@system
def gust(me: Boid, ctx: Context):
    if me.id == {}:
        for other in ctx.neighbors(Boid, 1.0):
            me.vel += other.vel * 0.001
"""
DRIFT = """
from tickfence import Archetype, Grid, Vec2, World, system

class Mote(Archetype):
    pos: Vec2
    vel: Vec2
    {field}

def grid():
    return Grid(lo=(0, 0), hi=(1000, 1000), wrap=True)

def setup(world: World):
    world.spawn(Mote, pos=world.rng.uniform(0, 1000, ({count}, 2)), vel=world.rng.normal(0, 0.01, ({count}, 2)))

@system
def drift(me: Mote):
    me.pos += me.vel
    {line}
"""


def main(*, quick: bool) -> None:
    warnings.filterwarnings("ignore", "System 'gust' queries")  # it follows the flock's `move`
    with TemporaryDirectory() as folder:
        rows = [
            *_compiling(Path(folder), 10_000 if quick else 100_000),
            *_replacing(Path(folder), 5 if quick else 50),
            *_adding_a_field(Path(folder), 100_000 if quick else 1_000_000),
            *_timers(),
        ]
    show("live: what changing and timing a world cost", ("", "measured"), rows)


def _flock(count: int, **options: Any) -> World:
    rules = {name: float(value) for name, value in Rules.at_unit_density(count, 10)._asdict().items()}
    return World.load(FLOCK_MODEL, params={"count": count, **rules}, name=NAME, **options)


@contextlib.contextmanager
def _stepping(world: World) -> Iterator[None]:
    with ThreadPoolExecutor() as threads:
        run = threads.submit(world.step, 2**60)
        try:
            yield
        finally:
            client.ask(NAME, "stop")
            run.result()


def _gust(folder: Path, version: int) -> Path:
    (folder / "gust.py").write_text(GUST.format(version))
    return folder / "gust.py"


def _compiling(folder: Path, count: int) -> Iterator[tuple[str, str]]:
    """The flock is sized so that its ticks keep every core busy for half of each slot. The child's cache is empty."""
    with _flock(count) as world:
        world.step(20)
        count = round(count * 500 / HZ / median(world.step().tick_ms for _ in range(20)))
    with _flock(count) as world, mock.patch.dict(os.environ, TICKFENCE_CACHE=str(folder / "cache")):
        world.set(speed=0.001)  # so that it does not clump, and its load stays the same
        world.step(20)
        CommandQueue.of(engine_of(world)).pace.hz = HZ
        with _stepping(world):
            time.sleep(2)
            before = client.ask(NAME, "status")
            took = seconds(lambda: client.ask(NAME, "submit", path=str(_gust(folder, 0))))
            time.sleep(0.5)
            after = client.ask(NAME, "status")
    yield f"{count:,} boids at {HZ} Hz: share of a slot in use", f"{before['tick_ms']['p50'] * HZ / 1e3:.0%}"
    yield f"  ticks missed in a submit of {took:.1f} s", str(after["missed_ticks"] - before["missed_ticks"])
    yield "  overruns in it", str(after["overruns"] - before["overruns"])


def _replacing(folder: Path, times: int) -> Iterator[tuple[str, str]]:
    """Each version is other machine code. Where it was compiled makes no difference to a worker."""
    with flock_world(10_000, Rules.at_unit_density(10_000, 10), workers=1) as world:
        sizes = []
        for version in range(times + 1):
            world.submit(_gust(folder, version))
            world.step()
            sizes.append(psutil.Process(world.worker_pids[0]).memory_info().rss)
    yield f"a worker's growth over {times} replacements", f"{(sizes[-1] - sizes[0]) / 2**20:.1f} MB"


def _adding_a_field(folder: Path, count: int) -> Iterator[tuple[str, str]]:
    (path := folder / "drift.py").write_text(DRIFT.format(count=count, field="", line=""))
    with World.load(path, name=NAME) as world:
        world.step(20)
        engine, ends = engine_of(world), list[float]()
        CommandQueue.of(engine).pace.hz = HZ
        engine.listeners.report.append(lambda _: ends.append(time.perf_counter()))
        path.write_text(DRIFT.format(count=count, field="age: float = 1.0", line="me.age += 1"))
        with _stepping(world):
            time.sleep(1)
            client.ask(NAME, "submit", path=str(path))
            time.sleep(1)
        assert world.read("Mote", fields=["age"])["age"].min() > 1
    held = max(later - earlier for earlier, later in pairwise(ends)) * HZ - 1
    yield f"a field added to {count:,} entities at {HZ} Hz: the longest hold, in ticks", f"{held:.1f}"


@kernel
def _read_clock(times: int) -> int:
    last = 0
    for _ in range(times):
        last = now_ns()
    return last


def _price(call: Callable[[], object], times: int = 1024) -> float:
    return median(seconds(lambda: [call() for _ in range(times)]) for _ in range(21)) / times


def _timers() -> Iterator[tuple[str, str]]:
    """Timers cannot be turned off, so their cost is a count of clock readings times the price of one."""
    with flock_world(10_000, Rules.at_unit_density(10_000, 10)) as world:
        world.step(50)
        engine = engine_of(world)
        tick = _price(partial(world.step, 20), 1) / 20
        reading = _price(partial(_read_clock, 10_000), 1) / 10_000
        chunks_each = 8 + 1  # a worker's share of a stage, rounded up
        clocks = (chunks_each * (len(engine.plan.work) + 1) + 12) * reading + 8 * _price(time.perf_counter_ns)
        clocks += _price(partial(direct(time_stage), ctypes.addressof(engine.shared)))
        stats, meter = RunStats(engine), engine.entities.advisers[0].meter
        keeping = _price(partial(stats.record, 1))
        report = _price(lambda: (meter._measure(), engine.report(1)), 100)
    yield f"timers, of a 10,000-boid tick of {tick * 1e6:,.0f} µs (counted)", f"{clocks / tick:.1%}"
    yield "  the ledger of times that `tickfence run` keeps", f"{keeping / tick:.1%}"
    yield "  one report, which `step` makes once per call", f"{report / tick:.1%}"

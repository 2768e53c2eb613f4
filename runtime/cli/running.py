"""A run from the command line: launch the world, attach what watches it, step, and report."""

import contextlib
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tickfence.errors import ConfigError, TickError, TickfenceError
from ..control.command_queue import CommandQueue
from ..control.settings import pairs
from ..engine import Engine
from ..monitor.metrics import exporting, wants_otlp
from ..monitor.run_stats import RunStats
from ..monitor.text import as_json
from ..world import World, engine_of, launch
from .console import reserved_stdout, say
from .options import existing, model_with
from .progress import progress, waiting

_FOR_EVER = 2**62
_ECHO_S = 0.2  # a wrapper such as `timeout` passes on a signal that its whole group has had


@dataclass(frozen=True)
class Launch:
    model: Path
    settings: list[str]
    options: dict[str, Any]  # of `World`
    loads: list[str]
    resume: Path | None

    def __post_init__(self) -> None:
        for load in self.loads:
            if not all(load.partition("=")):
                raise ConfigError(f"--load {load} is not ARCHETYPE=FILE. Write it like --load Boid=boids.csv.")


@dataclass(frozen=True)
class RunOptions:
    ticks: int | None
    hz: float | None
    as_json: bool
    record: Path | None
    every: int | None
    checkpoint: Path | None
    checkpoint_every: int | None

    def __post_init__(self) -> None:
        if self.hz is not None and not 0 < self.hz < math.inf:
            raise ConfigError(f"--hz {self.hz:g} must be a finite number above zero. Leave it out for full speed.")
        if self.every and not self.record:
            raise ConfigError("--every says how often to record. Add --record DIR, or leave it out.")


@dataclass(frozen=True)
class Watching:
    view: bool
    trace: Path | None
    metrics: int | None


def _launch(start: Launch, watching: Watching, stack: contextlib.ExitStack) -> World:
    options = dict(start.options)
    if watching.view:
        options.setdefault("name", f"{start.model.stem}-{os.getpid()}")
    with waiting(f"Loading {start.model}", shown=not options["debug"]):
        if start.resume:  # the checkpoint already holds what --load spawned
            from .checkpoints import resume

            texts = pairs(start.settings)
            return stack.enter_context(resume(start.resume, existing(start.model), texts, options))
        module, values = model_with(start.model, start.settings)
        world: World = stack.enter_context(launch(World, module, values, options))
        for load in start.loads:
            world.spawn_from(*load.split("=", 1))
    return world


def _watch(engine: Engine, watching: Watching, stack: contextlib.ExitStack) -> None:
    if watching.metrics is not None or wants_otlp():
        stack.enter_context(exporting(engine, watching.metrics))
    if watching.view and engine.options.name:
        from ..monitor.view import serving

        say(f"Watch it at {stack.enter_context(serving(engine.options.name))}")
    if watching.trace:
        from ..monitor.trace import Trace

        stack.callback(Trace(engine, watching.trace).close)


def _keep(world: World, model: Path, run: RunOptions, checkpoints: Any, stack: contextlib.ExitStack) -> None:
    """Record and checkpoint. A recording is flushed before each checkpoint, so that a resumed one has no gap."""
    watchers = engine_of(world).listeners.report
    if run.record:
        from ..data.recording import Recorder

        recorder = stack.enter_context(Recorder(engine_of(world), run.record, run.every or 1, model.stem))
        watchers.append(lambda _: recorder.after_tick())
        if period := run.checkpoint_every:
            watchers.append(lambda _: None if world.tick % period else recorder.flush())
    if checkpoints:
        watchers.append(lambda _: checkpoints.after_tick(world))


@contextlib.contextmanager
def _stopping_on_signals(engine: Engine) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM lets the tick finish. The second undoes it, in case it never would."""
    asked: list[float] = []

    def handle(number: int, _: Any) -> None:
        asked.append(time.monotonic())
        if asked[-1] - asked[0] > _ECHO_S:
            raise KeyboardInterrupt
        engine.stopped = True

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _step(world: World, ticks: int | None, debug: bool) -> BaseException | None:
    """Run to the end, and return what cut the run short, if anything did."""
    try:
        with progress(engine_of(world), ticks, shown=not debug), _stopping_on_signals(engine_of(world)):
            world.step(_FOR_EVER if ticks is None else min(max(ticks - world.tick, 0), _FOR_EVER))
    except (TickfenceError, KeyboardInterrupt) as error:
        if debug and isinstance(error, TickError) and error.__cause__:
            traceback.print_exception(error.__cause__)
        return error
    return None


def _result(world: World, model: Path, stats: RunStats, seconds: float) -> dict[str, Any]:
    engine = engine_of(world)
    archetypes = {population.name: population.table.population for population in engine.registry}
    return {
        "model": str(model),
        "ticks": world.tick,
        "ticks_run": stats.ticks,
        "seconds": seconds,
        "workers": len(world.worker_pids),
        "seed": engine.shared.seed % 2**64,
        "entities": sum(archetypes.values()),
        "archetypes": archetypes,
        "digest": world.digest(),
        **stats.summary(),
        **engine.driver.summary(),
        "advice": world.advice(),
    }


def run_model(start: Launch, run: RunOptions, watching: Watching) -> None:
    checkpoints = None
    if run.checkpoint or run.checkpoint_every:
        from .checkpoints import Checkpoints

        checkpoints = Checkpoints(run.checkpoint, run.checkpoint_every)
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(reserved_stdout()) if run.as_json else sys.stdout
        world = _launch(start, watching, stack)
        engine, stats = engine_of(world), RunStats(engine_of(world))
        if run.hz:
            CommandQueue.of(engine).pace.hz = run.hz
        if isinstance(engine.driver, CommandQueue):
            engine.driver.ends_on_stop = True
        _watch(engine, watching, stack)
        _keep(world, start.model, run, checkpoints, stack)
        began = time.perf_counter()
        failure = _step(world, run.ticks, start.options["debug"])
        seconds = time.perf_counter() - began - engine.ticker.preparing_ns / 1e9
        try:
            if checkpoints:
                checkpoints.finish(world)
        except TickfenceError:
            if isinstance(failure, TickfenceError):
                say(failure, "error", "bold red")
            raise
        if isinstance(failure, TickfenceError):
            raise failure
        result = _result(world, start.model, stats, seconds)
        if run.as_json:
            print(as_json(result), file=out)
        else:
            from .summary import show_summary

            show_summary(result)
        if failure:
            raise failure

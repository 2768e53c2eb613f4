"""`tickfence run`: check the flags, launch or resume the world, attach what watches it, step, and report."""

import contextlib
import functools
import itertools
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TextIO

from typer import Option

from tickfence.errors import ConfigError, TickError, TickfenceError
from ..control.command_queue import CommandQueue
from ..control.settings import pairs
from ..core.engine import Engine
from ..rasters.kind import rasters_of
from ..support.text import as_json
from ..telemetry.metrics import exporting
from ..telemetry.run_stats import RunStats
from ..world import World, engine_of, launch
from . import checkpoints
from .console import progress, reserved_stdout, say, waiting
from .loads import loads_of
from .options import Model, Port, Settings, Url, existing, model_with

_FOR_EVER = 2**62
_ECHO_S = 0.2  # a wrapper such as `timeout` passes on a signal that its whole group has had


def _watch(
    engine: Engine, metrics: int | None, page: tuple[int, str | None] | None, stack: contextlib.ExitStack
) -> None:
    stack.enter_context(exporting(engine, metrics))
    if page and engine.options.name:
        from ..page.server import serving

        say(f"Watch it at {stack.enter_context(serving(engine.options.name, *page))}")


@contextlib.contextmanager
def _tracing(engine: Engine, path: Path) -> Iterator[None]:
    from ..telemetry.trace import Trace

    with contextlib.closing(Trace(engine, path)):
        yield


@contextlib.contextmanager
def _filming(engine: Engine, path: Path, every: int) -> Iterator[None]:
    from ..pictures.film import Film

    with contextlib.ExitStack() as drawing, Film(engine, path, None) as film:
        engine.listeners.report.append(lambda _: None if engine.shared.tick % every else film.take())
        try:
            yield
        finally:
            drawing.enter_context(waiting(f"Drawing {path}"))
            drawing.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))


def _refuse_shared_outputs(outputs: dict[str, Path | None]) -> None:
    given = [(flag, os.path.realpath(path)) for flag, path in outputs.items() if path]
    for (first, path), (second, other) in itertools.combinations(given, 2):
        if path == other:
            raise ConfigError(f"{first} and {second} would both write {path}. Give each a path of its own.")


@contextlib.contextmanager
def _recording(world: World, folder: Path, every: int, model: Path) -> Iterator[None]:
    from ..data.recording import Recorder

    listeners = engine_of(world).listeners
    recorder = Recorder(engine_of(world), folder, every, model.stem)
    listeners.report.append(lambda _: recorder.after_tick())
    listeners.save.append(recorder.before_save)
    try:
        yield
    except BaseException as error:
        try:
            recorder.close()
        except TickfenceError as again:
            if str(again) not in str(error):  # else it is what ended the run
                say(again, "error", "bold red")
        raise
    listeners.save.remove(recorder.before_save)
    recorder.close()


@contextlib.contextmanager
def _stopping_on_signals(engine: Engine) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM lets the tick finish. The second undoes it, in case it never would."""
    asked: list[float] = []

    def handle(number: int, _: Any) -> None:
        asked.append(time.monotonic())
        if asked[-1] - asked[0] > _ECHO_S:
            raise KeyboardInterrupt
        engine.stopped = True
        if isinstance(engine.driver, CommandQueue):
            engine.driver.was_stopped = True

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _outcome(engine: Engine, failure: BaseException | None) -> dict[str, str]:
    if isinstance(failure, Exception):
        return {"state": "failed", "reason": str(failure)}
    if failure or CommandQueue.of(engine).was_stopped:
        return {"state": "stopped", "reason": f"The run was {'interrupted' if failure else 'stopped from outside'}."}
    return {
        "state": "finished",
        "reason": "The model ended its run." if engine.stopped else "The run did all its ticks.",
    }


@contextlib.contextmanager
def _telling_viewers(engine: Engine) -> Iterator[None]:
    """Let the pages that watch a run know how it ended, and fetch its last figures."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        CommandQueue.of(engine).audience.end(**_outcome(engine, error))
        raise
    CommandQueue.of(engine).audience.end(**_outcome(engine, None))


def _step(world: World, ticks: int | None, debug: bool) -> BaseException | None:
    """Run to the end, and return what cut the run short, if anything did."""
    engine, count = engine_of(world), _FOR_EVER if ticks is None else min(max(ticks - world.tick, 0), _FOR_EVER)
    if isinstance(engine.driver, CommandQueue) and ticks is not None:  # a restart takes it back to tick 0
        engine.driver.last_tick, count = ticks, _FOR_EVER
    try:
        with progress(engine, ticks, shown=not debug), _stopping_on_signals(engine):
            world.step(count)
    except (TickfenceError, KeyboardInterrupt) as error:
        if debug and isinstance(error, TickError) and error.__cause__:
            traceback.print_exception(error.__cause__)
        return error
    return None


def _lingers(engine: Engine, failure: BaseException | None) -> bool:
    """Keep the page of a run that ended by itself, and say whether that has restarted it."""
    if (outcome := _outcome(engine, failure))["state"] == "stopped":
        return False
    if failure:
        say(failure, "error", "bold red")
    say("The run has ended, and its page stays. Ctrl-C exits.")
    with contextlib.suppress(KeyboardInterrupt), _stopping_on_signals(engine):
        return CommandQueue.of(engine).linger(outcome)
    return False


def _save(world: World, checkpoint: Path, failure: BaseException | None) -> None:
    try:
        world.save(checkpoint)
    except TickfenceError as error:
        if isinstance(failure, TickfenceError) and str(failure) not in str(error):
            say(failure, "error", "bold red")
        raise


def _load(world: World, loads: list[tuple[str, str, dict[str, Any]]]) -> None:
    for archetype, source, options in loads:
        world.spawn_from(archetype, source, **options)


def _result(world: World, model: Path, stats: RunStats) -> dict[str, Any]:
    engine = engine_of(world)
    archetypes = {population.name: population.table.population for population in engine.registry}
    shapes = {store.schema.name: store.sides for store in rasters_of(engine).filled}
    return {
        "model": str(model),
        "ticks": world.tick,
        "ticks_run": stats.ticks,
        "seconds": stats.seconds,
        "workers": engine.pool.count,
        "seed": engine.shared.seed % 2**64,
        "entities": sum(archetypes.values()),
        "archetypes": archetypes,
        **({"rasters": shapes} if shapes else {}),
        "digest": world.digest(),
        **stats.summary(),
        **engine.driver.summary(),
        "advice": world.advice(),
    }


def _show(result: dict[str, Any], engine: Engine, json_to: TextIO | None) -> None:
    if json_to:
        print(as_json(result), file=json_to)
    else:
        from .summary import show_summary

        show_summary(result, engine)


def run(
    model: Model,
    ticks: Annotated[
        int | None, Option(min=0, metavar="N", help="Stop at this tick. Without it, run until stopped.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=0, metavar="N", help="Worker processes; 0 for none. [default: one per core, on demand]")
    ] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="The seed of every random draw. [default: 0]")] = None,
    settings: Settings = None,
    tick_timeout: Annotated[float | None, Option(metavar="S", help="Fail a tick that takes more seconds.")] = None,
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Let other terminals reach the world.")] = None,
    hz: Annotated[float | None, Option(metavar="N", help="Run this many ticks a second.")] = None,
    view: Annotated[bool, Option("--view", help="Serve a page that shows the world.")] = False,
    port: Port = 0,
    url: Url = None,
    paused: Annotated[bool, Option("--paused", help="Wait before the first tick.")] = False,
    film: Annotated[Path | None, Option(metavar="FILE", help="Write a GIF or an MP4 of the run.")] = None,
    trace: Annotated[Path | None, Option(metavar="FILE", help="Write a trace for Perfetto.")] = None,
    metrics: Annotated[
        int | None, Option(min=0, max=65535, metavar="PORT", help="Serve Prometheus metrics; 0 picks a port.")
    ] = None,
    debug: Annotated[bool, Option("--debug", help="Run systems as plain Python, for print and pdb.")] = False,
    load: Annotated[
        list[str] | None, Option(metavar="ARCHETYPE=FILE", help="Spawn the rows of a table's or a map's file.")
    ] = None,
    load_option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="For --load: columns=lon:x,lat:y, skip_rows=2, delimiter=tab or decimal=,"),
    ] = None,
    record: Annotated[Path | None, Option(metavar="DIR", help="Record the run as Parquet files.")] = None,
    every: Annotated[int | None, Option(min=1, metavar="N", help="Record or film every Nth tick. [default: 1]")] = None,
    checkpoint: Annotated[Path | None, Option(metavar="FILE", help="Save the world when the run ends.")] = None,
    checkpoint_every: Annotated[int | None, Option(min=1, metavar="N", help="Also save every N ticks.")] = None,
    resume: Annotated[Path | None, Option(metavar="FILE", help="Go on from a checkpoint.")] = None,
) -> None:
    """Run a model, and print the course of its totals and the time of each system and phase."""
    loads = loads_of(load or [], load_option or [])
    if hz is not None and not 0 < hz < math.inf:
        raise ConfigError(f"--hz {hz:g} must be a finite number above zero. Leave it out for full speed.")
    if every and not (record or film):
        raise ConfigError("--every says how often to record or film. Add --record DIR or --film FILE, or leave it out.")
    if (port or url) and not view:
        raise ConfigError("--port and --url are those of the page. Add --view, or leave them out.")
    if paused and not view and name is None:
        raise ConfigError("Nothing could resume a run that is --paused. Add --view or --name NAME.")
    if checkpoint_every and not checkpoint:
        raise ConfigError("--checkpoint-every needs a file to write. Add --checkpoint FILE.")
    _refuse_shared_outputs({"--checkpoint": checkpoint, "--trace": trace, "--record": record, "--film": film})
    stays = view and sys.stdout.isatty() and sys.stderr.isatty()
    checkpoint = checkpoint and checkpoints.writable(checkpoint)
    if view and name is None:
        name = f"{model.stem}-{os.getpid()}"
    given = {"workers": workers, "seed": seed, "tick_timeout": tick_timeout, "name": name, "debug": debug}
    options = {key: value for key, value in given.items() if value is not None}
    with contextlib.ExitStack() as stack:
        json_to = stack.enter_context(reserved_stdout()) if json else None
        with waiting(f"Loading {model}", shown=not debug):
            if resume:  # the checkpoint already holds what --load spawned
                texts = pairs(settings or ())
                world = stack.enter_context(checkpoints.resume(resume, existing(model), texts, options))
            else:
                world = stack.enter_context(launch(World, *model_with(model, settings), options))
                _load(world, loads)
        engine = engine_of(world)
        engine.listeners.reset.append(functools.partial(_load, world, loads))
        stats = RunStats(engine)
        if hz or name is not None:
            queue, kept = (
                CommandQueue.of(engine),
                {"records": record, "saves checkpoints": checkpoint, "makes a film": film},
            )
            queue.pace.hz, queue.paused, queue.ends_on_stop, queue.restarter.has_files = hz, paused, True, bool(loads)
            for doing in (doing for doing, path in kept.items() if path):
                queue.restarter.objection = f"This run {doing}, and a second run would replace or spoil what it wrote."
        _watch(engine, metrics, (port, url) if view else None, stack)
        if trace:
            stack.enter_context(_tracing(engine, trace))
        if name is not None:
            stack.enter_context(_telling_viewers(engine))
        outputs = stack.enter_context(contextlib.ExitStack())
        if record:
            outputs.enter_context(_recording(world, Path(os.path.expanduser(record)), every or 1, model))
        if film:
            outputs.enter_context(_filming(engine, film, every or 1))
        if checkpoint and checkpoint_every:
            engine.listeners.report.append(lambda _: checkpoints.save_if_due(world, checkpoint, checkpoint_every))
        while True:
            with stats.timing():
                failure = _step(world, ticks, debug)
            if checkpoint:
                _save(world, checkpoint, failure)
            if not isinstance(failure, TickfenceError):  # an interrupted run still has a result
                _show(_result(world, model, stats), engine, json_to)
            if stays:
                outputs.close()
            if not (stays and _lingers(engine, failure)):
                break
        if failure:
            raise failure

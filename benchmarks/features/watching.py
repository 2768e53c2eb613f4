"""What watching costs: the page in a real browser on the world's own cores, a long history, `show` and `film`."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks.rivals.flocking import Rules
from benchmarks.support import chromium
from benchmarks.support.harness import CORES, BenchmarkError, seconds
from benchmarks.support.tables import show
from benchmarks.support.worlds import ROOT
from tickfence import Archetype, Context, Totals, World, system
from tickfence.runtime.control import client
from tickfence.runtime.control.command_queue import CommandQueue
from tickfence.runtime.world import engine_of

NAME = f"benchmark-{os.getpid()}"
TURN_S = 4.0  # longer than the page waits between two pictures
EXAMPLES = ROOT / "examples"
SHOW = """
import sys, time
from tickfence import World
with World.load(sys.argv[1]) as world:
    world.step(20)
    began = time.perf_counter()
    world.show()
    print(time.perf_counter() - began)
"""
# The milliseconds from each click on a curve's switch to the frame after it is drawn.
CLICKS = """
const done = arguments[0], frame = () => new Promise(requestAnimationFrame), times = [];
(async () => {
  for (let click = 0; click < 40; click++) {
    await new Promise((wake) => setTimeout(wake, 100));
    const began = performance.now();
    document.querySelector("#values input").click();
    await frame();
    await frame();
    times.push(performance.now() - began);
  }
  done(times);
})();
"""

Row = tuple[str, str]
Watcher = Callable[[World], contextlib.AbstractContextManager[list[psutil.Process]]]


def main(*, quick: bool) -> None:
    if not chromium.is_installed():
        raise BenchmarkError("it needs chromium and chromedriver.")
    scale, rounds = (16, 1) if quick else (1, 9)
    rows = [
        *(row for load in (boids, cells, links) for row in cost(load, scale, page, rounds)),
        *cost(boids, scale, top, rounds),
        *long_history(100_000 // scale),
        *stills(sorted(EXAMPLES.glob("*.py"))[::scale]),
        *films(200 // scale),
    ]
    show(f"watching: on {CORES} cores", ("", "measured"), rows)


def boids(scale: int) -> tuple[str, World]:
    count = 1_000_000 // scale
    rules = {name: float(value) for name, value in Rules.at_unit_density(count, 10)._asdict().items()}
    params = {"count": count, **rules, "speed": 0.02}  # so that it does not clump, and its load stays the same
    return f"{count:,} boids", World.load(EXAMPLES / "flock.py", params=params, name=NAME)


def cells(scale: int) -> tuple[str, World]:
    side = 2048 // scale
    return f"Life on {side:,}² cells", World.load(EXAMPLES / "life.py", params={"size": side}, name=NAME)


def links(scale: int) -> tuple[str, World]:
    """Nobody falls ill, so every tick walks every link."""
    world = World.load(EXAMPLES / "contagion.py", params={"people": 240_000 // scale, "first_ill": 0}, name=NAME)
    return f"{world.count('Knows') + world.count('Attends'):,} links", world


def _await(browser: Any, selector: str, text: str = "") -> None:
    while not any(text in node.text for node in browser.find_elements("css selector", selector)):
        time.sleep(0.02)


@contextlib.contextmanager
def page(world: World) -> Iterator[list[psutil.Process]]:
    with chromium.start() as browser:
        chromium.resize(browser, 1440, 860)
        browser.get(world.view())
        _await(browser, ".layer")
        yield psutil.Process(browser.service.process.pid).children(recursive=True)


@contextlib.contextmanager
def top(world: World) -> Iterator[list[psutil.Process]]:
    terminal = {**os.environ, "FORCE_COLOR": "1", "TTY_COMPATIBLE": "1"}
    command = [sys.executable, "-m", "tickfence", "top", NAME]
    with psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, cwd=ROOT, env=terminal) as process:
        try:
            yield [process]
        finally:
            process.kill()


@contextlib.contextmanager
def _suspended(processes: list[psutil.Process]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
                stack.callback(process.resume)
        yield


def cost(load: Callable[[int], tuple[str, World]], scale: int, watcher: Watcher, rounds: int) -> Iterator[Row]:
    """At full speed. Each watched turn is set against the two beside it, in which the watcher is suspended."""
    label, world = load(scale)
    with world, watcher(world) as processes:
        for _ in range(2):  # a young flock is faster than it will be
            ticks = max(round(TURN_S / median(seconds(world.step) for _ in range(20))), 8)
            world.step(ticks)

        def turn() -> float:
            world.step(ticks // 4)  # while the watcher catches up, or its last requests are answered
            return seconds(lambda: world.step(ticks)) / ticks

        def turn_alone() -> float:
            with _suspended(processes):
                return turn()

        ratios, alone = [], [turn_alone()]
        for _ in range(rounds):
            watched = turn()
            alone.append(turn_alone())
            ratios.append(2 * watched / sum(alone[-2:]) - 1)
    spread = f"{min(ratios):+.1%} to {max(ratios):+.1%}"
    yield f"{label}, with {watcher.__name__}", f"{median(ratios):+.1%} of {median(alone) * 1e3:.2f} ms ({spread})"


class Die(Archetype):
    pass


class Throws(Totals):
    one: float
    two: float
    three: float


@system
def throw(me: Die, ctx: Context, throws: Throws) -> None:
    throws.one += ctx.normal()
    throws.two += ctx.normal(5)
    throws.three += ctx.normal(10)


def long_history(ticks: int) -> Iterator[Row]:
    """Three curves of noise, which is the hardest to draw. The world runs on at 15 ticks a second."""
    with World(workers=0, name=NAME) as world, chromium.start() as browser, ThreadPoolExecutor() as threads:
        world.spawn(Die, 1)
        world.submit(throw)
        world.step(ticks)
        address, CommandQueue.of(engine_of(world)).pace.hz = world.view(), 15
        chromium.resize(browser, 1440, 860)
        threads.submit(world.step, 2**60)
        try:
            opening = seconds(lambda: (browser.get(address), _await(browser, "#values .figure", ",")))
            times = browser.execute_async_script(CLICKS)
        finally:
            client.ask(NAME, "stop")
    yield f"{ticks:,} ticks of history: from opening the page to its curves", f"{opening:.2f} s"
    yield "  from a click on a curve's switch to the screen", f"{median(times):.0f} ms, at most {max(times):.0f}"


def stills(models: list[Any]) -> Iterator[Row]:
    """Each is the first of a new process, and so imports matplotlib."""
    times = {model.stem: float(subprocess.check_output([sys.executable, "-c", SHOW, model])) for model in models}
    slowest = max(times, key=times.__getitem__)
    yield (
        f"the first `show` of {len(times)} examples",
        f"{median(times.values()):.2f} s, at most {times[slowest]:.2f} ({slowest})",
    )


def films(ticks: int) -> Iterator[Row]:
    """The whole call: its ticks, drawing and encoding."""
    for model, kind in product(("flock", "epidemic"), ("gif", "mp4")):
        with (
            TemporaryDirectory() as folder,
            World.load(EXAMPLES / f"{model}.py", params={"count": 10_000, "size": 100.0}) as world,
        ):
            world.step()
            took = seconds(partial(world.film, f"{folder}/film.{kind}", ticks))
        yield f"{model}.{kind}, of 10,000 agents", f"{(ticks + 1) / took:.0f} frames a second"

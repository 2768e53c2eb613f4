"""Small worlds, many times: what a tick, a call, a reset, a sweep's run and a step of many environments cost."""

from collections.abc import Callable, Iterable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import psutil

from benchmarks.models import trivial
from benchmarks.rivals.flocking import Rules
from benchmarks.rivals.pens import Batch
from benchmarks.support.duels import BY_HAND, check_close, run_from_command_line
from benchmarks.support.harness import OURS, laps, seconds
from benchmarks.support.tables import ms, ratio, show
from benchmarks.support.worlds import ROOT, boids, example_world, flock_world
from benchmarks.workloads.flock import VECTORISED
from examples.driving import pens
from tickfence import Grid, World, sweep

TICKS = 20
# Each has 500 agents, and a parameter to vary.
SWEPT = {
    "flock": ({"count": 500, "size": 22.0}, "speed", 0.05),
    "epidemic": ({"count": 500, "size": 20.0}, "stride", 0.6),
    "comparison/schelling": ({"residents": 500, "size": 28, "radius": 1}, "needed", 3),
    "comparison/flocking": ({"birds": 500}, "vision", 5.0),
}


def _microseconds(call: Callable[[], object], times: int, each: int = 1) -> str:
    call()
    return f"{1e6 * median(seconds(call) for _ in range(times)) / each:.3g}"


def _calls(quick: bool) -> None:
    with World(Grid((0, 0), (10, 10)), workers=0) as world:
        ids, ticks = world.spawn(trivial.Clock, 100)[:4], 100 if quick else 10_000
        world.submit(trivial.grow_older)
        rows = [("a tick inside step(n)", _microseconds(partial(world.step, ticks), 9, ticks))]
        calls = {
            "step()": world.step,
            "run_once": partial(world.run_once, trivial.grow_older),
            "read of 4": partial(world.read, trivial.Clock, ids),
            "write of 4": partial(world.write, trivial.Clock, ids, age=np.arange(4)),
            "rewind": partial(world.rewind, world.snapshot()),
            "spawn of 4": partial(world.spawn, trivial.Clock, age=np.arange(4)),
        }
        rows += [(name, _microseconds(call, 200)) for name, call in calls.items()]
    show("100 entities with one trivial system", ("", "µs"), rows)


def _memory(quick: bool) -> None:
    rows, process, done = [], psutil.Process(), 0
    with example_world("flock", SWEPT["flock"][0], 0, 0) as world:
        for resets in (10, 100) if quick else (1_000, 10_000, 100_000):
            while done < resets:
                world.reset(done := done + 1, {"size": 22.0 + done // 100 % 2})
                shared = world.step().counters["shared_bytes"]
            rows.append((f"{resets:,}", f"{process.memory_info().rss / 2**20:.1f}", f"{shared / 2**20:.1f}"))
    show(
        "memory in MiB, with a new seed at each reset and a new grid at each 100th",
        ("resets", "resident", "shared"),
        rows,
    )


def _sweep_row(name: str, params: dict[str, Any], varied: str, value: Any, runs: int) -> tuple[str, ...]:
    """A run's time is the slope between a short sweep and a long one, on one worker."""
    design = {key: [each] for key, each in params.items()} | {varied: [value, value + type(value)(value / 3)]}
    short, long = (
        partial(sweep, ROOT / f"examples/{name}.py", design, n // 2, ticks=TICKS, workers=1) for n in (2, runs)
    )
    short()
    each, resets, ticks = (seconds(long) - seconds(short)) / (runs - 2), [], []
    with example_world(name, params, 0, 0) as world:
        for seed in range(min(runs, 200)):
            resets.append(seconds(partial(world.reset, seed, {varied: design[varied][seed % 2]})))
            ticks.append(seconds(partial(world.step, TICKS)))
    return name, ms(each), ms(median(resets)), ms(float(np.mean(ticks[1:]))), ratio(each, float(np.mean(ticks[1:])))


def _sweeps(quick: bool) -> None:
    cases = list(SWEPT.items())[: 1 if quick else None]
    rows = [_sweep_row(name, *case, 20 if quick else 3_000) for name, case in cases]
    show(
        f"a sweep of 500 agents for {TICKS} ticks, ms", ("", "a run", "its reset", "its ticks", "run over ticks"), rows
    )


def _environments(quick: bool) -> None:
    """The agents pull towards those that they see, so episodes end at different times."""
    count, rewards = 10 if quick else 1_000, dict[str, list[Any]]()
    env, batch = pens.Pens(count), Batch(count, seed=0)
    seen, actions = env.reset(seed=0)[0], []
    for _ in range(3 + (10 if quick else 200)):
        actions.append(np.clip(seen.mean(axis=2), -1, 1))
        seen = env.step(actions[-1])[0]
    env.reset(seed=0)

    def play(name: str, step: Any) -> None:
        so_far = rewards.setdefault(name, [])
        so_far.append(step(actions[len(so_far)])[1])

    steps = {OURS: partial(play, OURS, env.step), BY_HAND: partial(play, BY_HAND, batch.step)}
    times = laps(steps, rounds=len(actions) // 10, turn=10, warmup=3)
    env.close()
    check_close("the rewards", rewards[OURS], rewards[BY_HAND], rtol=1e-4)
    rows = [(name, f"{count / np.mean(each):,.0f}", ms(max(each))) for name, each in times.items()]
    show(f"{count:,} environments of {pens.AGENTS} agents, on one core", ("", "steps a second", "worst, ms"), rows)


def _flock(quick: bool) -> None:
    """Whole runs of 100 ticks, from the same start, on the default workers."""
    rules = Rules.at_unit_density(1_000, 10)
    with flock_world(1_000, rules, workers=None) as world:
        start, times = world.snapshot(), dict[str, list[float]]()
        for _ in range(2 if quick else 15):
            world.rewind(start)
            runs = {name: partial(_repeat, kind(*boids(world), rules).tick) for name, kind in VECTORISED.items()}
            runs |= {OURS: partial(world.step, 100), "a step() at a time": partial(_repeat, world.step)}
            for name, run in runs.items():
                world.rewind(start)
                times.setdefault(name, []).append(seconds(run))
    show(
        "a flock of 1,000", ("", "µs a tick"), [(name, f"{1e4 * median(each[1:]):.3g}") for name, each in times.items()]
    )


def _repeat(tick: Callable[[], object]) -> None:
    for _ in range(100):
        tick()


CASES = {"calls": _calls, "flock": _flock, "sweeps": _sweeps, "environments": _environments, "memory": _memory}


def main(*, quick: bool, names: Iterable[str] = CASES) -> None:
    for name in names:
        CASES[name](quick)


if __name__ == "__main__":
    run_from_command_line(main, CASES)

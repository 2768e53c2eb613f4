"""`ctx.add` at its most frequent: the wealth model beside numpy's `bincount`, in floats, and all to one entity."""

import functools
from typing import Any

import numpy as np

from benchmarks.harness import CORES, OURS, BenchmarkError, race
from benchmarks.models import wealth as model
from benchmarks.rivals import wealth as rival
from benchmarks.tables import ms, show
from benchmarks.worlds import SEED
from tickfence import Grid, World

WARM_UP_TICKS = 20
CASES: tuple[tuple[str, Any, Any, Any], ...] = (
    ("a coin to a random agent", model.Agent, model.give, rival.give),
    ("a float to a random agent", model.Saver, model.give_a_tenth, rival.give_a_tenth),
    ("a coin to one agent", model.Agent, model.pay_tax, None),
    ("a float to one agent", model.Saver, model.pay_a_tithe, None),
)


def _check(label: str, ours: Any, theirs: Any | None) -> None:
    """The two sides draw other numbers, so they agree on the total, and on the spread within its sampling error."""
    if not np.isclose(ours.sum(), len(ours), rtol=1e-9):
        raise BenchmarkError(f"{label}: {len(ours):,} agents ended with {ours.sum():,} in all")
    if theirs is not None and not np.isclose(ours.std(), theirs.std(), rtol=10 / len(ours) ** 0.5):
        raise BenchmarkError(f"{label}: the spread of wealth is {ours.std():.4f}, and in numpy {theirs.std():.4f}")


def main(*, quick: bool) -> None:
    count, rows = 20_000 if quick else 1_000_000, []
    for label, archetype, system, numpy_tick in CASES:
        with World(Grid(lo=(0, 0), hi=(1, 1)), workers=CORES, seed=SEED) as world:
            world.spawn(archetype, count)
            world.submit(system)
            theirs, contenders = world.read(archetype)["wealth"], dict[str, Any]({OURS: world.step})
            if numpy_tick:
                contenders["numpy"] = functools.partial(numpy_tick, theirs, np.random.default_rng(SEED))
            times = race(contenders, rounds=2 if quick else 10, warmup=WARM_UP_TICKS)
            _check(label, world.read(archetype)["wealth"], theirs if numpy_tick else None)
            merge_ms = np.median([world.step().phases["apply"] for _ in range(9)])
        beside = (ms(times["numpy"]), f"{times['numpy'] / times[OURS]:.2f}x") if numpy_tick else ("", "")
        rows.append((label, ms(times[OURS]), f"{merge_ms:.1f}", *beside))
    show(f"wealth: {count:,} agents, ms a tick", ("each gives", OURS, "its merge", "numpy", "speed-up"), rows)

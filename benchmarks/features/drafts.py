"""What a modeller writes first, against its best form. Each world runs in the calling process, on one core."""

import contextlib
import functools
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from benchmarks.models import drafts
from benchmarks.models.drafts import Plot, Store, Walker
from benchmarks.support.harness import race, seconds
from benchmarks.support.tables import ms, ns_each, ratio, show
from benchmarks.support.worlds import SEED
from tickfence import Array, Grid, Params, World, system

NEIGHBOURS = 30  # within `drafts.REACH`
ORDERS = {"all at once": None, "in turns": "random"}


def main(*, quick: bool) -> None:
    count, rounds = (2_000, 1) if quick else (100_000, 5)
    for title, order in ORDERS.items():
        rows = [
            _pair(name, pair, count, order, rounds) for name, pair in list(drafts.PAIRS.items())[: 2 if quick else None]
        ]
        show(f"first drafts, {title}: {count:,} entities", ("", "ns each", "best form", "ratio"), rows)
    _empty_plots(count, (100, 200) if quick else (100, 300, 2_000), rounds)
    _waiting_events(10 * count, rounds)
    _large_table(45 * count, rounds)


def _world(count: int, *systems: Any) -> World:
    side = drafts.REACH * (np.pi * count / NEIGHBOURS) ** 0.5
    world = World(Grid(lo=(0, 0), hi=(side, side)), workers=0, seed=SEED)
    world.spawn(Walker, pos=world.rng.uniform(0, side, (count, 2)), size=world.rng.random(count))
    world.spawn(Store, pos=world.rng.uniform(0, side, (20, 2)), price=world.rng.random(20))
    world.submit(*systems)
    return world


def _ticks(worlds: list[World], rounds: int) -> list[float]:
    with contextlib.ExitStack() as closing:
        contenders = {str(at): closing.enter_context(world).step for at, world in enumerate(worlds)}
        return list(race(contenders, rounds=rounds).values())


def _pair(name: str, pair: tuple[Callable[..., None], ...], count: int, order: Any, rounds: int) -> list[str]:
    draft, best = _ticks([_world(count, system(order=order)(function)) for function in pair], rounds)
    return [name, ns_each(draft, count), ns_each(best, count), ratio(draft, best)]


def _empty_plots(count: int, sides: tuple[int, ...], rounds: int) -> None:
    worlds = [_world(count, drafts.find_empty_plot) for _ in sides]
    for world, side in zip(worlds, sides, strict=True):
        world.fill(Plot, is_taken=world.rng.random((side, side)) < 0.9)
    rows = [(f"{side:,}²", ns_each(time, count)) for side, time in zip(sides, _ticks(worlds, rounds), strict=True)]
    show("a random empty cell of a raster that is 90% full", ("cells", "ns each"), rows)


def _waiting_events(waiting: int, rounds: int) -> None:
    worlds = [_world(1_000, drafts.open_letters) for _ in range(2)]
    for _ in range(waiting // 1_000):
        worlds[1].run_once(drafts.post)
    none, many = _ticks(worlds, 20 * rounds)
    show("a tick of 1,000 readers", ("waiting events", "ms"), [("none", ms(none)), (f"{waiting:,}", ms(many))])


def _large_table(size: int, rounds: int) -> None:
    """Each round's systems differ in a constant, so none is in the cache."""
    table = np.random.default_rng(SEED).random(size)

    class Lookup(Params):
        values: Array[float] = Array.zeros(1)

    def start(is_global: bool, shift: int) -> None:
        def from_global(me: Walker) -> None:
            me.worth = table[me.id] + shift

        def from_parameter(me: Walker, p: Lookup) -> None:
            me.worth = p.values[me.id] + shift

        with _world(100, system(from_global if is_global else from_parameter)) as world:
            world.set(**{} if is_global else {"values": table})
            world.step()

    fresh = np.random.default_rng().integers(2**40, size=rounds + 1).tolist()
    laps = [[seconds(functools.partial(start, is_global, shift)) for is_global in (True, False)] for shift in fresh]
    draft, best = map(median, zip(*laps[1:], strict=True))
    row = f"{table.nbytes / 1e6:.0f} MB", ms(draft), ms(best), ratio(draft, best)
    show("from a table to the first tick", ("", "a global, ms", "a parameter", "ratio"), [row])

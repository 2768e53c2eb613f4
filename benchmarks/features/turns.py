"""Models in turns and on a clock, beside loops by hand, and how a tick in turns grows."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.models.turns import axelrod, gillespie, traffic, walk
from benchmarks.rivals.idle.traffic import Town
from benchmarks.rivals.turns import loops
from benchmarks.support.duels import Duel, Rival, check_close, check_equal, run_from_command_line, show_duels
from benchmarks.support.harness import seconds
from benchmarks.support.tables import ns_each, show
from benchmarks.support.worlds import SEED, example_world, table_traffic
from tickfence import Grid, World

EPIDEMIC_TICKS, EPIDEMIC_DT, FRIENDS = 60, 0.25, 6


def _torus(size: float, workers: int) -> World:
    return World(Grid((0, 0), (size, size), wrap=True), workers=workers, seed=SEED)


def _ising(quick: bool) -> Iterator[Duel]:
    def energy(is_up: Any) -> float:
        return 2 - 2 * sum((is_up == np.roll(is_up, 1, axis)).mean() for axis in (0, 1))

    def ours(size: int, workers: int) -> World:
        world = example_world("ising", {"size": size}, workers)
        world.remove("measure")
        return world

    def by_hand(start: World) -> Rival:
        is_up = start.read("Site")["is_up"]

        def check(world: World, _: Any) -> None:
            check_close("the energies", energy(world.read("Site")["is_up"]), energy(is_up), rtol=8 / len(is_up))

        return Rival(partial(loops.flip, is_up, loops.sites(len(is_up)), 2.0), check)

    for size in (64,) if quick else (256, 2048):
        yield Duel(f"ising, {size}²", partial(ours, size), by_hand, 100 if size < 999 else 3)


def _axelrod(quick: bool) -> Iterator[Duel]:
    size = 100

    def ours(workers: int) -> World:
        world = _torus(size, workers)
        world.fill(axelrod.Site, traits=world.rng.integers(axelrod.TRAITS, size=(size, size, axelrod.FEATURES)))
        world.submit(axelrod.converse)
        return world

    def by_hand(start: World) -> Rival:
        traits = np.ascontiguousarray(start.read(axelrod.Site)["traits"])

        def check(world: World, _: Any) -> None:
            alike = [(each[1:] == each[:-1]).mean() for each in (world.read(axelrod.Site)["traits"], traits)]
            check_close("the shares of traits that neighbours have in common", *alike, rtol=0.15)

        return Rival(partial(loops.converse, traits, loops.sites(size)), check)

    yield Duel("axelrod", ours, by_hand, 20 if quick else 500)


def _walk(quick: bool) -> Iterator[Duel]:
    def ours(size: int, workers: int) -> World:
        world = _torus(size, workers)
        is_taken = world.rng.random((size, size)) < 0.4
        world.fill(walk.Ground, is_taken=is_taken)
        world.spawn(walk.Walker, pos=np.argwhere(is_taken) + 0.5)
        world.submit(walk.step)
        return world

    def by_hand(start: World) -> Rival:
        is_taken, first = start.read(walk.Ground)["is_taken"], start.read(walk.Walker)["pos"]
        pos, size = np.ascontiguousarray(first, np.uint32), len(is_taken)

        def check(world: World, _: Any) -> None:
            ends = world.read(walk.Walker)["pos"], pos + 0.5
            check_equal("the cells taken", world.read(walk.Ground)["is_taken"].sum(), len(np.unique(ends[0], axis=0)))
            gone = [abs((each - first + size / 2) % size - size / 2).mean() for each in ends]
            check_close("the distances walked", *gone, rtol=0.05)

        return Rival(partial(loops.walk, is_taken, pos, np.arange(len(pos), dtype=np.uint32)), check)

    for size in (128,) if quick else (512, 2048):
        yield Duel(f"walk, {size}²", partial(ours, size), by_hand, 20 if size < 999 else 3)


def _sandpile(quick: bool) -> Iterator[Duel]:
    size, grains = (32, 100) if quick else (128, 100)

    def by_hand(start: World) -> Rival:
        piles = np.pad(start.read("Pile")["grains"].astype(np.int32), 1, constant_values=5)

        def check(world: World, _: Any) -> None:
            ours = world.read("Pile")["grains"]
            check_equal("the highest piles", ours.max(), 3)
            check_close("the mean heights", ours.mean(), piles[1:-1, 1:-1].mean(), rtol=0.03)

        return Rival(partial(loops.drop, piles.ravel(), np.zeros(piles.size, np.uint32), size, grains), check)

    yield Duel("sandpile", partial(example_world, "sandpile", {"size": size, "grains_a_tick": grains}), by_hand, 200)


def friendships(count: int) -> Any:
    """The two ends of each link of a random network."""
    ends = np.random.default_rng(SEED).integers(count, size=(FRIENDS * count // 2, 2))
    return np.unique(np.sort(ends[ends[:, 0] != ends[:, 1]], axis=1), axis=0).T


def epidemic(count: int, ends: Any, workers: int, seed: int = SEED) -> World:
    """One person in a thousand is ill from the start."""
    world = World(workers=workers, seed=seed, dt=EPIDEMIC_DT)
    ids = world.spawn(gillespie.Person, ill_at=np.where(np.arange(count) < count // 1000, 0, math.inf))
    world.spawn(gillespie.Knows, source=ids[ends[0]], target=ids[ends[1]])
    world.submit(gillespie.fall_ill, gillespie.recover)
    return world


def _gillespie(quick: bool) -> Iterator[Duel]:
    count = 50_000 if quick else 1_000_000
    ends = friendships(count)
    lists = sparse.csr_array((np.ones(ends.size, bool), (ends.ravel(), ends[::-1].ravel())), shape=(count, count))

    def by_hand(start: World) -> Rival:
        state, ill_at = (start.read(gillespie.Person)[name] for name in ("state", "ill_at"))
        heap = np.zeros(ends.size), np.arange(ends.size, dtype=np.uint32), np.array([count // 1000], np.uint64)

        def check(world: World, _: Any) -> None:
            counts = (np.bincount(each, minlength=3)[::2] for each in (world.read(gillespie.Person)["state"], state))
            check_close("those never ill, and the recovered", *counts, rtol=0.03)

        network = lists.indptr.astype(np.uint32), lists.indices.astype(np.uint32)
        return Rival(partial(loops.spread, *network, state, ill_at, heap, EPIDEMIC_DT), check)

    yield Duel("gillespie", partial(epidemic, count, ends), by_hand, EPIDEMIC_TICKS, restarts=True)


def _traffic(quick: bool) -> Iterator[Duel]:
    params = {"cars": 2_000, "side": 20, "rush": 1_200} if quick else {"cars": 100_000, "side": 87, "rush": 14_400}
    with table_traffic(params, 0) as town:
        roads, cars = town.read("Road"), town.read("Car")

    def ours(dt: int, workers: int) -> World:
        world = World(workers=workers, seed=SEED, dt=dt)
        world.spawn(traffic.Road, **{name: roads[name] for name in ("least_time", "capacity", "next_road")})
        times = dict.fromkeys(("ready", "due", "start"), cars["start"])
        world.spawn(traffic.Car, goal=cars["goal"], next_road=cars["next_road"], **times)
        world.submit(traffic.drive)
        return world

    def by_hand(dt: int, _: World) -> Rival:
        town = Town(roads, {name: values.copy() for name, values in cars.items()})

        def run_tick(tick: int) -> None:
            for second in range(dt * tick, dt * (tick + 1)):
                town.run_tick(second)

        def check(world: World, _: Any) -> None:
            ours, theirs = world.read(traffic.Car)["trip_time"], town.trip_time
            check_close("the arrivals", np.count_nonzero(ours), np.count_nonzero(theirs), rtol=0.001, atol=10)
            check_close("the mean trip times", ours[ours > 0].mean(), theirs[theirs > 0].mean(), rtol=0.005)

        return Rival(run_tick, check)

    for dt in (1, 60):
        ticks = params["rush"] // (2 if quick else 8) // dt
        yield Duel(f"traffic, dt={dt}", partial(ours, dt), partial(by_hand, dt), ticks)


def _jumps(count: int, jump: Any, to_one_place: bool) -> str:
    """The mean is of two ticks, after two more."""
    with _torus(side := math.sqrt(count), 0) as world:
        world.spawn(walk.Jumper, pos=world.rng.uniform(2, side, (count, 2)))
        world.submit(jump)
        world.set(side=side, to_one_place=to_one_place)
        world.step(2)
        return ns_each(seconds(partial(world.step, 2)) / 2, count)


def _growth(quick: bool) -> None:
    ways = [*itertools.product((walk.jump, walk.look_and_jump), (False, True))]
    counts = (10_000,) if quick else (100_000, 1_000_000, 10_000_000)
    rows = [(f"{count:,}", *(_jumps(count, *way) for way in ways)) for count in counts]
    headings = "entities", "anywhere", "to one place", "look, anywhere", "look, to one place"
    show("all jump in turns: ns an entity", headings, rows)


CASES = {
    "ising": _ising,
    "axelrod": _axelrod,
    "walk": _walk,
    "sandpile": _sandpile,
    "gillespie": _gillespie,
    "traffic": _traffic,
}


def main(*, quick: bool, names: Iterable[str] = (*CASES, "growth")) -> None:
    if duels := [name for name in names if name in CASES]:
        show_duels("in turns", CASES, duels, quick=quick)
    if "growth" in names:
        _growth(quick)


if __name__ == "__main__":
    run_from_command_line(main, (*CASES, "growth"))

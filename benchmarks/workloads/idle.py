"""Models in which most entities do nothing in most ticks, beside loops by hand that test every entity."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.models.idle import edges, sleepers, timers
from benchmarks.rivals.idle import loops, outbreak, traffic
from benchmarks.support.duels import (
    SIGMAS,
    WARMUP_TICKS,
    Duel,
    Rival,
    check_close,
    check_equal,
    check_means,
    run_from_command_line,
    show_duels,
)
from benchmarks.support.worlds import SEED, example_world, table_traffic
from tickfence import Grid, World

LINKS_EACH, OUTBREAK_DAYS = 4, 60


def _timers(quick: bool) -> Iterator[Duel]:
    count, mean_wait = (20_000, 100.0) if quick else (1_000_000, 1_000.0)

    def ours(workers: int) -> World:
        world = World(workers=workers, seed=SEED)
        world.spawn(timers.Timer, due=world.rng.exponential(mean_wait, count).astype(int))
        world.submit(timers.ring)
        world.set(mean_wait=mean_wait)
        return world

    def by_hand(start: World) -> Rival:
        due, level = start.read(timers.Timer)["due"], np.zeros(count)
        senders, levels = np.zeros(count, np.int64), np.zeros(count)

        def check(world: World, sent: int) -> None:
            end, alarms = world.read(timers.Timer), world.events(timers.Alarm)["level"]
            check_equal("the timers that have rung", end["level"] > 0, level > 0)
            check_means("the timers' next ticks", end["due"][level > 0], due[level > 0])
            check_means("the timers' levels", end["level"][level > 0], level[level > 0])
            check_means("the alarms' levels", alarms, levels[:sent])
            check_close("the numbers of alarms", len(alarms), sent, rtol=0, atol=SIGMAS * (2 * sent) ** 0.5)

        return Rival(partial(loops.ring, due, level, senders, levels, mean_wait), check)

    yield Duel("timers", ours, by_hand, 10 if quick else 100)


def _plans(quick: bool) -> Iterator[Duel]:
    def ours(workers: int) -> World:
        world = World(workers=workers, seed=SEED)
        world.spawn(timers.Planner, due=world.rng.integers(timers.PLAN_PERIOD, size=4_000 if quick else 200_000))
        world.submit(timers.note)
        return world

    def by_hand(start: World) -> Rival:
        fields = start.read(timers.Planner)
        due, plans = fields["due"], np.ascontiguousarray(fields["plan"])

        def check(world: World, _: Any) -> None:
            end = world.read(timers.Planner)
            check_equal("the planners' next ticks", end["due"], due)
            check_equal("the plans", end["plan"], plans)

        return Rival(partial(loops.note, due, plans), check)

    yield Duel("plans", ours, by_hand, 10 if quick else timers.PLAN_PERIOD)


def _edges(quick: bool) -> Iterator[Duel]:
    count = 5_000 if quick else 1_000_000
    shuffled, targets = np.random.default_rng(SEED).integers(count, size=(2, LINKS_EACH * count), dtype=np.uint32)

    def ours(sources: Any, share: float, workers: int) -> World:
        world = World(workers=workers, seed=SEED)
        ids = world.spawn(edges.Person, is_ill=world.rng.permutation(count) < share * count)
        world.spawn(edges.Meets, source=ids[sources], target=ids[targets])
        world.submit(edges.expose)
        return world

    def by_hand(sources: Any, start: World) -> Rival:
        is_ill, exposures = start.read(edges.Person)["is_ill"], np.zeros(count, np.int32)

        def check(world: World, _: Any) -> None:
            check_equal("the exposures", world.read(edges.Person)["exposures"], exposures)

        return Rival(partial(loops.expose, sources, targets, is_ill, exposures), check)

    for share in (0.001, 0.01, 0.1):
        yield Duel(f"edges, {100 * share:g}% ill", partial(ours, shuffled, share), partial(by_hand, shuffled), 3)
    in_order = np.sort(shuffled)
    yield Duel("edges, 1%, by source", partial(ours, in_order, 0.01), partial(by_hand, in_order), 3)


def _sleepers(quick: bool) -> Iterator[Duel]:
    count, size = (12_500, 1_000) if quick else (200_000, 4_000)

    def ours(players: int, workers: int) -> World:
        world = World(Grid((0, 0), (size, size), wrap=True), workers=workers, seed=SEED)
        rng = world.rng
        world.spawn(sleepers.Creature, pos=rng.uniform(0, size, (count, 2)), heading=rng.uniform(-np.pi, np.pi, count))
        world.spawn(sleepers.Player, pos=rng.uniform(0, size, (players, 2)), vel=rng.uniform(-1, 1, (players, 2)))
        world.submit(sleepers.roam, sleepers.travel)
        return world

    def by_hand(start: World) -> Rival:
        first, players = start.read(sleepers.Creature), start.read(sleepers.Player)
        (x, y), heading, ticks_awake = first["pos"].T.copy(), first["heading"].copy(), np.zeros(count, np.int32)

        def distances(pos: Any) -> Any:
            return np.linalg.norm((pos.astype(float) - first["pos"] + size / 2) % size - size / 2, axis=1)

        def check(world: World, _: Any) -> None:
            end = world.read(sleepers.Creature)
            check_means("the creatures' ticks awake", end["ticks_awake"], ticks_awake)
            check_means("the distances that they went", distances(end["pos"]), distances(np.stack([x, y], axis=1)))
            check_means("their turns", abs(end["heading"] - first["heading"]), abs(heading - first["heading"]))

        state = x, y, heading, ticks_awake, players["pos"], players["vel"]
        return Rival(partial(loops.roam, *state, np.float32(size)), check)

    for players in (0, 100):
        yield Duel(f"sleepers, {players} players", partial(ours, players), by_hand, 10 if quick else 50)


def _traffic(quick: bool) -> Iterator[Duel]:
    """The runs follow one another, and together they last as long as cars set out."""
    params = {"cars": 2_000, "side": 20, "rush": 1_200} if quick else {"cars": 100_000, "side": 87, "rush": 14_400}

    def by_hand(start: World) -> Rival:
        town = traffic.Town(start.read("Road"), start.read("Car"))

        def check(world: World, _: Any) -> None:
            ours, theirs = world.read("Car")["trip_time"], town.trip_time
            check_close("the arrivals", np.count_nonzero(ours), np.count_nonzero(theirs), rtol=0.001, atol=10)
            check_close("the mean trip times", ours[ours > 0].mean(), theirs[theirs > 0].mean(), rtol=0.005)

        return Rival(town.run_tick, check)

    yield Duel("traffic", partial(table_traffic, params), by_hand, params["rush"] // (2 if quick else 8))


def _outbreak(quick: bool) -> Iterator[Duel]:
    params = {"people": 30_000, "first_cases": 600} if quick else {"people": 1_000_000, "first_cases": 2_000}

    def by_hand(start: World) -> Rival:
        def check(world: World, census: tuple[int, int, int]) -> None:
            ours = [world.history()[f"Census.{name}"][-1] for name in ("infected", "recovered", "at_home")]
            check_close("the infected, the recovered and those at home", ours, census, rtol=0.2 if quick else 0.08)

        return Rival(outbreak.city(start.read("Person"), start.read("Venue"), start.read("Attends")), check)

    yield Duel(
        "outbreak", partial(example_world, "outbreak", params), by_hand, OUTBREAK_DAYS - WARMUP_TICKS, restarts=True
    )


CASES = {
    "timers": _timers,
    "plans": _plans,
    "edges": _edges,
    "sleepers": _sleepers,
    "traffic": _traffic,
    "outbreak": _outbreak,
}


def main(*, quick: bool, names: Iterable[str] = CASES) -> None:
    show_duels("mostly idle", CASES, names, quick=quick)


if __name__ == "__main__":
    run_from_command_line(main, CASES)

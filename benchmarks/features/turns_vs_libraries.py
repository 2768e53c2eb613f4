"""Models in turns beside Mesa, SimPy and EoN. A time is of a whole run's ticks on one core.

A time of the comparison's models includes our `reset` and the making of Mesa's model.
Their random draws differ, so they are held to the same statistics and not to the same state.
"""

import time
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median
from types import SimpleNamespace
from typing import Any

import EoN
import networkx
import numpy as np

from benchmarks.features.turns import EPIDEMIC_DT, EPIDEMIC_TICKS, epidemic, friendships
from benchmarks.models.turns import gillespie
from benchmarks.rivals.turns import mesa_comparison, simpy_queue
from benchmarks.support.duels import check_close, check_means, run_from_command_line
from benchmarks.support.harness import seconds
from benchmarks.support.tables import ms, ratio, show
from benchmarks.support.worlds import example_world
from tickfence import World

Row = tuple[str, ...]
# The small and the large model, each with Ark.jl's speed over Mesa as ABMFrameworksComparison publishes it.
FLOCKS = ({"birds": 200, "size": 100, "vision": 5.0}, 218), ({"birds": 400, "size": 150, "vision": 15.0}, 165)
TOWNS = (
    ({"residents": 1_000, "size": 40, "radius": 1, "needed": 3}, 49),
    ({"residents": 8_000, "size": 100, "radius": 2, "needed": 8}, 45),
)
MEADOWS = (
    ({"sheep": 60, "wolves": 40, "size": 25, "regrowth": 20, "sheep_births": 0.2, "wolf_births": 0.1}, 28),
    ({"sheep": 1_000, "wolves": 500, "size": 100, "regrowth": 10, "sheep_births": 0.4, "wolf_births": 0.2}, 23),
)
SHOP = {"clerks": 3, "arrival_rate": 2.4, "service_time": 1.0, "minutes_a_tick": 1440.0}


def _timed(world: World, ticks: int) -> float:
    """A first tick loads the code, and is taken back."""
    start = world.snapshot()
    world.step()
    world.rewind(start)
    return seconds(partial(world.step, ticks))


def _row(label: str, rival: str, ours: list[float], theirs: list[float], published: str = "") -> Row:
    return label, ms(median(ours)), rival, ms(median(theirs)), ratio(median(theirs), median(ours)), published


def _comparison(name: str, sizes: Any, model: Any, ticks: int, measure: Callable[..., Any], quick: bool) -> list[Row]:
    """`measure(world, rival)` gives a statistic of each. Their means over the seeds must agree within chance."""
    rows = []
    for size, (params, published) in zip(("small", "large"), sizes[: 2 - quick], strict=False):
        ours, theirs, measures = [], [], []
        for seed in range(5):
            with example_world(f"comparison/{name}", params, 0, seed) as world:
                ours.append(median(seconds(world.reset) + seconds(partial(world.step, ticks)) for _ in range(5)))
                began = time.perf_counter()
                rival = model(SimpleNamespace(**params), seed)
                for _ in range(ticks):
                    rival.step()
                theirs.append(time.perf_counter() - began)
                measures.append(measure(world, rival))
        check_means(f"the results of {name}", *np.transpose(measures))
        rows.append(_row(f"{name}, {size}", "Mesa", ours, theirs, f"{published}x"))
    return rows


def _alignments(world: World, rival: Any) -> tuple[float, ...]:
    """The mean cosine between the headings of each bird and the one nearest to it."""

    def alignment(pos: Any, vel: Any) -> float:
        nearest = np.linalg.norm(pos[:, None] - pos, axis=2).argsort(axis=1)[:, 1]
        return float((vel * vel[nearest]).sum(axis=1).mean())

    birds, theirs = world.read("Bird"), [(bird.position, bird.vel) for bird in rival.agents]
    return alignment(birds["pos"], birds["vel"]), alignment(*np.swapaxes(theirs, 0, 1))


def _moves(world: World, rival: Any) -> tuple[float, float]:
    return world.history()["Census.unhappy"].sum(), rival.unhappy


def _turns(world: World, rival: Any) -> tuple[float, float]:
    return (world.history()["Census.sheep"] + world.history()["Census.wolves"]).sum(), rival.turns


def _queue(quick: bool) -> list[Row]:
    ours, theirs, ticks = [], [], 10 if quick else 100
    for seed in range(3):
        with example_world("queueing", SHOP, 0, seed) as world:
            shop = simpy_queue.Shop(SimpleNamespace(**SHOP), seed)
            ours.append(_timed(world, ticks))
            theirs.append(seconds(partial(shop.run_tick, ticks - 1)))
            wait = world.history()["Service.waiting"].sum() / world.history()["Service.served"].sum()
        check_close("the mean waits", wait, shop.waiting / shop.served, rtol=0.4 if quick else 0.15)
    return [_row("queue", "SimPy", ours, theirs)]


def _epidemic(quick: bool) -> list[Row]:
    """Over the runs, the mean numbers never ill at the peak and at the end must agree within 4 standard errors."""
    count, times = 20_000 if quick else 1_000_000, (EPIDEMIC_TICKS // 5, EPIDEMIC_TICKS)
    ends, graph = friendships(count), networkx.empty_graph(count)
    graph.add_edges_from(ends.T.tolist())
    rates, ours, theirs, spared = (gillespie.TRANSMISSION, gillespie.RECOVERY), [], [], []
    for seed in range(4):
        with epidemic(count, ends, 0, seed) as world:
            first, own = _timed(world, times[0]), [_spared(world)]
            ours.append(first + seconds(partial(world.step, times[1] - times[0])))
            own.append(_spared(world))
        run = partial(EoN.fast_SIR, graph, *rates, initial_infecteds=range(count // 1000), tmax=times[1] * EPIDEMIC_DT)
        theirs.append(seconds(lambda: spared.append((own, run()))))  # noqa: B023
    found = np.array(
        [(own, [s[np.searchsorted(t, at * EPIDEMIC_DT) - 1] for at in times]) for own, (t, s, _, _) in spared]
    )
    means, error = found.mean(axis=0), np.sqrt(found.var(axis=0, ddof=1).sum(axis=0) / len(found))
    print(f"never ill after ticks {times}: ours {means[0]}, EoN's {means[1]}, standard error {error.round()}")
    check_close("the numbers never ill", *means, rtol=0, atol=4 * error)
    return [_row("gillespie", "EoN", ours, theirs)]


def _spared(world: World) -> int:
    return int((world.read(gillespie.Person)["state"] == gillespie.SUSCEPTIBLE).sum())


CASES = {
    "flocking": partial(_comparison, "flocking", FLOCKS, mesa_comparison.Flocking, 100, _alignments),
    "schelling": partial(_comparison, "schelling", TOWNS, mesa_comparison.Schelling, 20, _moves),
    "wolf_sheep": partial(_comparison, "wolf_sheep", MEADOWS, mesa_comparison.WolfSheep, 100, _turns),
    "queue": _queue,
    "gillespie": _epidemic,
}


def main(*, quick: bool, names: Iterable[str] = CASES) -> None:
    rows = [row for name in names for row in CASES[name](quick)]
    show("whole runs, ms", ("", "ours", "rival", "its time", "speed-up", "Ark.jl's"), rows)


if __name__ == "__main__":
    run_from_command_line(main, CASES)

"""A whole flock tick, ours and each rival's, from the same start."""

from collections.abc import Mapping

from benchmarks.agreement import check_agreement
from benchmarks.harness import OURS, race
from benchmarks.rivals.cell_list import PlainCellList, VectorCellList
from benchmarks.rivals.flocking import Flock, Rules
from benchmarks.rivals.kdtree import KDTreeFlock
from benchmarks.rivals.mesa_agents import MesaFlock
from benchmarks.rivals.warp_grid import WarpFlock
from benchmarks.tables import show_race
from benchmarks.worlds import CLUMPING_TICKS, boids, flock_world

RIVALS: dict[str, type[Flock]] = {
    "numba cell list, plain": PlainCellList,
    "numba cell list, vectorised": VectorCellList,
    "scipy cKDTree (one core)": KDTreeFlock,
    "Warp (one core)": WarpFlock,
}
MESA_COUNT = 1_000


def main(*, quick: bool) -> None:
    count, rounds = (10_000, 2) if quick else (100_000, 10)
    _compare("10 neighbours", count, 10, RIVALS, rounds)
    _compare("50 neighbours", count, 50, RIVALS, rounds)
    _compare("clumped", count, 10, RIVALS, rounds // 2, head_start=CLUMPING_TICKS)
    _compare("10 neighbours", MESA_COUNT, 10, {**RIVALS, "Mesa (one core)": MesaFlock}, rounds)


def _compare(
    label: str, count: int, neighbors: int, kinds: Mapping[str, type[Flock]], rounds: int, head_start: int = 0
) -> None:
    """The first tick compiles and is checked; the ticks after it are timed."""
    rules = Rules.at_unit_density(count, neighbors)
    with flock_world(count, rules) as world:
        if head_start:
            world.step(head_start)
        rivals = {name: kind(*boids(world), rules) for name, kind in kinds.items()}
        world.step()
        for name, rival in rivals.items():
            rival.tick()
            check_agreement(name, rival.state(), boids(world), float(rules.size))
        contenders = {OURS: world.step, **{name: rival.tick for name, rival in rivals.items()}}
        times = race(contenders, rounds=rounds, warmup=0)
    show_race(f"flock: {count:,} boids, {label}", times, count)

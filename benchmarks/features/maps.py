"""Shapes, routes and hexagons beside their rivals. Each world runs in the calling process, on one core."""

import importlib.util
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import shapely
from scipy import sparse, spatial
from skimage.graph import MCP_Geometric

from benchmarks.models.maps import probes
from benchmarks.models.maps.probes import District, Ground, Hexagon, Junction, Probe, Road, Square, Trip
from benchmarks.rivals import a_star, crowds
from benchmarks.support.duels import check_close, check_equal, run_from_command_line
from benchmarks.support.harness import OURS, race, seconds
from benchmarks.support.tables import ms, ns_each, ratio, show, show_race
from benchmarks.support.worlds import SEED, example_world, table_traffic
from tickfence import Grid, World

SIDE = 1_000


def _world() -> World:
    return World(Grid(lo=(0, 0), hi=(SIDE, SIDE)), workers=0, seed=SEED)


def _ragged_districts(rng: Any, count: int, vertices: int) -> Any:
    """Voronoi cells, bent by one smooth map so that their borders wind and are still shared."""
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(rng.uniform(0, SIDE, (count, 2)))))
    cells = shapely.intersection(cells, shapely.box(0, 0, SIDE, SIDE))

    def bend(points: Any) -> Any:
        x = points[:, 0] + np.sin(points[:, 1] / 2)
        return np.column_stack([x, points[:, 1] + np.sin(x / 2)])

    return shapely.transform(shapely.segmentize(cells, shapely.length(cells) / vertices), bend)


def _districts(quick: bool) -> None:
    """The STRtree is built beforehand over the points, and so prepares each polygon: its quicker way by far."""
    count = 10_000 if quick else 1_000_000
    with _world() as world:
        shapes = _ragged_districts(world.rng, count // 1_000, 500)
        loading = seconds(partial(world.spawn, District, geometry=shapes))
        world.spawn(Probe, pos=world.rng.uniform(0, SIDE, (count, 2)))
        world.submit(probes.containing)
        first, points = seconds(world.step), shapely.points(world.read(Probe)["pos"])
        shapely.prepare(shapes)
        query = partial(shapely.STRtree(points).query, shapes, "intersects")
        times = race({OURS: world.step, "STRtree": query}, rounds=3, turn=1, warmup=1)
        theirs, (districts, held) = np.full(count, len(shapes)), query()
        np.minimum.at(theirs, held, districts)
        theirs = (theirs + 1) % (len(shapes) + 1)
        check_close("the misplaced points", np.count_nonzero(world.read(Probe)["answer"] != theirs), 0, rtol=0, atol=2)
    show_race(f"{count:,} points in {len(shapes):,} districts of 500 vertices", times, count)
    print(f"Spawning the districts took {ms(loading)} ms, and the first tick {ms(first)} ms.")


def _polygon(quick: bool) -> None:
    """A coast with five bays, and with ripples that only the larger polygon resolves."""
    count, sizes, rows = (1_000, (100, 10_000), []) if quick else (100_000, (1_000, 1_000_000), [])
    with _world() as small, _world() as large:
        for world, size in zip((small, large), sizes, strict=True):
            turn = np.linspace(0, 2 * np.pi, size, endpoint=False)
            radius = 350 + sum(400 / waves * np.sin(waves * turn) for waves in (5, 61, 1_201, 20_011))
            world.spawn(District, geometry=shapely.Polygon(SIDE / 2 + (radius * [np.cos(turn), np.sin(turn)]).T))
            world.spawn(Probe, pos=world.rng.uniform(0, SIDE, (count, 2)))
        for each in probes.ON_SHAPES:
            few, many = race(
                {"few": partial(small.run_once, each), "many": partial(large.run_once, each)}, rounds=3, turn=2
            ).values()
            rows.append((each.__name__, ns_each(few, count), ns_each(many, count), ratio(many, few)))
    show("one polygon: ns a query", ("", *(f"{size:,} vertices" for size in sizes), "ratio"), rows)


def _traffic(quick: bool) -> None:
    params = {"cars": 2_000, "side": 20, "rush": 1_200} if quick else {"cars": 100_000, "side": 87, "rush": 14_400}
    with example_world("traffic", params, 0) as routed, table_traffic(params, 0) as tabled:
        ticks = params["rush"] // 12
        steps = {"with a table": partial(tabled.step, ticks), "with routes": partial(routed.step, ticks)}
        times = {name: time / ticks for name, time in race(steps, rounds=11, turn=1, warmup=1).items()}
        means = [world.history()["Census.mean_trip_time"][-1] for world in (routed, tabled)]
        check_close("the mean trip times", *means, rtol=0.05)
    show_race("a tick of the traffic", times, params["cars"], baseline="with a table")


def _network(quick: bool) -> None:
    """A Delaunay mesh, less a random third of its edges. Both sides have the junctions in strips, as a map has."""
    count = 2_000 if quick else 100_000
    with _world() as world:
        pos = world.rng.uniform(0, SIDE, (count, 2))
        pos = pos[np.lexsort((pos[:, 1], pos[:, 0] // 20))]
        firsts, others = spatial.Delaunay(pos).vertex_neighbor_vertices
        ends = np.array([np.repeat(np.arange(count), np.diff(firsts)), others])
        ends = ends[:, (ends[0] < ends[1]) & (world.rng.random(len(others)) < 2 / 3)]
        lengths, trips = np.hypot(*(pos[ends[0]] - pos[ends[1]]).T), world.rng.integers(count, size=(2, count // 10))
        ids, matrix = world.spawn(Junction, pos=pos), sparse.csr_array((lengths, ends), shape=(count, count))
        roads, matrix = world.spawn(Road, source=ids[ends[0]], target=ids[ends[1]], length=lengths), matrix + matrix.T
        world.spawn(Trip, start=ids[trips[0]], goal=ids[trips[1]])
        world.submit(probes.plan)

        def ours() -> None:
            world.write(Road, roads[0], length=lengths[0] + world.tick * 1e-9)  # so that nothing is kept
            world.step()

        by_hand = partial(a_star.route_lengths, matrix.indptr, matrix.indices, matrix.data, pos, *trips)
        times = race({OURS: ours, "A* by hand": by_hand}, rounds=2, turn=1, warmup=1)
        check_close("the routes' lengths", world.read(Trip)["length"], by_hand(), rtol=1e-6)
    show_race(f"{count // 10:,} routes between {count:,} junctions", times, count // 10)


def _field(quick: bool) -> None:
    side, count = (128, 1_000) if quick else (2_048, 1_000_000)
    with _world() as world:
        world.fill(Ground, effort=(effort := world.rng.uniform(1, 4, (side, side))))
        world.spawn(Probe, pos=world.rng.uniform(0, SIDE, (count, 2)))
        world.submit(probes.head_for_the_middle)

        def ours() -> None:
            world.write(Ground, (0, 0), effort=world.tick + 1)
            world.step()

        def theirs() -> None:
            MCP_Geometric(effort).find_costs([(side // 2, side // 2)])

        times = race({OURS: ours, "MCP_Geometric": theirs}, rounds=3, turn=1, warmup=1)
        lookup = race({OURS: world.step}, rounds=3)[OURS]
    show_race(f"routes from {count:,} places on {side:,}² cells, after a change of cost", times, side**2)
    print(f"With no change, a next step takes {ns_each(lookup, count)} ns.")


def _hexagons(quick: bool) -> None:
    side = 64 if quick else 1_024
    with _world() as squares, _world() as hexagons:
        for world, raster, each in (
            (squares, Square, probes.diffuse_on_squares),
            (hexagons, Hexagon, probes.diffuse_on_hexagons),
        ):
            world.fill(raster, heat=world.rng.random((side, side)))
            world.submit(each)
        times = race({"squares": squares.step, "hexagons": hexagons.step}, rounds=5)
    show_race(f"diffusion over {side:,}² cells", times, side**2, baseline="squares")


def _floor_plan(quick: bool) -> None:
    if not importlib.util.find_spec("jupedsim"):
        print("To compare the floor plan with JuPedSim, run: pip install jupedsim")
        return
    rows = []
    for count, seed in [(40, 0)] if quick else [(count, seed) for count in (100, 400, 800) for seed in range(3)]:
        with example_world("floor_plan", {"count": count}, 0, seed) as world:
            people, exits, walls = world.read("Person"), world.read("Exit"), world.read("Wall")["geometry"]
            parts = shapely.get_parts(shapely.union_all(walls).envelope.difference(shapely.union_all(walls)))
            doors = (people["goal"][:, None] == exits["pos"]).all(axis=2).argmax(axis=1)
            crowd = crowds.JuPedSimCrowd(
                max(parts, key=lambda part: part.area), exits["geometry"], people["pos"], doors
            )
            world.step(20_000)
            check_equal("those who are left", world.count("Person"), 0)
            ours = world.tick
        theirs = next((tick for tick in range(1, 20_000) if not crowd.tick()), math.inf)
        rows.append(
            (
                f"{count}, seed {seed}",
                *(f"{each * crowds.STEP:.1f}" for each in (ours, theirs)),
                f"{ours / theirs - 1:+.1%}",
            )
        )
    show("seconds to empty the floor plan", ("people", OURS, "JuPedSim", "difference"), rows)


CASES = {
    "districts": _districts,
    "polygon": _polygon,
    "traffic": _traffic,
    "network": _network,
    "field": _field,
    "hexagons": _hexagons,
    "floor_plan": _floor_plan,
}


def main(*, quick: bool, names: Iterable[str] = CASES) -> None:
    for name in names:
        CASES[name](quick)


if __name__ == "__main__":
    run_from_command_line(main, CASES)

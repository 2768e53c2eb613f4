"""Routes, held to SciPy's Dijkstra."""

import itertools
import math
import os
from unittest import mock

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from tickfence import Archetype, Array, Context, Grid, Link, ModelError, Raster, TickError, Vec2, Vec3, f32, system
from tickfence.runtime.maps import routes

PLANS = ("lone", "guided", "shared", "")


class Junction(Archetype):
    toll: int


class Road(Link[Junction, Junction]):
    minutes: float


class Path(Link[Junction, Junction], directed=False):
    minutes: f32


class Car(Archetype):
    start: int
    goal: int
    by_road: float
    by_path: float
    hops: int
    trace: int


@system
def plan(me: Car, ctx: Context):
    me.by_road, me.by_path, me.trace, at = 0.0, 0.0, 0, me.start
    for road in ctx.route(Road, me.start, me.goal, cost="minutes"):
        me.by_road += road.minutes if road.source.id == at else math.nan
        me.trace, at = (me.trace * 31 + road.id) % 1000003, road.target.id
    me.by_road = me.by_road if at == me.goal else math.inf
    at = me.start
    for path in ctx.route(Path, me.start, me.goal, cost="minutes"):
        me.by_path += path.minutes if path.source.id == at else math.nan
        me.trace, at = (me.trace * 31 + path.id) % 1000003, path.target.id
    me.by_path = me.by_path if at == me.goal else math.inf
    me.hops = len(ctx.route(Road, me.start, me.goal))


@system(every=2)
def jam(me: Road, ctx: Context):
    if ctx.random() < 0.1:
        me.minutes = ctx.randint(0, 9)
    if ctx.random() < 0.02:
        ctx.destroy(me)
        ctx.link(Road, me.target, me.source).minutes = 2


def graph(ends, costs, size):
    """SciPy would add parallel links up, and takes a stored zero for a link."""
    least = {}
    for pair, cost in zip(map(tuple, ends), costs, strict=True):
        least[pair] = min(least.get(pair, math.inf), cost)
    least = {pair: cost for pair, cost in least.items() if cost < math.inf}
    return sparse.csr_array(([*least.values()], np.transpose([*least])), shape=(size, size))


def cheapest(links, cars, directed=True, unit=False):
    costs = np.ones(len(links["id"])) if unit else links["minutes"].astype(float)
    matrix = graph(np.column_stack([links["source"], links["target"]]), costs, 400)
    return dijkstra(matrix, directed)[cars["start"], cars["goal"]]


def town(world, rng):
    """It has free, barred and parallel links, loops, and many ties."""
    junctions = world.spawn(Junction, 300)
    for kind, count in ((Road, 800), (Path, 400)):
        minutes = rng.choice([0, 1, 1, 2, 3, 0.1, 7.5, math.inf], count)
        world.spawn(kind, source=rng.choice(junctions, count), target=rng.choice(junctions, count), minutes=minutes)
    goals = np.where(rng.random(400) < 0.5, rng.choice(junctions[:4], 400), rng.choice(junctions, 400))
    world.spawn(Car, start=rng.choice(junctions, 400), goal=goals)
    return junctions


def test_routes_cost_what_scipy_finds_through_changes_under_every_plan(new_world, monkeypatch):
    digests = set()
    for word, options in zip(
        (*PLANS, "shared", ""), [*({"workers": n} for n in (0, 1, 2, 3, 0)), {"debug": True}], strict=True
    ):
        if len(digests) and word == "shared" and not options["workers"]:
            monkeypatch.setattr(routes, "MOST_TREE_BYTES", 5000)  # room for two trees
        with mock.patch.dict(os.environ, TICKFENCE_PLAN=word):
            world, rng = new_world(**options), np.random.default_rng(1)
        junctions = town(world, rng)
        world.submit(plan, jam)
        for tick in range(7):
            roads, paths, cars = (world.read(kind) for kind in (Road, Path, Car))
            world.step()
            found, is_alive = world.read(Car), np.isin(cars["start"], junctions) | (cars["start"] == cars["goal"])
            np.testing.assert_allclose(found["by_road"][is_alive], cheapest(roads, cars)[is_alive], rtol=1e-12)
            np.testing.assert_allclose(found["by_path"][is_alive], cheapest(paths, cars, False)[is_alive], rtol=1e-12)
            assert (found["hops"] == np.nan_to_num(cheapest(roads, cars, unit=True), posinf=0)).all()
            if tick == 1:
                world.write(Path, paths["id"][::3], minutes=0.5)
            elif tick == 3:
                world.destroy(junctions[-40:])
                junctions, snapshot = junctions[:-40], world.snapshot()
            elif tick == 4:
                world.spawn(Path, source=junctions[:50], target=junctions[50:100])
            elif tick == 5:
                world.rewind(snapshot)
        digests.add(world.digest())
        world.close()
    assert len(digests) == 1


@system(order="id")
def load(me: Car, ctx: Context):
    for road in ctx.route(Road, me.start, me.goal, cost="minutes"):
        me.by_road += road.minutes
        road.minutes += 1
        if road.minutes > 3:
            ctx.destroy(road)
    if me.hops:
        for start in ctx.get(Junction, me.start):
            for goal in ctx.get(Junction, me.goal):
                ctx.link(Road, start, goal).minutes = 0.25


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2}, {"debug": True}])
def test_in_turns_each_sees_what_those_before_did(new_world, options):
    world = new_world(**options)
    a, b, c = world.spawn(Junction, 3)
    world.spawn(Road, source=[a, a, b], target=[c, b, c], minutes=[1.5, 1, 1])
    world.spawn(Car, start=a, goal=c, hops=[0, 0, 0, 0, 0, 1, 0])
    world.run_once(load)
    assert world.read(Car)["by_road"].tolist() == [1.5, 2, 2.5, 4, 6, 0, 0.25]


class Square(Raster):
    effort: float = 1


class Comb(Raster, hex=True):
    effort: float = 1


def walker_of(raster, vector):
    class Walker(Archetype):
        pos: vector
        goal: vector
        diagonal: bool
        cells: Array[int] = Array.zeros(200)

    @system
    def walk(me: Walker, ctx: Context):
        me.cells[:] = -1
        for at, cell in enumerate(ctx.route(raster, me.pos, me.goal, cost="effort", diagonal=me.diagonal)):
            me.cells[at] = 10_000 * cell.index[0] + 100 * cell.index[1] + cell.index[-1]

    return Walker, walk


def steps_between(effort, edges, wrap, diagonal, is_hex):
    """By pairs of cells, the cost of the step."""
    steps, sides = {}, np.array(effort.shape)
    for cell, step in itertools.product(np.ndindex(effort.shape), itertools.product((-1, 0, 1), repeat=effort.ndim)):
        way, is_slanted = np.array(step, float), np.count_nonzero(step) > 1
        if not any(step) or not (wrap or ((way + cell >= 0) & (way + cell < sides)).all()):
            continue
        passed = [
            tuple((np.add(cell, each)) % sides)
            for each in itertools.product(*({0, part} for part in step))
            if any(each)
        ]
        if is_hex and step[1]:
            way[0] += -0.5 if cell[1] % 2 else 0.5
        if (
            abs(way[0]) <= 1
            if is_hex
            else not is_slanted or (diagonal and all(effort[each] < math.inf for each in passed))
        ):
            to = tuple(np.add(cell, step) % sides)
            steps[cell, to] = np.linalg.norm(way * edges) * effort[to]
    return steps


@pytest.mark.parametrize(
    ("raster", "shape", "wrap"),
    [
        (Square, (17, 11), False),
        (Square, (9, 12), True),
        (Comb, (11, 12), False),
        (Comb, (9, 8), True),
        (Square, (5, 4, 6), False),
    ],
)
def test_routes_over_cells_cost_what_scipy_finds(new_world, raster, shape, wrap):
    rng, dims, edges = np.random.default_rng(2), len(shape), 60 / np.array(shape)
    kind, walk = walker_of(raster, Vec2 if dims == 2 else Vec3)
    effort = rng.choice([1, 1, 1, 0, 2.5, 9, math.inf, math.inf], shape)
    ends = rng.integers(shape, size=(2, 150, dims))
    ends[1, ::2] = ends[1, 0]
    places = (ends + 0.5 + (raster is Comb) * (ends[..., 1:2] % 2) * np.eye(dims)[0] * 0.45) * edges
    digests = set()
    for word in ("lone", "shared", ""):
        with mock.patch.dict(os.environ, TICKFENCE_PLAN=word):
            world = new_world(Grid((0,) * dims, (60,) * dims, wrap=wrap))
        world.fill(raster, effort=np.ones(shape))
        world.spawn(kind, pos=places[0], goal=places[1], diagonal=np.arange(150) < 100)
        world.submit(walk)
        world.step()
        world.fill(raster, effort=effort)
        world.step()
        digests.add(world.digest())
    assert len(digests) == 1
    for diagonal, rows in ((True, range(100)), (False, range(100, 150))):
        steps = steps_between(effort, edges, wrap, diagonal, raster is Comb)
        pairs = [[np.ravel_multi_index(cell, shape) for cell in pair] for pair in steps]
        least = dijkstra(graph(pairs, steps.values(), effort.size))
        for row, cells in zip(rows, world.read(kind)["cells"][rows], strict=True):
            start, goal = map(tuple, ends[:, row])
            path = [start, *((n // 10_000, n // 100 % 100, n % 100)[:dims] for n in cells[cells >= 0])]
            cost = sum(steps[pair] for pair in itertools.pairwise(path)) if path[-1] == goal else math.inf
            assert cost == pytest.approx(least[np.ravel_multi_index(start, shape), np.ravel_multi_index(goal, shape)])
            assert cost < math.inf or len(path) == 1


@pytest.mark.parametrize("options", [{"workers": 2}, {"debug": True}])
@pytest.mark.parametrize("bad", [-1.0, math.nan])
def test_a_negative_or_nan_cost_fails_the_tick_and_is_named(new_world, options, bad):
    world, (kind, walk) = new_world(**options), walker_of(Square, Vec2)
    a, b, c = world.spawn(Junction, 3)
    _, road = world.spawn(Road, source=[a, c], target=[b, c], minutes=[1, bad])
    world.spawn(Car, start=a, goal=b)
    world.spawn(kind, pos=(1, 1), goal=(50, 50))
    world.fill(Square, shape=(5, 5))
    world.write(Square, (4, 2), effort=bad)
    before = world.digest()
    with pytest.raises(TickError, match=f"'minutes' of Road {road} is negative or NaN"):
        world.run_once(plan)
    with pytest.raises(TickError, match=r"'effort' of Square \[4, 2\] is negative or NaN"):
        world.run_once(walk)
    assert world.digest() == before
    world.write(Road, road, minutes=0)
    world.run_once(plan)
    assert world.read(Car)["by_road"] == [1]


def test_a_wrong_call_is_refused_with_the_form_that_works(new_world):
    def by_formula(me: Car, ctx: Context):
        me.hops = len(ctx.route(Road, me.start, me.goal, cost=2.0))

    def over_entities(me: Car, ctx: Context):
        me.hops = len(ctx.route(Junction, me.start, me.goal))

    def from_a_car(me: Car, ctx: Context):
        me.hops = len(ctx.route(Road, me, me.goal))

    for function, words in (
        (by_formula, "name of a field"),
        (over_entities, "link or a raster"),
        (from_a_car, "a Junction or its id"),
    ):
        with pytest.raises(ModelError, match=words):
            new_world().run_once(system(function))

"""The odd inputs of the contract's table, its edge cases with answers worked by hand, and the errors."""

import itertools
import math

import numpy as np
import pytest

from tests.support.oracles import BruteForce
from tests.support.scenes import FLAT, FLAT_BOXES, SOLID_BOXES, SPACES, Scene, check_probes, in_each
from tickfence import Archetype, ConfigError, Context, Grid, ModelError, Vec3, World, system

inf, nan = math.inf, math.nan


def small_world(space, *places, side=10, **settings):
    world = World(Grid((0,) * space.dims, (side,) * space.dims, space.wrap, **settings), workers=0)
    world.spawn(space.model.Body, pos=np.reshape(places, (-1, space.dims)))
    return world


def padded(space, *numbers):
    """A point whose further coordinates are 1."""
    return (*numbers, 1, 1)[: space.dims]


@in_each(*SPACES)
def test_nonsense_finds_nothing(space):
    here, Body = padded(space, 1), space.model.Body
    with small_world(space, here, here, padded(space, 2)) as world:
        answers = [world.within(Body, here, radius) for radius in (-1, -1e-30, -inf, nan, -(10**400))]
        answers += [world.nearest(Body, here, k) for k in (0, -1, -(10**30))]
        answers += [world.nearest(Body, here, 2, limit) for limit in (-1, nan)]
        answers += [world.ray(Body, here, here, limit)[0] for limit in (-1, nan)]
        answers += [world.ray(Body, here, np.zeros(space.dims))[0]]
        for bad in (padded(space, 1, value) for value in (nan, inf, -inf)):
            answers += [world.within(Body, bad, inf), world.nearest(Body, bad, 2), world.in_frustum(Body, [(*bad, 0)])]
            answers += [world.ray(Body, bad, here)[0], world.ray(Body, here, bad)[0]]
        low, high, broken = np.zeros(space.dims), np.full(space.dims, 5), padded(space, 1, nan)
        for lo, hi in ((broken, high), (low, broken), (high, low), (padded(space, 1.1), padded(space, 0.9))):
            answers += [world.in_box(Body, lo, hi), world.centers_in_box(Body, lo, hi)]
    assert [answer.tolist() for answer in answers] == [[]] * len(answers)


@in_each(*SPACES)
def test_no_size_finds_what_sits_on_the_point_and_only_that(space):
    here, Body = padded(space, 3), space.model.Body
    beside = [padded(space, np.nextafter(np.float32(3), np.float32(side))) for side in (0, 9)]
    with small_world(space, here, *beside, here) as world:
        assert world.within(Body, here, 0).tolist() == world.in_box(Body, here, here).tolist() == [1, 4]
        assert world.nearest(Body, here, 9, 0).tolist() == world.ray(Body, here, here, 0)[0].tolist() == [1, 4]
        assert world.centers_in_box(Body, here, here).tolist() == []


@in_each(*SPACES)
def test_an_endless_reach_finds_everything_once_without_walking_the_empty_cells(space):
    """The grid has 10^10 or 10^15 cells, so a walk over them would not end."""
    far, Body = np.full(space.dims, inf), space.model.Body
    with small_world(space, *[(x,) * space.dims for x in (5, 40_000, 99_999)], side=100_000, cell_size=1) as world:
        origin = np.zeros(space.dims)
        for radius in (1e6, 1e30, inf, 10**400):
            assert world.within(Body, origin, radius).tolist() == [1, 2, 3]
        for corner in (far, np.full(space.dims, 1e30)):
            assert world.in_box(Body, -corner, corner).tolist() == [1, 2, 3]
            assert world.centers_in_box(Body, -corner, corner).tolist() == [1, 2, 3]
        for k in (3, 10**9, 10**30):
            assert world.nearest(Body, origin + 30_000, k).tolist() == [2, 1, 3]
        assert world.nearest(Body, origin + 60_000, 1).tolist() == [2]
        assert world.ray(Body, origin, origin + 1, inf)[0].tolist() == [1, 2, 3]
        assert world.in_frustum(Body, []).tolist() == world.in_frustum(Body, [(*origin + 1, 0)]).tolist() == [1, 2, 3]
        assert world.step().counters["occupied_cells"] == 3


@in_each(*SPACES)
def test_odd_inputs_in_a_system_follow_the_table_too(space):
    with Scene(space, 0, count=150) as scene:
        odd, count = scene.queries(240, alike=True), 240
        for name in ("radius", "reach"):
            odd[name][scene.rng.integers(count, size=80)] = scene.rng.choice([-1, nan, 0, inf, 1e30], 80)
        odd["k"][::5], odd["direction"][::7] = scene.rng.choice([0, -1, 2**63 - 1], count // 5), 0
        places = odd["center"].copy()
        odd["center"][scene.rng.integers(count, size=30), 1] = scene.rng.choice([nan, inf, -inf], 30)
        odd["lo"][::11, 0], odd["hi"][1::11, 1], odd["hi"][2::11] = nan, nan, odd["lo"][2::11] - 1
        odd["lo"][3::11] = odd["hi"][3::11] = places[3::11]
        scene.world.spawn(scene.model.Probe, pos=places, **odd)
        scene.world.submit(scene.model.probe)
        scene.world.step()
        check_probes(scene.world, scene.model, scene.oracle())


@in_each(*SPACES)
def test_an_empty_archetype_answers_every_query(space):
    here, Body = padded(space, 1), space.model.Body
    with small_world(space) as world:
        answers = world.within(Body, here, inf), world.nearest(Body, here, 3), world.in_box(Body, here, here)
        assert not any(map(len, (*answers, *world.ray(Body, here, here), world.in_frustum(Body, []))))


@in_each(*SPACES)
def test_a_tiling_of_boxes_visits_each_centre_once(space):
    with Scene(space, 0, count=500) as scene:
        corners = itertools.product(*(np.arange(lo, hi, 4) for lo, hi in zip(scene.lo, scene.hi, strict=True)))
        tiles = [np.add(corner, -2 * np.array(space.wrap)) for corner in corners]
        found = np.concatenate([scene.world.centers_in_box("Body", lo, lo + 4) for lo in tiles])
        bodies = scene.bodies()
        inside = ((bodies["pos"] >= scene.lo) & (bodies["pos"] < scene.hi)).all(axis=1)
        assert sorted(found) == bodies["id"][inside].tolist()


def test_touching_a_box_counts_on_every_face_and_distance_is_to_its_nearest_point():
    with small_world(SOLID_BOXES) as world:
        world.spawn(SOLID_BOXES.model.Body, pos=(5, 5, 5), half=(1, 2, 0))
        assert len(world.in_box("Body", (6, 7, 5), (9, 9, 9))) == len(world.in_box("Body", (0, 0, 0), (4, 3, 5))) == 1
        assert len(world.within("Body", (9, 11, 5), 5)) == 1
        assert len(world.within("Body", (9, 11, 5), 4.999)) == 0
        assert world.ray("Body", (0, 7, 5), (10, -0.0, 0))[1].tolist() == [4.0]
        assert world.ray("Body", (5, 5, 5), (0, 0, -1))[1].tolist() == [0.0]
        assert world.ray("Body", (0, 0, 5), (4, 3, 0), 5)[1].tolist() == [5.0]
        assert len(world.ray("Body", (0, 7.001, 5), (1, 0, 0))[0]) == 0
        assert [len(world.in_frustum("Body", [(1, 0, 0, -x)])) for x in (6, 6.001)] == [1, 0]


def test_spheres_and_boxes_wrap_but_rays_and_frusta_do_not():
    with small_world(FLAT_BOXES, (9.5, 5), (0.5, 5)) as world:
        assert world.within("Body", (0, 5), 0.5).tolist() == world.in_box("Body", (-1, 4), (1, 6)).tolist() == [1, 2]
        assert world.nearest("Body", (30, 5), 1).tolist() == [1]
        assert world.ray("Body", (9, 5), (1, 0))[0].tolist() == world.in_frustum("Body", [(1, 0, -9)]).tolist() == [1]


def test_a_box_that_stops_just_short_of_the_seam_does_not_reach_over_it():
    with World(Grid((-8, -8), (8, 8), wrap=True), workers=0) as world:
        world.spawn(FLAT_BOXES.model.Body, pos=(0, -8))
        short = np.nextafter(np.float32(8), np.float32(0))
        assert [len(world.in_box("Body", (-1, 5), (1, top))) for top in (short, 8)] == [0, 1]
        assert len(world.centers_in_box("Body", (-1, short), (1, 9))) == 1


def test_the_oracle_itself_is_right_about_a_case_worked_by_hand():
    fields = {"id": np.arange(1, 4), "pos": np.float32([(1, 1), (9, 1), (4, 5)])}
    flat, torus = (BruteForce(Grid((0, 0), (10, 10), wrap), fields) for wrap in (False, True))
    assert (flat.within((1, 1), 5).tolist(), torus.within((1, 1), 2).tolist()) == ([1, 3], [1, 2])
    assert (flat.nearest((5, 1), 2).tolist(), torus.in_box((9, 0), (11, 1)).tolist()) == ([1, 2], [1, 2])
    assert [part.tolist() for part in flat.ray((1, 1), (3, 4))] == [[1, 3], [0, 5]]


class Ledger(Archetype):
    amount: int


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda world: world.within("Body", (1, 2, 3), 1), "`center` must be 2 numbers"),
        (lambda world: world.in_box("Body", (1, 2), 3), "`hi` must be 2 numbers"),
        (lambda world: world.centers_in_box("Body", [(1, 2)], (3, 4)), "`lo` must be 2 numbers"),
        (lambda world: world.ray("Body", (1, 2), (1,)), "`direction` must be 2 numbers"),
        (lambda world: world.within("Body", "here", 1), "`center`"),
        (lambda world: world.within("Body", (1, 2), "far"), "radius='far' must be a number"),
        (lambda world: world.within("Body", (1, 2), None), "radius=None must be a number"),
        (lambda world: world.nearest("Body", (1, 2), 1.5), "k=1.5 must be a whole number"),
        (lambda world: world.in_frustum("Body", [(1, 0, 0, 0)]), "rows of 3 numbers"),
        (lambda world: world.in_frustum("Body", [(1, 0, 0), (1, 0)]), "`planes`"),
        (lambda world: world.within(Ledger, (1, 2), 1), "Ledger has no field `pos`"),
        (lambda world: world.in_frustum(Ledger, []), "Ledger has no field `pos`"),
        (lambda world: world.nearest("Bodi", (1, 2), 1), "no archetype 'Bodi'"),
    ],
)
def test_a_wrong_query_from_python_is_a_config_error(call, message):
    with small_world(FLAT, (1, 1)) as world, pytest.raises(ConfigError, match=message):
        call(world)


Dot = FLAT.model.Body


@system
def too_many_axes(me: Dot, ctx: Context):
    me.near = ctx.within(Dot, Vec3(0, 0, 0), 1).count()


@system
def nowhere_to_look(me: Dot, ctx: Context):
    me.near = ctx.nearest(Ledger, me.pos, 1).count()


@system
def nowhere_to_stand(me: Ledger, ctx: Context):
    me.amount = ctx.neighbors(Dot, 1).count()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [(too_many_axes, "must be a Vec2"), (nowhere_to_look, "no field `pos`"), (nowhere_to_stand, "no field `pos`")],
)
def test_a_wrong_query_in_a_system_is_a_model_error_at_its_line(wrong, message):
    with small_world(FLAT, (1, 1)) as world, pytest.raises(ModelError, match=message) as caught:
        world.submit(wrong)
    assert "test_contract.py" in str(caught.value)


@system
def count_the_rest(me: Dot, ctx: Context):
    me.near = ctx.centers_in_box(Dot, me.pos - 3, me.pos + 3).count() * 1_000 + ctx.nearest_neighbors(Dot, 7, 1).count()
    me.near_count = ctx.ray(Dot, me.pos, me.step, inf).count() * 1_000 + ctx.in_frustum(Dot, [(1, 1, 0)]).count()
    me.closest = ctx.get(Dot, me.id + 1).count()
    for following in ctx.get(Dot, me.id + 1):
        me.closest += following.id


def test_every_query_counts_what_it_would_visit():
    with Scene(FLAT, 4, count=300) as scene:
        scene.world.destroy(np.arange(1, 300, 7))
        scene.push(1.0, teleports=0)
        scene.world.submit(count_the_rest)
        scene.world.step()
        oracle, bodies = scene.oracle(), scene.bodies()
    for row, (me, pos, step) in enumerate(zip(bodies["id"], bodies["pos"], bodies["step"], strict=True)):
        boxed, nearest = oracle.centers_in_box(pos - 3, pos + 3), oracle.nearest(pos, 7, 1, without=me)
        assert bodies["near"][row] == 1_000 * len(boxed) + len(nearest)
        assert bodies["near_count"][row] == 1_000 * len(oracle.ray(pos, step)[0]) + len(oracle.in_frustum([(1, 1, 0)]))
        assert bodies["closest"][row] == (me + 2 if me + 1 in bodies["id"] else 0)

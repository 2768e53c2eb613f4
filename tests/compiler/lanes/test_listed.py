"""Queries that lanes list, against brute force, where their short cuts are most likely to be wrong."""

import math

import numpy as np
import pytest

from tickfence import Archetype, Context, Grid, Params, Vec2, Vec3, f32, system
from tickfence.runtime.world import engine_of

MODULUS = 1_000_003
pytestmark = pytest.mark.filterwarnings("ignore:Positions are float32")  # some worlds are far out on purpose


class Knobs(Params):
    k: int = 1
    radius: f32 = math.inf


class Dot(Archetype):
    pos: Vec2
    aim: Vec2
    trail: int
    tally: int


class Wall(Archetype):
    pos: Vec2
    half: Vec2


class Atom(Archetype):
    pos: Vec3
    tally: int
    total: float


class Cloud(Archetype):
    pos: Vec3
    half: Vec3


@system
def follow_nearest(me: Dot, ctx: Context, p: Knobs):
    me.trail = 0
    for other in ctx.nearest_neighbors(Dot, p.k, p.radius):
        me.trail = (me.trail * 31 + other.id) % MODULUS


@system
def follow_sample(me: Dot, ctx: Context, p: Knobs):
    me.trail, me.tally = 0, 0
    for other in ctx.neighbors(Dot, p.radius).sample(p.k):
        me.trail = (me.trail * 31 + other.id) % MODULUS
        me.tally += 1


@system
def follow_ray(me: Dot, ctx: Context, p: Knobs):
    me.trail = 0
    for wall, _ in ctx.ray(Wall, me.pos, me.aim, p.radius):
        me.trail = (me.trail * 31 + wall.id) % MODULUS


@system
def feel_atoms(me: Atom, ctx: Context, p: Knobs):
    for other in ctx.neighbors(Atom, p.radius):
        me.tally += other.id
        me.total += math.sin(ctx.distance(me.pos, other.pos))


@system
def feel_clouds(me: Atom, ctx: Context, p: Knobs):
    for other in ctx.neighbors(Cloud, p.radius):
        me.tally += other.id
        me.total += math.sin(ctx.distance(me.pos, other.pos))


def lane_runs(world):
    return engine_of(world).pool.worker_states[0].lane_runs


def trail_of(ids):
    trail = 0
    for number in ids:
        trail = (trail * 31 + int(number)) % MODULUS
    return trail


def gaps_between(centres, others, period):
    offsets = others[None] - centres[:, None]
    return abs(offsets - period * np.round(offsets / period) if period else offsets)


def crowd(kind, rng):
    """Multiples of 1/64, so that float32 has every squared distance that matters exactly."""
    spread = rng.integers(0, 32 * 64, (1_000, 2)) / 64
    lattice = np.indices((32, 32)).reshape(2, -1).T * 1.0
    clumps = np.vstack([spread[:100], np.round(rng.normal(0, 40, (900, 2))) / 64 % 32, np.zeros((30, 2))])
    return {"spread": spread, "lattice": lattice, "clumps": clumps}[kind]


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("kind", ["spread", "lattice", "clumps"])
def test_the_nearest_come_by_distance_and_then_by_id(new_world, kind, wrap):
    world, pos = new_world(Grid((0, 0), (32, 32), wrap=wrap)), crowd(kind, np.random.default_rng(0))
    ids = world.spawn(Dot, pos=pos)
    world.submit(follow_nearest)
    squares = (gaps_between(pos, pos, 32 * wrap) ** 2).sum(axis=2) + np.diag(np.full(len(pos), np.nan))
    order = np.argsort(squares, axis=1, kind="stable")
    for k, radius in ((1, math.inf), (7, math.inf), (7, 1), (2, 0), (48, 3), (60, math.inf), (0, 1)):
        world.set(k=k, radius=radius)
        world.step()
        expected = [trail_of(ids[row[:k][own[row[:k]] <= radius**2]]) for row, own in zip(order, squares, strict=True)]
        assert world.read(Dot)["trail"].tolist() == expected
    assert lane_runs(world) == 7 * len(pos)


@pytest.mark.parametrize("kind", ["spread", "clumps"])
def test_a_sample_is_the_one_that_the_mask_walk_draws(new_world, kind, monkeypatch):
    pos, trails = crowd(kind, np.random.default_rng(1)), []
    neighbours = ((gaps_between(pos, pos, 32) ** 2).sum(axis=2) <= 4).sum(axis=1) - 1
    for width in ("0", "8", "16"):
        monkeypatch.setenv("TICKFENCE_LANES", width)
        world = new_world(Grid((0, 0), (32, 32), wrap=True), seed=3)
        world.spawn(Dot, pos=pos)
        world.submit(follow_sample)
        for k in (1, 5, 100):
            world.set(k=k, radius=2)
            world.step()
            assert world.read(Dot)["tally"].tolist() == np.minimum(neighbours, k).tolist()
            trails.append(world.read(Dot)["trail"].tolist())
    assert trails == trails[:3] * 3


@pytest.mark.parametrize("wrap", [False, True])
def test_short_rays_find_the_walls_that_they_only_graze(new_world, wrap):
    rng, world = np.random.default_rng(2), new_world(Grid((1000, 1000), (1032, 1032), wrap=wrap))
    pos, aims = 1000 + rng.integers(0, 64, (800, 2)) / 2, rng.choice([-4, -3, -1, 0, 1, 3, 4], (800, 2))
    centres, halves = (
        1000 + rng.integers(0, 64, (300, 2)) / 2,
        rng.choice([0, 0.5, 1, 6], (300, 2), p=[0.3, 0.5, 0.19, 0.01]),
    )
    world.spawn(Dot, pos=pos, aim=aims)
    ids = world.spawn(Wall, pos=centres, half=halves)
    world.submit(follow_ray)
    world.set(radius=5)
    world.step()
    expected = []
    for start, aim in zip(pos, aims, strict=True):
        moving, lo, hi = aim != 0, centres - halves - start, centres + halves - start
        times = np.sort([lo[:, moving] / aim[moving], hi[:, moving] / aim[moving]], axis=0)
        enter, leave = times[0].max(axis=1, initial=0), times[1].min(axis=1, initial=np.inf)
        is_hit = (enter <= leave) & (enter * np.hypot(*aim) <= 5) & ((lo <= 0) & (hi >= 0))[:, ~moving].all(axis=1)
        expected.append(trail_of(ids[is_hit][np.argsort(enter[is_hit], kind="stable")]) if moving.any() else 0)
    assert world.read(Dot)["trail"].tolist() == expected
    assert np.count_nonzero(expected) > 500 and lane_runs(world) == 800


@pytest.mark.parametrize("corner", [0, 4096])
@pytest.mark.parametrize("wrap", [False, True])
def test_a_heavy_loop_finds_what_lies_exactly_on_its_radius_and_round_a_small_torus(new_world, wrap, corner):
    rng = np.random.default_rng(3)
    pos, centres, halves = (rng.integers(0, top, (count, 3)) / 4 for top, count in ((40, 900), (40, 200), (9, 200)))
    for radius in (0, 1.25, 4.5, 9):
        for loop, others, reach in ((feel_atoms, pos, 0), (feel_clouds, centres, halves)):
            world = new_world(Grid((corner,) * 3, (corner + 10,) * 3, wrap=wrap))
            ids = world.spawn(Atom, pos=pos + corner)
            ids = ids if loop is feel_atoms else world.spawn(Cloud, pos=centres + corner, half=halves)
            world.submit(loop)
            world.set(radius=radius)
            world.step()
            near = (np.maximum(gaps_between(pos, others, 10 * wrap) - reach, 0) ** 2).sum(axis=2) <= radius**2
            near &= ids != world.read(Atom)["id"][:, None]
            assert world.read(Atom)["tally"].tolist() == (near @ ids).tolist()
            assert lane_runs(world) > 800


def test_a_heavy_loop_over_more_candidates_than_a_list_holds(new_world):
    rng, world = np.random.default_rng(4), new_world(Grid((0, 0, 0), (10, 10, 10)))
    pos, centres = rng.integers(16, 24, (40, 3)) / 4, rng.integers(0, 40, (20_000, 3)) / 4
    world.spawn(Atom, pos=pos)
    ids = world.spawn(Cloud, pos=centres)
    world.submit(feel_clouds)
    world.set(radius=7)
    world.step()
    near = (gaps_between(pos, centres, 0) ** 2).sum(axis=2) <= 49
    assert not near.all() and world.read(Atom)["tally"].tolist() == (near @ ids).tolist()
    assert lane_runs(world) == 40

"""`nearest` in systems, where the grid cannot tell entities apart, against brute force."""

import math

import numpy as np
import pytest

from tests.support.oracles import BruteForce
from tickfence import Archetype, Context, Grid, Params, Vec2, Vec3, system

PRIME = 1_000_000_007


class Asking(Params):
    k: int = 8
    reach: float = math.inf


class Speck(Archetype):
    pos: Vec2
    goal: Vec2
    story: int


class Block(Archetype):
    pos: Vec3
    half: Vec3
    goal: Vec3
    story: int


@system
def ask_neighbors(me: Speck, ctx: Context, p: Asking):
    me.story = 0
    for other in ctx.nearest_neighbors(Speck, p.k, p.reach):
        me.story = (me.story * 31 + other.id) % PRIME
    me.pos = me.goal


@system
def ask_at_goal(me: Block, ctx: Context, p: Asking):
    me.story = 0
    for other in ctx.nearest(Block, me.goal, p.k, p.reach):
        me.story = (me.story * 31 + other.id) % PRIME
    me.pos = me.goal


def story_of(ids):
    story = 0
    for entity_id in ids.tolist():
        story = (story * 31 + entity_id) % PRIME
    return story


def arrangements(rng, shape):
    """One pile; piles on a lattice that spans the seam; a pile among others; a speck of dust; far outside."""
    yield np.full(shape, 7.0)
    yield rng.choice([0.0, 50.0, 99.0], shape, p=[0.7, 0.1, 0.2])
    yield np.where(rng.random((shape[0], 1)) < 0.8, 99.5, rng.uniform(0, 100, shape))
    yield 50 + rng.integers(0, 4, shape) * 2.0**-18
    yield rng.integers(900, 910, shape).astype(float)
    yield np.full(shape, 57.0)


@pytest.mark.parametrize(
    ("kind", "wrap", "workers"), [(Speck, (True, True), 2), (Speck, (False, False), 0), (Block, (True, False, True), 0)]
)
def test_nearest_in_crowds_that_move_and_die_equals_brute_force(new_world, kind, wrap, workers):
    dims, rng = len(wrap), np.random.default_rng(11)
    grid = Grid((0,) * dims, (100,) * dims, wrap, cell_size=25)
    world = new_world(grid, workers=workers)
    sizes = {"half": rng.choice([0.0, 1.0, 30.0], (3_000, 3), p=[0.6, 0.39, 0.01])} if kind is Block else {}
    world.spawn(kind, pos=rng.uniform(0, 100, (3_000, dims)), **sizes)
    world.submit(ask_neighbors if kind is Speck else ask_at_goal)
    for goals in arrangements(rng, (3_000, dims)):
        for k, reach in [(8, math.inf), (1, 0.0), (70, 1.0), (5, 50.0)]:
            world.destroy(rng.choice(world.read(kind)["id"][:40], 3))
            ids = world.read(kind)["id"]
            world.write(kind, ids, goal=rng.permutation(goals)[: len(ids)])
            world.set(k=k, reach=reach)
            before = world.read(kind)
            oracle = BruteForce(grid, before)
            world.step()
            stories = world.read(kind)["story"]
            for row in [*range(12), *rng.choice(len(ids), 40)]:
                centre, without = (before["pos"][row], ids[row]) if kind is Speck else (before["goal"][row], 0)
                assert stories[row] == story_of(oracle.nearest(centre, k, reach, without))


def test_each_of_a_large_pile_finds_the_lowest_other_ids(new_world):
    world = new_world()
    world.spawn(Speck, 30_000, pos=(5, 5), goal=(5, 5))
    world.submit(ask_neighbors)
    world.step()
    stories, lowest = world.read(Speck)["story"], np.arange(1, 10)
    assert stories[:9].tolist() == [story_of(lowest[lowest != own]) for own in lowest]
    assert (stories[9:] == story_of(lowest[:8])).all()

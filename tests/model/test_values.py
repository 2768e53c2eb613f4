"""Field types, vector arithmetic and random draws."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

from tickfence import Archetype, Context, Grid, Params, Vec2, Vec3, f32, i32, system, u8

DEFAULTS = {"a": 0.1, "b": -(2**62), "c": True, "d": 0.25, "e": -7, "f": 255, "g": [1, 2], "h": [3, 4, 5]}
OTHERS = {"a": 1e300, "b": 2**63 - 1, "c": False, "d": -1.5, "e": -(2**31), "f": 3, "g": [-1, 0.5], "h": [9, 8, 7]}


class Everything(Archetype):
    a: float = 0.1
    b: int = -(2**62)
    c: bool = True
    d: f32 = 0.25
    e: i32 = -7
    f: u8 = 255
    g: Vec2 = Vec2(1, 2)
    h: Vec3 = Vec3(3, 4, 5)


class Placed(Everything):
    pos: Vec3


class Given(Params):
    a: float
    b: int
    c: bool
    d: f32
    e: i32
    f: u8
    g: Vec2
    h: Vec3


def copy(to, source):
    to.a, to.b, to.c, to.d = source.a, source.b, source.c, source.d
    to.e, to.f, to.g, to.h = source.e, source.f, source.g, source.h


@system
def pass_on(me: Everything, ctx: Context, given: Given):
    ctx.spawn(Placed, pos=(1, 2, 3))
    copy(ctx.spawn(Placed, pos=me.h), given)
    copy(me, given)


def rows(world, archetype):
    columns = world.read(archetype)
    return [{name: columns[name][row].tolist() for name in DEFAULTS} for row in range(len(columns["id"]))]


def test_every_type_survives_defaults_parameters_assignments_and_births(new_world):
    world = new_world(Grid(lo=(0, 0, 0), hi=(10, 10, 10)), workers=1)
    world.spawn(Everything)
    assert rows(world, Everything) == [DEFAULTS]
    types = [column.dtype.name for column in world.read(Everything).values()]
    assert types == ["int64", "float64", "int64", "bool", "float32", "int32", "uint8", "float32", "float32"]
    world.submit(pass_on)
    for values in (OTHERS, DEFAULTS):
        world.set(**values)
        world.step()
        assert rows(world, Everything) == [values]
        assert rows(world, Placed)[-2:] == [DEFAULTS, values]
    assert world.read(Placed)["pos"].tolist() == [[1, 2, 3], [3, 4, 5], [1, 2, 3], [9, 8, 7]]


class Sums(Archetype):
    u: Vec3
    v: Vec3
    s: float
    mixed: Vec3
    direction: Vec3
    flat: Vec2
    dot: f32
    size: f32
    same: bool


def arithmetic(u, v, s):
    x, y, _ = u
    flat = (Vec2(x, y) * s - Vec2(v.z, 3)).unit() / 7
    return (u + v) * s - u / v + (s - u) * -v + s / v + 0.1 * (2 + u), u.unit(), flat, u.dot(v), v.length(), u == v


@system
def calculate(me: Sums):
    me.mixed, me.direction, me.flat, me.dot, me.size, me.same = arithmetic(me.u, me.v, me.s)


def test_vectors_give_the_same_bits_in_python_and_compiled(new_world):
    world = new_world()
    u, v = world.rng.normal(size=(2, 400, 3)) * 10.0 ** world.rng.integers(-25, 25, (2, 400, 1))
    u[:5], v[3:8], v[10] = 0, 0, u[10]
    world.spawn(Sums, u=u, v=v, s=world.rng.normal(size=400))
    world.submit(calculate)
    world.step()
    got = world.read(Sums)
    expected = [
        arithmetic(Vec3(*u), Vec3(*v), s) for u, v, s in zip(got["u"], got["v"], got["s"].tolist(), strict=True)
    ]
    for name, column in zip(
        ("mixed", "direction", "flat", "dot", "size", "same"), zip(*expected, strict=True), strict=True
    ):
        np.testing.assert_array_equal(got[name], np.array(column), strict=True)
    assert not got["direction"][:5].any()


def test_a_vector_is_an_immutable_value():
    v = Vec2(3, 4)
    assert (v.length(), v.unit(), v * 0.1) == (5, Vec2(0.6, 0.8), Vec2(*np.float32([3, 4]) * np.float32(0.1)))
    assert pickle.loads(pickle.dumps(v)) in {v}
    with pytest.raises(AttributeError, match="immutable"):
        v.x = 1
    with pytest.raises(TypeError):
        v + Vec3(1, 2, 3)


class Pair(Archetype):
    pos: Vec2
    to: Vec2
    offset: Vec2
    distance: float


@system
def measure(me: Pair, ctx: Context):
    me.offset, me.distance = ctx.offset(me.pos, me.to), ctx.distance(me.pos, me.to) + ctx.tick * ctx.dt


def test_offset_goes_the_short_way_on_wrapped_axes_only(new_world):
    world = new_world(Grid(lo=(-8, 0), hi=(8, 16), wrap=(True, False)), dt=0.25)
    world.spawn(Pair, pos=[(-7, 1), (1, 1)], to=[(6, 5), (1, 15)])
    world.submit(measure)
    world.step(3)
    pairs = world.read(Pair)
    assert (pairs["offset"].tolist(), pairs["distance"].tolist()) == ([[-3, 4], [0, 14]], [5.5, 14.5])


class Dice(Archetype):
    first: float
    second: float
    bell: float
    face: int
    wide: int
    elsewhere: float


@system
def roll(me: Dice, ctx: Context):
    me.first, me.second, me.bell = ctx.random(), ctx.random(), ctx.normal()
    me.face, me.wide = ctx.randint(-2, 4), ctx.randint(-(2**62), 2**62 + 2**61)


@system
def roll_elsewhere(me: Dice, ctx: Context):
    me.elsewhere = ctx.random()


def rolled(new_world, seed=0, ticks=1, count=50_000, systems=(roll, roll_elsewhere), gone=()):
    world = new_world(seed=seed)
    world.spawn(Dice, count)
    world.destroy(gone)
    world.submit(*systems)
    world.step(ticks)
    return world.read(Dice)


def test_draws_have_their_distributions(new_world):
    dice = rolled(new_world)
    assert 0 <= dice["first"].min() <= dice["first"].max() < 1
    assert stats.kstest(dice["first"], "uniform").pvalue > 0.001
    assert stats.kstest(dice["bell"], "norm").pvalue > 0.001
    assert stats.kstest(dice["wide"] / 2.0**61, "uniform", (-2, 5)).pvalue > 0.001
    assert set(dice["face"]) == set(range(-2, 4))
    assert stats.chisquare(np.bincount(dice["face"] + 2)).pvalue > 0.001


def test_draws_are_independent_across_calls_entities_systems_ticks_and_seeds(new_world):
    dice = rolled(new_world)
    others = [dice["second"], dice["elsewhere"], stats.norm.cdf(dice["bell"])]
    others += [np.roll(dice[name], shift) for name in ("first", "second") for shift in (1, -1, 64)]
    others += [rolled(new_world, ticks=2)["first"], rolled(new_world, seed=1)["first"]]
    for other in others:
        assert stats.chisquare(np.histogram2d(dice["first"], other, 12, [(0, 1)] * 2)[0].ravel()).pvalue > 0.0001
    assert abs(np.corrcoef(dice["second"], dice["bell"] ** 2)[0, 1]) < 4 / math.sqrt(50_000)


def test_a_draw_depends_on_no_other_entity_or_system(new_world):
    crowd = rolled(new_world, count=300)
    alone = rolled(new_world, count=200, systems=(roll_elsewhere,), gone=range(1, 200))
    assert alone["elsewhere"].tolist() == [crowd["elsewhere"][199]]

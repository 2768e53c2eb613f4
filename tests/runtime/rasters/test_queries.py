"""`adjacent`, `at` and the queries on a raster, against brute force."""

import itertools

import numpy as np
import pytest

from tickfence import Archetype, Context, Grid, Params, Raster, Vec2, Vec3, system

SIDES = {
    2: [(1, 1), (1, 40), (2, 2), (3, 3), (2, 37), (37, 2), (5, 35), (31, 67), (3, 700)],
    3: [(1, 2, 3), (3, 1, 2), (2, 3, 1), (3, 3, 19), (4, 5, 37), (2, 1, 41)],
}
WRAPS = [wrap for dims in SIDES for wrap in itertools.product((False, True), repeat=dims)]
LO, HI = (-4, 2, 0), (12, 10, 4)


class Reach(Params):
    radius: float = 0.0


class Tag(Raster):
    """Sums of random codes tell sets of cells apart."""

    code: int
    around: int
    beside: int
    near: int
    count: int


@system
def look_around(me: Tag, ctx: Context) -> None:
    me.around = sum(cell.code for cell in ctx.adjacent(Tag))
    me.beside = sum(cell.code for cell in ctx.adjacent(Tag, diagonal=False))
    me.count = len(ctx.adjacent(Tag))


def systems_for(vector):
    class Probe(Archetype):
        pos: vector
        aim: vector
        corner: vector
        centre: vector
        at: int
        last: int
        around: int
        near: int
        boxed: int

    @system
    def probe(me: Probe, ctx: Context) -> None:
        cell = ctx.at(Tag, me.aim)
        me.at, me.centre, me.last = cell.code, cell.pos, cell.index[-1]
        me.around = sum(cell.code for cell in ctx.adjacent(Tag))

    @system
    def search(me: Probe, ctx: Context, p: Reach) -> None:
        me.near = sum(cell.code for cell in ctx.within(Tag, me.aim, p.radius))
        me.boxed = sum(cell.code for cell in ctx.centers_in_box(Tag, me.aim, me.corner))

    return Probe, probe, search


@system
def look_near(me: Tag, ctx: Context, p: Reach) -> None:
    me.near = sum(cell.code for cell in ctx.neighbors(Tag, p.radius))


def apart(first, second, period, wrap):
    """Between each of one set of points and each of another, by axis."""
    straight = np.abs(first[:, None] - second)
    return np.where(wrap, np.minimum(straight % period, -straight % period), straight)


def assert_within(found, distance, radius, code):
    """A centre that rounding could put on either side may count or not."""
    is_sure = (np.abs(distance - radius) > 1e-4).all(axis=1)
    assert is_sure.mean() > 0.5
    np.testing.assert_array_equal(found[is_sure], ((distance <= radius) @ code)[is_sure])


@pytest.mark.parametrize("wrap", WRAPS, ids=str)
def test_every_query_finds_what_brute_force_does(new_world, monkeypatch, wrap):
    """Each mix of axes is compiled apart, so most in 3D go without lanes, which take longer."""
    dims, rng = len(wrap), np.random.default_rng(WRAPS.index(wrap))
    if dims == 3 and wrap != (True, False, True):
        monkeypatch.setenv("TICKFENCE_LANES", "0")
    lo, size = np.array(LO[:dims]), np.subtract(HI, LO)[:dims]
    archetype, probe, search = systems_for({2: Vec2, 3: Vec3}[dims])
    for sides in SIDES[dims]:
        world, radius = new_world(Grid(lo, lo + size, wrap=wrap)), rng.uniform(0, 9)
        code, indices = rng.integers(1, 2**50, np.prod(sides)), np.argwhere(np.ones(sides))
        world.fill(Tag, code=code.reshape(sides))
        pos = lo + size * rng.integers(0, 64, (100, dims)) / 64  # many lie on faces
        aim = lo + size * rng.integers(-96, 160, (100, dims)) / 64
        corner = aim + size * rng.uniform(0, 1.2, (100, dims)).astype("f4")
        world.spawn(archetype, pos=pos, aim=aim, corner=corner)
        world.submit(look_around, look_near, probe, search)
        world.set(radius=radius)
        world.step()
        cells, probes = {name: values.ravel() for name, values in world.read(Tag).items()}, world.read(archetype)

        steps = apart(indices, indices, sides, wrap)
        np.testing.assert_array_equal(cells["around"], (steps.max(axis=2) == 1) @ code)
        np.testing.assert_array_equal(cells["beside"], (steps.sum(axis=2) == 1) @ code)
        np.testing.assert_array_equal(cells["count"], (steps.max(axis=2) == 1).sum(axis=1))

        def holding(points, sides=sides):
            index = ((points - lo) * sides // size).astype(int)
            return np.ravel_multi_index(index.T, sides, ["wrap" if wraps else "clip" for wraps in wrap])

        centres = lo + (indices + 0.5) * size / sides
        np.testing.assert_array_equal(probes["at"], code[holding(aim)])
        np.testing.assert_array_equal(probes["last"], indices[holding(aim), -1])
        np.testing.assert_allclose(probes["centre"], centres[holding(aim)], atol=1e-6)
        np.testing.assert_array_equal(probes["around"], cells["around"][holding(pos)])

        assert_within(probes["near"], np.linalg.norm(apart(aim, centres, size, wrap), axis=2), radius, code)
        assert_within(cells["near"] + code, np.linalg.norm(apart(centres, centres, size, wrap), axis=2), radius, code)
        above = centres.astype("f4") - aim[:, None]
        above = np.where(wrap, above % size, above)
        inside = ((above >= 0) & (above < (probes["corner"] - aim)[:, None])).all(axis=2)
        np.testing.assert_array_equal(probes["boxed"], inside @ code)
        world.close()

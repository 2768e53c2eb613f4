"""Hexagonal rasters, held to the distances between their centres."""

import math

import numpy as np
import pytest

from tickfence import Archetype, ConfigError, Context, Grid, Raster, Vec2, World, system


class Comb(Raster, hex=True):
    honey: int
    around: int
    near: int
    centre: Vec2


class Bee(Archetype):
    pos: Vec2
    under: int
    around: int
    drawn: int


@system
def spread(me: Comb, ctx: Context):
    me.around = sum(cell.honey for cell in ctx.adjacent(Comb))
    me.near = sum(cell.honey for cell in ctx.neighbors(Comb, 2.1))
    me.centre = me.pos


@system
def land(me: Bee, ctx: Context):
    cell = ctx.at(Comb, me.pos)
    me.under, me.around = cell.honey, sum(other.honey for other in ctx.adjacent(Comb))
    me.drawn = ctx.at(Comb, ctx.point_in(cell)).honey


@pytest.mark.parametrize("wrap", [False, True, (True, False)])
@pytest.mark.parametrize(("shape", "debug"), [((7, 70), False), ((40, 6), False), ((5, 6), True)])
def test_a_hexagon_has_the_six_nearest_as_neighbours_and_holds_the_points_nearest_to_it(new_world, shape, debug, wrap):
    rng, size = np.random.default_rng(0), np.multiply(shape, (1, math.sqrt(3) / 2))
    world, honey = new_world(Grid((0, 0), size, wrap=wrap), debug=debug), rng.integers(2**40, size=shape)
    world.fill(Comb, honey=honey)
    world.spawn(Bee, pos=rng.uniform(0, size, (300, 2)))
    world.submit(spread, land)
    world.step()
    x, y = np.indices(shape).reshape(2, -1)
    centres = np.column_stack([x + 0.5 + y % 2 / 2, (y + 0.5) * math.sqrt(3) / 2])

    def distances(points):
        offsets = points[:, None] - centres
        return np.linalg.norm(offsets - np.round(offsets / size) * size * wrap, axis=2)

    cells, bees, between = world.read(Comb), world.read(Bee), distances(centres)
    np.testing.assert_allclose(cells["centre"].reshape(-1, 2), centres, rtol=1e-6)
    assert (cells["around"].ravel() == np.isclose(between, 1) @ honey.ravel()).all()
    assert (cells["near"].ravel() == ((between > 0) & (between < 2.1)) @ honey.ravel()).all()
    nearest = distances(bees["pos"]).argmin(axis=1)
    assert (bees["under"] == honey.ravel()[nearest]).all()
    assert (bees["drawn"] == bees["under"]).all()
    assert (bees["around"] == cells["around"].ravel()[nearest]).all()


def test_hexagons_need_two_axes_and_on_a_torus_an_even_number_of_rows(new_world):
    with pytest.raises(ConfigError, match="even number of rows"):
        new_world(Grid((0, 0), (9, 9), wrap=True)).fill(Comb, shape=(4, 5))
    with pytest.raises(ConfigError, match="hexagons, which are 2D"):
        new_world(Grid((0, 0, 0), (9, 9, 9))).fill(Comb, shape=(4, 4, 4))


def test_a_checkpoint_keeps_them_hexagons(new_world, tmp_path):
    world = new_world()
    world.fill(Comb, honey=np.arange(20).reshape(4, 5))
    world.save(tmp_path / "comb.ckpt")
    world.run_once(spread)
    with World.restore(tmp_path / "comb.ckpt", workers=0) as restored:
        restored.run_once(spread)
        assert restored.digest() == world.digest()

"""Map coordinates: every way in and out honours the grid's origin."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from tickfence import Archetype, ConfigError, Context, Grid, Raster, Vec2, World, system
from tickfence.runtime.data.recording import Recorder
from tickfence.runtime.world import engine_of

EAST, NORTH = ORIGIN = (502_000.0, 4_302_000.0)
TOWN = Grid((500_000, 4_300_000), (504_000, 4_304_000), origin=ORIGIN)


class Walker(Archetype):
    pos: Vec2
    northing: float
    height: float


class Land(Raster):
    height: float


@system
def walk(me: Walker, ctx: Context):
    me.northing, me.height = me.pos.y + ctx.origin[1], ctx.at(Land, me.pos).height
    me.pos += Vec2(0, 1.3 * ctx.dt)


@pytest.mark.parametrize("debug", [False, True])
def test_people_at_utm_coordinates_walk_13_m_in_10_s(new_world, tmp_path, debug):
    world, start = (
        new_world(TOWN, dt=0.1, debug=debug),
        np.array([[EAST - 700.25, NORTH + 30.1], [EAST + 5, NORTH - 20]]),
    )
    world.spawn(Walker, pos=start)
    world.fill(Land, height=[[1, 2], [3, 4]])
    world.submit(walk)
    with Recorder(engine_of(world), tmp_path / "run", 100):
        world.step(100)
    found = world.read(Walker)
    np.testing.assert_allclose(found["pos"] - start, [[0, 13]] * 2, atol=1e-3)
    np.testing.assert_allclose(found["northing"], start[:, 1] + 12.87, rtol=0, atol=1e-3)
    assert found["height"].tolist() == [2, 3]
    for table in (world.table(Walker), pq.read_table(tmp_path / "run" / "Walker")):
        assert table["pos_y"].to_pylist() == found["pos"][:, 1].tolist()
    world.save(tmp_path / "town")
    with World.restore(tmp_path / "town", workers=0) as restored:
        restored.spawn_from(Walker, world.table(Walker).drop_columns("id"))
        assert restored.read(Walker)["pos"].tolist() == 2 * found["pos"].tolist()


def test_queries_and_writes_are_on_the_map(new_world):
    world, here = new_world(TOWN), np.add(ORIGIN, (100.125, 200.125))
    first, second = world.spawn(Walker, 2)
    world.write(Walker, second, pos=here)
    assert world.read(Walker)["pos"].tolist() == [list(ORIGIN), here.tolist()]
    near = np.add(here, (0, 0.1))
    assert world.within(Walker, near, 0.11).tolist() == [second] and not len(world.within(Walker, near, 0.09))
    assert world.in_box(Walker, here - 0.01, here + 0.01).tolist() == [second]
    assert world.nearest(Walker, near, 2).tolist() == [second, first]
    assert [part.tolist() for part in world.ray(Walker, here - (3, 0), (1, 0))] == [[second], [3]]
    assert world.in_frustum(Walker, [(0, 1, -here[1] + 0.01)]).tolist() == [second]
    assert world.within_each(Walker, [near], 0.11)[1].tolist() == [second]
    assert world.nearest_each(Walker, [near], 1)[1][0, 0] == pytest.approx(0.1, abs=1e-4)
    for call in (lambda: world.spawn(Walker, pos=Vec2(*here)), lambda: world.within(Walker, np.float32(here), 1)):
        with pytest.warns(UserWarning, match="rounded to 0.5 on this map"):
            call()
    with pytest.raises(ConfigError, match="'origin' is fixed"):
        world.retune(origin=(0, 0))


def test_longitudes_and_latitudes_read_back_to_1e_7(new_world, write_file):
    world = new_world(Grid((151, -34), (151.4, -33.7), origin=(151.2, -33.85)))
    places = write_file("places.csv", "name,lon,lat\nmill,151.20931,-33.86882\nford,151.20935,-33.86879\n")
    world.spawn_from(Walker, places, {"lon": "x", "lat": "y", "name": None})
    expected = [[151.20931, -33.86882], [151.20935, -33.86879]]
    np.testing.assert_allclose(world.read(Walker)["pos"], expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("origin", [(1, 2, 3), (np.nan, 0), 5])
def test_a_wrong_origin_is_refused(origin):
    with pytest.raises(ConfigError, match="origin="):
        Grid((0, 0), (1, 1), origin=origin)

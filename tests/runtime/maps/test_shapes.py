"""Every query on shapes, held to shapely."""

import itertools
import math

import numpy as np
import pytest
import shapely
from scipy import stats
from shapely import affinity

from tests.support.modes import MODES, world_in
from tickfence import Archetype, Array, CapacityError, ConfigError, Context, Geometry, Grid, ModelError, Vec2, system
from tickfence.model.maps import geometry

MOST = 48


class Zone(Archetype):
    geometry: Geometry
    people: int


class Probe(Archetype):
    pos: Vec2
    way: Vec2
    reach: float
    inside: Array[int] = Array.zeros(MOST)
    near: int
    boxed: int
    nearest: Array[int] = Array.zeros(3)
    closest: Vec2
    hit: int
    hit_at: float = math.inf


@system
def ask(me: Probe, ctx: Context):
    for index, zone in enumerate(ctx.containing(Zone, me.pos)):
        me.inside[index] = zone.id
    me.near = sum(1 << zone.id for zone in ctx.neighbors(Zone, me.reach))
    me.boxed = sum(1 << zone.id for zone in ctx.in_box(Zone, me.pos, me.pos + Vec2(me.reach, 2)))
    for index, zone in enumerate(ctx.nearest(Zone, me.pos, 3)):
        me.nearest[index] = zone.id
        if index == 1:
            me.closest = ctx.closest_point(zone, me.pos)
    for zone, distance in ctx.ray(Zone, me.pos, me.way, 40):
        me.hit, me.hit_at = zone.id, distance
        break


@system
def scatter(me: Probe, ctx: Context):
    for zone in ctx.all(Zone):
        me.pos = ctx.point_in(zone)


@system
def register(me: Probe, ctx: Context):
    for zone in ctx.containing(Zone, me.pos):
        ctx.add(zone, "people", 1)


def star(rng, centre, radius, count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radii = radius * rng.uniform(0.5, 1, (count, 1))
    return shapely.Polygon(centre + radii * np.column_stack([np.cos(angles), np.sin(angles)]))


def districts(rng, count, side=100):
    cells = shapely.voronoi_polygons(shapely.multipoints(rng.uniform(0, side, (count, 2))))
    return shapely.intersection(shapely.get_parts(cells), shapely.box(0, 0, side, side))


def assorted(rng):
    """Shapes with holes, slivers, several parts and shared borders, and lines. float32 holds their vertices."""
    made = [*districts(rng, 9)]
    for count in (3, 8, 9, 17, 129, 130, 2500):
        at = rng.uniform(10, 90, 2)
        holes = shapely.union_all([star(rng, at + 3 * rng.uniform(-1, 1, 2), 2, 7) for _ in range(3)])
        made += [star(rng, at, 20, count).difference(holes)]
        made += [shapely.LineString(at + np.cumsum(rng.normal(0, 9 / count**0.5, (count - 1, 2)), axis=0))]
    made += [affinity.rotate(shapely.box(20, 50, 80, 50.01), angle) for angle in (0, 33)]
    made += [shapely.union_all([star(rng, at, 2, 5) for at in rng.uniform(0, 100, (60, 2))])]
    made += [shapely.MultiLineString([*rng.uniform(0, 100, (5, 2, 2))]), shapely.box(30, 30, 40, 40).exterior]
    return shapely.set_precision(made, 2.0**-12)


def probes(rng, shapes, count=500):
    """Anywhere, on vertices, level with them, and half way along edges."""
    vertices = shapely.get_coordinates(shapes)
    some = np.concatenate([rng.integers(len(vertices) - 1, size=count // 2), np.arange(50)])
    level = np.column_stack([rng.uniform(0, 100, len(some)), vertices[some, 1]])
    points = [rng.uniform(0, 100, (count, 2)), vertices[some], level, (vertices[some] + vertices[some + 1]) / 2]
    points = np.concatenate(points).astype(np.float32).astype(float)
    return points[((points >= 0) & (points < 100)).all(axis=1)]


def masks(flags):
    return (flags * (2 << np.arange(flags.shape[1]))).sum(axis=1)


@pytest.mark.parametrize(
    ("seed", "origin", "wrap"), [(0, (0, 0), False), (1, (0, 0), False), (2, (5e5, 6e6), False), (3, (0, 0), True)]
)
def test_every_query_gives_what_shapely_does(new_world, seed, origin, wrap):
    rng, world = (
        np.random.default_rng(seed),
        new_world(Grid(origin, np.add(origin, 100), wrap=wrap, origin=origin), workers=seed % 3),
    )
    shapes = assorted(rng)
    at = probes(rng, shapes)
    at = np.round(at * 4096) / 4096 if wrap else at  # so that float32 holds its images too
    local = shapely.transform(shapes, lambda points: points + origin)
    at = at.astype(np.float32).astype(float)
    reach, ways = rng.choice([0, 0.5, 4, 15], len(at)), rng.normal(size=at.shape).astype(np.float32)
    world.spawn(Zone, geometry=local)
    world.spawn(Probe, pos=at + origin, way=ways, reach=reach)
    world.run_once(ask)
    found, laps = world.read(Probe), [*itertools.product((-100, 0, 100) if wrap else (0,), repeat=2)]
    images = shapely.points(at[:, None] + laps)[:, None]
    holds = shapely.intersects(shapes[:, None], images).any(axis=2)
    distances = np.where(holds, 0, shapely.distance(shapes[:, None], images).min(axis=2))

    inside = holds & (shapely.area(shapes) > 0)
    assert [row[row > 0].tolist() for row in found["inside"]] == [(np.flatnonzero(row) + 1).tolist() for row in inside]
    assert inside.sum(axis=1).max() > 2

    is_sure = masks((np.abs(distances - reach[:, None]) > 1e-5) | holds)
    assert (found["near"] & is_sure == masks(distances <= reach[:, None]) & is_sure).all()

    corners = np.float32(at) + np.float32([reach, 2 + 0 * reach]).T
    boxes = shapely.envelope(shapely.linestrings(np.stack([at[:, None] + laps, corners[:, None] + laps], axis=2)))
    boxes = shapely.convex_hull(boxes)[:, None]  # one with no width is a line
    assert (found["boxed"] == masks(shapely.intersects(shapes[:, None], boxes).any(axis=2))).all()

    own = np.take_along_axis(distances, found["nearest"] - 1, axis=1)
    np.testing.assert_allclose(own, np.sort(distances)[:, :3], rtol=1e-6, atol=1e-9)
    is_tied = (distances == 0).sum(axis=1) >= 3
    assert (found["nearest"][is_tied] == np.argsort(distances[is_tied], kind="stable")[:, :3] + 1).all()

    closest = found["closest"]
    assert shapely.distance(shapes[found["nearest"][:, 1] - 1], shapely.points(closest)).max() < 1e-4
    np.testing.assert_allclose(
        np.linalg.norm(at[:, None] + laps - closest[:, None], axis=2).min(1), own[:, 1], atol=1e-4
    )

    if not wrap:
        rays = shapely.linestrings(
            np.stack([at, at + 40 * ways / np.linalg.norm(ways.astype(float), axis=1)[:, None]], 1)
        )
        edges = np.where(shapely.area(shapes) > 0, shapely.boundary(shapes), shapes)
        met = shapely.distance(shapely.points(at)[:, None], shapely.intersection(rays[:, None], edges))
        met = np.where(np.isnan(met), np.inf, met)
        np.testing.assert_allclose(found["hit_at"], met.min(axis=1), atol=1e-5)
        has_hit = found["hit"] > 0
        np.testing.assert_allclose(met[has_hit, found["hit"][has_hit] - 1], found["hit_at"][has_hit], atol=1e-5)


def test_python_and_batches_ask_of_the_true_shapes(new_world):
    rng, world = np.random.default_rng(4), new_world()
    ids = world.spawn(Zone, geometry=(shapes := assorted(rng)))
    at = rng.uniform(-20, 120, (40, 2)).astype(np.float32)
    distances = shapely.distance(shapes, shapely.points(at)[:, None])
    for point, row in zip(at, distances, strict=True):
        assert set(world.within(Zone, point, 7)) == set(ids[row <= 7])
        assert world.nearest(Zone, point, 2).tolist() == ids[np.argsort(row, kind="stable")[:2]].tolist()
        plane = (*rng.normal(size=2).astype(np.float32), -20.0)
        reaches = [(shapely.get_coordinates(each) @ plane[:2]).max() >= 20 for each in shapes]
        assert set(world.in_frustum(Zone, [plane])) == set(ids[reaches])
    np.testing.assert_allclose(world.nearest_each(Zone, at, 3)[1], np.sort(distances)[:, :3], rtol=1e-6)


@pytest.mark.parametrize("origin", [(0, 0), (512_345.6, 6_123_456.7)])
def test_a_point_on_a_shared_border_is_never_in_neither(new_world, origin):
    rng, world = np.random.default_rng(5), new_world(Grid(origin, np.add(origin, 100), origin=origin))
    shapes = shapely.transform(districts(rng, 40), lambda points: points + origin)
    borders = shapely.intersection(
        shapely.union_all(shapely.boundary(shapes)), shapely.box(*np.add(origin, 1), *np.add(origin, 99))
    )
    along = shapely.get_coordinates(shapely.line_interpolate_point(borders, rng.random(20_000), normalized=True))
    corners = shapely.get_coordinates(shapes)
    corners = corners[(np.abs(corners - origin - 50) < 49).all(axis=1)]
    world.spawn(Zone, geometry=shapes)
    world.spawn(Probe, pos=np.concatenate([corners, along]), way=(1, 0))
    world.run_once(ask)
    counts = np.count_nonzero(world.read(Probe)["inside"], axis=1)
    assert counts.min() >= 1
    assert counts[: len(corners)].min() >= 3


@pytest.mark.parametrize(
    "shape",
    [
        shapely.box(0, 0, 100, 100).difference(shapely.Point(30, 30).buffer(25)),
        shapely.union(affinity.rotate(shapely.box(5, 50, 95, 50.2), 40), shapely.box(90, 5, 93, 8)),
        shapely.MultiLineString([[(0, 1), (90, 11), (90, 20)], [(5, 95), (60, 60)]]),
    ],
)
def test_random_points_are_uniform_over_a_shape(new_world, shape):
    world = new_world()
    world.spawn(Zone, geometry=shape)
    world.spawn(Probe, 20_000)
    world.run_once(scatter)
    points = world.read(Probe)["pos"].astype(float)
    assert shapely.distance(shape, shapely.points(points)).max() <= (0 if shape.area else 1e-5)
    tiles = shapely.intersection(
        shape, [shapely.box(x, y, x + 25, y + 25) for x, y in 25 * np.mgrid[:4, :4].reshape(2, -1).T]
    )
    sizes = shapely.area(tiles) if shape.area else shapely.length(tiles)
    counts = np.histogram2d(*points.T, bins=4, range=[(0, 100)] * 2)[0].ravel()
    assert stats.chisquare(counts[sizes > 0], len(points) * sizes[sizes > 0] / sizes.sum()).pvalue > 1e-3


def test_every_mode_gives_the_same_bits():
    digests = set()
    for mode in MODES:
        with world_in(mode) as world:
            rng = np.random.default_rng(6)
            world.spawn(Zone, geometry=assorted(rng))
            world.spawn(Probe, 100, way=rng.normal(size=(100, 2)), reach=5)
            for each in (scatter, ask, register):
                world.run_once(each)
            digests.add(world.digest())
    assert len(digests) == 1


def test_queries_follow_writes_destroys_and_rewinds(new_world):
    world = new_world(workers=1)
    left, right = world.spawn(Zone, geometry=[shapely.box(0, 0, 50, 100), shapely.box(50, 0, 100, 100)])
    world.spawn(Probe, pos=[(10, 10), (50, 50), (90, 10), (95, 10)])
    world.submit(register)

    def counted():
        world.write(Zone, world.read(Zone)["id"], people=0)
        world.step()
        return world.read(Zone)["people"].tolist()

    assert counted() == [2, 3]
    snapshot = world.snapshot()
    world.write(Zone, left, geometry=(lower := shapely.box(0, 0, 100, 20)))
    assert counted() == [3, 3]
    assert lower.contains(shapely.Point(world.read(Zone, left)["pos"][0]))
    world.destroy(right)
    assert counted() == [3]
    world.rewind(snapshot)
    assert counted() == [2, 3]
    assert world.read(Zone)["geometry"][0] == shapely.box(0, 0, 50, 100)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)]), r"row 1 is not a valid geometry: Self-intersection\[1 1\]"),
        (shapely.Polygon(), "row 1 is empty"),
        (None, "row 1 is empty"),
        (shapely.Point(1, 2), "row 1 is a Point.*pos: Vec2"),
        (shapely.GeometryCollection([shapely.box(0, 0, 1, 1)]), "row 1 is a GeometryCollection"),
        (shapely.LineString([(0, 0), (math.inf, 1)]), "row 1 is not a valid geometry: Invalid Coordinate"),
        ("POLYGON ((0 0", "row 1 is not a valid geometry"),
        (3, "row 1 is 3, which is no geometry"),
    ],
)
def test_a_bad_geometry_is_refused_with_its_row_and_changes_nothing(new_world, given, words):
    world, good = new_world(), shapely.box(0, 0, 1, 1)
    ids, before = world.spawn(Zone, 2, geometry=good), world.digest()
    for call in (world.spawn, lambda kind, **fields: world.write(kind, ids, **fields)):
        with pytest.raises(ConfigError, match=words):
            call(Zone, geometry=[good, given])
    assert world.digest() == before


def test_what_a_geometry_rules_out_is_refused(new_world, monkeypatch):
    world = new_world()
    with pytest.raises(ConfigError, match="pos is read-only"):
        world.spawn(Zone, geometry=shapely.box(0, 0, 1, 1), pos=(1, 1))
    with pytest.raises(ConfigError, match="needs a geometry"):
        world.spawn(Zone, 1)
    with pytest.raises(ConfigError, match="2D, and the grid is 3D"):
        new_world(Grid((0, 0, 0), (9, 9, 9))).spawn(Zone, geometry=shapely.box(0, 0, 1, 1))
    monkeypatch.setattr(geometry, "MOST_VERTICES", 4)
    with pytest.raises(CapacityError, match="has 5 vertices"):
        world.spawn(Zone, geometry=shapely.box(0, 0, 1, 1))

    @system
    def measure(me: Zone):
        me.people = me.geometry

    with pytest.raises(ModelError, match=r"cannot read or assign Zone\.geometry"):
        world.run_once(measure)


def test_a_missing_extra_is_named_with_its_command(run_python):
    program = """import sys; sys.modules["shapely"] = None
from tickfence import *
class Zone(Archetype):
    geometry: Geometry
World(Grid((0, 0), (1, 1)), workers=0).spawn(Zone, geometry="LINESTRING (0 0, 1 1)")"""
    assert "pip install 'tickfence[geo]'" in run_python("-c", program).stderr


def test_the_closest_point_of_a_polygon_is_in_it(new_world):
    def come_back(me: Probe, ctx: Context):
        for zone in ctx.all(Zone):
            me.pos = ctx.closest_point(zone, me.pos)

    world = new_world()
    world.spawn(Zone, geometry=shapely.Polygon([(10.1, 20.3), (80.7, 33.3), (41.9, 77.7)]))
    world.spawn(Probe, pos=world.rng.uniform(0, 100, (2_000, 2)))
    world.run_once(come_back, register)
    assert world.read(Zone)["people"] == [2_000]

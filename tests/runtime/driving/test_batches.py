"""Reads and queries in batches, and watches."""

import os
import signal

import numpy as np
import pytest

from tickfence import Archetype, CapacityError, ConfigError, Context, Grid, Raster, Vec2, Vec3, World, system


class Dot(Archetype):
    pos: Vec2
    heat: float


class Eye(Archetype):
    pos: Vec2


class Crate(Archetype):
    pos: Vec3
    half: Vec3


class Bank(Archetype):
    cash: int


class Soil(Raster):
    wet: float
    dry: float


@system
def live(me: Dot | Eye, ctx: Context):
    me.pos += Vec2(ctx.randint(-8, 9) / 4, ctx.randint(-8, 9) / 4)
    if ctx.random() < 0.05:
        ctx.destroy(me)
    if ctx.random() < 0.05:
        ctx.spawn(type(me), me.pos)


@pytest.mark.parametrize(
    ("kind", "wrap", "workers"), [(Dot, True, 2), (Dot, False, 0), (Crate, (True, False, True), 0)]
)
def test_batches_equal_single_queries(new_world, kind, wrap, workers):
    rng, dims = np.random.default_rng(0), 2 if kind is Dot else 3
    world = new_world(Grid((0,) * dims, (40,) * dims, wrap=wrap), workers=workers)
    half = {"half": rng.uniform(0, 1.5, (3_000, 3))} if kind is Crate else {}
    world.spawn(kind, pos=rng.integers(0, 160, (3_000, dims)) / 4, **half)
    centres, radii = rng.integers(-20, 180, (1_200, dims)) / 4, rng.choice([0, 1, 2.5, 7, np.inf], 1_200)
    starts, ids = world.within_each(kind, centres, radii)
    nearest, distances = world.nearest_each(kind, centres, 6, radii)
    for at, (centre, radius) in enumerate(zip(centres, radii, strict=True)):
        assert ids[starts[at] : starts[at + 1]].tolist() == world.within(kind, centre, radius).tolist()
        assert nearest[at].tolist() == [*world.nearest(kind, centre, 6, radius), *[0] * 6][:6]
    found = world.read(kind)
    gaps = abs(found["pos"][nearest - 1] - centres[:, None])
    gaps = np.where(wrap, np.minimum(gaps % 40, -gaps % 40), gaps) - (found["half"][nearest - 1] if half else 0)
    np.testing.assert_allclose(distances, np.where(nearest, np.linalg.norm(gaps.clip(0), axis=2), np.inf), atol=1e-5)
    assert [part.tolist() for part in world.within_each(kind, [], 1)] == [[0], []]
    assert world.nearest_each(kind, centres[:2], 0)[0].shape == (2, 0)


def test_a_batch_survives_a_killed_worker_and_a_tick_follows_it(new_world):
    world, centres = new_world(workers=2), np.random.default_rng(1).uniform(0, 100, (1_000, 2))
    world.spawn(Dot, pos=centres)
    world.submit(live)
    expected = world.within_each(Dot, centres, 5)[1].tolist()
    os.kill(world.worker_pids[0], signal.SIGKILL)
    for _ in range(2):
        assert world.within_each(Dot, centres, 5)[1].tolist() == expected
    assert world.step().counters["worker_restarts"] == 1
    world.validate()


@pytest.mark.parametrize("observers", [Eye, Dot])
def test_a_watch_equals_brute_force_through_births_deaths_a_rewind_and_the_seam(new_world, observers):
    world, rng = new_world(Grid((0, 0), (30, 30), wrap=True)), np.random.default_rng(2)
    for kind, count in ((Dot, 300), (Eye, 40)):
        world.spawn(kind, pos=rng.integers(0, 120, (count, 2)) / 4)
    world.submit(live)
    watch, start, last = world.watch(observers, Dot, 3), world.snapshot(), set()
    for turn in range(12):
        world.rewind(start) if turn == 7 else world.step()
        eyes, dots = world.read(observers), world.read(Dot)
        gaps = abs(eyes["pos"][:, None] - dots["pos"])
        rows, columns = np.nonzero((np.minimum(gaps, 30 - gaps) ** 2).sum(axis=2) <= 9)
        now = {pair for pair in zip(eyes["id"][rows], dots["id"][columns], strict=True) if pair[0] != pair[1]}
        watch.update()
        for found, expected in ((watch.pairs, now), (watch.entered, now - last), (watch.left, last - now)):
            assert list(map(tuple, found)) == sorted(expected)
        last = now
    assert len(watch.left) and len(watch.entered)


@pytest.fixture
def world(new_world):
    world = new_world()
    world.spawn(Dot, pos=[(1, 2), (3, 4), (5, 6), (7, 8)], heat=[1, 2, 3, 4])
    world.spawn(Bank, 1)
    world.fill(Soil, (2, 2), wet=1)
    world.destroy(2)
    return world


def test_read_gives_the_rows_and_fields_that_are_asked_for(world):
    found = world.read(Dot, [4, 1, 4], ["heat"])
    assert {name: values.tolist() for name, values in found.items()} == {"id": [4, 1, 4], "heat": [4, 1, 4]}
    assert list(world.read(Dot, fields="pos")) == ["id", "pos"] and list(world.read(Soil, fields=["wet"])) == ["wet"]
    assert world.read(Dot, [])["pos"].shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.read(Dot, [1, 2]), "id 2 in row 1 is not a living Dot"),
        (lambda w: w.read(Dot, [5]), "id 5 in row 0 is not a living Dot"),
        (lambda w: w.read(Dot, fields=["haet"]), "no field 'haet'. Did you mean 'heat'"),
        (lambda w: w.read(Dot, ["heat"]), "`ids`"),
        (lambda w: w.read(Soil, [1]), "have no ids"),
        (lambda w: w.within_each(Dot, [(0, 0), (1, np.nan)], 1), r"centre in row 1 is \[1.0, nan\]"),
        (lambda w: w.nearest_each(Dot, [(1e39, 0)], 1), "centre in row 0"),
        (lambda w: w.within_each(Dot, (0, 0), 1), r"shape \(2,\). Give \(n, 2\)"),
        (lambda w: w.within_each(Dot, [(0, 0)] * 2, [1, -1]), "`radius` in row 1 is -1"),
        (lambda w: w.within_each(Dot, [(0, 0)] * 2, [1, 2, 3]), "one for each of the 2"),
        (lambda w: w.nearest_each(Dot, [(0, 0)], 1.5), "whole number"),
        (lambda w: w.within_each(Bank, [(0, 0)], 1), "Bank has no field `pos`"),
        (lambda w: w.watch(Bank, Dot, 1), "Bank has no field `pos`"),
        (lambda w: w.watch(Dot, Dot, np.nan), "`radius` is nan"),
    ],
)
def test_bad_input_is_refused_with_its_row_or_name(world, call, message):
    with pytest.raises(ConfigError, match=message):
        call(world)


def test_a_result_that_cannot_fit_is_a_capacity_error(new_world):
    world, points = new_world(), np.random.default_rng(3).uniform(0, 100, (400_000, 2))
    world.retune(cell_size=100)
    world.spawn(Dot, pos=points[:64])
    with pytest.raises(CapacityError, match="not enough memory"):
        world.nearest_each(Dot, points, 10**9)
    world.spawn(Dot, pos=points[:200_000])
    with pytest.raises(CapacityError, match="ids within reach"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("tickfence.shm_layout.linux.available_bytes", lambda: 2**30)
        world.within_each(Dot, points[:1_000], np.inf)
    assert len(world.within_each(Dot, points[:1], np.inf)[1]) == 200_064


def test_a_world_with_no_grid_holds_all_that_has_no_place(tmp_path):
    with World(workers=0) as world:
        world.spawn(Bank, cash=[1, 2])
        world.save(tmp_path / "banks")
    with World.restore(tmp_path / "banks", workers=0) as world:
        assert world.read(Bank)["cash"].tolist() == [1, 2]
        for call in (lambda: world.spawn(Dot), lambda: world.fill(Soil, (2, 2))):
            with pytest.raises(ConfigError, match="this world has no grid"):
                call()

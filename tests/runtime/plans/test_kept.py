"""Kept neighbours, shared searches and the hold under them."""

import contextlib
import os
import random
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.faults import injuries
from tests.support.oracles import BruteForce
from tests.support.plans import forced_plan
from tickfence import Grid, TickError, World
from tickfence.effects import neighbours
from tickfence.runtime.world import engine_of
from tickfence.workers.search.kept import Page

DUST = Path(__file__).with_name("dust.py")
LIVELY = {"jumps": 0.001, "births": 0.001, "deaths": 0.002}


@pytest.fixture
def dust():
    with contextlib.ExitStack() as stack:

        def make(plan, workers=0, **params):
            with forced_plan(plan):
                return stack.enter_context(World.load(DUST, params=params, workers=workers, seed=3))

        yield make


def hold_of(world):
    return engine_of(world).registry["Mote"].table.hold


def lists_of(world):
    shared = engine_of(world).plan.scopes[0]._memory.shared_by_steps
    return next(pages.lists for key, pages in shared.items() if key[0].is_listed)


def pages_of(world):
    lists = lists_of(world)
    return [Page.from_address(lists.pages + cluster * lists.page_bytes) for cluster in range(lists.page_count)]


def step_into_a_hold(*worlds):
    """On to a tick that reuses lists, as the next will."""
    for _ in range(40):
        for world in worlds:
            world.step()
        if hold_of(worlds[0]).ticks_left > 3 and hold_of(worlds[0]).began < worlds[0].tick - 1:
            return
    pytest.fail("the layout is never held")


def check_a_tick(world, wrap, radius):
    before = world.read("Mote")
    world.step()
    after, oracle = world.read("Mote"), BruteForce(Grid((0, 0), (40, 30), wrap=wrap), before)
    for row in np.flatnonzero(np.isin(after["id"], before["id"]))[world.tick % 5 :: 5]:
        own = after["id"][row]
        centre = before["pos"][np.searchsorted(before["id"], own)]
        sums = [after[name][row] for name in ("heavy_ids", "again_ids", "light_ids", "other_ids")]
        assert sums == [oracle.within(centre, radius, own).sum()] * 4
        assert after["counted"][row] == len(oracle.within(centre, np.float32(3) * np.float32(radius), own))


@pytest.mark.parametrize("wrap", [True, False])
@pytest.mark.parametrize("plan", [None, "kept"])
def test_queries_equal_brute_force_through_jumps_births_deaths_and_a_changed_radius(dust, plan, wrap):
    world = dust(plan, wrap=wrap, **LIVELY)
    for radius in (2.0, 2.6, 0.9):
        world.set(radius=radius)
        for _ in range(9):
            check_a_tick(world, wrap, radius)
        world.validate()
    assert any(page.listed for page in pages_of(world))


def test_a_speed_that_jumps_in_the_middle_of_a_hold_loses_no_neighbour(dust):
    world = dust(None)
    step_into_a_hold(world)
    world.set(speed=0.15)
    for _ in range(5):
        check_a_tick(world, True, 2.0)


def test_python_may_move_an_entity_in_the_middle_of_a_hold(dust):
    world = dust(None)
    step_into_a_hold(world)
    motes = world.read("Mote")
    world.write("Mote", motes["id"][:200], pos=motes["pos"][:200] + 0.9)
    check_a_tick(world, True, 2.0)


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_the_bits_are_those_of_a_search_in_every_tick(dust, lanes, monkeypatch):
    monkeypatch.setenv("TICKFENCE_LANES", "0")
    plain = dust("searched", **LIVELY)
    monkeypatch.setenv("TICKFENCE_LANES", str(lanes))
    worlds = [dust(plan, workers, **LIVELY) for plan, workers in (("kept", 0), (None, 3), ("searched", 0))]
    for _ in range(30):
        for world in (plain, *worlds):
            world.step()
        assert [world.digest() for world in worlds] == [plain.digest()] * 3


def test_a_few_births_and_deaths_leave_most_lists_alone(dust):
    world = dust(None, count=4000, radius=1.0, speed=0.005, births=0.0005, deaths=0.002)
    step_into_a_hold(world)
    era, lives = hold_of(world).era, []
    for _ in range(2):
        before = [page.used for page in pages_of(world)]
        counters = world.step().counters
        lives += [used == page.used > 0 for used, page in zip(before, pages_of(world), strict=False)]
        assert counters["destroyed"]
    assert hold_of(world).era == era
    assert hold_of(world).arrival_count
    assert np.mean(lives) > 0.5


def test_a_failed_tick_a_rewind_and_a_restore_in_a_lists_life_change_no_bit(dust, tmp_path):
    world, calm = dust(None, **LIVELY), dust("searched", **LIVELY)
    step_into_a_hold(world, calm)
    world.set(fails=True)
    with pytest.raises(TickError, match="on purpose"):
        world.step()
    world.set(fails=False)
    snapshot = world.snapshot()
    world.save(tmp_path / "dust.ckpt")
    for each in (world, calm):
        each.step(14)
    assert world.digest() == calm.digest()
    world.rewind(snapshot)
    world.step(14)
    assert world.digest() == calm.digest()
    with World.restore(tmp_path / "dust.ckpt", workers=0) as restored:
        restored.submit(DUST)
        restored.step(14)
        assert restored.digest() == calm.digest()


def test_a_worker_may_die_as_it_writes_a_list_or_between_two_uses(dust):
    with injuries.trappable_workers():
        world, calm, rng = dust(None, workers=2, **LIVELY), dust("searched", **LIVELY), random.Random(1)
        step_into_a_hold(world, calm)
        os.kill(world.worker_pids[0], signal.SIGKILL)
        assert world.step().counters["worker_restarts"] == 1
        for _ in range(30):
            lists = lists_of(world)
            with injuries.trapped(world, rng, lists.pages, lists.page_count * lists.page_bytes):
                if world.step().counters["worker_restarts"] == 3:
                    break
        else:
            pytest.fail("no worker died in a page")
        world.step(8)
    calm.step(world.tick - calm.tick)
    assert world.digest() == calm.digest()


def test_past_the_bound_on_memory_clusters_search_as_before(dust, monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_BYTES", 50_000)
    world, calm = dust(None), dust("searched")
    for each in (world, calm):
        each.step(12)
    lists = lists_of(world)
    assert 0 < lists.page_count * lists.page_bytes <= 50_000
    assert lists.page_count < engine_of(world).registry["Mote"].table.cluster_pool.used
    assert world.digest() == calm.digest()


def test_pages_come_over_some_ticks_until_every_cluster_has_one(dust, monkeypatch):
    monkeypatch.setattr(neighbours, "_LEAST_STEP", 0)
    monkeypatch.setattr(neighbours, "_MOST_STEPS", 4)
    world, calm, shares = dust("kept"), dust("searched"), []
    for _ in range(20):
        world.step()
        shares.append(lists_of(world).page_count / engine_of(world).registry["Mote"].table.cluster_pool.top)
    calm.step(20)
    assert 0 < min(filter(None, shares)) < 0.5 < 0.9 < max(shares)
    assert world.digest() == calm.digest()


def test_every_query_finds_one_who_crossed_a_seam_in_a_hold(dust):
    world, grid = dust(None), Grid((0, 0), (40, 30), wrap=True)
    world.step(2)
    before = world.read("Mote")["pos"]
    assert [world.step().counters["migrations"] for _ in range(7)] == [0] * 7
    motes = world.read("Mote")
    oracle, crossed = BruteForce(grid, motes), motes["pos"][np.abs(motes["pos"] - before).max(axis=1) > 1]
    assert len(crossed)
    assert ((motes["pos"] >= 0) & (motes["pos"] < (40, 30))).all()
    for place in crossed.astype(float):
        planes = [(1, 0, 0.1 - place[0]), (-1, 0, place[0] + 0.1), (0, 1, 0.1 - place[1]), (0, -1, place[1] + 0.1)]
        np.testing.assert_array_equal(world.in_frustum("Mote", planes), oracle.in_frustum(planes))
        np.testing.assert_array_equal(world.within("Mote", place, 0.01), oracle.within(place, 0.01))
        np.testing.assert_array_equal(world.nearest("Mote", place, 3), oracle.nearest(place, 3))
        np.testing.assert_array_equal(world.in_box("Mote", place, place), oracle.in_box(place, place))
    world.validate()


def test_fast_entities_are_not_held(dust):
    world = dust(None, speed=0.3)
    assert all(world.step().counters["migrations"] and not hold_of(world).ticks_left for _ in range(6))

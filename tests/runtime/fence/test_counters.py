"""Each counter against a count made by hand, and advice that clears what it complains of."""

import logging
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support.flat import SIZE, TREES, Body, flat_world, halt, send, summed, wander
from tests.support.scenes import SOLID
from tickfence import Archetype, Grid, Vec2, World

FLOCK = Path(__file__).parents[3] / "examples" / "flock.py"
COUNTERS = """migrations hysteresis_absorbed outside_world drifters_detected drift_absorbed drifters_unplaced
relocations relocations_throttled relocations_superseded repair_units repaired_entities repair_units_refused
repair_valve_fires repair_queue_depth repair_queue_evicted budget_used_ms measured_ns_per_entity active_clusters
occupied_cells densest_cell tightness slot_occupancy promoted_cells fat_absorbed fat_escapes spawned destroyed"""


class Stone(Archetype):
    pos: Vec2


class Note(Archetype):
    value: int


def test_every_counter_is_reported_for_each_archetype_and_in_total():
    with flat_world(cell_size=10) as world:
        world.spawn(Body, pos=[(1, 1), (5, 3), (9, 2), (15, 5)])
        world.spawn(Stone, pos=[(1, 1), (2, 3), (-4, 200)])
        world.spawn(Note, 100)
        counters = world.step().counters
    assert {prefix + name for name in COUNTERS.split() for prefix in ("", "Body.", "Note.")} <= counters.keys()
    wanted = {"occupied_cells": 4, "densest_cell": 3, "active_clusters": 6, "outside_world": 1, "Body.outside_world": 0}
    wanted |= {"Body.tightness": 0.8 * 3 / 4, "Stone.tightness": 0.2 * 2 / 3, "tightness": (0.8 * 3 + 0.2 * 2) / 7}
    wanted |= {"Body.slot_occupancy": 4 / 128, "slot_occupancy": 107 / 384}
    assert {name: counters[name] for name in wanted} == pytest.approx(wanted)


@pytest.mark.parametrize("hysteresis", [0.0, 0.05, 0.3])
def test_migrations_and_absorbed_crossings_equal_a_count_by_hand(hysteresis):
    with flat_world(3_000, cell_size=10, hysteresis_ratio=hysteresis) as world:
        cells = np.floor(world.read(Body)["pos"] / 10.0)
        for _ in range(10):
            counters, pos = wander(world, 1, 4.0)[0], world.read(Body)["pos"].astype(float) / 10
            past = np.maximum(cells - pos, pos - cells - 1).max(axis=1)
            assert counters["migrations"] == (past > hysteresis).sum() > 0
            assert counters["hysteresis_absorbed"] == ((past > 0) & (past <= hysteresis)).sum()
            cells[past > hysteresis] = np.floor(pos[past > hysteresis])
            populations = np.unique(cells, axis=0, return_counts=True)[1]
            assert (counters["occupied_cells"], counters["densest_cell"]) == (len(populations), populations.max())


def test_a_torus_wraps_into_its_half_open_range_and_counts_a_migration():
    with World(Grid((0, 0, 0), (10, 10, 10), wrap=True, cell_size=5), workers=0) as world:
        steps = [(-1e-17, 0, 0), (10, 0, 0), (-0.125, 0, 0), (1e6 + 3, 0, 0)]
        world.spawn(SOLID.model.Body, pos=(0, 1, 1), step=steps)
        world.submit(SOLID.model.move)
        counters = world.step().counters
        assert world.read("Body")["pos"][:, 0].tolist() == [0, 0, 9.875, 3]
        assert (counters["migrations"], counters["outside_world"]) == (4, 0)


def follow(world, complaint):
    """Do what the one sentence with this complaint says."""
    (sentence,) = [sentence for sentence in world.advice() if complaint in sentence]
    name, value = re.search(r"Try (\w+)=([\d.e+-]*\d)", sentence).groups()
    world.retune(**{name: int(value) if value.isdigit() else float(value)})
    return name


def mean(history, counter):
    return summed(history)[counter] / len(history)


# complaint: the settings that earn it, the step, the setting advised, the counter, and the range in which it is clear
MISTAKES = {
    "migration storm": ({"cell_size": 2}, 1.5, "cell_size", "migrations", (0, 0.15 * 6_000)),
    "too fine": ({"cell_size": 1}, 0.01, "cell_size", "slot_occupancy", (0.25, 1)),
    "too coarse": ({"cell_size": SIZE}, 0.1, "cell_size", "densest_cell", (16, 128)),
    "is starved": ({"cell_size": 20, "budget_ms": 0.01}, 2.0, "budget_ms", "repair_units_refused", (0, 0)),
    "at 0 ms": ({"cell_size": 25, "budget_ms": 0}, 5.0, "budget_ms", "tightness", (0, 0.7)),
    "queue evicts": ({"cell_size": 20, "repair_queue_max": 2}, 2.0, "repair_queue_max", "repair_queue_evicted", (0, 0)),
    "valve keeps": ({"cell_size": 20, "budget_ms": 0.02}, 2.0, "budget_ms", "repair_valve_fires", (0, 0)),
}


@pytest.mark.parametrize("complaint", MISTAKES)
def test_following_the_advice_clears_the_counter(complaint):
    settings, step, setting, counter, (least, most) = MISTAKES[complaint]
    with flat_world(6_000, **settings) as world:
        assert not least <= mean(wander(world, 20, step)[10:], counter) <= most
        assert follow(world, complaint) == setting
        assert least <= mean(wander(world, 20, step)[10:], counter) <= most
        assert not any(complaint in sentence for sentence in world.advice())


def test_entities_that_tremble_on_a_face_are_told_to_use_hysteresis():
    with flat_world(cell_size=10, hysteresis_ratio=0) as world:
        faces = np.c_[world.rng.integers(1, 10, 2_000) * 10, world.rng.uniform(1, 9, 2_000)]
        world.spawn(Body, pos=faces)

        def tremble():
            for side in (1, -1, 1, -1):
                send(world, faces + np.array([0.1 * side, 0]))
                migrations = world.step().counters["migrations"]
            return migrations

        assert tremble() == 2_000
        assert follow(world, "tremble") == "hysteresis_ratio"
        assert (tremble(), world.advice()) == (0, [])


def test_a_small_margin_is_logged_once_by_archetype_and_the_advised_one_absorbs(caplog):
    with flat_world(6_000, cell_size=SIZE, **TREES) as world, caplog.at_level(logging.WARNING):
        world.retune(margin=0.01)
        history = wander(world, 20, 0.3)
        assert mean(history, "fat_escapes") > mean(history, "fat_absorbed")
        assert follow(world, "too small") == "margin"
        history = wander(world, 20, 0.3)
        assert mean(history, "fat_escapes") < 0.1 * mean(history, "fat_absorbed")
        assert world.advice() == []
    assert [record.getMessage()[:13] for record in caplog.records] == ["Body's margin"]


def test_strays_are_counted_and_logged_once_and_the_advised_grid_holds_them(caplog):
    with flat_world(500) as world, caplog.at_level(logging.WARNING):
        world.write(Body, [1, 2], step=[(-150, 0), (0, 300)])
        assert [world.step().counters["outside_world"] for _ in range(3)] == [2, 2, 2]
        (sentence,), pos = world.advice(), world.read(Body)["pos"]
        world.destroy([1, 2])
        halt(world)
        assert (world.step().counters["outside_world"], world.advice()) == (0, [])
    assert [record.getMessage()[:28] for record in caplog.records] == ["Body has 2 outside the world"]
    lo, hi = (tuple(map(float, corner.split(","))) for corner in re.findall(r"=\((.*?)\)", sentence))
    with World(Grid(lo, hi), workers=0) as world:
        world.spawn(Body, pos=pos)
        assert (world.step().counters["outside_world"], world.advice()) == (0, [])


@pytest.mark.parametrize("count", [0, 3, 100, 8_000])
def test_a_healthy_walk_gets_no_advice(count):
    with flat_world(count) as world:
        for _ in range(4):
            assert world.advice() == []
            wander(world, 7, 0.8)


def test_the_flock_gets_no_advice_from_its_uniform_start_until_it_has_clumped():
    with World.load(FLOCK, params={"count": 2_500, "size": 50.0}, workers=0) as world:
        first_size = world.step().counters["Boid.cell_size"]
        for _ in range(20):
            counters = world.step(50).counters
            assert world.advice() == []
        assert counters["Boid.cell_size"] < first_size, "it has clumped enough to get finer cells"

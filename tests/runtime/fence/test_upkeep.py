"""Repair, relocation, their budget, placement and trees."""

import math

import numpy as np
import pytest

from tests.support.flat import SIZE, TREES, Body, churn, flat_world, rest, send, store_of, summed, wander
from tests.support.scenes import SOLID
from tickfence import Grid, World

FATES = ("relocations", "relocations_throttled", "relocations_superseded", "drifters_unplaced")


def unsorted(count, **settings):
    return flat_world(count, spawn_sort_threshold=0, **{"cell_size": SIZE} | settings)


def test_one_whole_cell_repair_comes_near_the_packing_bound():
    with unsorted(2_000, budget_ms=0, repair_unit_clusters=0) as world:
        digest = world.digest()
        assert world.step().counters["tightness"] > 0.9
        world.retune(budget_ms=1.0)
        counters = world.step().counters
        assert (counters["repair_units"], counters["repaired_entities"]) == (1, 2_000)
        assert counters["tightness"] < 0.265
        assert world.digest() == digest


def test_the_default_budget_keeps_a_cruise_of_512_a_cell_tight_and_full():
    edge, Mover = 1_000 * (512 / 16_000) ** (1 / 3), SOLID.model.Body
    with World(Grid((0, 0, 0), (1_000, 1_000, 1_000), wrap=True, cell_size=edge), workers=0) as world:
        ids = world.spawn(Mover, pos=world.rng.uniform(0, 1_000, (16_000, 3)))
        world.submit(SOLID.model.move)
        for _ in range(60):
            world.write(Mover, ids, step=world.rng.uniform(-edge / 8, edge / 8, (16_000, 3)))
            counters = world.step().counters
            assert counters["tightness"] <= 0.75
            assert counters["slot_occupancy"] >= 0.6


def test_a_sorted_spawn_is_tight_at_once():
    with flat_world(2_000, cell_size=SIZE, budget_ms=0) as world:
        assert world.step().counters["tightness"] < 0.265


@pytest.mark.parametrize("budget_ms", [0.001, 0.01, 0.05, math.inf])
@pytest.mark.parametrize("critical", [0, 0.9])
def test_every_drifter_has_one_fate_and_only_the_valve_overspends(budget_ms, critical):
    settings = {"budget_ms": budget_ms, "critical_extent_ratio": critical, "ns_per_entity": 40}
    with flat_world(8_000, cell_size=50, **settings) as world:
        history = wander(world, 25, 2.5)
    for counters in history:
        assert counters["drifters_detected"] == sum(counters[fate] for fate in FATES)
        moves = counters["repaired_entities"] + counters["relocations"]
        assert counters["budget_used_ms"] == pytest.approx(moves * 40e-6)
        assert counters["repair_valve_fires"] <= (critical > 0)
        assert counters["budget_used_ms"] <= budget_ms + counters["repair_valve_fires"] * 8 * 64 * 40e-6
    seen = summed(history)
    assert seen["drifters_detected"] and seen["drift_absorbed"]
    assert budget_ms > 0.01 or (seen["repair_units_refused"] and bool(seen["repair_valve_fires"]) == (critical > 0))
    assert budget_ms < math.inf or not seen["repair_units_refused"] + seen["relocations_throttled"]


def test_a_unit_is_sorted_whole_or_not_begun():
    with unsorted(512, ns_per_entity=1_000, budget_ms=0.5115, critical_extent_ratio=0) as world:
        layout = store_of(world).column(0).copy()
        counters = world.step().counters
        assert (counters["repair_units_refused"], counters["repaired_entities"]) == (1, 0)
        assert (store_of(world).column(0) == layout).all()
        world.retune(budget_ms=0.5125)
        assert world.step().counters["repaired_entities"] == 512


def test_a_budget_of_zero_turns_repair_and_relocation_off():
    with flat_world(4_000, cell_size=50, budget_ms=0) as world:
        seen = summed(wander(world, 10, 5.0))
    assert seen["migrations"]
    assert not any(seen[name] for name in ("repair_units", "relocations", "repair_valve_fires", "budget_used_ms"))


def test_a_large_cell_may_use_the_whole_budget_and_then_rests():
    with unsorted(6_400) as world:
        assert world.step().counters["repair_units"] > 10
        assert summed(rest(world, 20)[5:])["budget_used_ms"] == 0


def waiting_cells(world):
    cells = store_of(world).cells
    return sorted(cells["coords"][cells["waiting"] >= 0, 0].tolist())


def scatter_in_cells(world, widths):
    """512 unsorted bodies in each of the first cells along x, over these shares of its edge of 25."""
    for cell, width in enumerate(widths):
        world.spawn(Body, pos=np.array([25 * cell, 0]) + world.rng.uniform(0, 25 * width, (512, 2)))


ONE_UNIT_A_TICK = {"cell_size": 25, "ns_per_entity": 1_000, "budget_ms": 0.6, "critical_extent_ratio": 0}


def test_the_worst_cell_is_repaired_first_and_a_full_queue_evicts_the_best():
    with unsorted(0, repair_queue_max=3, **ONE_UNIT_A_TICK) as world:
        scatter_in_cells(world, (0.9, 0.99, 0.8, 0.95))
        assert world.step().counters["repair_queue_evicted"] == 1
        assert waiting_cells(world) == [0, 3]
        world.step()
        assert waiting_cells(world) == [0]


@pytest.mark.parametrize(("aging", "served"), [(0.0, False), (0.2, True)])
def test_a_waiting_cell_overtakes_a_worse_one_by_ageing(aging, served):
    with unsorted(0, repair_aging_rate=aging, **ONE_UNIT_A_TICK) as world:
        scatter_in_cells(world, (0.99, 0.8))
        for _ in range(10):
            world.write(Body, np.arange(1, 513), pos=world.rng.uniform(0, 24.9, (512, 2)))
            world.step()
        assert (1 not in waiting_cells(world)) == served


def test_relocation_tightens_what_repair_leaves():
    tightness = {}
    for target in (0.25, 5.0):
        with flat_world(6_000, cell_size=SIZE, target_extent_ratio=target) as world:
            history = wander(world, 40, 2.0)
            assert bool(summed(history)["relocations"]) == (target < 1)
            tightness[target] = history[-1]["tightness"]
    assert tightness[0.25] < 0.85 * tightness[5.0]


def test_a_drifter_is_judged_from_the_centroid_and_not_from_the_middle_of_the_box():
    with flat_world(cell_size=SIZE, packing_slack=0) as world:
        world.spawn(Body, pos=np.repeat([(10, 10), (60, 10)], 50, axis=0))
        world.retune(cell_size=SIZE + 1)  # lays the two heaps out as a cluster each
        world.write(Body, [1], step=(48, 0))
        counters = world.step().counters
        assert (counters["drifters_detected"], counters["relocations"]) == (1, 1)
        assert counters["tightness"] < 0.02


def test_sustained_throttling_widens_the_target_until_it_stops():
    with flat_world(6_000, cell_size=SIZE, budget_ms=0.001, repair_extent_ratio=1.1, critical_extent_ratio=0) as world:
        throttled = [counters["relocations_throttled"] for counters in wander(world, 60, 2.0)]
        assert store_of(world).table.budget.widening > 1
    assert max(throttled) > 0
    assert throttled[30:].count(0) > 10


def test_the_price_is_measured_and_only_an_adaptive_budget_spends_at_it():
    for adaptive in (False, True):
        with flat_world(4_000, cell_size=50, ns_per_entity=1e9, budget_ms=math.inf, adaptive_budget=adaptive) as world:
            first, second = wander(world, 2, 10.0)
        # No move takes a tenth of a second, so each sample is at the lower clamp.
        assert first["measured_ns_per_entity"] == pytest.approx(0.75e9 + 0.25e8)
        price = second["budget_used_ms"] * 1e6 / (second["repaired_entities"] + second["relocations"])
        assert price == pytest.approx(first["measured_ns_per_entity"] if adaptive else 1e9)


def after_arrivals(placement, **settings):
    """Half-empty tight clusters take in as many again, one small batch at a time."""
    with flat_world(2_048, cell_size=SIZE, budget_ms=0, placement=placement, **settings) as world:
        world.destroy(np.arange(1, 400))
        for _ in range(8):
            world.spawn(Body, pos=world.rng.uniform(0, SIZE, (40, 2)))
        world.validate()
        return world.step().counters


def test_least_enlargement_places_arrivals_more_tightly_than_first_fit():
    assert after_arrivals("least_enlargement")["tightness"] < 0.6 * after_arrivals("first_fit")["tightness"]


@pytest.mark.parametrize(
    ("placement", "most_open", "clusters"), [("first_fit", 4, 1), ("growth_cap", 1, 1), ("growth_cap", 3, 3)]
)
def test_the_growth_cap_opens_a_cluster_rather_than_stretch_one(placement, most_open, clusters):
    with flat_world(cell_size=SIZE, packing_slack=0, placement=placement, max_open_clusters=most_open) as world:
        world.spawn(Body, pos=[(5, 5), (95, 5), (5, 95), (95, 95), (6, 6)])
        assert len(store_of(world).clusters) == clusters


@pytest.mark.parametrize("placement", ["first_fit", "least_enlargement", "growth_cap"])
def test_the_thin_clusters_that_deaths_leave_are_merged(placement):
    with flat_world(8_000, cell_size=50, placement=placement) as world:
        world.submit(churn)
        world.set(turnover=0.2)
        counters = world.step(10).counters
        world.validate()
    assert counters["entities"] < 1_000
    assert counters["slot_occupancy"] > 0.4


def test_a_cell_is_promoted_at_the_threshold_and_demoted_at_half_of_it():
    with flat_world(cell_size=SIZE, tree_threshold=8) as world:
        batches, promoted = [], []
        for x in range(8):
            batches.append(world.spawn(Body, 64, pos=(10 * x, 0)))
            promoted.append(world.step().counters["promoted_cells"])
        for batch in batches:
            world.destroy(batch)
            promoted.append(world.step().counters["promoted_cells"])
    assert promoted == [0] * 7 + [1] * 4 + [0] * 5


def test_only_a_tight_cell_is_promoted_and_twice_the_tightness_demotes_it():
    with flat_world(cell_size=SIZE, tree_threshold=2, budget_ms=0) as world:
        spread, promoted = world.rng.uniform(0, SIZE, (256, 2)), []
        world.spawn(Body, 256, pos=(0, 0))
        for scale in (0.05, 0.15, 0.25, 0.15, 0.05):
            send(world, spread * scale)
            promoted.append(world.step().counters["promoted_cells"])
    assert promoted == [1, 1, 0, 0, 1]


def test_fat_boxes_absorb_over_nine_tenths_of_a_drift():
    with flat_world(16_000, cell_size=50, **TREES) as world:
        seen = summed(wander(world, 40, 0.5))
    assert seen["fat_absorbed"] > 9 * seen["fat_escapes"] > 0


def test_trees_stay_whole_while_overlapping_clusters_are_inserted_in_any_order():
    with flat_world(cell_size=SIZE, budget_ms=0, spawn_sort_threshold=0, **TREES) as world:
        for _ in range(4):
            corners = world.rng.uniform(0, SIZE, (500, 2, 2))
            for batch in np.split(np.repeat(corners, 32, axis=1).reshape(-1, 2), 50):
                world.spawn(Body, pos=batch)
            world.validate()
            assert world.step().counters["promoted_cells"] == 1
            world.destroy(world.read(Body)["id"])

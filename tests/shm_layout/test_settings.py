"""Checking settings, changing them while a world runs, class options, and the automatic cell size."""

import math

import numpy as np
import pytest

from tests.support.flat import SIZE, TREES, Body, churn, flat_world, halt, move, send, store_of, summed, wander
from tests.support.scenes import SOLID
from tickfence import Archetype, CapacityError, ConfigError, Grid, ModelError, Vec2, World, system
from tickfence.shm_layout.storage.store import Store

inf, nan = math.inf, math.nan

# name: (refused, accepted)
VALUES = {
    "cell_size": ((0, -1, inf, nan, "8", True, 1e-6, 10**400), (None, 0.5, 1e6, np.float32(3))),
    "hysteresis_ratio": ((-0.1, 1, nan, None), (0, 0.5)),
    "target_extent_ratio": ((0, inf, nan), (0.01, 2)),
    "packing_slack": ((-1, inf), (0, 3)),
    "drift_margin_ratio": ((-0.01, nan), (0, 1)),
    "repair_extent_ratio": ((0, 1.2, 1.0), (0.1, 0.99)),
    "critical_extent_ratio": ((-1, 0.5, 0.75, 1.2), (0, 0.76, 1.19)),
    "budget_ms": ((-1, nan, -inf, None), (0, 1e-9, inf)),
    "ns_per_entity": ((0, inf), (1e-9, 1e9)),
    "adaptive_budget": ((1, "yes", None), (True, np.False_)),
    "repair_unit_clusters": ((-1, 1, 2.5, 2**31), (0, 2, 2**31 - 1, np.int64(4))),
    "repair_aging_rate": ((-1, inf), (0, 1e300)),
    "repair_queue_max": ((0, 1.0), (1, 2**31 - 1)),
    "placement": (("best_fit", 0, None, ["first_fit"]), ("least_enlargement", "growth_cap")),
    "growth_cap_slack": ((0.99, inf), (1, 100)),
    "max_open_clusters": ((0, 1.5), (1, 2**31 - 1)),
    "spawn_sort_threshold": ((-1, 0.5), (0, 1, 2**62)),
    "tree_threshold": ((0, -1, 2.0), (None, 1, 10**6)),
    "tree_tightness": ((0, nan), (0.01, 5)),
}


def test_every_setting_that_can_change_is_in_the_table():
    assert set(vars(Grid((0, 0), (1, 1)))) == {"lo", "hi", "wrap", "origin", *VALUES}


@pytest.mark.parametrize("name", VALUES)
def test_a_wrong_value_is_refused_by_name_and_the_old_settings_stay(name):
    with flat_world(300) as world:
        before = store_of(world).grid
        for value in VALUES[name][0]:
            with pytest.raises(ConfigError, match=name):
                Grid((0, 0), (SIZE, SIZE), **{name: value})
            with pytest.raises(ConfigError, match=name):
                world.retune(**{"repair_aging_rate": 0.5, "margin": 3.0, name: value})
            assert (store_of(world).grid, store_of(world).margin) == (before, None)


@pytest.mark.parametrize("name", VALUES)
def test_a_world_runs_on_at_the_limits_of_each_setting_and_a_retune_changes_no_entity(name):
    with flat_world(1_500, cell_size=50) as world:
        for value in VALUES[name][1]:
            digest = world.digest()
            world.retune(**{name: value})
            assert (world.digest(), getattr(store_of(world).grid, name)) == (digest, value)
            wander(world, 2, 5.0)
            world.advice()
            world.validate()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((0,), (1,)), "two numbers"),
        (((0,) * 4, (1,) * 4), "two numbers"),
        ((0, 10), "two numbers"),
        (((0, 0), (1, 1, 1)), "axes of lo"),
        (((0, 0), (1, 0)), "lie above"),
        (((0, 0), (1, inf)), "finite"),
        (((0, nan), (1, 1)), "finite"),
        (((0, 0), (1, 1), (True,)), "each of the 2 axes"),
        (((0, 0), (1, 1), "yes"), "True, False"),
        (((1e9, 0), (1e9 + 100, 100)), "Shift the origin"),
    ],
)
def test_an_impossible_grid_is_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        Grid(*arguments)


def test_map_coordinates_and_too_many_cells_are_refused_with_the_remedy():
    with pytest.raises(ConfigError, match="too many cells"):
        Grid((0, 0, 0), (1e6, 1e6, 1e6), cell_size=1e-3)
    with World(Grid((500_000, 5_000_000), (500_200, 5_000_200)), workers=0) as world:
        with pytest.raises(ConfigError, match="Shift the origin"):
            world.spawn(Body, pos=np.array([500_000, 5_000_000]) + world.rng.uniform(0, 200, (20_000, 2)))
        assert world.count(Body) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"wrap": True}, "fixed"), ({"lo": (1, 1)}, "fixed"), ({"cellsize": 3}, "cell_size"), ({"margin": -1}, "margin")],
)
def test_retune_refuses_what_is_fixed_or_unknown(settings, message):
    with flat_world(10) as world, pytest.raises(ConfigError, match=message):
        world.retune(**settings)


class Tree(Archetype, static=True, cell_size=20.0, margin=3.0):
    pos: Vec2


class Bird(Archetype):
    pos: Vec2


def cell_sizes(world):
    return {name: size for name, size in world.step().counters.items() if name.endswith(".cell_size")}


def test_retune_reaches_all_archetypes_or_one_and_a_class_keeps_its_own_cell_size():
    with flat_world(500, cell_size=10) as world:
        world.spawn(Tree, pos=world.rng.uniform(0, SIZE, (500, 2)))
        assert (store_of(world).table.tuning.margin, store_of(world, "Tree").table.tuning.margin) == (0.5, 3.0)
        world.retune(cell_size=5)
        world.spawn(Bird, pos=(1, 1))
        assert cell_sizes(world) == {"Body.cell_size": 5, "Tree.cell_size": 20, "Bird.cell_size": 5}
        world.retune(archetype="Tree", cell_size=50)
        world.retune(archetype=Bird, cell_size=None)
        assert cell_sizes(world) == {"Body.cell_size": 5, "Tree.cell_size": 50, "Bird.cell_size": SIZE}
        world.validate()


@pytest.mark.parametrize("settings", [{"cell_size": 1.0}, {"hysteresis_ratio": 0.3}, TREES])
def test_a_retune_that_runs_out_of_memory_half_way_leaves_every_archetype_as_it_was(monkeypatch, settings):
    with flat_world(2_000, cell_size=10) as world:
        world.spawn(Bird, pos=world.rng.uniform(0, SIZE, (2_000, 2)))
        grid, digest, tune = store_of(world).grid, world.digest(), Store.tune

        def tune_but_not_birds(store, wanted, margin):
            if store.schema.name == "Bird" and wanted != grid:
                raise CapacityError("no room")
            tune(store, wanted, margin)

        monkeypatch.setattr(Store, "tune", tune_but_not_birds)
        with pytest.raises(CapacityError):
            world.retune(**settings)
        world.validate()
        assert (store_of(world).grid, store_of(world, "Bird").grid, world.digest()) == (grid, grid, digest)


def test_cells_divide_a_wrapped_axis_evenly():
    with World(Grid((0, 0, 0), (10, 10, 10), wrap=True, cell_size=3), workers=0) as world:
        world.spawn(SOLID.model.Body, pos=world.rng.uniform(0, 10, (2_000, 3)))
        counters = world.step().counters
    assert (counters["Body.cell_size"], counters["occupied_cells"]) == (pytest.approx(10 / 3), 27)


@system
def uproot(me: Tree):
    me.pos += Vec2(1, 0)


def test_a_static_archetype_is_never_visited_by_the_fence_and_no_system_may_move_it():
    with flat_world(500) as world:
        trees = world.spawn(Tree, pos=world.rng.uniform(0, SIZE, (5_000, 2)))
        changes = store_of(world, "Tree").table.changes
        assert summed(wander(world, 20, 5.0))["migrations"]
        assert store_of(world, "Tree").table.changes == changes
        with pytest.raises(ModelError, match="static"):
            world.submit(uproot)
        world.write(Tree, trees[:1], pos=(-5, -5))
        assert world.within(Tree, (-5, -5), 0).tolist() == trees[:1].tolist()


def per_cell(counters):
    return counters["entities"] / counters["occupied_cells"]


LAYOUTS = {
    "uniform": lambda rng, count: rng.uniform(0, SIZE, (count, 2)),
    "a corner": lambda rng, count: rng.uniform(0, 2, (count, 2)),
    "a line": lambda rng, count: rng.uniform(0, SIZE, (count, 1)) * (1, 0.3),
    "far islands": lambda rng, count: rng.integers(2, size=(count, 2)) * 90 + rng.uniform(0, 3, (count, 2)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("batches", [1, 40])
def test_the_automatic_cell_size_follows_occupied_density(layout, batches):
    with flat_world() as world:
        for batch in np.split(LAYOUTS[layout](world.rng, 8_000), batches):
            world.spawn(Body, pos=batch)
        assert 16 <= per_cell(world.step(1 if batches == 1 else 17).counters) <= 64
        assert world.advice() == []


def test_the_cell_size_follows_a_world_that_contracts_and_expands():
    with flat_world(8_000) as world:
        spread = world.read(Body)["pos"]
        for scale in (0.1, 1.0):
            send(world, spread * scale)
            world.step()
            halt(world)
            assert 16 <= per_cell(world.step(24).counters) <= 64
            world.validate()


def test_a_new_cell_size_that_memory_cannot_hold_fails_the_tick_and_is_still_due_after_a_restore(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise MemoryError

    with flat_world(8_000) as world:
        send(world, world.read(Body)["pos"] * 0.1)
        world.step()
        halt(world)
        before = world.step(7).counters["Body.cell_size"]
        with monkeypatch.context() as patch, pytest.raises(CapacityError):
            patch.setattr(Store, "require_spare_banks", refuse)
            world.step()
        assert world.tick == 8
        world.save(tmp_path / "due.ckpt")
        after = world.step().counters["Body.cell_size"]
    with World.restore(tmp_path / "due.ckpt", workers=0) as world:
        world.submit(move)
        assert world.step().counters["Body.cell_size"] == after < before / 5


def test_the_cell_size_does_not_flap_while_the_density_hovers_at_any_level():
    with flat_world(4_000) as world:
        spread = world.read(Body)["pos"]
        for level in (0.9, 0.8, 0.72, 0.65, 0.58, 0.5):
            sizes = []
            for tick in range(64):
                send(world, spread * level * (1 + 0.08 * math.sin(tick / 6)))
                sizes.append(world.step().counters["Body.cell_size"])
            assert np.count_nonzero(np.diff(sizes)) <= 1


def test_a_heap_that_no_cell_size_can_split_is_not_laid_out_again_and_again():
    with flat_world() as world:
        world.spawn(Body, 3_000, pos=(5, 5))
        changes = store_of(world).table.changes
        world.step(64)
        assert store_of(world).table.changes == changes


def test_a_population_that_systems_multiply_gets_finer_cells_within_a_few_ticks():
    with flat_world(30) as world:
        world.submit(churn)
        world.set(fertility=1.0)
        history = wander(world, 10, 10.0)
    assert history[-1]["entities"] == 30 * 2**10
    assert max(per_cell(counters) for counters in history) < 1_000

"""What contacts cost, and that workers, failures and checkpoints do not change them."""

import os
import signal

import numpy as np
import pytest

from tests.runtime.contacts.models import KINDS, Crate, Dot, Probe, Wall, churn, fail, feel, move
from tests.runtime.contacts.scenes import bodies, grid_for, populate
from tickfence import Archetype, CapacityError, Grid, ModelError, TickError, Vec2, World
from tickfence.runtime.contacts import heaps, kind

COUNTERS = ("bin_changes", "pairs_tested", "contacts")


def busy(new_world, workers=0, **options):
    world, rng = new_world(grid_for((True, True)), workers=workers, **options), np.random.default_rng(3)
    populate(world, rng, 2, 300, lattice=False)
    world.spawn(Probe, **bodies(rng, Probe, 100, 2, lattice=False))
    world.submit(churn, feel, fail)
    return world


def seen(world):
    return world.digest(), [world.contacts(Crate, kind).tolist() for kind in (*KINDS[2], Probe)]


def course(world, ticks):
    return [(world.step().counters["bin_changes"], seen(world)) for _ in range(ticks)]


@pytest.mark.parametrize("largest", [3, 60])
def test_bodies_that_stay_in_their_fat_boxes_change_no_bin(new_world, largest):
    world, rng = new_world(Grid(lo=(0, 0), hi=(100, 100), wrap=True, cell_size=4.0)), np.random.default_rng(1)
    world.retune(margin=0.5)
    half, step = rng.random((5_000, 2)) ** (4 * largest) * largest, rng.uniform(-0.2, 0.2, (5_000, 2))
    ids = world.spawn(Crate, pos=rng.uniform(0, 100, (5_000, 2)), half=half, vel=step)
    world.submit(move)
    assert world.step().counters["bin_changes"] == 5_000
    migrations = 0
    for _ in range(5):
        step = rng.uniform(-0.49, 0.49, (5_000, 2))
        for vel in (step, -step):
            world.write(Crate, ids, vel=vel)
            counters = world.step().counters
            migrations += counters["migrations"]
            assert counters["bin_changes"] == 0
    assert migrations > 50
    world.write(Crate, ids, vel=(0, 0))
    world.write(Crate, ids[half.max(axis=1) < 1][:7], vel=(40, 0))
    assert world.step().counters["bin_changes"] == 7


def pairs_per_body(new_world, count, ratio):
    rng, size = np.random.default_rng(2), 10 * (count * ratio) ** 0.5
    world, side = new_world(Grid(lo=(0, 0), hi=(size, size))), 1 / (1 - rng.random((count, 1)) * (1 - 1 / ratio))
    world.spawn(Crate, pos=rng.uniform(0, size, (count, 2)), half=side.repeat(2, axis=1) / 2, vel=(0.5, 0.5))
    world.submit(move)
    return world.step(2).counters["pairs_tested"] / count


def test_pairs_pairs_per_body_follow_neither_the_count_nor_the_size_ratio(new_world):
    few, many, alike = (pairs_per_body(new_world, *scene) for scene in [(4_000, 1_000), (40_000, 1_000), (40_000, 10)])
    assert 0 < many <= 1.5 * few
    assert many <= 3 * alike


def test_one_fast_tick_leaves_the_tiling_no_slower(new_world):
    world, rng = new_world(Grid(lo=(0, 0), hi=(100, 100), wrap=True, cell_size=10.0)), np.random.default_rng(4)
    ids = world.spawn(Dot, pos=rng.uniform(0, 100, (2_000, 2)))
    world.submit(move)
    tested = []
    for vel in [(0, 0), (100, 0), (0, 0)]:
        world.write(Dot, ids, vel=vel)
        tested.append(world.step().counters["pairs_tested"])
    assert tested[1] > 5 * tested[0] and tested[2] < 1.2 * tested[0]


def test_static_bodies_are_never_tested_against_each_other(new_world):
    world = new_world()
    world.spawn(Wall, 500, pos=(5, 5), half=(1, 1))
    assert [world.step(2).counters[name] for name in COUNTERS] == [0, 0, 0]


def test_a_world_pays_for_contacts_only_once_it_has_a_swept_archetype(new_world, monkeypatch):
    class Plain(Archetype):
        pos: Vec2

    world = new_world(workers=1)
    world.spawn(Plain, 3, pos=(1, 1))
    with monkeypatch.context() as patch:
        for name in ("code_of", "preload", "Heaps"):
            patch.delattr(kind, name)
        report = world.step()
    assert "contacts" not in report.phases
    world.spawn(Dot, 3, pos=(1, 1))
    report = world.step()
    assert report.counters["contacts"] == 3 and 0 < report.phases["contacts"] <= report.fence_ms


def test_contacts_and_their_counters_are_the_same_on_any_number_of_workers(new_world):
    worlds = [busy(new_world, workers) for workers in (0, 1, 3)]
    courses = [(course(world, 10), [world.step().counters[name] for name in COUNTERS]) for world in worlds]
    assert courses[0] == courses[1] == courses[2]


def test_a_tick_that_fails_in_a_system_keeps_the_last_contacts(new_world):
    world, twin = busy(new_world), busy(new_world)
    assert course(world, 3) == course(twin, 3)
    world.set(fails_at=3)
    with pytest.raises(TickError, match="planted"):
        world.step()
    assert seen(world) == seen(twin)
    world.set(fails_at=-1)
    assert course(world, 4) == course(twin, 4)


def test_a_tick_that_fails_after_the_bins_were_edited_undoes_them(new_world, monkeypatch):
    def refuse(*_):
        raise CapacityError("planted")

    world, twin = busy(new_world), busy(new_world)
    for tick in range(6):
        for each in (world, twin):
            each.destroy(each.read(Wall)["id"][:tick])
        with monkeypatch.context() as patch, pytest.raises(CapacityError, match="planted"):
            patch.setattr(kind.Heaps, "seal", refuse)
            world.step()
        world.validate()
        assert seen(world) == seen(twin)
        assert course(world, 1) == course(twin, 1)


@pytest.mark.parametrize("stage", [0, 1])
def test_a_worker_killed_in_the_contacts_phase_changes_nothing(new_world, monkeypatch, stage):
    run, killed = kind.Contacts.prepare, []

    def prepare(contacts, run_stage):
        stages = []

        def run_one(jobs):
            if len(stages) == stage and world.tick == 3 and not killed:
                killed.append(world.worker_pids[0])
                os.kill(killed[0], signal.SIGKILL)
            stages.append(run_stage(jobs))

        run(contacts, run_one)

    monkeypatch.setattr(kind.Contacts, "prepare", prepare)
    world, twin = busy(new_world, workers=2), busy(new_world)
    assert course(world, 7) == course(twin, 7)
    assert killed and killed[0] not in world.worker_pids


def test_a_pile_with_more_contacts_than_fit_fails_the_tick_and_says_why(new_world, monkeypatch):
    monkeypatch.setattr(heaps, "MAX_CONTACTS", 100_000)
    world = new_world()
    ids = world.spawn(Dot, 100_000, pos=(5, 5))
    with pytest.raises(CapacityError, match="spread out"):
        world.step()
    world.destroy(ids[3:])
    assert (world.tick, world.step().counters["contacts"]) == (0, 3)


def test_a_timeout_ends_a_long_search_in_the_calling_process(new_world):
    world = new_world(tick_timeout=0.2)
    pos, vel = np.random.default_rng(7).uniform(0, 100, (2, 400_000, 2))
    world.spawn(Dot, pos=pos, vel=50 - vel)
    world.submit(move)
    with pytest.raises(TickError, match="while finding contacts"):
        world.step()
    assert world.tick == 0


def test_a_restored_world_has_the_last_contacts_and_takes_the_same_course(new_world, tmp_path):
    world = busy(new_world)
    world.step(3)
    world.save(tmp_path / "saved")
    with World.restore(tmp_path / "saved", workers=0) as restored:
        assert seen(restored) == seen(world)
        restored.submit(move, churn, feel, fail)
        assert [state for _, state in course(restored, 3)] == [state for _, state in course(world, 3)]


def test_a_setup_that_steps_and_then_fails_leaves_the_contacts_as_they_were(new_world, write_file):
    model = """
        from tickfence import Archetype, Vec2, World

        class Late(Archetype, swept=True):
            pos: Vec2

        def setup(world: World):
            world.spawn(Late, 5, pos=(1, 1))
            world.step(3)
            raise ValueError("planted")
        """
    world, twin = busy(new_world), busy(new_world)
    assert course(world, 2) == course(twin, 2)
    with pytest.raises(ModelError, match="planted"):
        world.submit(write_file("late.py", model))
    assert seen(world) == seen(twin)
    assert [state for _, state in course(world, 3)] == [state for _, state in course(twin, 3)]

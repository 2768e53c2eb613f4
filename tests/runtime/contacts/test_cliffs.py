"""Arrangements that defeat the bins, and the memory that contacts give back."""

import numpy as np
import pytest

from tests.runtime.contacts.models import Crate, Dot, Wall, churn, move
from tests.runtime.contacts.scenes import WRAPS, Referee, grid_for, populate
from tickfence import Grid
from tickfence.runtime.contacts import motion_tree
from tickfence.runtime.contacts.kind import contacts_of
from tickfence.runtime.world import engine_of


@pytest.fixture
def _always_the_tree(monkeypatch):
    monkeypatch.setattr(motion_tree.MotionTree, "budget", lambda *_: 0)


@pytest.mark.usefixtures("_always_the_tree")
@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize("lattice", [True, False])
def test_the_tree_finds_what_brute_force_does(new_world, wrap, lattice):
    world = new_world(grid_for(wrap))
    populate(world, np.random.default_rng(len(wrap)), len(wrap), 70, lattice)
    if len(wrap) == 2:
        world.submit(churn)
    referee = Referee(world, wrap)
    for _ in range(6):
        referee.step()


@pytest.mark.usefixtures("_always_the_tree")
@pytest.mark.parametrize("speed", [30, 1e6, 1e30, 3e38])
def test_the_tree_finds_a_hit_at_any_speed(new_world, speed):
    world = new_world(grid_for((False, False)))
    world.spawn(Dot, pos=[(0, 0), (0, 5)], vel=(speed, 0))
    world.spawn(Wall, pos=[(20, 1), (20, 9)], half=(0, 1))
    world.submit(move)
    world.step()
    assert world.contacts(Dot, Wall)[["a", "b"]].tolist() == [(1, 3)]


def test_contacts_and_counters_hold_on_any_workers_while_the_bins_and_the_tree_take_turns(new_world):
    courses = []
    for workers in (0, 2):
        world, rng = new_world(grid_for((False, False)), workers=workers), np.random.default_rng(8)
        world.spawn(Crate, pos=rng.integers(500, 560, (700, 2)), half=(0.5, 0.5), vel=rng.integers(-2, 3, (700, 2)))
        world.spawn(Wall, pos=rng.integers(500, 560, (50, 2)), half=(0, 3))
        world.spawn(Dot, 0)
        world.submit(move)
        referee = Referee(world, (False, False))
        courses.append([referee.step().counters["pairs_tested"] for _ in range(8)])
        assert contacts_of(engine_of(world)).heaps.contacts.node_count
    assert courses[0] == courses[1]


def ring(new_world, count, speed):
    world, angle = new_world(Grid(lo=(0, 0), hi=(1_000, 1_000))), np.arange(count) * 2 * np.pi / count
    outwards = np.column_stack([np.cos(angle), np.sin(angle)])
    world.spawn(Crate, pos=500 + 100 * outwards, vel=speed * outwards, half=(100 / count,) * 2)
    world.submit(move)
    ticks = [world.step().counters for _ in range(12)]
    assert not any(tick["contacts"] for tick in ticks)
    return np.array([tick["pairs_tested"] for tick in ticks]), world.advice()


@pytest.mark.parametrize("speed", [30, 100, 5_000])
def test_pairs_of_boxes_that_fly_out_from_a_ring_follow_their_number(new_world, speed):
    (few, _), (many, advice) = (ring(new_world, count, speed) for count in (1_600, 16_000))
    assert many.sum() <= 20 * few.sum() and many.max() <= 150 * 16_000
    assert any("Crate crowd their bins" in sentence for sentence in advice)


@pytest.mark.parametrize(
    ("spread", "speed", "expected"), [(100, 0.01, []), (0, 0, ["piled up"]), (100, 300, ["pass too many others"])]
)
def test_advice_names_what_makes_contacts_slow(new_world, spread, speed, expected):
    world, rng, count = new_world(), np.random.default_rng(9), 4_000 if spread else 1_000
    world.submit(move)
    ids = world.spawn(Dot, count)
    for _ in range(3):
        world.write(Dot, ids, pos=rng.uniform(0, spread, (count, 2)), vel=rng.uniform(-speed, speed, (count, 2)))
        world.step()
    sentences = [sentence for sentence in world.advice() if "swept bodies of" in sentence]
    assert len(sentences) == len(expected) and all(map(str.__contains__, sentences, expected))


def test_contacts_give_memory_back_after_a_mass_death_but_not_in_a_lull(new_world):
    world, rng = new_world(grid_for((False, False), cell_size=64)), np.random.default_rng(10)
    world.spawn(Dot, 3, pos=(1, 1))
    world.spawn(Wall, 0)
    world.submit(move)
    kind = contacts_of(engine_of(world))

    def held():
        logs = [*(kind.heaps.contacts.heaps[side].touches for side in (0, 1)), *(b.tiling.changes for b in kind.swept)]
        return sum(log.capacity * log.stride for log in logs)

    for _ in range(2):
        ids = world.spawn(Crate, pos=rng.uniform(0, 40, (20_000, 2)), half=(0.2, 0.2))
        peak_bytes = world.step(2).counters["shared_bytes"]
        peak = held()
        world.destroy(ids)
        world.step(50)
        assert held() >= peak
        assert world.step(60).counters["shared_bytes"] < peak_bytes - 0.9 * peak
        assert held() < peak / 50
        world.validate()
        assert world.contacts(Dot, Dot)[["a", "b", "began"]].tolist() == [(1, 2, False), (1, 3, False), (2, 3, False)]

"""Which pairs touch, when, and in what order."""

import numpy as np
import pytest

from tests.runtime.contacts.models import KINDS, MOVES, Crate, Dot, Wall, churn, move
from tests.runtime.contacts.scenes import LO, SIDE, WRAPS, Referee, bodies, grid_for, populate
from tickfence import Grid, TickError


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize("lattice", [True, False])
@pytest.mark.parametrize(("cell_size", "margin"), [(None, None), (1.0, 0.0), (7.0, 3.0), (500.0, None)])
def test_contacts_equal_all_pairs_in_pairs_times_and_order(new_world, wrap, lattice, cell_size, margin):
    world = new_world(grid_for(wrap, cell_size=cell_size))
    world.retune(margin=margin)
    populate(world, np.random.default_rng([len(wrap), int(cell_size or 0)]), len(wrap), 70, lattice)
    referee = Referee(world, wrap)
    for _ in range(4):
        referee.step()


@pytest.mark.parametrize("wrap", WRAPS[:2])
def test_contacts_follow_births_deaths_growth_and_edits_from_python(new_world, wrap):
    world, rng = new_world(grid_for(wrap)), np.random.default_rng(5)
    populate(world, rng, 2, 60, lattice=True)
    world.submit(churn)
    referee = Referee(world, wrap)
    for tick in range(36):
        kind = KINDS[2][tick % 3]
        some = rng.permutation(world.read(kind)["id"])[:12]
        match tick // 3 % 4:
            case 0:
                world.destroy(some)
                world.spawn(kind, **bodies(rng, kind, 12, 2, lattice=True))
            case 1:
                world.write(kind, some, **bodies(rng, kind, len(some), 2, lattice=True))
            case 2:
                world.retune(archetype=kind, **rng.choice([{"cell_size": 3.0 + tick}, {"margin": tick / 9}]))
        referee.step()


def test_many_small_bodies_in_many_clusters_equal_all_pairs(new_world):
    world, rng = new_world(grid_for((False, False))), np.random.default_rng(6)
    scale = rng.choice([0.05, 0.3, 3], (1_200, 1), p=[0.8, 0.18, 0.02])
    half, vel = rng.random((1_200, 2)) * scale, rng.normal(size=(1_200, 2)) * rng.permutation(scale) * 2
    world.spawn(Crate, pos=rng.uniform(LO, LO + SIDE, (1_200, 2)), half=half, vel=vel)
    world.submit(move)
    referee = Referee(world, (False, False))
    for _ in range(6):
        referee.step()


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("lengths", [1_000, 1e6, 1e30])
def test_a_bullet_that_moves_far_more_than_its_length_hits_a_wall_of_no_thickness(new_world, dims, lengths):
    _, crate, wall = KINDS[dims]
    world, along = new_world(grid_for((False,) * dims, cell_size=1.0)), np.eye(dims)[0]
    [bullet] = world.spawn(crate, pos=along, half=(1 / 64,) * dims, vel=along * lengths / 32)
    [target] = world.spawn(wall, pos=along * 20, half=1 - along)
    world.submit(MOVES[dims])
    world.step()
    [(a, b, time, began)] = world.contacts(crate, wall).tolist()
    assert (a, b, began) == (bullet, target, True)
    assert time == pytest.approx((19 - 1 / 64) / (lengths / 32))


def test_crossing_paths_are_no_contact_unless_the_bodies_meet(new_world):
    world = new_world()
    world.spawn(Dot, pos=[(0, 50), (50, 0), (25, 0)], vel=[(100, 0), (0, 100), (0, 100)])
    world.submit(move)
    world.step()
    assert world.contacts(Dot, Dot).tolist() == [(1, 2, 0.5, True)]


def test_a_body_that_laps_a_torus_hits_on_a_later_lap(new_world):
    world = new_world(grid_for((True, True)))
    world.spawn(Dot, pos=(0, 0), vel=(SIDE * 1024, 32))
    world.spawn(Wall, pos=(32, 17), half=(0, 1))
    world.submit(move)
    world.step()
    assert world.contacts(Dot, Wall)["time"].tolist() == [512.5 / 1024]


def test_crossing_the_seam_sweeps_the_short_way_and_not_the_world(new_world):
    world = new_world(grid_for((True, True)))
    world.spawn(Dot, pos=(LO + SIDE - 1, 0), vel=(4, 0))
    near, _ = world.spawn(Wall, pos=[(LO + 1, 0), (LO + SIDE / 2, 0)], half=(0, 1))
    world.submit(move)
    world.step()
    assert world.contacts(Dot, Wall).tolist() == [(1, near, 0.5, True)]


def test_a_body_that_laps_a_torus_beyond_counting_fails_the_tick(new_world):
    world = new_world(grid_for((True, True)))
    world.spawn(Dot, pos=[(0, 0), (0, 8)], vel=[(2.0**40, 2.0**40), (0, 0)])
    world.submit(move)
    before = world.digest()
    with pytest.raises(TickError, match=r"Dot 1 or Dot 2 went round the world .* Limit its speed"):
        world.step()
    assert (world.digest(), world.tick) == (before, 0)


def test_spawn_and_write_place_a_body_without_sweeping_it(new_world):
    world = new_world()
    ids = world.spawn(Dot, pos=(10, 50))
    world.spawn(Wall, pos=(50, 50), half=(0, 50))
    world.step()
    world.write(Dot, ids, pos=(90, 50))
    assert world.step().counters["contacts"] == 0
    world.write(Dot, ids, pos=(50, 50))
    assert len(world.contacts(Dot, Wall)) == 0
    assert [world.step() and world.contacts(Dot, Wall).tolist() for _ in range(2)] == [
        [(1, 2, 0.0, True)],
        [(1, 2, 0.0, False)],
    ]


def test_a_pile_of_coincident_bodies_lists_every_pair_once(new_world):
    world = new_world()
    world.spawn(Dot, 300, pos=(5, 5))
    world.step(2)
    found = world.contacts(Dot, Dot)
    assert np.array_equal([found["a"] - 1, found["b"] - 1], np.triu_indices(300, 1))
    assert not found["began"].any()


def test_extreme_positions_and_sizes_touch_what_they_should(new_world):
    world = new_world(Grid(lo=(0, 0), hi=(100, 100), cell_size=1.0))
    world.spawn(Crate, pos=[(-3e38, 0), (50, 1e30), (50, 50)], half=[(1, 1), (1, 1), (3e38, 1)])
    world.write(Crate, [1], vel=(3.4e38, 0))
    world.spawn(Dot, pos=[(50, 1e30), (-1e20, 50), (50, 0), (50, 40)])
    world.submit(move)
    world.step()
    assert world.contacts(Crate, Dot)[["a", "b"]].tolist() == [(2, 4), (3, 5), (1, 6)]

"""The examples that take turns, against closed forms and plain Python."""

import math
from itertools import permutations

import numpy as np
import pytest
from scipy import ndimage, special

from tests.support.example_worlds import example


def test_metropolis_reaches_onsager_s_energy():
    with example("ising") as world:
        world.step(600)
        energy = world.history()["Measures.energy"][199::20].mean()
    twice, tanh = 2 / 2.0, math.tanh(2 / 2.0)
    modulus = 2 * tanh / math.cosh(twice)
    assert energy == pytest.approx(
        -(1 + 2 / math.pi * (2 * tanh**2 - 1) * special.ellipk(modulus**2)) / tanh, abs=0.005
    )


def test_the_bank_lends_up_to_its_reserve_and_never_past_it():
    with example("bank", traders=1_000, size=22) as world:
        world.step(300)
        books, balances = world.history(), world.read("Trader")["balance"]
    assert (2 * books["Books.loans"] <= books["Books.deposits"]).all() and books["Books.refused"][-50:].sum() > 0
    assert books["Books.loans"][-1] == -balances[balances < 0].sum() > 0.49 * books["Books.deposits"][-1]
    assert books["Books.deposits"][-1] == balances[balances > 0].sum()


def test_an_avalanche_ends_where_toppling_all_at_once_does():
    """The sandpile is abelian, so the order of topplings does not matter."""
    grains, topplings = np.random.default_rng(1).integers(9, size=(40, 40)), 0
    with example("sandpile", size=40) as world:
        world.destroy(world.read("Hand")["id"])
        world.fill("Pile", grains=grains, topples_at=np.where(grains >= 4, 0, np.inf))
        ours, ended = world.step().totals["Avalanches.topplings"], world.read("Pile")["grains"]
    while (falling := (grains >= 4).astype(int)).any():
        grains = grains + ndimage.convolve(falling, [[0, 1, 0], [1, -4, 1], [0, 1, 0]], mode="constant")
        topplings += falling.sum()
    assert ours == topplings and np.array_equal(ended, grains)


def test_a_grain_causes_as_many_topplings_as_dhar_s_theorem_says():
    """Their mean is that of the inverse Laplacian's row sums."""
    size, waves = 128, np.arange(1, 129, 2) * np.pi / 129
    weights = 2 / 129 / np.tan(waves / 2) ** 2
    expected = (np.outer(weights, weights) / (4 - 2 * np.cos(waves)[:, None] - 2 * np.cos(waves))).sum() / size**2
    with example("sandpile") as world:
        world.step(800)
        assert world.read("Pile")["grains"].max() == 3
        assert world.history()["Avalanches.topplings"][200:].mean() / 100 == pytest.approx(expected, rel=0.01)


def test_the_mean_wait_is_erlang_s():
    clerks, load = 3, 2.4
    busy = load**clerks / math.factorial(clerks) / (1 - load / clerks)
    expected = busy / (busy + sum(load**n / math.factorial(n) for n in range(clerks))) / (clerks - load)
    with example("queueing") as world:
        world.step(1_000)
        world.validate()
        totals = world.history()
    assert totals["Service.waiting"].sum() / totals["Service.served"].sum() == pytest.approx(expected, rel=0.02)


def test_a_long_line_is_not_listed_anew_in_every_tick():
    with example("queueing", arrival_rate=30.0, minutes_a_tick=100.0) as world:
        world.step(5)
        assert sum(world.step().counters["link_rebuilds"] for _ in range(20)) < 4 and world.count("Waits") > 50_000


def test_schelling_keeps_one_to_a_home_and_the_content_stay():
    with example("comparison/schelling", residents=1_000, size=40, radius=1, needed=3) as world:
        world.step(300)
        residents, homes, unhappy = (
            world.read("Resident"),
            world.read("Home")["group"],
            world.history()["Census.unhappy"],
        )
    at = tuple(residents["pos"].astype(int).T)
    assert np.array_equal(homes[at], residents["group"]) and np.count_nonzero(homes) == 1_000
    assert unhappy[0] > 300 and unhappy[-1] == 0
    for group in (1, 2):
        assert (
            ndimage.convolve((homes == group).astype(int), np.ones((3, 3), int), mode="constant")[homes == group].min()
            > 3
        )


def test_a_flock_s_tick_is_that_of_one_order_of_its_birds():
    pos, vel = np.array([(1.0, 1.0), (149.5, 1.5), (1.5, 1.25)]), np.array([(1.0, 0.0), (0.0, 1.0), (-0.6, 0.8)])
    with example("comparison/flocking", birds=0) as world:
        world.spawn("Bird", pos=pos, vel=vel)
        world.step()
        ours = world.read("Bird")["pos"]

    def flown(order, pos, vel):
        for me in order:
            offsets = np.delete(pos - pos[me] + 75, me, axis=0) % 150 - 75
            steer = 0.03 * offsets.sum(axis=0) + 0.05 * np.delete(vel, me, axis=0).sum(axis=0)
            vel[me] += (steer - 0.015 * offsets[np.linalg.norm(offsets, axis=1) < 1].sum(axis=0)) / 2
            vel[me] /= np.linalg.norm(vel[me])
            pos[me] = (pos[me] + vel[me]) % 150
        return pos

    assert (
        sum(np.allclose(ours, flown(o, pos.copy(), vel.copy()), atol=3e-5, rtol=0) for o in permutations(range(3))) == 1
    )


def test_one_sheep_feeds_one_wolf():
    params = {"sheep": 0, "wolves": 0, "size": 1, "sheep_births": 0, "wolf_births": 0}
    with example("comparison/wolf_sheep", **params) as world:
        world.spawn("Sheep", pos=[(0.5, 0.5)] * 2, energy=9)
        world.spawn("Wolf", pos=[(0.5, 0.5)] * 5, energy=0.5)
        world.step()
        assert world.count("Sheep") == 0 and world.read("Wolf")["energy"].tolist() == [12.5, 12.5]

"""The examples that the benchmarks time compute what their descriptions say."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.conftest import ROOT
from tickfence import World

EXAMPLES = ROOT / "examples"


def test_a_flock_tick_equals_brute_force():
    with World.load(EXAMPLES / "flock.py", params={"count": 900, "size": 30}, workers=2) as world:
        before = world.read("Boid")
        world.step()
        after = world.read("Boid")
    pos, vel = before["pos"].astype(float), before["vel"].astype(float)
    toward = (pos[None] - pos[:, None] + 15) % 30 - 15
    distance = np.linalg.norm(toward, axis=2)
    near = (distance <= 1.8) & ~np.eye(900, dtype=bool)
    pull, push = (toward * near[..., None]).sum(axis=1), -(toward * (distance < 0.7)[..., None]).sum(axis=1)
    steered = vel + (0.03 * pull + 0.05 * near @ vel) / np.maximum(near.sum(axis=1), 1)[:, None] + 0.05 * push
    expected = np.where(near.any(axis=1)[:, None], steered / np.linalg.norm(steered, axis=1)[:, None], vel)
    np.testing.assert_allclose(after["vel"], expected, atol=1e-4)
    np.testing.assert_allclose((after["pos"] - pos + 15) % 30 - 15, 0.1 * expected, atol=1e-4)


@pytest.mark.parametrize(("before", "after"), [(0.5, 0.6), (1.5, 1.4), (2.5, 2.5)])
def test_two_circles_part_or_meet_as_the_benchmark_defines(before, after):
    with World.load(EXAMPLES / "circles.py", params={"count": 0}, workers=0) as world:
        world.spawn("Body", pos=[(5, 5, 5), (5 + before, 5, 5)])
        world.step()
        assert np.ptp(world.read("Body")["pos"][:, 0]) == pytest.approx(after, abs=1e-5)


def test_a_small_planet_sees_what_brute_force_sees_on_any_number_of_workers():
    params, digests = {"players": 400, "creatures": 8_000, "townspeople": 1_500, "structures": 4_000, "scent": 90}, []
    for workers in (0, 2):
        with World.load(EXAMPLES / "planet.py", params=params, workers=workers) as world:
            world.step(20)
            before = {name: world.read(name) for name in ("Player", "Creature", "Townsperson", "Structure")}
            totals = world.step().totals
            digests.append(world.digest())
            seen, targets = world.read("Player")["seen"], world.read("Creature")["target"]
    players, everyone = before["Player"], np.vstack([fields["pos"] for fields in before.values()])
    expected = (((everyone - players["pos"][:, None]) ** 2).sum(axis=2) <= np.float32(192**2)).sum(axis=1)
    assert seen.tolist() == expected.tolist()
    assert totals["Sightings.hits"] == expected.sum()
    searching = (before["Creature"]["id"] + 20) % 16 == 0
    distance = np.linalg.norm(players["pos"] - before["Creature"]["pos"][searching, None], axis=2)
    nearest = np.where(distance.min(axis=1) <= 90, players["id"][distance.argmin(axis=1)], 0)
    assert targets[searching].tolist() == nearest.tolist()
    assert nearest.any()
    assert digests[0] == digests[1]


def _lennard_jones(pos, side):
    """Each atom's force, and the pair energy, by brute force in float64."""
    apart = (pos[:, None].astype(float) - pos[None] + side / 2) % side - side / 2
    r2 = (apart**2).sum(axis=2)
    over_r6 = np.where((r2 > 0) & (r2 <= 2.5**2), np.maximum(r2, 1e-9) ** -3, 0)
    force = (apart * (24 * (2 * over_r6**2 - over_r6) / np.maximum(r2, 1e-9))[..., None]).sum(axis=1)
    return force, (4 * (over_r6**2 - over_r6)).sum() / 2


def test_the_melt_starts_at_the_published_energy_and_follows_brute_force():
    with World.load(EXAMPLES / "melt.py", params={"cells": 5}, workers=2) as world:
        world.step(100)
        before = world.read("Atom")
        totals = world.step().totals
        after, history = world.read("Atom"), world.history()
    force, pair = _lennard_jones(before["pos"], side=5 * (4 / 0.8442) ** (1 / 3))
    assert history["Energy.pair"][0] / 500 == pytest.approx(
        -6.773368, abs=1e-5
    )  # as in the log of LAMMPS's bench/in.lj
    assert totals["Energy.pair"] == pytest.approx(pair, rel=1e-5)
    np.testing.assert_allclose(after["vel"] - before["vel"], force * 0.005, atol=2e-4)
    assert np.ptp(history["Energy.pair"]) / 500 > 1
    assert np.ptp(history["Energy.pair"] + history["Energy.kinetic"]) / 500 < 0.03  # the cut-off is not smooth


def test_one_who_is_alone_walks_out_at_full_speed_and_a_follower_keeps_the_time_gap():
    with World.load(EXAMPLES / "evacuation.py", params={"count": 0}, workers=0) as world:
        world.spawn("Person", pos=[(10, 0), (9, 0)])
        world.step()
        assert world.read("Person")["pace"] == pytest.approx([1.2, 1 - 0.4])
        world.step(10_000)
        inside = world.history()["Census.inside"]
    assert np.count_nonzero(inside == 2) == pytest.approx((26.5 - 10) / 1.2 / 0.05, abs=1)
    assert inside[-2:].tolist() == [1, 0]


def test_a_crowd_leaves_by_the_doors_and_nobody_walks_through_another():
    with World.load(EXAMPLES / "evacuation.py", params={"count": 300, "side": 12, "door": 1.5}, workers=2) as world:
        while world.count("Person"):
            pos = world.read("Person")["pos"]
            assert pdist(pos).min(initial=1) > 0.35
            assert (np.abs(pos).min(axis=1)[np.abs(pos).max(axis=1) > 6] < 0.75).all()
            assert world.tick < 4_000
            world.step(10)
        assert world.tick > 300 / 4 / 1.5 / 2.5 / 0.05  # no door passes 2.5 people a second for each metre

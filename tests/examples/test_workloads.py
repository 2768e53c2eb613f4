"""The examples that the benchmarks time compute what their descriptions say."""

import numpy as np
import pytest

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

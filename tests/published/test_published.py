"""Five models, written from their published descriptions, give the results that are known of them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, stats

from tickfence import World


def load(name, seed=1, **params):
    return World.load(Path(__file__).with_name(f"{name}.py"), params=params, seed=seed, workers=0)


@pytest.mark.parametrize("legitimacy", [0.5, 0.82, 0.9])
def test_with_no_cops_all_rebel_whose_grievance_passes_the_threshold(legitimacy):
    with load("civil_violence", cops=0, legitimacy=legitimacy) as world:
        world.step(2)
        citizens = world.read("Citizen")
    assert (citizens["is_active"] == (citizens["hardship"] * (1 - legitimacy) > 0.1)).all()


def test_with_cops_long_calms_are_punctuated_by_outbursts():
    with load("civil_violence") as world:
        world.step(600)
        active = world.history()["Census.active"][50:]
        places = np.vstack([world.read(name)["pos"] for name in ("Citizen", "Cop")])
    assert len(np.unique(places, axis=0)) == len(places)
    assert np.median(active) < 20 and active.max() > 200
    assert ndimage.label(active > 50)[1] >= 10


def test_termites_gather_the_chips_into_few_piles_and_lose_none():
    def survey(world):
        chips = world.read("Ground")["has_chip"]
        return chips.sum() + world.read("Termite")["is_laden"].sum(), ndimage.label(chips, np.ones((3, 3)))[1]

    with load("termites") as world:
        chips, piles = survey(world)
        world.step(20_000)
        assert survey(world)[0] == chips and survey(world)[1] < piles / 5


@pytest.mark.parametrize(("threshold", "parties"), [(0.5, 1), (0.35, 1), (0.2, 2), (0.15, 3)])
def test_the_number_of_parties_is_the_whole_part_of_one_over_twice_the_threshold(threshold, parties):
    with load("opinions", threshold=threshold) as world:
        before = world.read("Person")["opinion"]
        world.step(200)
        after = np.sort(world.read("Person")["opinion"])
    groups = np.split(after, np.flatnonzero(np.diff(after) > 0.01) + 1)
    assert sum(len(group) > 100 for group in groups) == parties
    assert after.mean() == pytest.approx(before.mean())


@pytest.mark.parametrize("seed", range(3))
def test_two_shops_end_side_by_side_in_the_middle(seed):
    with load("shops", seed) as world:
        world.step(150)
        assert world.read("Shop")["x"].tolist() == [50, 50]


def test_degrees_follow_the_power_law():
    """Dorogovtsev, Mendes and Samukhin (2000) give the share with a degree of `k` or more as `6 / (k * (k + 1))`."""
    with load("attachment") as world:
        world.step(14)
        nodes, edges = world.read("Node"), world.read("Edge")
    assert (np.bincount([*edges["source"], *edges["target"]])[nodes["id"]] == nodes["degree"]).all()
    starts = np.array([2, 3, 4, 5, 7, 10, 15, 25, 50, 1e9])
    expected = -np.diff(6 / (starts * (starts + 1))) * len(nodes["id"])
    assert stats.chisquare(np.histogram(nodes["degree"], starts)[0], expected).pvalue > 0.001

"""Examples show what they are about."""

import numpy as np
import pytest

from tests.conftest import ROOT
from tests.runtime.conftest import eventually
from tickfence import World

pytestmark = pytest.mark.long


def load(name, ticks, **params):
    world = World.load(ROOT / "examples" / f"{name}.py", workers=0, params=params)
    world.step(ticks)
    return world


def shares(page, colours, tolerance):
    """Of the picture, how much is nearest to each colour, and within a tolerance of it."""
    pixels = eventually(lambda: len(found := (drawn := page.pixels()[::2, ::2])[drawn[..., 0] >= 0]) and [found])[0]
    distances = np.abs(pixels[:, None] - np.array(list(colours))).max(axis=2)
    return np.bincount(distances.argmin(axis=1), distances.min(axis=1) <= tolerance, len(colours)) / len(pixels)


def test_the_ants_leave_their_scent_in_sight(page):
    with load("ants", 100) as world:
        page.open(world.view())
        page.middle(page.ramp("Patch")[0])
        with_ants = page.pixels()[..., 1]
        page.find(page.layer("Ant", "input")).click()
        scent = eventually(lambda: ((green := page.pixels()[..., 1]) != with_ants).any() and [green])[0]
        is_trail = scent > 60
        assert is_trail.mean() > 0.02
        assert np.corrcoef(scent[is_trail], with_ants[is_trail])[0, 1] > 0.8


def test_grazed_and_ripe_grass_differ_after_a_long_run(page):
    with load("wolf_sheep", 3000) as world:
        page.open(world.view())
        seen = shares(page, page.ramp("Grass"), 2)
        assert min(seen[: len(seen) // 3].sum(), seen[-len(seen) // 3 :].sum()) > 0.05


def test_the_links_of_a_contagion_do_not_drown_its_states(page):
    with load("contagion", 25, people=3000) as world:
        page.open(world.view())
        (links,) = page.swatches("Knows").values()
        *states, lines = shares(page, [*page.swatches("Person").values(), links], 40)
        assert min(states) > 0
        assert sum(states) > 3 * lines

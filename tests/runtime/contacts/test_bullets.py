"""The example, and the code on the page of the manual."""

import re

import numpy as np

from tests.support.example_worlds import ROOT, example, outcome

SMALL = {"count": 3_000, "size": 400.0, "ships": 8, "walls": 20, "speed": 25.0}


def test_no_bullet_leaves_the_arena_or_changes_its_speed():
    with example("bullets", **SMALL) as world:
        for _ in range(300):
            world.step()
            bullets = world.read("Bullet")
            last_known = bullets["pos"] - bullets["vel"] * bullets["flew"][:, None]
            assert last_known.min() > 0 and last_known.max() < SMALL["size"]
        history = world.history()
        assert np.allclose(np.hypot(*bullets["vel"].T), 25)
        assert world.read("Ship")["hits"].sum() == history["Bounces.off_ships"].sum() > 1_000
        assert history["Bounces.off_walls"].sum() > 10_000


def test_the_bullets_end_alike_on_any_number_of_workers():
    outcomes = []
    for workers in (0, 2):
        with example("bullets", workers=workers, **SMALL) as world:
            world.step(40)
            outcomes.append(outcome(world))
    assert outcomes[0] == outcomes[1]


def test_the_manual_prints_what_it_says(write_file, run_python):
    code, printed = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / "contacts.md").read_text(), re.DOTALL)[:2]
    result = run_python(write_file("page.py", code))
    assert (result.stdout, result.stderr) == (printed, "")

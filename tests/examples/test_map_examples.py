"""The examples on maps."""

import os
import signal

import numpy as np
import pytest
import shapely

from tests.support.example_worlds import ROOT, example, outcome
from tickfence import World


def test_nobody_crosses_a_wall_and_the_floor_empties():
    with example("floor_plan", count=300) as world:
        walls, before = shapely.union_all(world.read("Wall")["geometry"]), world.read("Person")
        shapely.prepare(walls)
        while world.count("Person"):
            world.step()
            after = world.read("Person")
            steps = np.stack([before["pos"][np.isin(before["id"], after["id"])], after["pos"]], axis=1)
            assert not shapely.intersects(walls, shapely.linestrings(steps)).any()
            assert world.tick < 2_000
            before = after


def test_each_district_counts_those_whom_shapely_finds_in_it():
    with example("districts", first_cases=100, commute=0.0) as world:
        world.step(30)
        districts, people = world.read("District"), world.read("Person")
    inside = shapely.intersects_xy(districts["geometry"][:, None], *people["pos"].T)
    assert districts["present"].tolist() == inside.sum(axis=1).tolist()
    has_caught = people["caught_in"] != ""
    assert has_caught.sum() > 30
    assert (people["caught_in"] == districts["name"][inside.argmax(axis=0)])[has_caught].all()


@pytest.mark.parametrize("name", ["districts", "floor_plan", "traffic"])
def test_a_map_survives_a_kill_a_rewind_and_a_checkpoint(name, tmp_path):
    with example(name) as calm, example(name, workers=2) as world:
        calm.step(40)
        world.step(20)
        snapshot = world.snapshot()
        world.save(tmp_path / "map.ckpt")
        for _ in range(2):
            os.kill(world.worker_pids[0], signal.SIGKILL)
            world.step(20)
            assert outcome(world) == outcome(calm)
            world.rewind(snapshot)
        with World.restore(tmp_path / "map.ckpt", workers=0) as restored:
            restored.submit(ROOT / "examples" / f"{name}.py")
            restored.step(20)
            assert outcome(restored) == outcome(calm)

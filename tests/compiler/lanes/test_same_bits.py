import os

import numpy as np
import pytest

from tests.compiler.lanes.bodies import Generator
from tickfence import Grid, World
from tickfence.runtime.world import engine_of

SEEDS = range(*map(int, os.environ.get("TICKFENCE_LANE_SEEDS", "0:6").split(":")))
ODD = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e30, -1e-30]


def with_oddities(rng, values):
    values = values.copy()
    values[rng.random(values.shape) < 0.03] = rng.choice(ODD)
    values.flat[: len(ODD)] = ODD
    return values


def populate(world, seed, dims, boxes):
    """A crowd, a clump on the seam and loners with no neighbour, in clusters with holes."""
    rng, size = np.random.default_rng(seed), 30 if dims == 2 else 12
    crowd = rng.uniform(0, size / 2, (500, dims))
    pos = np.vstack([crowd, rng.normal(0, 0.6, (120, dims)), rng.uniform(0, size, (25, dims)), crowd[:5]])
    count = len(pos)

    def common(count):
        reals = {name: with_oddities(rng, rng.normal(size=count)) for name in ("real", "single")}
        return {**reals, "whole": rng.integers(-50, 50, count), "flag": rng.random(count) < 0.5}

    ids = world.spawn(
        "Body",
        pos=pos,
        vel=with_oddities(rng, rng.normal(size=(count, dims))),
        radius=rng.choice(
            [0.0, -1.0, np.nan, np.inf, 0.5, 1.0, 2.0], count, p=[0.03, 0.02, 0.02, 0.005, 0.325, 0.3, 0.3]
        ),
        small=rng.integers(0, 256, count),
        medium=rng.integers(-9, 9, count),
        **common(count),
    )
    half = {"half": rng.uniform(0, 0.8, (200, dims))} if boxes else {}
    world.spawn("Post", pos=rng.uniform(0, size, (200, dims)), **half, **common(200))
    world.destroy(rng.choice(ids, 150, replace=False))


def run(path, seed, dims, wrap, boxes):
    size = 30 if dims == 2 else 12
    with World(Grid((0,) * dims, (size,) * dims, wrap), workers=0, seed=seed) as world:
        world.submit(path)
        populate(world, seed, dims, boxes)
        states = []
        for _ in range(3):
            totals = world.step().totals
            totals = {name: np.array([value]) for name, value in totals.items()}
            states.append({**world.read("Body"), **totals, "the digest": np.array(world.digest())})
        return states, engine_of(world).pool.worker_states[0].lane_runs


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_systems_give_the_same_bits_in_lanes_and_on_the_mask_walk(seed, tmp_path, monkeypatch):
    dims, wrap, boxes, width = 2 + seed % 2, seed % 3 != 2, seed % 5 == 3, (8, 8, 16, 4)[seed % 4]
    path = tmp_path / "generated.py"
    path.write_text(Generator(seed, dims).module(boxes))
    monkeypatch.setenv("TICKFENCE_LANES", "0")
    walked, none = run(path, seed, dims, wrap, boxes)
    monkeypatch.setenv("TICKFENCE_LANES", str(width))
    in_lanes, many = run(path, seed, dims, wrap, boxes)
    assert none == 0
    assert many > 50
    for tick, (expected, found) in enumerate(zip(walked, in_lanes, strict=True)):
        for name in expected:
            assert found[name].tobytes() == expected[name].tobytes(), f"{name} differs in tick {tick}"

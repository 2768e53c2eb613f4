import math

import numpy as np
import pytest

from tickfence import Archetype, Grid, World, f32, system


class Sample(Archetype):
    x: float
    single: f32
    sin: float
    cos: float
    exp: float
    log: float
    sin_single: f32
    cos_single: f32
    exp_single: f32
    log_single: f32


@system
def evaluate(me: Sample):
    me.sin, me.cos, me.exp, me.log = math.sin(me.x), math.cos(me.x), math.exp(me.x), math.log(me.x)
    me.sin_single, me.cos_single = math.sin(me.single), math.cos(me.single)
    me.exp_single, me.log_single = math.exp(me.single), math.log(me.single)


@pytest.fixture(scope="module")
def results():
    rng = np.random.default_rng(0)
    special = [0.0, 1.0, math.pi / 2, np.inf, -np.inf, np.nan, 1e-40, 1e30, 709.9, -745.0, 88.9, 255.99, 256.01]
    spread = rng.normal(size=20_000) * 10 ** rng.uniform(-6, 7, 20_000)
    x = np.concatenate([special, rng.uniform(-10, 10, 20_000), spread, np.arange(1, 160) * math.pi / 2])
    with World(Grid((0, 0), (1, 1)), workers=0) as world:
        world.spawn(Sample, x=x, single=x)
        world.submit(evaluate)
        world.step()
        return world.read(Sample)


@pytest.mark.parametrize("name", ["sin", "cos", "exp", "log"])
@pytest.mark.parametrize("suffix", ["", "_single"])
def test_our_maths_is_within_three_units_in_the_last_place(results, name, suffix):
    found, given = results[name + suffix], results["single" if suffix else "x"]
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(given.astype(np.longdouble))
        rounded = exact.astype(found.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    assert (abs(found[finite] - exact[finite]) / np.spacing(abs(rounded[finite]))).max() <= 3


def test_the_values_that_people_know_by_heart_are_exact(results):
    for suffix in ("", "_single"):
        at = {name: results[name + suffix] for name in ("sin", "cos", "exp", "log")}
        assert [at["sin"][0], at["cos"][0], at["exp"][0], at["log"][1], at["sin"][2]] == [0, 1, 1, 0, 1]

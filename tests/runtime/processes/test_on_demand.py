"""The default pool, which runs a stage in the coordinator unless sharing it pays. Its thresholds are set, not timed."""

import os
import signal

import psutil
import pytest

from tests.conftest import ROOT
from tests.runtime.conftest import eventually
from tickfence import World
from tickfence.runtime.processes import on_demand
from tickfence.runtime.world import engine_of
from tickfence.shm_layout import linux

TOWN = ROOT / "examples" / "schelling.py"
FLOCK = ROOT / "examples" / "flock.py"
SIZES = {TOWN: {"size": 100}, FLOCK: {"count": 10_000, "size": 100.0}}
NEVER = 10**15


@pytest.fixture
def tuned(monkeypatch):
    def tune(waking_ns, slice_ns):
        monkeypatch.setattr(linux, "usable_cores", lambda: 3)
        for name, value in {"WAKING_NS": waking_ns, "SLICE_NS": slice_ns, "LEAST_AGE_S": 0}.items():
            monkeypatch.setattr(on_demand, name, value)

    return tune


def _children():
    return {child.pid for child in psutil.Process().children()}


def _digest_alone(model, ticks):
    with World.load(model, params=SIZES[model], workers=0) as world:
        world.step(ticks)
        return world.digest()


def _step_until_workers_help(world):
    """The coordinator works in the first worker's state."""
    others = engine_of(world).pool.worker_states[1:]
    before = sum(state.worked_ns for state in others)
    eventually(lambda: world.step() and sum(state.worked_ns for state in others) > before)


def test_light_work_starts_no_process_until_someone_asks_for_the_workers(tuned):
    tuned(NEVER, NEVER)
    before = _children()
    with World.load(TOWN, params=SIZES[TOWN]) as world:
        world.step(10)
        assert _children() == before
        assert len(world.worker_pids) == 3 and _children() - before == set(world.worker_pids)
        _step_until_workers_help(world)
        assert world.digest() == _digest_alone(TOWN, world.tick)


@pytest.mark.parametrize("model", SIZES)
@pytest.mark.parametrize(("waking_ns", "slice_ns"), [(-1, NEVER), (NEVER, 1)], ids=["whole stages", "half way"])
def test_workers_that_take_over_give_the_same_bits(tuned, model, waking_ns, slice_ns):
    tuned(waking_ns, slice_ns)
    with World.load(model, params=SIZES[model]) as world:
        _step_until_workers_help(world)
        world.submit(model)
        _step_until_workers_help(world)
        world.step(10)
        assert world.digest() == _digest_alone(model, world.tick)


@pytest.mark.parametrize("has_worked", [False, True])
def test_a_worker_that_dies_costs_nothing_even_while_it_starts(tuned, has_worked):
    tuned(-1, NEVER)
    with World.load(FLOCK, params=SIZES[FLOCK]) as world:
        pool = engine_of(world).pool
        _step_until_workers_help(world) if has_worked else eventually(lambda: world.step() and pool.pids)
        os.kill(dead := pool.pids[0], signal.SIGKILL)
        eventually(lambda: world.step() and dead not in pool.pids)
        _step_until_workers_help(world)
        assert world.digest() == _digest_alone(FLOCK, world.tick)


def test_closing_while_workers_start_leaves_none(tuned):
    tuned(-1, NEVER)
    before = _children()
    with World.load(FLOCK, params=SIZES[FLOCK]) as world:
        eventually(lambda: world.step() and _children() != before)
    assert _children() == before and world.worker_pids == []


@pytest.mark.parametrize("option", [{"workers": 3}, {"tick_timeout": 60}])
def test_a_count_or_a_timeout_starts_the_workers_at_once(tuned, option):
    tuned(NEVER, NEVER)
    before = _children()
    with World(**option):
        assert len(_children() - before) == 3

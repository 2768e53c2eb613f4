"""Whatever happens to a run in turns, it ends with the same bits."""

import os
import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tests.support.example_worlds import outcome
from tickfence import TickError, World
from tickfence.runtime.turns.window import TurnWindow

FAIR, TICKS = Path(__file__).with_name("fair.py"), 12


def fair(params=None, workers=0, **options):
    return World.load(FAIR, params=params, workers=workers, seed=3, **options)


@pytest.fixture(scope="module")
def undisturbed():
    with fair() as world:
        world.step(TICKS)
        assert world.history()["Takings.loans"].sum() > 500 and world.count("Owes") > 100
        return outcome(world)


@pytest.mark.parametrize(
    "options",
    [{"workers": 1}, {"workers": 3}, *({"params": {"grid.cell_size": size}} for size in (1.5, 24.0))],
    ids=str,
)
def test_neither_workers_nor_the_grid_change_it(undisturbed, options):
    with fair(**options) as world:
        world.step(TICKS)
        world.validate()
        assert outcome(world) == undisturbed


def test_a_later_system_counts_the_neighbours_that_turns_have_left():
    with fair() as world:
        report = world.step(3)
        guests = world.read("Guest")
    offsets = (guests["pos"][:, None].astype(float) - guests["pos"] + 12) % 24 - 12
    assert np.array_equal(guests["crowd"], (np.linalg.norm(offsets, axis=2) <= 2).sum(axis=1) - 1)
    assert report.serial_ms == pytest.approx(report.fence_ms + report.systems["borrow"] + report.systems["go_home"])


def test_a_worker_that_dies_after_the_turns_costs_only_a_retry(undisturbed):
    def kill():
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)

    def run_and_kill(window, should_stop, actions=TurnWindow.actions):
        return actions(window, should_stop) + [kill] * (window.born == {"Guest"})

    victims, restarts = [], 0
    with mock.patch.object(TurnWindow, "actions", run_and_kill), fair(workers=1) as world:
        for tick in range(TICKS):
            victims += world.worker_pids * (tick % 4 == 2)
            restarts = max(world.step().counters["worker_restarts"], restarts)
        world.validate()
        assert restarts and not victims and outcome(world) == undisturbed


def test_a_failed_tick_a_rewind_and_a_restore_leave_no_trace(undisturbed, tmp_path):
    with fair() as world:
        world.step(5)
        before, snapshot = outcome(world), world.snapshot()
        world.set(fails=True)
        with pytest.raises(TickError, match="count"):
            world.step()
        world.validate()
        assert outcome(world) == before
        world.set(fails=False)
        world.step(3)
        world.rewind(snapshot)
        world.step(2)
        world.save(tmp_path / "fair.ckpt")
        world.step(TICKS - 7)
        assert outcome(world) == undisturbed
    with World.restore(tmp_path / "fair.ckpt", workers=0) as world:
        world.submit(FAIR)
        world.step(TICKS - 7)
        assert outcome(world) == undisturbed

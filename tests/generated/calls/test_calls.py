"""A short, seeded run of the state machine, and faults that it must catch."""

import contextlib

import pytest

from tickfence.runtime.archetypes.population import Population
from tickfence.runtime.core import engine
from tickfence.runtime.modules.model import Model
from .machine import Difference, Machine, interleave, interrupt_by_timer


@pytest.mark.parametrize("seed", range(6))
def test_no_disturbance_leaves_a_trace(seed):
    assert interleave(seed, workers=2 if seed == 0 else 0)["interrupts"] > 0


def test_interrupts_at_random_times_leave_history_hooks_and_digest_as_the_twins():
    counts = interrupt_by_timer(0, 100)
    assert all(counts[f"interrupts of {call}"] for call in ("step", "run_once", "rewind"))


def _catch(moves, match):
    with pytest.raises(Difference, match=match):
        for seed in range(20):
            interleave(seed, only=moves)


def test_it_catches_a_step_that_lets_ctrl_c_in_after_the_fence(monkeypatch):
    monkeypatch.setattr(engine, "uninterrupted", lambda **_: contextlib.nullcontext())
    _catch({Machine.interrupt_at_line: 1}, "half made")


def test_it_catches_a_roster_that_outlives_a_rewind(monkeypatch):
    monkeypatch.setattr(Population, "purge_roster", lambda _: None)
    _catch({Machine.detour: 1, Machine.plain_call: 1}, "differ in digest")


def test_it_catches_a_rewind_that_forgets_the_hooks_still_due(monkeypatch):
    def rewind(model, then, tick, rewind=Model.rewind):
        rewind(model, then, tick)
        model.due_hooks = ()

    monkeypatch.setattr(Model, "rewind", rewind)
    _catch({Machine.rewind_into_a_hook: 1}, "differ in digest")

"""The short version of `make soak`."""

import pytest

from tests.faults.churn import holdings, require_flat
from tests.faults.simulator import PLACES, Divergence, Simulation
from tickfence.runtime.effects import Effects

TRIES = 300


def test_a_run_ends_as_an_undisturbed_one_whatever_happens_to_it():
    faults = [*PLACES, "pause", "restore", "full memory", "timeout", "undo copy"]
    tally = Simulation(2).run(faults, until_it_lands=TRIES)
    assert all(tally[fault] for fault in faults), tally


def _write_ages_in_place(world):
    store = world._engine.registry["Fish"].store
    (column,) = store.schema.columns_of("age")
    if world.tick:  # the first tick is undone anyway, to let its logs grow
        store.banks[:, column] = store.banks[0, column]


def test_the_simulator_catches_a_column_that_has_no_undo_copy():
    Simulation(0, _write_ages_in_place).run(["none"] * 2)
    with pytest.raises(Divergence, match=r"\(survey\)"):
        Simulation(0, _write_ages_in_place).run(["survey"], until_it_lands=TRIES)


def test_the_simulator_catches_an_undo_that_forgets_the_adds(monkeypatch):
    def forget(world):
        if world.tick:
            monkeypatch.setattr(Effects, "undo", Effects.commit)

    with pytest.raises(Divergence, match=r"\(survey\)"):
        Simulation(0, forget).run(["survey"], until_it_lands=TRIES)


def test_memory_and_descriptors_stay_flat_under_churn():
    require_flat(holdings(4_000, 4))

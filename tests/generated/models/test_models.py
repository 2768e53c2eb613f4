"""A short, seeded run over whole generated models, and proof that it can fail."""

import ast
import itertools
import re
from pathlib import Path

import pytest

from tickfence import Context
from tickfence.compiler import compile as compiling
from tickfence.compiler.lanes.analysis import Analysis
from tickfence.merges.fields import LoggedUpdates
from tickfence.shm_layout.storage.summaries import Summaries
from . import compare
from .activity import GUARD_FIELDS, SHARES
from .compare import Mode, differences
from .statements import generate


# Of the quick ones, the first is small, the second spans many clusters, and the third has turns, filters and delays.
# The first two of the long ones have maps.
@pytest.mark.parametrize(
    "seed", [4, 120, 233, *(pytest.param(seed, marks=pytest.mark.long) for seed in (31, 80, *range(14, 24)))]
)
def test_every_mode_agrees_with_the_oracle(seed, tmp_path):
    assert differences(generate(seed), tmp_path) == []


def test_the_generator_uses_every_name_of_the_context():
    used = {name for seed in range(300) for name in re.findall(r"ctx\.(\w+)", generate(seed).source)}
    assert used == {name for name in vars(Context) if not name.startswith("_")}


def test_guarded_models_come_at_every_share_of_active_rows_scattered_and_together():
    large = [model for model in map(generate, range(300)) if model.space.is_large and model.tested]
    assert {(m.activity.share, m.activity.is_together) for m in large} == {*itertools.product(SHARES, (False, True))}
    assert {name for model in large for _, name in model.tested} == {*GUARD_FIELDS}


def test_the_oracle_imports_nothing_of_the_engine():
    here = Path(__file__).parent
    for path in [*(here / "oracle").glob("*.py"), here / "declarations.py", here / "activity.py"]:
        nodes = ast.walk(ast.parse(path.read_text()))
        imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        assert not any("tickfence" in ast.unparse(node) for node in imports), path


def blocks_that_finish_or_loop(analysis):
    """A faulty search for obstacles, which takes a block in a loop to finish."""
    flow = analysis.flow
    return {block for block in flow.order if not {*(flow.successors(block) or [None])} <= analysis.obstacles.keys()}


def test_it_catches_lanes_that_cannot_reach_their_return(monkeypatch, tmp_path):
    monkeypatch.setattr(compiling, "cached", lambda key, make: make())
    monkeypatch.setattr(Analysis, "_blocks_that_finish", blocks_that_finish_or_loop)
    assert differences(generate(651), tmp_path, [Mode(lanes=8)])


def test_it_catches_a_cluster_that_sleeps_through_another_systems_write(monkeypatch, tmp_path):
    def follow_no_column(summaries, key, followed, has_arrivals, hold=Summaries.hold_alarm):
        return hold(summaries, key, 0, has_arrivals)

    monkeypatch.setattr(compare, "_ORACLE_BUDGET", 0)  # as for a model that is too large for the oracle
    monkeypatch.setattr(Summaries, "hold_alarm", follow_no_column)
    (found,) = differences(generate(120), tmp_path, [Mode(plan="all"), Mode(plan="packed")])
    assert "plan='packed'" in found


def test_it_catches_an_add_that_a_failed_tick_does_not_undo(monkeypatch, tmp_path):
    monkeypatch.setattr(LoggedUpdates, "undo", lambda log: None)
    assert "the failed tick changed the digest" in differences(generate(4), tmp_path, [Mode(debug=True)])[0]

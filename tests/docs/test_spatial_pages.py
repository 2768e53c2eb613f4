"""The manual's pages on queries, tuning and reports say what the product does, and the swarms example works."""

import dataclasses
import re
import runpy
from pathlib import Path

import pytest

from tests.support.flat import summed
from tickfence import Grid, TickReport, World

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("name", ["queries.md", "tuning.md", "reports.md"])
def test_the_examples_on_a_page_run_and_their_assertions_hold(name, tmp_path):
    program = "\n\n".join(re.findall(r"```python\n(.*?)```", page(name), re.DOTALL))
    assert "assert " in program
    (tmp_path / "page.py").write_text(program)
    runpy.run_path(str(tmp_path / "page.py"))


def test_the_tuning_page_gives_every_setting_with_its_default():
    for setting in dataclasses.fields(Grid)[2:]:
        assert f"| `{setting.name}` | `{setting.default!r}` |" in page("tuning.md").replace('"', "'")


@pytest.fixture(scope="module")
def swarm_reports():
    with World.load(ROOT / "examples" / "swarms.py", workers=0) as world:
        reports = []
        for _ in range(40):
            reports.append(world.step())
            world.validate()
        assert world.advice() == []
    return reports


def test_the_swarms_give_every_step_of_the_fence_work(swarm_reports):
    seen, spent = summed(r.counters for r in swarm_reports), summed(r.phases for r in swarm_reports)
    work = ("spawned", "destroyed", "migrations", "repair_units", "relocations", "fat_absorbed", "fat_escapes")
    assert all(seen[name] > 0 for name in work)
    assert all(spent[name] > 0 for name in ("survey", "apply", "migrate", "repair", "relocate", "bounds", "refit"))
    assert swarm_reports[-1].totals["Census.near_a_beacon"] > 5_000


def test_the_reports_page_describes_every_field_phase_and_counter(swarm_reports):
    report = swarm_reports[-1]
    names = [*(field.name for field in dataclasses.fields(TickReport)), *report.phases, *report.counters]
    assert [name for name in names if f"`{name.rpartition('.')[2]}`" not in page("reports.md")] == []

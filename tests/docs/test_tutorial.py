"""The tutorial runs as it is written, and the code in "Coming from Mesa" is that of real files."""

import re
import shlex

import pyarrow.parquet as pq
import pytest

from tests.support.example_worlds import ROOT, example


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_tutorial_builds_the_example_and_finds_what_it_predicts(run_python, tmp_path):
    for block in blocks("tutorial.md", "python"):
        with (tmp_path / block.split()[1]).open("a") as file:
            file.write(block)
    first, recording = map(shlex.split, blocks("tutorial.md", "sh"))
    without_pyarrow = "import runpy, sys; sys.modules['pyarrow'] = None;"
    without_pyarrow += "runpy.run_module(sys.argv.pop(1), {}, '__main__')"
    for done in (run_python("-c", without_pyarrow, *first), run_python("-m", *recording)):
        assert done.returncode == 0, done.stderr
    with example("epidemic", seed=0, count=2_000, size=40.0) as world:
        world.step(100)
        recorded = pq.read_table(tmp_path / "out" / "Person", filters=[("tick", "=", 100)])
        assert recorded.drop_columns("tick").equals(world.table("Person"))
    mixed, local = map(float, re.findall(r"([\d.]+) fell ill", run_python("explore.py").stdout))
    assert mixed == pytest.approx(0.797, abs=0.04)
    assert local < mixed - 0.1


def test_the_models_set_side_by_side_are_the_ones_that_are_benchmarked():
    files = "benchmarks/rivals/turns/mesa_comparison.py", "examples/comparison/schelling.py", "examples/schelling.py"
    for shown, file in zip(blocks("mesa.md", "python"), files, strict=True):
        assert shown in (ROOT / file).read_text()

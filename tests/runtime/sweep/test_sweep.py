"""`tickfence sweep`, on this machine's cores and under MPI."""

import contextlib
import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest

from tests.conftest import ROOT
from tickfence import ConfigError, World
from tickfence.runtime.sweep.executors import executor

MODEL = """
import os, signal, time
from pathlib import Path
from tickfence import Archetype, Context, Params, Totals, Vec2, World, system

class Settings(Params):
    rate: float = 1.0
    count: int = 50
    wind: Vec2 = Vec2(0, 0)
    seed: bool = False

class Coin(Archetype):
    heads: float

class Sum(Totals):
    heads: float

def setup(world: World, p: Settings) -> None:
    with open("started", "a") as log:
        print(p.rate, file=log)
    while p.rate == 3 and Path("hold").exists():
        time.sleep(0.01)
    if p.count == 13:
        os.kill(os.getpid(), signal.SIGKILL)
    world.spawn(Coin, p.count)

@system
def toss(me: Coin, ctx: Context, p: Settings, total: Sum) -> None:
    me.heads += ctx.random() * p.rate + p.wind.x
    total.heads += me.heads
"""
STUDY = ("--set", "rate=0.1,2,3,4", "--seeds", "2", "--ticks", "5")
MPIEXEC = (str(Path(sys.executable).with_name("mpiexec")), "-n", "3")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "coins.py"
    path.write_text(MODEL)
    return path


@pytest.fixture
def start(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def start(*arguments, out="out.csv", launcher=(), model=model):
        command = [*launcher, sys.executable, "-m", "tickfence", "sweep", model, "--out", out, "--workers", "2"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([*command, *arguments], text=True, **pipes)

    return start


@pytest.fixture
def sweep(start):
    def sweep(*arguments, status=0, **options):
        process = start(*arguments, **options)
        output = process.communicate(timeout=600)[0]
        assert process.returncode == status and "Traceback" not in output, output
        return output

    return sweep


def rows(path="out.csv"):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def untimed(table):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in table]


def started():
    rates = sorted(map(float, Path("started").read_text().split()))
    os.remove("started")
    return rates


def test_each_row_is_what_a_run_of_its_own_gives(sweep, model):
    parquet = pytest.importorskip("pyarrow.parquet")
    study = ("--set", "rate=0.1,2", "--set", "wind=(1,0),(0.5,2)", "--set", "seed=yes", "--set", "grid.budget_ms=2")
    sweep(*study, "--seeds", "2", "--ticks", "5", out="out.parquet")
    table = parquet.read_table("out.parquet").to_pylist()
    expected = [(rate, wind, seed) for rate in (0.1, 2) for wind in ("(1.0, 0.0)", "(0.5, 2.0)") for seed in (0, 1)]
    assert [(row["rate"], row["wind"], row["seed"]) for row in table] == expected
    for row, (rate, wind, seed) in zip(table, expected, strict=True):
        with World.load(model, params={"rate": rate, "wind": eval(wind)}, seed=seed, workers=0) as world:
            assert (row["Sum.heads"], row["digest"]) == (world.step(5).totals["Sum.heads"], world.digest())
        assert (row["Settings.seed"], row["grid.budget_ms"], row["entities"], row["error"]) == (True, 2.0, 50, None)
        assert row["seconds"] > 0
    assert "0 new, 8 done before" in sweep(*study, "--seeds", "2", "--ticks", "5", out="out.parquet")


def test_a_rerun_does_only_what_is_missing_and_another_study_is_refused(sweep, model, tmp_path):
    sweep("--set", "rate=2", "--ticks", "5")
    (first,), _ = rows(), started()
    sweep("--set", "rate=0.1,2", "--seeds", "2", "--ticks", "5")
    assert started() == [0.1, 0.1, 2] and rows()[2] == first
    before = Path("out.csv").read_bytes()
    (tmp_path / "coins.py").write_text(MODEL.replace("count: int = 50", "count: int = 51"))
    assert "another model" in sweep("--set", "rate=0.1,2", "--ticks", "5", model="coins.py", status=2)
    assert "--ticks 5, not 6" in sweep("--set", "rate=0.1,2", "--ticks", "6", status=2)
    assert "count" in sweep("--set", "rate=0.1,2", "--set", "count=3", "--ticks", "5", status=2)
    assert "rate=0.1" in sweep("--set", "rate=2,5", "--ticks", "5", status=2)
    assert Path("out.csv").read_bytes() == before and not Path("started").exists()


def test_a_run_that_fails_or_crashes_is_a_row_with_its_error(sweep):
    assert "2 failed" in sweep("--set", "count=-1,13,7", "--ticks", "2", status=1)
    negative, crashed, fine = rows()
    assert "count=-1" in negative["error"] and "SIGKILL" in crashed["error"]
    assert (fine["error"], fine["entities"], crashed["digest"]) == ("", "7", "")


@pytest.mark.parametrize(
    ("arguments", "out", "message"),
    [
        (("--set", "rte=1"), "out.csv", "Did you mean 'rate'?"),
        (("--set", "count=1,1.5"), "out.csv", "whole numbers"),
        (("--set", "grid.budget_ms=1,-1"), "out.csv", "budget_ms=-1"),
        (("--seeds", "2000000"), "out.csv", "limit"),
        ((), "out.txt", ".parquet"),
        ((), "absent/out.csv", "Cannot write"),
        ((), "mine.csv", "not a table from a sweep"),
    ],
)
def test_a_wrong_call_is_refused_before_any_run(sweep, arguments, out, message):
    Path("mine.csv").write_text("a,b\n1,2\n")
    assert message in sweep(*arguments, "--ticks", "1", out=out, status=2)
    assert os.listdir() == ["mine.csv"] and Path("mine.csv").read_text() == "a,b\n1,2\n"


def test_a_launch_without_mpi_is_told_the_flag_that_runs_it(sweep, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert "--no-mpi" in sweep("--ticks", "1", status=2)
    sweep("--ticks", "1", "--no-mpi")
    assert len(rows()) == 1


@pytest.mark.parametrize(("rank", "seen", "width"), [(0, 5, 4), (0, 1, 7), (2, 1, None)])
def test_a_launcher_that_gives_only_a_pmix_rank_leaves_the_size_to_mpi(monkeypatch, rank, seen, width):
    library = mock.MagicMock()
    library.MPI.COMM_WORLD.size = seen
    for name in ("mpi4py", "mpi4py.futures"):
        monkeypatch.setitem(sys.modules, name, library)
    monkeypatch.setenv("PMIX_RANK", str(rank))
    with contextlib.nullcontext() if width else pytest.raises(ConfigError, match="--no-mpi"), executor(7) as found:
        assert found[1] == width


def _kill_half_way(start, sweep, launcher):
    """The runs with rate 3 wait, so the table gets just the four before them."""
    Path("hold").touch()
    process, deadline = start(*STUDY, launcher=launcher), time.monotonic() + 300
    try:
        while not (Path("out.csv").exists() and len(rows()) == 4 and Path("started").read_text().count("3") == 2):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        assert "Another sweep" in sweep(*STUDY, status=2)
    finally:
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for member in [member for member in family if "sweep" in member.cmdline()]:  # not the runs' own processes
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.communicate(timeout=300)  # the pipe closes only when every process that had it has gone
    os.remove("hold")
    os.remove("started")


@pytest.mark.parametrize("launcher", [(), pytest.param(MPIEXEC, marks=pytest.mark.long)], ids=["local", "mpi"])
def test_a_sweep_killed_half_way_and_rerun_has_the_rows_of_a_local_one(start, sweep, launcher):
    if launcher:
        assert Path(launcher[0]).exists(), "Install the extra `mpi`."
        sweep(*STUDY, out="straight.csv", launcher=launcher)
    sweep(*STUDY, out="local.csv")
    os.remove("started")
    _kill_half_way(start, sweep, launcher)
    sweep(*STUDY, launcher=launcher)
    assert started() == [3, 3, 4, 4] and len(rows()) == 8
    for table in ["out.csv", *["straight.csv"] * bool(launcher)]:
        assert untimed(rows(table)) == untimed(rows("local.csv"))

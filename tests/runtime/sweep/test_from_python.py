"""`sweep()`: designs, histories and executors."""

import contextlib
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.runtime.sweep.test_sweep import MODEL, MPIEXEC
from tickfence import ConfigError, TickfenceError, World, sweep

DESIGN = {"rate": [4.0, 0.5, 3.0, 0.5], "count": [20, 30, 10, 30]}
STUDY = {"seeds": 2, "ticks": 3, "history": True}


def rows_of(table):
    return table.drop_columns("seconds").to_pylist()


@pytest.fixture
def model(write_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file("model/sibling.py", "WIND = 0\n")
    return write_file("model/coins.py", f"import sibling{MODEL}")


@pytest.fixture
def expected(model):
    return rows_of(sweep(model, pd.DataFrame(DESIGN), **STUDY))


def test_a_table_s_rows_come_back_in_its_order_with_each_tick_s_totals(model, expected):
    places = [(rate, seed, tick) for rate in DESIGN["rate"] for seed in range(2) for tick in (1, 2, 3)]
    assert [(row["rate"], row["seed"], row["tick"]) for row in expected] == places
    with World.load(model, params={"rate": 0.5, "count": 30}, seed=1, workers=0) as world:
        world.step(3)
        assert [row["Sum.heads"] for row in expected[-3:]] == world.history()["Sum.heads"].tolist()
        assert expected[-1]["digest"] == world.digest()


def test_a_dict_is_a_product_and_gives_the_command_s_table(model, start_python, tmp_path):
    design = {"rate": np.array([1, 2]), "wind": [(1, 0), (0, 1)], "grid.budget_ms": [0]}
    table = sweep(model, design, ticks=2, out="runs.csv")
    assert table["wind"].to_pylist() == ["(1.0, 0.0)", "(0.0, 1.0)"] * 2
    flags = "--set", "rate=1,2", "--set", "wind=(1,0),(0,1)", "--set", "grid.budget_ms=0", "--ticks", 2
    assert (
        "0 new, 4 done" in start_python("-m", "tickfence", "sweep", model, *flags, "--out", "runs.csv").communicate()[0]
    )


@pytest.mark.long
def test_the_command_reads_a_design_as_a_spreadsheet_saves_it_also_under_mpi(model, expected, start_python, tmp_path):
    (tmp_path / "design.csv").write_text("\ufeff;Rate;Count\r\n0;4;20\r\n1;0,5;30\r\n2;3;10\r\n3;0,5;30\r\n")
    (tmp_path / "hold").touch()
    flags = model, "--design", "design.csv", "--history", "--seeds", 2, "--ticks", 3, "--out", "runs.parquet"
    launcher = f"import os, sys; os.execv({MPIEXEC[0]!r}, [*{MPIEXEC!r}, sys.executable, *sys.argv[1:]])"
    first = start_python("-c", launcher, "-m", "tickfence", "sweep", *flags)
    while not (tmp_path / "runs.parquet").exists():
        assert first.poll() is None, first.communicate()
        time.sleep(0.05)
    os.killpg(first.pid, signal.SIGKILL)
    first.communicate()
    (tmp_path / "hold").unlink()
    output, errors = start_python("-c", launcher, "-m", "tickfence", "sweep", *flags).communicate()
    assert "has 6 runs" in output and " 0 done" not in output, errors
    assert rows_of(pa.parquet.read_table(tmp_path / "runs.parquet")) == expected


def kill_when_held(folder, pids):
    """Once some runs are written and one waits, end the executor's processes."""
    while not ((folder / "runs.csv").exists() and "3.0" in (folder / "started").read_text()):
        time.sleep(0.02)
    for pid in pids():
        os.kill(pid, signal.SIGKILL)


def lose_and_rerun(model, folder, make):
    """`make()` gives an executor, and a function that lists its processes."""
    (folder / "hold").touch()
    (folder / "started").write_text("")
    with make() as (executor, pids), ThreadPoolExecutor(1) as killer:
        killer.submit(kill_when_held, folder, pids)
        with pytest.raises(TickfenceError, match=r"lost a run.*the same call does the rest"):
            sweep(model, pa.table(DESIGN), **STUDY, out="runs.csv", executor=executor, workers=1)
    (folder / "hold").unlink()
    (folder / "started").write_text("")
    with make() as (executor, _):
        table = sweep(model, pa.table(DESIGN), **STUDY, out="runs.csv", executor=executor)
    assert (folder / "started").read_text().split() == ["3.0", "3.0"]
    return rows_of(table)


@pytest.mark.long
def test_a_process_pool_that_breaks_keeps_the_rows_done(model, expected, tmp_path):
    @contextlib.contextmanager
    def pool():
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            pid = executor.submit(os.getpid).result()
            yield executor, lambda: [pid]

    assert lose_and_rerun(model, tmp_path, pool) == expected


@pytest.mark.long
def test_dask_gives_the_same_rows_also_after_it_loses_a_worker(model, expected, tmp_path):
    import dask
    from distributed import Client, LocalCluster

    @contextlib.contextmanager
    def cluster():
        options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
        with (
            dask.config.set({"distributed.scheduler.allowed-failures": 0}),
            LocalCluster(**options) as local,
            Client(local) as client,
        ):
            pids = list(client.run(os.getpid).values())
            yield client.get_executor(), lambda: pids

    assert lose_and_rerun(model, tmp_path, cluster) == expected


def test_an_executor_s_process_need_not_see_the_model(model, expected, tmp_path):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, function, name, trials):
            moved = [replace(trial, model=tmp_path / "absent" / trial.model.name) for trial in trials]
            return super().submit(function, name, moved)

    with Elsewhere(2) as executor:
        assert rows_of(sweep(model, pa.table(DESIGN), **STUDY, executor=executor)) == expected


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"rat": [1]}, "no parameter 'rat'. Did you mean 'rate'"),
        ({"rate": 0.5}, "Give a list"),
        ({"rate": [1], "Settings.rate": [2]}, "given twice"),
        (pa.table({"rate": [1], "cuont": [2]}), "'cuont', which is no parameter. Did you mean 'count'"),
        (pa.table({"count": [2, 2.5]}), r"row 1 \(counting from 0\).*count"),
        (pa.table({"rate": [2, None]}), "row 1.* is empty"),
        (pd.DataFrame({"rate": [2, np.nan]}), "row 1"),
        (pd.DataFrame({"rate": []}), "no rows"),
        (np.ones((3, 2)), "name its columns"),
    ],
)
def test_a_wrong_design_is_refused_before_any_run(model, tmp_path, design, message):
    with pytest.raises(ConfigError, match=message):
        sweep(model, design, ticks=1, out="runs.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]

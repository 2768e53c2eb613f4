"""A sweep's runs import what its caller can, and an executor that goes away costs no run that had finished."""

import csv
import json
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pytest

from tickfence import TickfenceError, sweep

MODEL = """
    from tickfence import Archetype, Params, World
    class Settings(Params):
        count: int = 1
    class Ant(Archetype):
        age: int
    def setup(world: World, p: Settings) -> None:
        world.spawn(Ant, p.count)
"""


def test_runs_import_a_package_beside_the_calling_script(write_file, run_python):
    write_file("study/helpers/__init__.py", "FACTOR = 3\n")
    write_file("study/models/ants.py", f"    from helpers import FACTOR{MODEL}".replace("p.count", "p.count * FACTOR"))
    script = """
        import json
        from tickfence import sweep
        table = sweep("study/models/ants.py", {"count": [2]}, ticks=1)
        print(json.dumps(table.select(["entities", "error"]).to_pylist()))
    """
    done = run_python(write_file("study/main.py", script))
    assert json.loads(done.stdout) == [{"entities": 6, "error": None}], done.stderr


class Scripted(Executor):
    """Calls the next of its `fates` with each run's future, and runs nothing."""

    def __init__(self, *fates):
        self._fates = iter(fates)

    def submit(self, *_):
        next(self._fates)(future := Future())
        return future


def finishes(future):
    future.set_result([[{"ticks_run": 1, "digest": "done"}]])


def is_lost(future):
    future.set_exception(OSError("a node went down"))


def cannot_be_cancelled(future):
    def cancel():
        raise NotImplementedError

    future.cancel = cancel


def is_refused(_):
    raise RuntimeError("cannot schedule new futures after shutdown")


@pytest.mark.parametrize(
    ("fates", "cause"),
    [
        ((finishes, Future.cancel, finishes, Future.cancel), "it was cancelled"),
        ((finishes, is_lost, finishes, cannot_be_cancelled), "a node went down"),
        ((finishes, cannot_be_cancelled, finishes, is_refused), "after shutdown"),
    ],
    ids=["cancelled by a shutdown", "cancel raises", "submit raises"],
)
def test_a_lost_executor_ends_the_sweep_and_the_finished_runs_are_kept(write_file, tmp_path, fates, cause):
    """A shutdown cancels a waiting future just as `Future.cancel` does here: `wait` is never told."""
    out, executor = tmp_path / "runs.csv", Scripted(*fates)
    model = write_file("ants.py", MODEL)
    with pytest.raises(TickfenceError, match=f"{cause}.* The 2 runs done so far"):
        sweep(model, {"count": [1, 2, 3, 4]}, ticks=1, out=out, executor=executor)
    assert [row["count"] for row in csv.DictReader(out.read_text().splitlines())] == ["1", "3"]


def test_a_thread_pool_that_is_shut_down_ends_the_sweep(write_file):
    class ShutDown(ThreadPoolExecutor):
        submitted = 0

        def submit(self, *arguments):
            future, self.submitted = super().submit(*arguments), self.submitted + 1
            if self.submitted == 3:
                self.shutdown(wait=False, cancel_futures=True)
            return future

    with ShutDown(1) as executor, pytest.raises(TickfenceError, match="it was cancelled"):
        sweep(write_file("ants.py", MODEL), {"count": [1, 2, 3]}, ticks=1, executor=executor)

"""Whole evacuations of one hall: ours, a cell list's and JuPedSim's, from the same places."""

import importlib.util
import runpy
import time
from collections.abc import Callable
from statistics import median

from benchmarks.rivals import crowds
from benchmarks.support.harness import CORES, OURS, BenchmarkError, Result
from benchmarks.support.tables import show, show_race
from benchmarks.support.worlds import ROOT, SEED
from tickfence import World

CELL_LIST, JUPEDSIM, MOST_TICKS = "numba cell list", "JuPedSim (one core)", 20_000


def main(*, quick: bool) -> None:
    has_jupedsim = importlib.util.find_spec("jupedsim") is not None
    if not has_jupedsim:
        print("To race JuPedSim too, run: pip install jupedsim")
    result(quick=quick, with_jupedsim=has_jupedsim)


def _empty(tick: Callable[[], int], most_ticks: int) -> tuple[float, int, int]:
    """The seconds of a mean tick, the ticks, and the steps that people took. The first tick, untimed, compiles."""
    inside = [tick()]
    began = time.perf_counter()
    while inside[-1] and len(inside) < most_ticks:
        inside.append(tick())
    if len(inside) == MOST_TICKS:
        raise BenchmarkError(f"{inside[-1]} people are stuck in the hall")
    return (time.perf_counter() - began) / (len(inside) - 1), len(inside), sum(inside)


def result(*, quick: bool, scale: float = 1, with_jupedsim: bool = False) -> Result:
    """A hall of another size is as crowded. A larger one takes too long to empty, so only its first ticks are timed."""
    count, rounds = (round(300 * scale), 1) if quick else (round(5_000 * scale), 3)
    params, most_ticks = {"count": count, "side": 50 * scale**0.5}, MOST_TICKS if scale <= 1 else 500
    cell_list = runpy.run_path(crowds.__file__, {"HALL_SIDE": params["side"]})["CrowdCellList"]
    runs: dict[str, list[tuple[float, int, int]]] = {OURS: [], CELL_LIST: []}
    for _ in range(rounds):
        with World.load(ROOT / "examples" / "evacuation.py", params=params, workers=CORES, seed=SEED) as world:
            start = world.read("Person")["pos"]
            runs[OURS].append(_empty(lambda: world.step() and world.count("Person"), most_ticks))
        runs[CELL_LIST].append(_empty(cell_list(start).tick, most_ticks))
    if with_jupedsim:
        runs[JUPEDSIM] = [_empty(crowds.hall_in_jupedsim(start).tick, most_ticks)]
    ticks, steps = runs[OURS][0][1:]
    # Each is scaled to our number of steps, since the runs part ways.
    times = {name: median(lap * laps / own * steps / ticks for lap, laps, own in each) for name, each in runs.items()}
    show_race(f"evacuation: {count:,} people, of whom {steps // ticks:,} are inside on average", times, steps // ticks)
    emptied = {name: each[0][1] * float(crowds.STEP) for name, each in runs.items()}
    if most_ticks == MOST_TICKS:
        show("the hall is empty after", ("", "seconds"), [(name, f"{last:.1f}") for name, last in emptied.items()])
    if not quick and any(abs(emptied[OURS] - last) > 0.1 * last for last in emptied.values()):
        raise BenchmarkError("the times to empty the hall differ by more than a tenth")
    return Result("crowd", "evacuation", count, times)

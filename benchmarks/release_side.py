"""One side of the race with a release. It is run as a script, so it uses only public names and no other benchmark.

Its arguments are the tree that Tickfence must come from, a job, and the job's arguments as JSON. It prints JSON.
"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import tickfence
from tickfence import World

SEED, LOADS = 1, 9


def digests(models: list[str], ticks: int, workers: list[int]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for model in models:
        for count in workers:
            with World.load(model, workers=count, seed=SEED) as world:
                world.step(ticks)
                found.setdefault(Path(model).stem, []).append(world.digest())
    return found


def loads(model: str, params: dict[str, Any], workers: int | None) -> dict[str, float]:
    """As in a sweep: medians over many worlds, in a process that has loaded the model before."""
    laps = []
    for _ in range(LOADS):
        marks = [time.perf_counter()]
        with World.load(model, params=params, workers=workers, seed=SEED) as world:
            for ticks in (1, 50):
                world.step(ticks)
                marks.append(time.perf_counter())
        laps.append(1e3 * np.diff([*marks, time.perf_counter()]))
    return dict(zip(("and its first tick, ms", "the next 50, ms", "close, ms"), np.median(laps, axis=0), strict=True))


def whole_run(model: str, params: dict[str, Any], ticks: int, workers: int | None) -> dict[str, float]:
    """The first tick also loads the systems, so it counts only in the total, as loading and closing do."""
    began, times = time.perf_counter(), []
    with World.load(model, params=params, workers=workers, seed=SEED) as world:
        for _ in range(ticks):
            before = time.perf_counter()
            world.step()
            times.append((time.perf_counter() - before) * 1e3)
    total = time.perf_counter() - began
    return {"median tick, ms": median(times[1:]), "worst tick, ms": max(times[1:]), "total, s": total}


if __name__ == "__main__":
    tree, job, arguments = sys.argv[1:]
    if not Path(tickfence.__file__).is_relative_to(tree):
        sys.exit(f"Tickfence was imported from {tickfence.__file__}, and not from {tree}.")
    print(json.dumps({"digests": digests, "loads": loads, "whole_run": whole_run}[job](**json.loads(arguments))))

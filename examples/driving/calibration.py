"""Recover an epidemic's two rates from its curves, with SciPy. One world does every run. Run it with Python."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution

from tickfence import World

TRUTH = {"beta": 0.05, "infectious_days": 4.0}
BOUNDS = {"beta": (0.02, 0.12), "infectious_days": (2.0, 10.0)}
DAYS = 40


def curves(world: World, rates: Any, seeds: range) -> Any:
    """The mean numbers of the infectious and of the recovered on each day. A run ends early if nobody is ill."""
    runs = []
    for seed in seeds:
        world.reset(seed, dict(zip(BOUNDS, rates, strict=True)))
        world.step(DAYS)
        counts = [world.history()[f"Census.{name}"].sum(axis=1) for name in ("infectious", "recovered")]
        runs.append(np.pad(counts, ((0, 0), (0, DAYS - world.tick)), "edge"))
    return np.mean(runs, axis=0)


def calibrate(people: int = 2_000, generations: int = 15) -> dict[str, float]:
    """Every trial has the same seeds, so that trials differ only by their rates. The data has other seeds."""
    params = {"count": people, "first_cases": people // 50}
    with World.load(Path(__file__).parents[1] / "seir.py", params=params, workers=0) as world:
        data = curves(world, TRUTH.values(), range(100, 120))

        def misfit(rates: Any) -> float:
            return np.square(curves(world, rates, range(4)) - data).mean()

        best = differential_evolution(misfit, [*BOUNDS.values()], maxiter=generations, popsize=8, rng=0, polish=False)
    return dict(zip(BOUNDS, best.x, strict=True))


if __name__ == "__main__":
    for name, value in calibrate().items():
        print(f"{name:16}{value:7.3f}   (the truth is {TRUTH[name]})")

"""The wealth model in numpy. Each function is one tick, in place."""

from typing import Any

import numpy as np


def give(wealth: Any, rng: np.random.Generator) -> None:
    givers = wealth > 0
    wealth -= givers
    wealth += np.bincount(rng.integers(0, len(wealth), np.count_nonzero(givers)), minlength=len(wealth))


def give_a_tenth(wealth: Any, rng: np.random.Generator) -> None:
    gifts = 0.1 * wealth
    wealth -= gifts
    wealth += np.bincount(rng.integers(0, len(wealth), len(wealth)), gifts, len(wealth))

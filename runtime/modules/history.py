"""The totals of the last ticks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

KEPT_TICKS = 100_000


class History:
    """A ring per total. A total is zero for the ticks before its module came."""

    def __init__(self) -> None:
        self.rings: dict[str, NDArray[Any]] = {}
        self.first_tick = 0

    def record(self, tick: int, totals: dict[str, Any]) -> None:
        """`tick` counts the ticks done."""
        for name, value in totals.items():
            if name not in self.rings or (self.rings[name].dtype.kind == "f") != isinstance(value, float):
                self.rings[name] = self.rings.get(name, np.zeros(KEPT_TICKS, type(value))).astype(
                    type(value), copy=False
                )
            self.rings[name][tick % KEPT_TICKS] = value

    def read(self, tick: int, totals: dict[str, Any]) -> dict[str, NDArray[Any]]:
        ticks = np.arange(max(tick - KEPT_TICKS, self.first_tick) + 1, tick + 1)
        return {"tick": ticks} | {
            name: self.rings[name][ticks % KEPT_TICKS] if name in self.rings else np.zeros(len(ticks), type(value))
            for name, value in totals.items()
        }

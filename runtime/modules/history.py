"""The totals of the last ticks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.storage.schema import FieldType
from .parameters import Values

KEPT_TICKS = 100_000


class History:
    """A ring buffer per total. Before its module was submitted, a total has its reduction's identity."""

    def __init__(self) -> None:
        self._rings: dict[str, NDArray[Any]] = {}
        self.first_tick = 0

    def ring(self, name: str, kind: FieldType) -> NDArray[Any]:
        """A total that is declared again with another type keeps its past, converted."""
        if name not in self._rings:
            self._rings[name] = np.full((KEPT_TICKS, *kind.shape), kind.identity, kind.dtype)
        elif self._rings[name].dtype != kind.dtype:
            self._rings[name] = self._rings[name].astype(kind.dtype)
        return self._rings[name]

    def record(self, tick: int, totals: Values) -> None:
        """`tick` counts the ticks done."""
        for name, value in totals.values.items():
            self.ring(name, totals.types[name])[tick % KEPT_TICKS] = value

    def read(self, tick: int, totals: Values) -> dict[str, NDArray[Any]]:
        """It converts no ring, since a submission that changed a total's type may yet be rolled back."""
        ticks = np.arange(max(tick - KEPT_TICKS, self.first_tick) + 1, tick + 1)
        return {"tick": ticks} | {
            name: (self._rings[name] if name in self._rings else self.ring(name, kind))[ticks % KEPT_TICKS]
            for name, kind in totals.types.items()
        }

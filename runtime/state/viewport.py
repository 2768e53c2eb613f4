"""What the live page asks to see, and the form in which a kind of state answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError

Layer = tuple[dict[str, Any], list[Any]]  # a description that JSON can hold, and the arrays that it describes


@dataclass(frozen=True)
class Viewport:
    window: tuple[float, ...] | None  # left, bottom, right, top
    colour: str  # a field; for a vector, `field.length` or `field.direction`
    cells: bool
    clusters: bool

    @classmethod
    def of(cls, window: list[Any] | None, colour: str | None, flags: dict[str, Any]) -> "Viewport":
        if window is not None and not (len(window) == 4 and all(type(edge) in (int, float) for edge in window)):
            raise ConfigError("The request's window must be four numbers.")
        edges = tuple(min(max(edge, -1e30), 1e30) for edge in window) if window else None
        return cls(edges, colour or "", bool(flags.get("cells")), bool(flags.get("clusters")))

    def meets(self, lo: NDArray[Any], hi: NDArray[Any], reach: Any = 0) -> NDArray[np.bool_]:
        if self.window is None:
            return np.ones(len(lo), bool)
        left, bottom, right, top = self.window
        across = (hi[:, 0] + reach >= left) & (lo[:, 0] - reach <= right)
        return across & (hi[:, 1] + reach >= bottom) & (lo[:, 1] - reach <= top)

"""All that has been submitted to a world: its modules, parameters and totals, and the totals of the last ticks."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.model.declare import Params
from tickfence.model.loader import Module, beside
from tickfence.model.signature import is_kind
from tickfence.shm_layout.storage.schema import FieldType
from .parameters import Values
from .pending import PendingModules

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


@dataclass
class Model:
    modules: list[Module] = field(default_factory=list)  # in the order that they run; replaced, never edited
    params: Values = field(default_factory=Values)
    totals: Values = field(default_factory=Values)
    set_up: set[str] = field(default_factory=set)  # the modules whose `setup` has run
    history: History = field(default_factory=History)
    pending: PendingModules = field(default_factory=PendingModules)

    def copy(self) -> "Model":
        """A copy of what submitting a module can change."""
        return dataclasses.replace(self, params=self.params.copy(), totals=self.totals.copy(), set_up=set(self.set_up))

    def call(self, module: Module, function: Callable[..., Any], kinds: list[Any], world: Any) -> None:
        """Call a hook or a `setup` with the world, parameters and totals whose classes are `kinds`."""
        values = [
            world if kind is type(world) else (self.params if is_kind(kind, Params) else self.totals).view(kind)
            for kind in kinds
        ]
        with beside(module.path):
            function(*values)

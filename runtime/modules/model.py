"""All that has been submitted to a world: its modules, parameters and totals, and the totals of the last ticks."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.model.declare import Params, Totals
from tickfence.model.loader import Module, beside
from tickfence.model.places import Place, warn
from tickfence.model.signature import is_kind
from tickfence.model.values import checked_value
from tickfence.shm_layout.storage.schema import FieldType
from .parameters import Values, is_same
from .pending import PendingModules

KEPT_TICKS = 100_000


class History:
    """A ring buffer per total. Before its module was submitted, a total has its reduction's identity."""

    def __init__(self) -> None:
        self._rings: dict[tuple[str, tuple[int, ...]], NDArray[Any]] = {}  # by name and shape
        self.first_tick = 0
        self.rewinds = 0  # by which a reader knows that the past has changed

    def ring(self, name: str, kind: FieldType) -> NDArray[Any]:
        """A total that is declared again with another type keeps its past, converted, unless its shape differs."""
        key = name, kind.shape
        if key not in self._rings:
            self._rings[key] = np.zeros((KEPT_TICKS, *kind.shape), kind.dtype)  # with no pages until they are used
            if kind.identity:
                self._rings[key].fill(kind.identity)
        elif self._rings[key].dtype != kind.dtype:
            with np.errstate(invalid="ignore"):
                self._rings[key] = self._rings[key].astype(kind.dtype)
        return self._rings[key]

    def record(self, tick: int, totals: Values) -> None:
        """`tick` counts the ticks done."""
        for name, value in totals.values.items():
            self.ring(name, totals.types[name])[tick % KEPT_TICKS] = value

    def read(self, tick: int, totals: Values, after: int = 0) -> dict[str, NDArray[Any]]:
        """It converts no ring, since a submission that changed a total's type may yet be rolled back."""
        ticks = np.arange(max(tick - KEPT_TICKS, self.first_tick, after) + 1, tick + 1)
        history = {"tick": ticks}
        for name, kind in totals.types.items():
            ring = self._rings.get((name, kind.shape))
            history[name] = (self.ring(name, kind) if ring is None else ring)[ticks % KEPT_TICKS]
        return history


@dataclass
class Model:
    modules: list[Module] = field(default_factory=list)  # in the order that they run; replaced, never edited
    params: Values = field(default_factory=Values)
    totals: Values = field(default_factory=Values)
    set_up: set[str] = field(default_factory=set)  # the modules whose `setup` has run
    assigned: set[str] = field(default_factory=set)  # the totals that a hook or a `setup` has assigned
    history: History = field(default_factory=History)
    pending: PendingModules = field(default_factory=PendingModules)

    def copy(self) -> "Model":
        """A copy of what submitting a module can change."""
        params, totals = self.params.copy(), self.totals.copy()
        return dataclasses.replace(self, params=params, totals=totals, set_up={*self.set_up}, assigned={*self.assigned})

    def call(self, module: Module, function: Callable[..., Any], kinds: list[Any], world: Any) -> dict[str, Any]:
        """Call a hook or a `setup` with the world, parameters and totals whose classes are `kinds`.

        It returns the totals that the function assigned, by their full names.
        """
        values = [
            world if kind is type(world) else (self.params if is_kind(kind, Params) else self.totals).view(kind)
            for kind in kinds
        ]
        views = [(view, dict(vars(view))) for view in values if isinstance(view, Totals)]
        before = self.totals.values
        with beside(module.path):
            function(*values)
        assigned = {}
        for view, given in views:
            for own in view._fields:
                name, value = f"{type(view).__name__}.{own.name}", getattr(view, own.name)
                if value is given[own.name] and (not own.type.extent or is_same(value, before[name])):
                    continue  # an array is a copy, which may have been changed in place
                try:
                    assigned[name] = checked_value(value, own.type, f"The total {name}")
                except ConfigError as refusal:
                    warn(f"{refusal} It is not kept.", Place.of(function))
        return assigned

    def assign(self, totals: dict[str, Any]) -> None:
        self.totals.values = self.totals.values | totals
        self.assigned |= totals.keys()

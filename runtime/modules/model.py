"""All that has been submitted to a world."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tickfence.model.declare import Params
from tickfence.model.loader import Module, beside
from tickfence.model.signature import is_kind
from .history import History
from .parameters import Values
from .pending import PendingModules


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

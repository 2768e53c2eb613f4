"""The bindings of routes. The world's kind of state `routes` makes what they point to."""

import ctypes
from dataclasses import dataclass

from .bindings import Binding, Scope


@dataclass(frozen=True)
class RouterOf(Binding):
    """The `Router` over a kind of link or a raster. Its `field` is the cost, or "" for none."""

    table: str
    field: str

    def value(self, scope: Scope) -> int:
        key = RouterOf, self.table, self.field, scope.step.stage.steps[0].number
        return ctypes.addressof(scope.shared_by_steps(key, lambda: scope.state("routes").new_router(scope, self)))


class CostsIfAny(RouterOf):
    """For turns that assign a field, its `Costs`; or 0 if none of their window routes by it."""

    def value(self, scope: Scope) -> int:
        parts = (part for built in scope.step.stage.systems for part in built.parts)
        if any(RouterOf(self.table, self.field) in part.planned.bindings for part in parts):
            return ctypes.addressof(scope.state("routes").watch(scope.rows(self.table), self.field).costs)
        return 0

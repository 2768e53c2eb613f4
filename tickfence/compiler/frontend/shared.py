"""Parameters and totals in compiled code. Both are words in shared memory, so changing one compiles nothing."""

from typing import Any

from numba.core import types

from tickfence.errors import suggest
from tickfence.model.declare import TEXT
from tickfence.shm_layout.storage.schema import Field
from .. import accessors
from .base import ModelType, Operation
from .build import Arg, Emit, refusal
from .fields import assemble, numba_type, scalars_for


class _Named(ModelType):
    def __init__(self, name: str, fields: tuple[Field, ...]) -> None:
        self.fields = {field.name: field.type for field in fields}
        super().__init__(name, repr(self.fields))

    def kind(self, name: str) -> Any:
        if name not in self.fields:
            raise refusal(f"{self} has no field '{name}'. {suggest(name, self.fields)}")
        return self.fields[name]


class ParamsType(_Named):
    def attribute(self, name: str) -> Operation:
        kind = self.kind(name)
        if kind == TEXT:
            raise refusal(
                f"{self}.{name} is text, which only `grid`, `setup` and hooks can read. Use an int or a bool."
            )

        def emit(g: Emit, own: Arg) -> Any:
            bindings = [g.build.bind("param", f"{self}.{name}", part) for part in range(kind.dims or 1)]
            return assemble(g, kind, [g.call(accessors.get_word, (at, kind.scalar), kind.scalar) for at in bindings])

        return numba_type(kind), emit

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(f"Parameters are read-only in a system. Change '{name}' with `world.set`, in a hook.")


class TotalsType(_Named):
    """`totals.x += y` reads and writes the entity's own subtotal; any other read is of the sum so far."""

    def attribute(self, name: str) -> Operation:
        kind = self.kind(name)

        def emit(g: Emit, own: Arg) -> Any:
            g.build.access.sums.setdefault(f"{self}.{name}", g.build.place)
            return g.call(accessors.get_word, (g.build.bind("total", f"{self}.{name}"), kind.scalar), kind.scalar)

        return numba_type(kind), emit

    def _subtotal(self, g: Emit, name: str) -> tuple[Any, Any]:
        g.build.access.counts.setdefault(f"{self}.{name}", g.build.place)
        binding, kind = g.build.bind("partials", f"{self}.{name}"), self.kind(name).scalar
        g.build.counted[binding] = kind
        return ("subtotal", binding), kind

    def read_subtotal(self, g: Emit, name: str) -> Any:
        return g.call(accessors.get_local, self._subtotal(g, name), self.kind(name).scalar)

    def write_subtotal(self, g: Emit, name: str, value: Arg) -> None:
        scalar = value.value if value.type == types.float64 == numba_type(self.kind(name)) else None
        scalar = scalar or scalars_for(g, value, self.kind(name), f"{self}.{name}")[0]
        g.call(accessors.set_local, self._subtotal(g, name), None, scalar)

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(f"A total is a sum over entities, and cannot be set. Change '{name}' with `+=` or `-=`.")

"""Parameters and totals in compiled code. Both are words in shared memory, so changing one compiles nothing."""

from typing import Any

from numba.core import types

from tickfence.model import field_rules
from tickfence.model.field_types import TEXT
from tickfence.shm_layout.storage.schema import Field, FieldType
from .. import accessors
from .base import ModelType, Operation
from .build import Arg, Emit, refusal
from .fields import assemble, numba_type, scalars_for


class _Named(ModelType):
    def __init__(self, name: str, fields: tuple[Field, ...]) -> None:
        self.fields = {field.name: field.type for field in fields}
        super().__init__(name, repr(self.fields))

    def kind(self, name: str) -> FieldType:
        return field_rules.lookup(self.name, self.fields, name, refusal)

    def _bindings(self, g: Emit, source: str, name: str) -> list[int]:
        return [g.build.bind(source, f"{self}.{name}", column) for column in range(self.kind(name).width)]

    def _read(self, g: Emit, source: str, name: str) -> Any:
        kind, bindings = self.kind(name), self._bindings(g, source, name)
        return assemble(g, kind, [g.call(accessors.get_word, (at, kind.scalar), kind.scalar) for at in bindings])


class ParamsType(_Named):
    def attribute(self, name: str) -> Operation:
        if self.kind(name) is TEXT:
            raise refusal(field_rules.READS_TEXT.format(owner=self, name=name))
        return numba_type(self.kind(name)), lambda g, _: self._read(g, "param", name)

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(field_rules.SETS_PARAMETER.format(name=name))


class TotalsType(_Named):
    """`totals.x += y` reads and writes the entity's own subtotal; any other read is of the total so far."""

    def attribute(self, name: str) -> Operation:
        def emit(g: Emit, own: Arg) -> Any:
            g.build.access.sums.setdefault(f"{self}.{name}", g.build.place)
            return self._read(g, "total", name)

        return numba_type(self.kind(name)), emit

    def _subtotals(self, g: Emit, name: str) -> list[tuple[Any, Any]]:
        """The name and the kind of the local that holds each column."""
        g.build.access.counts.setdefault(f"{self}.{name}", g.build.place)
        kind, bindings = self.kind(name), self._bindings(g, "partials", name)
        g.build.counted |= dict.fromkeys(bindings, kind)
        return [(("subtotal", binding), kind.scalar) for binding in bindings]

    def read_subtotal(self, g: Emit, name: str) -> Any:
        return assemble(g, self.kind(name), [g.call(accessors.get_local, at, at[1]) for at in self._subtotals(g, name)])

    def write_subtotal(self, g: Emit, name: str, value: Arg) -> None:
        is_exact = value.type == types.float64 == numba_type(self.kind(name))
        scalars = [value.value] if is_exact else scalars_for(g, value, self.kind(name), f"{self}.{name}")
        for local, scalar in zip(self._subtotals(g, name), scalars, strict=True):
            g.call(accessors.set_local, local, None, scalar)

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(field_rules.SETS_TOTAL.format(name=name))

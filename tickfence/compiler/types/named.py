"""Parameters and totals in compiled code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from tickfence.effects.bindings import Binding, ParameterWord, TotalArray, TotalWord
from tickfence.effects.resources import Parameter, Resource, Total
from tickfence.kernel import f32
from tickfence.kernel.kinds import F32
from tickfence.merges.totals import BinsOf, Partials
from tickfence.model import rules
from tickfence.model.arrays import ArrayType
from tickfence.model.field_types import ExtremeType
from tickfence.operations.interface.immediate import add_to_total, get_total
from tickfence.shm_layout.storage.schema import Field, FieldType
from tickfence.workers.systems import accessors, elements
from .arrays import Elements, Source
from .base import Emitter, ModelType
from .build import Arg, Emit, current, refusal
from .values import amounts_for, assemble, numba_type


@dataclass(frozen=True)
class _Parameter(Source):
    def size(self, g: Emit, axis: int) -> Any:
        g.build.access.read(Parameter(self.what))
        return g.word(ParameterWord(self.what, 1 + axis))

    def read(self, g: Emit, owner: Any, number: Any) -> Any:
        g.build.access.read(Parameter(self.what))
        return g.call(accessors.get_other, (ParameterWord(self.what, 0), self.kind.scalar), self.kind.scalar, number)

    def write(self, g: Emit, owner: Any, number: Any, scalar: Any) -> None:
        raise g.build.error(rules.SETS_PARAMETER.format(name=self.what.rpartition(".")[2]))


@dataclass(frozen=True)
class Histogram(Source):
    """An array total. The update `totals.a[i] += x` becomes `add(..., 0 + x)`, and any other read is of the sum."""

    def read(self, g: Emit, owner: Any, number: Any) -> Any:
        g.build.access.read(Total(self.what))
        kind = self.kind.scalar
        value = g.call(accessors.get_other, (TotalArray(self.what), kind), kind, number)
        return g.builder.fptrunc(value, F32) if self.kind.of.shape else value

    def write(self, g: Emit, owner: Any, number: Any, scalar: Any) -> None:
        raise g.build.error(rules.sets_total(self.what.rpartition(".")[2], self.kind))

    def add(self, g: Emit, array: Arg, index: Arg, amount: Arg) -> None:
        g.build.access.write(Total(self.what))
        numbers = array.type.numbers_at(g, array, index)
        amounts = amounts_for(g, amount, self.kind.of, f"An element of {self.what}")
        for number, part in zip(numbers, amounts, strict=True):
            if g.build.access.in_turns:
                add_to_total(cast(Any, g), self.what, self.kind, number, part)
            else:
                g.build.binned[binding := g.build.bind(BinsOf(self.what))] = self.kind.scalar
                g.call(elements.tally, (binding, self.kind.scalar), None, number, part)


class _Named(ModelType):
    """Parameters or totals. Both are words in shared memory, so changing one compiles nothing."""

    def __init__(self, name: str, fields: tuple[Field, ...]) -> None:
        self.fields = {field.name: field.type for field in fields}
        super().__init__(name, repr(self.fields))

    def kind(self, name: str) -> FieldType:
        return rules.lookup(self.name, self.fields, name, refusal)

    def _array(self, source: type[Source], name: str) -> Emitter | None:
        if not isinstance(kind := self.kind(name), ArrayType):
            return None
        array = Elements(source(f"{self}.{name}", kind))
        return array, lambda g, _: array.view(g)

    def _value(self, name: str, resource: type[Resource], word: Callable[[str, int], Binding]) -> Emitter:
        kind, full_name = self.kind(name).in_system, f"{self}.{name}"

        def emit(g: Emit, _: Arg) -> Any:
            g.build.access.read(resource(full_name))
            return assemble(g, kind, [g.word(word(full_name, column), kind.scalar) for column in range(kind.width)])

        return numba_type(kind), emit


class ParamsType(_Named):
    def attribute(self, name: str) -> Emitter:
        return self._array(_Parameter, name) or self._value(name, Parameter, ParameterWord)

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(rules.SETS_PARAMETER.format(name=name))


class TotalsType(_Named):
    """An update such as `totals.x += y` acts on the entity's own subtotal; any other read is of the total so far.

    In turns, each update has a subtotal of its own, which goes into the total at once.
    """

    def attribute(self, name: str) -> Emitter:
        in_turns = current.get().access.in_turns
        return self._array(Histogram, name) or (self._live(name) if in_turns else self._value(name, Total, TotalWord))

    def _in_system(self, g: Emit, name: str, parts: list[Any]) -> Any:
        kind = self.kind(name).in_system
        return assemble(g, kind, [g.builder.fptrunc(part, F32) for part in parts] if kind.scalar is f32 else parts)

    def _live(self, name: str) -> Emitter:
        kind, full_name = self.kind(name), f"{self}.{name}"

        def emit(g: Emit, _: Arg) -> Any:
            g.build.access.read(Total(full_name))
            constants = TotalArray(full_name), kind.scalar
            numbers = map(g.constant, range(kind.width))
            return self._in_system(g, name, [g.call(get_total, constants, kind.scalar, at) for at in numbers])

        return numba_type(kind.in_system), emit

    def _subtotals(self, g: Emit, name: str) -> list[tuple[Any, Any]]:
        """The name and the kind of the local that holds each column."""
        kind, full_name = self.kind(name), f"{self}.{name}"
        g.build.access.write(Total(full_name))
        bindings = [g.build.bind(Partials(full_name, column, g.build.me.name)) for column in range(kind.width)]
        g.build.counted |= dict.fromkeys(bindings, kind)
        return [(("subtotal", binding), kind.scalar) for binding in bindings]

    def read_subtotal(self, g: Emit, name: str) -> Any:
        if g.build.access.in_turns:
            kind = self.kind(name)
            return self._in_system(g, name, [g.constant(kind.identity, kind.scalar)] * kind.width)
        return self._in_system(g, name, [g.call(accessors.get_local, at, at[1]) for at in self._subtotals(g, name)])

    def write_subtotal(self, g: Emit, name: str, value: Arg) -> None:
        kind, b = self.kind(name), g.builder
        scalars = amounts_for(g, value, kind, f"{self}.{name}")
        if g.build.access.in_turns:
            g.build.access.write(Total(f"{self}.{name}"))
            for number, scalar in enumerate(scalars):
                add_to_total(cast(Any, g), f"{self}.{name}", kind, g.constant(number), scalar)
            return
        for local, scalar in zip(self._subtotals(g, name), scalars, strict=True):
            if isinstance(kind, ExtremeType) and kind.scalar is float:  # a NaN is passed over, in `max(nan, x)` too
                before = g.call(accessors.get_local, local, float)
                scalar = b.select(b.fcmp_ordered("==", scalar, scalar), scalar, before)
            g.call(accessors.set_local, local, None, scalar)

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(rules.sets_total(name, self.kind(name)))

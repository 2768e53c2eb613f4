"""The fields of entities, parameters and totals in compiled code: their types, and the check on what is assigned."""

import itertools
from typing import Any

import numpy as np
from numba.core import types

from tickfence.kernel import f32
from tickfence.kernel.kinds import F32, F64, I1, I64
from tickfence.model import rules
from tickfence.model.field_types import TEXT, ExtremeType, VectorType
from tickfence.model.rules import SETS_FLOAT
from tickfence.shm_layout.storage.schema import Field, FieldType
from .. import accessors
from ..access import BLAMED
from .base import Function, ModelType, Operation, as_number, is_number, is_whole
from .build import Arg, Emit, refusal
from .vectors import VecType, components, dims_of


def numba_type(kind: FieldType) -> Any:
    """Every integer is 64 bits in a system, so that arithmetic on a narrow field does not wrap."""
    if isinstance(kind, VectorType):
        return VecType(kind.width)
    return {float: types.float64, f32: types.float32, bool: types.boolean}.get(kind.scalar, types.int64)


def assemble(g: Emit, kind: FieldType, scalars: list[Any]) -> Any:
    """The value whose columns are `scalars`: the inverse of `scalars_for`."""
    return g.make(numba_type(kind), *scalars) if kind.shape else scalars[0]


def require_member(g: Emit, number: Any, kind: FieldType, what: str) -> None:
    """Fail the tick unless an int64 is a member of an enum. Each run of consecutive members is one comparison."""
    b, outside = g.builder, I1(1)
    for _, run in itertools.groupby(enumerate(sorted(kind.names)), lambda pair: pair[1] - pair[0]):
        (_, first), *rest = run
        outside = b.and_(outside, b.icmp_unsigned(">", b.sub(number, I64(first)), I64(len(rest))))
    g.fail_if(outside, rules.SETS_STRANGER.format(what=what, kind=kind, number=BLAMED), number)


def scalars_for(g: Emit, value: Arg, kind: FieldType, what: str, checked: bool = True) -> list[Any]:
    """A value as one number per column of a field. One that the field cannot hold fails the tick."""
    value, b = g.present(value), g.builder
    if not ((dims_of(value.type),) == kind.shape if kind.shape else is_number(value.type)):
        wanted = f"a {kind}(...)" if kind.shape else "one number"
        remedy = "Make it an IntEnum." if isinstance(value.type, types.EnumMember) else f"Give it {wanted}."
        raise g.build.error(f"{what} is of type {kind}, and this is {types.unliteral(value.type)}. {remedy}")
    if kind.dtype.kind == "f":
        parts = components(g, value) if kind.shape else [as_number(g, value, numba_type(kind))]
        # One NaN for all: its other bits would depend on which instructions computed it.
        return [b.select(b.fcmp_unordered("!=", part, part), part.type(float("nan")), part) for part in parts]
    if not is_whole(value.type):
        raise g.build.error(SETS_FLOAT.format(what=what, kind=kind, cast="bool" if kind.scalar is bool else "int"))
    number = as_number(g, value, numba_type(kind))
    if kind.members:
        require_member(g, number, kind, what)
    elif checked and kind.dtype.kind != "b" and kind.dtype.itemsize < 8:
        limits = np.iinfo(kind.dtype)
        outside = b.icmp_unsigned(">", b.sub(number, I64(limits.min)), I64(limits.max - limits.min))
        g.fail_if(outside, f"{what} holds {kind.holds}, and the value is not one. Clamp it, or use a wider type.")
    return [number]


def amounts_for(g: Emit, value: Arg, kind: FieldType, what: str) -> list[Any]:
    """A value as one 64-bit number per column of a total."""
    if value.type == types.float64 == numba_type(kind.in_system):
        return [value.value]
    scalars = scalars_for(g, value, kind.in_system, what)
    return [g.builder.fpext(scalar, F64) if scalar.type == F32 else scalar for scalar in scalars]


def enum_constructor(kind: FieldType) -> Function:
    """`State(number)`: the number itself, once it is known to be a member."""

    def plan(number: Any) -> Operation:
        return types.int64, lambda g, number: scalars_for(g, number, kind, f"The argument of {kind}()")[0]

    return Function(repr(kind), plan)


class _Named(ModelType):
    """Parameters or totals. Both are words in shared memory, so changing one compiles nothing."""

    def __init__(self, name: str, fields: tuple[Field, ...]) -> None:
        self.fields = {field.name: field.type for field in fields}
        super().__init__(name, repr(self.fields))

    def kind(self, name: str) -> FieldType:
        return rules.lookup(self.name, self.fields, name, refusal)

    def _bindings(self, g: Emit, source: str, name: str) -> list[int]:
        return [g.build.bind(source, f"{self}.{name}", column) for column in range(self.kind(name).width)]

    def _read(self, g: Emit, source: str, name: str) -> Any:
        kind, bindings = self.kind(name).in_system, self._bindings(g, source, name)
        return assemble(g, kind, [g.call(accessors.get_word, (at, kind.scalar), kind.scalar) for at in bindings])


class ParamsType(_Named):
    def attribute(self, name: str) -> Operation:
        if self.kind(name) is TEXT:
            raise refusal(rules.READS_TEXT.format(owner=self, name=name))
        return numba_type(self.kind(name)), lambda g, _: self._read(g, "param", name)

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(rules.SETS_PARAMETER.format(name=name))


class TotalsType(_Named):
    """An update such as `totals.x += y` acts on the entity's own subtotal; any other read is of the total so far."""

    def attribute(self, name: str) -> Operation:
        def emit(g: Emit, own: Arg) -> Any:
            g.build.access.sums.setdefault(f"{self}.{name}", g.build.place)
            return self._read(g, "total", name)

        return numba_type(self.kind(name).in_system), emit

    def _subtotals(self, g: Emit, name: str) -> list[tuple[Any, Any]]:
        """The name and the kind of the local that holds each column."""
        g.build.access.counts.setdefault(f"{self}.{name}", g.build.place)
        kind, bindings = self.kind(name), self._bindings(g, "partials", name)
        g.build.counted |= dict.fromkeys(bindings, kind)
        return [(("subtotal", binding), kind.scalar) for binding in bindings]

    def read_subtotal(self, g: Emit, name: str) -> Any:
        kind = self.kind(name).in_system
        parts = [g.call(accessors.get_local, at, at[1]) for at in self._subtotals(g, name)]
        return assemble(g, kind, [g.builder.fptrunc(part, F32) for part in parts] if kind.scalar is f32 else parts)

    def write_subtotal(self, g: Emit, name: str, value: Arg) -> None:
        kind, b = self.kind(name), g.builder
        scalars = amounts_for(g, value, kind, f"{self}.{name}")
        for local, scalar in zip(self._subtotals(g, name), scalars, strict=True):
            if isinstance(kind, ExtremeType) and kind.scalar is float:  # a NaN is passed over, in `max(nan, x)` too
                before = g.call(accessors.get_local, local, float)
                scalar = b.select(b.fcmp_ordered("==", scalar, scalar), scalar, before)
            g.call(accessors.set_local, local, None, scalar)

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(rules.sets_total(name, self.kind(name)))

"""The value of a field, a parameter or a total in compiled code: its type, and the check on what is assigned."""

import itertools
from typing import Any

import numpy as np
from numba.core import types

from tickfence.effects.compiled import BLAMED
from tickfence.kernel import f32
from tickfence.kernel.kinds import F32, F64, I1, I64
from tickfence.model import rules
from tickfence.model.field_types import VectorType
from tickfence.model.rules import SETS_FLOAT
from tickfence.shm_layout.storage.schema import FieldType
from .base import Emitter, Function, as_number, is_number, is_whole
from .build import Arg, Emit
from .text import TEXT, code_in, is_text
from .vectors import VecType, dims_of, from_singles, singles


def numba_type(kind: FieldType) -> Any:
    """A field's type inside a system. Every integer is 64 bits, so that arithmetic on a narrow field does not wrap."""
    if isinstance(kind, VectorType):
        return VecType(kind.width)
    if kind.is_text:
        return TEXT
    return {float: types.float64, f32: types.float32, bool: types.boolean}.get(kind.scalar, types.int64)


def assemble(g: Emit, kind: FieldType, scalars: list[Any]) -> Any:
    """The value whose columns are `scalars`: the inverse of `scalars_for`."""
    return from_singles(g, scalars) if kind.shape else g.make(TEXT, *scalars) if kind.is_text else scalars[0]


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
    if kind.is_text and not is_text(value.type):
        raise g.build.error(rules.SETS_TEXT.format(what=what, given=types.unliteral(value.type)))
    if kind.is_text:
        return [code_in(g, value)]
    if not ((dims_of(value.type),) == kind.shape if kind.shape else is_number(value.type)):
        wanted = f"a {kind}(...)" if kind.shape else "one number"
        remedy = "Make it an IntEnum." if isinstance(value.type, types.EnumMember) else f"Give it {wanted}."
        raise g.build.error(f"{what} is of type {kind}, and this is {types.unliteral(value.type)}. {remedy}")
    if kind.dtype.kind == "f":
        parts = singles(g, value) if kind.shape else [as_number(g, value, numba_type(kind))]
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

    def plan(number: Any) -> Emitter:
        return types.int64, lambda g, number: scalars_for(g, number, kind, f"The argument of {kind}()")[0]

    return Function(repr(kind), plan)

"""How a field's type looks in a system, and the check on what is assigned to it."""

from typing import Any

import numpy as np
from numba.core import types

from tickfence.kernel import f32
from tickfence.kernel.kinds import I64
from tickfence.model.field_rules import SETS_FLOAT
from tickfence.model.field_types import VectorType
from tickfence.shm_layout.storage.schema import FieldType
from .base import as_number, is_number, is_whole
from .build import Arg, Emit
from .vectors import VecType, components, dims_of


def numba_type(kind: FieldType) -> Any:
    """Every integer is 64 bits in a system, so that arithmetic on a narrow field does not wrap."""
    if isinstance(kind, VectorType):
        return VecType(kind.width)
    return {float: types.float64, f32: types.float32, bool: types.boolean}.get(kind.scalar, types.int64)


def holds_one(kind: FieldType) -> str:
    return f"a {kind}(...)" if kind.shape else "one number"


def assemble(g: Emit, kind: FieldType, scalars: list[Any]) -> Any:
    """The value whose columns are `scalars`: the inverse of `scalars_for`."""
    return g.make(numba_type(kind), *scalars) if kind.shape else scalars[0]


def scalars_for(g: Emit, value: Arg, kind: FieldType, what: str, checked: bool = True) -> list[Any]:
    """A value as one number per column of a field. One that the field cannot hold fails the tick."""
    value, b = g.present(value), g.builder
    if not ((dims_of(value.type),) == kind.shape if kind.shape else is_number(value.type)):
        remedy = "Make it an IntEnum." if isinstance(value.type, types.EnumMember) else f"Give it {holds_one(kind)}."
        raise g.build.error(f"{what} is of type {kind}, and this is {types.unliteral(value.type)}. {remedy}")
    if kind.dtype.kind == "f":
        parts = components(g, value) if kind.shape else [as_number(g, value, numba_type(kind))]
        # One NaN for all: its other bits would depend on which instructions computed it.
        return [b.select(b.fcmp_unordered("!=", part, part), part.type(float("nan")), part) for part in parts]
    if not is_whole(value.type):
        raise g.build.error(SETS_FLOAT.format(what=what, kind=kind, cast="bool" if kind.scalar is bool else "int"))
    number = as_number(g, value, numba_type(kind))
    if checked and kind.dtype.kind != "b" and kind.dtype.itemsize < 8:
        limits = np.iinfo(kind.dtype)
        outside = b.icmp_unsigned(">", b.sub(number, I64(limits.min)), I64(limits.max - limits.min))
        g.fail_if(outside, f"{what} holds {kind.holds}, and the value is not one. Clamp it, or use a wider type.")
    return [number]

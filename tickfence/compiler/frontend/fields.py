"""How a field's type looks in a system, and the check on what is assigned to it."""

from typing import Any

import numpy as np
from numba.core import types

from tickfence.kernel import f32
from tickfence.kernel.kinds import I64
from tickfence.model.values import holds
from tickfence.shm_layout.storage.schema import FieldType
from .base import as_number, is_number, is_whole
from .build import Arg, Emit
from .vectors import VecType, components, dims_of


def numba_type(kind: FieldType) -> Any:
    """Every integer is 64 bits in a system, so that arithmetic on a narrow field does not wrap."""
    if kind.dims:
        return VecType(kind.dims)
    return {float: types.float64, f32: types.float32, bool: types.boolean}.get(kind.scalar, types.int64)


def holds_one(kind: FieldType) -> str:
    return f"a {kind}(...)" if kind.dims else "one number"


def assemble(g: Emit, kind: FieldType, scalars: list[Any]) -> Any:
    return g.make(VecType(kind.dims), *scalars) if kind.dims else scalars[0]


def scalars_for(g: Emit, value: Arg, kind: FieldType, what: str, checked: bool = True) -> list[Any]:
    """A value as one number per column of a field. One that the field cannot hold fails the tick."""
    value, b = g.present(value), g.builder
    if dims_of(value.type) != kind.dims or not (kind.dims or is_number(value.type)):
        remedy = "Make it an IntEnum." if isinstance(value.type, types.EnumMember) else f"Give it {holds_one(kind)}."
        raise g.build.error(f"{what} is of type {kind}, and this is {types.unliteral(value.type)}. {remedy}")
    if kind.dtype.kind == "f":
        parts = components(g, value) if kind.dims else [as_number(g, value, numba_type(kind))]
        # One NaN for all: its other bits would depend on which instructions computed it.
        return [b.select(b.fcmp_unordered("!=", part, part), part.type(float("nan")), part) for part in parts]
    if not is_whole(value.type):
        raise g.build.error(
            f"{what} holds {holds(kind)}, and this is a float. Wrap it in {'bool' if kind.scalar is bool else 'int'}()."
        )
    number = as_number(g, value, numba_type(kind))
    if checked and kind.dtype.kind != "b" and kind.dtype.itemsize < 8:
        limits = np.iinfo(kind.dtype)
        outside = b.icmp_unsigned(">", b.sub(number, I64(limits.min)), I64(limits.max - limits.min))
        g.fail_if(outside, f"{what} holds {holds(kind)}, and the value is not one. Clamp it, or use a wider type.")
    return [number]

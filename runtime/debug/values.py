"""The value of a field, a parameter or a total in debug mode, and the check on what is assigned."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any

import numpy as np

from tickfence.errors import ModelError
from tickfence.model import rules
from tickfence.model.field_types import VectorType
from tickfence.model.maps.text import checked_texts
from tickfence.model.vectors import Vector
from tickfence.shm_layout.storage.interned import Interned
from tickfence.shm_layout.storage.schema import FieldType
from .numbers import VECTORS, Double, Single, Whole, as_operand, wrapped
from .sums import Broadcast

INTERNED: ContextVar[Interned] = ContextVar("interned")  # of the world whose system is running


@contextlib.contextmanager
def interning(interned: Interned) -> Iterator[None]:
    token = INTERNED.set(interned)
    try:
        yield
    finally:
        INTERNED.reset(token)


class NoSuchName(ModelError, AttributeError):
    """An unknown attribute. It is an `AttributeError` too, as debuggers probe for attributes."""


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral | np.bool_)


def is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_)


def value_of(kind: FieldType, scalars: Sequence[Any]) -> Any:
    """The value whose columns are `scalars`, with the arithmetic of compiled code."""
    if isinstance(kind, VectorType):
        return VECTORS[kind.width](*map(Single, scalars))
    if kind.dtype.kind == "f":
        return (Double if kind.scalar is float else Single)(scalars[0])
    return bool(scalars[0]) if kind.scalar is bool else Whole(scalars[0])


def scalars_for(value: Any, kind: FieldType, what: str, checked: bool = True) -> list[Any]:
    """A value as one number per column of a field."""
    if kind.is_text and not isinstance(value, str):
        raise ModelError(rules.SETS_TEXT.format(what=what, given=repr(value)))
    if kind.is_text:
        return [INTERNED.get().encode(checked_texts(value, what)).item()]
    value = (value,) * kind.width if kind.shape and isinstance(value, Broadcast) else value
    parts = list(value) if kind.shape and isinstance(value, Vector | tuple) else [value]
    parts = [as_operand(part) for part in parts]
    if len(parts) != kind.width or not all(map(is_number, parts)):
        raise ModelError(f"{what} is a {kind}, and cannot take {value!r}.")
    if kind.dtype.kind == "f":
        return [(float if kind.scalar is float else Single)(part) if part == part else math.nan for part in parts]
    if not is_whole(value):
        cast = "bool" if kind.scalar is bool else "int"
        raise ModelError(rules.SETS_FLOAT.format(what=what, kind=kind, cast=cast))
    if kind.scalar is bool:
        return [bool(value)]
    if kind.members and wrapped(value) not in kind.names:
        raise ModelError(rules.SETS_STRANGER.format(what=what, kind=kind, number=wrapped(value)))
    limits = np.iinfo(kind.dtype)
    if checked and not limits.min <= wrapped(value) <= limits.max:
        raise ModelError(f"{what} holds {kind.holds}, and {value} is outside that. Clamp it, or use a wider type.")
    return [wrapped(value)]

"""Entities and parameters as Python objects. Each enforces the compiler's rules, at the offending line."""

import functools
import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from tickfence.errors import ModelError
from tickfence.model import rules
from tickfence.model.declare import Archetype
from tickfence.model.field_types import TEXT, VectorType
from tickfence.model.methods import methods_of, why_unreadable
from tickfence.model.signature import is_kind
from tickfence.model.vectors import Vector
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, Field, FieldType, Schema
from .numbers import VECTORS, Double, Single, Whole, as_operand, wrapped
from .sums import Broadcast

Columns = dict[str, list[Any]]  # by field, an array for each of its scalars


class NoSuchName(ModelError, AttributeError):
    """An `AttributeError` too, as debuggers probe for attributes."""


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral | np.bool_)


def is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_)


def value_of(kind: FieldType, scalars: Sequence[Any]) -> Any:
    """The value whose columns are `scalars`, with the arithmetic of compiled code."""
    if isinstance(kind, VectorType):
        return VECTORS[kind.width](*scalars)
    if kind.dtype.kind == "f":
        return (Double if kind.scalar is float else Single)(scalars[0])
    return bool(scalars[0]) if kind.scalar is bool else Whole(scalars[0])


def scalars_for(value: Any, kind: FieldType, what: str, checked: bool = True) -> list[Any]:
    """A value as one number per column of a field."""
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


class _Method(functools.partial[Any]):
    def __bool__(self) -> bool:
        raise ModelError(f"`{self.func.__name__}` has no truth. It is a method, so call it: `{self.func.__name__}()`.")


class Entity:
    """Another entity: read-only, and as it was when the system began."""

    __slots__ = ("__dict__",)
    _archetype: Any
    _schema: Schema
    _columns: Columns
    _row: int

    def __init__(self, archetype: Any, columns: Columns, row: int) -> None:
        vars(self).update(_archetype=archetype, _schema=archetype._schema, _columns=columns, _row=row)

    def _field(self, name: str) -> Field:
        return rules.lookup(self._schema.name, self._schema.by_name, name, NoSuchName)

    def _store(self, name: str, value: Any) -> None:
        scalars = scalars_for(value, self._field(name).type, f"{self._schema.name}.{name}")
        for column, scalar in zip(self._columns[name], scalars, strict=True):
            column[self._row] = scalar

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name not in self._schema.by_name and name in (methods := methods_of(self._archetype)):
            bound = methods[name].__get__(self, self._archetype)
            return bound if isinstance(methods[name], property) else _Method(bound)
        if name not in self._schema.by_name and (reason := why_unreadable(self._archetype, name)):
            raise NoSuchName(reason)
        return value_of(self._field(name).type, [column[self._row] for column in self._columns[name]])

    def __setattr__(self, name: str, value: Any) -> None:
        raise ModelError(rules.SETS_OTHER.format(name=name, owner=self._schema.name))

    def __eq__(self, other: object) -> bool:
        if isinstance(self, Newborn) or isinstance(other, Newborn) or not isinstance(other, Entity):
            return self is other
        return (self._schema.name, self._row) == (other._schema.name, other._row)

    def __lt__(self, other: object) -> bool:
        raise ModelError(rules.NO_ORDER)

    __gt__ = __le__ = __ge__ = __lt__

    def __hash__(self) -> int:
        return hash((self._schema.name, self._row))

    def __dir__(self) -> list[str]:
        return list(self._columns)

    def __repr__(self) -> str:
        return f"{self._schema.name}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._columns)})"


class Me(Entity):
    def __setattr__(self, name: str, value: Any) -> None:
        self._field(name)
        if name == "id":
            raise ModelError(rules.SETS_ID)
        if name in PLACE_FIELDS and self._schema.static:
            raise ModelError(f"It moves or resizes {self._schema.name}, which is static. Remove static=True.")
        if not self._columns[name][0].flags.writeable:
            raise ModelError(f"Only a system whose own code says `me.{name} = ...` can change '{name}'.")
        self._store(name, value)


class Newborn(Entity):
    """Its columns are those of one record."""

    def _field(self, name: str) -> Field:
        if name == "id":
            raise NoSuchName(rules.READS_NEWBORN_ID)
        return super()._field(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._store(name, value)


def is_instance(value: Any, kinds: Any) -> bool:
    """`isinstance`, which also knows an entity by its archetype's name."""
    if not isinstance(value, Entity):
        return isinstance(value, kinds)
    choices = kinds if isinstance(kinds, tuple) else get_args(kinds) or (kinds,)
    return any(is_kind(kind, Archetype) and kind.__name__ == value._schema.name for kind in choices)


def type_of(value: Any, *rest: Any) -> Any:
    """`type`, which gives an entity's archetype."""
    return value._archetype if isinstance(value, Entity) else type(value, *rest)


class NamedView:
    _name: str
    _kinds: dict[str, FieldType]
    _values: dict[str, Any]

    def __init__(self, cls: Any, values: dict[str, Any]) -> None:
        """`values` are by full name."""
        kinds = {field.name: field.type for field in cls._fields}
        own = {name: values[f"{cls.__name__}.{name}"] for name in kinds}
        vars(self).update(_name=cls.__name__, _kinds=kinds, _values=own)

    def _kind(self, name: str) -> FieldType:
        if name.startswith("__"):
            raise AttributeError(name)
        return rules.lookup(self._name, self._kinds, name, NoSuchName)

    def __dir__(self) -> list[str]:
        return list(self._kinds)

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(f'{name}={value!r}' for name, value in self._values.items())})"


class ParamsView(NamedView):
    def __getattr__(self, name: str) -> Any:
        if (kind := self._kind(name)) is TEXT:
            raise NoSuchName(rules.READS_TEXT.format(owner=self._name, name=name))
        return value_of(kind, np.ravel(self._values[name]).tolist())

    def __setattr__(self, name: str, value: Any) -> None:
        raise ModelError(rules.SETS_PARAMETER.format(name=name))

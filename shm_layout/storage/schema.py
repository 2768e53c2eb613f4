"""An archetype's fields, and the scalar columns that they are stored as."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tickfence.kernel import f32, i32, u8

AXES = "xyz"
RECORD_HEADER = [("$key", np.int64), ("$cell", np.int32), ("$table", np.int32)]


@dataclass(frozen=True)
class FieldType:
    name: str
    scalar: Any
    dims: int = 0

    def __repr__(self) -> str:
        return self.name

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.scalar)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.dims,) if self.dims else ()


FIELD_TYPES = {
    kind.name: kind
    for kind in (
        FieldType("float", float),
        FieldType("int", int),
        FieldType("bool", bool),
        FieldType("f32", f32),
        FieldType("i32", i32),
        FieldType("u8", u8),
        FieldType("Vec2", f32, 2),
        FieldType("Vec3", f32, 3),
    )
}


@dataclass(frozen=True)
class Field:
    name: str
    type: FieldType
    default: Any = 0


ID = Field("id", FIELD_TYPES["int"])


@dataclass(frozen=True)
class Schema:
    """What identifies an archetype, and its class options."""

    name: str
    fields: tuple[Field, ...]
    static: bool = False
    swept: bool = False
    cell_size: float | None = None
    margin: float | None = None

    @functools.cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in (ID, *self.fields)}

    @property
    def dims(self) -> int:
        """0 for an archetype without a position."""
        return self.by_name["pos"].type.dims if "pos" in self.by_name else 0

    @property
    def boxes(self) -> bool:
        return "half" in self.by_name

    @functools.cached_property
    def stored(self) -> tuple[Field, ...]:
        """The fields in column order: widest first, so that a record needs no padding, and then by name."""
        return (ID, *sorted(self.fields, key=lambda field: (-field.type.dtype.itemsize, field.name)))

    @property
    def identity(self) -> tuple[str, list[tuple[str, FieldType]]]:
        """Two declarations with the same identity are one archetype, whatever their order and defaults."""
        return self.name, [(field.name, field.type) for field in self.stored]

    @functools.cached_property
    def columns(self) -> tuple[FieldType, ...]:
        return tuple(field.type for field in self.stored for _ in range(field.type.dims or 1))

    def columns_of(self, name: str) -> range:
        field = self.by_name[name]
        first = sum(before.type.dims or 1 for before in self.stored[: self.stored.index(field)])
        return range(first, first + (field.type.dims or 1))

    @functools.cached_property
    def record(self) -> np.dtype[Any]:
        """One entity outside any cluster: a `Record` header, then its columns' values."""
        values = [(field.name, field.type.dtype, field.type.shape) for field in self.stored]
        return np.dtype([*RECORD_HEADER, *values], align=True)

    def offset_of(self, name: str) -> int:
        """Where a field lies in a record."""
        assert self.record.fields is not None
        return self.record.fields[name][1]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{field.name}: {field.type}' for field in self.fields)})"

"""An archetype's fields, and the scalar columns that they are stored as."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .reduction import SUM, Reduction

AXES = "xyz"
PLACE_FIELDS = ("pos", "half")
# In a world where float32 is coarse, a hidden field holds what rounding took from `pos`, so that small moves add up.
REMAINDER = "pos remainder"
GEOMETRY = "geometry"
RECORD_HEADER = [("$key", np.int64), ("$cell", np.int32), ("$table", np.int32)]


@dataclass(frozen=True)
class FieldType:
    """The type of a field, a parameter or a total: `shape` numbers of one `scalar` kind, each in a column of its own.

    This class serves single numbers. `model/field_types.py` lists the types, and has the subclasses for other shapes.
    """

    name: str  # as messages and checkpoints spell it
    scalar: Any
    shape: tuple[int, ...] = ()
    reduction: Reduction = SUM  # as a total
    members: tuple[tuple[str, int], ...] = ()  # of an enum: the only numbers that a column may hold, with their names
    extent: tuple[int, ...] = ()  # of an array: the sizes of its axes, with which `shape` begins

    is_text: ClassVar[bool] = False
    is_interned: ClassVar[bool] = False  # its column holds codes, and the world's `Interned` their values

    def __repr__(self) -> str:
        """All that tells it from other types: it goes into the keys of compiled code."""
        return self.name

    def __str__(self) -> str:
        return self.name

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.scalar)

    @functools.cached_property
    def names(self) -> dict[int, str]:
        """The first name of each member, by its number."""
        names: dict[int, str] = {}
        for name, number in self.members:
            names.setdefault(number, name)
        return names

    @property
    def identity(self) -> Any:
        """What each column of a total starts the tick at."""
        return self.reduction.identity(self.scalar)

    @property
    def zero(self) -> Any:
        """The value of a field that has no default."""
        return self.scalar()

    @property
    def item(self) -> "FieldType":
        """The type of an array's elements. Any other type is its own."""
        return self

    @property
    def in_system(self) -> "FieldType":
        """The type of a total's value in a system, which may be narrower than its columns."""
        return self

    @property
    def as_stored(self) -> "FieldType":
        """The type without the names of its members, which change no digest."""
        return self

    @property
    def width(self) -> int:
        """The number of columns."""
        return math.prod(self.shape)

    @property
    def holds(self) -> str:
        """The range of one column, in words."""
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            return "whole numbers " + ("of 64 bits" if limits.bits == 64 else f"from {limits.min} to {limits.max}")
        return {"bool": "True or False", "float32": "numbers within ±3.4e38", "float64": "numbers"}[self.dtype.name]

    @property
    def takes(self) -> str:
        """The shape of one value, in words."""
        return f"{self.width} numbers" if self.shape else "one value"

    def accepts(self, shape: tuple[int, ...]) -> bool:
        """Whether one value may be given in this shape. A single number serves every column."""
        return shape in ((), self.shape)

    def column_names(self, name: str, separator: str = "_") -> list[str]:
        return [name]

    def to_columns(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Values of shape `(n, *shape)` as columns of shape `(width, n)`."""
        return rows.reshape(len(rows), self.width).T

    def from_columns(self, columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.stack(columns, axis=1).reshape(-1, *self.shape) if self.shape else columns[0]

    def from_numpy(self, array: NDArray[Any]) -> Any:
        """One value, as Python code is given it. `np.ravel` turns that back into a number per column."""
        return array.item()

    def from_interned(self, values: NDArray[Any]) -> NDArray[Any]:
        """An array of what `Interned` holds, as `read` gives it."""
        return values

    def for_python(self, value: Any) -> Any:
        """A value of `from_numpy` as an attribute of `Params` or `Totals`."""
        return value

    def as_default(self, value: Any) -> Any:
        """A value of `from_numpy` as a `Field` keeps it."""
        return value

    def shaped_by(self, default: Any, what: str) -> tuple["FieldType", Any]:
        """The type of an array that was declared with this default, and the default as `from_numpy` will take it."""
        return self, default

    def starting_at(self, default: Any) -> "FieldType":
        """The type of a total that was declared with this default."""
        return self


@dataclass(frozen=True)
class Field:
    name: str
    type: FieldType
    default: Any = 0
    declares_default: bool = dataclasses.field(default=False, compare=False, repr=False)  # not kept in a checkpoint


ID = Field("id", FieldType("int", int))


@dataclass(frozen=True)
class Schema:
    """What identifies an archetype, and its class options."""

    name: str
    fields: tuple[Field, ...]
    static: bool = False
    swept: bool = False
    cell_size: float | None = None
    margin: float | None = None
    has_remainder: bool = False  # the world decides this, and not the declaration
    ends: tuple["Schema", ...] = ()  # of a link: the archetypes that come into a world, or a system, with it
    undeclared: tuple[str, ...] = ()  # as a class sees its world's schema, the fields that it does not have

    keeper: ClassVar[str] = "entities"  # the kind of state that holds its rows
    is_hex: ClassVar[bool] = False
    refusal: ClassVar[str] = ""  # if they are not entities, what to tell someone who treats them as such
    fixed: ClassVar[tuple[str, ...]] = ()  # the fields that every spawn must give, and that nothing changes after

    def in_world(self, dims: int, is_coarse: bool) -> "Schema":
        """The same declaration, as a world of so many axes stores it. `is_coarse` is that of the world's grid."""
        return dataclasses.replace(self, has_remainder=True) if is_coarse and self.dims else self

    @property
    def with_ends(self) -> tuple["Schema", ...]:
        """It, and the archetypes whose deaths destroy its entities: of a link its ends, and theirs."""
        return self, *(each for end in self.ends for each in end.with_ends)

    @functools.cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in (ID, *self.fields)}

    @property
    def dims(self) -> int:
        """The number of axes of `pos`; 0 for an archetype without one."""
        return self.by_name["pos"].type.width if "pos" in self.by_name else 0

    @property
    def boxes(self) -> bool:
        return "half" in self.by_name

    @functools.cached_property
    def interned(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.type.is_interned)

    @functools.cached_property
    def has_geometry(self) -> bool:
        return not all(field.type.is_text for field in self.interned)

    @functools.cached_property
    def stored(self) -> tuple[Field, ...]:
        """The fields in column order: widest first, so that a record needs no padding, and then by name."""
        hidden = [Field(REMAINDER, self.by_name["pos"].type)] if self.has_remainder else []
        return (ID, *sorted([*self.fields, *hidden], key=lambda field: (-field.type.dtype.itemsize, field.name)))

    @functools.cached_property
    def stored_by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.stored}

    @property
    def identity(self) -> tuple[str, list[tuple[str, FieldType]]]:
        """What makes two declarations one archetype, whatever their fields' order and defaults."""
        return self.name, [(field.name, field.type) for field in self.stored if field.name != REMAINDER]

    def has_columns_of(self, other: "Schema") -> bool:
        return self is other or self.identity[1] == other.identity[1]

    @property
    def digested(self) -> str:
        """What a digest says of the archetype."""
        return str((self.name, [(field.name, field.type.as_stored) for field in self.stored]))

    @functools.cached_property
    def columns(self) -> tuple[FieldType, ...]:
        return tuple(field.type for field in self.stored for _ in range(field.type.width))

    @functools.cached_property
    def field_at(self) -> tuple[str, ...]:
        """The name of the field that each column belongs to."""
        return tuple(field.name for field in self.stored for _ in range(field.type.width))

    @functools.cached_property
    def _spans(self) -> dict[str, range]:
        ends = itertools.accumulate((field.type.width for field in self.stored), initial=0)
        return {field.name: range(*span) for field, span in zip(self.stored, itertools.pairwise(ends), strict=True)}

    def columns_of(self, name: str) -> range:
        return self._spans[name]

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
        return f"{self.name}({', '.join(f'{field.name}: {field.type!r}' for field in self.fields)})"

"""What the rows of a table can be coloured by: a field, an element of an array, or a vector's direction or length."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.model.field_types import VectorType
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, FieldType, Schema

Select = Callable[[NDArray[Any]], NDArray[Any]]  # from a whole column, the values of some rows

MOST_MEMBERS = 255  # an enum with more is shown as a number
MOST_TEXTS, OTHER_TEXTS = 12, -1


@dataclass(frozen=True)
class Colouring:
    name: str  # such as `state`, `bag.3` or `vel.length`
    field: str
    type: FieldType  # of the field, or of an array's elements
    element: int = 0
    aspect: str = ""  # of a vector
    texts: tuple[tuple[int, str], ...] = ()  # of a text field, the codes that get colours, once `with_texts` has chosen

    @property
    def members(self) -> dict[int, str]:
        """The names of an enum's or a bool's values. A number has none."""
        if self.type.scalar is bool:
            return {0: "False", 1: "True"}
        if self.type.is_text:
            return dict(self.texts)
        return self.type.names if len(self.type.names) <= MOST_MEMBERS else {}

    def with_texts(self, table: Rows, living: Select) -> "Colouring":
        """For a text field, the same with its commonest texts as members."""
        if not self.type.is_text:
            return self
        codes, counts = np.unique(self.values(table, living), return_counts=True)
        common = codes[np.argsort(-counts, kind="stable")[:MOST_TEXTS]].tolist() or [0]
        texts = sorted(((code, table.interned.values[code] or "(empty)") for code in common), key=lambda pair: pair[1])
        return replace(self, texts=(*texts, *[(OTHER_TEXTS, "(others)")] * (len(codes) > MOST_TEXTS)))

    def values(self, table: Rows, select: Select) -> NDArray[Any]:
        columns = table.schema.columns_of(self.field)
        if self.texts:
            codes = select(table.column(columns[0]))
            return np.where(np.isin(codes, list(self.members)), codes, OTHER_TEXTS)
        if not self.aspect:
            return select(table.column(columns[self.element]))
        axes = [select(table.column(column)) for column in columns]
        return np.arctan2(axes[1], axes[0]) if self.aspect == "direction" else np.sqrt(sum(a * a for a in axes))


@dataclass(frozen=True)
class Paint:
    """A layer's colouring, with what its legend needs. Only `values` depends on what is in sight."""

    colouring: Colouring
    values: NDArray[Any]  # of the rows that are drawn
    counts: list[int]  # of each member, over all rows
    sample: NDArray[Any]  # of a number, over all rows


def colourings_of(schema: Schema) -> dict[str, Colouring]:
    found = []
    for name, field in schema.by_name.items():
        kind = field.type
        if kind.extent:
            elements = [] if kind.item.shape else kind.column_names(name, ".")
            found += [Colouring(element, name, kind.item, index) for index, element in enumerate(elements)]
        elif not isinstance(kind, VectorType):
            found += [Colouring(name, name, kind)] * (kind.is_text or not kind.is_interned)
        elif name != "pos":
            found += [Colouring(f"{name}.{aspect}", name, kind, aspect=aspect) for aspect in ("direction", "length")]
    return {colouring.name: colouring for colouring in found}


def usual_colouring(schema: Schema, is_alone: bool) -> Colouring | None:
    """An enum if there is one. Else the first field, if it is a small code or no other layer needs telling apart."""
    own = [each for each in colourings_of(schema).values() if each.field not in ("id", *PLACE_FIELDS, *schema.fixed)]
    own.sort(key=lambda each: each.type.is_text)
    if enums := [each for each in own if each.type.members]:
        return enums[0]
    return own[0] if own and (is_alone or own[0].type.dtype == np.uint8) else None

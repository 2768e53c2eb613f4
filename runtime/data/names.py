"""A table's headings: what an archetype's scalars are called, which one a heading means, and how to cite a cell."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tickfence.errors import ConfigError
from tickfence.shm_layout.storage.schema import AXES, Field, Schema

TICK = "tick"


@dataclass(frozen=True)
class Destination:
    """A whole field, or one column of a field that has several."""

    field: Field
    axis: int | None = None

    @property
    def name(self) -> str:
        return self.field.name if self.axis is None else self.field.type.column_names(self.field.name)[self.axis]

    @property
    def scalars(self) -> list["Destination"]:
        has_columns = self.axis is None and self.field.type.shape
        return [Destination(self.field, axis) for axis in range(self.field.type.width)] if has_columns else [self]


def scalars_of(schema: Schema) -> dict[str, Destination]:
    """By column name, in the order declared, after `id`."""
    found: dict[str, Destination] = {}
    for target in (scalar for field in schema.by_name.values() for scalar in Destination(field).scalars):
        if (first := found.setdefault(target.name, target)) != target:
            raise ConfigError(
                f"The fields '{first.field.name}' and '{target.field.name}' of {schema.name} would both be the "
                f"column '{target.name}'. Rename one."
            )
    return found


def plain(heading: str) -> str:
    """A heading without the differences that people do not mean: ` Pos X` is `pos_x`."""
    words = re.split(r"[\s.\-]+", unicodedata.normalize("NFKC", heading).strip(" \t\r\n\"'#\ufeff\u200b"))
    return "_".join(words).casefold()


class Headings:
    """Knows every heading that means one of an archetype's fields."""

    def __init__(self, schema: Schema) -> None:
        scalars = scalars_of(schema)
        self._exact = {axis: scalars[f"pos_{axis}"] for axis in AXES[: schema.dims]}
        self._exact |= {f"{schema.name}.{name}": target for name, target in scalars.items()}
        self._exact |= {field.name: Destination(field) for field in schema.fields} | scalars
        self._loose: dict[str, Destination | None] = {}
        for name, target in self._exact.items():
            self._loose[plain(name)] = target if self._loose.get(plain(name), target) == target else None

    def meaning(self, heading: str) -> Destination | None:
        return self._exact.get(heading.strip()) or self._loose.get(plain(heading))

    def wanted(self, headings: Sequence[str]) -> dict[int, Destination]:
        """By position, the columns that fill a field. Ids are the world's to give."""
        meanings = enumerate(map(self.meaning, headings))
        return {index: target for index, target in meanings if target and target.name != "id"}


@dataclass(frozen=True)
class Sheet:
    """The headings and unchecked Arrow columns that every source of `spawn_from` is read into."""

    name: str  # as a message calls it
    headings: list[str]
    columns: dict[int, Any]  # Arrow arrays by position: at least those that fill a field
    rows: int
    row_name: Callable[[int], str] = "row {} (counting from 0)".format
    header_name: str = ""  # where the headings are, in a file that has them in a row
    delimiter: str = ""

    def cell(self, column: int, index: int) -> str:
        return f"{self.name}, {self.row_name(index)}, column '{self.headings[column].strip()}'"

    @property
    def header(self) -> str:
        return f"{self.name}, {self.header_name}" if self.header_name else self.name

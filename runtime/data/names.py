"""A table's headings: what an archetype's scalars are called, which one a heading means, and how to cite a cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tickfence.errors import ConfigError
from tickfence.shm_layout.storage.schema import AXES, Field, Schema
from ..entities.inputs import LoadOptions

TICK = "tick"
BRACKETED = r"[(\[](?!\d+[)\]]).*[)\]]"  # a unit; a bare number is an index or a year


class Destination(NamedTuple):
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
    """An archetype's scalars by column name, in the order declared, after `id`."""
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


def without_unit(heading: str) -> str:
    """A plain heading without its unit: `x/m`, `x (m)` and `X [m]` are all `x`."""
    return plain(re.sub(rf"(/[^,;|\t]+|{BRACKETED})['\"]?$", "", heading.strip()))


class Headings:
    """Knows every heading that means one of an archetype's fields, once the option `columns` has renamed it."""

    def __init__(self, schema: Schema, options: LoadOptions, takes_options: bool = True) -> None:
        """Learn an archetype's headings. Without `takes_options`, no message advises `columns` or `skip_rows`."""
        self.takes_options = takes_options
        self.options, scalars = options, scalars_of(schema)
        self._exact = {axis: scalars[f"pos_{axis}"] for axis in AXES[: schema.dims * (not schema.has_geometry)]}
        self._exact |= {f"{schema.name}.{name}": target for name, target in scalars.items()}
        self._exact |= {field.name: Destination(field) for field in schema.fields} | scalars
        self._loose: dict[str, Destination | None] = {}
        for name, target in self._exact.items():
            self._loose[plain(name)] = target if self._loose.get(plain(name), target) == target else None

    def renaming(self, heading: str, among: Sequence[str] = ()) -> str | None:
        """The key of `columns` that stands for a heading: its very text, or else a near one that is no other's."""
        near = (key for key in self.options.renames if plain(key) in (plain(heading), without_unit(heading)))
        keys = (key for key in near if key not in map(str.strip, among))
        return heading.strip() if heading.strip() in self.options.renames else next(keys, None)

    def meaning(self, heading: str, among: Sequence[str] = (), with_unit: bool = False) -> Destination | None:
        name = heading if (key := self.renaming(heading, among)) is None else self.options.renames[key]
        return self._exact.get(name.strip()) or self._loose.get(without_unit(name) if with_unit else plain(name))

    def wanted(self, headings: Sequence[str]) -> dict[int, Destination]:
        """By position, the columns that fill a field. One with a unit counts only if no other gives that field."""
        found = {at: target for at, heading in enumerate(headings) if (target := self.meaning(heading, headings, True))}
        givers = Counter(scalar for target in found.values() for scalar in target.scalars)
        sure = (at for at in found if self.meaning(headings[at], headings) or givers[found[at].scalars[0]] == 1)
        return {at: found[at] for at in sure if found[at].name != "id"}  # ids are the world's to give


class Sheet(NamedTuple):
    """The headings and unchecked Arrow columns that every source of `spawn_from` is read into."""

    name: str  # as a message calls it
    headings: list[str]
    columns: dict[int, Any]  # Arrow arrays by position: at least those that fill a field
    rows: int
    row_name: Callable[[int], str] = "row {} (counting from 0)".format
    header_row: str = ""  # such as ", row 3", in a file that has its headings in a row
    delimiter: str = ""  # only a CSV file has one
    shapes: int | None = None  # in a map's layer, the column of the geometry
    crs: str = ""

    def cell(self, column: int, index: int) -> str:
        return f"{self.name}, {self.row_name(index)}, column '{self.headings[column].strip()}'"

"""A design's table, read as `spawn_from` reads one."""

import functools
import os
from collections.abc import Iterator
from typing import Any

from tickfence.errors import ConfigError, suggest
from tickfence.model.field_types import FIELD_TYPES
from tickfence.shm_layout.spatial.settings import FIXED_SETTINGS, SETTINGS
from tickfence.shm_layout.storage.schema import Field, Schema
from ..data.arrow import pc
from ..data.names import Headings
from ..data.sources import open_source
from ..data.text import Numbers, is_text, tidy
from ..entities.inputs import LoadOptions
from ..modules.launch import GRID_PREFIX
from ..modules.parameters import Values, short_names

_SETTINGS = [GRID_PREFIX + name for name in (*SETTINGS[len(FIXED_SETTINGS) :], "margin")]


def columns_of(source: Any, params: Values) -> Iterator[tuple[str, list[Any]]]:
    """Each column's setting and values. One with no heading is a data frame's index, and is passed over."""
    if not (isinstance(source, str | os.PathLike) or hasattr(source, "columns")):
        remedy = "For an array, name its columns, as in `pandas.DataFrame(points, columns=[...])`."
        raise ConfigError(f"A design is a dict of lists, a table or a file, not a {type(source).__name__}. {remedy}")
    short = short_names(params.types)
    names = {**{name: name for name in (*params.types, *_SETTINGS)}, **{end: name for name, end in short.items()}}
    fields = tuple(Field(name, FIELD_TYPES[float]) for name in names)
    known = Headings(Schema("the design", fields), LoadOptions(None, None, None, None))
    sheet = open_source(source, "", known)
    wanted = known.wanted(sheet.headings)
    for heading in (heading for at, heading in enumerate(sheet.headings) if at not in wanted and heading.strip()):
        hint = suggest(heading.strip(), short.values())
        raise ConfigError(f"{sheet.name} has the column {heading.strip()!r}, which is no parameter. {hint}")
    if not (wanted and sheet.rows):
        raise ConfigError(f"{sheet.name} has no {'rows' if wanted else 'columns'}. Give a row for each point.")
    columns = {at: tidy(sheet.columns[at]) if is_text(sheet.columns[at]) else sheet.columns[at] for at in wanted}
    kinds = {at: params.types.get(names[target.field.name]) for at, target in wanted.items()}
    numeric = [
        at for at, kind in kinds.items() if kind and kind.dtype.kind in "iuf" and not (kind.shape or kind.members)
    ]
    numbers = Numbers((columns[at] for at in numeric if is_text(columns[at])), sheet.delimiter, None)
    for at, column in columns.items():
        if column.null_count:
            raise ConfigError(f"{sheet.cell(at, pc.index(pc.is_null(column), True).as_py())} is empty. Give a value.")
        if at in numeric and is_text(column):
            column = numbers.read(column, kinds[at].dtype.kind != "f", functools.partial(sheet.cell, at))  # type: ignore[union-attr]
        yield names[wanted[at].field.name], column.to_pylist()

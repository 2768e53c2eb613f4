"""From a file or a table to the arguments of `spawn`. Every value is checked first, so that a message can place it."""

import functools
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError, suggest
from tickfence.model.values import first_misplaced, fit
from tickfence.shm_layout.storage.schema import AXES, Schema
from .arrow import pa, pc
from .names import Destination, Headings, Sheet, plain, scalars_of
from .sources import open_source
from .text import Numbers, Place, is_text, read_truths, tidy

_SHOWN_HEADINGS = 12


def _listed(headings: list[str]) -> str:
    shown = [repr(heading.strip()[:40]) for heading in headings[:_SHOWN_HEADINGS]]
    return ", ".join(shown) + (f" and {len(headings) - len(shown)} more" if len(headings) > len(shown) else "")


def _assign(sheet: Sheet, schema: Schema, wanted: dict[int, Destination]) -> dict[Destination, int]:
    """The column of each scalar that has one."""
    columns: dict[Destination, int] = {}
    for column, target in wanted.items():
        for scalar in target.scalars:
            if (first := columns.setdefault(scalar, column)) != column:
                raise ConfigError(
                    f"{sheet.header}: column {first + 1}, {_listed([sheet.headings[first]])}, and column {column + 1}, "
                    f"{_listed([sheet.headings[column]])}, both give {schema.name}.{scalar.name}. Remove or rename one."
                )
    has = f"It has {_listed(sheet.headings) or 'no columns'}."
    for axis in range(schema.dims):
        if Destination(schema.by_name["pos"], axis) not in columns:
            raise ConfigError(
                f"{sheet.header}: there is no column 'pos_{AXES[axis]}' or '{AXES[axis]}', and every {schema.name} "
                f"needs a position. {has} Name the columns in a row above the numbers."
            )
    if schema.fields and not columns:
        names = _listed(list(scalars_of(schema))[1:])
        raise ConfigError(f"{sheet.header}: no column is a field of {schema.name}. {has} Name them from: {names}.")
    return columns


def _plain_column(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        kind = pa.large_string() if column.type.value_type == pa.string_view() else column.type.value_type
        column = column.cast(pa.dictionary(column.type.index_type, kind)).cast(kind)
    if pa.types.is_decimal(column.type) or column.type == pa.string_view():
        column = column.cast(pa.large_string())
    return tidy(column) if is_text(column) else column


def _axis_of(column: Any, target: Destination, place: Place) -> Any:
    """One part of a column that holds whole vectors."""
    width = target.field.type.width
    try:
        index = pc.index(pc.not_equal(pc.list_value_length(column), width), True).as_py()
    except pa.ArrowNotImplementedError:
        index = 0 if len(column) else None
    if index == -1:
        return _plain_column(pc.list_element(column, target.axis))
    if index is None:
        return pa.array([], pa.float32())
    names = ", ".join(scalar.name for scalar in Destination(target.field).scalars)
    raise ConfigError(
        f"{place(index)} is {column[index].as_py()!r}, not a list of {width} numbers. Use columns {names}."
    )


def _values(column: Any, target: Destination, numbers: Numbers, place: Place) -> NDArray[Any]:
    """A column in its field's own type, with the default where it is empty."""
    field, kind = target.field, target.field.type.dtype.kind
    if is_text(column):
        column = read_truths(column, place) if kind == "b" else numbers.read(column, kind != "f", place)
    if column.null_count == len(column):
        column = pa.nulls(len(column), pa.int8())
    if not any(test(column.type) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)):
        index = pc.index(pc.is_valid(column), True).as_py()
        raise ConfigError(
            f"{place(index)} is {column[index]} ({column.type}), which is not a number. Convert it first."
        )
    empty = np.asarray(pc.is_null(column)) if column.null_count else None
    if empty is not None and field.name == "pos":
        raise ConfigError(f"{place(int(empty.argmax()))} is empty, and a position is needed. Fill or remove the row.")
    values = np.asarray(column if empty is None else column.fill_null(pa.scalar(0).cast(column.type)))
    values = fit(values, field.type, place)
    if empty is not None:
        values = np.where(empty, np.asarray(field.default, values.dtype).flat[target.axis or 0], values)
    if wrong := first_misplaced(field.name, values):
        shown = "empty or NaN" if np.isnan(values[wrong[0]]) else values[wrong[0]]
        raise ConfigError(f"{place(wrong[0])} is {shown}. {wrong[1]}: correct or remove the row.")
    return values


def _warn_of_ignored(
    sheet: Sheet, schema: Schema, wanted: dict[int, Destination], given: dict[Destination, int]
) -> None:
    ignored = [heading for index, heading in enumerate(sheet.headings) if index not in wanted and heading.strip()]
    unknown = [heading for heading in ignored if plain(heading) != "id"]
    sentences = []
    if unknown:
        absent = [name for name, target in scalars_of(schema).items() if target not in given and name != "id"]
        hints = [hint for heading in unknown if (hint := suggest(plain(heading), absent)).startswith("Did")]
        columns = f"columns {_listed(unknown)} are" if len(unknown) > 1 else f"column {_listed(unknown)} is"
        sentences += [f"The {columns} ignored: {schema.name} has no such field.", *hints[:1]]
    if len(unknown) < len(ignored):
        sentences.append(
            "The column 'id' is ignored, as the world gives new ids. "
            "To keep links by id between entities, use a checkpoint."
        )
    if sentences:
        warnings.warn(f"{sheet.name}: {' '.join(sentences)}", UserWarning, stacklevel=4)


def fields_from(schema: Schema, source: Any) -> tuple[int, dict[str, NDArray[Any]]]:
    """The number of rows, and the values of each field that the source has."""
    known = Headings(schema)
    sheet = open_source(source, schema.name, known)
    wanted = known.wanted(sheet.headings)
    given = _assign(sheet, schema, wanted)
    columns = {index: _plain_column(sheet.columns[index]) for index in wanted}
    numbers = Numbers(filter(is_text, columns.values()), sheet.delimiter)
    fields: dict[str, NDArray[Any]] = {}
    for target, index in given.items():
        field, place = target.field, functools.partial(sheet.cell, index)
        column = columns[index] if wanted[index] == target else _axis_of(columns[index], target, place)
        values = _values(column, target, numbers, place)
        if target.axis is None:
            fields[field.name] = values
            continue
        if field.name not in fields:
            fields[field.name] = np.tile(np.asarray(field.default, values.dtype), (sheet.rows, 1))
        fields[field.name][:, target.axis] = values
    _warn_of_ignored(sheet, schema, wanted, given)
    return sheet.rows, fields

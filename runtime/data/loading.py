"""From a file or a table to the arguments of `spawn`. Every value is checked first, so that a message can place it."""

import dataclasses
import difflib
import functools
import itertools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError, suggest
from tickfence.model.maps.extra import geo
from tickfence.model.maps.geometry import checked_shapes, first_row
from tickfence.model.maps.text import checked_texts
from tickfence.model.source.places import warn
from tickfence.model.values import first_misplaced, fit
from tickfence.shm_layout.storage.schema import AXES, GEOMETRY, FieldType, Schema
from ..entities.inputs import LoadOptions
from ..maps.layers import MapLayer
from .arrow import pa, pc
from .names import Destination, Headings, Sheet, plain, scalars_of, without_unit
from .sources import open_source
from .text import Numbers, Place, is_text, read_members, read_truths, tidy
from .vectors import cells_of, points_of

_SHOWN_HEADINGS = 12
_MISSPELT_FROM = 0.8  # difflib's similarity of a heading to a field, from which it is taken for a slip
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_RARE_TYPES = re.compile("(large_)?list_view|run_end|extension|halffloat|dictionary.*view")  # few kernels take them


class Finder(Protocol):
    """Turns a column's values, which are read as the type `kind`, into the ids of entities."""

    @property
    def kind(self) -> FieldType: ...

    def __call__(self, values: NDArray[Any], place: Place, /) -> NDArray[Any]: ...


class Loaded(NamedTuple):
    rows: int
    fields: dict[str, NDArray[Any]]  # those that the source has
    has_ids: bool  # of its own
    layer: MapLayer


def _listed(headings: list[str]) -> str:
    shown = [repr(heading.strip()[:40]) for heading in headings[:_SHOWN_HEADINGS]]
    return ", ".join(shown) + (f" and {len(headings) - len(shown)} more" if len(headings) > len(shown) else "")


def _assign(sheet: Sheet, schema: Schema, wanted: dict[int, Destination], has_points: bool) -> dict[Destination, int]:
    """The column of each scalar that has one."""
    columns: dict[Destination, int] = {}
    header = sheet.name + sheet.header_row
    for column, target in wanted.items():
        for scalar in target.scalars:
            if (first := columns.setdefault(scalar, column)) != column:
                one, other = (_listed([sheet.headings[at]]) for at in (first, column))
                both = f"column {first + 1}, {one}, and column {column + 1}, {other}, both give {schema.name}"
                raise ConfigError(f"{header}: {both}.{scalar.name}. Drop one, as in columns={{{other}: None}}.")
    more = " Name a headerless file's with columns=[...], or give `skip_rows` or `delimiter`." * bool(sheet.delimiter)
    has = f"It has {_listed(sheet.headings) or 'no columns'}. Rename them with columns={{'old': 'new'}}.{more}"
    has_place = schema.has_geometry or (has_points and all(target.field.name != "pos" for target in columns))
    for axis, name in enumerate(AXES[: schema.dims * (not has_place)]):
        if Destination(schema.by_name["pos"], axis) not in columns:
            raise ConfigError(f"{header}: there is no column 'pos_{name}' or '{name}' for the position. {has}")
    needed = *schema.fixed, *[GEOMETRY] * schema.has_geometry
    for name in (name for name in needed if Destination(schema.by_name[name]) not in columns):
        raise ConfigError(f"{header}: there is no column '{name}', which a {schema.name} needs. {has}")
    if schema.fields and not (columns or has_points):
        names = _listed(list(scalars_of(schema))[1:])
        raise ConfigError(f"{header}: no column is a field of {schema.name} ({names}). {has}")
    return columns


def _plain_column(column: Any, target: Destination) -> Any:
    if target.field.type.is_interned and not target.field.type.is_text:
        return column
    column = pa.array(column.to_pylist()) if _RARE_TYPES.match(str(column.type)) else column
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type) or column.type == pa.string_view():
        column = column.cast(pa.large_string())
    if target.field.type.is_text and pa.types.is_floating(column.type):  # codes, as pandas has them beside a gap
        numbers = column.to_pylist()
        return pa.array(
            ["" if each is None or each != each else repr(each).removesuffix(".0") for each in numbers], pa.string()
        )
    if target.field.type.is_text:
        return column.cast(pa.large_string()).fill_null("")
    return tidy(column) if is_text(column) and not target.field.type.members else column


def _element_of(column: Any, target: Destination, place: Place) -> Any:
    """One number of a column that holds whole arrays, as lists of lists."""
    shape, part = target.field.type.shape, column
    for size, at in zip(shape, np.unravel_index(target.axis or 0, shape), strict=True):
        is_list = isinstance(part.type, _LISTS)
        wrong = pc.index(pc.not_equal(pc.list_value_length(part), size) if is_list else part.is_valid(), True).as_py()
        if wrong >= 0:
            given = np.asarray(column[wrong].as_py(), object).shape
            raise ConfigError(f"{place(wrong)} has shape {given}, but '{target.field.name}' takes shape {shape}.")
        part = pc.list_element(part, at) if is_list else part
    return _plain_column(part, target)


def _require_whole_arrays(sheet: Sheet, schema: Schema, names: list[str], given: dict[Destination, int]) -> None:
    """Require that columns such as `bag_0` and `bag_1` are just those of the field's shape."""
    for field in (field for field in schema.fields if field.type.extent):
        own = {plain(name) for name in field.type.column_names(field.name)}
        others = {plain(name) for name in scalars_of(schema)} - own
        pattern = re.escape(plain(field.name)) + r"((?:_\d+)+(?:_[xyz])?)"
        found = [
            match for name in map(without_unit, names) if name not in others and (match := re.fullmatch(pattern, name))
        ]
        missing = [scalar.name for scalar in Destination(field).scalars if scalar not in given]
        if found and (missing or any(match[0] not in own for match in found)):
            indices = [[AXES.index(at) if at in AXES else int(at) for at in match[1].split("_")[1:]] for match in found]
            shape = tuple(max(axis) + 1 for axis in itertools.zip_longest(*indices, fillvalue=0))
            lacks = f" There is no column '{missing[0]}'." if missing else ""
            both = f"give '{field.name}' the shape {shape}, but {schema.name}.{field.name} has shape {field.type.shape}"
            raise ConfigError(
                f"{sheet.name}{sheet.header_row}: its columns {both}.{lacks} Correct the one or the other."
            )


def _axis_of(column: Any, target: Destination, place: Place) -> Any:
    """One part of a column that holds whole vectors."""
    if target.field.type.extent:
        return _element_of(column, target, place)
    width, is_list = target.field.type.width, isinstance(column.type, _LISTS)
    index = pc.index(pc.not_equal(pc.list_value_length(column), width) if is_list else column.is_valid(), True).as_py()
    if index < 0:
        return _plain_column(pc.list_element(column, target.axis), target) if is_list else column
    value, names = column[index].as_py(), ", ".join(scalar.name for scalar in Destination(target.field).scalars)
    raise ConfigError(f"{place(index)} is {value!r}, not a list of {width} numbers. Use columns {names}.")


def _values(column: Any, target: Destination, numbers: Numbers, place: Place, is_required: bool) -> NDArray[Any]:
    """A column in its field's own type. An empty cell gets the default, unless a value is required."""
    field, kind = target.field, target.field.type.dtype.kind
    if field.type.is_text:
        return checked_texts(column.to_pylist(), place)
    if field.type.is_interned:
        return checked_shapes(cells_of(column), place)
    if is_text(column) and field.type.members:
        column = read_members(column, field.type, place)
    elif is_text(column):
        column = read_truths(column, place) if kind == "b" else numbers.read(column, kind != "f", place)
    if column.null_count == len(column):
        column = pa.nulls(len(column), pa.int8())
    if not any(test(column.type) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)):
        index = pc.index(column.is_valid(), True).as_py()
        raise ConfigError(f"{place(index)} is {column[index]} ({column.type}), not a number. Convert it first.")
    empty = np.asarray(pc.is_null(column)) if column.null_count else None
    if empty is not None and field.name == "pos":
        raise ConfigError(f"{place(int(empty.argmax()))} is empty, and a position is needed. Fill or remove the row.")
    if empty is not None and is_required:
        raise ConfigError(f"{place(int(empty.argmax()))} is empty. Fill or remove the row.")
    values = np.asarray(column if empty is None else column.fill_null(pa.scalar(0).cast(column.type)))
    values = np.where(empty, field.type.item.zero, values) if empty is not None and field.type.members else values
    values = fit(values, field.type, place)
    if empty is not None:
        values = np.where(empty, np.asarray(field.default, values.dtype).flat[target.axis or 0], values)
    if wrong := first_misplaced(field.name, values):
        shown = "empty or NaN" if np.isnan(values[wrong[0]]) else values[wrong[0]]
        raise ConfigError(f"{place(wrong[0])} is {shown}. {wrong[1]}: correct or remove the row.")
    return values


def _absent(schema: Schema, given: dict[Destination, int]) -> list[str]:
    """The names of the scalars that no column gives."""
    return [name for name, target in scalars_of(schema).items() if target not in given and name != "id"]


def _refuse_misspelt(sheet: Sheet, schema: Schema, ignored: dict[int, str], given: dict[Destination, int]) -> None:
    """Refuse a column that was plainly meant for a field which would otherwise keep its default."""
    lacking = {plain(name): name for name in _absent(schema, given)}
    for at, name in ignored.items():
        heading, word = sheet.headings[at].strip(), without_unit(name)
        if (
            word != "id"
            and word not in lacking
            and (near := difflib.get_close_matches(word, lacking, 1, _MISSPELT_FROM))
        ):
            raise ConfigError(
                f"{sheet.name} has the column {name.strip()!r}, and none for {schema.name}.{lacking[near[0]]}. If it "
                f"is misspelt, correct it, as in columns={{{heading!r}: {lacking[near[0]]!r}}}. If it holds "
                f"something else, drop it, as in columns={{{heading!r}: None}}."
            )


def _refuse_renames_to_nothing(schema: Schema, options: LoadOptions) -> None:
    meaning = Headings(schema, LoadOptions(None, None, None, None)).meaning
    for old, new in options.renames.items():
        if new.strip() and not meaning(new, with_unit=True):
            hint = suggest(new, list(scalars_of(schema))[1:])
            raise ConfigError(f"`columns` renames {old!r} to {new!r}, which is no field of {schema.name}. {hint}")


def _warn_of_ignored(sheet: Sheet, schema: Schema, ignored: list[str], given: dict[Destination, int]) -> None:
    unknown = [heading for heading in ignored if without_unit(heading) != "id"]
    sentences = []
    if unknown:
        absent = _absent(schema, given)
        hints = [hint for heading in unknown if (hint := suggest(without_unit(heading), absent)).startswith("Did")]
        columns = f"columns {_listed(unknown)} are" if len(unknown) > 1 else f"column {_listed(unknown)} is"
        sentences += [f"The {columns} ignored: {schema.name} has no such field. `columns` can rename.", *hints[:1]]
    if len(unknown) < len(ignored):
        sentences.append("The column 'id' is ignored, as the world gives new ids. A checkpoint keeps ids.")
    if sentences:
        warn(f"{sheet.name}: {' '.join(sentences)}")


def _as_filed(schema: Schema, finders: Mapping[str, Finder]) -> Schema:
    """The schema with each field that has a finder in the type of what the finder takes, such as an enum."""
    fields = (dataclasses.replace(f, type=finders[f.name].kind) if f.name in finders else f for f in schema.fields)
    return dataclasses.replace(schema, fields=tuple(fields))


def _take_points(sheet: Sheet, at: int, dims: int, fields: dict[str, NDArray[Any]]) -> bool:
    """Make a layer's points the positions, if it has points. Columns that also give those must agree."""
    place = functools.partial(sheet.cell, at)
    if (points := points_of(sheet.columns[at], dims, place, is_needed="pos" not in fields)) is None:
        return False
    for row in first_row(~np.isclose(fields.get("pos", points), points, 1e-6, 1e-6).all(axis=1)):
        raise ConfigError(
            f"{place(row)} is at {points[row].tolist()}, but its other columns say {fields['pos'][row].tolist()}. "
            f"Drop one of the two, as in columns={{'x': None, 'y': None}} or columns={{{sheet.headings[at]!r}: None}}."
        )
    fields["pos"] = points
    return True


def _layer_of(sheet: Sheet, schema: Schema, fields: dict[str, NDArray[Any]]) -> MapLayer:
    if not sheet.rows:
        return MapLayer(sheet.name, sheet.crs)
    corners = geo("shapely").bounds(fields[GEOMETRY]).reshape(-1, 2) if schema.has_geometry else fields["pos"][:, :2]
    return MapLayer(sheet.name, sheet.crs, np.concatenate([corners.min(axis=0), corners.max(axis=0)]))


def fields_from(schema: Schema, source: Any, options: LoadOptions, finders: Mapping[str, Finder]) -> Loaded:
    """`finders` turn some fields into ids."""
    schema = _as_filed(schema, finders) if finders else schema
    known = Headings(schema, options)
    sheet = open_source(source, schema.name, known)
    sheet = sheet._replace(headings=options.named(sheet.headings))
    keys = [known.renaming(heading, sheet.headings) for heading in sheet.headings]
    options.check_used(sheet.name, keys, _listed(sheet.headings), is_csv=bool(sheet.delimiter))
    _refuse_renames_to_nothing(schema, options)
    wanted = known.wanted(sheet.headings)
    names = [options.renames[key] if key else heading for heading, key in zip(sheet.headings, keys, strict=True)]
    points = None if schema.has_geometry or not schema.dims else sheet.shapes
    points = points if points is not None and names[points].strip() else None
    axes = [scalar for target in wanted.values() for scalar in target.scalars if target.field.name == "pos"]
    if points is not None and len(axes) < schema.dims:
        wanted = {at: target for at, target in wanted.items() if target.field.name != "pos"}
    given = _assign(sheet, schema, wanted, has_points=points is not None)
    _require_whole_arrays(sheet, schema, names, given)
    ignored = {at: name for at, name in enumerate(names) if at not in wanted and name.strip()}
    if schema.has_geometry:  # it gives the position, which a table of the world's has too
        wanted = {at: target for at, target in wanted.items() if target.field.name != "pos"}
    _refuse_misspelt(sheet, schema, ignored, given)
    fields: dict[str, NDArray[Any]] = {}
    columns: dict[int, Any] = {}
    try:
        for index in wanted:
            columns[index] = _plain_column(sheet.columns[index], wanted[index])
        numeric = (column for at, column in columns.items() if not wanted[at].field.type.is_interned)
        numbers = Numbers(filter(is_text, numeric), sheet.delimiter, options.decimal)
        for target, index in (item for item in given.items() if item[1] in wanted):
            field, place = target.field, functools.partial(sheet.cell, index)
            column = columns[index] if wanted[index] == target else _axis_of(columns[index], target, place)
            values = _values(column, target, numbers, place, is_required=field.name in finders)
            values = finders[field.name](values, place) if field.name in finders else values
            if target.axis is not None:
                if field.name not in fields:
                    fields[field.name] = np.tile(np.asarray(field.default, values.dtype).ravel(), (sheet.rows, 1))
                fields[field.name][:, target.axis] = values
            fields.setdefault(field.name, values)
    except pa.ArrowException:
        heading, kind = sheet.headings[index], sheet.columns[index].type
        form = "text" if wanted[index].field.type.is_text else "numbers"
        raise ConfigError(f"{sheet.name}, column '{heading}' is of type {kind}. Convert it to {form} first.") from None
    if has_points := points is not None and _take_points(sheet, points, schema.dims, fields):
        ignored = {at: name for at, name in ignored.items() if at != points}
    _warn_of_ignored(sheet, schema, list(ignored.values()), given)
    shaped = {name: values.reshape(sheet.rows, *schema.by_name[name].type.shape) for name, values in fields.items()}
    layer = _layer_of(sheet, schema, shaped) if has_points or schema.has_geometry else MapLayer(sheet.name)
    return Loaded(sheet.rows, shaped, "id" in map(without_unit, ignored.values()), layer)

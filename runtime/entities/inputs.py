"""Check what Python passes to `spawn`, `spawn_from`, `write` and `destroy`, before anything changes."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sized
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import CapacityError, ConfigError, suggest
from tickfence.model.maps import geometry
from tickfence.model.values import as_numbers, as_stored_numbers, first_misplaced, fit, spread_to, warn_if_rounded
from tickfence.shm_layout.storage.arena import require_memory
from tickfence.shm_layout.storage.links import MOST_LINKS, LinkSchema
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import GEOMETRY, ID, REMAINDER, Field, Schema
from tickfence.shm_layout.storage.store import MAX_CLUSTERS, Store
from tickfence.shm_layout.structs import SLOTS


def whole_number(value: Any, what: str, least: int = 0, most: int | None = None) -> int:
    if (
        isinstance(value, (int, Integral))
        and not isinstance(value, bool)
        and least <= int(value) <= (most or int(value))
    ):
        return int(value)
    limits = f"at least {least}" if most is None else f"from {least} to {most:,}"
    raise ConfigError(f"{what}={value!r} must be a whole number, {limits}.")


class LoadOptions:
    """The options of `spawn_from`. `columns` becomes `renames` or `names`, where "" drops a column."""

    def __init__(self, columns: Any, skip_rows: Any, delimiter: Any, decimal: Any) -> None:
        is_dict = isinstance(columns, Mapping)
        is_list = isinstance(columns, Iterable) and not isinstance(columns, Mapping | str | bytes | set | frozenset)
        new = list(columns.values() if is_dict else columns if is_list else ())
        if not (columns is None or is_dict or new) or not all(isinstance(name, str | None) for name in new):
            raise ConfigError(f"columns={columns!r} must be a dict such as {{'lon': 'x'}}, or a list of names.")
        if delimiter is not None and not (isinstance(delimiter, str) and re.fullmatch(r"[\t -!#-~]", delimiter)):
            raise ConfigError(f"delimiter={delimiter!r} must be one character, such as ';', '\\t' or ' '.")
        if decimal not in (None, ".", ","):
            raise ConfigError(f"decimal={decimal!r} must be '.' or ','.")
        self.renames: dict[str, str] = {str(old).strip(): columns[old] or "" for old in columns} if is_dict else {}
        self.names: list[str] = [name or "" for name in new] if is_list else []
        self.skip_rows = None if skip_rows is None else whole_number(skip_rows, "skip_rows", 0, 2**31)
        self.delimiter: str | None = delimiter
        self.decimal: str | None = decimal

    def named(self, headings: list[str]) -> list[str]:
        """A source's headings, or the list that takes their place."""
        if self.names and len(self.names) != len(headings):
            raise ConfigError(f"`columns` has {len(self.names)} names for {len(headings)} columns. Give one for each.")
        return self.names or headings

    def check_used(self, source: str, renamed: Collection[str | None], headings: str, is_csv: bool) -> None:
        """Refuse an option that would do nothing to this source."""
        if not is_csv and (self.skip_rows or self.delimiter):
            raise ConfigError(
                f"{source} is not a CSV file, so `skip_rows` and `delimiter` do not apply. Leave them out."
            )
        if absent := [old for old in self.renames if old not in renamed]:
            raise ConfigError(
                f"{source} has no column {absent[0]!r} for `columns` to rename. It has {headings or 'none'}. "
                "Write columns={'name in the file': 'field'}."
            )


def id_array(ids: Any, next_id: int) -> NDArray[np.int64]:
    array = as_numbers(list(ids) if isinstance(ids, set | frozenset) else ids, "`ids`")
    if array.ndim > 1 or (array.dtype == bool and array.size):
        raise ConfigError("`ids` must be an id or a flat list of ids, such as `world.read(A)['id'][mask]`.")
    checked = np.atleast_1d(fit(array, ID.type, lambda row: f"The id in row {row}"))
    if np.count_nonzero(unknown := (checked < 1) | (checked >= next_id)):
        row = int(np.argmax(unknown))
        issued = f"ids so far run from 1 to {next_id - 1}" if next_id > 1 else "nothing has been spawned"
        raise ConfigError(
            f"The id {checked[row]} in row {row} was never issued: {issued}. Use what `spawn` or `read` gave."
        )
    return checked


def least_repeated(numbers: NDArray[np.int64]) -> int | None:
    if not np.count_nonzero(numbers[1:] <= numbers[:-1]):
        return None
    ordered = np.sort(numbers)
    return next(map(int, ordered[1:][ordered[1:] == ordered[:-1]]), None)


def on_map(schema: Schema) -> Schema:
    """A schema with `pos` in float64, as a file has it on a map."""
    wide = (replace(f, type=replace(f.type, scalar=float)) if f.name == "pos" else f for f in schema.fields)
    return replace(schema, fields=tuple(wide))


def field_named(schema: Schema, name: str) -> Field:
    name = name if name in schema.by_name else unicodedata.normalize("NFKC", name)  # as Python did to the declaration
    if name == "id":
        raise ConfigError("Ids are given by the world and cannot be set. Leave `id` out.")
    if name not in schema.by_name:
        raise ConfigError(f"{schema.name} has no field '{name}'. {suggest(name, [f.name for f in schema.fields])}")
    return schema.by_name[name]


def _rows_in(schema: Schema, name: str, array: NDArray[Any]) -> int | None:
    """How many rows a field was given, or None for one value that serves all rows."""
    kind = field_named(schema, name).type
    if array.shape in ((), kind.shape):
        return None
    if array.shape[1:] == kind.shape or array.shape == (0,):
        return len(array)
    each = ", ".join(map(str, ("n", *kind.shape)))
    wanted = f"{kind.shape} for all rows or ({each})" if kind.shape else "one value for all rows, or (n,)"
    raise ConfigError(f"{schema.name}.{name} is of type {kind}, and was given shape {array.shape}. Give {wanted}.")


def _converted(schema: Schema, name: str, array: NDArray[Any], count: int) -> NDArray[Any]:
    kind = schema.by_name[name].type
    array = array.reshape(0, *kind.shape) if array.size == 0 else array

    def place(index: int) -> str:
        row, column = divmod(index, kind.width)
        element = list(map(int, np.unravel_index(column, kind.shape))) if kind.extent and array.ndim else ""
        return f"{schema.name}.{name}{element} in row {row}"

    converted = fit(array, kind, place)
    if count and (wrong := first_misplaced(name, converted)):
        shown = str(converted.ravel()[wrong[0]]).replace("nan", "NaN")
        raise ConfigError(f"{place(wrong[0])} has {shown}. {wrong[1]}: correct or drop the row.")
    return spread_to(converted, (count, *kind.shape))


def stored_numbers(store: Rows, schema: Schema, fields: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """Each given field as numbers, of any shape. The world then knows their texts, and those of the defaults."""
    if schema.interned:
        store.interned.tidy()
    for field in (field for field in schema.interned if field.type.is_text):
        store.interned.pin(field.default)
    arrays = {}
    for name, value in fields.items():
        field, what = field_named(schema, name), f"{schema.name}.{name}"
        arrays[field.name] = as_stored_numbers(value, field.type, what, store.interned)
    return arrays


def _with_places(store: Store, fields: dict[str, Any]) -> dict[str, Any]:
    if "pos" in fields:
        raise ConfigError(f"{store.schema.name}.pos is read-only, as it follows from the geometry. Leave it out.")
    if GEOMETRY not in fields:
        return fields
    stored, places = geometry.as_stored(fields[GEOMETRY], store.grid, f"{store.schema.name}.{GEOMETRY}")
    return fields | {GEOMETRY: stored, "pos": places}


def columns(
    store: Store, schema: Schema, count: int | None, fields: dict[str, Any], counted_by: str
) -> tuple[int, dict[str, Any]]:
    """The number of rows, and each given field with one checked value per row."""
    fields = _with_places(store, fields) if schema.has_geometry else fields
    arrays = stored_numbers(store, schema, fields)
    for name, array in arrays.items():
        rows = _rows_in(schema, name, array)
        if count is None and rows is not None:
            count, counted_by = rows, f"'{name}' has"
        elif rows not in (None, count):
            raise ConfigError(
                f"{schema.name}.{name} has {rows} rows, but {counted_by} {count}. Give each the same number."
            )
    count = 1 if count is None else count
    if count > MAX_CLUSTERS * SLOTS:
        raise CapacityError(
            f"{count:,} entities is more than memory or an archetype holds ({MAX_CLUSTERS * SLOTS:,}). Use fewer."
        )
    if "pos" in arrays and arrays["pos"].size:
        warn_if_rounded(fields.get("pos"), store.grid.origin)
        arrays["pos"] = store.from_map(arrays["pos"])
    given = {name: _converted(schema, name, array, count) for name, array in arrays.items()}
    if "pos" in given and count and store.schema.has_remainder:
        given[REMAINDER] = arrays["pos"].astype(np.float64) - given["pos"]
    return count, given


def new_records(store: Store, schema: Schema, count: Any, fields: dict[str, Any], first_id: int) -> NDArray[Any]:
    """Checked records for `spawn`, with their ids. `schema` has the defaults."""
    for name in (name for name in schema.fixed if name not in fields):
        raise ConfigError(f"A {schema.name} needs a {name}. Give `{name}=ids`, from `spawn` or `read`.")
    if schema.has_geometry and GEOMETRY not in fields:
        raise ConfigError(
            f"A {schema.name} needs a geometry. Give shapely's, as in `geometry=shapely.box(0, 0, 1, 1)`."
        )
    count = None if count is None else whole_number(count, "count")
    if isinstance(schema, LinkSchema):
        asked = [
            count or 0,
            *(
                len(fields[name])
                for name in schema.fixed
                if isinstance(fields[name], Sized) and np.iterable(fields[name])
            ),
        ]
        if store.table.population + max(asked) > MOST_LINKS:
            raise CapacityError(schema.too_many)
    count, given = columns(store, schema, count, fields, "count is")
    slot_bytes = store.bytes_per_cluster() / SLOTS
    require_memory(int(count * (3 * schema.record.itemsize + 32 + slot_bytes)), f"{count:,} {schema.name} entities")
    records = np.zeros(count, store.schema.record)
    records["id"] = np.arange(first_id, first_id + count)
    for name, values in ({field.name: np.asarray(field.default) for field in schema.fields} | given).items():
        records[name] = values
    return records

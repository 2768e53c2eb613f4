"""Check what Python passes to `spawn`, `write` and `destroy`, before anything changes."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import CapacityError, ConfigError, suggest
from tickfence.model.values import as_numbers, first_misplaced, fit
from tickfence.shm_layout.storage.arena import require_memory
from tickfence.shm_layout.storage.schema import ID, Field, Schema
from tickfence.shm_layout.storage.store import MAX_CLUSTERS
from tickfence.shm_layout.structs import SLOTS


def whole_number(value: Any, what: str, least: int = 0, most: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= (most or int(value)):
        return int(value)
    limits = f"at least {least}" if most is None else f"from {least} to {most:,}"
    raise ConfigError(f"{what}={value!r} must be a whole number, {limits}.")


def id_array(ids: Any, next_id: int) -> NDArray[np.int64]:
    array = as_numbers(list(ids) if isinstance(ids, set | frozenset) else ids, "`ids`")
    if array.ndim > 1 or (array.dtype == bool and array.size):
        raise ConfigError("`ids` must be an id or a flat list of ids, such as `world.read(A)['id'][mask]`.")
    checked = np.atleast_1d(fit(array, ID.type, lambda row: f"The id in row {row}"))
    if (unknown := (checked < 1) | (checked >= next_id)).any():
        row = int(np.argmax(unknown))
        issued = f"ids so far run from 1 to {next_id - 1}" if next_id > 1 else "nothing has been spawned"
        raise ConfigError(
            f"The id {checked[row]} in row {row} was never issued: {issued}. Use what `spawn` or `read` gave."
        )
    return checked


def _field(schema: Schema, name: str) -> Field:
    if name == "id":
        raise ConfigError("Ids are given by the world and cannot be set. Leave `id` out.")
    if name not in schema.by_name:
        raise ConfigError(f"{schema.name} has no field '{name}'. {suggest(name, [f.name for f in schema.fields])}")
    return schema.by_name[name]


def _rows_in(schema: Schema, name: str, array: NDArray[Any]) -> int | None:
    """How many rows a field was given, or None for one value that serves all rows."""
    kind = _field(schema, name).type
    if array.shape in ((), kind.shape):
        return None
    if array.shape[1:] == kind.shape or array.shape == (0,):
        return len(array)
    wanted = f"{kind.shape} for all rows or (n, {kind.width})" if kind.shape else "one value for all rows, or (n,)"
    raise ConfigError(f"{schema.name}.{name} is of type {kind}, and was given shape {array.shape}. Give {wanted}.")


def _converted(schema: Schema, name: str, array: NDArray[Any], count: int) -> NDArray[Any]:
    kind = schema.by_name[name].type
    array = array.reshape(0, *kind.shape) if array.size == 0 else array

    def place(index: int) -> str:
        return f"{schema.name}.{name} in row {index // kind.width if array.ndim > len(kind.shape) else 0}"

    converted = fit(array, kind, place)
    if count and (wrong := first_misplaced(name, converted)):
        shown = str(converted.ravel()[wrong[0]]).replace("nan", "NaN")
        raise ConfigError(f"{place(wrong[0])} has {shown}. {wrong[1]}: correct or drop the row.")
    return np.broadcast_to(converted, (count, *kind.shape))


def columns(schema: Schema, count: int | None, fields: dict[str, Any], counted_by: str) -> tuple[int, dict[str, Any]]:
    """The number of rows, and each given field with one checked value per row."""
    arrays = {_field(schema, name).name: as_numbers(value, f"{schema.name}.{name}") for name, value in fields.items()}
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
    return count, {name: _converted(schema, name, array, count) for name, array in arrays.items()}


def new_records(schema: Schema, count: Any, fields: dict[str, Any], first_id: int, slot_bytes: float) -> NDArray[Any]:
    count, given = columns(schema, None if count is None else whole_number(count, "count"), fields, "count is")
    require_memory(int(count * (3 * schema.record.itemsize + 32 + slot_bytes)), f"{count:,} {schema.name} entities")
    records = np.zeros(count, schema.record)
    records["id"] = np.arange(first_id, first_id + count)
    for field in schema.fields:
        records[field.name] = given[field.name] if field.name in given else np.asarray(field.default)
    return records

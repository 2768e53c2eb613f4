"""Check what Python passes to `fill`, and to `read` and `write` of cells, before anything changes."""

import functools
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.model.values import as_numbers, fit, spread_to
from tickfence.shm_layout.storage.lattice import BUILT_IN
from tickfence.shm_layout.storage.schema import ID, FieldType, Schema
from ..entities.inputs import least_repeated, stored_numbers
from ..maps.raster_files import RasterFile, is_file_for
from .store import RasterStore, Sides


def _stated(shape: Any, dims: int) -> Sides:
    sizes = list(shape) if isinstance(shape, Sequence | np.ndarray) and np.ndim(shape) == 1 else []
    if len(sizes) != dims or not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise ConfigError(f"shape={shape!r} must be {dims} whole numbers above zero, as the world is {dims}D.")
    return tuple(map(int, sizes))


def _sides(store: RasterStore, shape: Any, arrays: dict[str, NDArray[Any]]) -> Sides:
    schema, dims = store.schema, store.schema.dims
    if shape is not None and store.sides and _stated(shape, dims) != store.sides:
        both = f"{schema.name} has shape {store.sides}, and cannot take a second one, {_stated(shape, dims)}"
        raise ConfigError(f"{both}. Leave `shape` out, or declare another raster.")
    if store.sides or shape is not None:
        return store.sides or _stated(shape, dims)
    for name, array in arrays.items():
        if not (kind := schema.by_name[name].type).accepts(array.shape):
            if array.ndim == dims + len(kind.shape) and array.size:
                return array.shape[:dims]
            wanted = ", ".join(map(str, (*("nx", "ny", "nz")[:dims], *kind.shape)))
            raise ConfigError(f"{schema.name}.{name} was given shape {array.shape}. Give ({wanted}), or one value.")
    raise ConfigError(f"The first `fill` of {schema.name} needs its shape: give shape={(100,) * dims}, or an array.")


def _converted(what: str, kind: FieldType, array: NDArray[Any], sides: Sides) -> NDArray[Any]:
    wanted = (*sides, *kind.shape)
    if not (kind.accepts(array.shape) or array.shape == wanted):
        is_turned = array.shape == (*sides[::-1], *kind.shape)
        remedy = "Its transpose would fit: a raster is indexed [x, y]." if is_turned else "Give that, or one value."
        raise ConfigError(f"{what} was given shape {array.shape}, but the raster takes {wanted}. {remedy}")

    def place(index: int) -> str:
        return f"{what} at {list(map(int, np.unravel_index(index, array.shape)))}" if array.ndim else what

    return fit(array, kind, place)


def _numbers(store: RasterStore, schema: Schema, fields: dict[str, Any]) -> dict[str, NDArray[Any]]:
    for name in fields.keys() & {*BUILT_IN, "id"}:
        raise ConfigError(f"A cell's '{name}' cannot be set: the raster's shape places it. Leave it out.")
    return stored_numbers(store, schema, fields)


def files_among(store: RasterStore, schema: Schema, fields: dict[str, Any]) -> dict[str, RasterFile]:
    """By field, the files that were given."""
    known = fields.keys() & {field.name for field in schema.fields}
    return {
        name: RasterFile(value, store.grid)
        for name, value in fields.items()
        if name in known and is_file_for(schema.by_name[name], value)
    }


def _from_files(
    store: RasterStore, schema: Schema, shape: Any, fields: dict[str, Any], files: dict[str, RasterFile]
) -> dict[str, Any]:
    """A raster that nothing else gives a shape takes the resolution of the first file."""
    arrays = _numbers(store, schema, {name: value for name, value in fields.items() if name not in files})
    is_shaped = (
        store.sides
        or shape is not None
        or not all(schema.by_name[name].type.accepts(array.shape) for name, array in arrays.items())
    )
    sides = _sides(store, shape, arrays) if is_shaped else next(iter(files.values())).sides
    store.require_room(sides)
    centres = [place / side for place, side in zip(store.place_of(np.indices(sides, sparse=True)), sides, strict=True)]
    centres[0] = np.where(centres[0] < 1, centres[0], 1 - 0.01 / sides[0])  # the last hexagon of an odd row
    return {name: file.values(schema.by_name[name], centres) for name, file in files.items()}


def checked_fill(
    store: RasterStore, schema: Schema, shape: Any, fields: dict[str, Any], files: dict[str, RasterFile]
) -> tuple[Sides, dict[str, Any]]:
    """The raster's sides, and the values to write. The first call also writes the defaults that `schema` has."""
    arrays = _numbers(store, schema, fields | _from_files(store, schema, shape, fields, files) if files else fields)
    sides, defaults = _sides(store, shape, arrays), {}
    if not store.sides:
        store.require_room(sides)
        defaults = {field.name: np.asarray(field.default) for field in schema.fields}
    given = {
        name: _converted(f"{schema.name}.{name}", schema.by_name[name].type, array, sides)
        for name, array in arrays.items()
    }
    return sides, defaults | given


def checked_rows(store: RasterStore, indices: Any) -> NDArray[np.int64]:
    """The rows of one cell's index, or of an index in each row."""
    array, dims = as_numbers(indices, "`indices`"), store.schema.dims
    if array.dtype == bool or (array.size and (array.ndim not in (1, 2) or array.shape[-1] != dims)):
        raise ConfigError(
            f"The cells of {store.schema.name} have no ids. Give one index, such as {(3, 4, 5)[:dims]}, or an array "
            f"with one in each row, such as `np.argwhere(mask)`. This has shape {array.shape}."
        )
    whole = fit(array.reshape(-1, dims), ID.type, lambda at: f"The index in row {at // dims}")
    try:
        return np.ravel_multi_index(tuple(whole.T), store.sides)
    except ValueError:
        row = int(np.argmax(((whole < 0) | (whole >= store.sides)).any(axis=1)))
        cell = f"The index {whole[row].tolist()} in row {row} is no cell of {store.schema.name}"
        raise ConfigError(f"{cell}, whose shape is {store.sides}. Count from 0, as `[x, y]`.") from None


def checked_write(store: RasterStore, indices: Any, fields: dict[str, Any]) -> tuple[NDArray[np.int64], dict[str, Any]]:
    """The rows to write, and a value for each, by field."""
    rows, values = checked_rows(store, indices), {}
    if not fields:
        raise ConfigError("`write` was given no field to change. Name each, as in `write(R, (3, 4), food=1)`.")
    if (twice := least_repeated(rows)) is not None:
        cell = list(store.index_of(twice))
        raise ConfigError(f"The cell {cell} is given twice, so its value would be ambiguous. Give each once.")
    for name, array in _numbers(store, store.schema, fields).items():
        kind, what = store.schema.by_name[name].type, f"{store.schema.name}.{name}"
        if array.shape not in ((), kind.shape, (len(rows), *kind.shape)):
            wanted = f"one value for all cells, or {(len(rows), *kind.shape)}"
            raise ConfigError(f"{what} is of type {kind}, and was given shape {array.shape}. Give {wanted}.")
        checked = fit(array, kind, functools.partial(_in_row, what, kind.width, array.ndim > len(kind.shape)))
        values[name] = spread_to(checked, (len(rows), *kind.shape))
    return rows, values


def _in_row(what: str, width: int, has_rows: bool, index: int) -> str:
    return f"{what} in row {index // width}" if has_rows else what

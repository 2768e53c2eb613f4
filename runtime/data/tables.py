"""An archetype's entities as an Arrow table."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.storage.interned import Interned
from tickfence.shm_layout.storage.schema import GEOMETRY, FieldType, Schema
from tickfence.shm_layout.storage.store import Store
from ..maps.layers import projjson_of
from .arrow import pa, pc
from .names import scalars_of
from .vectors import geoparquet_metadata


@dataclass(frozen=True)
class Coded:
    """A column of texts or geometries, which are looked up only when it is written."""

    codes: NDArray[np.int64]
    values: Mapping[int, Any]
    dtype: FieldType

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes


Column: TypeAlias = NDArray[Any] | Coded
Columns: TypeAlias = dict[str, Column]


def joined(pieces: list[Any]) -> Column:
    """The rows of each piece in turn. The view keeps an enum's members, which its dtype carries."""
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], Coded):
        tables = {id(piece.values): piece.values for piece in pieces}.values()
        return Coded(np.concatenate([piece.codes for piece in pieces]), ChainMap(*tables), pieces[0].dtype)
    return np.concatenate(pieces).view(pieces[0].dtype)


def labelled(column: NDArray[Any], kind: FieldType, interned: Interned) -> Column:
    """A column that carries its texts, or in its dtype the names of its enum, for `as_table` to show."""
    if kind.is_interned:
        return Coded(column, interned.values, kind)
    return column.view(np.dtype(column.dtype, metadata={"names": kind.names})) if kind.members else column


def columns_of(store: Store) -> Columns:
    """A copy of `id` and of each scalar, in id order."""
    rows, schema = store.rows_by_id(), store.schema
    columns, places = Columns(), store.places(rows) if schema.dims and store.grid.origin else None
    for name, (field, axis) in scalars_of(schema).items():
        if field.name == "pos" and places is not None:
            columns[name] = np.ascontiguousarray(places[:, axis])
        else:
            column = store.column(schema.columns_of(field.name)[axis or 0]).take(rows, mode="wrap")
            columns[name] = labelled(column, field.type, store.interned)
    return columns


def columns_from(schema: Schema, fields: dict[str, NDArray[Any]], interned: Interned) -> Columns:
    """A column for each scalar, from an array for each field."""
    return {
        name: labelled(np.ascontiguousarray(field.type.to_columns(fields[field.name])[axis or 0]), field.type, interned)
        for name, (field, axis) in scalars_of(schema).items()
    }


def _as_strings(words: list[bytes], kind: Any) -> Any:
    """The Arrow type has offsets of 64 bits if its name begins with "large"."""
    offsets = np.cumsum([0, *map(len, words)], dtype=np.int64 if str(kind).startswith("large") else np.int32)
    return pa.Array.from_buffers(kind, len(words), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(words))])


def _as_values(column: Coded) -> Any:
    """Text as it is, and geometry as a dictionary: a recording has the same shapes at every tick."""
    encoded = pc.dictionary_encode(_as_arrow(column.codes))
    values = [column.values[code] for code in encoded.dictionary.to_pylist()]
    if column.dtype.is_text:
        return _as_strings([value.encode() for value in values], pa.large_string()).take(encoded.indices)
    return pa.DictionaryArray.from_arrays(encoded.indices, _as_strings(values, pa.binary()), safe=False)


def _as_names(column: NDArray[Any], names: dict[int, str]) -> Any:
    """A dictionary column with every member in it, in the order of their numbers."""
    numbers = sorted(names)
    dictionary = _as_strings([names[number].encode() for number in numbers], pa.string())
    indices = column if numbers == list(range(len(numbers))) else np.searchsorted(numbers, column)
    return pa.DictionaryArray.from_arrays(_as_arrow(indices.astype(np.int32)), dictionary, safe=False)


def _as_arrow(column: Column) -> Any:
    """A column as an Arrow array. `pa.array` would import pandas, and stall the run for that."""
    if isinstance(column, Coded):
        return _as_values(column)
    if column.dtype.metadata:
        return _as_names(column.view(column.dtype.str), column.dtype.metadata["names"])
    data = np.packbits(column, bitorder="little") if column.dtype == bool else column
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(data)])


def as_table(columns: Columns) -> Any:
    """An Arrow table. Its columns cannot be null, which saves a third of the time to write them as Parquet."""
    arrays = [_as_arrow(column) for column in columns.values()]
    fields = [pa.field(name, array.type, nullable=False) for name, array in zip(columns, arrays, strict=True)]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def table_of(store: Store, crs: str) -> Any:
    """With a geometry, it is GeoParquet once written."""
    table = as_table(columns_of(store))
    if not store.schema.has_geometry:
        return table
    field = pa.field(GEOMETRY, pa.large_binary(), nullable=False)
    table = table.set_column(table.column_names.index(GEOMETRY), field, table[GEOMETRY].cast(field.type))
    return table.replace_schema_metadata(geoparquet_metadata(projjson_of(crs)))

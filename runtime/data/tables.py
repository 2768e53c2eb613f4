"""An archetype's entities as an Arrow table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.storage.store import Store
from .arrow import pa
from .names import scalars_of


def columns_of(store: Store) -> dict[str, NDArray[Any]]:
    """A copy of `id` and of each scalar, in id order."""
    rows, schema = store.rows_by_id(), store.schema
    return {
        name: store.column(schema.columns_of(target.field.name)[target.axis or 0]).take(rows, mode="wrap")
        for name, target in scalars_of(schema).items()
    }


def _as_arrow(column: NDArray[Any]) -> Any:
    """`pa.array` would import pandas, and stall the run for that."""
    data = np.packbits(column, bitorder="little") if column.dtype == bool else column
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(data)])


def as_table(columns: dict[str, NDArray[Any]]) -> Any:
    """Columns that cannot be null take a third less time to write as Parquet."""
    arrays = [_as_arrow(column) for column in columns.values()]
    fields = [pa.field(name, array.type, nullable=False) for name, array in zip(columns, arrays, strict=True)]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def table_of(store: Store) -> Any:
    return as_table(columns_of(store))

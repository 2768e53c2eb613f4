"""An archetype's entities as an Arrow table."""

from typing import Any

from numpy.typing import NDArray

from ...shm_layout.store import Store
from .arrow import pa
from .names import scalars_of


def columns_of(store: Store) -> dict[str, NDArray[Any]]:
    """A copy of `id` and of each scalar, in id order."""
    rows, schema = store.rows_by_id(), store.schema
    return {
        name: store.column(schema.columns_of(target.field.name)[target.axis or 0]).take(rows)
        for name, target in scalars_of(schema).items()
    }


def table_of(store: Store) -> Any:
    return pa.table(columns_of(store))

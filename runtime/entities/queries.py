"""Run a query from Python, for `World` and for debug mode, with the kernel that compiled systems use."""

import struct
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tickfence.effects.resources import SpatialIndex
from tickfence.errors import ConfigError
from tickfence.kernel import Const, Ptr, kernel
from tickfence.kernel.ops import view
from tickfence.operations.interface.description import Description, call_kernel
from tickfence.operations.interface.inputs import Fixed
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import Table
from tickfence.workers.search.site import Askers, Site, free_site, key_of, room_for_hits

Answer = tuple[NDArray[np.int64], list[NDArray[Any]]]  # the rows, in a system's order, and each detail as (axes, rows)


@kernel
def _run(query: Description, shape: Shape, table: Table, site: Site, askers: Askers, words: Ptr[int]) -> int:
    """Run a query, and give its number of hits. `words` holds each of its scalars as an int64 or a float64."""
    room_for_hits(site, 0)
    scalars = [words[at] if kind is int else kind(view(words, float)[at]) for at, kind in enumerate(query.scalars)]
    return call_kernel(query, (shape, False, table, site, askers), scalars)


@kernel
def _read(query: Description, number: Const[int], axis: Const[Any], site: Site, count: int, out: Ptr[int]) -> None:
    for hit in range(count):
        view(out, query.details[number].kind)[hit] = query.details[number].read(*axis, key_of(site, hit))


@kernel
def _make_room(site: Site, count: int) -> None:
    room_for_hits(site, count)


class QueryRunner:
    """Owns the scratch memory of one query at a time."""

    def __init__(self) -> None:
        self.site, self._no_askers = Site(), Askers()
        weakref.finalize(self, free_site, self.site).atexit = False

    def run(self, query: Description, store: Rows, arguments: Iterable[Any]) -> Answer:
        """Run a query whose named inputs are Python's values, and whose others are fixed."""
        schema, given = store.schema, iter(arguments)
        if query.index is SpatialIndex and not schema.dims:
            raise ConfigError(f"`{query.name}` needs positions, and {schema.name} has no field `pos`. Use `read`.")
        values = [(item, next(given) if item.name else cast(Fixed, item).value) for item in query.inputs]
        return self.run_scalars(query, store, [s for i, value in values for s in i.convert(value, schema, self.site)])

    def run_scalars(self, query: Description, store: Rows, scalars: Sequence[Any]) -> Answer:
        schema = store.schema
        words = np.frombuffer(struct.pack("".join(["dq"[kind is int] for kind in query.scalars]), *scalars))
        count = _run(query, store.shape, store.table, self.site, self._no_askers, words)  # type: ignore[arg-type]
        details = [np.empty((len(detail.axes(schema.dims)), count), detail.kind) for detail in query.details]
        for number, detail in enumerate(query.details):
            for axis, out in zip(detail.axes(schema.dims), details[number], strict=True):
                _read(query, number, axis, self.site, count, out)
        return self.hits(count), details

    def ask(self, query: Description, store: Store, arguments: Iterable[Any]) -> Any:
        """For `World`: the ids that a query on the map finds, or a tuple of them and its details."""
        if origin := store.grid.origin:
            named = (item for item in query.inputs if item.name)
            arguments = [item.from_map(value, origin) for item, value in zip(named, arguments, strict=True)]
        rows, details = self.run(query, store, arguments)
        ids = store.column(0)[rows]
        return (ids, *(values[0] for values in details)) if details else ids if query.is_ordered else np.sort(ids)

    def set_hits(self, rows: list[int]) -> None:
        _make_room(self.site, len(rows))
        array_at(self.site.hits.data, np.uint32, len(rows))[:] = rows

    def hits(self, count: int) -> NDArray[np.int64]:
        return array_at(self.site.hits.data, np.uint32, count).astype(np.int64) if count else np.zeros(0, np.int64)

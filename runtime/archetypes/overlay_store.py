"""The memory of an archetype's overlay, which `shm_layout/storage/overlay.py` describes."""

import ctypes
import dataclasses
import functools
from typing import Any

from tickfence.kernel import i32
from tickfence.shm_layout.storage import overlay
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, Field, FieldType, Schema
from tickfence.shm_layout.storage.store import Store
from tickfence.workers.script import Action, native, on_change, word_of
from ..support.signals import uninterrupted

_NUMBER = FieldType("i32", i32)
_LEAST_SPARE = 16  # clusters and cells


class OverlayStore(Store):
    def __init__(self, source: Store) -> None:
        schema = source.schema
        places = [schema.by_name[name] for name in PLACE_FIELDS if name in schema.by_name]
        own = Schema(schema.name, (*places, Field("row", _NUMBER), Field("slot", _NUMBER)), static=True)
        super().__init__(source.arena, own, dataclasses.replace(source.grid, tree_threshold=None), source.table.number)
        self._source, self._spare, self._fitted = source, ctypes.c_int64(_LEAST_SPARE), (0, 0, 0, 0)
        self._fill = overlay.fill.loaded(source.shape)  # type: ignore[attr-defined]
        self._tables = ctypes.addressof(self.table), ctypes.addressof(source.table)
        sizes = [word_of(pool, "capacity") for pool in (source.table.cluster_pool, source.table.spatial.cell_pool)]
        self._fitting = on_change([*sizes, word_of(source.table.geometry, "cell_size"), self._spare], self._fit_source)

    def make_room(self) -> None:
        """After it was full: have twice as many clusters and cells for the displaced from now on."""
        self._spare.value += 2 * (self.table.cluster_pool.capacity - self._source.table.cluster_pool.top)

    def forget_room(self) -> None:
        self._spare.value = _LEAST_SPARE

    def _fit(self, clusters: int, cells: int, key_count: int, spare: int) -> None:
        self.key_count = key_count
        if self.table.cluster_pool.capacity > 4 * (clusters + spare):
            for pool in (self.table.cluster_pool, self.table.spatial.cell_pool):
                pool.top = pool.used = 0
            self.shrink()
        self.reserve(clusters + spare, cells + spare)
        self.cell_map.reserve(self.table.spatial.cell_pool.capacity, key_count)
        self.cell_map.empty(key_count)
        maps: Any = [self.banks[0, self.schema.columns_of(name)[0]] for name in ("row", "slot")]
        self.table.overlay.rows, self.table.overlay.slots = maps

    def refreshing(self, pos: int, half: int, may_pack: bool) -> list[Action]:
        """File the entities anew. `pos` and `half` are the addresses of those fields' first words in a bank."""
        arguments = *self._tables, pos, half, int(may_pack)
        return [
            self._fitting,
            native(self._fill, *arguments, then=functools.partial(self._fill_with_more, *arguments), when=False),
        ]

    def _fit_source(self) -> None:
        source, table = self._source, self._source.table
        self._spare.value = min(self._spare.value, source.row_capacity + _LEAST_SPARE)  # more could never be filled
        sizes = table.cluster_pool.capacity, table.spatial.cell_pool.capacity, source.key_count, self._spare.value
        if sizes != self._fitted:
            with uninterrupted():
                self._fit(*sizes)
                self._fitted = sizes

    def _fill_with_more(self, *arguments: int) -> None:
        while True:
            self.make_room()
            self._fit_source()
            if self._fill(*arguments) & 1:
                return

"""The nodes of an archetype that links end at, and the way from an id to a row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Ptr, i32, inline, kernel
from tickfence.kernel.ops import bits, lanes_of, load, prefetch, select
from tickfence.shm_layout.basics import set_bits
from tickfence.shm_layout.hashmap import lookup
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.storage.clusters import column, consecutive_rows
from tickfence.shm_layout.structs import NONE, SLOTS, Pair, Table
from tickfence.workers.queries.by_id import is_live
from ..archetypes.population import Population

Numbers = NDArray[np.int64]
_STEP = 16


@kernel
def _guess_rows(table: Table, ids: Ptr[int], count: int, rows: Ptr[int]) -> int:
    """Guess rows from ids, as entities with no place stay in spawn order. Give the number of wrong guesses."""
    stored, missed, last = column(table, 0, int), 0, SLOTS * table.cluster_pool.top - 1
    known = consecutive_rows(table)
    for index in range(count):
        row = ids[index] - stored[0]
        if not 0 <= row < known:
            prefetch(stored + min(max(ids[min(index + _STEP, count - 1)] - stored[0], 0), last), False)
            row = row if 0 <= row <= last and stored[row] == ids[index] and is_live(table, row) else NONE
        rows[index] = row
        missed += rows[index] == NONE
    return missed


def rows_of(population: Population, ids: Numbers) -> Numbers:
    """Each id's row, or NONE. Within a tick it needs the id index, and finds those destroyed in the tick too."""
    if population.table.dims or not population.table.population:
        return population.rows_of(ids)
    wanted: Any = np.ascontiguousarray(ids)
    rows: Any = np.empty(len(ids), np.int64)
    if _guess_rows(population.table, wanted, len(ids), rows):
        missed = rows == NONE
        rows[missed] = population.rows_of(wanted[missed])
    return rows


@inline
def give_node(nodes: Ptr[i32], rows: Ptr[i32], pool: Ptr[int], row: int) -> None:
    node = pool[1] if pool[0] == NONE else pool[0]
    pool[0], pool[1] = (NONE, node + 1) if pool[0] == NONE else (rows[node], pool[1])
    rows[node], nodes[row] = row, node


@kernel
def _follow(
    table: Table, clusters: int, seen: Ptr[int], nodes: Ptr[i32], rows: Ptr[i32], pool: Ptr[int], left: Ptr[Pair]
) -> None:
    """Compare each row's id with the one `seen` there, and move the nodes after their entities.

    `pool` is the first free node and the next new one. `left` has room for two pairs a row.
    """
    ids, changed, leavers = column(table, 0, int), left + SLOTS * clusters, 0
    arrivals = 0
    for cluster in range(clusters):
        live = table.clusters[cluster].live if cluster < table.cluster_pool.top else 0
        for step in range(0, SLOTS, _STEP):
            first = SLOTS * cluster + step
            now = select(lanes_of(live >> step, _STEP), load(ids + (first if live else 0), _STEP), 0)
            for slot in set_bits(bits(now != load(seen + first, _STEP))):
                row = first + slot
                left[leavers].key, left[leavers].value = seen[row], nodes[row]
                leavers += seen[row] != 0
                seen[row], nodes[row], changed[arrivals].value = ids[row] if live >> step + slot & 1 else 0, NONE, row
                arrivals += seen[row] != 0
    for index in range(leavers):
        left[index].key = lookup(table.index, left[index].key)
    for index in range(leavers):
        row, node = left[index].key, left[index].value
        if row == NONE:
            rows[node], pool[0] = pool[0], node
        else:
            rows[node], nodes[row] = row, node
    for index in range(arrivals):
        row = changed[index].value
        if nodes[row] == NONE:
            give_node(nodes, rows, pool, row)


class Nodes:
    """The nodes of an archetype without `pos`: an entity's row is also its node, until the next layout."""

    node_address = row_address = 0

    def __init__(self, population: Population) -> None:
        self.population = population

    @property
    def count(self) -> int:
        """An exclusive upper bound of the node numbers."""
        return self.population.store.row_count

    @property
    def numbering(self) -> int:
        """A number that changes whenever entities get other nodes."""
        return self.population.store.layouts

    def follow(self) -> None:
        """Between ticks: catch up with births, deaths and moves."""

    def at(self, rows: Numbers) -> Numbers:
        return rows

    def of(self, ids: Numbers) -> Numbers:
        return self.at(rows_of(self.population, ids))

    def release(self) -> None:
        pass


class MovingNodes(Nodes):
    """The nodes of an archetype with `pos`. It finds who moved by comparing ids, so the fence need not know of it."""

    numbering = 0

    def __init__(self, population: Population, arena: Arena) -> None:
        super().__init__(population)
        self._seen, self._nodes, self._rows = (arena.block(1) for _ in range(3))
        self._pool: Any = np.array([NONE, 0])
        self._followed: tuple[int, ...] = ()
        self._clusters = 0
        self._scratch: Any = np.empty((0, 2), np.int64)

    @property
    def count(self) -> int:
        return int(self._pool[1])

    @property
    def node_address(self) -> int:  # type: ignore[override]
        return self._nodes.address

    @property
    def row_address(self) -> int:  # type: ignore[override]
        return self._rows.address

    def follow(self) -> None:
        store, table = self.population.store, self.population.table
        if (state := (store.layouts, table.changes, store.most_clusters)) == self._followed:
            return
        self.population.keep_index()
        clusters = max(self._clusters, table.cluster_pool.top)
        rows = SLOTS * max(clusters, table.cluster_pool.capacity)
        for block, width in ((self._seen, 8), (self._nodes, 4), (self._rows, 4)):
            block.grow(width * rows)
        if len(self._scratch) <= 2 * rows:
            self._scratch = np.empty((2 * rows + 1, 2), np.int64)
        _follow(table, clusters, self._seen.address, self._nodes.address, self._rows.address, self._pool, self._scratch)
        self._followed, self._clusters = state, store.most_clusters

    def forget(self) -> None:
        """Have `follow` look again, as after turns gave nodes to newborns who were then taken back."""
        self._followed = ()

    @property
    def addresses(self) -> list[int]:
        """Of the ids that it has seen, the nodes, the rows and the pool."""
        return [self._seen.address, self._nodes.address, self._rows.address, self._pool.ctypes.data]

    def at(self, rows: Numbers) -> Numbers:
        return self._nodes.array(np.int32, SLOTS * self._clusters)[rows].astype(np.int64)

    def release(self) -> None:
        for block in (self._seen, self._nodes, self._rows):
            block.clear()

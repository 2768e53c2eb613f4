"""The events of one kind that wait for a later tick. They cost nothing until then.

They lie in a pool that only the coordinator has. Those of one tick form a ring in the order in which they will arrive,
and a map has the last of each ring. A tick copies its ring, and only its commit frees that.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Const, Descriptor, Ptr, i32, inline, kernel, struct, u8
from tickfence.kernel.calling import address
from tickfence.kernel.ops import copy_bytes, prefetch, view
from tickfence.shm_layout.hashmap import erase, lookup, put, put_all
from tickfence.shm_layout.storage.arena import require_memory
from tickfence.shm_layout.storage.events import Envelope, EventSchema
from tickfence.shm_layout.storage.growable import PAIR
from tickfence.shm_layout.structs import NONE, Log, Map, Pair
from tickfence.workers.commands.events import due_of, post_segment, sort_by
from tickfence.workers.commands.logs import CommandLog

DUE = "$due"  # the name of the word after a record


@struct
class _Pool(Descriptor):
    records: Ptr[u8]
    following: Ptr[i32]  # in its ring, or among the free
    rings: Map  # by a tick, the number of its events, shifted left by 32, and the last of them
    ring_count: int
    count: int
    top: int  # the records below it have been used
    free: int


@inline
def _append(stride: int, pool: _Pool, record: Ptr[u8]) -> None:
    due, place = due_of(record, stride, 0)[0], pool.top if pool.free == NONE else pool.free
    pool.top, pool.free = (pool.top + 1, NONE) if pool.free == NONE else (pool.top, pool.following[place])
    copy_bytes(pool.records + place * (stride + 8), record, stride + 8)
    ring, pool.following[place] = lookup(pool.rings, due), place
    if ring != NONE:
        last = pool.following + (ring & 0xFFFFFFFF)
        pool.following[place], last[0] = last[0], place
    put(pool.rings, due, (max(ring, 0) >> 32) + 1 << 32 | place)
    pool.count, pool.ring_count = pool.count + 1, pool.ring_count + (ring == NONE)


@kernel
def _add(stride: Const[int], pool: _Pool, records: Ptr[u8], count: int) -> None:
    for index in range(count):
        _append(stride, pool, records + index * (stride + 8))


@kernel
def _commit(stride: Const[int], pool: _Pool, tick: int, delayed: Log, order: Ptr[Pair]) -> None:
    """Free a tick's ring, and take in its delayed events by system, sender and call. Twice is once."""
    ring = lookup(pool.rings, tick) if tick != NONE else NONE
    if ring != NONE:
        last = pool.following + (ring & 0xFFFFFFFF)
        pool.free, last[0] = last[0], pool.free
        pool.count, pool.ring_count = pool.count - (ring >> 32), pool.ring_count - 1
        erase(pool.rings, tick)
    for index in range(delayed.count):
        order[index].value = index
    sort_by(("sender", "step"), delayed, order, delayed.count)
    for index in range(delayed.count):
        _append(stride, pool, delayed.data + order[index].value * (stride + 8))
    delayed.count = 0


@kernel
def _count_due(pool: _Pool, tick: int) -> int:
    return max(lookup(pool.rings, tick), 0) >> 32


@inline
def _copy_ring(stride: int, pool: _Pool, ring: int, to: Ptr[u8]) -> None:
    place = ring & 0xFFFFFFFF
    for index in range(ring >> 32):
        place = pool.following[place]
        prefetch(pool.records + pool.following[place] * (stride + 8), False)
        copy_bytes(to + index * (stride + 8), pool.records + place * (stride + 8), stride + 8)
        view(to + index * (stride + 8), Envelope)[0].step = index


@kernel
def _post_due(stride: Const[int], pool: _Pool, tick: int, log: CommandLog, spare: Ptr[u8]) -> None:
    ring = lookup(pool.rings, tick)
    _copy_ring(stride, pool, ring, spare)
    post_segment(stride, log, spare, ring >> 32)


@kernel
def _list(stride: Const[int], pool: _Pool, rings: Ptr[int], count: int, to: Ptr[u8]) -> None:
    listed = 0
    for index in range(count):
        _copy_ring(stride, pool, rings[index], to + listed * (stride + 8))
        listed += rings[index] >> 32


def _at_least(array: NDArray[Any], count: int, what: str) -> Any:
    if count <= len(array):
        return array
    require_memory(2 * count * array.itemsize, what)
    larger = np.empty(2 * count, array.dtype)
    larger[: len(array)] = array
    return larger


class WaitingEvents:
    def __init__(self, schema: EventSchema) -> None:
        self._stride, self._what = schema.record.itemsize, f"the waiting {schema.name} events"
        self.dtype = np.dtype([("event", schema.record), (DUE, np.int64)])
        self._bytes = np.dtype(f"V{self.dtype.itemsize}")  # which numpy copies much faster
        self._clear()

    def _clear(self) -> None:
        self._pool: Any = _Pool(free=NONE)
        self._records, self._spare = np.empty(0, self._bytes), np.empty(0, self._bytes)
        self._following, self._entries, self._order = np.empty(0, np.int32), np.empty(0, PAIR), np.empty(0, PAIR)

    def __len__(self) -> int:
        return self._pool.count

    def _rings(self) -> tuple[Any, Any]:
        """The ticks that have events, in order, and their entries in the map."""
        entries = np.sort(self._entries[self._entries["key"] != 0], order="key")
        return entries["key"] - 1, entries["value"].copy()

    def reserve(self, records: NDArray[Any]) -> None:
        """Make room for some more."""
        pool, more = self._pool, len(records)
        self._order = _at_least(self._order, 2 * more, self._what)
        if (count := pool.count + more) > min(len(self._records), len(self._following)):
            self._records = _at_least(self._records, count, self._what)
            pool.records = address(self._records)
            self._following = _at_least(self._following, count, self._what)
            pool.following = address(self._following)
        if 2 * (pool.ring_count + more) > pool.rings.capacity:
            more = min(more, int(np.ptp(records[DUE])) + 1)
        if 2 * (pool.ring_count + more) > pool.rings.capacity:
            bits = (2 * (pool.ring_count + more)).bit_length() + 1
            require_memory(PAIR.itemsize << bits, self._what)
            (ticks, rings), self._entries = self._rings(), np.zeros(1 << bits, PAIR)
            pool.rings = Map(address(self._entries), 1 << bits, 64 - bits, 0)
            put_all(pool.rings, ticks, rings, len(ticks))

    def count_due(self, tick: int) -> int:
        return _count_due(self._pool, tick) if self._pool.count else 0

    def post_due(self, tick: int, count: int, log: CommandLog) -> None:
        """Copy the events that are due to the tick's log, which has room for them."""
        self._spare = _at_least(self._spare, count, self._what)
        _post_due(self._stride, self._pool, tick, log, self._spare)

    def commit(self, tick: int, delayed: Log) -> None:
        """Drop the events of a tick, unless that is NONE, and take in new ones. `reserve` has made room."""
        _commit(self._stride, self._pool, tick, delayed, self._order)  # type: ignore[arg-type]

    def read(self) -> NDArray[Any]:
        """A copy of all, in the order in which they will arrive."""
        records: Any = np.empty(len(self), self._bytes)
        if len(self):
            rings = self._rings()[1]
            _list(self._stride, self._pool, rings, len(rings), records)
        return records.view(self.dtype)

    def write(self, records: Any) -> None:
        """Replace all by what `read` gave."""
        self._clear()
        if len(records):
            self.reserve(records)
            _add(self._stride, self._pool, records, len(records))

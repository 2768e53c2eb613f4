"""The coordinator's hold on the memory of a log or a hash map, which kernels fill but never resize."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..hashmap import lookup_all, put_all
from ..structs import Log, Map, Pair
from .arena import Arena

PAIR = np.dtype(Pair)


class SharedLog:
    """The memory behind a `Log`."""

    def __init__(self, arena: Arena, log: Log, stride: int) -> None:
        self.log, self._block = log, arena.block()
        log.stride = stride

    def reserve(self, entries: int) -> None:
        if entries > self.log.capacity:
            self._block.grow(entries * self.log.stride)
            self.log.data, self.log.capacity = self._block.address, entries

    def expect(self, entries: int) -> None:
        self._block.expect(entries * self.log.stride)
        self.log.data = self._block.address

    def shrink(self, entries: int) -> None:
        self.log.capacity = min(entries, self.log.capacity)
        self._block.shrink(self.log.capacity * self.log.stride)

    def restride(self, stride: int) -> None:
        """Hold entries of another size, in the memory that it has."""
        self.log.capacity, self.log.stride, self.log.count = self.log.capacity * self.log.stride // stride, stride, 0

    def release(self) -> None:
        self.shrink(0)

    @property
    def is_overfull(self) -> bool:
        return self.log.count > self.log.capacity

    def make_room(self) -> None:
        if self.is_overfull:
            self.reserve(self.log.count * 3 // 2 + 64)


class SharedMap:
    """The memory behind a `Map`, which it keeps at most half full."""

    def __init__(self, arena: Arena, table: Map) -> None:
        self.map, self._blocks = table, [arena.block(), arena.block()]

    @staticmethod
    def _capacity_for(count: int, key_limit: float) -> int:
        capacity = 1 << (2 * max(count, 8) - 1).bit_length()
        most = max(4 * capacity, min(16 * capacity, 1 << 16))  # entries, that a map with no hash is worth
        return 1 << (int(key_limit) - 1).bit_length() if capacity < key_limit <= most else capacity

    def reserve(self, count: int, key_limit: float = math.inf) -> None:
        if (capacity := self._capacity_for(count, key_limit)) > self.map.capacity:
            self._rehash(capacity, key_limit)

    def shrink(self, count: int, key_limit: float = math.inf) -> None:
        if (capacity := self._capacity_for(count, key_limit)) < self.map.capacity:
            self._rehash(capacity, key_limit)

    def expect(self, count: int, key_limit: float = math.inf) -> None:
        if (capacity := self._capacity_for(count, key_limit)) > self.map.capacity:
            self._blocks[1].expect(capacity * PAIR.itemsize)

    def _rehash(self, capacity: int, key_limit: float) -> None:
        old, new = self._blocks
        new.shrink(capacity * PAIR.itemsize)  # a larger one may have been expected
        new.grow(capacity * PAIR.itemsize)
        entries = old.array(PAIR, self.map.capacity)
        entries = entries[entries["key"] != 0]
        self.map.entries, self.map.capacity = new.address, capacity
        self.map.shift, self.map.direct = 65 - capacity.bit_length(), key_limit <= capacity
        self.put(entries["key"] - 1, entries["value"])
        old.clear()
        self._blocks.reverse()

    def empty(self, key_limit: float = math.inf) -> None:
        self._blocks[0].array(np.uint8, self.map.capacity * PAIR.itemsize).fill(0)
        self.map.direct = key_limit <= self.map.capacity

    def drop(self) -> None:
        for block in self._blocks:
            block.clear()
        self.map.capacity = 0

    def put(self, keys: Any, values: Any) -> None:
        if len(keys):
            pairs: Any = [np.ascontiguousarray(side, np.int64) for side in (keys, values)]
            put_all(self.map, pairs[0], pairs[1], len(keys))

    def get(self, keys: Any) -> NDArray[np.int64]:
        wanted: Any = np.ascontiguousarray(keys, np.int64)
        values: Any = np.empty(len(wanted), np.int64)
        lookup_all(self.map, wanted, values, len(wanted))
        return values

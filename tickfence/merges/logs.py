"""The shared logs that one system's commands are posted to, and their memory."""

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tickfence.errors import CapacityError
from tickfence.kernel import kernel
from tickfence.kernel.calling import direct
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.storage.growable import SharedLog
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.structs import SLOTS, Log, Pair
from tickfence.workers.commands.logs import PARTITIONS, Amounts, CommandLog, Segment
from tickfence.workers.dispatch import most_chunks
from tickfence.workers.script import Action, native, on_change, set_word, unless, word_of, zero_words
from .serial import open_merge

_LEAST_ENTRIES = 1024
_TRIM_AFTER_TICKS = 64
_STEEPEST = 3  # the growth in a tick that a log prepares for
_MOST_EXPECTED_BYTES = 16 << 20  # more fresh pages may cost more than a second run


@kernel
def _may_resize(log: Log) -> bool:
    return log.count >= _LEAST_ENTRIES // _STEEPEST or log.capacity >= 4 * _LEAST_ENTRIES


class LogOwner(Protocol):
    """The owner of a partitioned log, whose `callers` make its commands."""

    shared: SharedWorld
    arena: Arena
    callers: list[Rows]

    def new(self, kind: Any, /) -> Any:
        """A zeroed struct that lasts as long as the log."""


class SystemLog(SharedLog):
    """A log that shrinks when it has long been mostly empty. If that proves too early, it next waits twice as long."""

    def __init__(self, arena: Arena, log: Log, stride: int) -> None:
        super().__init__(arena, log, stride)
        self._patience, self._was_trimmed = _TRIM_AFTER_TICKS, False
        self._peak = self._last = self._age = 0
        self.reserve(_LEAST_ENTRIES)

    def begin(self) -> None:
        log = self.log
        if (count := log.count) > self._peak:
            self._expect_more(count)
        self._age, self._last, log.count = self._age + 1, count, 0
        if self._age >= self._patience:
            wanted, self._peak, self._age = max(2 * self._peak, _LEAST_ENTRIES), 0, 0
            if 4 * wanted <= log.capacity:
                self._was_trimmed = True
                self.release()
                self.reserve(wanted)

    def beginning(self) -> list[Action]:
        """`begin` as actions. A small log needs only to be emptied."""
        return unless(native(_may_resize, self.log), self._emptying(), self.begin)

    def _emptying(self) -> list[Action]:
        return [native(set_word, word_of(self.log, "count"), 0)]

    def _expect_more(self, count: int) -> None:
        """If it goes on growing at this rate, it would overflow, and the tick would run twice."""
        self._peak, expected = count, count * min(count / max(self._last, 1), _STEEPEST)
        is_cheap = expected * self.log.stride <= _MOST_EXPECTED_BYTES
        if is_cheap and self._last >= _LEAST_ENTRIES // _STEEPEST and count <= self.log.capacity < 1.1 * expected:
            with contextlib.suppress(CapacityError):  # the tick that needs the memory reports it
                self.reserve(int(1.25 * expected))

    def make_room(self) -> None:
        if self.is_overfull and self._was_trimmed:
            self._patience, self._was_trimmed = 2 * self._patience, False
        super().make_room()


class PartitionedLog(SystemLog):
    """Commands that `post_commands` sorts by their targets' rows. `rows()` is above every such row in this tick."""

    def __init__(self, owner: LogOwner, entry: Any, rows: Callable[[], int]) -> None:
        self._owner, self.commands = owner, owner.new(CommandLog)
        super().__init__(owner.arena, self.commands.entries, ctypes.sizeof(entry))
        self._segments = SharedLog(owner.arena, self.commands.segments, ctypes.sizeof(Segment))
        self._rows, self._order, self._open_merge = rows, owner.arena.block(), direct(open_merge)
        self._amounts = ctypes.addressof(self.commands.amounts), 0, ctypes.sizeof(Amounts)
        self._sizes: list[int] = []  # the callers' clusters and the rows, which the segments and partitions fit

    def begin(self) -> None:
        super().begin()
        self._segments.log.count = 0
        ctypes.memset(*self._amounts)
        self._follow_sizes()

    def following(self, targets: Sequence[Rows]) -> Action:
        """What must come before `beginning`, in every tick. `rows()` follows from the sizes of `targets`."""
        pools = [store.table.cluster_pool for store in {*self._owner.callers, *targets}]
        return on_change([word_of(pool, name) for pool in pools for name in ("top", "capacity")], self._follow_sizes)

    def _emptying(self) -> list[Action]:
        amounts = native(zero_words, self.commands.amounts, ctypes.sizeof(Amounts) // 8)
        return [*super()._emptying(), native(set_word, word_of(self._segments.log, "count"), 0), amounts]

    def _follow_sizes(self) -> None:
        if (sizes := [store.most_clusters for store in self._owner.callers] + [self._rows()]) != self._sizes:
            self._fit(*sizes)
            self._sizes = sizes

    def _fit(self, *sizes: int) -> None:
        *clusters, rows = sizes
        chunks = 1 + sum(most_chunks(count, self._owner.shared.worker_count) for count in clusters)  # 1 is our own
        if chunks > self._segments.log.capacity:
            self._order.grow(2 * chunks * ctypes.sizeof(Pair))
            self.commands.order = self._order.address
            self._segments.reserve(chunks)
        self.commands.shift = max((rows - 1) // PARTITIONS, SLOTS - 1).bit_length()  # whole clusters

    def open(self) -> None:
        """Order the segments, for a merge."""
        assert not self._segments.is_overfull
        self._open_merge(ctypes.addressof(self.commands))

    def opening(self) -> Action:
        return native(self._open_merge, self.commands)

    def release(self) -> None:
        super().release()
        self._segments.release()
        self._order.clear()
        self._sizes = []

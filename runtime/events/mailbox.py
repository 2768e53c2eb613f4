"""The memory of one kind of event: the running tick's log, the last tick's, the inbox, and those that wait."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel.calling import preload
from tickfence.merges.logs import PartitionedLog, SystemLog
from tickfence.merges.merge import MergeKernel, RunJobs
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.arena import Arena, array_at
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.growable import PAIR
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.structs import NONE
from tickfence.workers.commands.events import EventStore, deliver, list_events, plan_inbox
from .waiting import WaitingEvents

Fields = dict[str, NDArray[Any]]


class Mailbox:
    """One kind's events. A tick fills one log, and its commit makes that the last, so a failed one needs no undo."""

    def __init__(self, shared: SharedWorld, arena: Arena, schema: EventSchema) -> None:
        self.schema, self.shared, self.arena, self.new = schema, shared, arena, arena.new  # it is a `LogOwner`
        self.callers: list[Rows] = []  # the senders in the present plan, once for each pass of a system
        self._logs = [PartitionedLog(self, ctypes.c_char * schema.record.itemsize, int) for _ in range(2)]
        self.filling = self._logs[0]
        self._last: PartitionedLog | Fields = {}  # a log, or what a checkpoint held
        self.store: EventStore = arena.new(EventStore)
        self.store.stride = schema.record.itemsize
        self._inbox, self._starts = arena.block(), arena.block()
        self._delivery: MergeKernel | None = None
        self.delayed = SystemLog(arena, self.store.delayed, schema.record.itemsize + 8)
        self.waiting = WaitingEvents(schema)
        self._arrived_in = NONE  # the running tick, if any came due in it

    def delivery_to(self, readers: Rows) -> MergeKernel:
        """The step that the plan must have before `deliver` can run."""
        preload(plan_inbox)
        self._delivery = MergeKernel("event delivery", readers, deliver, self.store.stride)
        return self._delivery

    # The tick

    def begin(self, is_tick: bool) -> None:
        self.filling = self._logs[self._last is self._logs[0]]
        self.filling.begin()
        if len(self) > self.filling.log.capacity:  # or each of the two logs would cost a tick its second run
            self.filling.reserve(len(self) * 3 // 2)
        self.store.log, self.store.delivered = ctypes.addressof(self.filling.commands), 0  # type: ignore[assignment]
        if self._inbox.size > 4 * self.filling.log.capacity * self.store.stride:
            self._inbox.clear()
            self._starts.clear()
        self.delayed.begin()
        due = self.waiting.count_due(tick := self.shared.tick) if is_tick else 0
        self.store.waiting, self._arrived_in = len(self.waiting) - due, tick if due else NONE
        if due:
            if due > self.filling.log.capacity:
                self.filling.reserve(due * 3 // 2)
            self.waiting.post_due(tick, due, self.filling.commands)

    @property
    def count_so_far(self) -> int:
        """The running tick's events, and those that will wait after it."""
        return self.filling.log.count + self.delayed.log.count + self.store.waiting

    def deliver(self, run_jobs: RunJobs | None) -> None:
        """Sort all of the tick's events so far into the inbox."""
        store, count = self.store, self.filling.log.count
        if self._delivery and count > store.delivered:
            self.filling.open()
            self._starts.grow(4 * plan_inbox(store, self.shared.next_id))
            self._inbox.grow(count * store.stride)
            store.starts, store.inbox = self._starts.address, self._inbox.address
            self._delivery.run(self.shared, store, count, run_jobs)
            store.delivered = count

    def prepare(self) -> None:
        if count := self.delayed.log.count:
            self.waiting.reserve(array_at(self.delayed.log.data, self.waiting.dtype, count))

    def commit(self) -> None:
        self._last = self.filling
        if self.delayed.log.count or self._arrived_in != NONE:
            self.waiting.commit(self._arrived_in, self.delayed.log)

    # The last tick's

    def __len__(self) -> int:
        return len(self._last.get("sender", ())) if isinstance(self._last, dict) else self._last.log.count

    def read(self) -> Fields:
        """Copies of `sender`, `to` and each field, by system, sender and call."""
        if not len(self):
            return no_events(self.schema)
        if isinstance(self._last, dict):
            return {name: values.copy() for name, values in self._last.items()}
        log, order = self._last.log, np.empty(2 * len(self), PAIR)
        list_events(log, order)  # type: ignore[arg-type]
        records = array_at(log.data, f"V{log.stride}", log.count).take(order["value"][: log.count])
        fields = {name: records.view(self.schema.record)[name].copy() for name in self.schema.by_name}
        return fields | {"sender": np.maximum(fields["sender"], 0)}

    def write(self, fields: Fields) -> None:
        self._last = fields

    def release(self) -> None:
        for log in (*self._logs, self.delayed):
            log.release()
        self._inbox.clear()
        self._starts.clear()


def no_events(schema: EventSchema) -> Fields:
    return {name: np.zeros((0, *field.type.shape), field.type.dtype) for name, field in schema.by_name.items()}

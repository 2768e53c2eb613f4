"""The domains of systems in turns. The coordinator calls such a kernel to open, to run, and to close its window.

A call to run takes turns until the next is another seat's. So a system that is alone in its window makes one call.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from tickfence.kernel import inline, kernel
from tickfence.kernel.ops import call_address, prefetch, rarely, view, zero_bytes
from tickfence.model.rasters import is_raster
from tickfence.model.signature import System
from tickfence.shm_layout.basics import room_for, up_to
from tickfence.shm_layout.linux import now_ns
from tickfence.shm_layout.shared_world import LONGEST_CHUNK, RAISED, STOPPED, SharedWorld, Task, WorkerState
from tickfence.shm_layout.storage.clusters import column, consecutive_rows
from tickfence.shm_layout.storage.lattice import lattice_of
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE, SLOTS, Table
from tickfence.shm_layout.turns import CLOSE, OPEN, Seat, Window
from tickfence.workers.random.draws import stream_of
from tickfence.workers.systems.elements import column_at
from tickfence.workers.systems.entry import KernelSpec, begin_chunk, post_buffers, report, run_row
from tickfence.workers.systems.frame import askers, bound, local, word
from tickfence.workers.turns.clock import next_on_clock, stream_of_turn
from tickfence.workers.turns.heap import heap_of, seat_and_row
from tickfence.workers.turns.order import AHEAD, NUMBER, next_in_order
from .choosing import choices, choose_rows
from .clusters import every_slot
from .domain import Domain

_TURNS_PER_LOOK, _POLL_NS = 256, 2_000_000  # it looks at the time so often, and asks whether to stop so often
_CACHED_ROWS = 1 << 15  # fewer need no prefetch


@inline
def _choose(spec: KernelSpec, shared: SharedWorld, table: Table, seat: Seat) -> None:
    """Note the rows that pass the guard. Each has a place in the order."""
    top, masks = table.cluster_pool.top, room_for(seat.chosen, 8 * table.cluster_pool.capacity, int)
    zero_bytes(masks, 8 * table.cluster_pool.capacity)
    for first in range(0, top, LONGEST_CHUNK):
        last = min(first + LONGEST_CHUNK, top)
        count = choose_rows(spec, shared, table, first, last)
        for cluster in range(first, last if count == NONE else first):
            masks[cluster] = table.clusters[cluster].live
        for index in range(count):
            masks[choices()[index].cluster] = choices()[index].rows
    seat.has_chosen = 1


@inline
def _prefetch_row(spec: KernelSpec, table: Table, row: int) -> None:
    for binding, kind, width in spec.own_columns:
        for values in [column_at(binding, kind, at) for at in up_to(width)] if width else [view(word(binding), kind)]:
            prefetch(values + row)
            for axis in up_to(len(spec.wrap) - 1 if spec.reads_adjacent else 0):
                prefetch(values + (row - lattice_of(table).stride[axis]), False)
                prefetch(values + (row + lattice_of(table).stride[axis]), False)
    if spec.salt is not None and not spec.domain.is_dense and row >= consecutive_rows(table):
        prefetch(column(table, 0, int) + row, False)


@inline
def _in_order(spec: KernelSpec, shared: SharedWorld, window: Window, seat: Seat) -> Iterator[int]:
    table, entries, count = seat.table[0], view(window.listed.data, int), window.count
    first, rows, row, taken = seat.first, seat.rows, window.row, window.taken
    while True:
        yield row
        if rows > _CACHED_ROWS:
            _prefetch_row(spec, table, min((entries[min(taken + AHEAD, count)] - first) & NUMBER, rows - 1))
        row = (entries[taken] - first) & NUMBER
        is_own, taken = (taken < count) & (row < rows), taken + 1
        if not spec.domain.is_dense and table.dying and is_own:
            is_own = table.clusters[row >> 6].live >> (row & 63) & 1 != 0
        if rarely(not is_own or window.waiting != 0):
            window.taken = taken - 1
            next_in_order(window)
            if window.seat != seat.number:
                return
            row, taken = window.row, window.taken
        window.row = row


@inline
def _on_clock(spec: KernelSpec, shared: SharedWorld, window: Window, seat: Seat) -> Iterator[int]:
    table = seat.table[0]
    stream = 0 if spec.salt is None else stream_of(shared.seed, shared.tick, word(spec.salt))
    while window.seat == seat.number:
        if window.waiting and table.population > _CACHED_ROWS:
            number, row = seat_and_row(heap_of(window)[0].value)
            prefetch(view(window.seats[number].field[0], float) + row)
            if number == seat.number:
                _prefetch_row(spec, table, row)
        local("stream")[0] = stream_of_turn(stream, window.serial)
        yield window.row
        next_on_clock(window)


@kernel
def _is_stopped(shared: SharedWorld, window: Window) -> bool:
    if now_ns() - window.polled_ns < _POLL_NS:
        return False
    window.polled_ns = now_ns()
    return call_address(shared.should_stop) != 0


@kernel
def take_turns(spec: KernelSpec, shared: SharedWorld, worker: WorkerState, task: Task, call: int, _: int) -> int:
    table = task.table[0]
    if call == CLOSE:
        return post_buffers(spec, shared, worker, table)
    if call == OPEN:
        begin_chunk(spec, shared, worker, task)
        if spec.sites:
            askers().stage = 0  # nothing that a query learns of a table holds for the next
        if spec.guard is not None and bound(spec.turns[1], Seat).may_choose:
            _choose(spec, shared, table, bound(spec.turns[1], Seat))
        return 0
    window, seat = bound(spec.turns[0], Window), bound(spec.turns[1], Seat)
    turns = seat.turns
    for row in spec.domain.turns(spec, shared, window, seat):
        exception, turns = run_row(spec, table, row, 0), turns + 1
        if rarely(exception != 0 or (turns % _TURNS_PER_LOOK == 0 and _is_stopped(shared, window))):
            report(worker, table, row, exception)
            return RAISED if exception else STOPPED
    seat.turns = turns
    return 0


@dataclass(frozen=True)
class Turns(Domain):
    """Every row, in an `order`."""

    is_dense: bool = False  # it is over a raster
    rows_per_block, entry, in_turns, turns, choose = SLOTS, take_turns, True, _in_order, every_slot

    @property
    def has_summaries(self) -> bool:  # type: ignore[override]
        return not self.is_dense

    def applies(self, system: System, me: Schema) -> bool:
        return bool(system.order)

    def fitted(self, system: System, me: Schema) -> Domain:
        return Turns(is_raster(me))


@dataclass(frozen=True)
class Clock(Turns):
    """The rows whose time has come."""

    field: str = ""
    turns, has_summaries = _on_clock, False  # a guard would save nothing

    def applies(self, system: System, me: Schema) -> bool:
        return bool(system.when)

    def fitted(self, system: System, me: Schema) -> Domain:
        return Clock(is_raster(me), system.when)

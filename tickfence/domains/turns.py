"""The domains of systems in turns. The coordinator calls such a kernel to open, to run, and to close its window.

A call to run takes turns until the next is another seat's. So a system that is alone in its window makes one call.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from tickfence.kernel import inline, kernel
from tickfence.kernel.ops import call_address, rarely, view, zero_bytes
from tickfence.model.rasters import is_raster
from tickfence.model.signature import System
from tickfence.shm_layout.basics import room_for
from tickfence.shm_layout.linux import now_ns
from tickfence.shm_layout.shared_world import LONGEST_CHUNK, RAISED, STOPPED, SharedWorld, Task, WorkerState
from tickfence.shm_layout.storage.lattice import is_inner, lattice_of
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE, SLOTS, Table
from tickfence.shm_layout.turns import CLOSE, OPEN, Seat, Window
from tickfence.workers.queries.by_id import is_live
from tickfence.workers.random.draws import first_state, stream_of
from tickfence.workers.systems.entry import (
    INNER_BODY,
    KernelSpec,
    begin_chunk,
    load_words,
    post_buffers,
    report,
    run_row,
)
from tickfence.workers.systems.frame import askers, bound, local, word
from tickfence.workers.turns.clock import next_on_clock, stream_of_turn
from tickfence.workers.turns.order import AHEAD, NUMBER, next_in_order
from .choosing import choices, choose_rows
from .clusters import every_slot
from .domain import Domain
from .lookahead import cached_rows, prefetch_in_order, prefetch_on_clock

_POLL_NS = 2_000_000  # it asks whether to stop so often
_MOST_UNSEEN = 1023  # turns between two looks at the time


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
def _in_order(spec: KernelSpec, shared: SharedWorld, window: Window, seat: Seat) -> Iterator[int]:
    """The list ends in an entry that is no seat's. Only a guard, this seat's or another's, can make a turn wait."""
    table, entries = seat.table[0], view(window.listed.data, int)
    may_wait = spec.guard is not None or not spec.domain.is_alone
    first, rows, row, taken = 0 if spec.domain.is_alone else seat.first, seat.rows, window.row, window.taken
    local("stream")[0] = seat.stream
    while True:
        yield row
        if rows > cached_rows(spec):
            later, sooner = [min((entries[taken + by] - first) & NUMBER, rows - 1) for by in (AHEAD, AHEAD // 2)]
            prefetch_in_order(spec, table, later, sooner)
        row, taken = (entries[taken] - first) & NUMBER, taken + 1
        is_own = row < rows and (spec.domain.is_dense or not table.dying or is_live(table, row))
        if rarely(not is_own or (window.waiting != 0 if may_wait else False)):
            window.taken = taken - 1
            next_in_order(window)
            if window.seat != seat.number:
                return
            row, taken = window.row, window.taken
        if may_wait:
            window.row = row


@inline
def _take_turn(spec: KernelSpec, table: Table, row: int) -> int:
    if spec.reads_adjacent and not rarely(not is_inner(len(spec.wrap), lattice_of(table), row)):
        return run_row(spec, table, row, 0, INNER_BODY)
    return run_row(spec, table, row, 0)


@inline
def _on_clock(spec: KernelSpec, shared: SharedWorld, window: Window, seat: Seat) -> Iterator[int]:
    is_large = seat.table[0].population > cached_rows(spec)
    while window.seat == seat.number:
        if is_large:
            prefetch_on_clock(spec, window, seat)
        local("stream")[0] = stream_of_turn(seat.stream, window.serial)
        yield window.row
        next_on_clock(window, seat)


@kernel
def _is_stopped(shared: SharedWorld, window: Window) -> bool:
    now = now_ns()
    is_soon, window.looked_ns = now - window.looked_ns < _POLL_NS, now
    window.look_mask = min(2 * window.look_mask + 1, _MOST_UNSEEN) if is_soon else window.look_mask >> 2
    if now - window.polled_ns < _POLL_NS:
        return False
    window.polled_ns = now
    return call_address(shared.should_stop) != 0


@kernel
def take_turns(spec: KernelSpec, shared: SharedWorld, worker: WorkerState, task: Task, call: int, _: int) -> int:
    table = task.table[0]
    load_words(spec, task)
    if call == CLOSE:
        return post_buffers(spec, shared, worker, table)
    if call == OPEN:
        begin_chunk(spec, shared, worker, task)
        if spec.salt is not None:
            stream = stream_of(shared.seed, shared.tick, word(spec.salt))
            bound(spec.turns[1], Seat).stream = first_state(stream, table.first_key if spec.domain.is_dense else 0)
        if spec.sites:
            askers().stage = 0  # nothing that a query learns of a table holds for the next
        if spec.guard is not None and bound(spec.turns[1], Seat).may_choose:
            _choose(spec, shared, table, bound(spec.turns[1], Seat))
        return 0
    window, seat = bound(spec.turns[0], Window), bound(spec.turns[1], Seat)
    turns = seat.turns
    for row in spec.domain.turns(spec, shared, window, seat):
        exception, turns = _take_turn(spec, table, row), turns + 1
        if rarely(exception != 0 or (turns & window.look_mask == 0 and _is_stopped(shared, window))):
            report(worker, table, row, exception)
            return RAISED if exception else STOPPED
    seat.turns = turns
    return 0


@dataclass(frozen=True)
class Turns(Domain):
    """Every row, in an `order`."""

    is_dense: bool = False  # type: ignore[misc]  # it is over a raster
    is_alone: bool = False  # its window has no other seat
    rows_per_block, entry, in_turns, turns, choose = SLOTS, take_turns, True, _in_order, every_slot

    @property
    def has_summaries(self) -> bool:  # type: ignore[override]
        return not self.is_dense

    def applies(self, system: System, me: Schema) -> bool:
        return bool(system.order)

    def fitted(self, system: System, me: Schema) -> Domain:
        return Turns(is_raster(me), len(system.archetypes) == 1)


@dataclass(frozen=True)
class Clock(Turns):
    """The rows whose time has come."""

    field: str = ""
    turns, has_summaries = _on_clock, False  # a guard would save nothing

    def applies(self, system: System, me: Schema) -> bool:
        return bool(system.when)

    def fitted(self, system: System, me: Schema) -> Domain:
        return Clock(is_raster(me), field=system.when)

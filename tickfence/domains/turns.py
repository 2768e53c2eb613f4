"""The domains of systems in turns. The coordinator calls such a kernel to open, to run, and to close its window.

A call to run takes turns until the next is another seat's. So a system that is alone in its window makes one call.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from tickfence.kernel import f32, inline, kernel, u8
from tickfence.kernel.ops import call_address, prefetch, rarely, select, view, zero_bytes
from tickfence.model.rasters import is_raster
from tickfence.model.signature import System
from tickfence.shm_layout.basics import room_for, up_to
from tickfence.shm_layout.linux import now_ns
from tickfence.shm_layout.shared_world import LONGEST_CHUNK, RAISED, STOPPED, SharedWorld, Task, WorkerState
from tickfence.shm_layout.storage.clusters import column, consecutive_rows
from tickfence.shm_layout.storage.lattice import Lattice, is_inner, lattice_of, one_row_holding
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE, SLOTS, Table
from tickfence.shm_layout.turns import CLOSE, OPEN, Seat, Window
from tickfence.workers.queries.by_id import is_live
from tickfence.workers.random.draws import stream_of
from tickfence.workers.systems.elements import column_at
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
from tickfence.workers.turns.clock import likely_next, next_on_clock, stream_of_turn
from tickfence.workers.turns.heap import heap_of, seat_and_row
from tickfence.workers.turns.order import AHEAD, CACHED_ROWS, NUMBER, next_in_order
from .choosing import choices, choose_rows
from .clusters import every_slot
from .domain import Domain

_TURNS_PER_LOOK, _POLL_NS = 1024, 2_000_000  # it looks at the time so often, and asks whether to stop so often
_CACHED_BYTES = 1 << 19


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


def _cached_rows(spec: KernelSpec) -> int:
    """So many need no prefetch. An entity has more columns than a cell, and an id."""
    return CACHED_ROWS if spec.domain.is_dense else CACHED_ROWS // 8


@inline
def _prefetch_row(spec: KernelSpec, table: Table, row: int) -> None:
    for binding, kind, width in spec.own_columns:
        for values in [column_at(binding, kind, at) for at in up_to(width)] if width else [view(word(binding), kind)]:
            prefetch(values + row)
            for axis in up_to(len(spec.wrap) - 1 if spec.reads_adjacent else 0):
                prefetch(values + (row - lattice_of(table).stride[axis]), False)
                prefetch(values + (row + lattice_of(table).stride[axis]), False)
    for axis in up_to(len(spec.wrap) if spec.cells_under else 0):
        prefetch(column(table, table.columns.pos + axis, f32) + row, False)
    if spec.salt is not None and not spec.domain.is_dense and row >= consecutive_rows(table):
        prefetch(column(table, 0, int) + row, False)


@inline
def _prefetch_cells(spec: KernelSpec, table: Table, row: int) -> None:
    """Where the last fence left a row is near enough."""
    for dims, raster, values, size in spec.cells_under:
        lattice = bound(raster, Lattice)
        if size * lattice.table.population > _CACHED_BYTES:
            place = [column(table, table.columns.pos + axis, f32)[row] for axis in up_to(dims)]
            cell = view(word(values), u8) + size * one_row_holding(spec.wrap, lattice, place)
            for line in (-1, 0, 1):
                prefetch(cell + size * line * lattice.stride[dims - 2])


@inline
def _in_order(spec: KernelSpec, shared: SharedWorld, window: Window, seat: Seat) -> Iterator[int]:
    """The list ends in an entry that is no seat's. Only a guard, this seat's or another's, can make a turn wait."""
    table, entries, may_wait = (
        seat.table[0],
        view(window.listed.data, int),
        spec.guard is not None or not spec.domain.is_alone,
    )
    first, rows, row, taken = 0 if spec.domain.is_alone else seat.first, seat.rows, window.row, window.taken
    local("stream")[0] = window.stream
    while True:
        yield row
        if rows > _cached_rows(spec):
            _prefetch_row(spec, table, min((entries[taken + AHEAD] - first) & NUMBER, rows - 1))
            sooner = min((entries[taken + AHEAD // 2] - first) & NUMBER, rows - 1)
            _prefetch_cells(spec, table, sooner)
            _prefetch_lists(spec, table, sooner)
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
def _prefetch_lists(spec: KernelSpec, table: Table, row: int) -> None:
    for fetch, constants in spec.prefetches:
        fetch(*constants, table, row >> 6, 1 << (row & 63), True)


@inline
def _prefetch_soon(spec: KernelSpec, window: Window, seat: Seat) -> None:
    """The next pick from the pool; or, once in each day of the calendar, all of this seat's turns in the heap."""
    table = seat.table[0]
    if seat.pool[0].count:
        _prefetch_row(spec, table, seat_and_row(likely_next(window, seat.pool[0]))[1])
    elif local("day")[0] != window.calendar.today:
        local("day")[0] = window.calendar.today
        for place in range(min(window.waiting, 4 * AHEAD)):
            number, row = seat_and_row(heap_of(window)[place].value)
            own = select(number == seat.number, row, window.row)
            _prefetch_row(spec, table, own)
            _prefetch_lists(spec, table, own)


@inline
def _on_clock(spec: KernelSpec, shared: SharedWorld, window: Window, seat: Seat) -> Iterator[int]:
    stream = 0 if spec.salt is None else stream_of(shared.seed, shared.tick, word(spec.salt))
    is_large = seat.table[0].population > _cached_rows(spec)
    while window.seat == seat.number:
        if is_large:
            _prefetch_soon(spec, window, seat)
        local("stream")[0] = stream_of_turn(stream, window.serial)
        yield window.row
        next_on_clock(window, seat)


@kernel
def _is_stopped(shared: SharedWorld, window: Window) -> bool:
    if now_ns() - window.polled_ns < _POLL_NS:
        return False
    window.polled_ns = now_ns()
    return call_address(shared.should_stop) != 0


@kernel
def take_turns(spec: KernelSpec, shared: SharedWorld, worker: WorkerState, task: Task, call: int, _: int) -> int:
    table = task.table[0]
    load_words(spec, task)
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
        exception, turns = _take_turn(spec, table, row), turns + 1
        if rarely(exception != 0 or (turns % _TURNS_PER_LOOK == 0 and _is_stopped(shared, window))):
            report(worker, table, row, exception)
            return RAISED if exception else STOPPED
    seat.turns = turns
    return 0


@dataclass(frozen=True)
class Turns(Domain):
    """Every row, in an `order`."""

    is_dense: bool = False  # type: ignore[misc]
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

"""The kernels that open a window, run it and close it."""

from collections.abc import Iterator

from tickfence.kernel import f32, inline, kernel
from tickfence.kernel.ops import bits, call_address, copy_bytes, load, pack, view
from tickfence.shm_layout.basics import free_buffer, low_bits, set_bits
from tickfence.shm_layout.linux import now_ns
from tickfence.shm_layout.shared_world import NAN_TIME, SharedWorld
from tickfence.shm_layout.spatial.cells import Shape, wrap_point
from tickfence.shm_layout.storage.clusters import WORDS, id_at
from tickfence.shm_layout.storage.overlay import outsiders
from tickfence.shm_layout.storage.summaries import AGREED, WIDEST_NARROW, Summary, forget_cluster, summaries_of
from tickfence.shm_layout.structs import NONE, SLOTS
from tickfence.shm_layout.turns import BY_CLOCK, CLOSE, OPEN, RUN, Ledger, Window, Written
from tickfence.workers.dispatch import time_stage
from tickfence.workers.random.draws import stream_of
from tickfence.workers.systems.banks import Choice, open_field
from tickfence.workers.turns.clock import next_on_clock, wind
from tickfence.workers.turns.laps import note_lap
from tickfence.workers.turns.order import arrange, next_in_order

_WORDS = tuple(WORDS.items())


@inline
def _each_written(window: Window) -> Iterator[Written]:
    for number in range(window.written_count):
        yield window.written[number]


@kernel
def open_banks(window: Window, shared: SharedWorld) -> None:
    """Bring the bank of each field that turns may assign up to date."""
    shared.worker_states[0].began_ns = now_ns()
    for field in _each_written(window):
        table = field.table[0]
        for column in range(field.width if table.is_dense and field.before[0] != field.own[0] else 0):
            copy_bytes(field.own[column], field.before[column], field.size * table.population)
        for size, kind in _WORDS:
            for is_wide in (False, True):
                if field.agreement and field.size == size and (field.width > WIDEST_NARROW) == is_wide:
                    banks = view(field.agreement, Summary)[0], field.before, field.own
                    open_field(kind, is_wide, table, *banks, 0, table.cluster_pool.top, view(0, Choice), 0)


@kernel
def wrap_all(shape: Shape, ledger: Ledger) -> None:
    """Wrap the positions that earlier systems of the tick left outside a torus."""
    table = ledger.table[0]
    columns = ledger.columns[table.columns.pos]
    for cluster in range(table.cluster_pool.top):
        for slot in set_bits(outsiders(shape, table.geometry, columns, cluster) & table.clusters[cluster].live):
            row = SLOTS * cluster + slot
            given = pack([view(columns[axis], f32)[row] for axis in shape.axes], f32)
            place = wrap_point(table.geometry, given)
            for axis in shape.axes:
                view(columns[axis], f32)[row] = place[axis]
            note_lap(len(shape.axes), ledger, row, given - place)
            for summary in summaries_of(table):
                forget_cluster(summary, cluster)


@kernel
def next_turn(window: Window) -> None:
    next_on_clock(window, window.seats[0]) if window.order == BY_CLOCK else next_in_order(window)


@inline
def _fail(window: Window, shared: SharedWorld, seat: int, kind: int) -> None:
    fault = shared.worker_states[0].fault
    fault.kind, fault.task, shared.failed = kind, window.seats[seat].task, 1


@kernel
def first_turn(window: Window, shared: SharedWorld) -> None:
    """Put the turns in order, and find the first. A time that is NaN fails the tick."""
    window.stream, window.first_newborn = stream_of(shared.seed, shared.tick, window.salt), shared.next_id
    if window.order != BY_CLOCK:
        arrange(window)
    elif not wind(window, shared):
        shared.worker_states[0].fault.entity_id = id_at(window.seats[window.seat].table[0], window.row)
        _fail(window, shared, window.seat, NAN_TIME)
        return
    next_turn(window)


@inline
def _reset_alarms(field: Written) -> None:
    """Have each guard and each clock that follows a field look again wherever it may have changed."""
    table, entries = field.table[0], view(field.agreement, Summary)[0].entries
    for alarm in summaries_of(table):
        for start in range(0, table.cluster_pool.top if alarm.followed & field.column_bits else 0, 64):
            changed = bits(load(entries + start, 64) != AGREED) & low_bits(table.cluster_pool.top - start)
            for offset in set_bits(changed):
                forget_cluster(alarm, start + offset)


@kernel
def close_window(window: Window, shared: SharedWorld, first_job: int, last_job: int) -> None:
    """Share the window's time among its seats, by their turns: to time each of those would cost more than most do."""
    worker, turns = shared.worker_states[0], window.seat_count
    for field in _each_written(window):
        if field.agreement:
            _reset_alarms(field)
    for number in range(window.seat_count):
        turns += window.seats[number].turns
    each = (now_ns() - worker.began_ns) / turns
    for number in range(window.seat_count):
        seat = window.seats[number]
        worker.busy_ns[seat.task], worker.rows_run[seat.task] = int(each * (seat.turns + 1)), seat.turns
        seat.turns, seat.has_chosen = 0, 0
    shared.first_job, shared.last_job, shared.opened_ns = first_job, last_job, 0
    time_stage(shared)


@inline
def _call(window: Window, shared: SharedWorld, number: int, call: int) -> None:
    seat = window.seats[number]
    kind = call_address(seat.entry, shared, shared.worker_states[0], shared.tasks[seat.task], call, 0)
    if kind:
        _fail(window, shared, number, kind)


@kernel
def run_window(window: Window, shared: SharedWorld, first_job: int, last_job: int, should_stop: int) -> None:
    shared.should_stop, window.polled_ns = should_stop, shared.worker_states[0].began_ns
    window.looked_ns = window.polled_ns
    for number in range(window.seat_count):
        _call(window, shared, number, OPEN)
    first_turn(window, shared)
    while window.seat != NONE and not shared.failed:
        _call(window, shared, window.seat, RUN)
    for number in range(0 if shared.failed else window.seat_count):
        _call(window, shared, number, CLOSE)
    shared.should_stop = 0
    close_window(window, shared, first_job, last_job)


@kernel
def free_window(window: Window) -> None:
    for buffer in (window.heap, window.spare, window.listed, window.calendar.firsts, window.calendar.pages):
        free_buffer(buffer)
    for number in range(window.seat_count):
        free_buffer(window.seats[number].chosen)
    for number in range(window.pool_count):
        free_buffer(window.pools[number].items)

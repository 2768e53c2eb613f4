"""Turns on a clock. No queue outlives a tick: the times themselves are the state.

A window begins by gathering the times that fall in its tick. An alarm holds a lower bound of each cluster's times, so
only the clusters that may have one are read. Later times wait in a calendar and a heap, and those that have come in
their system's `Pool`, from which turns are picked at random. An entry whose time has changed since is passed over.
"""

from typing import Any

from tickfence.kernel import Ptr, f32, i32, inline, kernel
from tickfence.kernel.ops import bits, convert, lanes_of, least, load, prefetch, rarely, reinterpret, select, view
from tickfence.shm_layout.basics import GOLDEN, INF, low_bits, room_for, set_bits
from tickfence.shm_layout.heap import LAST_KEY, heap_of, pop
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.storage.clusters import known_id
from tickfence.shm_layout.storage.summaries import Summary, octet_of, ticks_of
from tickfence.shm_layout.structs import NONE, SLOTS, Pair
from tickfence.shm_layout.turns import Pool, Seat, Window
from ..queries.by_id import is_live
from ..random.draws import index_below
from .calendar import begin_year, has_earlier, next_day, postpone, todays
from .heap import push, seat_and_row, turn_of

# A time is within rounding of a tick's end if it is nearer than these shares of `dt`, or of the end.
_OF_A_TICK, _OF_THE_TIME = 1e-9, 2.0**-46
_TURN_STEP = 0xA24BAED4963EE407


@inline
def time_at(base: float, base_tick: int, dt: float, tick: int) -> float:
    """When a tick starts."""
    return base + float(tick - base_tick) * dt


@inline
def stream_of_turn(stream: int, serial: int) -> int:
    return stream + serial * _TURN_STEP


@inline
def times_of(seat: Seat) -> Ptr[float]:
    return view(seat.field[0], float)


@inline
def _make_due(window: Window, seat: Seat, row: int) -> None:
    pool, entity_id = seat.pool[0], known_id(seat.table[0], row)
    count = pool.count
    items = room_for(pool.items, 16 * (count + 1), Pair)
    if pool.serial != window.serial:
        pool.serial, pool.fresh = window.serial, count
    else:
        window.is_unsorted |= items[count - 1].key >= entity_id
    items[count].key, items[count].value = entity_id, turn_of(seat.number, row)
    pool.count, window.due = count + 1, window.due + 1


@inline
def reschedule(window: Window, seat: Seat, row: int, old: float, new: float) -> None:
    """Follow a change of a row's time. One that has passed means now."""
    if new <= window.now:
        if old > window.now:
            _make_due(window, seat, row)
    elif new < window.limit and new != old:
        postpone(window, new, turn_of(seat.number, row))


@inline
def _bound_of(time: float) -> int:
    """An alarm's entry for a time: it rises with the time, and is 0 if nothing is known."""
    return max(int(reinterpret(f32(time), i32)), 0)


@kernel
def _gather_cluster(window: Window, seat: Seat, cluster: int, live: int) -> int:
    """Queue those of 64 rows that are due in this tick. Give NONE, or the row of a NaN."""
    times = load(times_of(seat) + SLOTS * cluster, SLOTS)
    for slot in set_bits(bits(~(times >= window.limit)) & live):
        time = times_of(seat)[SLOTS * cluster + slot]
        if time != time:
            return SLOTS * cluster + slot
        reschedule(window, seat, SLOTS * cluster + slot, INF, time)
    if seat.alarm:
        ticks_of(view(seat.alarm, Summary)[0])[cluster] = _bound_of(least(select(lanes_of(live, SLOTS), times, INF)))
    return NONE


@inline
def _awake(window: Window, seat: Seat) -> Any:
    """Each cluster that may have a time in this tick, and its living slots."""
    table = seat.table[0]
    if table.is_dense:
        for cluster in range(table.population + SLOTS - 1 >> 6):
            yield cluster, low_bits(table.population - SLOTS * cluster)
    else:
        bounds, top = ticks_of(view(seat.alarm, Summary)[0]), table.cluster_pool.top
        for start in range(0, top, 64):
            awake = bits(load(bounds + start, 64) <= convert(_bound_of(window.limit), i32)) & low_bits(top - start)
            for offset in set_bits(awake):
                prefetch(table.clusters + (start + offset), False)
                for line in range(0, SLOTS, 8):
                    prefetch(times_of(seat) + (SLOTS * (start + offset) + line), False)
            for offset in set_bits(awake):
                yield start + offset, table.clusters[start + offset].live


@kernel
def wind(window: Window, shared: SharedWorld) -> bool:
    """Queue all that is due in this tick. If a time is NaN, leave its seat and row in the window, and give False."""
    end = time_at(shared.time_base, shared.base_tick, shared.dt, shared.tick + 1)
    window.now = time_at(shared.time_base, shared.base_tick, shared.dt, shared.tick)
    window.limit = end - min(max(_OF_A_TICK * shared.dt, _OF_THE_TIME * end), shared.dt / 2)
    begin_year(window.calendar, window.now, window.limit)
    window.serial, window.waiting, window.due, window.is_unsorted = 0, 0, 0, 0
    for number in range(window.pool_count):
        window.pools[number].count, window.pools[number].serial = 0, NONE
    for number in range(window.seat_count):
        for cluster, live in _awake(window, window.seats[number]):
            window.seat, window.row = number, _gather_cluster(window, window.seats[number], cluster, live)
            if window.row != NONE:
                return False
    return True


@kernel
def _sort_fresh(window: Window) -> None:
    """Put the entries that came during one turn in id order, each once. So no pick follows a query's order."""
    window.is_unsorted = 0
    for number in range(window.pool_count):
        pool = window.pools[number]
        if pool.serial == window.serial:
            fresh, count, kept = view(pool.items.data, Pair) + pool.fresh, pool.count - pool.fresh, 1
            sort_pairs(fresh, room_for(window.spare, 16 * count, Pair), count)
            while kept < count and fresh[kept].key != fresh[kept - 1].key:
                kept += 1
            for index in range(kept + 1, count):
                fresh[kept] = fresh[index]
                kept += fresh[kept].key != fresh[kept - 1].key
            pool.count, window.due = pool.fresh + kept, window.due - (count - kept)


@inline
def _pick(window: Window) -> int:
    """Take an entry at random, from the first pool that has any."""
    if window.is_unsorted:
        _sort_fresh(window)
    number = 0
    while not window.pools[number].count:
        number += 1
    pool = window.pools[number]
    items, count = view(pool.items.data, Pair), pool.count - 1
    window.serial, window.due, pool.count = window.serial + 1, window.due - 1, count
    picked = items[index_below(window.stream + window.serial * GOLDEN, count + 1)]
    turn, picked.value = picked.value, items[count].value
    return turn


@inline
def likely_next(window: Window, pool: Pool) -> int:
    """The entry that the next pick takes from a pool that has some, unless the present turn adds to it."""
    return view(pool.items.data, Pair)[index_below(window.stream + (window.serial + 1) * GOLDEN, pool.count)].value


@inline
def _time_at_row(seat: Seat, row: int) -> float:
    """A row's time, which for the dead is never."""
    return times_of(seat)[row] if not seat.table[0].dying or is_live(seat.table[0], row) else INF


@inline
def _time_of(window: Window, turn: int) -> float:
    number, row = seat_and_row(turn)
    return _time_at_row(window.seats[number], row)


@inline
def _begin_turn(window: Window, seat: Seat, row: int) -> None:
    window.seat, window.row, times_of(seat)[row] = seat.number, row, INF
    if seat.agreement:
        view(seat.agreement, Summary)[0].entries[row >> 6] &= ~octet_of(row)


@inline
def _join_tie(window: Window, key: int, turn: int) -> None:
    """Bring the clock to an entry's time and pool the entry, unless its time has changed since it was queued."""
    if reinterpret(_time_of(window, turn), int) == key:
        number, row = seat_and_row(turn)
        window.now = reinterpret(key, float)
        _make_due(window, window.seats[number], row)


@kernel
def _pool_ties(window: Window, key: int) -> None:
    """Pool the entries at the top of the heap that have this key."""
    while window.waiting and heap_of(window)[0].key == key:
        _join_tie(window, key, pop(window)[1])


@kernel
def _open_day(window: Window) -> None:
    """Move a day's entries to the heap. If they are a tie that comes next, they go straight to their pools."""
    first, last, count = LAST_KEY, 0, 0
    next_day(window.calendar)
    for entry in todays(window.calendar, False):
        number, row = seat_and_row(entry.value)
        prefetch(times_of(window.seats[number]) + row)
        first, last, count = min(first, entry.key), max(last, entry.key), count + 1
    is_next = first == last and count > 1 and not (window.waiting and heap_of(window)[0].key < first)
    for entry in todays(window.calendar, True):
        if is_next:
            _join_tie(window, first, entry.value)
        else:
            push(window, entry.key, entry.value)
    if window.due:
        _pool_ties(window, first)


@inline
def next_on_clock(window: Window, likely: Seat) -> None:
    """Find the next turn, and make its time infinite. A guess at its seat lets the loads of that begin early."""
    turn = NONE
    while turn == NONE and (window.due or window.waiting or window.calendar.filed):
        if window.due:
            picked = _pick(window)
            number, row = seat_and_row(picked)
            if not rarely(number != likely.number or not _time_at_row(likely, row) <= window.now):
                _begin_turn(window, likely, row)
                return
            turn = select(_time_of(window, picked) <= window.now, picked, NONE)
            continue
        if has_earlier(window):
            _open_day(window)
            continue
        key, first = pop(window)
        if reinterpret(_time_of(window, first), int) == key:
            window.now = reinterpret(key, float)
            if window.waiting and heap_of(window)[0].key == key:
                _join_tie(window, key, first)
                _pool_ties(window, key)
            else:
                turn, window.serial = first, window.serial + 1
    if turn == NONE:
        window.seat = NONE
    else:
        _begin_turn(window, window.seats[seat_and_row(turn)[0]], seat_and_row(turn)[1])

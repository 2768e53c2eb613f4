"""Turns in an order. A shuffle is a sort by a *rank* that is drawn from each id, so leaving some out changes no other.

Rows that a guard left out are listed late, in the heap, if a turn changes what the guard tests before theirs is past.
"""

from tickfence.kernel import Ptr, Vec, f32, i32, inline, kernel, u8, u32
from tickfence.kernel.kinds import i8, i16
from tickfence.kernel.ops import (
    bit_length,
    convert,
    iota,
    load,
    prefetch,
    reinterpret,
    select,
    splat,
    stack,
    store,
    view,
    zero_bytes,
)
from tickfence.kernel.shuffles import packing_width
from tickfence.shm_layout.basics import append_chosen, append_rows, low_bits, mix, room_for
from tickfence.shm_layout.hashmap import lookup
from tickfence.shm_layout.heap import LAST_KEY, heap_of, pop
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.storage.clusters import column, known_id
from tickfence.shm_layout.structs import NONE, SLOTS, Map, Pair
from tickfence.shm_layout.turns import AT_RANDOM, BY_ID, DESCENDING, Seat, Window
from ..queries.by_id import is_live
from ..random.draws import first_state, index_below
from .heap import push, seat_and_row, turn_of

KEY_TYPES = (float, f32, int, i32, u32, i16, i8, u8)
AHEAD = 16  # turns, whose rows are prefetched
NUMBER = 0xFFFFFFFF  # the part of a listed entry that names its row
CACHED_ROWS = 1 << 17  # fewer need no prefetch
_DIGIT, _FEW, _DEALT = 11, 24, 64


@inline
def _rank(window: Window, entity_id: Vec) -> Vec:
    """It is what would be the entity's draw before its first."""
    return mix(first_state(window.stream, entity_id)) >> 1


@inline
def _owner(window: Window, entry: int) -> tuple[Seat, int]:
    number = window.seat_count - 1
    while window.seats[number].first > entry & NUMBER:
        number -= 1
    return window.seats[number], (entry & NUMBER) - window.seats[number].first


@inline
def _place_in_order(window: Window, seat: Seat, row: int) -> int:
    """The key of an order that names no field."""
    entity_id = known_id(seat.table[0], row)
    return entity_id if window.order == BY_ID else _rank(window, entity_id)


@kernel
def _place_of(window: Window, entry: int) -> int:
    return _place_in_order(window, *_owner(window, entry))


@inline
def _list_chosen(window: Window, seat: Seat, entries: Ptr[int]) -> int:
    """List each row that has a place in the order, and give their number."""
    table, masks, count, width = seat.table[0], view(seat.chosen.data, int), 0, packing_width()
    for row in range(table.population if table.is_dense else 0):
        entries[row], count = _rank(window, table.first_key + row) & ~NUMBER | seat.first + row, row + 1
    tops, numbers = stack(i32, 2 * SLOTS), stack(i32, 2 * SLOTS)
    for cluster in range(0 if table.is_dense else table.cluster_pool.top):
        chosen, found = masks[cluster] if seat.has_chosen else table.clusters[cluster].live, 0
        for slot in range(0, bit_length(chosen), width):
            some, row = chosen >> slot & low_bits(width), SLOTS * cluster + slot
            append_chosen(
                tops + found, convert(_rank(window, load(column(table, 0, int) + row, width)) >> 32, i32), some
            )
            found += append_rows(numbers + found, seat.first + row, some, width)
        for at in range(0, found, 8):
            store(entries + (count + at), int(load(tops + at, 8)) << 32 | int(load(numbers + at, 8)) & NUMBER)
        count += found
    return count


@inline
def _sort_by_digits(window: Window, count: int) -> None:
    """Sort by so many of the top bits that few entries are left out of order, the least digit first."""
    width, counts = min(bit_length(count), _DIGIT), stack(u32, 2 << _DIGIT)
    passes, mask = min((bit_length(count) + 3 + width) // width, 3), (1 << width) - 1
    own, following = counts, counts + (1 << _DIGIT)
    zero_bytes(own, 4 << width)
    for index in range(count):
        own[view(window.listed.data, int)[index] >> 63 - passes * width & mask] += 1
    for number in range(passes):
        source, target = view(window.listed.data, int), room_for(window.spare, 8 * (count + 2 * AHEAD), int)
        shift, start = 63 - (passes - number) * width, 0
        zero_bytes(following, 4 << width)
        for digit in range(mask + 1):
            own[digit], start = start, start + own[digit]
        for index in range(count):
            entry = source[index]
            place = int(own[entry >> shift & mask])
            own[entry >> shift & mask], target[place] = place + 1, entry
            if number + 1 < passes:
                following[entry >> shift + width & mask] += 1
        own, following = following, own
        window.listed.data, window.spare.data = window.spare.data, window.listed.data
        window.listed.size, window.spare.size = window.spare.size, window.listed.size


@inline
def _follows(window: Window, entry: int, other: int) -> bool:
    return _place_of(window, entry) > _place_of(window, other) if entry >> 32 == other >> 32 else entry > other


@inline
def _shuffle(window: Window, count: int) -> None:
    if count > _FEW:
        _sort_by_digits(window, count)
    entries = view(window.listed.data, int)
    for index in range(1, count):
        entry, place = entries[index], index
        if entries[index - 1] | NUMBER >= entry:
            while place and _follows(window, entries[place - 1], entry):
                entries[place] = entries[place - 1]
                place -= 1
            entries[place] = entry


@inline
def _deal(window: Window, entries: Ptr[int], count: int) -> None:
    """List a raster's rows by Fisher and Yates's shuffle. They are their own ids, and no guard leaves any out."""
    places, stream = stack(int, _DEALT), window.stream
    for first in range(0, count, _DEALT):
        for at in range(0, _DEALT, 8):
            rows = int(iota(8)) + (first + at)
            store(places + at, index_below(first_state(stream, rows), rows + 1))
        for at in range(_DEALT if count > CACHED_ROWS else 0):
            prefetch(entries + places[at])
        for at in range(min(count - first, _DEALT)):
            place = places[at]
            entries[first + at] = entries[place]
            entries[place] = first + at


@inline
def _key_of_float(value: float, is_descending: bool) -> int:
    pattern = reinterpret((0.0 - value if is_descending else value) + 0.0, int)
    return select(value == value, select(pattern < 0, pattern ^ LAST_KEY, pattern), LAST_KEY)


@inline
def _key_of(window: Window, seat: Seat, row: int) -> int:
    """An integer that rises with the order. Where archetypes differ in the field's type, all count as floats."""
    key, is_descending = known_id(seat.table[0], row) if window.order == BY_ID else 0, window.order == DESCENDING
    for number, kind in enumerate(KEY_TYPES):
        if seat.key_type == number:
            value = view(seat.field[0], kind)[row]
            if kind in (float, f32) or window.has_float_keys:
                key = _key_of_float(float(value), is_descending)
            else:
                whole = lookup(view(seat.ranks, Map)[0], value) if kind is int and seat.ranks else value
                key = ~whole if is_descending else whole
    return key


@inline
def _sort_by_keys(window: Window, count: int) -> None:
    entries, pairs, is_sorted = view(window.listed.data, int), room_for(window.spare, 32 * count + 16, Pair), True
    for index in range(count):
        pairs[index].key, pairs[index].value = _key_of(window, *_owner(window, entries[index])), entries[index]
        is_sorted &= pairs[max(index - 1, 0)].key <= pairs[index].key
    if not is_sorted:
        sort_pairs(pairs, pairs + count, count)
        for index in range(count):
            entries[index] = pairs[index].value


@kernel
def arrange(window: Window) -> None:
    """List the turns of every seat, in their order."""
    count, rows, most = 0, 0, 2 * AHEAD
    for number in range(window.seat_count):
        most += window.seats[number].table[0].population
    entries = room_for(window.listed, 8 * most, int)
    is_dealt = window.seat_count == 1 and window.seats[0].table[0].is_dense != 0 and window.order != BY_ID
    for number in range(window.seat_count):
        seat, table = window.seats[number], window.seats[number].table[0]
        seat.first, seat.rows = rows, table.population if table.is_dense else SLOTS * table.cluster_pool.top
        count += 0 if is_dealt else _list_chosen(window, seat, entries + count)
        rows += seat.rows
    if is_dealt:
        _deal(window, entries, rows)
        count = rows
    elif window.order != BY_ID:
        _shuffle(window, count)
    if window.order != AT_RANDOM:
        _sort_by_keys(window, count)
    store(view(window.listed.data, int) + count, splat(NUMBER, int, 2 * AHEAD))
    window.count, window.taken, window.waiting = count, 0, 0


@kernel
def next_in_order(window: Window) -> None:
    """Find the next turn of a living entity."""
    entries = view(window.listed.data, int)
    while window.waiting or window.taken < window.count:
        is_listed = window.taken < window.count
        if window.waiting and (not is_listed or heap_of(window)[0].key < _place_of(window, entries[window.taken])):
            window.seat, window.row = seat_and_row(pop(window)[1])
        else:
            seat, row = _owner(window, entries[window.taken])
            window.seat, window.row, window.taken = seat.number, row, window.taken + 1
        if is_live(window.seats[window.seat].table[0], window.row):
            return
    window.seat = NONE


@kernel
def _list_late(window: Window, seat: Seat, row: int) -> None:
    key = _place_in_order(window, seat, row)
    is_to_come = key > _place_in_order(window, window.seats[window.seat], window.row)
    if is_to_come and known_id(seat.table[0], row) < window.first_newborn:
        push(window, key, turn_of(seat.number, row))


@inline
def wake(window: Window, seat: Seat, row: int) -> None:
    """A turn has changed what a seat's guard tests in a row, which may therefore have work after all."""
    mask = view(seat.chosen.data, int) + (row >> 6)
    if not mask[0] >> (row & 63) & 1:
        mask[0] |= 1 << (row & 63)
        _list_late(window, seat, row)

"""Linear probing with backward-shift deletion, so churn leaves no tombstones. An entry holds its key plus one."""

from tickfence.kernel import Ptr, inline, kernel
from tickfence.kernel.ops import bit_length, prefetch
from .basics import GOLDEN, Buffer, room_for
from .structs import Map, Pair

_AHEAD = 24


@inline
def lay_out_map(table: Map, buffer: Buffer, keys: int) -> Ptr[Pair]:
    """Make a map of a private buffer, with room for so many keys. Give its entries, which are not cleared."""
    table.capacity, table.shift, table.direct = 4 << bit_length(keys), 62 - bit_length(keys), 0
    table.entries = room_for(buffer, 16 * table.capacity, Pair)
    return table.entries


@inline
def _home(table: Map, key: int) -> int:
    """The entry at which the search for a key starts. Four keys in a row share a cache line."""
    return key if table.direct else ((key >> 2) * GOLDEN >> table.shift) & -4 | key & 3


@inline
def _place_of(table: Map, key: int) -> int:
    """Where the key is, or else the empty place where it would go."""
    place = _home(table, key)
    while not table.direct and table.entries[place].key != key + 1 and table.entries[place].key:
        place = (place + 1) & (table.capacity - 1)
    return place


@inline
def lookup(table: Map, key: int) -> int:
    entry = table.entries[_place_of(table, key)]
    return entry.value | -int(entry.key == 0)  # NONE, without a branch


@kernel
def put(table: Map, key: int, value: int) -> None:
    entry = table.entries[_place_of(table, key)]
    entry.key, entry.value = key + 1, value


@kernel
def erase(table: Map, key: int) -> None:
    mask = table.capacity - 1
    hole = _place_of(table, key)
    place = (hole + 1) & mask
    while not table.direct and table.entries[place].key:
        if (place - _home(table, table.entries[place].key - 1)) & mask >= (place - hole) & mask:
            table.entries[hole] = table.entries[place]
            hole = place
        place = (place + 1) & mask
    table.entries[hole].key = 0


@kernel
def put_all(table: Map, keys: Ptr[int], values: Ptr[int], count: int) -> None:
    for index in range(count):
        put(table, keys[index], values[index])


@kernel
def lookup_all(table: Map, keys: Ptr[int], values: Ptr[int], count: int) -> None:
    for index in range(count):
        prefetch(table.entries + _home(table, keys[min(index + _AHEAD, count - 1)]), False)
        values[index] = lookup(table, keys[index])

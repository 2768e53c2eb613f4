"""The lists that a system makes and keeps to itself. Each has a column for every number in an item.

A column keeps its memory from one entity to the next. Lanes do not scatter what they append: they log it, and the first
read scans the log, which is all that a random choice needs. A second read sorts the log into a list for each lane.
"""

from typing import Any

from tickfence.kernel import Descriptor, Ptr, Vec, i32, inline, struct, u8
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import bits, convert, gather, iota, load, select, splat, static, store, view
from tickfence.shm_layout.basics import Buffer, free_buffer, room_for, set_bits
from tickfence.shm_layout.structs import NONE
from .frame import accessor
from .lanes import LaneGroup


@struct
class ListColumn(Descriptor):
    items: Buffer  # by index, and in lanes then by lane
    log: Buffer  # each entry is a vector of indices, with NONE for the idle lanes, and then one of values
    logged: int
    was_read: int


@inline
def _column(number: int) -> ListColumn:
    return static(("list", number), ListColumn)


@inline
def _entry(group: LaneGroup, kind: Any, log: Ptr[u8], entry: int) -> Any:
    indices = view(log + (4 + size_of(kind)) * group.width * entry, i32)
    return indices, view(indices + group.width, kind)


@inline
def _log(group: LaneGroup, number: int, kind: Any, active: Vec, index: Vec, value: Vec) -> None:
    column = _column(number)
    log = room_for(column.log, (4 + size_of(kind)) * group.width * (column.logged + 1), u8)
    indices, values = _entry(group, kind, log, column.logged)
    store(indices, select(active, convert(index, i32), NONE))
    store(values, value)
    column.logged += bits(active) != 0


@inline
def _read_lanes(group: LaneGroup, number: int, kind: Any, active: Vec, index: Vec, _: Vec) -> Vec:
    column, width = _column(number), group.width
    if not column.was_read:
        found, wanted, column.was_read = splat(0, kind, width), convert(index, i32), 1
        for entry in range(column.logged):
            indices, values = _entry(group, kind, column.log.data, entry)
            found = select(load(indices, width) == wanted, load(values, width), found)
        return select(active, found, 0)
    for entry in range(column.logged):
        indices, values = _entry(group, kind, column.log.data, entry)
        for lane in set_bits(bits(load(indices, width) != NONE)):
            items = room_for(column.items, size_of(kind) * width * (indices[lane] + 1), kind)
            items[width * indices[lane] + lane] = values[lane]
    column.logged = 0
    return gather(view(column.items.data, kind), width * index + int(iota(width)), active)


@accessor(_log, is_harmless=True)
def put_item(number: int, kind: Any, index: int, value: Any) -> None:
    room_for(_column(number).items, size_of(kind) * (index + 1), kind)[index] = value


@accessor(_read_lanes)
def get_item(number: int, kind: Any, index: int, row: int) -> Any:
    """`row` is that of `me`, and tells the compiler that lanes differ."""
    return view(_column(number).items.data, kind)[index]


@inline
def clear_logs(numbers: tuple[int, ...]) -> None:
    """Begin a group of lanes."""
    for number in numbers:
        _column(number).logged, _column(number).was_read = 0, 0


@inline
def free_list(number: int) -> None:
    free_buffer(_column(number).items)
    free_buffer(_column(number).log)

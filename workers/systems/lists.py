"""The lists that a system makes and keeps to itself. Each has a column for every number in an item.

A column keeps its memory from one entity to the next. Lanes do not scatter what they append: they log it, and the first
read scans the log, which is all that a random choice needs. A second read sorts the log into a list for each lane.
"""

from typing import Any

from tickfence.kernel import Const, Descriptor, Ptr, Vec, i32, inline, kernel, struct, u8
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import (
    bits,
    convert,
    gather,
    greatest,
    iota,
    load,
    lowest_bit,
    rarely,
    select,
    splat,
    static,
    store,
    view,
)
from tickfence.shm_layout.basics import Buffer, free_buffer, room_for, set_bits
from tickfence.shm_layout.structs import NONE
from .frame import accessor
from .lanes import LaneGroup

_LONGEST_LOG = 1024


@struct
class ListColumn(Descriptor):
    items: Buffer  # by index, and in lanes then by lane
    log: Buffer  # each entry is a vector of indices, with NONE for the idle lanes, and then one of values
    logged: int
    was_read: int  # or its log was full


@inline
def _column(number: int) -> ListColumn:
    return static(("list", number), ListColumn)


@inline
def _entry(group: LaneGroup, kind: Any, log: Ptr[u8], entry: int) -> Any:
    indices = view(log + (4 + size_of(kind)) * group.width * entry, i32)
    return indices, view(indices + group.width, kind)


@kernel
def _sort_log(group: Const[LaneGroup], kind: Const[Any], column: ListColumn) -> None:
    width = group.width
    for entry in range(column.logged):
        indices, values = _entry(group, kind, column.log.data, entry)
        active, last = load(indices, width) != NONE, greatest(load(indices, width))
        items = room_for(column.items, size_of(kind) * width * (last + 1), kind)
        if bits(active & (load(indices, width) != last)):
            for lane in set_bits(bits(active)):
                items[width * indices[lane] + lane] = values[lane]
        else:
            store(items + width * last, select(active, load(values, width), load(items + width * last, width)))
    column.logged, column.was_read = 0, 1


@inline
def _log(group: LaneGroup, number: int, kind: Any, active: Vec, index: Vec, value: Vec) -> None:
    column = _column(number)
    log = room_for(column.log, (4 + size_of(kind)) * group.width * (column.logged + 1), u8)
    indices, values = _entry(group, kind, log, column.logged)
    store(indices, select(active, convert(index, i32), NONE))
    store(values, value)
    column.logged += bits(active) != 0
    if rarely(column.logged == _LONGEST_LOG):
        _sort_log(group, kind, column)


@inline
def _read_lanes(group: LaneGroup, number: int, kind: Any, active: Vec, index: Vec, _: Vec) -> Vec:
    column, width, wanted = _column(number), group.width, convert(index, i32)
    if not column.was_read:
        found, column.was_read = splat(0, kind, width), 1
        for entry in range(column.logged):
            indices, values = _entry(group, kind, column.log.data, entry)
            found = select(load(indices, width) == wanted, load(values, width), found)
        return select(active, found, 0)
    if column.logged:
        _sort_log(group, kind, column)
    items, shared = view(column.items.data, kind), wanted[lowest_bit(bits(active))]
    if bits(active & (wanted != shared)):
        return gather(items, width * index + int(iota(width)), active)
    return select(active, load(items + width * shared, width), 0)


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

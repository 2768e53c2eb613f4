"""The elements of array fields and array totals, for a vector of entities."""

from typing import Any

from tickfence.kernel import Vec, inline, ops
from tickfence.kernel.ops import bits, select, store, view
from tickfence.shm_layout.basics import low_bits, room_for, set_bits
from ..accessors import command_buffer_of, local
from ..elements import column_at, tally
from .kernels import Layout, load_lanes, store_lanes, widened


@inline
def read_own(layout: Layout, binding: int, kind: Any, column: int) -> Vec:
    """One element, which is the same for all lanes."""
    return widened(load_lanes(layout, column_at(binding, kind, column) + local("first_row")[0]), kind)


@inline
def write_own(layout: Layout, binding: int, kind: Any, active: Vec, column: int, lanes: Vec) -> None:
    values = column_at(binding, kind, column) + local("first_row")[0]
    store_lanes(layout, values, lanes, active, values, kind)


@inline
def read_each(layout: Layout, binding: int, kind: Any, active: Vec, columns: Vec, rows: Vec) -> Vec:
    """A lane that is not active reads the first element of row 0."""
    column, row = select(active, columns, 0), select(active, rows, 0)
    values = [column_at(binding, kind, column[lane])[row[lane]] for lane in layout.lanes]
    return widened(ops.pack(values, kind, layout.width), kind)


@inline
def write_each(layout: Layout, binding: int, kind: Any, active: Vec, columns: Vec, rows: Vec, lanes: Vec) -> None:
    width = layout.width
    places, values = ops.stack(int, 2 * width), ops.stack(int if kind is bool else kind, width)
    store(places, columns)
    store(places + width, rows)
    store(values, select(lanes, 1, 0) if kind is bool else ops.convert(lanes, kind))
    for lane in set_bits(bits(active)):
        column_at(binding, kind, places[lane])[places[width + lane]] = values[lane]


@inline
def defer_tally(layout: Layout, binding: int, kind: Any, active: Vec, indices: Vec, amounts: Vec) -> None:
    """Note what each lane adds to an array total: its mask, the indices and the amounts. A lane may yet retire."""
    pending, size = command_buffer_of(binding), 2 * layout.width + 1
    pending.count += 1
    words = room_for(pending.buffer, 8 * size * pending.count, int) + size * (pending.count - 1)
    words[2 * layout.width] = bits(active)
    store(words, indices)
    store(view(words + layout.width, kind), amounts)


@inline
def finish_tallies(layout: Layout, binding: int, kind: Any, finished: int) -> None:
    pending, width = command_buffer_of(binding), layout.width
    count, pending.count = pending.count, 0
    for turn in range(count):
        words = view(pending.buffer.data, int) + (2 * width + 1) * turn
        amounts, chosen = view(words + width, kind), words[2 * width] & finished
        if kind is int and chosen == low_bits(width):
            for lane in layout.lanes:
                tally(binding, kind, words[lane], amounts[lane])
        else:
            for lane in set_bits(chosen):
                tally(binding, kind, words[lane], amounts[lane])

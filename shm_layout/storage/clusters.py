"""Clusters and their columns: opening and releasing them, and moving entities in and out."""

from collections.abc import Iterator
from typing import Any

from tickfence.kernel import Const, F32x4, Ptr, f32, i32, inline, kernel, u8
from tickfence.kernel.ops import bits, greatest, lanes_of, least, load, lowest_bit, pack, select, view
from ..basics import INF, point, return_to, set_bits, take_from
from ..hashmap import put
from ..spatial import rtree
from ..spatial.cells import release_cell
from ..structs import NONE, RESHAPED, SHRUNK, SLOTS, STALE, Cluster, Record, Table

_HEAD_BYTES = 16
WORDS = {8: int, 4: i32, 1: u8}  # a kind that copies a column of each width


@inline
def column(table: Table, number: int, kind: Any) -> Any:
    """A column as the last fence left it."""
    return view(table.columns.banks[number], kind)


@inline
def final_column(table: Table, number: int, kind: Any) -> Any:
    """A column as this tick's systems leave it."""
    return view(table.columns.banks[table.columns.final_bank[number] * table.columns.count + number], kind)


@inline
def move_ends(table: Table, axis: int) -> Ptr[f32]:
    """Where this tick's moves end on an axis, unwrapped."""
    return (
        view(table.move_ends[axis], f32) if table.move_ends[0] else final_column(table, table.columns.pos + axis, f32)
    )


@inline
def swap_banks(table: Table) -> None:
    """Make each column's last written bank its bank 0. Until here, bank 0 was the undo copy."""
    columns = table.columns
    for number in range(columns.count):
        final = columns.final_bank[number] * columns.count + number
        columns.banks[number], columns.banks[final] = columns.banks[final], columns.banks[number]


@kernel
def commit_banks(table: Table, attempt: Ptr[int]) -> None:
    """Swap the banks of a table that the fence does not visit, at most once for each attempt at a tick."""
    if table.changes != attempt[0]:
        swap_banks(table)
        table.changes = attempt[0]


@inline
def id_at(table: Table, row: int) -> int:
    """An entity's id. In a dense table, the key that orders a row's commands and seeds its draws as an id would."""
    return table.first_key + row if table.is_dense else column(table, 0, int)[row]


@inline
def consecutive_rows(table: Table) -> int:
    """Outside the fence: how many rows from the first are known to be alive, with one id after another."""
    return select((table.row_order.changes == table.changes) & (table.dying == 0), table.row_order.consecutive, 0)


@inline
def known_id(table: Table, row: int) -> int:
    """`id_at` for a system, which spares the cache miss where it can."""
    return column(table, 0, int)[0] + row if row < consecutive_rows(table) else id_at(table, row)


@inline
def _vector_at(table: Table, first: int, row: int) -> F32x4:
    z = column(table, first + 2, f32)[row] if table.dims == 3 else f32(0)
    return pack((column(table, first, f32)[row], column(table, first + 1, f32)[row], z), f32)


@inline
def pos_at(table: Table, row: int) -> F32x4:
    return _vector_at(table, table.columns.pos, row) if table.dims else point(0)


@inline
def half_at(table: Table, row: int) -> F32x4:
    return _vector_at(table, table.columns.half, row) if table.boxes else point(0)


@inline
def vector_in(record: Record, offset: int) -> Ptr[f32]:
    return view(view(record, u8) + offset, f32)


@inline
def _vector_of(table: Table, values: Ptr[f32]) -> F32x4:
    return pack((values[0], values[1], values[2] if table.dims == 3 else f32(0)), f32)


@inline
def pos_of(table: Table, record: Record) -> F32x4:
    return _vector_of(table, vector_in(record, table.columns.pos_offset)) if table.dims else point(0)


@inline
def half_of(table: Table, record: Record) -> F32x4:
    return _vector_of(table, vector_in(record, table.columns.half_offset)) if table.boxes else point(0)


@inline
def each_column(table: Table) -> Iterator[tuple[int, Any, int]]:
    """Each column's number, an integer kind of its width, and its offset in a record."""
    wide, narrow = table.columns.wide, table.columns.narrow_start
    for number in range(wide):
        yield number, int, _HEAD_BYTES + 8 * number
    for number in range(wide, narrow):
        yield number, i32, _HEAD_BYTES + 4 * wide + 4 * number
    for number in range(narrow, table.columns.count):
        yield number, u8, _HEAD_BYTES + 4 * wide + 3 * narrow + number


@inline
def live_rows(table: Table) -> Iterator[int]:
    for cluster in range(table.cluster_pool.top):
        for slot in set_bits(table.clusters[cluster].live):
            yield SLOTS * cluster + slot


@inline
def marked(table: Table, flags: int) -> Iterator[int]:
    """The clusters with any of these marks, in order. The marks of 64 are tested at once."""
    for first in range(0, table.cluster_pool.top, 64):
        for offset in set_bits(bits(load(table.marks + first, 64) & flags != 0)):
            yield first + offset


@inline
def range_of(values: Ptr[f32], mask: int) -> tuple[f32, f32]:
    """The least and the greatest of a cluster's values in the slots of `mask`."""
    lanes, chosen = load(values, SLOTS), lanes_of(mask, SLOTS)
    return least(select(chosen, lanes, INF)), greatest(select(chosen, lanes, -INF))


@kernel
def tighten(table: Table, cluster: int) -> None:
    """Make a cluster's box the smallest that holds its entities."""
    header = table.clusters[cluster]
    box = view(header, f32)
    for axis in range(table.dims):
        box[axis], box[4 + axis] = range_of(column(table, table.columns.pos + axis, f32) + SLOTS * cluster, header.live)
        if table.boxes:
            box[8 + axis] = range_of(column(table, table.columns.half + axis, f32) + SLOTS * cluster, header.live)[1]


@kernel
def open_cluster(table: Table, cell_index: int) -> int:
    """Allocate an empty cluster, reset all its fields, and put it at the head of a cell's list."""
    pool, cell = table.cluster_pool, table.spatial.cells[cell_index]
    assert pool.used < pool.wanted <= pool.capacity  # the fence's reservation counted it
    cluster = take_from(pool, table.clusters, "next")
    header, extra = table.clusters[cluster], table.extras[cluster]
    header.lo, header.hi, header.pad = point(INF), point(-INF), point(0)
    header.live, header.cell, header.next = 0, cell_index, cell.first
    extra.previous, extra.node, extra.gone = NONE, NONE, 0
    if cell.first != NONE:
        table.extras[cell.first].previous = cluster
    cell.first, cell.open = cluster, cluster
    cell.clusters += 1
    table.marks[cluster] = RESHAPED
    return cluster


@kernel
def release_cluster(table: Table, cluster: int) -> None:
    """Free an empty cluster, and its cell if it was the last."""
    header, extra = table.clusters[cluster], table.extras[cluster]
    cell = table.spatial.cells[header.cell]
    assert not header.live
    if extra.node != NONE:
        rtree.remove(table, cell, cluster)
    if extra.previous == NONE:
        cell.first = header.next
    else:
        table.clusters[extra.previous].next = header.next
    if header.next != NONE:
        table.extras[header.next].previous = extra.previous
    cell.open = cell.first
    cell.clusters -= 1
    if cell.clusters:
        table.marks[cell.first] |= RESHAPED
    else:
        release_cell(table, header.cell)
    header.cell, table.marks[cluster] = NONE, 0
    return_to(table.cluster_pool, table.clusters, "next", cluster)


@inline
def take_slot(table: Table, cluster: int, place: F32x4, half: F32x4) -> int:
    """Occupy the lowest free slot for an entity here, and return its row."""
    header = table.clusters[cluster]
    slot = lowest_bit(~header.live)
    assert slot < SLOTS and header.cell != NONE
    header.live |= 1 << slot
    header.lo, header.hi, header.pad = min(header.lo, place), max(header.hi, place), max(header.pad, half)
    return SLOTS * cluster + slot


@inline
def note_row(table: Table, row: int) -> None:
    if table.index.capacity:
        put(table.index, id_at(table, row), row)


@inline
def unpack(table: Table, record: Record, row: int) -> None:
    for number, kind, offset in each_column(table):
        column(table, number, kind)[row] = view(view(record, u8) + offset, kind)[0]
    note_row(table, row)


@kernel
def move_within_cell(table: Table, row: int, cluster: int) -> None:
    assert row >> 6 != cluster and table.clusters[row >> 6].cell == table.clusters[cluster].cell
    to = take_slot(table, cluster, pos_at(table, row), half_at(table, row))
    for number, kind, _ in each_column(table):
        column(table, number, kind)[to] = column(table, number, kind)[row]
    note_row(table, to)
    table.clusters[row >> 6].live &= ~(1 << (row & 63))
    table.marks[row >> 6] |= SHRUNK | STALE
    table.marks[cluster] |= RESHAPED


@inline
def vacate(table: Table, header: Cluster, slots: int, count: int) -> None:
    header.live &= ~slots
    table.spatial.cells[header.cell].entities -= count


@kernel
def gather_rows(kind: Const[Any], columns: Ptr[int], width: int, rows: Ptr[int], count: int, out: Ptr[u8]) -> None:
    """Copy some rows of the columns at these addresses into a C array, a block that stays in cache at a time."""
    for first in range(0, count, 256):
        for number in range(width):
            values = view(columns[number], kind)
            for index in range(first, min(first + 256, count)):
                view(out, kind)[index * width + number] = values[rows[index]]


@kernel
def scatter_rows(kind: Const[Any], columns: Ptr[int], width: int, rows: Ptr[int], count: int, given: Ptr[u8]) -> None:
    for number in range(width):
        values = view(columns[number], kind)
        for index in range(count):
            values[rows[index]] = view(given, kind)[index * width + number]


@kernel
def list_by_id(table: Table, places: Ptr[i32], room: int, rows: Ptr[int]) -> int:
    """Fill `rows` in id order with no sort, and count them; or NONE if the ids span more than `room` `places`."""
    lowest, highest = (1 << 63) - 1, 0
    for row in live_rows(table):
        lowest, highest = min(lowest, id_at(table, row)), max(highest, id_at(table, row))
    if not 0 <= highest - lowest < room:
        return NONE
    for place in range(highest - lowest + 1):
        places[place] = NONE
    for row in live_rows(table):
        places[id_at(table, row) - lowest] = row
    count = 0
    for place in range(highest - lowest + 1):
        rows[count] = places[place]
        count += places[place] != NONE
    return count

"""Prefetch what later turns will read, since their rows come in no order."""

from tickfence.kernel import f32, inline, u8
from tickfence.kernel.ops import prefetch, select, view
from tickfence.shm_layout.basics import up_to
from tickfence.shm_layout.heap import heap_of
from tickfence.shm_layout.storage.clusters import column, consecutive_rows
from tickfence.shm_layout.storage.lattice import Lattice, lattice_of, one_row_holding
from tickfence.shm_layout.structs import Table
from tickfence.shm_layout.turns import Seat, Window
from tickfence.workers.systems.elements import column_at
from tickfence.workers.systems.entry import KernelSpec
from tickfence.workers.systems.frame import bound, local, word
from tickfence.workers.turns.clock import likely_next
from tickfence.workers.turns.heap import seat_and_row
from tickfence.workers.turns.order import AHEAD, CACHED_ROWS

_CACHED_BYTES = 1 << 19


def cached_rows(spec: KernelSpec) -> int:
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
def _prefetch_place(spec: KernelSpec, table: Table, row: int, is_second: bool) -> None:
    """What a search around a row, or its move, reads first. The second stage follows what the first has fetched."""
    for searched in spec.searched:
        overlay = bound(searched, Table)
        if overlay.overlay.source == int(table) and row < overlay.overlay.home_rows:
            if is_second:
                prefetch(overlay.spatial.cells + overlay.clusters[row >> 6].cell)
            else:
                prefetch(overlay.clusters + (row >> 6))
                prefetch(overlay.overlay.slots + row)
                for axis in up_to(len(spec.wrap)):
                    prefetch(column(overlay, overlay.columns.pos + axis, f32) + row)


@inline
def _prefetch_lists(spec: KernelSpec, table: Table, row: int) -> None:
    for fetch, constants in spec.prefetches:
        fetch(*constants, table, row >> 6, 1 << (row & 63), True)


@inline
def prefetch_in_order(spec: KernelSpec, table: Table, later: int, sooner: int) -> None:
    """For two rows whose turns are to come. `sooner` was once `later`, so its own columns have arrived."""
    _prefetch_row(spec, table, later)
    _prefetch_place(spec, table, later, False)
    _prefetch_place(spec, table, sooner, True)
    _prefetch_cells(spec, table, sooner)
    _prefetch_lists(spec, table, sooner)


@inline
def prefetch_on_clock(spec: KernelSpec, window: Window, seat: Seat) -> None:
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

"""Queries on a raster. A cell counts as the point at its centre, and results come in the order of their indices."""

import itertools
from collections.abc import Iterator
from typing import Any

from tickfence.kernel import Const, F32x4, Vec, f32, i32, inline, kernel, u8
from tickfence.kernel.ops import (
    bits,
    ceil,
    convert,
    floor,
    iota,
    load,
    pack,
    popcount,
    prefetch,
    rarely,
    select,
    stack,
    store,
    view,
)
from tickfence.shm_layout.basics import append_rows, every, is_finite, low_bits, up_to
from tickfence.shm_layout.spatial.cells import Shape, wrap_point
from tickfence.shm_layout.storage.lattice import (
    Lattice,
    around_of,
    centre_of,
    hexagon_holding,
    index_holding,
    indices_of,
    lattice_of,
    one_row_holding,
    shift_of,
)
from tickfence.shm_layout.structs import NONE, Table
from ..random.draws import uniform, within_draw
from ..search.site import Site, Window, room_for_hits
from ..search.sphere import in_sphere, sphere_box, torus_of
from .box import in_window, open_exact_window

_WIDTH = 8
_AROUND = 4  # cells
_MOST_DRAWS = 256


@kernel
def fetch_under(dims: Const[int], lattice: Lattice, column: int, width: int, lo: F32x4, hi: F32x4, most: int) -> None:
    """Prefetch a column's values in and just around a box, unless they are more cache lines than `most`."""
    axes, last = up_to(dims), dims - 1
    reach = [f32(_AROUND * lattice.edge[axis]) for axis in axes]
    ends = [[index_holding(False, lattice, a, at) for at in (lo[a] - reach[a], hi[a] + reach[a])] for a in axes]
    first, spans = [int(end[0]) for end in ends], [int(end[1] - end[0]) + 1 for end in ends]
    planes, size = spans[0] if dims == 3 else 1, spans[last] * width
    if planes * spans[last - 1] * (size // 64 + 1) <= most:
        start = sum([first[axis] * lattice.stride[axis] for axis in axes])
        for plane in range(planes):
            for line in range(spans[last - 1]):
                row = start + plane * lattice.stride[0] + line * lattice.stride[last - 1]
                for offset in range(0, size + 63, 64):
                    prefetch(view(column, u8) + (row * width + offset), False)


def steps_around(dims: int, diagonal: bool) -> tuple[tuple[int, ...], ...]:
    """From a cell to each adjacent one, in the order of the results."""
    steps = (step for step in itertools.product((-1, 0, 1), repeat=dims) if any(step))
    return tuple(step for step in steps if diagonal or sum(map(abs, step)) == 1)


def steps_of_hexagon(is_odd: bool) -> tuple[tuple[int, ...], ...]:
    """The steps to the six cells around a hexagon, which differ between odd and even rows."""
    return tuple(step for step in steps_around(2, True) if 0 in step or (step[0] > 0) == is_odd)


def steps_in(shape: Shape, choice: bool) -> tuple[tuple[int, ...], ...]:
    """`choice` says whether diagonals count, or whether a hexagon's row is odd."""
    return steps_of_hexagon(choice) if shape.is_hex else steps_around(len(shape.axes), choice)


@inline
def cell_holding(shape: Shape, lattice: Lattice, point: Any) -> int:
    if shape.is_hex:
        return int(hexagon_holding(shape.wrap, lattice, point))
    return one_row_holding(shape.wrap, lattice, point)


@kernel
def point_in_cell(shape: Shape, lattice: Lattice, row: int, state: int) -> F32x4:
    """Draw in a box around a cell until a point is the cell's own. A hexagon reaches into the rows beside its own."""
    indices, axes = indices_of(len(shape.axes), lattice, row), shape.axes
    middle = [indices[a] + (shift_of(indices[1]) if shape.is_hex and a == 0 else 0.0) for a in axes]
    for attempt in range(_MOST_DRAWS):
        offsets = [(uniform(within_draw(state, 3 * attempt + a)) - 0.5) * (1 + (shape.is_hex and a == 1)) for a in axes]
        point = [centre_of(middle[a] + offsets[a], lattice.lo[a], lattice.edge[a]) for a in axes]
        is_inside = [shape.wrap[a] or lattice.lo[a] <= point[a] <= lattice.lo[a] + lattice.size[a] for a in axes]
        if all(is_inside) and cell_holding(shape, lattice, point) == row:
            return pack(point, f32)
    return pack([centre_of(middle[a], lattice.lo[a], lattice.edge[a]) for a in axes], f32)


@inline
def moves_along(wraps: bool, lattice: Lattice, axis: int, index: float, fewest: int = 3) -> tuple[int, int]:
    """The rows from a cell to the one below it on an axis, and to the one above; 0 if there is none.

    An axis of under `fewest` cells counts as open: round one of two, there is no cell that is not also beside.
    """
    stride, last = lattice.stride[axis], lattice.count[axis] - 1
    across = select(last >= fewest - 1, int(last) * stride, 0) if wraps else 0
    return select(index > 0, -stride, across), select(index < last, stride, -across)


@kernel
def tabulate_adjacent(shape: Shape, lattice: Lattice) -> None:
    dims, indices = len(shape.axes), stack(float, 3)
    for diagonal in (False, True):
        for faces in range(3**dims):
            for axis in shape.axes:
                place = faces // 3 ** (dims - 1 - axis) % 3
                indices[axis] = select(place == 2, lattice.count[axis] - 1, float(place))
            moves = [moves_along(shape.wrap[axis], lattice, axis, indices[axis]) for axis in shape.axes]
            around = lattice.around[3**dims * diagonal + faces]
            around.count = 0
            round_two = moves_along(shape.wrap[0], lattice, 0, indices[0], 2)
            for step in steps_in(shape, diagonal):
                ways = (round_two, moves[1]) if shape.is_hex and len(moved_axes(step)) == 2 else moves
                taken = [ways[axis][step[axis] > 0] for axis in moved_axes(step)]
                around.steps[around.count] = sum(taken)
                around.count += all([move != 0 for move in taken])


def moved_axes(step: tuple[int, ...]) -> list[int]:
    return [axis for axis, move in enumerate(step) if move]


@inline
def adjacent(shape: Shape, table: Table, site: Site, row: int, diagonal: int) -> int:
    choice = shift_of(indices_of(2, lattice_of(table), row)[1]) != 0 if shape.is_hex else diagonal != 0
    around, width = around_of(len(shape.axes), lattice_of(table), row, choice), 2 ** (2 * len(shape.axes) - 1)
    store(view(room_for_hits(site, width), i32), load(around.steps, width) + convert(row, i32))
    return around.count


@inline
def _runs(shape: Shape, table: Table, axis: int, lo: F32x4, hi: F32x4) -> Iterator[tuple[int, int]]:
    """One or two ascending ranges of indices, which hold every centre from `lo` to `hi` on an axis."""
    lattice = lattice_of(table)
    count, slack = lattice.count[axis], table.geometry.slack[axis]
    first = ceil((float(lo[axis]) - slack - lattice.lo[axis]) / lattice.edge[axis] - 0.5)
    end = floor((float(hi[axis]) + slack - lattice.lo[axis]) / lattice.edge[axis] + 0.5)
    if shape.wrap[axis]:
        is_part = (end - first < count) & (abs(first) < 2.0**20)  # farther out, rounding may pass the slack
        start = select(is_part, first - count * floor(first / count), 0.0)
        stop = select(is_part, start + (end - first), count)
        for half in range(int(stop <= count), 2):
            yield int(select(half == 0, 0.0, start)), int(select(half == 0, stop - count, min(stop, count)))
    else:
        yield int(min(max(first, 0.0), count)), int(min(max(end, 0.0), count))


@inline
def _places(shape: Shape, table: Table, axis: int, lo: F32x4, hi: F32x4) -> Iterator[tuple[int, f32]]:
    lattice = lattice_of(table)
    for first, end in _runs(shape, table, axis, lo, hi):
        for index in range(first, end):
            yield index * lattice.stride[axis], centre_of(float(index), lattice.lo[axis], lattice.edge[axis])


@inline
def _lines(shape: Shape, table: Table, lo: F32x4, hi: F32x4) -> Iterator[tuple[int, Any]]:
    """The first row of each line that meets a box, and its centres' place on the other axes."""
    for plane, x in _places(shape, table, 0, lo, hi):
        if len(shape.axes) == 2:
            yield plane, (x,)
        else:
            for line, y in _places(shape, table, 1, lo, hi):
                yield plane + line, (x, y)


@inline
def _across(lattice: Lattice, line: int, index: int) -> Vec:
    """The x of some hexagons of a line, from an index on."""
    indices = line // lattice.stride[0] + shift_of(float(iota(_WIDTH) + index))
    return centre_of(indices, lattice.lo[0], lattice.edge[0])


@inline
def _scan(shape: Shape, counting: bool, table: Table, site: Site, box: Any, test: Any, probe: Any, skip: int) -> int:
    lattice, last, count = lattice_of(table), len(shape.axes) - 1, 0
    shift = pack((lattice.edge[0] / 2 if shape.is_hex else 0.0,), f32)  # of the odd rows
    for line, outer in _lines(shape, table, box[0] - shift if shape.is_hex else box[0], box[1]):
        for first, end in _runs(shape, table, last, *box):
            for index in range(first, end, _WIDTH):
                centres = centre_of(float(iota(_WIDTH) + index), lattice.lo[last], lattice.edge[last])
                place = (_across(lattice, line, index),) if shape.is_hex else outer
                found = test(shape, probe, (*place, centres), True) & (iota(_WIDTH) != skip - line - index)
                chosen = bits(found) & low_bits(end - index)
                if counting:
                    count += popcount(chosen)
                else:
                    count += append_rows(room_for_hits(site, count) + count, line + index, chosen, _WIDTH)
    return count


@kernel
def within(shape: Shape, counting: Const[bool], table: Table, site: Site, given: F32x4, radius: f32, skip: int) -> int:
    if not (radius >= 0 and every(is_finite(given))):
        return 0
    centre = wrap_point(table.geometry, given) if shape.wraps else given
    probe = torus_of(table), centre, radius * radius
    return _scan(shape, counting, table, site, sphere_box(shape, centre, radius), in_sphere, probe, skip)


@inline
def _first_centres_from(lattice: Lattice, axis: int, ends: Vec) -> Vec:
    """The index of the first centre that is not below each of some places, if rounding errs by under half a cell."""
    guess = floor((float(ends) - lattice.lo[axis]) * lattice.per_edge[axis])
    is_below = centre_of(guess, lattice.lo[axis], lattice.edge[axis]) < ends
    return convert(min(max(select(is_below, guess + 1, guess), 0.0), lattice.count[axis]), i32)


@inline
def _block(shape: Shape, counting: bool, table: Table, site: Site, lo: F32x4, hi: F32x4) -> int:
    """The cells whose centres are in a box that crosses no seam."""
    lattice, last = lattice_of(table), len(shape.axes) - 1
    ends = [_first_centres_from(lattice, axis, pack((lo[axis], hi[axis]), f32, 2)) for axis in shape.axes]
    sides, first = [int(end[1] - end[0]) for end in ends], sum([ends[a][0] * lattice.stride[a] for a in shape.axes])
    planes, length = sides[0] if last == 2 else 1, sides[last]
    count = planes * sides[last - 1] * length
    hits = view(room_for_hits(site, 0 if counting else count), i32)
    for plane in range(0 if counting else planes):
        for line in range(sides[last - 1]):
            row, at = first + plane * lattice.stride[0] + line * lattice.stride[last - 1], 0
            while at < length:
                store(hits + at, iota(_WIDTH) + (row + at))
                at += _WIDTH
            hits += length
    return count


@inline
def centers_in_box(shape: Shape, counting: Const[bool], table: Table, site: Site, lo: F32x4, hi: F32x4) -> int:
    if shape.is_hex:
        return _centers_anywhere(shape, counting, table, site, lo, hi)
    geometry = table.geometry
    is_plain = (geometry.period == 0) | ((lo >= geometry.lo) & (hi <= geometry.hi)) if shape.wraps else lo <= hi
    if rarely(not (every(is_plain & (lo <= hi)) and lattice_of(table).is_resolved)):
        return _centers_anywhere(shape, counting, table, site, lo, hi)
    return _block(shape, counting, table, site, lo, hi)


@kernel
def _centers_anywhere(shape: Shape, counting: Const[bool], table: Table, site: Site, lo: F32x4, hi: F32x4) -> int:
    if not every(lo <= hi):
        return 0
    window = stack(Window)
    open_exact_window(shape, table, window, lo, hi, True)
    return _scan(shape, counting, table, site, (lo, hi), in_window, (window, True), NONE)

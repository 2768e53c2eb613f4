"""List each lane's candidates for a radius query. The lists may hold a few too many, as the loop tests them exactly.

That lets the scan be three fused operations: with `c` a candidate and `x` a centre, both measured from the middle of
the group, `|c - x|² <= r²` is `|c|² - 2 c·x <= r² - |x|²`.
"""

from typing import Any

from tickfence.kernel import Const, F32x4, Ptr, Vec, f32, i32, inline, kernel, u8, u32
from tickfence.kernel.ops import (
    bits,
    greatest,
    iota,
    load,
    multiply_add,
    rint,
    select,
    splat,
    sqrt,
    stack,
    store,
    total,
    view,
)
from tickfence.kernel.shuffles import packing_width
from tickfence.shm_layout.basics import INF, append_chosen, set_bits, up_to
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.structs import Table
from .site import Site, room_for_hits
from .tile import seam_cases, tile_columns, tile_rows
from .turns import PARTS, RECORD_BYTES, deal, make_records, room_for_turns
from .walk import GENEROUS

_SHRUNK = 1 - 2.0**-18  # a square that is this much smaller covers the rounding of every term
_UNDERFLOW, _OVERFLOW = 1e-36, 1e30


@inline
def _squared(parts: Any) -> Vec:
    flat = multiply_add(parts[0], parts[0], parts[1] * parts[1])
    return multiply_add(parts[2], parts[2], flat) if len(parts) == 3 else flat


@inline
def _nearest_image(shape: Shape, table: Table, axis: int, offset: Vec, seam: bool) -> Vec:
    if seam and shape.wrap[axis]:
        return multiply_add(rint(offset * table.geometry.per_period[axis]), -table.geometry.period[axis], offset)
    return offset


@inline
def _measure_from(shape: Shape, table: Table, site: Site, middle: F32x4, radius: f32) -> None:
    """Replace the group's positions by `c`, and its rows by `|c|²`. With -inf there, every lane lists a candidate."""
    group, width, dims = site.group, packing_width(), len(shape.axes)
    columns, squares = tile_columns(shape, group), view(tile_rows(group), f32)
    one_image = table.geometry.period * 0.499 - (group.hi - middle)  # past this, some lane may be nearer to another
    for seam in seam_cases(shape, group.seam):
        for at in range(0, group.count, width):
            values = [load(column + at, width) for column in columns]
            offsets = [_nearest_image(shape, table, axis, values[axis] - middle[axis], seam) for axis in shape.axes]
            square = _squared(offsets) * _SHRUNK
            is_doubtful = square > _OVERFLOW
            for axis in shape.axes:
                if seam and shape.wrap[axis]:
                    is_doubtful |= (abs(offsets[axis]) > one_image[axis]) & (square == square)
            if shape.boxes:
                corner = sqrt(_squared([values[dims + axis] for axis in shape.axes]))
                square -= corner * (corner + 2 * radius) * GENEROUS
            for axis in shape.axes:
                store(columns[axis] + at, select(is_doubtful, 0.0, offsets[axis]) if shape.boxes else offsets[axis])
            store(squares + at, select(is_doubtful, -INF, square))


@inline
def _scan(shape: Shape, site: Site, places: Ptr[u32], slopes: Any, bound: f32) -> int:
    """List where in the records one lane's candidates are, in bytes."""
    group, width, count = site.group, packing_width(), 0
    columns, squares, here = tile_columns(shape, group), view(tile_rows(group), f32), iota(width) * RECORD_BYTES
    for at in range(0, group.count, width):
        level = load(squares + at, width)
        for axis in shape.axes:
            level = multiply_add(load(columns[axis] + at, width), slopes[axis], level)
        count += append_chosen(places + count, here, bits(level <= bound))
        here += RECORD_BYTES * width
    return count


@kernel
def list_candidates(shape: Shape, width: Const[int], table: Table, site: Site, lanes: Ptr[f32]) -> int:
    """Deal the group's candidates into turns, and count those. `lanes` has vectors of x, y, z and squared radii."""
    group, reach = site.group, load(lanes + 3 * width, width)
    middle, stride, records = group.lo * 0.5 + group.hi * 0.5, group.stride, view(make_records(shape, site), u8)
    radii = select(reach >= 0, sqrt(reach) * GENEROUS + 2 * f32(total(table.geometry.slack)), 0.0)
    _measure_from(shape, table, site, middle, greatest(radii))
    centres, terms = [load(lanes + axis * width, width) - middle[axis] for axis in shape.axes], stack(f32, 4 * width)
    for axis in shape.axes:
        store(terms + axis * width, centres[axis] * -2)
    store(terms + 3 * width, radii * radii * GENEROUS - _squared(centres) * _SHRUNK + _UNDERFLOW)
    places, longest = room_for_hits(site, width * stride), 0
    for lane in set_bits(bits(reach >= 0)):
        slopes = [terms[axis * width + lane] for axis in shape.axes]
        count = _scan(shape, site, places + lane * stride, slopes, terms[3 * width + lane])
        site.listed[lane], longest = count, max(longest, count)
    assert longest <= group.count
    padding = splat(group.count * RECORD_BYTES, i32, 16)
    for lane in range(width):
        store(places + (lane * stride + site.listed[lane]), padding)
        for at in range(site.listed[lane] + 16, longest, 16):
            store(places + (lane * stride + at), padding)
    turns = room_for_turns(width, site, longest)
    for turn in range(longest):
        chosen = [load(view(records + places[lane * stride + turn], f32), PARTS) for lane in up_to(width)]
        deal(shape, width, turns + PARTS * width * turn, chosen)
    return longest

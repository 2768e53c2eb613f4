"""For lanes: deal a cluster's entities into compact groups, and gather the candidates that a group shares."""

from typing import Any

from ...shm_layout.basics import INF, append_chosen, every, set_bits
from ...shm_layout.clusters import column
from ...shm_layout.native import Const, F32x4, Ptr, Vec, f32, i32, inline, kernel, u8
from ...shm_layout.native.kinds import i16
from ...shm_layout.native.ops import (
    bit_length,
    bits,
    convert,
    greatest,
    iota,
    lanes_of,
    least,
    load,
    lowest_bit,
    pack,
    popcount,
    select,
    splat,
    sqrt,
    stack,
    store,
    zero_bytes,
)
from ...shm_layout.spatial.cells import Shape, wrap_offset
from ...shm_layout.structs import NONE, SLOTS, Table
from .site import Asker, Site, room_for_hits
from .sphere import culling_radius
from .tile import CELLS_PER_ASKER, cells_in, fill_tile, holds, is_new_asker, seam_cases, tile_columns, tile_rows, volume
from .walk import GENEROUS, walk_box

# Costs, in turns of a lane loop: the mask walk's for one entity and for each of its hits.
_WALK_COST, _HIT_COST = 40, 1.5
_MOST_CANDIDATES = 1 << 21  # so that a count in a loop fits 32 bits


@inline
def _scaled(table: Table, cluster: int, axis: int, steps: f32) -> Vec:
    """Each slot's place along one side of the cluster's box, from 0 to below `steps`."""
    box = table.clusters[cluster]
    values = load(column(table, table.pos_column + axis, f32) + SLOTS * cluster, SLOTS)
    share = (values - box.lo[axis]) * (steps / (box.hi[axis] - box.lo[axis]))
    return convert(convert(min(max(share, 0.0), steps - 1), i32), i16)


@kernel
def order_for_lanes(dims: Const[int], width: Const[int], table: Table, cluster: int, order: Ptr[u8]) -> None:
    """List the live slots along a path that snakes through the box in strips. No result depends on this order."""
    header = table.clusters[cluster]
    count, sides = popcount(header.live), header.hi - header.lo
    zero_bytes(order + count, width)
    along = lowest_bit(bits(sides == greatest(sides)) | 1 << (dims - 1))
    others = select((iota(4) == along) | (iota(4) >= dims), -1.0, sides)
    across = lowest_bit(bits(others == greatest(others)) | 1 << (dims - 1))
    strips = min(max(sqrt(f32(count / width) * sides[across] / sides[along]) + 0.5, 1.0), 3.0)
    strip, step = _scaled(table, cluster, across, f32(int(strips))), _scaled(table, cluster, along, f32(128))
    path = strip << 7 | select(strip == 1, 127 - step, step)
    keys = select(lanes_of(header.live, SLOTS), path << 6 | convert(iota(SLOTS), i16), 32767)
    held, ranks = stack(i16, SLOTS), splat(0, i16, SLOTS)
    store(held, keys)
    for slot in range(bit_length(header.live)):
        ranks += convert(keys > held[slot], i16)
    store(held, ranks)
    for slot in set_bits(header.live):
        order[held[slot]] = slot


@inline
def _cover(shape: Shape, table: Table, site: Site, asker: Asker, lo: F32x4, hi: F32x4, reach: F32x4) -> bool:
    """See that the site's tile holds a group's region: with the whole cluster's if it is the first to ask."""
    if site.stamp == asker.stamp and holds(site.tile, lo, hi):
        return True
    wide_lo, wide_hi = min(asker.lo - reach, lo), max(asker.hi + reach, hi)
    whole = (
        is_new_asker(site, asker) and cells_in(shape, table, wide_hi - wide_lo) <= CELLS_PER_ASKER * asker.population
    )
    if not (whole or cells_in(shape, table, hi - lo) <= CELLS_PER_ASKER * 8):
        return False
    start, end = select(whole, wide_lo, lo), select(whole, wide_hi, hi)
    fill_tile(shape, table, site, walk_box(shape, table, site, start, end), start, end)
    site.stamp, site.attempts = asker.stamp, 1
    return True


@inline
def _gap(shape: Shape, table: Table, axis: int, values: Any, middle: F32x4, half: F32x4, seam: bool) -> Vec:
    geometry, straight = table.geometry, values[axis] - middle[axis]
    offset = (
        wrap_offset(straight, geometry.period[axis], geometry.per_period[axis])
        if seam and shape.wrap[axis]
        else straight
    )
    gap = abs(offset) - half[axis]
    return max(0.0, gap - values[len(shape.axes) + axis] * GENEROUS if shape.boxes else gap)


@kernel
def _gather(shape: Shape, table: Table, site: Site, asker: Asker, lo: F32x4, hi: F32x4, radius: f32, lanes: int) -> int:
    """Keep, as the site's hits, what is within `radius` of the box around a group's centres."""
    geometry, slack = table.geometry, f32(table.geometry.slack)
    if not (radius < INF and every((lo >= geometry.least) & (hi <= geometry.most))):
        return NONE
    reach = select(iota(4) < len(shape.axes), radius, 0.0)
    if not _cover(shape, table, site, asker, lo - reach, hi + reach, reach):
        return NONE
    tile, count = site.tile, 0
    site.group_seam = shape.boxes or not every(
        (lo - reach - slack >= geometry.least) & (hi + reach + slack <= geometry.most)
    )
    middle = lo * 0.5 + hi * 0.5
    half = max(hi - middle, middle - lo) * GENEROUS + slack
    columns, rows, hits = tile_columns(shape, tile), tile_rows(tile), room_for_hits(site, tile.count)
    for seam in seam_cases(shape, site.group_seam):
        for at in range(0, tile.count, 8):
            values = [load(source + at, 8) for source in columns]
            gaps = [_gap(shape, table, axis, values, middle, half, seam) for axis in shape.axes]
            count += append_chosen(
                hits + count, load(rows + at, 8), bits(sum([g * g for g in gaps]) <= radius * radius)
            )
    if count > _WALK_COST * lanes:
        seen = volume(shape, 1.7 * reach) / volume(shape, hi - lo + 2 * reach)
        if count > _MOST_CANDIDATES or not count <= lanes * (_WALK_COST + tile.count / 16 + _HIT_COST * seen * count):
            return NONE
    return count


@inline
def gather_for_group(
    shape: Shape, table: Table, site: Site, asker: Asker, centres: Any, radii: Vec, active: Vec
) -> int:
    """The number of candidates, or NONE if the mask walk would serve these lanes better."""
    if not bits(active):
        return 0
    lo = pack([least(select(active, centres[axis], INF)) for axis in shape.axes], f32)
    hi = pack([greatest(select(active, centres[axis], -INF)) for axis in shape.axes], f32)
    radius = culling_radius(greatest(select(active, radii, 0.0)))
    return _gather(shape, table, site, asker, lo, hi, radius, popcount(bits(active)))

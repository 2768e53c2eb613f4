"""`.count()` of a radius for a group of lanes, which share one walk of the grid.

What lies inside every lane's sphere is counted once: a cluster by its box, unopened, and else slot by slot. What lies
in none is dropped. Only the *rim* that is left is tested for each lane. Rounding is monotonic, so a box's corners bound
the exact test of all that is in it.
"""

from typing import Any

from tickfence.kernel import Const, F32x4, Ptr, Vec, f32, i32, inline, kernel
from tickfence.kernel.ops import (
    bit_length,
    bits,
    convert,
    gather,
    greatest,
    iota,
    least,
    load,
    popcount,
    select,
    splat,
    store,
)
from tickfence.kernel.shuffles import packing_width
from tickfence.shm_layout.basics import INF, append_chosen, every
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.clusters import pos_at
from tickfence.shm_layout.structs import NONE, SLOTS, Table
from .candidates import cells_in, close_shortlist, coordinate_columns, shortlist_columns, size_shortlist
from .groups import box_around
from .scan import scan_packed
from .site import Askers, Site
from .sphere import culling_radius, in_sphere, torus_of
from .walk import found_clusters, walk_box

_FEWEST_LANES = 2


@inline
def _squares(shape: Shape, lo: F32x4, hi: F32x4, lows: Any, highs: Any) -> tuple[Vec, Vec]:
    """The least and the greatest squared distance from a box to points, or to another box."""
    near = [max(lows[axis] - hi[axis], lo[axis] - highs[axis], 0.0) for axis in shape.axes]
    far = [max(highs[axis] - lo[axis], hi[axis] - lows[axis]) for axis in shape.axes]
    return sum([gap * gap for gap in near]), sum([gap * gap for gap in far])


@inline
def _pack_rim(shape: Shape, is_any: bool, table: Table, site: Site, clusters: int, box: Any, reaches: Any) -> int:
    """Leave the rim as the site's group, and count the rest. `reaches` are the extremes of the squared radii."""
    lo, hi = box
    width, sources, inside, count = packing_width(), coordinate_columns(shape, table), 0, 0
    size_shortlist(shape, site.group, SLOTS * clusters)
    targets = shortlist_columns(shape, site.group)
    for index in range(clusters):
        cluster = found_clusters(site)[index]
        header = table.clusters[cluster]
        nearest, farthest = _squares(shape, lo, hi, header.lo, header.hi)
        inside += select(farthest <= reaches[0], popcount(header.live), 0)
        live = select((farthest > reaches[0]) & (nearest <= reaches[1]), header.live, 0)
        for slot in range(0, bit_length(live), width):
            values = [load(source + (SLOTS * cluster + slot), width) for source in sources]
            near, far = _squares(shape, lo, hi, values, values)
            in_all = bits(far <= reaches[0]) & live >> slot
            in_some = bits(near <= reaches[1]) & live >> slot & ~in_all
            for axis, target in enumerate(targets):
                append_chosen(target + count, values[axis], in_some)
            inside, count = inside + popcount(in_all), count + popcount(in_some)
        if is_any and inside > 1:
            break
    close_shortlist(shape, site.group, count)
    site.group.seam = 0
    return inside


@inline
def _walk(
    shape: Shape, table: Table, site: Site, askers: Askers, lo: F32x4, hi: F32x4, reach: F32x4, lanes: int
) -> int:
    """The number of clusters near a box, or NONE if lanes had better walk alone. The first group walks for them all."""
    is_known = site.opened_stamp == askers.stamp and every(
        (lo - reach >= site.group.lo) & (hi + reach <= site.group.hi)
    )
    if not is_known:
        most_cells, wide_lo, wide_hi = lanes * cells_in(shape, table, 2 * reach), min(askers.lo, lo), max(askers.hi, hi)
        if not cells_in(shape, table, hi - lo + 2 * reach) <= most_cells:
            return NONE
        is_compact = askers.population > lanes and cells_in(shape, table, wide_hi - wide_lo + 2 * reach) <= most_cells
        site.group.lo, site.group.hi = select(is_compact, wide_lo, lo) - reach, select(is_compact, wide_hi, hi) + reach
        site.opened_stamp, site.opened_count = askers.stamp, walk_box(shape, table, site, site.group.lo, site.group.hi)
    return site.opened_count


@inline
def _find_any(shape: Shape, width: int, table: Table, site: Site, lanes: Ptr[f32], inside: int, skips: Ptr[i32]) -> Vec:
    """Whether each lane has any but the one that it skips. All test one candidate at a time, until each has enough."""
    centres, reach = [load(lanes + axis * width, width) for axis in shape.axes], load(lanes + 3 * width, width)
    probe, rows, wanted = (
        (torus_of(table), centres, reach),
        load(skips, width),
        select(reach >= 0, splat(1, i32, width), 0),
    )
    if bits((rows != NONE) & (reach >= 0)):
        is_skipping = (rows != NONE) & (reach >= 0)
        own = [gather(values, rows, is_skipping) for values in coordinate_columns(shape, table)]
        wanted += convert(is_skipping & in_sphere(shape, probe, own, False), i32)
    wanted -= inside
    for index in range(site.group.count):
        if not bits(wanted > 0):
            break
        candidate = [values[index] for values in shortlist_columns(shape, site.group)]
        wanted -= convert(in_sphere(shape, probe, candidate, False), i32)
    return (wanted <= 0) & (reach >= 0)


@kernel
def count_together(
    shape: Shape,
    width: Const[int],
    is_any: Const[bool],
    table: Table,
    site: Site,
    askers: Askers,
    lanes: Ptr[f32],
    counts: Ptr[i32],
) -> int:
    """Count for each lane, or with `is_any` up to 1. Give the bits of those that are left, as scattered or at a seam.

    `counts` first holds the rows to skip, and keeps them for those.
    `lanes` has vectors of x, y, z and squared radii, which are -1 in a lane that finds nothing, and then of the radii.
    """
    reach, clusters = load(lanes + 3 * width, width), NONE
    asking = reach >= 0
    lo, hi = box_around(shape, [load(lanes + axis * width, width) for axis in shape.axes], asking)
    if popcount(bits(asking)) >= _FEWEST_LANES:
        radius = culling_radius(greatest(select(asking, load(lanes + 4 * width, width), 0.0)))
        sides = select(iota(4) < len(shape.axes), radius, 0.0)
        clusters = _walk(shape, table, site, askers, lo, hi, sides, popcount(bits(asking)))
    is_at_seam = shape.wraps and site.window.seam != 0
    if clusters == NONE or (is_at_seam and not is_any):
        return -1
    inside = _pack_rim(
        shape, is_any, table, site, clusters, (lo, hi), (least(select(asking, reach, INF)), greatest(reach))
    )
    if is_any and inside > 1:
        store(counts, convert(asking, i32))
        return 0
    if is_any:
        has_any = _find_any(shape, width, table, site, lanes, inside, counts)
        is_left = asking & ~has_any & is_at_seam  # what is near without crossing it is near all the same
        store(counts, select(is_left, load(counts, width), convert(has_any, i32)))
        return bits(is_left)
    for lane in range(width):
        skip, counts[lane] = counts[lane], 0
        if lanes[3 * width + lane] >= 0:
            probe = torus_of(table), [lanes[axis * width + lane] for axis in shape.axes], lanes[3 * width + lane]
            is_skipped = skip != NONE and in_sphere(shape, probe, pos_at(table, skip), False)
            counts[lane] = inside + scan_packed(shape, site.group, None, in_sphere, probe, NONE, True) - is_skipped
    return 0

"""`ray`: the slab test, in float64 and along the direction as given, so that a ray through a lattice point hits it."""

from typing import Any

from ...shm_layout.basics import INF, every, is_finite, set_bits
from ...shm_layout.native import F32x4, Vec, inline, kernel
from ...shm_layout.native.ops import (
    bit_length,
    bits,
    greatest,
    iota,
    least,
    load,
    reinterpret,
    select,
    sqrt,
    total,
    view,
)
from ...shm_layout.spatial.cells import Shape
from ...shm_layout.structs import SLOTS, Pair, Table
from .box import extents
from .ranking import keep_first
from .site import Site, room_for_pairs
from .tile import coordinate_columns
from .walk import found_clusters, walk_shape


@inline
def _slab(origin: Vec, direction: Vec, lo: Vec, hi: Vec) -> tuple[Vec, Vec]:
    """When the ray enters and leaves the space between two planes."""
    first, second = (float(lo) - origin) / direction, (float(hi) - origin) / direction
    parallel = select((float(lo) <= origin) & (origin <= float(hi)), -INF, INF)
    return select(direction == 0, parallel, min(first, second)), select(direction == 0, -parallel, max(first, second))


@inline
def _touches(probe: Any, lo: F32x4, hi: F32x4) -> bool:
    origin, direction, length, limit, used = probe
    enter, leave = _slab(origin, direction, lo, hi)
    start = max(greatest(select(used, enter, 0.0)), 0.0)
    return (start <= least(select(used, leave, INF))) & (start * length <= limit)


@kernel
def ray(shape: Shape, table: Table, site: Site, start: F32x4, heading: F32x4, limit: float) -> int:
    origin, direction = float(start), float(heading)
    length = sqrt(total(direction * direction))
    if not (limit >= 0 and length > 0 and every(is_finite(start) & is_finite(heading))):
        return 0
    clusters = walk_shape(shape, table, site, _touches, (origin, direction, length, limit, iota(4) < len(shape.axes)))
    pairs, columns, count = room_for_pairs(site, SLOTS * clusters), coordinate_columns(shape, table), 0
    for index in range(clusters):
        cluster = found_clusters(site)[index]
        live = table.clusters[cluster].live
        for slot in range(0, bit_length(live), 8):
            ends = extents(shape, [load(values + (SLOTS * cluster + slot), 8) for values in columns])
            slabs = [_slab(origin[axis], direction[axis], *ends[axis]) for axis in shape.axes]
            enter = max(max([slab[0] for slab in slabs]), 0.0)
            hit = (enter <= min([slab[1] for slab in slabs])) & (enter * length <= limit)
            for lane in set_bits(bits(hit) & (live >> slot)):
                pairs[count].key, pairs[count].value = (
                    reinterpret(enter[lane] * length, int),
                    SLOTS * cluster + slot + lane,
                )
                count += 1
    return keep_first(table, site, pairs, count, count)


@inline
def distance_of(site: Site, hit: int) -> float:
    return reinterpret(view(site.pairs.data, Pair)[hit].key, float)

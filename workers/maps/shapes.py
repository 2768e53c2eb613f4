"""The queries on an archetype that has a geometry. Each finds candidates by their boxes, and then asks their outlines.

On a torus the boxes are measured the short way, and an outline is asked about each image of the query that is near it.
"""

import math
from collections.abc import Iterator
from typing import Any

from tickfence.kernel import F32x4, F64x4, Vec, f32, i32, inline, kernel
from tickfence.kernel.ops import bits, floor, pack, reinterpret, rint, select, sqrt, stack, store, total, view
from tickfence.shm_layout.basics import INF, every, is_finite, set_bits
from tickfence.shm_layout.hashmap import lookup
from tickfence.shm_layout.heap import heap_of, insert, pop
from tickfence.shm_layout.spatial.cells import Shape, wrap_point
from tickfence.shm_layout.spatial.outlines import (
    FAN,
    Boxes,
    Outline,
    Piece,
    child_of,
    leaves_passing,
    node_of,
    outline_at,
    outlines_of,
    part_of,
)
from tickfence.shm_layout.storage.clusters import column
from tickfence.shm_layout.structs import NONE, Table
from ..queries.by_id import row_of
from ..random.draws import uniform, within_draw
from ..search.ranking import keep_first
from ..search.site import Site, room_for_hits, room_for_pairs
from ..search.sphere import culling_radius
from . import edges
from .edges import Nearest

_LAPS = 2  # a shape may lie a lap outside its torus
_MEASURED = 1 << 62  # in the heap of `nearest`, this marks a row, whose key is its distance
_MOST_DRAWS = 1024  # for one point. A sixteenth of those in a box are inside


@inline
def _images(shape: Shape, table: Table) -> Iterator[F32x4]:
    """The shifts to each image of a query."""
    period = table.geometry.period
    for across in range(-_LAPS, _LAPS + 1) if shape.wrap[0] else (0,):
        for up in range(-_LAPS, _LAPS + 1) if shape.wrap[1] else (0,):
            yield pack((f32(across), f32(up)), f32) * period


@inline
def _gaps(shape: Shape, table: Table, boxes: Boxes, centre: Any) -> Any:
    """On each axis, a lower bound of how far each box is from a point."""
    sides, geometry = [float(side) for side in edges.corners_of(boxes)], table.geometry
    return [_gap(shape.wrap[a], sides[a], sides[a + 2], float(centre[a]), float(geometry.period[a])) for a in (0, 1)]


@inline
def _gap(wraps: bool, lo: Vec, hi: Vec, at: float, period: float) -> Vec:
    if not wraps:
        return max(0.0, max(lo - at, at - hi))
    offset = (lo + hi) / 2 - at
    return max(0.0, abs(offset - period * rint(offset / period)) - (hi - lo) / 2 - period * 2.0**-20)


@inline
def _finite(corner: Any) -> Any:
    return min(max(float(corner), -1e300), 1e300)


@inline
def _near_box(probe: Any, boxes: Boxes) -> int:
    shape, table, lo, hi = probe
    if not shape.wraps:
        return edges.overlapping((lo[0], lo[1], hi[0], hi[1]), boxes)
    low, high = _finite(lo), _finite(hi)
    gaps, halves = _gaps(shape, table, boxes, (low + high) / 2), (high - low) / 2
    is_whole = [(gaps[a] == gaps[a]) & (halves[a] > 1e30) for a in (0, 1)]
    return bits(all([(gaps[a] <= halves[a] * (1 + 2.0**-20)) | is_whole[a] for a in (0, 1)]))


@inline
def _candidates(table: Table, test: Any, probe: Any) -> Iterator[tuple[int, Outline]]:
    """The id and the outline of each whose box passes."""
    outlines = outlines_of(table)
    for leaf in leaves_passing(outlines.tree, outlines.nodes, test, probe):
        yield outlines.entries[leaf].key, outline_at(outlines, outlines.entries[leaf].value)


@inline
def _note(table: Table, site: Site, count: int, entity_id: int, key: int, skip_row: int) -> int:
    """Add one to the site's pairs, if it lives, and give their number."""
    row, pair = row_of(table, entity_id), room_for_pairs(site, count + 1)[count]
    pair.key, pair.value = key, row
    return count + (row != NONE and row != skip_row)


@inline
def _in_order(table: Table, site: Site, count: int) -> int:
    """Make the site's pairs its hits."""
    if count > 1:
        return keep_first(table, site, room_for_pairs(site, count), count, count)
    room_for_hits(site, 1)[0] = room_for_pairs(site, 1)[0].value * count
    return count


@inline
def _wrapped(shape: Shape, table: Table, point: F32x4) -> F32x4:
    return wrap_point(table.geometry, point) if shape.wraps else point


@inline
def _approach(shape: Shape, table: Table, outline: Outline, centre: F32x4, limit: f32, enough: float) -> Nearest:
    """An outline's nearest point, if that is within a limit; else a squared distance just beyond it."""
    nearest = stack(Nearest)
    nearest.squared = float(culling_radius(limit)) * float(culling_radius(limit)) + 1e-40
    for shift in _images(shape, table):
        at = centre + shift
        gaps = float(max(max(outline.lo - at, at - outline.hi), 0.0))
        if nearest.squared > enough and total(gaps * gaps) * (1 - 2.0**-20) <= nearest.squared:
            edges.approach(outline, at[0], at[1], enough, nearest)
    return nearest


@inline
def _is_within(nearest: Nearest, radius: f32) -> bool:
    return f32(nearest.squared) <= radius * radius and (radius > 0 or nearest.squared == 0)


@inline
def _holds(shape: Shape, table: Table, outline: Outline, point: F32x4) -> bool:
    if not shape.wraps:
        return edges.holds(outline, point[0], point[1])
    is_held = False
    for shift in _images(shape, table):
        at = point + shift
        is_held = is_held or (every((outline.lo <= at) & (at <= outline.hi)) and edges.holds(outline, at[0], at[1]))
    return is_held


@kernel
def containing(shape: Shape, table: Table, site: Site, given: F32x4) -> int:
    if not every(is_finite(given)):
        return 0
    point, count = _wrapped(shape, table, given), 0
    for entity_id, outline in _candidates(table, _near_box, (shape, table, point, point)):
        if outline.is_area and _holds(shape, table, outline, point):
            count = _note(table, site, count, entity_id, entity_id, NONE)
    return _in_order(table, site, count)


@kernel
def within(shape: Shape, table: Table, site: Site, given: F32x4, radius: f32, skip_row: int) -> int:
    if not (radius >= 0 and every(is_finite(given))):
        return 0
    centre, reach, count = _wrapped(shape, table, given), culling_radius(radius), 0
    reach += (abs(centre[0]) + abs(centre[1])) * f32(2.0**-22)
    for entity_id, outline in _candidates(table, _near_box, (shape, table, centre - reach, centre + reach)):
        if _is_within(_approach(shape, table, outline, centre, radius, float(radius * radius)), radius):
            count = _note(table, site, count, entity_id, entity_id, skip_row)
    return _in_order(table, site, count)


@kernel
def in_box(shape: Shape, table: Table, site: Site, given_lo: F32x4, given_hi: F32x4) -> int:
    if not every(given_lo <= given_hi):
        return 0
    lo, hi, count = given_lo, given_hi, 0
    if shape.wraps:
        period = table.geometry.period
        is_whole = (period > 0) & ~(hi - lo < period)
        laps = select((period > 0) & ~is_whole, floor((lo - table.geometry.lo) / period) * period, 0.0)
        lo, hi = select(is_whole, -INF, lo - laps), select(is_whole, INF, hi - laps)
    for entity_id, outline in _candidates(table, _near_box, (shape, table, lo, hi)):
        is_touched = False
        for shift in _images(shape, table):
            is_touched = is_touched or edges.touches_box(outline, lo + shift, hi + shift)
        if is_touched:
            count = _note(table, site, count, entity_id, entity_id, NONE)
    return _in_order(table, site, count)


@inline
def _inside_all(probe: Any, boxes: Boxes) -> int:
    planes, count = probe
    passing = edges.overlapping((f32(-INF), f32(-INF), f32(INF), f32(INF)), boxes)
    for index in range(count):
        passing &= edges.reaching_inside(planes[index], boxes)
    return passing


@kernel
def in_frustum(table: Table, site: Site, plane_count: int) -> int:
    planes, count = view(site.spare.data, F64x4), 0
    for entity_id, outline in _candidates(table, _inside_all, (planes, plane_count)):
        is_seen = True
        for index in range(plane_count):
            is_seen = is_seen and edges.reaches_inside(outline, planes[index])
        if is_seen:
            count = _note(table, site, count, entity_id, entity_id, NONE)
    return _in_order(table, site, count)


@inline
def _entered(probe: Any, boxes: Boxes) -> int:
    return bits(edges.entering(probe[:2], boxes) <= probe[2])


@kernel
def ray(table: Table, site: Site, start: F32x4, heading: F32x4, max_distance: float) -> int:
    origin, direction, count = float(start), float(heading) + 0.0, 0
    length = sqrt(total(direction * direction))
    if not (max_distance >= 0 and length > 0 and every(is_finite(start) & is_finite(heading))):
        return 0
    most = min(max_distance, 1e200) / length * (1 + 2.0**-40)
    for entity_id, outline in _candidates(table, _entered, (origin, direction, most)):
        distance = edges.first_edge(outline, origin, direction, most) * length
        if distance <= min(max_distance, 1e200):
            count = _note(table, site, count, entity_id, reinterpret(distance, int), NONE)
    return _in_order(table, site, count)


@inline
def _key(squared: Vec) -> Vec:
    """Squared distances are ranked in float32, as those to points and boxes are."""
    return reinterpret(float(f32(squared)), int)


@kernel
def nearest(shape: Shape, table: Table, site: Site, given: F32x4, k: int, limit: f32, skip_row: int) -> int:
    """Open what is nearest, be it a node or a shape, until `k` shapes and all that tie with the last have come."""
    if not (k > 0 and limit >= 0 and every(is_finite(given))):
        return 0
    outlines, centre, queue = outlines_of(table), _wrapped(shape, table, given), site.planner
    farthest, keys, count, queue.waiting = _key(float(limit * limit)), stack(int, FAN), 0, 0
    insert(queue, 0, outlines.tree.levels << 32)
    while queue.waiting and heap_of(queue)[0].key <= farthest:
        key, item = pop(queue)
        if item & _MEASURED:
            count = _note(table, site, count, item ^ _MEASURED, key, skip_row)
            farthest = key if count >= k else farthest
        elif item >> 32:
            gap_x, gap_y = _gaps(shape, table, node_of(outlines.tree, outlines.nodes, item), centre)
            squared = (gap_x * gap_x + gap_y * gap_y) * (1 - 2.0**-40)
            store(keys, _key(squared))
            for child in set_bits(bits(f32(squared) <= limit * limit)):
                insert(queue, keys[child], child_of(item, child))
        else:
            entry = outlines.entries[item]
            found = _approach(shape, table, outline_at(outlines, entry.value), centre, limit, 0.0)
            if _is_within(found, limit):
                insert(queue, _key(found.squared), entry.key | _MEASURED)
    return keep_first(table, site, room_for_pairs(site, count), count, k)


# One shape


@inline
def _outline_of(table: Table, row: int) -> Outline:
    outlines = outlines_of(table)
    return outline_at(outlines, lookup(outlines.by_code, column(table, outlines.column, int)[row]))


@inline
def packed(x: Any, y: Any) -> int:
    """Two float32 in one word."""
    return int(reinterpret(f32(x), i32)) & 0xFFFFFFFF | int(reinterpret(f32(y), i32)) << 32


@kernel
def squared_distance(shape: Shape, table: Table, row: int, centre: F32x4) -> f32:
    return f32(_approach(shape, table, _outline_of(table, row), _wrapped(shape, table, centre), f32(INF), 0.0).squared)


@inline
def _beside(value: float, way: int) -> f32:
    """The nearest float32; or with a `way` of 1 or 2, one just above or below."""
    return f32(value + (abs(value) * 2.0**-23 + 1e-37) * ((way & 1) - (way >> 1)))


@kernel
def closest_point(shape: Shape, table: Table, row: int, given: F32x4) -> int:
    """It is rounded into a polygon, so that `containing` finds that."""
    if not every(is_finite(given)):
        return packed(math.nan, math.nan)
    outline = _outline_of(table, row)
    found = _approach(shape, table, outline, _wrapped(shape, table, given), f32(INF), 0.0)
    for attempt in range(9 if outline.is_area and found.squared > 0 else 0):
        x, y = _beside(found.x, attempt % 3), _beside(found.y, attempt // 3)
        if edges.holds(outline, x, y):
            return packed(x, y)
    return packed(found.x, found.y)


@inline
def _piece_at(outline: Outline, share: float) -> Piece:
    pieces = part_of(outline, outline.pieces, Piece)
    low, high = 0, outline.piece_count - 1
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if pieces[middle].until <= share else (low, middle)
    return pieces[low]


@inline
def _in_piece(piece: Piece, u: float, v: float) -> tuple[f32, f32]:
    x, y = [at[0] + u * (at[1] - at[0]) + v * (at[2] - at[0]) for at in (piece.x, piece.y)]
    return f32(x), f32(y)


@kernel
def point_in(table: Table, row: int, state: int) -> int:
    """Draw from its pieces, or else its box, until a point is inside as float32 has it."""
    outline = _outline_of(table, row)
    for attempt in range(_MOST_DRAWS):
        u, v, share = [uniform(within_draw(state, 3 * attempt + part)) for part in (0, 1, 2)]
        if not outline.is_area:
            return packed(*_in_piece(_piece_at(outline, share), u, 0.0))
        x, y = [f32(outline.lo[a] + (u, v)[a] * (float(outline.hi[a]) - outline.lo[a])) for a in (0, 1)]
        if outline.piece_count:
            x, y = _in_piece(_piece_at(outline, share), select(u + v > 1, 1 - u, u), select(u + v > 1, 1 - v, v))
        if edges.holds(outline, x, y):
            return packed(x, y)
    return packed(part_of(outline, outline.xs, float)[0], part_of(outline, outline.ys, float)[0])

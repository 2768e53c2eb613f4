"""The tests of one outline, in float64. Each opens only the nodes whose boxes or chords leave it in doubt."""

import math
from typing import Any

from tickfence.kernel import F32x4, F64x4, Struct, Vec, f32, inline, kernel, struct, u8
from tickfence.kernel.ops import bits, lanes_of, least, load, lowest_bit, popcount, select, sqrt, stack
from tickfence.shm_layout.basics import INF
from tickfence.shm_layout.spatial.outlines import (
    FAN,
    LEAF,
    Boxes,
    Branch,
    Outline,
    branches_of,
    leaves_nearest_first,
    leaves_passing,
    part_of,
)

_NOISE = 2.0**-51  # of a cross product, relative to its terms. A point that near to an edge is on it
_NEARLY = 1 - 2.0**-40  # keeps a rounded lower bound below what it bounds


@struct
class Nearest(Struct):
    squared: float
    x: float
    y: float


@inline
def corners_of(boxes: Boxes) -> Any:
    return [load(side, FAN) for side in (boxes.lo_x, boxes.lo_y, boxes.hi_x, boxes.hi_y)]


@inline
def _ends(outline: Outline, leaf: int) -> Any:
    """The x and the y of each edge's start, and of its end."""
    xs, ys = [part_of(outline, offset, float) + LEAF * leaf for offset in (outline.xs, outline.ys)]
    return load(xs, LEAF), load(ys, LEAF), load(xs + 1, LEAF), load(ys + 1, LEAF)


@inline
def _from(ends: Any, x: Any, y: Any) -> Any:
    return ends[0] - float(x), ends[1] - float(y), ends[2] - float(x), ends[3] - float(y)


@inline
def _edges(outline: Outline, leaf: int) -> int:
    return part_of(outline, outline.edges, u8)[leaf]


@inline
def _cross(ax: Vec, ay: Vec, bx: Vec, by: Vec) -> Vec:
    """Twice the signed area between the origin and an edge. An edge that runs the other way gives just its negative."""
    left, right = ax * by, ay * bx
    return select(abs(left - right) <= _NOISE * (abs(left) + abs(right)), 0.0, left - right)


@inline
def _is_on(ax: Vec, ay: Vec, bx: Vec, by: Vec) -> Vec:
    return (_cross(ax, ay, bx, by) == 0) & (ax * bx <= 0) & (ay * by <= 0)


# Points


@inline
def overlapping(probe: Any, boxes: Boxes) -> int:
    (left, bottom, right, top), (lo_x, lo_y, hi_x, hi_y) = probe, corners_of(boxes)
    return bits((lo_x <= right) & (hi_x >= left) & (lo_y <= top) & (hi_y >= bottom))


@inline
def _count_beyond(probe: Any, branch: Branch) -> int:
    """Count the crossings of a ray to the right with the runs that lie wholly there."""
    x, y, crossings = probe
    odd = [(load(branch.y + end, FAN) > float(y)) ^ (load(branch.ring_y + end, FAN) > float(y)) for end in (0, 1)]
    crossings[0] += popcount(bits((odd[0] ^ odd[1]) & (load(branch.boxes.lo_x, FAN) > x)))
    return overlapping((x, y, x, y), branch.boxes)


@kernel
def holds(outline: Outline, x: f32, y: f32) -> bool:
    """Whether a point is inside, or on an edge. So is one that would be on an edge that float32 had rounded."""
    crossings = stack(int, 1)
    crossings[0] = 0
    for leaf in leaves_passing(outline.tree, branches_of(outline), _count_beyond, (x, y, crossings)):
        ends = _ends(outline, leaf)
        ax, ay, bx, by = _from(ends, x, y)
        is_on = _is_on(ax, ay, bx, by)
        if not outline.is_single:
            is_on |= _is_on(*_from([float(f32(part)) for part in ends], x, y))
        if bits(is_on) & _edges(outline, leaf):
            return True
        is_crossed = ((ay > 0) ^ (by > 0)) & ((ax * by > ay * bx) ^ (ay > 0))
        crossings[0] += popcount(bits(is_crossed) & _edges(outline, leaf))
    return crossings[0] & outline.is_area != 0


@inline
def closest_on(ax: Vec, ay: Vec, bx: Vec, by: Vec) -> tuple[Vec, Vec]:
    """The point of each segment that is nearest to the origin."""
    along_x, along_y = bx - ax, by - ay
    share = max(-(ax * along_x + ay * along_y) / (along_x * along_x + along_y * along_y), 0.0)
    return select(share < 1, ax + share * along_x, bx), select(share < 1, ay + share * along_y, by)


@inline
def _squared_bounds(probe: Any, branch: Branch) -> Vec:
    """The node's own points are vertices, so the nearest of them lowers the limit at once."""
    x, y, limit = probe
    lo_x, lo_y, hi_x, hi_y = _from([float(side) for side in corners_of(branch.boxes)], x, y)
    gap_x, gap_y = max(0.0, max(lo_x, -hi_x)), max(0.0, max(lo_y, -hi_y))
    chords = load(branch.x, FAN), load(branch.y, FAN), load(branch.x + 1, FAN), load(branch.y + 1, FAN)
    ends = _from(chords, x, y)
    near_x, near_y = closest_on(*ends)
    limit[0] = min(least(ends[0] * ends[0] + ends[1] * ends[1]) / _NEARLY, limit[0])
    gap = max(sqrt(near_x * near_x + near_y * near_y) * _NEARLY - float(load(branch.width, FAN)), 0.0)
    return max(gap * gap, (gap_x * gap_x + gap_y * gap_y) * _NEARLY)


@kernel
def approach(outline: Outline, x: f32, y: f32, enough: float, nearest: Nearest) -> None:
    """Lower `nearest` to the outline's nearest point, or to any whose squared distance is within `enough`."""
    if outline.lo[0] <= x <= outline.hi[0] and outline.lo[1] <= y <= outline.hi[1] and holds(outline, x, y):
        nearest.squared, nearest.x, nearest.y = 0.0, float(x), float(y)
        return
    limit = stack(float, 1)
    limit[0] = nearest.squared
    for leaf in leaves_nearest_first(outline.tree, branches_of(outline), _squared_bounds, (x, y, limit), limit):
        near_x, near_y = closest_on(*_from(_ends(outline, leaf), x, y))
        squared = select(lanes_of(_edges(outline, leaf), LEAF), near_x * near_x + near_y * near_y, INF)
        if least(squared) < nearest.squared:
            lane, limit[0] = lowest_bit(bits(squared == least(squared))), min(least(squared), limit[0])
            nearest.squared, nearest.x, nearest.y = least(squared), near_x[lane] + float(x), near_y[lane] + float(y)
            if nearest.squared <= enough:
                return


# Boxes and planes


@inline
def _overlapping_runs(probe: Any, branch: Branch) -> int:
    return overlapping(probe, branch.boxes)


@kernel
def touches_box(outline: Outline, given_lo: F32x4, given_hi: F32x4) -> bool:
    """An edge meets the box unless an axis or its own line parts them. If none does, the box is all in or all out."""
    lo, hi = max(given_lo, outline.lo), min(given_hi, outline.hi)
    if lo[0] > hi[0] or lo[1] > hi[1]:
        return False
    for leaf in leaves_passing(outline.tree, branches_of(outline), _overlapping_runs, (lo[0], lo[1], hi[0], hi[1])):
        ends = _ends(outline, leaf)
        low, high = _from(ends, lo[0], lo[1]), _from(ends, hi[0], hi[1])
        spans = [(max(low[axis], low[axis + 2]) >= 0) & (min(high[axis], high[axis + 2]) <= 0) for axis in (0, 1)]
        sides = [_cross(*corner) for corner in (low, high, _from(ends, lo[0], hi[1]), _from(ends, hi[0], lo[1]))]
        if bits(all(spans) & (min(sides) <= 0) & (max(sides) >= 0)) & _edges(outline, leaf):
            return True
    return holds(outline, lo[0], lo[1])


@inline
def _is_inside(plane: F64x4, x: Vec, y: Vec) -> Vec:
    return float(x) * plane[0] + float(y) * plane[1] + plane[3] >= 0


@inline
def reaching_inside(plane: F64x4, boxes: Boxes) -> int:
    lo_x, lo_y, hi_x, hi_y = corners_of(boxes)
    return bits(_is_inside(plane, select(plane[0] > 0, hi_x, lo_x), select(plane[1] > 0, hi_y, lo_y)))


@inline
def _runs_inside(probe: Any, branch: Branch) -> int:
    plane, is_found = probe
    is_found[0] |= bits(_is_inside(plane, load(branch.x, FAN), load(branch.y, FAN)))
    return 0 if is_found[0] else reaching_inside(plane, branch.boxes)


@kernel
def reaches_inside(outline: Outline, plane: F64x4) -> bool:
    """Whether any vertex is inside a plane. A node's own points are vertices, and most often decide."""
    is_found = stack(int, 1)
    is_found[0] = 0
    for leaf in leaves_passing(outline.tree, branches_of(outline), _runs_inside, (plane, is_found)):
        ax, ay, bx, by = _ends(outline, leaf)
        if is_found[0] or bits(_is_inside(plane, ax, ay) | _is_inside(plane, bx, by)):
            return True
    return is_found[0] != 0


# Rays


@inline
def entering(probe: Any, boxes: Boxes) -> Vec:
    """A lower bound of when a ray is in each box, in lengths of its direction; NaN if it never is."""
    origin, direction = probe
    sides = _from([float(side) for side in corners_of(boxes)], origin[0], origin[1])
    times = [[sides[axis + 2 * side] / direction[axis] for side in (0, 1)] for axis in (0, 1)]
    enters = [max(select(direction[axis] < 0, times[axis][1], times[axis][0]), 0.0) for axis in (0, 1)]
    leaves = [min(select(direction[axis] < 0, times[axis][0], times[axis][1]), INF) for axis in (0, 1)]
    enter = max(enters) * _NEARLY
    return select((enter <= min(leaves)) & (sides[0] == sides[0]), enter, math.nan)


@inline
def _entering_runs(probe: Any, branch: Branch) -> Vec:
    return entering(probe, branch.boxes)


@kernel
def first_edge(outline: Outline, origin: F64x4, direction: F64x4, most: float) -> float:
    """When a ray first meets an edge, if by `most`; else infinity. Both edges at a vertex see it on one side."""
    dx, dy, first = direction[0], direction[1], INF
    limit = stack(float, 1)
    limit[0] = most
    for leaf in leaves_nearest_first(outline.tree, branches_of(outline), _entering_runs, (origin, direction), limit):
        ax, ay, bx, by = _from(_ends(outline, leaf), origin[0], origin[1])
        side_a, side_b = dx * ay - dy * ax, dx * by - dy * bx
        at_a, at_b = (ax * dx + ay * dy) / (dx * dx + dy * dy), (bx * dx + by * dy) / (dx * dx + dy * dy)
        along = select(max(at_a, at_b) >= 0, max(min(at_a, at_b), 0.0), INF)
        across = select(side_b == 0, at_b, _cross(ax, ay, bx, by) / (side_b - side_a))
        times = select(side_a == 0, select(side_b == 0, along, at_a), across)
        is_met = (min(side_a, side_b) <= 0) & (max(side_a, side_b) >= 0) & (times >= 0) & (times <= limit[0])
        first = min(first, least(select(is_met & lanes_of(_edges(outline, leaf), LEAF), times, INF)))
        limit[0] = min(first, most)
    return first + 0.0

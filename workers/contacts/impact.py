"""When, where and on which face two boxes in linear motion first touch, in float64 on the stored values.

On one axis they overlap during an interval of time, or on a torus during one interval per lap. The
first contact is the earliest time that lies in an interval of every axis.
"""

from tickfence.kernel import F64x4, f32, inline, kernel
from tickfence.kernel.ops import bits, ceil, floor, iota, least, lowest_bit, pack, rint, select
from tickfence.shm_layout.basics import INF
from tickfence.shm_layout.contacts.heap import Touch
from tickfence.shm_layout.spatial.cells import Shape, wrap_point
from tickfence.shm_layout.storage.clusters import half_at, move_ends, pos_at
from tickfence.shm_layout.structs import NONE, Table

MOST_LAPS = 1 << 16
MISSED, TOUCHED, RUNAWAY = range(3)


@inline
def _motion(shape: Shape, table: Table, row: int) -> tuple[F64x4, F64x4, F64x4]:
    """A body's start, its displacement before wrapping, and the half that it starts with."""
    start = float(pos_at(table, row))
    end = pack([move_ends(table, axis)[row] for axis in shape.axes], float)
    return start, end - start, float(half_at(table, row))


@inline
def _short_way(shape: Shape, gap: F64x4, period: F64x4) -> F64x4:
    return select(period == 0, gap, gap - period * rint(gap / period)) if shape.wraps else gap


@inline
def _next_overlap(wraps: bool, gap: float, speed: float, reach: float, period: float, time: float) -> float:
    """The first moment from `time` on at which `gap + speed * moment`, or an image of it, is within `reach` of 0."""
    if speed == 0:
        return time if abs(gap) <= reach else INF
    ahead, pace = select(speed > 0, -gap, gap), abs(speed)
    if wraps:
        lap = ceil((pace * time - ahead - reach) / period) - 1
        for _ in range(2):  # the estimate may be a lap off
            lap += (ahead + lap * period + reach) / pace < time
        return max((ahead + lap * period - reach) / pace, time)
    return max((ahead - reach) / pace, time) if (ahead + reach) / pace >= time else INF


@kernel
def first_touch(shape: Shape, low: Table, low_row: int, high: Table, high_row: int, touch: Touch) -> int:
    """Fill in the time, point and normal of a pair, if it touches."""
    start, move, half = _motion(shape, low, low_row)
    their_start, their_move, their_half = _motion(shape, high, high_row)
    geometry = low.geometry
    period = select(geometry.period == 0, 0.0, float(geometry.hi) - float(geometry.lo))
    gap, speed, reach = _short_way(shape, their_start - start, period), their_move - move, half + their_half
    time, face, before, laps = 0.0, NONE, -1.0, 0
    while time > before:
        before = time
        for axis in shape.axes:
            moment = _next_overlap(shape.wrap[axis], gap[axis], speed[axis], reach[axis], period[axis], time)
            if moment > 1:
                return MISSED
            face, time = select(moment > time, axis, face), moment
        laps += 1
        if laps > MOST_LAPS:
            return RUNAWAY
    if face == NONE:
        depth = select(iota(4) < len(shape.axes), reach - abs(gap), INF)
        face = lowest_bit(bits(depth == least(depth)))
    is_above = gap[face] >= 0 if time == 0 else speed[face] < 0
    apart = _short_way(shape, gap + speed * time, period)
    middle = start + move * time + (max(-half, apart - their_half) + min(half, apart + their_half)) * 0.5
    outside = select(period == 0, 0.0, period * floor((middle - float(geometry.lo)) / period))
    point = wrap_point(geometry, f32(middle - outside))
    touch.time = time
    for axis in (0, 1, 2):
        touch.point[axis], touch.normal[axis] = point[axis], select(face == axis, select(is_above, 1.0, -1.0), 0.0)
    return TOUCHED

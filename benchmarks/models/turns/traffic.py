"""`examples/traffic.py` on a clock, by the same rules: in one second a road lets in one car, and lets out one."""

import math

from tickfence import Archetype, Array, Context, i32, system, u8

GOALS, PATIENCE = 20, 120


class Road(Archetype):
    least_time: i32
    capacity: i32
    entered: i32
    left: i32
    entered_at: i32 = -1
    left_at: i32 = -1
    next_road: Array[i32] = Array.zeros(GOALS)


class Car(Archetype):
    goal: u8
    road: i32
    next_road: i32
    ticket: i32
    ready: i32  # the first second in which it could have gone on
    due: float = math.inf
    start: i32
    trip_time: i32


def left_before(road: Road, now: int) -> int:
    return road.left - (road.left_at == now)


def leave(me: Car, ctx: Context, now: int) -> None:
    for road in ctx.get(Road, me.road):
        road.left, road.left_at = road.left + 1, now


@system(when="due")
def drive(me: Car, ctx: Context) -> None:
    now = int(ctx.time)
    for road in ctx.get(Road, me.road):
        if left_before(road, now) < me.ticket:
            me.due = now + max(me.ticket - road.left, 1)  # no sooner can those ahead be gone
            return
    for road in ctx.get(Road, me.next_road):
        is_full = road.entered - left_before(road, now) >= road.capacity and now - me.ready < PATIENCE
        if is_full or road.entered_at == now:
            me.due = now + 1
            return
        leave(me, ctx, now)
        me.road, me.next_road, me.ticket = road.id, road.next_road[me.goal], road.entered
        road.entered, road.entered_at = road.entered + 1, now
        me.due = me.ready = now + road.least_time
        return
    leave(me, ctx, now)
    me.road, me.trip_time = 0, now - me.start

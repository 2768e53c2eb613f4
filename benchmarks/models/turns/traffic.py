"""The traffic with a table, on a clock, by the same rules: in one second a road lets in one car, and lets out one.

Only the first car of a road has a time. As it leaves, it gives one to the car behind.
"""

import math

from tickfence import Archetype, Array, Context, i32, system, u8

GOALS, PATIENCE = 20, 120


class Road(Archetype):
    least_time: i32
    capacity: i32
    cars: i32
    last_car: i32
    entered_at: i32 = -1
    left_at: i32 = -1
    next_road: Array[i32] = Array.zeros(GOALS)


class Car(Archetype):
    goal: u8
    road: i32
    next_road: i32
    behind: i32
    ready: i32  # the first second in which it could go on
    due: float = math.inf
    start: i32
    trip_time: i32


def leave(me: Car, ctx: Context, now: int) -> None:
    for road in ctx.get(Road, me.road):
        road.cars, road.left_at = road.cars - 1, now
        if road.cars:
            for car in ctx.get(Car, me.behind):
                car.due = max(car.ready, now + 1)


@system(when="due")
def drive(me: Car, ctx: Context) -> None:
    now = int(ctx.time)
    for road in ctx.get(Road, me.next_road):
        is_full = road.cars + (road.left_at == now) >= road.capacity and now - me.ready < PATIENCE
        if is_full or road.entered_at == now:
            me.due = now + 1
            return
        leave(me, ctx, now)
        me.road, me.next_road, me.ready = road.id, road.next_road[me.goal], now + road.least_time
        if road.cars:
            for car in ctx.get(Car, road.last_car):
                car.behind = me.id
        else:
            me.due = me.ready
        road.cars, road.last_car, road.entered_at = road.cars + 1, me.id, now
        return
    leave(me, ctx, now)
    me.road, me.trip_time = 0, now - me.start

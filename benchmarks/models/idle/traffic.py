"""The traffic of `examples/traffic.py`, with a table of next roads in place of its routes."""

import numpy as np

from tickfence import Archetype, Array, Context, Params, Totals, World, every, i32, system, u8

GOALS, NEVER = 20, 2**31 - 1


class Settings(Params):
    cars: int = 20_000
    side: int = 30  # in junctions, each of which has four roads out
    rush: int = 3_600  # the ticks over which the cars set out
    patience: int = 120  # a car that is this late squeezes into a full road, so that no gridlock lasts


class Road(Archetype):
    least_time: i32
    capacity: i32
    entered: i32  # how many cars have come in,
    left: i32  # and how many of them have gone out
    next_road: Array[i32] = Array.zeros(GOALS)  # its id for each goal, or 0 if this road ends there


class Car(Archetype):
    goal: u8
    road: i32  # 0 while it is parked
    next_road: i32
    ticket: i32  # how many cars entered its road before it
    due: i32  # the first tick in which it may go on
    start: i32
    trip_time: i32


class Census(Totals):
    arrived: int
    queuing: int
    mean_trip_time: float


def setup(world: World, p: Settings) -> None:
    rng, junctions = world.rng, np.arange(p.side**2).reshape(p.side, p.side)
    ends = np.stack([np.roll(junctions, step, axis).ravel() for axis in (0, 1) for step in (1, -1)], axis=1)
    times, goals = rng.integers(6, 30, ends.shape), rng.integers(p.side**2, size=GOALS)
    to_go = np.where(junctions.reshape(-1, 1) == goals, 0, np.inf)  # from each junction to each goal, by Bellman-Ford
    while ((by_road := times[..., None] + to_go[ends]).min(axis=1) < to_go).any():
        to_go = np.minimum(to_go, by_road.min(axis=1))
    roads = world.spawn(Road, least_time=times.ravel(), capacity=times.ravel() // 3)
    best = np.take_along_axis(roads.reshape(ends.shape), by_road.argmin(axis=1), axis=1)
    world.write(Road, roads, next_road=np.where(to_go == 0, 0, best)[ends.ravel()])
    start = rng.integers(p.rush, size=p.cars)
    world.spawn(Car, goal=rng.integers(GOALS, size=p.cars), next_road=rng.choice(roads, p.cars), due=start, start=start)


def leave(me: Car, ctx: Context) -> None:
    for road in ctx.get(Road, me.road):
        ctx.add(road, "left", 1)


@system
def approach(me: Car, ctx: Context, p: Settings) -> None:
    if ctx.tick < me.due:
        return
    if any(road.left < me.ticket for road in ctx.get(Road, me.road)):
        return  # another car is ahead
    if me.next_road == 0:
        leave(me, ctx)
        me.road, me.due, me.trip_time = 0, NEVER, ctx.tick - me.start
    for road in ctx.get(Road, me.next_road):
        if road.entered - road.left < road.capacity or ctx.tick - me.due >= p.patience:
            ctx.claim(road)


@system
def turn(me: Car, ctx: Context) -> None:
    for road in ctx.won(Road):
        leave(me, ctx)
        ctx.add(road, "entered", 1)
        me.road, me.next_road = road.id, road.next_road[me.goal]
        me.ticket, me.due = road.entered, ctx.tick + road.least_time


@every(120)
def take_census(world: World, p: Settings, census: Census) -> None:
    cars = world.read(Car, fields=["due", "trip_time"])
    census.arrived = int((cars["due"] == NEVER).sum())
    census.queuing = int((cars["due"] < world.tick).sum())
    census.mean_trip_time = cars["trip_time"].sum() / max(census.arrived, 1)
    if census.arrived == p.cars:
        world.stop()

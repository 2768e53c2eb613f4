"""A morning's traffic, in which each road is a queue with a capacity and a least time. A tick is a second.

The junctions are a square grid on a torus, and every car takes the route that is quickest in an empty town. Most cars
are parked or between junctions, and do nothing. For a city, set cars=100000, side=87 and rush=14400.
"""

import numpy as np

from tickfence import Archetype, Context, Grid, Link, Params, Totals, Vec2, World, every, i32, system

GOALS, NEVER = 20, 2**31 - 1


class Settings(Params):
    cars: int = 20_000
    side: int = 30  # in junctions, each of which has four roads out
    rush: int = 3_600  # the ticks over which the cars set out
    patience: int = 120  # a car that is this late squeezes into a full road, so that no gridlock lasts


class Junction(Archetype, static=True):
    pos: Vec2


class Road(Link[Junction, Junction]):
    entered: i32  # how many cars have come in,
    left: i32  # and how many of them have gone out
    least_time: i32
    capacity: i32


class Car(Archetype):
    goal: i32  # a junction
    road: i32  # 0 while it is parked
    next_road: i32  # 0 if this one ends at its goal
    ticket: i32  # how many cars entered its road before it
    due: i32  # the first tick in which it may go on
    start: i32
    trip_time: i32


class Census(Totals):
    arrived: int
    queuing: int
    mean_trip_time: float


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.side, p.side), wrap=True)


def setup(world: World, p: Settings) -> None:
    places = np.indices((p.side, p.side)).reshape(2, -1).T + 0.5
    rng, junctions = world.rng, world.spawn(Junction, pos=places).reshape(p.side, p.side)
    ends = np.stack([np.roll(junctions, step, axis).ravel() for axis in (0, 1) for step in (1, -1)], axis=1)
    times, goals = rng.integers(6, 30, ends.size), rng.choice(junctions.ravel(), GOALS)
    roads = world.spawn(Road, source=junctions.repeat(4), target=ends.ravel(), least_time=times, capacity=times // 3)
    start = rng.integers(p.rush, size=p.cars)
    world.spawn(Car, goal=rng.choice(goals, p.cars), next_road=rng.choice(roads, p.cars), due=start, start=start)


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
        me.road = road.id
        me.next_road = next((way.id for way in ctx.route(Road, road.target, me.goal, cost="least_time")), 0)
        me.ticket, me.due = road.entered, ctx.tick + road.least_time


@every(120)
def take_census(world: World, p: Settings, census: Census) -> None:
    cars = world.read(Car, fields=["due", "trip_time"])
    census.arrived = int((cars["due"] == NEVER).sum())
    census.queuing = int((cars["due"] < world.tick).sum())
    census.mean_trip_time = cars["trip_time"].sum() / max(census.arrived, 1)
    if census.arrived == p.cars:
        world.stop()

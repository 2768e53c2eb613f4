"""Spatial SIR: people wander on a torus, catch a disease from those nearby, and recover for good."""

from enum import IntEnum

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, every, system


class State(IntEnum):
    SUSCEPTIBLE = 0
    INFECTED = 1
    RECOVERED = 2


class Settings(Params):
    count: int = 100_000
    first_cases: int = 20
    size: float = 316.0
    stride: float = 1.0  # the longest step along an axis
    reach: float = 1.0
    transmission: float = 0.08  # per tick, from each infected person in reach
    recovery: float = 0.1  # per tick


class Person(Archetype):
    pos: Vec2
    state: State


class Census(Totals):
    susceptible: int
    infected: int
    recovered: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    ids = world.spawn(Person, pos=world.rng.uniform(0, p.size, (p.count, 2)))
    world.write(Person, ids[: p.first_cases], state=State.INFECTED)


@system
def sicken_or_recover(me: Person, ctx: Context, p: Settings) -> None:
    if me.state == State.SUSCEPTIBLE:
        escape = 1.0
        for other in ctx.neighbors(Person, p.reach):
            if other.state == State.INFECTED:
                escape *= 1 - p.transmission
        if ctx.random() >= escape:
            me.state = State.INFECTED
    elif me.state == State.INFECTED and ctx.random() < p.recovery:
        me.state = State.RECOVERED


@system
def wander(me: Person, ctx: Context, p: Settings) -> None:
    me.pos += Vec2(2 * ctx.random() - 1, 2 * ctx.random() - 1) * p.stride


@system
def tally(me: Person, census: Census) -> None:
    census.susceptible += me.state == State.SUSCEPTIBLE
    census.infected += me.state == State.INFECTED
    census.recovered += me.state == State.RECOVERED


@every(1)
def stop_when_over(world: World, census: Census) -> None:
    if census.infected == 0:
        world.stop()

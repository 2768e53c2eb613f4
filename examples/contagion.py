"""An epidemic that spreads through households, schools and each day's chance meetings."""

import math
from enum import IntEnum

import numpy as np

from tickfence import Archetype, Context, Link, Params, Totals, World, i32, system


class State(IntEnum):
    SUSCEPTIBLE = 0
    ILL = 1
    RECOVERED = 2


class Settings(Params):
    people: int = 100_000
    friends: int = 6  # of each person, on average
    home: float = 0.06  # the daily hazard from each ill person at home,
    school: float = 0.0015  # at school,
    friend: float = 0.02  # among one's friends,
    stranger: float = 0.02  # and among two people met by chance
    days_ill: int = 7
    first_ill: int = 20


class Person(Archetype):
    state: State
    days: i32


class Venue(Archetype):
    is_school: bool
    hazard: float


class Attends(Link[Person, Venue]):
    pass


class Knows(Link[Person, Person], directed=False):
    pass


class Census(Totals):
    ill: int
    recovered: int


def setup(world: World, p: Settings) -> None:
    rng, count = world.rng, p.people
    people = world.spawn(Person, count, state=np.where(np.arange(count) < p.first_ill, State.ILL, State.SUSCEPTIBLE))
    homes, schools = world.spawn(Venue, count // 3 + 1), world.spawn(Venue, count // 500 + 1, is_school=True)
    pupils = people[rng.random(count) < 0.2]
    world.spawn(Attends, source=people, target=rng.choice(homes, count))
    world.spawn(Attends, source=pupils, target=rng.choice(schools, len(pupils)))
    one, other = rng.choice(people, (2, count * p.friends // 2))
    world.spawn(Knows, source=one, target=other)


@system
def gather(me: Venue, ctx: Context, p: Settings) -> None:
    ill = sum(visit.source.state == State.ILL for visit in ctx.links_to(Attends))
    me.hazard = ill * (p.school if me.is_school else p.home)


@system
def catch(me: Person, ctx: Context, p: Settings, census: Census) -> None:
    if me.state == State.SUSCEPTIBLE:
        hazard = sum(visit.target.hazard for visit in ctx.links(Attends))
        hazard += p.friend * sum(tie.target.state == State.ILL for tie in ctx.links(Knows))
        hazard += p.stranger * sum(other.state == State.ILL for other in ctx.sample(Person, 2))
        if ctx.random() < 1 - math.exp(-hazard):
            me.state = State.ILL
    elif me.state == State.ILL:
        me.days += 1
        if me.days == p.days_ill:
            me.state = State.RECOVERED
    census.ill += me.state == State.ILL
    census.recovered += me.state == State.RECOVERED

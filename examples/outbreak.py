"""An outbreak in homes, classes, workplaces and chance meetings, which testing, tracing and quarantine hold back.

A tick is a day. Each case draws the dates of its stages when it is infected, and most people are well and do nothing.
The numbers are only illustrative. For a city, set people=1000000 and first_cases=2000.
"""

from enum import IntEnum

import numpy as np

from tickfence import Archetype, Context, Event, Link, Params, Totals, World, every, f32, i32, system

NEVER = 2**31 - 1


class Settings(Params):
    people: int = 100_000
    first_cases: int = 200
    home: float = 0.05  # the daily chance of infecting each person at home,
    school: float = 0.006  # in one's class,
    work: float = 0.008  # at work,
    stranger: float = 0.005  # and among those met by chance
    strangers: int = 20
    latent_days: float = 4.0
    infectious_days: float = 8.0
    testing: float = 0.4  # the share of cases that are found, on their third infectious day
    tracing: float = 0.5  # the chance of reaching each person who shares a venue with a case that is found
    quarantine_days: int = 14


class Fate(IntEnum):
    SPARED = 0
    CAUGHT = 1


class Person(Archetype):
    fate: Fate
    infectious_on: i32 = NEVER
    tested_on: i32 = NEVER
    recovers_on: i32 = NEVER
    released_on: i32  # until then, the person stays at home
    exposures: i32


class Venue(Archetype):
    is_home: bool
    chance: f32


class Attends(Link[Person, Venue]):
    pass


class Notice(Event):
    pass


class Census(Totals):
    infected: int
    recovered: int
    at_home: int


def setup(world: World, p: Settings) -> None:
    rng = world.rng
    people = world.spawn(Person, exposures=np.arange(p.people) < p.first_cases)
    role = rng.choice(["pupil", "worker", "neither"], p.people, p=[0.2, 0.5, 0.3])
    groups = (people, 3, p.home), (people[role == "pupil"], 25, p.school), (people[role == "worker"], 12, p.work)
    for members, size, chance in groups:
        venues = world.spawn(Venue, len(members) // size + 1, is_home=members is people, chance=chance)
        world.spawn(Attends, source=members, target=rng.choice(venues, len(members)))


def is_out(person: Person, ctx: Context) -> bool:
    return ctx.tick >= person.released_on


def days(ctx: Context, mean: float) -> int:
    return max(1, round(ctx.gamma(4, mean / 4)))


@system
def spread(me: Person, ctx: Context, p: Settings) -> None:
    if not me.infectious_on <= ctx.tick < me.recovers_on:
        return
    for visit in ctx.links(Attends):
        venue = visit.target
        if venue.is_home or is_out(me, ctx):
            for mate in ctx.links_to(Attends, venue):
                if ctx.random() < venue.chance and (venue.is_home or is_out(mate.source, ctx)):
                    ctx.add(mate.source, "exposures", 1)
    if is_out(me, ctx):
        for other in ctx.sample(Person, p.strangers):
            if ctx.random() < p.stranger and is_out(other, ctx):
                ctx.add(other, "exposures", 1)


@system
def catch(me: Person, ctx: Context, p: Settings) -> None:
    if me.exposures == 0 or me.infectious_on != NEVER:
        return
    me.fate, me.infectious_on = Fate.CAUGHT, ctx.tick + days(ctx, p.latent_days)
    me.recovers_on = me.infectious_on + days(ctx, p.infectious_days)
    if ctx.random() < p.testing:
        me.tested_on = me.infectious_on + 2


@system
def trace(me: Person, ctx: Context, p: Settings) -> None:
    if ctx.tick != me.tested_on:
        return
    me.released_on = max(me.released_on, me.recovers_on)
    for visit in ctx.links(Attends):
        for mate in ctx.links_to(Attends, visit.target):
            if mate.source.id != me.id and ctx.random() < p.tracing:
                ctx.emit(Notice, to=mate.source)


@system
def quarantine(me: Person, ctx: Context, p: Settings) -> None:
    if ctx.events(Notice):
        me.released_on = max(me.released_on, ctx.tick + 1 + p.quarantine_days)


@system
def tally(me: Person, ctx: Context, census: Census) -> None:
    census.infected += ctx.tick < me.recovers_on < NEVER
    census.recovered += me.recovers_on <= ctx.tick
    census.at_home += not is_out(me, ctx)


@every(1)
def stop_when_over(world: World, census: Census) -> None:
    if census.infected == 0:
        world.stop()

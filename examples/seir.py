"""An age-structured SEIR epidemic with a contact matrix, in which schools close on a given day.

Someone of age group i is infected at the rate beta * sum_j C[i, j] * I_j / N_j. The numbers are only illustrative.
"""

import math
from enum import IntEnum

from tickfence import Archetype, Array, Context, Params, Totals, World, every, system, u8


class State(IntEnum):
    SUSCEPTIBLE = 0
    EXPOSED = 1
    INFECTIOUS = 2
    RECOVERED = 3


class Settings(Params):
    count: int = 1_000_000
    first_cases: int = 100
    shares: Array[float] = Array([0.2, 0.6, 0.2])  # children, adults and the old
    # The people of each group that one of each group meets in a day, before and after the schools close.
    contacts: Array[float] = Array([[9.0, 4.5, 0.5], [1.5, 8.0, 1.0], [0.5, 3.0, 2.5]])
    contacts_when_closed: Array[float] = Array([[2.0, 4.5, 0.5], [1.5, 6.0, 1.0], [0.5, 3.0, 2.5]])
    closing_day: int = 35
    beta: float = 0.04  # per contact
    latent_days: float = 3.0
    infectious_days: float = 5.0


class Person(Archetype):
    group: u8
    state: State
    until: int  # the day on which an exposed or an infectious person moves on


class Census(Totals):
    people: Array[int] = Array.zeros(3)
    infectious: Array[int] = Array.zeros(3)
    recovered: Array[int] = Array.zeros(3)
    exposed: int


def setup(world: World, p: Settings) -> None:
    ids = world.spawn(Person, group=world.rng.choice(len(p.shares), p.count, p=p.shares))
    world.write(Person, ids[: p.first_cases], state=State.EXPOSED)


def days(ctx: Context, mean: float) -> int:
    return max(1, round(ctx.gamma(4, mean / 4)))


@system
def progress(me: Person, ctx: Context, p: Settings, census: Census) -> None:
    if me.state == State.EXPOSED and ctx.tick >= me.until:
        me.state, me.until = State.INFECTIOUS, ctx.tick + days(ctx, p.infectious_days)
    elif me.state == State.INFECTIOUS and ctx.tick >= me.until:
        me.state = State.RECOVERED
    census.people[me.group] += 1
    census.infectious[me.group] += me.state == State.INFECTIOUS
    census.recovered[me.group] += me.state == State.RECOVERED


@system
def infect(me: Person, ctx: Context, p: Settings, census: Census) -> None:
    if me.state == State.SUSCEPTIBLE:
        met = sum(p.contacts[me.group, j] * census.infectious[j] / max(n, 1) for j, n in enumerate(census.people))
        if ctx.random() < 1 - math.exp(-p.beta * met):
            me.state, me.until = State.EXPOSED, ctx.tick + days(ctx, p.latent_days)
    census.exposed += me.state == State.EXPOSED


@every(1)
def govern(world: World, p: Settings, census: Census) -> None:
    if world.tick == p.closing_day:
        world.set(contacts=p.contacts_when_closed)
    if census.exposed + census.infectious.sum() == 0:
        world.stop()

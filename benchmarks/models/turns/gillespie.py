"""SIR in continuous time on a network. Whoever falls ill draws its recovery, and when it would infect each friend."""

import math

from tickfence import Archetype, Context, Link, system, u8

SUSCEPTIBLE, ILL, RECOVERED = range(3)
TRANSMISSION, RECOVERY = 0.6, 1.0


class Person(Archetype):
    state: u8
    ill_at: float = math.inf
    well_at: float = math.inf


class Knows(Link[Person, Person], directed=False):
    pass


@system(when="ill_at")
def fall_ill(me: Person, ctx: Context) -> None:
    me.state, me.well_at = ILL, ctx.time + ctx.exponential(1 / RECOVERY)
    for link in ctx.links(Knows):
        time = ctx.time + ctx.exponential(1 / TRANSMISSION)
        if time < me.well_at and link.target.state == SUSCEPTIBLE and time < link.target.ill_at:
            link.target.ill_at = time


@system(when="well_at")
def recover(me: Person) -> None:
    me.state = RECOVERED

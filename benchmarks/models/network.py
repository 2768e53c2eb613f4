"""People on a random network: a sum over friends, an epidemic, and rewiring."""

from tickfence import Archetype, Context, Link, Params, Totals, Vec2, f32, system, u8

CHANCE, DAYS_ILL = 0.04, 7


class Churn(Params):
    share: float = 0.05  # of the people, who each replace one link


class Person(Archetype):
    wealth: f32
    around: f32
    days: u8  # 0 while susceptible, and then the day of the illness
    exposures: u8


class Walker(Archetype):
    pos: Vec2
    wealth: f32
    around: f32


class Knows(Link[Person, Person], directed=False):
    pass


class Meets(Link[Walker, Walker], directed=False):
    pass


class Census(Totals):
    ever_ill: int


@system
def add_up(me: Person, ctx: Context) -> None:
    me.around = sum(link.target.wealth for link in ctx.links(Knows))


@system
def add_up_and_walk(me: Walker, ctx: Context) -> None:
    me.around = sum(link.target.wealth for link in ctx.links(Meets))
    me.pos += Vec2(ctx.uniform(-0.5, 0.5), ctx.uniform(-0.5, 0.5))


@system
def rewire(me: Person, ctx: Context, p: Churn) -> None:
    if ctx.random() < p.share:
        for link in ctx.links(Knows).sample(1):
            for other in ctx.sample(Person, 1):
                ctx.destroy(link)
                ctx.link(Knows, me, other)


@system
def spread(me: Person, ctx: Context) -> None:
    if 0 < me.days <= DAYS_ILL:
        for link in ctx.links(Knows):
            if ctx.random() < CHANCE:
                ctx.add(link.target, "exposures", 1)


@system
def progress(me: Person, census: Census) -> None:
    if 0 < me.days <= DAYS_ILL or (me.days == 0 and me.exposures):
        me.days += 1
    me.exposures = 0
    census.ever_ill += me.days > 0

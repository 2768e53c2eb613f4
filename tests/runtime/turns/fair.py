"""A fair, whose turns move, make, link and destroy. Ordinary systems run before and after them."""

import math

from tickfence import Archetype, Context, Event, Grid, Link, Params, Raster, Totals, Vec2, World, system


class Settings(Params):
    guests: int = 400
    size: int = 24
    fails: bool = False


class Lawn(Raster):
    wear: int


class Guest(Archetype):
    pos: Vec2
    coins: int = 3
    crowd: int
    tires_at: float = math.inf


class Owes(Link[Guest, Guest]):
    amount: int = 1


class Left(Event):
    coins: int


class Takings(Totals):
    loans: int
    crowding: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    world.fill(Lawn, shape=(p.size, p.size))
    world.spawn(Guest, pos=world.rng.uniform(0, p.size, (p.guests, 2)), tires_at=world.rng.uniform(0, 20, p.guests))


@system
def stroll(me: Guest, ctx: Context) -> None:
    me.pos += Vec2(ctx.normal(), ctx.normal())


@system(order="random")
def borrow(me: Guest, ctx: Context, p: Settings, takings: Takings) -> None:
    for other in ctx.neighbors(Guest, 1.5).where(lambda other: other.coins > me.coins).sample(1):
        other.coins, me.coins = other.coins - 1, me.coins + 1
        ctx.link(Owes, me, other)
        other.pos = Vec2(ctx.uniform(0, 2 * p.size), ctx.uniform(-p.size, p.size))
        takings.loans += 1
    ctx.at(Lawn, me.pos).wear += 1


@system(when="tires_at")
def go_home(me: Guest, ctx: Context) -> None:
    for debt in ctx.links(Owes):
        debt.target.coins += debt.amount
        debt.target.tires_at = min(debt.target.tires_at, ctx.time + ctx.exponential(4.0))
    ctx.emit(Left).coins = me.coins
    newcomer = ctx.spawn(Guest, me.pos + Vec2(5, 0))
    newcomer.coins, newcomer.tires_at = ctx.randint(0, 9), ctx.time + ctx.exponential(10.0)
    ctx.destroy(me)


@system
def count(me: Guest, ctx: Context, p: Settings, takings: Takings) -> None:
    me.crowd = ctx.neighbors(Guest, 2.0).count()
    takings.crowding += me.crowd
    assert not p.fails

"""Walkers that move: one to a cell, or by jumps to any point, which may follow a look at who is there."""

from tickfence import Archetype, Context, Params, Raster, Vec2, i32, system


class Ground(Raster):
    is_taken: bool


class Walker(Archetype):
    pos: Vec2


@system(order="random")
def step(me: Walker, ctx: Context) -> None:
    for cell in ctx.adjacent(Ground).sample(1):
        if not cell.is_taken:
            ctx.at(Ground, me.pos).is_taken = False
            cell.is_taken, me.pos = True, cell.pos


class Jumps(Params):
    side: float = 1.0
    to_one_place: bool = False


class Jumper(Archetype):
    pos: Vec2
    seen: i32


def somewhere(ctx: Context, p: Jumps) -> Vec2:
    return Vec2(ctx.uniform(2, p.side), ctx.uniform(2, p.side))


def land(me: Jumper, ctx: Context, p: Jumps, place: Vec2) -> None:
    """With `to_one_place`, all are in one spot after every second tick, and scatter again in the next."""
    me.pos = Vec2(0.5, 0.5) if p.to_one_place and ctx.tick % 2 == 0 else place


@system(order="random")
def jump(me: Jumper, ctx: Context, p: Jumps) -> None:
    land(me, ctx, p, somewhere(ctx, p))


@system(order="random")
def look_and_jump(me: Jumper, ctx: Context, p: Jumps) -> None:
    place = somewhere(ctx, p)
    me.seen = ctx.within(Jumper, place, 0.5).count()
    land(me, ctx, p, place)

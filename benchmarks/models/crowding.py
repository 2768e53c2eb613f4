"""Walkers who keep their distance, while their number grows tenfold or they are drawn into one clump."""

from tickfence import Archetype, Context, Grid, Params, Vec2, World, system


class Settings(Params):
    count: int = 1_000_000  # at the end
    size: float = 1000.0
    ticks: int = 500
    grows: bool = True
    radius: float = 1.8
    shrinkage: float = 0.25  # of the clump's width, by the end


class Walker(Archetype):
    pos: Vec2
    vel: Vec2
    founder: bool


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    count = p.count // 10 if p.grows else p.count
    world.spawn(Walker, pos=world.rng.uniform(0, p.size, (count, 2)), founder=True)


@system
def walk(me: Walker, ctx: Context, p: Settings) -> None:
    """In a clump the radius shrinks with the spacing, so that a tick's own work stays the same."""
    step = 1.0 if p.grows else p.shrinkage ** (1 / p.ticks)
    scale, away = step**ctx.tick, Vec2(0, 0)
    for other in ctx.neighbors(Walker, p.radius * scale):
        away -= ctx.offset(me.pos, other.pos)
    me.vel = (me.vel + 0.1 * away + 0.1 * Vec2(ctx.random() - 0.5, ctx.random() - 0.5)).unit()
    middle = Vec2(p.size / 2, p.size / 2)
    me.pos = middle + (me.pos - middle) * step + me.vel * (0.2 * scale)


@system
def breed(me: Walker, ctx: Context, p: Settings) -> None:
    if p.grows and me.founder and ctx.random() < 9 / p.ticks:
        ctx.spawn(Walker, pos=me.pos)

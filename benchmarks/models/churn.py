"""Cruise's churn, done by a system: some entities die in each tick, and each is replaced somewhere else."""

from tickfence import Archetype, Context, Grid, Params, Vec3, World, system


class Settings(Params):
    count: int = 64_000
    size: float = 1_000.0
    step: float = 10.0
    deaths: float = 0.05
    extra_births: float = 0.0


class Mayfly(Archetype):
    pos: Vec3
    mate: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0, 0), hi=(p.size, p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    world.spawn(Mayfly, pos=world.rng.uniform(0, p.size, (p.count, 3)))


@system
def live(me: Mayfly, ctx: Context, p: Settings) -> None:
    """The newborn's mate keeps the index by id and the roster for `sample` in use, which must stay small too."""
    draw, fate = Vec3(ctx.random(), ctx.random(), ctx.random()), ctx.random()
    me.pos += (draw - 0.5) * (2 * p.step)
    if fate < p.deaths:
        ctx.destroy(me)
    if fate < p.deaths + p.extra_births:
        child = ctx.spawn(Mayfly, draw * p.size)
        for other in ctx.sample(Mayfly, 1):
            child.mate = other.id

"""From Resnick, "Turtles, Termites, and Traffic Jams" (1994). A termite drops its chip beside the next it meets."""

from tickfence import Archetype, Context, Grid, Raster, Vec2, World, system


class Ground(Raster):
    has_chip: bool


class Termite(Archetype):
    pos: Vec2
    is_laden: bool


grid = Grid(lo=(0, 0), hi=(50, 50), wrap=True)


def setup(world: World):
    world.fill(Ground, has_chip=world.rng.random((50, 50)) < 0.15)
    world.spawn(Termite, pos=world.rng.uniform(0, 50, (50, 2)))


@system(order="random")
def work(me: Termite, ctx: Context):
    here = next(ctx.adjacent(Ground).sample(1))
    me.pos = here.pos
    if here.has_chip and not me.is_laden:
        here.has_chip, me.is_laden = False, True
    elif here.has_chip:
        for spot in ctx.adjacent(Ground).where(lambda spot: not spot.has_chip).sample(1):
            spot.has_chip, me.is_laden = True, False
            me.pos += Vec2(ctx.normal(0, 5), ctx.normal(0, 5))

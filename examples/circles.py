"""FLAME GPU's circles benchmark: bodies push apart when close and pull together when farther, and settle in shells."""

import math

from tickfence import Archetype, Context, Grid, Params, Vec3, World, f32, system


class Settings(Params):
    count: int = 100_000
    size: float = 46.4
    radius: f32 = 2.0
    force: f32 = 0.05


class Body(Archetype):
    pos: Vec3


def grid(p: Settings) -> Grid:
    edge = 4 * p.radius  # bodies on the faces drift out a little
    return Grid(lo=(-edge, -edge, -edge), hi=(p.size + edge, p.size + edge, p.size + edge))


def setup(world: World, p: Settings) -> None:
    world.spawn(Body, pos=world.rng.uniform(0, p.size, (p.count, 3)))


@system
def settle(me: Body, ctx: Context, p: Settings) -> None:
    wave = f32(-2 * 3.141) / p.radius  # float32 throughout, so that a vector holds twice as many
    shove, n = Vec3(0, 0, 0), 0
    for other in ctx.neighbors(Body, p.radius):
        toward = other.pos - me.pos
        distance = toward.length()
        if 0 < distance < p.radius:
            shove += toward * (p.force * math.sin(wave * distance) / distance)
            n += 1
    if n:
        me.pos += shove / n

"""Boids on a torus: each steers towards its neighbours, with them, and away from those too close."""

from tickfence import Archetype, Context, Grid, Params, Vec2, World, system


class Settings(Params):
    count: int = 100_000
    size: float = 316.0
    vision: float = 1.8
    space: float = 0.7
    speed: float = 0.1


class Boid(Archetype):
    pos: Vec2
    vel: Vec2


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    pos = world.rng.uniform(0, p.size, (p.count, 2))
    world.spawn(Boid, pos=pos, vel=world.rng.normal(size=(p.count, 2)))


@system
def steer(me: Boid, ctx: Context, p: Settings) -> None:
    pull, push, heading, n = Vec2(0, 0), Vec2(0, 0), Vec2(0, 0), 0
    for other in ctx.neighbors(Boid, p.vision):
        toward = ctx.offset(me.pos, other.pos)
        pull += toward
        heading += other.vel
        n += 1
        if toward.dot(toward) < p.space**2:
            push -= toward
    if n:
        me.vel = (me.vel + (0.03 * pull + 0.05 * heading) / n + 0.05 * push).unit()


@system
def move(me: Boid, p: Settings) -> None:
    me.pos += me.vel * p.speed

"""Flocking by the rules of JuliaDynamics' ABMFrameworksComparison: birds steer and move one at a time."""

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Vec2, World, system


class Settings(Params):
    birds: int = 400
    size: int = 150
    vision: float = 15.0


class Bird(Archetype):
    pos: Vec2
    vel: Vec2


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    angle = world.rng.uniform(0, 2 * np.pi, p.birds)
    vel = np.column_stack([np.cos(angle), np.sin(angle)])
    world.spawn(Bird, pos=world.rng.uniform(0, p.size, (p.birds, 2)), vel=vel)


@system(order="random")
def fly(me: Bird, ctx: Context, p: Settings) -> None:
    toward, away, along, count = Vec2(0, 0), Vec2(0, 0), Vec2(0, 0), 0
    for other in ctx.neighbors(Bird, p.vision):
        offset = ctx.offset(me.pos, other.pos)
        toward += offset
        along += other.vel
        count += 1
        if offset.dot(offset) < 1:
            away -= offset
    me.vel = (me.vel + (0.03 * toward + 0.015 * away + 0.05 * along) / max(count, 1)).unit()
    me.pos += me.vel

"""Fast, tiny bullets that bounce off walls of no thickness and off large, slow ships.

A bullet flies a hundred times its own length in a tick, so it is hardly ever seen to overlap what it hits.
Swept contacts report the hit in the next tick, when the bullet goes back along its path and turns.
"""

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, system

SKIN = 0.05  # how far short of a hit a bullet is put back


class Settings(Params):
    count: int = 20_000
    ships: int = 30
    walls: int = 60
    size: float = 2_000.0
    speed: float = 10.0


class Bounces(Totals):
    off_walls: int
    off_ships: int


class Bullet(Archetype, swept=True):
    pos: Vec2
    half: Vec2 = Vec2(0.05, 0.05)
    vel: Vec2
    flew: bool  # its last move was a flight, and not the way back to a hit


class Ship(Archetype, swept=True):
    pos: Vec2
    half: Vec2
    vel: Vec2
    hits: int


class Wall(Archetype, swept=True, static=True):
    pos: Vec2
    half: Vec2


def grid(p: Settings) -> Grid:
    """A little larger than the arena, as a bullet passes a wall before it learns of it."""
    return Grid(lo=(-2 * p.speed, -2 * p.speed), hi=(p.size + 2 * p.speed, p.size + 2 * p.speed))


def setup(world: World, p: Settings) -> None:
    rng, middle = world.rng, p.size / 2
    world.spawn(Wall, pos=[(0, middle), (p.size, middle)], half=(0, middle))
    world.spawn(Wall, pos=[(middle, 0), (middle, p.size)], half=(middle, 0))
    lengths = np.eye(2)[rng.integers(2, size=p.walls)] * rng.uniform(0.02, 0.1, (p.walls, 1))
    world.spawn(Wall, pos=rng.uniform(0.1, 0.9, (p.walls, 2)) * p.size, half=lengths * p.size)
    pos, half = rng.uniform(0.1, 0.9, (p.ships, 2)) * p.size, rng.uniform(0.005, 0.03, (p.ships, 2)) * p.size
    world.spawn(Ship, pos=pos, half=half, vel=rng.uniform(-1, 1, (p.ships, 2)))
    angle = rng.uniform(0, 2 * np.pi, p.count)
    vel = p.speed * np.column_stack([np.cos(angle), np.sin(angle)])
    world.spawn(Bullet, pos=rng.uniform(0.01, 0.99, (p.count, 2)) * p.size, vel=vel)


@system
def fly(me: Bullet, ctx: Context, bounces: Bounces) -> None:
    time, normal = 2.0, Vec2(0, 0)
    if me.flew:
        for wall in ctx.contacts(Wall):
            if me.vel.dot(wall.normal) < 0:
                time, normal = wall.time, wall.normal
                break
        for ship in ctx.contacts(Ship):
            # At time 0 the bullet was already inside, and is left to find its way out.
            if 0 < ship.time < time and me.vel.dot(ship.normal) < 0:
                time, normal = ship.time, ship.normal
                ctx.add(ship.other, "hits", 1)
                bounces.off_ships += 1
                break
        else:
            bounces.off_walls += time <= 1
    me.flew = time > 1
    if me.flew:
        me.pos += me.vel
    else:
        me.pos -= me.vel * min(1 - time + SKIN / me.vel.length(), 1)
        me.vel -= normal * (2 * me.vel.dot(normal))


@system
def cruise(me: Ship, p: Settings) -> None:
    lo, hi = me.pos + me.vel - me.half, me.pos + me.vel + me.half
    me.vel = Vec2(
        -me.vel.x if lo.x < 0 or hi.x > p.size else me.vel.x, -me.vel.y if lo.y < 0 or hi.y > p.size else me.vel.y
    )
    me.pos += me.vel

"""A hall empties through four doors, by the collision-free speed model of Tordeux, Chraibi and Seyfried (2016).

Each person heads for the nearest door, veers from people and walls, and walks as fast as the gap ahead allows.
"""

import math

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, every, f32, system

DEPTH, WAY_OUT = 2.0, 1.75  # metres: the walls' thickness, and how far into a doorway people aim


class Settings(Params):
    count: int = 5_000
    side: f32 = 50.0  # metres
    door: f32 = 4.0
    body: f32 = 0.4  # a person's width
    speed: f32 = 1.2  # metres a second, with nobody ahead
    time_gap: f32 = 1.0  # seconds kept behind the person ahead
    step: f32 = 0.05  # seconds in a tick


class Person(Archetype):
    pos: Vec2
    pace: f32


class Wall(Archetype, static=True):
    pos: Vec2
    half: Vec2


class Census(Totals):
    inside: int
    queueing: int


def grid(p: Settings) -> Grid:
    edge = p.side / 2 + DEPTH
    return Grid(lo=(-edge, -edge), hi=(edge, edge))


def setup(world: World, p: Settings) -> None:
    across, along = (p.side + DEPTH) / 2, (p.side + p.door) / 4
    ends = np.array([(x * along, y * across) for x in (-1, 1) for y in (-1, 1)])
    half = np.array([(p.side - p.door) / 4, DEPTH / 2])
    world.spawn(Wall, pos=ends, half=half)
    world.spawn(Wall, pos=ends[:, ::-1], half=half[::-1])
    rows = math.isqrt(p.count) + 1  # each stands somewhere on a square of their own
    squares, width = world.rng.choice(rows**2, p.count, replace=False), p.side / rows
    leeway = max(width - p.body, 0) * world.rng.uniform(-0.49, 0.49, (p.count, 2))
    world.spawn(Person, pos=(np.column_stack(divmod(squares, rows)) + 0.5) * width - p.side / 2 + leeway)


def way_out(pos: Vec2, p: Settings) -> Vec2:
    """Towards the end of the nearest doorway, or round its jamb if that is in the way."""
    out = Vec2(math.copysign(1, pos.x), 0) if abs(pos.x) > abs(pos.y) else Vec2(0, math.copysign(1, pos.y))
    to_wall, aside, clear = p.side / 2 - pos.dot(out), pos - out * pos.dot(out), (p.door - p.body) / 2
    if to_wall > 0 and aside.length() * WAY_OUT > clear * (to_wall + WAY_OUT):
        return (out * (p.side / 2) + aside.unit() * clear - pos).unit()
    return (out * (p.side / 2 + WAY_OUT) - pos).unit()


@system
def walk(me: Person, ctx: Context, p: Settings, census: Census) -> None:
    sight, heading = p.body + p.speed * p.time_gap, way_out(me.pos, p)
    for other in ctx.neighbors(Person, sight):
        away = me.pos - other.pos
        heading += away.unit() * (f32(8) * math.exp((p.body - away.length()) * f32(10)))
    for wall in ctx.neighbors(Wall, p.body):
        lo, hi = wall.pos - wall.half, wall.pos + wall.half
        away = me.pos - Vec2(min(max(me.pos.x, lo.x), hi.x), min(max(me.pos.y, lo.y), hi.y))
        heading += away.unit() * (f32(5) * math.exp((p.body / f32(2) - away.length()) * f32(50)))
    heading, gap = heading.unit(), sight
    for other in ctx.neighbors(Person, sight):
        toward = other.pos - me.pos
        if toward.dot(heading) >= 0 and abs(toward.x * heading.y - toward.y * heading.x) <= p.body:
            gap = min(gap, toward.length())
    me.pace = max(gap - p.body, 0) / p.time_gap
    me.pos += heading * (me.pace * p.step)
    if max(abs(me.pos.x), abs(me.pos.y)) > p.side / 2 + 2 * WAY_OUT - DEPTH:
        ctx.destroy(me)
    else:
        census.inside += 1
        census.queueing += me.pace < p.speed / 4


@every(1)
def stop_when_empty(world: World, census: Census) -> None:
    if census.inside == 0:
        world.stop()

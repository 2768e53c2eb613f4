"""Swarms of midges chase beacons round a torus. Some die, some hatch, and the fence has every kind of work to do.

The cells are far larger than the default and have trees, so that clusters share a cell and must be kept apart.
"""

import math

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, system


class Settings(Params):
    midges: int = 50_000
    swarms: int = 12
    size: float = 1_000.0
    speed: float = 0.6  # of a beacon
    pull: float = 0.0002
    jitter: float = 0.35
    turnover: float = 0.0005  # the chance in each tick of dying, and of laying an egg


class Census(Totals):
    midges: int
    near_a_beacon: int


class Beacon(Archetype):
    pos: Vec2
    vel: Vec2


class Midge(Archetype, margin=12.0):
    pos: Vec2
    vel: Vec2
    beacon: int  # its id


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True, cell_size=p.size / 8, tree_threshold=16, tree_tightness=0.4)


def setup(world: World, p: Settings) -> None:
    homes = world.rng.uniform(0, p.size, (p.swarms, 2))
    angles = world.rng.uniform(0, 2 * math.pi, p.swarms)
    headings = p.speed * np.column_stack([np.cos(angles), np.sin(angles)])
    beacons = world.spawn(Beacon, pos=homes, vel=headings)
    swarm = world.rng.integers(p.swarms, size=p.midges)
    pos = homes[swarm] + world.rng.normal(0, 30, (p.midges, 2))
    world.spawn(Midge, pos=pos, vel=headings[swarm], beacon=beacons[swarm])


@system
def count(me: Beacon, ctx: Context, census: Census) -> None:
    census.near_a_beacon += ctx.within(Midge, me.pos, 30).count()


@system
def chase(me: Midge, ctx: Context, p: Settings) -> None:
    for beacon in ctx.get(Beacon, me.beacon):
        flutter = Vec2(ctx.random() - 0.5, ctx.random() - 0.5) * p.jitter
        me.vel += p.pull * ctx.offset(me.pos, beacon.pos) + 0.03 * (beacon.vel - me.vel) + flutter


@system
def live_and_die(me: Midge, ctx: Context, p: Settings, census: Census) -> None:
    census.midges += 1
    if ctx.random() < p.turnover:
        ctx.destroy(me)
    if ctx.random() < p.turnover:
        egg = ctx.spawn(Midge, pos=me.pos)
        egg.vel = me.vel
        egg.beacon = me.beacon


@system
def fly(me: Beacon | Midge) -> None:
    me.pos += me.vel

"""Ants lay a scent, and steer towards it with two antennae. It spreads and fades, and a net of trails forms."""

import math

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Raster, Vec2, World, f32, system


class Settings(Params):
    size: int = 512
    count: int = 60_000
    reach: float = 6.0  # of an antenna, ahead and aside
    turn: float = 0.5  # the sharpest, as a tangent
    diffusion: float = 0.1  # the share of its scent that a patch gives to each side
    evaporation: float = 0.1


class Patch(Raster):
    scent: f32


class Ant(Archetype):
    pos: Vec2
    heading: Vec2


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    world.fill(Patch, shape=(p.size, p.size))
    angles = world.rng.uniform(0, math.tau, p.count)
    world.spawn(Ant, pos=world.rng.uniform(0, p.size, (p.count, 2)), heading=np.c_[np.cos(angles), np.sin(angles)])


@system
def spread(me: Patch, ctx: Context, p: Settings) -> None:
    beside = sum(patch.scent for patch in ctx.adjacent(Patch, diagonal=False))
    me.scent = (1 - p.evaporation) * ((1 - 4 * p.diffusion) * me.scent + p.diffusion * beside)


@system
def follow(me: Ant, ctx: Context, p: Settings) -> None:
    left = Vec2(-me.heading.y, me.heading.x)
    on_left = ctx.at(Patch, me.pos + (me.heading + left * 0.5) * p.reach).scent
    on_right = ctx.at(Patch, me.pos + (me.heading - left * 0.5) * p.reach).scent
    turn = p.turn * ctx.random()
    me.heading = (me.heading + left * (turn if on_left > on_right else -turn)).unit()
    me.pos += me.heading
    ctx.add(ctx.at(Patch, me.pos), "scent", 1.0)

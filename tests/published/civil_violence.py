"""Model I of Epstein, "Modeling civil violence" (2002), with the ratio of cops rounded down, as Wilensky has it."""

import math

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Raster, Totals, Vec2, World, system


class Settings(Params):
    legitimacy: float = 0.82
    cops: int = 64


class Census(Totals):
    active: int


class Site(Raster):
    is_taken: bool


class Cop(Archetype):
    pos: Vec2


class Citizen(Archetype):
    pos: Vec2
    hardship: float
    aversion: float
    is_active: bool
    free_at: int


grid = Grid(lo=(0, 0), hi=(40, 40), wrap=True)


def setup(world: World, p: Settings):
    sites = np.transpose(np.divmod(world.rng.permutation(1600)[: 1120 + p.cops], 40))
    world.fill(Site, (40, 40))
    world.write(Site, sites, is_taken=True)
    world.spawn(Citizen, pos=sites[:1120] + 0.5, hardship=world.rng.random(1120), aversion=world.rng.random(1120))
    world.spawn(Cop, pos=sites[1120:] + 0.5)


@system(order="random")
def act(me: Citizen | Cop, ctx: Context, p: Settings, census: Census):
    if isinstance(me, Citizen) and ctx.tick < me.free_at:
        return
    for site in ctx.neighbors(Site, 7).where(lambda site: not site.is_taken).sample(1):
        ctx.at(Site, me.pos).is_taken, site.is_taken, me.pos = False, True, site.pos
    rebels = ctx.neighbors(Citizen, 7).where(lambda other: other.is_active)
    if isinstance(me, Citizen):
        risk = 1 - math.exp(-2.3 * (len(ctx.neighbors(Cop, 7)) // (len(rebels) + 1)))
        me.is_active = me.hardship * (1 - p.legitimacy) - me.aversion * risk > 0.1
        census.active += me.is_active
    else:
        for rebel in rebels.sample(1):
            rebel.is_active, rebel.free_at = False, ctx.tick + ctx.randint(0, 31)

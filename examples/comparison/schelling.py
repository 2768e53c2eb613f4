"""Schelling's segregation by the rules of JuliaDynamics' ABMFrameworksComparison.

Residents take turns, and one with too few of its own group in the square around it moves to any empty home.
"""

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Raster, Totals, Vec2, World, system, u8

EMPTY = 0


class Settings(Params):
    residents: int = 8_000
    size: int = 100
    radius: int = 2
    needed: int = 8


class Home(Raster):
    group: u8  # of its resident


class Resident(Archetype):
    pos: Vec2
    group: u8


class Census(Totals):
    unhappy: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size))


def setup(world: World, p: Settings) -> None:
    homes = np.transpose(np.divmod(world.rng.permutation(p.size**2)[: p.residents], p.size))
    groups = 1 + np.arange(p.residents) % 2
    world.spawn(Resident, pos=homes + 0.5, group=groups)
    world.fill(Home, group=np.full((p.size, p.size), EMPTY))
    world.write(Home, homes, group=groups)


@system(order="random")
def settle(me: Resident, ctx: Context, p: Settings, census: Census) -> None:
    reach = Vec2(p.radius + 0.5, p.radius + 0.5)
    alike = sum(home.group == me.group for home in ctx.centers_in_box(Home, me.pos - reach, me.pos + reach))
    if alike - 1 < p.needed:  # its own home is among them
        census.unhappy += 1
        for home in ctx.all(Home).where(lambda home: home.group == EMPTY).sample(1):
            ctx.at(Home, me.pos).group = EMPTY
            home.group, me.pos = me.group, home.pos

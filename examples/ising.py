"""The Ising model by Metropolis's rule, which is right only if each spin sees the flips before its own.

A tick is one sweep. At the default temperature the energy settles at Onsager's -1.746 a site.
"""

import numpy as np

from tickfence import Array, Context, Grid, Params, Raster, Totals, World, every, system


class Settings(Params):
    size: int = 256
    temperature: float = 2.0
    chances: Array[float] = Array.zeros(5)  # of a flip, by the number of neighbours that are alike


class Site(Raster):
    is_up: bool


class Measures(Totals):
    energy: float  # for each site
    magnetism: float


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    world.set(chances=np.exp((8 - 4 * np.arange(5)) / p.temperature))
    world.fill(Site, is_up=world.rng.random((p.size, p.size)) < 0.9)


@system(order="random")
def flip(me: Site, ctx: Context, p: Settings) -> None:
    alike = sum(other.is_up == me.is_up for other in ctx.adjacent(Site, diagonal=False))
    if ctx.random() < p.chances[alike]:
        me.is_up = not me.is_up


@every(20)
def measure(world: World, measures: Measures) -> None:
    is_up = world.read(Site)["is_up"]
    alike = (is_up[1:] == is_up[:-1]).mean() + (is_up[:, 1:] == is_up[:, :-1]).mean()
    measures.energy, measures.magnetism = 2 - 2 * alike, 2 * is_up.mean() - 1

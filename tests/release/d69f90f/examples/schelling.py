"""Schelling's segregation: a resident with too few neighbours of its own group moves to a vacant home."""

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, system, u8


class Settings(Params):
    size: int = 350
    density: float = 0.8
    percent_alike: int = 40  # how many of its neighbours a resident wants from its own group


class Resident(Archetype):
    pos: Vec2
    group: u8


class Vacancy(Archetype):
    pos: Vec2


class Census(Totals):
    unhappy: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    taken = world.rng.random((p.size, p.size)) < p.density
    world.spawn(Resident, pos=np.argwhere(taken), group=world.rng.integers(2, size=taken.sum()))
    world.spawn(Vacancy, pos=np.argwhere(~taken))


@system
def look(me: Resident, ctx: Context, p: Settings, census: Census) -> None:
    # Each neighbour in the eight homes around adds its likeness, 100% or 0%, less what is wanted on average.
    comfort = sum(100 * (other.group == me.group) - p.percent_alike for other in ctx.neighbors(Resident, 1.5))
    if comfort < 0:
        census.unhappy += 1
        for home in ctx.sample(Vacancy, 3):  # with second choices, as another resident may win the first
            ctx.claim(home)


@system
def swap(me: Resident | Vacancy, ctx: Context) -> None:
    for home in ctx.won(Vacancy):
        me.pos = home.pos
    for resident in ctx.claimed_by(Resident):
        me.pos = resident.pos

"""A fire lit along a forest's west edge. It crosses only if more than about 59.3% of the sites have a tree."""

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, every, system, u8

GREEN, BURNING, BURNT = 0, 1, 2


class Settings(Params):
    size: int = 400
    density: float = 0.6


class Tree(Archetype, static=True):
    pos: Vec2
    state: u8


class Census(Totals):
    burning: int
    burnt: int
    burnt_on_east_edge: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size))


def setup(world: World, p: Settings) -> None:
    sites = np.argwhere(world.rng.random((p.size, p.size)) < p.density)
    world.spawn(Tree, pos=sites, state=np.where(sites[:, 0] == 0, BURNING, GREEN))


@system
def burn(me: Tree, ctx: Context) -> None:
    if me.state == BURNING:
        me.state = BURNT
    elif me.state == GREEN:
        for other in ctx.neighbors(Tree, 1.0):  # the four sites beside this one
            if other.state == BURNING:
                me.state = BURNING


@system
def tally(me: Tree, p: Settings, census: Census) -> None:
    census.burning += me.state == BURNING
    census.burnt += me.state == BURNT
    census.burnt_on_east_edge += me.state == BURNT and me.pos.x == p.size - 1


@every(1)
def stop_when_out(world: World, census: Census) -> None:
    if census.burning == 0:
        world.stop()

"""A fire lit along a forest's west edge. It crosses only if more than about 59.3% of the sites have a tree."""

from enum import IntEnum

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, every, system


class State(IntEnum):
    GREEN = 0
    BURNING = 1
    BURNT = 2


class Settings(Params):
    size: int = 400
    density: float = 0.6


class Tree(Archetype, static=True):
    pos: Vec2
    state: State


class Census(Totals):
    burning: int
    burnt: int
    burnt_on_east_edge: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size))


def setup(world: World, p: Settings) -> None:
    sites = np.argwhere(world.rng.random((p.size, p.size)) < p.density)
    world.spawn(Tree, pos=sites, state=np.where(sites[:, 0] == 0, State.BURNING, State.GREEN))


@system
def burn(me: Tree, ctx: Context) -> None:
    if me.state == State.BURNING:
        me.state = State.BURNT
    elif me.state == State.GREEN:
        for other in ctx.neighbors(Tree, 1.0):  # the four sites beside this one
            if other.state == State.BURNING:
                me.state = State.BURNING


@system
def tally(me: Tree, p: Settings, census: Census) -> None:
    census.burning += me.state == State.BURNING
    census.burnt += me.state == State.BURNT
    census.burnt_on_east_edge += me.state == State.BURNT and me.pos.x == p.size - 1


@every(1)
def stop_when_out(world: World, census: Census) -> None:
    if census.burning == 0:
        world.stop()

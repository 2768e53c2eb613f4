"""Bak, Tang and Wiesenfeld's sandpile. A grain falls at each whole time, and its avalanche runs before the next.

A pile that has four grains gives one to each side, and those that cross the table's edge are lost.
"""

import math

from tickfence import Archetype, Context, Grid, Params, Raster, Totals, Vec2, World, system, u8


class Settings(Params):
    size: int = 128
    grains_a_tick: int = 100


class Pile(Raster):
    grains: u8
    topples_at: float = math.inf


class Hand(Archetype):
    drops_at: float = 0.0


class Avalanches(Totals):
    topplings: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size))


def setup(world: World, p: Settings) -> None:
    world.dt = p.grains_a_tick
    world.fill(Pile, grains=world.rng.integers(4, size=(p.size, p.size)))
    world.spawn(Hand, 1)


def add_grain(pile: Pile, ctx: Context) -> None:
    pile.grains += 1
    if pile.grains == 4:
        pile.topples_at = ctx.time


@system(when="drops_at")
def drop(me: Hand, ctx: Context, p: Settings) -> None:
    add_grain(ctx.at(Pile, Vec2(ctx.randint(0, p.size), ctx.randint(0, p.size))), ctx)
    me.drops_at = ctx.time + 1


@system(when="topples_at")
def topple(me: Pile, ctx: Context, avalanches: Avalanches) -> None:
    avalanches.topplings += 1
    me.grains -= 4
    if me.grains >= 4:
        me.topples_at = ctx.time
    for pile in ctx.adjacent(Pile, diagonal=False):
        add_grain(pile, ctx)

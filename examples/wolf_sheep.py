"""Wolves eat sheep, sheep eat grass, and grass grows back. Claims see that nothing is eaten twice."""

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, system


class Settings(Params):
    size: int = 300
    sheep: int = 18_000
    wolves: int = 9_000
    grass_energy: float = 5.0
    sheep_energy: float = 13.0
    sheep_births: float = 0.2
    wolf_births: float = 0.1
    regrowth: int = 10


class Grass(Archetype, static=True):
    pos: Vec2
    ripe_at: int  # the tick from which it can be eaten


class Sheep(Archetype):
    pos: Vec2
    energy: float


class Wolf(Archetype):
    pos: Vec2
    energy: float


class Census(Totals):
    sheep: int  # at feeding time, before births and starvation
    wolves: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    rng, patches = world.rng, np.argwhere(np.ones((p.size, p.size)))
    world.spawn(Grass, pos=patches, ripe_at=rng.integers(-p.regrowth, p.regrowth, len(patches)))
    world.spawn(Sheep, pos=rng.choice(patches, p.sheep), energy=rng.uniform(0, 2 * p.grass_energy, p.sheep))
    world.spawn(Wolf, pos=rng.choice(patches, p.wolves), energy=rng.uniform(0, 2 * p.sheep_energy, p.wolves))


@system
def graze(me: Sheep, ctx: Context) -> None:
    for patch in ctx.neighbors(Grass, 0.5):
        if patch.ripe_at <= ctx.tick:
            ctx.claim(patch)


@system
def hunt(me: Wolf, ctx: Context) -> None:
    for prey in ctx.neighbors(Sheep, 0.5):
        ctx.claim(prey)


@system
def feed_wolf(me: Wolf, ctx: Context, p: Settings, census: Census) -> None:
    census.wolves += 1
    for prey in ctx.won(Sheep):
        me.energy += p.sheep_energy
        ctx.destroy(prey)
    if me.energy >= 1 and ctx.random() < p.wolf_births:
        me.energy /= 2
        ctx.spawn(Wolf, me.pos).energy = me.energy


@system
def feed_sheep(me: Sheep, ctx: Context, p: Settings, census: Census) -> None:
    census.sheep += 1
    for patch in ctx.won(Grass):
        me.energy += p.grass_energy
        ctx.add(patch, "ripe_at", ctx.tick + p.regrowth - patch.ripe_at)
    if me.energy >= 1 and ctx.random() < p.sheep_births:
        me.energy /= 2
        ctx.spawn(Sheep, me.pos).energy = me.energy


@system
def roam(me: Sheep | Wolf, ctx: Context) -> None:
    me.pos += Vec2(ctx.randint(-1, 2), ctx.randint(-1, 2))
    me.energy -= 1
    if me.energy < 0:
        ctx.destroy(me)

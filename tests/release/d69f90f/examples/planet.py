"""A game world of a million entities at 10 Hz: players who look around, creatures in lairs, townspeople, buildings."""

import math

import numpy as np
from numpy.typing import NDArray

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, f32, i32, system

SIZE = 16_384
TOWN_RADII = np.array([125, 180, 235, 290, 345, 400, 456])
REGION_RADII = np.linspace(1_500, 2_600, 8)


class Settings(Params):
    players: int = 20_480
    creatures: int = 673_536
    townspeople: int = 73_920
    structures: int = 304_000
    sight: float = 192.0
    scent: float = 24.0
    tick_seconds: f32 = 0.1


class Sightings(Totals):
    hits: int
    searches: int
    alerts: int


class Player(Archetype):
    pos: Vec2
    vel: Vec2
    home: Vec2
    roam: f32
    seen: i32


class Creature(Archetype):
    pos: Vec2
    vel: Vec2
    home: Vec2
    target: int


class Townsperson(Archetype):
    pos: Vec2
    vel: Vec2
    home: Vec2


class Structure(Archetype, static=True):
    pos: Vec2


def grid() -> Grid:
    return Grid(lo=(0, 0), hi=(SIZE, SIZE))


def scatter(
    rng: np.random.Generator, centres: NDArray[np.float64], radii: NDArray[np.float64], count: int
) -> NDArray[np.float64]:
    """Points spread evenly over some discs."""
    disc = rng.choice(len(radii), count, p=radii**2 / (radii**2).sum())
    angle, reach = rng.uniform(0, 2 * math.pi, count), radii[disc] * np.sqrt(rng.random(count))
    return np.asarray(centres[disc] + np.column_stack([np.cos(angle), np.sin(angle)]) * reach[:, None])


def setup(world: World, p: Settings) -> None:
    rng = world.rng
    turn = np.arange(8) * math.pi / 4
    regions = SIZE / 2 + 5_400 * np.column_stack([np.cos(turn), np.sin(turn)])
    towns = SIZE / 2 + 2_000 * np.column_stack([np.cos(turn[:7] * 8 / 7), np.sin(turn[:7] * 8 / 7)])
    broods = rng.integers(3, 7, p.creatures)
    lairs = scatter(rng, regions, REGION_RADII, int(np.searchsorted(np.cumsum(broods), p.creatures)) + 1)
    dens = np.repeat(lairs, broods[: len(lairs)], axis=0)[: p.creatures]
    world.spawn(Creature, pos=dens + rng.uniform(-10, 10, dens.shape), home=dens)
    buildings = scatter(rng, towns, TOWN_RADII * 2.5, max(p.structures - len(lairs), 0))
    world.spawn(Structure, pos=np.vstack([lairs, buildings]))
    houses = scatter(rng, towns, TOWN_RADII * 1.92, p.townspeople)
    world.spawn(Townsperson, pos=houses, home=houses)
    local = p.players * 3 // 4
    starts = np.vstack(
        [scatter(rng, towns, TOWN_RADII * 1.0, local), scatter(rng, regions, REGION_RADII, p.players - local)]
    )
    world.spawn(Player, pos=starts, home=starts, roam=np.where(np.arange(p.players) < local, 40, 150))


def heading(ctx: Context, pos: Vec2, home: Vec2, roam: float) -> Vec2:
    """Towards a random point near home."""
    return (home + Vec2(ctx.random() - 0.5, ctx.random() - 0.5) * (2 * roam) - pos).unit()


@system
def look_around(me: Player, ctx: Context, p: Settings, sightings: Sightings) -> None:
    me.seen = (
        ctx.within(Player, me.pos, p.sight).count()
        + ctx.within(Creature, me.pos, p.sight).count()
        + ctx.within(Townsperson, me.pos, p.sight).count()
        + ctx.within(Structure, me.pos, p.sight).count()
    )
    sightings.hits += me.seen


@system
def sniff(me: Creature, ctx: Context, p: Settings, sightings: Sightings) -> None:
    """One creature in sixteen, each tick, looks for the nearest player."""
    if (me.id + ctx.tick) % 16 == 0:
        target, nearest = 0, math.inf
        for player in ctx.neighbors(Player, p.scent):
            distance = ctx.distance(me.pos, player.pos)
            if distance < nearest:
                target, nearest = player.id, distance
        me.target = target
        sightings.searches += 1
        sightings.alerts += target != 0


@system
def travel(me: Player, ctx: Context, p: Settings) -> None:
    if ctx.tick == 0 or ctx.random() < 0.02:
        me.vel = heading(ctx, me.pos, me.home, me.roam) * (5 + 7 * ctx.random())
    me.pos += me.vel * p.tick_seconds


@system
def prowl(me: Creature, ctx: Context, p: Settings) -> None:
    """Two seconds' walk in every ten."""
    moment = (me.id + ctx.tick) % 100
    if moment == 0 or ctx.tick == 0:
        me.vel = heading(ctx, me.pos, me.home, 15) * (2 + 2 * ctx.random())
    if moment < 20:
        me.pos += me.vel * p.tick_seconds


@system
def stroll(me: Townsperson, ctx: Context, p: Settings) -> None:
    moment = (me.id + ctx.tick) % 100
    if moment == 0 or ctx.tick == 0:
        me.vel = heading(ctx, me.pos, me.home, 10) * 1.4
    if moment < 12:
        me.pos += me.vel * p.tick_seconds

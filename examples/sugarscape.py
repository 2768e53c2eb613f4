"""Epstein and Axtell's Sugarscape: each citizen moves to the richest free site in sight, and eats or starves."""

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Raster, Totals, Vec2, World, i32, system, u8


class Settings(Params):
    size: int = 500
    density: float = 0.16


class Site(Raster):
    sugar: i32
    capacity: u8
    taken: i32


class Citizen(Archetype):
    pos: Vec2
    vision: u8
    metabolism: u8
    wealth: int


class Census(Totals):
    citizens: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    wave, taken = np.sin(np.arange(p.size) * np.pi / 25), world.rng.random((p.size, p.size)) < p.density
    hills = np.rint(2 + 2.4 * np.outer(wave, wave))  # two in every 50 by 50
    world.fill(Site, sugar=hills, capacity=hills, taken=taken)
    vision, metabolism, wealth = world.rng.integers((1, 1, 5), (7, 5, 26), (taken.sum(), 3)).T
    world.spawn(Citizen, pos=np.argwhere(taken) + 0.5, vision=vision, metabolism=metabolism, wealth=wealth)


@system
def grow(me: Site) -> None:
    me.sugar = min(me.sugar + 1, me.capacity)


@system
def look(me: Citizen, ctx: Context) -> None:
    best = second = ctx.at(Site, me.pos)
    most, next_most, way = best.sugar, best.sugar, (Vec2(1, 0), Vec2(0, 1), Vec2(-1, 0), Vec2(0, -1))[ctx.randint(0, 4)]
    for step in range(4 * me.vision):  # the nearest first, turning through the four directions
        site, way = ctx.at(Site, me.pos + way * (1 + step // 4)), Vec2(-way.y, way.x)
        if site.sugar > next_most and not site.taken:
            best, second = (site, best) if site.sugar > most else (best, site)
            most, next_most = max(most, site.sugar), min(most, site.sugar)
    ctx.claim(best)
    ctx.claim(second)  # in case another wins the first


@system
def eat(me: Citizen, ctx: Context, census: Census) -> None:
    site = next((site for site in ctx.won(Site)), home := ctx.at(Site, me.pos))
    me.pos, me.wealth = site.pos, me.wealth + site.sugar - me.metabolism
    ctx.add(site, "sugar", -site.sugar)
    ctx.add(home, "taken", -1)
    ctx.add(site, "taken", me.wealth > 0)
    census.citizens += me.wealth > 0
    if me.wealth <= 0:
        ctx.destroy(me)

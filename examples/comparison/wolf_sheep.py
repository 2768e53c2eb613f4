"""Wolves, sheep and grass by the rules of JuliaDynamics' ABMFrameworksComparison. Animals act one at a time."""

from tickfence import Archetype, Context, Grid, Params, Raster, Totals, Vec2, World, system

GRASS_ENERGY, SHEEP_ENERGY = 5, 13


class Settings(Params):
    sheep: int = 1_000
    wolves: int = 500
    size: int = 100
    regrowth: int = 10
    sheep_births: float = 0.4
    wolf_births: float = 0.2


class Grass(Raster):
    ripe_at: int  # the tick from which it can be eaten


class Sheep(Archetype):
    pos: Vec2
    energy: float


class Wolf(Archetype):
    pos: Vec2
    energy: float


class Census(Totals):
    sheep: int  # those that took a turn
    wolves: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size))


def setup(world: World, p: Settings) -> None:
    world.fill(Grass, ripe_at=world.rng.integers(-p.regrowth, p.regrowth, (p.size, p.size)) + 1)
    for kind, count, meal in ((Sheep, p.sheep, GRASS_ENERGY), (Wolf, p.wolves, SHEEP_ENERGY)):
        pos = world.rng.integers(p.size, size=(count, 2)) + 0.5
        world.spawn(kind, pos=pos, energy=world.rng.uniform(0, 2 * meal, count))


def roam(me: Sheep | Wolf, ctx: Context) -> None:
    for cell in ctx.adjacent(Grass).sample(1):
        me.pos = cell.pos
    me.energy -= 1


def die_or_breed(me: Sheep | Wolf, ctx: Context, births: float) -> None:
    if me.energy < 0:
        ctx.destroy(me)
    elif ctx.random() < births:
        me.energy /= 2
        ctx.spawn(type(me), me.pos).energy = me.energy


@system(order="random")
def graze(me: Sheep, ctx: Context, p: Settings, census: Census) -> None:
    census.sheep += 1
    roam(me, ctx)
    if (grass := ctx.at(Grass, me.pos)).ripe_at <= ctx.tick:
        grass.ripe_at = ctx.tick + p.regrowth
        me.energy += GRASS_ENERGY
    die_or_breed(me, ctx, p.sheep_births)


@system(order="random")
def hunt(me: Wolf, ctx: Context, p: Settings, census: Census) -> None:
    census.wolves += 1
    roam(me, ctx)
    for prey in ctx.neighbors(Sheep, 0.5).sample(1):  # of those on its cell
        ctx.destroy(prey)
        me.energy += SHEEP_ENERGY
    die_or_breed(me, ctx, p.wolf_births)

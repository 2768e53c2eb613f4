"""Wolves eat sheep, sheep eat grass, and grass grows back. Claims see that nothing is eaten twice."""

from tickfence import Archetype, Context, Grid, Params, Raster, Totals, Vec2, World, system


class Settings(Params):
    size: int = 300
    sheep: int = 18_000
    wolves: int = 9_000
    grass_energy: float = 5.0
    sheep_energy: float = 13.0
    sheep_births: float = 0.2
    wolf_births: float = 0.1
    regrowth: int = 10


class Grass(Raster):
    ripe_at: int  # the tick from which it can be eaten


class Sheep(Archetype):
    pos: Vec2
    energy: float


class Wolf(Archetype):
    pos: Vec2
    energy: float


class Census(Totals):
    sheep: int  # as the tick began
    wolves: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    world.fill(Grass, ripe_at=world.rng.integers(-p.regrowth, p.regrowth, (p.size, p.size)))
    for kind, n, meal in ((Sheep, p.sheep, p.grass_energy), (Wolf, p.wolves, p.sheep_energy)):
        world.spawn(kind, pos=world.rng.integers(p.size, size=(n, 2)), energy=world.rng.uniform(0, 2 * meal, n))


@system
def graze(me: Sheep, ctx: Context, census: Census) -> None:
    census.sheep += 1
    if (patch := ctx.at(Grass, me.pos)).ripe_at <= ctx.tick:
        ctx.claim(patch)


@system
def hunt(me: Wolf, ctx: Context, census: Census) -> None:
    census.wolves += 1
    for prey in ctx.neighbors(Sheep, 0.5):  # those on the same patch
        ctx.claim(prey)


@system
def feed(me: Sheep | Wolf, ctx: Context, p: Settings) -> None:
    for patch in ctx.won(Grass):
        me.energy += p.grass_energy
        ctx.add(patch, "ripe_at", ctx.tick + p.regrowth - patch.ripe_at)
    for prey in ctx.won(Sheep):
        me.energy += p.sheep_energy
        ctx.destroy(prey)


@system
def breed_and_roam(me: Sheep | Wolf, ctx: Context, p: Settings) -> None:
    if me.energy >= 1 and ctx.random() < (p.wolf_births if isinstance(me, Wolf) else p.sheep_births):
        me.energy /= 2
        ctx.spawn(type(me), me.pos).energy = me.energy
    me.pos += Vec2(ctx.randint(-1, 2), ctx.randint(-1, 2))
    me.energy -= 1
    if me.energy < 0:
        ctx.destroy(me)

"""A model with all that a tick can do: births, deaths, claims, adds, samples, contacts, totals and a hook."""

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, every, i32, system, u8


class Settings(Params):
    fish: int = 2_500
    size: float = 100.0
    speed: float = 0.6
    fertility: float = 0.04
    lifespan: int = 60
    rain: int = 300


class Fish(Archetype, swept=True):
    pos: Vec2
    half: Vec2 = Vec2(0.2, 0.2)
    vel: Vec2
    energy: float = 1.0
    age: int  # no other entity reads it
    bumps: i32
    gifts: int  # only ever added to
    fed: bool


class Food(Archetype):
    pos: Vec2
    size: u8 = 1


class Census(Totals):
    fish: int
    energy: float
    contacts: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    place, heading = world.rng.uniform(0, p.size, (p.fish, 2)), world.rng.normal(size=(p.fish, 2))
    world.spawn(Fish, pos=place, vel=heading, age=world.rng.integers(0, p.lifespan, p.fish))
    rain(world, p)


@system
def look(me: Fish, ctx: Context, census: Census) -> None:
    heading = me.vel
    for other in ctx.neighbors(Fish, 2.0):
        heading = heading * 0.9 + other.vel * 0.1  # the order of the neighbours matters, and so the layout
    for contact in ctx.contacts(Fish):
        heading += contact.normal * contact.time
        me.bumps += 2 if contact.began else 1
        census.contacts += 1
    me.vel = heading.unit()
    me.age += 1
    for food in ctx.neighbors(Food, 1.5):
        ctx.claim(food)
    for friend in ctx.sample(Fish, 1):
        ctx.add(friend, "gifts", 1)


@system
def live(me: Fish, ctx: Context, p: Settings, census: Census) -> None:
    me.fed = False
    for food in ctx.won(Food):
        me.energy += 0.1 * food.size
        me.fed = True
        ctx.destroy(food)
    if me.age > p.lifespan:
        ctx.destroy(me)
    elif ctx.random() < p.fertility:
        child = ctx.spawn(Fish, pos=me.pos + Vec2(ctx.normal(), ctx.normal()))
        child.vel = me.vel
    me.pos += me.vel * p.speed
    census.fish += 1
    census.energy += me.energy


@system
def drift(me: Food, ctx: Context) -> None:
    if ctx.random() < 0.01:  # so most clusters lie still, and the runtime may skip them
        me.pos += Vec2(ctx.normal(), 3)


@every(3)
def rain(world: World, p: Settings) -> None:
    world.spawn(Food, pos=world.rng.uniform(0, p.size, (p.rain, 2)), size=world.rng.integers(1, 9, p.rain))

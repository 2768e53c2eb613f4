"""The model of the stored samples, which hold this file's hash: never change it.

It uses every field type and every member of `Context`. Nothing in it depends on the processor, or on the order in
which a query visits its results.
"""

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, Vec3, World, every, f32, i32, system, u8


class Settings(Params):
    fish: int = 150
    reach: float = 3.0
    current: Vec2 = Vec2(0, 0)
    breeding: bool = True
    label: str = "default"


class Census(Totals):
    fish: int
    caught: int
    sailed: float


class Boat(Archetype, swept=True, margin=1.0):
    pos: Vec2
    half: Vec2 = Vec2(1, 0.5)
    vel: Vec2
    cargo: f32
    bumps: i32 = -1
    last_bump: Vec3
    seen: int


class Pier(Archetype, static=True, swept=True, cell_size=16):
    pos: Vec2
    half: Vec2
    dents: int


class Fish(Archetype):
    pos: Vec2
    age: u8
    hooked: bool


class Logbook(Archetype):
    boat: int
    cargo: float
    luck: int
    label_length: int


def grid() -> Grid:
    return Grid(lo=(0, 0), hi=(64, 64), wrap=True, cell_size=32, tree_threshold=1, tree_tightness=1.0)


def setup(world: World, p: Settings) -> None:
    rng = world.rng
    boats = world.spawn(Boat, pos=rng.integers(64, size=(8, 2)), vel=rng.integers(-12, 13, (8, 2)) / 4)
    world.spawn(Pier, pos=[(16, 32), (48, 32)], half=(2, 28))
    world.spawn(Fish, pos=rng.integers(64, size=(p.fish, 2)), age=rng.integers(20, size=p.fish))
    world.spawn(Logbook, boat=boats[:2])


@system
def look(me: Boat, ctx: Context, p: Settings) -> None:
    lo, hi = me.pos - 4, me.pos + 4
    me.seen += ctx.within(Fish, center=me.pos, radius=5).count()
    me.seen += ctx.in_box(Pier, lo=lo, hi=hi).count() + ctx.centers_in_box(Fish, lo=lo, hi=hi).count()
    me.seen += ctx.in_frustum(Fish, planes=((1.0, 0.0, -50.0), (0.0, 1.0, -50.0))).count()
    for fish in ctx.nearest(Fish, center=me.pos, k=2, max_distance=9):
        me.seen += fish.id + int(ctx.distance(me.pos, fish.pos))
    for boat in ctx.nearest_neighbors(Boat, k=1):
        me.seen += int(ctx.offset(me.pos, boat.pos).x)
    for pier, distance in ctx.ray(Pier, origin=me.pos, direction=Vec2(1, 0), max_distance=20):
        me.seen += pier.id + int(distance)
    for contact in ctx.contacts(Pier):
        me.bumps += 10 if contact.began else 1
        me.last_bump = Vec3(contact.time, contact.point.y, contact.normal.x)
        ctx.add(contact.other, "dents", 1)
    for fish in ctx.neighbors(Fish, radius=p.reach).sample(2):
        ctx.claim(fish)


@system
def sail(me: Boat, ctx: Context, census: Census) -> None:
    for fish in ctx.won(Fish):
        me.cargo += fish.age / 4
        census.caught += 1
    me.pos += me.vel
    census.sailed += abs(me.vel.x) * ctx.dt


@system
def swim(me: Fish, ctx: Context, p: Settings, census: Census) -> None:
    census.fish += 1
    if me.hooked or me.age > 24:
        ctx.destroy(me)
    elif p.breeding and ctx.random() < 0.08:
        ctx.spawn(Fish, pos=me.pos).age = 1
    me.hooked = ctx.claimed_by(Boat).count() > 0
    me.age += 1
    me.pos += p.current + Vec2(ctx.randint(-1, 2), ctx.randint(-1, 2))


@system
def note(me: Logbook, ctx: Context) -> None:
    for boat in ctx.get(Boat, me.boat):
        me.cargo = boat.cargo
    for fish in ctx.sample(Fish, 1):
        me.luck += fish.id * ctx.tick + (ctx.normal() > 0)


@every(5)
def stock(world: World, p: Settings) -> None:
    world.spawn(Fish, pos=world.rng.integers(64, size=(3, 2)))
    world.write(Logbook, world.read(Logbook)["id"], label_length=len(p.label))

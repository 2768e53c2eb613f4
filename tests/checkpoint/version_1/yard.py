"""The model of `yard.ckpt`. Change neither. Its arithmetic is exact, so it runs alike on every processor.

The file was saved with seed=7 and dt=0.5, after `set(speed=0.5, label="saved")`, `remove("unwanted")`,
`destroy([4])`, `retune(budget_ms=2)` and `step(3)`.
"""

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, Vec3, World, every, f32, i32, system, u8


class Settings(Params):
    speed: float = 1.0
    label: str = "default"
    wind: Vec2 = Vec2(1, 0)


class Crate(Archetype, swept=True):
    pos: Vec2
    half: Vec2 = Vec2(0.5, 0.5)
    moving: bool
    touches: int


class Pebble(Archetype, static=True):
    pos: Vec2


class Note(Archetype):
    wide: float
    big: int
    single: f32
    small: i32 = -5
    byte: u8
    triple: Vec3


class Count(Totals):
    ticks: int
    distance: float


def grid() -> Grid:
    return Grid(lo=(0, 0), hi=(64, 64), wrap=(True, False), cell_size=32, tree_threshold=2, tree_tightness=1.0)


def setup(world: World) -> None:
    world.spawn(Crate, pos=[(1, 1), (3.25, 1), (63, 40), (9, 9)], moving=[True, False, True, False])
    world.spawn(Note, wide=[0.1, -1e300], big=[2**62, -1], single=0.25, byte=255, triple=(1, 2, 3))
    world.spawn(Pebble, pos=[(n % 16, n // 16) for n in range(160)])
    world.rng.integers(10, size=3)


@system
def push(me: Crate, ctx: Context, p: Settings, count: Count) -> None:
    for contact in ctx.contacts(Crate):
        me.touches += 10 if contact.began else 1
    for _ in ctx.sample(Note, 1):
        count.ticks += ctx.tick
    if me.moving:
        me.pos += p.wind * p.speed
        count.distance += p.speed * ctx.dt


@system
def unwanted(me: Note) -> None:
    me.big = 0


@every(4)
def tell(p: Settings) -> None:
    print(p.label)

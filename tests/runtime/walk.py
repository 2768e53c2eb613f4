"""The model that these tests run: walkers on a torus, and a total that shows the value of a parameter."""

from tickfence import Archetype, Grid, Params, Totals, Vec2, World, system


class Settings(Params):
    count: int = 200
    stride: int = 1
    drift: Vec2 = Vec2(0.3, 0.1)
    moving: bool = True


class Sum(Totals):
    strides: int


class Walker(Archetype):
    pos: Vec2
    age: int


def grid() -> Grid:
    return Grid(lo=(0, 0), hi=(40, 40), wrap=True, cell_size=10)


def setup(world: World, p: Settings) -> None:
    world.spawn(Walker, pos=world.rng.uniform(0, 40, (p.count, 2)))


@system
def walk(me: Walker, p: Settings, total: Sum) -> None:
    total.strides += p.stride // p.stride * p.stride
    me.age += 1
    if p.moving:
        me.pos += p.drift

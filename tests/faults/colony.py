"""A small model that grows, so that each checkpoint needs more of a disk than the last."""

from tickfence import Archetype, Context, Params, Totals, World, every, system


class Settings(Params):
    label: str = ""
    save_in: str = ""


class Ant(Archetype):
    load: float


class Store(Totals):
    load: float


def setup(world: World) -> None:
    world.spawn(Ant, 500)


@system
def carry(me: Ant, ctx: Context, store: Store) -> None:
    me.load += ctx.random()
    store.load += me.load


@every(1)
def hatch(world: World) -> None:
    world.spawn(Ant, load=world.rng.random(100))


@every(4)
def save(world: World, p: Settings) -> None:
    if p.save_in:
        world.save(p.save_in)

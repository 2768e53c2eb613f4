"""Deffuant, Neau, Amblard and Weisbuch, "Mixing beliefs among interacting agents" (2000)."""

from tickfence import Archetype, Context, Params, World, system


class Settings(Params):
    threshold: float = 0.2


class Person(Archetype):
    opinion: float


def setup(world: World):
    world.spawn(Person, opinion=world.rng.random(2000))


@system(order="random")
def talk(me: Person, ctx: Context, p: Settings):
    other = next(ctx.sample(Person, 1))
    if abs(gap := other.opinion - me.opinion) < p.threshold:
        me.opinion, other.opinion = me.opinion + gap / 2, other.opinion - gap / 2

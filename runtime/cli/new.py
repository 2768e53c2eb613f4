"""`tickfence new`: a starter model, for a user who has no checkout."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from tickfence.errors import ConfigError

STARTER = '''\
"""A rumour spreads through a wandering crowd. Change anything, and run it again."""

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, every, system


class Settings(Params):
    """Change one with `--set chance=0.2`."""

    count: int = 10_000
    size: float = 200.0
    speed: float = 0.5
    earshot: float = 2.0
    chance: float = 0.5


class Person(Archetype):
    pos: Vec2
    knows: bool


class Census(Totals):
    informed: int


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    ids = world.spawn(Person, pos=world.rng.uniform(0, p.size, (p.count, 2)))
    world.write(Person, ids[:10], knows=True)


# Systems run in this order, once a tick for every Person. Each assigns only to `me`.
@system
def listen(me: Person, ctx: Context, p: Settings, census: Census) -> None:
    for other in ctx.neighbors(Person, p.earshot):
        if other.knows and ctx.random() < p.chance:
            me.knows = True
    if me.knows:
        census.informed += 1


@system
def wander(me: Person, ctx: Context, p: Settings) -> None:
    me.pos += Vec2(ctx.normal(), ctx.normal()) * p.speed


# A hook is ordinary Python, run between ticks.
@every(50)
def report(world: World, census: Census) -> None:
    print(f"tick {world.tick}: {census.informed:,} of {world.count(Person):,} have heard")
'''


def new(file: Annotated[Path, Argument(metavar="FILE", help="The Python file to write.", show_default=False)]) -> None:
    """Write a small model to start from."""
    if file.suffix != ".py":
        raise ConfigError(f"A model is a Python file, and {file} does not end in .py. Try {file.stem or 'model'}.py.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(file, "x") as opened:
            opened.write(STARTER)
    except OSError as error:
        problem = "It already exists" if file.exists() else error.strerror
        raise ConfigError(f"Cannot write {file}: {problem}. Choose another name.") from None
    print(f"Wrote {file}. Run it with:\n\n    tickfence run {shlex.quote(str(file))} --ticks 200")

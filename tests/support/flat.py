"""Small open 2D worlds of points, for tests of the fence."""

from collections import Counter

import numpy as np

from tests.support.scenes import FLAT
from tickfence import Grid, World
from tickfence.runtime.world import engine_of

Body, move, churn = FLAT.model.Body, FLAT.model.move, FLAT.model.churn
SIZE = 100.0
TREES = {"tree_threshold": 2, "tree_tightness": 2.0}


def flat_world(count=0, *, workers=0, **settings):
    """Uniform bodies, which move by their `step`."""
    world = World(Grid((0, 0), (SIZE, SIZE), **settings), workers=workers, seed=7)
    world.spawn(Body, pos=world.rng.uniform(0, SIZE, (count, 2)))
    world.submit(move)
    return world


def send(world, goals):
    """Have the next tick take the bodies, in id order, to these places."""
    bodies = world.read(Body)
    world.write(Body, bodies["id"], step=goals - bodies["pos"])


def halt(world):
    world.write(Body, world.read(Body)["id"], step=(0, 0))


def wander(world, ticks, length):
    """The counters of some ticks of a random walk that stays inside the world."""
    history = []
    for _ in range(ticks):
        pos = world.read(Body)["pos"]
        goals = np.abs(pos + world.rng.uniform(-length, length, pos.shape))
        send(world, np.clip(SIZE - np.abs(SIZE - goals), 0.01, SIZE - 0.01))
        history.append(world.step().counters)
    return history


def rest(world, ticks):
    halt(world)
    return [world.step().counters for _ in range(ticks)]


def summed(history):
    sums = Counter()
    for counters in history:
        sums.update(counters)
    return sums


def store_of(world, name="Body"):
    return engine_of(world).registry[name].store

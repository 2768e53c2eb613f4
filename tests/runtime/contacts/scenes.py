"""Seeded worlds that favour the hard places, and a check of each tick against the oracle."""

import itertools

import numpy as np

from tests.runtime.contacts import oracle
from tests.runtime.contacts.models import KINDS, MOVES
from tickfence import Grid

LO, SIDE = -16, 64
WRAPS = [(False, False), (True, True), (False, False, False), (True, False, True)]


def grid_for(wrap, **settings):
    return Grid(lo=(LO,) * len(wrap), hi=(LO + SIDE,) * len(wrap), wrap=wrap, **settings)


def bodies(rng, archetype, count, dims, lattice):
    """Still, slow and fast; of no size, thin, small and huge; some outside the world. A lattice makes exact ties."""
    shape = (count, dims)
    fields = {
        "pos": rng.uniform(LO - 3, LO + SIDE + 3, shape),
        "vel": rng.uniform(-1, 1, shape) * rng.choice([0, 1, 6, 40], (count, 1), p=[0.2, 0.4, 0.3, 0.1]),
        "half": rng.random(shape) * rng.choice([0, 1, 4, 25], shape, p=[0.2, 0.5, 0.27, 0.03]) * (dims - 1),
    }
    return {name: np.rint(v) if lattice else v for name, v in fields.items() if name in archetype.__annotations__}


def populate(world, rng, dims, count, lattice):
    for archetype in KINDS[dims]:
        world.spawn(archetype, **bodies(rng, archetype, count, dims, lattice))
    world.submit(MOVES[dims])


class Referee:
    """Steps a world, and compares every pair of archetypes with the oracle."""

    def __init__(self, world, wrap):
        self.world, self.kinds, self.periods = world, KINDS[len(wrap)], np.multiply(wrap, SIDE)
        self.touching = set()

    def step(self):
        world, wall = self.world, self.kinds[2]
        moves = {kind: oracle.Moves.coming(world, kind) for kind in self.kinds}
        report = world.step()
        moves = {kind: before.only(world.read(kind)["id"]) for kind, before in moves.items()}
        touching = set()
        for a, b in itertools.combinations_with_replacement(self.kinds, 2):
            expected = [] if a is b is wall else oracle.contacts(moves[a], moves[b], self.periods)
            listed = [(i, j, time, frozenset((i, j)) not in self.touching) for time, i, j in expected]
            assert world.contacts(a, b).tolist() == listed
            if a is not b:
                assert world.contacts(b, a)[["time", "a", "b"]].tolist() == sorted((t, j, i) for t, i, j in expected)
            touching |= {frozenset(pair) for _, *pair in expected}
        assert report.counters["contacts"] == len(touching) > 0
        self.touching = touching
        world.validate()
        return report

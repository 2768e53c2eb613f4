"""`World.destroy` of few ids and of many, against Python's sets."""

import numpy as np
import pytest

from tickfence import Archetype, Vec2
from tickfence.runtime.world import engine_of


class Ant(Archetype):
    pos: Vec2
    mark: int


class Ledger(Archetype):
    mark: int


@pytest.mark.parametrize("count", [1, 5, 63, 900, 30_000])
@pytest.mark.parametrize("indexed", [False, True])
def test_exactly_the_given_ids_die_whether_repeated_dead_or_of_several_archetypes(new_world, count, indexed):
    world, rng, living = new_world(), np.random.default_rng(count), set()
    for _ in range(3):
        ants = world.spawn(Ant, pos=rng.uniform(0, 100, (4_000, 2)))
        ledgers = world.spawn(Ledger, 100)
        living |= {*ants.tolist(), *ledgers.tolist()}
        if indexed:
            world.write(Ant, ants, mark=1)
        ids = rng.integers(rng.choice([1, 200]), ledgers[-1], count)
        ids = np.repeat(ids, 2)[::-1]
        world.destroy(ids)
        living -= set(ids.tolist())
        world.validate()
        assert {*world.read(Ant)["id"].tolist(), *world.read(Ledger)["id"].tolist()} == living


def test_destroying_many_builds_no_id_index(new_world):
    world = new_world()
    ids = world.spawn(Ant, pos=np.random.default_rng(0).uniform(0, 100, (10_000, 2)))
    world.destroy(ids[1:-1])
    assert world.read(Ant)["id"].tolist() == [1, 10_000]
    assert not engine_of(world).registry["Ant"].table.index.capacity

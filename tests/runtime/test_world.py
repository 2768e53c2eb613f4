"""`World` from Python: what it accepts, and that what it refuses changes nothing."""

import math

import numpy as np
import pytest

from tickfence import Archetype, CapacityError, ConfigError, Context, Grid, Vec2, World, system, u8
from tickfence.shm_layout import linux

SQUARE = Grid(lo=(0, 0), hi=(100, 100))


class Crate(Archetype):
    pos: Vec2
    half: Vec2 = Vec2(1, 1)
    weight: float = 2.5
    colour: u8


class Label(Archetype):
    crate: int


def test_one_value_serves_all_rows_and_reads_are_copies_in_id_order(new_world):
    world = new_world()
    places = world.rng.uniform(0, 100, (500, 2)).astype(np.float32)
    assert world.spawn(Crate, pos=places, colour=3.0).tolist() == list(range(1, 501))
    assert world.spawn(Label, 2, crate=[7, 8]).tolist() == [501, 502]
    assert world.spawn("Crate", 2, pos=(4, 5), half=[Vec2(0, 0), Vec2(2, 3)]).tolist() == [503, 504]
    assert world.spawn(Crate, pos=[]).tolist() == []
    crates = world.read(Crate)
    assert crates["pos"].tolist() == [*places.tolist(), [4, 5], [4, 5]]
    assert (set(crates["weight"]), crates["half"][-3:].tolist()) == ({2.5}, [[1, 1], [0, 0], [2, 3]])
    crates["colour"][:] = 9
    assert world.read("Crate")["colour"].tolist() == [3] * 500 + [0, 0]


def test_edits_are_seen_at_once(new_world):
    world = new_world()
    world.spawn(Crate, pos=[(10, 10), (20, 20), (30, 30)])
    world.spawn(Label)
    world.write(Crate, [3, 1], pos=[(90, 90), (91, 90)], weight=[7, 8])
    assert world.within(Crate, (90, 90), 2).tolist() == [1, 3]
    for _ in range(2):
        world.destroy([4, 1, 1])
    assert (world.read(Crate)["weight"].tolist(), world.count(Label)) == ([2.5, 7], 0)
    world.validate()


def test_the_digest_follows_ids_and_fields_and_not_layout(new_world):
    digests = []
    for cell_size, weight, skipped in ((3, 1, 0), (50, 1, 0), (50, 2, 0), (50, 1, 1)):
        world = new_world(Grid(lo=(0, 0), hi=(100, 100), cell_size=cell_size))
        world.destroy(world.spawn(Label, skipped))
        world.spawn(Crate, pos=world.rng.uniform(0, 100, (300, 2)), weight=weight)
        digests.append(int(world.digest(), 16))
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


REFUSED = {
    r"Crate.pos in row 1 has NaN": lambda world: world.spawn(Crate, pos=[(1, 1), (2, math.nan)]),
    r"Crate.pos in row 0 has inf": lambda world: world.write(Crate, [1], pos=(math.inf, 0)),
    r"Crate.half in row 0 has -1": lambda world: world.spawn(Crate, half=(-1, 1)),
    r"given shape \(2, 3\). Give \(2,\) for all rows": lambda world: world.spawn(Crate, pos=np.zeros((2, 3))),
    r"rows of different lengths": lambda world: world.spawn(Crate, pos=[(1, 1), (1,)]),
    r"Crate.weight has 3 rows, but 'pos' has 2": lambda world: world.spawn(Crate, pos=np.ones((2, 2)), weight=[1] * 3),
    r"has 2 rows, but count is 5": lambda world: world.spawn(Crate, 5, weight=[1, 2]),
    r"count=-1 must be a whole number": lambda world: world.spawn(Crate, -1),
    r"no field 'wieght'. Did you mean 'weight'": lambda world: world.spawn(Crate, wieght=1),
    r"Ids are given by the world": lambda world: world.spawn(Crate, id=9),
    r"Crate.colour in row 1 is 300, but u8": lambda world: world.write(Crate, [1, 2], weight=0, colour=[1, 300]),
    r"Label.crate in row 0 is 1.5": lambda world: world.spawn(Label, crate=1.5),
    r"Label.crate in row 0 is 1e\+30": lambda world: world.spawn(Label, crate=10**30),
    r"is 'heavy' in row 1, which is not a number": lambda world: world.spawn(Crate, weight=[1, "heavy"]),
    r"is None, which is not a number": lambda world: world.spawn(Crate, weight=None),
    r"The id 3 in row 1 is not a living Crate": lambda world: world.write(Crate, [1, 3], weight=0),
    r"The id 4 in row 0 was never issued": lambda world: world.write(Crate, [4], weight=0),
    r"The id 0 in row 1 was never issued": lambda world: world.destroy([1, 0]),
    r"The id 1 is given twice": lambda world: world.write(Crate, [1, 1], weight=[1, 2]),
    r"must be an id or a flat list": lambda world: world.destroy([True, False]),
    r"no archetype 'Crates'. Did you mean 'Crate'": lambda world: world.read("Crates"),
    r"is not an archetype": lambda world: world.count(int),
    r"no parameter 'speed'": lambda world: world.set(speed=1),
    r"n=1.5 must be a whole number": lambda world: world.step(1.5),
    r"Make them with `world.spawn": lambda world: Crate(pos=(1, 1)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_wrong_call_says_what_and_where_and_changes_nothing(new_world, message):
    world = new_world()
    world.destroy(world.spawn(Crate, 3)[-1])
    before = world.digest(), repr(world)
    with pytest.raises(ConfigError, match=message):
        REFUSED[message](world)
    assert (world.digest(), repr(world)) == before
    assert world.spawn(Crate).tolist() == [4]


@pytest.mark.parametrize(
    "options", [{"workers": -1}, {"workers": True}, {"seed": -1}, {"dt": 0}, {"tick_timeout": math.nan}, {"name": 3}]
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(ConfigError, match=f"{next(iter(options))}="):
        World(SQUARE, **options)


def test_a_closed_world_says_so():
    with World(SQUARE, workers=0) as world:
        world.step(3)
    world.close()
    assert world.tick == 3
    with pytest.raises(ConfigError, match="closed"):
        world.spawn(Crate)


@pytest.mark.parametrize("count", [2 * 10**9, 10**12, 10**30])
def test_more_entities_than_memory_holds_are_refused(new_world, monkeypatch, count):
    monkeypatch.setattr(linux, "available_bytes", lambda: 2**33)
    world = new_world()
    with pytest.raises(CapacityError, match="Use fewer"):
        world.spawn(Crate, count)
    assert world.spawn(Crate).tolist() == [1]


@system
def multiply(me: Label, ctx: Context):
    me.crate += 1
    for _ in range(9):
        ctx.spawn(Label)


def test_a_population_that_outgrows_memory_fails_its_tick_whole(new_world, monkeypatch):
    world = new_world()
    world.spawn(Label, 50_000)
    world.submit(multiply)
    before = world.digest()
    with monkeypatch.context() as patch:
        patch.setattr(linux, "available_bytes", lambda: 0)
        with pytest.raises(CapacityError, match="not enough memory"):
            world.step()
    world.validate()
    assert (world.digest(), world.tick) == (before, 0)
    world.step()
    assert world.count(Label) == 500_000

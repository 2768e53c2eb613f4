"""Arrays as fields, parameters and totals, against numpy."""

import math
from enum import IntEnum

import numpy as np
import pytest

from tests.values.conftest import survives_a_kill_and_a_checkpoint
from tickfence import (
    Archetype,
    Array,
    ConfigError,
    Context,
    Event,
    Max,
    ModelError,
    Params,
    TickError,
    Totals,
    Vec2,
    World,
    every,
    f32,
    system,
    u8,
)
from tickfence.merges import merge
from tickfence.runtime.world import engine_of


class Mood(IntEnum):
    CALM = 2
    ANGRY = 5


class Rules(Params):
    mixing: Array[float] = Array([[1.0, 0.2, 0.0], [0.5, 1.0, 3.0]])
    winds: Array[Vec2] = Array([Vec2(1, 2)])
    blows: bool = False


class Census(Totals):
    by_kind: Array[int] = Array.zeros((2, 3))
    mass: Array[float] = Array.zeros(3)
    flow: Array[Vec2] = Array.zeros(2)


class Gift(Event):
    goods: Array[u8] = Array([7, 8])


class Trader(Archetype):
    pos: Vec2
    kind: int
    friend: int
    weight: float
    bag: Array[u8] = Array.zeros(5)
    grid: Array[f32] = Array([[1, 2, 3], [4, 5, 6]])
    path: Array[Vec2] = Array.zeros(2)
    moods: Array[Mood] = Array.zeros(3)
    seen: Array[bool] = Array.zeros(40)
    score: float
    gifts: int
    choice: int


def heaviest(row):
    return max(range(len(row)), key=lambda i: row[i])


@system
def trade(me: Trader, ctx: Context, p: Rules, census: Census) -> None:
    for i in range(len(me.bag)):
        me.bag[i] += i
    me.bag[me.kind] += 10
    me.grid[1] = me.grid[0, :]
    me.grid[me.kind % 2][-1] *= 2
    me.path[me.kind % 2] += p.winds[-1]
    me.moods[me.kind] = Mood.ANGRY
    me.seen[me.id % 40] = True
    me.score = sum(weight * k for k, weight in enumerate(p.mixing[me.kind % 2])) + p.mixing.shape[1] + heaviest(me.bag)
    me.choice = ctx.choice(p.mixing[0, :])
    census.by_kind[me.id % 2, me.kind] += 1
    census.by_kind[0][0] -= me.weight > 0
    census.mass[me.kind] += me.weight
    census.flow[me.id % 2] += me.pos
    for friend in ctx.get(Trader, me.friend):
        me.score += friend.bag[me.kind] + friend.bag[4]
        ctx.add(friend, "bag", 1, index=me.kind)
        ctx.add(friend, "path", Vec2(1, 0), index=-1)
    if me.id % 9 == 0:  # after all the rest, which lanes must then take back
        ctx.emit(Gift, to=me.friend).goods[0] = me.kind


@system
def receive(me: Trader, ctx: Context, p: Rules, census: Census) -> None:
    me.grid[0, 0] += census.by_kind[1, me.kind]
    for gift in ctx.events(Gift):
        me.gifts += gift.goods[0] + gift.goods[-1]
    if p.blows:
        raise ValueError


@system
def breed(me: Trader, ctx: Context) -> None:
    me.grid[0, 1] += 1  # in place, in the bank that an earlier system filled
    me.grid[0, 1] += sum(other.bag[0] for other in ctx.neighbors(Trader, 4.0))
    if me.id % 50 == 0:
        child = ctx.spawn(Trader, me.pos)
        child.bag, child.path[:] = me.bag, Vec2(3, 4)
        child.bag[0] = 99


SYSTEMS = (trade, receive, breed)
COUNT = 400


def traders(world):
    rng = np.random.default_rng(2)
    weight = rng.normal(size=COUNT) * 10.0 ** rng.integers(-30, 30, COUNT)
    pos, kind, friend = rng.integers(0, 100, (COUNT, 2)), rng.integers(0, 3, COUNT), rng.integers(1, COUNT + 1, COUNT)
    world.spawn(Trader, pos=pos, kind=kind, friend=friend, weight=weight, bag=rng.integers(0, 9, (COUNT, 5)))
    world.submit(*SYSTEMS)
    return world.read(Trader)


def expected(old):
    ids, kind, friend, rows = old["id"], old["kind"], old["friend"] - 1, np.arange(COUNT)
    new = {name: values.copy() for name, values in old.items()}
    new["bag"] += np.arange(5, dtype="u1")
    new["bag"][rows, kind] += 10
    new["grid"][:, 1] = new["grid"][:, 0]
    new["grid"][rows, kind % 2, -1] *= 2
    new["path"][rows, kind % 2] += (1, 2)
    new["moods"][rows, kind], new["seen"][rows, ids % 40] = Mood.ANGRY, True
    new["score"] = np.where(kind % 2, 7.0, 0.2) + 3 + new["bag"].argmax(axis=1)
    new["score"] += old["bag"][friend, kind] + old["bag"][friend, 4]
    np.add.at(new["bag"], (friend, kind), 1)
    np.add.at(new["path"], (friend, 1, 0), 1)
    np.add.at(new["gifts"], friend[ids % 9 == 0], kind[ids % 9 == 0] + 8)
    by_kind = np.histogram2d(ids % 2, kind, (range(3), range(4)))[0]
    by_kind[0, 0] -= (old["weight"] > 0).sum()
    near = (np.square(old["pos"][:, None] - old["pos"]).sum(axis=2) <= 16) & (ids[:, None] != ids)
    new["grid"][:, 0, 0] += by_kind[1, kind]
    new["grid"][:, 0, 1] += 1 + near @ new["bag"][:, 0].astype(int)
    mass = [math.fsum(old["weight"][kind == k]) for k in range(3)]
    return new, {"by_kind": by_kind, "mass": mass, "flow": [old["pos"][ids % 2 == k].sum(axis=0) for k in range(2)]}


def test_arrays_agree_with_numpy_every_way(each_way, monkeypatch, tmp_path):
    monkeypatch.setattr(merge, "PARALLEL_FROM", 1)
    digests = set()
    for world in each_way():
        old = traders(world)
        assert (old["moods"] == Mood.CALM).all() and old["path"].shape == (COUNT, 2, 2)
        (new, sums), before = expected(old), world.digest()
        world.set(blows=True)
        with pytest.raises(TickError):
            world.step()
        assert world.digest() == before
        world.set(blows=False)
        totals, now = world.step().totals, world.read(Trader)
        for name in new.keys() - {"choice"}:
            np.testing.assert_array_equal(now[name][:COUNT], new[name], name)
        for name, value in sums.items():
            np.testing.assert_array_equal(totals[f"Census.{name}"], value, name)
        assert set(now["choice"][:COUNT]) == {0, 1}
        assert now["bag"][COUNT:].tolist() == [[99, *bag[1:]] for bag in new["bag"][49::50].tolist()]
        assert (now["path"][COUNT:] == (3, 4)).all() and (now["grid"][COUNT:] == [[1, 2, 3], [4, 5, 6]]).all()
        world.set(mixing=np.arange(14.0).reshape(2, 7))
        survives_a_kill_and_a_checkpoint(world, SYSTEMS, tmp_path)
        assert world.history()["Census.flow"].shape == (2, 2, 2)
        world.validate()
        digests.add(world.digest())
    assert len(digests) == 1


class Sums(Totals):
    of: Array[float] = Array.zeros(300)


class Term(Archetype):
    bin: int
    value: float


@system
def add_up(me: Term, sums: Sums) -> None:
    sums.of[me.bin] += me.value


def test_a_float_histogram_is_the_exact_sum_rounded_once(new_world):
    rng, big, tiny = np.random.default_rng(0), np.finfo(float).max, 5e-324
    scales = [2.0 ** rng.integers(top - rng.integers(1, 120), top, 20) for top in rng.integers(-1000, 1018, 280)]
    terms = [list(rng.normal(size=20) * scale) for scale in scales]
    terms += [
        [1, 2.0**-53],
        [1, 2.0**-53, tiny],
        [-1 - 2.0**-52, -(2.0**-53)],
        [1e300, tiny, -1e300],
        [tiny] * 3,
        [big],
    ]
    wanted = [*map(math.fsum, terms), big, math.inf, -math.inf, math.nan, math.nan]
    terms += [[big, big, -big], [big, big], [-math.inf, 1], [math.inf, -math.inf], [math.nan, 1]]
    world = new_world(workers=2)
    world.spawn(Term, bin=np.repeat(range(len(terms)), list(map(len, terms))), value=np.concatenate(terms))
    world.submit(add_up)
    np.testing.assert_array_equal(world.step().totals["Sums.of"][: len(terms)], wanted)


class Series(Params):
    daily: Array[float] = Array([0.0])


@system
def follow(me: Term, ctx: Context, p: Series) -> None:
    me.bin, me.value = len(p.daily), sum(p.daily)


def test_a_parameter_changes_size_with_no_compiling(new_world):
    world = new_world(workers=1)
    world.spawn(Term)
    world.submit(follow)
    timetable = engine_of(world).timetable
    for size in (3, 500_000, 0, 1):
        world.set(daily=(given := np.arange(size)))
        given[:] = 0
        world.step()
        assert [world.read(Term)[name][0] for name in ("bin", "value")] == [size, size * (size - 1) / 2]
    assert engine_of(world).timetable is timetable
    for wrong, shape in (([[1, 2]], r"\(1, 2\)"), (5, r"\(\)")):
        with pytest.raises(ConfigError, match=rf"has shape {shape}, but Array\[float\] takes shape \(n,\)"):
            world.set(daily=wrong)


def test_a_hook_gets_numpy_arrays_and_may_change_a_total_in_place(each_way, tmp_path):
    @every(1)
    def look(world: World, sums: Sums, p: Series) -> None:
        assert type(p.daily) is np.ndarray and not p.daily.flags.writeable
        if world.tick == 1:
            sums.of[2] = 8

    @system
    def read(me: Term, sums: Sums) -> None:
        me.value = sums.of[2]

    for world in each_way("lanes", "debug"):
        world.spawn(Term)
        world.submit(look, read)
        world.step(3)
        world.save(tmp_path / "saved")
        with World.restore(tmp_path / "saved", workers=0) as restored:
            assert restored.history()["Sums.of"][:, 2].tolist() == [8, 8, 8] and restored.read(Term)["value"] == 8


MODEL = """
import numpy as np
from tickfence import *

class Rules(Params):
    mixing: Array[float] = Array([[1.0, 0.2]])

class Census(Totals):
    ages: Array[int] = Array.zeros(4)

class Owl(Archetype):
    age: int = 4
    bag: Array[u8] = Array.zeros(3)

@system
def act(me: Owl, ctx: Context, p: Rules, census: Census):
    {line}
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("me.bag[me.age] = 1", "'act' failed on Owl 1 .*the index 4 is out of range for Owl.bag, whose size is 3"),
        ("me.age = me.bag[-me.age]", "the index -4 is out of range for Owl.bag"),
        ("me.age = int(p.mixing[0, 2])", "the index 2 is out of range for axis 1 of Rules.mixing"),
        ("census.ages[me.age] += 1", "the index 4 is out of range for Census.ages"),
        ("ctx.add(me, 'bag', 1, index=3)", "the index 3 is out of range for Owl.bag"),
        ("ctx.add(me, 'bag', 256, index=2)", r"added 256 to Owl.bag\[2\] of entity 1, but u8 holds"),
        ("ctx.add(me, 'bag', 1)", "Say which, as in index=k"),
        ("ctx.add(me, 'age', 1, index=0)", "'age' is no array"),
        ("me.bag[0] = me.age * 64", "element of Owl.bag holds whole numbers from 0 to 255"),
        ("me.bag[me.age / 4] = 1", "must be a whole number"),
        ("me.bag[0, 1] = 1", "has 1 axis here, and was given 2 indices"),
        ("me.bag[::2] = 1", "has no step"),
        ("me.bag[:] = (1, 2)", "takes 3 elements here, and was given 2"),
        ("me.bag = (1, 2, 3)", r"Write `me.bag\[i\] = ...`, or `me.bag\[:\] = ...`"),
        ("me.bag += 1", "an element at a time"),
        ("me.age = np.argmax(me.bag)", "an element at a time|max\\(range\\(len"),
        ("me.age = me.bag.sum()", r"Write sum\(a\)"),
        ("p.mixing[0, 0] = 1", "Parameters are read-only"),
        ("census.ages[0] = 1", r"as in `totals.ages\[i\] \+= amount`"),
        ("census.ages[0] = census.ages[0] + 1", r"as in `totals.ages\[i\] \+= amount`"),
        ("census.ages[0] += 0.5", "this is a float"),
        ("census.ages[0] += 1; me.age = census.ages[1]", "the sum is not known yet"),
        ("for owl in ctx.get(Owl, 2): owl.bag[0] = 1", "assigns only to `me`"),
    ],
)
def test_a_slip_is_explained_alike_in_debug_mode(each_way, write_file, line, message):
    for world in each_way("no lanes", "debug"):
        with pytest.raises((ModelError, TickError), match=message):
            world.submit(write_file("owls.py", MODEL.format(line=line)))
            world.spawn("Owl", 2)
            world.step()


@pytest.mark.parametrize(
    ("base", "kind", "default", "message"),
    [
        (Archetype, Array[int], None, r"gives the array's shape. Write `= Array.zeros\(8\)`"),
        (Archetype, Array[Vec2], Array([1, 2, 3]), "gives the array's shape"),
        (Archetype, Array[int], Array.zeros(10**12), "an array field can have from 1 to 256"),
        (Archetype, Array[int], Array.zeros(0), "has 0 numbers"),
        (Archetype, Array[int], Array.zeros((2, 2, 2, 2)), "has 4 axes"),
        (Archetype, Array[u8], Array([1, 300]), r"at \[1\] is 300"),
        (Archetype, Array[Mood], Array([2, 3]), "only CALM"),
        (Archetype, Array, Array([1]), r"such as Array\[float\]"),
        (Params, Array[str], Array(["a"]), r"cannot be of type Array\[str\]"),
        (Totals, Array[Max[int]], Array.zeros(2), r"cannot be of type Array\[Max\[int\]\]"),
        (Totals, Array[int], Array.zeros(4097), "an array total can have from 1 to 4,096"),
        (Totals, Array[int], Array.zeros(2) + 1, "starts each tick at zero"),
    ],
)
def test_a_wrong_declaration_is_refused(base, kind, default, message):
    with pytest.raises(ModelError, match=message):
        type("Bad", (base,), {"__annotations__": {"x": kind}} | ({} if default is None else {"x": default}))

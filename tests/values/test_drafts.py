"""First drafts with lists, tuples, slices and tables. Each gives what plain Python gives, in every mode."""

import ctypes
from enum import IntEnum

import numpy as np
import pytest

from tests.support.modes import MODES, world_in
from tickfence import Archetype, Array, Context, Link, ModelError, TickError, Vec2, f32, system
from tickfence.compiler import assemble
from tickfence.runtime.world import engine_of

STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))
MANY = tuple((number * number, number / 4, number % 3 == 0) for number in range(40))
NESTED = ((Vec2(1, 2), Vec2(3, 4)), (Vec2(5, 6), Vec2(7, 8)))
TABLE = np.arange(60_000.0).reshape(200, 300)
TABLES = (TABLE.T, TABLE[::2, ::3].astype(">i4"))


class Move(IntEnum):
    ROCK = 0
    PAPER = 1
    SCISSORS = 4


class Firm(Archetype):
    price: f32


class Shopper(Archetype):
    pos: Vec2
    size: int
    firm: int
    out: Array[float] = Array.zeros(10)
    queue: Array[int] = Array.zeros(5)
    sheet: Array[int] = Array.zeros((3, 4))


class Home(Link[Shopper, Shopper]):
    pass


class School(Link[Shopper, Shopper], directed=False):
    pass


def town(world, *systems):
    rng = np.random.default_rng(1)
    firms = world.spawn(Firm, price=rng.integers(1, 99, 20))
    arrays = {"queue": rng.integers(99, size=(150, 5)), "sheet": rng.integers(99, size=(150, 3, 4))}
    fields = {
        "pos": rng.integers(100, size=(150, 2)),
        "size": rng.integers(40, size=150),
        "firm": rng.choice(firms, 150),
    }
    ids = world.spawn(Shopper, **fields, **arrays)
    for kind in (Home, School):
        world.spawn(kind, source=rng.choice(ids, 200), target=rng.choice(ids, 200))
    before = world.read(Shopper)
    world.submit(*systems)
    world.step()
    return before, world.read(Shopper)


def tuples(me: Shopper) -> None:
    me.out[0], me.out[1] = STEPS[me.size % 8 - 4]
    me.out[2], me.out[3], me.out[4] = MANY[me.size]
    me.out[5] = NESTED[me.size % 2][me.id % 2].y
    me.out[6] = sum(dx * me.size + dy * dy for dx, dy in STEPS if dx != me.id % 2)
    me.out[7] = (me.size, me.id, 7)[me.id % 3]
    me.out[8] = TABLE[me.size, me.id] + TABLES[0][me.id, me.size] + TABLES[1][me.size].sum()


def slices(me: Shopper) -> None:
    me.queue[:-1] = me.queue[1:]
    me.queue[me.size % 4 + 1 :] = me.queue[me.size % 4 : -1]
    me.queue[-9:1] = 3
    me.sheet[1:, :3] = me.sheet[:2, 1:]
    me.sheet[0, 2:] = me.queue[1:][2:99]
    me.out[0], me.out[1] = sum(me.queue[me.size % 7 :]), len(me.sheet[:-1][1][3:1])
    me.out[2], me.out[3] = me.sheet[1:, 1:][-1, 0], me.sheet[1:, 1:].shape[1]


def lists(me: Shopper) -> None:
    kept = [(step, step / 2, step > 4) for step in range(me.size) if step % 3 != me.id % 3]
    if kept:
        me.out[0], me.out[1], me.out[2] = kept[me.id % len(kept)]
    for turn in range(me.size % 4 + 1):
        own = [me.id, turn]
        for step in range(turn):
            own.append(step)
        own[-1] += 5
        me.out[3] += sum(own) * own[turn]
    earlier = [0]
    for turn in range(3):
        now = [turn + me.size]
        me.out[4] += earlier[0] * now[0]
        earlier = now
    ordered = sorted(kept, reverse=True)
    me.out[5] = ordered[0][0] if ordered else -1
    me.out[6] = np.array([[row * column for column in range(3)] for row in range(me.size + 1)]).sum()
    me.out[7] = len(set([step % 7 for step in range(me.size)])) + len(str(me.size) * 40)
    me.out[8] = np.ones(3_000 * me.size + 1).sum() + len([0] * (4_000 * me.size) + [step for step in range(999)])


def idioms(me: Shopper) -> None:
    votes, many = [0] * 4, [0.5] * me.size
    for turn in range(1_500 * (me.id % 2) + me.size):
        votes[turn % 3] += turn
    me.out[0] = votes.index(max(votes)) + 10 * votes.count(0) + sum(many)
    last, halves = [0] * 40, [step / 2 for step in range(me.size)]
    for turn in range(1_500 * (me.id % 2) + me.size):
        last[(turn + me.id) % 40] = turn
    me.out[1] = sum(a * b for a, b in zip(last, halves)) + (3.5 in halves)  # noqa: B905
    me.out[2] = next((at for at, top in enumerate([5, 18, 35], start=1) if me.size < top), 0)
    me.out[3] = sum(at * each for at, each in enumerate(reversed(me.queue[1:])))
    me.out[4] = next(iter(reversed(range(me.id, 400, 7)))) + sum(at * x for at, (x, _) in enumerate(reversed(STEPS)))
    me.out[5] = max(Move, key=lambda move: (move * me.id) % 7) + len(Move) + sorted(me.queue)[1]
    pairs = list(enumerate(me.queue))
    pairs.sort(key=lambda pair: pair[1] % me.id % 3, reverse=True)
    me.out[6] = pairs[0][0] + 10 * pairs.pop()[0]
    options, second = [("stay", 1.0)], ("y", 2)
    options.append(("move", 2.0))
    for _, value in options:
        me.out[7] += value
    for _, number in (("x", 1), second):
        me.out[8], second = me.out[8] + number, ("y", 100)
    for at, name in enumerate(("a", "bc")):
        me.out[9] += at + len(name)


class Row:
    def __init__(self, fields, row):
        vars(self).update({name: values[row].copy() for name, values in fields.items()})


@pytest.mark.parametrize("draft", [tuples, slices, lists, idioms])
@pytest.mark.parametrize(
    ("mode", "order"), [*((mode, None) for mode in MODES if mode != "1 worker"), ("0 workers", "id")]
)
def test_a_draft_gives_what_python_and_numpy_do(mode, order, draft):
    with world_in(mode) as world:
        before, after = town(world, system(order=order)(draft))
    for row in range(150):
        draft(me := Row(before, row))
        for name in ("out", "queue", "sheet"):
            assert getattr(me, name).tolist() == after[name][row].tolist()


@system
def ask(me: Shopper, ctx: Context) -> None:
    larger = [other for other in ctx.neighbors(Shopper, 15) if other.size > me.size]
    me.out[0], me.out[1] = len(larger), larger[ctx.randint(0, len(larger))].size if larger else 99
    me.out[2] = sum(other.id for other in larger)
    me.out[3] = next(ctx.get(Firm, me.firm)).price
    me.out[4] = (ctx.neighbors(Shopper, 4).count() > 0) + 2 * (len(ctx.neighbors(Shopper, 5)) == 0)
    me.out[5] = sum(firm.price * firm.id for firm in ctx.sample(Firm, 1000))


@system
def ask_more(me: Shopper, ctx: Context) -> None:
    me.out[6] = np.array([firm.price for firm in ctx.all(Firm)]).argmin()
    for kind, weight in ((Home, 3.0), (School, 0.5)):
        for link in ctx.links(kind):
            me.out[7] += weight * (link.target.id != me.id)


def test_drafts_over_queries_agree_with_brute_force_and_between_modes():
    digests = set()
    for mode in MODES:
        with world_in(mode) as world:
            before, after = town(world, ask, ask_more)
            firms, homes, schools = map(world.read, (Firm, Home, School))
            digests.add(world.digest())
    assert len(digests) == 1
    sides = (homes, "source"), (schools, "source"), (schools, "target")
    for row, (own, out) in enumerate(zip(before["id"], after["out"], strict=True)):
        gaps = np.where(before["id"] == own, 1e9, ((before["pos"] - before["pos"][row]) ** 2).sum(axis=1))
        larger = (gaps <= 225) & (before["size"] > before["size"][row])
        assert out[1] in before["size"][larger] if larger.any() else out[1] == 99
        degrees = [((each[end] == own) & (each["source"] != each["target"])).sum() for each, end in sides]
        assert [out[0], *out[2:8]] == [
            *(larger.sum(), before["id"][larger].sum(), firms["price"][before["firm"][row] - 1]),
            (gaps <= 16).any() + 2 * (gaps > 25).all(),
            *(firms["price"] @ firms["id"], firms["price"].argmin(), np.dot(degrees, [3, 0.5, 0.5])),
        ]


def test_lists_and_slices_run_in_lanes(new_world):
    world = new_world()
    world.submit(ask, system(slices))
    parts = [built.parts[0] for built in engine_of(world).timetable.systems]
    assert [part.obstacle for part in parts] == [None, None]
    assert not any(loop.obstacle for loop in parts[0].loops)


def test_a_failed_tick_leaves_no_array_behind(new_world):
    @system
    def fail(me: Firm) -> None:
        me.price = np.ones(1_000_000)[me.id + 1_000_000]

    world, mallinfo = new_world(workers=0), ctypes.CDLL(None).mallinfo2
    mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [("words", ctypes.c_size_t * 10)]})
    world.spawn(Firm, 1)
    world.submit(fail)
    held = []
    for _ in range(12):
        with pytest.raises(TickError):
            world.step()
        held.append(mallinfo().words[4] + mallinfo().words[7])  # mapped, and in use on the heap
    assert held[-1] - held[1] < 8_000_000


def test_a_large_table_is_in_shared_memory_once_and_its_values_compile_nothing(new_world, monkeypatch):
    def reading(table):
        def first(me: Firm) -> None:
            me.price = table[me.id]

        def second(me: Firm) -> None:
            me.price += table[-1]

        world = new_world(workers=2)
        world.spawn(Firm, 2)
        world.submit(system(first), system(second))
        held = world.step().counters["shared_bytes"]
        prices = world.read(Firm)["price"].tolist()
        assert all(len(built.parts[0].code.object_code) < 100_000 for built in engine_of(world).timetable.systems)
        world.remove("first")
        world.remove("second")
        return prices, held - world.step().counters["shared_bytes"]

    table = np.arange(1_000_000.0)
    prices, freed = reading(table)
    assert prices == [1_000_000, 1_000_001] and table.nbytes <= freed < 1.5 * table.nbytes
    monkeypatch.delattr(assemble, "build")
    assert reading(2 * table)[0] == [2_000_000, 2_000_002]


MODEL = """
    from tickfence import Archetype, Array, Context, system

    class Firm(Archetype):
        queue: Array[int] = Array.zeros(4)
        sheet: Array[int] = Array.zeros((2, 2))

    @system
    def act(me: Firm, ctx: Context):
        {}
"""


@pytest.mark.parametrize("mode", ["0 workers", "debug"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("me.queue[::2] = 0", "a slice has no step"),
        ("me.sheet[:, 0] = 0", "slices come last"),
        ("me.queue[1:] = me.queue[2:]", "this slice of Firm.queue was given 2 elements"),
        ("me.queue[0] = me.queue[1:][3]", "index 3 is out of range for this slice of Firm.queue"),
        ("me.queue[0] = [step for step in range(me.id)][me.id]", "list index out of range"),
        ("me.queue[0] = ((1, 2), (3, 4))[me.id + 1][0]", "tuple index out of range"),
        ("me.queue[0] = next(ctx.get(Firm, 7)).id", "StopIteration|found nothing"),
    ],
)
def test_a_slip_is_explained_at_its_line(write_file, mode, line, message):
    with world_in(mode) as world, pytest.raises((ModelError, TickError), match=f"(?s)firms.py:9.*({message})"):
        world.submit(write_file("firms.py", MODEL.format(line)))
        world.spawn("Firm", 1)
        world.step()

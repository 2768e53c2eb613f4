"""The rules of a tick, each against an answer worked out with numpy."""

import math

import numpy as np
import pytest

from tickfence import Archetype, Context, Grid, Params, TickError, Totals, Vec2, World, every, system


class Cell(Archetype):
    pos: Vec2
    value: int
    seen: int
    link: int


class Knobs(Params):
    fail_id: int = 0


class Tally(Totals):
    cells: int


def row_of_cells(world, count=300):
    """One unit apart, each linked to the next."""
    x = np.arange(count)
    return world.spawn(Cell, pos=np.c_[x, np.zeros(count)], value=x, link=np.roll(x + 1, -1))


@system
def double(me: Cell):
    me.value *= 2


@system
def increment(me: Cell):
    me.value += 1


@system
def take_from_link(me: Cell, ctx: Context):
    for other in ctx.get(Cell, me.link):
        me.value = 3 * me.value + other.value


@system
def take_again(me: Cell, ctx: Context):
    for other in ctx.get(Cell, me.link):
        me.value -= other.value


@pytest.mark.parametrize("workers", [0, 2])
def test_systems_run_in_order_and_read_others_as_they_were_when_each_began(new_world, workers):
    world = new_world(workers=workers)
    row_of_cells(world)
    world.submit(increment, take_from_link, double, take_again)
    expected = np.arange(300)
    for _ in range(3):
        world.step()
        expected = expected + 1
        expected = 2 * (3 * expected + np.roll(expected, -1))
        expected = expected - np.roll(expected, -1)
        assert world.read(Cell)["value"].tolist() == expected.tolist()


@system
def spread(me: Cell):
    me.pos *= 10


@system
def look(me: Cell, ctx: Context):
    for other in ctx.neighbors(Cell, 15):
        me.seen += int(other.pos.x)
    me.value = int(me.pos.x)


def test_queries_see_the_moves_of_earlier_systems(new_world):
    world = new_world()
    row_of_cells(world, 4)
    world.submit(spread, look)
    world.step()
    cells = world.read(Cell)
    assert cells["seen"].tolist() == [10, 0 + 20, 10 + 30, 20]
    assert cells["value"].tolist() == [0, 10, 20, 30]


@system
def cull(me: Cell, ctx: Context):
    if me.id % 2 == 0:
        ctx.destroy(me)
        ctx.destroy(me)
        ctx.spawn(Cell, me.pos).link = me.id
        for other in ctx.get(Cell, me.id - 1):
            ctx.add(other, "value", 1000)
    me.seen = ctx.within(Cell, Vec2(0, 0), math.inf).count()


@system
def count_again(me: Cell, ctx: Context, tally: Tally):
    tally.cells += 1
    me.link = 100 * ctx.within(Cell, Vec2(0, 0), math.inf).count() + 10 * ctx.sample(Cell, 99).count()
    me.link += ctx.get(Cell, me.id + 1).count()


def test_deaths_and_adds_take_effect_when_the_system_ends_and_births_at_the_fence(new_world):
    world = new_world()
    row_of_cells(world, 6)
    world.submit(cull, count_again)
    assert world.step().totals == {"Tally.cells": 3}
    cells = world.read(Cell)
    assert cells["id"].tolist() == [1, 3, 5, 7, 8, 9]
    assert cells["seen"].tolist() == [6, 6, 6, 0, 0, 0]
    assert cells["link"].tolist() == [330, 330, 330, 2, 4, 6]
    assert cells["value"].tolist() == [1000, 1002, 1004, 0, 0, 0]


class Note(Archetype):
    text: int


@system
def write_twice(me: Cell, ctx: Context):
    first, second = ctx.spawn(Note), ctx.spawn(Cell, me.pos)
    ctx.spawn(Note).text = 10 * me.id + 3
    second.value, first.text = 10 * me.id + 2, 10 * me.id + 1


@system
def write_last(me: Cell, ctx: Context):
    ctx.spawn(Note).text = -me.id


@pytest.mark.parametrize("workers", [0, 2])
def test_ids_are_world_wide_and_follow_system_then_caller_then_call(new_world, workers):
    world = new_world(workers=workers)
    parents = world.spawn(Cell, pos=world.rng.uniform(0, 100, (3000, 2)))
    world.destroy(parents[-1])
    world.submit(write_twice, write_last)
    world.step()
    notes, cells = world.read(Note), world.read(Cell)
    born = dict(zip(notes["id"], notes["text"], strict=True)) | dict(zip(cells["id"], cells["value"], strict=True))
    expected = [10 * parent + call for parent in parents[:-1] for call in (1, 2, 3)] + list(-parents[:-1])
    assert [born[entity_id] for entity_id in range(3001, 3001 + len(expected))] == expected
    assert world.spawn(Note).tolist() == [3001 + len(expected)]


def test_the_flock_has_one_digest_on_any_number_of_workers(request):
    path, starts, ends = request.config.rootpath / "examples" / "flock.py", set(), set()
    for workers in (0, 1, 2, 5):
        with World.load(path, params={"count": 1500, "size": 39}, workers=workers, seed=3) as world:
            starts.add(world.digest())
            world.step(200)
            world.validate()
            ends.add(world.digest())
    assert len(starts) == len(ends) == 1
    assert starts != ends


@system
def stir(me: Cell, ctx: Context, tally: Tally):
    tally.cells += 1
    for other in ctx.sample(Cell, 2):
        ctx.add(other, "value", me.id)
        ctx.claim(other)
    if ctx.random() < 0.1:
        ctx.destroy(me)
    if ctx.random() < 0.1:
        ctx.spawn(Cell, me.pos + 1)


@system
def wander(me: Cell, ctx: Context):
    me.seen += ctx.won(Cell).count()
    me.pos += Vec2(ctx.normal(), ctx.normal()) * 9


@system
def trip(me: Cell, knobs: Knobs):
    if me.id == knobs.fail_id or knobs.fail_id < 0:
        raise ValueError("tripped")


@pytest.mark.parametrize("workers", [0, 2])
def test_a_tick_that_fails_after_births_deaths_adds_and_claims_leaves_no_trace(new_world, workers):
    world, twin = new_world(workers=workers), new_world()
    for each in (world, twin):
        row_of_cells(each, 2000)
        each.submit(stir, wander, trip)
        each.step(2)
    before = world.digest()
    world.set(fail_id=-1)
    for _ in range(2):
        with pytest.raises(TickError, match=r"'trip' failed on Cell \d+ in tick 2: ValueError: tripped"):
            world.step()
        world.validate()
        assert (world.digest(), world.tick) == (before, 2)
    world.set(fail_id=0)
    assert world.step(3).totals == twin.step(3).totals
    assert world.digest() == twin.digest()
    assert world.history()["Tally.cells"].tolist() == twin.history()["Tally.cells"].tolist()


@system
def lose(me: Cell, knobs: Knobs):
    if me.id == knobs.fail_id:
        me.pos = Vec2(math.nan, 0)


@pytest.mark.filterwarnings("ignore:System")
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("order", [(lose, spread), (spread, lose), (spread, increment, take_again, lose, wander)])
def test_a_nan_position_names_the_one_system_that_made_it(new_world, workers, order):
    world = new_world(workers=workers)
    row_of_cells(world)
    world.submit(*order)
    world.set(fail_id=250)
    before = world.digest()
    with pytest.raises(TickError, match=r"System 'lose' set pos of Cell 250 to Vec2\(nan, .* in tick 0") as caught:
        world.step()
    assert "me.pos = Vec2(math.nan, 0)" in str(caught.value)
    world.validate()
    assert world.digest() == before
    world.set(fail_id=0)
    world.step()
    world.validate()


@system
def spin(me: Cell, knobs: Knobs):
    me.value += 1
    while me.id == knobs.fail_id:
        me.seen += 1


@pytest.mark.parametrize("workers", [0, 1])
def test_an_endless_tick_times_out_and_the_next_one_runs(new_world, workers):
    world = new_world(workers=workers, tick_timeout=1.5)
    row_of_cells(world, 5)
    world.submit(spin)
    world.set(fail_id=3)
    before = world.digest()
    with pytest.raises(TickError, match=r"(?s)(?=.*tick_timeout of 1.5 s)(?=.*'spin')"):
        world.step()
    assert (world.digest(), world.tick) == (before, 0)
    world.set(fail_id=0)
    world.step()
    assert world.read(Cell)["value"].tolist() == [1, 2, 3, 4, 5]


def test_a_hook_that_raises_fails_the_step_and_its_tick_stands(new_world):
    @every(2)
    def watch(world: World):
        raise KeyError("lost")

    world = new_world(Grid(lo=(0, 0), hi=(9, 9)))
    row_of_cells(world, 1)
    world.submit(increment, watch)
    with pytest.raises(TickError, match=r"test_rules.py:\d+: The hook 'watch' failed .* KeyError: 'lost'"):
        world.step(5)
    assert (world.tick, world.read(Cell)["value"][0]) == (2, 2)
    world.step()
    assert world.tick == 3

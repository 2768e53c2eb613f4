"""`ctx.set`, against dictionaries in plain Python."""

import math
from enum import IntEnum

import numpy as np
import pytest
from scipy import stats

from tests.support.modes import MODES, world_in
from tests.support.plans import forced_plan
from tickfence import Archetype, Array, Context, ModelError, Params, Raster, TickError, Vec2, f32, system, u8


class Mood(IntEnum):
    CALM = 0
    CROSS = 5


class Fuse(Params):
    blows: bool = False


class Voter(Archetype):
    friend: int
    offer: float
    told_by: int
    told: Vec2
    notes: Array[u8] = Array.zeros(3)
    least: f32 = 0.5
    most: int = 40
    is_known: bool
    mood: Mood
    order: int


@system
def tell(me: Voter, ctx: Context) -> None:
    me.order = 1
    for other in ctx.get(Voter, me.friend):
        ctx.add(other, "order", 10)
        ctx.set(other, "order", 100)
        ctx.set(other, "told_by", -1)
        ctx.set(other, "told_by", me.id)
        ctx.set(other, "told", Vec2(me.id, -me.id))
        ctx.set(other, "notes", me.id % 200, index=1)
        ctx.set(other, "least", me.offer, keep=min)
        ctx.set(other, "most", me.id, max)
        ctx.set(other, "is_known", True)
        ctx.set(other, "mood", Mood.CROSS)


@system
def blow(me: Voter, p: Fuse) -> None:
    me.friend //= 1 - p.blows


def crowd(world, count):
    rng = np.random.default_rng(1)
    offers = np.where(rng.random(count) < 0.2, math.nan, rng.random(count))
    world.spawn(Voter, friend=rng.integers(0, count // 3, count), offer=offers)


def test_one_caller_wins_all_that_it_set_and_extremes_include_the_fields_own():
    digests = set()
    for mode in MODES:
        with world_in(mode) as world:
            crowd(world, 300)
            world.submit(tell, blow)
            before = world.digest()
            world.set(blows=True)
            with pytest.raises(TickError):
                world.step()
            assert world.digest() == before
            world.set(blows=False)
            world.step()
            voters = world.read(Voter)
            for row, own in enumerate(voters["id"]):
                calls = voters["friend"] == own
                callers, winner = voters["id"][calls], voters["told_by"][row]
                assert winner in (callers if len(callers) else [0])
                assert [*voters["told"][row], *voters["notes"][row]] == [winner, -winner, 0, winner % 200, 0]
                assert voters["least"][row] == np.float32(np.nanmin([0.5, *voters["offer"][calls]]))
                assert voters["most"][row] == max([40, *callers])
                assert (voters["is_known"][row], voters["mood"][row]) == (calls.any(), 5 * calls.any())
                assert voters["order"][row] == (100 + 10 * len(callers) if calls.any() else 1)
            digests.add(world.digest())
    assert len(digests) == 1


class Chair(Raster):
    sitter: int
    is_taken: bool
    best: u8 = 3


class Guest(Archetype):
    pos: Vec2


@system
def sit(me: Guest, ctx: Context) -> None:
    ctx.set(ctx.at(Chair, me.pos), "sitter", me.id)


def test_no_id_is_favoured():
    with world_in("0 workers") as world:
        world.fill(Chair, sitter=np.zeros((10, 10), int))
        world.spawn(Guest, pos=[(10 * x + 5, 10 * y + 5) for x in range(10) for y in range(10) for _ in range(7)])
        world.submit(sit)
        wins = np.zeros(700)
        for _ in range(300):
            world.step()
            wins[world.read(Chair)["sitter"].ravel() - 1] += 1
    assert stats.chisquare(wins, ddof=99).pvalue > 0.001
    assert stats.chisquare(wins.reshape(-1, 7).sum(axis=0)).pvalue > 0.001


@system
def take(me: Guest, ctx: Context) -> None:
    chair = ctx.at(Chair, me.pos + Vec2(10 * ctx.tick, 0))
    ctx.set(chair, "is_taken", True)
    ctx.set(chair, "best", 200 if ctx.tick < 3 else me.id % 250, keep=max)


@pytest.mark.parametrize("plan", ["all", "chosen"])
def test_a_tally_gives_what_a_log_does_also_when_it_spills_or_the_values_come_to_differ(plan):
    with forced_plan(plan), world_in("3 workers") as world:
        world.fill(Chair, sitter=np.zeros((10, 10), int))
        world.spawn(Guest, pos=[(5, 5)] * 1000 + [(5, 95)])
        world.submit(take)
        world.step(4)
        chairs = world.read(Chair)
    assert np.argwhere(chairs["is_taken"]).tolist() == [[x, y] for x in range(4) for y in (0, 9)]
    assert chairs["best"][:5, [0, 5, 9]].tolist() == [[200, 3, 200]] * 3 + [[249, 3, 3], [3, 3, 3]]


@system(order="id")
def tell_in_turns(me: Voter, ctx: Context) -> None:
    for other in ctx.get(Voter, me.friend):
        ctx.set(other, "told_by", me.id)
        ctx.set(other, "is_known", not other.is_known)
        ctx.set(other, "least", me.offer, keep=min)
        ctx.set(other, "notes", me.id, keep=max, index=-1)
        me.order = other.told_by


@pytest.mark.parametrize("mode", ["0 workers", "debug"])
def test_in_turns_it_is_done_at_once(mode):
    with world_in(mode) as world:
        world.spawn(Voter, friend=[3, 3, 1], offer=[0.25, 0.375, 0.75])
        world.submit(tell_in_turns)
        world.step()
        voters = {name: values.tolist() for name, values in world.read(Voter).items()}
    assert (voters["told_by"], voters["order"], voters["is_known"]) == ([3, 0, 2], [1, 2, 3], [True, False, False])
    assert (voters["least"], voters["notes"]) == ([0.5, 0.5, 0.25], [[0, 0, 3], [0, 0, 0], [0, 0, 2]])


MODEL = """
    from tickfence import Archetype, Context, Vec2, system, u8

    class Ant(Archetype):
        pos: Vec2
        vel: Vec2
        small: u8

    @system
    def act(me: Ant, ctx: Context):
        {}
"""


@pytest.mark.parametrize("mode", ["0 workers", "debug"])
@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ('ctx.set(me, "small", 128 * me.id, keep=min)', TickError, "'act' failed on Ant 2.*small holds"),
        ('ctx.set(me, "small", 0.5)', (ModelError, TickError), "small holds .* this is a float"),
        ('ctx.set(me, "pos", me.pos)', (ModelError, TickError), "cannot change 'pos'"),
        ('ctx.set(me, "id", 3)', (ModelError, TickError), "'id', which is read-only"),
        ('ctx.set(me, "vel", me.pos, keep=max)', (ModelError, TickError), "is a vector"),
        ('ctx.set(me, "small", 1, keep=abs)', (ModelError, TickError), "is min, max or None"),
        ('ctx.set(me, "small", 1); ctx.set(me, "small", 2, keep=min)', ModelError, "more than one `keep`"),
    ],
)
def test_a_wrong_call_is_explained_and_changes_nothing(write_file, mode, line, error, message):
    with world_in(mode) as world, pytest.raises(error, match=message):
        world.submit(write_file("ants.py", MODEL.format(line)))
        world.spawn("Ant", 2, pos=(1, 1))
        try:
            world.step()
        finally:
            assert not world.read("Ant")["small"].any()

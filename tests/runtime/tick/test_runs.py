"""Many ticks in one `step` are as those ticks one at a time, though Python sees few of them."""

import sys

import pytest

from tests.support.example_worlds import example, outcome
from tickfence import Archetype, Context, Params, TickError, Totals, World, every, system


class Clock(Archetype):
    age: int


class Settings(Params):
    fails_at: int = -1


class Census(Totals):
    ages: int
    sevenths: int


@system
def grow(me: Clock, ctx: Context, p: Settings, census: Census) -> None:
    me.age += 1 // (ctx.tick != p.fails_at)
    census.ages += me.age


@system(every=7)
def count(me: Clock, census: Census) -> None:
    census.sevenths += 1


@pytest.mark.parametrize("workers", [0, 2])
def test_history_hooks_and_periods_see_every_tick_up_to_one_that_fails(new_world, workers):
    seen, world = [], new_world(workers=workers)

    @every(1_000)
    def note(world: World, census: Census) -> None:
        seen.append((world.tick, census.ages))

    world.spawn(Clock, 3)
    world.submit(grow, count, note)
    world.set(fails_at=5_432)
    with pytest.raises(TickError, match="in tick 5432"):
        world.step(10_000)
    assert world.read(Clock)["age"].tolist() == [world.tick] * 3 == [5_432] * 3
    assert world.history()["Census.ages"].tolist() == [3 * tick for tick in range(1, 5_433)]
    assert world.history()["Census.sevenths"].tolist() == [3 * (tick % 7 == 0) for tick in range(5_432)]
    assert seen == [(tick, 3 * tick) for tick in range(1_000, 5_432, 1_000)]


@pytest.mark.parametrize("name", ["wolf_sheep", "schelling", "ants", "comparison/wolf_sheep"])
def test_one_long_step_equals_many_short_ones(name):
    with example(name) as world:
        world.step(70)
        whole = outcome(world)
        world.reset()
        while world.tick < len(whole[1]["tick"]):
            world.step()
        assert outcome(world) == whole


def test_python_has_no_part_in_most_ticks_of_a_small_world_with_births_deaths_claims_and_adds():
    with example("wolf_sheep", size=20, sheep=60, wolves=30) as world:
        world.step(100)
        world.reset()
        called = []
        sys.setprofile(lambda frame, event, _: event == "call" and called.append(world._engine.shared.tick))
        try:
            world.step(100)
        finally:
            sys.setprofile(None)
        assert world.tick == 100 and len(set(called)) < 50

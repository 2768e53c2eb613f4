"""Who goes first, and what a turn sees."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from tickfence import Archetype, Context, Grid, Link, Raster, Totals, Vec2, system


class Runner(Archetype):
    pos: Vec2
    place: int
    price: float


class Tile(Raster):
    place: int


class Finish(Totals):
    ahead: int
    order: int


@system(order="random")
def race(me: Runner, finish: Finish) -> None:
    me.place = finish.ahead
    finish.ahead += 1
    finish.order += me.id * 10 ** (me.place % 9)


@system(order="random")
def race_of_tiles(me: Tile, finish: Finish) -> None:
    finish.order += (1 + 2 * me.index[0] + me.index[1]) * 10**finish.ahead
    finish.ahead += 1


@system(order="-price")
def auction(me: Runner, finish: Finish) -> None:
    me.place = finish.ahead
    finish.ahead += 1


@pytest.mark.parametrize("racing", [race, race_of_tiles])
def test_every_permutation_of_four_is_equally_likely(new_world, racing):
    world = new_world()
    world.spawn(Runner, pos=np.zeros((4, 2)))
    world.fill(Tile, shape=(2, 2))
    world.submit(racing)
    world.step(12_000)
    orders = world.history()["Finish.order"].tolist()
    assert {"".join(sorted(str(order))) for order in orders} == {"1234"}
    for seen, outcomes in ((orders, 24), (zip(orders[::2], orders[1::2], strict=True), 24**2)):
        counts = [*Counter(seen).values()]
        assert len(counts) == outcomes and stats.chisquare(counts).pvalue > 0.001


def test_the_order_of_many_is_a_shuffle_that_the_grid_does_not_change(new_world):
    places = []
    for cell_size in (3.0, 100.0):
        world = new_world(Grid((0, 0), (100, 100), cell_size=cell_size))
        world.spawn(Runner, pos=np.random.default_rng(1).uniform(0, 100, (50_000, 2)))
        world.submit(race)
        world.step()
        places.append(world.read(Runner)["place"])
    assert np.array_equal(*places) and np.array_equal(np.sort(places[0]), np.arange(50_000))
    assert abs(stats.spearmanr(places[0], np.arange(50_000)).statistic) < 0.02


def test_the_highest_goes_first_ties_are_shuffled_and_nan_is_last(new_world):
    world, seen = new_world(), set()
    world.spawn(Runner, pos=np.zeros((6, 2)), price=[np.nan, 0.0, np.inf, -0.0, -np.inf, 2.0])
    world.submit(auction)
    for _ in range(20):
        world.step()
        seen.add(tuple(world.read(Runner)["place"]))
    assert seen == {(5, 2, 0, 3, 4, 1), (5, 3, 0, 2, 4, 1)}


class Desk(Archetype):
    pass


class Visitor(Archetype):
    served_as: int = -1


class Waits(Link[Desk, Visitor]):
    pass


@system(order="id")
def serve_the_first(me: Visitor, ctx: Context, finish: Finish) -> None:
    for desk in ctx.all(Desk):
        for first in ctx.links(Waits, desk):
            first.target.served_as = finish.ahead
            finish.ahead += 1
            ctx.destroy(first)
            break


def test_a_long_line_of_links_is_served_first_in_first_out(new_world):
    world = new_world()
    (desk,), visitors = world.spawn(Desk), world.spawn(Visitor, 3_000)
    line = np.random.default_rng(1).permutation(visitors)
    world.spawn(Waits, source=desk, target=np.concatenate([line, line[:5]]))
    world.submit(serve_the_first)
    world.step()
    world.validate()
    assert world.read(Visitor, line)["served_as"].tolist() == [*range(3_000)]
    assert world.read(Waits)["target"].tolist() == line[:5].tolist()


class Ball(Archetype, swept=True):
    pos: Vec2
    half: Vec2
    step: Vec2


@system(order="id")
def roll(me: Ball) -> None:
    me.pos += me.step


def test_a_turn_that_wraps_sweeps_the_short_way(new_world):
    world = new_world(Grid((0, 0), (100, 100), wrap=True))
    rolling, near, _ = world.spawn(Ball, pos=[(97, 5), (1, 5), (50, 5)], half=(0.5, 0.5), step=[(8, 0), (0, 0), (0, 0)])
    world.submit(roll)
    world.step()
    assert world.contacts(Ball, Ball)[["a", "b"]].tolist() == [(rolling, near)]
    assert world.read(Ball, [rolling])["pos"].tolist() == [[5, 5]]


class Dot(Archetype):
    pos: Vec2
    step: Vec2
    seen: int


@system(repeat=2)
def look_and_move(me: Dot, ctx: Context) -> None:
    me.seen = 1000 * me.seen + ctx.neighbors(Dot, 4.0).count()
    me.pos += me.step


@pytest.mark.parametrize("longest", [1, 400])
def test_an_ordinary_pass_sees_the_moves_of_the_one_before(new_world, longest):
    world, rng = new_world(Grid((0, 0), (100, 100), wrap=True)), np.random.default_rng(1)
    pos, step = rng.integers(400, size=(1_500, 2)) / 4, rng.integers(-longest, longest + 1, (1_500, 2)) / 4
    world.spawn(Dot, pos=pos, step=step)
    world.submit(look_and_move)
    world.step()
    first, second = ((((at[:, None] - at + 50) % 100 - 50) ** 2).sum(axis=2) <= 16 for at in (pos, pos + step))
    assert np.array_equal(world.read(Dot)["seen"], 1000 * (first.sum(axis=1) - 1) + second.sum(axis=1) - 1)


class Plot(Raster):
    is_free: bool
    drawn: int


@system(order="random")
def draw_plots(me: Runner, ctx: Context) -> None:
    for plot in ctx.all(Plot).where(lambda plot: plot.is_free).sample(2):
        plot.drawn += 1
    for plot in ctx.adjacent(Plot).sample(3):
        plot.drawn += 1_000_000


@pytest.mark.parametrize("free", [1, 3, 60])
def test_samples_of_cells_are_uniform_among_those_that_pass(new_world, free):
    world, is_free = new_world(), np.arange(100).reshape(10, 10) < free
    world.fill(Plot, is_free=is_free)
    world.spawn(Runner, pos=np.full((3_000, 2), 55))
    world.submit(draw_plots)
    world.step()
    beside, sought = np.divmod(world.read(Plot)["drawn"], 1_000_000)
    assert sought.sum() == sought[is_free].sum() == 3_000 * min(free, 2) and beside[4:7, 4:7].sum() == 9_000
    assert free == 1 or stats.chisquare(sought[is_free]).pvalue > 0.001
    assert np.count_nonzero(beside) == 8 and stats.chisquare(beside[beside > 0]).pvalue > 0.001

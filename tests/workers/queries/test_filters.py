"""`where` and weighted samples: against brute force, and by tests of fit."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from tests.support.modes import MODES, world_in
from tickfence import Archetype, Context, Event, Grid, Link, ModelError, Params, Raster, TickError, Vec2, f32, system
from tickfence.effects.compiled import LoopForm
from tickfence.runtime.world import engine_of


class Ant(Archetype):
    pos: Vec2
    size: int
    looped: int
    counted: int
    has_any: bool
    has_neighbour: bool
    picked: int
    three: int
    heavy: int
    closest: int
    closest_three: int
    anyone: int
    grown: int

    def is_odd(self) -> bool:
        return self.size % 2 == 1


def packed(ants):
    return sum(ant.id * 1000**place for place, ant in enumerate(ants))


def unpacked(number):
    return [number // 1000**place % 1000 for place in range(3) if number // 1000**place]


@system
def look(me: Ant, ctx: Context) -> None:
    least = me.size
    larger = ctx.neighbors(Ant, 9).where(lambda other: other.size > least)
    least = 99
    me.looped = sum(other.id for other in larger)
    me.counted = len(larger.where(Ant.is_odd))
    me.has_any = bool(larger)
    me.has_neighbour = ctx.neighbors(Ant, 3).count() > 0
    me.picked = next(larger.sample(1), me).id
    me.heavy = next(ctx.neighbors(Ant, 9).sample(1, weight="size"), me).id
    me.closest = next(ctx.nearest_neighbors(Ant, 1, where=lambda other: other.size == me.size), me).id


@system
def look_further(me: Ant, ctx: Context) -> None:
    me.three = packed(ctx.neighbors(Ant, 9).where(lambda other: other.size > me.size).sample(3))
    me.closest_three = packed(ctx.nearest(Ant, me.pos + Vec2(200, 0), 3, 300, where=Ant.is_odd))
    me.anyone = packed(ctx.all(Ant).where(Ant.is_odd).where(lambda other: other.size > me.size).sample(3))
    me.grown = 0
    for _ in ctx.neighbors(Ant, 9).where(lambda other: other.size > me.grown):
        me.grown += 1


def colony(world, wraps=False):
    rng = np.random.default_rng(2)
    pos, size = rng.integers(0, 100, (400, 2)), rng.integers(0, 12, 400)
    size[7] = 40  # which has no equal
    world.spawn(Ant, pos=pos, size=size)
    world.submit(look, look_further)
    world.step()

    def squared(shift):
        gaps = pos[None] - pos[:, None] - shift
        return (((gaps + 50) % 100 - 50 if wraps else gaps) ** 2).sum(axis=2)

    ants, ids = world.read(Ant), np.arange(1, 401)
    for row, (gaps, shifted) in enumerate(zip(squared(0), squared((200, 0)), strict=True)):
        own, is_other = {name: values[row] for name, values in ants.items()}, ids != row + 1
        near = is_other & (gaps <= 81)
        larger = near & (size > size[row])
        assert (own["looped"], own["counted"]) == (ids[larger].sum(), (size[larger] % 2).sum())
        assert (own["has_any"], own["has_neighbour"]) == (larger.any(), (is_other & (gaps <= 9)).any())
        assert own["picked"] in (ids[larger] if larger.any() else [row + 1])
        assert own["heavy"] in (ids[near & (size > 0)] if size[near].any() else [row + 1])
        assert own["grown"] == (near & (size > 0)).sum()
        alike = [
            each for each in np.argsort(gaps, kind="stable") + 1 if size[each - 1] == size[row] and each != row + 1
        ]
        assert own["closest"] == [*alike, row + 1][0]
        assert (
            unpacked(own["closest_three"]) == [e for e in np.argsort(shifted, kind="stable") + 1 if size[e - 1] % 2][:3]
        )
        for name, passes in (("three", larger), ("anyone", (size % 2 == 1) & (size > size[row]))):
            assert len({*unpacked(own[name])} & {*ids[passes]}) == len(unpacked(own[name])) == min(3, passes.sum())
    return world.digest()


def test_each_use_finds_those_that_passed_at_the_line_of_the_where_in_every_mode():
    digests = set()
    for mode in MODES:
        with world_in(mode) as world:
            digests.add(colony(world))
    assert len(digests) == 1


def test_no_choice_follows_the_grid_and_the_nearest_are_found_round_a_torus(new_world):
    grids = [Grid(lo=(0, 0), hi=(100, 100), wrap=True, cell_size=size) for size in (2, 30)]
    assert len({colony(new_world(grid), wraps=True) for grid in grids}) == 1


def test_filters_and_choices_of_one_run_in_lanes(new_world):
    world = new_world()
    world.submit(look)
    (part,) = engine_of(world).timetable.systems[0].parts
    assert {loop.form for loop in part.loops} == {LoopForm.LANES, LoopForm.MASK_COUNT}
    assert not part.hints


@system
def remember(me: Ant, ctx: Context) -> None:
    seen, known = [-1], [other.id for other in ctx.nearest_neighbors(Ant, 2)]
    for other in ctx.all(Ant).where(lambda other, seen=seen: other.size not in seen):
        seen.append(other.size)
    me.looped = len(seen)
    me.picked = next(ctx.all(Ant).where(lambda other: other.id not in known and other != me).sample(1)).id


def test_a_list_that_a_test_reads_counts_as_it_was_at_that_line(new_world):
    world = new_world()
    world.spawn(Ant, pos=[(0, 0), (1, 0), (2, 0), (9, 0)])
    world.submit(remember)
    world.step()
    assert (world.read(Ant)["looped"].tolist(), world.read(Ant)["picked"].tolist()) == ([5] * 4, [4, 4, 4, 1])
    (part,) = engine_of(world).timetable.systems[0].parts
    assert len([hint for hint in part.hints if "lists all that pass" in hint.text]) == 1


# Fit

WEIGHTS = np.array([1, 0, 2, 5, 0.5, 3.5])


class Shop(Archetype):
    pos: Vec2
    appeal: f32
    is_open: bool


class Plot(Raster):
    appeal: float


class Buyer(Archetype):
    pos: Vec2
    chose: int


class Knows(Link[Buyer, Shop]):
    appeal: float


class Offer(Event):
    appeal: float


class Way(Params):
    number: int = 0


def opened(shops):
    return shops.where(lambda shop: shop.is_open)


@system
def advertise(me: Shop, ctx: Context) -> None:
    for link in ctx.links_to(Knows):
        ctx.emit(Offer, to=link.source).appeal = me.appeal


def choose(me, ctx, way):
    near, everyone = ctx.neighbors(Shop, 500), ctx.all(Shop)
    if way == 0:
        me.chose = packed(ctx.sample(Shop, 2, weight="appeal"))
    elif way == 1:
        me.chose = packed(everyone.sample(2, weight="appeal"))
    elif way == 2:
        me.chose = packed(near.sample(2, weight="appeal"))
    elif way == 3:
        me.chose = packed([link.target for link in ctx.links(Knows).sample(2, weight="appeal")])
    elif way == 4:
        me.chose = sum(e.sender * 1000**at for at, e in enumerate(ctx.events(Offer).sample(2, "appeal")))
    elif way == 5:
        me.chose = sum((c.index[0] + 1) * 1000**at for at, c in enumerate(ctx.sample(Plot, 2, weight="appeal")))
    elif way == 6:
        me.chose = packed(ctx.sample(Shop, 1, weight="appeal"))
    elif way == 7:
        me.chose = packed(near.sample(1, weight="appeal"))
    elif way == 8:
        me.chose = packed(everyone.where(lambda shop: shop.is_open).sample(2, weight="appeal"))
    elif way == 9:
        me.chose = packed(opened(everyone).sample(2, weight="appeal"))
    elif way == 10:
        me.chose = packed(everyone.where(lambda shop: shop.is_open).sample(2))
    elif way == 11:
        me.chose = packed(opened(everyone).sample(2))
    elif way == 12:
        me.chose = packed(near.where(lambda shop: shop.is_open).sample(1))
    elif way == 13:
        me.chose = packed(opened(near).sample(1))
    else:
        me.chose = packed(ctx.sample(Shop, 3))


@system
def shop(me: Buyer, ctx: Context, way: Way) -> None:
    choose(me, ctx, way.number)


IS_OPEN = np.array([True, True, False, True, True, False])
WAYS = [*[(2, WEIGHTS)] * 6, *[(1, WEIGHTS)] * 2, *[(2, WEIGHTS * IS_OPEN)] * 2, *[(2, IS_OPEN)] * 2]
WAYS += [(1, IS_OPEN), (1, IS_OPEN), (3, np.ones(6))]


def market(world, buyers):
    shops = world.spawn(Shop, pos=[(15 * at, 50) for at in range(6)], appeal=WEIGHTS, is_open=IS_OPEN)
    ids = world.spawn(Buyer, pos=np.random.default_rng(0).uniform(0, 100, (buyers, 2)))
    world.spawn(Knows, source=np.repeat(ids, 6), target=np.tile(shops, buyers), appeal=np.tile(WEIGHTS, buyers))
    world.fill(Plot, appeal=WEIGHTS[:, None])
    world.submit(advertise, shop)
    start = world.snapshot()
    for way in range(len(WAYS)):
        world.rewind(start)
        world.set(number=way)
        world.step()
        yield world.read(Buyer)["chose"]


def chance_of(order, weights):
    left = [weights.sum() - weights[list(order[:at])].sum() for at in range(len(order))]
    return math.prod(weights[each] / rest for each, rest in zip(order, left, strict=True))


def require_fit(chosen, k, weights):
    orders = list(itertools.permutations(np.flatnonzero(weights), k))
    counts = [(chosen == sum((each + 1) * 1000**at for at, each in enumerate(order))).sum() for order in orders]
    assert sum(counts) == len(chosen)
    assert stats.chisquare(counts, [len(chosen) * chance_of(order, weights * 1.0) for order in orders]).pvalue > 0.001


def test_samples_are_without_replacement_and_in_proportion():
    with world_in("0 workers") as world:
        chosen = list(market(world, 30_000))
    for each, (k, weights) in zip(chosen, WAYS, strict=True):
        require_fit(each, k, weights)
    for way, kept in ((1, 0), (8, 9), (10, 11), (12, 13)):
        assert (chosen[way] == chosen[kept]).all()


def test_every_mode_draws_the_same():
    runs = []
    for mode in ("0 workers", "lanes off", "debug"):
        with world_in(mode) as world:
            runs.append(np.array(list(market(world, 40))))
    assert (runs[0] == runs[1]).all() and (runs[0] == runs[2]).all()


class Ball(Archetype):
    weight: float


class Hand(Archetype):
    drew: int
    many: int


@system(order="id")
def meddle(me: Hand, ctx: Context) -> None:
    """Only one ball has weight at a time. It goes to a newborn, or to another, or with its owner's death."""
    for ball in ctx.sample(Ball, 3, weight="weight"):
        me.drew, me.many = ball.id, me.many + 1
        if me.id % 3:
            ctx.destroy(ball)
        else:
            ball.weight = 0
    if me.id % 4:
        ctx.spawn(Ball).weight = 1e-300 if me.id % 2 else 1e200
    else:
        next(ctx.sample(Ball, 1)).weight = 1


@pytest.mark.parametrize("mode", ["0 workers", "debug"])
def test_in_turns_a_sample_follows_each_change_of_weight_and_each_birth_and_death(mode):
    with world_in(mode) as world:
        world.spawn(Hand, 300)
        world.spawn(Ball, weight=[0] * 20 + [1])
        world.submit(meddle)
        world.step(2)
        hands, balls = world.read(Hand), world.read(Ball)
    assert (hands["many"] == 2).all()
    assert np.count_nonzero(balls["weight"]) == 1
    assert (np.diff(hands["drew"][1:][hands["id"][:-1] % 4 != 0]) == 1).all()


@system
def take_many(me: Hand, ctx: Context) -> None:
    me.many = len(set([ball.id for ball in ctx.sample(Ball, 700, weight="weight")]))
    me.drew = len(set([ball.id for ball in ctx.all(Ball).where(lambda ball: ball.weight > 0).sample(90 * me.id)]))


def test_a_zero_is_never_drawn_so_fewer_may_come(new_world):
    world = new_world()
    world.spawn(Hand, 8)
    world.spawn(Ball, weight=np.tile([0, 1e-30, 1e30, 0, 0], 250))
    world.submit(take_many)
    world.step()
    assert world.read(Hand)["many"].tolist() == [500] * 8
    assert world.read(Hand)["drew"].tolist() == [90, 180, 270, 360, 450, 500, 500, 500]


@pytest.mark.parametrize("mode", ["0 workers", "debug"])
@pytest.mark.parametrize("bad", [-1, math.nan, math.inf])
def test_a_bad_weight_fails_the_tick_unless_a_test_leaves_it_out(mode, bad):
    with world_in(mode) as world:
        next(market(world, 3))
        world.write(Shop, 3, appeal=bad)
        for way in (0, 1, 2, 6, 7):
            world.set(number=way)
            with pytest.raises(TickError, match=r"'shop' failed on Buyer 7.*'appeal' of Shop 3 is negative, NaN or"):
                world.step()
        for way in (8, 9):
            world.set(number=way)
            world.step()


MODEL = """
    from tickfence import Archetype, Context, Totals, Vec2, system

    class Ant(Archetype):
        pos: Vec2
        food: int

        def eats(self):
            self.food += 1
            return True

    class Sums(Totals):
        tests: int

    def counted(sums):
        sums.tests += 1
        return True

    @system(order="id")
    def act(me: Ant, ctx: Context, sums: Sums):
        seen = [0]
        me.food = len({})
"""


@pytest.mark.parametrize("mode", ["0 workers", "debug"])
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("ctx.all(Ant).where(Ant.eats)", "ants.py:8.*must not change Ant.food"),
        ("ctx.nearest(Ant, me.pos, 1, where=lambda ant: counted(sums))", "must not change Sums.tests"),
        ("ctx.all(Ant).where(lambda ant: ctx.destroy(ant))", "must not change anything"),
        ("ctx.all(Ant).where(lambda ant: ctx.random() < 0.5)", "must not draw"),
        ("ctx.all(Ant).where(lambda ant: seen.append(1))", "must not change a list"),
        ("ctx.all(Ant).where(me.food > 0)", "takes a lambda, a helper or a method"),
        ("ctx.nearest_neighbors(Ant, 1, where=True)", "`where` of ctx.nearest_neighbors takes a lambda"),
        ("ctx.all(Ant).sample(1, weight=lambda ant: ant.food)", "takes the name of a field"),
        ("ctx.sample(Ant, 1, weight='pos')", "Ant.pos is none"),
        ("ctx.neighbors(Ant, 1).sample(1, weight='fod')", "no field 'fod'.*food"),
    ],
)
def test_a_wrong_test_or_weight_is_explained(write_file, mode, query, message):
    with world_in(mode) as world, pytest.raises((ModelError, TickError), match=f"(?s){message}"):
        world.submit(write_file("ants.py", MODEL.format(query)))
        world.spawn("Ant", 2, pos=(1, 1))
        world.step()

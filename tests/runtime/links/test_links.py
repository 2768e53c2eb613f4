"""Links in systems: their ends, samples, hubs, recovery, and an epidemic against bond percolation."""

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.models import network as epidemic
from tests.values.conftest import each_way, survives_a_kill_and_a_checkpoint  # noqa: F401
from tickfence import Archetype, Context, Link, Params, TickError, Totals, Vec2, f32, system
from tickfence.runtime.world import engine_of

# ruff: noqa: F811


class Person(Archetype):
    pos: Vec2
    age: int
    risk: float
    mates: int
    picked: int
    second: int

    def is_old(self):
        return self.age > 60


class Home(Archetype):
    size: int
    ages: int


class Knows(Link[Person, Person], directed=False):
    weight: f32 = 1.0
    gap: int


class LivesIn(Link[Person, Home]):
    pass


class Knobs(Params):
    fails: bool = False


class Census(Totals):
    weight: float


@system
def weigh(me: Person, ctx: Context):
    me.risk = sum(link.weight for link in ctx.links(Knows) if link.target.is_old())
    me.mates = sum(len(ctx.links_to(LivesIn, home.target)) - 1 for home in ctx.links(LivesIn))
    heaviest = max(ctx.links(Knows), key=lambda link: link.weight, default=None)
    me.picked = heaviest.target.id if heaviest else 0


@system
def tell(me: LivesIn, ctx: Context):
    ctx.add(me.target, "size", 1)
    ctx.add(me.target, "ages", me.source.age)


@system
def measure(me: Knows, census: Census):
    me.gap = abs(me.source.age - me.target.age)
    census.weight += me.weight


@system
def stir(me: Person, ctx: Context, p: Knobs):
    me.pos += Vec2(ctx.uniform(-9, 9), ctx.uniform(-9, 9))
    for link in ctx.links(Knows).sample(3).sample(2):
        if ctx.random() < 0.2:
            ctx.destroy(link)
        elif ctx.random() < 0.2:
            ctx.link(Knows, link.target, me).weight = link.weight / 2
    if ctx.random() < 0.03:
        ctx.destroy(me)


@system
def maybe_fail(me: Person, ctx: Context, p: Knobs):
    if p.fails and ctx.links(Knows).count() >= 0:
        raise ValueError("on purpose")


def town(world):
    rng = np.random.default_rng(0)
    age, one, other = rng.integers(90, size=300), *rng.integers(300, size=(2, 900))
    people, homes = world.spawn(Person, pos=rng.uniform(0, 100, (300, 2)), age=age), world.spawn(Home, 80)
    home, weight = rng.integers(80, size=300), rng.permutation(900) / 4
    world.spawn(Knows, source=people[one], target=people[other], weight=weight)
    world.spawn(LivesIn, source=people, target=homes[home])
    return age, one, other, home, weight


def test_loops_over_links_and_systems_over_them_agree_with_numpy_every_way(each_way, tmp_path):
    digests = set()
    for world in each_way():
        age, one, other, home, weight = town(world)
        world.submit(weigh, tell, measure)
        assert world.step().totals == {"Census.weight": weight.sum()}
        people, homes, is_loop = world.read(Person), world.read(Home), one == other
        risk = np.bincount(one, weight * (age[other] > 60), 300)
        risk += np.bincount(other, weight * (age[one] > 60) * ~is_loop, 300)
        assert people["risk"].tolist() == risk.tolist()
        assert people["mates"].tolist() == (np.bincount(home)[home] - 1).tolist()
        heaviest = np.zeros(300, int)
        for at in np.argsort(weight):
            heaviest[one[at]], heaviest[other[at]] = other[at] + 1, one[at] + 1
        assert people["picked"].tolist() == heaviest.tolist()
        assert homes["ages"].tolist() == np.bincount(home, age, 80).tolist()
        assert world.read(Knows)["gap"].tolist() == abs(age[one] - age[other]).tolist()

        world.submit(stir, maybe_fail)
        world.step(2)
        before = world.digest()
        world.set(fails=True)
        with pytest.raises(TickError):
            world.step()
        world.set(fails=False)
        assert world.digest() == before
        survives_a_kill_and_a_checkpoint(world, (weigh, tell, measure, stir, maybe_fail), tmp_path)
        world.validate()
        digests.add(world.digest())
    assert len(digests) == 1


@system
def follow_the_heaviest(me: Knows, ctx: Context):
    best = me
    for link in ctx.links(Knows, me.target):
        if link.weight > best.weight:
            best = link
    me.gap = best.target.id


@system
def count_the_others(me: LivesIn, ctx: Context):
    ctx.add(me.source, "mates", sum(link is not me for link in ctx.links_to(LivesIn, me.target)))


def test_one_variable_holds_links_however_they_were_found(each_way):
    for world in each_way("lanes", "debug"):
        world.spawn(Knows, source=world.spawn(Person, 3)[[0, 2]], target=2, weight=[1, 2])
        world.spawn(LivesIn, source=[1, 2], target=world.spawn(Home)[0])
        world.submit(follow_the_heaviest, count_the_others)
        world.step()
        assert (world.read(Knows)["gap"].tolist(), world.read(Person)["mates"].tolist()) == ([3, 2], [1, 1, 0])


@system
def choose(me: Person, ctx: Context):
    me.picked = me.second = 0
    for link in ctx.links(Knows).sample(2):
        me.picked, me.second = link.gap, me.picked


def test_a_sample_is_uniform_and_has_no_repeats(new_world):
    world = new_world()
    people = world.spawn(Person, 6_001)
    world.spawn(Knows, source=np.repeat(people[1:], 4), target=people[0], gap=np.tile(np.arange(4), 6_000))
    world.submit(choose)
    world.step()
    found = world.read(Person)
    pairs = np.bincount(4 * found["picked"][1:] + found["second"][1:], minlength=16).reshape(4, 4)
    assert not pairs.trace() and stats.chisquare(pairs[~np.eye(4, dtype=bool)]).pvalue > 0.001


@system
def count(me: Home, ctx: Context):
    me.size = ctx.links_to(LivesIn).count()


@system
def die_young(me: Person, ctx: Context):
    if me.age == ctx.tick:
        ctx.destroy(me)


def test_a_hub_loses_its_links_in_the_same_tick_and_the_survivors_are_packed_without_a_trace(new_world):
    world, age = new_world(), np.random.default_rng(1).integers(10, size=50_000)
    homes = world.spawn(Home, 5_000)
    world.spawn(LivesIn, source=world.spawn(Person, age=age), target=homes[-1])
    world.submit(die_young, count)
    for tick in range(9):
        if tick == 3:
            world.destroy(homes[:-1][np.arange(4_999) % 50 > 0])
        report = world.step()
        assert world.read(Home)["size"][-1] == world.count(LivesIn) == (age > tick).sum()
        assert report.counters["links_removed"] == (age == tick).sum() and report.phases["links"] > 0
        world.validate()
    assert engine_of(world).registry["LivesIn"].table.cluster_pool.used < 50_000 / 64 / 3
    world.destroy(homes[-1])
    assert world.count(LivesIn) == 0


def test_a_setup_that_fails_takes_its_links_and_deaths_back(new_world, write_file):
    world = new_world()
    town(world)
    world.submit(weigh)
    world.step()
    before = world.digest()
    source = """
        from tickfence import World
        def setup(world: World):
            world.destroy(range(1, 50))
            world.spawn("Knows", source=[60, 61], target=70)
            raise ValueError("late")
        """
    with pytest.raises(Exception, match="late"):
        world.submit(write_file("late.py", source))
    world.validate()
    world.step()
    assert world.digest() == before


def test_an_epidemic_s_final_size_is_that_of_bond_percolation(new_world):
    """On a Poisson network of mean degree c, with transmissibility T, the share s solves s = 1 - exp(-c T s)."""
    people, degree, first, shares = 20_000, 6, 40, []
    reach = degree * (1 - (1 - epidemic.CHANCE) ** epidemic.DAYS_ILL)
    expected = optimize.brentq(lambda s: 1 - (1 - first / people) * np.exp(-reach * s) - s, 0.01, 1)
    for seed in range(12):
        world = new_world(seed=seed)
        ids = world.spawn(epidemic.Person, days=np.arange(people) < first)
        one, other = world.rng.choice(ids, (2, people * degree // 2))
        world.spawn(epidemic.Knows, source=one, target=other)
        world.submit(epidemic.spread, epidemic.progress)
        shares.append(world.step(400).totals["Census.ever_ill"] / people)
    assert abs(np.mean(shares) - expected) < 4 * stats.sem(shares) < 0.02

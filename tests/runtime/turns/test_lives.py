"""Births, deaths and links in turns, where they are many or the world changes around them."""

import math
from unittest import mock

import numpy as np
import pytest

from tickfence import Archetype, CapacityError, Context, Grid, Link, Params, TickError, Vec2, system
from tickfence.runtime.world import engine_of
from tickfence.shm_layout.storage.store import Store


class Settings(Params):
    turns: int = 0
    fails: bool = False


class Tree(Archetype):
    pos: Vec2


class Order(Archetype):
    amount: int


class Mill(Archetype):
    due: float = math.inf
    done: int
    seen: int


class Feeds(Link[Mill, Order]):
    pass


@system(order="id")
def plant(me: Mill, ctx: Context) -> None:
    ctx.spawn(Tree, Vec2(7, 9))
    ctx.spawn(Order)


def test_archetypes_whose_defaults_have_the_same_bytes_share_none(new_world):
    world = new_world()
    world.spawn(Mill, 2)
    world.submit(plant)
    world.step()
    assert world.read(Order)["amount"].tolist() == [0, 0]


@system(when="due")
def churn(me: Mill, ctx: Context, p: Settings) -> None:
    ctx.spawn(Order).amount = me.done
    for order in ctx.sample(Order, 1):
        ctx.destroy(order)
    me.done, me.seen = me.done + 1, me.seen + sum(order.id > 0 for order in ctx.all(Order))
    me.due = ctx.time + (me.done % p.turns == 0)
    if p.fails and me.done % p.turns == 0:
        raise ValueError


def mill(new_world, turns, **options):
    world = new_world(**options)
    world.spawn(Mill, due=[0.0])
    world.spawn(Order, 10)
    world.submit(churn)
    world.set(turns=turns)
    return world


def test_a_roster_that_turns_purge_is_put_back_by_a_failed_tick(new_world):
    straight, failing, debugged = (mill(new_world, 300, debug=debug) for debug in (False, False, True))
    for world in (straight, failing, debugged):
        world.step()
    failing.set(fails=True)
    with pytest.raises(TickError):
        failing.step()
    failing.set(fails=False)
    for world in (straight, failing, debugged):
        world.step(2)
        world.validate()
    assert straight.digest() == failing.digest() == debugged.digest()
    assert straight.read(Mill)["seen"].tolist() == [900 * 10]


def test_links_that_are_declared_later_go_with_their_ends(new_world):
    world = mill(new_world, 100)
    world.step()
    world.spawn(Feeds, source=1, target=world.read(Order)["id"])
    world.step()
    world.validate()
    assert set(world.read(Feeds)["target"]) <= set(world.read(Order)["id"]) and world.count(Feeds) < 10


def test_room_for_a_flood_of_births_is_not_kept(new_world):
    def reserve_little(store, clusters=0, *rest, reserve=Store.reserve):
        if clusters > 5_000:
            raise CapacityError("There is no more.")
        reserve(store, clusters, *rest)

    world = mill(new_world, 10**9)
    with mock.patch.object(Store, "reserve", reserve_little):
        with pytest.raises(CapacityError):
            world.step()
        world.set(turns=30_000)
        world.step()
    world.set(turns=1)
    world.step(1_000)
    assert engine_of(world).registry["Order"].table.cluster_pool.capacity < 100


@system(order="id")
def tend(me: Mill, ctx: Context) -> None:
    """Each link but every third destroys the next, in a loop of its own, and adds one to the end."""
    for link in ctx.links(Feeds):
        me.done, me.seen = me.done + 1, me.seen + link.target.amount * ctx.links(Feeds).count()
        if link.target.amount % 3:
            for later in ctx.links(Feeds):
                if later.id > link.id:
                    ctx.destroy(later)
                    break
            ctx.link(Feeds, me, link.target)


def test_a_loop_keeps_its_place_in_a_list_that_grows_and_is_closed_up(new_world):
    world, line, seen = new_world(), [*range(500)], []
    (own,), orders = world.spawn(Mill), world.spawn(Order, amount=line)
    world.spawn(Feeds, source=own, target=orders)
    world.submit(tend)
    world.step()
    world.validate()
    waiting = [*enumerate(line)]
    for link in [*waiting]:
        if link in waiting:
            seen.append(link[1] * len(waiting))
            if link[1] % 3:
                del waiting[waiting.index(link) + 1]
                waiting.append((len(line) + len(seen), link[1]))
    assert [world.read(Mill)[name][0] for name in ("done", "seen")] == [len(seen), sum(seen)]
    assert (world.read(Feeds)["target"] - orders[0]).tolist() == [amount for _, amount in waiting]


class Snail(Archetype):
    pos: Vec2
    vel: Vec2
    near: int


@system
def look(me: Snail, ctx: Context) -> None:
    for other in ctx.neighbors(Snail, 2.0):
        me.near += other.id


@system(order="id")
def creep(me: Snail) -> None:
    me.pos += me.vel


def test_one_that_a_turn_wraps_while_the_layout_is_held_is_still_found(new_world):
    world, rng = new_world(Grid((0, 0), (100, 100), wrap=True, cell_size=5.0)), np.random.default_rng(0)
    world.spawn(Snail, pos=rng.uniform(0, 100, (3_000, 2)), vel=rng.normal(0, 0.01, (3_000, 2)))
    world.submit(look, creep)
    for _ in range(25):
        world.step()
        world.validate()
        assert len(world.in_frustum(Snail, [(1, 0, -95)])) == (world.read(Snail)["pos"][:, 0] >= 95).sum()

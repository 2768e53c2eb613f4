"""Links that end at links: cars parked on roads, and fines on those, against a model in plain sets."""

import numpy as np
import pytest

from tests.support.modes import world_in
from tickfence import Archetype, Context, Link, Params, TickError, Vec2, World, system


class Junction(Archetype):
    pos: Vec2
    fines: int


class Car(Archetype):
    at: int


class Road(Link[Junction, Junction]):
    load: int


class On(Link[Car, Road]):
    pass


class Fine(Link[On, Junction]):
    pass


class Works(Params):
    fails: bool = False


def close_junctions(me: Junction, ctx: Context) -> None:
    if me.id % 13 == ctx.tick:
        ctx.destroy(me)


def close_roads(me: Road, ctx: Context) -> None:
    if me.id % 11 == ctx.tick:
        ctx.destroy(me)


def build(me: Junction, ctx: Context) -> None:
    for other in ctx.get(Junction, me.id + 1):
        ctx.link(Fine, ctx.link(On, ctx.spawn(Car), ctx.link(Road, me, other)), me)


@system
def count_cars(me: Road, ctx: Context, works: Works) -> None:
    me.load = ctx.links_to(On).count()
    if works.fails:
        raise ValueError


@system
def locate(me: Car, ctx: Context) -> None:
    me.at = sum(on.target.source.id for on in ctx.links(On))


@system
def count_fines(me: Junction, ctx: Context) -> None:
    me.fines = sum(fine.source.target.load for fine in ctx.links_to(Fine))


def streets(world):
    rng = np.random.default_rng(3)
    junctions, cars = world.spawn(Junction, pos=rng.uniform(0, 100, (60, 2))), world.spawn(Car, 200)
    roads = world.spawn(Road, source=rng.choice(junctions, 150), target=rng.choice(junctions, 150))
    parked = world.spawn(On, source=cars, target=rng.choice(roads, 200))
    world.spawn(Fine, source=rng.choice(parked, 300), target=rng.choice(junctions, 300))


def links_in(world):
    tables = map(world.read, (Road, On, Fine))
    return [{own: (a, b) for own, a, b in zip(t["id"], t["source"], t["target"], strict=True)} for t in tables]


def without(links, dead):
    for table in links:
        dead |= {own for own, ends in table.items() if dead & {*ends}}
    return [{own: ends for own, ends in table.items() if own not in dead} for table in links]


def test_from_python_a_death_takes_the_links_on_its_links(new_world, tmp_path):
    world = new_world()
    streets(world)
    links = links_in(world)
    world.destroy([3, 4, 270, 420])
    world.validate()
    assert links_in(world) == without(links, {3, 4, 270, 420}) and len(links_in(world)[2]) < 290
    world.save(tmp_path / "streets")
    with World.restore(tmp_path / "streets", workers=0) as restored:
        assert restored.digest() == world.digest()


@pytest.mark.parametrize("order", [None, "id"])
def test_in_a_tick_too_and_later_systems_see_it(order):
    digests = set()
    for mode in ("0 workers", "3 workers", "debug"):
        with world_in(mode) as world:
            streets(world)
            changes = [system(order=order)(each) for each in (build, close_junctions, close_roads)]
            world.submit(*changes, count_cars, locate, count_fines)
            for tick in range(4):
                before, last = links_in(world), world.digest()
                world.set(fails=True)
                with pytest.raises(TickError):
                    world.step()
                world.set(fails=False)
                assert world.digest() == last
                world.step()
                world.validate()
                dead = {own for own in range(61) if own % 13 == tick} | {own for own in before[0] if own % 11 == tick}
                roads, parked, fines = after = links_in(world)
                kept = [{own: now[own] for own in now.keys() & then} for now, then in zip(after, before, strict=True)]
                assert kept == without(before, dead)
                assert len({len(now) - len(then) for now, then in zip(after, kept, strict=True)}) == 1
                seen = after if order else kept
                loads = dict(zip(*(world.read(Road)[name] for name in ("id", "load")), strict=True))
                assert loads == {own: sum(road == own for _, road in seen[1].values()) for own in roads}
                at = dict(zip(*(world.read(Car)[name] for name in ("id", "at")), strict=True))
                assert all(at[car] == roads[road][0] for car, road in seen[1].values())
                assert world.read(Junction)["fines"].sum() == sum(loads[parked[on][1]] for on, _ in seen[2].values())
                assert len(fines) > len(kept[2])
            digests.add(world.digest())
    assert len(digests) == 1

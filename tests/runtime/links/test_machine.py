"""A seeded state machine: after every tick, what each entity's loops see is what networkx holds."""

import networkx as nx
import numpy as np
import pytest

from tickfence import Archetype, Context, Grid, Link, Params, TickError, TickfenceError, Vec2, system
from tickfence.runtime.links import network

PRIME = 1_000_003


class Dice(Params):
    making: float = 0.3
    cutting: float = 0.08
    dying: float = 0.02
    fails: bool = False


class Person(Archetype):
    pos: Vec2
    seen: int
    seen_in: int
    degree: int
    wanted: int  # the id that it linked to in this tick, or -1 for its child
    parent: int


class Club(Archetype):
    seen: int
    seen_in: int
    degree: int
    wanted: int
    parent: int


def model(first, second, directed):
    class Tie(Link[first, second], directed=directed):
        maker: int
        is_cut: bool

    @system
    def rewire(me: first, ctx: Context, p: Dice):
        me.wanted = 0
        if ctx.random() < p.making:
            for other in ctx.sample(second, 1):
                ctx.link(Tie, me, other).maker = me.id
                me.wanted = other.id
        for tie in ctx.links(Tie):
            if tie.is_cut:
                ctx.destroy(tie)

    @system
    def breed(me: first, ctx: Context, p: Dice):
        if me.wanted == 0 and ctx.random() < 2 * p.dying:
            child = ctx.spawn(second, Vec2(50, 50))
            child.parent = me.id
            ctx.link(Tie, me, child).maker = me.id
            me.wanted = -1

    @system
    def breed_unplaced(me: first, ctx: Context, p: Dice):
        if me.wanted == 0 and ctx.random() < 2 * p.dying:
            child = ctx.spawn(second)
            child.parent = me.id
            ctx.link(Tie, me, child).maker = me.id
            me.wanted = -1

    @system
    def die(me: Person | Club, ctx: Context, p: Dice):
        if ctx.random() < p.dying:
            ctx.destroy(me)

    @system
    def look(me: first, ctx: Context):
        me.seen, me.degree = 0, ctx.links(Tie).count()
        for tie in ctx.links(Tie):
            me.seen = (me.seen * 31 + tie.id * 7 + tie.target.id * 3 + tie.source.id) % PRIME

    @system
    def look_back(me: second, ctx: Context):
        me.seen_in = 0
        for tie in ctx.links_to(Tie):
            me.seen_in = (me.seen_in * 31 + tie.id * 7 + tie.target.id * 3 + tie.source.id) % PRIME

    @system
    def mark(me: Tie, ctx: Context, p: Dice):
        me.is_cut = ctx.random() < p.cutting
        if p.fails:
            raise ValueError("on purpose")

    @system
    def wander(me: Person, ctx: Context):
        me.pos += Vec2(ctx.uniform(-6, 6), ctx.uniform(-6, 6))

    return Tie, (rewire, breed if second is Person else breed_unplaced, die, look, look_back, mark, wander)


def folded(triples):
    seen = 0
    for link, source, target in sorted(triples):
        seen = (seen * 31 + link * 7 + target * 3 + source) % PRIME
    return seen


def run(world, first, second, directed, seed, ticks):
    """The graph is changed only by what the test did, and by what the entities' own fields say that they did."""
    rng, (tie, systems) = np.random.default_rng(seed), model(first, second, directed)
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    world.submit(*systems)

    def ids_of(kind):
        return world.read(kind)["id"]

    def add_links(sources, targets):
        ids = world.spawn(tie, source=sources, target=targets)
        graph.add_edges_from(zip(sources.tolist(), targets.tolist(), ids.tolist(), strict=True))

    def remove_links(ids):
        graph.remove_edges_from([edge for edge in graph.edges(keys=True) if edge[2] in ids])

    for tick in range(ticks):
        graph.add_nodes_from(world.spawn(Person, pos=rng.uniform(0, 100, (3 if tick else 200, 2))).tolist())
        graph.add_nodes_from(world.spawn(Club, 3 if tick else 150).tolist())
        sources, targets = (rng.choice(ids_of(kind), 8 if tick else 400) for kind in (first, second))
        add_links(np.tile(sources, 2), np.tile(sources if first is second and tick % 2 else targets, 2))
        if tick % 9 == 1:  # a hub
            add_links(np.full(150, ids_of(first)[-5]), rng.choice(ids_of(second), 150))
        if tick % 3 == 2:
            doomed = [int(n) for kind in (Person, Club, tie) for n in rng.choice(ids_of(kind), 3)]
            world.destroy(doomed)
            graph.remove_nodes_from(doomed)
            remove_links(doomed)
        if tick % 11 == 7:
            world.retune(cell_size=rng.uniform(5, 40))
        if tick % 7 == 5:
            world.set(fails=True)
            with pytest.raises(TickError, match="on purpose"):
                world.step()
            world.set(fails=False)
        before = world.read(tie)
        world.step()

        remove_links(set(before["id"][before["is_cut"]].tolist()))
        graph.remove_nodes_from(set(graph) - {*ids_of(Person).tolist(), *ids_of(Club).tolist()})
        near, far = world.read(first), world.read(second)
        for me, seen, degree in zip(*(near[name].tolist() for name in ("id", "seen", "degree")), strict=True):
            edges = [(key, me, other) for _, other, key in graph.edges(me, keys=True)] if me in graph else []
            assert (seen, degree) == (folded(edges), len(edges))
        for me, seen in zip(far["id"].tolist(), far["seen_in"].tolist(), strict=True):
            edges = (graph.in_edges if directed else graph.edges)(me, keys=True) if me in graph else []
            assert seen == folded((key, source, target) for source, target, key in edges)

        children = {p: c for p, c in zip(far["parent"].tolist(), far["id"].tolist(), strict=True) if c not in graph}
        graph.add_nodes_from(far["id"].tolist())
        asked = zip(near["id"].tolist(), near["wanted"].tolist(), strict=True)
        made = {me: children[me] if other < 0 else other for me, other in asked if other < 0 or other in graph}
        now = world.read(tie)
        new = now["id"] > before["id"].max()
        assert dict(zip(now["source"][new].tolist(), now["target"][new].tolist(), strict=True)) == made
        assert now["maker"][new].tolist() == now["source"][new].tolist() and new.sum() == len(made)
        graph.add_edges_from(zip(*(now[name][new].tolist() for name in ("source", "target", "id")), strict=True))
        assert sorted(key for *_, key in graph.edges(keys=True)) == now["id"].tolist()
        world.validate()
    return world.digest()


GRID = Grid((0, 0), (100, 100), wrap=True, cell_size=10)


@pytest.mark.parametrize(
    ("first", "second", "directed"),
    [(Person, Person, False), (Club, Club, True), (Person, Club, True), (Club, Person, False)],
)
def test_every_entity_s_links_equal_those_of_networkx(new_world, first, second, directed):
    run(new_world(GRID), first, second, directed, seed=1, ticks=40)


def test_the_bits_are_equal_in_debug_mode_and_on_workers(new_world):
    ways = {"workers": 0}, {"workers": 3}, {"debug": True}
    assert len({run(new_world(GRID, **way), Person, Person, False, seed=2, ticks=7) for way in ways}) == 1


def test_it_catches_a_planted_bug(new_world, monkeypatch):
    remove = network.Network.remove
    monkeypatch.setattr(network.Network, "remove", lambda self, links: remove(self, links[1:]))
    with pytest.raises((AssertionError, TickfenceError)):
        run(new_world(GRID), Person, Person, False, seed=1, ticks=10)

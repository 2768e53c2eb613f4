"""Links from Python and from files, and what is refused."""

import numpy as np
import pytest

from tickfence import Archetype, CapacityError, ConfigError, Link, ModelError, Raster, TickError, World, f32  # noqa: F401
from tickfence.runtime.entities import inputs
from tickfence.runtime.links import kind


class Person(Archetype):
    code: int
    height: float


class Home(Archetype):
    number: int


class Knows(Link[Person, Person], directed=False):
    weight: f32 = 1.0


class LivesIn(Link[Person, Home]):
    pass


class Soil(Raster):
    wet: bool


@pytest.fixture
def world(new_world):
    """People 1 to 4, of whom the last is dead, and the homes 5 and 6."""
    world = new_world()
    world.spawn(Person, code=[30, 0, 10, 20])
    world.spawn(Home, number=[7, 7])
    world.destroy(4)
    return world


def test_links_are_read_written_and_destroyed_as_entities_are(world):
    ids = world.spawn(Knows, source=[1, 1, 2], target=[2, 3, 2])
    world.write(Knows, ids[1], weight=5)
    assert world.table(Knows).to_pydict() == {
        "id": [7, 8, 9],
        "source": [1, 1, 2],
        "target": [2, 3, 2],
        "weight": [1, 5, 1],
    }
    world.destroy(2)
    assert world.read(Knows)["id"].tolist() == [8]
    world.destroy(8)
    assert world.count(Knows) == 0
    world.validate()


def test_an_edge_list_names_its_ends_by_a_key(world, write_file):
    world.spawn_from(Knows, write_file("edges.csv", "Source,Target,Weight\n0,30,2\n10,0,3\n"), key="code")
    found = world.read(Knows)
    assert [found[name].tolist() for name in ("source", "target", "weight")] == [[2, 3], [1, 2], [2, 3]]
    world.write(Home, 6, number=8)
    world.spawn_from(LivesIn, write_file("homes.csv", "30,8\n"), ["source", "target"], key=("code", "number"))
    assert world.table(LivesIn).to_pylist() == [{"id": 9, "source": 1, "target": 6}]


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        ({"source": [1, 4], "target": 2}, "source in row 1 is 4, which is dead"),
        ({"source": 1, "target": [2, 3, 99]}, "target in row 2 is 99, which was never issued"),
        ({"source": 1, "target": [-1]}, "row 0 is -1, which was never issued"),
        ({"source": [5], "target": 2}, "row 0 is 5, which is a Home, and not a Person"),
        ({"source": [9, 0], "target": [1, 2]}, "row 1 is 0.* numbered from 0.*key="),
        ({"source": [1]}, "needs a target"),
        ({"source": [1.5], "target": [2]}, "source in row 0"),
    ],
)
def test_a_wrong_end_is_refused_with_its_row(world, ends, message):
    before = world.digest()
    with pytest.raises(ConfigError, match=message):
        world.spawn(Knows, **ends)
    assert world.digest() == before and world.spawn(Home).tolist() == [7]


@pytest.mark.parametrize(
    ("link", "text", "key", "message"),
    [
        (Knows, "source,target\n1,2\n0,1\n", None, r"row 3, column 'source' is 0.*key="),
        (Knows, "source,target\n0,10\n10,20\n", "code", r"row 3, column 'target' is 20, and no Person has that code"),
        (Knows, "source,target\n0,\n", "code", "column 'target' is empty"),
        (Knows, "source,weight\n1,2\n", None, "no column 'target'"),
        (Knows, "source,target\n0,10\n", "cod", "'cod' is no field of Person. Did you mean 'code'"),
        (Knows, "source,target\n0,10\n", "height", "whole numbers"),
        (LivesIn, "source,target\n0,7\n", ("code", "number"), "not unique: Home 5 and Home 6 both have number = 7"),
        (Person, "code\n1\n", "code", "Person is no link"),
    ],
)
def test_a_wrong_edge_list_is_refused(world, write_file, link, text, key, message):
    before = world.digest()
    with pytest.raises(ConfigError, match=message):
        world.spawn_from(link, write_file("edges.csv", text), key=key)
    assert world.digest() == before


def test_links_that_were_saved_beside_their_ends_are_not_joined_by_the_new_ids(world, new_world):
    world.spawn(Knows, source=2, target=3)
    world.destroy(1)
    people, links = world.table(Person).drop_columns("code"), world.table(Knows).drop_columns("id")
    careless, careful = new_world(), new_world()
    with pytest.warns(UserWarning, match="'id' is ignored"):
        careless.spawn_from(Person, people)
    with pytest.raises(ConfigError, match=r"could mean either.*key='code'"):
        careless.spawn_from(Knows, links)
    careful.spawn_from(Person, people, {"id": "code"})
    careful.spawn_from(Knows, links, key="code")
    assert careful.table(Knows).select(["source", "target"]).to_pylist() == [{"source": 1, "target": 2}]


def test_is_cannot_compare_undirected_links(new_world, write_file):
    line = "me.weight = sum(link is not me for link in ctx.links(Knows, me.source))"
    with pytest.raises(ModelError, match="Use `==`"):
        new_world().submit(write_file("model.py", MODEL.format(me="Knows", line=line)))


def test_python_cannot_write_an_end(world):
    with pytest.raises(ConfigError, match="'target' cannot be written"):
        world.write(Knows, world.spawn(Knows, source=1, target=2), target=3)


MODEL = """
    from tickfence import *
    from tests.runtime.links.test_inputs import Home, Knows, LivesIn, Person

    @system
    def act(me: {me}, ctx: Context):
        {line}
    """


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(
    ("me", "line", "message"),
    [
        ("Knows", "me.source = me.target", "'source' is read-only"),
        ("Person", "ctx.link(Knows, me, me).target = me", "'target' is read-only"),
        ("Person", "for link in ctx.links(Knows): link.target = me", "'target' is read-only"),
        ("Knows", "ctx.add(me, 'target', 1)", "cannot change 'target'"),
        ("Person", "ctx.spawn(Knows)", r"Use `ctx.link\(Knows, source, target\)`"),
        ("Person", "ctx.link(LivesIn, me, me)", "The target of LivesIn is a Home, and this is a Person"),
        ("Person", "ctx.link(Knows, me, me.id)", "For an id, use ctx.get"),
        ("Home", "me.number = ctx.links(LivesIn).count()", "asks about a Person, and this is a Home. Use ctx.links_to"),
        ("Person", "me.code = ctx.links(Home).count()", "Home is none"),
        ("Person", "me.code = ctx.links(Knows, ctx.spawn(Person)).count()", "newborn"),
    ],
)
def test_a_wrong_use_in_a_system_names_the_cause(new_world, write_file, debug, me, line, message):
    world = new_world(debug=debug)
    world.spawn(Knows, source=world.spawn(Person, 2), target=1)
    world.spawn(LivesIn, source=1, target=world.spawn(Home))
    with pytest.raises(TickError if debug else ModelError, match=message):
        world.submit(write_file("model.py", MODEL.format(me=me, line=line)))
        world.step()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class L(Link): pass", "Say what it joins"),
        ("class L(Link[Person, Soil]): pass", "ends are archetypes or links"),
        ("class L(Link[Person, 'Later']): pass", "'Later' is unknown"),
        ("class L(Link[Person, Home], static=True): pass", "only option"),
        ("class L(Link[Person, Home], directed='no'): pass", "True or False"),
        ("class L(Link[Person, Home]): source: int", "'source' cannot name"),
    ],
)
def test_a_wrong_declaration_is_refused(source, message):
    with pytest.raises(ModelError, match=message):
        exec(source, dict(globals()))


def test_a_second_declaration_must_have_the_same_ends_and_direction(world):
    world.spawn(Knows, source=1, target=2)
    other = {"Link": Link, "Person": Person, "f32": f32, "__name__": "other"}
    exec("class Knows(Link[Person, Person]): weight: f32", other)
    with pytest.raises(ConfigError, match=r"between Person and Person.*from Person to Person"):
        world.count(other["Knows"])


def test_two_models_may_have_links_of_one_name_between_different_ends(new_world, write_file):
    source = """
        from tickfence import *
        class Node(Archetype):
            {field}: int = 3
            total: int
        class Edge(Link[Node, Node]):
            pass
        @system
        def add_up(me: Node, ctx: Context):
            me.total = sum(edge.target.{field} for edge in ctx.links(Edge))
        """
    for field in ("size", "age"):
        world = new_world()
        world.submit(write_file(f"{field}.py", source.format(field=field)))
        world.spawn("Edge", source=1, target=world.spawn("Node", 2))
        world.step()
        assert world.read("Node")["total"].tolist() == [6, 0]


def test_links_past_the_limit_are_refused(world, write_file, monkeypatch):
    with pytest.raises(CapacityError, match="268,435,456 Knows links"):
        world.spawn(Knows, source=np.broadcast_to(1, 2**28 + 1), target=2)
    for module in (inputs, kind):
        monkeypatch.setattr(module, "MOST_LINKS", 4)
    world.submit(write_file("model.py", MODEL.format(me="Person", line="ctx.link(Knows, me, me)")))
    world.step()
    with pytest.raises(CapacityError, match="Knows links"):
        world.step()
    assert (world.tick, world.count(Knows)) == (1, 3)

"""Fields of text: in systems, from Python, and in all that a world is stored in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
import shapely

from tests.support.modes import MODES, world_in
from tickfence import (
    Archetype,
    CapacityError,
    ConfigError,
    Context,
    Event,
    Geometry,
    Link,
    ModelError,
    Params,
    Raster,
    World,
    system,
)
from tickfence.runtime.data.recording import Recorder
from tickfence.runtime.world import engine_of
from tickfence.shm_layout.storage import interned

NAMES = ["Zürich", "", " two  spaces ", 'a, "b"\nc', "007", "NA", "# 1 Street", "=1+1", "東京 🚄", "1,5"]


class Town(Archetype):
    name: str
    kind: str = "village"
    rank: int


class Rail(Link[Town, Town]):
    line: str


class Plot(Raster):
    use: str = "wild"


class Park(Archetype):
    geometry: Geometry
    name: str


class News(Event):
    about: str = "nothing"


class Settings(Params):
    capital: str = "Zürich"


@system
def grow(me: Town, ctx: Context, p: Settings):
    if me.name == p.capital:
        me.kind = "capital"
        ctx.emit(News, delay=1).about = me.name
    elif me.name in ("007", "NA"):
        me.kind = "odd" if me.name != "NA" else me.name
    elif not me.name:
        me.kind = ("hamlet", "farm")[me.id % 2]
        ctx.spawn(Town).name = "new"


@system(order="-name")
def rank(me: Town, ctx: Context):
    me.rank = 1 + max(other.rank for other in ctx.all(Town))


def test_systems_copy_and_compare_text_alike_in_every_mode():
    digests = set()
    for mode in MODES:
        with world_in(mode) as world:
            world.spawn(Town, name=NAMES)
            world.run_once(rank)
            assert [NAMES[at] for at in np.argsort(world.read(Town)["rank"])] == sorted(NAMES, reverse=True)
            world.submit(grow)
            world.step(2)
            towns = world.read(Town)
            assert towns["name"].tolist() == [*NAMES, "new", "new"]
            assert towns["kind"].tolist() == ["capital", "hamlet", *["village"] * 2, "odd", "NA", *["village"] * 6]
            assert world.events(News)["about"].tolist() == ["Zürich"]
            world.set(capital="new")
            world.step()
            assert world.read(Town)["kind"][10] == "capital"
            digests.add(world.digest())
    assert len(digests) == 1


def test_a_digest_follows_the_text_and_not_the_order_in_which_it_came(new_world):
    one, other = new_world(), new_world()
    one.spawn(Town, name=["a", "b"])
    other.write(Town, other.spawn(Town, name=["b", "c"]), name=["a", "b"])
    assert one.digest() == other.digest()
    other.write(Town, 1, name="A")
    assert one.digest() != other.digest()


def test_text_that_nothing_has_is_forgotten_but_a_snapshot_and_a_waiting_event_keep_theirs(new_world, tmp_path):
    world = new_world()
    town = world.spawn(Town, name="Zürich")
    world.fill(Plot, use=[["wheat", "wild"]])
    world.submit(grow)
    world.step()
    world.write(Town, town, name="first")
    snapshot = world.snapshot()
    for number in range(300):
        world.write(Town, town, name=f"{number:100000}")
    assert len(engine_of(world).registry.interned.values) < 100
    world.save(tmp_path / "towns.ckpt")
    world.rewind(snapshot)
    assert world.read(Town)["name"] == ["first"]
    with World.restore(tmp_path / "towns.ckpt", workers=0) as restored:
        restored.submit(grow)
        restored.step()
        assert restored.read("Town")["name"] == [f"{299:100000}"]
        assert restored.read("Plot")["use"].tolist() == [["wheat", "wild"]]
        assert restored.events("News")["about"] == ["Zürich"]


@pytest.mark.parametrize("form", ["csv", "semicolons", "parquet", "pandas", "polars", "category", "table"])
def test_text_comes_in_as_it_was_written(new_world, tmp_path, form):
    frame, world, path = pd.DataFrame({"name": NAMES, "rank": range(10)}), new_world(), tmp_path / "towns"
    if form == "table":
        (other := new_world()).spawn(Town, name=NAMES, rank=range(10))
        path = other.table(Town).drop_columns("id")
    elif form in ("csv", "semicolons"):
        frame.to_csv(path, index=False, quoting=2, sep="," if form == "csv" else ";", encoding="utf-8-sig")
    elif form == "parquet":
        frame.to_parquet(path)
    else:
        path = {
            "pandas": frame,
            "polars": pl.DataFrame(frame.to_dict("list")),
            "category": frame.astype({"name": "category"}),
        }[form]
    world.spawn_from(Town, path)
    assert world.read(Town)["name"].tolist() == NAMES
    assert world.read(Town)["rank"].tolist() == [*range(10)]


def test_a_file_keeps_zeros_and_names_links_by_text(new_world, write_file):
    world = new_world()
    a, b, c = world.spawn_from(Town, write_file("towns.csv", "name, kind\n01, \n1, port\n# 1, x\n"))
    assert world.read(Town)["kind"].tolist() == ["", "port", "x"]
    world.spawn_from(Rail, write_file("rails.csv", "source,target,line\n1,01,S1\n01,# 1,\n"), key="name")
    assert [world.read(Rail)[name].tolist() for name in ("source", "target", "line")] == [[b, a], [a, c], ["S1", ""]]
    with pytest.raises(ConfigError, match="row 2, column 'target' is 'Bern', and no Town has that name"):
        world.spawn_from(Rail, write_file("more.csv", "source,target\n1,Bern\n"), key="name")
    with pytest.raises(ConfigError, match="seems to sum up"):
        world.spawn_from(Town, write_file("sums.csv", "name,rank\na,1\nb,2\nTotal,3\n"))


def test_a_recording_holds_text_and_shapes(new_world, tmp_path):
    world, shapes = new_world(), [shapely.box(0, 0, 5, 5), shapely.LineString([(1, 1), (9, 3)])]
    world.spawn(Town, name=NAMES)
    parks = world.spawn(Park, geometry=shapes, name=["green", "way"])
    world.fill(Plot, shape=(2, 1))
    world.submit(grow)
    with Recorder(engine_of(world), tmp_path) as recorder:
        for _ in range(2):
            world.step()
            recorder.flush()
        world.write(Plot, (1, 0), use="a far longer text")
        world.step()
        recorder.after_tick()
        world.write(Park, parks[0], geometry=(moved := shapely.box(1, 1, 2, 2)))
        world.step()
    assert pd.read_parquet(tmp_path / "Town").query("tick == 1")["name"].tolist() == [*NAMES, "new"]
    assert pq.read_table(tmp_path / "News")["about"].to_pylist() == ["Zürich"] * 3
    assert np.load(tmp_path / "Plot" / "use.npy")[:, 1, 0].tolist() == ["wild"] * 2 + ["a far longer text"] * 2
    for read in (pd.read_parquet, pl.read_parquet):
        assert [*shapely.from_wkb([*read(tmp_path / "Park")["geometry"]])] == [*shapes * 3, moved, shapes[1]]
    with pytest.warns(UserWarning, match="'id' is ignored"):
        (other := new_world()).spawn_from(Park, tmp_path)
    assert other.table(Park).drop_columns("id") == world.table(Park).drop_columns("id")


@pytest.mark.parametrize(
    ("given", "words"), [(3, "row 1 is 3, and it takes text"), ("a\0", "NUL"), ("\ud800", "surrogate")]
)
def test_what_is_no_text_is_refused(new_world, given, words):
    with pytest.raises(ConfigError, match=words):
        new_world().spawn(Town, name=["fine", given])


def test_too_many_texts_are_refused_at_once(new_world, monkeypatch):
    monkeypatch.setattr(interned, "MOST_VALUES", 8)
    world = new_world()
    with pytest.raises(CapacityError, match="8 distinct texts"):
        world.spawn(Town, name=NAMES)
    assert world.count(Town) == 0


def test_a_system_that_does_more_with_text_is_told_what_works(new_world):
    def joins(me: Town):
        me.name = me.name + "!"

    def orders(me: Town):
        me.rank = me.name < me.kind

    def tests(me: Town):
        me.rank = me.name.startswith("Z")

    def counts(me: Town):
        me.name = me.rank

    def formats(me: Town):
        me.name = f"town {me.rank}"

    for function in (joins, orders, tests, counts, formats):
        with pytest.raises(ModelError, match=r"can only copy text|is text, and this is"):
            new_world().run_once(system(function))


def test_the_order_of_texts_holds_as_new_ones_crowd_between_two(new_world):
    world, names = new_world(), ["a", "b"]
    world.spawn(Town, name=names)
    for count in range(1, 45):
        names += ["a" + "z" * count, f"c{count}"]
        world.write(Town, world.spawn(Town, name=names[-2:]), rank=0)
        world.run_once(rank)
        assert [names[at] for at in np.argsort(world.read(Town)["rank"])] == sorted(names, reverse=True)


def test_the_texts_that_a_parameter_once_had_are_forgotten(new_world):
    world = new_world()
    world.submit(grow)
    for number in range(300):
        world.set(capital=f"{number:100000}")
    assert len(engine_of(world).registry.interned.values) < 100

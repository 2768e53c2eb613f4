"""A module changes its archetypes, in a running world and in a restored one."""

import os
import signal

import numpy as np
import pandas as pd
import pytest

from tests.conftest import ROOT
from tickfence import Archetype, ConfigError, ModelError, World, system
from tickfence.runtime.data.recording import Recorder
from tickfence.runtime.world import engine_of
from tickfence.shm_layout.storage.rows import Rows

pytestmark = pytest.mark.filterwarnings("ignore:.*has changed since the checkpoint", "ignore:.*another way")

FIRST = """
from enum import IntEnum
from tickfence import *

class State(IntEnum):
    WELL = 0
    ILL = 1

class Settings(Params):
    wanted: State = State.WELL

class Ant(Archetype):
    pos: Vec2
    food: u8
    state: State
    bag: Array[i32] = Array.zeros(2)
    mark: f32

class Knows(Link[Ant, Ant]):
    trust: f32 = 0.5

class Patch(Raster):
    grass: u8
    state: State

class Letter(Event):
    state: State

def grid() -> Grid:
    return Grid((0, 0), (50, 50), wrap=True)

def setup(world: World) -> None:
    ants = world.spawn(Ant, pos=world.rng.uniform(0, 50, (300, 2)), state=[State.WELL, State.ILL] * 150, mark=0.25)
    world.spawn(Knows, source=ants[:100], target=ants[100:200])
    world.fill(Patch, shape=(4, 4), state=State.ILL)

@system
def live(me: Ant, ctx: Context, p: Settings) -> None:
    me.food = ctx.neighbors(Ant, 3).count() + sum(link.target.state == p.wanted for link in ctx.links(Knows))
    me.pos += Vec2(ctx.uniform(-2, 2), 1)
    ctx.emit(Letter, to=me, delay=3).state = me.state
    ctx.add(ctx.at(Patch, me.pos), "grass", int(me.id == 7))

@system
def read_mail(me: Ant, ctx: Context) -> None:
    for letter in ctx.events(Letter):
        me.bag[1] += letter.state == State.ILL
"""
HELPER = """
from tickfence import *

class Ant(Archetype):
    food: u8 = 9
    mark: f32

@system
def age(me: Ant, ctx: Context) -> None:
    me.mark += 1 + 0 * me.food
"""
EDITS = {
    "a new field": (("    mark: f32", "    mark: f32\n    age: int = 7\n    name: str = 'new'"),),
    "wider types": (("food: u8", "food: float"), ("grass: u8", "grass: int"), ("trust: f32", "trust: float")),
    "a longer array": (("Array.zeros(2)", "Array([0, 0, 5])"),),
    "a new member in front": (("WELL = 0\n    ILL = 1", "NEW = 0\n    ILL = 300\n    WELL = 2"),),
    "another order": (("    food: u8\n    state: State\n", "    state: State\n    food: u8\n"),),
    "a field left behind": (("    mark: f32\n", ""), (", mark=0.25", "")),
    "new fields of the others": (
        ("trust: f32 = 0.5", "trust: f32 = 0.5\n    since: int = 3"),
        ("    grass: u8", "    grass: u8\n    wind: Vec2 = Vec2(1, 2)"),
        ("(Event):", "(Event):\n    weight: float = 1.5"),
    ),
}


def edited(*edits, source=FIRST):
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    return source


def state_of(world):
    """What the first version has of a world, with members by their names."""
    names = {"Ant": ["pos", "food", "bag", "mark"], "Knows": ["source", "target", "trust"], "Patch": ["grass"]}
    found = {(kind, name): values for kind in names for name, values in world.read(kind, fields=names[kind]).items()}
    found["Ant", "bag"] = found["Ant", "bag"][:, :2]
    found["states"] = np.array(world.table("Ant")["state"].to_pylist())
    return {key: values.tolist() for key, values in found.items()} | {"tick": world.tick}


@pytest.fixture
def model(write_file):
    return write_file("model.py", FIRST)


@pytest.mark.parametrize("how", ["live", "restored", "debug"])
@pytest.mark.parametrize("change", EDITS)
def test_a_changed_world_goes_on_as_one_that_was_left_alone(change, how, model, write_file, tmp_path):
    options, helper = {"debug": True} if how == "debug" else {"workers": 2}, write_file("helper.py", HELPER)
    with World.load(model, workers=0) as calm, World.load(model, **options) as world:
        for each in (calm, world):
            each.submit(helper)
            each.set(wanted="ILL")
            each.step(4)
        before, snapshot = state_of(world), world.snapshot()
        write_file("model.py", edited(*EDITS[change]))
        if how == "restored":
            world.save(tmp_path / "old.ckpt")
        with World.restore(tmp_path / "old.ckpt", **options) if how == "restored" else world as changed:
            changed.submit(helper, model) if how == "restored" else changed.submit(model)
            assert state_of(changed) == before
            calm.step(5)
            changed.step(2)
            if how != "debug":
                os.kill(changed.worker_pids[0], signal.SIGKILL)
            changed.step(3)
            changed.validate()
            assert state_of(changed) == state_of(calm)
            digest = changed.digest()
            if how == "live":
                changed.rewind(snapshot)
                changed.step(5)
                assert changed.digest() == digest
                changed.save(tmp_path / "new.ckpt")
                with World.restore(tmp_path / "new.ckpt", workers=0) as again:
                    again.submit(helper, model)
                    again.step()
                    changed.step()
                    assert again.digest() == changed.digest()


def test_new_fields_have_their_defaults_and_submit_reports_them(model, write_file):
    edits = *EDITS["a new field"], *EDITS["new fields of the others"], *EDITS["a longer array"], ("    food: u8\n", "")
    with World.load(model, workers=0) as world:
        world.step(4)
        food = world.read("Ant")["food"]
        changes = world.submit(write_file("model.py", edited(*edits, ("me.food =", "me.age +="))))
        assert set(changes.added) == {"Ant.age", "Ant.name", "Knows.since", "Patch.wind", "Letter.weight"}
        assert (changes.converted, changes.left_behind) == (("Ant.bag",), ("Ant.food",))
        ants = world.read("Ant")
        assert (set(ants["age"]), set(ants["name"]), set(ants["bag"][:, 2])) == ({7}, {"new"}, {5})
        assert (world.read("Patch")["wind"] == (1, 2)).all() and set(world.read("Knows")["since"]) == {3}
        world.step()
        assert set(world.events("Letter")["weight"]) == {1.5} and (world.read("Ant")["food"] == food).all()
        assert not world.submit(model)
        with pytest.raises(ModelError, match="has no field 'food', though the world's has"):
            world.submit(write_file("model.py", edited(*edits)))
        changes = world.submit(write_file("model.py", FIRST))
        assert (world.read("Ant")["food"] == food).all() and "Ant.age" in changes.left_behind
        world.reset()
        with World.load(model, workers=0) as fresh:
            assert world.digest() == fresh.digest()


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ([("mark: f32", "mark: int")], "'mark' of Ant 1 is 0.25, which would not survive the change from f32 to int"),
        ([("ILL = 1", "SICK = 1"), ("State.ILL", "State.SICK")], "'state' of Ant 2 is ILL"),
        ([("Array.zeros(2)", "Array.zeros(1)")], r"'bag\[1\]' of Ant 2 is 1"),
        ([("grass: u8", "grass: bool")], r"'grass' of Patch \[\d, \d\] is [2-4]"),
        ([("(Event):\n    state: State", "(Event):\n    state: str")], "no value would survive"),
        ([("mark: f32", "half: Vec2")], "'half' places it"),
        ([("Link[Ant, Ant]", "Link[Ant, Ant], directed=False")], "Declare it the same way"),
        ([("me.food =", "me.fod =")], "has no field 'fod'"),
    ],
)
def test_a_change_that_is_refused_changes_nothing(edits, words, model, write_file):
    with World.load(model, workers=0) as calm, World.load(model, workers=1) as world:
        calm.step(7)
        world.step(4)
        with pytest.raises(ModelError, match=words):
            world.submit(write_file("model.py", edited(("    food: u8", "    age: int\n    food: int"), *edits)))
        world.step(3)
        assert world.digest() == calm.digest()


def test_a_worker_that_dies_in_the_middle_of_a_change_costs_nothing(model, write_file, monkeypatch):
    def reform_and_kill(rows, *arguments, reform=Rows.reform):
        reform(rows, *arguments)
        os.kill(pids[0], signal.SIGKILL)

    with World.load(model, workers=0) as calm, World.load(model, workers=2) as world:
        calm.step(8)
        world.step(4)
        pids = world.worker_pids
        monkeypatch.setattr(Rows, "reform", reform_and_kill)
        world.submit(write_file("model.py", edited(*EDITS["a new field"])))
        assert world.step(4).counters["worker_restarts"] == 1
        assert state_of(world) == state_of(calm)


def test_only_the_module_that_declared_it_may_change_it(model, write_file):
    with World.load(model, workers=0) as world:
        for edit in (("mark: f32", "mark: float"), ("mark: f32", "mark: f32\n    age: int")):
            with pytest.raises(ModelError, match="change it by submitting 'model', which declared it first"):
                world.submit(write_file("helper.py", edited(edit, source=HELPER)))
        with_enum = FIRST[: FIRST.index("class Settings")] + "class Ant(Archetype):\n    state: State"
        world.submit(write_file("helper.py", edited(("class Ant(Archetype):", with_enum), source=HELPER)))
        with pytest.raises(ModelError, match=r"helper\.py.*still has WELL=0"):
            world.submit(write_file("model.py", edited(*EDITS["a new member in front"])))
        world.submit(write_file("model.py", edited(("ILL = 1", "ILL = 1\n    DEAD = 2"))))
        world.step()
        assert set(world.read("Ant")["mark"]) == {1.25}


def test_an_older_module_spawns_with_its_own_defaults_and_survives_a_reset(model, write_file):
    breeding = edited(
        ("    me.mark +=", "    if me.id == 1:\n        ctx.spawn(Ant, Vec2(1, 1))\n    me.mark +="),
        ("    food: u8", "    pos: Vec2\n    food: u8"),
        source=HELPER,
    )
    with World.load(model, workers=0) as world:
        world.submit(write_file("helper.py", breeding))
        world.submit(
            write_file("model.py", edited(*EDITS["a field left behind"], ("food: u8", "food: int\n    age: int = 7")))
        )
        for _ in range(2):
            world.step()
            assert [world.read("Ant")[name][-1] for name in ("food", "age", "mark")] == [9, 7, 0]
            world.reset()


def test_in_a_notebook_a_system_brings_the_newest_class(new_world):
    def cell(**fields):
        kind = type("Bee", (Archetype,), {"__annotations__": fields, "__module__": __name__})

        @system
        def count(me: kind):
            me.flights += 1

        return kind, count

    world, (old, count_old), (new, count_new) = new_world(), cell(flights=int), cell(flights=int, honey=float)
    world.spawn(old, 2)
    with pytest.raises(ConfigError, match="submitting"):
        world.spawn(new, honey=1)
    assert world.submit(count_new).added == ("Bee.honey",)
    assert not world.submit(count_old)
    world.spawn(new, honey=1.5)
    world.step()
    assert [world.read(old)[name].tolist() for name in ("flights", "honey")] == [[1, 1, 1], [0, 0, 1.5]]


def test_a_rewind_to_values_that_the_new_type_cannot_hold_is_refused(model, write_file):
    with World.load(model, workers=0) as world:
        snapshot = world.snapshot()
        world.write("Ant", world.read("Ant")["id"], mark=2)
        world.submit(write_file("model.py", edited(("mark: f32", "mark: int"))))
        digest = world.digest()
        with pytest.raises(ConfigError, match=r"'mark' of Ant 1 is 0\.25"):
            world.rewind(snapshot)
        assert world.digest() == digest
        world.step()


def test_a_recording_that_continues_is_one_data_set(model, write_file, tmp_path):
    edits = (
        edit for name in EDITS if name != "a field left behind" and name != "another order" for edit in EDITS[name]
    )
    source = edited(*sorted(edits, key=lambda edit: ": float" in edit[1] or "grass: int" in edit[1]))
    with World.load(model, workers=0) as world, Recorder(engine_of(world), tmp_path / "out") as recorder:
        for tick in range(8):
            if tick == 5:
                world.submit(write_file("model.py", source))
            world.step()
            recorder.after_tick()
        grass = world.read("Patch")["grass"]
    ants, letters = (pd.read_parquet(tmp_path / "out" / name).groupby("tick") for name in ("Ant", "Letter"))
    assert ants["age"].count().tolist() == [0] * 5 + [300] * 3 and ants["food"].count().tolist() == [300] * 8
    assert letters["state"].agg(lambda names: (names == "ILL").sum()).tolist() == [150] * 5
    frames = {name: np.load(tmp_path / "out" / "Patch" / f"{name}.npy") for name in ("grass", "state", "wind")}
    assert frames["grass"].sum(axis=(1, 2)).tolist() == [*range(1, 9)] and (frames["grass"][-1] == grass).all()
    assert (
        (frames["state"] == 300).all() and np.isnan(frames["wind"][:5]).all() and (frames["wind"][5:] == (1, 2)).all()
    )


@pytest.mark.parametrize(("release", "name", "kind"), [("d69f90f", "harbour", "Boat"), ("d04e0f0", "valley", "Goat")])
def test_a_checkpoint_of_a_release_takes_a_changed_model(release, name, kind, write_file):
    folder = ROOT / "tests" / "release" / release
    source, worlds = (folder / f"{name}.py").read_text(), []
    (line,) = (line for line in source.splitlines() if line.startswith(f"class {kind}("))
    for text in (source, source.replace(line, f"{line}\n    age: int = 3")):
        with World.restore(folder / f"{name}.ckpt", workers=0) as world:
            changes = world.submit(write_file(f"{name}.py", text))
            world.step(4)
            worlds.append({field: values.tolist() for field, values in world.read(kind).items()})
    assert changes.added == (f"{kind}.age",) and set(worlds[1].pop("age")) == {3}
    assert worlds[1] == worlds[0]

"""What else follows a changed archetype: parameters, totals, other modules, resets and rollbacks."""

import numpy as np
import pytest

from tickfence import ModelError, World
from tickfence.model.loading import loader
from tickfence.runtime.control.command_queue import CommandQueue
from tickfence.runtime.data.frames import write_frames
from tickfence.runtime.pictures.picture import still_of
from tickfence.runtime.world import engine_of

pytestmark = pytest.mark.filterwarnings("ignore:.*has changed since the checkpoint")

HEAD = """
from enum import IntEnum
from tickfence import *
State = IntEnum("State", "{members}", start=0)
"""
MODEL = """
class Settings(Params):
    plan: Array[State] = Array([State.WELL])
    rate: {rate} = 1

class Census(Totals):
    by_state: Array[int] = Array.zeros(len(State))

class Ant(Archetype{options}):
    pos: Vec2
    state: State = State.ILL
    sum: float
    {field}

class Letter(Event):
    size: int
    {field}

def grid() -> Grid:
    return Grid((0, 0), (9, 9))

def setup(world: World) -> None:
    world.spawn(Ant, pos=[(1, 1)])

@system
def live(me: Ant, ctx: Context, p: Settings, census: Census) -> None:
    me.sum = p.rate + 100 * (p.plan[0] == State.ILL)
    census.by_state[me.state] += 1
    ctx.emit(Letter, to=me).size = 3
    {line}
"""


@pytest.fixture
def version(write_file):
    usual = {"members": "WELL ILL", "rate": "int", "options": "", "field": "", "line": ""}
    return lambda **edits: write_file("model.py", (HEAD + MODEL).format(**usual | edits))


def sum_after_a_tick(world):
    world.step()
    return world.read("Ant")["sum"].item()


def submit_on_trial(world, path):
    CommandQueue.of(engine_of(world)).rollback.admit(loader.load(path))


def test_parameters_that_were_set_and_the_history_survive_new_types(version):
    with World.load(version(), workers=0, params={"plan": ["ILL"], "rate": 5}) as world:
        world.step(2)
        snapshot, (before,) = world.snapshot(), still_of(engine_of(world), None).layers
        world.submit(version(members="WELL ILL DEAD", rate="float"))
        for _ in range(2):
            assert sum_after_a_tick(world) == 105
            assert world.history()["Census.by_state"].tolist() == [[0, 1, 0]] * 3
            world.rewind(snapshot)
        assert still_of(engine_of(world), None).layers[0].legend["colours"][:2] == before.legend["colours"]


def test_a_parameter_that_its_new_type_cannot_hold_warns_and_returns_with_the_old_version(version):
    with World.load(version(rate="float"), workers=0, params={"rate": 2.5}) as world:
        with pytest.warns(UserWarning, match="Settings.rate was set to a value that its new type, int, cannot hold"):
            submit_on_trial(world, version(line="assert me.sum < 0"))
        assert sum_after_a_tick(world) == 2.5


def test_an_old_version_returns_to_values_that_only_the_new_one_knew(version):
    with World.load(version(), workers=0, params={"plan": ["ILL"]}) as world:
        world.spawn("Ant", pos=[(2, 2)])
        line = "assert me.state != State.NEW; me.state = State.NEW if me.id == 1 else me.state"
        submit_on_trial(world, version(members="NEW WELL ILL", line=line))
        world.step()
        engine = engine_of(world)
        assert CommandQueue.of(engine).rollback.suspend(engine.model.modules[0], "")
        assert world.table("Ant")["state"].to_pylist() == ["NEW", "ILL"]
        assert world.read("Ant")["state"].tolist() == [2, 1]


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_reset_drops_the_last_field_and_an_events(version, is_restored, tmp_path):
    with World.load(version(field="old: int = 7"), workers=0) as world:
        world.step()
        world.submit(path := version())
        world.save(tmp_path / "a.ckpt")
        with World.restore(tmp_path / "a.ckpt", workers=0) as restored, World.load(path, workers=0) as fresh:
            restored.submit(path)
            (again := restored if is_restored else world).reset()
            again.step(2)
            fresh.step(2)
            assert again.digest() == fresh.digest()


def test_new_numbers_are_refused_while_a_hook_has_the_old_ones(version, write_file):
    hook = HEAD.format(members="WELL ILL") + "@every(1)\ndef count(world: World):\n    print(State.ILL)"
    with World.load(version(), workers=0) as world:
        world.submit(write_file("watch.py", hook))
        with pytest.raises(ModelError, match="'watch' still has WELL=0"):
            world.submit(version(members="NEW WELL ILL"))
        assert world.submit(version(members="WELL ILL DEAD")).converted == ("Ant.state",)


def test_another_modules_newborns_take_an_edited_default(version, write_file):
    births = (
        "class Ant(Archetype):\n    pos: Vec2\n@system\ndef bear(me: Ant, ctx: Context):\n    ctx.spawn(Ant, me.pos)"
    )
    with World.load(version(field="luck: int = 4"), workers=0) as world:
        world.submit(write_file("births.py", HEAD.format(members="WELL ILL") + births))
        world.step()
        world.submit(version(field="luck: int = 9"))
        world.step()
        assert world.read("Ant")["luck"].tolist() == [4, 4, 9, 9]


def test_the_owner_cannot_drop_an_option(version):
    with World.load(version(options=", swept=True"), workers=0) as world, pytest.raises(ModelError, match="swept=True"):
        world.submit(version())


def test_a_recorded_field_replaces_a_namesake_from_ticks_that_were_dropped(tmp_path):
    def write(tick, **fields):
        return list(write_frames(tmp_path, {tick: fields}, {"members": {}}))

    write(1, wind=np.zeros((2, 2), int))
    write(2)
    write(3, wind=np.ones((2, 2, 2)))
    assert np.nan_to_num(np.load(tmp_path / "wind.npy")).sum(axis=(1, 2, 3)).tolist() == [0, 0, 8]

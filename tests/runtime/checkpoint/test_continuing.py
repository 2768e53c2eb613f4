"""A restored world goes on as the saved one would have."""

import json
import math
import warnings

import numpy as np
import pytest

from tests.faults import pond
from tests.faults.simulator import POND
from tests.support.example_worlds import ROOT, SIZES
from tickfence import (
    Archetype,
    ConfigError,
    Grid,
    Params,
    TickfenceError,
    Vec2,
    Vec3,
    World,
    every,
    f32,
    i32,
    system,
    u8,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(cell_size|budget_ms|margin|tree_)")

COUNTER = """
    from tickfence import Archetype, Params, World, system

    class Settings(Params):
        step: int = 1

    class Cell(Archetype):
        value: int

    def setup(world: World) -> None:
        world.spawn(Cell, value=1)

    @system
    def count(me: Cell, p: Settings) -> None:
        me.value += p.step
"""
DOUBLER = """
    from tickfence import Archetype, system

    class Cell(Archetype):
        value: int

    @system
    def double(me: Cell) -> None:
        me.value *= 2
"""


class Cell(Archetype):
    value: int


@system
def add_three(me: Cell) -> None:
    me.value += 3


@system
def negate(me: Cell) -> None:
    me.value = -me.value


@pytest.fixture
def file(tmp_path):
    return tmp_path / "world.ckpt"


@pytest.fixture
def two_modules(write_file, file):
    """A checkpoint after one tick of counting and then doubling: its value is 4."""
    counter, doubler = write_file("counter.py", COUNTER), write_file("doubler.py", DOUBLER)
    with World.load(counter, workers=0) as world:
        world.submit(doubler)
        world.step()
        world.save(file)
    return counter, doubler


def values(world):
    return world.read("Cell")["value"].tolist()


def course(world):
    return world.tick, world.digest(), {name: list(map(repr, column)) for name, column in world.history().items()}


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_restored_at_tick_50_on_other_workers_ends_as_a_straight_run(path, file):
    with World.load(path, params=SIZES[path.stem], workers=0, seed=3) as straight:
        straight.step(50)
        straight.save(file)
        with World.restore(file, workers=2) as restored:
            restored.submit(path)
            for world in (straight, restored):
                world.step(50)
            assert course(restored) == course(straight)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cell_size": 50.0, "tree_threshold": 2, "tree_tightness": 1.0, "margin": 0.5},
        {"cell_size": 25.0, "budget_ms": 0.02, "repair_queue_max": 5, "placement": "growth_cap"},
    ],
    ids=["automatic", "trees", "throttled"],
)
def test_a_world_restored_after_every_tick_keeps_its_layout_queues_and_contacts(settings, file):
    options = {"params": {f"grid.{name}": value for name, value in settings.items()}, "workers": 0, "seed": 2**64 - 1}
    with World.load(POND, dt=0.25, **options) as straight:
        straight.save(file)
        for _ in range(18):
            with World.restore(file, workers=0) as restored:
                restored.validate()
                assert restored.contacts("Fish", "Fish").tolist() == straight.contacts("Fish", "Fish").tolist()
                restored.submit(POND)
                ours, theirs = restored.step().counters, straight.step().counters
                assert course(restored) == course(straight)
                for name in ("migrations", "relocations", "repair_queue_depth", "fat_escapes", "active_clusters"):
                    assert ours[name] == theirs[name]
                restored.save(file)
        assert len(straight.contacts("Fish", "Fish")) > 0


def test_every_type_of_field_and_parameter_comes_back_with_its_bits(new_world, file, write_file):
    class All(Archetype, static=True, cell_size=7.0):
        pos: Vec3
        half: Vec3 = Vec3(1, 2, 3)
        wide: float = math.inf
        big: int
        flag: bool
        single: f32
        small: i32 = -5
        byte: u8
        pair: Vec2

    class Knobs(Params):
        label: str = "é\n"
        wind: Vec2 = Vec2(0.1, -0.0)
        limit: float = -math.inf
        huge: int = 2**63 - 1

    seen = []

    def note(p: Knobs):
        seen.append(repr(p))

    world = new_world(Grid((0, 0, 0), (50, 50, 50), wrap=(True, False, True), budget_ms=math.inf))
    rng, count = world.rng, 70_000  # more than one piece of a column
    world.spawn(All, pos=rng.uniform(-9, 59, (count, 3)), big=rng.integers(2**63, size=count), byte=255, flag=True)
    world.spawn(All, pos=(1, 2, 3), wide=math.nan, single=-0.0, pair=(math.inf, 1e-45))
    world.destroy(np.arange(5, count, 7))
    world.submit(every(1)(note))
    world.set(label="other", wind=(0.3, 0.7))
    world.save(file)
    with World.restore(file, workers=0) as restored:
        restored.submit(note)
        for each in (world, restored):
            each.spawn("All", pos=each.rng.uniform(0, 50, 3), big=each.rng.spawn(1)[0].integers(2**62))
            each.step()
        restored.validate()
        assert {k: v.tobytes() for k, v in restored.read(All).items()} == {
            k: v.tobytes() for k, v in world.read(All).items()
        }
    assert seen[0] == seen[1] and "other" in seen[0]


def test_an_empty_world_comes_back(new_world, file):
    new_world().save(file)
    with World.restore(file, workers=0) as restored:
        restored.step()
        assert restored.spawn(pond.Food, pos=(1, 1)).tolist() == [1]


def test_step_refuses_while_a_module_is_missing_and_their_order_is_kept(two_modules, file):
    counter, doubler = two_modules
    with World.restore(file, workers=0) as world:
        with pytest.raises(TickfenceError, match=r"'counter', 'doubler'.*submit.*remove"):
            world.step()
        world.submit(doubler)
        with pytest.raises(TickfenceError, match="ran 'counter', which"):
            world.step()
        with warnings.catch_warnings(action="error"):
            world.submit(counter)
        world.step()
        assert (world.tick, values(world)) == (2, [10])


def test_a_world_saved_while_it_waits_still_lists_what_it_waits_for(two_modules, file):
    counter, doubler = two_modules
    with World.restore(file, workers=0) as world:
        world.submit(doubler)
        world.save(file)
    with World.restore(file, workers=0) as world:
        world.submit(doubler, counter)
        world.step()
        assert values(world) == [10]


@pytest.mark.parametrize("name", ["doubler", "doubler.py", "double", "doubler.double"])
@pytest.mark.parametrize("submitted_first", [False, True])
def test_what_is_removed_is_not_waited_for(two_modules, file, name, submitted_first):
    counter, doubler = two_modules
    with World.restore(file, workers=0) as world:
        world.submit(counter, *[doubler] * submitted_first)
        world.remove(name)
        world.submit(*[doubler] * name.endswith("double"))
        world.step()
        assert values(world) == [5]


def test_a_system_removed_before_saving_stays_removed(two_modules, file):
    counter, doubler = two_modules
    with World.load(counter, workers=0) as world:
        world.submit(doubler)
        world.remove("count")
        world.save(file)
    with World.restore(file, workers=0) as world:
        world.submit(counter, doubler)
        world.step()
        assert values(world) == [2]


def test_a_changed_module_or_sibling_gives_a_warning_and_runs(write_file, file):
    model = write_file("model.py", COUNTER.replace("p.step", "EXTRA") + "    from numbers_of_mine import EXTRA\n")
    write_file("numbers_of_mine.py", "EXTRA = 1")
    with World.load(model, workers=0) as world:
        write_file("numbers_of_mine.py", "EXTRA = 7")  # after it was loaded, and before the save
        world.save(file)
    with World.restore(file, workers=0) as world:
        with pytest.warns(UserWarning, match="'model' has changed"):
            world.submit(model)
        world.step()
        assert values(world) == [8]


def test_bare_systems_come_back_one_by_one_into_their_order(new_world, file):
    world = new_world()
    world.spawn(Cell, value=1)
    world.submit(add_three, negate)
    world.save(file)
    with World.restore(file, workers=0) as restored:
        restored.submit(negate)
        with pytest.raises(TickfenceError, match=r"test_continuing\.add_three"):
            restored.step()
        restored.submit(add_three)
        restored.step()
        assert values(restored) == [-4]


@pytest.mark.parametrize(("options", "message"), [({"seed": 9}, "seed=0"), ({"worker": 1}, "'workers'")])
def test_restore_refuses_options_that_it_cannot_honour(two_modules, file, options, message):
    with pytest.raises(ConfigError, match=message):
        World.restore(file, **options)


def test_resume_runs_to_the_given_tick_with_the_modules_beside_the_model(two_modules, file, run_python):
    counter, doubler = two_modules
    command = ("-m", "tickfence", "run", counter, "--workers", 0, "--json", "--resume", file, "--checkpoint", file)
    done = run_python(*command, "--ticks", 3, "--set", "step=2")
    assert json.loads(done.stdout)["ticks"] == 3, done.stderr
    assert "step, which was 1 in the checkpoint" in done.stderr
    with World.restore(file, workers=0) as world:
        assert values(world) == [((4 + 2) * 2 + 2) * 2]
    (counter.parent / "elsewhere").mkdir()
    moved = counter.rename(counter.parent / "elsewhere" / counter.name)
    command = (*command[:3], moved, *command[4:])
    assert run_python(*command, "--ticks", 4).returncode == 0  # the other module is in the current folder
    doubler.unlink()
    refused = run_python(*command, "--ticks", 4)
    assert refused.returncode == 2 and "doubler.py" in refused.stderr and "Traceback" not in refused.stderr


def test_saving_does_not_overwrite_a_model(new_world, write_file):
    model = write_file("model.py", "# a week of work")
    with pytest.raises(ConfigError, match=r"Try model\.ckpt"):
        new_world().save(model)
    assert model.read_text() == "# a week of work"


def test_adding_resume_to_a_command_with_load_finishes_its_run(write_file, file, run_python):
    model, cells = write_file("counter.py", COUNTER), write_file("cells.csv", "value\n10\n")
    command = ("-m", "tickfence", "run", model, "--workers", 0, "--load", f"Cell={cells}", "--checkpoint", file)
    for more in (("--ticks", 1), ("--ticks", 3, "--resume", file)):
        done = run_python(*command, *more)
        assert done.returncode == 0, done.stderr
    with World.restore(file, workers=0) as world:
        assert values(world) == [4, 13]


def test_resume_sets_a_parameter_of_another_module(write_file, file, run_python):
    model = write_file("counter.py", COUNTER)
    herald = """
        from tickfence import Params, every

        class News(Params):
            word: str = "old"

        @every(1)
        def announce(p: News):
            print("the word is", p.word)
    """
    with World.load(model, workers=0) as world:
        world.submit(write_file("herald.py", herald))
        world.save(file)
    done = run_python(
        "-m", "tickfence", "run", model, "--workers", 0, "--ticks", 1, "--resume", file, "--set", "word=007"
    )
    assert "the word is 007" in done.stdout, done.stderr

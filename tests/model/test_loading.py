"""Modules, their siblings, declarations, and submitting and removing them."""

import importlib.util
import sys
import types

import numpy as np
import pytest

from tickfence import Archetype, ConfigError, Context, Grid, ModelError, Params, Vec2, World, system

HEAD = """
from tickfence import *
class Counter(Archetype):
    n: int
"""
MODEL = (
    HEAD
    + """
class Settings(Params):
    count: int = 2
    step: int = 1
def setup(world: World, p: Settings):
    world.spawn(Counter, p.count, n=world.rng.integers(1, 2))
@system
def grow(me: Counter, p: Settings):
    me.n += p.step
"""
)
DOUBLE = HEAD + "@system\ndef double(me: Counter):\n    me.n *= 2\n"


def counters(world, ticks=1):
    world.step(ticks)
    return world.read("Counter")["n"].tolist()


def test_a_replaced_module_keeps_its_place_its_parameters_and_its_entities(write_file):
    with World.load(write_file("model.py", MODEL), params={"count": 1, "Settings.step": 4}, workers=0) as world:
        world.submit(write_file("double.py", DOUBLE))
        assert counters(world) == [(1 + 4) * 2]
        world.submit(write_file("model.py", MODEL.replace("+= p.step", "-= p.step")))
        assert counters(world) == [(10 - 4) * 2]
        world.remove("model")
        assert counters(world) == [24]
        world.submit(write_file("model.py", MODEL))
        assert counters(world) == [24 * 2 + 4]
        world.remove("double.double")
        assert list(world.step().systems) == ["grow"]
        with pytest.raises(ConfigError, match=r"no module or system 'grown' to remove\. Did you mean 'grow'"):
            world.remove("grown")


def test_namesakes_in_two_modules_go_by_their_full_names(new_world, write_file):
    world = new_world()
    first, second = write_file("a.py", MODEL), write_file("b.py", MODEL.replace("Settings", "Other"))
    world.submit(first, second)
    assert list(world.step().systems) == ["a.grow", "b.grow"]
    with pytest.raises(ConfigError, match=r"Settings\.step or Other\.step"):
        world.set(step=2)
    with pytest.raises(ConfigError, match=r"a\.grow or b\.grow"):
        world.remove("grow")
    world.remove(first)
    world.set(**{"Other.step": 10})
    assert counters(world) == [13] * 4


BROKEN = {
    "def f(:": r"broken.py:2: The module broken.py does not import: SyntaxError",
    "import nowhere": r"broken.py:2: .* No module named 'nowhere'. Install it",
    "raise SystemExit": r"broken.py:2: .*__main__",
    "class A(Archetype):\n    x: bytes": "A.x cannot be of type bytes. Use one of: float, int",
    "class A(Archetype):\n    x = 1.5": "Write `x: float = 1.5`",
    "class A(Archetype):\n    count: int": "'count' cannot name a field",
    "class A(Archetype):\n    x: u8 = 256": "The default of A.x is 256",
    "class A(Archetype):\n    x: 'Missing'": "The type of A.x is unknown",
    "class A(Archetype):\n    pos: float": "must be a Vec2 or a Vec3",
    "class A(Archetype):\n    pos: Vec3": "the grid is 2D",
    "class A(Archetype):\n    half: Vec2": "needs a `pos`",
    "class A(Archetype, fixed=True): pass": "no option 'fixed'",
    "class A(Archetype):\n    @system\n    def f(self): pass": "Move it out of the class",
    "class Counter(Archetype):\n    n: float": r"already has Counter\(n: int\)",
    "class T(Totals):\n    x: bool": "Use one of: int, float",
    "@system\ndef f(me): pass": r"broken.py:3: Argument 'me' has no annotation",
    "@system\ndef f(ctx: Context): pass": "first argument names the archetype",
    "class A(Archetype): pass\n@system\ndef f(me: A, w: World): pass": "cannot take 'w: World'",
    "class A(Archetype, static=True):\n    pos: Vec2\n@system\ndef f(me: A): me.pos += 1": "which is static",
    "class A(Archetype): pass\n@system\ndef f(me: A): me.x = 1": r"broken.py:4: .* no field 'x'",
    "@every\ndef f(): pass": r"write `@every\(10\)`",
    "@every(1)\ndef f(ctx: Context): pass": "'f' cannot take 'ctx'",
    "def setup(world: World): world.rng.uniform(0, 1, -1)": r"broken.py:2: `setup` of broken failed: ValueError",
    "def setup(world: World):\n    yield": "would never run",
    "def setup(world: World): world.spawn('Counter', n=0.5)": r"broken.py:2: `setup` .* Counter.n in row 0 is 0.5",
    (
        "class A(Archetype):\n    pos: Vec2\ndef setup(world: World):\n"
        "    world.spawn(A, pos=world.rng.random((9, 2)))\n"
        "    world.write('Counter', 1, n=7); world.destroy(2); world.set(step=50); world.step(); 1 / 0"
    ): r"broken.py:6: `setup` of broken failed: ZeroDivisionError",
}


@pytest.mark.parametrize("text", BROKEN, ids=BROKEN.values())
def test_a_submit_that_fails_says_why_and_changes_nothing(new_world, write_file, text):
    world, twin = new_world(), new_world()
    for each in (world, twin):
        each.submit(write_file("model.py", MODEL))
    with pytest.raises(ModelError, match=BROKEN[text]):
        world.submit(write_file("double.py", DOUBLE), write_file("broken.py", f"from tickfence import *\n{text}"))
    world.validate()
    for each in (world, twin):
        each.spawn("Counter", n=each.rng.integers(1000))
        each.step()
    assert (world.digest(), repr(world)) == (twin.digest(), repr(twin))


@pytest.mark.parametrize(
    ("source", "message"),
    [("missing.py", "Cannot read the module missing.py"), (".", "Give the path of a .py file"), (3, "cannot be subm")],
)
def test_a_source_that_is_no_module_is_refused(source, message):
    with pytest.raises(ModelError, match=message):
        World.load(source, workers=0)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cont": 1}, "no parameter 'cont'. Did you mean 'count'"),
        ({"count": 1.5}, "Settings.count is 1.5, but int holds whole numbers"),
        ({"count": "many"}, "is 'many', which is not a number"),
        ({"count": 10**400}, "too large for any field"),
        ({"count": True}, "is a number"),
        ({"grid.cell_sise": 1}, "Did you mean 'cell_size'"),
        ([1], "must be a dict"),
    ],
)
def test_a_wrong_parameter_is_refused(write_file, params, message):
    with pytest.raises(ConfigError, match=message):
        World.load(write_file("model.py", MODEL), params=params, workers=0)


def test_a_spatial_model_needs_a_possible_grid(write_file):
    spatial = HEAD + "class Dot(Archetype):\n    pos: Vec2\n"
    with pytest.raises(ModelError, match="has no `grid`"):
        World.load(write_file("model.py", spatial), workers=0)
    with pytest.raises(ConfigError, match=r"model.py:6: `grid` failed"):
        World.load(write_file("model.py", spatial + "def grid(): return Grid((0, 0), (0, 1))"), workers=0)


def test_a_forgotten_decorator_warns(new_world, write_file):
    with pytest.warns(UserWarning, match="If 'grow' is meant to be one, put @system above it"):
        new_world().submit(write_file("model.py", MODEL.replace("@system", "")))


def test_what_a_module_merely_imports_does_not_run(new_world, write_file):
    write_file("base.py", MODEL + "@every(1)\ndef fail(): raise RuntimeError\n")
    world = new_world()
    world.submit(write_file("top.py", "from base import *\n" + DOUBLE.removeprefix(HEAD)))
    world.spawn("Counter", n=5)
    assert counters(world) == [10]
    assert "base" not in sys.modules


def test_a_sibling_is_not_mistaken_for_its_namesake_elsewhere(new_world, write_file, monkeypatch):
    stranger = types.ModuleType("rates")
    stranger.__file__, stranger.RATE = str(write_file("elsewhere/rates.py", "")), 100
    monkeypatch.setitem(sys.modules, "rates", stranger)
    write_file("rates.py", "RATE = 3")
    world = new_world()
    world.submit(write_file("model.py", "import rates" + MODEL.replace("p.step", "rates.RATE")))
    assert counters(world) == [4, 4]
    assert sys.modules["rates"] is stranger


@pytest.mark.parametrize("name", ["colorsys", "math", "workers", "numba", "my model-2"])
def test_a_model_may_have_any_file_name_and_its_draws_stay(write_file, monkeypatch, name):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    text = "from colorsys import rgb_to_hsv" + MODEL.replace("p.step", "ctx.randint(0, 10**9)")
    text = text.replace("me: Counter,", "me: Counter, ctx: Context,")
    with World.load(write_file(f"a/{name}.py", text), workers=int(name == "workers")) as world:
        renamed = counters(world)
    with World.load(write_file("b/plain.py", text), workers=0) as world:
        assert counters(world) == renamed


def test_a_module_object_with_postponed_annotations_loads(write_file):
    text = "from __future__ import annotations" + MODEL.replace("import *", "import Archetype, Params, system")
    spec = importlib.util.spec_from_file_location("model", write_file("model.py", text))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    class Subclass(World):
        pass

    with Subclass.load(module, workers=0) as world:
        assert counters(world) == [2, 2]
        world.remove(module)
        assert counters(world) == [2, 2]


def test_classes_systems_and_helpers_may_be_local_and_close_over_values(new_world):
    import numba

    class Local(Archetype):
        pos: "Vec2"
        n: "float"

    class Rate(Params):
        rate: float = 2

    table = np.arange(300_000.0)  # numba would refer to one this large by its address
    halve = numba.njit(lambda x: x / 2)

    def adding(index):
        @system
        def add(me: "Local", ctx: "Context", p: "Rate"):
            me.n += halve(table[index]) * p.rate

        return add

    world = new_world(Grid(lo=(0, 0), hi=(1, 1)), workers=1)
    world.spawn(Local)
    for index, total in ((299_999, 299_999), (1, 300_000)):
        world.submit(adding(index))
        world.step()
        assert world.read(Local)["n"].tolist() == [total]
    with pytest.raises(ModelError, match="Two functions are named 'add'"):
        world.submit(adding(1), adding(2))

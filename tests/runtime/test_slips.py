"""Slips that a new user is likely to make. Each must work, or get a message that gives the form that works."""

import re
import warnings

import numpy as np
import pytest

from tickfence import Archetype, ConfigError, Context, Grid, ModelError, Totals, World, every, system

MODEL = """
import copy, math, pickle
import numpy as np
from tickfence import *

class Settings(Params):
    count: int = 4
    speed: float = 1.0

class Census(Totals):
    n: int

class Ant(Archetype):
    pos: Vec2
    vel: Vec2 = Vec2(3, 4)
    food: int = 5

def grid() -> Grid:
    return Grid((0, 0), (100, 100))

def setup(world: World, p: Settings) -> None:
    world.spawn(Ant, p.count, pos=(1, 1))

@system
def walk(me: Ant, p: Settings, census: Census) -> None:
    me.pos += Vec2(p.speed, 0)
    census.n += 1
"""


def _said(act):
    """All that it warned of and raised."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            act()
            raised = ""
        except Exception as error:
            raised = f"{type(error).__name__}: {error}"
    return "\n".join([*(f"{w.filename}:{w.lineno}: warning: {w.message}" for w in caught), raised]).strip()


@pytest.fixture
def model(write_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file("a/rules.py", MODEL)
    write_file("b/rules.py", MODEL.replace("walk", "stroll"))
    write_file("empty.py", "def helper(x):\n    return x\n")
    return write_file("ants.py", MODEL)


# A line of a script, and what it must be told.
IN_PYTHON = {
    "world.seed = 3": r"ConfigError.*World\(grid, seed=",
    "world.workers = 2": r"ConfigError.*World\(grid, workers=",
    "world.speed = 2": r"ConfigError.*world.set\(speed=",
    "world.count = 9": r"ConfigError.*world.set\(count=",
    "world.cell_size = 2": r"ConfigError.*world.retune\(cell_size=",
    "world.wrap = True": "ConfigError.*keeps the extent",
    "world.stop = True": r"ConfigError.*is a method.*world.stop\(",
    "world.log = []; world.log = [1]; assert world.log == [1]": "^[^\n]*warning.*underscore.$",
    "world.dt = 0": "ConfigError: dt=0",
    "Settings.speed = 3": r"ConfigError.*world.set\(speed=",
    "Settings.sped = 3": "ConfigError.*Did you mean 'speed'",
    "Ant.food = 3": r"ConfigError.*world.write\(Ant, ids, food=",
    "Census.n = 0": "ConfigError.*census: Census",
    "world.submit(walk, walk)": "ModelError.*twice.*repeat=2",
    "world.submit('a/rules.py', 'b/rules.py')": "ModelError.*a/rules.py and .*b/rules.py.*rename",
    "copy.deepcopy(world)": "ConfigError.*World.restore",
    "pickle.dumps(world)": "ConfigError.*World.restore",
    "world.submit('a/rules.py'); world.submit('b/rules.py')": "warning.*b/rules.py replaces .*a/rules.py",
    "world.submit('empty.py')": "ModelError.*adds nothing",
    "world.submit([walk])": r"cannot be submitted.*`\*`",
    "world.submit(Ant)": "cannot be submitted. Give a system",
    "world.submit(setup)": "first argument names the archetype",
    "world.submit('ants')": "Did you mean ants.py",
    "world.remove('wlak')": "Did you mean 'walk'",
    "world.set(speed=math.nan)": "script.py:1: warning: The parameter speed is NaN",
    "World.load('ants.py', params={'speed': math.nan}, debug=True).close()": "script.py:1: warning.*speed is NaN",
    "world.set(dt=0.5)": "world.dt",
    "world.set(seed=1)": "seed=",
    "world.set(cell_size=2)": "retune",
    "world.set(sped=2)": "Did you mean 'speed'",
    "world.set(speed='2')": "not a number",
    "world.set({'speed': 2})": "TypeError",
    "world.retune(speed=2)": "no grid setting 'speed'",
    "world.step(0.5)": "whole number",
    "world.step(-1)": "whole number",
    "world.tick = 0": "AttributeError",
    "world.history()['n']": "KeyError",
    "world.spawn(Ant, pos=(1, 2, 3))": r"Give \(2,\)",
    "world.spawn(Ant, x=1, y=2)": "no field 'x'",
    "world.spawn(Ant, 2.5, pos=(1, 1))": "whole number",
    "world.spawn(Ant(pos=(1, 1)))": "world.spawn",
    "world.spawn(Ant, pos=np.ones((2, 5)))": r"\(n, 2\)",
    "world.write(Ant, [1, 2])": "ConfigError.*no field",
    "world.write(Ant, 0, food=1)": "never issued",
    "world.write(Ant, world.read(Ant)['food'] > 1, food=1)": r"\[mask\]",
    "world.destroy(Ant)": "not a number",
    "world.read('ant')": "Did you mean 'Ant'",
    "world.within(Ant, 5.0, (1, 1))": "ConfigError",
    "World((100, 100))": "needs a Grid",
    "Grid(100, 100)": "two numbers",
    "World.load('ants.py', speed=2)": "params=",
    "World.load('ants.py', params=Settings(speed=2))": "must be a dict",
    "World.restore('ants.py')": "CheckpointError",
    "world.close(); world.step()": "closed",
}


@pytest.mark.parametrize("line", IN_PYTHON)
def test_a_slip_in_python_gets_a_message(model, line):
    names = {"__file__": str(model)}
    exec(MODEL, names)
    with World.load(model, debug=True) as world:
        said = _said(lambda: exec(compile(line, "script.py", "exec"), names | {"world": world}))
    assert re.search(IN_PYTHON[line], said), said


def test_system_over_every_runs_in_every_fifth_tick(new_world):
    @system
    @every(5)
    def count(me: Clock) -> None:
        me.time += 1

    world = new_world(debug=True)
    world.spawn(Clock)
    world.submit(count)
    world.step(11)
    assert world.read(Clock)["time"].tolist() == [3]


def _system(body):
    return f"@system\ndef act(me: Ant, ctx: Context, p: Settings, census: Census) -> None:\n    {body}\n"


def _hook(body):
    return f"@every(1)\ndef look(world: World, p: Settings, census: Census) -> None:\n    {body}\n"


# What is added to the model's file, and what it must be told.
IN_A_MODEL = {
    _hook("census.typo = 3"): "TickError: .*ants.py:30: .*Census has no total 'typo'",
    _system("if me.food: ctx.destroy"): r"ModelError.*ants.py:30.*does nothing.*`destroy\(...\)`",
    "def kill(me, ctx):\n    ctx.destroy\n" + _system("kill(me, ctx)"): "ModelError.*This line of 'kill' does nothing",
    _hook("world.stop"): r"ModelError.*`stop\(...\)`",
    _hook("p.speed = 2"): r"world.set\(speed=",
    _hook("world.step()"): "cannot be called from a hook",
    _system("me.food == 0"): "ModelError.*To assign, write `=`",
    _system("me.food - 1"): "ModelError.*`-=`",
    _system("me.vel.unit()"): "ModelError.*`unit` changes nothing",
    _system("max(me.food, 0)"): "ModelError.*`max` changes nothing",
    _system("ctx.neighbors(Ant, 1.0)"): "ModelError.*`neighbors` changes nothing",
    _system("me.food += int(Settings.speed)"): "ModelError.*default.*p.speed",
    _system("me.pos.x += 1"): "immutable|Vec2\\(",
    _system("me.fod = 1"): "Did you mean 'food'",
    _system("me.food = 0.5"): r"int\(\)",
    _system("p.speed = 2"): "world.set",
    _system("census.n = 1"): r"`\+=`",
    _system("me.food = np.random.randint(3)"): "ctx",
    _system("for other in ctx.neighbors(Ant, 5.0): other.food -= 1"): "ctx.add",
    _system("if ctx.random: me.food = 0"): r"ModelError.*always true.*`random\(...\)`",
    _system("if ctx.neighbors(Ant, 1.0).count: me.food = 0"): "ModelError.*`count` is always true",
    "def setup(world: World) -> None:\n    world.spawn(Ant, Settings.count)\n": "ModelError.*default.*p.count",
    "@system\ndef walk(me: Ant) -> None:\n    me.food += 1\n": "ModelError.*'walk' is also defined in line 24",
    "def eat(me: Ant) -> None:\n    me.food += 1\n": "warning.*'eat'.*@system",
    "del setup\ndef set_up(world: World) -> None:\n    pass\n": "ModelError.*name it `setup`",
    "@every(5)\ndef eat(me: Ant) -> None:\n    pass\n": "put @system above it",
    "@system(5)\ndef eat(me: Ant) -> None:\n    pass\n": r"@system\(every=5\)",
    "@every\ndef look(world: World) -> None:\n    pass\n": r"@every\(10\)",
    "@system\ndef eat(me, ctx):\n    pass\n": "no annotation",
    "@system\ndef eat(me: Ant, world: World):\n    pass\n": "cannot take 'world",
    "class Bee(Archetype):\n    food = 5\n": "food: int = 5",
    "class Bee(Archetype):\n    name: list\n": "cannot be of type list",
    "class Bee(Archetype):\n    position: Vec2\n" + _system("me.food = ctx.neighbors(Bee, 1.0).count()"): "`pos`",
    "grid = (100, 100)\n": "Grid",
    "class Bee(Archetype):\n    pos: Vec2\n@system\ndef shove(me: Bee, ctx: Context):\n"
    "    me.pos += 1\n    me.pos += ctx.neighbors(Bee, 1.0).count()\n": "new place among old ones",
}


@pytest.mark.parametrize("text", IN_A_MODEL, ids=lambda text: text.strip().splitlines()[-1].strip()[:40])
def test_a_slip_in_a_model_gets_a_message(model, text):
    model.write_text(model.read_text() + "\n" + text)

    def run():
        with World.load(model, debug=True) as world:
            world.step()

    said = _said(run)
    assert re.search(IN_A_MODEL[text], said), said


ON_THE_COMMAND_LINE = {
    "run ants": "Did you mean ants.py",
    "run ants.py --set sped=2": "Did you mean 'speed'",
    "run ants.py --set speed 2": "KEY=VALUE|unexpected extra",
    "run ants.py --set speed=0,5": "takes one value",
    "run ants.py --set count=1e1.5": "Write it like 3",
    "run ants.py --set dt=0.5": "world.dt",
    "run ants.py --set seed=3": "--seed",
    "run ants.py --set cell_size=3": "grid.cell_size",
    "run ants.py --speed 2": "No such option",
    "run ants.py --checkpoint-every 5": "--checkpoint",
    "run ants.py --every 5": "--record",
    "run empty.py": "no `grid`",
}


@pytest.mark.parametrize("line", ON_THE_COMMAND_LINE)
def test_a_slip_on_the_command_line_gets_a_message(model, run_python, line):
    done = run_python("-m", "tickfence", *line.split(), "--ticks", 1, "--debug")
    assert re.search(ON_THE_COMMAND_LINE[line], done.stderr) and "Traceback" not in done.stderr, done.stderr


def test_a_parameter_that_only_setup_reads_cannot_be_changed_late(model):
    with World.load(model, workers=0) as world:
        assert _said(lambda: world.set(speed=2, count=4)) == ""
        assert re.match("ConfigError.*params={'count'", _said(lambda: world.set(speed=7, count=9)))
        world.step()
        assert world.read("Ant")["pos"][0].tolist() == [3, 1]


def test_a_parameter_of_setup_may_be_set_for_a_system_that_runs_once(model):
    names = {"__name__": "script"}
    exec(MODEL + "def feed(me: Ant, p: Settings):\n    me.food = p.count", names)
    with World.load(model, workers=0) as world:
        exec("world.set(count=9); world.run_once(feed)", names | {"world": world})
        assert world.read("Ant")["food"].tolist() == [9] * 4


def test_what_is_no_slip_gets_no_warning(model):
    class Logged(World):
        def __init__(self, grid):
            super().__init__(grid, debug=True)
            self.log = []

    def run():
        for lo, hi in [((0, 0), (1e6, 1e6)), ((-180, -90), (180, 90)), ((1000, 1000), (1100, 1100))]:
            with Logged(Grid(lo, hi)) as world:
                world._mine = 3
                world.submit("a/rules.py")
                world.submit("a/rules.py")

    assert _said(run) == ""
    model.write_text(MODEL + "import abc\nclass Base(Archetype, abc.ABC):\n    hp: 'int'\n" + _system("ctx.random()"))
    assert _said(lambda: World.load(model, debug=True).close()) == ""


class Clock(Archetype):
    time: float
    price: float


class Market(Totals):
    price: float
    buyers: int


@system
def advance(me: Clock, ctx: Context, market: Market) -> None:
    me.time += ctx.dt
    me.price += market.price
    market.buyers += 1


@pytest.mark.parametrize("options", [{"debug": True}, {"workers": 1}], ids=str)
def test_dt_is_set_between_ticks_kept_by_a_checkpoint_and_put_back_by_a_failed_submit(
    new_world, options, tmp_path, write_file
):
    world = new_world(dt=2, **options)
    world.spawn(Clock)
    world.submit(advance)
    world.step()
    world.dt = 0.25
    with pytest.raises(ModelError):
        world.submit(write_file("bad.py", "def setup(world: 'World'):\n    world.dt = 9\n    raise ValueError"))
    for wrong in (0, -1, np.nan, np.inf, "1", True, None):
        with pytest.raises(ConfigError, match="dt="):
            world.dt = wrong
    world.step(2)
    world.save(tmp_path / "clock.ckpt")
    with World.restore(tmp_path / "clock.ckpt", **options) as later:
        later.submit(advance)
        later.step()
        assert later.read(Clock)["time"].tolist() == [2.75]
    assert (world.read(Clock)["time"].tolist(), later.dt) == ([2.5], 0.25)


@pytest.mark.parametrize("options", [{"debug": True}, {"workers": 1}], ids=str)
def test_a_total_that_a_hook_assigns_is_reported_and_kept_unless_a_system_adds_to_it(new_world, options, tmp_path):
    @every(3)
    def settle(world: World, market: Market) -> None:
        market.price, market.buyers = world.tick, 50

    world = new_world(**options)
    world.spawn(Clock)
    world.submit(advance, settle)
    assert world.step(3).totals == {"Market.price": 3.0, "Market.buyers": 50}
    world.save(tmp_path / "market.ckpt")
    with World.restore(tmp_path / "market.ckpt", **options) as later:
        later.submit(advance, settle)
        for each in (world, later):
            each.step(4)
            assert each.history()["Market.price"].tolist() == [0, 0, 3, 3, 3, 6, 6]
            assert each.history()["Market.buyers"].tolist() == [1, 1, 50, 1, 1, 50, 1]
            assert each.read(Clock)["price"].tolist() == [3 + 3 + 3 + 6]

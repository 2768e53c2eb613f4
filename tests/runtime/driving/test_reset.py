"""A world that is reset is as one that is freshly loaded."""

import gc

import numpy as np
import pytest

from tests.support.example_worlds import ROOT, SIZES
from tickfence import ConfigError, Grid, ModelError, World, every, sweep
from tickfence.runtime.world import engine_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(cell_size|budget_ms|margin|tree_)")

EXAMPLES = [*sorted(ROOT.glob("examples/*.py")), *sorted(ROOT.glob("examples/comparison/*.py"))]
POND = """
    import numpy as np
    from tickfence import *

    class Settings(Params):
        count: int = 300
        size: float = 40.0
        cells: int = 8
        wraps: bool = False
        speed: float = 1.0
        meddles: bool = False
        fails: bool = False

    class Fish(Archetype):
        pos: Vec2
        weight: float

    class Weed(Raster):
        height: float

    class Splash(Event):
        size: float

    class Census(Totals):
        weight: float
        visits: int

    def grid(p: Settings) -> Grid:
        return Grid((0, 0), (p.size, p.size), wrap=p.wraps)

    def setup(world: World, p: Settings) -> None:
        world.spawn(Fish, pos=world.rng.uniform(0, p.size, (p.count, 2)))
        world.fill(Weed, height=world.rng.random((p.cells, p.cells)))
        if p.fails:
            world.step()
            raise RuntimeError("no water")

    @system
    def swim(me: Fish, ctx: Context, p: Settings, census: Census) -> None:
        me.weight += sum(0.1 * other.pos.x for other in ctx.neighbors(Fish, 4))
        me.weight += sum(splash.size for splash in ctx.events(Splash))
        for other in ctx.sample(Fish, 1):
            ctx.emit(Splash, to=other, delay=2).size = me.weight % 1
        for weed in ctx.all(Weed).sample(1):
            ctx.add(weed, "height", 1.0)
        census.weight += me.weight
        me.pos += Vec2(ctx.normal(), ctx.normal()) * (p.speed * ctx.dt)

    @every(2)
    def meddle(world: World, p: Settings, census: Census) -> None:
        census.visits += 1
        if p.meddles:
            world.set(speed=2 * p.speed)
            world.dt *= 2
            world.retune(cell_size=3.0, margin=1.0)
            if world.tick > 2:
                world.remove("swim" if world.tick == 4 else "meddle")
"""
COUNTER = """
    import collections, enum, functools, itertools, random
    import numpy as np
    from tickfence import *

    class Cell(Archetype):
        value: float

    {declaration}

    def setup(world: World) -> None:
        world.spawn(Cell, value=count())

    @every(1)
    def note(world: World) -> None:
        world.spawn(Cell, value=count())
"""
COUNTERS = {
    "global": "calls = 0\ndef count():\n    global calls\n    calls += 1\n    return calls",
    "new global": "def count():\n    globals()['n'] = globals().get('n', 0) + 1\n    return n",
    "list": "log = ([],)\ndef count():\n    log[0].append(1)\n    return len(log[0])",
    "dict": "seen = {'a': {'n': 0}}\ndef count():\n    seen['a']['n'] += 1\n    return seen['a']['n']",
    "array": "table = np.zeros((3, 3)).T\ndef count():\n    table[1, 2] += 1\n    return table.sum()",
    "default": "def count(log=[]):\n    log.append(1)\n    return len(log)",
    "attribute": "def count():\n    count.n = getattr(count, 'n', 0) + 1\n    return count.n",
    "class": "class Tally:\n    _log = []\ndef count():\n    Tally._log.append(1)\n    return len(Tally._log)",
    "closure": (
        "def make(n):\n    def count():\n        nonlocal n\n        n += 1\n        return n\n    return count\n"
        "count = make(0)"
    ),
    "iterator": "count = itertools.count().__next__",
    "deque": "log = collections.deque()\ndef count():\n    log.append(1)\n    return len(log)",
    "generator": "count = np.random.default_rng(1).random",
    "seeded library": "random.seed(1)\ndef count():\n    return random.random()",
    "private": "__log = []\ndef count():\n    __log.append(1)\n    return len(__log)",
    "member": "class E(enum.Enum):\n    A = []\ndef count():\n    E.A.value.append(1)\n    return len(E.A.value)",
    "view": "view = np.zeros(9)[::2]\ndef count():\n    view[1] += 1\n    return view[1]",
    "sibling": "from sibling import count",
    "sibling that seeds": "from seeding import count",
}


def run(world, ticks=7):
    world.step(ticks)
    world.validate()
    history = {name: values.tobytes() for name, values in world.history().items()}
    return world.tick, world.time, world.digest(), history, world.rng.bit_generator.state


def fresh(path, seed=0, dt=1.0, **params):
    with World.load(path, params=params, seed=seed, dt=dt, workers=0) as world:
        return run(world)


@pytest.fixture
def pond(write_file):
    return write_file("pond.py", POND)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_example_starts_as_a_fresh_load_after_other_seeds_and_parameters(path):
    own = SIZES[path.stem] if path.parent.name == "examples" else {"size": 100}
    others = {name: type(value)(value * 1.25) for name, value in own.items()}
    with World.load(path, params=own, seed=1, workers=0) as world:
        first, modules = run(world), engine_of(world).model.modules
        world.reset(2, others)
        assert run(world) == fresh(path, 2, **others)
        world.reset(3, own)
        assert run(world) != first
        world.reset(1)
        assert run(world) == first
        world.reset()
        assert run(world) == first
        assert engine_of(world).model.modules[0].systems == modules[0].systems


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2}, {"debug": True}], ids=str)
def test_any_parameter_may_change_on_the_same_workers(pond, options):
    params = {"count": 40}
    changes = [{"cells": 30}, {"count": 2_000}, {"cells": 3, "count": 9}, {"wraps": True}, {"size": 50_000.0}]
    changes += [{"size": 20.0, "count": 200}, {"grid.cell_size": 2.5, "grid.margin": 0.5}, {"count": 0}]
    with World.load(pond, params=params, **options) as world:
        pids = world.worker_pids
        for change in changes[2:4] if "debug" in options else changes:
            run(world)
            world.reset(params=change)
            with World.load(pond, params=(params := params | change), **(options | {"workers": 0})) as twin:
                assert run(world) == run(twin), change
        assert world.worker_pids == pids


@pytest.mark.parametrize("is_restored", [False, True])
def test_what_the_caller_gave_stays_and_what_a_hook_did_goes(pond, tmp_path, is_restored):
    world = World.load(pond, params={"meddles": True}, seed=4, workers=0)
    world.set(speed=0.5)
    world.dt = 0.25
    world.retune(cell_size=9.0)
    world.step(3 if is_restored else 7)
    if is_restored:
        with world:
            world.save(tmp_path / "pond.ckpt")
        (world := World.restore(tmp_path / "pond.ckpt", workers=0)).submit(pond)
    with world:
        world.reset()
        assert run(world) == fresh(pond, 4, 0.25, meddles=True, speed=0.5, **{"grid.cell_size": 9.0})
        world.reset(params={"size": 30.0})
        world.remove("meddle")
        world.reset()
        assert run(world)[2] == fresh(pond, 4, 0.25, size=30.0, speed=0.5, **{"grid.cell_size": 9.0})[2]


def test_the_schools_are_open_again():
    with World.load(ROOT / "examples/seir.py", params={"count": 3_000, "closing_day": 2}, workers=0) as world:
        first = run(world, 30)
        world.reset()
        assert run(world, 30) == first


@pytest.mark.parametrize("kind", COUNTERS)
def test_a_modules_own_variables_start_afresh(write_file, kind):
    write_file("sibling.py", COUNTERS["global"])
    write_file("seeding.py", f"import random\n{COUNTERS['seeded library']}")
    path = write_file("counter.py", COUNTER.format(declaration=COUNTERS[kind].replace("\n", "\n    ")))
    with World.load(path, workers=0) as world:
        first = run(world)
        assert len(set(world.read("Cell")["value"])) == 8
        path.write_text("An edit is not seen.")
        for _ in range(2):
            world.reset()
            assert run(world) == first


def test_an_archetype_that_setup_makes_may_differ_from_run_to_run(write_file):
    source = """
        from tickfence import *

        class Settings(Params):
            length: int = 2

        def grid() -> Grid:
            return Grid((0, 0), (1, 1))

        def setup(world: World, p: Settings) -> None:
            class Genome(Archetype):
                genes: Array[int] = Array.zeros(p.length)

            world.spawn(Genome)
    """
    with World.load(write_file("genes.py", source), workers=0) as world:
        world.reset(params={"length": 5})
        assert world.read("Genome")["genes"].shape == (1, 5)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"params": {"fails": True, "cells": 20}}, ModelError, "no water"),
        ({"params": {"fails": True, "size": 90.0, "wraps": True}, "seed": 9}, ModelError, "no water"),
        ({"params": {"size": -1.0}}, ConfigError, "must have the axes"),
        ({"params": {"cuont": 1}}, ConfigError, "count"),
        ({"params": {"count": 1.5}}, ConfigError, "count"),
        ({"params": {"grid.margin": -1}}, ConfigError, "margin"),
        ({"params": {"grid.cell_size": 0}}, ConfigError, "cell_size"),
        ({"params": [1]}, ConfigError, "must be a dict"),
        ({"seed": -1}, ConfigError, "seed"),
    ],
)
def test_a_reset_that_fails_changes_nothing(pond, arguments, error, words):
    with World.load(pond, params={"meddles": True}, workers=0) as world:
        world.step(3)
        with pytest.raises(error, match=words):
            world.reset(**arguments)
        assert run(world, 4) == (expected := fresh(pond, meddles=True))
        world.reset()
        assert run(world) == expected


def test_what_a_hook_submitted_or_hung_on_its_world_is_gone(write_file):
    late = "from tickfence import *\nclass Late(Params):\n    k: int = 0\nclass Extra(Totals):\n    n: int\n"
    source = f"""
        from tickfence import *

        class Settings(Params):
            k: int = 1

        class Cell(Archetype):
            value: int

        def setup(world: World, p: Settings) -> None:
            world.set(k=1 // p.k)

        @every(1)
        def note(world: World) -> None:
            world._calls = getattr(world, "_calls", 0) + 1
            world.spawn(Cell, value=world._calls)
            world.submit({str(write_file("late.py", late))!r})
    """
    with World.load(write_file("early.py", source), workers=0) as world:
        world._own, first = 5, run(world)
        with pytest.raises(ModelError, match="ZeroDivisionError"):
            world.reset(params={"k": 0})
        assert world._calls == 7
        world.reset()
        assert list(world.history()) == ["tick"] and world._own == 5
        assert run(world) == first


def test_a_run_once_of_a_failed_reset_is_planned_again(write_file):
    source = """
        from tickfence import *

        class Settings(Params):
            greets: bool = False
            share: int = 1

        class Cell(Archetype):
            value: int

        class Hello(Event):
            value: int

        def hello(me: Cell, ctx: Context) -> None:
            ctx.emit(Hello).value = me.id

        def setup(world: World, p: Settings) -> None:
            world.spawn(Cell, 3)
            if p.greets:
                world.run_once(hello)
            world.dt = p.share
    """
    with World.load(write_file("greeting.py", source), workers=0) as world:
        with pytest.raises(ModelError, match="dt"):
            world.reset(params={"greets": True, "share": 0})
        world.reset(params={"greets": True})
        assert world.events("Hello")["value"].tolist() == [1, 2, 3]


def test_merges_follow_a_population_that_shrinks_and_grows_back(write_file):
    source = """
        from tickfence import *

        class Settings(Params):
            count: int = 20_000

        class Cell(Archetype):
            value: float

        def setup(world: World, p: Settings) -> None:
            world.spawn(Cell, p.count)

        @system
        def give(me: Cell, ctx: Context) -> None:
            if ctx.random() < 0.04:
                for other in ctx.sample(Cell, 1):
                    ctx.add(other, "value", ctx.random())
    """
    with World.load(write_file("giving.py", source), workers=0) as world:
        first = run(world)
        world.reset(params={"count": 100})
        world.step()
        world.reset(params={"count": 20_000})
        assert run(world) == first


def test_a_hook_cannot_reset(new_world):
    @every(1)
    def again(world: World) -> None:
        with pytest.raises(ConfigError, match="cannot reset"):
            world.reset()
        world.stop()

    (world := new_world()).submit(again)
    world.step(5)
    assert world.tick == 1


def test_a_world_keeps_the_grid_that_it_was_made_with_and_loses_what_its_caller_spawned(pond, new_world):
    (world := new_world(Grid((0, 0), (64, 64), wrap=True))).submit(pond)
    first = run(world)
    world.spawn("Fish", 5, pos=(1, 1))
    world.reset()
    assert run(world) == first


def test_a_snapshot_outlasts_a_reset_on_the_same_grid(pond):
    with World.load(pond, workers=0) as world:
        world.step(2)
        kept = world.snapshot()
        world.reset(5, {"cells": 20, "count": 7})
        world.step()
        world.rewind(kept)
        assert run(world, 5) == fresh(pond)
        world.reset(params={"size": 10.0})
        with pytest.raises(ConfigError, match="before a `reset`"):
            world.rewind(kept)


def test_resets_take_no_more_shared_memory(pond):
    with World.load(pond, workers=0) as world:
        sizes = []
        for _ in range(2):
            for turn in range(22):
                world.reset(turn % 4, {"size": 40.0 + turn // 2 % 2})
                report = world.step()
                if turn == 19:
                    gc.collect()
            sizes.append(report.counters["shared_bytes"])
        assert sizes[1] < 1.2 * sizes[0]


def test_a_sweeps_rows_do_not_depend_on_their_order(pond):
    design = {"meddles": [True, False], "fails": [False, True], "size": [40.0, 25.0]}
    with pytest.warns(UserWarning, match="no water"):
        rows = sweep(pond, design, seeds=3, ticks=7, workers=1).to_pylist()
    assert len(rows) == 24
    for row in np.random.default_rng(0).permutation(rows):
        expected = None if row["fails"] else fresh(pond, row["seed"], meddles=row["meddles"], size=row["size"])[2]
        assert row["digest"] == expected


def test_a_run_that_crashes_its_process_costs_a_sweep_only_that_run(write_file):
    source = COUNTER.format(declaration="class Settings(Params):\n        n: int\n    count = float")
    source += """
    @every(1)
    def crash(p: Settings) -> None:
        if p.n == 37:
            __import__("os").abort()
    """
    with pytest.warns(UserWarning, match="1 of the sweep's runs failed"):
        rows = sweep(write_file("crash.py", source), {"n": list(range(100))}, ticks=1, workers=1).to_pylist()
    assert [row["n"] for row in rows if not row["digest"]] == [37]

import hashlib
import json
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runtime.checkpoint.files import take_apart
from tests.runtime.conftest import PATIENCE_S, WALK, eventually
from tickfence import ConfigError, World
from tickfence.kernel import cache
from tickfence.runtime.control import client, directory
from tickfence.runtime.control.pace import Pace

BEES = """
    from tickfence import Archetype, Params, Totals, World, system

    class Bee(Archetype):
        age: int

    class Hive(Params):
        divisor: int = 1

    class Honey(Totals):
        drops: int

    def setup(world: World):
        world.spawn(Bee, 10)

    @system
    def gather(me: Bee, p: Hive, honey: Honey):
        honey.drops += {}
"""


def test_a_world_is_changed_from_other_processes(launch, tickfence, write_file, tmp_path):
    run = launch(workers=2)
    assert tickfence("ps").stdout.splitlines()[1].split()[:3] == ["w", "running", str(run.process.pid)]

    assert "added bees" in tickfence("submit", "w", write_file("bees.py", BEES.format(1)).name).stdout
    assert run.later()["totals"] == {"Sum.strides": 200, "Honey.drops": 10}
    assert "replaced bees" in tickfence("submit", "w", write_file("bees.py", BEES.format("6 // p.divisor"))).stdout
    assert run.later()["totals"]["Honey.drops"] == 60

    refused = tickfence("submit", "w", write_file("bees.py", BEES.format("me.wings")))
    assert (refused.returncode, "bees.py:17" in refused.stderr, "wings" in refused.stderr) == (1, True, True)
    assert run.later()["totals"]["Honey.drops"] == 60

    done = tickfence("set", "w", "divisor=2", "grid.cell_size=20")
    assert (done.returncode, done.stderr) == (0, "")
    assert tickfence("set", "w", "divisor=3", "grid.cell_size=-1").returncode == 2
    status = run.later()
    assert (status["totals"]["Honey.drops"], status["counters"]["Walker.occupied_cells"]) == (30, 4)

    run.ask("submit", path=str(write_file("meddler.py", _hook("world.set(divisor=0); world.remove('meddler')"))))
    assert run.later()["totals"]["Honey.drops"] == 10  # the first version is back
    run.ask("save", path=str(tmp_path / "saved"))
    first = hashlib.sha256(write_file("bees.py", BEES.format(1)).read_bytes()).hexdigest()
    assert take_apart(tmp_path / "saved")[0]["modules"][1]["sha256"] == first
    assert "No system or hook reads Hive.divisor" in tickfence("set", "w", "divisor=5").stderr
    screen = tickfence("top", "w", COLUMNS=80, LINES=24).stdout
    assert len(screen.splitlines()) <= 24
    assert all(words in screen for words in ("bees suspended: bees.py:17", "gather", "refit", "worker 2", "tightness"))
    assert "…" not in screen

    assert tickfence("remove", "w", "bees").returncode == tickfence("pause", "w").returncode == 0
    paused = run.ask("status")
    assert tickfence("save", "w", "saved").returncode == 0
    with World.restore(tmp_path / "saved", workers=0) as saved:
        assert (paused["state"], paused["modules"], paused["tick"]) == ("paused", ["walk"], saved.tick)
    assert tickfence("resume", "w").returncode == 0
    run.later()
    assert tickfence("stop", "w").returncode == 0
    assert not client.running()
    assert run.result()["archetypes"] == {"Walker": 200, "Bee": 10}


def _hook(body):
    return f"from tickfence import World, every\n@every(1)\ndef meddle(world: World):\n    {body}\n"


def test_a_submitted_module_is_compiled_outside_the_coordinator_even_if_the_cache_is_lost(launch, write_file, tmp_path):
    with World.load(WALK, workers=0) as world:
        world.step()  # so that the launch finds its own model in the cache
    source = f"""
        import sys
        from tickfence import Archetype, Context, Totals, Vec2, every, system

        class Walker(Archetype):
            pos: Vec2
            age: int

        class Seen(Totals):
            others: int

        @system
        def look(me: Walker, ctx: Context, seen: Seen):
            seen.others += ctx.neighbors(Walker, 100.0).count() + (me.id == {time.time_ns()})

        def forgotten(me: Walker):
            me.age = 0

        @every(1)
        def has_no_compiler():
            assert "numba" not in sys.modules
    """
    (tmp_path / "cache").symlink_to(cache.folder())
    run = launch(TICKFENCE_CACHE=tmp_path / "cache")
    (tmp_path / "cache").unlink()
    (tmp_path / "cache").touch()
    (warning,) = run.ask("submit", path=str(write_file("look.py", source)))["warnings"]
    status = run.later()
    assert (status["suspended"], status["totals"].get("Seen.others")) == ({}, 200 * 199)
    assert "look.py:15" in warning
    run.stop()


def test_a_submitted_module_that_makes_another_fail_is_the_one_suspended(launch, write_file):
    head = "from tickfence import *\nclass Bee(Archetype):\n    age: int\n"
    ageing = write_file("ageing.py", f"{head}@system\ndef grow(me: Bee):\n    me.age = 1\n")
    dividing = write_file("dividing.py", f"{head}@system\ndef divide(me: Bee):\n    me.age = 1 // me.age\n")
    base = "def setup(world: World):\n    world.spawn(Bee, 3, age=1)\n    world.submit({!r}, {!r})\n"
    run = launch(model=write_file("hive.py", head + base.format(str(ageing), str(dividing))))
    run.ask("submit", path=str(write_file("bystander.py", _hook("pass"))))
    run.ask("pause")
    run.ask("submit", path=str(write_file("ageing.py", ageing.read_text().replace("= 1", "= 0"))))
    run.ask("submit", path=str(write_file("latecomer.py", _hook("pass"))))
    run.ask("resume")
    status = run.later()
    assert list(status["suspended"]) == ["ageing"]
    assert status["modules"] == ["hive", "ageing", "dividing", "bystander", "latecomer"]
    run.stop()


def test_a_submitted_hook_that_raises_is_suspended(launch, write_file):
    run = launch()
    run.ask("submit", path=str(write_file("meddler.py", _hook("raise KeyError('no')"))))
    status = run.later()
    assert status["modules"] == ["walk"]
    assert "meddler.py:4" in status["suspended"]["meddler"]["reason"]
    run.stop()


def test_a_fault_of_the_launched_model_still_ends_the_run(launch, write_file):
    run = launch()
    run.ask("submit", path=str(write_file("bystander.py", _hook("world.set(stride=0)"))))
    errors = run.process.communicate(timeout=PATIENCE_S)[1]
    assert (run.process.returncode, "walk.py:32" in errors, "suspended" in errors) == (1, True, False)


def test_bad_requests_are_refused_and_stalled_clients_hold_nothing_up(launch):
    run = launch()
    garbled = [b"\xff\xfe\n", b"[1]\n", b"[" * 30_000 + b"\n", b"x" * 70_000, b'{"command": "st', b'{"command": 1}\n']
    wrong = [{"command": "fly"}, {"command": "set", "settings": {"stride": 2}}, {"command": "save", "path": "near"}]
    with directory.connect("w", PATIENCE_S) as stalled:
        stalled.sendall(b'{"command": "stop"')
        for request in (*garbled, *(json.dumps(fields).encode() + b"\n" for fields in wrong)):
            with directory.connect("w", PATIENCE_S) as connection, connection.makefile("rb") as replies:
                connection.sendall(request)
                connection.shutdown(1)
                assert json.loads(replies.readline())["kind"] == "ConfigError"
        assert run.later()["totals"] == {"Sum.strides": 200}
    run.stop()


def test_a_name_has_one_world_until_that_is_killed(launch, tickfence, new_world, tmp_path):
    name = "../\x1b[2J[bold]" + "long" * 40
    run = launch(name=name)
    with pytest.raises(ConfigError, match="is in use"):
        new_world(name=name)
    assert "../\\x1b[2J[bold]" in tickfence("ps").stdout
    assert [path.name for path in tmp_path.iterdir()] == ["tickfence"]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in tmp_path.rglob("*"))
    run.process.kill()
    run.process.wait()
    assert not client.running()
    with new_world(name=name):
        assert client.ask(name, "status")["state"] == "idle"
    assert not list((tmp_path / "tickfence").iterdir())


def test_a_folder_that_others_can_reach_is_refused(new_world, tmp_path):
    (tmp_path / "tickfence").mkdir()
    (tmp_path / "tickfence").chmod(0o777)
    with pytest.raises(ConfigError, match="other users"):
        new_world(name="w")


def test_a_world_named_in_python_takes_commands_while_it_steps():
    def meddle():
        try:
            eventually(lambda: client.ask("w", "status")["tick"])
            return client.ask("w", "set", settings={"stride": "3"})["tick"]
        finally:
            client.ask("w", "stop")

    with World.load(WALK, workers=0, name="w") as world, ThreadPoolExecutor() as threads:
        meddling = threads.submit(meddle)
        world.step(10**12)
        world.step()
        history = world.history()
        assert (history["Sum.strides"] == 200 + 400 * (history["tick"] > meddling.result())).all()


def test_a_world_without_a_name_imports_and_starts_nothing_for_one(run_python):
    script = f"""if True:
        import sys, threading, tickfence
        with tickfence.World.load({str(WALK)!r}, workers=0) as world:
            world.step()
            print(threading.active_count(), [name for name in sys.modules if ".control" in name or ".monitor" in name])
    """
    assert run_python("-c", script).stdout == "1 []\n"


def test_the_pace_keeps_its_slots_and_counts_what_it_misses():
    pace, now, begins = Pace(), 100.0, []
    pace.hz = 1
    for seconds in (0.5, 1.25, 0.25, 3.5, 0.25, 0.5):
        begins.append(now := max(now, pace.due))
        pace.begin(now)
        pace.finish(now := now + seconds)
    assert begins == [100, 101, 102.25, 103, 106.5, 107]
    assert (pace.overruns, pace.missed_ticks) == (2, 2)

"""Whole programs, run as their authors run them."""

import os
import re
import signal
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
MODEL = """\
from __future__ import annotations
import sys, time
from tickfence import Archetype, Context, Grid, Params, Vec2, World, system

class Knobs(Params):
    endless: bool = False

class Dot(Archetype):
    pos: Vec2

@system
def move(me: Dot, knobs: Knobs):
    me.pos += Vec2(1, 2)
    while knobs.endless:
        me.pos += 0

world = World(Grid(lo=(0, 0), hi=(9, 9)), workers=int(sys.argv[-1]))
world.spawn(Dot)
world.submit(move)
world.step(2)
print("at", *world.read(Dot)["pos"][0], *world.worker_pids, flush=True)
"""


@pytest.mark.parametrize("how", [["script.py"], ["-c", f"exec({MODEL!r}, {{}})"]], ids=["file", "exec"])
def test_a_program_needs_no_main_guard_and_no_file(run_python, write_file, how):
    write_file("script.py", MODEL)
    done = run_python(*how, 1)
    assert (done.returncode, done.stderr, done.stdout.count("at 2.0 4.0")) == (0, "", 1)


def test_a_notebook_can_define_a_system_again_and_is_shown_its_own_line(run_python, tmp_path):
    again = "@system\ndef move(me: Dot):\n    me.pos {}\nworld.submit(move)"
    cells = [MODEL, again.format("*= 2"), again.format("= nowhere"), "world.step(); print(world.read(Dot)['pos'])"]
    shell = "from IPython import InteractiveShell; shell = InteractiveShell.instance(colors='nocolor')"
    done = run_python("-c", f"{shell}\nfor cell in {cells!r}: shell.run_cell(cell, True)", 1, IPYTHONDIR=tmp_path)
    assert re.search(r"'nowhere' is not defined.*\n +3 \| me.pos = nowhere", done.stdout)
    assert "[[4. 8.]]" in done.stdout


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def await_endless_tick(pids):
    """The processes have nothing else to spend time on."""

    def spent():
        return sum(psutil.Process(pid).cpu_times().user for pid in pids)

    before = spent()
    wait_until(lambda: spent() > before + 0.1)


ENDLESS = "world.set(endless=True); world.step()"


@pytest.mark.parametrize(
    ("ending", "stroke"), [("", None), ("1 / 0", None), (ENDLESS, signal.SIGINT), (ENDLESS, signal.SIGKILL)]
)
def test_no_worker_and_no_segment_outlives_the_coordinator(start_python, ending, stroke):
    process = start_python("-c", f"{MODEL}input()\n{ending}", 2)
    pids = [int(word) for word in process.stdout.readline().split()[3:]]
    assert len(pids) == 2
    maps = Path(f"/proc/{pids[0]}/maps").read_text().splitlines()
    segments = [line for line in maps if "/dev/shm/" in line or "memfd:tickfence" in line]
    assert segments
    assert all(line.endswith("(deleted)") for line in segments)  # so it ends with the last process that holds it
    print(file=process.stdin, flush=True)
    if stroke:
        await_endless_tick(pids)
        os.killpg(process.pid, stroke)
    process.wait(120)
    wait_until(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize("workers", [0, 1])
def test_ctrl_c_undoes_the_tick_and_leaves_the_world_usable(start_python, workers):
    rest = "world.set(endless=False); world.step(); print(world.tick, *world.read(Dot)['pos'][0])"
    process = start_python("-c", f"{MODEL}try: {ENDLESS}\nexcept KeyboardInterrupt: {rest}", workers)
    await_endless_tick([int(word) for word in process.stdout.readline().split()[3:]] or [process.pid])
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=120) == ("3 3.0 6.0\n", "")


TYPED = """
    from tickfence import Archetype, Context, Params, Totals, Vec2, World, every, f32, system, u8

    class Settings(Params):
        vision: float = 1.0

    class Census(Totals):
        seen: int

    class Boid(Archetype, static=False):
        pos: Vec2
        size: f32 = 0.5
        age: u8 = 0

    @system
    def look(me: Boid, ctx: Context, p: Settings, census: Census) -> None:
        for other in ctx.neighbors(Boid, p.vision).sample(3):
            reveal_type(other)
            me.pos += 0.5 * ctx.offset(me.pos, other.pos).unit() / other.size
            census.seen += other.id
            me.size = other.sise
        for hit, distance in ctx.ray(Boid, me.pos, Vec2(1, 0), 5):
            ctx.add(hit, "size", distance)
        ctx.spawn(Boid, pos=me.pos).aeg = 1
        me.id = 2

    @every(10)
    def log(world: World, census: Census) -> None:
        world.submit(look, "other.py")
        world.write(Boid, world.within(Boid, Vec2(1, 1), 3), age=census.seen)
        print(world.read(Boid)["pos"].mean(axis=0), world.history()["tick"], world.step().tick_ms)
"""


def test_mypy_understands_a_model_and_finds_its_slips(run_python, write_file):
    write_file("model.py", TYPED)
    cache = ROOT / ".mypy_cache" / "user"
    lines = run_python("-m", "mypy", "--strict", "--no-error-summary", "--cache-dir", cache, "model.py").stdout
    assert [re.sub(r".*?: (note|error): |;.*|  \[.*", "", line) for line in lines.splitlines()] == [
        'Revealed type is "model.Boid"',
        '"Boid" has no attribute "sise"',
        '"Boid" has no attribute "aeg"',
        'Property "id" defined in "Archetype" is read-only',
    ]

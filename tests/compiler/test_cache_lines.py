"""A comment, a move or a new name of the file compiles nothing again, and messages still name the right line."""

import pytest

from tests.support.example_worlds import ROOT, SMALL, example
from tickfence import TickError
from tickfence.compiler import assemble
from tickfence.runtime.world import engine_of

MODEL = """\
from tickfence import Archetype, system
class Dot(Archetype):
    n: int
def share(n):
    {0}return 7 // n
{1}@system
def act(me: Dot):
    {0}me.n = share(me.n)
    {0}print(me.n)
"""


def test_moved_lines_are_served_from_the_cache_under_their_new_numbers(new_world, write_file, monkeypatch):
    monkeypatch.setenv("TICKFENCE_LANES", "8")
    for text, failing, printing in ((MODEL.format("", ""), 5, 9), (MODEL.format("# Why.\n    ", "\n\n"), 6, 14)):
        world = new_world()
        world.submit(write_file("dots.py", text))
        world.spawn("Dot")
        with pytest.raises(TickError, match=rf"dots\.py:{failing}: "):
            world.step()
        assert engine_of(world).timetable.systems[0].parts[0].obstacle.place.line == printing
        monkeypatch.setattr(assemble, "build", None)


def test_functions_may_change_places_and_their_file_its_name(new_world, write_file, monkeypatch):
    head, rest = MODEL.format("", "").split("def share")
    helper, act = rest.split("@system")
    for name, text, line in (("dots", MODEL.format("", ""), 5), ("spots", f"{head}@system{act}def share{helper}", 9)):
        world = new_world()
        world.submit(write_file(f"{name}.py", text))
        world.spawn("Dot")
        with pytest.raises(TickError, match=rf"{name}\.py:{line}: "):
            world.step()
        monkeypatch.setattr(assemble, "build", None)


@pytest.mark.parametrize("name", ["wolf_sheep", "contagion"])
def test_a_renamed_example_runs_in_a_new_process_without_numba(name, run_python, tmp_path):
    with example(name) as world:
        world.step()
    (tmp_path / "other.py").write_bytes((ROOT / "examples" / f"{name}.py").read_bytes())
    program = f"""
import sys, tickfence
tickfence.World.load("other.py", params={SMALL[name]}, workers=0).step()
print("tickfence.compiler.assemble" in sys.modules)
"""
    assert run_python("-c", program).stdout == "False\n"

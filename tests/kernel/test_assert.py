"""`assert` in kernels. A failure aborts, so each case runs in a process of its own."""

import shutil
import signal

from tests.conftest import ROOT

HALVE = """
from tickfence.kernel import Ptr, inline, kernel

@inline
def noted(log, value):
    log[0] += 1
    return value

@kernel
def halve(log: Ptr[int], value: int) -> int:
    assert noted(log, value) % 2 == 0
    return value // 2
"""

CALL = """
import os, sys
if sys.argv[2:] == ["unset"]:
    del os.environ["TICKFENCE_KERNEL_ASSERTS"]
import numpy as np
from halving import halve
log = np.zeros(1, np.int64)
print(halve(log, int(sys.argv[1])), log[0])
"""

DRIFT = """
import numpy as np
from tickfence import Archetype, Grid, Vec2, World, system

class Mote(Archetype):
    pos: Vec2

@system
def drift(me: Mote):
    me.pos += Vec2(7.0, 0.0)

if __name__ == "__main__":
    with World(Grid(lo=(0, 0), hi=(100, 100), cell_size=10), workers=0) as world:
        world.submit(__file__)
        world.spawn("Mote", 50, pos=np.random.default_rng(1).uniform(0, 50, (50, 2)))
        world.step(3)
        print(len(world.read("Mote")["id"]))
"""


def test_a_failed_assertion_names_its_file_line_and_condition(write_file, run_python):
    write_file("halving.py", HALVE)
    script = write_file("call.py", CALL)
    passed, failed = (run_python(script, value, TICKFENCE_KERNEL_ASSERTS=1) for value in (8, 7))
    assert (passed.returncode, passed.stdout) == (0, "4 1\n")
    assert (failed.returncode, failed.stdout) == (-signal.SIGABRT, "")
    assert "halving.py:10: halve" in failed.stderr
    assert "noted(log, value) % 2 == 0" in failed.stderr


def test_by_default_a_condition_is_not_even_evaluated_though_the_cache_has_it_checked(write_file, run_python, tmp_path):
    write_file("halving.py", HALVE)
    script, settings = (
        write_file("call.py", CALL),
        {"TICKFENCE_KERNEL_ASSERTS": 1, "TICKFENCE_CACHE": tmp_path / "cache"},
    )
    assert run_python(script, 8, **settings).stdout == "4 1\n"
    assert run_python(script, 7, "unset", **settings).stdout == "3 0\n"


def test_a_planted_bug_in_migration_trips_an_assertion(write_file, run_python, tmp_path):
    script = write_file("drift.py", DRIFT)
    sound = run_python(script, TICKFENCE_KERNEL_ASSERTS=1)
    assert (sound.returncode, sound.stdout) == (0, "50\n"), sound.stderr

    # The bug: an entity that needs a new cell or cluster leaves its own, and enters no other.
    copy = shutil.copytree(ROOT / "tickfence", tmp_path / "planted" / "tickfence")
    migrate, insertion = copy / "runtime/fence/migrate.py", "admit(table, record, table.tuning.placement)"
    assert migrate.read_text().count(insertion) == 1
    migrate.write_text(migrate.read_text().replace(insertion, "record.cell = 0"))
    planted = run_python(script, TICKFENCE_KERNEL_ASSERTS=1, PYTHONPATH=copy.parent)
    assert planted.returncode == -signal.SIGABRT
    assert "tickfence/runtime/fence/commit.py:" in planted.stderr
    assert "_count_entities(table) == table.population" in planted.stderr

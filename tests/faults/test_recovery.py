"""What a user sees when workers die."""

import os
import signal

import psutil
import pytest

from tickfence import TickError, World

FRAGILE = """
    import signal
    from numba import types
    from tickfence import Archetype, Params, World, system

    send_to_self = types.ExternalFunction("raise", types.int32(types.int32))

    class Settings(Params):
        fatal: int = 0
        divisor: int = 1
        spin: bool = False

    class Cell(Archetype):
        value: int

    def setup(world: World) -> None:
        world.spawn(Cell, 500)

    @system
    def crumble(me: Cell, p: Settings) -> None:
        me.value += 1 // p.divisor
        if p.fatal and me.id == 400:
            send_to_self(p.fatal)
        while p.spin and me.value != 0:
            me.value = me.value * 3 % 1_000_003
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("recovery") / "fragile.py"
    path.write_text("\n".join(line[4:] for line in FRAGILE.splitlines()))
    return path


def kill(pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    for pid in pids:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)


def assert_usable(world, workers, ticks):
    assert [psutil.Process(pid).status() != psutil.STATUS_ZOMBIE for pid in world.worker_pids] == [True] * workers
    world.set(fatal=0, divisor=1, spin=False)
    world.step()
    assert world.tick == ticks and (world.read("Cell")["value"] == ticks).all()
    world.validate()


def test_dead_workers_are_replaced_with_a_warning_and_counted(model, caplog):
    with World.load(model, workers=3) as world:
        assert world.step().counters["worker_restarts"] == 0
        first, *others = world.worker_pids
        kill([first])
        assert world.step(2).counters["worker_restarts"] == 1
        assert world.worker_pids[1:] == others and world.worker_pids[0] != first
        (record,) = [record for record in caplog.records if record.levelname == "WARNING"]
        assert f"Worker {first} was killed by SIGKILL" in record.message and "Tick 1" in record.message
        kill(world.worker_pids)  # three at once are not a tick that kills three times
        assert world.step().counters["worker_restarts"] == 4
        assert_usable(world, 3, 5)


def test_a_tick_that_kills_its_worker_three_times_fails_and_names_the_system_and_the_signal(model, caplog):
    with World.load(model, workers=2) as world:
        world.step()
        world.set(fatal=int(signal.SIGUSR1))
        with pytest.raises(TickError, match=r"fragile\.py:\d+: Tick 1 .*3 times.*SIGUSR1 in system 'crumble'"):
            world.step()
        assert sum("runs again" in record.message for record in caplog.records) == 2
        assert_usable(world, 2, 2)


@pytest.mark.parametrize(("params", "cause"), [({"divisor": 0}, "zero"), ({"spin": True}, "tick_timeout")])
def test_after_any_tick_error_the_world_has_all_its_workers(model, params, cause):
    with World.load(model, params=params, workers=2, tick_timeout=2) as world:
        with pytest.raises(TickError, match=cause):
            world.step()
        assert_usable(world, 2, 1)

"""Turns on a clock: their order, the time, and the ways in which a tick of them fails."""

import math
import os
import signal
import threading

import numpy as np
import pytest

from tickfence import Archetype, Context, Params, TickError, Totals, World, system


class Settings(Params):
    delay: float = math.inf
    heirs: int = 0


class Timer(Archetype):
    due: float = math.inf
    rang_at: float = -1.0
    rang_in: int = -1
    place: int


class Bell(Totals):
    rung: int


@system(when="due")
def ring(me: Timer, ctx: Context, p: Settings, bell: Bell) -> None:
    me.rang_at, me.rang_in, me.place, me.due = ctx.time, ctx.tick, bell.rung, ctx.time + p.delay
    bell.rung += 1
    for _ in range(2 if bell.rung <= p.heirs else 0):
        ctx.spawn(Timer).due = ctx.time


def timers(new_world, due, **options):
    world = new_world(**options)
    world.spawn(Timer, due=due)
    world.submit(ring)
    return world


@pytest.mark.parametrize("spread", ["even", "ties", "skewed"])
def test_many_ring_in_the_order_of_their_times_and_each_in_its_tick(new_world, spread):
    even = np.random.default_rng(1).uniform(0, 30, 20_000)
    due = {"even": even, "ties": np.floor(even), "skewed": 30 * (even / 30) ** 40}[spread]
    world = timers(new_world, due, dt=10.0)
    world.step(3)
    rung = world.read(Timer)
    assert np.array_equal(rung["rang_at"], due) and np.array_equal(rung["rang_in"], due // 10)
    assert (np.diff(due[np.lexsort((rung["place"], rung["rang_in"]))]) >= 0).all()
    assert world.history()["Bell.rung"].sum() == 20_000 and np.isinf(rung["due"]).all()


def test_a_time_within_rounding_of_a_tick_s_end_belongs_to_the_next(new_world):
    world = timers(new_world, [0.3, 0.1 + 0.2, 0.7, 0.29999], dt=0.1)
    world.step(8)
    assert world.read(Timer)["rang_in"].tolist() == [3, 3, 7, 2]


def test_it_follows_python_s_writes_and_dt_and_a_passed_time_means_now(new_world, tmp_path):
    world = timers(new_world, [math.inf] * 200, dt=2.0)
    world.step(3)
    world.dt = 0.5
    world.write(Timer, [7, 150], due=[1.0, 6.75])
    world.step()
    world.save(tmp_path / "timers.ckpt")
    with World.restore(tmp_path / "timers.ckpt", workers=0) as restored:
        restored.submit(ring)
        assert restored.time == world.time == 6.5
        restored.step()
        assert restored.read(Timer, [7, 150])["rang_at"].tolist() == [6.0, 6.75]


def test_newborns_ring_in_the_tick_that_makes_them_however_many(new_world):
    world = timers(new_world, [0.5])
    world.set(heirs=20_000)
    assert world.step().totals["Bell.rung"] == world.count(Timer) == 40_001
    assert world.read(Timer)["id"].tolist() == [*range(1, 40_002)]
    world.validate()


@pytest.mark.parametrize(("due", "delay"), [(math.nan, 1.0), (0.0, math.nan)])
@pytest.mark.filterwarnings("ignore:.*NaN")
def test_a_time_that_is_nan_fails_the_tick(new_world, due, delay):
    world = timers(new_world, [0.0, due])
    world.set(delay=delay)
    before = world.digest()
    with pytest.raises(TickError, match=r"Timer\.due is a time, and this one is NaN.*math\.inf"):
        world.step()
    assert world.digest() == before


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("error", [TickError, KeyboardInterrupt])
def test_an_endless_cascade_obeys_the_timeout_and_ctrl_c_and_is_undone(new_world, error, debug):
    first = timers(new_world, [0.5], debug=debug)
    first.set(heirs=1)
    first.step()  # debug mode compiles its kernels as it comes to them
    world = timers(new_world, [1.5], debug=debug, tick_timeout=0.3 if error is TickError else None)
    world.step()
    world.set(delay=0.0, heirs=3)
    before, interrupt = world.digest(), threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(error, match="tick_timeout" if error is TickError else None):
        if error is KeyboardInterrupt:
            interrupt.start()
        world.step()
    world.validate()
    assert (world.tick, world.digest()) == (1, before)
    world.set(delay=1.0, heirs=0)
    assert world.step().totals["Bell.rung"] == 1

"""What a world holds on to, over many ticks of births and deaths."""

import gc
from typing import NamedTuple

import psutil

from tickfence import Archetype, Context, Grid, Totals, Vec2, World, system

POPULATION = 500


class Spark(Archetype, swept=True):
    pos: Vec2
    half: Vec2 = Vec2(0.3, 0.3)
    touched: int


class Turnover(Totals):
    born: int


@system
def burn(me: Spark, ctx: Context, turnover: Turnover) -> None:
    for other in ctx.sample(Spark, 1):
        ctx.add(other, "touched", 1)
    me.pos += Vec2(ctx.normal(), ctx.normal())
    if ctx.random() < 0.1:
        ctx.destroy(me)
        ctx.spawn(Spark, pos=Vec2(100 * ctx.random(), 100 * ctx.random()))
        turnover.born += 1


class Holdings(NamedTuple):
    shared_bytes: int
    private_bytes: int  # of the coordinator and the workers together
    descriptors: int


def holdings(ticks: int, readings: int) -> list[Holdings]:
    """Readings at even intervals. A tenth of the entities is replaced in each tick."""
    found = []
    with World(Grid(lo=(0, 0), hi=(100, 100), wrap=True), workers=2, seed=1) as world:
        world.spawn(Spark, pos=world.rng.uniform(0, 100, (POPULATION, 2)))
        world.submit(burn)
        for _ in range(readings):
            shared = world.step(ticks // readings).counters["shared_bytes"]
            gc.collect()
            processes = [psutil.Process(pid) for pid in (None, *world.worker_pids)]
            private = sum(memory.rss - memory.shared for memory in (p.memory_info() for p in processes))
            found.append(Holdings(shared, private, sum(process.num_fds() for process in processes)))
        assert world.read(Spark)["id"].max() > ticks * POPULATION // 12
    return found


def require_flat(found: list[Holdings]) -> None:
    """After the first reading. The history of one total may still take its 800 kB."""
    first, last = found[0], found[-1]
    assert last.descriptors == first.descriptors, found
    assert last.shared_bytes <= first.shared_bytes * 1.25, found
    assert last.private_bytes <= first.private_bytes + 2 * 2**20, found

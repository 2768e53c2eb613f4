import numpy as np

from tickfence import Archetype, Context, Grid, Vec2, World, system
from tickfence.runtime.world import engine_of
from tickfence.shm_layout.storage import compaction


class Flea(Archetype):
    pos: Vec2
    friend: int
    seen: float


@system
def hop(me: Flea, ctx: Context):
    for friend in ctx.get(Flea, me.friend):
        me.seen += friend.pos.x
    if ctx.random() < 0.2:
        me.pos += Vec2(ctx.normal(), ctx.normal())


def test_scattered_clusters_are_put_back_in_order_and_nothing_else_changes(monkeypatch):
    def run():
        with World(Grid((0, 0), (100, 100), wrap=True, cell_size=1), workers=0) as world:
            crowd = np.vstack([world.rng.uniform(0, 100, (2_000, 2)), world.rng.uniform(5, 7, (4_000, 2))])
            world.spawn(Flea, pos=crowd, friend=world.rng.integers(1, 6_001, 6_000))
            world.submit(hop)
            world.step(33)
            world.validate()
            scattered = compaction.is_scattered(engine_of(world).registry["Flea"].store)
            world.step(5)
            world.validate()
            return scattered, world.digest()

    scattered, digest = run()
    monkeypatch.setattr(compaction, "compact", lambda store: None)
    assert not scattered
    assert run() == (True, digest)

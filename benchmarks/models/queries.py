"""Queries to lay over the cruise variants."""

from benchmarks.models.cruise import Dweller, Mover
from tickfence import Archetype, Context, Params, Vec3, system


class Sight(Params):
    radius: float = 1.0
    crowd: int = 1_000


class Probe(Archetype):
    pos: Vec3
    seen: int


@system
def probe(me: Probe, ctx: Context, p: Sight) -> None:
    me.seen = ctx.within(Mover, me.pos, p.radius).count()


@system
def shun_crowds(me: Dweller, ctx: Context, p: Sight) -> None:
    """No crowd is ever this large, so nobody leaves a spot; the rule only keeps the query from being dead code."""
    if ctx.neighbors(Dweller, p.radius).count() > p.crowd:
        me.resident = False

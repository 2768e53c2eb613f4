"""Bullets: swept boxes of very different sizes, a tenth of them fast, that turn back at the world's edge."""

from tickfence import Archetype, Context, Params, Totals, Vec2, system


class Field(Params):
    size: float = 100_000.0


class Hits(Totals):
    felt: int


class Body(Archetype, swept=True):
    pos: Vec2
    half: Vec2
    vel: Vec2


@system
def feel(me: Body, ctx: Context, hits: Hits) -> None:
    for contact in ctx.contacts(Body):
        hits.felt += contact.began


@system
def fly(me: Body, p: Field) -> None:
    goal = me.pos + me.vel
    me.vel = Vec2(me.vel.x if 0 <= goal.x <= p.size else -me.vel.x, me.vel.y if 0 <= goal.y <= p.size else -me.vel.y)
    me.pos += me.vel

"""Entities that stand still and each ask one query, and swept boxes that fly straight on."""

from tickfence import Archetype, Context, Params, Vec2, system


class Reach(Params):
    radius: float = 1.0


class Asker(Archetype):
    pos: Vec2
    seen: int


class Flyer(Archetype, swept=True):
    pos: Vec2
    half: Vec2
    vel: Vec2


@system
def nearest(me: Asker, ctx: Context) -> None:
    me.seen = 0
    for other in ctx.nearest_neighbors(Asker, 8):
        me.seen += other.id


@system
def radius(me: Asker, ctx: Context, p: Reach) -> None:
    me.seen = ctx.neighbors(Asker, p.radius).count()


@system
def box(me: Asker, ctx: Context, p: Reach) -> None:
    me.seen = ctx.in_box(Asker, me.pos - Vec2(p.radius, p.radius), me.pos + Vec2(p.radius, p.radius)).count()


@system
def ray(me: Asker, ctx: Context, p: Reach) -> None:
    me.seen = ctx.ray(Asker, me.pos + Vec2(p.radius, 0), Vec2(1, 2), p.radius).count()


@system
def frustum(me: Asker, ctx: Context, p: Reach) -> None:
    x, y, r = me.pos.x + 2 * p.radius, me.pos.y, p.radius
    me.seen = ctx.in_frustum(
        Asker, ((1.0, 0.0, r - x), (-1.0, 0.0, r + x), (0.0, 1.0, r - y), (0.0, -1.0, r + y))
    ).count()


@system
def fly(me: Flyer) -> None:
    me.pos += me.vel

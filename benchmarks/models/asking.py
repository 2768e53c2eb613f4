"""Entities that fly about an open square, each asking one question a tick."""

from tickfence import Archetype, Context, Params, Vec2, Vec3, system


class Square(Params):
    size: float = 1.0
    radius: float = 1.0
    k: int = 8


class Dot(Archetype):
    pos: Vec2
    vel: Vec2
    answer: int


class Crate(Archetype):
    pos: Vec2
    half: Vec2
    vel: Vec2
    answer: int


@system
def count_near(me: Dot, ctx: Context, p: Square) -> None:
    me.answer = ctx.neighbors(Dot, p.radius).count()


@system
def sum_nearest(me: Dot, ctx: Context, p: Square) -> None:
    ids = 0
    for other in ctx.nearest_neighbors(Dot, p.k):
        ids += other.id
    me.answer = ids


@system
def sum_touching(me: Crate, ctx: Context) -> None:
    ids = 0
    for other in ctx.in_box(Crate, me.pos - me.half, me.pos + me.half):
        ids += other.id
    me.answer = ids


@system
def fly(me: Dot | Crate, p: Square) -> None:
    """Stay inside: on an axis where the next step would leave, turn round first."""
    ahead = me.pos + me.vel
    me.vel *= Vec2(1 if 0 <= ahead.x <= p.size else -1, 1 if 0 <= ahead.y <= p.size else -1)
    me.pos += me.vel


class Rock(Archetype, static=True):
    pos: Vec3
    half: Vec3


class Eye(Archetype):
    """It has no `pos`, so eyes are not batched: each walks the grid alone."""

    at: Vec3
    facing: Vec3
    answer: int


class Optics(Params):
    box: float = 1.0
    ray: float = 1.0
    depth: float = 1.0


@system
def small_box(me: Eye, ctx: Context, p: Optics) -> None:
    me.answer = 0
    for _ in ctx.in_box(Rock, me.at - p.box / 2, me.at + p.box / 2):
        me.answer += 1


@system
def ray(me: Eye, ctx: Context, p: Optics) -> None:
    me.answer = 0
    for _ in ctx.ray(Rock, me.at, me.facing, p.ray):
        me.answer += 1


@system
def frustum(me: Eye, ctx: Context, p: Optics) -> None:
    """A pyramid along x, as wide as it is deep."""
    x, y, z = me.at.x, me.at.y, me.at.z
    sides = (0.5, 1, 0, -x / 2 - y), (0.5, -1, 0, y - x / 2), (0.5, 0, 1, -x / 2 - z), (0.5, 0, -1, z - x / 2)
    me.answer = 0
    for _ in ctx.in_frustum(Rock, (sides[0], sides[1], sides[2], sides[3], (-1, 0, 0, x + p.depth))):
        me.answer += 1

"""Systems that run every query and store a checksum of each answer. They are shared, so that each compiles once."""

import functools
from types import SimpleNamespace

import numpy as np

from tickfence import Archetype, Context, Params, Vec2, Vec3, f32, system

ONE_HIT = 2**44
PRIME = 2**31 - 1


class Sight(Params):
    radius: float = 1.0
    k: int = 3
    turnover: float = 0.0
    fertility: float = 0.0


def set_sum(ids):
    """The count in the high bits, and the squares of the ids in the low."""
    return int((ids.astype(np.int64) ** 2).sum()) + ONE_HIT * len(ids)


def list_sum(ids):
    return functools.reduce(lambda checksum, hit: (checksum * 31 + hit) % PRIME, ids.tolist(), 0)


def _body(vector, boxes):
    if boxes:

        class Body(Archetype):
            pos: vector
            half: vector
            step: vector
            growth: vector
            near: int
            near_count: int
            closest: int

    else:

        class Body(Archetype):
            pos: vector
            step: vector
            near: int
            near_count: int
            closest: int

    return Body


@functools.cache
def model(dims, boxes):
    vector = Vec2 if dims == 2 else Vec3
    Body = _body(vector, boxes)

    class Probe(Archetype):
        pos: vector
        center: vector
        lo: vector
        hi: vector
        direction: vector
        radius: f32
        reach: f32
        k: int
        within: int
        within_count: int
        in_box: int
        in_box_count: int
        centers: int
        nearest: int
        ray: int
        ray_length: float
        frustum: int

    if boxes:

        @system
        def move(me: Body):
            me.pos += me.step
            me.half += me.growth

    else:

        @system
        def move(me: Body):
            me.pos += me.step

    @system
    def churn(me: Body, ctx: Context, p: Sight):
        if ctx.random() < p.turnover:
            ctx.destroy(me)
        if ctx.random() < p.fertility:
            ctx.spawn(Body, pos=me.pos - me.step * 2)

    @system
    def look(me: Body, ctx: Context, p: Sight):
        near = 0
        for other in ctx.neighbors(Body, p.radius):
            near += other.id * other.id + ONE_HIT
        me.near = near
        me.near_count = ctx.neighbors(Body, p.radius).count()

    @system
    def rank(me: Body, ctx: Context, p: Sight):
        me.closest = 0
        for other in ctx.nearest_neighbors(Body, p.k):
            me.closest = (me.closest * 31 + other.id) % PRIME

    if dims == 2:

        def slab(d, a, b):
            return (d.x, d.y, -d.dot(a)), (-d.x, -d.y, d.dot(b))

    else:

        def slab(d, a, b):
            return (d.x, d.y, d.z, -d.dot(a)), (-d.x, -d.y, -d.z, d.dot(b))

    @system
    def probe(me: Probe, ctx: Context):
        me.within = me.in_box = me.centers = me.nearest = me.ray = me.frustum = 0
        me.ray_length = 0.0
        for other in ctx.within(Body, me.center, me.radius):
            me.within += other.id * other.id + ONE_HIT
        me.within_count = ctx.within(Body, me.center, me.radius).count()
        for other in ctx.in_box(Body, me.lo, me.hi):
            me.in_box += other.id * other.id + ONE_HIT
        me.in_box_count = ctx.in_box(Body, me.lo, me.hi).count()
        for other in ctx.centers_in_box(Body, me.lo, me.hi):
            me.centers += other.id * other.id + ONE_HIT
        for other in ctx.nearest(Body, me.center, me.k, me.reach):
            me.nearest = (me.nearest * 31 + other.id) % PRIME
        for other, distance in ctx.ray(Body, me.center, me.direction, me.reach):
            me.ray = (me.ray * 31 + other.id) % PRIME
            me.ray_length += distance
        for other in ctx.in_frustum(Body, slab(me.direction, me.lo, me.hi)):
            me.frustum += other.id * other.id + ONE_HIT

    return SimpleNamespace(Body=Body, Probe=Probe, move=move, churn=churn, look=look, rank=rank, probe=probe)

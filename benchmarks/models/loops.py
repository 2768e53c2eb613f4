"""Ordinary loops over neighbours, each one step away from a plain sum of the offsets."""

import math
from collections.abc import Callable
from typing import Any

from tickfence import Archetype, Context, Vec2, f32, system

RADIUS = math.sqrt(10 / math.pi)  # ten neighbours, at one entity to a unit of area


class Walker(Archetype):
    pos: Vec2
    pull: Vec2
    heading: f32
    total: f32
    gifts: int


class Wall(Archetype, static=True):
    pos: Vec2
    half: Vec2


@system
def plain(me: Walker, ctx: Context) -> None:
    me.pull = Vec2(0, 0)
    for other in ctx.neighbors(Walker, RADIUS):
        me.pull += ctx.offset(me.pos, other.pos)


def with_function(function: Callable[[float], float]) -> Any:
    """Of the distance, scaled into (0, 1), or above 1 for `acosh`."""
    shift = f32(function is math.acosh)

    @system
    def apply(me: Walker, ctx: Context) -> None:
        total = f32(0)
        for other in ctx.neighbors(Walker, RADIUS):
            total += function(ctx.distance(me.pos, other.pos) * f32(0.5) + shift)
        me.total = total

    return apply


@system
def field_of_view(me: Walker, ctx: Context) -> None:
    me.gifts = 0
    for other in ctx.neighbors(Walker, RADIUS):
        offset = ctx.offset(me.pos, other.pos)
        me.gifts += abs(math.atan2(offset.y, offset.x) - me.heading) < 1


@system
def power_and_tanh(me: Walker, ctx: Context) -> None:
    total = 0.0
    for other in ctx.neighbors(Walker, RADIUS):
        distance = ctx.distance(me.pos, other.pos)
        total += (distance + 0.1) ** -1.5 + math.tanh(distance)
    me.total = total


def nearest(k: int) -> Any:
    @system
    def rank(me: Walker, ctx: Context) -> None:
        me.pull = Vec2(0, 0)
        for other in ctx.nearest_neighbors(Walker, k):
            me.pull += ctx.offset(me.pos, other.pos)

    return rank


@system
def sample_one(me: Walker, ctx: Context) -> None:
    for other in ctx.neighbors(Walker, RADIUS).sample(1):
        me.total = other.heading


@system
def add_to_half(me: Walker, ctx: Context) -> None:
    for other in ctx.neighbors(Walker, RADIUS):
        if other.heading > me.heading:
            ctx.add(other, "gifts", 1)


@system
def first_wall(me: Walker, ctx: Context) -> None:
    for _, distance in ctx.ray(Wall, me.pos, Vec2(math.cos(me.heading), math.sin(me.heading)), 10.0):
        me.total = distance
        break

"""Systems that each ask one thing of a map."""

import math

from tickfence import Archetype, Context, Geometry, Link, Raster, Vec2, system


class District(Archetype):
    geometry: Geometry


class Probe(Archetype):
    pos: Vec2
    answer: float


class Junction(Archetype):
    pos: Vec2


class Road(Link[Junction, Junction], directed=False):
    length: float


class Trip(Archetype):
    start: int
    goal: int
    length: float


class Ground(Raster):
    effort: float


class Square(Raster):
    heat: float


class Hexagon(Raster, hex=True):
    heat: float


@system
def containing(me: Probe, ctx: Context) -> None:
    me.answer = next((district.id for district in ctx.containing(District, me.pos)), 0)


@system
def within(me: Probe, ctx: Context) -> None:
    me.answer = len(ctx.neighbors(District, 20))


@system
def nearest(me: Probe, ctx: Context) -> None:
    me.answer = sum(district.id for district in ctx.nearest(District, me.pos, 1))


@system
def closest_point(me: Probe, ctx: Context) -> None:
    me.answer = sum(ctx.closest_point(district, me.pos).x for district in ctx.all(District))


@system
def in_box(me: Probe, ctx: Context) -> None:
    me.answer = len(ctx.in_box(District, me.pos, me.pos + Vec2(20, 20)))


@system
def ray(me: Probe, ctx: Context) -> None:
    me.answer = sum(distance for _, distance in ctx.ray(District, me.pos, Vec2(1, 0.3), math.inf))


@system
def point_in(me: Probe, ctx: Context) -> None:
    me.answer = sum(ctx.point_in(district).x for district in ctx.all(District))


ON_SHAPES = containing, within, nearest, closest_point, in_box, ray, point_in


@system
def plan(me: Trip, ctx: Context) -> None:
    me.length = sum(road.length for road in ctx.route(Road, me.start, me.goal, cost="length"))


@system
def head_for_the_middle(me: Probe, ctx: Context) -> None:
    me.answer = next((cell.effort for cell in ctx.route(Ground, me.pos, Vec2(500, 500), cost="effort")), 0.0)


@system
def diffuse_on_squares(me: Square, ctx: Context) -> None:
    me.heat = sum(cell.heat for cell in ctx.adjacent(Square)) / 8


@system
def diffuse_on_hexagons(me: Hexagon, ctx: Context) -> None:
    me.heat = sum(cell.heat for cell in ctx.adjacent(Hexagon)) / 6

"""Eight rooms with slanted walls empty through a corridor. People follow routes over a raster of the floor.

They walk by the collision-free speed model of Tordeux, Chraibi and Seyfried (2016). It needs the extra `geo`.
"""

import math

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from tickfence import Archetype, Context, Geometry, Grid, Params, Raster, Totals, Vec2, World, every, f32, system

LENGTH, WIDTH, CELL, THICKNESS = 44.0, 26.0, 0.1, 0.3  # metres
LOOK_AHEAD = 8  # cells


class Settings(Params):
    count: int = 400
    door: float = 1.6  # metres
    slant: float = 0.25  # of the walls between rooms: metres along for each one across
    body: f32 = 0.4  # a person's width
    speed: f32 = 1.2  # metres a second, with nobody ahead
    time_gap: f32 = 1.0  # seconds kept behind the person ahead
    step: f32 = 0.05  # seconds in a tick


class Floor(Raster):
    footfall: f32  # the metres walked in it
    effort: f32


class Wall(Archetype):
    geometry: Geometry


class Exit(Archetype):
    geometry: Geometry
    pos: Vec2


class Person(Archetype):
    pos: Vec2
    pace: f32
    goal: Vec2


class Census(Totals):
    inside: int
    queueing: int


def grid() -> Grid:
    return Grid(lo=(0, 0), hi=(LENGTH, WIDTH))


def plan(p: Settings) -> tuple[BaseGeometry, BaseGeometry, list[shapely.Polygon]]:
    """The walls, the rooms and the exits. The corridor narrows from left to right."""
    lines, doors, rooms = [], [], []
    for side in (-1, 1):
        along = np.linspace(4, LENGTH - 4, 5)
        front = np.column_stack([along, WIDTH / 2 + side * np.linspace(2.5, 1.5, 5)])
        back = np.column_stack([along + side * p.slant * 10, np.full(5, WIDTH / 2 + side * 12)])
        rooms += [shapely.Polygon([*front[at : at + 2], back[at + 1], back[at]]) for at in range(4)]
        doors += [shapely.Point(middle).buffer(p.door / 2) for middle in (front[1:] + front[:-1]) / 2]
        lines += [
            shapely.LineString([(0, front[0, 1]), front[0]]),
            shapely.LineString([front[-1], (LENGTH, front[-1, 1])]),
        ]
    walls = shapely.union_all([*lines, *shapely.boundary(rooms)]).difference(shapely.union_all(doors))
    exits = [shapely.box(x, WIDTH / 2 - half, x + 1.5, WIDTH / 2 + half) for x, half in ((0, 2.3), (LENGTH - 1.5, 1.3))]
    return walls.buffer(THICKNESS / 2, cap_style="flat", join_style="mitre"), shapely.union_all(rooms), exits


def rate(me: Floor, ctx: Context) -> None:
    """Walls bar the way, and people would rather not brush them."""
    me.effort = math.inf if ctx.neighbors(Wall, CELL) else 3 if ctx.neighbors(Wall, 0.35) else 1


def choose_exit(me: Person, ctx: Context) -> None:
    for way_out in ctx.nearest(Exit, me.pos, 1):
        me.goal = way_out.pos


def setup(world: World, p: Settings) -> None:
    walls, rooms, exits = plan(p)
    world.spawn(Wall, geometry=shapely.get_parts(walls))
    world.spawn(Exit, geometry=exits)
    world.fill(Floor, shape=(round(LENGTH / CELL), round(WIDTH / CELL)))
    world.run_once(rate)
    spots = np.mgrid[:LENGTH:0.6, :WIDTH:0.6].reshape(2, -1).T
    spots = spots[shapely.contains_xy(rooms.difference(walls.buffer(0.4)).buffer(-0.1), spots)]
    world.spawn(
        Person, pos=world.rng.choice(spots, p.count, replace=False) + world.rng.uniform(-0.08, 0.08, (p.count, 2))
    )
    world.run_once(choose_exit)


@system
def walk(me: Person, ctx: Context, p: Settings, census: Census) -> None:
    sight, aim = p.body + p.speed * p.time_gap, me.goal
    for count, cell in enumerate(ctx.route(Floor, me.pos, me.goal, cost="effort")):
        aim = cell.pos
        if count == LOOK_AHEAD:
            break
    heading = (aim - me.pos).unit()
    for other in ctx.neighbors(Person, sight):
        away = me.pos - other.pos
        heading += away.unit() * (f32(8) * math.exp((p.body - away.length()) * f32(10)))
    for wall in ctx.neighbors(Wall, p.body):
        away = me.pos - ctx.closest_point(wall, me.pos)
        heading += away.unit() * (f32(5) * math.exp((p.body / f32(2) - away.length()) * f32(50)))
    heading, gap = heading.unit(), sight
    for other in ctx.neighbors(Person, sight):
        toward = other.pos - me.pos
        if toward.dot(heading) >= 0 and abs(toward.x * heading.y - toward.y * heading.x) <= p.body:
            gap = min(gap, toward.length())
    me.pace = max(gap - p.body, 0) / p.time_gap
    if not ctx.ray(Wall, me.pos, heading, 2 * me.pace * p.step):
        me.pos += heading * (me.pace * p.step)
        ctx.add(ctx.at(Floor, me.pos), "footfall", me.pace * p.step)
    if ctx.containing(Exit, me.pos):
        ctx.destroy(me)
    else:
        census.inside += 1
        census.queueing += me.pace < p.speed / 4


@every(1)
def stop_when_empty(world: World, census: Census) -> None:
    if census.inside == 0:
        world.stop()

"""An epidemic over the districts of a region. People commute, and a district with many cases keeps its own at home.

It makes its own map. For a real one, use `world.spawn_from(District, "districts.gpkg")`. It needs the extra `geo`.
"""

import math
from enum import IntEnum

import numpy as np
import shapely

from tickfence import Archetype, Context, Geometry, Grid, Params, Totals, Vec2, World, every, system

STEMS = ("Ash", "Birch", "Elm", "Fern", "Hazel", "Oak", "Thorn", "Willow")
ENDINGS = ("by", "field", "ford", "ham", "ley", "ton", "wick", "worth")
SIDE = 100.0  # kilometres


class Settings(Params):
    count: int = 8_000
    first_cases: int = 10
    commute: float = 5.0  # kilometres: the spread of the way to work
    spread: float = 0.12  # the cases that one causes in a tick, which is half a day, if all around are susceptible
    recovery: float = 0.05  # the chance in a tick
    closing: float = 0.15  # the share of cases from which a district's people stay at home


class State(IntEnum):
    SUSCEPTIBLE = 0
    INFECTED = 1
    RECOVERED = 2


class District(Archetype):
    geometry: Geometry
    prevalence: float
    name: str
    present: int
    cases: int


class Person(Archetype):
    pos: Vec2
    state: State
    home: Vec2
    work: Vec2
    caught_in: str


class Census(Totals):
    susceptible: int
    infected: int
    recovered: int


def grid() -> Grid:
    return Grid(lo=(0, 0), hi=(SIDE, SIDE), cell_size=SIDE / 10)


def settle(me: Person, ctx: Context, p: Settings) -> None:
    for district in ctx.sample(District, 1):
        me.pos = me.home = ctx.point_in(district)
    wish = me.home + Vec2(ctx.normal(), ctx.normal()) * p.commute
    for district in ctx.nearest(District, wish, 1):
        me.work = ctx.closest_point(district, wish)


def setup(world: World, p: Settings) -> None:
    rng, names = world.rng, [stem + ending for stem in STEMS for ending in ENDINGS]
    turn = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    radius = 0.42 + np.sum([0.07 / n * np.sin(n * turn + rng.uniform(0, 7)) for n in (2, 3, 7, 13)], axis=0)
    coast = shapely.Polygon(SIDE * (0.5 + radius[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])))
    places = rng.normal(SIDE / 2, SIDE / 4, (50 * len(names), 2))
    towns = shapely.multipoints(places[shapely.contains_xy(coast, places)][: len(names)])
    cells = shapely.get_parts(shapely.voronoi_polygons(towns, extend_to=coast))
    world.spawn(District, geometry=shapely.intersection(cells, coast), name=rng.permutation(names))
    world.spawn(Person, p.count)
    world.run_once(settle)
    people = world.read(Person)
    world.write(Person, world.nearest(Person, people["pos"][0], p.first_cases), state=State.INFECTED)


@system
def travel(me: Person, ctx: Context, p: Settings) -> None:
    is_closed = any(district.prevalence >= p.closing for district in ctx.containing(District, me.home))
    me.pos = me.home if ctx.tick % 2 or is_closed else me.work


@system
def empty(me: District) -> None:
    me.present = me.cases = 0


@system
def register(me: Person, ctx: Context) -> None:
    for district in ctx.nearest(District, me.pos, 1):
        ctx.add(district, "present", 1)
        ctx.add(district, "cases", int(me.state == State.INFECTED))


@system
def survey(me: District) -> None:
    me.prevalence = me.cases / max(me.present, 1)


@system
def infect(me: Person, ctx: Context, p: Settings, census: Census) -> None:
    if me.state == State.SUSCEPTIBLE:
        for district in ctx.nearest(District, me.pos, 1):
            if ctx.random() > math.exp(-p.spread * district.prevalence):
                me.state, me.caught_in = State.INFECTED, district.name
    elif me.state == State.INFECTED and ctx.random() < p.recovery:
        me.state = State.RECOVERED
    census.susceptible += me.state == State.SUSCEPTIBLE
    census.infected += me.state == State.INFECTED
    census.recovered += me.state == State.RECOVERED


@every(10)
def stop_when_over(world: World, census: Census) -> None:
    if census.infected == 0:
        world.stop()

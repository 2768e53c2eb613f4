"""First drafts, each beside its best form. Both of a pair do the same work, and `PAIRS` lists them."""

import numpy as np

from tickfence import Archetype, Context, Event, Raster, Vec2, f32, system

STEPS = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))
STEP_ARRAY = np.array(STEPS)
REACH = 20


class Walker(Archetype):
    pos: Vec2
    size: f32
    x: int
    y: int
    seen: int
    worth: float


class Store(Archetype):
    pos: Vec2
    price: f32


class Plot(Raster):
    is_taken: bool


class Letter(Event):
    number: int


def tuple_of_pairs(me: Walker, ctx: Context) -> None:
    dx, dy = STEPS[ctx.randint(0, 8)]
    me.x += dx
    me.y += dy


def array_of_pairs(me: Walker, ctx: Context) -> None:
    k = ctx.randint(0, 8)
    me.x += STEP_ARRAY[k, 0]
    me.y += STEP_ARRAY[k, 1]


def loop_over_pairs(me: Walker) -> None:
    for dx, dy in STEPS:
        me.seen += (me.x + dx) * (me.y + dy) > me.id


def loop_over_array(me: Walker) -> None:
    for k in range(8):
        me.seen += (me.x + STEP_ARRAY[k, 0]) * (me.y + STEP_ARRAY[k, 1]) > me.id


def item_of_list(me: Walker, ctx: Context) -> None:
    larger = [other for other in ctx.neighbors(Walker, REACH) if other.size > me.size]
    if larger:
        me.seen = larger[ctx.randint(0, len(larger))].id


def reservoir(me: Walker, ctx: Context) -> None:
    count = 0
    for other in ctx.neighbors(Walker, REACH):
        if other.size > me.size:
            count += 1
            if ctx.random() * count < 1:
                me.seen = other.id


def sample_of_where(me: Walker, ctx: Context) -> None:
    for other in ctx.neighbors(Walker, REACH).where(lambda other: other.size > me.size).sample(1):
        me.seen = other.id


def truth_of_query(me: Walker, ctx: Context) -> None:
    if ctx.neighbors(Walker, REACH):
        me.seen += 1


def count_above_zero(me: Walker, ctx: Context) -> None:
    if ctx.neighbors(Walker, REACH).count() > 0:
        me.seen += 1


def any_of_query(me: Walker, ctx: Context) -> None:
    if any(True for _ in ctx.neighbors(Walker, REACH)):
        me.seen += 1


def large_sample(me: Walker, ctx: Context) -> None:
    me.worth = min(store.price + (store.pos - me.pos).length() for store in ctx.sample(Store, 1000))


def all_stores(me: Walker, ctx: Context) -> None:
    me.worth = min(store.price + (store.pos - me.pos).length() for store in ctx.all(Store))


def huge_radius(me: Walker, ctx: Context) -> None:
    me.worth = min(store.price + (store.pos - me.pos).length() for store in ctx.neighbors(Store, 1e9))


def where_in_loop(me: Walker, ctx: Context) -> None:
    total = 0.0
    for other in ctx.neighbors(Walker, REACH).where(lambda other: other.size > me.size):
        total += other.size
    me.worth = total


def if_in_loop(me: Walker, ctx: Context) -> None:
    total = 0.0
    for other in ctx.neighbors(Walker, REACH):
        if other.size > me.size:
            total += other.size
    me.worth = total


def set_field(me: Walker, ctx: Context) -> None:
    for other in ctx.sample(Walker, 1):
        ctx.set(other, "seen", me.id)


def set_greatest(me: Walker, ctx: Context) -> None:
    for other in ctx.sample(Walker, 1):
        ctx.set(other, "seen", me.id, keep=max)


def add_to_field(me: Walker, ctx: Context) -> None:
    for other in ctx.sample(Walker, 1):
        ctx.add(other, "seen", me.id)


def set_float(me: Walker, ctx: Context) -> None:
    for other in ctx.sample(Walker, 1):
        ctx.set(other, "worth", me.size)


def add_float(me: Walker, ctx: Context) -> None:
    for other in ctx.sample(Walker, 1):
        ctx.add(other, "worth", me.size)


def set_constant(me: Walker, ctx: Context) -> None:
    for other in ctx.neighbors(Walker, REACH):
        ctx.set(other, "seen", 1)


def add_constant(me: Walker, ctx: Context) -> None:
    for other in ctx.neighbors(Walker, REACH):
        ctx.add(other, "seen", 1)


PAIRS = {
    "`STEPS[k]` of a tuple of pairs": (tuple_of_pairs, array_of_pairs),
    "a loop over that tuple": (loop_over_pairs, loop_over_array),
    "a list, and a random item": (item_of_list, reservoir),
    "`.where(...).sample(1)`": (sample_of_where, reservoir),
    "`if query:`": (truth_of_query, any_of_query),
    "`query.count() > 0`": (count_above_zero, any_of_query),
    "`ctx.sample(Store, 1000)` of 20": (large_sample, huge_radius),
    "`ctx.all(Store)`": (all_stores, huge_radius),
    "`.where`": (where_in_loop, if_in_loop),
    "`ctx.set`, of an id": (set_field, add_to_field),
    "`ctx.set`, of a float": (set_float, add_float),
    "`ctx.set`, with `keep=max`": (set_greatest, add_to_field),
    "`ctx.set`, of a constant": (set_constant, add_constant),
}


@system
def find_empty_plot(me: Walker, ctx: Context) -> None:
    for plot in ctx.all(Plot).where(lambda plot: not plot.is_taken).sample(1):
        me.x, me.y = plot.index


@system
def post(me: Walker, ctx: Context) -> None:
    ctx.emit(Letter, to=me, delay=1_000_000 + me.id % 1000).number = me.id


@system
def open_letters(me: Walker, ctx: Context) -> None:
    for letter in ctx.events(Letter):
        me.seen += letter.number

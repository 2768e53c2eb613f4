"""Pairs of systems that do the same work with and without an array, and a tick that is nothing but events."""

from tickfence import Archetype, Array, Context, Event, Totals, system


class Person(Archetype):
    age: int
    income: float


class Sums(Totals):
    years: int
    income: float


class Histograms(Totals):
    people: Array[int] = Array.zeros(100)
    income: Array[float] = Array.zeros(100)


@system
def sum_ages(me: Person, sums: Sums) -> None:
    sums.years += me.age


@system
def count_by_age(me: Person, histograms: Histograms) -> None:
    histograms.people[me.age] += 1


@system
def sum_incomes(me: Person, sums: Sums) -> None:
    sums.income += me.income


@system
def sum_incomes_by_age(me: Person, histograms: Histograms) -> None:
    histograms.income[me.age] += me.income


class Shelves(Archetype):
    a: float
    b: float
    c: float
    d: float
    e: float
    f: float
    g: float
    h: float


class Bag(Archetype):
    goods: Array[float] = Array.zeros(8)


@system
def restock_fields(me: Shelves) -> None:
    me.a, me.b, me.c, me.d = 0.9 * me.a + 0, 0.9 * me.b + 1, 0.9 * me.c + 2, 0.9 * me.d + 3
    me.e, me.f, me.g, me.h = 0.9 * me.e + 4, 0.9 * me.f + 5, 0.9 * me.g + 6, 0.9 * me.h + 7


@system
def restock_array(me: Bag) -> None:
    for i in range(len(me.goods)):
        me.goods[i] = 0.9 * me.goods[i] + i


class Archer(Archetype):
    foe: int
    strength: float
    wounds: float


class Hit(Event):
    damage: float


@system
def shoot(me: Archer, ctx: Context) -> None:
    ctx.emit(Hit, to=me.foe).damage = me.strength


@system
def suffer(me: Archer, ctx: Context) -> None:
    me.wounds = sum(hit.damage for hit in ctx.events(Hit))

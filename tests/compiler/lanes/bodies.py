"""A seeded generator of systems, to hold the lane form against the mask walk."""

import random

HEAD = """\
import math

import numpy as np

from tickfence import Archetype, Context, Event, Params, Totals, Vec{dims} as Vec, f32, i32, system, u8

TABLE = np.array([0.5, -2.0, np.inf, 3.25, np.nan, 0.0, 7.0, -0.0])
ZERO = Vec(*[0] * {dims})


class Knobs(Params):
    reach: float = 1.5
    gain: f32 = 0.25
    turns: int = 3


class Sums(Totals):
    real: float
    whole: int


class Body(Archetype):
    pos: Vec
    vel: Vec
    radius: f32
    real: float
    single: f32
    whole: int
    small: u8
    medium: i32
    flag: bool
    summed: float


class Post(Archetype):
    pos: Vec
    {half}
    real: float
    single: f32
    whole: int
    flag: bool


class Spark(Archetype):
    flag: bool
    small: u8


class Note(Event):
    real: float


def soften(value, limit):
    if value > limit:
        return limit + 0.5 * (value - limit)
    elif value < -limit:
        return -limit * 1.0
    return value * 1.0


def whole_part(value):
    return int(value) if abs(value) < 1e9 else 0


def first_flagged(ctx, radius):
    for other in ctx.neighbors(Post, radius):
        if other.flag:
            return other.id
    return 0


@system
def act(me: Body, ctx: Context, p: Knobs, sums: Sums) -> None:
    a, b, s, n, m, v = 0.0, me.real, f32(0), 0, me.whole, me.vel
    best, best_id, kept = math.inf, 0, -0.0
"""
TAIL = """\
    me.real, me.single, me.whole, me.vel = a + b, s, n * 7919 + m + best_id, v
    me.small, me.medium, me.flag = n & 255, m % 1000, best < 1.0
    sums.real += min(max(a, -9.0), 9.0) if a == a else 0.5
    sums.whole += n
    me.summed = kept
"""


class Generator:
    def __init__(self, seed, dims):
        self.rng, self.dims, self.inside = random.Random(seed), dims, False

    def pick(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def real(self, depth=2):
        leaves = ["a", "b", "s", "me.real", "me.single", "p.gain", "p.reach", "v.x", "0.3", "-2.0"]
        leaves += ["other.real", "other.single", "to.y", "to.dot(to)", "to.length()"] * 2 * self.inside
        if depth == 0:
            return self.pick(*leaves)
        x, y = (lambda: self.real(depth - 1)), (lambda: self.real(depth - 1))
        return self.pick(
            *leaves[-3:],
            *[lambda: f"({x()} {self.pick('+', '-', '*', '/')} {y()})"] * 4,
            lambda: f"{self.pick('min', 'max')}({x()}, {y()})",
            lambda: f"math.{self.pick('sin', 'cos', 'exp', 'log', 'sqrt', 'tanh', 'fabs')}({x()})",
            lambda: f"math.atan2({x()}, {y()})",
            lambda: f"soften({x()}, 1.5)",
            lambda: f"({x()} if {self.test(depth - 1)} else {y()})",
            lambda: f"{x()} ** 2",
            lambda: f"TABLE[{self.whole(depth - 1)} % 8]",
            lambda: f"{self.whole(depth - 1)} * 0.5",
            lambda: f"ctx.{self.pick('random', 'normal')}()",
        )

    def whole(self, depth=1):
        leaves = ["n", "m", "me.small", "me.medium", "p.turns", "ctx.tick", "5"] + [
            "other.whole",
            "other.id",
        ] * self.inside
        if depth == 0:
            return self.pick(*leaves)
        return self.pick(
            *leaves,
            lambda: f"({self.whole(0)} {self.pick('+', '-', '^', '&')} {self.whole(0)})",
            lambda: f"({self.whole(0)} // (me.small + 1))",
            lambda: f"whole_part({self.real(0)})",
            "ctx.randint(-3, 9)",
        )

    def test(self, depth=1):
        flags = ["me.flag"] + ["other.flag", "not other.flag"] * self.inside
        simple = [
            *[lambda: f"{self.real(0)} {self.pick('<', '<=', '>', '>=', '==', '!=')} {self.real(0)}"] * 3,
            lambda: f"{self.whole(0)} % 3 == 1",
            *flags,
        ]
        joined = [lambda: f"({self.test(0)} {self.pick('and', 'or')} {self.test(0)})"] * 2
        return self.pick(*simple, *joined * (depth > 0))

    def block(self, depth, extra=()):
        return ["    " + line for _ in range(self.rng.randint(1, 3)) for line in self.statement(depth)] + [*extra]

    def statement(self, depth):
        plain = [
            lambda: [f"{self.pick('a', 'b')} {self.pick('+=', '-=', '=')} {self.real()}"],
            lambda: [f"s += f32({self.real(1)})"],
            lambda: [f"n += {self.pick('1', '2', lambda: f'({self.test(0)})')}"],
            lambda: [f"m = {self.whole()}"],
            lambda: [f"v += {'to' if self.inside else 'me.vel'} * {self.real(1)}"],
        ]
        if self.inside:
            plain += [self.term] * 3
            plain.append(lambda: [f"if {self.test(0)}:", f"    ctx.emit(Note, other).real = {self.real(0)}"])
            plain.append(
                lambda: [
                    "if other.whole > 45:",
                    "    spark = ctx.spawn(Spark)",
                    "    spark.flag = me.flag",
                    "    spark.small = me.small >> spark.flag",
                    "    n += spark.small",
                ]
            )
            plain.append(lambda: ["if to.length() < best:", "    best, best_id = to.length(), other.id"])
            plain.append(lambda: [f"if {self.test()}:", f"    {self.pick('continue', 'continue', 'break')}"])
        nested = [self.branch, self.branch, self.counted] + [self.search, self.other_query] * (not self.inside)
        choice = self.rng.choice(plain + nested * (depth > 0))
        return choice(depth - 1) if choice in nested else choice()

    def term(self):
        """Mostly what a fused sum takes; sometimes a use of the sum that rules that out."""
        sign = self.pick("+=", "-=")
        value = self.pick("other.real", "other.single", "to.x", "to.dot(to) * other.single", "other.whole * 0.5", "1.0")
        return self.pick(
            *[[f"total {sign} {value}"], [f"push {sign} to"], [f"if {self.test(0)}:", f"    total {sign} {value}"]] * 3,
            ["total = total * 0.5"],
            ["if total > 2:", "    n += 1"],
            ["before, total = total, total + to.x", f"if {self.test(0)}:", "    total = before"],
        )

    def branch(self, depth):
        lines = [f"if {self.test()}:", *self.block(depth)]
        lines += [f"elif {self.test()}:", *self.block(depth)] * self.rng.randint(0, 1)
        return lines + ["else:", *self.block(depth)] * self.rng.randint(0, 1)

    def counted(self, depth):
        return [f"for _ in range({self.pick('2', 'p.turns', 'me.small % 4')}):", *self.block(min(depth, 1))]

    def other_query(self, depth):
        return self.pick(
            ["n += ctx.within(Post, me.pos, me.radius).count()"],
            ["m += first_flagged(ctx, p.reach)"],
            ["for first in ctx.neighbors(Body, me.radius):", "    b += first.single", "    break"],
            ["if me.small < 20:", "    for near in ctx.nearest_neighbors(Body, 2):", "        m ^= near.id"],
            ["for wall, far in ctx.ray(Post, me.pos, me.vel, me.radius * 3):", "    m, b = m * 3 + wall.id, b + far"],
            ["for _, far in ctx.ray(Post, me.pos, v, p.reach):", "    b += far", "    break"],
        )

    def search(self, depth):
        archetype, radius = self.pick("Body", "Body", "Post"), self.pick("p.reach", "me.radius", "0.9")
        centre = self.pick(None, None, "me.pos", "me.pos + me.vel * 0.1")
        query = f"within({archetype}, {centre}, {radius})" if centre else f"neighbors({archetype}, {radius})"
        k = self.pick("1", "p.turns", "me.small % 9 - 1")
        limits = self.pick(k, f"{k}, {radius}")
        nearest = f"nearest({archetype}, {centre}, {limits})" if centre else f"nearest_neighbors({archetype}, {limits})"
        query = self.pick(query, query, query, f"{query}.sample({k})", nearest)
        self.inside = True
        body = self.block(2) + self.block(1)
        self.inside = False
        name, offset = f"other{self.rng.randrange(10**6)}", "    to = ctx.offset(me.pos, other.pos)"
        start = f"total, push = {self.pick('0.0', '0.0', '-0.0', '1.5')}, ZERO"
        otherwise = ["else:", "    m += 1"] * (self.rng.random() < 0.3)
        lines = (start, f"for other in ctx.{query}:", offset, *body, *otherwise, "kept, v = kept + total, v + push")
        return [line.replace("other", name) for line in lines]

    def module(self, boxes):
        lines = [*self.statement(1), *self.search(0), *self.statement(2), *self.statement(2)]
        if self.rng.random() < 0.3:
            lines.append("me.pos += v.unit() * 0.3 if v.length() < 1e6 else me.pos * 0")
        head = HEAD.format(dims=self.dims, half="half: Vec" if boxes else "")
        return head + "".join(f"    {line}\n" for line in lines) + TAIL

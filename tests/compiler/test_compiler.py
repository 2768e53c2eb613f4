"""What a system's body may say, and what its author is told when it may not."""

import math
import textwrap

import pytest

from tickfence import ModelError, TickError

HEAD = """\
import collections, enum, math, random
import numpy as np
from tickfence import *

class Settings(Params):
    label: str = "text"
    size: int = 1

class Census(Totals):
    ants: int

class Ant(Archetype):
    pos: Vec2
    n: int
    out: float
    small: u8

class Nest(Archetype):
    food: int

class State(enum.IntEnum):
    IDLE, BUSY = 0, 1

Pair = collections.namedtuple("Pair", "left right")
PAIR, TABLE, WEIGHTS = Pair(1, 2.5), np.arange(12.0).reshape(2, 6)[:, ::3], [1, 0.5, 4]
STEPS, NAMES, LIMIT = [Vec2(0, 1), Vec2(2, 3), Vec2(4, 5)], {"a": 1}, 2.5

def scaled(x, by=2, *, plus=Vec2(0, 10), table=TABLE):
    return x * by + plus.y + table[0, 1]

def everyone(ctx, kind=Ant):
    return ctx.within(kind, Vec2(0, 0), math.inf)

def count(near=None):
    return -1 if near is None else near.count()

def forever(n):
    return forever(n)

def inverse(ant):
    return 1 // (ant.n - 1)  # in the helper

def reset(ant):
    ant.n = 0  # in the helper

@system
def act(me: Ant, ctx: Context, p: Settings, census: Census):
"""
FIRST_LINE = HEAD.count("\n") + 1


@pytest.fixture
def ants(new_world, write_file):
    """A world in which three ants, with n = 0, 1 and 2, run a body. Only the first two are within 2 of each other."""

    def make(body, workers=0):
        world = new_world(workers=workers)
        world.submit(write_file("ants.py", HEAD + textwrap.indent(body, "    ")))
        world.spawn("Ant", pos=[(1, 1), (2, 1), (5, 5)], n=[0, 1, 2])
        return world

    return make


ACCEPTED = {
    "me.out = scaled(me.n) + scaled(1, plus=me.pos, by=100)": [117, 119, 125],
    "me.out = WEIGHTS[me.n] + STEPS[me.n].y + TABLE[-1, 1] + PAIR.right": [13.5, 15, 20.5],
    "if (twice := 2 * me.n) > State.BUSY:\n    me.out = twice + int(State.BUSY) * WEIGHTS[State.IDLE]": [0, 3, 5],
    "x, y = me.pos\nme.out = (lambda z: z * x)(y)": [1, 2, 25],
    "me.out = me.n**5 + me.pos.x**2 + 2.0**me.n + (me.small - 1)": [1, 6, 60],
    "me.out = (me.n - 7) // 2 + 10 * (-me.n % 3) + me.n / 2 + (1 << me.n)": [-3, 19.5, 12],
    "me.out = me.n + (2**63 - 2) > me.n": [1, 1, 0],
    "me.n = 3 ** (70000 + me.n) % 1024; me.out = me.n": [pow(3, 70000 + n, 1024) for n in range(3)],
    "me.out = pow(3, 70000 + me.n) % 1024": [pow(3, 70000 + n, 1024) for n in range(3)],
    "me.small = (me.n + 1) * 4 * 2**62; me.out = me.small + 1": [1, 1, 1],
    "me.out = 3**me.n + (me.n + 1.0) ** -1 * 6 + ((me.n > 0) is True)": [7, 7, 12],
    "me.out = (-1) ** (me.n - 3) + (-1) ** -2": [0, 2, 0],
    "me.out = count() + count(everyone(ctx)) + 10 * (LIMIT == 'auto')": [2, 2, 2],
    "me.out = (me.n - 1.5) / 0.0": [-math.inf, -math.inf, math.inf],
    "try:\n    me.out = 4 // me.n\nexcept Exception:\n    me.out = -1": [-1, 4, 2],
    "me.out = sum(other.n for other in everyone(ctx) if other is not me)": [3, 2, 1],
    "me.out = sum((STEPS[i] for i in range(me.n)), me.pos).y": [1, 2, 9],
    "me.out = max(3 - i for i in range(2)) * min((w for w in WEIGHTS if w > 2 * me.n), default=9.0)": [1.5, 12, 27],
    "me.out = any(4 // (2 - i) > me.n + 1 for i in range(3)) + 10 * all(i < me.n for i in range(2))": [1, 1, 11],
    "best = None\nfor other in ctx.neighbors(Ant, 2):\n    best = other\nme.out = best.id if best else -1": [2, 1, -1],
    "for a in everyone(ctx):\n    for b in everyone(ctx):\n        me.out += a.n * b.n * isinstance(a, Ant)": [9, 9, 9],
    "me.out = len(list(ctx.get(Ant, me.n))) + 10 * ctx.sample(Ant, 10**18).count()": [30, 31, 31],
}


@pytest.mark.parametrize("body", ACCEPTED)
def test_a_body_computes_what_python_would(ants, body):
    world = ants(body)
    world.step()
    assert world.read("Ant")["out"].tolist() == ACCEPTED[body]


def test_a_worker_can_use_arrays_and_lists(ants):
    body = "a, seen = np.zeros(3), [me.n]\na[me.n] = 4\nseen.append(7)\n"
    world = ants(body + "me.out = a[1] + seen[0] + len(seen) + math.gamma(me.id)", workers=1)
    world.step()
    assert world.read("Ant")["out"].tolist() == [3, 8, 6]


def test_print_reaches_standard_output(ants, capfd):
    ants("if me.n == 2:\n    print('100%', me, me.pos, me.n / 4, me.n > 1)").step()
    assert capfd.readouterr().out == "100% Ant 3 Vec2(5, 5) 0.5 True\n"


REFUSED = {
    "me.out = me.smal": "Ant has no field 'smal'. Did you mean 'small'?",
    "me.oot = 1": "Ant has no field 'oot'. Did you mean 'out'?",
    "me.out = p.lable": "Did you mean 'label'?",
    "me.out = p.label": "is of type float, and this is str",
    "p.size = 2": "Change 'size' with `world.set`",
    "me.out = len(Settings)": "Take its values as an argument",
    "me.out = sum(hit.pos.x for hit in ctx.ray(Ant, me.pos, Vec2(1, 0), 5))": "Unpack it",
    "me.id = 3": "id is read-only",
    "me.n = 2.5": "Wrap it in int()",
    "me.pos = 1": "Ant.pos is of type Vec2",
    "me.pos.x = 1": "Vec2 is immutable",
    "me.pos += (1, 2)": "A tuple is not a vector. Write Vec2(...)",
    "me.pos += Vec3(1, 2, 3)": "A Vec2 and a Vec3 cannot be combined",
    "x, y, z = me.pos": "A Vec2 has 2 parts, not 3",
    "for other in ctx.get(Ant, 1): other.n = 1": 'use `ctx.add(other, "n", amount)`',
    "for other in ctx.neighbours(Ant, 1): pass": "Did you mean 'neighbors'?",
    "for other in ctx.neighbors(Ant): pass": "missing a required argument: 'radius'",
    "for other in ctx.neighbors(Nest, 1): pass": "Nest has no field `pos`",
    "me.n = getattr(me, 'n')": "A library function cannot read an entity",
    "later = (i for i in range(3))": "A generator expression must stand directly in sum",
    "me.n = ctx.spawn(Nest).id": "A newborn has no id until the fence",
    "ctx.spawn(Ant)": "A new Ant needs a position",
    "ctx.spawn(Nest, food=1)": "Assign fields to what it returns",
    "ctx.destroy(me.id)": "ctx.destroy takes an entity",
    "ctx.add(me, 'pos', me.pos)": "ctx.add cannot change 'pos'",
    "census.ants = 1": "Change 'ants' with `+=` or `-=`",
    "census.ants += 1; me.n = census.ants": "Read it in a later system",
    "me.out = random.random()": "Use ctx.random()",
    "me.out = np.random.rand()": "Use ctx.random()",
    "me.out = NAMES['a']": "'NAMES' is a dict, which compiled code cannot use",
    "TABLE[0, 0] = 1": "An array from outside is a constant",
    "me.out = nowhere": "The name 'nowhere' is not defined",
    "me.out = math.nothing(1)": "There is no math.nothing",
    "x = me.pos if me.n else 0; me.pos = x": "on another. Give it one type",
    "me.out = me.id ** -2": "Make the base a float",
    "me.out = me.small is State.BUSY": "Use `==` or `!=`",
    "me.out = ~(me.n > 1)": "Use `not`",
    "me.out = ctx.get(Ant, 9) is None": "A query is never None",
    "me.out = ctx.get(Ant, 9) != None": "A query is never None",
    "me.out = me.small == 'sick'": "A number never equals text",
    "me.out = me.small in ('sick', 'dead')": "A number never equals text",
    "breakpoint()": "run with --debug",
    "print(f'{me.out:.2f}')": "run with --debug",
    "me.n = ctx.sample(Ant, 1)[0].n": "A query has no index",
    "me.out = TABLE[0][me.pos.x]": "An index must be a whole number",
    "me.pos = me.pos % 10": "wrap=True",
    "me.out = np.clip(me.out, 0, 2)": "min(max(x, lo), hi)",
    "me.out = np.linalg.norm(me.pos)": "`.length()`",
    "me.out = np.mean([o.out for o in everyone(ctx)])": "sum(items) / len(items)",
    "me.n = len({o.n for o in everyone(ctx)})": "set([...])",
    "seen = {}; seen[me.n] = seen.get(me.n, 0) + 1": "An empty dict has no type yet",
    "WEIGHTS.append(1.0)": "A list from outside is a constant",
    "import os": "Move the import to the top",
}


@pytest.mark.parametrize("body", REFUSED)
def test_a_mistake_is_reported_at_its_line_with_a_remedy(ants, tmp_path, body):
    with pytest.raises(ModelError) as caught:
        ants(body)
    first, quoted = str(caught.value).splitlines()
    assert first.startswith(f"{tmp_path / 'ants.py'}:{FIRST_LINE}: System 'act' does not compile. ")
    assert REFUSED[body] in first
    assert quoted.endswith(body)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("forever(1)", r"'forever' calls itself.*\n.*return forever\(n\)"),
        ("reset(me)\nfor other in ctx.get(Ant, 1): reset(other)", r"assigns only to `me`.*\n.*# in the helper"),
    ],
)
def test_a_mistake_in_a_helper_is_reported_there(ants, body, message):
    with pytest.raises(ModelError, match=message):
        ants(body)


FAILING = {
    "me.n = 1 // me.n": (1, "ZeroDivisionError"),
    "me.out = 1 / (me.n - 2)": (3, "ZeroDivisionError"),
    "me.out = TABLE[me.n, 0]": (3, "IndexError"),
    "me.out = WEIGHTS[me.id]": (3, "IndexError"),
    "if me.n: raise ValueError('too many')": (2, "ValueError: too many"),
    "assert me.n < 2, f'{me.n} is too many'": (3, "AssertionError"),
    "me.small = 255 + me.n": (2, "Ant.small holds whole numbers from 0 to 255"),
    "me.n = int(me.out / me.n)": (1, "NaN, infinite or beyond 64 bits cannot become an integer"),
    "me.out = 10 ** (1 - me.n)": (3, "an integer to a negative power"),
    "me.out = pow(10, -me.n)": (2, "an integer to a negative power"),
    "me.n = 1 << 32 * me.n": (3, "a shift must be by 0 to 63 bits"),
    "me.n = ctx.randint(me.n, 2)": (3, "has nothing to choose from"),
    "me.out = max(i for i in range(me.n))": (1, "give it a default="),
    "for last in ctx.get(Ant, 2 - me.n): pass\nme.n = last.n": (3, "'last' has no value yet"),
}


@pytest.mark.parametrize("body", FAILING)
def test_a_failure_names_the_line_system_entity_and_tick_and_changes_nothing(ants, body):
    world = ants(f"me.out = 0; me.pos += 1\n{body}")
    before, (entity, cause) = world.digest(), FAILING[body]
    with pytest.raises(TickError) as caught:
        world.step()
    line = FIRST_LINE + 1 + body.count("\n")
    assert f"ants.py:{line}: System 'act' failed on Ant {entity} in tick 0: " in str(caught.value)
    assert cause in str(caught.value)
    assert world.digest() == before


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("me.n = inverse(me)", r"failed on Ant 2 in tick 0: ZeroDivisionError.*\n.*# in the helper"),
        ("ctx.spawn(Ant, me.pos / me.n)", "failed on Ant 1 in tick 0: it spawned a new Ant whose pos or half is NaN"),
    ],
)
def test_a_worker_reports_a_failure_as_the_coordinator_would(ants, body, message):
    with pytest.raises(TickError, match=message):
        ants(body, workers=1).step()

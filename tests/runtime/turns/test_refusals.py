"""What turns and the clock refuse, and how `check` leads to them."""

import textwrap

import pytest

from tickfence import ModelError, World

HEAD = """\
import math
from tickfence import *

class Sale(Event):
    n: int

class Shop(Archetype, static=True):
    pos: Vec2
    stock: int

class Ant(Archetype):
    pos: Vec2
    price: float
    due: float = math.inf
    count_down: int = 0

def grid():
    return Grid((0, 0), (9, 9))
"""


def model(write_file, options, body, more=""):
    system = f"@system({options})\ndef act(me: Ant, ctx: Context):\n{textwrap.indent(body, '    ')}\n"
    return write_file("market.py", f"{HEAD}\n{system}\n{more}")


LOOP = "for shop in ctx.all(Shop):\n    "
NOTHING = "me.price = 1"


@pytest.mark.parametrize(
    ("options", "body", "message"),
    [
        ("order='prise'", NOTHING, "no field 'prise'.*'price'"),
        ("order='-pos'", NOTHING, "pos is not one number"),
        ("order=True", NOTHING, '"random", "id" or the name of a field'),
        ("when='dew'", NOTHING, "no field 'dew'.*float = math.inf"),
        ("when='price'", NOTHING, "declares no default.*`price: float = math.inf`"),
        ("when='due'", "me.due += 1", "never act again.*`me.due = ctx.time \\+ delay`"),
        ("when='count_down'", NOTHING, "is of type int"),
        *((f"when='due', {other}", NOTHING, "both `when` and") for other in ("order='id'", "every=2", "repeat=2")),
        ("when='due'", "me.price = ctx.events(Sale).count()", "cannot read events"),
        ("order='id'", "ctx.emit(Sale, to=me).n = ctx.events(Sale).count()", "both emits and reads Sale"),
        ("order='id'", f"{LOOP}ctx.claim(shop)", "turns"),
        ("order='id'", f"{LOOP}ctx.propose(shop)", "turns"),
        ("order='id'", f"{LOOP}shop.pos = me.pos", "static"),
        ("order='id'", f"{LOOP}shop.id = 1", "id"),
        ("", f"{LOOP}shop.stock -= 1", 'With `@system\\(order="random"\\)`.*ctx.add'),
        ("", "me.pos += Vec2(1, 0)\nme.price = ctx.neighbors(Ant, 1).count()", "Split it.*order="),
    ],
)
def test_a_refusal_names_the_cause_and_the_form_that_works(write_file, options, body, message):
    with pytest.raises(ModelError, match=message):
        World.load(model(write_file, options, body), workers=0)


def test_a_field_has_one_clock_and_run_once_has_none(write_file, new_world):
    second = "@system(when='due')\ndef again(me: Ant):\n    me.price = 2\n"
    with pytest.raises(ModelError, match=r"act.*again|again.*act"):
        World.load(model(write_file, "when='due'", NOTHING, second), workers=0)
    names = {}
    exec(compile(model(write_file, "when='due'", NOTHING).read_text(), "market.py", "exec"), names)
    with pytest.raises(ModelError, match="run_once"):
        new_world().run_once(names["act"])


def test_check_points_out_a_subtraction_from_what_was_tested(write_file, tickfence):
    more = """
def take(ctx, shop, wanted):
    amount = min(shop.stock, wanted)
    ctx.add(shop, "stock", -amount)  # caution

@system
def through_a_helper(me: Ant, ctx: Context):
    for shop in ctx.all(Shop):
        take(ctx, shop, 2)

@system
def restock(me: Ant, ctx: Context):
    for shop in ctx.all(Shop):
        if shop.stock < 3:
            ctx.add(shop, "stock", 1)
            ctx.claim(shop)

@system
def collect(me: Ant, ctx: Context):
    for shop in ctx.won(Shop):
        if shop.stock > 0:
            ctx.add(shop, "stock", -1)

@system(order="random")
def in_turns(me: Ant, ctx: Context):
    for shop in ctx.all(Shop):
        take(ctx, shop, 2)
"""
    path = model(write_file, "", f'{LOOP}if shop.stock > 0:\n        ctx.add(shop, "stock", -1)  # caution', more)
    printed = tickfence("check", path).stdout
    marked = [number for number, line in enumerate(path.read_text().splitlines(), 1) if "# caution" in line]
    cautions = [line for line in printed.splitlines() if line.startswith("    caution")]
    assert [line.split()[1] for line in cautions] == [f"market.py:{number}" for number in marked]
    assert all('order="random"' in line for line in cautions)
    assert "in_turns on Ant, in turns, by order='random'" in printed

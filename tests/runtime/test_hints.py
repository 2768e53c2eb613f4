"""Slow lines, in `advice()` and in `check`; and a system that only subclasses could have run."""

import warnings

import numpy as np
import pytest

from tickfence import Archetype, system

pytestmark = pytest.mark.filterwarnings("ignore:Nothing here calls")
MODEL = """
    import numpy as np
    from tickfence import Archetype, Context, Vec2, system

    class Cell(Archetype):
        pos: Vec2
        r: float
        seen: float

    def around(me, ctx):
        return ctx.neighbors(Cell, me.r + 9)

    def larger(me, ctx):
        return ctx.neighbors(Cell, 5).where(lambda other: other.r > me.r)

    @system
    def act(me: Cell, ctx: Context):
        me.seen = {}
"""
DISCS = "sum((other.pos - me.pos).length() < me.r + other.r for other in around(me, ctx))"


def advice_on(world, write_file, expression, sizes):
    world.submit(write_file("cells.py", MODEL.format(expression)))
    world.spawn("Cell", pos=world.rng.uniform(0, 100, (len(sizes), 2)), r=sizes)
    world.step()
    return " ".join(world.advice())


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        (DISCS, "cells.py:10 seeks discs of any size as far as the largest reaches. Give Cell a field `half`"),
        ("len(larger(me, ctx))", "cells.py:13 lists all that pass"),
        ("sum(other.r for other in ctx.sample(Cell, 1000))", "cells.py:17 draws a random order of up to 1,000"),
        ("np.median(np.array([me.r] + [other.r for other in ctx.neighbors(Cell, 5)]))", "cells.py:17 builds an array"),
    ],
)
def test_a_slow_line_is_named_with_its_faster_form(new_world, write_file, tickfence, tmp_path, expression, said):
    assert f"In system 'act', {said}" in advice_on(new_world(), write_file, expression, [9] + [1] * 199)
    assert f"slow     {said}" in tickfence("check", tmp_path / "cells.py").stdout


@pytest.mark.parametrize(
    ("expression", "sizes"),
    [
        (DISCS, np.linspace(5, 9, 200)),
        (DISCS, [9, 1, 1, 1]),
        ("len(around(me, ctx))", [9] + [1] * 199),
        ("sum(other.r for other in ctx.sample(Cell, 100))", [1] * 200),
        ("sum([other.r for other in ctx.neighbors(Cell, 5).where(lambda other: other.r > me.r)])", [1] * 200),
    ],
)
def test_no_advice_where_it_would_not_help(new_world, write_file, expression, sizes):
    assert "cells.py" not in advice_on(new_world(), write_file, expression, sizes)


def test_a_loop_over_many_and_a_dict_are_named(new_world, write_file):
    said = advice_on(new_world(), write_file, "max(other.r for other in ctx.all(Cell)) + {1: 2}[1]", [1] * 200)
    assert "cells.py:17 goes through every Cell" in said and "cells.py:17 builds an array, a dict" in said


class Creature(Archetype):
    age: int


class Orc(Creature):
    pass


class Chief(Orc):
    pass


@system
def grow(me: Creature) -> None:
    me.age += 1


def test_a_system_over_a_base_that_has_only_subclasses_gets_one_warning(new_world):
    world = new_world()
    world.submit(grow)
    world.step()
    world.spawn(Orc, 3)
    world.spawn(Chief, 1)
    with pytest.warns(UserWarning, match=r"'grow' runs over Creature.*write `me: Orc \| Chief`") as caught:
        world.step()
        world.step()
    assert len(caught) == 1


def test_none_if_the_base_has_had_entities(new_world):
    world = new_world()
    world.submit(grow)
    ids = world.spawn(Creature, 1)
    world.spawn(Orc, 1)
    with warnings.catch_warnings(action="error"):
        world.step()
        world.destroy(ids)
        world.step()

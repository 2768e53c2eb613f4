"""A closure in a system makes numba look for dead code. It must find none that has an effect."""

import numpy as np
import pytest

from tickfence import Archetype, Array, Context, Event, TickError, system


class Ant(Archetype):
    n: int = 1
    bag: Array[int] = Array.zeros(3)


class Note(Event):
    bag: Array[int] = Array.zeros(3)


def same(array):
    return array


@system
def store(me: Ant, ctx: Context) -> None:
    numbers = np.array([2 * at for at in range(3)])
    same(numbers)[1] = 5
    alias = same(numbers)
    alias += 1
    ctx.spawn(Ant).bag[1] = numbers[1]
    ctx.emit(Note).bag[2] += 7
    _ = 10 // me.n, me.bag[me.n]


def test_stores_and_failures_outlive_a_comprehension(new_world):
    world = new_world()
    world.spawn(Ant)
    world.submit(store)
    world.step()
    assert world.read(Ant)["bag"].tolist() == [[0, 0, 0], [0, 6, 0]]
    assert world.events(Note)["bag"].tolist() == [[0, 0, 7]]
    for n, cause in ((0, "division by zero"), (3, "out of range")):
        world.write(Ant, 1, n=n)
        with pytest.raises(TickError, match=cause):
            world.step()

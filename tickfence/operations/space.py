"""What `ctx` tells of space and time: `offset`, `distance`, `origin`, `tick`, `dt` and `time`."""

import functools
from collections.abc import Callable
from typing import Any

from tickfence.domains.turns import Clock
from tickfence.effects.access import Access
from tickfence.effects.bindings import SharedWord
from tickfence.effects.windows import WindowOf
from tickfence.kernel import Vec, f32, inline
from tickfence.kernel.ops import sqrt
from tickfence.model.rules import Given, Refusal
from tickfence.shm_layout.spatial.cells import wrap_offset
from tickfence.shm_layout.turns import Window
from tickfence.workers.systems.accessors import get_word
from tickfence.workers.systems.frame import accessor, bound
from tickfence.workers.systems.lanes import LaneGroup
from tickfence.workers.turns.clock import time_at
from .interface.operation import Call, Caller, FloatsOf, Scalar, Value, VectorOf, operation

_attribute = functools.partial(operation, is_attribute=True)


@inline
def _short_way_in_lanes(group: LaneGroup, period: int, per_period: int, active: Vec, difference: Vec) -> Vec:
    return short_way(period, per_period, difference)


@accessor(_short_way_in_lanes, is_pure=True, is_harmless=True)
def short_way(period: int, per_period: int, difference: Vec) -> Vec:
    return wrap_offset(f32(difference), f32(get_word(period, float)), f32(get_word(per_period, float)))


@inline
def _difference(start: Vec, end: Vec) -> Vec:
    return end - start


@inline
def _length(*parts: Vec) -> Vec:
    return sqrt(sum([part * part for part in parts]))


def _offset(access: Access, method: str, a: Given, b: Given) -> tuple[Any, Callable[..., list[Scalar]]]:
    """The kind of a vector's parts, and the function that computes those of the offset."""
    dims, kind = len(access.wrap), float if access.is_coarse else f32
    if not a.length == b.length == dims:
        raise Refusal(f"ctx.{method} takes two Vec{dims}, as the world is {dims}D, and not {a.text} and {b.text}.")

    def run(c: Caller, a: Value, b: Value) -> list[Scalar]:
        parts = [
            c.compute(_difference, kind, *ends)
            for ends in zip(c.vector_parts(a, kind), c.vector_parts(b, kind), strict=True)
        ]
        for axis in (axis for axis in range(dims) if access.wrap[axis]):
            torus = SharedWord("period", axis), SharedWord("per_period", axis)
            parts[axis] = c.call(short_way, torus, kind, parts[axis])
        return parts

    return kind, run


@operation
def offset(access: Access, a: Given, b: Given) -> Call:
    return Call(VectorOf(len(access.wrap)), _offset(access, "offset", a, b)[1])


@operation
def distance(access: Access, a: Given, b: Given) -> Call:
    kind, run = _offset(access, "distance", a, b)
    return Call(kind, lambda c, a, b: c.compute(_length, kind, *run(c, a, b)))


@_attribute
def origin(access: Access) -> Call:
    axes = range(len(access.wrap))
    return Call(FloatsOf(len(axes)), lambda c: [c.word(SharedWord("origin", axis), float) for axis in axes])


@_attribute
def tick(access: Access) -> Call:
    return Call(int, lambda c: c.word(SharedWord("tick")))


@_attribute
def dt(access: Access) -> Call:
    return Call(float, lambda c: c.word(SharedWord("dt"), float))


@inline
def _now(window: int) -> float:
    return bound(window, Window).now


@_attribute
def time(access: Access) -> Call:
    if isinstance(access.domain, Clock):
        return Call(float, lambda c: c.call(_now, (WindowOf(),), float))
    words = ("time_base", float), ("base_tick", int), ("dt", float), ("tick", int)
    return Call(float, lambda c: c.compute(time_at, float, *(c.word(SharedWord(name), kind) for name, kind in words)))

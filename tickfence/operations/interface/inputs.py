"""The kinds of input that a query's kernel can take, each with its check and its conversion from Python."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from tickfence.effects.access import Access
from tickfence.effects.bindings import Binding, TableOf
from tickfence.effects.resources import Resource
from tickfence.errors import ConfigError
from tickfence.kernel import F32x4, f32
from tickfence.kernel.calling import address, direct
from tickfence.model.rules import Given, Refusal, require_number, require_points
from tickfence.model.values import as_numbers, warn_if_rounded
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.search.site import Site, set_plane
from .operation import Caller, Scalar, Value


class Input:
    """One parameter of a kernel. With a `name` it is the caller's argument; without, the engine supplies it."""

    name = ""
    default: Any = None  # None if the argument is required
    kind: Any = int  # as the kernel declares it

    @functools.cached_property
    def scalars(self) -> tuple[Any, ...]:
        """The kinds of the numbers that carry it to the kernel."""
        return {None: (), F32x4: (f32, f32, f32), f32: (f32,), float: (float,)}.get(self.kind, (int,))

    def check(self, given: Given, method: str, schema: Schema, me: Schema) -> None:
        """Raise a `Refusal` unless a system over `me` may pass this to `ctx.method(schema, ...)`."""

    def declare(self, access: Access, schema: Schema) -> None:
        """Note what a system reads through it."""

    def supply(self, c: Caller, value: Value, me: Schema, schema: Schema) -> list[Scalar]:
        """Its `scalars` in a system. `value` is None unless the system gave one. By default it is the row of `me`."""
        return [c.row()]

    def convert(self, value: Any, schema: Schema, site: Site) -> list[Any]:
        """A Python value as its `scalars`, or a `ConfigError`."""
        return [value] * len(self.scalars)

    def from_map(self, value: Any, origin: Sequence[float]) -> Any:
        """A value that Python gives on the map, as a system would give it. A wrong one is left for `convert`."""
        return value


@dataclass
class Point(Input):
    """A position, with as many axes as the queried archetype."""

    name: str
    kind = F32x4

    def check(self, given: Given, method: str, schema: Schema, me: Schema) -> None:
        require_points(method, schema, **{self.name: given})

    def supply(self, c: Caller, value: Value, me: Schema, schema: Schema) -> list[Scalar]:
        return [*(c.position() if value is None else c.vector_parts(value, f32)), c.constant(0, f32)][:3]

    def convert(self, value: Any, schema: Schema, site: Site) -> list[Any]:
        numbers, dims = as_numbers(value, f"`{self.name}`"), schema.dims
        if numbers.shape != (dims,):
            raise ConfigError(f"`{self.name}` must be {dims} numbers, as {schema.name} is {dims}D, not {value!r}.")
        return [*numbers.tolist(), 0][:3]

    def from_map(self, value: Any, origin: Sequence[float]) -> Any:
        numbers = as_numbers(value, f"`{self.name}`")
        warn_if_rounded(value, origin)
        return numbers.astype(float) - origin if numbers.shape == (len(origin),) else value


class Direction(Point):
    def from_map(self, value: Any, origin: Sequence[float]) -> Any:
        return value


@dataclass
class Number(Input):
    """An `int`, a `float` or an `f32`. `title` names it in a system's errors, in place of its name."""

    name: str
    kind: Any = int
    title: str = ""
    default: Any = None

    def check(self, given: Given, *_: Any) -> None:
        require_number(given, self.title or f"`{self.name}`", whole=self.kind is int)

    def supply(self, c: Caller, value: Value, me: Schema, schema: Schema) -> list[Scalar]:
        return [c.constant(self.default, self.kind) if value is None else c.number(value, self.kind)]

    def convert(self, value: Any, schema: Schema, site: Site) -> list[Any]:
        wanted: Any = Integral if self.kind is int else Real
        if not isinstance(value, wanted):
            raise ConfigError(f"{self.name}={value!r} must be a {'whole ' * (self.kind is int)}number.")
        try:
            return [min(max(int(value), -(2**63)), 2**63 - 1) if self.kind is int else float(value)]
        except OverflowError:
            return [-math.inf if value < 0 else math.inf]


@dataclass
class Planes(Input):
    """Rows of a normal and an offset. They are stored in the site's `spare`, and the kernel gets their count."""

    name: str

    def check(self, given: Given, method: str, schema: Schema, me: Schema) -> None:
        if given.row_lengths is None or set(given.row_lengths) - {schema.dims + 1}:
            each = f"each {schema.dims + 1} numbers: a normal, then an offset"
            raise Refusal(f"`{self.name}` must be a tuple, list or array of planes, {each}.")

    def supply(self, c: Caller, value: Value, me: Schema, schema: Schema) -> list[Scalar]:
        return [c.planes(value, schema)]

    def convert(self, value: Any, schema: Schema, site: Site) -> list[Any]:
        rows, width = as_numbers(value, f"`{self.name}`"), schema.dims + 1
        if rows.size and rows.shape[1:] != (width,):
            remedy = f"Give rows of {width} numbers: a normal, then an offset."
            raise ConfigError(f"`{self.name}` has shape {rows.shape}. {remedy}")
        for index, (*normal, offset) in enumerate(rows.reshape(-1, width).astype(float).tolist()):
            direct(set_plane)(address(site), index, *[*normal, 0.0][:3], offset)
        return [rows.size // width]

    def from_map(self, value: Any, origin: Sequence[float]) -> Any:
        rows = as_numbers(value, f"`{self.name}`").astype(float)
        if rows.shape[1:] == (len(origin) + 1,):
            rows[:, -1] += rows[:, :-1] @ origin
        return rows


class OwnPosition(Point):
    """Where `me` is now. `instead` is the query to suggest when `me` has no position."""

    def __init__(self, instead: str) -> None:
        self.instead = instead

    def check(self, given: Given, method: str, schema: Schema, me: Schema) -> None:
        if not me.dims:
            raise Refusal(f"ctx.{method} centres on `me`, and {me.name} has no field `pos`. Use ctx.{self.instead}.")


@dataclass
class Fixed(Input):
    """A constant: an `int`, or with no `kind` one that the kernel is specialised for."""

    value: Any
    kind: Any = None

    def supply(self, c: Caller, value: Value, me: Schema, schema: Schema) -> list[Scalar]:
        return [c.constant(self.value) for _ in self.scalars]


@dataclass
class Bound(Input):
    """An `int` or a struct in shared memory. `binding` and `reads` are functions of the two archetypes' names."""

    binding: Callable[[str, str], Binding]
    kind: Any = int
    reads: Callable[[str, str], Resource] | None = None

    def declare(self, access: Access, schema: Schema) -> None:
        if self.reads:
            access.read(self.reads(access.me.name, schema.name))

    def supply(self, c: Caller, value: Value, me: Schema, schema: Schema) -> list[Scalar]:
        return [c.word(self.binding(me.name, schema.name))]


@dataclass
class Supplied(Input):
    """A struct whose address the query's own operation gives."""

    kind: Any


class _SkipMe(Input):
    def supply(self, c: Caller, value: Value, me: Schema, schema: Schema) -> list[Scalar]:
        return [c.row() if schema.name == me.name else c.constant(NONE)]


class _Draw(Input):
    def supply(self, c: Caller, value: Value, me: Schema, schema: Schema) -> list[Scalar]:
        return [c.draw()]


OWN_ROW = Input()  # the row of `me` in its own table
SKIP_ME = _SkipMe()  # the row to leave out: that of `me` if it is of the queried archetype, else NONE
SKIP_NOBODY = Fixed(NONE, int)
DRAW = _Draw()  # the next state of the random stream of `me`
OWN_TABLE = Bound(lambda me, other: TableOf(me), Table)

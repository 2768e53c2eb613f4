"""One description per query, from which the compiler, debug mode and `World` all check and call its kernel."""

import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from tickfence.effects.resources import Resource, SpatialIndex
from tickfence.kernel import F32x4, f32, inline
from tickfence.kernel.kinds import is_struct
from tickfence.kernel.ops import pack, view
from tickfence.model.rules import Given, require_points
from tickfence.shm_layout.storage.overlay import slot_of, to_rows
from tickfence.shm_layout.storage.schema import Schema
from tickfence.workers.queries.sample import sample_hits
from tickfence.workers.search.site import hits_of
from tickfence.workers.search.sphere import within, within_packed
from .inputs import SKIP_ME, Input

_STANDARD = ("shape", "counting", "table", "site", "askers")


@dataclass(frozen=True)
class Detail:
    """A value of each hit, which the inline kernel `read(key)` or `read(axis, key)` gets from the hit's key."""

    name: str
    kind: Any
    read: Any
    is_vector: bool = False
    is_arithmetic: bool = False  # `read` touches no memory, so lanes can widen it

    def axes(self, dims: int) -> list[tuple[int, ...]]:
        """What precedes the key in each call of `read`."""
        return [(axis,) for axis in range(dims)] if self.is_vector else [()]


@dataclass(frozen=True)
class Single:
    """A loop over at most one entity needs no site, and so runs in lanes. Inputs are passed as numbers.

    `find(table, *inputs)` gives the row or NONE, and `in_lanes(width, table, active, *inputs)` a vector of them.
    """

    find: Any
    in_lanes: Any = None  # without it, `find` is called for each lane
    is_sized: bool = False  # it applies only when the first input is 1, which is not passed on
    applies: Any = None  # or only when this inline kernel of the first input says so, and then only in lanes


@dataclass(frozen=True)
class Series:
    """Lanes can run a loop with no list if they can compute each result. The first input bounds the number of those.

    `open(width, table, site, askers, active, *inputs)` gives the lanes for which they can, and the others retire.
    `nth(width, table, site, active, index, *inputs)` then gives a vector of rows.
    """

    open: Any
    nth: Any


@dataclass(frozen=True, eq=False)
class Description:
    """`ctx.<name>(archetype, ...)`. The kernel leaves rows in its site's hits, and returns how many.

    The kernel's parameters named `shape`, `counting`, `table`, `site` and `askers` are filled by name, and the others
    by `inputs`, in order. If `counting`, it need not leave any rows.
    """

    name: str
    kernel: Any
    inputs: tuple[Input, ...]
    index: type[Resource] | None = SpatialIndex  # what the world must keep for the archetype
    # With "count", lanes may call it for `.count()`. "radius" also vectorises its loop, and so does "listed".
    lanes: Literal["radius", "listed", "count", None] = None
    single: Single | None = None
    series: Series | None = None  # for where its `Single` does not apply
    reach: str = ""  # the input that bounds how far from its first input, a point, it finds anything
    is_ordered: bool = False  # if not, `World` sorts the ids
    details: tuple[Detail, ...] = ()  # a result is the entity, or with details the tuple `(entity, *details)`
    record: type | None = None  # or an instance of this, with the entity as `other`
    # A listed query calls its kernel for each lane. The inline kernel `together(shape, width, table, site, askers,
    # active, *inputs)` may first fill the site's iterations for many at once, and return the bits of those that are
    # left.
    together: Any = None
    sampler: Any = sample_hits  # the kernel of `.sample(k)`, which keeps some of a site's hits
    takes_test: bool = False  # it gives the nearest, and with `where=` the nearest that pass

    def __post_init__(self) -> None:
        if self.lanes == "radius" and self.kernel is not within:
            raise ValueError(f'{self.name} cannot have lanes="radius": lanes would run `within`, not its kernel.')

    def __repr__(self) -> str:
        """Its name and its kernels', which cache keys hold beside a hash of the source."""
        return f"{self.name}:{self.kernel!r}:{self.sampler!r}"

    @functools.cached_property
    def scalars(self) -> tuple[Any, ...]:
        return tuple(kind for item in self.inputs for kind in item.scalars)

    def check(self, schema: Schema, me: Schema, given: dict[str, Given]) -> None:
        """Raise a `Refusal` unless a system over `me` may make this query."""
        if self.index is SpatialIndex or any(detail.is_vector for detail in self.details):
            require_points(self.name, schema)
        for item in self.inputs:
            if item.name in given or not item.name:
                item.check(given.get(item.name, Given()), self.name, schema, me)

    def by_input(self, scalars: Any) -> Iterator[tuple[Input, tuple[Any, ...]]]:
        rest = iter(scalars)
        return ((item, tuple(next(rest) for _ in item.scalars)) for item in self.inputs)

    def in_kernel_order(self, standard: Any, values: Any) -> list[Any]:
        names = list(inspect.signature(self.kernel.function).parameters)
        found = dict(zip([name for name in names if name not in _STANDARD], values, strict=True))
        return [found[name] if name in found else standard[_STANDARD.index(name)] for name in names]


@inline
def _value(item: Any, scalars: Any) -> Any:
    if item.kind is None:
        return item.value
    if item.kind is F32x4:
        return pack(scalars, f32)
    return view(scalars[0], item.kind)[0] if is_struct(item.kind) else scalars[0]


@inline
def call_kernel(query: Description, standard: Any, scalars: Any) -> int:
    """Call a query's kernel. `standard` is the shape, `counting`, the table, the site and the askers.

    If the table is an overlay, the kernel works in its slots, and the caller in rows.
    """
    table, values = standard[2], [_value(item, own) for item, own in query.by_input(scalars)]
    if query.index is not SpatialIndex:
        return query.kernel(*query.in_kernel_order(standard, values))
    if query.kernel is within and table.overlay.is_packed:
        return within_packed(standard[0], table, standard[3], *values)
    slots = [slot_of(table, values[at]) if item is SKIP_ME else values[at] for at, item in enumerate(query.inputs)]
    count = query.kernel(*query.in_kernel_order(standard, slots))
    if not standard[1] and table.overlay.has_displaced:
        to_rows(table, hits_of(standard[3]), count)
    return count

"""The loop over `ctx.links` and `ctx.links_to` in compiled code.

A link that a query found carries the rows of its ends, so a field of the far one is a single indexed load. LLVM drops
the read of the link's own row where nothing uses it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin, lower_cast
from numba.core.typeconv import Conversion

from tickfence.effects.bindings import TableOf
from tickfence.effects.resources import Births, Deaths
from tickfence.kernel import inline
from tickfence.kernel.kinds import I1, I64
from tickfence.kernel.ops import view
from tickfence.operations.interface.query_calls import QueryCall, Writes, can_happen, hit_key, hit_row, site_address
from tickfence.operations.links import SOME_LINKS, FindsLinks, is_lonely
from tickfence.shm_layout.storage.links import ENDS, Adjacency, LinkSchema
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.queries.links import begin_walk, copy_list, next_entry
from tickfence.workers.random.draws import index_below
from tickfence.workers.search.site import Site
from tickfence.workers.systems.accessors import leave_lanes
from tickfence.workers.systems.frame import bound
from ..base import Emitter, ModelType, plain
from ..build import Arg, Build, Emit
from ..entities import Entity, Me, Other
from .base import Query

_ROWS = (types.int64,) * 3


class Found(Other):
    """A link that a query found: its own row, that of the entity asked about, and that of the far end."""

    members = _ROWS

    def __init__(self, schema: LinkSchema, side: int) -> None:
        self.near, self.far = schema.ends[side], schema.ends[1 - side]
        self.near_end, self.is_oriented = ENDS[side if schema.directed else 0], not schema.directed
        super().__init__(schema, f" (from its {ENDS[side]})" if side else " (found)")

    def attribute(self, name: str) -> Emitter:
        if name not in ENDS:
            return super().attribute(name)
        kind, member = (Other(self.near), 1) if name == self.near_end else (Other(self.far), 2)
        return kind, lambda g, own: g.make(kind, g.parts(own)[member].value)

    def unify(self, context: Any, other: Any) -> Any:
        """The type of a variable that holds links found in two ways. Only an undirected one must carry its ends."""
        if not isinstance(other, Me | Other) or other.schema.name != self.schema.name:
            return None
        return Other(self.schema) if not self.is_oriented else self if self.can_convert_from(context, other) else None

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == Other(self.schema) and not self.is_oriented else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        is_as_stored = other in (Me(self.schema), Other(self.schema)) and self.near.name == self.schema.ends[0].name
        return Conversion.safe if self.is_oriented and is_as_stored else None


def is_oriented(kind: Any) -> bool:
    return isinstance(plain(kind), Found) and plain(kind).is_oriented


@lower_cast(Me, Found)
@lower_cast(Other, Found)
def _with_ends(context: Any, builder: Any, source: Entity, to: Found, value: Any) -> Any:
    g, link = Emit(context, builder), Arg(source, value)
    ends = [g.parts(Arg(kind, read(g, link)))[0].value for kind, read in map(source.attribute, ENDS)]
    return g.make(to, source.row(g, link), *ends)


@lower_cast(Found, Other)
def _without_ends(context: Any, builder: Any, source: Found, to: Other, value: Any) -> Any:
    g = Emit(context, builder)
    return g.make(to, source.row(g, Arg(source, value)))


class LinkQuery(Query):
    """The value of `ctx.links`: the `Adjacency` and the entity's row, and for a sample its size and a draw."""

    def __init__(self, finds: FindsLinks, members: tuple[Any, ...], label: str) -> None:
        self.links, self.found, self.is_sample = finds, Found(finds.schema, finds.side), len(members) > 2
        super().__init__(finds, members, label)

    @property
    def key(self) -> Any:
        return super().key, self.found

    @property
    def iterator_type(self) -> Any:
        return LinkLoop(self)

    def new_site(self, g: Emit, counting: bool) -> QueryCall:
        g.build.link_queries.append(self.links.schema.name)
        return super().new_site(g, counting)

    def count(self, g: Any, call: QueryCall, members: list[Arg]) -> Any:
        row, in_turns = members[1].value, g.build.access.in_turns
        if not self.is_sample:
            return self.links.count_living(g, row) if in_turns else self.links.count(g, row)
        if in_turns:
            self.links.drop_dead(g, row)
        return self.run(g, call, members)

    def sampled(self) -> Emitter:
        some = dataclasses.replace(self.links, description=SOME_LINKS)
        kind = LinkQuery(some, (types.int64,) * 4, self.name if self.is_sample else f"sample of {self}")

        def emit(g: Emit, query: Arg, size: Any) -> Any:
            lists, row, *earlier = (part.value for part in g.parts(query))
            if earlier:  # it is in a random order already
                size = g.builder.select(g.builder.icmp_signed("<", size, earlier[0]), size, earlier[0])
            return g.make(kind, lists, row, size, earlier[1] if earlier else g.draw())

        return kind, emit


class LinkLoop(ModelType, types.IteratorType):
    """The entity's row, the start of its list, the site's address, the count, the iteration, and `is_listed`.

    A sample's places are listed in its site. A sample of one is a list of its own, which starts at the drawn place.
    In turns, a loop over a whole list has only the first three, and its site's `Walk` holds the rest.
    """

    members = (*(types.int64,) * 4, types.EphemeralPointer(types.int64), types.boolean)

    def __init__(self, query: LinkQuery) -> None:
        self.query = query
        super().__init__(f"loop over {query}", query)

    @property
    def yield_type(self) -> Found:
        return self.query.found


def _is_copied(g: Emit, query: LinkQuery) -> Any:
    """Whether a sample in turns must be copied from its list, which is a constant in the end."""
    link = query.links.schema
    changes = Births(link.name), *(Deaths(schema.name) for schema in link.with_ends)
    return g.call(can_happen, (Writes(g.build.access, changes),), bool)


@dataclasses.dataclass(frozen=True)
class _Nesting:
    """Whether one query of a kind of link may run in the loop of another. That is known once all is lowered."""

    build: Build = dataclasses.field(compare=False)
    link: str

    @property
    def can_happen(self) -> bool:
        return self.build.link_queries.count(self.link) > 1


@inline
def _walking(kernel: Any, nesting: _Nesting, lists: int, links: int, site: int, row: int) -> Any:
    return kernel(nesting.can_happen, view(site, Site)[0], bound(lists, Adjacency), bound(links, Table), row)


def _walk(g: Emit, kernel: Any, query: LinkQuery, returns: Any, site: Any, row: Any) -> Any:
    name = query.links.schema.name
    return g.call(_walking, (kernel, _Nesting(g.build, name), query.links.lists, TableOf(name)), returns, site, row)


@inline
def _copy_list(site: int, lists: int, start: int, count: int, is_listed: int) -> None:
    copy_list(view(site, Site)[0], view(lists, Adjacency)[0], start, count, is_listed)


def _open_sample(g: Any, query: LinkQuery, call: QueryCall, members: list[Arg], is_listed: Any) -> list[Any]:
    """Its count and its start. Where the size is a constant, LLVM drops the branch that is not taken."""
    b, (_, row, _, draw) = g.builder, (member.value for member in members)
    count, start = (cgutils.alloca_once_value(b, value) for value in (I64(0), query.links.start(g, row)))
    with b.if_else(is_listed) as (many, one):
        with many:
            b.store(query.run(g, call, members), count)
        with one:
            degree = query.links.count(g, row, call)
            b.store(b.zext(b.icmp_signed(">", degree, I64(0)), I64), count)
            b.store(b.add(b.load(start), g.compute(index_below, int, draw, degree)), start)
    return [b.load(count), b.load(start)]


@lower_builtin("getiter", LinkQuery)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    g, query = Emit(context, builder), sig.args[0]
    call, members = query.new_site(g, counting=False), g.parts(Arg(query, values[0]))
    row, is_listed, site = members[1].value, I1(0), g.call(site_address, (call.site,), int)
    if g.build.access.in_turns and not query.is_sample:
        _walk(g, begin_walk, query, None, site, row)
        return g.make(sig.return_type, row, I64(0), site)
    if g.build.access.in_turns:
        query.links.drop_dead(g, row)
    if query.is_sample:
        is_listed = builder.icmp_signed("!=", members[2].value, I64(1))
        count, start = _open_sample(g, query, call, members, is_listed)
    else:
        count = query.links.count(g, row, call)
        with builder.if_then(g.call(is_lonely, (), bool, count), likely=False):
            g.call(leave_lanes, (f"its list of {query} is the only long one",), None)
        start = query.links.start(g, row)
    if g.build.access.in_turns:
        with builder.if_then(_is_copied(g, query)):
            g.call(_copy_list, (), None, site, members[0].value, start, count, builder.zext(is_listed, I64))
    return g.make(sig.return_type, row, start, site, count, cgutils.alloca_once_value(builder, I64(0)), is_listed)


@lower_builtin("iternext", LinkLoop)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    g, query = Emit(context, builder), sig.args[0].query
    row, start, site, count, cursor, is_listed = (part.value for part in g.parts(Arg(sig.args[0], values[0])))

    def step(iteration: Any, entry: Callable[[Any], tuple[Any, Any]]) -> None:
        result.set_valid(has_link := builder.icmp_signed("<", iteration, count))
        with builder.if_then(has_link, likely=True):
            link, far = entry(iteration)
            result.yield_(g.make(query.found, link, row, far))
            builder.store(builder.add(iteration, I64(1)), cursor)

    def in_place(at: Any) -> tuple[Any, Any]:
        place = builder.select(is_listed, g.call(hit_row, (), int, site, at), at) if query.is_sample else at
        return query.links.entry(g, start, place)

    def copied(at: Any) -> tuple[Any, Any]:
        return g.call(hit_row, (), int, site, at), query.links.row_at(g, g.call(hit_key, (), int, site, at))

    if not g.build.access.in_turns:
        return step(builder.load(cursor), in_place)
    if not query.is_sample:
        entry = _walk(g, next_entry, query, int, site, row)
        result.set_valid(has_link := builder.icmp_signed("!=", entry, I64(NONE)))
        with builder.if_then(has_link, likely=True):
            link, far = query.links.entry(g, start, entry)
            result.yield_(g.make(query.found, link, row, far))
        return None
    with builder.if_else(_is_copied(g, query)) as (changing, fixed):
        with changing:
            step(query.next_living(g, site, builder.load(cursor), count), copied)
        with fixed:
            step(builder.load(cursor), in_place)

"""Queries in compiled code. A query is a plain value, and looping over it or counting it asks the question."""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin

from tickfence.errors import suggest
from tickfence.kernel.kinds import I64
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.schema import Schema
from .. import accessors
from ..accessors import QueryCall
from .base import ModelType, Operation, as_number, method, require_number
from .build import Arg, Emit, refusal
from .entities import Other


class Results(ModelType, types.IteratorType):
    """A loop's place in a site's hits."""

    members = (types.int64, types.int64, types.EphemeralPointer(types.int64))

    def __init__(self, query: "Query") -> None:
        self.query = query
        super().__init__(f"loop over {query}", query)

    @property
    def yield_type(self) -> Any:
        return self.query.item


def other_at(g: Emit, kind: Any, site: Any, index: Any) -> Any:
    return g.make(kind, g.call(accessors.hit_row, (), int, site, index))


class Query(ModelType, types.IterableType):
    """`ask(g, question, *members)` emits the question and returns the count; `fetch` emits one result."""

    def __init__(
        self,
        method_name: str,
        schema: Schema,
        ask: Callable[..., Any],
        members: tuple[Any, ...],
        item: Any = None,
        fetch: Callable[..., Any] = other_at,
    ) -> None:
        self.method_name, self.schema, self.ask, self.members = method_name, schema, ask, members
        self.item, self.fetch = item or Other(schema), fetch
        super().__init__(f"{method_name}({schema.name})", repr(schema.identity), ask, members)

    @property
    def iterator_type(self) -> Results:
        return Results(self)

    def attribute(self, name: str) -> Operation:
        methods: dict[str, Any] = {"count": _count, "sample": _sample}
        if name not in methods:
            raise refusal(f"A query has no '{name}': loop over it to reach its entities. {suggest(name, methods)}")
        return method(self, name, methods[name])

    def open(self, g: Emit, own: Arg, counting: bool) -> tuple[QueryCall, Any]:
        shape = Shape(g.build.target.wrap if self.schema.dims else (), self.schema.boxes)
        question = QueryCall(shape, g.build.table(self.schema), len(g.build.sites), counting)
        g.build.sites.append((g.build.place, f"{self}.count()" if counting else str(self)))
        return question, self.ask(g, question, *g.parts(own))


def _count(own: Query) -> Operation:
    return types.int64, lambda g, query: own.open(g, query, counting=True)[1]


def _ask_sample(g: Emit, question: QueryCall, query: Arg, k: Arg, state: Arg) -> Any:
    listing = QueryCall(question.shape, question.table, question.site, counting=False)
    count = query.type.ask(g, listing, *g.parts(query))
    return g.call(accessors.keep_sample, (listing,), int, count, k.value, state.value)


def _sample(own: Query, k: Any) -> Operation:
    require_number(k, "The size of a sample", whole=True)
    members = (own, types.int64, types.int64)
    kind = Query(f"sample of {own.method_name}", own.schema, _ask_sample, members, own.item, own.fetch)
    return kind, lambda g, query, k: g.make(kind, query.value, as_number(g, k, types.int64), g.draw())


@lower_builtin("getiter", Query)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    g, query = Emit(context, builder), sig.args[0]
    question, count = query.open(g, Arg(query, values[0]), counting=False)
    site = g.call(accessors.site_address, (question.site,), int)
    return g.make(sig.return_type, site, count, cgutils.alloca_once_value(builder, I64(0)))


@lower_builtin("iternext", Results)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    """A site's buffers are longer than its hits, so the one after the last may be fetched too."""
    g, query = Emit(context, builder), sig.args[0].query
    site, count, cursor = (part.value for part in g.parts(Arg(sig.args[0], values[0])))
    index = builder.load(cursor)
    result.set_valid(g.call(accessors.has_hit, (), bool, site, index, count))
    result.yield_(query.fetch(g, query.item, site, index))
    builder.store(builder.add(index, I64(1)), cursor)

"""`query.where(test)` in compiled code. `frontend/filters.py` makes a loop of it, which calls the functions here."""

import functools
from typing import Any

from numba.core import types
from numba.core.imputils import RefType, iternext_impl, lower_builtin

from tickfence.effects.bindings import TableOf
from tickfence.kernel import inline
from tickfence.kernel.kinds import I64
from tickfence.kernel.ops import view
from tickfence.operations.interface.asking import SAMPLE_SIZE, Finds
from tickfence.operations.interface.description import Description
from tickfence.operations.interface.inputs import Fixed, Supplied
from tickfence.operations.interface.query_calls import QueryCall, hit_key, site_address
from tickfence.operations.queries import QUERIES
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.queries import sifting
from tickfence.workers.search.site import Site
from tickfence.workers.systems.frame import bound
from .base import Emitter, Function, ModelType, as_number
from .build import Arg, Emit, refusal
from .entities import Other
from .links import Found
from .queries import Query, Results, given

_USED_LATE = (
    "this `.where` has run again since it gave these results. Use them before that, or keep them with `list(...)`."
)


@functools.cache
def _description_of(query: Description, are_rows: bool) -> Description:
    inputs, kept = (Fixed(are_rows), Supplied(Site)), {"details": query.details, "record": query.record}
    return Description("where", sifting.sifted, inputs, None, sampler=query.sampler, **kept)  # type: ignore[arg-type]


@inline
def _in_site(kernel: Any, site: int, *numbers: int) -> Any:
    return kernel(view(site, Site)[0], *numbers)


@inline
def _is_reused(sieve: Site, stamp: int) -> bool:
    return sieve.stamp != stamp


class Sifted(Query):
    """What a sieve holds: the address of its site, and its stamp. The key of a link holds the rows of its ends."""

    def __init__(self, of: Query) -> None:
        self.item = of.iterator_type.yield_type
        description = _description_of(of.description, not isinstance(of.schema, EventSchema))
        super().__init__(Finds(description, of.schema, of.finds.table), (types.int64,) * 2, f"{of}.where")

    @property
    def key(self) -> Any:
        return super().key, self.item

    @property
    def link_type(self) -> Any:
        return self.item if isinstance(self.item, Found) else None

    def run(self, g: Emit, call: QueryCall, members: list[Arg]) -> Any:
        g.fail_if(g.call(_in_site, (_is_reused,), bool, *(member.value for member in members)), _USED_LATE)
        return super().run(g, call, members[:1])


class _Candidates(ModelType, types.IteratorType):
    """Those that a sample of `ctx.all(A).where(...)` tests: the sieve's site, the sample's size, and a draw."""

    members = (types.int64,) * 3

    def __init__(self, of: Query) -> None:
        self.schema = of.schema
        super().__init__(f"candidates of {of}", of)

    @property
    def yield_type(self) -> Any:
        return Other(self.schema)


@inline
def _next_candidate(table: int, sieve: int, k: int, state: int) -> int:
    return sifting.next_candidate(bound(table, Table), view(sieve, Site)[0], k, state)


@lower_builtin("getiter", _Candidates)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return values[0]


@lower_builtin("iternext", _Candidates)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    g, own = Emit(context, builder), sig.args[0]
    row = g.call(_next_candidate, (TableOf(own.schema.name),), int, *(p.value for p in g.parts(Arg(own, values[0]))))
    result.set_valid(builder.icmp_signed("!=", row, I64(NONE)))
    result.yield_(g.make(own.yield_type, row))


def _open(query: Any) -> Emitter:
    if not isinstance(query, Query):
        raise refusal(f"`.where` filters a query, and this is a {query}. Use an `if` in a loop or a comprehension.")
    kind = Sifted(query)

    def emit(g: Emit, _: Arg) -> Any:
        site = g.call(site_address, (kind.new_site(g, counting=False).site,), int)
        return g.make(kind, site, g.call(_in_site, (sifting.open_sieve,), int, site))

    return kind, emit


def _candidates(sieve: Sifted, query: Query, k: Any) -> Emitter:
    """What to test if only a sample of `k` is wanted."""
    SAMPLE_SIZE.check(given(k))
    if query.description is not QUERIES["all"]:
        return query, lambda g, sieve, query, k: query.value
    kind = _Candidates(query)
    return kind, lambda g, sieve, _, k: g.make(kind, g.parts(sieve)[0].value, as_number(g, k, types.int64), g.draw())


def _keep(sieve: Sifted, loop: Any, item: Any) -> Emitter:
    def emit(g: Emit, sieve: Arg, loop: Arg, item: Arg) -> None:
        b, key = g.builder, I64(0)
        row, *rest = (
            part.value for part in g.parts(g.parts(item)[0] if isinstance(item.type, types.BaseTuple) else item)
        )
        if isinstance(item.type, Found):
            key = b.or_(b.shl(rest[0], I64(32)), rest[1])
        elif isinstance(loop.type, Results) and loop.type.hit.details:
            site, _, cursor, *_ = (part.value for part in g.parts(loop))
            key = g.call(hit_key, (), int, site, b.sub(b.load(cursor), I64(1)))
        g.call(_in_site, (sifting.keep,), None, g.parts(sieve)[0].value, row, key)

    return types.none, emit


OPEN, CANDIDATES, KEEP = (Function("where", plan) for plan in (_open, _candidates, _keep))

"""The loop over `ctx.route` in compiled code. It follows the steps as it goes, so an early `break` is quick."""

from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin

from tickfence.kernel import inline
from tickfence.kernel.kinds import I64
from tickfence.kernel.ops import view
from tickfence.operations.interface.query_calls import QueryCall
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.maps import graphs, routes
from tickfence.workers.maps.graphs import Router, is_links
from tickfence.workers.queries.by_id import is_live
from tickfence.workers.systems.frame import bound, local, site_at
from ..base import ModelType
from ..build import Arg, Emit
from ..entities import Other
from .base import Query
from .links import Found


class Route(Query):
    @property
    def iterator_type(self) -> Any:
        return RouteLoop(self)

    @property
    def link_type(self) -> Any:
        return Found(self.schema, 0) if self.schema.ends else None  # type: ignore[arg-type]


class RouteLoop(ModelType, types.IteratorType):
    """The state of the loop: the `Router`, the address of the steps, and the node that it has come to."""

    members = (types.int64, types.int64, types.EphemeralPointer(types.int64))

    def __init__(self, query: Route) -> None:
        self.query = query
        super().__init__(f"loop over {query}", query)

    @property
    def yield_type(self) -> Any:
        return self.query.link_type or Other(self.query.schema)


@inline
def _open(call: QueryCall, router: int, start: int, goal: int, diagonal: int) -> int:
    """A search uses up the iterations that may pass before the system next asks whether to stop."""
    table, site = bound(call.table, Table), site_at(call.site)
    steps = routes.steps_towards(call.shape, table, site, view(router, Router)[0], start, goal, diagonal)
    local("fuel")[0] -= site.planner.spent
    return steps


@inline
def _first_node(call: QueryCall, router: int, steps: int, start: int) -> int:
    return routes.node_at(call.shape, view(router, Router)[0], start) if steps else 0


@inline
def _past_the_dead(call: QueryCall, steps: int, node: int) -> int:
    """In turns, the loop's own body may have destroyed the links ahead."""
    table, living = bound(call.table, Table), node
    step = routes.step_from(call.shape, steps, living)
    while table.dying and step and not is_live(table, graphs.link_of(step)):
        living = graphs.node_after(call.shape, table, living, step)
        step = routes.step_from(call.shape, steps, living)
    return living


@inline
def _step_from(call: QueryCall, steps: int, node: int) -> int:
    return routes.step_from(call.shape, steps, node)


@inline
def _node_after(call: QueryCall, node: int, step: int) -> int:
    return graphs.node_after(call.shape, bound(call.table, Table), node, step)


@inline
def _row_of_node(router: int, node: int) -> int:
    return graphs.row_of_node(view(router, Router)[0], node)


@lower_builtin("getiter", Route)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    g, query = Emit(context, builder), sig.args[0]
    call, inputs = query.new_site(g, counting=False), [part.value for part in g.parts(Arg(query, values[0]))]
    steps = g.call(_open, (call,), int, *inputs)
    node = g.call(_first_node, (call,), int, inputs[0], steps, inputs[1])
    return g.make(sig.return_type, inputs[0], steps, cgutils.alloca_once_value(builder, node))


@lower_builtin("iternext", RouteLoop)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    g, loop = Emit(context, builder), sig.args[0]
    (router, steps, cursor), call = (p.value for p in g.parts(Arg(loop, values[0]))), loop.query.call_at(g, NONE, False)
    node = builder.load(cursor)
    if is_links(call.shape) and g.build.access.in_turns:
        node = g.call(_past_the_dead, (call,), int, steps, node)
    step = g.call(_step_from, (call,), int, steps, node)
    result.set_valid(has_step := builder.icmp_signed("!=", step, I64(0)))
    with builder.if_then(has_step, likely=True):
        builder.store(following := g.call(_node_after, (call,), int, node, step), cursor)
        members = [following]
        if is_links(call.shape):
            ends = (g.call(_row_of_node, (), int, router, each) for each in (node, following))
            members = [g.compute(graphs.link_of, int, step), *ends]
        result.yield_(g.make(loop.yield_type, *members))

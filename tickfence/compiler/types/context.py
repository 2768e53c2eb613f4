"""`ctx` in compiled code. Each of its names is an operation, which this types and has emit its code."""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import types

from tickfence.errors import suggest
from tickfence.kernel import f32
from tickfence.kernel.kinds import I64
from tickfence.model.rasters import is_raster
from tickfence.operations.catalog import OPERATIONS
from tickfence.operations.cells import FindsAdjacent
from tickfence.operations.interface.asking import Finds
from tickfence.operations.interface.inputs import OwnPosition, Planes
from tickfence.operations.interface.operation import GIVEN_NONE, EntityOf, FloatsOf, Operation, RecordOf, VectorOf
from tickfence.operations.links import FindsLinks
from tickfence.operations.maps.routes import FindsRoute
from tickfence.operations.queries import FindsEveryone
from tickfence.shm_layout.storage.schema import FieldType, Schema
from tickfence.workers.random.distributions import choose, weighted_index
from . import lattice
from .base import NUMBA_TYPES, Emitter, ModelType, as_number, method, plain
from .build import Arg, Emit, current, refusal
from .entities import Born, Me, Other, declare
from .queries.base import Query, given
from .queries.cells import Adjacent
from .queries.everyone import Everyone
from .queries.links import LinkQuery
from .queries.routes import Route
from .records import record_type
from .values import scalars_for
from .vectors import VecType, components, singles

_LONGEST_UNROLLED = 32  # weights of `ctx.choice`
_QUERY_TYPES: dict[type, Any] = {
    Finds: Query,
    FindsAdjacent: Adjacent,
    FindsLinks: LinkQuery,
    FindsRoute: Route,
    FindsEveryone: Everyone,
}


class _Caller(Emit):
    """What `operation.Caller` describes, as LLVM IR. A value is an `Arg`."""

    def position(self) -> list[Any]:
        if is_raster(me := self.build.me):
            return lattice.centre(self, me, self.row())
        return Me(me).read(self, Arg(Me(me), None), "pos")

    def number(self, value: Arg, kind: Any) -> Any:
        return as_number(self, value, NUMBA_TYPES[kind])

    def vector_parts(self, vector: Arg, kind: Any) -> list[Any]:
        return singles(self, vector) if kind is f32 else components(self, vector)

    def row_of(self, entity: Arg) -> Any:
        return entity.type.row(self, entity)

    def id_of(self, entity: Arg) -> Any:
        return entity.type.read(self, entity, "id")[0]

    def field(self, entity: Arg, name: str) -> Arg:
        kind, read = entity.type.attribute(name)
        return Arg(kind, read(self, entity))

    def field_scalars(self, value: Arg, kind: FieldType, what: str, must_fit: bool = False) -> list[Any]:
        return scalars_for(self, value, kind, what, checked=must_fit)

    def element_columns(self, entity: Arg, field: str, index: Arg) -> list[Any]:
        array = entity.type.array(field)
        return array.numbers_at(self, Arg(array, array.view(self)), index)

    def planes(self, planes: Arg, schema: Schema) -> Any:
        return self.cast(planes, plain(planes.type))

    def weighted_index(self, weights: Arg, fraction: Any) -> Any:
        if isinstance(weights.type, types.BaseTuple):
            parts = [self.number(part, float) for part in self.parts(weights)]
            if len(parts) <= _LONGEST_UNROLLED:
                return self.compute(choose, int, fraction, *parts)
            kind = types.UniTuple(types.float64, len(parts))  # one that mixes types cannot be looped over
            weights = Arg(kind, self.context.make_tuple(self.builder, kind, parts))
        helper = self.build.helper_type(weighted_index)
        return helper.invoke(self, Arg(helper, None), [weights, Arg(types.float64, fraction)], {}).value

    def unless_none(self, value: Arg | None, use: Callable[[Arg], Any]) -> Any:
        if value is None or not isinstance(value.type, types.Optional):
            return I64(0) if value is None else use(value)
        b, before = self.builder, self.builder.block
        optional = self.context.make_helper(b, value.type, value.value)
        with b.if_then(optional.valid):
            found, after = use(Arg(value.type.type, optional.data)), b.block
        either = b.phi(I64)
        either.add_incoming(I64(0), before)
        either.add_incoming(found, after)
        return either


def _result(returns: Any, arguments: dict[str, Any]) -> Emitter:
    """The type of what an operation gives, and the function that makes a value of it from what its `run` returns."""
    kind: Any
    match returns:
        case VectorOf(dims):
            kind = VecType(dims)
        case FloatsOf(count):
            kind = types.UniTuple(types.float64, count)
        case EntityOf(schema, is_newborn):
            return (kind := (Born if is_newborn else Other)(schema)), lambda g, row: g.make(kind, row)
        case RecordOf(schema):
            return (kind := record_type(returns)), lambda g, begun: kind.with_defaults(g, schema, *begun)
        case Finds(description, schema):
            held = [(item, scalar) for item in description.inputs for scalar in item.scalars]
            members = [arguments[item.name] if isinstance(item, Planes) else NUMBA_TYPES[own] for item, own in held]
            kind = _QUERY_TYPES[type(returns)](returns, tuple(members), f"{arguments['name']}({schema.name})")
        case _:
            return NUMBA_TYPES.get(returns, types.none), lambda g, scalar: scalar
    return kind, lambda g, scalars: g.make(kind, *scalars)


def _looks_around(returns: Any, me: Schema) -> bool:
    """Whether an operation gives those of the archetype of `me` that are around it."""
    is_own = isinstance(returns, Finds) and returns.schema.name == me.name
    return is_own and any(isinstance(item, OwnPosition) for item in returns.description.inputs)


@functools.cache
def _plan_of(operation: Operation) -> Callable[..., Emitter]:
    """The operation as the plan of a `Function`. Its effects count only once its code is emitted."""

    def plan(_: Any, *kinds: Any) -> Emitter:
        effects, names = current.get().access.blank(), list(operation.signature.parameters)[1:]
        call = operation.call(effects, [GIVEN_NONE if kind == types.none else kind and given(kind) for kind in kinds])
        kinds = tuple(None if kind == types.none else kind and plain(kind) for kind in kinds)
        for schema in effects.schemas.values():
            declare(schema)
        returns, make = _result(call.returns, {"name": operation.name, **dict(zip(names, kinds, strict=True))})

        def emit(g: Emit, _: Arg, *args: Arg) -> Any:
            g.build.access.include(effects)
            if _looks_around(call.returns, g.build.me):
                g.build.trail.append(g.build.access.place)
            values = [kind and arg for kind, arg in zip(kinds, args, strict=True)]
            return make(g, call.run(_Caller(g.context, g.builder), *values))

        return returns, emit

    vars(plan).update(__signature__=operation.signature, takes_literals=True)
    vars(plan).update({"takes_none": True} if operation.takes_none else {})
    return plan


class ContextType(ModelType):
    def __init__(self) -> None:
        super().__init__("Context")

    def attribute(self, name: str) -> Emitter:
        if name not in OPERATIONS:
            raise refusal(f"ctx has no '{name}'. {suggest(name, OPERATIONS)}")
        plan = _plan_of(OPERATIONS[name])
        return plan(self) if OPERATIONS[name].is_attribute else method(self, f"ctx.{name}", plan)

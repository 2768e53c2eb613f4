"""The methods of `ctx` that make queries."""

import functools
import math
import operator
from typing import Any

from numba.core import cgutils, types

from tickfence.kernel import f32
from tickfence.kernel.kinds import F32, F64, I64
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE
from tickfence.workers.queries.claimed import PRIZE, WINNER
from .. import accessors
from ..accessors import QueryCall
from .base import Operation, as_number, require_number
from .build import Arg, Emit, current, refusal
from .entities import ArchetypeType, Other, declare
from .queries import Query, other_at
from .vectors import components, dims_of

_POINT = (types.float32,) * 3


def schema_of(kind: Any, method: str) -> Schema:
    if not isinstance(kind, ArchetypeType):
        raise refusal(f"The first argument of ctx.{method} is an archetype, such as Boid, and not a {kind}.")
    return declare(kind.schema)


def spatial(kind: Any, method: str, **points: Any) -> Schema:
    schema = schema_of(kind, method)
    if not schema.dims:
        raise refusal(f"ctx.{method} needs positions, and {schema.name} has no field `pos`. Add one, or use ctx.get.")
    for name, point in points.items():
        if dims_of(point) != schema.dims:
            raise refusal(
                f"`{name}` of ctx.{method} must be a Vec{schema.dims}, as {schema.name}.pos is, not a {point}."
            )
    return schema


def _padded(parts: list[Any]) -> list[Any]:
    return parts + [parts[0].type(0)] * (3 - len(parts))


def _point(g: Emit, arg: Arg) -> list[Any]:
    return _padded(components(g, arg))


def _require_own_position(method: str, instead: str) -> None:
    if not (me := current.get().me).dims:
        raise refusal(f"ctx.{method} centres on `me`, and {me.name} has no field `pos`. Use ctx.{instead}.")


def _own_position(g: Emit) -> list[Any]:
    """Where the last fence left `me`."""
    me = g.build.me
    bindings = [g.build.bind("fence", me.name, column) for column in me.columns_of("pos")]
    return _padded([g.call(accessors.get_own, (binding, f32), f32) for binding in bindings])


def _own_row(g: Emit, schema: Schema) -> Any:
    return g.row() if schema.name == g.build.me.name else I64(NONE)


def _limit(g: Emit, arg: Arg | None) -> Any:
    return F32(math.inf) if arg is None else as_number(g, arg, types.float32)


@functools.cache
def _asking(kernel: Any, *constants: Any) -> Any:
    return lambda g, question, *members: g.call(kernel, (question, *constants), int, *(m.value for m in members))


def _by_position(kind: Query, members: Any) -> Operation:
    def emit(g: Emit, ctx: Arg, archetype: Arg, *args: Arg) -> Any:
        g.build.access.queried.setdefault(kind.schema.name, g.build.place)
        return g.make(kind, *members(g, *args))

    return kind, emit


def neighbors(ctx: Any, archetype: Any, radius: Any) -> Operation:
    schema = spatial(archetype, "neighbors")
    _require_own_position("neighbors", "within")
    require_number(radius, "A radius")
    kind = Query("neighbors", schema, _asking(accessors.ask_within), (*_POINT, types.float32, types.int64))
    return _by_position(kind, lambda g, radius: [*_own_position(g), _limit(g, radius), _own_row(g, schema)])


def within(ctx: Any, archetype: Any, center: Any, radius: Any) -> Operation:
    schema = spatial(archetype, "within", center=center)
    require_number(radius, "A radius")
    kind = Query("within", schema, _asking(accessors.ask_within), (*_POINT, types.float32, types.int64))
    return _by_position(kind, lambda g, center, radius: [*_point(g, center), _limit(g, radius), I64(NONE)])


def _box(method: str, archetype: Any, lo: Any, hi: Any) -> Operation:
    ask = _asking(accessors.ask_in_box, method == "centers_in_box")
    kind = Query(method, spatial(archetype, method, lo=lo, hi=hi), ask, _POINT * 2)
    return _by_position(kind, lambda g, lo, hi: [*_point(g, lo), *_point(g, hi)])


def in_box(ctx: Any, archetype: Any, lo: Any, hi: Any) -> Operation:
    return _box("in_box", archetype, lo, hi)


def centers_in_box(ctx: Any, archetype: Any, lo: Any, hi: Any) -> Operation:
    return _box("centers_in_box", archetype, lo, hi)


def _nearest(method: str, schema: Schema, k: Any, max_distance: Any) -> Query:
    require_number(k, "`k`", whole=True)
    require_number(max_distance, "`max_distance`")
    return Query(method, schema, _asking(accessors.ask_nearest), (*_POINT, types.int64, types.float32, types.int64))


def nearest(ctx: Any, archetype: Any, center: Any, k: Any, max_distance: Any = None) -> Operation:
    kind = _nearest("nearest", spatial(archetype, "nearest", center=center), k, max_distance)
    return _by_position(
        kind,
        lambda g, center, k, limit: [*_point(g, center), as_number(g, k, types.int64), _limit(g, limit), I64(NONE)],
    )


def nearest_neighbors(ctx: Any, archetype: Any, k: Any, max_distance: Any = None) -> Operation:
    schema = spatial(archetype, "nearest_neighbors")
    _require_own_position("nearest_neighbors", "nearest")
    return _by_position(
        _nearest("nearest_neighbors", schema, k, max_distance),
        lambda g, k, limit: [*_own_position(g), as_number(g, k, types.int64), _limit(g, limit), _own_row(g, schema)],
    )


def _ray_hit(g: Emit, kind: Any, site: Any, index: Any) -> Any:
    return g.make(kind, other_at(g, kind[0], site, index), g.call(accessors.hit_distance, (), float, site, index))


def ray(ctx: Any, archetype: Any, origin: Any, direction: Any, max_distance: Any) -> Operation:
    schema = spatial(archetype, "ray", origin=origin, direction=direction)
    require_number(max_distance, "`max_distance`")
    item = types.Tuple((Other(schema), types.float64))
    kind = Query("ray", schema, _asking(accessors.ask_ray), (*_POINT, *_POINT, types.float64), item, _ray_hit)
    return _by_position(
        kind,
        lambda g, origin, direction, limit: [
            *_point(g, origin),
            *_point(g, direction),
            as_number(g, limit, types.float64),
        ],
    )


def _give_plane(g: Emit, question: QueryCall, index: Any, numbers: list[Arg]) -> None:
    *normal, offset = (as_number(g, number, types.float64) for number in numbers)
    g.call(accessors.give_plane, (question,), None, index, *normal, *[F64(0)] * (3 - len(normal)), offset)


def _ask_frustum(g: Emit, question: QueryCall, planes: Arg) -> Any:
    context, b, width = g.context, g.builder, len(question.shape.axes) + 1
    if isinstance(planes.type, types.BaseTuple):
        count = I64(len(planes.type))
        for index, plane in enumerate(g.parts(planes)):
            _give_plane(g, question, I64(index), g.parts(plane))
    elif isinstance(planes.type, types.List):
        count = context.get_function(len, types.int64(planes.type))(b, [planes.value])
        with cgutils.for_range(b, count) as loop:
            fetch = context.get_function(operator.getitem, planes.type.dtype(planes.type, types.int64))
            _give_plane(g, question, loop.index, g.parts(Arg(planes.type.dtype, fetch(b, [planes.value, loop.index]))))
    else:
        array = context.make_array(planes.type)(context, b, planes.value)
        count, given = cgutils.unpack_tuple(b, array.shape)
        g.fail_if(
            b.icmp_signed("!=", given, I64(width)), f"a plane is {width} numbers here: its normal, then its offset"
        )
        with cgutils.for_range(b, count) as loop:
            places = [
                cgutils.get_item_pointer(context, b, planes.type, array, [loop.index, I64(i)]) for i in range(width)
            ]
            _give_plane(g, question, loop.index, [Arg(planes.type.dtype, b.load(place)) for place in places])
    return g.call(accessors.ask_in_frustum, (question,), int, count)


def in_frustum(ctx: Any, archetype: Any, planes: Any) -> Operation:
    schema = spatial(archetype, "in_frustum")
    rows = [planes.dtype] if isinstance(planes, types.List) else planes if isinstance(planes, types.BaseTuple) else None
    is_array = isinstance(planes, types.Array) and planes.ndim == 2 and isinstance(planes.dtype, types.Number)
    if not is_array and (rows is None or any(dims_of(row) != schema.dims + 1 for row in rows)):
        each = f"each {schema.dims + 1} numbers: a normal, then an offset"
        raise refusal(f"`planes` must be a tuple, list or array of planes, {each}.")
    return _by_position(Query("in_frustum", schema, _ask_frustum, (planes,)), lambda g, given: [g.cast(given, planes)])


def get(ctx: Any, archetype: Any, id: Any) -> Operation:
    require_number(id, "An id", whole=True)
    kind = Query("get", schema_of(archetype, "get"), _asking(accessors.ask_get), (types.int64,))

    def emit(g: Emit, ctx: Arg, archetype: Arg, entity_id: Arg) -> Any:
        g.build.access.indexed.add(kind.schema.name)
        return g.make(kind, as_number(g, entity_id, types.int64))

    return kind, emit


def sample(ctx: Any, archetype: Any, k: Any) -> Operation:
    require_number(k, "The size of a sample", whole=True)
    kind = Query("sample", schema_of(archetype, "sample"), _asking(accessors.ask_sample), (types.int64, types.int64))

    def emit(g: Emit, ctx: Arg, archetype: Arg, k: Arg) -> Any:
        g.build.access.sampled.add(kind.schema.name)
        return g.make(kind, as_number(g, k, types.int64), g.draw())

    return kind, emit


@functools.cache
def _asking_partner(claimed: str, role: int) -> Any:
    def ask(g: Emit, question: QueryCall) -> Any:
        constants = question, g.build.bind("round", claimed), g.build.table(g.build.me), role
        return g.call(accessors.ask_partner, constants, int, g.row())

    return ask


def won(ctx: Any, archetype: Any) -> Operation:
    schema = schema_of(archetype, "won")
    kind = Query("won", schema, _asking_partner(schema.name, WINNER), ())
    return kind, lambda g, *_: g.make(kind)


def claimed_by(ctx: Any, archetype: Any) -> Operation:
    me = current.get().me
    kind = Query("claimed_by", schema_of(archetype, "claimed_by"), _asking_partner(me.name, PRIZE), ())
    return kind, lambda g, *_: g.make(kind)

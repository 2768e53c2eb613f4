"""The steps of the loop that `expanding/filters.py` writes to keep, sample or rank the results that pass some tests.

    sifting = OPEN(query, k, weight)
    while True:
        for item in CANDIDATES(sifting):
            if test(item):
                KEEP(sifting, loop, item)
        if not WIDEN(sifting):  # only for the nearest
            break
    results = CLOSE(sifting)

Where one entity is wanted, the best so far is kept in variables, and so the loop can run in lanes.
"""

import enum
import functools
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin

from tickfence.effects.bindings import SharedWord, TableOf, TableWord
from tickfence.kernel import Vec, f32, i32, inline
from tickfence.kernel.kinds import F32, F64, I1, I32, I64
from tickfence.kernel.ops import reinterpret
from tickfence.model.rasters import is_raster
from tickfence.operations.interface.asking import SAMPLE_SIZE, Finds
from tickfence.operations.interface.inputs import SKIP_ME
from tickfence.operations.interface.query_calls import hit_key
from tickfence.operations.maps.shapes import squared_distance
from tickfence.operations.queries import QUERIES, serving
from tickfence.operations.weights import require_weight, urn_for, weight_field
from tickfence.shm_layout.spatial.cells import Shape, wrap_axis
from tickfence.shm_layout.storage.rows import shape_of
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.queries import sifting
from tickfence.workers.random.draws import rank_of
from tickfence.workers.search.site import Site
from tickfence.workers.search.sphere import distance_squared
from tickfence.workers.systems.frame import accessor, bound
from ..base import Emitter, Function, ModelType, as_number
from ..build import Arg, Emit, current, refusal
from ..entities import Entity, Other
from .base import Hit, Query, Results, given
from .links import Found
from .sieves import Sifted, in_sieve, picked


class Goal(enum.Enum):
    ALL = "every one that passes"
    ANY = "whether any passes. The loop leaves at the first"
    SAMPLE = "some at random"
    NEAREST = "the nearest"


def _is_whole_table(query: Query) -> bool:
    return query.description is QUERIES["all"] or (isinstance(query, Sifted) and query.is_of_all)


class Sifting(ModelType):
    """The state of the loop. `Members` names its members."""

    def __init__(self, query: Query, goal: Goal, is_one: bool, weight: str) -> None:
        self.query, self.goal, self.weight, self.item = query, goal, weight, query.iterator_type.yield_type
        may_seek = goal is Goal.SAMPLE or (goal is Goal.ANY and current.get().access.in_turns)
        self.seeks = may_seek and _is_whole_table(query)  # it draws its candidates, and does not go through them
        self.picks = is_one and type(self.item) is Other and not self.seeks
        self.sieve = Sifted(query, goal is Goal.ALL and _is_whole_table(query))
        self.has_sieve = self.seeks or not (self.picks or goal is Goal.ANY)
        held = [*[types.int64] * 4, types.float32]
        self.members = (query, *[types.int64] * 4, *[types.float32] * 3, *map(types.EphemeralPointer, held))
        super().__init__(f"sifting of {query}", query, goal, self.picks, self.seeks, weight)


class Members:
    def __init__(self, g: Emit, own: Arg) -> None:
        self.query, *rest = g.parts(own)
        self.k, self.state, self.site, self.stamp, *self.centre = (part.value for part in rest[:7])
        # Each of these is the address of a variable. The first three are of the best so far.
        self.rank, self.identity, self.row, self.count, self.radius = (part.value for part in rest[7:])


# Opening


@accessor(is_pure=True)
def _wrapped(table: int, axis: int, part: f32) -> f32:
    return wrap_axis(bound(table, Table).geometry, axis, part)


@accessor(is_pure=True, is_harmless=True)
def _cell_size(table: int) -> float:
    return bound(table, Table).geometry.cell_size


@accessor(is_pure=True, is_harmless=True)
def _span(table: int) -> f32:
    sides = bound(table, Table).geometry.hi - bound(table, Table).geometry.lo
    return max(max(sides[0], sides[1]), sides[2])


def _around(g: Emit, query: Arg) -> tuple[Any, list[Any], Any]:
    """Of a query for the nearest: its `k`, its centre as the kernels wrap it, and the first radius to try."""
    *centre, k, limit, _ = (part.value for part in g.parts(query))
    table = TableOf(query.type.schema.name)
    for axis in (axis for axis, wraps in enumerate(g.build.target.wrap) if wraps):
        centre[axis] = g.call(_wrapped, (table, axis), f32, centre[axis])
    return k, centre, g.compute(sifting.first_radius, f32, g.call(_cell_size, (table,), float), k, limit)


def _open(goal: Goal, is_one: bool, query: Any, k: Any, weight: Any) -> Emitter:
    if not isinstance(query, Query):
        raise refusal(f"Only a query has `.where` and a weighted `.sample`, and this is a {query}. Use a loop.")
    if goal is Goal.SAMPLE:
        SAMPLE_SIZE.check(given(k))
    kind = Sifting(query, goal, is_one, "" if weight == types.none else weight_field(query.schema, given(weight)))

    def emit(g: Emit, query: Arg, k: Arg, _: Arg) -> Any:
        size, state, centre, radius = I64(1), I64(0), [F32(0)] * 3, F32(0)
        if goal is Goal.SAMPLE:
            size, state = as_number(g, k, types.int64), g.draw()
        if goal is Goal.NEAREST:
            size, centre, radius = _around(g, query)
        if goal is Goal.ALL:
            g.build.note_kept(query.type)
        sieve = kind.sieve.opened(g) if kind.has_sieve else (I64(0), I64(0))
        held = (
            cgutils.alloca_once_value(g.builder, first) for first in (I64(2**63 - 1), I64(0), I64(NONE), I64(0), radius)
        )
        return g.make(kind, query.value, size, state, *sieve, *centre, *held)

    return kind, emit


@functools.cache
def opening(goal: Goal, is_one: bool) -> Function:
    """`OPEN`. `is_one` says that `k` is the constant 1."""
    return Function("where", lambda query, k, weight: _open(goal, is_one, query, k, weight))


# Candidates


class Drawn(ModelType, types.IteratorType):
    """Those that a sample of a whole table tests. Its members are the inputs of `next_candidate`."""

    members = (types.int64,) * 5

    def __init__(self, of: Sifting) -> None:
        self.of = of
        super().__init__(f"candidates of {of.query}", of)

    @property
    def yield_type(self) -> Any:
        return self.of.item


@lower_builtin("getiter", Drawn)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return values[0]


@lower_builtin("iternext", Drawn)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    g, own = Emit(context, builder), sig.args[0]
    row = own.of.sieve.call(g, sifting.next_candidate, (), int, *(part.value for part in g.parts(Arg(own, values[0]))))
    result.set_valid(builder.icmp_signed("!=", row, I64(NONE)))
    result.yield_(g.make(own.yield_type, row))


def _drawn(own: Sifting) -> Emitter:
    def emit(g: Emit, value: Arg) -> Any:
        m, query = Members(g, value), own.query
        urn = g.word(urn_for(g.build.access, query.schema, own.weight)) if own.weight else I64(0)
        among = query.site_of(g, g.parts(m.query)) if isinstance(query, Sifted) else I64(0)
        return g.make(kind, m.site, urn, among, m.k, m.state)

    return (kind := Drawn(own)), emit


def _sphere(own: Sifting) -> Emitter:
    """Each sphere holds the last, so what was kept of that is forgotten."""
    schema, name = own.query.schema, "neighbors" if SKIP_ME in own.query.description.inputs else "within"
    kind = Query(
        Finds(serving(QUERIES[name], schema), schema, schema), (*[types.float32] * 4, types.int64), f"{own.query} where"
    )

    def emit(g: Emit, value: Arg) -> Any:
        m = Members(g, value)
        g.builder.store(I64(0), m.count)
        if own.has_sieve:
            g.call(in_sieve, (_empty,), None, m.site)
        return g.make(kind, *m.centre, g.builder.load(m.radius), g.parts(m.query)[-1].value)

    return kind, emit


@inline
def _empty(sieve: Site) -> None:
    sieve.sifted = 0


def _candidates(own: Sifting) -> Emitter:
    if own.seeks or own.goal is Goal.NEAREST:
        return _drawn(own) if own.seeks else _sphere(own)
    return own.query, lambda g, value: Members(g, value).query.value


def _widen(own: Sifting) -> Emitter:
    def emit(g: Emit, value: Arg) -> Any:
        m, b = Members(g, value), g.builder
        radius, limit, span = (
            b.load(m.radius),
            g.parts(m.query)[-2].value,
            g.call(_span, (TableOf(own.query.schema.name),), f32),
        )
        b.store(g.compute(sifting.next_radius, f32, radius, limit, span), m.radius)
        is_short = (
            b.icmp_signed("==", b.load(m.row), I64(NONE)) if own.picks else b.icmp_signed("<", b.load(m.count), m.k)
        )
        return b.and_(is_short, b.fcmp_ordered("<", radius, limit))

    return types.boolean, emit


# Keeping


@inline
def _rank_by_distance(shape: Shape, *numbers: Vec) -> Vec:
    """The numbers are three each of the periods, their inverses and the centre, and then the entity's columns."""
    squared = distance_squared(shape, (numbers[:3], numbers[3:6]), numbers[6:9], numbers[9:], True)
    return int(reinterpret(squared, i32))


def _entity_in(g: Emit, item: Arg) -> Arg:
    """The entity, the link or the event of a result."""
    if isinstance(item.type, Hit):
        kind, read = item.type.attribute("other")
        return Arg(kind, read(g, item))
    return item if isinstance(item.type, Entity) else g.parts(item)[0]


def _identity(g: Emit, entity: Arg) -> Any:
    """What its rank is drawn from: its id, a cell's key, or an event's index."""
    kind, row = entity.type, entity.type.row(g, entity)
    if is_raster(kind.schema):
        return g.builder.add(row, g.word(TableWord(kind.schema.name, Table.first_key.offset)))  # type: ignore[attr-defined]
    return row if kind.is_event else kind.read(g, entity, "id")[0]


def _rank(g: Any, own: Sifting, m: Members, entity: Arg, identity: Any) -> tuple[Any, Any]:
    """An entity's rank, of which the lowest are kept, and whether it may be kept at all."""
    b, schema = g.builder, own.query.schema
    if own.goal is Goal.NEAREST and schema.has_geometry:
        constants = shape_of(schema, g.build.target.wrap), TableOf(schema.name)
        squared = g.call(squared_distance, constants, f32, entity.type.row(g, entity), *m.centre[:2])
        return b.zext(b.bitcast(squared, I32), I64), I1(1)
    if own.goal is Goal.NEAREST:
        words = [g.word(SharedWord(name, axis), float) for name in ("period", "per_period") for axis in range(3)]
        columns = [part for name in ("pos", "half")[: 1 + schema.boxes] for part in entity.type.read(g, entity, name)]
        numbers = *(b.fptrunc(word, F32) for word in words), *m.centre, *columns
        return g.call(_rank_by_distance, (Shape(g.build.target.wrap, schema.boxes),), int, *numbers, inlined=True), I1(
            1
        )
    if own.weight:
        kind, read = entity.type.attribute(own.weight)
        weight = as_number(g, Arg(kind, read(g, entity)), types.float64)
        require_weight(g, schema, own.weight, weight, identity)
        rank = I64(0) if own.seeks else g.compute(sifting.rank_by_weight, int, m.state, identity, weight)
        return rank, b.fcmp_ordered(">", weight, F64(0))
    return g.compute(rank_of, int, m.state, identity) if own.picks else I64(0), I1(1)


def _details(g: Emit, loop: Arg, item: Arg) -> Any:
    if isinstance(item.type, Found):
        _, near, far = (part.value for part in g.parts(item))
        return g.builder.or_(g.builder.shl(near, I64(32)), far)
    if isinstance(loop.type, Results) and loop.type.hit.details:
        site, _, cursor, *_ = (part.value for part in g.parts(loop))
        return g.call(hit_key, (), int, site, g.builder.sub(g.builder.load(cursor), I64(1)))
    return I64(0)


def _keep(own: Sifting, loop: Any, item: Any) -> Emitter:
    def emit(g: Emit, value: Arg, loop: Arg, item: Arg) -> None:
        m, b, entity = Members(g, value), g.builder, _entity_in(g, item)
        row, identity = entity.type.row(g, entity), _identity(g, entity)
        rank, may_keep = _rank(g, own, m, entity, identity)
        if not own.picks:
            with b.if_then(may_keep):
                g.call(in_sieve, (sifting.keep,), None, m.site, row, _details(g, loop, item), rank)
                b.store(b.add(b.load(m.count), I64(1)), m.count)
            return
        is_first = b.icmp_signed("<", rank, b.load(m.rank))
        if own.goal is Goal.NEAREST:
            is_tied = b.icmp_signed("==", rank, b.load(m.rank))
            is_first = b.or_(is_first, b.and_(is_tied, b.icmp_signed("<", identity, b.load(m.identity))))
        for variable, new in ((m.rank, rank), (m.identity, identity), (m.row, row)):
            b.store(b.select(b.and_(is_first, may_keep), new, b.load(variable)), variable)

    return types.none, emit


def _close(own: Sifting) -> Emitter:
    kind = picked(own.query) if own.picks else own.sieve

    def emit(g: Emit, value: Arg) -> Any:
        m, sieve = Members(g, value), own.sieve
        if own.picks:
            return g.make(kind, g.builder.load(m.row))
        if own.goal is Goal.SAMPLE and not own.weight:
            sieve.call(g, sifting.keep_drawn, (sieve.description.sampler,), None, m.site, m.k, m.state)
        elif own.goal is not Goal.ALL and not own.seeks:
            sieve.call(g, sifting.keep_lowest, (), None, m.site, I1(sieve.are_rows), m.k)
        return g.make(kind, m.site, m.stamp)

    return kind, emit


CANDIDATES, KEEP, WIDEN, CLOSE = (Function("where", plan) for plan in (_candidates, _keep, _widen, _close))

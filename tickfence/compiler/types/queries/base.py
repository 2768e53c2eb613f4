"""Queries in compiled code. A query's value holds its inputs. Its kernel runs where it is looped over or counted."""

import dataclasses
import operator
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin

from tickfence.effects.bindings import Searched, TableOf
from tickfence.effects.compiled import Loop, LoopForm
from tickfence.effects.resources import Deaths, Neighbours, SpatialIndex
from tickfence.errors import suggest
from tickfence.kernel.kinds import F64, I1, I64
from tickfence.model.rules import NO_TEST, Given
from tickfence.operations.interface import inputs, query_calls
from tickfence.operations.interface.asking import SAMPLE_SIZE, Finds
from tickfence.operations.interface.description import Description
from tickfence.operations.interface.query_calls import QueryCall
from tickfence.operations.queries import QUERIES, SAMPLE_WITHIN
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.lattice import RasterSchema
from tickfence.shm_layout.storage.rows import shape_of
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE
from tickfence.workers.systems import accessors
from ..arrays import index_marks
from ..base import NUMBA_TYPES, Emitter, ModelType, as_number, is_number, is_whole, method, plain
from ..build import Arg, Emit, refusal
from ..entities import ArchetypeType, Entity, Other, type_key
from ..records import EventType, Newborn, Received
from ..vectors import VecType, dims_of, from_singles


def _is_row_of_numbers(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return len(kind) > 0 and all(map(is_number, kind))
    is_unfit = isinstance(kind, types.IteratorType | types.Set | types.DictType)
    is_sequence = isinstance(kind, types.IterableType) and not is_unfit
    return is_sequence and getattr(kind, "ndim", 1) == 1 and is_number(kind.iterator_type.yield_type)


def given(kind: Any) -> Given:
    """What the rules can know of an argument from its type."""
    literal, kind = getattr(kind, "literal_value", None), plain(kind)
    rows = [kind.dtype] if isinstance(kind, types.List) else kind if isinstance(kind, types.BaseTuple) else None
    is_matrix = isinstance(kind, types.Array) and kind.ndim == 2 and isinstance(kind.dtype, types.Number)
    lengths = () if is_matrix else None if rows is None else tuple(map(dims_of, rows))
    is_entity = isinstance(kind, Entity) and not kind.is_event
    return Given(
        *(f"a {kind}", is_number(kind), is_whole(kind), dims_of(kind), lengths, _is_row_of_numbers(kind)),
        index_marks=index_marks(kind),
        literal=literal,
        entity=kind.schema if is_entity else None,
        is_newborn=is_entity and isinstance(kind, Newborn),
        archetype=kind.schema if isinstance(kind, ArchetypeType) else None,
        event=kind.schema if isinstance(kind, EventType) else None,
        extreme=next((each.__name__ for each in (min, max) if getattr(kind, "typing_key", None) is each), ""),
    )


def store_planes(g: Emit, call: QueryCall, planes: Arg) -> Any:
    """Copy a tuple, a list or an array of planes into the site, and return their count."""
    context, b, width = g.context, g.builder, len(call.shape.axes) + 1

    def store(index: Any, numbers: list[Arg]) -> None:
        *normal, offset = (as_number(g, number, types.float64) for number in numbers)
        g.call(query_calls.store_plane, (call,), None, index, *[*normal, F64(0)][:3], offset)

    if isinstance(planes.type, types.BaseTuple):
        count = I64(len(planes.type))
        for index, plane in enumerate(g.parts(planes)):
            store(I64(index), g.parts(plane))
    elif isinstance(planes.type, types.List):
        count = context.get_function(len, types.int64(planes.type))(b, [planes.value])
        with cgutils.for_range(b, count) as loop:
            fetch = context.get_function(operator.getitem, planes.type.dtype(planes.type, types.int64))
            store(loop.index, g.parts(Arg(planes.type.dtype, fetch(b, [planes.value, loop.index]))))
    else:
        array = context.make_array(planes.type)(context, b, planes.value)
        count, columns = cgutils.unpack_tuple(b, array.shape)
        message = f"a plane is {width} numbers here: its normal, then its offset"
        g.fail_if(b.icmp_signed("!=", columns, I64(width)), message)
        with cgutils.for_range(b, count) as loop:
            at = [cgutils.get_item_pointer(context, b, planes.type, array, [loop.index, I64(i)]) for i in range(width)]
            store(loop.index, [Arg(planes.type.dtype, b.load(place)) for place in at])
    return count


class Hit(ModelType):
    """A result with details, such as a contact: the entity's row, and the key that its details are read from."""

    members = (types.int64, types.int64)

    def __init__(self, description: Description, schema: Schema) -> None:
        self.schema, self.details = schema, {detail.name: detail for detail in description.details}
        self.title = description.record.__name__ if description.record else "Hit"
        super().__init__(f"{self.title}[{schema.name}]", type_key(schema), description)

    def attribute(self, name: str) -> Emitter:
        if name == "other":
            found = (Received if isinstance(self.schema, EventSchema) else Other)(self.schema)
            return found, lambda g, own: g.make(found, g.parts(own)[0].value)
        if not (detail := self.details.get(name)):
            hint = f"Use `.other.{name}`." if name in self.schema.by_name else suggest(name, ["other", *self.details])
            raise refusal(f"A {self.title.lower()} has no '{name}'. {hint}")
        kind = VecType(self.schema.dims) if detail.is_vector else NUMBA_TYPES[detail.kind]

        def emit(g: Emit, own: Arg) -> Any:
            key = g.parts(own)[1].value
            axes = detail.axes(self.schema.dims)
            parts = [g.call(detail.read, at, detail.kind, key, inlined=detail.is_arithmetic) for at in axes]
            return from_singles(g, parts) if detail.is_vector else parts[0]

        return kind, emit


class Results(ModelType, types.IteratorType):
    """The state of a loop over a query: the site's address, the count, the cursor, and whether it is a `Single`.

    The cursor is the index of the next hit. A `Single` has its row, or NONE, in place of the count. The inputs of a
    `Series` follow.
    """

    def __init__(self, query: "Query") -> None:
        self.description, self.hit = query.description, Hit(query.description, query.schema)
        self.single = None if isinstance(query, Sample) else query.description.single
        self.query, self.is_series = query, bool(self.single and query.description.series)
        own = types.int64, types.int64, types.EphemeralPointer(types.int64), types.boolean
        self.members = (*own, *query.members * self.is_series)
        super().__init__(f"loop over {query}", query)

    @property
    def yield_type(self) -> Any:
        parts = [self.query.link_type or self.hit.attribute(name)[0] for name in ("other", *self.hit.details)]
        return self.hit if self.description.record else types.Tuple(parts) if self.hit.details else parts[0]

    def fetch(self, g: Emit, site: Any, index: Any) -> Any:
        row = g.call(query_calls.hit_row, (), int, site, index)
        if self.query.link_type:
            ends, b = g.call(query_calls.hit_key, (), int, site, index), g.builder
            return g.make(self.yield_type, row, b.lshr(ends, I64(32)), b.and_(ends, I64(2**32 - 1)))
        if not self.hit.details:
            return g.make(self.yield_type, row)
        hit = Arg(self.hit, g.make(self.hit, row, g.call(query_calls.hit_key, (), int, site, index)))
        parts = (self.hit.attribute(name)[1](g, hit) for name in ("other", *self.hit.details))
        return hit.value if self.description.record else g.make(self.yield_type, *parts)


class Query(ModelType, types.IterableType):
    """A query that has not run yet: the scalars of its inputs, but for planes, which stay whole until then."""

    def __init__(self, finds: Finds, members: tuple[Any, ...], label: str) -> None:
        self.finds, self.description, self.schema, self.members = finds, finds.description, finds.schema, members
        super().__init__(label, type_key(finds.schema), finds.table.name, finds.description, members)

    @property
    def iterator_type(self) -> Results:
        return Results(self)

    @property
    def link_type(self) -> Any:
        """If its results are links whose keys hold their ends, the type of those."""
        return None

    def attribute(self, name: str) -> Emitter:
        methods: dict[str, Any] = {"count": _count, "sample": _sample, "where": _where}
        if name not in methods:
            raise refusal(f"A query has no '{name}': loop over it to reach its entities. {suggest(name, methods)}")
        return method(self, name, methods[name])

    def sampled(self) -> Emitter:
        """Its `.sample(k)`, whose emitter is given the query and an int64."""
        if self.description is QUERIES["all"]:
            drawn = Query(Finds(QUERIES["sample"], self.schema, self.schema), (types.int64,) * 2, f"sample of {self}")
            return drawn, lambda g, _, k: g.make(drawn, k, g.draw())
        kind = Sample(self.finds, (self, types.int64, types.int64), f"sample of {self}")
        return kind, lambda g, query, k: g.make(kind, query.value, k, g.draw())

    def call_at(self, g: Emit, site: int, counting: bool) -> QueryCall:
        shape = shape_of(self.schema, g.build.target.wrap)
        table = (Searched if self.description.index is SpatialIndex else TableOf)(self.finds.table.name)
        return QueryCall(self.description, shape, g.build.bind(table), site, counting)

    def next_living(self, g: Emit, site: Any, index: Any, count: Any) -> Any:
        """The index of the next hit, from this one on. A turn may have destroyed some since the query ran."""
        if not g.build.access.in_turns or isinstance(self.schema, EventSchema | RasterSchema):
            return index
        deaths = query_calls.Writes(g.build.access, tuple(Deaths(each.name) for each in self.schema.with_ends))
        return g.call(query_calls.next_living, (deaths, TableOf(self.schema.name)), int, site, index, count)

    def new_site(self, g: Emit, counting: bool) -> QueryCall:
        """Give this place in the system a site, where the query can run."""
        call = self.call_at(g, len(loops := g.build.loops), counting)
        text, form = (f"{self}.count()", LoopForm.MASK_COUNT) if counting else (str(self), LoopForm.MASK_WALK)
        loops.append(Loop(g.build.access.place, text, form))
        return call

    def count(self, g: Emit, call: QueryCall, members: list[Arg]) -> Any:
        return self.run(g, call, members)

    def run(self, g: Emit, call: QueryCall, members: list[Arg]) -> Any:
        return g.call(query_calls.run_query, (call,), int, *self.scalars(g, call, members))

    def scalars(self, g: Emit, call: QueryCall, members: list[Arg]) -> list[Any]:
        """What carries the inputs to its kernel."""
        pairs = [(item, member) for item, own in self.description.by_input(members) for member in own]
        return [store_planes(g, call, each) if isinstance(item, inputs.Planes) else each.value for item, each in pairs]


class Sample(Query):
    """`query.sample(k)`. Its members are the query, `k` and a random draw."""

    @property
    def link_type(self) -> Any:
        return self.members[0].link_type

    def run(self, g: Emit, call: QueryCall, members: list[Arg]) -> Any:
        listing, (query, k, state) = dataclasses.replace(call, counting=False), members
        if self.description.lanes == "radius" and not isinstance(query.type, Sample):
            scalars = *query.type.scalars(g, call, g.parts(query)), k.value, state.value
            return g.call(
                query_calls.run_query, (dataclasses.replace(listing, description=SAMPLE_WITHIN),), int, *scalars
            )
        count = query.type.run(g, listing, g.parts(query))
        return g.call(query_calls.keep_sample, (listing,), int, count, k.value, state.value)


def count_up_to_one(g: Emit, query: Arg) -> Any:
    """A number that is 0 only if a query finds nothing."""
    return query.type.count(g, dataclasses.replace(query.type.new_site(g, counting=True), is_any=True), g.parts(query))


def _count(own: Query) -> Emitter:
    return types.int64, lambda g, query: own.count(g, own.new_site(g, counting=True), g.parts(query))


def is_count(function: Any) -> bool:
    return getattr(function, "plan", None) is _count


def _where(own: Query, test: Any) -> Emitter:
    """`expanding/filters.py` has taken every call that it can."""
    raise refusal(NO_TEST.format(what="`.where`", start=".where("))


def _sample(own: Query, k: Any, weight: Any = None) -> Emitter:
    """`expanding/filters.py` has taken every call that names a weight."""
    SAMPLE_SIZE.check(given(k))
    if weight not in (None, types.none):
        raise refusal('Give the weight by its keyword, as in `.sample(1, weight="size")`.')
    kind, emit = own.sampled()
    return kind, lambda g, query, k, _: emit(g, query, as_number(g, k, types.int64))


def _open_series(query: Query, g: Emit, call: QueryCall, members: list[Arg]) -> Any:
    """The number of results, which the scalar form lists and lanes compute one by one."""
    b, most, living = g.builder, members[0].value, g.call(query_calls.count_living, (call,), int)
    count = cgutils.alloca_once_value(b, b.select(b.icmp_signed("<", most, living), most, living))
    with b.if_else(g.call(accessors.in_lanes, (), bool)) as (lanes, scalar):
        with lanes, b.if_then(b.not_(g.call(query_calls.open_series, (call,), bool, *query.scalars(g, call, members)))):
            g.call(accessors.leave_lanes, (f"{query} must be listed",), None)
        with scalar:
            b.store(query.run(g, call, members), count)
    return b.load(count)


@lower_builtin("getiter", Query)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    """Where a sample's size is a constant, LLVM drops the branch that is not taken."""
    g, query, single = Emit(context, builder), sig.args[0], sig.return_type.single
    call, members = query.new_site(g, counting=False), g.parts(Arg(query, values[0]))
    is_own_radius = query.description.lanes == "radius" and query.schema.name == g.build.me.name
    if is_own_radius and not (isinstance(query, Sample) or g.build.access.in_turns):
        g.build.access.read(Neighbours(query.schema.name))
    count, cursor = (cgutils.alloca_once_value(builder, I64(0)) for _ in range(2))
    is_single = builder.icmp_signed("==", members[0].value, I64(1)) if single and single.is_sized else I1(bool(single))
    if single:
        is_single = g.call(accessors.in_lanes, (), bool) if single.applies else is_single
        with builder.if_else(is_single) as (one, many):
            with one:
                scalars = query.scalars(g, call, members)[single.is_sized :]
                if single.applies:
                    with builder.if_then(builder.not_(g.call(query_calls.is_single, (call,), bool, *scalars[:1]))):
                        g.call(accessors.leave_lanes, (f"{query} may find several",), None)
                builder.store(g.call(query_calls.find_one, (call,), int, *scalars), count)
            with many:
                run = _open_series if sig.return_type.is_series else type(query).run
                builder.store(run(query, g, call, members), count)
    else:
        builder.store(query.run(g, call, members), count)
    site = g.call(query_calls.site_address, (call.site,), int)
    kept = [member.value for member in members] * sig.return_type.is_series
    return g.make(sig.return_type, site, builder.load(count), cursor, is_single, *kept)


@lower_builtin("iternext", Results)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    """Emit one step of a loop over a query's results. It may fetch one past the last hit, which is safe."""
    g, results = Emit(context, builder), sig.args[0]
    site, count, cursor, is_single, *kept = (part.value for part in g.parts(Arg(results, values[0])))
    now = results.query.next_living(g, site, builder.load(cursor), builder.select(is_single, I64(0), count))
    index = builder.select(is_single, I64(0), now) if results.single else now
    has_hit = g.call(query_calls.has_hit, (), bool, site, index, count)
    listed: tuple[Any, ...] = has_hit, results.fetch(g, site, index)
    if results.is_series:
        row = g.call(query_calls.nth_of_series, (results.query.call_at(g, NONE, False),), int, site, index, *kept)
        computed = builder.icmp_signed("<", index, count), g.make(results.yield_type, row)
        in_lanes = g.call(accessors.in_lanes, (), bool)
        listed = tuple(builder.select(in_lanes, *pair) for pair in zip(computed, listed, strict=True))
    if results.single:
        is_found = builder.and_(builder.icmp_signed("<", now, I64(1)), builder.icmp_signed("!=", count, I64(NONE)))
        only = is_found, g.make(results.yield_type, count)
        listed = tuple(builder.select(is_single, *pair) for pair in zip(only, listed, strict=True))
    result.set_valid(listed[0])
    result.yield_(listed[1])
    builder.store(builder.add(now, I64(1)), cursor)

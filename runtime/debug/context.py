"""`ctx` in debug mode. Each of its names is an operation, which this checks and runs, and whose result it wraps."""

import dataclasses
import functools
import itertools
from typing import Any, cast

import numpy as np

from tickfence.effects.bindings import Bank, Scope
from tickfence.effects.compiled import Part
from tickfence.effects.resources import SpatialIndex
from tickfence.errors import ModelError, suggest
from tickfence.model.context import Context
from tickfence.model.declare import Archetype
from tickfence.model.events import Event
from tickfence.model.signature import is_kind
from tickfence.operations.catalog import OPERATIONS
from tickfence.operations.events import Inbox
from tickfence.operations.interface.asking import Finds
from tickfence.operations.interface.description import Description
from tickfence.operations.interface.inputs import Planes
from tickfence.operations.interface.operation import GIVEN_NONE, Call, EntityOf, FloatsOf, Operation, RecordOf, VectorOf
from tickfence.operations.links import SOME_LINKS, FindsLinks
from tickfence.operations.maps.routes import FindsRoute
from tickfence.operations.queries import QUERIES
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.growable import PAIR
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.storage.store import Store
from tickfence.workers.commands.events import EventStore
from .caller import NUMBERS, DebugCaller, given
from .entities import Columns, Emitted, Entity, InTurns, Me, Newborn, Received, columns_in
from .numbers import VECTORS, Whole
from .planning import Reach
from .queries.results import Everyone, Find, Results, Sample, require_test
from .queries.sifting import Found, Sifter
from .values import NoSuchName, is_number


@functools.cache
def _result_type(query: Description) -> Any:
    if query.record:
        names = ["other", *(detail.name for detail in query.details)]
        return dataclasses.make_dataclass(query.record.__name__, names, bases=(query.record,), frozen=True)
    return lambda other, *details: (other, *details) if details else other


def _shape_of(value: Any) -> Any:
    """All that an operation's rules and effects can depend on in an argument."""
    if isinstance(value, tuple | list):
        return type(value), *map(_shape_of, value)
    if isinstance(value, Entity):
        return type(value), value._archetype
    if isinstance(value, str) or callable(value):
        return value
    return type(value), np.ndim(value) if isinstance(value, np.ndarray) else 0


def _oriented(link: Entity, source: Entity, target: Entity) -> Entity:
    ends = {"source": lambda _: source, "target": lambda _: target}
    turned = object.__new__(type(link))
    vars(turned).update(vars(link), _columns=link._columns | ends)
    return turned


@Context.register
class DebugContext:
    """One system over one archetype."""

    def __init__(self, scope: Scope, part: Part, reach: Reach, own: Rows) -> None:
        self._scope, self._part, self._own = scope, part, own
        self._caller, self._uses_is = DebugCaller(scope, own), reach.uses_is
        self._classes = dict(reach.classes)  # by name; they have the methods
        self._calls: dict[Any, Call] = {}
        self._others: dict[str, Columns] = {}
        self._met: dict[tuple[str, int], Entity] = {}
        self._end_ids: list[list[Any]] = []  # the columns behind the ends of links
        self._has_ended = False

    def _begin_turn(self, row: int, serial: int) -> Entity:
        self._met = {}
        self._caller.begin(row, serial)
        return self._other(self._part.archetype, row)

    def _begin(self, columns: Columns, row: int) -> Me:
        """Make a row the current entity. Queries give a read-only copy of it, unless the system uses `is`."""
        me = Me(self._classes[self._part.archetype], self._own.schema, columns, row)
        self._met = {(self._part.archetype, row): me} if self._uses_is else {}
        self._caller.begin(row)
        return me

    def _end(self, own: Columns) -> None:
        """Give every entity copies of its columns, since one that the system has logged outlives shared memory."""
        self._has_ended = True
        for arrays in (
            each for columns in (own, *self._others.values()) for each in [*columns.values(), *self._end_ids]
        ):
            if not callable(arrays):
                arrays[:] = map(np.copy, arrays)

    def __repr__(self) -> str:
        return f"<Context of {self._own.label(self._own.id_at(self._caller.row()))} in tick {self.tick}>"

    def __dir__(self) -> list[str]:
        return list(OPERATIONS)

    def __getattr__(self, name: str) -> Any:
        if name not in OPERATIONS:
            raise NoSuchName(f"ctx has no '{name}'. {suggest(name, OPERATIONS)}")
        run = functools.partial(self._run, OPERATIONS[name])
        return run() if OPERATIONS[name].is_attribute else run

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise ModelError(f"'{name}' of Context cannot be assigned.")
        super().__setattr__(name, value)

    def _run(self, operation: Operation, /, *args: Any, **keywords: Any) -> Any:
        try:
            bound = operation.signature.bind(None, *args, **keywords)
        except TypeError as error:
            raise ModelError(f"Wrong call of {operation}: {error}.") from None
        if bound.arguments.get("where") is not None:
            return self._nearest_passing(operation, dict(list(bound.arguments.items())[1:]))
        passed = tuple(name in bound.arguments for name in list(operation.signature.parameters)[1:])
        bound.apply_defaults()
        values = bound.args[1:]
        if (key := (operation, passed, _shape_of(values))) not in self._calls:
            self._calls[key] = self._declared(operation, values, passed)
        returns, run = self._calls[key]
        try:
            return self._wrapped(returns, run(self._caller, *values))
        except ModelError as error:
            numbers = [repr(value) for value in values if is_number(value)]
            if numbers and len(numbers) == sum(passed):
                raise ModelError(f"{str(error).rstrip('.')}. It was given {', '.join(numbers)}.") from None
            raise

    def _declared(self, operation: Operation, values: tuple[Any, ...], passed: tuple[bool, ...]) -> Call:
        """Check a call's arguments, of which some were left out, and that the tick's plan allows for its effects."""
        effects, planned = self._part.access.blank(), self._part.planned
        givens = [GIVEN_NONE if value is None else given(value) for value in values]
        call = operation.call(effects, [each if was else None for each, was in zip(givens, passed, strict=True)])
        for name in effects.schemas:
            self._scope.rows(name)
        unplanned = [read for read in effects.reads if read.needs_planning and read not in planned.reads]
        if unplanned or effects.writes.keys() - planned.writes.keys():
            raise ModelError(
                f"This call of ctx.{operation.name} must be spelt out in the system's own code, or a helper's."
            )
        self._part.access.write(*effects.writes)  # a helper under another name may hold a round of claims
        declared = [value for value in values if is_kind(value, Archetype) or is_kind(value, Event)]
        self._classes |= {
            kind.__name__: kind
            for each in declared
            for kind in (each._with_ends() if is_kind(each, Archetype) else [each])
        }
        return call

    # Results

    def _wrapped(self, returns: Any, result: Any) -> Any:
        match returns:
            case VectorOf(dims):
                return VECTORS[dims](*result)
            case FloatsOf():
                return tuple(result)
            case EntityOf(schema, is_newborn):
                vars(entity := self._other(schema.name, result)).update({"_is_newborn": True} if is_newborn else {})
                return entity
            case RecordOf():
                return self._record(returns, *result)
            case FindsLinks():
                return self._links(returns, *result)
            case FindsRoute() if returns.schema.ends:
                return self._results(returns, functools.partial(self._route, returns, result), self._ranking(returns))
            case Finds():
                return self._found(returns, result)
        return result

    def _with_ends(self, store: Rows, columns: Columns) -> Columns:
        """A link's columns, with functions that give its ends: as entities, or once the system has ended as ids."""

        def end_at(end: str, ids: list[Any], row: int) -> Any:
            if self._has_ended:
                return int(ids[0][row])
            return self._other(end, cast(Store, self._scope.rows(end)).index.get(ids[0][row : row + 1])[0])

        named = zip(store.schema.fixed, store.schema.ends, strict=True)
        self._end_ids += [columns[name] for name in store.schema.fixed]
        return columns | {name: functools.partial(end_at, end.name, columns[name]) for name, end in named}

    def _other(self, name: str, row: int) -> Entity:
        """One object for each entity, so that `is` compares them as it does in compiled code."""
        store, row, access = self._scope.rows(name), int(row), self._part.access
        if name not in self._others:
            bank = Bank.OWN if access.in_turns else Bank.OTHER
            self._others[name] = self._with_ends(store, columns_in(store, bank, self._scope))
        if (name, row) not in self._met:
            kind = InTurns if access.in_turns else Entity
            self._met[name, row] = kind(self._classes[name], store.schema, self._others[name], row)
            vars(self._met[name, row]).update(_write=functools.partial(self._caller.write, access, store.schema))
        return self._met[name, row]

    def _record(self, of: RecordOf, offset: int, values: dict[str, Any]) -> Entity:
        start = functools.partial(self._caller.records_at, of.buffer)
        kind = Emitted if isinstance(of.schema, EventSchema) else Newborn
        record = kind(self._classes[of.schema.name], of.schema, start, int(offset))
        columns = record._columns
        for field in of.schema.fields:
            for column, number in zip(columns[field.name], np.ravel(field.default), strict=True):
                column[0] = values.get(field.name, number) if field.name in of.schema.fixed else number
        for name in values.keys() - of.schema.fixed:
            record._store(name, values[name])
        return record

    def _hit(self, schema: Schema, hit: int) -> Entity:
        if not isinstance(schema, EventSchema):
            return self._other(schema.name, hit)
        store = EventStore.from_address(self._caller.word(Inbox(schema)))
        copy = array_at(store.inbox, schema.record, hit + 1)[hit:].copy()
        return Received(self._classes[schema.name], schema, lambda: copy.ctypes.data, 0)

    def _sifter(self, finds: Finds) -> Sifter:
        rows, at = self._scope.rows(finds.table.name), functools.partial(self._hit, finds.schema)
        return Sifter(self._caller, self._part.access, finds.schema, rows, at)

    def _results(self, finds: Finds, find: Find, sample: Sample, kind: type[Results] = Results) -> Results:
        """In turns a query runs where it is looped over, as compiled code does. Elsewhere nothing can tell."""
        is_mortal = self._part.access.in_turns and not isinstance(finds.schema, EventSchema)
        found = find if self._part.access.in_turns else functools.cache(find)
        return kind(self._sifter(finds), found, sample, self._scope.rows(finds.table.name) if is_mortal else None)

    def _ranking(self, finds: Finds) -> Sample:
        """The usual `sample`, by the query's sampler."""

        def sample(results: Results, k: int) -> Results:
            state, choose = self._caller.draw(), self._sifter(finds).chosen
            return self._results(finds, lambda: choose(finds.description.sampler, results.find(), k, state), sample)

        return sample

    def _found(self, finds: Finds, scalars: list[Any]) -> Results:
        query, runner, scope = finds.description, self._caller.runner, self._scope
        store = (scope.searched if query.index is SpatialIndex else scope.rows)(finds.table.name)

        def find() -> Found:
            planes = Planes("planes").convert
            numbers = [planes(s, finds.schema, runner.site)[0] if isinstance(s, np.ndarray) else s for s in scalars]
            hits, details = runner.run_scalars(query, store, numbers)
            items = []
            for hit, *parts in zip(hits.tolist(), *(values.T.tolist() for values in details), strict=True):
                pairs = zip(query.details, parts, strict=True)
                values = [VECTORS[len(own)](*own) if d.is_vector else NUMBERS[d.kind](own[0]) for d, own in pairs]
                items.append((hit, _result_type(query)(self._hit(finds.schema, hit), *values)))
            return items

        if query is not QUERIES["all"]:
            return self._results(finds, find, self._ranking(finds))
        drawn = Finds(QUERIES["sample"], finds.schema, finds.table)
        return self._results(finds, find, lambda _, k: self._found(drawn, [Whole(k), self._caller.draw()]), Everyone)

    def _route(self, finds: Finds, scalars: list[Any]) -> Found:
        link, runner = finds.schema, self._caller.runner
        hits = runner.run_scalars(finds.description, self._scope.rows(link.name), scalars)[0].tolist()
        keys = array_at(runner.site.pairs.data, PAIR, len(hits))["key"].tolist()
        ends = ([self._other(link.ends[0].name, row) for row in divmod(key, 2**32)] for key in keys)
        return [(hit, _oriented(self._other(link.name, hit), *own)) for hit, own in zip(hits, ends, strict=True)]

    def _nearest_passing(self, operation: Operation, arguments: dict[str, Any]) -> Results:
        """Ask for ever more of the nearest, until enough of them pass."""
        test, k = arguments.pop("where"), arguments["k"]
        require_test(test, f"`where` of ctx.{operation.name}", "where=")
        while True:
            nearest = self._run(operation, **arguments)
            kept = list(itertools.islice((each for each in nearest.find() if test(each[1])), max(k, 0)))
            if len(kept) >= k or len(nearest) < arguments["k"]:
                return nearest.holding(kept)
            arguments["k"] *= 4

    def _links(self, finds: FindsLinks, lists: int, row: int, drawn: tuple[int, int] | None = None) -> Results:
        """An entity's links, or with `drawn` a sample of that size and state."""
        link, c = finds.schema, self._caller
        near, far = link.ends[finds.side].name, link.ends[1 - finds.side].name

        def item_at(start: int, place: int) -> tuple[int, Any]:
            link_row, far_row = finds.entry(c, start, Whole(place))
            found = self._other(link.name, link_row)
            if not link.directed:  # it is turned so that the entity asked about is its source
                found = _oriented(found, self._other(near, row), self._other(far, far_row))
            return int(link_row), found

        def find() -> Found:
            if self._part.access.in_turns:
                finds.drop_dead(c, row)
            places: Any = range(finds.count(c, row))
            if drawn:
                places = c.runner.run_scalars(SOME_LINKS, self._scope.rows(link.name), (lists, row, *drawn))[0]
            return [item_at(finds.start(c, row), place) for place in places]

        def sample(_: Results, k: int) -> Results:
            """A sample is in a random order already, so a sample of that takes its first, and draws nothing."""
            return self._links(
                finds, lists, row, (min(Whole(k), drawn[0]), drawn[1]) if drawn else (Whole(k), c.draw())
            )

        return self._results(finds, find, sample)

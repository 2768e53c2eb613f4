"""The queries of `ctx` in debug mode: each is checked and run from its description, as in compiled code."""

import functools
from collections.abc import Iterator
from dataclasses import make_dataclass
from typing import Any

import numpy as np

from tickfence.errors import ModelError
from tickfence.kernel import f32
from tickfence.model.context import Query
from tickfence.model.declare import Archetype
from tickfence.model.rules import Given, require_archetype
from tickfence.model.signature import is_kind
from tickfence.model.vectors import Vector
from tickfence.shm_layout.basics import GOLDEN
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import NONE
from tickfence.workers.queries import inputs
from tickfence.workers.queries.catalog import SAMPLE_SIZE
from tickfence.workers.queries.description import Description, Detail
from tickfence.workers.queries.sample import sample_hits
from ..entities.queries import QueryRunner
from .entities import Entity, is_number, is_whole, wrapped
from .numbers import VECTORS, Double, Single
from .scene import SystemView


def given(value: Any) -> Given:
    text = f"a {value._schema.name}" if isinstance(value, Entity) else repr(value)
    return Given(text, is_number(value), is_whole(value), len(value) if isinstance(value, Vector | tuple) else 0)


def _detail(detail: Detail, parts: Any) -> Any:
    scalar: Any = {float: Double, f32: Single}.get(detail.kind, detail.kind)
    return VECTORS[len(parts)](*parts) if detail.is_vector else scalar(parts[0])


@functools.cache
def _result_type(query: Description) -> Any:
    if query.record:
        names = ["other", *(detail.name for detail in query.details)]
        return make_dataclass(query.record.__name__, names, bases=(query.record,), frozen=True)
    return lambda other, *details: (other, *details) if details else other


class Results(Query[Any]):
    def __init__(self, ctx: "QueryMethods", store: Store, items: dict[int, Any]) -> None:
        """`items` are by row, in order."""
        self._ctx, self._store, self._items = ctx, store, items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())

    def __repr__(self) -> str:
        return f"<query of {self._store.schema.name}: {list(self)}>"

    def count(self) -> int:
        return len(self._items)

    def sample(self, k: int) -> "Results":
        SAMPLE_SIZE.check(given(k))
        runner, count = self._ctx._runner, len(self._items)
        array_at(runner.site.hits.data, np.uint32, count)[:] = list(self._items)  # it held them, and never shrinks
        count = sample_hits(self._store.table, runner.site, count, wrapped(k), self._ctx._draw())
        return Results(self._ctx, self._store, {row: self._items[row] for row in runner.hits(count).tolist()})


class QueryMethods:
    def __init__(self, scene: SystemView, own: Store) -> None:
        self._scene, self._own, self._runner = scene, own, QueryRunner()
        self._row = self._state = 0  # of the current entity, and its random stream
        self._met: dict[tuple[str, int], Entity] = {}

    def _draw(self, count: int = 1) -> int:
        self._state = wrapped(self._state + count * GOLDEN)
        return self._state

    def _store(self, archetype: Any, method: str) -> Store:
        require_archetype(method, given(archetype), is_kind(archetype, Archetype))
        return self._scene.store(archetype)

    def _other(self, store: Store, row: int) -> Entity:
        """One object for each entity, so that `is` compares them as it does in compiled code."""
        if (key := (store.schema.name, row)) not in self._met:
            self._met[key] = self._scene.other(store, row)
        return self._met[key]

    def _supply(self, store: Store, item: Any) -> Any:
        """The value of an input that is no argument."""
        match item:
            case inputs.OwnPosition():
                return self._scene.other(self._own, self._row).pos
            case inputs.Bound():
                return self._scene.word(self._own, item.binding(self._own.schema.name, store.schema.name))
            case inputs.DRAW:
                return self._draw()
            case inputs.SKIP_ME | inputs.OWN_ROW:
                return NONE if item is inputs.SKIP_ME and store is not self._own else self._row
        return item.value

    def _query(self, query: Description, /, *args: Any, **keywords: Any) -> Results:
        (_, _), (_, archetype), *named = query.signature.bind(self, *args, **keywords).arguments.items()
        store = self._store(archetype, query.name)
        query.check(store.schema, self._own.schema, {name: given(value) for name, value in named})
        if query.index == "ids" and not store.table.index.capacity:
            raise ModelError(f"Name {store.schema.name} in the system's own code, to look one up by id.")
        if query.index == "roster" and not store.table.roster.capacity:
            raise ModelError(
                f"This call of ctx.{query.name} must be spelt out in the system's own code, or a helper's."
            )
        values = {name: wrapped(value) if is_whole(value) else value for name, value in named}
        arguments = [values.get(item.name, item.default) for item in query.inputs if item.name]
        rows, details = self._runner.run(query, store, arguments, functools.partial(self._supply, store))
        items = {
            row: _result_type(query)(self._other(store, row), *map(_detail, query.details, parts))
            for row, *parts in zip(rows.tolist(), *(values.T.tolist() for values in details), strict=True)
        }
        return Results(self, store, items)

"""The methods of `ctx` that make queries, answered by the kernels that compiled systems use."""

import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tickfence.errors import ModelError
from tickfence.model.context import Contact, Context, Query
from tickfence.model.declare import Archetype
from tickfence.model.signature import is_kind
from tickfence.model.vectors import Vector
from tickfence.shm_layout.basics import GOLDEN
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import NONE
from tickfence.workers.queries import by_id, claimed, sample
from tickfence.workers.queries.site import Site, free_site
from ..contacts.kind import contacts_of
from ..contacts.listing import why_not_swept
from ..entities.queries import QueryRunner
from . import kernels
from .entities import Entity, is_whole, wrapped
from .numbers import VECTORS, Double
from .scene import SystemView, handle


def whole(value: Any, what: str) -> int:
    if not is_whole(value):
        raise ModelError(f"{what} must be a whole number, and is {value!r}. Wrap it in int().")
    return wrapped(value)


@dataclass(frozen=True)
class Touch(Contact[Any]):
    other: Any
    time: float
    point: Any
    normal: Any
    began: bool


class Results(Query[Any]):
    def __init__(self, batch: "QueryMethods", store: Store, items: dict[int, Any]) -> None:
        """`items` are by row, in order."""
        self._asker, self._store, self._items = batch, store, items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())

    def __repr__(self) -> str:
        return f"<query of {self._store.schema.name}: {list(self)}>"

    def count(self) -> int:
        return len(self._items)

    def sample(self, k: int) -> "Results":
        rows: Any = np.array(list(self._items), np.int64)
        batch, wanted = self._asker, whole(k, "The size of a sample")
        kept = batch._hits(kernels.keep_sample(self._store.table, batch._site, rows, len(rows), wanted, batch._draw()))
        return Results(batch, self._store, {row: self._items[row] for row in kept})


class QueryMethods(Context):
    def __init__(self, scene: SystemView, own: Store) -> None:
        self._scene, self._own = scene, own
        self._queries, self._site = QueryRunner(), Site()
        self._row = self._state = 0  # of the current entity, and its random stream
        self._met: dict[tuple[str, int], Entity] = {}
        weakref.finalize(self, free_site, self._site).atexit = False

    def _draw(self, count: int = 1) -> int:
        self._state = wrapped(self._state + count * GOLDEN)
        return self._state

    def _hits(self, count: int) -> list[int]:
        return array_at(self._site.hits.data, np.uint32, count).tolist() if count else []

    def _store(self, archetype: Any, method: str) -> Store:
        if not is_kind(archetype, Archetype):
            raise ModelError(f"The first argument of ctx.{method} is an archetype, such as Boid, not {archetype!r}.")
        return self._scene.store(archetype)

    def _spatial(self, archetype: Any, method: str, **points: Any) -> Store:
        store = self._store(archetype, method)
        name, dims = store.schema.name, store.schema.dims
        if not dims:
            raise ModelError(f"ctx.{method} needs positions, and {name} has no field `pos`. Add one, or use ctx.get.")
        for argument, point in points.items():
            if not isinstance(point, Vector | tuple) or len(point) != dims:
                raise ModelError(f"`{argument}` of ctx.{method} must be a Vec{dims}, as {name}.pos is, not {point!r}.")
        return store

    def _centre(self, method: str, instead: str) -> Any:
        """Where the last fence left `me`."""
        if not self._own.schema.dims:
            name = self._own.schema.name
            raise ModelError(f"ctx.{method} centres on `me`, and {name} has no field `pos`. Use ctx.{instead}.")
        return self._scene.other(self._own, self._row).pos

    def _own_row(self, store: Store) -> int:
        return self._row if store is self._own else NONE

    def _other(self, store: Store, row: int) -> Entity:
        """One object for each entity, so that `is` compares them as it does in compiled code."""
        if (key := (store.schema.name, row)) not in self._met:
            self._met[key] = self._scene.other(store, row)
        return self._met[key]

    def _results(self, store: Store, rows: Any) -> Results:
        return Results(self, store, {row: self._other(store, row) for row in map(int, rows)})

    def neighbors(self, archetype: Any, radius: float) -> Results:
        store, centre = self._spatial(archetype, "neighbors"), self._centre("neighbors", "within")
        return self._results(store, self._queries.within(store, centre, radius, self._own_row(store)))

    def within(self, archetype: Any, center: Any, radius: float) -> Results:
        store = self._spatial(archetype, "within", center=center)
        return self._results(store, self._queries.within(store, center, radius))

    def in_box(self, archetype: Any, lo: Any, hi: Any) -> Results:
        store = self._spatial(archetype, "in_box", lo=lo, hi=hi)
        return self._results(store, self._queries.box(store, "in_box", lo, hi))

    def centers_in_box(self, archetype: Any, lo: Any, hi: Any) -> Results:
        store = self._spatial(archetype, "centers_in_box", lo=lo, hi=hi)
        return self._results(store, self._queries.box(store, "centers_in_box", lo, hi))

    def nearest(self, archetype: Any, center: Any, k: int, max_distance: float = math.inf) -> Results:
        store = self._spatial(archetype, "nearest", center=center)
        return self._results(store, self._queries.nearest(store, center, whole(k, "`k`"), max_distance))

    def nearest_neighbors(self, archetype: Any, k: int, max_distance: float = math.inf) -> Results:
        store, centre = self._spatial(archetype, "nearest_neighbors"), self._centre("nearest_neighbors", "nearest")
        rows = self._queries.nearest(store, centre, whole(k, "`k`"), max_distance, self._own_row(store))
        return self._results(store, rows)

    def ray(self, archetype: Any, origin: Any, direction: Any, max_distance: float) -> Results:
        store = self._spatial(archetype, "ray", origin=origin, direction=direction)
        rows, distances = self._queries.ray(store, origin, direction, max_distance)
        hits = zip(rows.tolist(), distances, strict=True)
        return Results(self, store, {row: (self._other(store, row), Double(far)) for row, far in hits})

    def in_frustum(self, archetype: Any, planes: Any) -> Results:
        store = self._spatial(archetype, "in_frustum")
        return self._results(store, self._queries.in_frustum(store, planes))

    def _row_of(self, store: Store, entity_id: int) -> list[int]:
        if not store.table.index.capacity:
            raise ModelError(f"Name {store.schema.name} in the system's own code, to look one up by id.")
        return self._hits(by_id.get(store.table, self._site, entity_id))

    def get(self, archetype: Any, id: int) -> Results:
        store = self._store(archetype, "get")
        return self._results(store, self._row_of(store, whole(id, "An id")))

    def contacts(self, archetype: Any) -> Results:
        store, scene = self._store(archetype, "contacts"), self._scene
        if reason := why_not_swept(self._own.schema, store.schema):
            raise ModelError(reason)
        vector, touches = VECTORS[store.schema.dims], contacts_of(scene.engine).of(self._id)
        items = {
            row: Touch(scene.other(store, row), Double(time), vector(*point), vector(*normal), bool(began))
            for other_id, time, point, normal, began in touches
            for row in self._row_of(store, other_id)
        }
        return Results(self, store, items)

    @property
    def _id(self) -> int:
        return self._scene.other(self._own, self._row).id

    def sample(self, archetype: Any, k: int) -> Results:
        store, wanted = self._store(archetype, "sample"), whole(k, "The size of a sample")
        if not store.table.roster.capacity:
            raise ModelError("This call of ctx.sample must be spelt out in the system's own code, or a helper's.")
        return self._results(store, self._hits(sample.sample(store.table, self._site, wanted, self._draw())))

    def _partner(self, store: Store, prize: Store, role: int) -> Results:
        outcome, own = self._scene.outcome(prize.schema.name), handle(self._own, self._row)
        return self._results(store, self._hits(claimed.partner(store.table, self._site, outcome, own, role)))

    def won(self, archetype: Any) -> Results:
        store = self._store(archetype, "won")
        return self._partner(store, store, claimed.WINNER)

    def claimed_by(self, archetype: Any) -> Results:
        return self._partner(self._store(archetype, "claimed_by"), self._own, claimed.PRIZE)

"""The methods of `World` that ask where entities are."""

import functools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tickfence.model.declare import Archetype
from tickfence.operations.queries import QUERIES, serving
from tickfence.shm_layout.storage.store import Store
from .archetypes.population import Population
from .batches.asking import Asker, centres_for, radii_for
from .batches.watch import Watch
from .contacts.kind import contacts_of
from .core.engine import Engine
from .entities import inputs
from .entities.queries import QueryRunner
from .maps.shapes import shapes_of
from .support.gate import Gate, gated

Kind: TypeAlias = type[Archetype] | str
Ids: TypeAlias = NDArray[np.int64]


@gated
class _Queries:
    _gate: Gate

    @property
    def _open(self) -> Engine:
        raise NotImplementedError

    @functools.cached_property
    def _runner(self) -> QueryRunner:
        return QueryRunner()

    def _store(self, archetype: Kind) -> Store:
        return self._open.registry.find(archetype)[0].store

    def _query(self, name: str, archetype: Kind, *arguments: Any) -> Any:
        shapes_of(self._open).index(population := self._open.registry.find(archetype)[0])
        return self._runner.ask(serving(QUERIES[name], population.store.schema), population.store, arguments)

    @functools.cached_property
    def _asker(self) -> Asker:
        return Asker(self._open)

    def within_each(self, archetype: Kind, centers: ArrayLike, radius: ArrayLike) -> tuple[Ids, Ids]:
        """`(starts, ids)`: those within the radius of centre `i`, ascending, are `ids[starts[i]:starts[i + 1]]`."""
        population = self._open.registry.find(archetype)[0]
        centres = centres_for(population.store, centers, "within_each")
        return self._asker.within(population, centres, radii_for(len(centres), radius, "radius"))

    def nearest_each(
        self, archetype: Kind, centers: ArrayLike, k: int, max_distance: ArrayLike = math.inf
    ) -> tuple[Ids, NDArray[np.float64]]:
        """`(ids, distances)` of the `k` nearest to each centre, both `(n, k)`, padded with 0 and infinity."""
        population = self._open.registry.find(archetype)[0]
        centres = centres_for(population.store, centers, "nearest_each")
        limits = radii_for(len(centres), max_distance, "max_distance")
        return self._asker.nearest(population, centres, inputs.whole_number(k, "k"), limits)

    def watch(self, observers: Kind, archetype: Kind, radius: float) -> Watch:
        """An object whose `update()` finds who is within `radius` of each observer, and who entered and left."""

        def find() -> tuple[Asker, Population, Population]:
            registry = self._open.registry
            return self._asker, registry.find(observers)[0], registry.find(archetype)[0]

        return Watch(find, radius, self._gate)

    def within(self, archetype: Kind, center: ArrayLike, radius: float) -> Ids:
        """The ids within `radius` of a point, ascending."""
        return self._query("within", archetype, center, radius)

    def in_box(self, archetype: Kind, lo: ArrayLike, hi: ArrayLike) -> Ids:
        """The ids whose extent touches a box, ascending."""
        return self._query("in_box", archetype, lo, hi)

    def centers_in_box(self, archetype: Kind, lo: ArrayLike, hi: ArrayLike) -> Ids:
        """The ids whose centre is in a box, leaving out its maximum faces, ascending."""
        return self._query("centers_in_box", archetype, lo, hi)

    def nearest(self, archetype: Kind, center: ArrayLike, k: int, max_distance: float = math.inf) -> Ids:
        """The `k` nearest ids, nearest first; ties go to the lower id."""
        return self._query("nearest", archetype, center, k, max_distance)

    def in_frustum(self, archetype: Kind, planes: ArrayLike) -> Ids:
        """The ids not wholly outside any plane, ascending. A plane is `(normal..., offset)`."""
        return self._query("in_frustum", archetype, planes)

    def ray(
        self, archetype: Kind, origin: ArrayLike, direction: ArrayLike, max_distance: float = math.inf
    ) -> tuple[Ids, NDArray[np.float64]]:
        """The ids that a ray enters and the distance to each, nearest first."""
        return self._query("ray", archetype, origin, direction, max_distance)

    def contacts(self, first: Kind, second: Kind) -> NDArray[Any]:
        """What touched in the last tick's move: a structured array of `a`, `b`, `time` and `began`, by time."""
        return contacts_of(self._open).between(self._store(first), self._store(second))

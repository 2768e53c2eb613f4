"""Geometry as a kind of state. Entities hold the codes, so this keeps only an index, and the coordinate system."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, cast

from tickfence.effects.compiled import names_read
from tickfence.effects.resources import Members
from tickfence.errors import CapacityError
from tickfence.operations.maps.shapes import Pieces
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.schema import GEOMETRY
from ..archetypes.population import Population
from ..archetypes.registry import Registry
from ..core.engine import Engine
from ..plan.tick_plan import TickPlan
from ..state import manifest
from ..state.archive import Archive
from ..state.kind import StateKind
from ..support.signals import uninterrupted
from .layers import MapLayer, require_on_grid, require_same_crs, wkt_of

if TYPE_CHECKING:
    from ..state.viewport import Layer, Viewport
    from .drawing import Tracing
    from .outlines import OutlineStore


class Shapes(StateKind):
    name = "shapes"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self.first_layer = MapLayer("")  # that had a coordinate system
        self._stores: dict[Population, OutlineStore] = {}
        self._tracings: dict[Population, Tracing] = {}
        self._used: list[tuple[Population, bool]] = []  # by the systems that are due, and whether they draw points
        registry.on_change.append(self._follow_archetypes)

    def _follow_archetypes(self) -> None:
        for holder in (self._stores, self._tracings):
            for population in holder.keys() - set(self.registry):
                del holder[population]
        for population, store in self._stores.items():
            store.outlines.column = population.store.schema.columns_of(GEOMETRY)[0]

    @contextlib.contextmanager
    def loading(self, layers: Iterable[MapLayer]) -> Iterator[None]:
        """Check some layers before a block loads them."""
        first = self.first_layer
        for layer in layers:
            if (wkt := wkt_of(layer)) and first.crs:
                require_same_crs(layer, first)
            elif wkt:
                first = MapLayer(os.path.basename(layer.name), wkt)
            require_on_grid(layer, self.registry.grid)
        yield
        self.first_layer = first

    def index(self, population: Population, needs_pieces: bool = False) -> None:
        """Make an archetype's geometries ready for queries, if it has any."""
        if not population.store.schema.has_geometry:
            return
        from .outlines import OutlineStore

        population.keep_index()
        with uninterrupted():
            try:
                if population not in self._stores:
                    self._stores[population] = OutlineStore(population.store)
                self._stores[population].refresh(needs_pieces)
            except MemoryError:
                raise CapacityError(f"There is not enough memory for the geometry of {population.name}.") from None

    def attach(self, plan: TickPlan) -> None:
        shaped = [population for population in self.registry if population.store.schema.has_geometry]
        named, drawn = (names_read(plan.systems if shaped else (), kind, planned=True) for kind in (Members, Pieces))
        self._used = [(population, population.name in drawn) for population in shaped if population.name in named]

    @property
    def is_unused(self) -> bool:
        return not self._used

    def before_ticks(self) -> None:
        for population, needs_pieces in self._used:
            self.index(population, needs_pieces)

    def save(self, archive: Archive) -> None:
        if self.first_layer.crs:
            archive.manifest["crs"] = {"wkt": self.first_layer.crs, "layer": self.first_layer.name}

    def restore(self, archive: Archive) -> None:
        entry = archive.manifest.get("crs", {"wkt": "", "layer": ""})
        self.first_layer = MapLayer(manifest.text(entry["layer"]), manifest.text(entry["wkt"]))

    def draw(self, viewport: "Viewport") -> list["Layer"]:
        if viewport.diagram is not None:  # there they are entities like any others
            return []
        for population in (population for population in self.registry if population.store.schema.has_geometry):
            from .drawing import Tracing

            self._tracings.setdefault(population, Tracing(population.store))
        return [tracing.layer(viewport) for tracing in self._tracings.values()]


def shapes_of(engine: Engine) -> Shapes:
    return cast(Shapes, engine.kinds[Shapes.name])

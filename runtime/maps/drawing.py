"""An archetype's geometries as a layer of a picture, with no more vertices than a screen can show."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.model.maps.extra import geo
from tickfence.shm_layout.spatial.settings import corners
from tickfence.shm_layout.storage.schema import GEOMETRY
from tickfence.shm_layout.storage.store import Store
from ..entities import sampling
from ..state.colouring import usual_colouring
from ..state.viewport import Layer, Viewport
from .outlines import vertices_of

MOST_SHAPES, MOST_VERTICES = 50_000, 200_000
_FINEST = 2048  # pixels across the window


def _thinned(points: NDArray[Any], rings: NDArray[np.int64], window: NDArray[Any]) -> NDArray[np.bool_]:
    """Which vertices to draw: the ends of rings, one for each pixel, and the ends of each run that is out of sight."""
    for pixels in (_FINEST >> coarser for coarser in range(5)):
        scaled = np.floor((points - window[:2]) * (pixels / (window[2:] - window[:2]).max()))
        is_far = ((scaled < 0) | (scaled > pixels)).any(axis=1)
        cells = np.where(is_far[:, None], np.sign(scaled - scaled.clip(0, pixels)) - 2, scaled)
        kept = np.append(True, (cells[1:] != cells[:-1]).any(axis=1))
        kept[:-1] |= kept[1:] & is_far[:-1]
        kept[rings[:-1]] = kept[rings[1:] - 1] = True
        if np.count_nonzero(kept) <= MOST_VERTICES:
            break
    return kept


class Tracing:
    """It keeps the last picture's outlines, as those seldom change."""

    def __init__(self, store: Store) -> None:
        self._store, self._origin = store, np.array(store.grid.origin or (0, 0))
        self._codes, self._window = np.zeros(1, np.int64), np.zeros(4)

    def _measure(self, codes: NDArray[np.int64]) -> None:
        shapely = geo("shapely")
        self._shapes = shapely.orient_polygons(self._store.decoded(GEOMETRY, codes))  # for a renderer that counts turns
        self._bounds, self._areas = shapely.bounds(self._shapes) - np.tile(self._origin, 2), shapely.area(self._shapes)
        self._codes, self._window = codes, np.zeros(4)

    def _trace(self, viewport: Viewport, window: NDArray[Any]) -> None:
        """The largest come first, so that none hides another."""
        seen = np.flatnonzero(viewport.meets(self._bounds[:, :2], self._bounds[:, 2:]))
        lengths = np.hypot(*(self._bounds[seen, 2:] - self._bounds[seen, :2]).T)
        self._drawn, self._arrays = seen[np.lexsort((-lengths, -self._areas[seen]))][:MOST_SHAPES], {}
        self._note = f"the largest {MOST_SHAPES:,} are drawn" * (len(seen) > MOST_SHAPES)
        if len(seen):
            points, rings, owners, is_area = vertices_of(self._shapes[self._drawn], self._origin)
            kept = _thinned(points, rings, window)
            self._arrays = {"vertices": points[kept].T, "rings": np.append(0, np.cumsum(kept))[rings], "areas": is_area}
            self._arrays["first_rings"] = np.searchsorted(owners, np.arange(len(self._drawn) + 1))
        self._window = window

    def layer(self, viewport: Viewport) -> Layer:
        store, schema, drawn = self._store, self._store.schema, sampling.NO_ROWS
        is_on = viewport.switches.get(schema.name, True)
        layer = Layer(schema, "shapes", store.table.population, usual_colouring(schema, is_alone=True), is_on)
        if is_on and layer.count:
            rows = store.rows_by_id()
            if not np.array_equal(codes := store.gather(GEOMETRY, rows), self._codes):
                self._measure(codes)
            if not np.array_equal(window := np.ravel(viewport.window or corners(store.grid)), self._window):
                self._trace(viewport, window)
            drawn, layer.note, layer.facts["area"] = rows[self._drawn], self._note, float(self._areas.sum())
            layer.arrays = self._arrays and self._arrays | {"ids": store.column(0).take(drawn)}
        layer.paint = sampling.paint(store, viewport.colouring(schema, layer.usual), drawn)
        return layer

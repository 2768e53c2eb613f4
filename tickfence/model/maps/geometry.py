"""`Geometry`: polygons or lines as a field, and the check on what Python gives for one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import CapacityError, ConfigError
from tickfence.shm_layout.basics import F32_MAX
from tickfence.shm_layout.spatial.settings import Grid, corners, wrapped_axes
from tickfence.shm_layout.storage.interned import objects
from tickfence.shm_layout.storage.schema import FieldType
from .extra import geo
from .text import is_gap

MOST_VERTICES = 2**24  # of one geometry
_HELD = (1, 2, 3, 5, 6)  # shapely's numbers of lines, rings and polygons, single and multiple
Place = Callable[[int], str]  # names a row in a message


class Geometry:
    """The type of the field `geometry`: polygons with holes, or lines, in one part or several.

    It makes its archetype static and 2D, and gives it a read-only `pos`. From Python, its values are shapely's.
    """

    def __init__(self, *_: Any, **__: Any) -> None:
        raise ConfigError("Geometry is only the type of a field. Make its values with shapely, such as `shapely.box`.")


class GeometryType(FieldType):
    is_interned = True

    @property
    def zero(self) -> Any:
        return 0

    def from_interned(self, values: NDArray[Any]) -> NDArray[Any]:
        return geo("shapely").from_wkb(values)


GEOMETRY_FIELD = GeometryType("Geometry", int)


def parsed(given: Any, place: Place) -> NDArray[Any]:
    """An array of shapely's geometries, from those, from WKB or from WKT. A missing one is None."""
    shapely, array = geo("shapely"), np.asarray(given, object)
    items = array.ravel().tolist()
    for index, item in enumerate(items):
        try:
            if is_gap(item) or (isinstance(item, str) and not item.strip()):
                items[index] = None
            elif isinstance(item, bytes | str):
                is_wkt = isinstance(item, str) and not item.startswith(("00", "01"))
                items[index] = (shapely.from_wkt if is_wkt else shapely.from_wkb)(item)
            elif not isinstance(item, shapely.Geometry):
                raise ConfigError(f"{place(index)} is {item!r:.80}, which is no geometry. Make one with shapely.")
        except (shapely.errors.ShapelyError, NotImplementedError) as error:
            raise ConfigError(f"{place(index)} is not a valid geometry: {str(error).strip()}. Correct it.") from None
    return objects(items, len(items)).reshape(array.shape)


def first_row(flags: Any) -> list[int]:
    """The first whose flag is set, as a list of one or none."""
    return np.flatnonzero(flags)[:1].tolist()


def checked_shapes(given: Any, place: Place) -> NDArray[Any]:
    """Valid polygons and lines, in 2D."""
    shapely, shapes = geo("shapely"), parsed(given, place)
    flat = shapes.ravel()
    for row in first_row(shapely.is_missing(flat) | shapely.is_empty(flat)):
        raise ConfigError(f"{place(row)} is empty, and a geometry is needed. Fill or remove the row.")
    for row in first_row(~np.isin(shapely.get_type_id(flat), _HELD)):
        is_point = flat[row].geom_type == "Point"
        remedy = "For points, declare `pos: Vec2` instead." if is_point else "Split it with `shapely.get_parts`."
        raise ConfigError(f"{place(row)} is a {flat[row].geom_type}, and a Geometry is polygons or lines. {remedy}")
    for row in first_row((counts := shapely.get_num_coordinates(flat)) > MOST_VERTICES):
        limit = f"a geometry can have {MOST_VERTICES:,}. Use `shapely.simplify`"
        raise CapacityError(f"{place(row)} has {counts[row]:,} vertices, and {limit}.")
    for row in first_row(~shapely.is_valid(flat)):
        reason = shapely.is_valid_reason(flat[row])
        raise ConfigError(f"{place(row)} is not a valid geometry: {reason}. Mend it, as with `shapely.make_valid`.")
    return shapely.force_2d(flat).reshape(shapes.shape)


def _require_reachable(bounds: NDArray[Any], grid: Grid, place: Place) -> None:
    """On a torus, queries look one lap each way."""
    lo, hi = corners(grid)
    room = np.where(wrapped_axes(grid), hi - lo, F32_MAX**0.5 / 4)
    for row in first_row(((bounds[:, :2] < lo - room) | (bounds[:, 2:] > hi + room)).any(axis=1)):
        far = "more than a lap outside this torus" if any(wrapped_axes(grid)) else "too far from the grid for float32"
        raise ConfigError(f"{place(row)} reaches {far}. Check its coordinates, and the grid's.")


def as_stored(given: Any, grid: Grid, what: str) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Checked geometries as WKB, and for each a point on the map that is in it or on it, also in float32."""
    shapely, origin, place = geo("shapely"), np.array(grid.origin or (0, 0), float), f"{what} in row {{}}".format
    shapes = checked_shapes(given, place)
    flat = shapes.ravel()
    _require_reachable(shapely.bounds(flat) - np.tile(origin, 2), grid, place)
    places = shapely.get_coordinates(shapely.point_on_surface(flat))
    rounded = (places - origin).astype(np.float32) + origin
    for row in np.flatnonzero(~shapely.intersects_xy(flat, *rounded.T) & (shapely.get_dimensions(flat) == 2)):
        places[row] = shapely.get_coordinates(flat[row])[0]
    stored = shapely.to_wkb(flat, output_dimension=2, byte_order=1)
    return stored.reshape(shapes.shape), places.reshape(*shapes.shape, 2)

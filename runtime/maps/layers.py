"""The checks on a layer from a map's file: it lies on the grid, and in the coordinate system of those before it."""

from typing import Any, NamedTuple

import numpy as np

from tickfence.errors import ConfigError
from tickfence.model.maps.extra import geo
from tickfence.shm_layout.spatial.settings import Grid

_DEGREES = {("OGC", "CRS84"), ("OGC", "CRS84h"), ("EPSG", "4979")}  # WGS 84 with its axes swapped, or with a height


class MapLayer(NamedTuple):
    name: str  # as a message calls it
    crs: str = ""  # in any form that GDAL knows; empty if the layer does not say
    bounds: Any = None  # the least x and y, and the greatest; None if it is empty


def _box(lo: Any, hi: Any) -> str:
    return " to ".join(f"({x:.10g}, {y:.10g})" for x, y, *_ in (lo, hi))


def require_on_grid(layer: MapLayer, grid: Grid) -> None:
    if layer.bounds is not None and (
        np.any(layer.bounds[:2] > np.array(grid.hi[:2])) or np.any(layer.bounds[2:] < np.array(grid.lo[:2]))
    ):
        raise ConfigError(
            f"{layer.name} spans {_box(layer.bounds[:2], layer.bounds[2:])}, which is wholly outside the grid, "
            f"{_box(grid.lo, grid.hi)}. Give the Grid the layer's extent, or reproject the layer."
        )


def _parsed(layer: MapLayer) -> Any:
    """Its coordinate system without that of heights; None if it is tied to no place on Earth."""
    make = geo("rasterio.crs").CRS.from_user_input
    try:
        with geo("rasterio").Env():
            about = (crs := make(layer.crs)).to_dict(projjson=True)
            if about["type"] == "EngineeringCRS":
                return None
            return make(about["components"][0]) if "components" in about else crs
    except ValueError as error:
        raise ConfigError(f"{layer.name} has a coordinate system that GDAL cannot read: {error}") from None


def wkt_of(layer: MapLayer) -> str:
    crs = _parsed(layer) if layer.crs else None
    return crs.to_wkt(version="WKT2_2019") if crs else ""


def projjson_of(wkt: str) -> dict[str, Any] | None:
    return geo("rasterio.crs").CRS.from_wkt(wkt).to_dict(projjson=True) if wkt else None


def _code(crs: Any) -> tuple[str, str] | None:
    return ("EPSG", "4326") if (code := crs.to_authority()) in _DEGREES else code


def _name(crs: Any) -> str:
    name, code = crs.to_dict(projjson=True).get("name", "unknown"), _code(crs)
    return f"{name} ({':'.join(code)})" if code else crs.to_proj4() or name


def require_same_crs(layer: MapLayer, first: MapLayer) -> None:
    own, other = _parsed(layer), _parsed(first)
    if own != other and (_code(own) is None or _code(own) != _code(other)):
        raise ConfigError(
            f"{layer.name} is in {_name(own)}, but an earlier layer ({first.name}) is in {_name(other)}. Nothing is "
            "reprojected: convert one of them, as with geopandas' `to_crs` or `rio warp`."
        )

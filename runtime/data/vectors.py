"""Layers of points, lines or polygons: files that pyogrio reads, GeoParquet, and the places of their points."""

import contextlib
import functools
import json
import re
import warnings
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.model.maps.extra import geo
from tickfence.model.maps.geometry import first_row, parsed
from tickfence.shm_layout.storage.schema import GEOMETRY
from .arrow import pa
from .names import Sheet
from .text import Place

_JSON = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{[\s\0]*"')
_SHAPEFILE, _GEOPACKAGE, _FLATGEOBUF = b"\0\0\x27\x0a", b"SQLite format 3\0", b"fgb\x03"
_GEO = b"geo"  # the key of GeoParquet's metadata


def with_shapes(sheet: Sheet, heading: str, crs: str) -> Sheet:
    """A sheet that knows which column has its geometry. That is called `geometry`, unless another one is."""
    at, headings = sheet.headings.index(heading), list(sheet.headings)
    headings[at] = heading if GEOMETRY in headings else GEOMETRY
    return sheet._replace(headings=headings, shapes=at, crs=crs)


def with_geoparquet(sheet: Sheet, metadata: dict[bytes, bytes] | None) -> Sheet:
    if _GEO not in (metadata or {}):
        return sheet
    try:
        about = json.loads((metadata or {})[_GEO])
        column = about["columns"][heading := about["primary_column"]]
        crs, encoding = column.get("crs", "OGC:CRS84"), column["encoding"]
    except (KeyError, TypeError, AttributeError):
        raise ConfigError(
            f"{sheet.name} has GeoParquet's metadata, but not as that is specified. Save it again."
        ) from None
    if encoding != "WKB":
        raise ConfigError(f"{sheet.name} holds its geometry as '{encoding}'. Save it with geometry_encoding='WKB'.")
    return (
        with_shapes(sheet, heading, json.dumps(crs) if isinstance(crs, dict) else crs or "")
        if heading in sheet.headings
        else sheet
    )


def geoparquet_metadata(crs: dict[str, Any] | None) -> dict[bytes, str]:
    column: Any = {"encoding": "WKB", "geometry_types": [], "crs": crs}
    return {_GEO: json.dumps({"version": "1.0.0", "primary_column": GEOMETRY, "columns": {GEOMETRY: column}})}


def is_vector_file(data: bytes) -> bool:
    if data.startswith(b"PK\x03\x04") and zipfile.is_zipfile(BytesIO(data)):
        return any(name.lower().endswith(".shp") for name in zipfile.ZipFile(BytesIO(data)).namelist())
    return data.startswith((_SHAPEFILE, _GEOPACKAGE, _FLATGEOBUF)) or bool(_JSON.match(data))


def _layer(source: Any, path: Path, archetype: str) -> int:
    """The one layer that there is, or else the one that is named as the archetype is."""
    layers = geo("pyogrio").list_layers(source).tolist()
    names = [name for name, kind in layers if kind]
    own = [name for name in names if name.casefold() in (archetype.casefold(), f"{archetype.casefold()}s")]
    if len(chosen := own or names) != 1:
        listed = f"the layers {', '.join(map(repr, names))}, and none named {archetype}" if names else "no geometry"
        raise ConfigError(f"{path} has {listed}. Give `spawn_from` one, from `geopandas.read_file(path, layer=...)`.")
    return [name for name, _ in layers].index(chosen[0])


def _require_every_feature(path: Path, text: bytes, rows: int) -> None:
    """GDAL passes over a feature of GeoJSON whose type is misspelt, without a word."""
    with contextlib.suppress(json.JSONDecodeError):
        if (count := len(json.loads(text).get("features", ()))) > rows:
            raise ConfigError(
                f"""Only {rows} of the {count} features of {path} have "type": "Feature". Correct the rest."""
            )


def read_vector_file(path: Path, data: bytes, archetype: str) -> Sheet:
    pyogrio, source, options = geo("pyogrio"), data, {}
    if _JSON.match(data):
        source, options = data.decode(json.detect_encoding(data)).encode(), {"DATE_AS_STRING": "YES"}
    elif data.startswith(_SHAPEFILE) and not any(path.with_suffix(end).exists() for end in (".dbf", ".DBF")):
        raise ConfigError(f"{path} has no {path.stem}.dbf beside it, which holds its fields. Keep the files together.")
    elif data.startswith(_SHAPEFILE) or path.with_name(f"{path.name}-wal").exists():  # it is more than this file
        source = path.absolute()  # type: ignore[assignment]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*non conformant file extension")
            read = functools.partial(pyogrio.read_arrow, source, layer=_layer(source, path, archetype), **options)
            about, table = read()
            try:
                table.validate(full=True)
            except pa.ArrowInvalid:  # an old shapefile, which does not name its encoding
                about, table = read(encoding="cp1252")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        cause = re.sub(r"(Layer )?'?(/vsi|pyogrio_)[^\s']*'?", "it", str(error)).split(";")[0].rstrip(". ")
        raise ConfigError(f"Cannot read {path}: {cause}. Check that it is whole, and a map's file.") from None
    if options:
        _require_every_feature(path, source, table.num_rows)
    sheet = Sheet(str(path), table.column_names, dict(enumerate(table.columns)), table.num_rows)
    return with_shapes(sheet, about["geometry_name"] or "wkb_geometry", about["crs"] or "")


def cells_of(column: Any) -> Any:
    return column.to_pylist() if isinstance(column, pa.Array | pa.ChunkedArray) else column


def points_of(column: Any, dims: int, place: Place, is_needed: bool) -> NDArray[Any] | None:
    """The places of a column of points. If it has something else, None or a refusal."""
    shapely, shapes = geo("shapely"), parsed(cells_of(column), place)
    is_point = np.isin(shapely.get_type_id(shapes), (0, 4)) & (shapely.get_num_coordinates(shapes) == 1)
    if not is_point.all() and not is_needed:
        return None
    for row in first_row(~is_point):
        if not shapes[row]:
            raise ConfigError(f"{place(row)} is empty, and a position is needed. Fill or remove the row.")
        remedy = "Declare `geometry: Geometry`, or give points, as from `representative_point()`"
        raise ConfigError(f"{place(row)} is a {shapes[row].geom_type}, and a position is one point. {remedy}.")
    places = shapely.get_coordinates(shapes, include_z=dims == 3)
    for row in first_row(~np.isfinite(places).all(axis=1)):
        raise ConfigError(f"{place(row)} is {shapes[row]}, and a position is {dims} finite numbers. Correct the row.")
    return places

"""A raster's values from a file that rasterio reads. Each cell takes the pixel that holds its centre."""

import contextlib
import math
import os
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.model.maps.extra import geo
from tickfence.shm_layout.spatial.settings import Grid
from tickfence.shm_layout.storage.arena import require_memory
from tickfence.shm_layout.storage.schema import Field
from ..support.paths import existing
from .layers import MapLayer

_NUDGE = 1e-7  # of a pixel, so that rounding sends all the centres that lie on edges one way


def is_file_for(field: Field, value: Any) -> bool:
    """Text names a file, unless it could be the field's value."""
    return isinstance(value, os.PathLike) or (isinstance(value, str) and not (field.type.members or field.type.is_text))


def _mapped(transform: Any, x: Any, y: Any) -> list[Any]:
    return [a * x + b * y + c for a, b, c in (transform[:3], transform[3:6])]


class RasterFile:
    def __init__(self, given: str | os.PathLike[str], grid: Grid) -> None:
        self._path, self._grid, rasterio = existing(given), grid, geo("rasterio")
        if len(grid.lo) != 2:
            raise ConfigError(f"{self._path} is a 2D map, and the grid is 3D. Give `fill` an array.")
        with self._opened() as file:
            is_placed, self._size = not file.transform.is_identity or bool(file.crs), (file.width, file.height)
            if (not is_placed and (file.gcps[0] or file.rpcs)) or file.transform.is_degenerate:
                raise ConfigError(f"{self._path} is not on a regular grid of the map. Put it on one with `rio warp`.")
            stretched = rasterio.transform.from_bounds(*grid.lo, *grid.hi, *self._size)
            self._to_map, crs = file.transform if is_placed else stretched, file.crs.to_wkt() if file.crs else ""
        corners = np.transpose(_mapped(self._to_map, *np.multiply([(0, 0), (0, 1), (1, 0), (1, 1)], self._size).T))
        self.layer = MapLayer(str(self._path), crs, np.concatenate([corners.min(axis=0), corners.max(axis=0)]))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        rasterio = geo("rasterio")
        try:
            with warnings.catch_warnings(), rasterio.Env(AAIGRID_DATATYPE="Float64"):
                warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
                with rasterio.open(self._path.absolute()) as file:
                    yield file
        except rasterio.errors.RasterioError as error:
            cause = str(error.__cause__ or error).rstrip(". ")
            raise ConfigError(f"Cannot read {self._path}: {cause}. Check that it is a whole raster file.") from None

    @property
    def sides(self) -> tuple[int, ...]:
        """The shape that gives the grid cells of its pixels' size."""
        across, down = (self._to_map.a, self._to_map.d), (self._to_map.b, self._to_map.e)
        edges = [math.hypot(*step) for step in ((across, down) if abs(across[0]) >= abs(across[1]) else (down, across))]
        return tuple(
            max(round((hi - lo) / edge), 1) for lo, hi, edge in zip(self._grid.lo, self._grid.hi, edges, strict=True)
        )

    def _bands(self, file: Any, window: Any, field: Field) -> Any:
        """One masked array of pixels for each of the field's scalars. A grey picture has three that are alike."""
        numbers = [number for number, role in zip(file.indexes, file.colorinterp, strict=True) if role.name != "alpha"]
        bands: Any = file.read(numbers, window=window, masked=True) if numbers else ()
        if field.type.width == 1 and len(bands) == 3 and (bands == bands[0]).all():
            bands, numbers = bands[:1], numbers[:1]
        if len(bands) != field.type.width:
            has = f"{len(file.subdatasets)} data sets" if not numbers else f"{len(bands)} band{'s' * (len(bands) > 1)}"
            raise ConfigError(
                f"{self._path} has {has}, and '{field.name}' takes {field.type.width}. Save a file with just what it "
                "needs, as with `rio stack --bidx`."
            )
        scales, offsets = (np.array(each)[np.array(numbers) - 1, None, None] for each in (file.scales, file.offsets))
        return bands * scales + offsets if (scales != 1).any() or offsets.any() else bands

    def values(self, field: Field, centres: list[NDArray[Any]]) -> NDArray[Any]:
        """The field's value at each point, whose x and y are given as shares of the grid."""
        x, y = (lo + (hi - lo) * each for lo, hi, each in zip(self._grid.lo, self._grid.hi, centres, strict=True))
        pixels = [np.floor(each + _NUDGE) for each in _mapped(~self._to_map, x, y)]
        columns, rows = (each.clip(0, size - 1).astype(np.int64) for each, size in zip(pixels, self._size, strict=True))
        window = tuple((int(each.min()), int(each.max()) + 1) for each in (rows, columns))
        with self._opened() as file:
            size = math.prod(end - start for start, end in window) * file.count
            require_memory(size * 16, f"the {size:,} pixels of {self._path} that lie on the grid")
            taken = np.moveaxis(self._bands(file, window, field)[:, rows - window[0][0], columns - window[1][0]], 0, -1)
        values, default = taken.data, np.ravel(field.default)
        is_gap = (
            np.ma.getmaskarray(taken) | (values != values) | ((columns != pixels[0]) | (rows != pixels[1]))[..., None]
        )
        if field.type.is_text:
            values, default = (
                np.char.mod("%.15g" if values.dtype.kind == "f" else "%d", values).astype(object),
                np.array(field.default.text, object),
            )
        elif values.dtype == np.uint64:  # beside a signed default it would become a float
            values = np.where(is_gap, 0, values)
            values = values.astype(np.int64 if values.max() < 2**63 else np.float64)
        return np.where(is_gap, default, values).reshape(*columns.shape, *field.type.shape)

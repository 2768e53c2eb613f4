"""One query from Python, answered by the kernels that systems use."""

import math
import weakref
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.kernel import Const, F32x4, F64x4, Ptr, f32, kernel
from tickfence.kernel.ops import view
from tickfence.model.values import as_numbers
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.store import PAIR, Store
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.queries import box, frustum, nearest, ray, sphere
from tickfence.workers.queries.site import Batch, Site, free_site, room_for_hits


@kernel
def _ask(
    shape: Shape,
    name: Const[str],
    table: Table,
    site: Site,
    batch: Batch,
    points: Ptr[f32],
    size: float,
    k: int,
    skip_row: int,
) -> int:
    """Vectors cannot be passed from Python, so they come as an array."""
    first, second = view(points, F32x4)[0], view(points, F32x4)[1]
    room_for_hits(site, 0)
    if name == "within":
        return sphere.within(shape, False, table, site, batch, first, size, skip_row)
    if name == "nearest":
        return nearest.nearest(shape, table, site, batch, first, k, size, skip_row)
    if name == "ray":
        return ray.ray(shape, table, site, first, second, size)
    if name == "in_frustum":
        for index in range(k):
            frustum.set_plane(site, index, view(points, F64x4)[index])
        return frustum.in_frustum(shape, table, site, k)
    return box.in_box(shape, False, name == "centers_in_box", table, site, batch, first, second)


def _number(value: Any, name: str) -> float:
    if not isinstance(value, Real):
        raise ConfigError(f"{name}={value!r} must be a number.")
    try:
        return float(value)
    except OverflowError:
        return -math.inf if value < 0 else math.inf


class QueryRunner:
    """Each method returns rows, in the order that a system would see them."""

    def __init__(self) -> None:
        self.site, self._nobody = Site(), Batch()
        self._used = False

    def _run(
        self, store: Store, name: str, points: Any, size: float = 0, k: int = 0, skip_row: int = NONE
    ) -> NDArray[np.int64]:
        if not self._used:
            self._used = True
            weakref.finalize(self, free_site, self.site).atexit = False
        count = _ask(store.shape, name, store.table, self.site, self._nobody, points, size, k, skip_row)
        return array_at(self.site.hits.data, np.uint32, count).astype(np.int64)

    @staticmethod
    def _points(store: Store, method: str, **points: Any) -> NDArray[np.float32]:
        schema, packed = store.schema, np.zeros((2, 4), np.float32)
        if not schema.dims:
            raise ConfigError(f"`{method}` needs positions, and {schema.name} has no field `pos`. Use `read`.")
        for row, (name, point) in zip(packed, points.items(), strict=False):
            given = as_numbers(point, f"`{name}`")
            if given.shape != (schema.dims,):
                raise ConfigError(
                    f"`{name}` must be {schema.dims} numbers, as {schema.name} is {schema.dims}D, not {point!r}."
                )
            with np.errstate(over="ignore"):
                row[: schema.dims] = given
        return packed

    def within(self, store: Store, center: Any, radius: Any, skip_row: int = NONE) -> NDArray[np.int64]:
        return self._run(
            store, "within", self._points(store, "within", center=center), _number(radius, "radius"), 0, skip_row
        )

    def box(self, store: Store, method: str, lo: Any, hi: Any) -> NDArray[np.int64]:
        return self._run(store, method, self._points(store, method, lo=lo, hi=hi))

    def nearest(self, store: Store, center: Any, k: Any, max_distance: Any, skip_row: int = NONE) -> NDArray[np.int64]:
        if not isinstance(k, Integral):
            raise ConfigError(f"k={k!r} must be a whole number.")
        points, limit = self._points(store, "nearest", center=center), _number(max_distance, "max_distance")
        return self._run(store, "nearest", points, limit, min(max(int(k), 0), 2**62), skip_row)

    def ray(
        self, store: Store, origin: Any, direction: Any, max_distance: Any
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        points = self._points(store, "ray", origin=origin, direction=direction)
        rows = self._run(store, "ray", points, _number(max_distance, "max_distance"))
        return rows, array_at(self.site.pairs.data, PAIR, len(rows))["key"].copy().view(np.float64)

    def in_frustum(self, store: Store, planes: Any) -> NDArray[np.int64]:
        self._points(store, "in_frustum")
        given, dims = as_numbers(planes, "`planes`"), store.schema.dims
        if given.size and (given.ndim != 2 or given.shape[1] != dims + 1):
            raise ConfigError(
                f"`planes` has shape {given.shape}. Give rows of {dims + 1} numbers: a normal, then an offset."
            )
        given = given.reshape(-1, dims + 1)
        packed = np.zeros((len(given) + 1, 4))
        packed[:-1, :dims], packed[:-1, 3] = given[:, :dims], given[:, dims]
        return self._run(store, "in_frustum", packed, k=len(given))

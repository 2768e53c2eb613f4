"""`in_box` and `centers_in_box`."""

from typing import Any

from ...shm_layout.basics import every
from ...shm_layout.native import Const, F32x4, Vec, inline, kernel
from ...shm_layout.native.ops import stack
from ...shm_layout.spatial.cells import Shape
from ...shm_layout.structs import NONE, Table
from .scan import scan_clusters, scan_tile
from .site import Asker, Site, Window
from .tile import has_tile
from .walk import on_axis, open_window, walk_box


@inline
def corner_towards(shape: Shape, values: Any, sign: Any) -> Any:
    """The corner of each extent that lies this way, where `sign` is 1 or -1 for each axis."""
    dims = len(shape.axes)
    return [values[axis] + sign[axis] * values[dims + axis] if shape.boxes else values[axis] for axis in shape.axes]


@inline
def _in_box(shape: Shape, probe: Any, values: Any, seam: bool) -> Vec:
    window, centres = probe
    lo = values if centres else corner_towards(shape, values, (-1, -1, -1))
    hi = values if centres else corner_towards(shape, values, (1, 1, 1))
    return all([on_axis(window, axis, lo[axis], hi[axis], seam and shape.wrap[axis], centres) for axis in shape.axes])


@inline
def _covers(shape: Shape, probe: Any, lo: F32x4, hi: F32x4) -> bool:
    window, centres = probe
    return all([on_axis(window, axis, hi[axis], lo[axis], False, centres) for axis in shape.axes])


@kernel
def in_box(
    shape: Shape,
    counting: Const[bool],
    centres: Const[bool],
    table: Table,
    site: Site,
    asker: Asker,
    lo: F32x4,
    hi: F32x4,
) -> int:
    if not every(lo <= hi):
        return 0
    window = stack(Window)
    open_window(shape, table.geometry, window, lo, hi)
    if not window.seam:
        # The candidates may come from a wider window that does lie over the seam.
        for image in (1, 2):
            window.lo[image], window.hi[image] = lo, hi
    if has_tile(shape, table, site, asker, lo, hi, 1.0):
        return scan_tile(shape, site, _in_box, (window, centres), NONE, counting)
    clusters = walk_box(shape, table, site, lo, hi)
    return scan_clusters(shape, table, site, clusters, _in_box, (window, centres), NONE, _covers if counting else None)

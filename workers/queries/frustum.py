"""`in_frustum`: all that is not wholly outside any plane, in float64."""

from typing import Any

from ...shm_layout.basics import F32_MAX, room_for
from ...shm_layout.native import F32x4, F64x4, Vec, inline, kernel
from ...shm_layout.native.ops import select, view
from ...shm_layout.spatial.cells import Shape
from ...shm_layout.structs import NONE, Table
from .box import extents
from .scan import scan_clusters
from .site import Site
from .walk import walk_shape


@kernel
def set_plane(site: Site, index: int, plane: F64x4) -> None:
    """A plane is its normal, with the offset in the fourth lane."""
    room_for(site.spare, 32 * (index + 1), F64x4)[index] = plane


@inline
def _inside(shape: Shape, planes: Any, ends: Any) -> Vec:
    """Test the corner that lies farthest along each plane's normal."""
    site, count = planes
    inside = ends[0][0] == ends[0][0]
    for index in range(count):
        plane = view(site.spare.data, F64x4)[index]
        corner = [float(select(plane[axis] > 0, ends[axis][1], ends[axis][0])) for axis in shape.axes]
        inside &= sum([corner[axis] * plane[axis] for axis in shape.axes]) + plane[3] >= 0
    return inside


@inline
def _touches(probe: Any, lo: F32x4, hi: F32x4) -> bool:
    shape, planes = probe
    return _inside(shape, planes, [(max(lo[axis], -F32_MAX), min(hi[axis], F32_MAX)) for axis in shape.axes])


@inline
def _in_frustum(shape: Shape, planes: Any, values: Any, seam: bool) -> Vec:
    return _inside(shape, planes, extents(shape, values))


@kernel
def in_frustum(shape: Shape, table: Table, site: Site, planes: int) -> int:
    clusters = walk_shape(shape, table, site, _touches, (shape, (site, planes)))
    flat = Shape((False,) * len(shape.axes), shape.boxes)
    return scan_clusters(flat, table, site, clusters, _in_frustum, (site, planes), NONE, None)

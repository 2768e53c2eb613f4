"""`within` and `neighbors`: the entities no farther from a point than a radius."""

from typing import Any

from tickfence.kernel import Const, F32x4, Vec, f32, inline, kernel
from tickfence.kernel.ops import bits, iota, load, multiply_add, select
from tickfence.kernel.shuffles import packing_width
from tickfence.shm_layout.basics import INF, append_chosen, every, is_finite, up_to
from tickfence.shm_layout.spatial.cells import Shape, wrap_inner_offset, wrap_offset, wrap_point
from tickfence.shm_layout.structs import SLOTS, Table
from .candidates import coordinate_columns, has_shortlist
from .scan import scan_clusters, scan_shortlist
from .site import Askers, Site, room_for_hits
from .walk import GENEROUS, walk_box


@inline
def _gap(shape: Shape, axis: int, torus: Any, centre: Any, values: Any, seam: bool, wrap: Any) -> Vec:
    straight = values[axis] - centre[axis]
    offset = wrap(straight, torus[0][axis], torus[1][axis]) if seam and shape.wrap[axis] else straight
    return max(abs(offset) - values[len(shape.axes) + axis], 0.0) if shape.boxes else offset


@inline
def rough_square(parts: Any) -> Vec:
    """A squared length in fused steps. It is for culling only, since it rounds otherwise than `distance_squared`."""
    flat = multiply_add(parts[0], parts[0], parts[1] * parts[1])
    return multiply_add(parts[2], parts[2], flat) if len(parts) == 3 else flat


@inline
def distance_squared(shape: Shape, torus: Any, centre: Any, values: Any, seam: bool, wrap: Any = wrap_offset) -> Vec:
    """The one unfused float32 formula for a squared distance. `torus` is the periods and their inverses."""
    return sum([gap * gap for gap in [_gap(shape, axis, torus, centre, values, seam, wrap) for axis in shape.axes]])


@inline
def torus_of(table: Table) -> Any:
    return table.geometry.period, table.geometry.per_period


@inline
def in_sphere(shape: Shape, probe: Any, values: Any, seam: bool) -> Vec:
    torus, centre, radius_squared = probe
    inside = distance_squared(shape, torus, centre, values, seam) <= radius_squared
    return inside & (values[0] == values[0]) if shape.boxes else inside


@inline
def _covers(shape: Shape, probe: Any, lo: F32x4, hi: F32x4) -> bool:
    """Whether a sphere holds a whole box. Rounding is monotonic, so if the farthest corner passes, all centres do."""
    far = max(abs(lo - probe[1]), abs(hi - probe[1]))
    return sum([far[axis] * far[axis] for axis in shape.axes]) <= probe[2]


@inline
def culling_radius(radius: Vec) -> Vec:
    """The radius widened against rounding; infinite if its square overflows, as every distance then passes."""
    return select(radius * radius < INF, radius * GENEROUS, INF)


@inline
def sphere_box(shape: Shape, centre: F32x4, radius: f32) -> tuple[F32x4, F32x4]:
    reach = select(iota(4) < len(shape.axes), culling_radius(radius), 0.0)
    return centre - reach, centre + reach


@kernel
def within_packed(shape: Shape, overlay: Table, site: Site, given: F32x4, radius: f32, skip_row: int) -> int:
    """`within` for a packed overlay, in rows and not in slots. It tests all, with no branch that waits for a test."""
    if not (radius >= 0 and every(is_finite(given))):
        return 0
    probe = torus_of(overlay), wrap_point(overlay.geometry, given) if shape.wraps else given, radius * radius
    hits, count, width = room_for_hits(site, SLOTS * overlay.cluster_pool.top), 0, packing_width()
    columns = coordinate_columns(shape, overlay)
    for cluster in range(overlay.cluster_pool.top):
        for part in up_to(SLOTS // width):
            at = SLOTS * cluster + width * part
            rows, places = load(overlay.overlay.rows + at, width), [load(values + at, width) for values in columns]
            near = distance_squared(shape, probe[0], probe[1], places, True, wrap_inner_offset) <= probe[2]
            chosen = bits(near & (rows != skip_row)) & overlay.clusters[cluster].live >> width * part
            count += append_chosen(hits + count, rows, chosen)
    return count


@kernel
def within(
    shape: Shape,
    counting: Const[bool],
    table: Table,
    site: Site,
    askers: Askers,
    given: F32x4,
    radius: f32,
    skip_row: int,
) -> int:
    if not (radius >= 0 and every(is_finite(given))):
        return 0
    centre = wrap_point(table.geometry, given) if shape.wraps else given
    lo, hi = sphere_box(shape, centre, radius)
    probe = torus_of(table), centre, radius * radius
    if has_shortlist(shape, table, site, askers, lo, hi, 1.0):
        return scan_shortlist(shape, site, in_sphere, probe, skip_row, counting)
    clusters = walk_box(shape, table, site, lo, hi)
    return scan_clusters(shape, table, site, clusters, in_sphere, probe, skip_row, _covers if counting else None)

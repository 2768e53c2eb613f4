"""`nearest`: grow a sphere until it holds `k`, then rank what it holds. The radii tried never show in the answer."""

from ...shm_layout.basics import INF, every, is_finite
from ...shm_layout.native import F32x4, f32, inline, kernel
from ...shm_layout.native.ops import popcount, reinterpret, sqrt, total
from ...shm_layout.spatial.cells import Shape, wrap_offset, wrap_point
from ...shm_layout.structs import Table
from .ranking import keep_first
from .scan import scan_clusters, scan_tile
from .site import Asker, Site, hits_of, room_for_pairs
from .sphere import distance_squared, in_sphere, sphere_box, torus_of
from .tile import coordinate_columns, has_tile, is_new_asker
from .walk import GENEROUS, found_clusters, walk_box

_MANY_CLUSTERS = 32


@inline
def _enough(table: Table, site: Site, clusters: int, centre: F32x4, k: int) -> f32:
    """A radius that takes in the whole of some cluster with more than `k` entities."""
    least = f32(INF)
    for index in range(clusters):
        header = table.clusters[found_clusters(site)[index]]
        if popcount(header.live) > k:
            middle = wrap_offset(header.lo * 0.5 + header.hi * 0.5 - centre, *torus_of(table))
            far = abs(middle) + (header.hi - header.lo) * 0.5 + f32(table.geometry.slack)
            least = min(total(far * far), least)
    return sqrt(least) * GENEROUS


@inline
def _first_radius(table: Table, site: Site, asker: Asker) -> f32:
    """A little more than recent answers needed. It holds still for a cluster, so that one tile serves them all."""
    if asker.population == 0 or is_new_asker(site, asker):
        site.guess = 1.25 * site.lately if site.lately > 0 else table.geometry.cell_size / 2
    return f32(max(site.guess, table.geometry.slack[0]))


@kernel
def nearest(
    shape: Shape, table: Table, site: Site, asker: Asker, given: F32x4, k: int, limit: f32, skip_row: int
) -> int:
    if not (k > 0 and limit >= 0 and every(is_finite(given))):
        return 0
    centre = wrap_point(table.geometry, given) if shape.wraps else given
    radius = limit if k >= table.population else min(_first_radius(table, site, asker), limit)
    growth, spare, count = f32(1.3), f32(1.3), 0
    while True:
        lo, hi = sphere_box(shape, centre, radius)
        if has_tile(shape, table, site, asker, lo, hi, spare):
            count = scan_tile(shape, site, in_sphere, (torus_of(table), centre, radius * radius), skip_row, False)
        else:
            clusters = walk_box(shape, table, site, lo, hi)
            if clusters > _MANY_CLUSTERS and growth > 0:
                enough = _enough(table, site, clusters, centre, k)
                if enough < radius:
                    radius, growth = enough, f32(0)
                    continue
            probe = torus_of(table), centre, radius * radius
            count = scan_clusters(shape, table, site, clusters, in_sphere, probe, skip_row, None)
        if count >= k or radius >= limit:
            break
        radius, growth, spare = min(radius * max(growth, 1.3), limit), growth * 1.25, f32(0)
    pairs, columns = room_for_pairs(site, count), coordinate_columns(shape, table)
    for index in range(count):
        row = hits_of(site)[index]
        squared = distance_squared(shape, torus_of(table), centre, [values[row] for values in columns], True)
        pairs[index].key, pairs[index].value = reinterpret(float(squared), int), row
    kept = keep_first(table, site, pairs, count, k)
    if kept == k:
        needed = min(sqrt(reinterpret(pairs[k - 1].key, float)), 1e18)
        site.lately = site.lately + (needed - site.lately) / 8 if site.lately > 0 else needed
    return kept

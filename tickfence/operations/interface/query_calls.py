"""The kernels through which a compiled system runs a query, and reads its hits."""

from dataclasses import dataclass, field
from typing import Any

from tickfence.effects.access import Access
from tickfence.effects.resources import Resource
from tickfence.kernel import Vec, i32, inline, ops, u32
from tickfence.kernel.ops import bits, load, view
from tickfence.shm_layout.basics import set_bits
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.overlay import source_of
from tickfence.shm_layout.structs import Table
from tickfence.workers.queries.by_id import is_live
from tickfence.workers.queries.everyone import living_in, living_rows
from tickfence.workers.search.site import Site, hits_of, key_of, set_plane
from tickfence.workers.systems.frame import accessor, askers, bound, site_at
from tickfence.workers.systems.lanes import LaneGroup, held
from .description import call_kernel


@dataclass(frozen=True)
class QueryCall:
    """One place in a system where a query is looped over or counted."""

    description: Any
    shape: Shape
    table: int  # a binding
    site: int
    counting: bool
    is_any: bool = False  # a count need only be 0 or not


@inline
def run_query(call: QueryCall, *scalars: Any) -> int:
    """Leave the rows of the results in the call's site, and give their number."""
    standard = call.shape, call.counting, bound(call.table, Table), site_at(call.site), askers()
    return call_kernel(call.description, standard, scalars)


@inline
def _find_one_in_lanes(group: LaneGroup, call: QueryCall, active: Vec, *inputs: Vec) -> Vec:
    single = call.description.single
    if single.in_lanes:
        return single.in_lanes(group.width, bound(call.table, Table), active, *inputs)
    rows, by_lane = ops.stack(int, group.width), [held(vector, group.width) for vector in inputs]
    for lane in set_bits(bits(active)):
        rows[lane] = single.find(bound(call.table, Table), *[values[lane] for values in by_lane])
    return load(rows, group.width)


@accessor(_find_one_in_lanes, fits=i32)
def find_one(call: QueryCall, *scalars: Any) -> int:
    """The row of a query's only result, or NONE."""
    return call.description.single.find(bound(call.table, Table), *scalars)


@accessor(is_pure=True)
def is_single(call: QueryCall, *scalars: Any) -> bool:
    return call.description.single.applies(*scalars)


@inline
def _open_series_in_lanes(group: LaneGroup, call: QueryCall, active: Vec, *inputs: Vec) -> Vec:
    table, site = bound(call.table, Table), site_at(call.site)
    return call.description.series.open(group.width, table, site, askers(), active, *inputs)


@accessor(_open_series_in_lanes)
def open_series(call: QueryCall, *scalars: Any) -> bool:
    """Only the lane form asks, and there with a draw, which differs between lanes."""
    return False


@inline
def _nth_in_lanes(group: LaneGroup, call: QueryCall, active: Vec, site: Vec, *inputs: Vec) -> Vec:
    return call.description.series.nth(group.width, bound(call.table, Table), view(site[0], Site)[0], active, *inputs)


@accessor(_nth_in_lanes, is_pure=True, is_harmless=True, fits=i32)
def nth_of_series(call: QueryCall, site: int, index: int, *scalars: Any) -> int:
    """Only the lane form uses it."""
    return 0


@accessor(is_pure=True, is_harmless=True, fits=i32)
def count_living(call: QueryCall) -> int:
    return living_in(bound(call.table, Table))


@accessor(is_pure=True)
def list_living(call: QueryCall) -> int:
    """The address of the rows of the living."""
    return int(living_rows(bound(call.table, Table), site_at(call.site), askers()))


@accessor(is_pure=True, fits=i32)
def listed_row(rows: int, index: int) -> int:
    return view(rows, u32)[index]


@inline
def store_plane(call: QueryCall, index: int, *numbers: float) -> None:
    set_plane(site_at(call.site), index, *numbers)


@inline
def keep_sample(call: QueryCall, count: int, k: int, state: int) -> int:
    return call.description.sampler(source_of(bound(call.table, Table)), site_at(call.site), count, k, state)


@accessor(is_pure=True, is_harmless=True)
def site_address(number: int) -> int:
    return int(site_at(number))


@accessor(is_pure=True, is_harmless=True)
def has_hit(site: int, index: int, count: int) -> bool:
    """The test of a query's loop. It names the site so that the lane compiler can take the loop over."""
    return index < count


@accessor(is_pure=True, is_harmless=True)
def hit_row(site: int, index: int) -> int:
    return view(view(site, Site)[0].hits.data, u32)[index]


@accessor(is_pure=True, is_harmless=True)
def hit_key(site: int, index: int) -> int:
    return key_of(view(site, Site)[0], index)


@dataclass(frozen=True)
class Writes:
    """Whether a system writes any of some resources. That is known only once all of it is lowered."""

    access: Access = field(compare=False)
    resources: tuple[Resource, ...]

    @property
    def can_happen(self) -> bool:
        return not self.access.writes.keys().isdisjoint(self.resources)


@accessor(is_pure=True)
def can_happen(late: Any) -> bool:
    return late.can_happen


@accessor(is_pure=True)
def next_living(deaths: Writes, table: int, site: int, index: int, count: int) -> int:
    """In turns: the first hit from `index` on that has not been destroyed since its query ran."""
    own, living = bound(table, Table), index
    while deaths.can_happen and own.dying and living < count and not is_live(own, hits_of(view(site, Site)[0])[living]):
        living += 1
    return living

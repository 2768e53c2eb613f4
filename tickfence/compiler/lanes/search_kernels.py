"""The kernels with which a widened system opens a query's loop, and runs its iterations."""

from dataclasses import dataclass
from typing import Any

from tickfence.kernel import Ptr, Vec, f32, i32, inline, ops, u8, u32
from tickfence.kernel.ops import bits, convert, load, popcount, select, store, view
from tickfence.operations.interface.query_calls import QueryCall, run_query
from tickfence.shm_layout.basics import is_finite, set_bits
from tickfence.shm_layout.spatial.cells import Shape, wrap_inner_offset
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.search.counting import count_together
from tickfence.workers.search.groups import gather_for_group, gather_in_region, region_of
from tickfence.workers.search.iterations import (
    MOST_ITERATIONS,
    PARTS,
    ROW,
    clear_iterations,
    has_iteration,
    keys_of_iteration,
    part_of_iteration,
    take_hits,
)
from tickfence.workers.search.kept import NOT_KEPT, KeptLists, ask_for_pages, fetch_next_page, open_kept
from tickfence.workers.search.listing import dealt_in, list_candidates
from tickfence.workers.search.sharing import gather_once
from tickfence.workers.search.site import Site
from tickfence.workers.search.sphere import distance_squared
from tickfence.workers.systems.accessors import get_other, get_word
from tickfence.workers.systems.frame import askers, bound, local, site_at, word
from tickfence.workers.systems.lanes import LaneGroup, held, own_rows, prefetch_column, widened


@inline
def squared_reach(x: Vec, y: Vec, z: Vec, radius: Vec, active: Vec) -> Vec:
    """Each lane's squared radius, or -1 if it is inactive or its query can find nothing."""
    can_find = (radius >= 0) & is_finite(x) & is_finite(y) & is_finite(z)
    return select(active, select(can_find, radius * radius, -1.0), -1.0)


@dataclass(frozen=True)
class Opening:
    """The constants of a loop over a radius query."""

    query: QueryCall
    group: LaneGroup
    listed: bool
    is_shared: bool  # another loop of the system makes the same query, at the same site
    kept: int | None  # the binding of its `KeptLists`
    tick: int | None  # and that of the tick


@inline
def _side_by_side(group: LaneGroup, *vectors: Vec) -> Ptr[f32]:
    lanes = ops.stack(f32, len(vectors) * group.width)
    for index, values in enumerate(vectors):
        store(lanes + index * group.width, values)
    return lanes


@inline
def _is_open(opening: Opening, site: Site, inputs: Any) -> bool:
    """Whether the site still has this group's candidates, from a loop that asked all of the same."""
    width = opening.group.width
    differs = any([values != load(site.opened_lanes + index * width, width) for index, values in enumerate(inputs)])
    is_same_group = site.opened_stamp == askers().stamp and site.opened_group == local("group")[0]
    return is_same_group and not bits(differs & (inputs[3] >= 0))


@inline
def _gather_shared(opening: Opening, table: Table, site: Site, inputs: Any, radius: Vec) -> int:
    shape, cluster = opening.query.shape, local("first_row")[0] >> 6
    region = region_of(shape, table, inputs, radius, inputs[3] >= 0)
    if opening.kept is not None and cluster < bound(opening.kept, KeptLists).page_count:
        return gather_once(shape, table, site, askers(), bound(opening.kept, KeptLists), cluster, *region)
    return gather_in_region(shape, False, table, site, askers(), *region)


@inline
def _list(opening: Opening, table: Table, site: Site, inputs: Any, radius: Vec) -> int:
    shape, width, lanes = opening.query.shape, opening.group.width, _side_by_side(opening.group, *inputs)
    if opening.kept is not None:
        kept, tick, cluster = bound(opening.kept, KeptLists), word(opening.tick), local("first_row")[0] >> 6
        if cluster < kept.page_count:
            slots = held(convert(own_rows(opening.group) & 63, u8), width, u8)
            iterations = open_kept(shape, width, table, site, askers(), kept, tick, cluster, slots, lanes)
            if iterations != NOT_KEPT:
                return iterations
    count = gather_for_group(shape, True, table, site, askers(), inputs, radius, inputs[3] >= 0)
    count = list_candidates(shape, width, table, site, lanes) if count > 0 else count
    if opening.kept is not None:
        ask_for_pages(shape, table, kept, tick, ops.greatest(radius), count)
        site.upcoming = int(site)
    return count


@inline
def open_search(opening: Opening, x: Vec, y: Vec, z: Vec, radius: Vec, reach: Vec) -> int:
    """The number of iterations that a loop over a radius query takes, or NONE."""
    table, site, inputs = bound(opening.query.table, Table), site_at(opening.query.site), (x, y, z, reach)
    if opening.is_shared and _is_open(opening, site, inputs):
        return site.opened_count
    local("searching")[0] += popcount(bits(reach >= 0))
    count = (_list if opening.listed else _gather_shared)(opening, table, site, inputs, radius)
    if opening.is_shared:
        site.opened_stamp, site.opened_group, site.opened_count = askers().stamp, local("group")[0], count
        for index, values in enumerate(inputs):
            store(site.opened_lanes + index * opening.group.width, values)
    return count


@inline
def count_within(query: QueryCall, group: LaneGroup, active: Vec, *inputs: Vec) -> Vec:
    """Each active lane's `.count()` of a radius query."""
    x, y, z, radius, skip = inputs
    reach, width, table = squared_reach(x, y, z, radius, active), group.width, bound(query.table, Table)
    lanes, counts = _side_by_side(group, x, y, z, reach, radius), held(skip, width, i32)
    local("searching")[0] += popcount(bits(active))
    left = count_together(query.shape, width, query.is_any, table, site_at(query.site), askers(), lanes, counts)
    if left:
        site_at(query.site).opened_stamp = 0  # each lane's own walk replaces the site's
        for lane in set_bits(bits(active) & left):
            counts[lane] = run_query(query, *[lanes[part * width + lane] for part in (0, 1, 2, 4)], counts[lane])
    return int(load(counts, width))


@inline
def open_listing(query: QueryCall, group: LaneGroup, active: Vec, *inputs: Vec) -> int:
    """The same for any other query. Its own kernel serves the lanes that cannot be served together."""
    shape, table, site, asked = query.shape, bound(query.table, Table), site_at(query.site), query.description
    local("searching")[0] += popcount(bits(active))
    clear_iterations(group.width, site)
    given = [select(active, values, 0) for values in inputs]
    left = asked.together(shape, group.width, table, site, askers(), active, *given) if asked.together else bits(active)
    if left:
        by_lane = [held(values, group.width, kind) for values, kind in zip(given, asked.scalars)]  # noqa: B905
        for lane in set_bits(left):
            count = run_query(query, *[values[lane] for values in by_lane])
            if count > MOST_ITERATIONS:
                return NONE
            take_hits(shape, group.width, len(asked.details) > 0, table, site, lane, count)
    return site.iteration_count


@inline
def fetch_ahead(group: LaneGroup, site: int, columns: Any) -> None:
    """Prefetch the next candidates: part-filled clusters are too short for the hardware prefetcher."""
    cluster = site_at(site).frontier + 1 + local("group")[0] // group.width
    for binding, kind in columns:
        prefetch_column(binding, kind, cluster, False)


@inline
def deal(opening: Opening, hands: int, iteration: int) -> None:
    """Of a listed radius query: deal an iteration, and make the one before it the present one.

    So the loads of each overlap the arithmetic of the last. `hands` is on the stack, and LLVM keeps it in registers.
    """
    site, width, present = site_at(opening.query.site), opening.group.width, view(hands, f32)
    for part, values in enumerate(dealt_in(width, site, iteration)):
        store(present + part * width, load(present + (PARTS + part) * width, width))
        store(present + (PARTS + part) * width, values)
    if opening.kept is not None:
        fetch_next_page(site, iteration)


@inline
def dealt_iteration(group: LaneGroup, site: int, iteration: int) -> int:
    """Of any other listed query, the address of an iteration."""
    return int(view(part_of_iteration(group.width, site_at(site), iteration, 0), f32))


@inline
def has_listed(group: LaneGroup, site: int, iteration: int, reach: Vec) -> Vec:
    return has_iteration(group.width, site_at(site), iteration) & (reach >= 0)


@inline
def listed_keys(group: LaneGroup, site: int, iteration: int) -> Vec:
    return load(keys_of_iteration(group.width, site_at(site), iteration), group.width)


# A *hand* is the address of an iteration: a vector for each of x, y, z and the row.


@inline
def listed_rows(group: LaneGroup, hand: int) -> Vec:
    return int(load(view(hand, i32) + ROW * group.width, group.width))


@inline
def listed_position(group: LaneGroup, axis: int, hand: int) -> Vec:
    return load(view(hand, f32) + axis * group.width, group.width)


@inline
def read_listed(group: LaneGroup, binding: int, kind: Any, hand: int) -> Vec:
    rows = view(hand, u32) + ROW * group.width
    return widened(ops.pack([get_other(binding, kind, rows[lane]) for lane in group.lanes], kind, group.width), kind)


@inline
def is_listed_other(group: LaneGroup, hand: int, own: Vec) -> Vec:
    return convert(own, i32) != convert(listed_rows(group, hand), i32)


@inline
def is_at_seam(site: int) -> bool:
    return site_at(site).group.seam != 0


@inline
def candidate(site: int, index: int) -> int:
    return view(site_at(site).hits.data, u32)[index]


@inline
def is_other(group: LaneGroup, site: int, index: int, own: Vec) -> Vec:
    return convert(own, i32) != site_at(site).hits_again[index]


@inline
def is_hit(shape: Shape, torus: Any, seam: bool, x: Vec, y: Vec, z: Vec, reach: Vec, *values: Vec) -> Vec:
    periods = [[f32(get_word(binding, float)) for binding in part] for part in torus]
    return distance_squared(shape, periods, (x, y, z), values, seam, wrap_inner_offset) <= reach


@inline
def short_way_to_hit(period: int, per_period: int, difference: Vec) -> Vec:
    """The offset to a hit on a torus, wrapped just as `is_hit` does, so that LLVM computes it once."""
    return wrap_inner_offset(difference, f32(get_word(period, float)), f32(get_word(per_period, float)))

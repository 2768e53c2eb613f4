"""`nearest` and `.sample(k)` for a group of lanes: each lane chooses the shared candidates with its smallest keys.

A key is 31 bits, of which the lowest give way to the candidate's index, so a choice is a pass of vector minimums. A
lane whose choice depends on the lost bits, as in a tie, is left to the query's own kernel. Each function here returns
the bits of such lanes.
"""

from typing import Any

from tickfence.kernel import Vec, f32, i32, inline
from tickfence.kernel.ops import (
    bit_length,
    bits,
    convert,
    greatest,
    load,
    popcount,
    reinterpret,
    select,
    splat,
    sqrt,
    stack,
    store,
    total,
    view,
)
from tickfence.shm_layout.basics import is_finite, room_for, up_to
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.clusters import column
from tickfence.shm_layout.structs import NONE, Table
from ..random.draws import rank_halves, top_of_rank
from ..search.candidates import are_new_askers, seam_cases, shortlist_columns, shortlist_rows
from ..search.groups import gather_for_group
from ..search.iterations import PARTS, clear_iterations, deal, make_records, room_for_iterations
from ..search.site import Askers, Site
from ..search.sphere import distance_squared, torus_of

_MISS, _LAST_RANK = 2**31 - 1, 2**30 - 1
_FEWEST_LANES, _MOST_CHOICES, _MOST_CANDIDATES, _LONGEST_REST = 3, 48, 1024, 1024


@inline
def _is_worth_trying(site: Site, asking: Vec, k: Vec) -> bool:
    site.rest = max(site.rest - 1, 0)
    return not site.rest and popcount(bits(asking)) >= _FEWEST_LANES and not bits(asking & (k > _MOST_CHOICES))


@inline
def _leave(site: Site, asking: Vec, left: int) -> int:
    """Where most lanes are left, as on a lattice or in a pile, try again after twice as many groups as last time."""
    is_wasted = 2 * popcount(left) > popcount(bits(asking))
    site.last_rest = min(2 * site.last_rest + 1, _LONGEST_REST) if is_wasted else 0
    site.rest = site.last_rest
    return left


@inline
def _next_key(width: int, keys: Any, count: int, previous: Vec) -> Vec:
    """The smallest above `previous`. The others wrap round to the top."""
    shift, least = _MISS - previous, splat(_MISS, i32, width)
    for at in range(0, count, 4):
        least = min(min([load(keys + (at + step) * width, width) + shift for step in up_to(4)]), least)
    return least - shift


@inline
def _choose(shape: Shape, width: int, site: Site, k: Vec, ceiling: Vec, key_of: Any, probe: Any) -> tuple[Vec, Vec]:
    """Deal each lane its `k` smallest keys up to the ceiling. Give the lanes in doubt, and a bound on the last key."""
    count, columns, rows = site.group.count, shortlist_columns(shape, site.group), shortlist_rows(site.group)
    low, keys = (1 << bit_length(count)) - 1, room_for(site.spare, 4 * width * (count + 4), i32)
    for seam in seam_cases(shape, site.group.seam):
        for index in range(count):
            key = key_of(shape, probe, [values[index] for values in columns], rows + index, seam)
            store(keys + index * width, key & ~low | index)
    for step in up_to(4):
        store(keys + (count + step) * width, splat(_MISS, i32, width))
    records, iterations = make_records(shape, site), room_for_iterations(width, site, _MOST_CHOICES)
    previous, taken, last = splat(-1, i32, width), splat(0, i32, width), splat(0, i32, width)
    going, in_doubt, indices = k > 0, k < 0, stack(i32, width)
    while bits(going):
        chosen = _next_key(width, keys, count + 1, previous)
        in_doubt |= going & (chosen | low == previous | low)
        going &= (taken < k) & (chosen & ~low <= ceiling)
        in_doubt |= going & (chosen | low > ceiling)
        if bits(going):
            store(indices, select(going, chosen & low, 0))
            dealt = [load(view(records + indices[lane], f32), PARTS) for lane in up_to(width)]
            deal(shape, width, iterations + PARTS * width * site.iteration_count, dealt)
            site.iteration_count += 1
        previous, taken, last = chosen, taken + convert(going, i32), select(going, chosen | low, last)
    store(site.listed, taken)
    return in_doubt, last


@inline
def _is_askable(active: Vec, centres: Any, k: Vec, radius: Vec) -> Vec:
    return active & (k > 0) & (radius >= 0) & all([is_finite(values) for values in centres])


@inline
def _distance_key(shape: Shape, probe: Any, values: Any, row: Any, seam: bool) -> Vec:
    torus, centres, skip = probe
    return select(skip == row[0], _MISS, reinterpret(distance_squared(shape, torus, centres, values, seam), i32))


@inline
def _widening(shape: Shape, k: float) -> float:
    """The factor from the k-th nearest's mean distance to a radius that holds k for 49 lanes in 50."""
    volumes = (k + 2.1 * sqrt(k) + 1) / (k - 0.25)
    return sqrt(volumes) if len(shape.axes) == 2 else sqrt(sqrt(volumes * sqrt(volumes)))


@inline
def nearest_in_lanes(
    shape: Shape, width: int, table: Table, site: Site, askers: Askers, active: Vec, *inputs: Vec
) -> int:
    x, y, z, k, limit, skip = inputs
    centres, group = (x, y, z), site.group
    asking = _is_askable(active, centres, k, limit)
    if not _is_worth_trying(site, asking, k):
        return bits(asking)
    wanted = convert(select(asking, k, 0), i32)
    if are_new_askers(site, askers):
        widened = site.lately * _widening(shape, float(greatest(wanted)))
        site.guess = widened if site.lately > 0 else table.geometry.cell_size / 2
    probe, ceiling = (torus_of(table), centres, convert(skip, i32)), reinterpret(limit * limit, i32)
    reach, left = f32(site.guess), bits(asking)
    for attempt in range(2):
        radius = min(limit, reach)
        count = gather_for_group(shape, True, table, site, askers, centres, radius, asking)
        if count == NONE or count >= _MOST_CANDIDATES:
            break
        in_doubt, last = _choose(shape, width, site, wanted, ceiling, _distance_key, probe)
        # The candidates are all that is within the radius of the group's box, so a lane inside the box sees farther.
        inset = min([min(centres[axis] - group.lo[axis], group.hi[axis] - centres[axis]) for axis in shape.axes])
        seen, farthest = radius + 0.999 * inset, sqrt(reinterpret(last, f32))
        has_all = asking & (load(site.listed, width) == wanted)
        is_full = has_all & (farthest < seen)
        is_short = asking & ~(is_full | (limit <= seen))
        if attempt or popcount(bits(is_short)) < _FEWEST_LANES:
            if bits(is_full):
                site.lately += (
                    float(total(select(is_full, farthest, 0.0))) / popcount(bits(is_full)) - site.lately
                ) / 4
            left = bits(is_short | asking & in_doubt)
            break
        # This group is sparser than the last. No lane's nearest lie beyond those that it has found.
        reach = 1.01 * greatest(select(is_short, select(has_all, farthest, 2 * reach), reach))
        site.guess = float(reach)
        clear_iterations(width, site)
    return _leave(site, asking, left)


@inline
def _random_key(shape: Shape, probe: Any, values: Any, row: Any, seam: bool) -> Vec:
    ids, torus, centres, reach, skip, states = probe
    is_hit = (distance_squared(shape, torus, centres, values, seam) <= reach) & (skip != row[0])
    return select(is_hit, top_of_rank(states, rank_halves(ids[row[0]])), _MISS)


@inline
def sample_in_lanes(
    shape: Shape, width: int, table: Table, site: Site, askers: Askers, active: Vec, *inputs: Vec
) -> int:
    x, y, z, radius, skip, k, states = inputs
    asking = _is_askable(active, (x, y, z), k, radius)
    if not _is_worth_trying(site, asking, k):
        return bits(asking)
    count = gather_for_group(shape, True, table, site, askers, (x, y, z), radius, asking)
    if count == NONE or count >= _MOST_CANDIDATES:
        return _leave(site, asking, bits(asking))
    probe = column(table, 0, int), torus_of(table), (x, y, z), radius * radius, convert(skip, i32), rank_halves(states)
    wanted, ceiling = convert(select(asking, k, 0), i32), splat(_LAST_RANK, i32, width)
    return _leave(site, asking, bits(_choose(shape, width, site, wanted, ceiling, _random_key, probe)[0]))

"""Two sorts: pairs by key, and points into spatially compact groups."""

from tickfence.kernel import F32x4, Ptr, f32, i32, inline, kernel, ops
from .basics import INF, point
from .structs import Pair

_FEW = 32


@inline
def _insertion_sort(pairs: Ptr[Pair], count: int) -> None:
    for index in range(1, count):
        key, value = pairs[index].key, pairs[index].value
        place = index
        while place and pairs[place - 1].key > key:
            pairs[place] = pairs[place - 1]
            place -= 1
        pairs[place].key, pairs[place].value = key, value


@kernel
def sort_pairs(pairs: Ptr[Pair], spare: Ptr[Pair], count: int) -> None:
    """A stable sort by key: buckets on the highest bits that differ, each large bucket alike, then insertion."""
    if count <= _FEW:
        _insertion_sort(pairs, count)
        return
    lowest, highest = pairs[0].key, pairs[0].key
    for index in range(count):
        lowest, highest = min(lowest, pairs[index].key), max(highest, pairs[index].key)
    if lowest == highest:
        return
    shift = max(ops.bit_length(highest - lowest) - min(ops.bit_length(count), 11), 0)
    buckets = ((highest - lowest) >> shift) + 1
    ends = ops.stack(int, 2049)
    ops.zero_bytes(ends, 8 * (buckets + 1))
    for index in range(count):
        ends[((pairs[index].key - lowest) >> shift) + 1] += 1
    fullest, listed = 0, 0
    for bucket in range(1, buckets + 1):
        fullest, listed = max(fullest, ends[bucket]), listed + ends[bucket]
        ends[bucket] = listed
    for index in range(count):
        own = (pairs[index].key - lowest) >> shift
        spare[ends[own]] = pairs[index]
        ends[own] += 1
    ops.copy_bytes(pairs, spare, 16 * count)
    start = 0
    for bucket in range(buckets if fullest > _FEW else 0):
        if ends[bucket] - start > _FEW:
            sort_pairs(pairs + start, spare, ends[bucket] - start)
        start = ends[bucket]
    _insertion_sort(pairs, count)


# An item is a point with an integer in its fourth lane.


@inline
def set_item(items: Ptr[F32x4], index: int, place: F32x4, tag: int) -> None:
    items[index] = place
    ops.view(items + index, i32)[3] = tag


@inline
def tag_of(items: Ptr[F32x4], index: int) -> int:
    return ops.view(items + index, i32)[3]


@inline
def box_of_items(items: Ptr[F32x4], count: int) -> tuple[F32x4, F32x4]:
    lo, hi = point(INF), point(-INF)
    for index in range(count):
        place = ops.reinterpret(ops.reinterpret(items[index], i32) & ops.pack((-1, -1, -1), i32), f32)
        lo, hi = min(lo, place), max(hi, place)
    return lo, hi


@inline
def _partition(items: Ptr[F32x4], first: int, last: int, axis: int, pivot: f32, or_equal: bool) -> int:
    """Bring the items below the pivot to the front, without a branch, and return where the rest begin."""
    edge = first
    for index in range(first, last):
        own = ops.view(items + index, f32)[axis]
        items[index], items[edge] = items[edge], items[index]
        edge += own <= pivot if or_equal else own < pivot
    return edge


@inline
def _select(items: Ptr[F32x4], count: int, axis: int, rank: int) -> None:
    """Quickselect: no item before `rank` lies beyond one after it."""
    first, last, salt = 0, count, count
    values = ops.view(items, f32) + axis
    while first < rank < last:
        salt = salt * 6364136223846793005 + 1442695040888963407
        a, b, c = [values[4 * (first + ((salt >> shift & 0xFFFF) * (last - first) >> 16))] for shift in (16, 32, 48)]
        pivot = max(min(a, b), min(max(a, b), c))
        edge = _partition(items, first, last, axis, pivot, False)
        if edge == first:
            edge = _partition(items, first, last, axis, pivot, True)
            if edge >= rank:
                return
        if edge <= rank:
            first = edge
        else:
            last = edge


@inline
def group_start(count: int, groups: int, group: int) -> int:
    return count * group // groups


@kernel
def _split(items: Ptr[F32x4], count: int, groups: int, first: int, last: int) -> None:
    if last - first < 2:
        return
    start = group_start(count, groups, first)
    size = group_start(count, groups, last) - start
    lo, hi = box_of_items(items + start, size)
    sides = hi * 0.5 - lo * 0.5
    longest = ops.greatest(sides)
    if longest == 0:
        return
    # Cut as if into slabs as thick as a cube that holds one group, which beats halving when groups are not 2^n.
    share, axes = 1.0 / (last - first), 0.0
    for axis in (0, 1, 2):
        if sides[axis] > 0.05 * longest:
            share, axes = share * (sides[axis] / longest), axes + 1
    slabs = min(max(int(ops.call_c("pow", float, share, -1 / axes) + 0.5), 2), last - first)
    middle = first + max((last - first) * (slabs // 2) // slabs, 1)
    _select(items + start, size, ops.lowest_bit(ops.bits(sides == longest)), group_start(count, groups, middle) - start)
    _split(items, count, groups, first, middle)
    _split(items, count, groups, middle, last)


@inline
def split_into_groups(items: Ptr[F32x4], count: int, groups: int) -> None:
    """Order items so that each of `groups` equal runs is compact. The order depends on the input alone."""
    _split(items, count, groups, 0, groups)

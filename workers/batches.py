"""Many queries from Python at once. Centres come in the order of their cells, so those of one cell share a shortlist.

A kernel stops at a deadline and notes how far it came, so that Python can raise Ctrl-C or refuse a result that has
grown too large, and otherwise call it again for the rest.
"""

from collections.abc import Iterator

from tickfence.kernel import F32x4, Ptr, Struct, f32, inline, kernel, struct
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import reinterpret, sqrt, stack, view, zero_bytes
from tickfence.shm_layout.basics import INF, claim_entries, point
from tickfence.shm_layout.linux import now_ns
from tickfence.shm_layout.shared_world import SharedWorld, Task, WorkerState
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.spatial.cells import Shape, key_of, wrap_point
from tickfence.shm_layout.storage.clusters import column
from tickfence.shm_layout.structs import NONE, SLOTS, Log, Pair, Table
from .maps import shapes
from .queries.nearest import nearest
from .search.candidates import coordinate_columns
from .search.site import Askers, Site, free_site, hits_of, room_for_hits, room_for_pairs
from .search.site import key_of as key_of_hit
from .search.sphere import distance_squared, torus_of, within

# The clock is read once in so much work. A hit counts as one, and a question as `_QUESTION_WORK` more.
_WORK_PER_CLOCK, _QUESTION_WORK = 512, 64


@struct
class Question(Struct):
    centre: F32x4
    key: int  # of its cell
    number: int  # its place among the caller's
    radius: f32  # or for `nearest` the largest distance
    skip_row: int


@struct
class Questions(Struct):
    table: Ptr[Table]
    items: Ptr[Question]
    count: int
    parts: int  # the questions are cut into this many equal parts, and any further partition is empty
    answered: Ptr[int]  # for each part, how many of its questions
    deadline_ns: int
    k: int
    # The answers, by each question's number. For `nearest`, `k` ids and distances each; else a slice of the log of ids.
    ids: Ptr[int]
    distances: Ptr[float]
    slices: Ptr[Pair]  # the first entry, and how many
    found: Log


@kernel
def find_keys(shape: Shape, table: Table, centres: Ptr[F32x4], count: int, keys: Ptr[int]) -> None:
    for index in range(count):
        place = wrap_point(table.geometry, centres[index]) if shape.wraps else centres[index]
        keys[index] = key_of(table.geometry, place, point(0))


@inline
def _gather_askers(shape: Shape, asked: Questions, askers: Askers, start: int, end: int) -> int:
    """Make the questions from `start` that share a cell the current askers, and return the index after its last."""
    geometry, stop = asked.table[0].geometry, start
    askers.lo, askers.hi, askers.stamp = point(INF), point(-INF), askers.stamp + 1
    while stop < min(start + 4 * SLOTS, end) and asked.items[stop].key == asked.items[start].key:
        place = wrap_point(geometry, asked.items[stop].centre) if shape.wraps else asked.items[stop].centre
        askers.lo, askers.hi, stop = min(askers.lo, place), max(askers.hi, place), stop + 1
    askers.population = min(stop - start, SLOTS)
    return stop


@inline
def _with_askers(shape: Shape, asked: Questions, first: int, last: int) -> Iterator[tuple[Question, Site, Askers]]:
    site, askers = stack(Site), stack(Askers)
    zero_bytes(site, size_of(Site))
    room_for_hits(site, 0)
    askers.stamp, askers.stage = 0, 1
    for part in range(first, min(last, asked.parts)):
        begin, end = asked.count * part // asked.parts, asked.count * (part + 1) // asked.parts
        index = begin + asked.answered[part]
        stop, clock_at = index, 0
        while index < end:
            work = index * (_QUESTION_WORK + asked.k) + asked.found.count
            if work >= clock_at:
                if now_ns() > asked.deadline_ns:
                    break
                clock_at = work + _WORK_PER_CLOCK
            if index == stop:
                stop = _gather_askers(shape, asked, askers, index, end)
            yield asked.items[index], site, askers
            index += 1
        asked.answered[part] = index - begin
    free_site(site)


@inline
def _within(shape: Shape, counting: bool, table: Table, site: Site, askers: Askers, item: Question) -> int:
    if shape.has_geometry:
        return shapes.within(shape, table, site, item.centre, item.radius, item.skip_row)
    return within(shape, counting, table, site, askers, item.centre, item.radius, item.skip_row)


@inline
def _nearest(shape: Shape, table: Table, site: Site, askers: Askers, item: Question, k: int) -> int:
    if shape.has_geometry:
        return shapes.nearest(shape, table, site, item.centre, k, item.radius, NONE)
    return nearest(shape, table, site, askers, item.centre, k, item.radius, NONE)


@kernel
def within_each(shape: Shape, shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    """Log the ids within each centre's radius, ascending. Once the log is full, only count them."""
    asked = view(shared.merging, Questions)[0]
    table, ids = asked.table[0], column(asked.table[0], 0, int)
    for item, site, askers in _with_askers(shape, asked, first, last):
        if asked.found.count > asked.found.capacity:
            claim_entries(asked.found, _within(shape, True, table, site, askers, item))
        else:
            count = _within(shape, False, table, site, askers, item)
            start, pairs = claim_entries(asked.found, count), room_for_pairs(site, count)
            for hit in range(count):
                pairs[hit].key = ids[hits_of(site)[hit]]
            sort_pairs(pairs, pairs + count, count)
            for hit in range(count if start != NONE else 0):
                view(asked.found.data, int)[start + hit] = pairs[hit].key
            asked.slices[item.number].key, asked.slices[item.number].value = start, count
    return 0


@kernel
def nearest_each(shape: Shape, shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    asked = view(shared.merging, Questions)[0]
    table, ids = asked.table[0], column(asked.table[0], 0, int)
    columns = coordinate_columns(shape, table)
    for item, site, askers in _with_askers(shape, asked, first, last):
        count, start = (
            _nearest(shape, table, site, askers, item, asked.k),
            item.number * asked.k,
        )
        centre = wrap_point(table.geometry, item.centre) if shape.wraps else item.centre
        for hit in range(count):
            row = hits_of(site)[hit]
            squared = distance_squared(shape, torus_of(table), centre, [values[row] for values in columns], True)
            squared = f32(reinterpret(key_of_hit(site, hit), float)) if shape.has_geometry else squared
            asked.ids[start + hit], asked.distances[start + hit] = ids[row], sqrt(float(squared))
        for hit in range(count, asked.k):
            asked.ids[start + hit], asked.distances[start + hit] = 0, INF
    return 0

"""Order a query's hits by a key, with ties to the lower id."""

from ...shm_layout.clusters import id_at
from ...shm_layout.native import Ptr, inline, kernel
from ...shm_layout.sorting import sort_pairs
from ...shm_layout.structs import Pair, Table
from .site import Site, room_for_hits


@inline
def _sort_by_id(table: Table, run: Ptr[Pair], spare: Ptr[Pair], count: int) -> None:
    key = run[0].key
    for index in range(count):
        run[index].key = id_at(table, run[index].value)
    sort_pairs(run, spare, count)
    for index in range(count):
        run[index].key = key


@kernel
def keep_first(table: Table, site: Site, pairs: Ptr[Pair], count: int, most: int) -> int:
    """Sort pairs of key and row, and make the first `most` the site's hits."""
    sort_pairs(pairs, pairs + count, count)
    kept, start = min(count, most), 0
    while start < kept:
        end = start + 1
        while end < count and pairs[end].key == pairs[start].key:
            end += 1
        if end - start > 1:
            _sort_by_id(table, pairs + start, pairs + count, end - start)
        start = end
    hits = room_for_hits(site, kept)
    for index in range(kept):
        hits[index] = pairs[index].value
    return kept

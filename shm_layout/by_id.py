"""List a table's rows in id order without sorting, when the ids lie close together."""

from collections.abc import Iterator

from .basics import set_bits
from .clusters import id_at
from .native import Ptr, i32, inline, kernel
from .structs import NONE, SLOTS, Table


@inline
def _live_rows(table: Table) -> Iterator[int]:
    for cluster in range(table.cluster_pool.top):
        for slot in set_bits(table.clusters[cluster].live):
            yield SLOTS * cluster + slot


@kernel
def list_by_id(table: Table, places: Ptr[i32], room: int, rows: Ptr[int]) -> int:
    """Fill `rows` by way of one place for each id, and count them; or NONE if the places have no `room` for that."""
    lowest, highest = (1 << 63) - 1, 0
    for row in _live_rows(table):
        lowest, highest = min(lowest, id_at(table, row)), max(highest, id_at(table, row))
    if not 0 <= highest - lowest < room:
        return NONE
    for place in range(highest - lowest + 1):
        places[place] = NONE
    for row in _live_rows(table):
        places[id_at(table, row) - lowest] = row
    count = 0
    for place in range(highest - lowest + 1):
        rows[count] = places[place]
        count += places[place] != NONE
    return count

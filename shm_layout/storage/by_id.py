"""List a table's rows in id order without sorting, when the ids lie close together."""

from tickfence.kernel import Ptr, i32, kernel
from ..structs import NONE, Table
from .clusters import id_at, live_rows


@kernel
def list_by_id(table: Table, places: Ptr[i32], room: int, rows: Ptr[int]) -> int:
    """Fill `rows` by way of one place for each id, and count them; or NONE if the places have no `room` for that."""
    lowest, highest = (1 << 63) - 1, 0
    for row in live_rows(table):
        lowest, highest = min(lowest, id_at(table, row)), max(highest, id_at(table, row))
    if not 0 <= highest - lowest < room:
        return NONE
    for place in range(highest - lowest + 1):
        places[place] = NONE
    for row in live_rows(table):
        places[id_at(table, row) - lowest] = row
    count = 0
    for place in range(highest - lowest + 1):
        rows[count] = places[place]
        count += places[place] != NONE
    return count

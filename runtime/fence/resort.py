"""Redistribute the entities of some clusters of one cell among those clusters, in spatially compact groups."""

from tickfence.kernel import F32x4, Ptr, inline, kernel
from tickfence.kernel.ops import popcount, view
from tickfence.shm_layout.basics import low_bits, set_bits
from tickfence.shm_layout.sorting import box_of_items, group_start, set_item, split_into_groups, tag_of
from tickfence.shm_layout.spatial.packing import WELL_FILLED, half_perimeter
from tickfence.shm_layout.storage.clusters import column, each_column, note_row, pos_at, tighten
from tickfence.shm_layout.structs import DRIFTING, RESHAPED, SHRUNK, SLOTS, Pair, Table

# A sort that gains less than this is not applied, which is what makes repair converge.
_WORTHWHILE = 0.98
_THIN = 40


@inline
def _write_groups(table: Table, unit: Ptr[Pair], groups: int, items: Ptr[F32x4], count: int) -> None:
    for number, kind, _ in each_column(table):
        values, held = column(table, number, kind), view(items + count, kind)
        for item in range(count):
            held[item] = values[tag_of(items, item)]
        for group in range(groups):
            start, to = group_start(count, groups, group), values + SLOTS * unit[group].value
            for slot in range(group_start(count, groups, group + 1) - start):
                to[slot] = held[start + slot]


@inline
def _refill(table: Table, cluster: int, size: int) -> None:
    assert size <= SLOTS
    if table.marks[cluster] & DRIFTING:
        table.counters.relocations_superseded += popcount(table.surveys[cluster].drifters)
    table.marks[cluster] = table.marks[cluster] & ~DRIFTING | (RESHAPED if size else SHRUNK)
    table.clusters[cluster].live = low_bits(size) if size else 0
    tighten(table, cluster)
    for slot in range(size if table.index.capacity else 0):
        note_row(table, SLOTS * cluster + slot)


@kernel
def resort(table: Table, unit: Ptr[Pair], clusters: int) -> bool:
    """Sort the clusters that are the values of `unit`, if that tightens them. Scratch space follows `unit`."""
    items, count, before = view(unit + clusters, F32x4), 0, 0.0
    for member in range(clusters):
        header = table.clusters[unit[member].value]
        before += half_perimeter(header.lo, header.hi) * float(popcount(header.live))
        for slot in set_bits(header.live):
            row = SLOTS * unit[member].value + slot
            set_item(items, count, pos_at(table, row), row)
            count += 1
    groups = clusters if count >= _THIN * clusters else (count + WELL_FILLED - 1) // WELL_FILLED
    split_into_groups(items, count, groups)
    after = 0.0
    for group in range(groups):
        start = group_start(count, groups, group)
        size = group_start(count, groups, group + 1) - start
        after += half_perimeter(*box_of_items(items + start, size)) * float(size)
    if not after < _WORTHWHILE * before:
        return False
    _write_groups(table, unit, groups, items, count)
    for member in range(clusters):
        share = group_start(count, groups, member + 1) - group_start(count, groups, member)
        _refill(table, unit[member].value, share if member < groups else 0)
    return True

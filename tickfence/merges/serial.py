"""The coordinator's part of a merge, whose work follows chunks and clusters. The rest is in `workers.merges`."""

from typing import Any

from tickfence.kernel import Const, Ptr, kernel
from tickfence.kernel.ops import bits, load, popcount, view
from tickfence.shm_layout.basics import entry_of, low_bits, set_bits
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.storage.clusters import marked
from tickfence.shm_layout.storage.summaries import (
    PARTLY,
    WIDEST_NARROW,
    forget_range,
    note_element,
    octet_of,
    summaries_of,
    ticks_of,
)
from tickfence.shm_layout.structs import HAS_DEATHS, Table
from tickfence.workers.commands.logs import PARTITIONS, Command, CommandLog, Segment, commands_in
from tickfence.workers.commands.merges import bits_type, command_type, target_of


@kernel
def open_merge(log: CommandLog) -> None:
    """Order the segments by their callers. Where rows are in the order of ids, no partition then needs a sort."""
    count, log.occupied = log.segments.count, 0
    for number in range(count):
        segment = entry_of(log.segments, number, Segment)
        log.order[number].key, log.order[number].value = segment.caller_id, number
        log.occupied |= bits(load(segment.starts + 1, PARTITIONS) != load(segment.starts, PARTITIONS))
    sort_pairs(log.order, log.order + count, count)
    log.has_misfit = 0
    for partition in range(PARTITIONS):
        log.is_saved[partition] = 0


@kernel
def undo_updates(update: Const[Any], kind: Const[Any], element_bits: Const[int], log: CommandLog) -> None:
    """Put back the old values of each partition that may have changed, however far its merge came."""
    for partition in range(PARTITIONS):
        if log.is_saved[partition]:
            for index, command in commands_in(log, command_type(update, kind), partition):
                target_of(bits_type(kind), element_bits, log.values, command.row)[0] = log.old_values[index]


@kernel
def note_updates(table: Table, log: CommandLog, field_column: int, column_bit: int, element_bits: int) -> None:
    """Keep the summaries true to a log's updates of a field: one by one if they are few, and else all at once."""
    entries, clusters = log.entries, table.cluster_pool.top
    for summary in summaries_of(table):
        is_wide = summary.width > WIDEST_NARROW
        if summary.column != field_column and not summary.followed & column_bit:
            continue
        if log.tally.counters or entries.count > (clusters * summary.width if is_wide else 2 * clusters):
            forget_range(summary, 0, clusters)
            continue
        for index in range(entries.count):
            place = entry_of(entries, index, Command).row
            row = place >> element_bits
            if summary.column != field_column:
                ticks_of(summary)[row >> 6] = 0
            elif is_wide:
                summary.entries[row >> 6] &= PARTLY
                note_element(summary, row, place - (row << element_bits))
            else:
                summary.entries[row >> 6] &= ~octet_of(row)


@kernel
def hide_destroyed(table: Table) -> None:
    """Clear the live bits of the slots in `gone`, which stays for `remove_dead` or `undo_destroys`."""
    for cluster in marked(table, HAS_DEATHS):
        dying = table.clusters[cluster].live & table.extras[cluster].gone
        table.clusters[cluster].live &= ~dying
        table.dying, table.has_marks = table.dying + popcount(dying), 1


@kernel
def merge_totals(kind: Const[Any], partials: Ptr[int], table: Table, total: Ptr[int]) -> None:
    """Combine each cluster's partial into one column of a total, in cluster order. `kind` is the total's type."""
    running, clusters = view(total, kind.scalar)[0], table.cluster_pool.top
    for first in range(0, clusters, 32):
        some = view(partials[0], kind.scalar) + first
        for offset in set_bits(bits(load(some, 32) != kind.identity) & low_bits(clusters - first)):
            running = kind.reduction.combine(running, some[offset])
    view(total, kind.scalar)[0] = running

"""Deferred commands, applied when a system ends: spawns, destroys, adds and claims.

A worker gathers them privately and appends them to the system's log after each chunk. One entity's
commands keep their order, so a stable sort by caller undoes the workers' interleaving.

Adds and destroys are appended as a *segment* that is sorted by *partition*: a range of the targets' rows. Whoever
merges a partition reads its slice of every segment, and is the only one to write those rows.
"""

from collections.abc import Iterator
from typing import Annotated, Any

from tickfence.kernel import Descriptor, Ptr, Struct, i32, inline, kernel, struct, u8, u32
from tickfence.kernel.kinds import i8, size_of
from tickfence.kernel.ops import bits, load, lowest_bit, prefetch, stack, view, zero_bytes
from tickfence.shm_layout.basics import Buffer, append_entries, claim_entries, entry_of, room_for
from tickfence.shm_layout.storage.schema import FieldType
from tickfence.shm_layout.structs import NONE, SLOTS, Log, Pair, Table

PARTITIONS = 64
_SEGMENTS_AHEAD = 3
_BYTES_AHEAD = 512  # of a longer slice, the processor sees the stream by itself


@struct
class Command(Struct):
    """An update, such as an add, or a destroy."""

    row: u32  # of the target
    caller: u32  # a row
    value: int  # an update: the bits of an int64 or a float64; a destroy: the number of the target's table


@struct
class OrderedCommand(Struct):
    """A `Command` in a log whose merge depends on the order of the callers."""

    row: u32
    caller: u32
    value: int
    caller_id: int


@struct
class Claim(Struct):
    """A claim or a proposal. One entity's lie together in the log, best first."""

    caller_id: int
    caller: int  # a handle
    target: int  # a handle
    capacity: int


@struct
class Segment(Struct):
    """Where one chunk's commands lie in the log."""

    caller_id: int  # of its first command
    first: int
    starts: Annotated[Ptr[u32], PARTITIONS + 1]  # of each partition's slice, counted from `first`


@struct
class Amounts(Struct):
    """What is known of all the amounts of some adds."""

    ones: int  # the bits that are set in any
    zeros: int  # those that are clear in any
    count: int


@struct
class Tally(Struct):
    """A signed byte for each worker and target, which takes adds in place of the log. See `tallies.py`."""

    counters: Ptr[i8]  # null if this tick's adds are logged
    rows: int  # each worker has so many
    counts_calls: int  # each add counts as 1, whatever its amount


@struct
class CommandLog(Struct):
    """One system's destroys, or its adds to one column, or a tick's events of one kind."""

    entries: Log  # first, so that a binding of it is also one of the whole
    segments: Log
    shift: int  # from a row to its partition
    order: Ptr[Pair]  # the segments' numbers, sorted by `caller_id`
    occupied: int  # a bit for each partition that may have entries
    # For updates:
    salt: int  # of their system
    values: Ptr[u8]  # the column, or for an array field the addresses of its columns
    old_values: Ptr[int]  # the bits that targets held, by entry or for a tally by row; null if no undo needs them
    is_saved: Annotated[Ptr[int], PARTITIONS]  # its old values are complete, and its targets may have changed
    misfit: Annotated[Ptr[int], PARTITIONS]  # the entry whose sum the column cannot hold, or NONE
    has_misfit: int
    amounts: Amounts
    tally: Tally


@struct
class CommandBuffer(Descriptor):
    buffer: Buffer
    count: int
    amount: int  # of the first add
    is_mixed: int  # a later one had another


def element_bits(kind: FieldType) -> int:
    """How many low bits of a command's `row` give an array field's column; 0 for any other field."""
    return max((kind.width - 1).bit_length(), 1) if kind.extent else 0


@inline
def handle(table: Table, row: int) -> int:
    """An entity anywhere in the world, until the next fence."""
    return table.number << 32 | row


@inline
def row_in(entity: int) -> int:
    return entity & 0xFFFFFFFF


@inline
def table_in(entity: int) -> int:
    return entity >> 32


@inline
def new_entry(commands: CommandBuffer, stride: int, kind: Any) -> Any:
    commands.count += 1
    return view(room_for(commands.buffer, commands.count * stride, u8) + (commands.count - 1) * stride, kind)[0]


@inline
def post(commands: CommandBuffer, log: Log) -> None:
    append_entries(log, commands.buffer.data, commands.count)


@inline
def slot_of_caller(packed: Ptr[i32], caller: int) -> int:
    """A caller's slot in its cluster, or if `packed` is not null, its place among those 64 rows."""
    return lowest_bit(bits(load(packed, SLOTS) == row_in(caller))) if packed else caller & 63


@kernel
def regroup_claims(commands: CommandBuffer, first: int, slots: int, packed: Ptr[i32]) -> None:
    """Withdraw retired lanes' claims, and bring each entity's together: lanes make them an iteration at a time."""
    count, seen, is_apart, previous = commands.count, 0, False, NONE
    for index in range(first, count):
        slot = slot_of_caller(packed, view(commands.buffer.data, Claim)[index].caller)
        is_apart |= slot != previous and seen >> slot & 1 != 0
        seen, previous = seen | 1 << slot, slot
    if is_apart or seen & slots:
        claims, ends = room_for(commands.buffer, (2 * count - first) * size_of(Claim), Claim), stack(int, SLOTS + 1)
        zero_bytes(ends, 8 * (SLOTS + 1))
        for index in range(first, count):
            claims[count + index - first], slot = claims[index], slot_of_caller(packed, claims[index].caller)
            ends[slot + 1] += ~slots >> slot & 1
        for slot in range(SLOTS):
            ends[slot + 1] += ends[slot]
        for index in range(count, 2 * count - first):
            place = slot_of_caller(packed, claims[index].caller)
            if ~slots >> place & 1:
                claims[first + ends[place]] = claims[index]
                ends[place] += 1
        commands.count = first + ends[SLOTS]


@inline
def places_in_segment(
    log: CommandLog, count: int, caller_id: int, partition_of: Any, source: Any
) -> Iterator[tuple[int, int, Ptr[u8]]]:
    """Add a segment by a counting sort on `partition_of(source, index)`. A log that is too small only counts it.

    It yields each index, the segment's first entry, and the address that the caller is to fill.
    """
    first, number = claim_entries(log.entries, count), claim_entries(log.segments, 1)
    if first >= 0 and number >= 0:
        segment, stride = entry_of(log.segments, number, Segment), log.entries.stride
        data, places = log.entries.data + first * stride, stack(int, PARTITIONS + 1)
        zero_bytes(places, 8 * (PARTITIONS + 1))
        for index in range(count):
            assert partition_of(source, index) < PARTITIONS
            places[partition_of(source, index) + 1] += 1
            prefetch(data + index * stride, True)
        segment.caller_id, segment.first, segment.starts[0] = caller_id, first, 0
        for partition in range(PARTITIONS):
            places[partition + 1] += places[partition]
            segment.starts[partition + 1] = places[partition + 1]
        for index in range(count):
            own = places + partition_of(source, index)
            entry = data + own[0] * stride
            own[0] += 1
            yield index, first, entry


@inline
def has_one_amount(amounts: Amounts) -> bool:
    """Whether they are all equal, as deposits are. No order then changes a sum."""
    return amounts.ones & amounts.zeros == 0


@inline
def _slice_of(log: CommandLog, rank: int, partition: int) -> tuple[int, int]:
    segment = view(log.segments.data, Segment)[log.order[rank].value]
    return segment.first + segment.starts[partition], segment.first + segment.starts[partition + 1]


@inline
def indices_in(log: CommandLog, stride: int, partition: int) -> Iterator[int]:
    """The index of each entry of a partition, segment by segment in the log's `order`."""
    entries, segments = log.entries.data, log.segments.count
    for rank in range(segments):
        soon, end = _slice_of(log, min(rank + _SEGMENTS_AHEAD, segments - 1), partition)
        for offset in range(0, min((end - soon) * stride, _BYTES_AHEAD), 64):
            prefetch(entries + (soon * stride + offset), False)
        first, last = _slice_of(log, rank, partition)
        for index in range(first, last):  # noqa: UP028 - a kernel has no `yield from`
            yield index


@inline
def commands_in(log: CommandLog, kind: Any, partition: int) -> Iterator[tuple[int, Any]]:
    """Each command of a partition, with its index. `kind` is the entries' type."""
    entries = view(log.entries.data, kind)
    for index in indices_in(log, size_of(kind), partition):
        yield index, entries[index]

"""Events: posting them, delivering them, and finding an entity's own.

They are filed by the receiver's id, so nothing here depends on its archetype or its row. A worker posts a chunk's
events as one segment of a `CommandLog`. To deliver them, workers take whole partitions, and copy each into the *inbox*,
sorted by *bucket*, then by receiver, and then in the events' own order. A partition has about as many buckets as
events, so the work follows the events and not the entities. Receivers with ids in a row read the inbox in order.
"""

from typing import Annotated, Any

from tickfence.kernel import Const, Ptr, Struct, inline, kernel, struct, u8, u32
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import bit_length, copy_bytes, field, stack, view, zero_bytes
from tickfence.shm_layout.basics import GOLDEN, Buffer, claim_entries, entry_of, free_buffer, room_for
from tickfence.shm_layout.shared_world import SharedWorld, Task, WorkerState
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.storage.clusters import known_id
from tickfence.shm_layout.storage.events import Envelope
from tickfence.shm_layout.storage.summaries import Summary, is_crowded, wake
from tickfence.shm_layout.structs import NONE, Log, Pair, Table
from ..queries.by_id import row_of
from ..random.draws import randint
from ..search.site import Site, hits_of, room_for_hits
from .logs import PARTITIONS, CommandLog, Segment, indices_in, places_in_segment

_RUN_BITS = 7  # ids that differ only in these share a partition
_PARTITION_BITS = PARTITIONS.bit_length() - 1
_SHORT_BUCKET = 8


@struct
class InboxPartition(Struct):
    """One partition's part of the inbox."""

    first: int  # of its events
    count: int
    first_start: int
    mask: int  # its buckets less one


@struct
class EventStore(Struct):
    """One kind of event in the running tick."""

    log: Ptr[CommandLog]
    delayed: Log  # the tick's events for later ones: each a record, and then the tick in which it is due
    waiting: int  # how many of earlier ticks are still to come
    delivered: int  # how many of the log's events the inbox covers
    stride: int
    inbox: Ptr[u8]
    starts: Ptr[u32]  # per partition, where each bucket's events begin, and then where the last one's end
    partitions: Annotated[Ptr[InboxPartition], PARTITIONS]


@inline
def _partition_of(entity_id: int) -> int:
    return entity_id >> _RUN_BITS & PARTITIONS - 1


@inline
def _number_in_partition(entity_id: int) -> int:
    return entity_id >> _RUN_BITS + _PARTITION_BITS << _RUN_BITS | entity_id & (1 << _RUN_BITS) - 1


@inline
def _envelope(events: Ptr[u8], stride: int, index: int) -> Envelope:
    return view(events + index * stride, Envelope)[0]


# Posting


@inline
def sender_at(table: Table, row: int) -> int:
    """The sender of a row's events: its id, or a dense table's key, made negative so that it reads as nobody."""
    return known_id(table, row) | 1 << 63 if table.is_dense else known_id(table, row)


@inline
def _partition_at(source: Any, index: int) -> int:
    return _partition_of(_envelope(source[0], source[1], index).to)


@inline
def due_of(events: Ptr[u8], stride: int, index: int) -> Ptr[int]:
    """Before it is in a tick's log, each record is followed by a word: the tick in which it is due, or 0 for now."""
    return view(events + (index * (stride + 8) + stride), int)


@inline
def post_segment(stride: int, log: CommandLog, events: Ptr[u8], count: int) -> None:
    sender = _envelope(events, stride + 8, 0).sender
    for index, first, entry in places_in_segment(log, count, sender, _partition_at, (events, stride + 8)):
        copy_bytes(entry, events + index * (stride + 8), stride)
        view(entry, Envelope)[0].sequence = first + index


@inline
def _set_delayed_aside(stride: int, log: Log, events: Ptr[u8], count: int, delayed: int) -> None:
    """Move them to their own log, and close the others up."""
    place, kept, size = claim_entries(log, delayed), 0, stride + 8
    for index in range(count):
        if not due_of(events, stride, index)[0]:
            copy_bytes(events + kept * size, events + index * size, size if kept < index else 0)
            kept += 1
        elif place >= 0:
            copy_bytes(log.data + place * size, events + index * size, size)
            place += 1


@kernel
def post_events(stride: Const[int], store: EventStore, events: Ptr[u8], count: int) -> None:
    delayed = 0
    for index in range(count):
        delayed += due_of(events, stride, index)[0] != 0
    if delayed:
        _set_delayed_aside(stride, store.delayed, events, count, delayed)
    if count > delayed:
        post_segment(stride, store.log[0], events, count - delayed)


# Delivering


@kernel
def plan_inbox(store: EventStore, next_id: int) -> int:
    """Give each partition its part of the inbox, and return how many `starts` they need."""
    segments, first, first_start = store.log[0].segments, 0, 0
    for partition in range(PARTITIONS):
        store.partitions[partition].count = 0
    for number in range(segments.count):
        starts = entry_of(segments, number, Segment).starts
        for partition in range(PARTITIONS):
            store.partitions[partition].count += starts[partition + 1] - starts[partition]
    for partition in range(PARTITIONS):
        part = store.partitions[partition]
        part.mask = (1 << bit_length(min(2 * part.count, _number_in_partition(next_id | (1 << _RUN_BITS) - 1)))) - 1
        part.first, part.first_start = first, first_start
        first, first_start = first + part.count, first_start + part.mask + 2
    return first_start


@inline
def sort_by(keys: Any, log: Log, order: Ptr[Pair], count: int) -> None:
    """A stable sort of indices into a log, by fields of their envelopes from the least significant on."""
    for key in keys:
        for place in range(count):
            order[place].key = field(entry_of(log, order[place].value, Envelope), key)[0]
        sort_pairs(order, order + count, count)


@inline
def _goes_before(event: Envelope, other: Envelope) -> bool:
    is_earlier = (event.step < other.step) | (event.step == other.step) & (event.sender < other.sender)
    return (event.to < other.to) | (event.to == other.to) & is_earlier


@kernel
def _sort_bucket(log: Log, indices: Ptr[u32], count: int, scratch: Buffer) -> None:
    """Sort one bucket of the inbox. One sender's events are in the order of its calls already, and stay so."""
    if count <= _SHORT_BUCKET:
        for unsorted in range(1, count):
            index, place = indices[unsorted], unsorted
            while place and _goes_before(entry_of(log, index, Envelope), entry_of(log, indices[place - 1], Envelope)):
                indices[place] = indices[place - 1]
                place -= 1
            indices[place] = index
        return
    order = room_for(scratch, 2 * count * size_of(Pair), Pair)
    for place in range(count):
        order[place].value = indices[place]
    sort_by(("sender", "step", "to"), log, order, count)
    for place in range(count):
        indices[place] = order[place].value


@inline
def _fill_partition(stride: int, store: EventStore, partition: int, private: Buffer, scratch: Buffer) -> None:
    log, part = store.log[0], store.partitions[partition]
    logged, mask, starts = log.entries.data, part.mask, store.starts + part.first_start
    indices = room_for(private, 4 * (part.count + mask + 1), u32)
    ends, count = indices + part.count, 0
    zero_bytes(ends, 4 * (mask + 1))
    for index in indices_in(log, stride, partition):
        if _envelope(logged, stride, index).to:
            ends[_number_in_partition(_envelope(logged, stride, index).to) & mask] += 1
    for bucket in range(mask + 1):
        starts[bucket], ends[bucket], count = part.first + count, count, count + ends[bucket]
    starts[mask + 1] = part.first + count
    for index in indices_in(log, stride, partition):
        if _envelope(logged, stride, index).to:
            end = ends + (_number_in_partition(_envelope(logged, stride, index).to) & mask)
            indices[end[0]] = index
            end[0] += 1
    for place in range(1, count):
        event, previous = _envelope(logged, stride, indices[place]), _envelope(logged, stride, indices[place - 1])
        own = _number_in_partition(event.to) & mask
        if (own == _number_in_partition(previous.to) & mask) & _goes_before(event, previous):
            _sort_bucket(log.entries, indices + (starts[own] - part.first), starts[own + 1] - starts[own], scratch)
    delivered = store.inbox + part.first * stride
    for place in range(count):
        copy_bytes(delivered + place * stride, logged + indices[place] * stride, stride)


@kernel
def deliver(stride: Const[int], shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    """Sort some partitions' events into the inbox. It only reads the log, so a worker may die at any instruction."""
    buffers = stack(Buffer, 2)
    zero_bytes(buffers, 2 * size_of(Buffer))
    for partition in range(first, last):
        _fill_partition(stride, view(shared.merging, EventStore)[0], partition, buffers[0], buffers[1])
    free_buffer(buffers[0])
    free_buffer(buffers[1])
    return 0


@kernel
def wake_receivers(store: EventStore, table: Table, alarm: Summary) -> None:
    """Wake each row of a table that has an event in the inbox."""
    if is_crowded(alarm, table, store.delivered):
        return
    for index in range(store.delivered):
        row = row_of(table, _envelope(store.log[0].entries.data, store.stride, index).to)
        if row != NONE:
            wake(alarm, row)


# Reading


@inline
def _first_from(store: EventStore, entity_id: int, first: int, last: int) -> int:
    """In a bucket, the first event to this id or a higher one."""
    while first < last:
        middle = first + last >> 1
        if _envelope(store.inbox, store.stride, middle).to < entity_id:
            first = middle + 1
        else:
            last = middle
    return first


@inline
def events_to(counting: bool, table: Table, site: Site, store: EventStore, row: int) -> int:
    """Count the events to the entity in `row`. Unless `counting`, list their inbox indices as hits."""
    if not store.delivered:
        return 0
    entity_id = known_id(table, row)
    part = store.partitions[_partition_of(entity_id)]
    bucket = store.starts + (part.first_start + (_number_in_partition(entity_id) & part.mask))
    first, last = bucket[0], bucket[1]
    if first < last:
        lowest, highest = [_envelope(store.inbox, store.stride, index).to for index in (first, last - 1)]
        if (lowest != entity_id) | (highest != entity_id):
            first = _first_from(store, entity_id, first, last)
            last = _first_from(store, entity_id + 1, first, last)
    if not counting:
        hits = room_for_hits(site, last - first)
        for hit in range(last - first):
            hits[hit] = first + hit
    return last - first


@kernel
def sample_events(table: Table, site: Site, count: int, k: int, state: int) -> int:
    """Keep `k` of a site's hits, by the first steps of a Fisher-Yates shuffle."""
    kept, hits, draw = max(min(count, k), 0), hits_of(site), randint(state, 0, 1 << 62)
    for place in range(kept):
        other = randint(draw + place * GOLDEN, place, count)
        hits[place], hits[other] = hits[other], hits[place]
    return kept


@kernel
def list_events(log: Log, order: Ptr[Pair]) -> None:
    """Leave the index of each event in `order`, which has room for twice as many, by system, sender and call."""
    for index in range(log.count):
        order[entry_of(log, index, Envelope).sequence].value = index
    sort_by(("sender", "step"), log, order, log.count)

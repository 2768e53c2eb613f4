"""The domain of a system over entities: the living ones that pass its guard, in blocks that are clusters or packs."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Const, Ptr, f32, i32, inline, kernel, ops
from tickfence.kernel.ops import call_c, load, popcount, splat, store, view, zero_bytes
from tickfence.model.signature import System
from tickfence.shm_layout.basics import low_bits, set_bits
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.clusters import consecutive_rows, known_id
from tickfence.shm_layout.storage.reduction import is_orderless
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.storage.summaries import AGREED, PARTLY, Summary, octets_in, slots_in
from tickfence.shm_layout.structs import NONE, SLOTS, Table
from tickfence.workers.search.groups import order_by_slot, order_for_lanes
from tickfence.workers.systems.banks import (
    WrittenField,
    catch_up_wide,
    copy_cluster,
    is_first_writer,
    open_field,
    reset_alarms,
    reset_chosen_alarms,
)
from tickfence.workers.systems.elements import open_array, restore_array
from tickfence.workers.systems.entry import LANES_BODY, KernelSpec, buffered_so_far, withdraw_retired
from tickfence.workers.systems.frame import askers, bound, local, word
from tickfence.workers.systems.lanes import (
    LaneGroup,
    amounts_of,
    is_reordered,
    packed_rows,
    prefetch_column,
    slot_of,
    slot_order,
)
from .choosing import choices, choose_rows, set_alarms_again
from .domain import Domain
from .packs import fill_pack, fill_partials, fold_pack, gather, note_written, point_lanes, scatter

_AHEAD = 3  # clusters
_SCALAR_CLUSTERS = 15  # that skip lanes, after one in which most entities retired


@inline
def _banks_of(field: WrittenField) -> tuple[Summary, Ptr[int], Ptr[int]]:
    return bound(field.agreement, Summary), view(word(field.before), int), view(word(field.own), int)


@inline
def _open_every_row(spec: KernelSpec, table: Table, first: int, last: int) -> None:
    """Forget what is known of the written fields of a chunk, but for those whose writes are noted as they happen."""
    for field in spec.fields:
        if not (field.is_wide or field.is_position):
            zero_bytes(_banks_of(field)[0].entries + first, last - first)
    if spec.written:
        reset_alarms(table, spec.written, first, last)


@inline
def _open_choices(spec: KernelSpec, table: Table, first: int, last: int, count: int) -> None:
    wholes = count if local("has_wholes")[0] else 0
    for field in spec.fields:
        open_field(field.word, field.is_wide, table, *_banks_of(field), first, last, choices(), wholes)
    if spec.written:
        reset_chosen_alarms(table, spec.written, choices(), count)


@inline
def _open_wide(field: WrittenField, table: Table, cluster: int) -> None:
    agreement, before, own = _banks_of(field)
    if is_first_writer(table, agreement, before, own):
        alone = ops.stack(i32, 1)
        alone[0] = cluster
        catch_up_wide(field.word, agreement, before, own, alone, 1)
    elif before[0] != own[0]:
        copy_cluster(field.word, field.width, before, own, cluster)
    agreement.entries[cluster] &= PARTLY


@inline
def _prefetch(spec: KernelSpec, table: Table, cluster: int, slots: int, is_sparse: bool) -> None:
    for prefetch, constants in spec.prefetches:
        prefetch(*constants, table, cluster, slots, is_sparse)


@inline
def _prefetch_own(spec: KernelSpec, cluster: int) -> None:
    """Fetch both banks of a later cluster's written columns. Positions are copied too seldom to be worth it."""
    for before, own, kind in spec.writes_beside_position:
        prefetch_column(before, kind, cluster + _AHEAD, False)
        prefetch_column(own, kind, cluster + _AHEAD, True)


@inline
def _begin_cluster(spec: KernelSpec, table: Table, cluster: int, in_lanes: bool) -> None:
    header = table.clusters[cluster]
    if spec.sites and spec.wrap:
        askers().lo, askers().hi, askers().population = header.lo, header.hi, popcount(header.live)
    if not (spec.lanes_copy and in_lanes):
        if spec.positions:
            _banks_of(spec.position)[0].entries[cluster] = 0
        for before, own, kind in spec.writes:
            store(view(word(own), kind) + SLOTS * cluster, load(view(word(before), kind) + SLOTS * cluster, SLOTS))
    for array in spec.arrays:
        if array.is_wide:
            _open_wide(array, table, cluster)
        if array.is_wide or not (spec.lanes_copy and in_lanes):
            open_array(array, SLOTS * cluster, SLOTS, in_lanes)


@inline
def _order_lanes(group: LaneGroup, table: Table, cluster: int, chosen: int) -> None:
    """Order a cluster's slots by position if, in the cluster before, two or more lanes a group ran a query."""
    local("reorder")[0] = local("searching")[0] >= 2 * local("groups")[0] or popcount(chosen) <= group.width
    local("searching")[0], local("groups")[0] = 0, (popcount(chosen) + group.width - 1) // group.width
    if popcount(chosen) <= group.width or chosen != table.clusters[cluster].live:
        order_by_slot(chosen, slot_order())
    elif local("reorder")[0]:
        order_for_lanes(group.sorted_dims, group.width, table, cluster, slot_order())


@inline
def _run_groups(group: LaneGroup, table: Table, cluster: int, live: int, chosen: int) -> int:
    """Run the chosen slots in groups of lanes, and give those that retired."""
    local("first_row")[0], retired = SLOTS * cluster, 0
    if group.sorted_dims:
        _order_lanes(group, table, cluster, chosen)
    ordered = is_reordered(group)
    for first in range(0, popcount(chosen) if ordered else ops.bit_length(live), group.width):
        active = (low_bits(popcount(chosen) - first) if ordered else chosen >> first) & low_bits(group.width)
        local("group")[0] = first
        left = active & ~call_c(LANES_BODY, int, active)
        if ordered:
            for lane in set_bits(left):
                retired |= 1 << slot_of(lane)
        else:
            retired |= left << first
    return retired


@inline
def _run_moving_groups(spec: Any, table: Table, cluster: int, live: int, chosen: int, is_packed: bool) -> int:
    """Run groups of lanes that may move. Positions are copied only where the banks differ.

    When few entities move, their columns are touched too seldom for the processor to see a stream, so it prefetches.
    """
    is_first = word(spec.positions[0][0]) != word(spec.positions[0][1])
    entry = _banks_of(spec.position)[0].entries + cluster
    local("unsynced")[0], local("moved")[0] = live if is_packed else live & ~slots_in(entry[0]) if is_first else 0, 0
    for before, _ in spec.positions:
        prefetch_column(before, f32, cluster + 2, False)
    retired = _run_groups(spec.group, table, cluster, live, chosen)
    if not is_packed:
        if local("moved")[0]:
            for _, own in spec.positions:
                prefetch_column(own, f32, cluster, True)
        entry[0] = (AGREED if is_first else entry[0]) & ~octets_in(local("moved")[0] | retired)
    return retired


@inline
def _run_lanes(spec: Any, table: Table, cluster: int, live: int, chosen: int, is_packed: bool) -> int:
    """Run a block in lanes, and give the slots left to the scalar form. If those are most, skip lanes for a while."""
    counts = buffered_so_far(spec)
    if spec.salt is not None:  # 0 unless the block's ids are consecutive
        is_run = not is_packed and cluster < consecutive_rows(table) >> 6
        local("first_id")[0] = known_id(table, SLOTS * cluster) if is_run else 0
    if spec.packs_in_lanes:
        if is_packed != (local("is_packed")[0] != 0):
            point_lanes(spec, is_packed)
        if is_packed:
            gather(spec, table, popcount(live))
    if spec.positions and spec.lanes_copy:
        retired = _run_moving_groups(spec, table, cluster, live, chosen, is_packed)
    else:
        retired = _run_groups(spec.group, table, cluster, live, chosen)
    if spec.packs_in_lanes and is_packed:
        scatter(spec, live)
    withdraw_retired(spec, counts, retired, packed_rows() if is_packed else view(0, i32))
    for array in spec.arrays:
        if retired:
            restore_array(array, cluster, retired)
    local("lane_runs")[0] += popcount(chosen & ~retired)
    local("fallback_score")[0] = max(local("fallback_score")[0] + 2 * popcount(retired) - popcount(chosen), 0)
    if local("fallback_score")[0] > SLOTS:
        local("fallback_score")[0], local("scalar_left")[0] = SLOTS, _SCALAR_CLUSTERS
    return retired


@inline
def _clear_amounts(partials: int, kind: Any) -> None:
    store(amounts_of(partials, kind.scalar), splat(kind.identity, kind.scalar, SLOTS))


@inline
def _fold_amounts(partials: int, kind: Any, cluster: int) -> None:
    view(word(partials), kind.scalar)[cluster] = kind.reduction.fold(load(amounts_of(partials, kind.scalar), SLOTS))


@inline
def _next_block(spec: KernelSpec, table: Table, first: int, listed: int, at: int) -> tuple[int, int, int, int, bool]:
    """What comes after it, its cluster, its living and its chosen slots, and whether it is a pack, as of cluster 0."""
    if listed == NONE:
        living = table.clusters[first + at].live
        return at + 1, first + at, living, living & spec.domain.choose(table, first + at), False
    choice = choices()[at]
    if choice.is_whole:
        return at + 1, int(choice.cluster), table.clusters[choice.cluster].live, choice.rows, False
    after, count = fill_pack(choices(), at, listed)
    return after, 0, low_bits(count), low_bits(count), True


@inline
def _suits_lanes(spec: KernelSpec, is_packed: bool) -> bool:
    suits = local("scalar_left")[0] == 0 and (spec.packs_in_lanes or not is_packed)
    for searched in spec.searched:
        suits &= not bound(searched, Table).overlay.has_displaced  # lanes take a slot for a row
    return suits


@inline
def _run_block(spec: KernelSpec, table: Table, cluster: int, live: int, chosen: int, is_packed: bool) -> int:
    """Make a cluster or a pack ready, run what lanes can, and give the slots that are left."""
    in_lanes = spec.group is not None and _suits_lanes(spec, is_packed)
    local("scalar_left")[0] = max(local("scalar_left")[0] - 1, 0)
    local("rows")[0] += popcount(chosen)
    if spec.sites:
        askers().stamp, askers().population = askers().stamp + 1, 0
    if not is_packed:
        _begin_cluster(spec, table, cluster, in_lanes)
    for partials, kind in spec.counts:
        if not is_orderless(kind):
            _clear_amounts(partials, kind)
    left = _run_lanes(spec, table, cluster, live, chosen, is_packed) if in_lanes else chosen
    if is_packed:
        for field in spec.fields:
            note_written(field, left)
    return left


@inline
def _scalar_rows(spec: Any, shared: SharedWorld, table: Table, first: int, last: int) -> Iterator[tuple[int, int]]:
    listed = NONE if spec.guard is None else choose_rows(spec, shared, table, first, last)
    if listed == NONE:
        _open_every_row(spec, table, first, last)
    else:
        _open_choices(spec, table, first, last, listed)
    for partials, kind in spec.counts:
        fill_partials(kind, view(word(partials), kind.scalar), first, last)
        _clear_amounts(partials, kind)
    if spec.packs_in_lanes:
        point_lanes(spec, False)
    at, end, fetched = 0, last - first if listed == NONE else listed, 0
    while at < end:
        after, cluster, live, chosen, is_packed = _next_block(spec, table, first, listed, at)
        if listed == NONE and live:
            _prefetch_own(spec, cluster)
            _prefetch(spec, table, cluster, chosen, False)
        while spec.prefetches and fetched < min(2 * after - at, listed):  # this block's rows, and about the next's
            _prefetch(spec, table, choices()[fetched].cluster, choices()[fetched].rows, True)
            fetched += 1
        if live:
            for slot in set_bits(_run_block(spec, table, cluster, live, chosen, is_packed)):
                yield int(packed_rows()[slot]) if is_packed else SLOTS * cluster + slot, slot
            for partials, kind in spec.counts:
                if is_packed and not is_orderless(kind):
                    fold_pack(partials, kind, choices(), at, after)
                elif not is_orderless(kind):
                    _fold_amounts(partials, kind, cluster)
        at = after
    for partials, kind in spec.counts:
        if is_orderless(kind):
            _fold_amounts(partials, kind, first)
    if listed != NONE and spec.guard.can_sleep:
        set_alarms_again(spec, shared, table, listed)


@inline
def every_slot(table: Table, cluster: int) -> int:
    return -1


@kernel
def _list_choices(choose: Const[Any], table: Table, masks: Ptr[int]) -> None:
    for cluster in range(table.cluster_pool.top):
        masks[cluster] = choose(table, cluster)


class Clusters(Domain):
    rows_per_block, scalar_rows, has_summaries = SLOTS, _scalar_rows, True
    choose: ClassVar[Any] = every_slot  # an inline kernel of `(table, cluster)`: the slots that run, if they live

    def applies(self, system: System, me: Schema) -> bool:
        return True

    def rows_by_id(self, store: Rows) -> NDArray[np.int64]:
        masks: Any = np.zeros(store.table.cluster_pool.top, np.int64)
        _list_choices(self.choose, store.table, masks)
        rows = store.rows_by_id()
        return rows[masks[rows // SLOTS] >> rows % SLOTS & 1 != 0]

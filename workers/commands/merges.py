"""The kernels that merge one system's updates, destroys and claims, each over a range of partitions.

They are tasks, and `shared.merging` points to what they merge. The coordinator runs a small merge itself, by the same
kernel. No result depends on who takes which partition, and a worker may die at any instruction.
"""

from dataclasses import dataclass
from typing import Any

from tickfence.kernel import Const, Ptr, f32, i32, inline, kernel, u8
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import (
    atomic_add,
    atomic_load,
    compare_exchange,
    convert,
    prefetch,
    reinterpret,
    select,
    stack,
    view,
    zero_bytes,
)
from tickfence.shm_layout.basics import Buffer, entry_of, free_buffer, mix, room_for
from tickfence.shm_layout.shared_world import SharedWorld, Task, WorkerState
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.structs import HAS_DEATHS, NONE, Log, Pair
from ..queries.by_id import is_live
from ..random.draws import stream_of
from .claimed import PRIZE, STAMP_SHIFT, WINNER, ClaimResult, entry_for, unstamped
from .logs import PARTITIONS, Claim, Command, CommandLog, OrderedCommand, commands_in, has_one_amount, row_in, table_in

_CLAIMS_AHEAD = 16
_LAST = 2**63 - 1  # of the priorities

# Updates of a field, such as adds


@dataclass(frozen=True)
class Update:
    """A way of changing a number. Updates of one kind to an int64 must give the same result in any order."""

    name: str  # of its operation
    combine: Any  # an inline kernel of the number and an amount, which gives the new number
    heading: str  # under which `tickfence check` lists its fields
    did: str  # for an error, what an `{amount}` did to a `{field}`
    is_sum: bool = False  # then narrow integers need no order if they can hold all gains, and all losses
    assigns: bool = False  # it keeps one of the two, for any type and in any order. It is merged before the others
    has_winner: bool = False  # or it keeps the last value of the target's first caller, in a shuffled order


def command_type(update: Update, kind: Any) -> Any:
    """The entries of a log of updates to a column of `kind`. They have the callers' ids where the order may matter."""
    return OrderedCommand if update.has_winner or not (update.assigns or kind is int) else Command


def stored_as(kind: Any) -> Any:
    """The number that a column of `kind` holds."""
    return u8 if kind is bool else kind


def bits_type(kind: Any) -> Any:
    """The integer as wide as `kind`."""
    return {8: int, 4: i32, 1: u8}[size_of(kind)]


@inline
def target_of(kind: Any, bits: int, values: Ptr[u8], row: int) -> Any:
    """A pointer to the number that a command adds to. `bits` is the field's `element_bits`."""
    if bits:
        return view(view(values, int)[row & (1 << bits) - 1], kind) + (row >> bits)
    return view(values, kind) + row


@inline
def _save_old_values(update: Update, kind: Any, bits: int, log: CommandLog, partition: int) -> None:
    values, old_values = log.values, log.old_values
    for index, command in commands_in(log, command_type(update, kind), partition):
        old_values[index] = target_of(bits_type(kind), bits, values, command.row)[0]
    atomic_add(log.is_saved + partition, 1)  # a barrier: no add comes before it


@inline
def amount_of(kind: Any, bits: int) -> Any:
    return kind(reinterpret(bits, float)) if kind in (float, f32) else bits


@inline
def _apply(update: Update, kind: Any, bits: int, values: Ptr[u8], command: Any) -> bool:
    """Apply one update to its row. False if the column cannot hold the result."""
    target = target_of(kind, bits, values, command.row)
    if kind in (float, f32):
        target[0] = update.combine(target[0], amount_of(kind, command.value))
        return True
    exact = update.combine(target[0], command.value)
    target[0] = exact
    return fits(kind, exact)


@inline
def fits(kind: Any, exact: int) -> bool:
    return exact >> 8 == 0 if kind is u8 else int(convert(exact, kind)) == exact


@inline
def _is_in_order(log: CommandLog, partition: int) -> bool:
    previous = 0
    for _, command in commands_in(log, OrderedCommand, partition):
        if command.caller_id < previous:
            return False
        previous = command.caller_id
    return True


@inline
def _fits_in_any_order(kind: Any, bits: int, log: CommandLog, partition: int, scratch: Buffer) -> bool:
    """Whether each target can hold all of its gains at once, and also all of its losses."""
    values, mask = log.values, (1 << log.shift) - 1
    extremes = room_for(scratch, 16 << log.shift, int)
    for _, command in commands_in(log, OrderedCommand, partition):
        both = extremes + 2 * (command.row & mask)
        both[0] = target_of(kind, bits, values, command.row)[0]
        both[1] = both[0]
    for _, command in commands_in(log, OrderedCommand, partition):
        extreme = extremes + (2 * (command.row & mask) + (command.value >> 63))
        extreme[0] += command.value
        if not fits(kind, extreme[0]):
            return False
    return True


@inline
def _apply_as_logged(update: Update, kind: Any, bits: int, log: CommandLog, partition: int) -> int:
    values = log.values
    for index, command in commands_in(log, command_type(update, kind), partition):
        if not _apply(update, kind, bits, values, command):
            return index
    return NONE


@inline
def _apply_by_caller(update: Update, kind: Any, bits: int, log: CommandLog, partition: int, scratch: Buffer) -> int:
    """A float that is its target's only add needs no place in the order, so only the others are sorted."""
    values, entries, count = log.values, view(log.entries.data, OrderedCommand), 0
    is_float, mask = kind in (float, f32), (1 << log.shift) - 1
    skipped = 2 * (mask + 1 >> 3) if is_float else 0  # two bits for each row: it has one add, and it has more
    if is_float:
        seen = room_for(scratch, skipped, int)
        zero_bytes(seen, skipped)
        for _, command in commands_in(log, OrderedCommand, partition):
            both, bit = seen + 2 * ((command.row & mask) >> 6), 1 << (command.row & 63)
            both[1] |= both[0] & bit
            both[0] |= bit
    for index, command in commands_in(log, OrderedCommand, partition):
        memory = room_for(scratch, skipped + 32 * (count + 1), u8)
        if is_float and not view(memory, int)[2 * ((command.row & mask) >> 6) + 1] >> (command.row & 63) & 1:
            _apply(update, kind, bits, values, command)
        else:
            pair = view(memory + skipped, Pair)[count]
            pair.key, pair.value = command.caller_id, index
            count += 1
    order = view(scratch.data + skipped, Pair)
    sort_pairs(order, order + count, count)
    for rank in range(count):
        if not _apply(update, kind, bits, values, entries[order[rank].value]):
            return order[rank].value
    return NONE


@inline
def _apply_winners(kind: Any, bits: int, shuffle: int, log: CommandLog, partition: int, scratch: Buffer) -> None:
    """Give each target the last value of its first caller."""
    values, mask, firsts = log.values, (1 << log.shift) - 1, room_for(scratch, 8 << log.shift, int)
    for _, command in commands_in(log, OrderedCommand, partition):
        firsts[command.row & mask] = _LAST
    for _, command in commands_in(log, OrderedCommand, partition):
        first, priority = firsts + (command.row & mask), priority_of(shuffle, command)
        target = target_of(kind, bits, values, command.row)
        target[0] = select(priority <= first[0], amount_of(kind, command.value), target[0])
        first[0] = min(first[0], priority)


@inline
def _needs_sorting(update: Update, kind: Any, bits: int, log: CommandLog, partition: int, scratch: Buffer) -> bool:
    if kind is int or update.assigns:
        return False
    if (kind in (float, f32) and has_one_amount(log.amounts)) or _is_in_order(log, partition):
        return False
    return kind in (float, f32) or not update.is_sum or not _fits_in_any_order(kind, bits, log, partition, scratch)


@kernel
def merge_updates(
    update: Const[Update],
    kind: Const[Any],
    bits: Const[int],
    shared: SharedWorld,
    worker: WorkerState,
    task: Task,
    first: int,
    last: int,
) -> int:
    """Update as if in the order of the callers' ids. A partition stops at the first sum that its column cannot hold."""
    log, scratch = view(shared.merging, CommandLog)[0], stack(Buffer)
    zero_bytes(scratch, size_of(Buffer))
    for partition in range(first, last):
        log.misfit[partition] = NONE
        if not log.occupied >> partition & 1:
            continue
        if log.old_values:
            _save_old_values(update, kind, bits, log, partition)
        if update.has_winner and not has_one_amount(log.amounts):
            _apply_winners(kind, bits, shuffle_of(shared, log.salt), log, partition, scratch)
        elif _needs_sorting(update, kind, bits, log, partition, scratch):
            log.misfit[partition] = _apply_by_caller(update, kind, bits, log, partition, scratch)
        else:
            log.misfit[partition] = _apply_as_logged(update, kind, bits, log, partition)
        if log.misfit[partition] != NONE:
            log.has_misfit = 1
    free_buffer(scratch)
    return 0


# Destroys


@kernel
def mark_destroyed(shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    """Set each living target's bit in its cluster's `gone`. The coordinator then clears them from `live`."""
    log = view(shared.merging, CommandLog)[0]
    for partition in range(first, last):
        for _, command in commands_in(log, Command, partition):
            table, cluster = shared.tables[command.value][0], command.row >> 6
            if is_live(table, command.row):
                if not table.marks[cluster] & HAS_DEATHS:
                    atomic_add(table.marks + cluster, HAS_DEATHS)  # a barrier: the undo finds `gone` by this mark
                table.extras[cluster].gone |= 1 << (command.row & 63)
    return 0


# Claims. One that is refused goes on to another target, so they are split by claimant and not by target.


@inline
def lives(shared: SharedWorld, entity: int) -> bool:
    return is_live(shared.tables[table_in(entity)][0], row_in(entity))


@inline
def shuffle_of(shared: SharedWorld, salt: int) -> int:
    return stream_of(shared.seed, shared.tick, ~salt)


@inline
def priority_of(shuffle: int, command: Any) -> int:
    """The place of a command's caller in the shuffled order. `mix` is a bijection, so no two share one."""
    return mix(shuffle ^ mix(command.caller_id)) ^ 1 << 63


@inline
def begins_claims(shared: SharedWorld, log: Log, index: int) -> bool:
    """Whether an entry is the first claim of a living claimant."""
    caller = entry_of(log, index, Claim).caller
    return (index == 0 or caller != entry_of(log, index - 1, Claim).caller) and lives(shared, caller)


@inline
def _prize_entry(log: Log, outcome: ClaimResult, index: int) -> Ptr[int]:
    return entry_for(outcome, entry_of(log, index, Claim).target, PRIZE)


@inline
def _propose(shared: SharedWorld, log: Log, shuffle: int, outcome: ClaimResult, first: int) -> None:
    """Go down one claimant's claims until a target is held. One who is displaced goes on from where it was."""
    index, caller = first, entry_of(log, first, Claim).caller
    while index < log.count and entry_of(log, index, Claim).caller == caller:
        claim = entry_of(log, index, Claim)
        if lives(shared, claim.target):
            entry = _prize_entry(log, outcome, index)
            seen = atomic_load(entry)
            holder = unstamped(seen, outcome.stamp)
            if holder == NONE or priority_of(shuffle, claim) < priority_of(shuffle, entry_of(log, holder, Claim)):
                if not compare_exchange(entry, seen, outcome.stamp << STAMP_SHIFT | index):
                    continue
                if holder == NONE:
                    break
                index, caller = holder, entry_of(log, holder, Claim).caller
        index += 1


@kernel
def propose_claims(shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    """Serve claimants in a shuffled order; each takes its first target that is still free.

    All targets prefer claimants in that one order, so Gale and Shapley's deferred acceptance gives the same result
    from any order of proposals, with no sort. Meanwhile a prize's entry names the claim that holds it.
    """
    outcome = view(shared.merging, ClaimResult)[0]
    log, shuffle = outcome.claims[0], shuffle_of(shared, outcome.salt)
    for index in range(log.count * first // PARTITIONS, log.count * last // PARTITIONS):
        prefetch(_prize_entry(log, outcome, min(index + _CLAIMS_AHEAD, log.count - 1)), False)
        if begins_claims(shared, log, index):
            _propose(shared, log, shuffle, outcome, index)
    return 0


@kernel
def award_claims(shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    """Under the next stamp, write each winner's prize and each prize's winner."""
    outcome = view(shared.merging, ClaimResult)[0]
    log = outcome.claims[0]
    for index in range(log.count * first // PARTITIONS, log.count * last // PARTITIONS):
        claim, entry = entry_of(log, index, Claim), _prize_entry(log, outcome, index)
        if unstamped(atomic_load(entry), outcome.stamp - 1) == index:
            entry[0] = outcome.stamp << STAMP_SHIFT | claim.caller
            entry_for(outcome, claim.caller, WINNER)[0] = outcome.stamp << STAMP_SHIFT | claim.target
    return 0

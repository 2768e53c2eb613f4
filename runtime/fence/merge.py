"""When a system ends, the coordinator carries out its destroys, adds, claims and counts. All can be undone."""

from typing import Any

from tickfence.kernel import Const, Ptr, f32, inline, kernel
from tickfence.kernel.ops import reinterpret, view
from tickfence.shm_layout.basics import entry_of, mix
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.structs import HAS_DEATHS, NONE, Log, Pair
from tickfence.workers.commands import Command, row_in, table_in
from tickfence.workers.draws import stream_of
from tickfence.workers.queries.by_id import is_live
from tickfence.workers.queries.claimed import PRIZE, STAMP_SHIFT, WINNER, ClaimResult, entry_for, unstamped


@inline
def _lives(shared: SharedWorld, entity: int) -> bool:
    return is_live(shared.tables[table_in(entity)][0], row_in(entity))


@kernel
def merge_destroys(shared: SharedWorld, log: Log) -> None:
    """Clear each slot's live bit, and remember it for `remove_dead` or `undo_destroys`."""
    for index in range(log.count):
        target = entry_of(log, index, Command).target
        if _lives(shared, target):
            table, cluster, bit = shared.tables[table_in(target)][0], row_in(target) >> 6, 1 << (target & 63)
            table.marks[cluster] |= HAS_DEATHS
            table.clusters[cluster].live &= ~bit
            table.links[cluster].gone |= bit
            table.dying, table.has_marks = table.dying + 1, 1


@inline
def _is_real(kind: Any) -> bool:
    return kind in (float, f32)


@kernel
def merge_adds(kind: Const[Any], log: Log, column: Ptr[int], order: Ptr[Pair]) -> int:
    """Add in the order of the callers' ids. Return the command that a narrow field cannot hold, or NONE.

    Each command first keeps its target's old value in place of its caller, for `undo_adds`.
    """
    values = view(column[0], kind)
    for index in range(log.count):
        command = entry_of(log, index, Command)
        old = values[row_in(command.target)]
        command.caller = reinterpret(float(old), int) if _is_real(kind) else old
        order[index].key, order[index].value = command.caller_id, index
    if kind is not int:
        sort_pairs(order, order + log.count, log.count)
    for index in range(log.count):
        command = entry_of(log, order[index].value, Command)
        row = row_in(command.target)
        if _is_real(kind):
            values[row] += kind(reinterpret(command.amount, float))
        else:
            exact = values[row] + command.amount
            values[row] = exact
            if values[row] != exact:
                return order[index].value
    return NONE


@kernel
def undo_adds(kind: Const[Any], log: Log, column: Ptr[int]) -> None:
    for index in range(log.count):
        command = entry_of(log, index, Command)
        old = reinterpret(command.caller, float) if _is_real(kind) else command.caller
        view(column[0], kind)[row_in(command.target)] = old


@inline
def _turn(shuffle: int, command: Command) -> int:
    """A claimant's place in the shuffled order. `mix` is a bijection, so no two share one."""
    return mix(shuffle ^ mix(command.caller_id)) ^ 1 << 63


@inline
def _propose(shared: SharedWorld, log: Log, shuffle: int, outcome: ClaimResult, first: int) -> None:
    """Go down one claimant's commands until a target is held. One who is displaced goes on from where it was."""
    index, caller = first, entry_of(log, first, Command).caller
    while index < log.count and entry_of(log, index, Command).caller == caller:
        command = entry_of(log, index, Command)
        if _lives(shared, command.target):
            entry = entry_for(outcome, command.target, PRIZE)
            holder = unstamped(entry[0], outcome.stamp)
            if holder == NONE or _turn(shuffle, command) < _turn(shuffle, entry_of(log, holder, Command)):
                entry[0] = outcome.stamp << STAMP_SHIFT | index
                if holder == NONE:
                    break
                index, caller = holder, entry_of(log, holder, Command).caller
        index += 1


@kernel
def merge_claims(shared: SharedWorld, log: Log, salt: int, outcome: ClaimResult) -> None:
    """Serve claimants in a shuffled order; each takes its first target that is still free.

    All targets prefer claimants in that one order, so Gale and Shapley's deferred acceptance gives the
    same result from any order of the log, with no sort. Meanwhile an entry names the command that holds it.
    """
    shuffle, previous = stream_of(shared.seed, shared.tick, ~salt), NONE
    outcome.stamp += 1
    for index in range(log.count):
        caller = entry_of(log, index, Command).caller
        if caller != previous and _lives(shared, caller):
            _propose(shared, log, shuffle, outcome, index)
        previous = caller
    outcome.stamp += 1
    for index in range(log.count):
        command = entry_of(log, index, Command)
        entry = entry_for(outcome, command.target, PRIZE)
        if unstamped(entry[0], outcome.stamp - 1) == index:
            entry[0] = outcome.stamp << STAMP_SHIFT | command.caller
            entry_for(outcome, command.caller, WINNER)[0] = outcome.stamp << STAMP_SHIFT | command.target


@kernel
def merge_totals(kind: Const[Any], partials: Ptr[int], clusters: int, total: Ptr[int]) -> None:
    """Combine each cluster's partial into one column of a total, in cluster order. `kind` is the total's type."""
    running = view(total, kind.scalar)[0]
    for cluster in range(clusters):
        running = kind.reduction.combine(running, view(partials[0], kind.scalar)[cluster])
    view(total, kind.scalar)[0] = running

"""When a system ends, the coordinator carries out its destroys, adds, claims and counts. All can be undone."""

from typing import Any

from ...shm_layout.basics import entry_of, mix
from ...shm_layout.hashmap import lookup, put
from ...shm_layout.native import Const, Ptr, f32, inline, kernel
from ...shm_layout.native.ops import bit_length, reinterpret, view, zero_bytes
from ...shm_layout.sorting import sort_pairs
from ...shm_layout.structs import BEREAVED, NONE, Log, Map, Pair
from ...workers.board import Board
from ...workers.commands import Command, row_in, table_in
from ...workers.draws import stream_of
from ...workers.queries.by_id import is_live
from ...workers.queries.claimed import PRIZE, WINNER, outcome_key


@inline
def _lives(board: Board, entity: int) -> bool:
    return is_live(board.tables[table_in(entity)][0], row_in(entity))


@kernel
def merge_destroys(board: Board, log: Log) -> None:
    """Clear each slot's live bit, and remember it for `bury` or `revive`."""
    for index in range(log.count):
        target = entry_of(log, index, Command).target
        if _lives(board, target):
            table, cluster, bit = board.tables[table_in(target)][0], row_in(target) >> 6, 1 << (target & 63)
            table.marks[cluster] |= BEREAVED
            table.clusters[cluster].live &= ~bit
            table.links[cluster].gone |= bit
            table.dying, table.stirred = table.dying + 1, 1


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


@kernel
def merge_claims(board: Board, log: Log, salt: int, order: Ptr[Pair], outcome: Map) -> None:
    """Serve claimants in a shuffled order; each takes its first target that is still free."""
    outcome.capacity, outcome.shift = 4 << bit_length(log.count), 62 - bit_length(log.count)
    zero_bytes(outcome.entries, 16 * outcome.capacity)
    shuffle = stream_of(board.seed, board.tick, ~salt)
    for index in range(log.count):
        order[index].key, order[index].value = mix(shuffle ^ mix(entry_of(log, index, Command).caller_id)) >> 1, index
    sort_pairs(order, order + log.count, log.count)
    satisfied = NONE
    for index in range(log.count):
        command = entry_of(log, order[index].value, Command)
        caller, target = command.caller, command.target
        if caller == satisfied or not (_lives(board, caller) and _lives(board, target)):
            continue
        if lookup(outcome, outcome_key(target, PRIZE)) == NONE:
            put(outcome, outcome_key(target, PRIZE), caller)
            put(outcome, outcome_key(caller, WINNER), target)
            satisfied = caller


@kernel
def merge_counts(kind: Const[Any], partials: Ptr[int], clusters: int, total: Ptr[int]) -> None:
    """In cluster order, whichever worker summed each."""
    running = view(total, kind)[0]
    for cluster in range(clusters):
        running += view(partials[0], kind)[cluster]
    view(total, kind)[0] = running

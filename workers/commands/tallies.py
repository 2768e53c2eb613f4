"""The merge of adds that were *tallied*: counted in a byte for each worker and target, and not logged one by one.

A counter holds a sum of integers, or for a float column or an assignment a number of calls. One that would wrap
*spills* all that it holds to the log. The coordinator sees to it that no order could give another result.
"""

from typing import Any

from tickfence.kernel import Const, Ptr, Vec, f32, inline, kernel, u8
from tickfence.kernel.kinds import i8, i16, size_of
from tickfence.kernel.ops import (
    atomic_add,
    bits,
    convert,
    copy_bytes,
    load,
    select,
    splat,
    stack,
    store,
    view,
    zero_bytes,
)
from tickfence.shm_layout.shared_world import SharedWorld, Task, WorkerState
from .logs import PARTITIONS, CommandLog, Tally, commands_in
from .merges import Update, amount_of, command_type, fits

MOST_WORKERS = 255  # so that the sum of their counters and a byte fits 16 bits
_STEP, _BLOCK = 32, 4096  # rows


@inline
def rows_in(log: CommandLog, partition: int) -> tuple[int, int]:
    """The first row of a partition, and its end."""
    return min(partition << log.shift, log.tally.rows), min(partition + 1 << log.shift, log.tally.rows)


@inline
def _take_sums(tally: Tally, workers: int, first: int, count: int, sums: Ptr[i16]) -> None:
    """Add up all workers' counters for some rows, and clear them."""
    zero_bytes(sums, 2 * count)
    for worker in range(workers):
        counters = tally.counters + (worker * tally.rows + first)
        for at in range(0, count, _STEP):
            store(sums + at, load(sums + at, _STEP) + convert(load(counters + at, _STEP), i16))
            store(counters + at, splat(0, i8, _STEP))


@inline
def _add_sums(update: Update, kind: Any, values: Any, sums: Vec, amount: Any) -> bool:
    """Change `_STEP` numbers. False if one cannot hold its result."""
    if update.assigns:
        old = convert(load(values, _STEP), i16) & 255 if kind is u8 else load(values, _STEP)
        store(values, convert(select(sums > 0, update.combine(old, amount), old), kind))
        return True
    if kind in (float, f32):
        numbers, left = load(values, _STEP), sums
        while bits(left > 0):
            numbers, left = select(left > 0, numbers + amount, numbers), left - 1
        store(values, numbers)
        return True
    exact = (convert(load(values, _STEP), i16) & 255) + sums if kind is u8 else int(load(values, _STEP)) + int(sums)
    store(values, convert(exact, kind))
    return bits(~fits(kind, exact)) == 0


@inline
def _add_spill(update: Update, kind: Any, target: Any, spilt: int, amount: Any) -> bool:
    if update.assigns:
        target[0] = update.combine(target[0], amount)
        return True
    if kind in (float, f32):
        for _ in range(spilt):
            target[0] += amount
        return True
    exact = target[0] + spilt
    target[0] = exact
    return fits(kind, exact)


@kernel
def merge_tallies(
    update: Const[Update], kind: Const[Any], shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int
) -> int:
    log, sums = view(shared.merging, CommandLog)[0], stack(i16, _BLOCK)
    values, amount, all_fit = view(log.values, kind), amount_of(kind, log.amounts.ones), True
    for partition in range(first, last):
        start, end = rows_in(log, partition)
        if log.old_values:
            copy_bytes(view(log.old_values, kind) + start, values + start, (end - start) * size_of(kind))
            atomic_add(log.is_saved + partition, 1)  # a barrier: no add comes before it
        if log.occupied >> partition & 1:
            for _, spill in commands_in(log, command_type(update, kind), partition):
                all_fit &= _add_spill(update, kind, values + spill.row, spill.value, amount)
        for row in range(start, end, _BLOCK):
            _take_sums(log.tally, shared.worker_count, row, min(end - row, _BLOCK), sums)
            for at in range(0, min(end - row, _BLOCK), _STEP):
                all_fit &= _add_sums(update, kind, values + (row + at), load(sums + at, _STEP), amount)
    if not all_fit:
        log.has_misfit = 1
    return 0


@kernel
def undo_tallies(kind: Const[Any], log: CommandLog) -> None:
    """Put back the old values of each partition that may have changed, however far its merge came."""
    for partition in range(PARTITIONS):
        start, end = rows_in(log, partition)
        if log.is_saved[partition]:
            old_values = view(log.old_values, kind) + start
            copy_bytes(view(log.values, kind) + start, old_values, (end - start) * size_of(kind))

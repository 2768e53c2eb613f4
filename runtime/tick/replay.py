"""Run a failed tick again in the coordinator, one task at a time, to see what each system did."""

import ctypes
from collections.abc import Iterator
from typing import cast

from tickfence.shm_layout.shared_world import SharedWorld, Task
from tickfence.workers.program import Program
from ..fence.commit import begin_tick, undo_tick
from .plan import TaskInfo, TickPlan

_Entry = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)


def tasks(plan: TickPlan, shared: SharedWorld, last: TaskInfo, cluster: int) -> Iterator[TaskInfo]:
    """Yield after each system's task, up to `last`. The caller undoes the tick afterwards, as after any failure.

    Only what the workers have already finished is run, so it cannot hang: the earlier stages, and in
    the stage of `last` one cluster of its archetype. Uncompiled systems are not run again.
    """
    numbers = [number for number, work in enumerate(plan.work) if work.step]
    if not all(plan.codes[number].object_code for number in numbers):
        return
    for effects in reversed(plan.effects):
        effects.undo()
    undo_tick(shared)
    begin_tick(shared, 0)  # type: ignore[arg-type]
    plan.begin()
    program = Program()
    program.load([plan.codes[number] for number in numbers])
    entries = dict(zip(numbers, program.entries.tolist(), strict=True))
    try:
        for stage, run in zip(plan.stages, plan.runs, strict=True):
            is_last = any(step is last.step for step in stage.steps)
            for number in numbers:
                work = plan.work[number]
                if any(step is work.step for step in stage.steps) and (work.store is last.store or not is_last):
                    span = (cluster, cluster + 1) if is_last else (0, work.store.table.cluster_pool.top)
                    task = cast(int, shared.tasks) + number * ctypes.sizeof(Task)
                    _Entry(entries[number])(ctypes.addressof(shared), shared.worker_states, task, *span)
                    yield work
                    if work is last:
                        return
            for effects in run.effects:
                effects.merge()
    finally:
        program.load([])

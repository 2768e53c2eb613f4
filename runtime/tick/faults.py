"""Explain a failed tick: turn a kernel's fault, a timeout or the deaths of workers into a `TickError`."""

import ctypes
import math
import pickle
from collections.abc import Iterable, Iterator
from typing import Any, cast

from tickfence.effects.compiled import CANCELLED, with_blamed
from tickfence.effects.resources import EntityField
from tickfence.errors import TickError
from tickfence.model.source.places import Place, describe, located
from tickfence.model.vectors import VECTORS
from tickfence.operations.interface.immediate import IS_NAN
from tickfence.shm_layout.shared_world import (
    ALL_ROWS,
    MISPLACED,
    NAN_TIME,
    RAISED,
    STOPPED,
    Fault,
    SharedWorld,
    Task,
    WorkerState,
)
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.structs import NONE, SLOTS
from tickfence.workers.program import Program
from ..archetypes.registry import Registry
from ..fence.commit import begin_tick, undo_tick
from ..plan.tick_plan import TaskInfo, TickPlan
from ..processes.worker import Interruption

UNDONE = "The world is as it was before the tick."
_NEEDS = {
    "pos": "A position must be finite, not NaN or infinite: look for a division by zero.",
    "half": "Half a size must be finite, not NaN, and not negative: clamp it.",
}
_Entry = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)


def _replay(plan: TickPlan, shared: SharedWorld, last: TaskInfo, cluster: int) -> Iterator[TaskInfo]:
    """Run a failed tick again in this process, yielding after each system's task up to `last`. The caller undoes it.

    Only what the workers have already finished is run, so it cannot hang: the earlier stages, and in
    the stage of `last` one cluster of its archetype. Uncompiled systems, and ticks with turns, are not run again.
    """
    if plan.is_interpreted or plan.windows:
        return
    numbers = [number for number, work in enumerate(plan.work) if work.step]
    plan.undo_merges()
    undo_tick(shared)
    begin_tick(shared, 0)  # type: ignore[arg-type]
    for action in [*plan.totals.starting(), *(merge.begin for merge in plan.merges)]:
        action()
    program = Program()
    program.load([plan.codes[number] for number in numbers])
    entries = dict(zip(numbers, program.entries, strict=True))
    worker: Any = WorkerState.from_address(cast(int, shared.worker_states))
    chosen_plan, shared.plan = shared.plan, ALL_ROWS  # nothing wakes rows here
    try:
        for stage, run in zip(plan.stages, plan.runs, strict=True):
            worker.began_ns += 1  # what is kept for one run of a stage goes by this
            for refresh in plan.scopes[stage.steps[0].number].overlay_refreshers() if stage.overlaid else ():
                refresh()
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
            if any(log.is_overfull for log in run.logs):  # the workers' adds were merged in another way
                return
            for merge in run.merges:
                merge.merge(None)
    finally:
        shared.plan = chosen_plan
        worker.rows_run[: len(plan.work)] = [0] * len(plan.work)  # or the next tick's report would count the replay
        program.close()


def _exception(fault: Fault) -> str:
    try:
        kind, arguments, _ = pickle.loads(bytes(fault.exception)[: fault.exception_size])  # type: ignore[call-overload]
        return describe(kind(*arguments or ()))
    except Exception:
        return "an exception"


def _line(plan: TickPlan, fault: Fault) -> tuple[Place | None, str]:
    part = plan.work[fault.task].part
    return part.failures[fault.line - 1] if part and fault.kind == RAISED and fault.line else (None, "")


def _value(work: TaskInfo, name: str, banks: dict[EntityField, int], row: int) -> Iterable[float]:
    store, bank = work.store, banks.get(EntityField(work.store.schema.name, name), 0)
    parts = [array_at(int(store.banks[bank, column]), "f4", row + 1)[row] for column in store.schema.columns_of(name)]
    return VECTORS[len(parts)](*parts)


def _is_wrong(name: str, value: Iterable[float]) -> bool:
    return not all(math.isfinite(part) and (name == "pos" or part >= 0) for part in value)


def _guilty(plan: TickPlan, shared: SharedWorld, writers: list[TaskInfo], name: str, row: int) -> list[TaskInfo]:
    """The survey saw only the end of the tick. A replay finds the system after which the value stayed wrong."""
    wrong_since: list[TaskInfo] = []
    if len(writers) > 1:
        for work in _replay(plan, shared, writers[-1], row // SLOTS):
            if work.step and any(work is writer for writer in writers):
                wrong = _is_wrong(name, _value(work, name, work.step.after, row))
                wrong_since = (wrong_since or [work]) if wrong else []
    return wrong_since or writers


def _misplaced(plan: TickPlan, shared: SharedWorld, fault: Fault) -> str:
    work, row, entity_id = plan.work[fault.task], SLOTS * fault.cluster + fault.slot, fault.entity_id
    schema = work.store.schema
    values = {name: _value(work, name, plan.final_banks, row) for name in ("pos", "half") if name in schema.by_name}
    name = next(name for name, value in values.items() if _is_wrong(name, value))
    writers = [w for w in plan.work if w.store is work.store and w.part and w.part.access.assigns(name)]
    writers = [w for w in writers if not (w.part and w.part.access.in_turns)]  # a turn would have failed at once
    guilty = {
        f"'{w.step.built.system.name}'": w.part.access.assigns(name)
        for w in _guilty(plan, shared, writers, name, row)
        if w.step and w.part
    }
    return located(
        list(guilty.values())[-1],
        f"System {' or '.join(guilty)} set {name} of {schema.name} {entity_id} to {values[name]} "
        f"in tick {shared.tick}. {_NEEDS[name]} {UNDONE}",
    )


def from_faults(
    plan: TickPlan, shared: SharedWorld, registry: Registry, faults: list[Fault], timeout: float | None
) -> TickError:
    """The error of a stage's first fault. Chunks are taken in order, so that does not depend on who met it."""
    stores = list(dict.fromkeys(work.store for work in plan.work[min(fault.task for fault in faults) :]))
    fault = min(
        faults, key=lambda f: (_line(plan, f)[1] == CANCELLED, stores.index(plan.work[f.task].store), f.cluster)
    )
    work = plan.work[fault.task]
    if fault.kind == MISPLACED or work.step is None:
        return TickError(_misplaced(plan, shared, fault))
    system, (place, cause) = work.step.built.system, _line(plan, fault)
    cause = with_blamed(cause, fault.number, registry.rows)
    remedy = "Correct it, or run with --debug or debug=True to step through it"
    if cause == CANCELLED:
        cause, remedy = (
            f"it passed the tick_timeout of {timeout} s in this loop",
            "Make the loop end, or allow more time",
        )
    elif fault.kind == STOPPED:
        remedy = (
            "If turns keep giving each other new times, make that cascade end" if system.when else "Make them quicker"
        )
        cause = f"its turns passed the tick_timeout of {timeout} s. {remedy}, or allow more time."
    elif fault.kind == NAN_TIME:
        cause = IS_NAN.format(what=f"{work.store.schema.name}.{system.when}")
    elif fault.kind != RAISED:
        cause = (
            f"it spawned a new {list(registry)[fault.table].name} whose pos or half is NaN, infinite or a negative size"
        )
    subject = f"System '{system.name}' failed on {work.store.label(fault.entity_id)} in tick {shared.tick}"
    sentences = cause if cause.endswith(".") else f"{(cause or _exception(fault)).rstrip('.')}. {remedy}."
    message = f"{subject}: {sentences} {UNDONE}"
    return TickError(located(place or Place.of(system.function), message))


def from_interruption(plan: TickPlan, tick: int, interruption: Interruption, timeout: float | None) -> TickError:
    work = plan.work[interruption.task] if interruption.task != NONE else None
    step, where, remedy = work and work.step, "", "Make its loops end"
    if step:
        where = f" in system '{step.built.system.name}'"
    elif work:
        where, remedy = f" {work.phase.doing}", work.phase.remedy
    if interruption.cause:
        cause = f"Worker {interruption.pid} {interruption.cause}{where}, so tick {tick} failed."
    else:
        cause = f"Tick {tick} passed the tick_timeout of {timeout} s{where}. {remedy}, or allow more time."
    message = f"{cause} {UNDONE} The next step starts a fresh worker."
    return TickError(located(Place.of(step.built.system.function) if step else None, message))


def where_lost(plan: TickPlan, death: Interruption) -> str:
    if death.task == NONE:
        return ""
    work = plan.work[death.task]
    if work.step:
        return f" in system '{work.step.built.system.name}'"
    return f" in the {work.phase.name} of {work.store.schema.name}"


def from_deaths(plan: TickPlan, tick: int, deaths: list[Interruption]) -> TickError:
    """The error of workers that kept dying. It blames the last death that was inside a system, if any was."""
    steps = [None if death.task == NONE else plan.work[death.task].step for death in deaths]
    death, step = next(((d, s) for d, s in zip(deaths[::-1], steps[::-1], strict=True) if s), (deaths[-1], None))
    if "SIGKILL" in death.cause:
        remedy = "The kernel does that when memory runs out: look in `dmesg`, and for a system that allocates much"
    elif step:
        remedy = "Look for endless recursion or a call into native code, or run with --debug or debug=True"
    else:
        remedy = "Look at what it printed, and at the limits on this machine's processes and memory"
    message = (
        f"Tick {tick} lost a worker {len(deaths)} times, and failed: worker {death.pid} {death.cause}"
        f"{where_lost(plan, death)}. {remedy}. {UNDONE}"
    )
    return TickError(located(Place.of(step.built.system.function) if step else None, message))

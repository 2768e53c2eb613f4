"""A kernel reports a fault as data. This turns it into a sentence."""

import math
import pickle
from collections.abc import Iterable

from tickfence.compiler.access import CANCELLED
from tickfence.errors import TickError
from tickfence.model.places import Place, describe, located
from tickfence.model.vectors import VECTORS
from tickfence.shm_layout.shared_world import MISPLACED, RAISED, Fault, SharedWorld
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.structs import NONE, SLOTS
from ..entities.registry import Registry
from ..processes.pool import Interruption
from . import replay
from .plan import TaskInfo, TickPlan

UNDONE = "The world is as it was before the tick."
_NEEDS = {
    "pos": "A position must be finite, not NaN or infinite: look for a division by zero.",
    "half": "Half a size must be finite, not NaN, and not negative: clamp it.",
}


def _exception(fault: Fault) -> str:
    try:
        kind, arguments, _ = pickle.loads(bytes(fault.exception)[: fault.exception_size])  # type: ignore[call-overload]
        return describe(kind(*arguments or ()))
    except Exception:
        return "an exception"


def _line(plan: TickPlan, fault: Fault) -> tuple[Place | None, str]:
    part = plan.work[fault.task].part
    return part.access.lines[fault.line - 1] if part and fault.kind == RAISED and fault.line else (None, "")


def _value(work: TaskInfo, name: str, banks: dict[tuple[str, str], int], row: int) -> Iterable[float]:
    store, bank = work.store, banks.get((work.store.schema.name, name), 0)
    parts = [array_at(int(store.banks[bank, column]), "f4", row + 1)[row] for column in store.schema.columns_of(name)]
    return VECTORS[len(parts)](*parts)


def _is_wrong(name: str, value: Iterable[float]) -> bool:
    return not all(math.isfinite(part) and (name == "pos" or part >= 0) for part in value)


def _guilty(plan: TickPlan, shared: SharedWorld, writers: list[TaskInfo], name: str, row: int) -> list[TaskInfo]:
    """The survey saw only the end of the tick. A replay finds the system after which the value stayed wrong."""
    wrong_since: list[TaskInfo] = []
    if len(writers) > 1:
        for work in replay.tasks(plan, shared, writers[-1], row // SLOTS):
            if work.step and any(work is writer for writer in writers):
                wrong = _is_wrong(name, _value(work, name, work.step.after, row))
                wrong_since = (wrong_since or [work]) if wrong else []
    return wrong_since or writers


def _misplaced(plan: TickPlan, shared: SharedWorld, fault: Fault) -> str:
    work, row, entity_id = plan.work[fault.task], SLOTS * fault.cluster + fault.slot, fault.entity_id
    schema = work.store.schema
    values = {name: _value(work, name, plan.final_banks, row) for name in ("pos", "half") if name in schema.by_name}
    name = next(name for name, value in values.items() if _is_wrong(name, value))
    writers = [w for w in plan.work if w.store is work.store and w.part and name in w.part.access.writes]
    guilty = {
        f"'{w.step.built.system.name}'": w.part.access.writes[name]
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
    """Chunks are taken in order and finished once begun, so a system's first fault does not depend on who met it."""
    stores = list(dict.fromkeys(work.store for work in plan.work[min(fault.task for fault in faults) :]))
    fault = min(
        faults, key=lambda f: (_line(plan, f)[1] == CANCELLED, stores.index(plan.work[f.task].store), f.cluster)
    )
    work = plan.work[fault.task]
    if fault.kind == MISPLACED or work.step is None:
        return TickError(_misplaced(plan, shared, fault))
    system, (place, cause) = work.step.built.system, _line(plan, fault)
    remedy = "Correct it, or run with --debug or debug=True to step through it"
    if cause == CANCELLED:
        cause, remedy = (
            f"it passed the tick_timeout of {timeout} s in this loop",
            "Make the loop end, or allow more time",
        )
    elif fault.kind != RAISED:
        cause = (
            f"it spawned a new {list(registry)[fault.table].name} whose pos or half is NaN, infinite or a negative size"
        )
    subject = f"System '{system.name}' failed on {work.store.schema.name} {fault.entity_id} in tick {shared.tick}"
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

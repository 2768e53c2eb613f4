"""A kernel reports a fault as data. This turns it into a sentence."""

import pickle

from ..shm_layout.arena import array_at
from ..shm_layout.errors import TickError
from ..shm_layout.structs import NONE, SLOTS
from ..workers.board import MISPLACED, RAISED, Board, Fault
from ..workers.compiler.access import CANCELLED
from ..workers.model.places import Place, describe, located
from ..workers.model.vectors import VECTORS
from ..workers.pool import Interruption
from .plan import Plan, Work
from .registry import Registry

UNDONE = "The world is as it was before the tick."


def _exception(fault: Fault) -> str:
    try:
        kind, arguments, _ = pickle.loads(bytes(fault.exception)[: fault.exception_size])  # type: ignore[call-overload]
        return describe(kind(*arguments or ()))
    except Exception:
        return "an exception"


def _line(plan: Plan, fault: Fault) -> tuple[Place | None, str]:
    part = plan.work[fault.task].part
    return part.access.lines[fault.line - 1] if part and fault.kind == RAISED and fault.line else (None, "")


def _value(work: Work, name: str, bank: int, row: int) -> object:
    store = work.store
    parts = [array_at(int(store.banks[bank, column]), "f4", row + 1)[row] for column in store.schema.columns_of(name)]
    return VECTORS[len(parts)](*parts)


def _is_wrong(name: str, value: object) -> bool:
    return not all(abs(part) < float("inf") and (name == "pos" or part >= 0) for part in value)  # type: ignore[attr-defined]


def _misplaced(plan: Plan, fault: Fault, tick: int) -> str:
    """The survey saw the end of the tick, so the systems that write the field are all that is known."""
    work, row = plan.work[fault.task], SLOTS * fault.cluster + fault.line
    schema = work.store.schema
    values = {
        name: _value(work, name, plan.final_banks.get((schema.name, name), 0), row)
        for name in ("pos", "half")
        if name in schema.by_name
    }
    name = next(name for name, value in values.items() if _is_wrong(name, value))
    writers = [
        (w.step, w.part)
        for w in plan.work
        if w.store is work.store and w.step and w.part and name in w.part.access.writes
    ]
    who = " or ".join(f"'{step.built.system.name}'" for step, _ in writers)
    need = (
        "A position must be finite, not NaN or infinite"
        if name == "pos"
        else "Half a size must be finite and not negative"
    )
    return located(
        writers[-1][1].access.writes[name],
        f"System {who} set {name} of {schema.name} {fault.entity_id} to {values[name]} in tick {tick}. "
        f"{need}: look for a division by zero. {UNDONE}",
    )


def from_faults(plan: Plan, board: Board, registry: Registry, faults: list[Fault], timeout: float | None) -> TickError:
    """Chunks are taken in order and finished once begun, so the first fault is the same on any number of workers."""
    stores = list(dict.fromkeys(work.store for work in plan.work[min(fault.task for fault in faults) :]))
    fault = min(
        faults, key=lambda f: (_line(plan, f)[1] == CANCELLED, stores.index(plan.work[f.task].store), f.cluster)
    )
    work = plan.work[fault.task]
    if fault.kind == MISPLACED or work.step is None:
        return TickError(_misplaced(plan, fault, board.tick))
    system, (place, cause) = work.step.built.system, _line(plan, fault)
    remedy = "Correct it, or run with debug=True to step through it"
    if cause == CANCELLED:
        cause, remedy = (
            f"it passed the tick_timeout of {timeout} s in this loop",
            "Make the loop end, or allow more time",
        )
    elif fault.kind != RAISED:
        cause = f"it spawned a {list(registry)[fault.line].name} whose pos or half is NaN, infinite or a negative size"
    subject = f"System '{system.name}' failed on {work.store.schema.name} {fault.entity_id} in tick {board.tick}"
    message = f"{subject}: {(cause or _exception(fault)).rstrip('.')}. {remedy}. {UNDONE}"
    return TickError(located(place or Place.of(system.function), message))


def from_interruption(plan: Plan, tick: int, interruption: Interruption, timeout: float | None) -> TickError:
    step = plan.work[interruption.task].step if interruption.task != NONE else None
    where = f" in system '{step.built.system.name}'" if step else " in the survey" if interruption.task != NONE else ""
    if interruption.cause:
        cause = f"Worker {interruption.pid} {interruption.cause}{where}, so tick {tick} failed."
    else:
        cause = f"Tick {tick} passed the tick_timeout of {timeout} s{where}. Make its loops end, or allow more time."
    message = f"{cause} {UNDONE} The next step starts a fresh worker."
    return TickError(located(step and Place.of(step.built.system.function), message))

"""The routines that compiled systems have inlined, made callable from Python so that both get the same bits."""

from typing import Any

from tickfence.kernel import Const, Ptr, f32, kernel
from tickfence.kernel.ops import load, view
from tickfence.shm_layout.shared_world import SharedWorld, Task, WorkerState
from tickfence.shm_layout.spatial.cells import wrap_offset
from tickfence.shm_layout.structs import SLOTS, Record, Table
from tickfence.workers import draws, maths
from tickfence.workers.survey import locate


@kernel
def idle(shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    """Takes a system's place in the native program and does nothing, as Python has already run the system."""
    return 0


@kernel
def first_state(shared: SharedWorld, salt: int, entity_id: int) -> int:
    return draws.first_state(draws.stream_of(shared.seed, shared.tick, salt), entity_id)


@kernel
def uniform(state: int) -> float:
    return draws.uniform(state)


@kernel
def normal(state: int) -> float:
    return draws.normal(state)


@kernel
def randint(state: int, lo: int, hi: int) -> int:
    return draws.randint(state, lo, hi)


@kernel
def elementary(name: Const[str], kind: Const[Any], given: float) -> float:
    return float(getattr(maths, name)(kind(given)))


@kernel
def short_way(difference: f32, period: f32, per_period: f32) -> f32:
    return wrap_offset(difference, period, per_period)


@kernel
def locate_newborn(table: Table, record: Record) -> bool:
    return locate(table, record)


@kernel
def fold_clusters(kind: Const[Any], amounts: Ptr[int], clusters: int, partials: Ptr[int]) -> None:
    for cluster in range(clusters):
        slots = load(view(amounts, kind.scalar) + SLOTS * cluster, SLOTS)
        view(partials, kind.scalar)[cluster] = kind.reduction.fold(slots)

"""Debug mode's calls of the kernels that compiled systems inline. They give the same bits, and write the same logs."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from tickfence.kernel import Const, Ptr, f32, inline, kernel
from tickfence.kernel.ops import reinterpret, view
from tickfence.shm_layout.basics import free_buffer
from tickfence.shm_layout.shared_world import SharedWorld, WorkerState
from tickfence.shm_layout.storage.reduction import fold_slots
from tickfence.shm_layout.structs import Table
from tickfence.workers.commands import histograms
from tickfence.workers.maths.transcendental import ROUTINES
from tickfence.workers.queries import sifting
from tickfence.workers.random import draws
from tickfence.workers.search.site import Site
from tickfence.workers.systems.frame import Slot
from tickfence.workers.turns.clock import stream_of_turn


@kernel
def first_state(shared: SharedWorld, salt: int, serial: int, entity_id: int) -> int:
    """The state from which an entity's draws start, in this tick and system, and on a clock in this turn."""
    return draws.first_state(stream_of_turn(draws.stream_of(shared.seed, shared.tick, salt), serial), entity_id)


@inline
def _unpacked(kind: Any, word: int) -> Any:
    return kind(reinterpret(word, float)) if kind in (float, f32) else kind(word)


@kernel
def _apply(function: Const[Any], constants: Const[Any], kinds: Const[Any], returns: Const[Any], words: Ptr[int]) -> int:
    """Call `function`. `words` has a word for each constant, used where that is `...`, and then each argument."""
    fixed = [words[at] if constant is ... else constant for at, constant in enumerate(constants)]
    result = function(*fixed, *[_unpacked(kind, words[len(constants) + at]) for at, kind in enumerate(kinds)])
    if returns is None:
        return 0
    return reinterpret(float(returns(result)), int) if returns in (float, f32) else int(result)


def apply(function: Any, constants: Sequence[Any], returns: Any, arguments: Sequence[tuple[Any, Any]]) -> Any:
    """Call an inline kernel. Each argument is a kind and a number, and a `Slot` stands for a binding's index."""
    kinds, slots = tuple(kind for kind, _ in arguments), [isinstance(each, Slot) for each in constants]
    addresses = [ctypes.addressof(each) if is_slot else 0 for each, is_slot in zip(constants, slots, strict=True)]
    form = "q" * len(constants) + "".join("d" if kind in (float, f32) else "q" for kind in kinds)
    words: Any = np.frombuffer(struct.pack(f"{form}q", *addresses, *(number for _, number in arguments), 0), np.int64)
    fixed = tuple(... if is_slot else each for each, is_slot in zip(constants, slots, strict=True))
    bits = _apply(function, fixed, kinds, returns, words)
    return np.int64(bits).view(float).item() if returns in (float, f32) else bits


@kernel
def post(kind: Const[Any], slot: Slot, shared: SharedWorld, worker: WorkerState, table: Table) -> int:
    """Post a slot's buffer as its `Buffering` does, and free it. Gives 0, or the kind of a fault."""
    fault = kind.post(*kind.constants, int(slot), shared, worker, table)
    free_buffer(slot.buffer.buffer)
    return fault


@kernel
def elementary(name: Const[str], kind: Const[Any], first: float, second: float) -> float:
    """Call the routine of `math` with this name, in the precision of `kind`."""
    routine, arguments = ROUTINES[name]
    return float(routine(kind(first)) if arguments == 1 else routine(kind(first), kind(second)))


@kernel
def add_to_bin(kind: Const[Any], bins: histograms.Bins, index: int, amount: Ptr[int]) -> None:
    histograms.add_to_bin(kind, bins.words, index, view(amount, kind)[0])


@kernel
def fold_clusters(kind: Const[Any], rows: Const[int], amounts: Ptr[int], clusters: int, partials: Ptr[int]) -> None:
    """Fold each cluster's `rows` amounts into its entry of `partials`."""
    for cluster in range(clusters):
        view(partials, kind.scalar)[cluster] = fold_slots(kind, view(amounts, kind.scalar) + rows * cluster, rows)


@kernel
def next_candidate(table: Table, sieve: Site, urn: int, k: int, state: int, passed: int) -> int:
    """Keep the row that has `passed`, unless that is NONE, and give the next to test."""
    if passed >= 0:
        sifting.keep(sieve, passed, 0, 0)
    return sifting.next_candidate(table, sieve, urn, 0, k, state)

"""Check the invariants of the tilings and the heap, with numpy alone."""

from typing import Any

import numpy as np

from tickfence.errors import TickfenceError
from tickfence.shm_layout.contacts.tiling import Body, Tiling
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.growable import PAIR
from tickfence.shm_layout.structs import NONE, Map


def _require(holds: Any, invariant: str) -> None:
    if not np.all(holds):
        raise TickfenceError(f"The swept contacts break an invariant: {invariant}. This is a bug in Tickfence.")


def _maps(table: Map, keys: Any, values: Any) -> bool:
    entries = array_at(table.entries, PAIR, table.capacity)
    held = entries[entries["key"] != 0]
    return sorted(held.tolist()) == sorted(zip((keys + 1).tolist(), values.tolist(), strict=True))


def _check_tiling(tiling: Tiling) -> None:
    bodies = array_at(tiling.bodies, np.dtype(Body), tiling.body_pool.top)
    filed = np.flatnonzero(bodies["key"] != NONE)
    _require(len(filed) == tiling.body_pool.used, "every body in use is in a bin")
    _require(_maps(tiling.index, bodies["entity_id"][filed], filed), "the index finds each body and nothing else")
    reached, cursors = 0, filed[bodies["previous"][filed] == NONE]
    _require(_maps(tiling.bins, bodies["key"][cursors], cursors), "each occupied bin leads to its first body")
    while len(cursors):
        reached += len(cursors)
        before = cursors[bodies["next"][cursors] != NONE]
        cursors = bodies["next"][before]
        _require(bodies["previous"][cursors] == before, "a bin's list runs both ways")
        _require(bodies["key"][cursors] == bodies["key"][before], "a bin lists only its own bodies")
    _require(reached == len(filed), "every body is on its bin's list")
    counts = [tiling.layers[level].bodies for level in range(tiling.levels)]
    _require(np.bincount(bodies["level"][filed], minlength=len(counts)).tolist() == counts, "layers count their bodies")


def validate(tilings: list[Tiling], state: dict[str, Any]) -> None:
    for tiling in tilings:
        if tiling.body_pool.top:
            _check_tiling(tiling)
    if state:
        _require(state["a"] < state["b"], "a contact has its lower id first")
        _require((state["time"] >= 0) & (state["time"] <= 1), "a contact's time is within the tick")
        _require(np.unique([state["a"], state["b"]], axis=1).shape[1] == len(state["a"]), "a pair is listed once")

"""What the fence would have learnt from a position outside the torus, had a window not wrapped it at once."""

from tickfence.kernel import F32x4, inline
from tickfence.shm_layout.basics import up_to
from tickfence.shm_layout.spatial.hold import is_held
from tickfence.shm_layout.turns import Ledger


@inline
def note_lap(dims: int, ledger: Ledger, row: int, taken: F32x4) -> None:
    """In a hold the entity may stay in its cell, and contacts follow its whole move."""
    ledger.table[0].hold.has_straddlers |= is_held(ledger.table[0])
    if ledger.laps[0]:
        for axis in up_to(dims):
            ledger.laps[axis][row] += taken[axis]

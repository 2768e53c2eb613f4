"""A window's heap of waiting turns."""

from tickfence.kernel import inline, kernel
from tickfence.shm_layout.heap import insert
from tickfence.shm_layout.turns import Window


@inline
def turn_of(seat: int, row: int) -> int:
    return seat << 32 | row


@inline
def seat_and_row(turn: int) -> tuple[int, int]:
    return turn >> 32, turn & 0xFFFFFFFF


@kernel
def push(window: Window, key: int, turn: int) -> None:
    insert(window, key, turn)

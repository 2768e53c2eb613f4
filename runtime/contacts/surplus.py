"""When to give memory back: once most of it has gone unused for so long that a periodic load would not flap."""

PATIENCE_TICKS = 64
_TOO_MUCH = 4  # times what is needed
_TRIFLE_BYTES = 2**16


class Surplus:
    def __init__(self) -> None:
        self._needed_at = 0  # the last tick that used a fair share

    def has_lasted(self, tick: int, held_bytes: int, needed_bytes: int) -> bool:
        """Note what a tick needs, and say whether to release what is held."""
        if held_bytes <= _TOO_MUCH * needed_bytes + _TRIFLE_BYTES:
            self._needed_at = tick
        return tick - self._needed_at >= PATIENCE_TICKS

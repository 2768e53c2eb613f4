"""Keep Ctrl-C from tearing a change that takes several steps."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_holding: list[bool] = []  # within a block; changing a handler is slow, so an inner block leaves it


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold SIGINT back until the block ends."""
    is_main = threading.current_thread() is threading.main_thread()
    if _holding or not is_main or not callable(handler := signal.getsignal(signal.SIGINT)):
        yield
        return
    held: list[tuple[Any, ...]] = []
    signal.signal(signal.SIGINT, lambda *args: held.append(args))
    _holding.append(True)
    try:
        yield
    finally:
        _holding.clear()
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])

"""The first thing that a child process runs."""

import os
import threading
import time

_POLL_S = 0.1


def exit_with(parent: int) -> None:
    """End when the parent does. A thread can watch for that, since compiled code does not hold the GIL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

"""The one way to launch a child process: a worker, a sweep's runner or a module's precompiler.

A child is a fresh Python that calls a module's `main`, so the user's script needs no `__main__` guard. It finds the
same Tickfence as its parent, leaves Ctrl-C to it, and ends when the parent does, however that happens.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

_POLL_S = 0.1


class Child:
    def __init__(self, module: str, arguments: Sequence[object], descriptors: list[int], quiet: bool = False) -> None:
        """The child gets `arguments` in `sys.argv`, and inherits `descriptors`. A quiet one's output is dropped."""
        paths = [str(Path(__file__).parents[3]), *(entry for entry in sys.path if entry.endswith("-packages"))]
        script = f"import sys; sys.path[:0] = {paths!r}; from {__name__} import exit_with; exit_with({os.getpid()}); "
        output = subprocess.DEVNULL if quiet else None
        self.process = psutil.Popen(
            [sys.executable, "-P", "-u", "-c", f"{script}from {module} import main; main()", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            process_group=0,
        )

    def is_dead(self) -> bool:
        return self.process.poll() is not None

    def kill(self) -> None:
        if not self.is_dead():
            with contextlib.suppress(psutil.Error):
                self.process.kill()

    def wait(self) -> str:
        """Wait for its end, and say in words how it came."""
        status = int(self.process.wait() or 0)
        return f"was killed by {signal.Signals(-status).name}" if -32 < status < 0 else f"exited with status {status}"

    def end(self) -> None:
        self.kill()
        self.wait()


def exit_with(parent: int) -> None:
    """Run in the child. A thread can watch the parent, since compiled code does not hold the GIL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

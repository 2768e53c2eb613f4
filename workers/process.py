"""A worker process: attach to the world, load the code that the coordinator sends, and serve stages."""

import contextlib
import ctypes
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable

from tickfence.kernel import machine
from tickfence.kernel.calling import ENTRY
from tickfence.shm_layout import linux
from tickfence.shm_layout.shared_world import SharedWorld, WorkerState
from .program import Program, start_numba_runtime

_POLL_S = 0.1


def exit_with(parent: int, chore: Callable[[], object] = bool) -> None:
    """End this process when its parent ends. Compiled code holds no lock of Python's, so a thread can do that."""

    def watch() -> None:
        while os.getppid() == parent:
            chore()
            time.sleep(_POLL_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _import_ahead(shared: SharedWorld, state: WorkerState) -> None:
    """Importing numba takes many ticks, so it is done beside them."""
    if shared.wants_numba and not state.has_numba:
        try:
            start_numba_runtime()
        finally:
            state.has_numba = 1


def main() -> None:
    parent, channel, segment, base, size, shared_at, state_at = map(int, sys.argv[1:])
    if not linux.map_at(base, size, segment):
        sys.exit("A Tickfence worker could not map the world at the coordinator's address.")
    shared, state, program = SharedWorld.from_address(shared_at), WorkerState.from_address(state_at), Program()
    exit_with(parent, lambda: _import_ahead(shared, state))
    with contextlib.suppress(EOFError, ConnectionError, pickle.UnpicklingError), open(channel, "rb") as messages:
        loop = machine.Image(pickle.load(messages))
        serve = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(loop.address(ENTRY))
        while True:
            # Were the coordinator to write `finished`, it could hide the recall from a worker yet to notice it.
            state.finished, codes = pickle.load(messages)
            program.load(codes)
            os.write(channel, b"!")
            serve(shared_at, state_at, program.entries.ctypes.data)

"""A worker process: attach to the world, load the code that the coordinator sends, and serve stages."""

import contextlib
import ctypes
import os
import pickle
import sys
import threading
import time

from tickfence.kernel import machine
from tickfence.kernel.calling import ENTRY
from tickfence.shm_layout import linux
from tickfence.shm_layout.shared_world import SharedWorld, WorkerState
from .program import Program, start_numba_runtime

_POLL_S = 0.1


def _import_numba_when_wanted(shared: SharedWorld, state: WorkerState) -> None:
    """Importing numba takes as long as many ticks, so a thread does it while the worker goes on serving them."""
    while not shared.wants_numba:
        time.sleep(_POLL_S)
    try:
        start_numba_runtime()
    finally:
        state.has_numba = 1


def main() -> None:
    channel, segment, base, size, shared_at, state_at = map(int, sys.argv[1:])
    if not linux.map_at(base, size, segment):
        sys.exit("A Tickfence worker could not map the world at the coordinator's address.")
    shared, state, program = SharedWorld.from_address(shared_at), WorkerState.from_address(state_at), Program()
    threading.Thread(target=_import_numba_when_wanted, args=(shared, state), daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError, pickle.UnpicklingError), open(channel, "rb") as messages:
        loop = machine.Image(pickle.load(messages))
        serve = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(loop.address(ENTRY))
        while True:
            # Were the coordinator to write `finished`, it could hide the recall from a worker yet to notice it.
            state.finished, codes = pickle.load(messages)
            program.load(codes)
            os.write(channel, b"!")
            serve(shared_at, state_at, program.table)

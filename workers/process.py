"""A worker process: attach to the world, load the code that the coordinator sends, and serve stages."""

import contextlib
import ctypes
import os
import sys
import threading
import time
from multiprocessing.connection import Connection

from ..shm_layout import linux
from ..shm_layout.native import machine
from ..shm_layout.native.calling import ENTRY
from .program import Program


def _exit_with(parent: int) -> None:
    """Compiled code holds no lock of Python's, so this thread can end the process wherever it is."""
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def main() -> None:
    parent, channel, segment, base, size, board, seat = map(int, sys.argv[1:])
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    if not linux.map_at(base, size, segment):
        sys.exit("A Tickfence worker could not map the world at the coordinator's address.")
    connection, program = Connection(channel), Program()
    with contextlib.suppress(EOFError, ConnectionError):
        loop = machine.Image(connection.recv())
        serve = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(loop.address(ENTRY))
        while True:
            program.load(connection.recv())
            connection.send("ready")
            serve(board, seat, program.entries.ctypes.data)

"""Workers of the fault simulator import this as they start. On request it makes some of their pages read-only.

A worker then dies at the very instruction that first writes there. No signal could be aimed so well: the copy of
a cluster's column takes a few nanoseconds.
"""

import ctypes
import os
import resource
import socket
import struct
import threading


def serve(listener: socket.socket) -> None:
    mprotect = ctypes.CDLL(None).mprotect
    while True:
        with listener.accept()[0] as caller:
            failed = mprotect(*map(ctypes.c_int64, struct.unpack("3q", caller.recv(24))))
            caller.send(b"n" if failed else b"y")


if folder := os.environ.get("FAULT_TRAP_FOLDER"):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"{folder}/{os.getpid()}")
    listener.listen()
    threading.Thread(target=serve, args=(listener,), daemon=True).start()

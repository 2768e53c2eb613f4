"""The machine code that a world runs, as it is shipped to workers and loaded there."""

import threading
from dataclasses import dataclass

import numpy as np

from tickfence.kernel import machine
from tickfence.kernel.calling import ENTRY


@dataclass(frozen=True)
class Code:
    """One task's kernel."""

    object_code: bytes
    needs_numba: bool = False


RELEASE = "release"
_NUMBA_LOCK = threading.Lock()


class Program:
    """Kernels loaded into this process. One that stays in the program is not loaded again."""

    def __init__(self) -> None:
        self._images: dict[Code, machine.Image] = {}
        self.entries = np.zeros(0, np.int64)
        self.table = 0  # their address

    def load(self, codes: list[Code]) -> None:
        if any(code.needs_numba for code in codes):
            start_numba_runtime()
        images = {code: self._images.get(code) or machine.Image(code.object_code) for code in dict.fromkeys(codes)}
        for code in self._images.keys() - images.keys():
            self._images[code].call_if_present(RELEASE)
        self._images = images
        self.entries = np.array([images[code].address(ENTRY) for code in codes], np.int64)
        self.table = self.entries.ctypes.data


def start_numba_runtime() -> None:
    """Register numba's symbols. Only a system that allocates, or calls numba's C helpers, pays for the import."""
    with _NUMBA_LOCK:
        from numba.core.registry import cpu_target
        from numba.core.runtime import rtsys

        rtsys.initialize(cpu_target.target_context)

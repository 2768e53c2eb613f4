"""The machine code that a world runs, as it is shipped to workers and loaded there."""

import ctypes
import threading
from dataclasses import dataclass

from tickfence.kernel import machine


@dataclass(frozen=True)
class Code:
    """One task's kernel."""

    object_code: bytes
    needs_numba: bool = False


RELEASE = "release"
_NUMBA_LOCK = threading.Lock()
_MOST_SPARES = 64
_spares: dict[Code, machine.Image] = {}  # of closed programs, the latest last: loading one costs as much as many ticks


def _image_of(code: Code) -> machine.Image:
    return _spares.pop(code, None) or machine.Image(code.object_code)


class Program:
    """Kernels loaded into this process. One that stays in the program is not loaded again."""

    def __init__(self) -> None:
        self._images: dict[Code, machine.Image] = {}
        self.entries = (ctypes.c_int64 * 0)()
        self.table = 0  # their address

    def load(self, codes: list[Code]) -> None:
        if any(code.needs_numba for code in codes):
            start_numba_runtime()
        images = {code: self._images.get(code) or _image_of(code) for code in dict.fromkeys(codes)}
        for code in self._images.keys() - images.keys():
            self._images[code].call_if_present(RELEASE)
        self._images = images
        self.entries = (ctypes.c_int64 * len(codes))(*(images[code].address(machine.ENTRY) for code in codes))
        self.table = ctypes.addressof(self.entries)

    def close(self) -> None:
        """Free the kernels' buffers, and leave their images to the next world that runs them."""
        images = self._images
        self.load([])
        _spares.update(images)
        for code in list(_spares)[:-_MOST_SPARES]:
            _spares.pop(code, None)


def start_numba_runtime() -> None:
    """Register numba's symbols. Only a system that allocates, or calls numba's C helpers, pays for the import."""
    with _NUMBA_LOCK:
        from numba.core.registry import cpu_target
        from numba.core.runtime import rtsys

        rtsys.initialize(cpu_target.target_context)

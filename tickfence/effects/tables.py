"""The large arrays from outside that a system reads. They are in shared memory, and not in its machine code."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .bindings import Binding, Scope


class SharedArray:
    """An array as it was at `submit`. It has a copy in shared memory while any plan reads it."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array, self._readers = array, 0
        self._block: Any = None

    def address(self, scope: Any) -> int:
        if not self._readers:
            self._block = scope.arena.block()
            self._block.grow(self.array.nbytes)
            ctypes.memmove(self._block.address, self.array.ctypes.data, self.array.nbytes)
        self._readers += 1
        scope.on_release(self._release)
        return self._block.address

    def _release(self) -> None:
        self._readers -= 1
        if not self._readers:
            self._block.clear()


Tables = Mapping[int, SharedArray]  # by the id of the array that the system's code names, in a fixed order


@dataclass(frozen=True)
class ConstantTable(Binding):
    index: int

    def value(self, scope: Scope) -> int:
        return scope.step.built.parts[0].tables[self.index].address(scope)

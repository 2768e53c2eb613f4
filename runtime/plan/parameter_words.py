"""The parameters that systems read, as words in shared memory."""

import ctypes
from typing import Any

import numpy as np

from tickfence.model.arrays import ArrayParameter
from tickfence.shm_layout.storage.arena import Arena, Block
from tickfence.shm_layout.storage.interned import Interned
from ..modules.parameters import Values
from .slabs import Slabs


class ParameterWords:
    """The words of parameters. A number or a vector has one for each column: a float64, or else an int64.

    An array has its elements in a block. Its first word is their address, and the next ones are the sizes of its axes.
    """

    def __init__(self, arena: Arena, interned: Interned) -> None:
        self._arena, self._interned, self._slabs = arena, interned, Slabs(arena)
        self._words: dict[str, dict[int, Any]] = {}
        self._blocks: dict[str, Block] = {}
        self._published: dict[str, Any] = {}  # values are replaced and never edited, so one that is here is current

    def address(self, name: str, column: int) -> int:
        if column not in (words := self._words.setdefault(name, {})):
            words[column] = self._slabs.new(ctypes.c_int64)
            self._published.pop(name, None)
        return ctypes.addressof(words[column])

    def publish(self, params: Values) -> None:
        """Copy changed parameters to their words. If memory runs out, publishing the earlier values puts all back."""
        for name, words in self._words.items():
            if (value := params.values[name]) is not self._published.pop(name, None):
                kind = params.types[name]
                plain = self._interned.hold(name, value) if kind.is_text else value
                numbers = self._stored(name, value) if isinstance(kind, ArrayParameter) else _bits(plain)
                for column, word in words.items():
                    word.value = numbers[column]
            self._published[name] = value

    def _stored(self, name: str, array: Any) -> list[int]:
        block = self._blocks.get(name) or self._blocks.setdefault(name, self._arena.block())
        block.fit(array.nbytes + 16)  # a loop that has ended reads the first element, also of an empty array
        block.array(array.dtype, array.size)[:] = array.ravel()
        return [block.address, *array.shape]

    def release(self) -> None:
        self._slabs.release()
        for block in self._blocks.values():
            block.clear()


def _bits(value: Any) -> list[int]:
    numbers = np.ravel(value)
    return (numbers.astype(np.float64).view(np.int64) if numbers.dtype.kind == "f" else numbers).tolist()

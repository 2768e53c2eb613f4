"""The values that no column could hold: text, and geometry as WKB. A column has each one's *code*.

A code is a hash of its value. So it is known when a system compiles, is the same in every world, and can be digested.
"""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from tickfence.errors import CapacityError

MOST_VALUES = 2**24
_ENTRY_BYTES, _SPARE_BYTES = 128, 2**20  # what an entry costs beside its length; and the garbage that may always lie


def code_of(value: str | bytes) -> int:
    if isinstance(value, str):
        return xxhash.xxh3_64_intdigest(value.encode()) >> 2 if value else 0
    return xxhash.xxh3_64_intdigest(value, seed=1) >> 2


class Code(int):
    """The code of a text that a model spells out, such as a default. It knows that text."""

    text: str

    def __new__(cls, text: str) -> Self:
        code = super().__new__(cls, code_of(text))
        code.text = text
        return code

    def __reduce__(self) -> tuple[Any, ...]:
        return Code, (self.text,)

    def __repr__(self) -> str:
        return repr(self.text)


def objects(items: Iterable[Any], count: int = -1) -> NDArray[Any]:
    return np.fromiter(items, object, count)


class Interned:
    """One world's table of values by their codes. Only the coordinator has it."""

    def __init__(self) -> None:
        self.values: dict[int, Any] = {0: ""}  # it only grows, until `tidy` replaces it. So a snapshot needs no copy
        self.in_use: Callable[[], list[int]] = list  # the codes that the world's state has
        self._pinned, self._held = {0}, dict[str, int]()
        self._bytes = self._tidied_bytes = 0

    def add(self, values: Iterable[Any]) -> dict[Any, int]:
        """The code of each distinct value."""
        codes = {value: code_of(value) for value in dict.fromkeys(values)}
        new = {code: value for value, code in codes.items() if code not in self.values}
        if len(self.values) - 1 + len(new) > MOST_VALUES:
            raise CapacityError(
                f"A world can have {MOST_VALUES:,} distinct texts and geometries. Keep such a label in an int field."
            )
        for value, code in codes.items():
            if (other := new[code] if code in new else self.values[code]) != value:
                raise CapacityError(f"{value!r:.80} and {other!r:.80} happen to have one hash. Change either a little.")
        self.values.update(new)
        self._bytes += sum(map(len, new.values())) + _ENTRY_BYTES * len(new)
        return codes

    def pin(self, code: Code) -> Code:
        """Keep a text for good, as a system may assign it at any time."""
        if code not in self._pinned:
            self._pinned.add(self.add([code.text])[code.text])
        return code

    def hold(self, parameter: str, text: str) -> int:
        """Keep a text until the parameter has another."""
        self.tidy()
        self._held[parameter] = self.add([text])[text]
        return self._held[parameter]

    def encode(self, values: NDArray[Any]) -> NDArray[np.int64]:
        items = values.ravel().tolist()
        return np.fromiter(map(self.add(items).__getitem__, items), np.int64, len(items)).reshape(values.shape)

    def decode(self, codes: NDArray[np.int64]) -> NDArray[Any]:
        return objects(map(self.values.__getitem__, codes.ravel().tolist()), codes.size).reshape(codes.shape)

    def tidy(self) -> None:
        """Forget the values that nothing has, if enough are new. Call it while no code is on its way to a column."""
        if self._bytes > 2 * self._tidied_bytes + _SPARE_BYTES or len(self.values) > MOST_VALUES // 2:
            self.values = {code: self.values[code] for code in (*self._pinned, *self._held.values(), *self.in_use())}
            self._tidied_bytes = self._bytes = sum(map(len, self.values.values())) + _ENTRY_BYTES * len(self.values)

    def regain(self, earlier: dict[int, Any]) -> None:
        """Know again all that `values` once had."""
        if earlier is not self.values:
            self.values.update(earlier)

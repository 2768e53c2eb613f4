"""What a kind of state is saved to and restored from: entries that JSON can hold, and named arrays."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Malformed(Exception):
    """A state breaks an invariant: in a running world, or in a file although its checksum holds."""


def require(holds: Any, what: str) -> None:
    if holds is not True and not np.asarray(holds).all():
        raise Malformed(what)


@dataclass(frozen=True)
class Pieces:
    """An array to write to a file, which is never whole in memory."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    pieces: Iterable[NDArray[Any]]


class Archive:
    """An archive in memory; a checkpoint's `Reader` is one on disk. Write to `arrays`, but read by the methods."""

    def __init__(self) -> None:
        self.manifest: dict[str, Any] = {}
        self.arrays: dict[str, Any] = {}  # each an array or `Pieces`
        self._file: Any = None

    def names(self, prefix: str) -> list[str]:
        """The arrays whose names start so, without that start."""
        return [name.removeprefix(prefix) for name in self.arrays if name.startswith(prefix)]

    def seek(self, name: str) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """Go to the start of an array, and give its type and shape."""
        self._file = io.BytesIO(self.arrays[name].tobytes())
        return self.arrays[name].dtype, self.arrays[name].shape

    def read_on(self, target: NDArray[Any]) -> NDArray[Any]:
        """Fill a contiguous array with the next bytes."""
        read = self._file.readinto(target.reshape(-1).view(np.uint8).data)
        require(read == target.nbytes, "it shrank while it was being read")
        if target.dtype == bool:  # compiled code takes each to be 0 or 1
            np.not_equal(target.view(np.uint8), 0, out=target)
        return target

    def array(self, name: str) -> NDArray[Any]:
        dtype, shape = self.seek(name)
        return self.read_on(np.empty(shape, dtype))

"""The members of an enum, from the names or the numbers that a person typed."""

import contextlib
import enum
from typing import Any

import numpy as np

from tickfence.errors import ConfigError
from tickfence.shm_layout.storage.schema import FieldType


def number_of(text: str, kind: FieldType) -> int | None:
    """The member that `ILL`, `State.ILL` or `1` means, if any. Case matters only between names such as AA and Aa."""
    word, numbers = text.strip().removeprefix(f"{kind.item.name}."), dict(kind.members)
    if word in numbers:
        return numbers[word]
    if len(alike := {number for name, number in kind.members if name.casefold() == word.casefold()}) == 1:
        return alike.pop()
    for read in (int, float):
        with contextlib.suppress(ValueError):
            return int(read(word)) if read(word) in kind.names else None
    return None


def no_member(what: str, value: Any, kind: FieldType) -> ConfigError:
    return ConfigError(f"{what} is {value!r}, but {kind} holds {kind.holds}. Correct the value.")


def numbered(value: Any, kind: FieldType, what: str) -> Any:
    """A value or an array of them, with numbers in place of the names of members. Others are left for later checks."""
    dtype = getattr(value, "dtype", None)
    if not kind.members or (getattr(dtype, "kind", "O") in "biuf") or np.ma.isMaskedArray(value):
        return value
    cells = np.asarray(value, object)
    items = cells.ravel().tolist()
    numbers = {text: number_of(text, kind) for text in {item for item in items if isinstance(item, str)}}
    for index, item in enumerate(items):
        is_foreign = isinstance(item, enum.Enum) and (item.name, item.value) not in kind.members
        if is_foreign or (isinstance(item, str) and numbers[item] is None):
            row = f" in row {index // (cells.size // len(cells))}" if cells.ndim else ""
            raise no_member(what + row, item, kind)
    if not numbers:
        return value
    return np.array([numbers[item] if isinstance(item, str) else item for item in items], object).reshape(cells.shape)

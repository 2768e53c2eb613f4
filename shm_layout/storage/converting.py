"""Carry a field's values over to another version of its type."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from .schema import Field, FieldType


def can_become(old: FieldType, new: FieldType) -> bool:
    """Whether any value could."""
    return old == new or (len(old.shape) == len(new.shape) and not (old.is_interned or new.is_interned))


def recast(values: NDArray[Any], old: FieldType, new: FieldType) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The numbers in the new type, and which of them are lost. An enum's members are matched by name."""
    if old.members and new.members:
        numbers, result = dict(new.members), np.zeros(values.shape, new.dtype)
        is_lost = np.ones(values.shape, bool)
        for name, number in reversed([member for member in old.members if member[0] in numbers]):
            result[values == number], is_lost[values == number] = numbers[name], False
        return result, is_lost
    with np.errstate(all="ignore"):
        result = values.astype(new.dtype)
        is_kept = ((result.astype(old.dtype) == values) & (result == values)) | (
            (result != result) & (values != values)
        )
    return result, ~(is_kept & np.isin(result, list(new.names)) if new.members else is_kept)


def converted(values: NDArray[Any], old: Field, new: Field, label: Callable[[int], str]) -> NDArray[Any]:
    """A value for each row. An array's new elements take their defaults, and only a default may be cut off."""
    shared = (slice(None), *(slice(min(sizes)) for sizes in zip(old.type.shape, new.type.shape, strict=True)))
    result, is_lost = np.empty((len(values), *new.type.shape), new.type.dtype), np.zeros(values.shape, bool)
    if old.type.shape != new.type.shape:
        result[:] = np.reshape(new.default, new.type.shape)
        is_lost |= values != np.reshape(old.default, old.type.shape).astype(old.type.dtype)
    result[shared], is_lost[shared] = recast(values[shared], old.type.item, new.type.item)
    if is_lost.any():
        row, *index = map(int, np.unravel_index(is_lost.argmax(), is_lost.shape))
        value = values[row][tuple(index)].item()
        raise ConfigError(
            f"'{old.name}{index or ''}' of {label(row)} is {old.type.item.names.get(value, value)}, which would not "
            f"survive the change from {old.type!r} to {new.type!r}. Change that value first, or choose another type."
        )
    return result


def carried(
    read: Callable[[str], NDArray[Any]], old: dict[str, Field], new: tuple[Field, ...], label: Callable[[int], str]
) -> dict[str, NDArray[Any]]:
    """The values of each field whose type changes."""
    changed = (field for field in new if field.name in old and old[field.name].type != field.type)
    return {field.name: converted(read(field.name), old[field.name], field, label) for field in changed}

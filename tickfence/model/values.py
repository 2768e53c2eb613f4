"""Check that values fit a field, and convert them. Nothing is rounded to an integer, wrapped or clipped."""

import sys
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.shm_layout.storage.schema import FieldType
from .vectors import VECTORS


def holds(kind: FieldType) -> str:
    """What a field type can hold, in words."""
    if kind.dtype.kind in "iu":
        limits = np.iinfo(kind.dtype)
        return "whole numbers of 64 bits" if limits.bits == 64 else f"whole numbers from {limits.min} to {limits.max}"
    return {"b": "True or False", "f": "numbers within ±3.4e38" if kind.dtype.itemsize == 4 else "numbers"}[
        kind.dtype.kind
    ]


def as_numbers(value: Any, what: str) -> NDArray[Any]:
    """An array of real numbers, of any shape."""
    if np.ma.is_masked(value):
        raise ConfigError(f"{what} has masked values. Fill them in first.")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        raise ConfigError(f"{what} has rows of different lengths. Give one value or vector, or one per row.") from None
    if array.dtype.kind in "biuf":
        return array
    items = np.asarray(value, object).ravel().tolist()
    for index, item in enumerate(items):
        if not isinstance(item, Real | np.bool_):
            row = f" in row {index // (array.size // len(array))}" if array.ndim else ""
            raise ConfigError(f"{what} is {item!r}{row}, which is not a number.")
        if isinstance(item, int) and abs(item) > sys.float_info.max:
            raise ConfigError(f"{what} has a number too large for any field. Correct it.")
    whole = all(isinstance(item, Integral) and abs(int(item)) < 2**63 for item in items)
    return np.array(items, int if whole else float).reshape(array.shape)


def fit(array: NDArray[Any], kind: FieldType, place: Callable[[int], str]) -> NDArray[Any]:
    """`array` in the field's own type. `place(index)` says where a flat index is, for the error."""
    if array.dtype == kind.dtype:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(kind.dtype)
        if kind.dtype.kind == "f":
            wrong = np.isinf(converted) & np.isfinite(array)
        else:
            wrong = (converted != array) | (array >= 2.0**63 if array.dtype.kind == "f" else False)
    if wrong.any():
        index = int(np.argmax(wrong.ravel()))
        raise ConfigError(
            f"{place(index)} is {array.ravel()[index]}, but {kind} holds {holds(kind)}. "
            "Correct the value, or give the field another type."
        )
    return converted


def one_value(value: Any, kind: FieldType, what: str) -> Any:
    """A single checked value, as a plain number or a vector."""
    array = as_numbers(value, what)
    if array.shape not in ((), kind.shape):
        wanted = f"{kind.dims} numbers" if kind.dims else "one value"
        raise ConfigError(f"{what} is {value!r}, but {kind} takes {wanted}.")
    checked = fit(array, kind, lambda _: what)
    return VECTORS[kind.dims](*np.broadcast_to(checked, kind.shape)) if kind.dims else checked.item()

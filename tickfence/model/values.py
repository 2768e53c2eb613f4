"""Check that values fit a field, and convert them. Nothing is rounded to an integer, wrapped or clipped."""

import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.shm_layout.storage.interned import Interned
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, Field, FieldType
from .maps.text import checked_texts
from .members import no_member, numbered
from .source.places import warn
from .vectors import Vector


def has_masked(value: Any) -> bool:
    """Whether an array, or an item of a list, has a masked value. `np.asarray` would give what lies under the mask."""
    if "numpy.ma" not in sys.modules:  # it is slow to import
        return False
    if isinstance(value, list | tuple):
        may_have = any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, value)))
        return may_have and any(map(np.ma.is_masked, value))
    return isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value)


def as_numbers(value: Any, what: str) -> NDArray[Any]:
    """An array of real numbers, of any shape."""
    if has_masked(value):
        raise ConfigError(f"{what} has masked values. Fill them in first.")
    if isinstance(value, Mapping):
        raise ConfigError(f"{what} is a dict, which is not a number. Give `list(d.values())`, or use `spawn_from`.")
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


def as_stored_numbers(value: Any, kind: FieldType, what: str, interned: Interned) -> NDArray[Any]:
    """What was given for a field, as numbers. A geometry is given as WKB."""
    if kind.is_interned and not (has_masked(value) or isinstance(value, Mapping)):
        return interned.encode(checked_texts(value, what) if kind.is_text else value)
    return as_numbers(numbered(value, kind, what), what)


def fit(array: NDArray[Any], kind: FieldType, place: Callable[[int], str]) -> NDArray[Any]:
    """`array` in the field's own type. `place(index)` says where a flat index is, for the error."""
    if kind.members and (strangers := ~np.isin(array, list(kind.names))).any():
        index = int(np.argmax(strangers.ravel()))
        raise no_member(place(index), array.ravel()[index].item(), kind)
    if array.dtype == kind.dtype:
        return array.view(np.uint8) != 0 if array.dtype == bool else array  # Pillow's True, for one, is the byte 255
    with np.errstate(all="ignore"):
        converted = array.astype(kind.dtype)
        if kind.dtype.kind == "f":
            wrong = np.isinf(converted) & np.isfinite(array)
        else:
            wrong = (converted != array) | (array >= 2.0**63 if array.dtype.kind == "f" else False)
    if np.count_nonzero(wrong):
        index = int(np.argmax(wrong.ravel()))
        raise ConfigError(
            f"{place(index)} is {array.ravel()[index]}, but {kind} holds {kind.holds}. "
            "Correct the value, or declare another type for it."
        )
    return converted


def spread_to(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """`np.broadcast_to`, which is slow even where it has nothing to do."""
    return array if array.shape == shape else np.broadcast_to(array, shape)


def checked_value(value: Any, kind: FieldType, what: str) -> Any:
    """One value of a type, as Python code is given it."""
    if kind.is_text:
        if not isinstance(value, str):
            raise ConfigError(f"{what} is {value!r}, but it takes text.")
        checked_texts(value, what)
        return value
    array = as_numbers(numbered(value, kind, what), what)
    if not kind.accepts(array.shape):
        given = f"has shape {array.shape}" if kind.extent or array.size > 4 else f"is {value!r}"
        raise ConfigError(f"{what} {given}, but {kind} takes {kind.takes}.")

    def place(index: int) -> str:
        return (
            f"{what} at {list(map(int, np.unravel_index(index, array.shape)))}" if kind.extent and array.ndim else what
        )

    return kind.from_numpy(fit(array, kind.in_system, place))


def field_with(name: str, kind: FieldType, default: Any, what: str) -> Field:
    """A declared field, parameter or total. Its default may complete its type."""
    kind, default = kind.shaped_by(default, what)
    value = checked_value(default, kind, what)
    if not kind.extent and value != value and kind.starting_at(value) != kind:
        raise ConfigError(f"{what} is NaN, which nothing is above or below. Give a number, or no default.")
    return Field(name, kind.starting_at(value), kind.as_default(value))


def first_misplaced(name: str, values: NDArray[Any]) -> tuple[int, str] | None:
    """If the field is `pos` or `half`, the flat index of its first impossible value, and the rule that this breaks."""
    if name not in PLACE_FIELDS:
        return None
    wrong = ~np.isfinite(values) | (values < 0) if name == "half" else ~np.isfinite(values)
    rule = "A position must be finite" if name == "pos" else "Half a size must be finite and not negative"
    return (int(np.argmax(wrong.ravel())), rule) if np.count_nonzero(wrong) else None


def warn_if_rounded(points: Any, origin: Any) -> None:
    """A point on a map that comes as float32 has lost what the origin is there to keep."""
    first = points[0] if isinstance(points, list) and points else points
    if origin and any(origin) and (isinstance(first, Vector) or getattr(first, "dtype", None) == np.float32):
        step = np.spacing(np.float32(max(map(abs, origin))))
        warn(f"This position is float32, as every Vec2 is, and so rounded to {step:.3g} on this map. Give a tuple.")

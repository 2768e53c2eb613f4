"""`str` as the type of a field or a parameter, and the check on what Python gives for one."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.shm_layout.storage.interned import Code, objects
from tickfence.shm_layout.storage.schema import FieldType


class TextType(FieldType):
    is_text = is_interned = True

    @property
    def zero(self) -> Any:
        return ""

    @property
    def holds(self) -> str:
        return "text"

    def as_default(self, value: Any) -> Any:
        return Code(checked_texts(value, "A default").item())


TEXT_FIELD = TextType("str", int)


class TextParameter(FieldType):
    is_text = True

    @property
    def in_system(self) -> FieldType:
        return TEXT_FIELD


def is_gap(value: Any) -> bool:
    """Whether it is how Python, numpy or pandas marks a missing value."""
    is_na = value is getattr(sys.modules.get("pandas"), "NA", None)
    return value is None or is_na or (isinstance(value, float) and value != value)


def why_unstorable(text: str) -> str:
    if "\0" in text:
        return "a NUL character"
    return "half of a surrogate pair" if text.encode(errors="ignore").decode() != text else ""


def checked_texts(value: Any, what: str | Callable[[int], str]) -> NDArray[Any]:
    """One text or an array of them, as plain `str`. A missing one is empty. `what` may name each by its index."""
    given = np.asarray(value, object)
    items = given.ravel().tolist()
    if set(map(type, items)) - {str} or why_unstorable("".join(items)):
        for index, item in enumerate(items):
            items[index] = str.__str__(item) if isinstance(item, str) else ""
            if (fault := why_unstorable(items[index])) or not (isinstance(item, str) or is_gap(item)):
                row = f" in row {index // (given.size // len(given))}" if given.ndim else ""
                cause = f"which has {fault}. Remove that" if fault else "and it takes text. Convert it with `str`"
                raise ConfigError(f"{what(index) if callable(what) else what + row} is {item!r:.80}, {cause}.")
    return objects(items, len(items)).reshape(given.shape)

"""Arrays in debug mode: views with the indices, the checks and the limits of compiled code."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from tickfence.errors import ModelError
from tickfence.model import indexing
from tickfence.model.arrays import ArrayType
from .numbers import Whole, wrapped
from .values import NoSuchName, is_whole, scalars_for, value_of


def _mark(part: Any) -> str:
    if isinstance(part, slice):
        return ":" if part.step is None else "::"
    return "i" if is_whole(part) else repr(part)


class ArrayView:
    """An array or a part of one. `read(number)` and `write(number, scalar)` count from the array's first number."""

    def __init__(
        self,
        what: str,
        kind: ArrayType,
        read: Callable[[int], Any],
        write: Callable[[int, Any], None],
        extent: tuple[int, ...] | None = None,
        position: int = 0,
        spans: tuple[range, ...] | None = None,
    ) -> None:
        """Make a view. `position` counts views of its depth. Of the axes that are left, it has `spans` of `extent`."""
        self._what, self._kind, self._read, self._write, self._position = what, kind, read, write, position
        self._extent = kind.extent if extent is None else extent
        self._spans = tuple(map(range, self._extent)) if spans is None else spans
        self.shape = tuple(Whole(len(span)) for span in self._spans)

    def _descend(self, index: Any) -> "ArrayView":
        """The view that an index gives. An element is a view with no axes."""
        parts = index if isinstance(index, tuple) else (index,)
        count, position = indexing.count_indices(self._what, len(self.shape), [*map(_mark, parts)]), self._position
        depth = len(self._kind.extent) - len(self.shape)
        for axis, (part, span, size) in enumerate(
            zip(map(wrapped, parts[:count]), self._spans, self._extent, strict=False)
        ):
            if not -len(span) <= part < len(span):
                cause = indexing.out_of_range(self._what, part, depth + axis, self._kind.extent)
                raise ModelError(cause if len(span) == size else indexing.out_of_slice(self._what, part))
            position = int(position * size + span[part])
        spans = (
            *(span[part] for span, part in zip(self._spans[count:], parts[count:], strict=False)),
            *self._spans[len(parts) :],
        )
        return type(self)(self._what, self._kind, self._read, self._write, self._extent[count:], position, spans)

    @property
    def _numbers(self) -> range:
        """Those of an element."""
        return range(self._position * self._kind.of.width, (self._position + 1) * self._kind.of.width)

    def _listed(self) -> list[Any]:
        return [item._listed() if isinstance(item, ArrayView) else item for item in self]

    def _value(self) -> Any:
        return value_of(self._kind.of.in_system, list(map(self._read, self._numbers)))

    def _assign(self, value: Any) -> None:
        scalars = scalars_for(value, self._kind.of, f"An element of {self._what}")
        for number, scalar in zip(self._numbers, scalars, strict=True):
            self._write(number, scalar)

    def _fill(self, value: Any) -> None:
        if not isinstance(value, ArrayView | np.ndarray | tuple | list):
            value = [value] * len(self)
        elif (axes := len(getattr(value, "shape", self.shape))) != len(self.shape):
            raise ModelError(indexing.other_axes(self._what, len(self.shape), axes))
        if len(value) != len(self):
            cause = indexing.other_length(self._what, len(self), len(value))
            raise ModelError(
                cause if len(self) == self._extent[0] else indexing.other_length_of_slice(self._what, len(value))
            )
        for index, item in enumerate(value._listed() if isinstance(value, ArrayView) else value):
            self[index] = item

    def __getitem__(self, index: Any) -> Any:
        view = self._descend(index)
        return view if view.shape else view._value()

    def __setitem__(self, index: Any, value: Any) -> None:
        view = self._descend(index)
        view._fill(value) if view.shape else view._assign(value)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else NoSuchName(indexing.no_attribute(name))

    def __repr__(self) -> str:
        return str(np.array(self._listed()))


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise ModelError(indexing.NO_ARITHMETIC)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    setattr(ArrayView, f"__{_name}__", _refuse)
    setattr(ArrayView, f"__r{_name}__", _refuse)
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "bool", "array"):
    setattr(ArrayView, f"__{_name}__", _refuse)

"""Parameters and totals in debug mode.

What a system reads of a total remembers how it is updated, and only an update may be assigned.
"""

import functools
import sys
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from tickfence.effects.bindings import Scope
from tickfence.errors import ModelError
from tickfence.model import rules
from tickfence.model.arrays import ArrayType
from tickfence.model.field_types import ExtremeType
from tickfence.model.source.places import is_ours
from tickfence.model.vectors import Vector
from tickfence.shm_layout.storage.schema import FieldType
from . import kernels
from .arrays import ArrayView
from .numbers import VECTORS, Whole, kind_of
from .values import NoSuchName, is_number, scalars_for, value_of


class NamedView:
    _name: str
    _kinds: dict[str, FieldType]
    _values: dict[str, Any]

    def __init__(self, cls: Any, values: dict[str, Any]) -> None:
        """Take the fields of a class from `values`, which are by full name."""
        kinds = {field.name: field.type for field in cls._fields}
        own = {name: values[f"{cls.__name__}.{name}"] for name in kinds}
        vars(self).update(_name=cls.__name__, _kinds=kinds, _values=own)

    def _kind(self, name: str) -> FieldType:
        if name.startswith("__"):
            raise AttributeError(name)
        return rules.lookup(self._name, self._kinds, name, NoSuchName)

    def __dir__(self) -> list[str]:
        return list(self._kinds)

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(f'{name}={value!r}' for name, value in self._values.items())})"


class ParamsView(NamedView):
    def __getattr__(self, name: str) -> Any:
        if (kind := self._kind(name)).is_text:
            return self._values[name]
        numbers = np.ravel(self._values[name])
        if isinstance(kind, ArrayType):
            extent = self._values[name].shape[: len(kind.extent)]
            return ArrayView(f"{self._name}.{name}", kind, numbers.item, lambda *_: setattr(self, name, None), extent)
        return value_of(kind, numbers.tolist())

    def __setattr__(self, name: str, value: Any) -> None:
        raise ModelError(rules.SETS_PARAMETER.format(name=name))


class _Read:
    """A mixin for the value of a total. After an update, `update` does the same to the entity's own subtotal."""

    total = reduction = ""  # the names of both; arithmetic makes values of this class that have neither
    update: Callable[[Any], Any] | None = None

    def _after(self, reduction: str, update: Callable[[Any], Any]) -> Any:
        result = update(self)
        return _marked(result, self.total, reduction, update) if reduction == self.reduction else result

    def __iadd__(self, amount: Any) -> Any:
        return self._after("SUM", lambda value: value + amount) if _is_amount(amount) else NotImplemented

    def __isub__(self, amount: Any) -> Any:
        return self._after("SUM", lambda value: value - amount) if _is_amount(amount) else NotImplemented


def _is_amount(value: Any) -> bool:
    return is_number(value) or isinstance(value, Vector)


@functools.cache
def _read_type(base: type) -> Any:
    return type(base.__name__, (_Read, base), {})


def _marked(value: Any, total: str, reduction: str, update: Callable[[Any], Any] | None = None) -> Any:
    if isinstance(value, Vector):
        read = _read_type(VECTORS[len(value)])(*value)
    else:
        base: type = Whole if isinstance(value, int) else kind_of(value)
        read = _read_type(base)(value)
    vars(read).update(total=total, reduction=reduction, update=update)
    return read


def updating(reduction: str, choose: Callable[..., Any]) -> Callable[..., Any]:
    """`min` or `max`, which also knows `max(totals.x, y)` for an update."""

    def function(*values: Any, **options: Any) -> Any:
        read = next((value for value in values if isinstance(value, _Read) and value.reduction == reduction), None)
        if read is None or options:
            return choose(*values, **options)
        return read._after(reduction, lambda own: choose(*(own if value is read else value for value in values)))

    function.__name__ = reduction.lower()
    return function


class _Histogram(ArrayView):
    """An array total. Its `read` and `write` count the reads of the sum, and the updates that take one back."""

    def _value(self) -> Any:
        return _marked(super()._value(), f"{self._what} {self._position}", "SUM")

    def _assign(self, value: Any) -> None:
        of = self._kind.of.in_system
        if getattr(value, "update", None) is None or value.total != f"{self._what} {self._position}":
            raise ModelError(rules.sets_total(self._what.rpartition(".")[2], self._kind))
        amounts = scalars_for(value.update(value_of(of, [0] * of.width)), of, f"An element of {self._what}")
        for number, amount in zip(self._numbers, amounts, strict=True):
            self._write(number, amount)


class TotalsInTurns(NamedView):
    """A Totals argument in turns. `add(name, kind, number, amount)` changes one number of a total at once."""

    _add: Callable[[str, FieldType, int, Any], None]

    def __init__(self, cls: Any, scope: Scope, add: Callable[[str, FieldType, int, Any], None]) -> None:
        names = (f"{cls.__name__}.{field.name}" for field in cls._fields)
        super().__init__(cls, {name: scope.total(name)[1] for name in names})
        vars(self).update(_add=add)

    def _end(self) -> None:
        """Keep copies, since a system may have logged this, and it then outlives shared memory."""
        self._values.update({name: columns.copy() for name, columns in self._values.items()})

    def __getattr__(self, name: str) -> Any:
        kind, what = self._kind(name), f"{self._name}.{name}"
        if isinstance(kind, ArrayType):
            return _Histogram(
                what, kind, lambda at: self._values[name].item(at), functools.partial(self._add, what, kind)
            )
        value = value_of(kind.in_system, self._values[name].tolist())
        return _marked(value, what, kind.reduction.name if isinstance(kind, ExtremeType) else "SUM")

    def __setattr__(self, name: str, value: Any) -> None:
        kind, what = self._kind(name), f"{self._name}.{name}"
        if getattr(value, "update", None) is None or value.total != what:
            raise ModelError(rules.sets_total(name, kind))
        start = value_of(kind.in_system, [kind.identity] * kind.width)
        for number, amount in enumerate(scalars_for(value.update(start), kind.in_system, what)):
            self._add(what, kind, number, amount)


class TotalsView(NamedView):
    """A Totals argument. Reads give the totals so far, and updates gather in `_subtotals` for the current entity."""

    _subtotals: dict[str, list[Any]]  # a number for each column
    _reads: dict[str, int]  # less those that began an update

    _binned: set[str]  # the arrays that were added to
    _bins: Callable[[str], Any]

    def __init__(self, cls: Any, values: dict[str, Any], bins: Callable[[str], int]) -> None:
        """View a class's totals. `bins` gives the address of an array total's `Bins`, from its full name."""
        super().__init__(cls, values)
        vars(self).update(_subtotals={}, _reads={}, _binned=set(), _bins=bins)

    def _count_read(self, name: str, change: int) -> None:
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
        if not next(file for file in files if not is_ours(file)).startswith(("<stdin", "<string")):  # a debugger's
            self._reads[name] = self._reads.get(name, 0) + change

    def _histogram(self, name: str, kind: ArrayType) -> ArrayView:
        what = f"{self._name}.{name}"

        def read(number: int) -> Any:
            self._count_read(name, 1)
            return self._values[name].item(number)

        def add(number: int, amount: Any) -> None:
            self._count_read(name, -1)
            self._binned.add(what)
            kernels.add_to_bin(kind.scalar, self._bins(what), number, np.array([amount], kind.dtype))  # type: ignore[arg-type]

        return _Histogram(what, kind, read, add)

    def __getattr__(self, name: str) -> Any:
        if isinstance(kind := self._kind(name), ArrayType):
            return self._histogram(name, kind)
        self._count_read(name, 1)
        value = value_of(kind.in_system, np.ravel(self._values[name]).tolist())
        return _marked(value, f"{self._name}.{name}", kind.reduction.name if isinstance(kind, ExtremeType) else "SUM")

    def __setattr__(self, name: str, value: Any) -> None:
        kind, what = self._kind(name), f"{self._name}.{name}"
        if getattr(value, "update", None) is None or value.total != what:
            raise ModelError(rules.sets_total(name, kind))
        self._count_read(name, -1)
        before = self._subtotals.get(name, [kind.identity] * kind.width)
        after = scalars_for(value.update(value_of(kind.in_system, before)), kind.in_system, what)
        self._subtotals[name] = before if isinstance(kind, ExtremeType) and after[0] != after[0] else after

    def _take(self, amounts: dict[str, Any], row: int, counted: set[str]) -> None:
        """Move the entity's subtotals to its row of `amounts`, which has the columns of each total by full name."""
        for name, subtotal in self._subtotals.items():
            amounts[f"{self._name}.{name}"][:, row] = subtotal
            counted.add(f"{self._name}.{name}")
        self._subtotals.clear()
        counted |= self._binned
        for name in (f"{self._name}.{name}" for name, reads in self._reads.items() if reads > 0):
            if name in counted:
                raise ModelError(rules.READS_OWN_TOTAL.format(name=name))

"""Parameters and totals as a system that runs as Python is given them."""

import sys
from typing import Any

import numpy as np

from tickfence.errors import ModelError
from tickfence.model import field_rules
from tickfence.model.field_types import TEXT
from tickfence.shm_layout.storage.schema import FieldType
from .entities import NoSuchName, is_number, scalars_for, value_of, wrapped
from .numbers import Double


class _Named:
    _name: str
    _kinds: dict[str, FieldType]
    _values: dict[str, Any]

    def __init__(self, cls: Any, values: dict[str, Any]) -> None:
        """`values` are by full name."""
        kinds = {field.name: field.type for field in cls._fields}
        own = {name: values[f"{cls.__name__}.{name}"] for name in kinds}
        vars(self).update(_name=cls.__name__, _kinds=kinds, _values=own)

    def _kind(self, name: str) -> FieldType:
        if name.startswith("__"):
            raise AttributeError(name)
        return field_rules.lookup(self._name, self._kinds, name, NoSuchName)

    def __dir__(self) -> list[str]:
        return list(self._kinds)

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(f'{name}={value!r}' for name, value in self._values.items())})"


class ParamsView(_Named):
    def __getattr__(self, name: str) -> Any:
        if (kind := self._kind(name)) is TEXT:
            raise NoSuchName(field_rules.READS_TEXT.format(owner=self._name, name=name))
        return value_of(kind, np.ravel(self._values[name]).tolist())

    def __setattr__(self, name: str, value: Any) -> None:
        raise ModelError(field_rules.SETS_PARAMETER.format(name=name))


class _Sum:
    """A total as it is read. After `+=` or `-=` it remembers the amount, which is all that may be assigned to it."""

    change: Any = None

    def _changed(self: Any, amount: Any) -> Any:
        changed = (_WholeSum if isinstance(self + amount, int) else _RealSum)(self + amount)
        changed.change = amount
        return changed

    def __iadd__(self, amount: Any) -> Any:
        return self._changed(amount) if is_number(amount) else NotImplemented

    def __isub__(self, amount: Any) -> Any:
        return self._changed(-1 * amount) if is_number(amount) else NotImplemented


class _WholeSum(_Sum, int):
    pass


class _RealSum(_Sum, Double):
    pass


class TotalsView(_Named):
    """A Totals argument. Reads give the totals so far, and `+=` gathers in `_subtotals` for the current entity."""

    _subtotals: dict[str, Any]
    _reads: dict[str, int]  # less those that began a `+=`

    def __init__(self, cls: Any, values: dict[str, Any]) -> None:
        super().__init__(cls, values)
        vars(self).update(_subtotals={}, _reads={})

    def _count_read(self, name: str, change: int) -> None:
        if not sys._getframe(2).f_code.co_filename.startswith(("<stdin", "<string")):  # not typed into a debugger
            self._reads[name] = self._reads.get(name, 0) + change

    def __getattr__(self, name: str) -> Any:
        kind = _RealSum if self._kind(name).scalar is float else _WholeSum
        self._count_read(name, 1)
        return kind(self._values[name])

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._kind(name)
        if getattr(value, "change", None) is None:
            raise ModelError(field_rules.SETS_TOTAL.format(name=name))
        self._count_read(name, -1)
        subtotal = self._subtotals.get(name, kind.identity) + scalars_for(value.change, kind, f"{self._name}.{name}")[0]
        self._subtotals[name] = subtotal if kind.scalar is float else wrapped(subtotal)

    def _take(self, amounts: dict[str, Any], row: int, counted: set[str]) -> None:
        """Move the entity's subtotals to its row of `amounts`, which has the columns of each total by full name."""
        for name, subtotal in self._subtotals.items():
            amounts[f"{self._name}.{name}"][:, row] = subtotal
            counted.add(f"{self._name}.{name}")
        self._subtotals.clear()
        for name in (f"{self._name}.{name}" for name, reads in self._reads.items() if reads > 0):
            if name in counted:
                raise ModelError(field_rules.READS_OWN_TOTAL.format(name=name))

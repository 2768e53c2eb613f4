"""Tell cheaply that a module's own variables are still as its file left them, so that it need not be run again."""

import enum
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, GenericAlias, ModuleType, UnionType
from typing import Any

import numpy as np
import xxhash

from ..source.bytecode import codes_in

_PLAIN = None | int | float | complex | str | bytes | range | np.number | np.bool_ | np.dtype | np.ufunc
_FIXED = _PLAIN | enum.Enum | PurePath | UnionType | GenericAlias


def _is_imported(name: Any, names: Any, own: dict[str, Any]) -> bool:
    """Whether a namespace outlasts a load: that of a library does, and that of a sibling file does not."""
    return names is not own and getattr(sys.modules.get(name), "__dict__", None) is names


def _contents_of(array: Any) -> tuple[Any, ...]:
    return array.shape, xxhash.xxh3_128_digest(array.ravel("K").view(np.uint8).data)


def _cell_contents(cell: Any) -> Iterator[Any]:
    try:
        yield cell.cell_contents
    except ValueError:  # it is empty
        return


class Variables:
    """All that can be reached from a module's names, as it was just after the file had run."""

    def __init__(self, names: dict[str, Any], code: CodeType) -> None:
        self._names, self._seen = names, dict[int, Any]()
        self._holders: list[tuple[Callable[[], Iterable[Any]], list[Any]]] = []
        self._arrays: list[tuple[Any, tuple[Any, ...]]] = []
        # A generator, an open file or the like may change unseen. So may a library's generator that the file seeds.
        self._is_opaque = any("seed" in each.co_names for each in codes_in(code))
        self._waiting: list[Any] = []
        self._visit_names(names)
        while self._waiting and not self._is_opaque:
            if id(value := self._waiting.pop()) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value)
        self._seen.clear()

    def may_have_changed(self) -> bool:
        if self._is_opaque:
            return True
        for items, then in self._holders:
            if len(now := [*items()]) != len(then) or not all(map(operator.is_, now, then)):
                return True
        return any(_contents_of(array) != then for array, then in self._arrays)

    def _hold(self, items: Callable[[], Iterable[Any]], within: Iterable[Any] | None = None) -> None:
        self._holders.append((items, then := [*items()]))
        self._waiting += (each for each in (then if within is None else within) if not isinstance(each, _FIXED))

    def _visit_names(self, names: Any, hidden: tuple[str, str] = ("__", "__")) -> None:
        """What lies under a name with this beginning and this end is Python's or ours."""
        self._seen[id(names)] = names
        own = (name for name in names if not (name.startswith(hidden[0]) and name.endswith(hidden[1])))
        self._hold(names.values, map(names.get, own))
        if names is not self._names and (file := names.get("__file__")):  # of a sibling
            self._is_opaque |= not file.endswith(".py") or b"seed" in Path(file).read_bytes()

    def _visit(self, value: Any) -> None:
        home = getattr(value if isinstance(value, type | FunctionType) else type(value), "__module__", "") or ""
        if isinstance(value, _FIXED) or home.partition(".")[0] in ("tickfence", "typing", "__future__"):
            return
        if isinstance(value, tuple | frozenset):
            self._waiting += value
        elif type(value) in (list, set, dict):
            self._hold(value.__iter__)
            if isinstance(value, dict):
                self._hold(value.values)
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            if value.flags.forc:
                self._arrays.append((value, _contents_of(value)))
            else:
                self._waiting.append(value.base)
        elif isinstance(value, ModuleType):
            if not _is_imported(value.__name__, vars(value), self._names):
                self._visit_names(vars(value))
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, staticmethod | classmethod | property):
            self._waiting.append(value.fget if isinstance(value, property) else value.__func__)
        elif not (isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, ModuleType)):
            self._is_opaque |= not self._belongs_to_library(value)

    def _belongs_to_library(self, value: Any) -> bool:
        names = getattr(sys.modules.get(getattr(value, "__module__", None) or ""), "__dict__", self._names)
        return names is not self._names and names.get(getattr(value, "__name__", None)) is value

    def _visit_function(self, function: Any) -> None:
        names = function.__globals__
        if self._belongs_to_library(function):
            return
        if id(names) not in self._seen and not _is_imported(names.get("__name__"), names, self._names):
            self._visit_names(names)
        self._visit_names(vars(function))
        self._waiting += [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            self._hold(functools.partial(_cell_contents, cell))

    def _visit_class(self, cls: type) -> None:
        if not self._belongs_to_library(cls):
            is_declared = any(base.__module__.partition(".")[0] in ("tickfence", "enum") for base in cls.__mro__)
            self._visit_names(vars(cls), ("_", "") if is_declared else ("__", "__"))
            self._waiting += [member.value for member in cls] if issubclass(cls, enum.Enum) else []
            self._waiting += [*cls.__bases__, vars(cls).get("__init__"), vars(cls).get("__call__")]

"""A hash of all that a system's machine code depends on: its bytecode, its helpers', and every constant they name."""

import enum
import hashlib
import inspect
import struct
import sys
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from tickfence.effects.tables import Tables
from tickfence.model.declare import Archetype, Params, Totals
from tickfence.model.events import Event
from tickfence.model.methods import function_of, methods_of
from tickfence.model.signature import is_kind
from tickfence.model.source import places
from tickfence.model.source.bytecode import codes_in, instructions_of
from tickfence.model.source.late_annotations import closure_of
from tickfence.model.source.places import Place
from tickfence.model.vectors import Vector
from tickfence.operations.catalog import OPERATIONS

_LIBRARIES = {"numpy", "numba", "tickfence"}
PLAIN = None | int | float | complex | str | bytes | range | np.generic | np.dtype | Vector


class Uncacheable(Exception):
    """The system uses an object whose meaning cannot be hashed."""


def is_library(module_name: str | None) -> bool:
    """Whether a module's contents are fixed by the versions in the cache key."""
    top = (module_name or "").partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None)
    is_standard = top in sys.stdlib_module_names and top in sys.modules
    return top in _LIBRARIES or (is_standard and (file or sys.base_prefix).startswith(sys.base_prefix))


def helper_of(value: Any) -> Callable[..., Any] | None:
    """The user's Python function behind a value, also if they decorated it with `njit`."""
    function = getattr(value, "py_func", None) if type(value).__module__.startswith("numba") else value
    return function if inspect.isfunction(function) and not is_library(function.__module__) else None


def plain_bytes(value: Any) -> bytes:
    """A plain value exactly. Its `repr` may round it, follow print options, or hide the sign of a NaN."""
    if isinstance(value, np.generic | Vector):
        return f"{np.asarray(value).dtype!r}".encode() + np.asarray(value).tobytes()
    if isinstance(value, float | complex):
        return struct.pack("dd", value.real, value.imag)
    exact = next((kind for kind in (int, str, bytes) if isinstance(value, kind)), type(value))
    return exact.__repr__(value).encode()  # type: ignore[call-arg]


class Fingerprint:
    def __init__(self, tables: Tables) -> None:
        """Hash nothing yet. Code does not depend on the values in `tables`."""
        self._hash, self._tables = hashlib.sha256(), tables
        self._seen: dict[Any, int] = {}
        # The modules, archetypes, enums and members whose attributes are read when compiling, and the names hashed.
        self._owners: dict[int, tuple[Any, set[str]]] = {}
        self._names: set[str] = set()  # that the code may look up
        self._lines: list[Place] = []  # of each instruction
        self.places: list[Place] = []  # the same, each once. Only their pattern is hashed, not files or numbers
        self._functions: set[str] = set()  # the names of the libraries' functions that it reaches

    def __str__(self) -> str:
        return self._hash.hexdigest()

    def note(self, *facts: Any) -> None:
        self._hash.update(repr(facts).encode())

    def _is_new(self, key: Any) -> bool:
        self.note(self._seen.get(key))
        new = key not in self._seen
        self._seen.setdefault(key, len(self._seen))
        return new

    def add(self, value: Any) -> None:
        """Hash a value and all it reaches. Any helper may be passed a module, so each name is tried in each owner."""
        self._add(value)
        while wanted := [(owner, done) for owner, done in self._owners.values() if self._names - done]:
            for owner, done in wanted:
                for name in sorted(self._names - done):
                    done.add(name)
                    self._add_attribute(owner, name)
        numbers = {place: number for number, place in enumerate(dict.fromkeys(self._lines))}
        self.places = list(numbers)
        self.note([numbers[line] for line in self._lines])

    def may_use(self, name: str) -> bool:
        """Whether the code may call a function, or read an attribute, of this name."""
        return name in self._names or name in self._functions

    def _add_attribute(self, owner: Any, name: str) -> None:
        if isinstance(owner, ModuleType) and is_library(owner.__name__):
            self._add_library_attribute(vars(owner).get(name), name)
            return
        if is_kind(owner, Archetype):
            if member := methods_of(owner).get(name):
                self.note(owner.__name__, name, type(member).__name__)
                self._add(function_of(member))
            return
        try:
            value = getattr(owner, name)
        except Exception:  # a property may raise anything, and the name may be meant for another owner
            return
        self.note(name)
        is_method = getattr(value, "__self__", None) is owner and not isinstance(owner, ModuleType)
        if not (is_method or inspect.ismethoddescriptor(value) or inspect.isdatadescriptor(value)):  # none compiles
            self._add(value)

    def _add_library_attribute(self, value: Any, name: str) -> None:
        """Hash a library's attribute. Its version fixes its code, but not its data, nor what a program assigned."""
        if isinstance(value, ModuleType):
            self._owners.setdefault(id(value), (value, set()))
        elif value is not None and isinstance(value, PLAIN | np.ndarray | tuple | list | enum.Enum):
            self.note(name)
            self._add(value)
        elif callable(value):
            self.note(name, getattr(value, "__name__", None))
            self._add(helper_of(value))

    def _add(self, value: Any) -> None:
        if function := helper_of(value):
            self._add_function(function)
        elif isinstance(value, ModuleType):
            self.note(value.__name__)
            self._owners.setdefault(id(value), (value, set()))
        elif isinstance(value, type):
            self._add_class(value)
        elif table := self._tables.get(id(value)):
            self.note(list(self._tables).index(id(value)), table.array.dtype, table.array.shape, table.array.strides)
        elif isinstance(value, np.ndarray):
            self.note(type(value).__name__, value.dtype, value.shape, value.flags.f_contiguous)
            self._hash.update(value.tobytes())
        elif isinstance(value, enum.Enum):
            if self._is_new(id(value)):
                self._owners[id(value)] = value, set()
                self._add((type(value), value.name, value.value, int(value) if isinstance(value, int) else None))
        elif isinstance(value, tuple | list):
            self.note(len(value))
            for item in (type(value), *value):
                self._add(item)
        elif isinstance(value, PLAIN):
            self.note(type(value).__name__, plain_bytes(value))
            self._names.update([value] if isinstance(value, str) else [])  # for `getattr`
        elif isinstance(value, np.ufunc) or self._is_fixed(value):
            self.note(getattr(value, "__module__", None), value.__name__)
            self._functions.add(value.__name__)
        else:
            raise Uncacheable

    @staticmethod
    def _is_fixed(function: Any) -> bool:
        """Whether it is a library's own function, and not a library's wrapper around one of the user's."""
        home, name = getattr(function, "__module__", None), getattr(function, "__name__", "")
        return is_library(home) and getattr(sys.modules.get(home or ""), name, 0) is function

    def _add_class(self, cls: type) -> None:
        self.note(cls.__name__, cls.__qualname__, getattr(cls, "_fields", None))
        if is_kind(cls, Event):
            self.note(cls._schema)  # type: ignore[attr-defined]
        if is_kind(cls, Archetype):
            self.note(cls._schema, sorted(methods_of(cls)))  # type: ignore[attr-defined]
            for end in cls._ends:  # type: ignore[attr-defined]
                self._add_class(end)
            if methods_of(cls):
                self._owners.setdefault(id(cls), (cls, set()))
        elif issubclass(cls, enum.Enum):
            if self._is_new(id(cls)):
                self._owners[id(cls)] = cls, set()
                self._add((issubclass(cls, enum.IntEnum), *cls.__members__.items()))
        elif is_library(cls.__module__):
            self.note(cls.__module__)
            self._functions.add(cls.__name__)
        elif issubclass(cls, BaseException):
            self.note(cls.__module__)  # the code holds it by that name
        elif not issubclass(cls, tuple | Event | Params | Totals):
            raise Uncacheable

    def _add_function(self, function: Any) -> None:
        if not self._is_new(id(function)):
            return
        codes = list(codes_in(function.__code__))
        self._names |= {name for code in codes for name in (*code.co_names, *code.co_consts) if isinstance(name, str)}
        self._lines.append(Place.of(function))
        for code in codes:
            constants = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in code.co_consts]
            self.note(code.co_code, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
            self.note(code.co_flags, code.co_exceptiontable)
            self.note(code.co_freevars, code.co_names, code.co_varnames)
            self.note([OPERATIONS[name].source_hash for name in code.co_names if name in OPERATIONS])
            self.note([c for c in constants if not isinstance(c, CodeType)])
            self.note(code.co_name, places.is_library(code.co_filename))
            lines = code.co_firstlineno, *(line for line, *_ in code.co_positions())
            self._lines += (own := [Place(code.co_filename, line or 0) for line in lines])
            self.note(sorted(range(len(own)), key=own.__getitem__))
            for instruction in instructions_of(code):
                if instruction.opname == "LOAD_GLOBAL":
                    name = instruction.argval
                    home = function.__globals__ if name in function.__globals__ else function.__builtins__
                    self.note(name in home)
                    self._add(home.get(name))
        self._add((*closure_of(function).items(), function.__defaults__, *(function.__kwdefaults__ or {}).items()))

"""A hash of all that a system's machine code depends on: its bytecode, its helpers', and every constant they name."""

import dis
import enum
import hashlib
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from tickfence.model.declare import Archetype, Params, Totals
from tickfence.model.signature import closure_of, is_kind
from tickfence.model.vectors import Vector
from tickfence.workers.queries.catalog import QUERIES

_LIBRARIES = {"numpy", "numba", "tickfence"}
USES_GENERATOR = (
    "This generator would differ from worker to worker. Use ctx.random(), ctx.normal() or ctx.randint(lo, hi)."
)
_GENERATORS = random.Random | np.random.RandomState | np.random.Generator
_PLAIN = None | int | float | complex | str | bytes | range | np.generic | np.dtype | Vector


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


def is_generator(value: Any) -> bool:
    """Whether a value is a random generator with state of its own, or a method of one."""
    return value is np.random or isinstance(getattr(value, "__self__", value), _GENERATORS)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of its lambdas, comprehensions and inner functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


class Fingerprint:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._seen: dict[Any, int] = {}
        self._modules: dict[ModuleType, set[str]] = {}  # the user's, with the attributes hashed so far
        self._names: set[str] = set()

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
        """Hash a value and all it reaches. Any helper may be passed a module, so each name is tried in each module."""
        self._add(value)
        while wanted := [(module, self._names - done) for module, done in self._modules.items() if self._names - done]:
            for module, names in wanted:
                self._modules[module] |= names
                for name in sorted(names):
                    self._add(getattr(module, name, None))

    def _add(self, value: Any) -> None:
        if function := helper_of(value):
            self._add_function(function)
        elif isinstance(value, ModuleType):
            self.note(value.__name__)
            if not is_library(value.__name__):
                self._modules.setdefault(value, set())
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, np.ndarray):
            self.note(value.dtype, value.shape, value.flags.f_contiguous)
            self._hash.update(value.tobytes())
        elif isinstance(value, tuple | list):
            self.note(len(value))
            for item in (type(value), *value):
                self._add(item)
        elif isinstance(value, enum.Enum):
            self.note(value)
            self._add_class(type(value))
        elif isinstance(value, _PLAIN):
            self.note(type(value).__name__, value)
        elif isinstance(value, np.ufunc) or self._is_fixed(value):
            self.note(getattr(value, "__module__", None), value.__name__)
        else:
            raise Uncacheable

    @staticmethod
    def _is_fixed(function: Any) -> bool:
        """Whether it is a library's own function, and not a library's wrapper around one of the user's."""
        home, name = getattr(function, "__module__", None), getattr(function, "__name__", "")
        return is_library(home) and getattr(sys.modules.get(home or ""), name, 0) is function

    def _add_class(self, cls: type) -> None:
        self.note(cls.__qualname__, getattr(cls, "_fields", None))
        if is_kind(cls, Archetype):
            self.note(vars(cls)["_schema"])
        elif issubclass(cls, enum.Enum):
            self.note(list(cls))
        elif not (is_library(cls.__module__) or issubclass(cls, BaseException | tuple | Params | Totals)):
            raise Uncacheable

    def _add_function(self, function: Any) -> None:
        if not self._is_new(id(function)):
            return
        codes = list(codes_in(function.__code__))
        self._names |= {name for code in codes for name in code.co_names}
        for code in codes:
            constants = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in code.co_consts]
            self.note(code.co_code, code.co_argcount, code.co_exceptiontable)
            self.note(code.co_freevars, code.co_names, code.co_varnames)
            self.note([QUERIES[name] for name in code.co_names if name in QUERIES])
            self.note([c for c in constants if not isinstance(c, CodeType)])
            self.note(code.co_name, code.co_filename, code.co_firstlineno, code.co_linetable)
            for instruction in dis.get_instructions(code):
                if instruction.opname == "LOAD_GLOBAL":
                    self.note(instruction.argval in function.__globals__)
                    self._add(function.__globals__.get(instruction.argval))
        self._add((*closure_of(function).items(), function.__defaults__, *(function.__kwdefaults__ or {}).items()))

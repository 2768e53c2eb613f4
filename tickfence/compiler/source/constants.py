"""The globals, closure variables and defaults that a system reads, with the values that they had at `submit`.

Machine code has those values built in. This record lets a later change be reported, and lets debug mode and any
later compilation of the same submission see them too.
"""

import contextlib
import enum
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from tickfence.model.declare import Archetype
from tickfence.model.methods import function_of, methods_of
from tickfence.model.signature import is_kind
from tickfence.model.source.bytecode import codes_in, instructions_of
from tickfence.model.source.places import Place
from .fingerprint import PLAIN, helper_of, is_library, plain_bytes

_MISSING = object()
LARGE_BYTES = 32 * 1024  # an array above this size is slow to build into code, and to compare before each tick
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
LIST_EDITS = ("append", "extend", "insert", "pop", "remove", "clear")  # debug mode allows them, to keep a log


def _copy(value: Any) -> Any:
    """A deep copy of a constant, or the value itself if nothing in it can change."""
    if isinstance(value, np.ndarray | np.void):
        return value.copy("K")
    if type(value) is list:
        return [_copy(item) for item in value]
    return with_items(value, _copy) if isinstance(value, tuple) else value


def with_items(whole: tuple[Any, ...], convert: Callable[[Any], Any]) -> Any:
    """A tuple or a named tuple with each item converted; the same object if none differs."""
    items = [convert(item) for item in whole]
    if all(new is old for new, old in zip(items, whole, strict=True)):
        return whole
    return tuple.__new__(type(whole), items) if hasattr(whole, "_fields") else tuple(items)


def is_same(now: Any, then: Any) -> bool:
    if now is then or type(now) is not type(then):
        return now is then
    if isinstance(now, np.ndarray):
        return (now.dtype, now.shape) == (then.dtype, then.shape) and _has_same_bytes(now, then)
    if isinstance(now, tuple | list):
        return len(now) == len(then) and all(map(is_same, now, then))
    return isinstance(now, PLAIN) and plain_bytes(now) == plain_bytes(then)


def signed_if_it_fits(array: Any) -> bool:
    """Whether a system reads a uint64 array from outside as int64. One that needs the top bit holds hashes or masks."""
    return array.dtype.kind == "u" and array.dtype.itemsize == 8 and bool(array.max(initial=0) < 2**63)


def readable(value: Any) -> Any:
    """numpy data in a layout and a dtype that numba reads, and computes with as a system should."""
    if isinstance(value, np.float16):
        return np.float32(value)
    if not isinstance(value, np.ndarray):
        return value
    dtype = np.dtype(np.int64) if signed_if_it_fits(value) else value.dtype.newbyteorder("=")
    dtype = np.dtype(np.float32) if dtype == np.float16 else dtype
    return value if dtype == value.dtype and value.flags.forc else value.astype(dtype, order="C")


def mutable_parts(value: Any) -> Iterator[Any]:
    """The arrays and lists in a constant, at any depth."""
    if isinstance(value, np.ndarray | list):
        yield value
    for item in value if isinstance(value, tuple | list) else ():
        if isinstance(item, np.ndarray | list | tuple):
            yield from mutable_parts(item)


def _is_table(value: Any) -> bool:
    return type(value) is np.ndarray and value.nbytes > LARGE_BYTES and not value.dtype.hasobject


def _has_same_bytes(first: Any, second: Any) -> bool:
    if not _is_table(first):
        return first.tobytes() == second.tobytes()
    return np.array_equal(
        *(each.ravel().view(np.uint8).view(f"u{math.gcd(each.nbytes, 8)}") for each in (first, second))
    )


@dataclass(eq=False)
class Constant:
    """One variable: a key of a dict such as a module's, or an attribute of a function or of a closure's cell."""

    owner: Any
    key: str
    name: str  # as the user would say it
    place: Place  # where it is first read
    captured: Any = None

    def read(self) -> Any:
        if isinstance(self.owner, dict):
            return self.owner.get(self.key, _MISSING)
        try:
            return getattr(self.owner, self.key)
        except ValueError:  # an empty cell
            return _MISSING

    def write(self, value: Any) -> None:
        if not isinstance(self.owner, dict):
            delattr(self.owner, self.key) if value is _MISSING else setattr(self.owner, self.key, value)
        elif value is _MISSING:
            del self.owner[self.key]
        else:
            self.owner[self.key] = value

    def has_changed(self) -> bool:
        return not is_same(self.read(), self.captured)

    @contextlib.contextmanager
    def holding(self, value: Any) -> Iterator[None]:
        """Give it a value for a while. If the block assigns another, as one may while debugging, that stays."""
        old = self.read()
        self.write(value)
        try:
            yield
        finally:
            if self.read() is value:
                self.write(old)


class Constants:
    def __init__(self, system: Callable[..., Any], archetypes: tuple[type, ...]) -> None:
        self._found: dict[tuple[int, str], Constant] = {}
        self.functions: set[Any] = set()
        self._names: dict[str, Place] = {}
        self._passed: list[ModuleType] = []  # modules used as values, of which any name may be read
        self._uncalled: list[tuple[type, str, Any]] = []  # the methods of its archetypes, until its code names them
        self._archetypes: set[type] = set()
        self.methods: list[Any] = []  # the functions of those that it may call
        self._visit((system, *archetypes))
        while self._visit_methods() or self._visit_passed():
            pass
        self.all = [constant for constant in self._found.values() if constant.captured is not _MISSING]

    def _visit_methods(self) -> bool:
        named = [entry for entry in self._uncalled if entry[1] in self._names]
        self._uncalled = [entry for entry in self._uncalled if entry not in named]
        for archetype, name, member in named:
            self.methods.append(function := function_of(member))
            if function is member:
                self._capture(archetype, name, f"{archetype.__name__}.{name}", self._names[name])
            self._visit(function)
        return bool(named)

    def _visit_passed(self) -> bool:
        untried = [
            (module, name, place)
            for module, (name, place) in itertools.product(self._passed, self._names.items())
            if (id(vars(module)), name) not in self._found
        ]
        for module, name, place in untried:
            self._visit(self._capture(vars(module), name, name, place))
        return bool(untried)

    def _capture(self, owner: Any, key: str, name: str, place: Place, is_edited: bool = False) -> Any:
        """Record a variable if compiled code could read it, and return its value."""
        constant = self._found.setdefault((id(owner), key), new := Constant(owner, key, name, place))
        value = constant.read()
        is_fixed = isinstance(value, PLAIN | np.ndarray | tuple | list | enum.Enum | ModuleType | CodeType)
        if not (is_fixed or callable(value)) or (is_edited and isinstance(value, list)):
            constant.captured = _MISSING
        elif constant is new:
            constant.captured = _copy(value)
        return value

    def _visit(self, value: Any) -> None:
        if (function := helper_of(value)) and function not in self.functions:
            self.functions.add(function)
            name, place = function.__name__, Place.of(function)
            self._capture(function, "__code__", name, place)
            self._visit(self._capture(function, "__defaults__", f"a default of {name}", place))
            for key in function.__kwdefaults__ or ():
                self._visit(self._capture(function.__kwdefaults__, key, key, place))
            for code in codes_in(function.__code__):
                self._scan(function, code)
        elif isinstance(value, tuple | list):
            for item in value:
                self._visit(item)
        elif is_kind(value, Archetype) and value not in self._archetypes:
            self._archetypes.add(value)
            self._visit(value._ends)
            self._uncalled += [(value, name, member) for name, member in methods_of(value).items()]
        elif isinstance(value, ModuleType) and not is_library(value.__name__) and value not in self._passed:
            self._passed.append(value)

    def _scan(self, function: Any, code: CodeType) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        steps = [step for step in instructions_of(code) if step.opname != "EXTENDED_ARG"]
        module = None  # whose attribute the next step loads
        for step, following in itertools.pairwise(steps):
            name, place = step.argval, Place(code.co_filename, (step.positions and step.positions.lineno) or 0)
            attribute = following.argval if following.opname in _ATTRIBUTE_LOADS else None
            if step.opname == "LOAD_GLOBAL":
                owner, key = function.__globals__, name
            elif step.opname == "LOAD_DEREF" and name in cells:
                owner, key = cells[name], "cell_contents"
            elif module:
                owner, key = vars(module), name
            else:
                if step.opname in _ATTRIBUTE_LOADS:
                    self._names.setdefault(name, place)
                continue
            value = self._capture(owner, key, name, place, attribute in LIST_EDITS)
            module = value if attribute and isinstance(value, ModuleType) and not is_library(value.__name__) else None
            if not module:
                self._visit(value)

    def tables(self) -> dict[int, Any]:
        """Within `as_captured`: by the id of each large array, its captured copy."""
        pairs = (zip(mutable_parts(each.read()), mutable_parts(each.captured), strict=True) for each in self.all)
        large = [(now, then) for now, then in itertools.chain(*pairs) if _is_table(now)]
        # numba itself reads the attributes of a module that is passed around, and so converts none.
        return {id(now): then for now, then in large if not self._passed or readable(now) is now}

    def changed(self) -> list[Constant]:
        return [constant for constant in self.all if constant.has_changed()]

    @contextlib.contextmanager
    def as_captured(self) -> Iterator[None]:
        """Put the values back for a while. One that the block itself changes, in debug mode, is no constant."""
        with contextlib.ExitStack() as undo:
            for constant in self.changed():
                undo.enter_context(constant.holding(_copy(constant.captured)))
            try:
                yield
            finally:
                self.all = [constant for constant in self.all if not constant.has_changed()]

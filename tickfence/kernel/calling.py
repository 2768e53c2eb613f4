"""Call kernels from Python. Each is compiled, or read from the cache, when it is first called."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from . import machine
from .cache import cached
from .dependencies import modules_of, source_hash
from .kinds import F, Pointer, f32, is_struct
from .machine import ENTRY
from .translate import Routine, Unit

_CTYPES: dict[Any, Any] = {None: None, float: ctypes.c_double, f32: ctypes.c_float}
_MOST_INLINED_BLOCKS = 30  # LLVM would inline any kernel with one caller, and then optimise it twice
_LOCK = threading.RLock()
_word_at = ctypes.c_int64.from_address


def address(value: Any) -> Any:
    """The address of a struct or an array's data; an address stays as it is."""
    if isinstance(value, np.ndarray):
        return _word_at(id(value) + object.__basicsize__).value  # `data` in numpy's C struct; `.ctypes` is slow
    return value if isinstance(value, int) else ctypes.addressof(value)


class Kernel(Routine):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._fixed = [index for index, kind in enumerate(self.kinds) if kind is None]
        self._passed = [
            (index, isinstance(kind, Pointer) or is_struct(kind))
            for index, kind in enumerate(self.kinds)
            if kind is not None
        ]
        self._codes: dict[tuple[Any, ...], bytes] = {}
        self._loaded: dict[tuple[Any, ...], Any] = {}

    def code(self, *constants: Any) -> bytes:
        """Object code that exports this kernel as `ENTRY`."""

        def make() -> bytes:
            unit = Unit()
            unit.instance(self, constants, export=ENTRY)
            for function in unit.module.functions:
                if len(function.blocks) > _MOST_INLINED_BLOCKS:
                    function.attributes.add("noinline")
            return machine.emit(machine.parse(str(unit.module)))

        if constants not in self._codes:
            source = source_hash(*sorted({__name__, *modules_of((self, *constants))}))
            self._codes[constants] = cached(f"{source}{self!r}{constants!r}", make)
        return self._codes[constants]

    def loaded(self, *constants: Any) -> Any:
        """The kernel as a ctypes function of its other arguments."""
        if constants not in self._loaded:
            self._loaded.setdefault(constants, self.own_copy(*constants))
        return self._loaded[constants]

    def own_copy(self, *constants: Any) -> Any:
        """Likewise, but with static data that no other caller shares, as one in another thread must not."""
        with _LOCK:
            image = machine.Image(self.code(*constants))
        kinds = [self.returns, *(self.kinds[index] for index, _ in self._passed)]
        function: Any = ctypes.CFUNCTYPE(*(_CTYPES.get(kind, ctypes.c_int64) for kind in kinds))(image.address(ENTRY))
        function.image = image  # which must last as long
        return function

    def __call__(self, *args: Any) -> Any:
        function = self.loaded(*[args[index] for index in self._fixed])
        result = function(*[address(args[index]) if pointer else args[index] for index, pointer in self._passed])
        return bool(result & 1) if self.returns is bool else result


def kernel(function: F) -> F:
    """The decorator of every function in the engine that is not `inline`."""
    return cast(F, Kernel(function))


def code_address(function: Any) -> int:
    """The address of a loaded kernel."""
    return ctypes.c_int64.from_buffer(function).value


def code_of(function: Any, *constants: Any) -> bytes:
    return function.code(*constants)


def has_code(function: Any) -> bool:
    """Whether this process has compiled a kernel, or read it from the cache."""
    return bool(function._codes)


def preload(*functions: Any) -> None:
    """Compile kernels now, so that their first call is not timed with it."""
    for function in functions:
        function.loaded()


def direct(function: Any) -> Any:
    """A kernel without Python's conversions, for a call that every tick makes. Pass it addresses."""
    return function.loaded()

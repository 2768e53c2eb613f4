"""While a system runs, its float constants, `math` and vectors are exchanged for those of `numbers`."""

import contextlib
from collections.abc import Iterator
from types import CodeType
from typing import Any

from tickfence.compiler.fingerprint import helper_of
from .arguments import is_instance, type_of
from .compiler import Reach
from .numbers import substitute, widening_max, widening_min

_BUILTINS = {"min": widening_min, "max": widening_max, "isinstance": is_instance, "type": type_of}


def _substituted(value: Any) -> Any:
    if isinstance(value, CodeType):
        return value.replace(co_consts=tuple(map(_substituted, value.co_consts)))
    return helper_of(value) or substitute(value)  # a helper under `njit` runs as Python too


def _put_back(names: dict[str, Any], name: str, old: Any, new: Any) -> None:
    """Restore a global, unless the system assigned it meanwhile, as one may while debugging."""
    if names.get(name) is new:
        names[name] = old


@contextlib.contextmanager
def patched(reach: Reach) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for function in reach.functions:
            places = [(function, "__code__"), (function, "__defaults__")]
            for owner, name in (*places, *((cell, "cell_contents") for cell in function.__closure__ or ())):
                with contextlib.suppress(ValueError):  # an empty cell
                    if (new := _substituted(old := getattr(owner, name))) is not old:
                        undo.callback(setattr, owner, name, old)
                        setattr(owner, name, new)
        for names, name in reach.globals:
            if name in _BUILTINS and name not in names:
                undo.callback(names.pop, name, None)
                names[name] = _BUILTINS[name]
            elif (new := _substituted(old := names.get(name))) is not old:
                undo.callback(_put_back, names, name, old, new)
                names[name] = new
        yield

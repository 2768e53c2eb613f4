"""Which parameters a hook, a `setup` or a `grid` may read."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

from tickfence.model.declare import Params
from tickfence.model.signature import annotations, is_kind
from tickfence.model.source.bytecode import codes_in, instructions_of


def _attributes_of(function: Callable[..., Any], argument: str) -> set[str | None]:
    """What it looks up on an argument. None stands for any other use, such as passing it on."""
    found: set[str | None] = set()
    for code in codes_in(function.__code__):
        found.update([None] * bool({"locals", "vars", "eval"} & {*code.co_names}))
        for step, following in itertools.pairwise(instructions_of(code)):
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            if ("LOAD_FAST" in step.opname or "DEREF" in step.opname) and argument in names:
                is_lookup = names.index(argument) == len(names) - 1 and following.opname in ("LOAD_ATTR", "LOAD_METHOD")
                found.add(following.argval if is_lookup else None)
    return found


@functools.lru_cache(maxsize=64)
def parameters_read(function: Callable[..., Any]) -> frozenset[str]:
    """Their full names. One that does more with its `Params` than name their fields may read all."""
    found: set[str] = set()
    for argument, kind in annotations(function, "").items():
        if is_kind(kind, Params):
            fields = {field.name for field in kind._fields}
            is_plain = inspect.isfunction(function) and not hasattr(function, "__wrapped__")
            named = _attributes_of(function, argument) if is_plain else {None}
            found.update(f"{kind.__name__}.{name}" for name in (named if named <= fields else fields))
    return frozenset(found)

"""Keep numba from dropping what has an effect.

After it inlines a lambda or a comprehension, numba removes dead code. It takes a store into an array that is not read
again by that name to be dead, and also arithmetic that would have failed.
"""

from typing import Any

from numba.core import ir, ir_utils

_MAY_ACT = ("getitem", "static_getitem", "binop", "inplace_binop")


def _keep_store(store: Any, lives: set[str], lives_and_aliases: set[str], *_: Any) -> Any:
    lives_and_aliases.add(store.target.name)
    return store


def _has_no_effect(value: Any, lives: Any, calls: Any, numbas: Any = ir_utils.has_no_side_effect) -> bool:
    op = getattr(value, "op", "")
    may_act = op in _MAY_ACT or (op == "call" and calls.get(value.func.name) in ([int], [max]))
    return not may_act and numbas(value, lives, calls)


def replacements() -> list[tuple[Any, str, Any]]:
    """Each an owner in numba, a name, and what it is to hold while a system compiles."""
    extensions = ir_utils.remove_dead_extensions | {ir.SetItem: _keep_store}
    return [(ir_utils, "remove_dead_extensions", extensions), (ir_utils, "has_no_side_effect", _has_no_effect)]

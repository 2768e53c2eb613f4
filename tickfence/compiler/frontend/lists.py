"""Find the lists that stay in their function, and are put to plain uses. Each becomes a `LocalList`."""

import operator
from typing import Any

from numba.core import ir, typed_passes, types

from ..toolchain.numba_internals import Typed, as_pass, refresh_definitions
from ..types.base import Function
from ..types.build import current
from ..types.lists import METHODS, LocalList, ShortList, maker_of
from ..types.tuples import scalars_of
from .passes import Statements, assignments, definition
from .updates import index_of
from .uses import builtin_in, uses_of

_MOST_COLUMNS, _MOST_VARIABLES = 8, 16
_READERS = (len, bool, operator.not_, sum, any, all, min, max)
_OURS = ("where", "ctx.choice")  # functions that only read one


def _op(statement: Any) -> str:
    return getattr(statement.value, "op", "") if isinstance(statement, ir.Assign) else ""


def _is_plain(state: Any, use: Any, names: set[str]) -> bool:
    """Whether a statement does with a list only what a `LocalList` can, and keeps no hold on it."""
    function, is_store, op = state.func_ir, isinstance(use, ir.SetItem | ir.StaticSetItem), _op(use)
    if is_store or op in ("getitem", "static_getitem"):
        index = index_of(use if is_store else use.value)
        is_whole = index is not None and isinstance(state.typemap[index.name], types.Integer)
        return is_whole and not (is_store and use.value.name in names)
    if op == "getattr":
        calls = uses_of(function, use.value) if use.value.attr in METHODS else None
        return calls is not None and all(_is_call(each, calls[0]) for each in calls[1])
    if op == "binop":
        return use.value.fn is operator.contains and use.value.rhs.name not in names
    if op == "getiter" or builtin_in(function, use) in (enumerate, zip):
        return uses_of(function, use.value) is not None
    is_alone = op == "unary" or (op == "call" and len(use.value.args) == 1 and not use.value.kws)
    is_ours = op == "call" and type(callee := state.typemap[use.value.func.name]) is Function and callee.name in _OURS
    return is_ours or (is_alone and builtin_in(function, use) in _READERS)


def _is_call(statement: Any, callees: set[str]) -> bool:
    """Of a method, with its one argument."""
    return _op(statement) == "call" and statement.value.func.name in callees and len(statement.value.args) == 1


def _written(state: Any, making: Any) -> tuple[Any, Any] | None:
    """For `[a, b]` or `[a, b] * times`, the expression in brackets, and the variable of `times` or None."""
    if _op(making) == "binop" and making.value.fn is operator.mul:
        written, times = definition(state.func_ir, making.value.lhs), making.value.rhs
        is_new = making.value.lhs.is_temp and getattr(written, "op", "") == "build_list"
        return (written, times) if is_new and isinstance(state.typemap[times.name], types.Integer) else None
    return (making.value, None) if _op(making) == "build_list" else None


def _local_type(state: Any, making: Any, written: Any, times: Any) -> LocalList | None:
    """No variable may hold any other list. In SSA form, none then holds an earlier one when the next is made."""
    if type(kind := state.typemap[making.target.name]) is not types.List:
        return None
    found, scalars = uses_of(state.func_ir, making.value), scalars_of(kind.dtype)
    if not (found and scalars and len(scalars) <= _MOST_COLUMNS):
        return None
    if not all(_is_plain(state, use, found[0]) for use in found[1]):
        return None
    build = current.get()
    count = len(written.items) * (getattr(state.typemap[times.name], "literal_value", 0) if times else 1)
    grows = any(_op(use) == "getattr" and use.value.attr == "append" for use in found[1])
    if 0 < count * len(scalars) <= _MOST_VARIABLES and not grows:
        return ShortList(kind.dtype, count)
    build.list_columns += len(scalars)
    return LocalList(kind.dtype, build.list_columns - len(scalars))


@as_pass
def keep_lists_local(state: Any) -> None:
    """Their items' types are known only after inference, which therefore runs again."""
    written_in = ((each, parts) for each in assignments(state.func_ir) if (parts := _written(state, each)))
    made = {id(each): (kind, *parts) for each, parts in written_in if (kind := _local_type(state, each, *parts))}
    dropped = {id(written) for _, written, _ in made.values()}
    for block in state.func_ir.blocks.values() if made else ():
        body = Statements(block.scope, block.loc)
        for statement in block.body:
            body.loc = statement.loc
            if id(statement) in made:
                kind, written, times = made[id(statement)]
                times = times or body.assign(ir.Const(1, body.loc))
                body.call(Typed(maker_of(kind)), times, *written.items, target=statement.target)
            elif not (_op(statement) and id(statement.value) in dropped):
                body.append(statement)
        block.body = list(body)
    if made:
        refresh_definitions(state.func_ir)
        typed_passes.NopythonTypeInference().run_pass(state)

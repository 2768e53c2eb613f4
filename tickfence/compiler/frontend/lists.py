"""Find the lists that are only appended to, measured, indexed and looped over, and make each a `LocalList`."""

import operator
from typing import Any

from numba.core import ir, typed_passes, types

from ..toolchain.numba_internals import Typed, as_pass, refresh_definitions
from ..types.build import current
from ..types.lists import LocalList
from ..types.tuples import scalars_of
from .passes import Statements
from .updates import index_of
from .uses import builtin_in, uses_of

_MOST_COLUMNS = 8


def _is_plain(state: Any, use: Any, names: set[str]) -> bool:
    """Whether a statement does with a list only what a `LocalList` can, and keeps no hold on it."""
    function, is_store = state.func_ir, isinstance(use, ir.SetItem | ir.StaticSetItem)
    op = getattr(use.value, "op", "") if isinstance(use, ir.Assign) else ""
    if is_store or op in ("getitem", "static_getitem"):
        index = index_of(use if is_store else use.value)
        is_whole = index is not None and isinstance(state.typemap[index.name], types.Integer)
        return is_whole and not (is_store and use.value.name in names)
    if op == "getattr":
        calls = uses_of(function, use.value) if use.value.attr == "append" else None
        return calls is not None and all(_is_call(each, calls[0]) for each in calls[1])
    return op == "getiter" or builtin_in(function, use) in (len, bool, operator.not_)


def _is_call(statement: Any, callees: set[str]) -> bool:
    is_call = isinstance(statement, ir.Assign) and getattr(statement.value, "op", "") == "call"
    return is_call and statement.value.func.name in callees and not statement.value.vararg


def _local_type(state: Any, making: Any) -> LocalList | None:
    """No variable may hold any other list. In SSA form, none then holds an earlier one when the next is made."""
    is_list = isinstance(making, ir.Assign) and getattr(making.value, "op", "") == "build_list"
    if not is_list or type(kind := state.typemap[making.target.name]) is not types.List:
        return None
    found, scalars = uses_of(state.func_ir, making.value), scalars_of(kind.dtype)
    if not (
        found and scalars and len(scalars) <= _MOST_COLUMNS and all(_is_plain(state, u, found[0]) for u in found[1])
    ):
        return None
    build = current.get()
    build.list_columns += len(scalars)
    return LocalList(kind.dtype, build.list_columns - len(scalars))


@as_pass
def keep_lists_local(state: Any) -> None:
    """Their items' types are known only after inference, which therefore runs again."""
    blocks = state.func_ir.blocks.values()
    kinds = {id(each): kind for block in blocks for each in block.body if (kind := _local_type(state, each))}
    for block in blocks if kinds else ():
        body = Statements(block.scope, block.loc)
        for statement in block.body:
            body.loc = statement.loc
            if kind := kinds.get(id(statement)):
                body.call(Typed(kind.maker), *statement.value.items, target=statement.target)
            else:
                body.append(statement)
        block.body = list(body)
    if kinds:
        refresh_definitions(state.func_ir)
        typed_passes.NopythonTypeInference().run_pass(state)

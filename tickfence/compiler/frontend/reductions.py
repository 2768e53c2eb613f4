"""`sum`, `min`, `max`, `any` and `all` of a generator expression, which numba refuses, become plain loops."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba.core import inline_closurecall, ir, ir_utils

from ..numba_internals import Typed, as_pass, refresh_definitions
from .passes import Statements, constant, definition


# numba prunes `best is None` for the first pass, when it is nothing else.
def _least(best: Any, item: Any) -> Any:
    if best is None:
        return item
    return item if item < best else best


def _greatest(best: Any, item: Any) -> Any:
    if best is None:
        return item
    return item if item > best else best


def _found(best: Any) -> Any:
    if best is None:
        raise ValueError("min() or max() had nothing to choose from; give it a default=")
    return best


def _found_or(best: Any, default: Any) -> Any:
    if best is None:
        return default
    return best


@dataclass(frozen=True)
class _Reduction:
    start: Any
    step: Callable[[Any, Any], Any]
    keyword: str | None = None
    stops_at: bool | None = None


_REDUCTIONS: dict[Any, _Reduction] = {
    sum: _Reduction(0, lambda total, item: total + item, "start"),
    min: _Reduction(None, _least, "default"),
    max: _Reduction(None, _greatest, "default"),
    any: _Reduction(False, lambda _, item: bool(item), stops_at=True),
    all: _Reduction(True, lambda _, item: bool(item), stops_at=False),
}


def _match(function: Any, call: Any) -> tuple[_Reduction, Any, Any] | None:
    """For such a call: its reduction, the call that makes its generator, and its `start` or `default`."""
    if getattr(call, "op", "") != "call" or not call.args:
        return None
    builtin, making = constant(function, call.func), definition(function, call.args[0])
    if not inspect.isbuiltin(builtin) or builtin not in _REDUCTIONS or getattr(making, "op", "") != "call":
        return None
    maker = definition(function, making.func)
    extras = dict(call.kws) | dict(zip(["start"], call.args[1:], strict=False))
    reduction = _REDUCTIONS[builtin]
    is_generator = getattr(maker, "op", "") == "make_function" and maker.code.co_name == "<genexpr>"
    if not is_generator or extras.keys() - {reduction.keyword}:
        return None
    return reduction, making, extras.get(reduction.keyword)


def _remove(function: Any, expression: Any) -> None:
    for block in function.blocks.values():
        block.body = [kept for kept in block.body if getattr(kept, "value", None) is not expression]


def _expand(state: Any, block: Any, statement: Any, reduction: _Reduction, making: Any, extra: Any) -> None:
    """Inline the generator where it is consumed, with a step of the reduction for its `yield`."""
    function = state.func_ir
    _remove(function, making)
    _remove(function, definition(function, statement.value.func))
    before, after = Statements(block.scope, statement.loc), Statements(block.scope, statement.loc)
    running = before.assign(extra if extra and reduction.keyword == "start" else ir.Const(reduction.start, before.loc))
    before.assign(making)
    if reduction.keyword == "default":
        finish, arguments = (_found_or, (running, extra)) if extra else (_found, (running,))
        after.call(Typed(state.helper_type(finish)), *arguments, target=statement.target)
    else:
        after.assign(running, statement.target)
    at = next(index for index, other in enumerate(block.body) if other is statement)
    block.body[at : at + 1] = [*before, *after]
    new: list[tuple[int, Any]] = []
    generator, names = definition(function, making.func), function.func_id.func.__globals__
    inline_closurecall.inline_closure_call(function, names, block, at + len(before) - 1, generator, work_list=new)
    (end, _), *inlined = new
    _remove(function, generator)
    ir_utils.remove_dels(function.blocks)
    for _, inner in inlined:
        for at, yielding in enumerate(list(inner.body)):
            if isinstance(getattr(yielding, "value", None), ir.Yield):
                step = Statements(block.scope, yielding.loc)
                step.call(Typed(state.helper_type(reduction.step)), running, yielding.value.value, target=running)
                step.assign(ir.Const(None, step.loc), yielding.target)
                rest = inner.body[at + 1 :]
                if reduction.stops_at is not None:
                    onward = ir_utils.next_label()
                    function.blocks[onward] = ir.Block(block.scope, step.loc)
                    function.blocks[onward].body = rest
                    targets = (end, onward) if reduction.stops_at else (onward, end)
                    rest = [ir.Branch(step.call(bool, running), *targets, step.loc)]
                inner.body[at:] = [*step, *rest]


@as_pass
def expand_reductions(state: Any) -> None:
    function = state.func_ir
    while found := [
        (block, statement, match)
        for block in function.blocks.values()
        for statement in block.find_insts(ir.Assign)
        if (match := _match(function, statement.value))
    ]:
        block, statement, match = found[0]
        _expand(state, block, statement, *match)
        refresh_definitions(function)

"""Our passes over numba's untyped IR: resolve names, check for unassigned variables, and expand generators."""

import dis
import enum
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import analysis, inline_closurecall, ir, ir_utils, types

from tickfence.model.declare import Archetype, Params, Totals
from tickfence.model.field_types import FIELD_TYPES, type_for
from tickfence.model.places import Place
from tickfence.model.signature import is_kind
from tickfence.model.vectors import Vec2, Vec3
from ..constants import signed_if_it_fits, with_items
from ..fingerprint import USES_GENERATOR, helper_of, is_generator
from ..numba_internals import Typed, as_pass, refresh_definitions
from .base import Function, Operation
from .build import Arg, Emit, current
from .entities import IS_INSTANCE, TYPE_OF, ArchetypeType, Entity
from .fields import enum_constructor
from .vectors import CONSTRUCTORS

_LONGEST_TUPLE = 1000  # numba's limit


class Statements(list[Any]):
    """New IR for one line of the user's code."""

    def __init__(self, scope: Any, loc: Any) -> None:
        self.scope, self.loc = scope, loc

    def assign(self, value: Any, target: Any = None) -> Any:
        target = target or self.scope.redefine("$tickfence", self.loc)
        self.append(ir.Assign(value, target, self.loc))
        return target

    def call(self, function: Any, *args: Any, target: Any = None) -> Any:
        callee = self.assign(ir.Global("function", function, self.loc))
        return self.assign(ir.Expr.call(callee, list(args), (), self.loc), target)


def assignments(function: Any) -> Iterator[Any]:
    return (statement for block in function.blocks.values() for statement in block.find_insts(ir.Assign))


def definition(function: Any, variable: Any) -> Any:
    return ir_utils.guard(ir_utils.get_definition, function, variable)


def constant(function: Any, node: Any) -> Any:
    """The object behind a global, a closure variable or an attribute of a module or an enum, else None."""
    node = definition(function, node) if isinstance(node, ir.Var) else node
    if isinstance(node, ir.Global | ir.FreeVar):
        return node.value
    if isinstance(node, ir.Expr) and node.op == "getattr":
        owner = constant(function, node.value)
        if not isinstance(owner, ModuleType | enum.EnumType | enum.Enum):
            return None
        if not hasattr(owner, node.attr):
            cause = f"There is no {getattr(owner, '__name__', owner)}.{node.attr}. Check its spelling."
            raise current.get().error(cause, Place(node.loc.filename, node.loc.line))
        return getattr(owner, node.attr)
    return None


# Names


def as_seen(value: Any, place: Place, helper_type: Callable[..., Any]) -> Any:
    """Convert a global or a default to what numba should see, and refuse those that a system may not use."""
    build = current.get()
    if helper := helper_of(value):
        return Typed(helper_type(helper))
    if is_kind(value, Archetype):
        return Typed(ArchetypeType(value._schema))
    if isinstance(value, enum.Enum) and isinstance(value, int):
        return int(value)  # numba's own members lack much that an integer has
    if value is type:
        return Typed(TYPE_OF)
    if value is Vec2 or value is Vec3:
        return Typed(CONSTRUCTORS[value._dims])
    if is_kind(value, Params) or is_kind(value, Totals):
        name = value.__name__
        raise build.error(f"{name} is the class. Take its values as an argument: `p: {name}`.", place)
    if is_generator(value):
        raise build.error(USES_GENERATOR, place)
    if type(value) in (tuple, list):
        if len(value) > _LONGEST_TUPLE:
            raise build.error(f"A list or tuple may have {_LONGEST_TUPLE} items. Make this one a numpy array.", place)
        mixed = type(value) is list and {type(item) for item in value} == {int, float}
        return tuple(float(item) if mixed else as_seen(item, place, helper_type) for item in value)
    return _readable(value)


def _readable(value: Any) -> Any:
    """numpy data in a layout and a dtype that numba reads, and computes with as a system should."""
    if isinstance(value, tuple):
        return with_items(value, _readable)
    if isinstance(value, np.float16):
        return np.float32(value)
    if not isinstance(value, np.ndarray):
        return value
    dtype = np.dtype(np.int64) if signed_if_it_fits(value) else value.dtype.newbyteorder("=")
    dtype = np.dtype(np.float32) if dtype == np.float16 else dtype
    return value if dtype == value.dtype and value.flags.forc else value.astype(dtype, order="C")


def _decide_isinstance(state: Any, statement: Any) -> None:
    """Fold `isinstance(argument, Archetype)` to a constant, so the branch for another archetype is never typed."""
    function, call = state.func_ir, statement.value
    if getattr(call, "op", "") != "call" or constant(function, call.func) is not isinstance or len(call.args) != 2:
        return
    subject, wanted = definition(function, call.args[0]), constant(function, call.args[1])
    if is_kind(wanted, Archetype):
        definition(function, call.func).value = Typed(IS_INSTANCE)
        if isinstance(subject, ir.Arg) and isinstance(kind := state.args[subject.index], Entity):
            statement.value = ir.Const(kind.schema.name == wanted.__name__, statement.loc)


def _convert_to_enum(state: Any, statement: Any) -> None:
    """Make `State(number)` a function of ours. Anywhere else, the class stays what numba makes of it."""
    callee = constant(state.func_ir, statement.value.func) if getattr(statement.value, "op", "") == "call" else None
    if isinstance(callee, enum.EnumType) and (kind := type_for(callee, FIELD_TYPES)):
        loading = ir_utils.get_definition(state.func_ir, statement.value.func, lhs_only=True)
        for other in assignments(state.func_ir):
            if other.target.name == loading.name:
                other.value = ir.Global(kind.name, Typed(enum_constructor(kind)), other.loc)


def _drop_message(block: Any) -> None:
    """Drop the formatted text of a `raise`, which numba takes seconds to compile. The error quotes the line."""
    last = block.terminator
    if isinstance(last, ir.DynamicRaise):
        before = [statement for statement in block.body[:-1] if statement.loc.line < last.loc.line]
        fixed = tuple(argument for argument in last.exc_args if not isinstance(argument, ir.Var))
        block.body = [*before, ir.StaticRaise(last.exc_class, fixed, last.loc)]


@as_pass
def resolve_names(state: Any) -> None:
    for block in state.func_ir.blocks.values():
        _drop_message(block)
        for lookup in block.find_exprs("static_getitem"):
            lookup.index = int(lookup.index) if isinstance(lookup.index, enum.IntEnum) else lookup.index
    for statement in assignments(state.func_ir):
        _decide_isinstance(state, statement)
        _convert_to_enum(state, statement)
    for statement in assignments(state.func_ir):
        if not isinstance(statement.value, ir.Var):
            value = constant(state.func_ir, statement.value)
            seen = as_seen(value, Place(statement.loc.filename, statement.loc.line), state.helper_type)
            if seen is not value or (isinstance(statement.value, ir.Expr) and isinstance(value, int | float)):
                statement.value = ir.Global(statement.target.name, seen, statement.loc)


# Variables without a value


def _require_value(assigned: Any, name: Any) -> Operation:
    def emit(g: Emit, assigned: Arg, _: Arg) -> None:
        cause = f"UnboundLocalError: '{name.literal_value}' has no value yet. Give it one before the `if` or the loop."
        g.fail_if(g.builder.not_(g.cast(assigned, types.boolean)), cause)

    return types.none, emit


_REQUIRE_VALUE = Typed(Function("require_value", _require_value))


def _maybe_unassigned(function: Any) -> set[str]:
    """Variables that some path reads first. Closures and inlined comprehensions touch theirs without reading them."""
    code, blocks = function.func_id.code, function.blocks
    uses = analysis.compute_use_defs(blocks)
    live = {label: set(names) for label, names in uses.usemap.items()}
    pending = list(blocks)
    predecessors = analysis.compute_cfg_from_blocks(blocks).predecessors
    while pending:
        label = pending.pop()
        for before, _ in predecessors(label):
            if new := live[label] - uses.defmap[before] - live[before]:
                live[before] |= new
                pending.append(before)
    saved = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_FAST_AND_CLEAR"}
    theirs = set(code.co_varnames) - saved - set(code.co_cellvars)
    return {name for name in live[min(blocks)] if name.partition(".")[0] in theirs}


@as_pass
def guard_variables(state: Any) -> None:
    """Check each read of a variable that may be unassigned. numba would read garbage, such as another entity."""
    blocks = state.func_ir.blocks
    entry = blocks[min(blocks)]
    start = Statements(entry.scope, entry.loc)
    flags = {name: start.assign(ir.Const(False, entry.loc)) for name in sorted(_maybe_unassigned(state.func_ir))}
    for block in blocks.values():
        body = Statements(block.scope, block.loc)
        for statement in block.body:
            body.loc = statement.loc
            target = statement.target if isinstance(statement, ir.Assign) else None
            read = [variable.name for variable in statement.list_vars()]
            if target:
                read.remove(target.name)
            for name in sorted(flags.keys() & read):
                body.call(_REQUIRE_VALUE, flags[name], body.assign(ir.Const(name.partition(".")[0], body.loc)))
            body.append(statement)
            if target and target.name in flags:
                body.assign(ir.Const(True, body.loc), flags[target.name])
        block.body = list(body)
    entry.body[:0] = start


# `sum`, `min`, `max`, `any` and `all` of a generator expression, which numba refuses, become plain loops.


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
    is_genexpr = getattr(maker, "op", "") == "make_function" and maker.code.co_name == "<genexpr>"
    if not is_genexpr or extras.keys() - {reduction.keyword}:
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

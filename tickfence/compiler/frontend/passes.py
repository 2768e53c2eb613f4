"""Our passes over numba's untyped IR: resolve names, and check for unassigned variables."""

import enum
from collections.abc import Iterator
from types import BuiltinFunctionType, ModuleType
from typing import Any

from numba.core import analysis, ir, ir_utils, types

from tickfence.model.declare import Archetype, Params, Totals
from tickfence.model.events import Event
from tickfence.model.field_types import FIELD_TYPES, type_for
from tickfence.model.signature import is_kind
from tickfence.model.source.bytecode import instructions_of
from tickfence.model.source.places import Place
from tickfence.model.vectors import Vec2, Vec3
from tickfence.shm_layout.storage.interned import Code
from ..source.advice import advice_on, advice_on_generator, is_generator
from ..source.constants import readable, with_items
from ..source.fingerprint import helper_of
from ..source.raw_memory import why_unchecked, zeroed
from ..toolchain.numba_internals import Typed, as_pass
from ..types.base import Emitter, Function
from ..types.build import Arg, Emit, current
from ..types.entities import IS_INSTANCE, TYPE_OF, ArchetypeType, Entity
from ..types.records import EventType
from ..types.values import enum_constructor
from ..types.vectors import CONSTRUCTORS
from .standard import REPLACEMENTS
from .updates import sources_of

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


def as_seen(value: Any, place: Place) -> Any:
    """Convert a global or a default to what numba should see, and refuse those that a system may not use."""
    build = current.get()
    if helper := helper_of(value):
        return Typed(build.helper_type(helper))
    if is_kind(value, Archetype):
        build.archetypes |= {*value._with_ends()}
        return Typed(ArchetypeType(value._schema))
    if is_kind(value, Event):
        return Typed(EventType(value._schema))
    if isinstance(value, enum.Enum) and isinstance(value, int):
        return int(value)  # numba's own members lack much that an integer has
    if value is type:
        return Typed(TYPE_OF)
    if value is Vec2 or value is Vec3:
        return Typed(CONSTRUCTORS[value._dims])
    if is_kind(value, Params) or is_kind(value, Totals):
        name = value.__name__
        raise build.error(f"{name} is the class. Take its values as an argument: `p: {name}`.", place)
    if advice := advice_on(value) or why_unchecked(value):
        raise build.error(advice, place, in_debug_mode=is_generator(value))
    if (zeroing := zeroed(value)) is not value:
        return zeroing
    if (isinstance(value, BuiltinFunctionType) or value is reversed) and value in REPLACEMENTS:
        return Typed(REPLACEMENTS[value])
    if type(value) in (tuple, list):
        if len(value) > _LONGEST_TUPLE:
            raise build.error(f"A list or tuple may have {_LONGEST_TUPLE} items. Make this one a numpy array.", place)
        if build.has_codes and value and all(isinstance(item, str) for item in value):
            return tuple(map(Code, value))
        mixed = type(value) is list and {type(item) for item in value} == {int, float}
        return tuple(float(item) if mixed else as_seen(item, place) for item in value)
    return _readable(value)


def _readable(value: Any) -> Any:
    if isinstance(value, tuple):
        return with_items(value, _readable)
    table = current.get().tables.get(id(value))
    return table.array if table else readable(value)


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


def _load_instead(function: Any, variable: Any, value: Any) -> None:
    loading = ir_utils.get_definition(function, variable, lhs_only=True)
    for statement in assignments(function):
        if statement.target.name == loading.name:
            statement.value = ir.Global(variable.name, value, statement.loc)


def _use_enum(function: Any, expr: Any) -> None:
    """Make `State(number)` a function of ours, and a `State` that is looped over or measured a tuple of its members."""
    callee = constant(function, expr.func) if (op := getattr(expr, "op", "")) == "call" else None
    if isinstance(callee, enum.EnumType) and (kind := type_for(callee, FIELD_TYPES)):
        _load_instead(function, expr.func, Typed(enum_constructor(kind)))
    is_measured = any(callee is builtin for builtin in (len, enumerate, zip, reversed))
    for variable in [expr.value] if op == "getiter" else expr.args if is_measured else ():
        if isinstance(members := constant(function, variable), enum.EnumType):
            _load_instead(function, variable, tuple(members))


def _start_by_position(function: Any, call: Any) -> None:
    """numba's `enumerate` has no keywords."""
    if getattr(call, "op", "") == "call" and constant(function, call.func) is enumerate and "start" in dict(call.kws):
        call.args, call.kws = [*call.args, dict(call.kws)["start"]], ()


def _drop_message(block: Any) -> None:
    """Drop the formatted text of a `raise`, which numba takes seconds to compile. The error quotes the line."""
    last = block.terminator
    if isinstance(last, ir.DynamicRaise):
        before = [statement for statement in block.body[:-1] if statement.loc.line < last.loc.line]
        fixed = tuple(argument for argument in last.exc_args if not isinstance(argument, ir.Var))
        block.body = [*before, ir.StaticRaise(last.exc_class, fixed, last.loc)]


def _constant_texts(func_ir: Any, node: Any) -> tuple[str, ...] | None:
    """A tuple of texts that is spelt out, if the system is to see their codes."""
    if not (current.get().has_codes and getattr(node, "op", "") == "build_tuple"):
        return None
    made = [sources_of(func_ir, item) for item in node.items]
    texts = tuple(each[0].value for each in made if len(each) == 1 and isinstance(each[0], ir.Const))
    return texts if len(texts) == len(made) and all(isinstance(text, str) for text in texts) else None


@as_pass
def resolve_names(state: Any) -> None:
    for block in state.func_ir.blocks.values():
        _drop_message(block)
        for read in block.find_exprs("getattr"):
            if is_generator(owner := constant(state.func_ir, read.value)):
                raise current.get().error(
                    advice_on_generator(owner, read.attr), Place(read.loc.filename, read.loc.line), in_debug_mode=True
                )
        for lookup in block.find_exprs("static_getitem"):
            lookup.index = int(lookup.index) if isinstance(lookup.index, enum.IntEnum) else lookup.index
    for statement in assignments(state.func_ir):
        _decide_isinstance(state, statement)
        _use_enum(state.func_ir, statement.value)
        _start_by_position(state.func_ir, statement.value)
    for statement in assignments(state.func_ir):
        if not isinstance(statement.value, ir.Var):
            value = _constant_texts(state.func_ir, statement.value) or constant(state.func_ir, statement.value)
            seen = as_seen(value, Place(statement.loc.filename, statement.loc.line))
            if seen is not value or (isinstance(statement.value, ir.Expr) and isinstance(value, int | float)):
                statement.value = ir.Global(statement.target.name, seen, statement.loc)


# Variables without a value


def _require_value(assigned: Any, name: Any) -> Emitter:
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
    saved = {step.argval for step in instructions_of(code) if step.opname == "LOAD_FAST_AND_CLEAR"}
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

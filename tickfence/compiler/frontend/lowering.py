"""Lower typed functions to LLVM IR, recording the line of each failure and polling for a stop in loops."""

import math
import operator
from typing import Any, NamedTuple

from llvmlite import ir as llvm_ir
from numba.core import analysis, callconv, cgutils, ir, lowering, types

from tickfence.effects.compiled import CANCELLED
from tickfence.errors import ModelError
from tickfence.kernel.kinds import F64, I1, I32, I64
from tickfence.model.rasters import is_raster
from tickfence.model.rules import LOOKS_AFTER_MOVING
from tickfence.model.source.places import Place, describe, is_ours
from tickfence.workers.systems import accessors
from ..types.arrays import ElementsLoop
from ..types.base import Function, ModelType, as_number, is_number, is_whole, plain
from ..types.build import Arg, Emit, current
from ..types.entities import Entity
from ..types.queries.base import Query, Results, count_up_to_one, is_count
from ..types.queries.cells import AdjacentLoop
from ..types.queries.everyone import EveryoneLoop
from ..types.queries.links import LinkLoop, is_oriented
from ..types.records import Newborn
from ..types.text import TEXT, NeedsCodes, is_text
from ..types.tuples import constant_item, is_table, item_at, scalars_of
from ..types.vectors import VecType, components
from .bounds import checked_library
from .hints import hints_at
from .integers import SignedResult, wrapping_power
from .messages import explain
from .standard import overload_of
from .trails.looking import Trails, look_after_move
from .trails.tested import stale_wheres
from .unrolling import ShortLoops
from .updates import index_of, sources_of, updates_of_totals
from .uses import is_only_tested

POWERS = (operator.pow, operator.ipow, pow)
NEGATIVE_POWER = "an integer to a negative power is no integer. Make the base a float, as in 10.0 ** -n"
_BOUNDED = (Results, EveryoneLoop, AdjacentLoop, LinkLoop, ElementsLoop, types.UniTupleIter)
_IDENTITIES = (operator.is_, operator.is_not)
_EQUALITIES = (operator.eq, operator.ne, *_IDENTITIES)


def _is_text(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return len(kind) > 0 and all(map(_is_text, kind))
    return is_text(kind)


class Operand(NamedTuple):
    """A type, and where the value comes from: generic code may test an argument or a constant for its type."""

    kind: Any
    is_argument: bool
    is_constant: bool


def pitfall(function: Any, operands: list[Operand]) -> str | None:
    """Why an operation is refused, if numba would give another answer than Python's, or one that no author means."""
    kinds = [operand.kind for operand in operands]
    if function is operator.invert and isinstance(plain(kinds[0]), types.Boolean):
        return "`~` negates numpy's bools, but makes -1 or -2 of Python's. Use `not`."
    if len(kinds) != 2:
        return None
    if function in POWERS and all(map(is_whole, kinds)):
        base, exponent = (getattr(kind, "literal_value", 0) for kind in kinds)
        return f"In compiled code, {NEGATIVE_POWER}." if exponent < 0 and abs(base) != 1 else None
    if function in _IDENTITIES and all(isinstance(plain(kind), types.Integer | types.Float) for kind in kinds):
        return "`is` does not compare numbers, and a field holds an IntEnum as a number. Use `==` or `!=`."
    if (
        function in _IDENTITIES
        and all(isinstance(plain(kind), Entity) for kind in kinds)
        and any(map(is_oriented, kinds))
    ):
        return "An undirected link is found turned either way, so `is` cannot compare two. Use `==` or `!=`."
    has_query = any(isinstance(operand.kind, Query) and not operand.is_argument for operand in operands)
    if function in _EQUALITIES and types.none in kinds and has_query:
        return "A query is never None, even if it finds nothing. Write `if query:`, or loop over it."
    has_number = any(is_number(plain(operand.kind)) and not operand.is_constant for operand in operands)
    if function in (*_EQUALITIES, operator.contains) and has_number and any(map(_is_text, kinds)):
        return "A number never equals text. Name states with an IntEnum, and compare with its members."
    return None


_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod, operator.itruediv, operator.ifloordiv, operator.imod)
_SHIFTS = (operator.lshift, operator.rshift, operator.ilshift, operator.irshift)
_ROUNDINGS = (int, round, math.floor, math.ceil, math.trunc)


class StaleWhere(Exception):
    """The system must be compiled again, with the `where` of these lines not fused."""

    def __init__(self, places: set[Place]) -> None:
        self.places = places


class Library:
    """Collects IR where numba would optimise and load it; we do that once, after linking."""

    def __init__(self) -> None:
        self.modules: list[str] = []
        self.linked: list[Any] = []

    def create_ir_module(self, name: str) -> Any:
        module = llvm_ir.Module(name)
        module.is_ours = True
        return module

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(cgutils.normalize_ir_text(str(module)))

    def add_linking_library(self, library: Any) -> None:
        if library not in self.linked:
            self.linked.append(library)


class _Lower(lowering.Lower):
    context: Any

    def pre_lower(self) -> None:
        super().pre_lower()
        loops = analysis.compute_cfg_from_blocks(self.blocks).loops()
        self.short = ShortLoops(self.func_ir, loops, self.typeof)
        self.endless = [self.blocks[at] for at in loops.keys() - self.short.unrolled if not self._is_bounded(at)]
        if self.short.unrolled:
            current.get().unrolling.add(self.fndesc.llvm_func_name)
        self.counting = updates_of_totals(self.func_ir, self.typeof)
        self.trails = Trails({}, {label: block.terminator.get_targets() for label, block in self.blocks.items()})

    def _is_bounded(self, label: int) -> bool:
        header = self.blocks[label]
        if isinstance(header.terminator, ir.Jump):
            header = self.blocks[header.terminator.target]  # a long loop begins with a block of its own
        iterators = [self.typeof(step.value.name) for step in header.find_exprs("iternext")]
        return any(isinstance(getattr(kind, "source_type", kind), _BOUNDED) for kind in iterators)

    def _is_counting(self, node: Any) -> bool:
        return any(node is known for known in self.counting)

    @property
    def g(self) -> Emit:
        return Emit(self.context, self.builder)

    def arg(self, variable: Any) -> Arg:
        return Arg(self.typeof(variable.name), self.loadvar(variable.name))

    def _label_of(self, block: Any) -> int:
        return next(label for label, known in self.blocks.items() if known is block)

    def pre_block(self, block: Any) -> None:
        super().pre_block(block)
        current.get().trail = self.trails.steps[self._label_of(block)] = []
        if any(block is header for header in self.endless):
            _move_to(block.terminator.loc)
            self.g.fail_if(self.g.call(accessors.should_stop, (), bool), CANCELLED)

    def post_block(self, block: Any) -> None:
        super().post_block(block)
        self.short.hint(self._label_of(block), self.builder.block.terminator)

    def lower_inst(self, inst: Any) -> None:
        _move_to(inst.loc)
        build = current.get()
        build.hints += hints_at(self.func_ir, self.typeof, inst, build.access.place)
        with build.tracing():
            self._lower_statement(inst)

    def _lower_statement(self, inst: Any) -> None:
        first, known = self.builder.block, len(self.function.blocks)
        earlier = len(first.instructions)
        if isinstance(inst, ir.SetAttr) and isinstance(plain(self.typeof(inst.target.name)), ModelType):
            target, value = self.g.present(self.arg(inst.target)), self.arg(inst.value)
            if self._is_counting(inst):
                target.type.write_subtotal(self.g, inst.attr, value)
            else:
                target.type.assign(self.g, target, inst.attr, value)
        elif self._is_counting(inst):
            array, index = self.arg(inst.target), self.arg(index_of(inst))
            array.type.source.add(self.g, array, index, self.arg(inst.value))
        else:
            super().lower_inst(inst)
        added = self.function.blocks[known:]
        for step in (*first.instructions[earlier:], *(step for block in added for step in block.instructions)):
            if isinstance(step, llvm_ir.CallInstr):
                current.get().calls.setdefault(step.callee.name, current.get().access.place)
        if not isinstance(inst, ir.Return):
            self._blame_exits(inst, (first, *added))

    def _blame_exits(self, inst: Any, blocks: tuple[Any, ...]) -> None:
        """Record the source line before each exit that a statement raises through."""
        raised = isinstance(inst, ir.StaticRaise) and inst.exc_class
        for block in blocks:
            if isinstance(block.terminator, llvm_ir.Ret) and not getattr(block, "blamed", False):
                builder = llvm_ir.IRBuilder(block)
                builder.position_before(block.terminator)
                Emit(self.context, builder).blame(_describe_raise(inst) if raised else "")

    def _operand(self, variable: Any) -> Operand:
        sources = sources_of(self.func_ir, variable)
        is_argument = any(isinstance(source, ir.Arg) for source in sources)
        is_constant = all(isinstance(source, ir.Global | ir.FreeVar) for source in sources)
        return Operand(self.typeof(variable.name), is_argument, is_constant)

    def _guard(self, function: Any, *operands: Any) -> None:
        if reason := pitfall(function, [self._operand(operand) for operand in operands]):
            raise self.g.build.error(reason)
        if function in POWERS and len(operands) == 2 and self._all_whole(*operands):
            g, b = self.g, self.builder
            base, exponent = (as_number(g, g.present(self.arg(operand)), types.int64) for operand in operands)
            is_no_sign = b.and_(b.icmp_signed("!=", base, I64(1)), b.icmp_signed("!=", base, I64(-1)))
            g.fail_if(b.and_(b.icmp_signed("<", exponent, I64(0)), is_no_sign), NEGATIVE_POWER)

    def _overloaded(self, resty: Any, callee: Any, variables: Any, keywords: Any = ()) -> Any:
        """The result of a builtin or an operator, if for these types it is a function of ours."""
        if not (ours := overload_of(callee, [self.typeof(variable.name) for variable in variables])):
            return None
        named = {name: self.arg(variable) for name, variable in keywords}
        return self.g.cast(ours.invoke(self.g, Arg(ours, None), [*map(self.arg, variables)], named), resty)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op == "unary":
            self._guard(expr.fn, expr.value)
            if (result := self._overloaded(resty, expr.fn, [expr.value])) is not None:
                return result
        if expr.op == "getattr" and self._is_counting(expr):
            kind = self.typeof(expr.value.name)
            return self.g.cast(Arg(kind.attribute(expr.attr)[0], kind.read_subtotal(self.g, expr.attr)), resty)
        if self._is_counting(expr):
            return self.context.get_constant_null(resty)
        if expr.op == "getitem":
            constant, index = self._constant(expr.value), self.arg(expr.index)
            if is_table(kind := self.typeof(expr.value.name), index.type, constant is not None):
                return self.g.cast(Arg(kind.dtype, item_at(self.g, self.arg(expr.value), index, constant)), resty)
        if expr.op == "iternext" and self.typeof(expr.value.name) == types.range_iter64_type:
            return self._next_in_range(resty, self.arg(expr.value))
        if expr.op == "iternext" and isinstance(kind := self.typeof(expr.value.name), types.UniTupleIter):
            begun = sources_of(self.func_ir, expr.value)
            is_known = len(begun) == 1 and getattr(begun[0], "op", "") == "getiter" and scalars_of(kind.yield_type)
            if is_known and isinstance(constant := self._constant(begun[0].value), tuple):
                return self._next_in_table(resty, self.arg(expr.value), constant)
        if expr.op == "exhaust_iter" and isinstance(kind := self.typeof(expr.value.name), VecType):
            if expr.count != kind.dims:
                raise self.g.build.error(f"A {kind} has {kind.dims} parts, not {expr.count}. Give each a name.")
            return self.context.make_tuple(self.builder, resty, components(self.g, self.arg(expr.value)))
        return super().lower_expr(resty, expr)

    def _next_in_range(self, resty: Any, state: Arg) -> Any:
        """Advance a `range`. Unlike numba's, it also steps past the end, so lanes whose ends differ share one index."""
        b, loop = self.builder, self.context.make_helper(self.builder, state.type, state.value)
        index, left = b.load(loop.iter), b.load(loop.count)
        b.store(b.add(index, loop.step), loop.iter)
        b.store(b.sub(left, I64(1)), loop.count)
        return Emit(self.context, b).make(resty, index, b.icmp_signed(">", left, I64(0)))

    def _next_in_table(self, resty: Any, state: Arg, items: tuple[Any, ...]) -> Any:
        b, cursor = self.builder, self.context.make_helper(self.builder, state.type, state.value).index
        b.store(b.add(index := b.load(cursor), I64(1)), cursor)
        has_more = b.icmp_signed("<", index, I64(len(items)))
        item = constant_item(self.g, resty.first_type, items, b.select(has_more, index, I64(0)))
        return self.g.make(resty, item, has_more)

    def _constant(self, variable: Any) -> Any:
        source, *others = sources_of(self.func_ir, variable) or [None]
        return source.value if isinstance(source, ir.Const | ir.Global | ir.FreeVar) and not others else None

    def _with_python_errors(self, lower: Any, *args: Any) -> Any:
        usual = self.context
        self.context = usual.subtarget(error_model=callconv.create_error_model("python", usual))
        try:
            return lower(*args)
        finally:
            self.context = usual

    def _all_whole(self, *variables: Any) -> bool:
        return all(is_whole(plain(self.typeof(variable.name))) for variable in variables)

    def _power(self, base: Any, exponent: int) -> Any:
        """numba's square-and-multiply, unrolled: it would leave a loop inside every `x**2`."""
        times = self.builder.mul if isinstance(base.type, llvm_ir.IntType) else self.builder.fmul
        result = None
        while exponent:
            if exponent & 1:
                result = base if result is None else times(result, base)
            base, exponent = times(base, base), exponent >> 1
        return result

    def _whole_power(self, resty: Any, *operands: Any) -> Any:
        g, word = self.g, types.uint64
        values = [as_number(g, g.present(self.arg(operand)), types.int64) for operand in operands]
        result = self.context.compile_internal(self.builder, wrapping_power, word(word, word), values)
        return g.cast(Arg(types.int64, result), resty)

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Lower an operator. Floats divide as IEEE says, and integers as Python does."""
        self._guard(op, expr.lhs, expr.rhs)
        if resty == types.float64 and types.float32 in (self.typeof(expr.lhs.name), self.typeof(expr.rhs.name)):
            self.g.build.widenings.append(self.g.build.access.place)
        if (result := self._overloaded(resty, op, [expr.lhs, expr.rhs])) is not None:
            return result
        exponent = getattr(self.typeof(expr.rhs.name), "literal_value", None)
        if op in (operator.pow, operator.ipow) and type(exponent) is int and 1 <= exponent <= 64:
            kind = self.fndesc.calltypes[expr].return_type
            if isinstance(kind, types.Float | types.Integer):
                return self.g.cast(Arg(kind, self._power(self.g.cast(self.arg(expr.lhs), kind), exponent)), resty)
        if op in POWERS and self._all_whole(expr.lhs, expr.rhs) and is_whole(resty):
            return self._whole_power(resty, expr.lhs, expr.rhs)
        if op in _DIVISIONS and self._all_whole(expr.lhs, expr.rhs):
            return self._with_python_errors(super().lower_binop, resty, expr, op)
        if op in _SHIFTS and self._all_whole(expr.rhs):
            count = as_number(self.g, self.g.present(self.arg(expr.rhs)), types.int64)
            self.g.fail_if(self.builder.icmp_unsigned(">", count, I64(63)), "a shift must be by 0 to 63 bits")
        block, earlier = self.builder.block, len(self.builder.block.instructions)
        result = super().lower_binop(resty, expr, op)
        for step in block.instructions[earlier:]:
            if step.opname in ("add", "sub", "mul"):
                step.flags = []  # numba promises LLVM that it never overflows, and a user's may
        return result

    def _require_roundable(self, variable: Any) -> None:
        """Fail the tick if a float is NaN or beyond int64, for which LLVM's conversion is undefined."""
        g, b, value = self.g, self.builder, self.g.present(self.arg(variable))
        if isinstance(value.type, types.Float):
            number = g.cast(value, types.float64)
            outside = b.or_(b.fcmp_unordered(">=", number, F64(2.0**63)), b.fcmp_ordered("<", number, F64(-(2.0**63))))
            g.fail_if(outside, "a float that is NaN, infinite or beyond 64 bits cannot become an integer")

    def _counted_for_truth(self, call: Any) -> Arg | None:
        """The query of a `.count()` or a `len` of which the code only asks whether it is 0."""
        callee, args = self.typeof(call.func.name), [*map(self.arg, call.args)]
        args = self.g.parts(self.arg(call.func)) if is_count(callee) else args
        is_length = is_count(callee) or getattr(callee, "typing_key", None) is len
        return args[0] if is_length and isinstance(args[0].type, Query) and is_only_tested(self.func_ir, call) else None

    def lower_call(self, resty: Any, expr: Any) -> Any:
        callee = self.typeof(expr.func.name)
        builtin, first = getattr(callee, "typing_key", None), next(iter(expr.args), None)
        if first and is_whole(resty) and (builtin in _ROUNDINGS or isinstance(callee, types.NumberClass)):
            self._require_roundable(first)
        if builtin is bool and first and isinstance(plain(kind := self.typeof(first.name)), Entity):
            is_optional = isinstance(kind, types.Optional)
            return self.context.make_helper(self.builder, kind, self.arg(first).value).valid if is_optional else I1(1)
        if builtin is pow:
            self._guard(pow, *expr.args)
            if len(expr.args) == 2 and self._all_whole(*expr.args) and is_whole(resty):
                return self._whole_power(resty, *expr.args)
        if builtin is divmod and self._all_whole(*expr.args):
            return self._with_python_errors(super().lower_call, resty, expr)
        if isinstance(signature := self.fndesc.calltypes[expr], SignedResult):
            del self.fndesc.calltypes[expr]
            self.fndesc.calltypes[expr] = signature.unsigned
        if query := self._counted_for_truth(expr):
            return count_up_to_one(self.g, query)
        if (result := self._overloaded(resty, callee, expr.args, expr.kws)) is not None:
            return result
        if not isinstance(callee, Function):
            return super().lower_call(resty, expr)
        args = [self.arg(variable) for variable in expr.args]
        args += self.g.parts(self.arg(expr.vararg)) if expr.vararg else []
        keywords = {name: self.arg(variable) for name, variable in expr.kws}
        return self.g.cast(callee.invoke(self.g, self.arg(expr.func), args, keywords), resty)

    def lower_print(self, inst: Any) -> None:
        """Lower `print` to one write to standard output, with no Python involved."""
        pieces = [_printed(self.g, self.g.present(self.arg(variable))) for variable in inst.args]
        text = _c_string(self.g, " ".join(template for template, _ in pieces) + "\n")
        signature = llvm_ir.FunctionType(I32, [I32, text.type], var_arg=True)
        printer = cgutils.get_or_insert_function(self.module, signature, "dprintf")
        self.builder.call(printer, [I32(1), text, *(value for _, values in pieces for value in values)])


def _move_to(loc: Any) -> None:
    """Set the line that errors point at. Inside a helper of ours, it stays at the user's call."""
    if not is_ours(loc.filename):
        current.get().access.place = Place(loc.filename, loc.line)


def _describe_raise(inst: Any) -> str:
    text = ", ".join(map(str, inst.exc_args or ()))
    return describe(Exception(text)).replace("Exception", inst.exc_class.__name__, 1)


def _c_string(g: Emit, text: str) -> Any:
    return g.context.insert_const_string(g.builder.module, text)


def _printed(g: Emit, arg: Arg) -> tuple[str, list[Any]]:
    kind = arg.type
    if isinstance(kind, types.StringLiteral):
        return kind.literal_value.replace("%", "%%"), []
    if isinstance(kind, types.Boolean):
        return "%s", [g.builder.select(arg.value, _c_string(g, "True"), _c_string(g, "False"))]
    if is_whole(kind):
        return "%lld", [as_number(g, arg, types.int64)]
    if isinstance(kind, types.Float):
        return "%.7g" if kind == types.float32 else "%.15g", [g.cast(arg, types.float64)]
    if isinstance(kind, VecType):
        return f"{kind}({', '.join(['%.7g'] * kind.dims)})", [g.cast(part, types.float64) for part in g.parts(arg)]
    if isinstance(kind, Entity) and is_raster(kind.schema):
        index, read = kind.attribute("index")
        return f"{kind.schema.name} [{', '.join(['%lld'] * len(index))}]", [
            p.value for p in g.parts(Arg(index, read(g, arg)))
        ]
    if isinstance(kind, Entity) and not (isinstance(kind, Newborn) or kind.is_event):
        return f"{kind.schema.name} %lld", kind.read(g, arg, "id")
    if kind == TEXT:
        raise g.build.error("Compiled code has only the codes of a field's texts. To print one, use debug=True.")
    raise g.build.error(
        f"Compiled code prints numbers, vectors and constant text, not a {kind}. Pass each as an argument."
    )


@checked_library()
def lower_all(root: Any, body_name: str) -> Library:
    """Lower a system and the helpers that it calls, and wrap it as a function that returns 0 or its exception."""
    build, library, trails = current.get(), Library(), {}
    build.called.append((root, Place.of(root.func_id.func)))
    for state, caller in build.called:
        build.access.place = caller
        try:
            with state.targetctx.push_code_library(library):
                lower = _Lower(state.targetctx, library, state.fndesc, state.func_ir, metadata=state.metadata)
                lower.lower()
                trails[id(state)] = lower.trails
        except ModelError:
            raise
        except Exception as error:
            if isinstance(error, NeedsCodes) or isinstance(error.__context__, NeedsCodes):
                raise NeedsCodes from None
            raise explain(error, build.access.place) from None
    if place := look_after_move(trails, id(root)):
        raise build.error(LOOKS_AFTER_MOVING.format(name=build.me.name), place, in_debug_mode=True)
    if stale := stale_wheres(trails, build):
        raise StaleWhere(stale)
    context, module = root.targetctx, library.create_ir_module(body_name)
    builder = llvm_ir.IRBuilder(llvm_ir.Function(module, llvm_ir.FunctionType(I64, []), body_name).append_basic_block())
    arguments = [context.get_value_type(kind)(None) for kind in root.args]
    signature = root.return_type(*root.args)
    status, _ = context.call_internal_no_propagate(builder, root.fndesc, signature, arguments)
    exception = builder.select(status.is_user_exc, builder.ptrtoint(status.excinfoptr, I64), I64(-1))
    builder.ret(builder.select(status.is_error, exception, I64(0)))
    library.add_ir_module(module)
    return library

"""Type a system and its helpers with numba. A helper is any plain function that the system can reach."""

import inspect
import random
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import compiler, funcdesc, ir, ir_utils, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import FunctionPass, LoweringPass, PassManager, register_pass
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import cpu_target
from numba.core.typing.templates import signature

from ...model.declare import Archetype, Params, Totals
from ...model.places import Place
from ...model.signature import is_kind
from ...model.vectors import Vec2, Vec3
from ..fingerprint import helper_of
from .base import Function, Plan
from .build import Arg, Emit, current, refusal
from .entities import ArchetypeType
from .messages import explain
from .vectors import CONSTRUCTORS

_GENERATORS = random.Random | np.random.RandomState | np.random.Generator


def flags() -> Any:
    """The one set of options that users' code is compiled with."""
    options = compiler.Flags()
    options.nrt = options.boundscheck = True
    options.no_cpython_wrapper = options.no_cfunc_wrapper = True
    options.error_model = "numpy"
    return options


class _Typed:
    """A constant that numba knows by our type."""

    def __init__(self, kind: Any) -> None:
        self._numba_type_ = kind


def _as_seen(value: Any, place: Place) -> Any:
    """What stands in compiled code for a global, a closure variable or a module's attribute."""
    if function := helper_of(value):
        return _Typed(Helper(function))
    if is_kind(value, Archetype):
        return _Typed(ArchetypeType(value._schema))
    if value is Vec2 or value is Vec3:
        return _Typed(CONSTRUCTORS[value.dims])
    if is_kind(value, Params) or is_kind(value, Totals):
        raise current.get().error(
            f"{value.__name__} is the class. Take its values as an argument: `p: {value.__name__}`.", place
        )
    if (
        isinstance(value, _GENERATORS)
        or isinstance(getattr(value, "__self__", None), _GENERATORS)
        or value is np.random
    ):
        remedy = "Use ctx.random(), ctx.normal() or ctx.randint(lo, hi)."
        raise current.get().error(f"This generator would differ from worker to worker. {remedy}", place)
    if isinstance(value, np.ndarray) and not value.flags.forc:
        return value.copy()
    return tuple(_as_seen(item, place) for item in value) if type(value) is tuple else value


@register_pass(mutates_CFG=False, analysis_only=False)
class _ResolveNames(FunctionPass):
    _name = "tickfence_resolve_names"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            _drop_message(block)
            for statement in block.find_insts(ir.Assign):
                value = _constant(state.func_ir, statement.value)
                seen = _as_seen(value, Place(statement.loc.filename, statement.loc.line))
                if seen is not value:
                    statement.value = ir.Global(statement.target.name, seen, statement.loc)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


def _constant(function: Any, node: Any) -> Any:
    if isinstance(node, ir.Global | ir.FreeVar):
        return node.value
    if isinstance(node, ir.Expr) and node.op == "getattr":
        owner = _constant(function, ir_utils.guard(ir_utils.get_definition, function, node.value))
        return getattr(owner, node.attr, None) if isinstance(owner, ModuleType) else None
    return None


def _drop_message(block: Any) -> None:
    """Formatting text takes numba many seconds to compile, and the error quotes the line that raised instead."""
    last = block.terminator
    if isinstance(last, ir.DynamicRaise):
        before = [statement for statement in block.body[:-1] if statement.loc.line < last.loc.line]
        fixed = tuple(argument for argument in last.exc_args if not isinstance(argument, ir.Var))
        block.body = [*before, ir.StaticRaise(last.exc_class, fixed, last.loc)]


@register_pass(mutates_CFG=False, analysis_only=True)
class _Finish(LoweringPass):
    _name = "tickfence_finish"

    def __init__(self) -> None:
        LoweringPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        state.fndesc = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            state.func_ir, state.typemap, state.return_type, state.calltypes, state.targetctx.mangler, False, False, []
        )
        state.cr = state
        return False


class _UpToLowering(compiler.CompilerBase):
    """Inference tries a helper with types that it may later widen, so only the ones finally called are lowered."""

    def define_pipelines(self) -> list[Any]:
        manager, default = PassManager("nopython"), compiler.DefaultPassBuilder
        manager.passes += default.define_untyped_pipeline(self.state).passes
        manager.add_pass_after(_ResolveNames, untyped_passes.MakeFunctionToJitFunction)
        manager.passes += default.define_typed_pipeline(self.state).passes
        for step in (typed_passes.NoPythonSupportedFeatureValidation, typed_passes.IRLegalization, _Finish):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


def typed(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """numba's state for a function of these argument types, ready to lower."""
    build, key = current.get(), (function, arguments)
    if any(function is other and state is None for (other, _), state in build.functions.items()):
        raise refusal(f"'{function.__name__}' calls itself, and helpers cannot be recursive. Use a loop.")
    if key not in build.functions:
        if inspect.isgeneratorfunction(function):
            raise build.error("A system or a helper cannot `yield`. Return a query, or a value.", Place.of(function))
        build.functions[key] = None
        context = cpu_target.target_context.subtarget(allow_dynamic_globals=False)
        try:
            state = _UpToLowering(cpu_target.typing_context, context, None, arguments, None, flags(), {}).compile_extra(
                function
            )
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise explain(error, Place.of(function)) from None
        finally:
            del build.functions[key]
        if isinstance(state.return_type, types.IteratorType):
            raise build.error("A helper cannot return an iterator. Return the query itself.", Place.of(function))
        build.functions[key] = state
    return build.functions[key]


class Helper(Function):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function.__name__, function)

    def ordered(self, args: list[Any], keywords: dict[str, Any]) -> list[Any]:
        """Arguments by position, with an `Omitted` type for each default."""
        super().ordered(args, keywords)
        parameters = inspect.signature(self.plan).parameters
        if any(
            parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) for parameter in parameters.values()
        ):
            raise refusal(f"The helper '{self}' takes *args or **kwargs. Name its arguments.")
        given = inspect.signature(self.plan).bind(*args, **keywords).arguments
        return [given[name] if name in given else types.Omitted(p.default) for name, p in parameters.items()]

    def _typed(self, kinds: list[Any]) -> Any:
        return typed(self.plan, tuple(k if isinstance(k, types.StringLiteral) else types.unliteral(k) for k in kinds))

    def resolve(self, args: list[Any], keywords: dict[str, Any]) -> Plan:
        return self._typed(self.ordered(args, keywords)).return_type, self.plan

    def invoke(self, g: Emit, callee: Arg, args: list[Arg], keywords: dict[str, Arg]) -> Arg:
        given = [arg if isinstance(arg, Arg) else Arg(arg, None) for arg in self.ordered(args, keywords)]
        state = self._typed([arg.type for arg in given])
        if not any(state is queued for queued in g.build.called):
            g.build.called.append(state)
        values = [arg.value and g.cast(arg, to) for arg, to in zip(given, state.args, strict=True)]
        known = len(g.builder.function.blocks)
        result = g.context.call_internal(g.builder, state.fndesc, signature(state.return_type, *state.args), values)
        for block in g.builder.function.blocks[known:]:
            block.blamed = block.is_terminated
        return Arg(state.return_type, g.context.get_dummy_value() if state.return_type == types.none else result)

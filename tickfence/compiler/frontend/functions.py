"""Type a system and its helpers with numba. A helper is any plain function that the system can reach."""

import inspect
from collections.abc import Callable
from typing import Any

from numba.core import compiler, funcdesc, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import LoweringPass, PassManager
from numba.core.registry import cpu_target
from numba.core.typing.templates import signature

from tickfence.errors import ModelError
from tickfence.model.source.late_annotations import closure_of
from tickfence.model.source.places import Place
from ..toolchain.numba_internals import as_pass, translate_bytecode
from ..types.base import Emitter, Function
from ..types.build import Arg, Emit, current, refusal
from ..types.text import TEXT
from .bounds import checked_library
from .constant_arrays import constant_array, refuse_writes_to_constants
from .expanding.reductions import expand_reductions, settle_empty_sums
from .integers import WideningContext
from .lists import keep_lists_local
from .messages import explain, place_of_refused
from .passes import as_seen, guard_variables, resolve_names
from .standard import overload_of


def flags() -> Any:
    """The one set of options that users' code is compiled with."""
    options = compiler.Flags()
    options.nrt = options.boundscheck = True
    options.no_cpython_wrapper = options.no_cfunc_wrapper = True
    options.error_model = "numpy"
    return options


def _finish(state: Any) -> None:
    """Name the function, and make the state itself the pipeline's result."""
    state.fndesc = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        state.func_ir, state.typemap, state.return_type, state.calltypes, state.targetctx.mangler, False, False, []
    )
    state.cr = state


_FINISH = as_pass(_finish, LoweringPass)


class _UpToLowering(compiler.CompilerBase):
    """numba's pipeline without lowering, since inference types a helper for arguments that it may later widen."""

    def define_pipelines(self) -> list[Any]:
        manager, default = PassManager("nopython"), compiler.DefaultPassBuilder
        manager.passes += default.define_untyped_pipeline(self.state).passes
        manager.passes[0] = translate_bytecode, "in place of numba's own"
        manager.add_pass_after(expand_reductions, untyped_passes.IRProcessing)
        manager.add_pass_after(guard_variables, untyped_passes.IRProcessing)
        manager.add_pass_after(resolve_names, untyped_passes.MakeFunctionToJitFunction)
        manager.add_pass_after(settle_empty_sums, untyped_passes.LiteralUnroll)
        manager.passes += default.define_typed_pipeline(self.state).passes
        manager.add_pass_after(refuse_writes_to_constants, typed_passes.NopythonTypeInference)
        manager.add_pass_after(keep_lists_local, typed_passes.NopythonTypeInference)
        for step in (typed_passes.NoPythonSupportedFeatureValidation, typed_passes.IRLegalization, _FINISH):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _TypingContext(WideningContext):
    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        ours = overload_of(function, list(args))
        return super().resolve_function_type(ours or function, args, keywords)

    def unify_pairs(self, first: Any, second: Any) -> Any:
        return self._as_code(self._context.unify_pairs(first, second))

    def unify_types(self, *kinds: Any) -> Any:
        return self._as_code(self._context.unify_types(*kinds))

    @staticmethod
    def _as_code(kind: Any) -> Any:
        return TEXT if kind == types.unicode_type and current.get().has_codes else kind


@checked_library()
def typed(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """numba's state for a function of these argument types, ready to lower."""
    build, key = current.get(), (function, arguments)
    if any(function is other and state is None for (other, _), state in build.functions.items()):
        raise refusal(f"'{function.__name__}' calls itself, and helpers cannot be recursive. Use a loop.")
    if key not in build.functions:
        if inspect.isgeneratorfunction(function):
            raise build.error("A system or a helper cannot `yield`. Return a query, or a value.", Place.of(function))
        for name in sorted(set(function.__code__.co_freevars) - closure_of(function).keys()):
            raise build.error(f"The name '{name}' has no value yet. Define it before `submit`.", Place.of(function))
        build.functions[key] = None
        context = cpu_target.target_context.subtarget(allow_dynamic_globals=False, make_constant_array=constant_array)
        try:
            typing = _TypingContext(cpu_target.typing_context)
            pipeline = _UpToLowering(typing, context, None, arguments, None, flags(), {})
            state = pipeline.compile_extra(function)
        except ModelError:
            raise
        except Exception as error:  # numba refuses some code with errors that are not its own
            raise explain(error, place_of_refused(error, function)) from None
        finally:
            del build.functions[key]
        if isinstance(state.return_type, types.IteratorType):
            raise build.error("A helper cannot return an iterator. Return the query itself.", Place.of(function))
        build.functions[key] = state
    return build.functions[key]


class Helper(Function):
    def __init__(self, function: Callable[..., Any], receiver: Any = None) -> None:
        super().__init__(function.__name__, function, receiver)

    def ordered(self, args: list[Any], keywords: dict[str, Any]) -> list[Any]:
        """Arguments by position, with an `Omitted` type for each default."""
        super().ordered(args, keywords)
        declared = inspect.signature(self.plan)
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in declared.parameters.values()):
            raise refusal(f"The helper '{self}' takes *args or **kwargs. Name its arguments.")
        given = declared.bind(*args, **keywords).arguments
        return [given[name] if name in given else self._default(p.default) for name, p in declared.parameters.items()]

    def _default(self, value: Any) -> Any:
        return types.Omitted(as_seen(value, Place.of(self.plan)))

    def _typed(self, kinds: list[Any]) -> Any:
        return typed(self.plan, tuple(k if isinstance(k, types.StringLiteral) else types.unliteral(k) for k in kinds))

    def resolve(self, args: list[Any], keywords: dict[str, Any]) -> Emitter:
        return self._typed(self.ordered([*self.members, *args], keywords)).return_type, self.plan

    def invoke(self, g: Emit, callee: Arg, args: list[Arg], keywords: dict[str, Arg]) -> Arg:
        args = [*g.parts(callee), *args]
        given = [arg if isinstance(arg, Arg) else Arg(arg, None) for arg in self.ordered(args, keywords)]
        state = self._typed([arg.type for arg in given])
        if not any(state is queued for queued, _ in g.build.called):
            g.build.called.append((state, g.build.access.place))
        g.build.trail.append(id(state))
        values = [arg.value and g.cast(arg, to) for arg, to in zip(given, state.args, strict=True)]
        known = len(g.builder.function.blocks)
        result = g.context.call_internal(g.builder, state.fndesc, signature(state.return_type, *state.args), values)
        for block in g.builder.function.blocks[known:]:
            block.blamed = block.is_terminated
        return Arg(state.return_type, g.context.get_dummy_value() if state.return_type == types.none else result)

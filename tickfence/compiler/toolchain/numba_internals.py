"""Every private name of numba that the compiler uses, and the spelling of the symbols that numba emits.

`tests/compiler/test_reliances.py` fails if one moves. The wording of numba's errors is in `frontend/messages.py`.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from numba.core import bytecode, compiler, imputils, interpreter, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typing import templates

from tickfence.model.source.bytecode import instructions_of, without_shortcuts
from tickfence.workers.systems import scratch
from ..source.fingerprint import is_library
from . import llvm_text

SYMBOL_PREFIXES = ("_ZN", "NRT_")  # of the functions that numba compiles, and of its runtime


# What takes the place of each function of its runtime that takes or frees memory.
ALLOCATION: dict[str, Any] = {
    "NRT_Allocate": scratch.allocate,
    "NRT_Free": scratch.free,
    "NRT_MemInfo_alloc": scratch.new_fixed,
    "NRT_MemInfo_alloc_safe": scratch.new_fixed,
    "NRT_MemInfo_alloc_aligned": scratch.new_aligned,
    "NRT_MemInfo_alloc_safe_aligned": scratch.new_aligned,
    "NRT_MemInfo_alloc_dtor": scratch.new_with_destructor,
    "NRT_MemInfo_alloc_dtor_safe": scratch.new_with_destructor,
    "NRT_MemInfo_new_varsize": scratch.new_resizable,
    "NRT_MemInfo_new_varsize_dtor": scratch.new_resizable_with_destructor,
    "NRT_MemInfo_varsize_alloc": scratch.replace_data,
    "NRT_MemInfo_varsize_realloc": scratch.resize,
    "NRT_MemInfo_varsize_free": scratch.free_data,
    "NRT_MemInfo_call_dtor": scratch.destroy,
}


class Typed:
    """A constant that numba knows by our type."""

    def __init__(self, kind: Any) -> None:
        self._numba_type_ = kind


def definitions(function: Any, name: str) -> list[Any]:
    """The values that a function's IR assigns to a variable."""
    return function._definitions[name]


def parts_of(expression: Any) -> dict[str, Any]:
    """The operands of an expression of the IR, by name."""
    return expression._kws


def is_temporary(variable: Any) -> bool:
    """Whether a variable stands for a place on Python's stack. numba renames `$1` to `f__v1` when it inlines `f`."""
    return variable.is_temp or "__v" in variable.name.partition("__locals__")[2]


def refresh_definitions(function: Any) -> None:
    function._definitions = ir_utils.build_definitions(function.blocks)


def as_pass(change: Callable[[Any], None], base: Any = FunctionPass) -> Any:
    """A numba pass from a function of the compiler's state. Only a `FunctionPass` may change the IR."""
    rewrites = base is FunctionPass

    class Pass(base):
        _name = f"tickfence_{change.__name__}"

        def __init__(self) -> None:
            base.__init__(self)

        def run_pass(self, state: Any) -> bool:
            change(state)
            if rewrites:
                refresh_definitions(state.func_ir)
            return rewrites

    return register_pass(mutates_CFG=rewrites, analysis_only=not rewrites)(Pass)


class _Interpreter(interpreter.Interpreter):
    """numba's interpreter, less one fault: it folds `$1 = f(); x = $1` even if `$1` is read again, as by `:=`."""

    @functools.cached_property
    def _copied(self) -> set[str]:
        steps = itertools.pairwise(instructions_of(self.func_id.code))
        return {store.argval for copy, store in steps if copy.opname == "COPY" and store.opname.startswith("STORE")}

    def _var_used_in_binop(self, name: str, value: Any) -> bool:
        """Whether to leave a variable alone. numba asks this before each such fold."""
        return name.partition(".")[0] in self._copied or super()._var_used_in_binop(name, value)


def _interpret(identity: Any) -> Any:
    identity.code = without_shortcuts(identity.code)
    return _Interpreter(identity).interpret(bytecode.ByteCode(identity))


@as_pass
def translate_bytecode(state: Any) -> None:
    """Make a function's IR with our interpreter. This replaces the first pass of numba's pipeline."""
    state.func_ir = _interpret(state.func_id)


def untyped_ir(function: Callable[..., Any]) -> Any:
    """A function's IR, before any pass."""
    return _interpret(bytecode.FunctionIdentity.from_function(function))


# The function that turns the flags of every compilation into its target context, as an owner and a name.
CONTEXT_FROM_FLAGS = compiler, "_make_subtarget"


def _is_foreign(code: Any) -> bool:
    """Whether a function or a typing template comes from neither numba nor us."""
    module = getattr(getattr(code, "_overload_func", code), "__module__", None)
    return module is not None and not _is_library(module)


_is_library = functools.cache(is_library)


def _foreign_overloads() -> list[Any]:
    return [template for template in templates.builtin_registry.functions if _is_foreign(template)]


def extended_names() -> set[str | None]:
    """The functions and attributes that the program has taught numba. None stands for an operator, or any name."""
    lowered = imputils.builtin_registry
    targets = [template.key for template in _foreign_overloads()]
    targets += [target for code, target, _ in (*lowered.functions, *lowered.getattrs) if _is_foreign(code)]
    targets += [getattr(t, "_attr", None) for t in templates.builtin_registry.attributes if _is_foreign(t)]
    targets = [None if getattr(target, "__module__", "") == "_operator" else target for target in targets]
    return {
        target.rpartition(".")[2] if isinstance(target, str) else getattr(target, "__name__", None)
        for target in targets
    }


def renew_overloads() -> None:
    """Make numba compile the program's overloads afresh, and pass over those whose module has been loaded again.

    It would keep the first that was registered, with the constants that it had then.
    """
    registry = templates.builtin_registry
    latest: dict[Any, Any] = {}
    for template in (*registry.functions, *registry.attributes):
        if hasattr(template, "_overload_func") and _is_foreign(template):
            source = template._overload_func
            name = template.key, getattr(template, "_attr", None), source.__module__, source.__qualname__
            latest.setdefault(name, []).append(template)
    for versions in latest.values():
        newest = versions[-1]._overload_func
        for template in versions:
            old = template._overload_func
            is_rerun = (
                old.__globals__ is not newest.__globals__ or old.__code__.co_filename != newest.__code__.co_filename
            )
            if is_rerun and old.__globals__ is not globals():
                template._overload_func = staticmethod(_declines(old))
            template._impl_cache.clear()


def _declines(overload: Any) -> Any:
    """An overload that matches no call."""
    return functools.wraps(overload)(lambda *args, **keywords: None)


def library_text(library: Any) -> str:
    """The LLVM IR of a function that numba compiled for itself, such as `np.zeros`."""
    return str(library._get_module_for_linking())


def holds_address(module: Any) -> bool:
    """Whether numba wrote an address of this process into a module, which no worker could use."""
    return any(variable.name.startswith("numba.dynamic.globals") for variable in module.global_variables)


def allocators(module: Any) -> set[str]:
    """The functions of numba's runtime and library that allocate, directly or through one another."""
    calls = {function.name: llvm_text.callees(function) for function in module.functions}
    found = {name for name in calls if name.startswith("NRT_MemInfo_") and "call_dtor" not in name}
    while more := {name for name in calls if name.startswith("_ZN5numba") and calls[name] & found} - found:
        found |= more
    return found

"""Have the lists, arrays and texts of a system come from its scratch memory."""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from tickfence.kernel import machine
from tickfence.kernel.kinds import ADDRESS, I32, I64
from tickfence.kernel.translate import Unit
from .toolchain.numba_internals import ALLOCATION

_TYPES = {"ptr": ADDRESS, "i64": I64, "i32": I32, "void": ir.VoidType()}


def _define(unit: Unit, name: str, returns: Any, *arguments: Any) -> None:
    """Kernels take addresses as integers."""
    whole = [I64 if kind is ADDRESS else kind for kind in (returns, *arguments)]
    inner = unit.define(f"tf.{name}", ir.FunctionType(whole[0], whole[1:]), ALLOCATION[name], ())
    outer = ir.Function(unit.module, ir.FunctionType(returns, arguments), name)
    b = ir.IRBuilder(outer.append_basic_block())
    result = b.call(inner, [b.ptrtoint(arg, I64) if arg.type is ADDRESS else arg for arg in outer.args])
    b.ret(b.inttoptr(result, ADDRESS)) if returns is ADDRESS else b.ret_void()


def use_scratch(module: Any, unit: Unit) -> bool:
    """Define in `unit` what a body calls to allocate, and say whether it does. References are counted unlocked."""
    wanted = [function for function in module.functions if function.name in ALLOCATION]
    for function in wanted:
        _define(unit, function.name, *(_TYPES[str(kind)] for kind in function.global_value_type.elements))
    if wanted:
        manager = llvm.create_new_module_pass_manager()
        manager.add_lower_atomic_pass()
        manager.run(module, machine.pass_builder())
    return bool(wanted)

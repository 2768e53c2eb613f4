"""Unroll the loops that the frontend marked, apart for each form of a body."""

from typing import Any

import llvmlite.binding as llvm

from tickfence.kernel import machine
from tickfence.workers.systems import accessors
from .toolchain import llvm_text
from .types.build import Build


def unrolled(module: Any, build: Build, form: Any = None) -> Any:
    """A copy of the module for the scalar form, or for the one in which the accessor `form` is true."""
    forms = accessors.in_lanes, accessors.in_inner_body
    asking = {name: marker.kernel is form for marker, name in build.markers.items() if marker.kernel in forms}
    if not (build.unrolling or asking):
        return module.clone()

    def answer(callee: str, result: str, _: str) -> str | None:
        return f"  {result} = or i1 false, {str(asking[callee]).lower()}" if callee in asking else None

    module = machine.parse(llvm_text.with_calls_replaced(str(module), answer))
    manager, simplify = llvm.create_new_function_pass_manager(), ("sroa", "simplify_cfg", "instruction_combine")
    for name in (*simplify, "sccp", *simplify, "loop_simplify", "lcssa", "loop_unroll", *simplify):
        getattr(manager, f"add_{name}_pass")()
    for name in sorted(build.unrolling):
        manager.run(module.get_function(name), machine.pass_builder())
    return machine.parse(llvm_text.without_loop_hints(str(module)))

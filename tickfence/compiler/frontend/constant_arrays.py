"""Arrays from outside: bind the large ones, and refuse a write through a view whose type has lost the read-only mark.

A small one is in read-only memory, so LLVM would drop the write, or the process would crash on it.
"""

from typing import Any

import numpy as np
from numba.core import cgutils, ir, types
from numba.core.registry import cpu_target

from tickfence.effects.tables import ConstantTable
from tickfence.kernel.kinds import I64
from tickfence.model.source.places import Place
from ..toolchain.numba_internals import as_pass
from ..types.build import Emit, current
from .messages import WRITES_CONSTANT
from .passes import constant
from .updates import STORES, sources_of

_PARTS = ("getitem", "static_getitem", "getattr", "getiter", "iternext", "pair_first", "exhaust_iter")


def constant_array(builder: Any, kind: Any, array: Any) -> Any:
    """In place of numba's `make_constant_array`."""
    g = Emit(cpu_target.target_context.subtarget(allow_dynamic_globals=False), builder)
    tables = enumerate(g.build.tables.items())
    index = next((at for at, (key, table) in tables if id(array) in (key, id(table.array))), None)
    if index is None:
        return g.context.make_constant_array(builder, kind, array)
    room = cgutils.alloca_once(builder, g.context.get_value_type(kind), zfill=True)
    made = g.context.make_array(kind)(g.context, builder, ref=room)
    data = builder.inttoptr(g.word(ConstantTable(index)), made.data.type)
    sizes = {"shape": [*map(I64, array.shape)], "strides": [*map(I64, array.strides)], "itemsize": I64(array.itemsize)}
    g.context.populate_array(made, data=data, meminfo=None, **sizes)
    return builder.load(room)


def _viewed(state: Any, kind: Any, source: Any) -> list[Any]:
    """The variables whose memory an expression's result, of the type `kind`, shares."""
    if getattr(source, "op", "") == "phi":
        return [value for value in source.incoming_values if isinstance(value, ir.Var)]
    if getattr(source, "op", "") in _PARTS:
        is_copy = type(kind) is types.Array and kind.mutable and type(state.typemap[source.value.name]) is types.Array
        return [] if is_copy else [source.value]
    callee = constant(state.func_ir, source.func) if getattr(source, "op", "") == "call" else None
    if callee is np.ascontiguousarray or callee is np.asfortranarray:
        return [arg for arg in source.args if getattr(state.typemap[arg.name], "layout", "") == kind.layout]
    return list(source.args) if callee is np.nditer else []


def _is_constant(state: Any, variable: Any, seen: frozenset[str] = frozenset()) -> bool:
    kind = state.typemap[variable.name]
    if isinstance(kind, types.Array) and not kind.mutable:
        return True
    viewed = (other for source in sources_of(state.func_ir, variable) for other in _viewed(state, kind, source))
    return any(_is_constant(state, other, seen | {other.name}) for other in viewed if other.name not in seen)


@as_pass
def refuse_writes_to_constants(state: Any) -> None:
    for store in (store for block in state.func_ir.blocks.values() for store in block.find_insts(STORES)):
        is_numpy = isinstance(state.typemap[store.target.name], types.Array | types.Record)
        if is_numpy and _is_constant(state, store.target):
            raise current.get().error(WRITES_CONSTANT, Place(store.loc.filename, store.loc.line))

"""The loop over `ctx.all` outside turns. All lanes take the same entity, so its fields are broadcast."""

from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin

from tickfence.kernel.kinds import I64
from tickfence.operations.interface.query_calls import count_living, list_living, listed_row
from ..base import ModelType
from ..build import Arg, Emit
from ..entities import Other
from .base import Query


class Everyone(Query):
    @property
    def iterator_type(self) -> Any:
        return EveryoneLoop(self)


class EveryoneLoop(ModelType, types.IteratorType):
    """The state of the loop: the address of the rows, their count and the next iteration."""

    members = (types.int64, types.int64, types.EphemeralPointer(types.int64))

    def __init__(self, query: Everyone) -> None:
        self.schema = query.schema
        super().__init__(f"loop over {query}", query)

    @property
    def yield_type(self) -> Any:
        return Other(self.schema)


@lower_builtin("getiter", Everyone)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    g = Emit(context, builder)
    call = sig.args[0].new_site(g, counting=False)
    rows, count = (g.call(kernel, (call,), int) for kernel in (list_living, count_living))
    return g.make(sig.return_type, rows, count, cgutils.alloca_once_value(builder, I64(0)))


@lower_builtin("iternext", EveryoneLoop)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    g = Emit(context, builder)
    rows, count, cursor = (part.value for part in g.parts(Arg(sig.args[0], values[0])))
    index = builder.load(cursor)
    result.set_valid(builder.icmp_signed("<", index, count))
    result.yield_(g.make(sig.args[0].yield_type, g.call(listed_row, (), int, rows, index)))
    builder.store(builder.add(index, I64(1)), cursor)

"""A query's inputs in compiled code: what the checks learn from numba's types, and the code that yields each value."""

import operator
from typing import Any

from numba.core import cgutils, types

from tickfence.kernel import f32
from tickfence.kernel.kinds import F32, F64, I64
from tickfence.model.rules import Given, require_archetype
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE
from tickfence.workers.queries import inputs
from .. import accessors
from .base import as_number, is_number, is_whole, plain
from .build import Arg, Emit
from .entities import ArchetypeType, declare
from .vectors import components, dims_of

NUMBA_TYPES = {int: types.int64, float: types.float64, f32: types.float32, bool: types.boolean}


def given(kind: Any) -> Given:
    rows = [kind.dtype] if isinstance(kind, types.List) else kind if isinstance(kind, types.BaseTuple) else None
    is_matrix = isinstance(kind, types.Array) and kind.ndim == 2 and isinstance(kind.dtype, types.Number)
    lengths = () if is_matrix else None if rows is None else tuple(map(dims_of, rows))
    return Given(f"a {kind}", is_number(kind), is_whole(kind), dims_of(kind), lengths)


def schema_of(kind: Any, method: str) -> Schema:
    require_archetype(method, given(kind), isinstance(kind, ArchetypeType))
    return declare(kind.schema)


def evaluate(g: Emit, item: Any, arg: Any, schema: Schema) -> list[Any]:
    """An input's scalars, where the method of `ctx` is called. `arg` is None unless the system gave one."""
    me = g.build.me
    match item:
        case inputs.OwnPosition():
            bindings = [g.build.bind("fence", me.name, column) for column in me.columns_of("pos")]
            return [*(g.call(accessors.get_own, (binding, f32), f32) for binding in bindings), F32(0)][:3]
        case inputs.Point():
            return [*components(g, arg), F32(0)][:3]
        case inputs.Number():
            kind = NUMBA_TYPES[item.kind]
            return [as_number(g, arg, kind) if arg else g.context.get_constant(kind, item.default)]
        case inputs.Planes():
            return [g.cast(arg, plain(arg.type))]  # kept whole until `store_planes`
        case inputs.Fixed():
            return [I64(item.value) for _ in item.scalars]
        case inputs.DRAW:
            return [g.draw()]
        case inputs.SKIP_ME if schema.name != me.name:
            return [I64(NONE)]
        case inputs.SKIP_ME | inputs.OWN_ROW:
            return [g.row()]
    raise NotImplementedError(f"The compiler knows no input {item}.")


def store_planes(g: Emit, call: accessors.QueryCall, planes: Arg) -> Any:
    """Copy a tuple, a list or an array of planes into the site, and return their count."""
    context, b, width = g.context, g.builder, len(call.shape.axes) + 1

    def store(index: Any, numbers: list[Arg]) -> None:
        *normal, offset = (as_number(g, number, types.float64) for number in numbers)
        g.call(accessors.store_plane, (call,), None, index, *[*normal, F64(0)][:3], offset)

    if isinstance(planes.type, types.BaseTuple):
        count = I64(len(planes.type))
        for index, plane in enumerate(g.parts(planes)):
            store(I64(index), g.parts(plane))
    elif isinstance(planes.type, types.List):
        count = context.get_function(len, types.int64(planes.type))(b, [planes.value])
        with cgutils.for_range(b, count) as loop:
            fetch = context.get_function(operator.getitem, planes.type.dtype(planes.type, types.int64))
            store(loop.index, g.parts(Arg(planes.type.dtype, fetch(b, [planes.value, loop.index]))))
    else:
        array = context.make_array(planes.type)(context, b, planes.value)
        count, columns = cgutils.unpack_tuple(b, array.shape)
        message = f"a plane is {width} numbers here: its normal, then its offset"
        g.fail_if(b.icmp_signed("!=", columns, I64(width)), message)
        with cgutils.for_range(b, count) as loop:
            at = [cgutils.get_item_pointer(context, b, planes.type, array, [loop.index, I64(i)]) for i in range(width)]
            store(loop.index, [Arg(planes.type.dtype, b.load(place)) for place in at])
    return count

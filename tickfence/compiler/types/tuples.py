"""An item of a tuple, at an index that is known only when the system runs.

numba would branch on the index, which is mispredicted, and which lanes take one way at a time.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from tickfence.kernel.kinds import I32, I64
from .base import ModelType, is_number
from .build import Arg, Emit
from .text import TEXT
from .vectors import VecType

_MOST_CHOICES = 32
_FEW = 12  # in lanes, so many are chosen among more quickly than each lane could load its own


def scalars_of(kind: Any) -> list[Any] | None:
    """The types of the numbers that make up a value, or None if it holds anything else."""
    if is_number(kind):
        return [kind]
    members = kind.members if isinstance(kind, ModelType) else kind if isinstance(kind, types.BaseTuple) else ()
    parts = [*map(scalars_of, members)]
    return [scalar for part in parts for scalar in part or ()] if parts and all(parts) else None


def flattened(g: Emit, value: Arg) -> list[Any]:
    return [value.value] if is_number(value.type) else [each for part in g.parts(value) for each in flattened(g, part)]


def rebuilt(g: Emit, kind: Any, scalars: Iterator[Any]) -> Any:
    """The inverse of `flattened`."""
    if is_number(kind):
        return next(scalars)
    return g.make(kind, *[rebuilt(g, member, scalars) for member in getattr(kind, "members", kind)])


def index_below(g: Emit, index: Arg, count: Any, what: str) -> Any:
    """A checked index from 0. As in Python, a negative one counts from the end."""
    b, given = g.builder, g.cast(index, types.int64)
    number = b.select(b.icmp_signed("<", given, I64(0)), b.add(given, count), given)
    g.fail_if(b.icmp_unsigned(">=", number, count), f"IndexError: {what} index out of range")
    return number


def is_table(kind: Any, index: Any, is_constant: bool) -> bool:
    is_fit = isinstance(kind, types.UniTuple) and (is_constant or len(kind) <= _MOST_CHOICES)
    return is_fit and bool(scalars_of(kind.dtype)) and isinstance(index, types.Integer)


def _numbers(value: Any, kind: Any) -> list[Any]:
    if is_number(kind) or kind == TEXT:
        return [value]
    members = kind.members if isinstance(kind, VecType) else kind
    return [number for part, member in zip(value, members, strict=True) for number in _numbers(part, member)]


def constant_item(g: Emit, kind: Any, items: tuple[Any, ...], number: Any) -> Any:
    """An item of the type `kind`, from a table for each of its numbers."""
    columns = zip(scalars_of(kind) or (), zip(*(_numbers(item, kind) for item in items), strict=True), strict=True)
    return rebuilt(g, kind, iter([_looked_up(g, scalar, column, number) for scalar, column in columns]))


def item_at(g: Emit, items: Arg, index: Arg, constant: tuple[Any, ...] | None) -> Any:
    """`constant` is the tuple itself, if it is known when compiling."""
    kind = items.type.dtype
    number = index_below(g, index, I64(len(items.type)), "tuple")
    if constant and (len(constant) > _FEW or g.build.access.in_turns):
        return constant_item(g, kind, constant, number)
    return chosen(g, g.parts(items), number)


def chosen(g: Emit, items: list[Arg], number: Any) -> Any:
    """One of some items of one type, by a chain of selects."""
    b, (scalars, *others) = g.builder, (flattened(g, item) for item in items)
    for at, parts in enumerate(others, 1):
        is_here = b.icmp_signed("==", b.trunc(number, I32), I32(at))
        scalars = [b.select(is_here, *both) for both in zip(parts, scalars, strict=True)]
    return rebuilt(g, items[0].type, iter(scalars))


def _looked_up(g: Emit, kind: Any, column: tuple[Any, ...], index: Any) -> Any:
    stored = g.context.get_data_type(kind)
    numbers = [stored(float(each) if isinstance(kind, types.Float) else int(each)) for each in column]
    table = cgutils.global_constant(g.builder, "tf.table", ir.Constant.literal_array(numbers))
    return g.context.unpack_value(g.builder, kind, g.builder.gep(table, [I64(0), index]))

"""The operations that kernels have beyond Python's: vectors, bits, atomics, memory and C calls.

Each takes the emitter first; a kernel calls it without. Vectors may have any width, and LLVM
lowers them to what the host has.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from llvmlite import ir

from . import kinds
from .emitter import ELEMENTS, Emitter, element_of, is_float, shaped_like, type_of
from .kinds import ADDRESS, F32, F64, I1, I8, I32, I64, SCALARS, Packed, Pointer, Ref, kind_of, register_type, size_of
from .machine import has_fused_multiply_add

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Op:
    emit: Callable[..., Any]


def op(emit: Callable[Concatenate[Emitter, P], R]) -> Callable[P, R]:
    return cast(Callable[P, R], Op(emit))


def _variable(e: Emitter, value: Any) -> Any:
    return e.convert(value, type_of(value))


def _extreme(symbol: str, e: Emitter, *values: Any) -> Any:
    """A minimum or a maximum as x86 does it: the later value wins a tie, and wins when either is NaN."""
    items = values[0] if len(values) == 1 else values
    return functools.reduce(lambda a, b: e.select(e.compare(symbol, a, b), a, b), items)


def _absolute(e: Emitter, value: Any) -> Any:
    return e.intrinsic("fabs", value) if is_float(value.type) else e.intrinsic("abs", value, I1(0))


def _caster(element: Any) -> Callable[[Emitter, Any], Any]:
    return lambda e, value: e.convert(e.number(value), shaped_like(type_of(e.number(value)), element))


BUILTINS: dict[Any, Callable[..., Any]] = {
    min: functools.partial(_extreme, "<"),
    max: functools.partial(_extreme, ">"),
    abs: _absolute,
    sum: lambda e, items: functools.reduce(functools.partial(e.binary, "+"), items),
    all: lambda e, items: functools.reduce(functools.partial(e.binary, "&"), items),
    any: lambda e, items: functools.reduce(functools.partial(e.binary, "|"), items),
    int: _caster(I64),
    float: _caster(F64),
    kinds.f32: _caster(F32),
    bool: _caster(I1),
}


# Numbers, and vectors of them


def _rounding(name: str) -> Callable[[Any], Any]:
    return op(lambda e, value: e.intrinsic(name, value))


floor, ceil, rint, sqrt = (_rounding(name) for name in ("floor", "ceil", "rint", "sqrt"))


@op
def multiply_add(e: Emitter, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, with one rounding if the processor can. Nothing else is ever fused."""
    if not has_fused_multiply_add():
        return e.binary("+", e.binary("*", a, b), c)
    to = e.common_type(a, b, c)
    return e.intrinsic("fma", *(e.convert(value, to) for value in (a, b, c)))


@op
def select(e: Emitter, condition: Any, yes: Any, no: Any) -> Any:
    return e.select(condition, yes, no)


@op
def rarely(e: Emitter, condition: Any) -> bool:
    """The condition. LLVM then keeps the cost of its branch, such as saving registers for a call, off the usual way."""
    return e.call("llvm.expect.i1", I1, e.convert(condition, I1), I1(0))


@op
def convert(e: Emitter, value: Any, kind: Any) -> Any:
    """The value of each lane as another kind of number."""
    return e.convert(value, shaped_like(type_of(value), SCALARS[kind].stored))


@op
def reinterpret(e: Emitter, value: Any, kind: Any) -> Any:
    """The bits of each lane as another kind of number of the same size."""
    return e.builder.bitcast(_variable(e, value), shaped_like(type_of(value), SCALARS[kind].stored))


def divide_lanes(e: Emitter, name: str, left: Any, right: Any) -> Any:
    """One of LLVM's divisions of int64 lanes. No processor has that, but float64 is exact where all fit 31 bits."""
    b, narrow, real = e.builder, shaped_like(left.type, I32), shaped_like(left.type, F64)
    is_large = e.compare("!=", e.binary(">>", e.binary("|", left, right), 31), 0)
    result = e.reserve(left.type)
    with b.if_else(e.truth(b.bitcast(is_large, ir.IntType(left.type.count))), likely=False) as (large, small):
        with large:
            b.store(getattr(b, name)(left, right), result)
        with small:
            above, below = (e.convert(each, narrow) for each in (left, right))
            quotient = e.convert(b.fdiv(e.convert(above, real), e.convert(below, real)), narrow)
            b.store(b.zext(b.sub(above, b.mul(quotient, below)) if "rem" in name else quotient, left.type), result)
    return b.load(result, typ=left.type)


divided = op(divide_lanes)


@op
def popcount(e: Emitter, mask: Any) -> int:
    return e.intrinsic("ctpop", _variable(e, mask))


@op
def lowest_bit(e: Emitter, mask: Any) -> int:
    """The index of the lowest set bit; 64 for none."""
    return e.intrinsic("cttz", _variable(e, mask), I1(0))


@op
def bit_length(e: Emitter, mask: Any) -> int:
    return e.binary("-", 64, e.intrinsic("ctlz", _variable(e, mask), I1(0)))


# Vectors


@op
def splat(e: Emitter, value: Any, kind: Any, count: int) -> Any:
    return e.convert(value, register_type(Packed(kind, count)))


@op
def pack(e: Emitter, items: Any, kind: Any, count: int = 4) -> Any:
    """A vector of `items`, padded with zeros."""
    vector = register_type(Packed(kind, count))(None)
    for lane, item in enumerate(items):
        vector = e.builder.insert_element(vector, e.convert(item, SCALARS[kind].stored), I32(lane))
    return vector


@op
def iota(e: Emitter, count: int) -> Any:
    return ir.VectorType(I32, count)([I32(lane) for lane in range(count)])


@op
def bits(e: Emitter, lanes: Any) -> int:
    """One bit per lane of a comparison."""
    return e.convert(e.builder.bitcast(lanes, ir.IntType(lanes.type.count)), I64, signed=False)


@op
def lanes_of(e: Emitter, mask: Any, count: int) -> Any:
    """The inverse of `bits`, for the low `count` bits."""
    if count == 32:  # each byte of the mask goes to eight lanes
        octets = e.builder.bitcast(e.convert(mask, I32), ir.VectorType(I8, 4))
        spread = e.builder.shuffle_vector(
            octets, octets, ir.VectorType(I32, 32)([I32(lane // 8) for lane in range(32)])
        )
        singles = ir.VectorType(I8, 32)([I8(1 << lane % 8) for lane in range(32)])
        return e.compare("==", e.binary("&", spread, singles), singles)
    if count > 16:
        return e.builder.bitcast(e.convert(mask, ir.IntType(count)), ir.VectorType(I1, count))
    # Spelt out, or LLVM may build a short mask a byte at a time.
    singles = ir.VectorType(I32, count)([I32(1 << lane) for lane in range(count)])
    return e.compare("==", e.binary("&", singles, mask), singles)


def _fold(e: Emitter, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Halve and combine until one lane is left: a fixed order, so a float sum is the same on any host."""
    while (half := vector.type.count // 2) >= 1:
        parts = [ir.VectorType(I32, half)([I32(start + lane) for lane in range(half)]) for start in (0, half)]
        vector = combine(*(e.builder.shuffle_vector(vector, vector, part) for part in parts))
    lane = e.builder.extract_element(vector, I32(0))
    return lane if is_float(lane.type) else e.convert(lane, I64)


@op
def least(e: Emitter, vector: Any) -> Any:
    return _fold(e, vector, functools.partial(_extreme, "<", e))


@op
def greatest(e: Emitter, vector: Any) -> Any:
    return _fold(e, vector, functools.partial(_extreme, ">", e))


@op
def total(e: Emitter, vector: Any) -> Any:
    return _fold(e, vector, functools.partial(e.binary, "+"))


@op
def union(e: Emitter, vector: Any) -> Any:
    """The bits that are set in any lane."""
    return _fold(e, vector, functools.partial(e.binary, "|"))


# Memory


@op
def load(e: Emitter, pointer: Any, count: int) -> Any:
    return e.load(pointer.address, Packed(pointer.kind.target, count), ELEMENTS)


@op
def load_defined(e: Emitter, pointer: Any) -> Any:
    """`pointer[0]`, of memory that is not the stack's. LLVM then need not freeze it, and can broadcast as it loads."""
    value = e.load(pointer.address, pointer.kind.target)
    if isinstance(value, ir.LoadInstr):
        value.set_metadata("noundef", e.builder.module.add_metadata([]))
    elif pointer.kind.target is bool:  # a flag that is known to be 0 or 1 can be added up as it is
        value.operands[0].set_metadata("range", e.builder.module.add_metadata([I8(0), I8(2)]))
    return value


@op
def gather(e: Emitter, pointer: Any, indices: Any, active: Any) -> Any:
    """`pointer[index]` for each active lane, and 0 in the others, which read `pointer[0]`.

    These are plain loads. A processor's own gather lets fewer cache misses overlap.
    """
    kind, safe = pointer.kind.target, e.select(active, indices, 0)
    result = register_type(Packed(kind, indices.type.count))(None)
    for lane in map(I32, range(indices.type.count)):
        item = e.load(e.element_address(pointer, e.builder.extract_element(safe, lane)), kind)
        result = e.builder.insert_element(result, e.convert(item, SCALARS[kind].stored), lane)
    return e.select(active, result, 0)


@op
def store(e: Emitter, pointer: Any, vector: Any) -> None:
    e.store(pointer.address, Packed(pointer.kind.target, vector.type.count), vector, ELEMENTS)


@op
def view(e: Emitter, address: Any, kind: Any) -> Any:
    """An address, a pointer or a struct as a pointer to `kind`."""
    return Ref(e.assignable(address, ADDRESS), Pointer(kind_of(kind)))


def _referring(address: Any, kind: Any, count: int | None) -> Ref:
    return Ref(address, kind if count is None and kinds.is_struct(kind) else Pointer(kind_of(kind)))


@op
def stack(e: Emitter, kind: Any, count: int | None = None) -> Any:
    """A struct, or an array of `count`, on the stack and not cleared."""
    return _referring(e.reserve(ir.ArrayType(I8, size_of(kind_of(kind)) * (count or 1)), align=32), kind, count)


@op
def static(e: Emitter, name: Any, kind: Any, count: int | None = None) -> Any:
    """A struct or an array that starts at zero, one per `name` in each loaded copy of the code."""
    symbol = "static." + (".".join(map(str, name)) if isinstance(name, tuple) else name)
    variable = e.module.globals.get(symbol)
    if variable is None:
        variable = ir.GlobalVariable(e.module, ir.ArrayType(I8, size_of(kind_of(kind)) * (count or 1)), symbol)
        variable.initializer, variable.linkage, variable.align = variable.value_type(None), "linkonce_odr", 64
        variable.type, variable.is_one_number = ADDRESS, count is None and kind in SCALARS
    return _referring(variable, kind, count)


@op
def field(e: Emitter, record: Any, name: str) -> Any:
    """A pointer to one field of a struct."""
    return Ref(e.offset(record.address, getattr(record.kind, name).offset), Pointer(record.kind._kinds_[name]))


@op
def copy_bytes(e: Emitter, to: Any, source: Any, size: Any) -> None:
    arguments = e.assignable(to, ADDRESS), e.assignable(source, ADDRESS), e.convert(size, I64), I1(0)
    e.call("llvm.memcpy.p0.p0.i64", ir.VoidType(), *arguments)


@op
def zero_bytes(e: Emitter, to: Any, size: Any) -> None:
    e.call("llvm.memset.p0.i64", ir.VoidType(), e.assignable(to, ADDRESS), I8(0), e.convert(size, I64), I1(0))


@op
def prefetch(e: Emitter, pointer: Any, for_writing: bool = True) -> None:
    e.call("llvm.prefetch.p0", ir.VoidType(), pointer.address, I32(int(for_writing)), I32(3), I32(1))


# Between processes


def _atomic(e: Emitter, operation: str, pointer: Any, value: Any) -> int:
    element = SCALARS[pointer.kind.target].stored
    address = e.builder.bitcast(pointer.address, ir.PointerType(element))
    return e.convert(e.builder.atomic_rmw(operation, address, e.convert(value, element), "seq_cst"), I64)


@op
def atomic_add(e: Emitter, pointer: Any, amount: Any) -> int:
    """Add, with a full barrier, and return the value before."""
    return _atomic(e, "add", pointer, amount)


@op
def atomic_or(e: Emitter, pointer: Any, mask: Any) -> None:
    _atomic(e, "or", pointer, mask)


@op
def atomic_max(e: Emitter, pointer: Any, value: Any) -> None:
    _atomic(e, "max", pointer, value)


@op
def atomic_exchange(e: Emitter, pointer: Any, value: Any) -> int:
    """Store, with a full barrier, and return the value before."""
    return _atomic(e, "xchg", pointer, value)


@op
def compare_exchange(e: Emitter, pointer: Any, expected: Any, wanted: Any) -> bool:
    """Store `wanted` if the int there is `expected`, with a full barrier, and say whether it was."""
    address = e.builder.bitcast(pointer.address, ir.PointerType(I64))
    both = e.builder.cmpxchg(address, e.convert(expected, I64), e.convert(wanted, I64), "seq_cst", "seq_cst")
    return e.builder.extract_value(both, 1)


@op
def atomic_load(e: Emitter, pointer: Any) -> int:
    kind = pointer.kind.target
    return e.convert(e.builder.load_atomic(pointer.address, "seq_cst", size_of(kind), typ=SCALARS[kind].stored), I64)


# Calls


def _passed(e: Emitter, args: tuple[Any, ...]) -> list[Any]:
    return [_variable(e, e.number(arg)) for arg in args]


@op
def call_c(e: Emitter, name: str, returns: Any, *args: Any) -> Any:
    """Call a function by its symbol, passing pointers as integers."""
    return e.call(name, ir.VoidType() if returns is None else register_type(returns), *_passed(e, args))


@op
def call_address(e: Emitter, address: Any, *args: Any) -> int:
    """Call a function that takes and returns integers."""
    signature = ir.FunctionType(I64, [I64] * len(args))
    return e.builder.call(e.builder.inttoptr(address, ir.PointerType(signature)), _passed(e, args))


@op
def is_single(e: Emitter, value: Any) -> bool:
    """Whether a value is float32. This is decided when compiling, so one kernel serves both widths."""
    return element_of(type_of(value)) == F32

"""Operations that move lanes. For a pattern known only at run time, LLVM seldom finds the processor's own."""

import functools
import itertools
from typing import Any

from llvmlite import ir

from .emitter import Emitter
from .kinds import F32, I1, I32, SCALARS, Packed, i32, register_type, u8
from .machine import has_feature
from .ops import op

_I16 = ir.IntType(16)
_SIXTEEN = ir.VectorType(I32, 16)
_SET_BITS = [[lane for lane in range(8) if mask >> lane & 1] for mask in range(256)]


@functools.cache
def _front_orders(size: int, step: int) -> bytes:
    return b"".join((step * lane).to_bytes(size, "little") for row in _SET_BITS for lane in row + [0] * (8 - len(row)))


def packing_width() -> int:
    """The most lanes that `compress` takes."""
    return 16 if has_feature("avx512f") else 8


def _permute(e: Emitter, vector: Any, order: Any) -> Any:
    if has_feature("avx2") and vector.type.element in (I32, F32):
        shuffled = e.call("llvm.x86.avx2.permd", order.type, e.builder.bitcast(vector, order.type), order)
        return e.builder.bitcast(shuffled, vector.type)
    result = vector.type(ir.Undefined)
    for lane in range(order.type.count):
        item = e.builder.extract_element(vector, e.builder.extract_element(order, I32(lane)))
        result = e.builder.insert_element(result, item, I32(lane))
    return result


def _front_order(e: Emitter, byte: Any) -> Any:
    """The numbers of the bits that are set in `byte`, at the front of eight lanes."""
    table = e.constant("front_order", _front_orders(4, 1))
    return e.builder.load(e.offset(table, byte, 32), typ=ir.VectorType(I32, 8), align=32)


front_order = op(_front_order)


def _compress(e: Emitter, vector: Any, mask: Any) -> Any:
    """The lanes whose bits are set, at the front. For 32-bit lanes: eight, or `packing_width()`."""
    if vector.type.count == 8:
        return _permute(e, vector, _front_order(e, mask))
    lanes = e.builder.bitcast(vector, _SIXTEEN)
    chosen = e.builder.bitcast(e.convert(mask, ir.IntType(16)), ir.VectorType(I1, 16))
    packed = e.call("llvm.x86.avx512.mask.compress.v16i32", _SIXTEEN, lanes, lanes, chosen)
    return e.builder.bitcast(packed, vector.type)


compress = op(_compress)


@op
def ones_after(e: Emitter, lane: Any) -> Any:
    """64 bytes: 0 up to this lane, and 1 after it."""
    table = e.constant("ones_after", bytes(64) + b"\1" * 64)
    return e.load(e.offset(table, e.binary("-", 63, lane), 1), Packed(u8, 64))


def listing_width() -> int:
    """The most bits that `number_set_bits` takes."""
    return 32 if has_feature("avx512vbmi2") and has_feature("avx512f") else packing_width()


def _compress_shorts(e: Emitter, shorts: Any, mask: Any) -> Any:
    """`compress` for `listing_width()` lanes of int16."""
    if shorts.type.count < 32:
        return e.convert(_compress(e, e.convert(shorts, ir.VectorType(I32, shorts.type.count)), mask), shorts.type)
    chosen = e.builder.bitcast(e.convert(mask, I32), ir.VectorType(I1, 32))
    return e.call("llvm.x86.avx512.mask.compress.v32i16", shorts.type, shorts, shorts, chosen)


compress_shorts = op(_compress_shorts)


@op
def number_set_bits(e: Emitter, mask: Any, first: Any, step: int) -> Any:
    """`first + step * bit` for each set bit, at the front of `listing_width()` lanes of int16."""
    width = listing_width()
    shorts = ir.VectorType(_I16, width)
    if width == 8:
        table = e.constant(f"front_order.{step}", _front_orders(2, step))
        return e.binary("+", e.builder.load(e.offset(table, mask, 16), typ=shorts, align=16), first)
    return _compress_shorts(e, e.binary("+", shorts([_I16(step * lane) for lane in range(width)]), first), mask)


@op
def pick(e: Emitter, values: Any, slots: Any, count: int) -> Any:
    """`values[slots[lane]]` in `count` lanes. There are 64 values, and the slots are bytes."""
    if can_permute(values.kind.target, count):
        return _permuted(e, values, e.builder.zext(e.load(slots.address, Packed(u8, 16)), _SIXTEEN))
    return _loaded(e, values, [e.load(e.element_address(slots, lane), u8) for lane in range(count)])


@op
def pick_lanes(e: Emitter, values: Any, slots: Any) -> Any:
    """The same for a vector of int32 slots."""
    if can_permute(values.kind.target, slots.type.count):
        return _permuted(e, values, slots)
    return _loaded(e, values, [e.builder.extract_element(slots, I32(lane)) for lane in range(slots.type.count)])


def can_permute(kind: Any, count: int) -> bool:
    """Whether `pick` is a few shuffles, and not a load for each lane."""
    return count == 16 and has_feature("avx512f") and SCALARS[kind].stored in (I32, F32)


def _permuted(e: Emitter, values: Any, order: Any) -> Any:
    a, b, c, d = (e.load(e.element_address(values, first), Packed(i32, 16)) for first in range(0, 64, 16))
    low, high = (e.call("llvm.x86.avx512.vpermi2var.d.512", _SIXTEEN, x, order, y) for x, y in ((a, b), (c, d)))
    chosen = e.select(e.compare("<", order, 32), low, high)
    return e.builder.bitcast(chosen, register_type(Packed(values.kind.target, 16)))


def _loaded(e: Emitter, values: Any, slots: list[Any]) -> Any:
    kind = values.kind.target
    result = register_type(Packed(kind, len(slots)))(None)
    for lane, slot in enumerate(slots):
        item = e.load(e.element_address(values, slot), kind)
        result = e.builder.insert_element(result, e.convert(item, SCALARS[kind].stored), I32(lane))
    return result


def _shuffled(e: Emitter, a: Any, b: Any, pattern: list[int]) -> Any:
    return e.builder.shuffle_vector(a, b, ir.VectorType(I32, len(pattern))([I32(lane) for lane in pattern]))


@op
def repeated(e: Emitter, vector: Any, times: int) -> Any:
    return _shuffled(e, vector, vector, [*range(vector.type.count)] * times)


def _zipped(e: Emitter, a: Any, b: Any, run: int, block: int) -> list[Any]:
    """Runs of `a` and `b` by turns: from the first half of each block, and from the second."""
    count = a.type.count
    parts = range(0, count, block), range(0, block // 2, run), (0, count), range(run)
    pattern = [sum(offsets) for offsets in itertools.product(*parts)]
    return [_shuffled(e, a, b, [lane + half for lane in pattern]) for half in (0, block // 2)]


def _transposed(e: Emitter, vectors: Any, block: int) -> tuple[Any, ...]:
    firsts, seconds = (_zipped(e, vectors[at], vectors[at + 1], 1, block) for at in (0, 2))
    return tuple(part for a, b in zip(firsts, seconds, strict=True) for part in _zipped(e, a, b, 2, block))


@op
def records_from(e: Emitter, *columns: Any) -> tuple[Any, ...]:
    """Four vectors that hold the first lane of each of four columns, then the second of each, and so on."""
    return _transposed(e, columns, columns[0].type.count)


@op
def columns_from(e: Emitter, records: Any) -> tuple[Any, ...]:
    """From a vector of four for each lane, a vector of lanes for each of the four."""

    def joined(parts: Any) -> Any:
        if len(parts) == 1:
            return parts[0]
        low, high = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
        return _shuffled(e, low, high, [*range(2 * low.type.count)])

    return _transposed(e, [joined(records[first::4]) for first in range(4)], 4)

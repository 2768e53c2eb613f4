"""`Vec2` and `Vec3` in compiled code: separate numbers, so that each is one lane-wise instruction.

They are float32, except in a world where that is coarse: a move would be rounded away before it reached `me.pos`.
"""

import functools
import operator
from typing import Any

from numba.core import types
from numba.core.imputils import lower_builtin, lower_constant
from numba.core.typing.templates import signature
from numba.extending import typeof_impl

from tickfence.errors import suggest
from tickfence.model.rules import Given, require_number
from tickfence.model.vectors import Vector
from tickfence.shm_layout.storage.schema import AXES
from .base import Emitter, Function, ModelType, as_number, is_number, method, plain, typing_rule
from .build import Arg, Emit, current, refusal


def part_type() -> Any:
    """The type of a vector's parts in the system that is being compiled."""
    return types.float64 if current.get().target.is_coarse else types.float32


class VecType(ModelType, types.IterableType):
    def __init__(self, dims: int) -> None:
        self.dims, self.members = dims, (part_type(),) * dims
        super().__init__(f"Vec{dims}", part_type())

    @property
    def iterator_type(self) -> Any:
        return types.UniTupleIter(types.UniTuple(part_type(), self.dims))

    def attribute(self, name: str) -> Emitter:
        methods: dict[str, Any] = {"dot": _dot, "length": _length, "unit": _unit}
        methods |= {"cross": _cross} if self.dims == 3 else {}
        axes = list(AXES[: self.dims])
        if name in axes:
            return part_type(), lambda g, own: g.parts(own)[axes.index(name)].value
        if name in methods:
            return method(self, name, methods[name])
        hint = "In the plane, write a.x * b.y - a.y * b.x." if name == "cross" else suggest(name, [*axes, *methods])
        raise refusal(f"A {self} has no '{name}'. {hint}")

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(f"A {self} is immutable. Assign a whole new one, such as `me.pos = {self}(...)`.")


def dims_of(kind: Any) -> int:
    """The length of a vector or of a tuple of numbers, else 0."""
    if isinstance(kind, types.BaseTuple) and all(map(is_number, kind)):
        return len(kind)
    return kind.dims if isinstance(kind, VecType) else 0


def components(g: Emit, arg: Arg, dims: int = 0) -> list[Any]:
    """A vector, a tuple or (given `dims`) a scalar, as the parts of a vector."""
    return [as_number(g, part, part_type()) for part in ([arg] * dims if is_number(arg.type) else g.parts(arg))]


def singles(g: Emit, arg: Arg, dims: int = 0) -> list[Any]:
    """A vector's parts in float32, as fields and queries take them."""
    return [g.cast(Arg(part_type(), part), types.float32) for part in components(g, arg, dims)]


def from_singles(g: Emit, parts: list[Any]) -> Any:
    """The vector of some float32 values."""
    return g.make(VecType(len(parts)), *(g.cast(Arg(types.float32, part), part_type()) for part in parts))


def dot(g: Emit, first: list[Any], second: list[Any]) -> Any:
    return functools.reduce(g.builder.fadd, map(g.builder.fmul, first, second))


def length(g: Emit, parts: list[Any]) -> Any:
    return g.builder.call(g.builder.module.declare_intrinsic("llvm.sqrt", [parts[0].type]), [dot(g, parts, parts)])


def _dot(own: VecType, other: Any) -> Emitter:
    if other != own:
        raise refusal(f"The dot product of a {own} needs another {own}, not a {other}.")
    return part_type(), lambda g, own, other: dot(g, components(g, own), components(g, other))


def _cross(own: VecType, v: Any) -> Emitter:
    if v != own:
        raise refusal(f"The cross product of a {own} needs another {own}, not a {v}.")

    def emit(g: Emit, *sides: Arg) -> Any:
        (u, v), b = (components(g, side) for side in sides), g.builder
        return g.make(own, *(b.fsub(b.fmul(u[i], v[j]), b.fmul(u[j], v[i])) for i, j in ((1, 2), (2, 0), (0, 1))))

    return own, emit


def _length(own: VecType) -> Emitter:
    return part_type(), lambda g, own: length(g, components(g, own))


def _unit(own: VecType) -> Emitter:
    def emit(g: Emit, own: Arg) -> Any:
        parts, b = components(g, own), g.builder
        size = length(g, parts)
        zero = size.type(0)
        return g.make(own.type, *(b.select(b.fcmp_ordered("==", size, zero), zero, b.fdiv(p, size)) for p in parts))

    return own, emit


def _construct(*parts: Any) -> Emitter:
    kind = VecType(len(parts))
    for axis, part in zip(AXES, parts, strict=False):
        require_number(Given(f"a {part}", is_number(part)), f"The {axis} of a {kind}")
    return kind, lambda g, *args: g.make(kind, *(as_number(g, arg, part_type()) for arg in args))


CONSTRUCTORS = {
    2: Function("Vec2", lambda x, y: _construct(x, y)),
    3: Function("Vec3", lambda x, y, z: _construct(x, y, z)),
}


@typeof_impl.register(Vector)
def _type_of_constant(value: Vector, _: Any) -> VecType:
    return VecType(len(value))


@lower_constant(VecType)
def _constant(context: Any, builder: Any, kind: VecType, value: Vector) -> Any:
    return context.get_value_type(kind)([context.get_constant(part_type(), float(part)) for part in value])


@lower_builtin("getiter", VecType)
def _iterate(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    whole = sig.return_type.container
    parts = context.make_tuple(builder, whole, components(Emit(context, builder), Arg(sig.args[0], values[0])))
    return context.get_function("getiter", sig.return_type(whole))(builder, [parts])


def _register(function: Any, arity: int, emit: Any, comparing: bool = False) -> None:
    def rule(args: Any) -> Any:
        kinds = [plain(kind) for kind in args]
        vectors = {kind for kind in kinds if isinstance(kind, VecType)}
        if len(vectors) > 1:
            raise refusal("A Vec2 and a Vec3 cannot be combined. Use vectors of one size.")
        if vectors and all(kind in vectors or (is_number(kind) and not comparing) for kind in kinds):
            return signature(types.boolean if comparing else vectors.pop(), *kinds)
        return None

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        g, dims = Emit(context, builder), max(map(dims_of, sig.args))
        parts_of = singles if comparing else components  # so that `me.pos` equals a field that it was copied to
        sides = [parts_of(g, Arg(kind, value), dims) for kind, value in zip(sig.args, values, strict=True)]
        results = [emit(builder, *parts) for parts in zip(*sides, strict=True)]
        if not comparing:
            return g.make(sig.return_type, *results)
        return functools.reduce(builder.and_ if function is operator.eq else builder.or_, results)

    typing_rule(function, rule)
    scalars = (types.Number, types.Boolean, types.IntEnumMember)
    mixed = [pair for scalar in scalars for pair in ((VecType, scalar), (scalar, VecType))]
    for operands in [(VecType,) * arity, *(mixed if arity == 2 else [])]:
        lower_builtin(function, *operands)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _register(_function, 2, lambda b, left, right, name=_instruction: getattr(b, name)(left, right))
_register(operator.neg, 1, lambda b, part: b.fneg(part))
_register(operator.eq, 2, lambda b, left, right: b.fcmp_ordered("==", left, right), comparing=True)
_register(operator.ne, 2, lambda b, left, right: b.fcmp_unordered("!=", left, right), comparing=True)

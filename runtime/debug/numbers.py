"""Python numbers with the arithmetic of compiled code.

There, a float32 stays one beside another float32, and widens beside a float64 or an integer; numpy's
scalars do not widen. Floats also follow IEEE where Python raises, as in a division by zero.
"""

import ctypes
import functools
import math
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from tickfence.kernel import f32
from tickfence.model import vectors
from . import kernels


class Double(float):
    """A float64."""

    __slots__ = ()

    def __neg__(self) -> float:
        return _kind_of(self)(-float(self))

    def __abs__(self) -> float:
        return _kind_of(self)(abs(float(self)))

    def __pos__(self) -> float:
        return self


class Single(Double):
    """A float32. One of + - * / or a square root in float64, then rounded, is exactly the float32 result."""

    __slots__ = ()

    def __new__(cls, value: Any) -> "Single":
        return super().__new__(cls, ctypes.c_float(value).value)

    def __repr__(self) -> str:
        return str(np.float32(self))


def _kind_of(*values: Any) -> type[Double]:
    narrow = all(isinstance(value, Single | np.float32 | bool) for value in values)
    return Single if narrow and not all(isinstance(value, bool) for value in values) else Double


def _ieee(strict: Callable[..., Any], lenient: Any, *values: Any) -> float:
    plain = [float(value) for value in values]
    try:
        return strict(*plain)
    except (ArithmeticError, ValueError):
        with np.errstate(all="ignore"):
            return lenient(*plain)


def _whole_power(base: Any, exponent: int) -> Any:
    """By squaring, in the base's own width."""
    result, square, left = type(base)(1), base, abs(exponent)
    while left:
        result = result * square if left & 1 else result
        square, left = square * square, left >> 1
    return type(base)(1) / result if exponent < 0 else result


def _define(name: str, strict: Callable[..., Any], lenient: Any) -> None:
    def apply(left: Any, right: Any) -> Any:
        if not all(isinstance(side, int | float | np.integer | np.floating) for side in (left, right)):
            return NotImplemented
        if name == "pow" and isinstance(right, int) and abs(right) <= 0x10000:
            return _whole_power(left, right)
        return _kind_of(left, right)(_ieee(strict, lenient, left, right))

    setattr(Double, f"__{name}__", apply)
    setattr(Double, f"__r{name}__", lambda right, left: apply(left, right))


for _name, _lenient in {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}.items():
    _define(_name, getattr(operator, _name), _lenient)
_define("floordiv", operator.floordiv, np.floor_divide)
_define("mod", operator.mod, np.mod)
_define("pow", math.pow, np.power)


class _Vector(vectors.Vector):
    """Its parts come out as `Single`."""

    __slots__ = ()

    def _with(self, other: Any, combine: Callable[[Any, Any], Any]) -> Any:
        alike = isinstance(other, vectors.Vector) and len(other) == len(self) and type(other) is not type(self)
        return super()._with(type(self)(*other) if alike else other, combine)

    def __iter__(self) -> Any:
        return map(Single, super().__iter__())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, vectors.Vector) and [*self] == [*other]

    __hash__ = vectors.Vector.__hash__
    x = property(lambda self: Single(super().x))
    y = property(lambda self: Single(super().y))

    def dot(self, other: Any) -> float:
        return Single(super().dot(other))

    def length(self) -> float:
        return Single(super().length())


class Vec2(_Vector, vectors.Vec2):
    __slots__ = ()


class Vec3(_Vector, vectors.Vec3):
    __slots__ = ()
    z = property(lambda self: Single(super().z))


VECTORS: dict[int, Any] = {2: Vec2, 3: Vec3}


def _ours(name: str) -> Callable[..., float]:
    def function(x: float) -> float:
        kind = _kind_of(x)
        return kind(kernels.elementary(name, f32 if kind is Single else float, float(x)))

    return function


def _from_libm(name: str, lenient: Any) -> Callable[..., float]:
    """The C library has routines of its own for float32, which do not always round as the float64 ones do."""
    single = getattr(ctypes.CDLL("libm.so.6"), f"{name}f")
    single.restype = ctypes.c_float

    def function(*values: float) -> float:
        if _kind_of(*values) is Single:
            return Single(single(*map(ctypes.c_float, values)))
        return Double(_ieee(getattr(math, name), lenient, *values))

    return function


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    def function(*values: Any, **options: Any) -> Any:
        chosen = choose(*values, **options)
        return _kind_of(*values)(chosen) if any(isinstance(value, float) for value in values) else chosen

    return function


widening_min, widening_max = _extreme(min), _extreme(max)


@functools.cache
def _math() -> ModuleType:
    module = ModuleType("math")
    vars(module).update({name: Double(value) if type(value) is float else value for name, value in vars(math).items()})
    vars(module).update({name: _ours(name) for name in ("sin", "cos", "exp", "log")})
    for name in ("sqrt", "tan", "sinh", "cosh", "tanh", "log2", "log10", "log1p", "expm1", "hypot", "fabs", "copysign"):
        setattr(module, name, _from_libm(name, getattr(np, name)))
    for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh"):
        setattr(module, name, _from_libm(name, getattr(np, "arc" + name[1:])))
    vars(module)["pow"] = lambda base, exponent: _kind_of(base)(base) ** exponent
    return module


def substitute(value: Any) -> Any:
    """What a system should see in place of a constant or a global; the value itself if it needs no other."""
    if type(value) is float:
        return Double(value)
    if value is math:
        return _math()
    if value is vectors.Vec2 or value is vectors.Vec3:
        return VECTORS[value._dims]
    if type(value) in (vectors.Vec2, vectors.Vec3):
        return VECTORS[len(value)](*value)
    if type(value) is tuple:
        items = tuple(map(substitute, value))
        return value if all(map(operator.is_, items, value)) else items
    if type(value) is type(math.sin) and value.__module__ == "math":
        return getattr(_math(), value.__name__)
    return value

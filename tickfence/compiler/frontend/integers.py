"""numpy's narrow integers count as int64 in a system's arithmetic, as narrow fields do.

numba would compute `uint8 - uint8` as a uint64, and `abs` of an int8 in 8 bits. So an operation is typed as if its
operands were int64, and lowering casts them. uint64 is left alone, as hashes rely on it, and so are whole arrays.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.core.typing.templates import Signature

_ARITHMETIC_MODULES = ("_operator", "builtins", "math")


def wrapping_power(base: Any, exponent: Any) -> Any:
    """`base ** exponent` for two uint64, wrapping at 64 bits.

    It is compiled in place of numba's integer power, which goes through a float past an exponent of 65,536.
    """
    result = one = np.uint64(1)
    while exponent:
        if exponent & one:
            result *= base
        base, exponent = base * base, exponent >> one
    return result


class SignedResult(Signature):
    """A call such as `narrow.sum()`, which numba computes as `unsigned` says, and whose result is read as int64."""

    def __init__(self, unsigned: Any) -> None:
        super().__init__(types.int64, unsigned.args, unsigned.recvr, unsigned.pysig)
        self.unsigned = unsigned


def _bare(kind: Any) -> Any:
    return kind.type if isinstance(kind, types.Optional) else kind


def _is_narrow(kind: Any) -> bool:
    return isinstance(kind, types.Integer) and kind.bitwidth < 64


def _is_arithmetic(function: Any, kinds: list[Any]) -> bool:
    key = getattr(function, "typing_key", function)
    is_known = isinstance(key, np.ufunc) or getattr(key, "__module__", None) in _ARITHMETIC_MODULES
    return is_known and all(isinstance(kind, types.Number | types.Boolean | types.IntEnumMember) for kind in kinds)


class WideningContext:
    """numba's typing context, for the user's functions only: numba's own library keeps numba's rules."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        kinds = [_bare(kind) for kind in args]
        is_unsigned = any(getattr(kind, "dtype", kind) == types.uint64 for kind in kinds)
        if not is_unsigned and _is_arithmetic(function, kinds):
            args = tuple(types.int64 if _is_narrow(_bare(kind)) else kind for kind in args)
        found = self._context.resolve_function_type(function, args, keywords)
        if found and found.return_type == types.uint64 and isinstance(function, types.Function | types.BoundFunction):
            inputs = [found.recvr, *kinds, *dict(keywords).values()]
            if all(isinstance(kind, types.Array) and _is_narrow(kind.dtype) for kind in inputs if kind is not None):
                return SignedResult(found)
        return found

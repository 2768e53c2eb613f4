"""Operations that numba compiles, but to another answer than Python's, or to one that no author means."""

import operator
from typing import Any, NamedTuple

from numba.core import types

from .base import is_number, is_whole, plain
from .queries import Query

POWERS = (operator.pow, operator.ipow, pow)
NEGATIVE_POWER = "an integer to a negative power is no integer. Make the base a float, as in 10.0 ** -n"
_IDENTITIES = (operator.is_, operator.is_not)
_EQUALITIES = (operator.eq, operator.ne, *_IDENTITIES)


def _is_text(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return len(kind) > 0 and all(map(_is_text, kind))
    return isinstance(kind, types.StringLiteral | types.UnicodeType)


class Operand(NamedTuple):
    """A type, and where the value comes from: generic code may test an argument or a constant for its type."""

    kind: Any
    is_argument: bool
    is_constant: bool


def pitfall(function: Any, operands: list[Operand]) -> str | None:
    """Why an operation on these values is refused, if it is."""
    kinds = [operand.kind for operand in operands]
    if function is operator.invert and isinstance(plain(kinds[0]), types.Boolean):
        return "`~` negates numpy's bools, but makes -1 or -2 of Python's. Use `not`."
    if len(kinds) != 2:
        return None
    if function in POWERS and all(map(is_whole, kinds)):
        base, exponent = (getattr(kind, "literal_value", 0) for kind in kinds)
        return f"In compiled code, {NEGATIVE_POWER}." if exponent < 0 and abs(base) != 1 else None
    if function in _IDENTITIES and all(isinstance(plain(kind), types.Integer | types.Float) for kind in kinds):
        return "`is` does not compare numbers, and a field holds an IntEnum as a number. Use `==` or `!=`."
    has_query = any(isinstance(operand.kind, Query) and not operand.is_argument for operand in operands)
    if function in _EQUALITIES and types.none in kinds and has_query:
        return "A query is never None, even if it finds nothing. Loop over it, or use its `.count()`."
    has_number = any(is_number(plain(operand.kind)) and not operand.is_constant for operand in operands)
    if function in (*_EQUALITIES, operator.contains) and has_number and any(map(_is_text, kinds)):
        return "A number never equals text. Name states with an IntEnum, and compare with its members."
    return None

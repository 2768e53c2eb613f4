"""Operations that numba compiles, but to another answer than Python's, or to one that no author means."""

import operator
from typing import Any

from numba.core import types

from .base import is_number, is_whole, plain
from .queries import Query

POWERS = (operator.pow, operator.ipow, pow)
NEGATIVE_POWER = "an integer to a negative power is no integer. Make the base a float, as in 10.0 ** -n"
_IDENTITIES = (operator.is_, operator.is_not)
_EQUALITIES = (operator.eq, operator.ne, *_IDENTITIES)


def _is_text(kind: Any) -> bool:
    return isinstance(kind, types.StringLiteral | types.UnicodeType)


def pitfall(function: Any, kinds: list[Any]) -> str | None:
    """Why an operation on values of these types is refused, if it is."""
    if function is operator.invert and isinstance(plain(kinds[0]), types.Boolean):
        return "In Python, `~` of a bool is -1 or -2. Use `not`."
    if len(kinds) != 2:
        return None
    if function in POWERS and all(map(is_whole, kinds)) and getattr(kinds[1], "literal_value", 0) < 0:
        return f"In compiled code, {NEGATIVE_POWER}."
    if function in _IDENTITIES and all(isinstance(plain(kind), types.Integer | types.Float) for kind in kinds):
        return "`is` does not compare numbers, and a field holds an IntEnum as a number. Use `==` or `!=`."
    if function in _EQUALITIES and types.none in kinds and any(isinstance(kind, Query) for kind in kinds):
        return "A query is never None, even if it finds nothing. Loop over it, or use its `.count()`."
    if function in (*_EQUALITIES, operator.contains):
        items = [item for kind in kinds for item in (kind if isinstance(kind, types.BaseTuple) else [kind])]
        if any(map(_is_text, items)) and any(is_number(plain(kind)) for kind in kinds):
            return "A number never equals text. Name states with an IntEnum, and compare with its members."
    return None

"""Builtins and functions of `math` that numba lacks, or lacks for our types."""

import math
import operator
from typing import Any

import numpy as np
from numba.core import types

from tickfence.kernel.kinds import F64, I64
from tickfence.model import rules
from tickfence.model.indexing import no_function
from tickfence.workers.maths import elementary
from ..types import text
from ..types.arrays import Elements, ElementsLoop
from ..types.base import Emitter, Function, ModelType, as_number, is_number
from ..types.build import Arg, Emit, current, refusal
from ..types.lists import LocalList
from ..types.queries.base import Query, count_up_to_one, given
from ..types.text import TEXT
from ..types.vectors import VecType


def _reals(g: Emit, args: Any) -> list[Any]:
    return [as_number(g, arg, types.float64) for arg in args]


def _dist(p: Any, q: Any) -> Emitter:
    rules.require_two_points(given(p), given(q))
    return types.float64, lambda g, p, q: g.compute(elementary.dist, float, *_reals(g, [*g.parts(p), *g.parts(q)]))


def _isclose(a: Any, b: Any, rel_tol: Any = None, abs_tol: Any = None) -> Emitter:
    for kind in filter(None, (a, b, rel_tol, abs_tol)):
        rules.require_comparable(given(kind))

    def emit(g: Emit, a: Arg, b: Arg, rel_tol: Arg | None, abs_tol: Arg | None) -> Any:
        tolerances = _reals(g, [rel_tol or Arg(types.float64, F64(1e-9)), abs_tol or Arg(types.float64, F64(0))])
        for tolerance in tolerances:
            g.fail_if(g.builder.fcmp_ordered("<", tolerance, F64(0)), "ValueError: tolerances must be non-negative")
        return g.compute(elementary.isclose, bool, *_reals(g, [a, b]), *tolerances)

    return types.boolean, emit


def _log_to_base(x: Any, base: Any) -> Emitter:
    return types.float64, lambda g, *args: g.compute(elementary.log_to_base, float, *_reals(g, args))


def _length(query: Any) -> Emitter:
    return query.attribute("count")[0].plan(query)


def _emptiness(symbol: str) -> Function:
    def plan(items: Any) -> Emitter:
        count = count_up_to_one if isinstance(items, Query) else items.length
        return types.boolean, lambda g, own: g.builder.icmp_signed(symbol, count(g, own), I64(0))

    return Function("bool", plan)


def _range_backwards(numbers: range) -> range:
    return range(numbers.start + (len(numbers) - 1) * numbers.step, numbers.start - numbers.step, -numbers.step)


def _items_backwards(items: Any) -> Any:
    return [items[index] for index in range(len(items) - 1, -1, -1)]


def _reversed(items: Any) -> Emitter:
    if isinstance(items, Elements):
        return (loop := ElementsLoop(items, is_backwards=True)), loop.begin
    raise refusal(f"`reversed` takes a range, a list, a tuple or an array, and not a {items}. Put it in list(...).")


# Whatever their arguments are.
REPLACEMENTS: dict[Any, Function] = {
    math.dist: Function("math.dist", _dist),
    math.isclose: Function("math.isclose", _isclose),
    reversed: Function("reversed", _reversed),
}

_LOG_TO_BASE = Function("math.log", _log_to_base)
_OF_A_QUERY: dict[Any, Any] = {
    len: Function("len", _length),
    bool: _emptiness("!="),
    operator.not_: _emptiness("=="),
    list: lambda query: [result for result in query],
    operator.contains: lambda query, entity: any(result == entity for result in query),
}
_OF_AN_ARRAY: dict[Any, Any] = {
    len: Function("len", lambda array: (types.int64, array.length)),
    **{builtin: _OF_A_QUERY[builtin] for builtin in (list, operator.contains)},
    sorted: lambda array: sorted(item for item in array),
}
_OF_A_LIST: dict[Any, Any] = {
    len: _OF_AN_ARRAY[len],
    **{builtin: _OF_A_QUERY[builtin] for builtin in (bool, operator.not_, operator.contains)},
}
_OF_TEXT: dict[Any, Any] = {
    bool: Function("bool", text.truth("!=")),
    operator.not_: Function("not", text.truth("==")),
    operator.contains: Function("in", text.is_among),
}
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_WHOLE_ARRAY = [getattr(operator, form + name) for name in _OPERATORS for form in ("", "i")]
_WHOLE_ARRAY += [*(getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "not_")), abs, bool]
_EQUALITIES = operator.eq, operator.ne
_OF_A_SEQUENCE: dict[Any, Any] = {
    sum: lambda items: sum(item for item in items),
    min: lambda items: min(item for item in items),
    max: lambda items: max(item for item in items),
    any: lambda items: any(item for item in items),
    all: lambda items: all(item for item in items),
}
_SUM_FROM: Any = lambda items, start: sum((item for item in items), start)  # noqa: E731
_OF_RESULTS = {
    sum: "A query's results cannot be added. Say what to add, as in sum(other.energy for other in ...).",
    **dict.fromkeys((min, max, sorted), rules.NO_ORDER),
}


def _is_our_sequence(kind: Any) -> bool:
    """One that numba's own reductions cannot take: it is of a type of ours, or it holds vectors."""
    if isinstance(kind, types.List | types.UniTuple):
        return isinstance(kind.dtype, VecType)
    return isinstance(kind, ModelType) and isinstance(kind, types.IterableType) and not isinstance(kind, VecType)


def _find(builtin: Any, kinds: list[Any]) -> Any:
    if builtin is math.log and len(kinds) == 2 and all(map(is_number, kinds)):
        return _LOG_TO_BASE
    if builtin is REPLACEMENTS[reversed] and isinstance(kinds[0], types.RangeType):
        return _range_backwards
    if builtin is REPLACEMENTS[reversed] and isinstance(kinds[0], types.Sequence | types.UniTuple | types.Array):
        return _items_backwards
    if TEXT in kinds and builtin in _OF_TEXT and not isinstance(kinds[0], LocalList | types.List):
        return _OF_TEXT[builtin]
    if TEXT in kinds and builtin in (*_WHOLE_ARRAY, len, int, float, min, max) and builtin not in _EQUALITIES:
        raise refusal(f"{text.USES}. Do more in Python, and keep the answer in a field.")
    if isinstance(kinds[0], Query):
        if builtin in _OF_RESULTS and len(kinds) == 1 and isinstance(kinds[0].iterator_type.yield_type, ModelType):
            raise refusal(_OF_RESULTS[builtin])
        if builtin in _OF_A_QUERY:
            return _OF_A_QUERY[builtin]
    if isinstance(kinds[0], Elements) and builtin in _OF_AN_ARRAY:
        return _OF_AN_ARRAY[builtin]
    if isinstance(kinds[0], LocalList) and builtin in _OF_A_LIST:
        return _OF_A_LIST[builtin]
    is_numpy = isinstance(builtin, np.ufunc) or str(getattr(builtin, "__module__", "")).startswith("numpy")
    if (is_numpy or builtin in _WHOLE_ARRAY) and any(isinstance(kind, Elements) for kind in kinds):
        raise refusal(no_function(getattr(builtin, "__name__", "")))
    if _is_our_sequence(kinds[0]):
        return _OF_A_SEQUENCE.get(builtin) if len(kinds) == 1 else _SUM_FROM if builtin is sum else None
    return None


def overload_of(callee: Any, kinds: list[Any]) -> Any:
    """The `Function` that a builtin or an operator means for arguments of these types, or None to leave it to numba."""
    found = _find(getattr(callee, "typing_key", callee), kinds) if kinds else None
    return found if found is None or isinstance(found, Function) else current.get().helper_type(found)

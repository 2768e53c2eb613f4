"""Expand `query.where(test)` into a loop that fills a sieve, in the untyped IR, so lambdas may use any variable."""

from typing import Any

from numba.core import ir

from ..source.fingerprint import helper_of
from ..toolchain.numba_internals import Typed
from ..types import sieves
from .flow import Code
from .passes import assignments, constant, definition


def _method_call(function: Any, call: Any, name: str) -> Any:
    """The receiver and the one argument, if this is a call of a method of this name."""
    method: Any = definition(function, call.func) if getattr(call, "op", "") == "call" else None
    if getattr(method, "op", "") != "getattr" or method.attr != name or len(call.args) + len(call.kws) != 1:
        return None
    return method.value, call.args[0] if call.args else call.kws[0][1]


def _filter_in(function: Any, call: Any) -> Any:
    """The query and the test, if this is a call of `where` with a function."""
    found = _method_call(function, call, "where")
    test = found and definition(function, found[1])
    return (
        found if getattr(test, "op", "") == "make_function" or (test and helper_of(constant(function, test))) else None
    )


def _chained_sample(function: Any, where: Any) -> Any:
    """The statement that samples the result of a `where` at once, as in `.where(test).sample(1)`."""
    for statement in assignments(function) if where.target.is_temp else ():
        if (found := _method_call(function, statement.value, "sample")) and definition(
            function, found[0]
        ) is where.value:
            return statement
    return None


def _sift(code: Code, query: Any, test: Any, k: Any) -> Any:
    sieve = code.call(Typed(sieves.OPEN), query)

    def body(item: Any, loop: Any) -> None:
        code.leave_if(code.apply(test, item), False, onward := code.new_label())
        code.call(Typed(sieves.KEEP), sieve, loop, item)
        code.jump(onward)

    code.loop(query if k is None else code.call(Typed(sieves.CANDIDATES), sieve, query, k), body, code.new_label())
    return sieve if k is None else code.apply(code.assign(ir.Expr.getattr(sieve, "sample", code.loc)), k)


def expand_filter(function: Any, spent: list[Any]) -> bool:
    """Expand one `where`, if any is left. `spent` gains the expressions that may now be unused."""
    where = next((each for each in assignments(function) if _filter_in(function, each.value)), None)
    if where is None:
        return False
    (query, test), sample = _filter_in(function, where.value), _chained_sample(function, where)
    statement, k = sample or where, sample and _method_call(function, sample.value, "sample")[1]
    spent += [definition(function, each.value.func) for each in (where, sample) if each]
    if sample:
        where.value = ir.Const(None, where.loc)
    label, body = next((label, b.body) for label, b in function.blocks.items() if any(s is statement for s in b.body))
    at, code = [each is statement for each in body].index(True), Code(function, label, statement.loc)
    code.extend(body[:at])
    code.assign(_sift(code, query, test, k), statement.target)
    code.end(*body[at + 1 :])
    return True

"""Expand `.where(test)`, `nearest(..., where=test)` and weighted samples into loops, so lambdas may use any variable.

The results of a `where` are those that pass at its line. If they are only looped over, counted, sampled or filtered
again, the test is *fused* into each of those uses, with copies of the variables that it reads. `tested.py` finds where
that could give other results, and the system is then compiled again with that `where` listing them at its line.
"""

import inspect
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from numba.core import ir, types

from tickfence.model.rules import NO_TEST, TEST_CHANGES
from tickfence.model.source.bytecode import codes_in, instructions_of
from tickfence.model.source.places import Place
from ...source.constants import LIST_EDITS
from ...toolchain.numba_internals import Typed, definitions
from ...types.base import Emitter, Function
from ...types.build import Emit, Mark, Where, current, refusal
from ...types.queries import sifting
from ...types.queries.base import Query
from ...types.queries.sifting import Goal
from ...types.records import is_mutable
from ..passes import assignments, constant, definition
from ..updates import sources_of
from .flow import Code, cells_of, rewriting

_PARAMETERS = {
    "where": lambda test: None,
    "count": lambda: None,
    "sample": lambda k, weight=None: None,
    "nearest": lambda archetype, center, k, max_distance=None, where=None: None,
    "nearest_neighbors": lambda archetype, k, max_distance=None, where=None: None,
}
NAMES = _PARAMETERS.keys() - {"count"}  # a closure that has one may need expanding


@dataclass(frozen=True)
class _Test:
    where: Where
    callee: Any
    maker: Any  # the expression that made it, if it is a closure
    cells: list[Any]  # the values of its variables at the line of the `where`


_Use = Callable[[Any, list[_Test]], None]  # rewrites a use of a `where`, given the query that it filters and the tests


def _method_call(function: Any, call: Any, *names: str) -> tuple[Any, dict[str, Any]] | None:
    """The receiver and the arguments by name, if this is a call of one of these methods."""
    method: Any = definition(function, call.func) if getattr(call, "op", "") == "call" else None
    if getattr(method, "op", "") != "getattr" or method.attr not in names or call.vararg:
        return None
    try:
        given = inspect.signature(_PARAMETERS[method.attr]).bind(*call.args, **dict(call.kws)).arguments  # type: ignore[arg-type]
    except TypeError:
        return None
    return None if isinstance(constant(function, method.value), ModuleType) else (method.value, given)


def _is_constant(function: Any, variable: Any, value: Any) -> bool:
    node = definition(function, variable)
    return isinstance(node, ir.Const | ir.Global) and type(node.value) is type(value) and node.value == value


def _may_be_test(function: Any, variable: Any) -> bool:
    node = variable and definition(function, variable)
    return isinstance(node, ir.Global | ir.FreeVar | ir.Arg) or getattr(node, "op", "") in ("make_function", "getattr")


def _where_in(function: Any, call: Any) -> tuple[Any, Any] | None:
    found = _method_call(function, call, "where")
    return (found[0], found[1]["test"]) if found and _may_be_test(function, found[1]["test"]) else None


# Tests


def _marking(where: Where, moment: Any) -> Typed:
    return Typed(Function("where", lambda: (types.none, lambda g: g.build.trail.append(Mark(where, moment)))))


def _opening(where: Where, edits: bool) -> Typed:
    """The function that marks its line. It is given the query, and the variables and defaults of the test."""

    def plan(query: Any, *cells: Any) -> Emitter:
        if not isinstance(query, Query):
            raise refusal(f"`.where` filters a query, and this is a {query}. Use an `if` in a loop or a comprehension.")

        def emit(g: Emit, *_: Any) -> None:
            where.reads_mutable |= any(map(is_mutable, cells))
            if edits and any(map(is_mutable, cells)):
                raise g.build.error(TEST_CHANGES.format(change="change a list"), in_debug_mode=True)
            g.build.trail.append(Mark(where, "line"))

        return types.none, emit

    return Typed(Function("where", plan))


def _take_test(code: Code, query: Any, callee: Any, is_fused: bool) -> _Test:
    function, where = code.function, Where(Place(code.loc.filename, code.loc.line), is_fused)
    maker = each if getattr(each := definition(function, callee), "op", "") == "make_function" else None
    cells, values, codes = [], [], list(codes_in(maker.code)) if maker else []
    for cell in cells_of(function, maker) if maker else ():
        is_closure = getattr(definition(function, cell), "op", "") == "make_function"
        where.reads_mutable |= is_closure  # it has variables of its own
        cells.append(cell if is_closure else code.assign(cell))
        values += cells[-1:] * (not is_closure)
    steps = (step for each in codes for step in instructions_of(each))
    if any(step.opname == "STORE_DEREF" and step.argval in codes[0].co_freevars for step in steps):
        raise current.get().error(TEST_CHANGES.format(change="assign to a variable"), where.place, in_debug_mode=True)
    edits = any(name in LIST_EDITS for each in codes for name in each.co_names)
    code.call(_opening(where, edits), query, *values, *[maker.defaults] if maker and maker.defaults else [])
    return _Test(where, callee, maker, cells)


def _arguments(code: Code, test: _Test, item: Any) -> list[Any]:
    """Those of a closure: the item, and then its defaults."""
    count, defaults = test.maker.code.co_argcount, test.maker.defaults
    if count != 1 and not (count and defaults):
        raise current.get().error(NO_TEST.format(what="`where`", start=".where("), test.where.place)
    indices = range(1 - count, 0)
    return [item, *(code.assign(ir.Expr.static_getitem(defaults, at, code.constant(at), code.loc)) for at in indices)]


def _leave_unless_passed(code: Code, tests: list[_Test], item: Any, failed: int) -> None:
    for test in tests:
        code.call(_marking(test.where, "start"))
        if test.maker:
            verdict = code.inline_body(test.maker, _arguments(code, test, item), test.cells, code.new_label())
        else:
            verdict = code.apply(test.callee, item)
        code.call(_marking(test.where, "end"))
        code.leave_if(verdict, False, failed)


def _loop(code: Code, items: Any, tests: list[_Test], on_pass: Callable[[Any, Any], Any], done: int) -> None:
    """`on_pass` is given each item that passes, and the iterator."""

    def body(item: Any, loop: Any) -> None:
        _leave_unless_passed(code, tests, item, onward := code.new_label())
        on_pass(item, loop)
        code.jump(onward)

    code.loop(items, body, done)


# What is done with those that pass


def _open(code: Code, query: Any, goal: Goal, k: Any = None, weight: Any = None) -> Any:
    opening = sifting.opening(goal, k is not None and _is_constant(code.function, k, 1))
    return code.call(Typed(opening), query, k or code.constant(None), weight or code.constant(None))


def _sift(code: Code, query: Any, tests: list[_Test], goal: Goal, k: Any = None, weight: Any = None) -> Any:
    state, again = _open(code, query, goal, k, weight), code.new_label()
    code.jump(again)
    candidates = code.call(Typed(sifting.CANDIDATES), state)
    _loop(
        code, candidates, tests, lambda item, loop: code.call(Typed(sifting.KEEP), state, loop, item), code.new_label()
    )
    if goal is Goal.NEAREST:
        code.leave_if(code.call(Typed(sifting.WIDEN), state), True, again)
    return code.call(Typed(sifting.CLOSE), state)


def _count(code: Code, query: Any, tests: list[_Test]) -> Any:
    count = code.constant(0)
    _loop(code, query, tests, lambda *_: code.operate(operator.add, count, code.constant(1), count), code.new_label())
    return count


def _any(code: Code, query: Any, tests: list[_Test], if_any: bool) -> Any:
    answer, done = code.constant(not if_any), code.new_label()
    candidates = code.call(Typed(sifting.CANDIDATES), _open(code, query, Goal.ANY))
    _loop(code, candidates, tests, lambda *_: code.leave_if(code.constant(if_any, answer), if_any, done), done)
    return answer


def _defer(tests: list[_Test]) -> None:
    for test in tests:
        test.where.is_deferred = True


def _test_in_loop(function: Any, step: Any, tests: list[_Test]) -> None:
    """Have the loop of an `iternext` go on to its next item if one fails."""
    _defer(tests)
    header = next(label for label, block in function.blocks.items() if any(each is step for each in block.body))
    branch, code = function.blocks[header].terminator, Code(function, -1, step.loc)
    body, branch.truebr = branch.truebr, code.new_label()
    code.label = branch.truebr
    _leave_unless_passed(code, tests, code.assign(ir.Expr.pair_first(step.target, step.loc)), header)
    code.jump(body)


# Finding the uses


class _Expander:
    def __init__(self, function: Any, spent: list[Any]) -> None:
        self._function, self._spent = function, spent

    def _readers(self, statement: Any, may_be_named: bool) -> Iterator[Any]:
        """The statements that read what one assigns, through its copies. A second variable for it counts as one."""
        names, everything = [statement.target.name], [s for b in self._function.blocks.values() for s in b.body]
        may_be_named &= statement.target.is_temp
        for name in names:  # the list grows
            for reader in everything:
                target: Any = reader.target if isinstance(reader, ir.Assign) else None
                if sum(each.name == name for each in reader.list_vars()) <= (
                    target is not None and target.name == name
                ):
                    continue
                is_copy = target is not None and isinstance(reader.value, ir.Var)
                is_copy = is_copy and all(each is statement.value for each in sources_of(self._function, target))
                if is_copy and (target.is_temp or target.name.startswith("$") or (may_be_named and name == names[0])):
                    names += [target.name] * (target.name not in names)
                else:
                    yield reader

    def _replacing(self, statement: Any, result: Callable[[Code, Any, list[_Test]], Any]) -> _Use:
        def use(query: Any, tests: list[_Test]) -> None:
            self._spent += [definition(self._function, statement.value.func)] if statement.value.op == "call" else []
            with rewriting(self._function, statement) as code:
                code.assign(result(code, query, tests), statement.target)

        return use

    def _loop_use(self, begin: Any) -> _Use | None:
        """A generator expression may ask its iterator for an iterator."""
        readers = [*self._readers(begin, False)]
        op = getattr(getattr(readers[0], "value", None), "op", "") if len(readers) == 1 else ""
        if op == "iternext":
            return lambda query, tests: _test_in_loop(self._function, readers[0], tests)
        return self._loop_use(readers[0]) if op == "getiter" else None

    def _method_use(self, method: Any) -> _Use | None:
        function, calls = self._function, [*self._readers(method, False)]
        call: Any = getattr(calls[0], "value", None) if len(calls) == 1 else None
        if _where_in(function, call):
            return lambda query, tests: self.where(calls[0], query, tests)
        if _method_call(function, call, "count"):
            return self._replacing(calls[0], _count)
        if found := _method_call(function, call, "sample"):
            return self._replacing(calls[0], partial(_sift, goal=Goal.SAMPLE, **found[1]))
        return None

    def _use(self, reader: Any) -> _Use | None:
        """How to fuse tests into a statement that reads their results, if that can be done."""
        value: Any = reader.value if isinstance(reader, ir.Assign) else None
        op = getattr(value, "op", "")
        builtin = constant(self._function, value.func) if op == "call" and len(value.args) == 1 else None
        if op in ("getiter", "getattr"):
            return self._loop_use(reader) if op == "getiter" else self._method_use(reader)
        if builtin is bool or (op == "unary" and value.fn is operator.not_):
            return self._replacing(reader, partial(_any, if_any=builtin is bool))
        return self._replacing(reader, _count) if builtin is len else None

    def where(self, statement: Any, query: Any, earlier: list[_Test]) -> None:
        """Expand a `where`, whose receiver is a query with some tests that are still to be made."""
        function, build, callee = self._function, current.get(), _where_in(self._function, statement.value)[1]  # type: ignore[index]
        uses = [*map(self._use, self._readers(statement, True))]
        is_prompt = _is_used_at_once(function, statement)
        is_kept = build.access.in_turns and not is_prompt  # its query would run anew
        is_refused = Place(statement.loc.filename, statement.loc.line) in build.unfused
        is_fused = all(uses) and len(definitions(function, statement.target.name)) == 1 and not (is_kept or is_refused)
        self._spent += [definition(function, each) for each in (statement.value.func, callee)]
        with rewriting(function, statement) as code:
            query = code.assign(query)
            tests = [*earlier, _take_test(code, query, callee, is_fused)]
            code.assign(query if is_fused else _sift(code, query, tests, Goal.ALL), statement.target)
        _defer(tests if is_fused and not is_prompt else [])
        for use in uses if is_fused else ():
            use(query, tests)  # type: ignore[misc]

    def nearest(self, statement: Any, given: dict[str, Any]) -> None:
        call, callee = statement.value, given.pop("where")
        self._spent.append(definition(self._function, callee))
        with rewriting(self._function, statement) as code:
            query = code.assign(ir.Expr.call(call.func, [], list(given.items()), call.loc))
            tests = [_take_test(code, query, callee, is_fused=False)]
            code.assign(_sift(code, query, tests, Goal.NEAREST, given["k"]), statement.target)

    def weighted(self, statement: Any, query: Any) -> None:
        given = _method_call(self._function, statement.value, "sample")[1]  # type: ignore[index]
        self._replacing(statement, partial(_sift, goal=Goal.SAMPLE, **given))(query, [])


def _is_used_at_once(function: Any, statement: Any) -> bool:
    copies = (
        each for each in assignments(function) if isinstance(each.value, ir.Var) and each.value == statement.target
    )
    return all(each.target.name.startswith("$") for each in (statement, *copies))


def _has_weight(function: Any, call: Any) -> bool:
    """With two arguments by position, it may be `ctx.sample`."""
    if not (found := _method_call(function, call, "sample")) or "weight" not in found[1]:
        return False
    node = definition(function, found[1]["weight"])
    is_text = isinstance(node, ir.Const | ir.Global | ir.FreeVar) and isinstance(node.value, str)
    return is_text or (bool(call.kws) and not _is_constant(function, found[1]["weight"], None))


def expand_filter(function: Any, spent: list[Any]) -> bool:
    """Expand one, if any is left. `spent` gains the expressions that may now be unused."""
    expander, statements = _Expander(function, spent), list(assignments(function))
    for statement in statements:
        found = _where_in(function, statement.value)
        if found and not _where_in(function, definition(function, found[0])):  # the first of a chain
            expander.where(statement, found[0], [])
            return True
    for statement in statements:
        call = _method_call(function, statement.value, "nearest", "nearest_neighbors")
        if call and _may_be_test(function, call[1].get("where")):
            expander.nearest(statement, call[1])
            return True
        if _has_weight(function, statement.value):
            expander.weighted(statement, definition(function, statement.value.func).value)
            return True
    return False

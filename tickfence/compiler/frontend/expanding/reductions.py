"""Expand `sum`, `min`, `max`, `any`, `all`, `next`, `list` and `sorted` into plain loops, in numba's untyped IR.

numba refuses a generator expression, and has no `default=`, nor a `key=` that reads a variable. A generator is inlined
where it is consumed, with a step of the reduction in place of its `yield`. Any other source gets a `for` loop. Types
are not known yet, so whatever can be looped over can be reduced.
"""

import inspect
import operator
from typing import Any, ClassVar

from numba.core import ir, types
from numba.core.imputils import lower_cast
from numba.core.registry import cpu_target

from tickfence.model.rules import NOTHING_NEXT, NOTHING_TO_CHOOSE
from tickfence.model.source.bytecode import codes_in
from tickfence.model.source.places import Place
from ...source.advice import advice_on
from ...toolchain.numba_internals import Typed, as_pass, refresh_definitions
from ...types.base import Emitter, Function, ModelType, typing_rule
from ...types.build import current
from ...types.vectors import VecType
from ..passes import assignments, constant, definition
from .filters import NAMES, expand_filter
from .flow import Code, drop_unused, renumber, rewriting
from .tuples import unroll_mixed


class _Zero(ModelType):
    """Where a sum starts. It adds as the integer 0 does, and becomes the zero of whatever type that gives."""

    def __init__(self) -> None:
        super().__init__("0")

    def unify(self, context: Any, other: Any) -> Any:
        return other if isinstance(other, VecType | types.Number) else None


@lower_cast(_Zero, VecType)
@lower_cast(_Zero, types.Number)
def _as_zero(context: Any, builder: Any, source: _Zero, to: Any, value: Any) -> Any:
    return context.get_value_type(to)(None)


def _add_to_zero(args: Any) -> Any:
    """The signature of `_Zero + x`. Only inference's first round asks; by its last, the sum has its true type."""
    if not isinstance(args[0], _Zero):
        return None
    return cpu_target.typing_context.resolve_function_type(operator.add, (types.int64, args[1]), {})


typing_rule(operator.add, _add_to_zero)


def _total(running: Any, latest: Any) -> Emitter:
    """A sum's result. Inference waits for the type of `latest`, so the code that follows never meets a `_Zero`."""
    return latest, lambda g, running, _: g.cast(running, latest)


_TOTAL = Typed(Function("sum", _total))


@as_pass
def settle_empty_sums(state: Any) -> None:
    """Make 0 of each sum whose step numba has pruned for a false constant, since it has no type to wait for."""
    function = state.func_ir
    assigned = {statement.target.name for statement in assignments(function)}
    for statement in assignments(function):
        is_call = getattr(call := statement.value, "op", "") == "call"
        if is_call and constant(function, call.func) is _TOTAL and call.args[1].name not in assigned:
            statement.value = ir.Const(0, statement.loc)


class _Reduction:
    """The IR of one reduction. It is made before the loop, takes a `step` for each item, and then gives a `result`."""

    keywords: ClassVar[set[str]] = set()
    second: ClassVar[str] = ""  # the name of a second positional argument

    def __init__(self, code: Code, done: int, options: dict[str, Any]) -> None:
        self.code, self.done, self.options = code, done, options
        self.begin()

    def begin(self) -> None:
        raise NotImplementedError

    def step(self, item: Any) -> None:
        raise NotImplementedError

    def result(self) -> Any:
        raise NotImplementedError

    def key_of(self, item: Any) -> Any:
        return self.code.apply(self.options["key"], item) if "key" in self.options else item


class _Sum(_Reduction):
    keywords: ClassVar[set[str]] = {"start"}
    second = "start"

    def begin(self) -> None:
        self.latest = self.code.variable()
        self.running = self.code.assign(self.options.get("start") or ir.Global("zero", Typed(_Zero()), self.code.loc))

    def step(self, item: Any) -> None:
        self.code.assign(self.code.operate(operator.add, self.running, item, self.latest), self.running)

    def result(self) -> Any:
        if "start" in self.options:
            return self.running
        return self.code.call(_TOTAL, self.running, self.latest)


class _Any(_Reduction):
    stops_at = True

    def begin(self) -> None:
        self.answer = self.code.constant(not self.stops_at)

    def step(self, item: Any) -> None:
        self.code.leave_if(self.code.call(bool, item, target=self.answer), self.stops_at, self.done)

    def result(self) -> Any:
        return self.answer


class _All(_Any):
    stops_at = False


class _Next(_Reduction):
    second = "default"
    if_empty: tuple[type, str] = StopIteration, NOTHING_NEXT

    def begin(self) -> None:
        self.chosen, self.after = self.code.variable(), self.code.new_label()

    def step(self, item: Any) -> None:
        self._choose(item, then=self.code.new_label())

    def result(self) -> Any:
        """Emit what happens when the loop ends with nothing chosen, and give the chosen item."""
        if "default" in self.options:
            self._choose(self.options["default"], then=self.after)
        else:
            error, message = self.if_empty
            self.code.end(ir.StaticRaise(error, (message,), self.code.loc), then=self.after)
        return self.chosen

    def _choose(self, item: Any, then: int) -> None:
        self.code.assign(item, self.chosen)
        self.code.jump(self.after, then)


class _Min(_Next):
    """`min`. As in Python, the first of equals wins. `best` and `score` have no value until `found` is true."""

    keywords: ClassVar[set[str]] = {"key", "default"}
    second, if_empty = "", (ValueError, NOTHING_TO_CHOOSE)
    beats: Any = operator.lt

    def begin(self) -> None:
        super().begin()
        self.found, self.best, self.score = self.code.constant(False), self.code.variable(), self.code.variable()

    def result(self) -> Any:
        self.code.leave_if(self.found, False, empty := self.code.new_label())
        self._choose(self.best, then=empty)
        return super().result()

    def step(self, item: Any) -> None:
        code, score = self.code, self.key_of(item)
        take, onward = code.new_label(), code.new_label()
        code.leave_if(self.found, False, take)
        code.leave_if(code.operate(self.beats, score, self.score), False, onward)
        code.jump(take)
        code.assign(item, self.best)
        code.assign(score, self.score)
        code.constant(True, self.found)
        code.jump(onward)


class _Max(_Min):
    beats = operator.gt


class _List(_Reduction):
    def begin(self) -> None:
        self.items = self._new_list()

    def _new_list(self) -> Any:
        return self.code.assign(ir.Expr.build_list([], self.code.loc))

    def _append(self, items: Any, item: Any) -> None:
        self.code.apply(self.code.assign(ir.Expr.getattr(items, "append", self.code.loc)), item)

    def step(self, item: Any) -> None:
        self._append(self.items, item)

    def result(self) -> Any:
        return self.items


def _merge_sort(items: Any, keys: Any, reverse: bool) -> Any:
    """The items by their keys. Equals keep their order, as in Python's sort and not in numba's."""
    count, width = len(items), 1
    order, merged = [index for index in range(count)], [index for index in range(count)]
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for place in range(start, stop):
                is_right = left == middle
                if left < middle and right < stop:
                    first, second = keys[order[left]], keys[order[right]]
                    is_right = first < second if reverse else second < first
                merged[place] = order[right if is_right else left]
                left, right = left + (not is_right), right + is_right
        order, merged, width = merged, order, 2 * width
    return [items[index] for index in order]


class _Sorted(_List):
    keywords: ClassVar[set[str]] = {"key", "reverse"}

    def begin(self) -> None:
        self.items, self.keys = self._new_list(), self._new_list()

    def step(self, item: Any) -> None:
        self._append(self.items, item)
        self._append(self.keys, self.key_of(item))

    def result(self) -> Any:
        reverse = self.options.get("reverse") or self.code.constant(False)
        return self.code.call(Typed(current.get().helper_type(_merge_sort)), self.items, self.keys, reverse)


_REDUCTIONS: dict[Any, type[_Reduction]] = {sum: _Sum, min: _Min, max: _Max, any: _Any, all: _All}
_REDUCTIONS |= {next: _Next, list: _List, sorted: _Sorted}
_NAMES = {*NAMES, "sort", *(builtin.__name__ for builtin in _REDUCTIONS)}


def _closure_called(function: Any, call: Any) -> Any:
    """The expression that made the closure, if this is a call of one."""
    maker = definition(function, call.func) if getattr(call, "op", "") == "call" else None
    return maker if getattr(maker, "op", "") == "make_function" else None


def _generator_in(function: Any, variable: Any) -> Any:
    """The call that made a generator expression, if the variable holds one."""
    maker = _closure_called(function, making := definition(function, variable))
    return making if maker and maker.code.co_name == "<genexpr>" else None


def _match(function: Any, call: Any) -> tuple[Any, list[Any], dict[str, Any]] | None:
    """For a call that needs expanding: its reduction, what it reduces, and its other arguments."""
    builtin = constant(function, call.func)
    reduction = next((kind for known, kind in _REDUCTIONS.items() if known is builtin), None)
    sources, options = list(call.args), dict(call.kws)
    if not (reduction and sources) or options.keys() - reduction.keywords:
        return None
    if len(sources) == 2 and reduction.second and not options:
        options[reduction.second] = sources.pop()
    if len(sources) > 1 and not (issubclass(reduction, _Min) and options.keys() == {"key"}):
        return None
    is_new_list = getattr(definition(function, sources[0]), "op", "") == "build_list" and reduction is not _Sorted
    is_ours = is_new_list or reduction in (_Next, _List) or options.keys() & _Min.keywords
    if not (is_ours or _generator_in(function, sources[0])):
        return None
    if isinstance(key := "key" in options and definition(function, options["key"]), ir.Const) and key.value is None:
        del options["key"]
    return reduction, sources, options


def _hides_reduction(function: Any, call: Any) -> bool:
    """Whether it plainly calls a comprehension, or a lambda or an inner function that may need expanding."""
    if not (maker := _closure_called(function, call)) or call.kws or len(call.args) != maker.code.co_argcount:
        return False
    is_plain = not maker.code.co_flags & (inspect.CO_GENERATOR | inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    has_name = any(_NAMES.intersection(code.co_names) for code in codes_in(maker.code))
    return is_plain and (has_name or maker.code.co_name == "<listcomp>") and not maker.code.co_kwonlyargcount


def _reduce(code: Code, reduction: Any, sources: list[Any], options: dict[str, Any], spent: list[Any]) -> Any:
    reducer = reduction(code, done := code.new_label(), options)
    if len(sources) > 1:
        for item in sources:
            reducer.step(item)
        code.jump(done)
    elif making := _generator_in(code.function, sources[0]):
        spent += [making, definition(code.function, making.func)]
        code.inline(making, done, reducer.step)
    else:
        code.loop(sources[0], lambda item, _: reducer.step(item), done)
    return reducer.result()


def _sort_as_sorted(function: Any, statement: Any, spent: list[Any]) -> bool:
    """Make `items.sort(key=...)` into `items[:] = sorted(items, key=...)`."""
    call, method = statement.value, definition(function, statement.value.func)
    if getattr(method, "op", "") != "getattr" or method.attr != "sort" or "key" not in dict(call.kws):
        return False
    spent.append(method)
    with rewriting(function, statement) as code:
        callee = code.assign(ir.Global("sorted", sorted, code.loc))
        ordered = code.assign(ir.Expr.call(callee, [method.value], call.kws, code.loc))
        whole = code.call(slice, code.constant(None), code.constant(None, statement.target))
        code.append(ir.SetItem(method.value, whole, ordered, code.loc))
    return True


def _expand_one(function: Any, spent: list[Any]) -> bool:
    """Expand one reduction, if any is left. `spent` gains the expressions that may now be unused."""
    for statement in assignments(function):
        if getattr(call := statement.value, "op", "") != "call" or call.vararg or call.varkwarg:
            continue
        if _sort_as_sorted(function, statement, spent):
            return True
        if (match := _match(function, call)) or _hides_reduction(function, call):
            spent.append(definition(function, call.func))
            with rewriting(function, statement) as code:
                result = _reduce(code, *match, spent) if match else code.inline(call, code.new_label())
                code.assign(result, statement.target)
            return True
    return False


def _advise_on_other_consumers(function: Any) -> None:
    """Refuse, with advice, a generator that goes to a known function such as `statistics.mean`."""
    for call in (statement.value for statement in assignments(function)):
        is_consumer = getattr(call, "op", "") == "call" and any(_generator_in(function, arg) for arg in call.args)
        if is_consumer and (advice := advice_on(constant(function, call.func))):
            raise current.get().error(advice, Place(call.loc.filename, call.loc.line))


@as_pass
def expand_reductions(state: Any) -> None:
    function, spent = state.func_ir, list[Any]()
    has_changed = False
    while _expand_one(function, spent) or unroll_mixed(function) or expand_filter(function, spent):
        refresh_definitions(function)
        drop_unused(function, spent)
        has_changed = True
    _advise_on_other_consumers(function)
    if has_changed:
        renumber(function)

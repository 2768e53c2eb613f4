"""A list that stays in the function that makes it, so its length can be a variable, and it can be made in lanes."""

import operator
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin
from numba.core.typing.templates import signature

from tickfence.kernel import f32
from tickfence.kernel.kinds import I64
from tickfence.workers.systems.lists import get_item, put_item
from .base import NUMBA_TYPES, Emitter, Function, ModelType, as_number, method, plain, typing_rule
from .build import Arg, Emit, current
from .tuples import chosen, flattened, index_below, rebuilt, scalars_of


class LocalList(ModelType, types.IterableType):
    """Its items are in the columns from `first` on. Its member is the address of its length."""

    members = (types.EphemeralPointer(types.int64),)

    def __init__(self, item: Any, first: int) -> None:
        self.item, self.scalars = item, scalars_of(item) or []
        kinds = ({types.float32: f32, types.float64: float}.get(scalar, int) for scalar in self.scalars)
        self.columns = list(enumerate(kinds, first))
        super().__init__(f"list of {item}", item, first)

    @property
    def iterator_type(self) -> "ListLoop":
        return ListLoop(self)

    def new(self, g: Emit, times: Arg, *items: Arg) -> Any:
        """`[*items] * times`."""
        own = Arg(self, g.make(self, cgutils.alloca_once_value(g.builder, I64(0))))
        with cgutils.for_range(g.builder, g.cast(times, types.int64)):
            for item in items:
                self.append(g, own, item)
        return own.value

    def attribute(self, name: str) -> Emitter:
        plan = METHODS[name]
        if plan is _append:
            return method(self, name, plan)
        helper = current.get().helper_type(plan, self)
        return helper, lambda g, own: g.make(helper, own.value)

    def length(self, g: Emit, own: Arg) -> Any:
        return g.builder.load(g.parts(own)[0].value)

    def put(self, g: Emit, own: Arg, index: Any, item: Arg) -> None:
        values = flattened(g, Arg(self.item, g.cast(item, self.item)))
        for column, scalar, value in zip(self.columns, self.scalars, values, strict=True):
            g.call(put_item, column, None, index, as_number(g, Arg(scalar, value), NUMBA_TYPES[column[1]]))

    def get(self, g: Emit, own: Arg, index: Any) -> Any:
        stored = [
            Arg(NUMBA_TYPES[kind], g.call(get_item, (at, kind), kind, index, g.row())) for at, kind in self.columns
        ]
        scalars = [g.cast(each, getattr(to, "dtype", to)) for each, to in zip(stored, self.scalars, strict=True)]
        return rebuilt(g, self.item, iter(scalars))

    def append(self, g: Emit, own: Arg, item: Arg) -> None:
        self.put(g, own, length := self.length(g, own), item)
        g.builder.store(g.builder.add(length, I64(1)), g.parts(own)[0].value)


class ShortList(LocalList):
    """One of a few items and a fixed length, which are variables. Its members are their addresses."""

    def __init__(self, item: Any, count: int) -> None:
        self.item, self.count, self.members = item, count, (types.voidptr,) * count
        ModelType.__init__(self, f"list of {item}", item, count)

    def new(self, g: Emit, times: Arg, *items: Arg) -> Any:
        variables = (
            cgutils.alloca_once_value(g.builder, g.cast(item, self.item)) for item in items * (self.count // len(items))
        )
        return g.make(self, *(g.builder.bitcast(each, cgutils.voidptr_t) for each in variables))

    def length(self, g: Emit, own: Arg) -> Any:
        return I64(self.count)

    def _variables(self, g: Emit, own: Arg) -> list[Any]:
        return [
            g.builder.bitcast(part.value, g.context.get_value_type(self.item).as_pointer()) for part in g.parts(own)
        ]

    def put(self, g: Emit, own: Arg, index: Any, item: Arg) -> None:
        for at, variable in enumerate(self._variables(g, own)):
            both = [Arg(self.item, value) for value in (g.builder.load(variable), g.cast(item, self.item))]
            g.builder.store(chosen(g, both, g.builder.zext(g.builder.icmp_signed("==", index, I64(at)), I64)), variable)

    def get(self, g: Emit, own: Arg, index: Any) -> Any:
        return chosen(g, [Arg(self.item, g.builder.load(variable)) for variable in self._variables(g, own)], index)


def maker_of(kind: LocalList) -> Function:
    return Function("list", lambda times, *items: (kind, kind.new))


def _append(own: LocalList, item: Any) -> Emitter:
    return types.none, own.append


def _count(items: Any, value: Any) -> int:
    return sum(item == value for item in items)


def _index(items: Any, value: Any) -> int:
    for index, item in enumerate(items):
        if item == value:
            return index
    raise ValueError("the value is not in the list")


METHODS: dict[str, Any] = {"append": _append, "count": _count, "index": _index}


def _of_items(result: Any) -> Any:
    return lambda args: signature(result(args[0]), *map(plain, args)) if isinstance(args[0], LocalList) else None


typing_rule(operator.getitem, _of_items(lambda own: own.item))
typing_rule(operator.setitem, _of_items(lambda _: types.none))


@lower_builtin(operator.getitem, LocalList, types.Integer)
def _get(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    g, (own, index) = Emit(context, builder), map(Arg, sig.args, values)
    return own.type.get(g, own, index_below(g, index, own.type.length(g, own), "list"))


@lower_builtin(operator.setitem, LocalList, types.Integer, types.Any)
def _set(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    g, (own, index, item) = Emit(context, builder), map(Arg, sig.args, values)
    own.type.put(g, own, index_below(g, index, own.type.length(g, own), "list"), item)
    return context.get_dummy_value()


class ListLoop(ModelType, types.IteratorType):
    """The state of a loop over one: the list, and the next index."""

    def __init__(self, items: LocalList) -> None:
        self.items, self.members = items, (items, types.EphemeralPointer(types.int64))
        super().__init__(f"loop over a {items}", items)

    @property
    def yield_type(self) -> Any:
        return self.items.item


@lower_builtin("getiter", LocalList)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return Emit(context, builder).make(sig.return_type, values[0], cgutils.alloca_once_value(builder, I64(0)))


@lower_builtin("iternext", ListLoop)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    g = Emit(context, builder)
    items, cursor = g.parts(Arg(sig.args[0], values[0]))
    index = builder.load(cursor.value)
    result.set_valid(has_more := builder.icmp_signed("<", index, items.type.length(g, items)))
    builder.store(builder.add(index, I64(1)), cursor.value)
    with builder.if_then(has_more, likely=True):
        result.yield_(items.type.get(g, items, index))

"""Arrays in compiled code. A value is a view: its owner's row or record, and the number of its first element."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin
from numba.core.typing.templates import signature

from tickfence.effects.compiled import BLAMED
from tickfence.kernel.kinds import I1, I64
from tickfence.model import indexing
from tickfence.model.arrays import ArrayType
from tickfence.model.rules import Refusal
from .base import Emitter, ModelType, as_number, is_whole, plain, typing_rule
from .build import Arg, Emit, refusal
from .values import assemble, numba_type, scalars_for
from .vectors import VecType


@dataclass(frozen=True)
class Source:
    """Where an array's numbers are. A `number` counts them from the first, and `owner` is the view's first member."""

    what: str  # such as Person.bag
    kind: ArrayType

    def size(self, g: Emit, axis: int) -> Any:
        return I64(self.kind.extent[axis])

    def read(self, g: Emit, owner: Any, number: Any) -> Any:
        raise NotImplementedError

    def write(self, g: Emit, owner: Any, number: Any, scalar: Any) -> None:
        raise NotImplementedError


def index_marks(index: Any) -> tuple[str, ...]:
    """The parts of an index of this type, as `indexing.count_indices` takes them."""
    marks = {types.slice2_type: ":", types.slice3_type: "::"}
    parts = map(plain, index if isinstance(index, types.BaseTuple) else [index])
    return tuple("i" if is_whole(part) else marks.get(part, f"a {part}") for part in parts)


def _clamped(g: Emit, value: Any, low: Any, high: Any) -> Any:
    b = g.builder
    value = b.select(b.icmp_signed("<", value, low), low, value)
    return b.select(b.icmp_signed(">", value, high), high, value)


def _from_start(g: Emit, index: Any, length: Any) -> Any:
    """As in Python, a negative index counts from the end."""
    return g.builder.select(g.builder.icmp_signed("<", index, I64(0)), g.builder.add(index, length), index)


class Elements(ModelType, types.IterableType):
    """An array, or what is left of one after `depth` of its indices. A slice also holds each axis's start and end."""

    def __init__(self, source: Source, depth: int = 0, is_slice: bool = False) -> None:
        self.source, self.depth, self.is_slice = source, depth, is_slice
        self.extent = source.kind.extent[depth:]  # a size of 0 is known only when the system runs
        self.ndim = len(self.extent)
        self.members = (types.int64,) * (2 + 2 * self.ndim * is_slice)
        super().__init__(f"{source.what}{'[i]' * depth}{'[:]' * is_slice}", type(source), source, depth)

    def view(self, g: Emit, owner: Any = None) -> Any:
        return g.make(self, owner or I64(0), I64(0))

    def after(self, indices: int, is_sliced: bool = False) -> Any:
        """The type that so many indices give."""
        if indices == self.ndim:
            return numba_type(self.source.kind.of.in_system)
        return Elements(self.source, self.depth + indices, self.is_slice or is_sliced)

    @property
    def iterator_type(self) -> "ElementsLoop":
        return ElementsLoop(self)

    def size(self, g: Emit, axis: int = 0) -> Any:
        """The size of a whole axis."""
        return self.source.size(g, self.depth + axis)

    def bounds(self, g: Emit, own: Arg) -> list[tuple[Any, Any]]:
        """Where the view starts and ends on each axis."""
        if not self.is_slice:
            return [(I64(0), self.size(g, axis)) for axis in range(self.ndim)]
        ends = [part.value for part in g.parts(own)[2:]]
        return list(zip(ends[::2], ends[1::2], strict=True))

    def length(self, g: Emit, own: Arg, axis: int = 0) -> Any:
        return g.builder.sub(*self.bounds(g, own)[axis][::-1])

    def attribute(self, name: str) -> Emitter:
        if name != "shape":
            raise refusal(indexing.no_attribute(name))
        kind, axes = types.UniTuple(types.int64, self.ndim), range(self.ndim)
        return kind, lambda g, own: g.context.make_tuple(g.builder, kind, [self.length(g, own, axis) for axis in axes])

    def _fail_if(self, g: Emit, is_wrong: Any, length: Any, axis: int, causes: tuple[str, str], number: Any) -> None:
        """The first cause is for a whole axis, and the second for a part of one."""
        if self.is_slice:
            g.fail_if(
                g.builder.and_(is_wrong, g.builder.icmp_signed("<", length, self.size(g, axis))), causes[1], number
            )
        g.fail_if(is_wrong, causes[0], number)

    def checked(self, g: Emit, own: Arg, axis: int, index: Arg) -> Any:
        """An index from 0."""
        given, length, what = as_number(g, g.present(index), types.int64), self.length(g, own, axis), self.source.what
        number = _from_start(g, given, length)
        cause = indexing.out_of_range(what, BLAMED, self.depth + axis, self.source.kind.extent)
        causes = cause, indexing.out_of_slice(what, BLAMED)
        self._fail_if(g, g.builder.icmp_unsigned(">=", number, length), length, axis, causes, given)
        return number

    def descend(self, g: Emit, own: Arg, indices: list[Any]) -> tuple[Any, Any]:
        """The first members of the view that some valid indices give. The second counts views of that depth."""
        b, (owner, position, *_) = g.builder, (part.value for part in g.parts(own))
        for axis, (index, (start, _)) in enumerate(zip(indices, self.bounds(g, own), strict=False)):
            position = b.add(b.mul(position, self.size(g, axis)), b.add(start, index))
        return owner, position

    def numbers(self, g: Emit, position: Any) -> list[Any]:
        width = self.source.kind.of.width
        return [g.builder.add(g.builder.mul(position, I64(width)), I64(part)) for part in range(width)]

    def get(self, g: Emit, own: Arg, indices: list[Any], slices: Sequence[Arg] = ()) -> Arg:
        (owner, position), kind = self.descend(g, own, indices), self.after(len(indices), bool(slices))
        if not isinstance(kind, Elements):
            scalars = [self.source.read(g, owner, number) for number in self.numbers(g, position)]
            return Arg(kind, assemble(g, self.source.kind.of.in_system, scalars))
        bounds = self.bounds(g, own)[len(indices) :]
        for axis, (part, (start, end)) in enumerate(zip(slices, bounds, strict=False)):
            given, length = g.context.make_helper(g.builder, part.type, part.value), g.builder.sub(end, start)
            first = _clamped(g, _from_start(g, given.start, length), I64(0), length)
            last = _clamped(g, _from_start(g, given.stop, length), first, length)
            bounds[axis] = g.builder.add(start, first), g.builder.add(start, last)
        return Arg(kind, g.make(kind, owner, position, *[end for pair in bounds for end in pair] * kind.is_slice))

    def set(self, g: Emit, own: Arg, indices: list[Any], value: Arg, slices: Sequence[Arg] = ()) -> None:
        if len(indices) < self.ndim:
            rest = self.get(g, own, indices, slices)
            rest.type.fill(g, rest, g.present(value))
            return
        owner, position = self.descend(g, own, indices)
        scalars = scalars_for(g, value, self.source.kind.of, f"An element of {self.source.what}")
        for number, scalar in zip(self.numbers(g, position), scalars, strict=True):
            self.source.write(g, owner, number, scalar)

    def fill(self, g: Emit, own: Arg, value: Arg) -> None:
        """`own[:] = value`: one value for every element, or an array or a tuple with as many on each axis."""
        b, kind = g.builder, value.type
        is_vector = self.ndim == 1 and self.source.kind.of.shape and isinstance(kind, VecType)
        if isinstance(kind, types.BaseTuple):
            self._require_length(g, own, I64(len(kind)))
            for index, part in enumerate(g.parts(value)):
                self.set(g, own, [I64(index)], part)
            return
        is_sequence, length = (
            isinstance(kind, Elements | types.Array | types.List) and not is_vector,
            self.length(g, own),
        )
        if is_sequence and getattr(kind, "ndim", self.ndim) != self.ndim:
            raise g.build.error(indexing.other_axes(self.source.what, self.ndim, kind.ndim))
        is_backwards = I1(0)  # so that in a shift, each element is read before it is overwritten
        if isinstance(kind, Elements):
            self._require_length(g, own, kind.length(g, value))
            is_backwards = b.icmp_signed(">", self.bounds(g, own)[0][0], kind.bounds(g, value)[0][0])
        elif is_sequence:
            self._require_length(g, own, g.context.get_function(len, types.int64(kind))(b, [value.value]))
        with cgutils.for_range(b, length) as loop:
            index = b.select(is_backwards, b.sub(b.sub(length, I64(1)), loop.index), loop.index)
            self.set(g, own, [index], _item(g, value, index) if is_sequence else value)

    def _require_length(self, g: Emit, own: Arg, given: Any) -> None:
        what, length = self.source.what, self.length(g, own)
        causes = indexing.other_length(what, self.extent[0], BLAMED), indexing.other_length_of_slice(what, BLAMED)
        self._fail_if(g, g.builder.icmp_signed("!=", given, length), length, 0, causes, given)

    def count_of(self, index: Any) -> int:
        """How many axes an index of this type takes away."""
        return indexing.count_indices(self.source.what, self.ndim, index_marks(index))

    def indices(self, g: Emit, own: Arg, index: Arg) -> tuple[list[Any], list[Arg]]:
        """The checked whole numbers of an index, and the slices that follow them."""
        parts = g.parts(index) if isinstance(index.type, types.BaseTuple) else [index]
        count = self.count_of(index.type)
        return [self.checked(g, own, axis, part) for axis, part in enumerate(parts[:count])], parts[count:]

    def numbers_at(self, g: Emit, own: Arg, index: Arg) -> list[Any]:
        """The numbers of the element at an index."""
        return self.numbers(g, self.descend(g, own, self.indices(g, own, index)[0])[1])


def _item(g: Emit, sequence: Arg, index: Any) -> Arg:
    kind = sequence.type
    if isinstance(kind, Elements):
        return kind.get(g, sequence, [index])
    found = g.context.typing_context.resolve_function_type(operator.getitem, (kind, types.int64), {})
    return Arg(found.return_type, g.context.get_function(operator.getitem, found)(g.builder, [sequence.value, index]))


def _typed(result: Any) -> Any:
    def rule(args: Any) -> Any:
        if not isinstance(own := plain(args[0]), Elements):
            return None
        try:
            return signature(
                result(own, own.count_of(plain(args[1])), ":" in index_marks(plain(args[1]))),
                own,
                *map(plain, args[1:]),
            )
        except Refusal as error:
            raise refusal(str(error)) from None

    return rule


typing_rule(operator.getitem, _typed(Elements.after))
typing_rule(operator.setitem, _typed(lambda *_: types.none))


@lower_builtin(operator.getitem, Elements, types.Any)
def _get(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    g, (own, index) = Emit(context, builder), map(Arg, sig.args, values)
    return own.type.get(g, own, *own.type.indices(g, own, index)).value


@lower_builtin(operator.setitem, Elements, types.Any, types.Any)
def _set(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    g, (own, index, value) = Emit(context, builder), map(Arg, sig.args, values)
    indices, slices = own.type.indices(g, own, index)
    own.type.set(g, own, indices, value, slices)
    return context.get_dummy_value()


class ElementsLoop(ModelType, types.IteratorType):
    """The state of a loop along an array's first axis: the array, and the next index."""

    def __init__(self, array: Elements, is_backwards: bool = False) -> None:
        self.array, self.is_backwards, self.members = array, is_backwards, (array, types.EphemeralPointer(types.int64))
        super().__init__(f"loop over {array}", array, is_backwards)

    def begin(self, g: Emit, array: Arg) -> Any:
        return g.make(self, array.value, cgutils.alloca_once_value(g.builder, I64(0)))

    @property
    def yield_type(self) -> Any:
        return self.array.after(1)


@lower_builtin("getiter", Elements)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return sig.return_type.begin(Emit(context, builder), Arg(sig.args[0], values[0]))


@lower_builtin("iternext", ElementsLoop)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    """Take the next element. After the last it reads the whole axis's first, which even an empty parameter has."""
    g = Emit(context, builder)
    array, cursor = g.parts(Arg(sig.args[0], values[0]))
    index = builder.load(cursor.value)
    has_more = builder.icmp_signed("<", index, length := array.type.length(g, array))
    place = builder.add(length, builder.not_(index)) if sig.args[0].is_backwards else index
    result.set_valid(has_more)
    first = builder.neg(array.type.bounds(g, array)[0][0])
    result.yield_(array.type.get(g, array, [builder.select(has_more, place, first)]).value)
    builder.store(builder.add(index, I64(1)), cursor.value)

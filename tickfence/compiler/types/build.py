"""The state of one system's compilation, and the handle with which our types emit code."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.errors import TypingError

from tickfence.effects.access import Access
from tickfence.effects.bindings import Bank, Binding, Column, Salt
from tickfence.effects.compiled import CompileOptions, Loop
from tickfence.effects.hints import KEPT_WHERE, Hint
from tickfence.effects.resources import Resource
from tickfence.effects.tables import Tables
from tickfence.errors import ModelError
from tickfence.kernel.kinds import I64, register_type
from tickfence.model.source.places import Place, located
from tickfence.shm_layout.basics import GOLDEN
from tickfence.shm_layout.storage.schema import FieldType, Schema
from tickfence.workers.systems import accessors

REFUSAL_MARKS = "«»"
# In a trail, an assignment to `me.pos`. A `Place` there is a query for neighbours, and an int is a call.
MOVES = "moves"
DRAWS = Resource("the random draws of `me`")


@dataclass(frozen=True)
class Touch:
    """In a trail, a read or a write."""

    resource: Resource
    is_write: bool
    place: Place


@dataclass(frozen=True)
class Mark:
    """In a trail, the line of a `where`, or the start or the end of a call of its test."""

    where: "Where"
    moment: Literal["line", "start", "end"]


@dataclass(eq=False)
class Where:
    place: Place
    is_fused: bool = True  # its tests are made where its results are used, and not at its line
    reads_mutable: bool = False  # its test reads a variable that holds something like a list
    is_deferred: bool = False  # other statements may run between its line and a call of its test


def refusal(message: str) -> Exception:
    """An error to raise during type inference. numba adds the line, and the marks delimit our message in its text."""
    return TypingError(message.join(REFUSAL_MARKS))


@dataclass(frozen=True)
class Marker:
    """A function that numba's code only declares. Linking defines it as an inline kernel with these constants."""

    kernel: Any
    constants: tuple[Any, ...]
    is_arithmetic: bool  # it is inlined before lanes are made, and widened like the user's own code
    signature: Any
    place: Place | None = None  # of an assignment


@dataclass
class Build:
    """All that is gathered while one system is compiled for one archetype."""

    system: str
    access: Access
    target: CompileOptions
    helper_type: Any  # `functions.Helper`, for the types that it is built from
    archetypes: set[type] = field(default_factory=set)  # the classes that it names, which have the methods
    markers: dict[Marker, str] = field(default_factory=dict)
    failures: list[tuple[Place, str]] = field(default_factory=list)  # where it can fail, and how if that is known
    loops: list[Loop] = field(default_factory=list)  # one for each site of a query
    unrolled_sites: set[int] = field(default_factory=set)  # those whose loop lanes unroll, and so never open
    functions: dict[tuple[Any, ...], Any] = field(default_factory=dict)  # typed, or None while being typed
    called: list[tuple[Any, Place]] = field(default_factory=list)  # those that are lowered, and from where
    calls: dict[str, Place] = field(default_factory=dict)  # each symbol, and the first line that calls it
    counted: dict[int, FieldType] = field(default_factory=dict)  # by the binding of its partials, a total's type
    binned: dict[int, Any] = field(default_factory=dict)  # by the binding of its bins, an array total's scalar
    reads_adjacent: bool = False  # it runs over a raster, and looks at the cells beside `me`
    prefetches: dict[tuple[Any, tuple[Any, ...]], None] = field(default_factory=dict)
    widenings: list[Place] = field(default_factory=list)  # where arithmetic takes a float32 to float64
    unrolling: set[str] = field(default_factory=set)  # the functions that have loops to unroll
    link_queries: list[str] = field(default_factory=list)  # the link of each site that reads lists
    trail: list[Any] = field(default_factory=list)  # what the block that is being lowered does, for `trails/`
    unfused: frozenset[Place] = frozenset()  # the lines of `where` whose results would otherwise be stale
    has_codes: bool = False  # a choice among constant texts is a code, as a field's value is
    hints: list[Hint] = field(default_factory=list)
    list_columns: int = 0  # of its local lists
    tables: Tables = field(default_factory=dict)

    @property
    def me(self) -> Schema:
        return self.access.me

    def bind(self, binding: Binding) -> int:
        return self.access.index_of(binding)

    def binding_at(self, index: int) -> Any:
        return list(self.access.bindings)[index]

    def own_column(self, bank: Bank, column: int) -> int:
        return self.bind(Column(bank, self.me.name, column))

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        """Add to the trail what a block reads and writes, whether or not that is new."""
        access, known = self.access, (self.access.reads, self.access.writes)
        access.reads, access.writes = touched = {}, {}  # type: ignore[var-annotated]
        try:
            yield
        finally:
            access.reads, access.writes = known
            for is_write, own, new in zip((False, True), known, touched, strict=True):
                self.trail += [Touch(resource, is_write, place) for resource, place in new.items()]
                own |= {resource: place for resource, place in new.items() if resource not in own}

    def note_kept(self, query: Any) -> None:
        """Note that the results of a `where` are listed at its line."""
        if query.description.name == "all" or (query.description.lanes == "radius" and not self.access.in_turns):
            self.hints.append(Hint(self.access.place, KEPT_WHERE))

    def failure_number(self, message: str = "") -> int:
        """The number, from 1, by which a kernel blames the present line."""
        if (failure := (self.access.place, message)) not in self.failures:
            self.failures.append(failure)
        return self.failures.index(failure) + 1

    def error(self, message: str, place: Place | None = None, in_debug_mode: bool = False) -> ModelError:
        """The error for code that does not compile. With `in_debug_mode`, debug mode refuses it too."""
        place = place or self.access.place
        error = ModelError(located(place, f"System '{self.system}' does not compile. {message}"))
        error.uncompiled_at = None if in_debug_mode else place
        return error


current: ContextVar[Build] = ContextVar("build")


@dataclass(frozen=True)
class Arg:
    type: Any
    value: Any


class Emit:
    """Emits LLVM IR at a builder's position, for the system being compiled."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder, self.build = context, builder, current.get()

    def _indexed(self, constants: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(self.build.bind(each) if isinstance(each, Binding) else each for each in constants)

    def call(self, kernel: Any, constants: tuple[Any, ...], returns: Any, *args: Any, inlined: bool = False) -> Any:
        """Call an inline kernel. `returns` is a kind, or None."""
        if not getattr(self.builder.module, "is_ours", False):  # numba would load it at once, with the marker unknown
            raise refusal("A library function cannot read an entity or run a query. Use a loop, or a comprehension.")
        result = ir.VoidType() if returns is None else register_type(returns)
        signature, markers = ir.FunctionType(result, [arg.type for arg in args]), self.build.markers
        place = self.build.access.place if kernel in (accessors.set_own, accessors.set_local) else None
        marker = Marker(kernel, self._indexed(constants), inlined, signature, place)
        name = markers.setdefault(marker, f"tf.{kernel.function.__name__}.{len(markers)}")
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def compute(self, kernel: Any, returns: Any, *args: Any) -> Any:
        return self.call(kernel, (), returns, *args, inlined=True)

    def word(self, binding: Binding, kind: Any = int) -> Any:
        return self.call(accessors.get_word, (binding, kind), kind)

    def prefetch(self, kernel: Any, *constants: Any) -> None:
        self.build.prefetches[kernel, self._indexed(constants)] = None

    def constant(self, value: Any, kind: Any = int) -> Any:
        return register_type(kind)(value)

    def cast(self, arg: Arg, to: Any) -> Any:
        return self.context.cast(self.builder, arg.value, arg.type, to)

    def present(self, arg: Arg) -> Arg:
        """Unwrap an optional value. The tick fails if it is None."""
        return Arg(arg.type.type, self.cast(arg, arg.type.type)) if isinstance(arg.type, types.Optional) else arg

    def parts(self, arg: Arg) -> list[Arg]:
        """The members of one of our values, or the items of a tuple."""
        members = getattr(arg.type, "members", arg.type)
        return [Arg(kind, self.builder.extract_value(arg.value, index)) for index, kind in enumerate(members)]

    def make(self, kind: Any, *members: Any) -> Any:
        value = self.context.get_value_type(kind)(None)
        for index, member in enumerate(members):
            value = self.builder.insert_value(value, member, index)
        return value

    def blame(self, message: str = "", *number: Any) -> None:
        self.call(accessors.blame, (self.build.failure_number(message),), None, *number)

    def fail_if(self, condition: Any, message: str, *number: Any) -> None:
        """Emit a check that fails the tick. A message without a final full stop gets a general remedy added.

        An int64 `number` takes the place of `BLAMED` in it.
        """
        with cgutils.if_unlikely(self.builder, condition):
            self.blame(message, *number)
            self.context.call_conv.return_user_exc(self.builder, RuntimeError)
            self.builder.block.blamed = True

    def row(self) -> Any:
        return self.call(accessors.get_local, ("row", int), int)

    def draw(self, steps: int = 1) -> Any:
        """Advance the entity's random stream, and return its state."""
        self.build.bind(Salt())
        self.build.trail.append(Touch(DRAWS, True, self.build.access.place))
        step = I64((steps * GOLDEN + 2**63) % 2**64 - 2**63)
        state = self.builder.add(self.call(accessors.get_local, ("draws", int), int), step)
        self.call(accessors.set_local, ("draws", int), None, state)
        return state

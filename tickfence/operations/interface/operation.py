"""An operation is a method of `ctx`. It is written once, and the compiler and debug mode both follow it.

Its function takes an `Access` and a `Given` for each argument, or None for one that is left out. It refuses
what the rules forbid, notes its effects in the `Access`, and returns a `Call`. The call's `run` then does the work
through a `Caller`, which in the compiler emits code, and in debug mode runs each kernel at once.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias

from tickfence.effects.access import Access
from tickfence.effects.bindings import Binding
from tickfence.model.rules import Given, Refusal
from tickfence.shm_layout.storage.schema import FieldType, Schema

# The arguments that decide an operation's effects. Debug mode plans for every value that they could have.
Declared: TypeAlias = Annotated[Given, "a class of the model"]
Entity: TypeAlias = Annotated[Given, "an entity"]
FieldName: TypeAlias = Annotated[Given, "the name of a field"]
OrNone: TypeAlias = Annotated[Given | None, "an argument for which None means the same as leaving it out"]
Extreme: TypeAlias = Annotated[Given | None, "min, max or None"]
FieldOrNone: TypeAlias = Annotated[Given | None, "the name of a field, or None"]

GIVEN_NONE = Given("None")

Scalar: TypeAlias = Any  # a number: in the compiler an LLVM value, and in debug mode a Python one
Value: TypeAlias = Any  # an argument of the operation, which only the `Caller` can take apart


class Caller(Protocol):
    """The system in which an operation runs. A `kind` is `int`, `float`, `f32` or `bool`."""

    def call(self, kernel: Any, constants: tuple[Any, ...], returns: Any, *scalars: Scalar) -> Scalar:
        """Call an inline kernel. Each `Binding` among its constants arrives as `frame.word` takes it."""

    def compute(self, kernel: Any, returns: Any, *scalars: Scalar) -> Scalar:
        """Call an inline kernel that is plain arithmetic. Lanes widen it as they do the system's own code."""

    def constant(self, value: Any, kind: Any = int) -> Scalar: ...

    def word(self, binding: Binding, kind: Any = int) -> Scalar: ...

    def fail_if(self, condition: Scalar, message: str, *number: Scalar) -> None:
        """Fail the tick. A message with no final full stop gets a general remedy. `number` replaces its `BLAMED`."""

    def row(self) -> Scalar:
        """The row of `me`."""

    def position(self) -> list[Scalar]:
        """Where `me` is now, in float32."""

    def draw(self, steps: int = 1) -> Scalar:
        """Advance the random stream of `me`, and give its state."""

    def prefetch(self, kernel: Any, *constants: Any) -> None:
        """Ask for `kernel(*constants, table, cluster, slots, is_sparse)` before some slots of a cluster run."""

    # Taking arguments apart

    def number(self, value: Value, kind: Any) -> Scalar: ...

    def vector_parts(self, vector: Value, kind: Any) -> list[Scalar]: ...

    def row_of(self, entity: Value) -> Scalar:
        """An entity's row, or a newborn's offset."""

    def id_of(self, entity: Value) -> Scalar: ...

    def field(self, entity: Value, name: str) -> Value:
        """What `entity.name` gives in the system."""

    def field_scalars(self, value: Value, kind: FieldType, what: str, must_fit: bool = False) -> list[Scalar]:
        """A value as one number for each column of a field. Unless it `must_fit`, it may be beyond a narrow one."""

    def element_columns(self, entity: Value, field: str, index: Value) -> list[Scalar]:
        """The columns of one element of an array field, counted from the field's first. A wrong index fails."""

    def planes(self, planes: Value, schema: Schema) -> Scalar:
        """What stands for a frustum's planes among a query's inputs."""

    def weighted_index(self, weights: Value, fraction: Scalar) -> Scalar:
        """What `distributions.weighted_index` gives."""

    def unless_none(self, value: Value, use: Callable[[Value], Scalar]) -> Scalar:
        """The whole number `use(value)`, or 0 if the value is None."""


# What an operation can give. A number is given by its kind, and `run` returns that number. Queries are in `asking.py`.


@dataclass(frozen=True)
class VectorOf:
    """A vector, whose parts `run` returns."""

    dims: int


@dataclass(frozen=True)
class FloatsOf:
    """A tuple of floats, which `run` returns."""

    count: int


@dataclass(frozen=True)
class EntityOf:
    """An entity, whose row `run` returns."""

    schema: Schema
    is_newborn: bool = False  # a turn has just made it


@dataclass(frozen=True)
class RecordOf:
    """A newborn or a new event, in the buffer of a binding.

    `run` returns its offset, and a dict of the fields that do not take their defaults: each a value or a whole number.
    """

    schema: Schema
    buffer: Binding


class Call(NamedTuple):
    returns: Any
    run: Callable[..., Any]  # of a `Caller`, and the value of each argument


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    declare: Callable[..., Call]
    signature: inspect.Signature  # of `declare`; any default is None
    is_attribute: bool = False  # it is read, as `ctx.tick` is, and not called
    takes_none: bool = False  # an argument may prove to be None when it runs. For any other, that fails the tick
    source: Any = None  # the function or kernel that it is made from, if that is not `declare`

    def __str__(self) -> str:
        return f"ctx.{self.name}({', '.join(list(self.signature.parameters)[1:])})"

    def call(self, access: Access, arguments: Sequence[Given | None]) -> Call:
        """Check some arguments, and note the effects in `access`. None stands for one that was left out."""
        pairs = zip(list(self.signature.parameters.values())[1:], arguments, strict=True)
        omissible = OrNone, Extreme, FieldOrNone
        return self.declare(access, *(None if g is GIVEN_NONE and p.annotation in omissible else g for p, g in pairs))

    @functools.cached_property
    def source_hash(self) -> str:
        """For the keys of compiled code, so that an edit is noticed also in an operation from outside the package."""
        function = getattr(self.source, "function", self.declare)
        return hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).hexdigest()


def operation(declare: Callable[..., Call], name: str = "", **traits: Any) -> Operation:
    """The operation of a function's parameters, and by default of its name."""
    return Operation(name or declare.__name__, declare, inspect.signature(declare), **traits)


def living(method: str, given: Given) -> Schema:
    """The archetype of an argument that must be an entity of the world."""
    if given.is_newborn:
        remedy = "Assign its fields instead."
        raise Refusal(f"ctx.{method} cannot take a newborn, which does not exist until the fence. {remedy}")
    if not given.entity:
        raise Refusal(f"ctx.{method} takes an entity, such as `me` or a query's result, and not {given.text}.")
    return given.entity


def archetype_of(method: str, given: Given) -> Schema:
    if not given.archetype:
        raise Refusal(f"The first argument of ctx.{method} is an archetype, such as Boid, and not {given.text}.")
    return given.archetype

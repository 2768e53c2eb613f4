"""The rules for fields and for `ctx`'s arguments. The compiler applies them to types, and debug mode to values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from tickfence.errors import ModelError, suggest
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.schema import GEOMETRY, Field, FieldType, Schema
from .field_types import ExtremeType

T = TypeVar("T")

# What a system is told when it misuses a field, a parameter or a total.
SETS_ID = "An entity's id is read-only. Add a field of your own to hold a number."
SETS_OTHER = (
    "A system assigns only to `me`, and this is '{name}' of another {owner}. With `@system(order=\"random\")`, "
    'entities take turns and may change each other. To keep them all at once, use `ctx.add(other, "{name}", amount)` '
    'or `ctx.set(other, "{name}", value)`, or let that entity change itself in a system of its own.'
)
LOOKS_AFTER_MOVING = (
    "It has moved `me`, and now asks for the {name} neighbours, which it sees as they were when it began. That would "
    'set a new place among old ones. Split it into a system that moves and one that looks, or use order="random".'
)
SETS_PARAMETER = "Parameters are read-only in a system. Change '{name}' with `world.set`, in a hook."
SETS_TOTAL = "A total is a sum over entities, and cannot be set. Change '{name}' with `+=` or `-=`."
SETS_BIN = "A total is a sum over entities, and cannot be set. Change an element, as in `totals.{name}[i] += amount`."
SETS_EXTREME = "'{name}' is a {kind}, and cannot be set. Write `totals.{name} = {choose}(totals.{name}, value)`."
SETS_STRANGER = "{what} is of type {kind}, which holds {kind.holds}, and {number} is no member."
SETS_FLOAT = "{what} holds {kind.holds}, and this is a float. Wrap it in {cast}()."
READS_NEWBORN_ID = "A newborn has no id until the fence. Give it its parent's id instead, in a field of its own."
READS_GEOMETRY = (
    "A system cannot read or assign {owner}.geometry. Ask about it with a query, ctx.containing, ctx.closest_point or "
    "ctx.point_in, and keep a number such as its area in a field."
)
SETS_TEXT = "{what} is text, and this is {given}. Give it another field of text, or a constant."
READS_OWN_TOTAL = "It adds to {name}, so the sum is not known yet. Read it in a later system."
READS_OWN_EVENTS = (
    "It takes turns, and both emits and reads {name} events, so those sent to one whose turn is past would never be "
    "seen. Assign the receiver's fields instead, or read them in a later system."
)
NO_TEST = "{what} takes a lambda, a helper or a method, as in `{start}lambda other: other.coins > 0)`."
TEST_CHANGES = (
    "The test of a `where` may run any number of times, so it must not {change}. Do that in the loop, under an `if`."
)
NO_ORDER = "Entities have no order. Say what to compare, as in min(query, key=lambda other: other.energy)."
NOTHING_NEXT = "next() found nothing. Give it a default, as in next((...), None)."
NOTHING_TO_CHOOSE = "min() or max() had nothing to choose from; give it a default="


def lookup(owner: str, fields: Mapping[str, T], name: str, error: Callable[[str], Exception]) -> T:
    """`fields[name]`, or an `error` that suggests the nearest name."""
    if name not in fields:
        raise error(f"{owner} has no field '{name}'. {suggest(name, fields)}")
    return fields[name]


def field_of(schema: Schema, name: str, error: Callable[[str], Exception]) -> Field:
    """A field that a system names."""
    if name == GEOMETRY and schema.has_geometry:
        raise error(READS_GEOMETRY.format(owner=schema.name))
    if name in schema.undeclared:
        raise error(f"This {schema.name} has no field '{name}', though the world's has. Declare it here too.")
    return lookup(schema.name, schema.by_name, name, error)


class Refusal(ModelError):
    """A broken rule. The compiler or debug mode adds the system and the line."""


@dataclass(frozen=True)
class Given:
    """What the rules know of an argument: the compiler from its type, and debug mode from its value."""

    text: str = ""  # for a message
    is_number: bool = False
    is_whole: bool = False
    length: int = 0  # of a vector or a tuple of numbers
    row_lengths: tuple[int, ...] | None = ()  # those known before running; None if it has no rows
    is_row_of_numbers: bool = False  # it can be looped over, and has one axis
    index_marks: tuple[str, ...] = ()  # as an index of an array, its parts as `indexing.count_indices` takes them
    literal: str | int | None = None  # its value, if that is a constant in the system's text
    entity: Schema | None = None  # its archetype, if it is an entity
    is_newborn: bool = False
    archetype: Schema | None = None  # if it is the class of one
    event: EventSchema | None = None  # likewise
    extreme: str = ""  # "min" or "max", if it is that builtin


def require_number(given: Given, what: str, whole: bool = False) -> None:
    if not (given.is_whole if whole else given.is_number):
        remedy = "Wrap it in int()." if given.is_number else f"It is {given.text}."
        raise Refusal(f"{what} must be a {'whole ' if whole else ''}number. {remedy}")


def require_points(method: str, schema: Schema, **points: Given) -> None:
    """The archetype must have positions, and each point as many axes."""
    if not schema.dims:
        raise Refusal(f"ctx.{method} needs positions, and {schema.name} has no field `pos`. Add one, or use ctx.get.")
    for name, point in points.items():
        if point.length != schema.dims:
            wanted = f"a Vec{schema.dims}, as {schema.name}.pos is"
            raise Refusal(f"`{name}` of ctx.{method} must be {wanted}, not {point.text}.")


def require_two_points(p: Given, q: Given) -> None:
    if not 0 < p.length == q.length:
        raise Refusal(f"math.dist takes two vectors or tuples of one length, and not {p.text} and {q.text}.")


def require_comparable(given: Given) -> None:
    if not given.is_number:
        raise Refusal(f"math.isclose takes numbers, and not {given.text}. For vectors, test (a - b).length().")


def moves_static(schema: Schema) -> str:
    remedy = (
        "Its geometry places it, and only `world.write` changes that" if schema.has_geometry else "Remove static=True"
    )
    return f"moves or resizes {schema.name}, which is static. {remedy}."


def sets_total(name: str, kind: FieldType) -> str:
    """What a system is told when it changes a total in another way than the total's own."""
    if kind.extent:
        return SETS_BIN.format(name=name)
    if isinstance(kind, ExtremeType):
        return SETS_EXTREME.format(name=name, kind=kind, choose=kind.reduction.name.lower())
    return SETS_TOTAL.format(name=name)

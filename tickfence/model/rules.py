"""The rules for the arguments of `ctx`'s methods. The compiler applies them to types, and debug mode to values."""

from dataclasses import dataclass

from tickfence.errors import ModelError
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, Field, Schema


class Refusal(ModelError):
    """A broken rule. The compiler or debug mode adds the system and the line."""


@dataclass(frozen=True)
class Given:
    """What the rules know of an argument."""

    text: str = ""
    is_number: bool = False
    is_whole: bool = False
    length: int = 0  # of a vector or a tuple of numbers
    row_lengths: tuple[int, ...] | None = ()  # those known before running; None if it has no rows


def require_number(given: Given, what: str, whole: bool = False) -> None:
    if not (given.is_whole if whole else given.is_number):
        remedy = "Wrap it in int()." if given.is_number else f"It is {given.text}."
        raise Refusal(f"{what} must be a {'whole ' if whole else ''}number. {remedy}")


def require_archetype(method: str, given: Given, is_archetype: bool) -> None:
    if not is_archetype:
        raise Refusal(f"The first argument of ctx.{method} is an archetype, such as Boid, and not {given.text}.")


def require_points(method: str, schema: Schema, **points: Given) -> None:
    """The archetype must have positions, and each point as many axes."""
    if not schema.dims:
        raise Refusal(f"ctx.{method} needs positions, and {schema.name} has no field `pos`. Add one, or use ctx.get.")
    for name, point in points.items():
        if point.length != schema.dims:
            wanted = f"a Vec{schema.dims}, as {schema.name}.pos is"
            raise Refusal(f"`{name}` of ctx.{method} must be {wanted}, not {point.text}.")


def require_ends(method: str, dims: int, a: Given, b: Given) -> None:
    if not a.length == b.length == dims:
        raise Refusal(f"ctx.{method} takes two Vec{dims}, as the world is {dims}D, and not {a.text} and {b.text}.")


def require_birthplace(schema: Schema, pos: Given | None) -> None:
    if pos:
        require_points("spawn(..., pos)", schema, pos=pos)
    elif schema.dims:
        raise Refusal(f"A new {schema.name} needs a position: `ctx.spawn({schema.name}, pos=...)`.")


def require_living(method: str, given: Given, is_entity: bool, is_newborn: bool) -> None:
    if is_newborn:
        remedy = "Assign its fields instead."
        raise Refusal(f"ctx.{method} cannot take a newborn, which does not exist until the fence. {remedy}")
    if not is_entity:
        raise Refusal(f"ctx.{method} takes an entity, such as `me` or a query's result, and not {given.text}.")


def is_addable(field: Field) -> bool:
    return field.name not in ("id", *PLACE_FIELDS) and field.type.scalar is not bool


def require_addable(field: Field) -> None:
    if not is_addable(field):
        remedy = "Add to a numeric field of your own, and let the entity act on it."
        raise Refusal(f"ctx.add cannot change '{field.name}'. {remedy}")

"""What a system is told when it misuses a field, a parameter or a total: the same words compiled and in debug mode."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from tickfence.errors import suggest

T = TypeVar("T")

SETS_ID = "An entity's id is read-only. Add a field of your own to hold a number."
SETS_OTHER = (
    "A system assigns only to `me`, and this is '{name}' of another {owner}. "
    'Use `ctx.add(other, "{name}", amount)`, or let that entity change itself in a system of its own.'
)
SETS_PARAMETER = "Parameters are read-only in a system. Change '{name}' with `world.set`, in a hook."
SETS_TOTAL = "A total is a sum over entities, and cannot be set. Change '{name}' with `+=` or `-=`."
SETS_FLOAT = "{what} holds {kind.holds}, and this is a float. Wrap it in {cast}()."
READS_NEWBORN_ID = "A newborn has no id until the fence. Give it its parent's id instead, in a field of its own."
READS_TEXT = "{owner}.{name} is text, which only `grid`, `setup` and hooks can read. Use an int or a bool."
READS_OWN_TOTAL = "It adds to {name}, so the sum is not known yet. Read it in a later system."


def lookup(owner: str, fields: Mapping[str, T], name: str, error: Callable[[str], Exception]) -> T:
    """`fields[name]`, or an `error` that suggests the nearest name."""
    if name not in fields:
        raise error(f"{owner} has no field '{name}'. {suggest(name, fields)}")
    return fields[name]

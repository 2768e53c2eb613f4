"""How two declarations of one name go together: the world's, and an older, a newer or a partial one."""

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

from tickfence.errors import ConfigError
from tickfence.model.arrays import ArrayType
from tickfence.model.field_types import EnumType
from tickfence.shm_layout.storage.converting import can_become, converted
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.schema import GEOMETRY, PLACE_FIELDS, Field, FieldType, Schema

Members = tuple[tuple[str, int], ...]

_OPTIONS = ("static", "swept", "cell_size", "margin")


class Lineage(NamedTuple):
    """What a world remembers of the versions of an archetype, a raster, a link or an event."""

    owner: str = ""  # the module that may change it. A checkpoint may be too old to say
    former: frozenset[tuple[str, str]] = frozenset()  # the name and the type of each field of the versions before
    left: frozenset[str] = frozenset()  # the fields that the owner's version lacks
    serial: int = -1  # of the owner's class

    def had(self, field: Field) -> bool:
        return (field.name, repr(field.type)) in self.former


def clash(known: Schema, other: Schema, remedy: str = "Give it the same fields, or another name.") -> ConfigError:
    noun = "the event " * isinstance(known, EventSchema)
    return ConfigError(f"This world already has {noun}{known}, and this is {other}. {remedy}")


def require_same_sort(known: Schema, other: Schema, is_owner: bool = False) -> None:
    """Refuse what no version may change. It may leave the options out, but the owner not those that change results."""
    sorts = [
        (type(each), each.is_hex, getattr(each, "directed", 0), [end.name for end in each.ends])
        for each in (known, other)
    ]
    if sorts[0] != sorts[1]:
        raise clash(known, other, "Declare it the same way, or give it another name.")
    for option in _OPTIONS:
        if getattr(other, option) not in (getattr(known, option), None, *[False] * (not is_owner)):
            raise ConfigError(
                f"This world already has {known.name} with {option}={getattr(known, option)}, and this declares "
                f"{option}={getattr(other, option)}. Declare it the same way, or give it another name."
            )


def _moved(now: FieldType, members: Members) -> list[str]:
    """Those members of an older enum whose names or numbers now mean something else."""
    changed = (member for member in members if member not in now.members)
    return [f"{name}={number}" for name, number in changed if name in dict(now.members) or number in now.names]


def require_same_numbers(schema: Schema, known: Field, older: Members, holder: str = "this") -> None:
    """Code has an enum's numbers built in."""
    if moved := _moved(known.type.item, older):
        raise ConfigError(
            f"{schema.name}.{known.name} is now of type {known.type.item!r}, and {holder} still has {moved[0]}. Keep "
            "the members' numbers, or submit each module that has the enum at once, or remove those first."
        )


def holding_all(known: Field, declared: Field) -> Field:
    """A field that holds the world's values, and on which the declaration's code can run."""
    now, members = known.type.item, dict(declared.type.item.members)
    if not _moved(now, declared.type.item.members):
        return known
    for name, _ in now.members:
        members.setdefault(name, max(members.values()) + 1)
    kind: FieldType = EnumType.of(now.name, members)
    kind = ArrayType.holding(kind, known.type.extent) if known.type.extent else kind
    return _as_seen(dataclasses.replace(known, type=kind), known)


def _as_seen(known: Field, declared: Field | None) -> Field:
    """A field of the world's, with a declaration's default if that fits it."""
    if declared is None or declared.type == known.type:
        return declared or known
    with contextlib.suppress(ConfigError):
        value = converted(
            np.reshape(declared.default, (1, *declared.type.shape)).astype(declared.type.dtype), declared, known, str
        )[0]
        return dataclasses.replace(known, default=known.type.as_default(known.type.from_numpy(value)))
    return known


def seen_by(known: Schema, declared: Schema, lineage: Lineage, ends: tuple[Schema, ...] = ()) -> Schema:
    """The world's schema with the defaults of a declaration, which may have fewer fields, and earlier types."""
    require_same_sort(known, declared)
    for field in declared.fields:
        if (own := known.by_name.get(field.name)) is None or (own.type != field.type and not lineage.had(field)):
            changing = f", or change it by submitting '{lineage.owner}', which declared it first" * bool(lineage.owner)
            raise clash(known, declared, f"Give it the same fields, or another name{changing}.")
        require_same_numbers(known, own, field.type.item.members)
    fields = tuple(_as_seen(field, declared.by_name.get(field.name)) for field in known.fields)
    undeclared = tuple(field.name for field in known.fields if field.name not in declared.by_name)
    return dataclasses.replace(known, fields=fields, ends=ends, undeclared=undeclared)


def succeeded_by(known: Schema, declared: Schema, is_owner: bool) -> Schema:
    """The world's schema once it is declared anew by its owner, or by one that may be. What that lacks is kept."""
    require_same_sort(known, declared, is_owner)
    for field in declared.fields:
        old = known.by_name.get(field.name)
        is_place = field.name in PLACE_FIELDS or (field.name == GEOMETRY and declared.has_geometry)
        if is_place and not isinstance(known, EventSchema) and (old is None or old.type != field.type):
            raise clash(
                known, declared, f"'{field.name}' places it, and so cannot come or change. Give it another name."
            )
        if old and not can_become(old.type, field.type):
            raise ConfigError(
                f"{known.name}.{field.name} is of type {old.type!r}, and no value would survive a change to "
                f"{field.type!r}. Give the new field another name."
            )
    left = (field for field in known.fields if field.name not in declared.by_name)
    return dataclasses.replace(known, fields=(*declared.fields, *left))

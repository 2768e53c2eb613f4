"""Check the ends that Python or a file gives for new links, and find them by a key."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tickfence.errors import ConfigError, suggest
from tickfence.shm_layout.storage.interned import code_of
from tickfence.shm_layout.storage.links import ENDS, LinkSchema
from tickfence.shm_layout.storage.schema import ID, FieldType, Schema
from tickfence.shm_layout.structs import NONE
from ..archetypes.population import Population
from ..archetypes.registry import Registry
from .nodes import Numbers, rows_of

Place: TypeAlias = Callable[[int], str]  # names a row in a message


@dataclasses.dataclass(frozen=True)
class _ById:
    registry: Registry
    end: Population
    next_id: int
    kind: FieldType = ID.type  # of the values that name an end

    def __call__(self, ids: Numbers, place: Place) -> Numbers:
        is_issued = not len(ids) or (ids.min() > 0 and ids.max() < self.next_id)
        wrong = rows_of(self.end, ids if is_issued else ids.clip(0, self.next_id)) == NONE
        if wrong.any():
            row = int(np.argmax(ids == 0 if (ids == 0).any() else wrong))
            raise ConfigError(f"{place(row)} is {ids[row]}, which {self._fault(int(ids[row]))}")
        return ids

    def _fault(self, given: int) -> str:
        by_key = f"give {self.end.name} a field with these numbers, and name it in `spawn_from(..., key='field')`"
        if given == 0:
            return f"is no id. If the ends are numbered from 0, {by_key}, or index the ids that `spawn` gave."
        if not 0 < given < self.next_id:
            return f"was never issued as an id. Use ids from `spawn` or `read`, or {by_key}."
        for other in self.registry:
            if given in other.store.column(0)[other.store.live_rows()]:
                return f"is a {other.name}, and not a {self.end.name}. Check the order of the ends."
        return f"is dead. Leave the row out, or take ids from `read({self.end.name})`."


@dataclasses.dataclass(frozen=True)
class _ByKey:
    end: Population
    key: str

    def __post_init__(self) -> None:
        schema = self.end.store.schema
        if self.key not in schema.by_name:
            raise ConfigError(f"key={self.key!r} is no field of {schema.name}. {suggest(self.key, schema.by_name)}")
        if (
            (kind := schema.by_name[self.key].type).shape
            or kind.dtype.kind not in "iu"
            or kind.is_interned > kind.is_text
        ):
            raise ConfigError(
                f"key={self.key!r} is of type {kind} in {schema.name}. Use a field of whole numbers or text."
            )

    @property
    def kind(self) -> FieldType:
        """The type of the values that name an end. An enum's members may be given by name."""
        kind = self.end.store.schema.by_name[self.key].type
        return kind if kind.members or kind.is_text else ID.type

    def _shown(self, value: Any) -> str:
        return repr(value) if self.kind.is_text else self.kind.names.get(int(value), str(value))

    def __call__(self, given: Numbers, place: Place) -> Numbers:
        store, name = self.end.store, self.end.name
        rows = store.live_rows()
        rows = rows[np.argsort(store.gather(self.key, rows), kind="stable")]
        keys, ids = store.gather(self.key, rows), store.gather("id", rows)
        if len(twice := np.flatnonzero(keys[1:] == keys[:-1])):
            first, second = sorted(ids[twice[0] : twice[0] + 2])
            shared = self._shown(store.decoded(self.key, keys[twice[:1]])[0])
            both = f"{name} {first} and {name} {second} both have {self.key} = {shared}"
            raise ConfigError(f"key={self.key!r} is not unique: {both}. Give each its own, or use another field.")
        numbers = np.fromiter(map(code_of, given), np.int64, len(given)) if self.kind.is_text else given
        if (missing := ~np.isin(numbers, keys)).any():
            shown = self._shown(given[row := int(missing.argmax())])
            raise ConfigError(f"{place(row)} is {shown}, and no {name} has that {self.key}. Spawn it first.")
        return ids[np.searchsorted(keys, numbers)]


Finder: TypeAlias = _ById | _ByKey  # from what was given for one end to checked ids


def require_own_ids(registry: Registry, schema: Schema, key: Any) -> None:
    """Refuse an edge list without a key if its ends were loaded with other ids, which it may still mean."""
    for end in (end.name for end in schema.ends if key is None and registry[end.name].had_other_ids):
        raise ConfigError(
            f"{end} was loaded from a table with a column 'id', and got new ids, so the ends of {schema.name} could "
            "mean either. For the table's, load them into a field, as in columns={'id': 'code'}, and give key='code'. "
            "For this world's, give key='id'."
        )


def finders(registry: Registry, schema: Schema, next_id: int, key: Any = None) -> dict[str, Finder]:
    """What finds each end of a link from the values given. `key` is a field of both ends, or a pair of fields."""
    if not isinstance(schema, LinkSchema):
        if key is not None:
            raise ConfigError(f"`key` finds the ends of links, and {schema.name} is no link. Leave it out.")
        return {}
    keys = key if isinstance(key, tuple | list) else (key, key)
    if key is not None and not (len(keys) == len(ENDS) and all(isinstance(name, str) for name in keys)):
        raise ConfigError(f"key={key!r} must name a field of both ends, or be a pair of names, one for each.")
    ends = (registry[end.name] for end in schema.ends)
    return {
        name: _ById(registry, end, next_id) if field is None else _ByKey(end, field)
        for name, end, field in zip(ENDS, ends, keys, strict=True)
    }

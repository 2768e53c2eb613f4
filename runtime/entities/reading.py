"""`World.read` and `World.write` of some entities, at a cost that follows their number."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE
from ..archetypes.population import Population
from . import inputs
from .kind import Entities


def chosen_fields(schema: Schema, fields: Any) -> list[str]:
    """The names of the fields to read: those given, in the caller's order, or with None all."""
    if fields is None:
        return list(schema.by_name)
    names = [fields] if isinstance(fields, str) or not isinstance(fields, Iterable) else list(fields)
    if not all(isinstance(name, str) for name in names):
        raise ConfigError(f"fields={fields!r} must be names, such as ['pos'].")
    own = [inputs.field_named(schema, name).name for name in names if name != "id" or "id" not in schema.by_name]
    return ["id", *own] if "id" in schema.by_name else own


def _living_rows(population: Population, ids: NDArray[np.int64]) -> NDArray[np.int64]:
    rows = population.rows_of(ids)
    if len(rows) and rows.min() == NONE:
        row = int(np.argmin(rows))
        raise ConfigError(f"The id {ids[row]} in row {row} is not a living {population.name}. Take ids from `read`.")
    return rows


def read(entities: Entities, archetype: Any, ids: Any, fields: Any) -> dict[str, NDArray[Any]]:
    population = entities.registry.find(archetype)[0]
    store, names = population.store, chosen_fields(population.store.schema, fields)
    if ids is None:
        rows, found = store.rows_by_id(), {}
    else:
        found = {"id": np.array(inputs.id_array(ids, entities.shared.next_id))}
        rows = _living_rows(population, found["id"])
    unread = [name for name in names if name not in found]
    return found | {
        name: store.places(rows) if name == "pos" else store.decoded(name, store.gather(name, rows)) for name in unread
    }


def write(entities: Entities, archetype: Any, ids: Any, fields: dict[str, Any]) -> None:
    population, schema = entities.registry.find(archetype)
    for name in (name for name in schema.fixed if name in fields):
        raise ConfigError(f"A link's '{name}' cannot be written. Destroy the link, and spawn another.")
    wanted = inputs.id_array(ids, entities.shared.next_id)
    _, values = inputs.columns(population.store, schema, len(wanted), fields, "`ids` has")
    if not fields:
        raise ConfigError("`write` was given no field to change. Name each, as in `write(A, ids, energy=1)`.")
    rows = _living_rows(population, wanted)
    if (twice := inputs.least_repeated(wanted)) is not None:
        raise ConfigError(f"The id {twice} is given twice, so its value would be ambiguous. Give each once.")
    with entities.editing(population):
        population.write(rows, values)

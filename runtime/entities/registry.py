"""The archetypes that a world knows, by name."""

import contextlib
import ctypes
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from tickfence.errors import CapacityError, ConfigError, TickfenceError, suggest
from tickfence.model.declare import Archetype
from tickfence.model.signature import is_kind
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.settings import Grid
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.storage.store import Store
from .population import Population

MAX_ARCHETYPES = 256
_OPTIONS = ("static", "swept", "cell_size", "margin")


class Registry:
    def __init__(self, arena: Arena, shared: SharedWorld, grid: Grid) -> None:
        self.arena, self._shared = arena, shared
        self.grid = grid  # for archetypes still to come
        self.margin: float | None = None
        self.revision = 0  # rises when an archetype comes or goes
        self._populations: dict[str, Population] = {}
        block = arena.block(8 * MAX_ARCHETYPES)
        shared.tables, self._addresses = block.address, block.array(np.int64, MAX_ARCHETYPES)

    def __iter__(self) -> Iterator[Population]:
        return iter(self._populations.values())

    def __len__(self) -> int:
        return len(self._populations)

    def __getitem__(self, name: str) -> Population:
        if name not in self._populations:
            raise ConfigError(f"This world has no archetype '{name}'. {suggest(name, self._populations)}")
        return self._populations[name]

    def find(self, archetype: Any) -> tuple[Population, Schema]:
        """A class's or a name's entities, and the declaration whose defaults apply."""
        if isinstance(archetype, str):
            return self[archetype], self[archetype].store.schema
        if not is_kind(archetype, Archetype):
            raise ConfigError(f"{archetype!r} is not an archetype. Give a subclass of Archetype, or its name.")
        return self.declare(archetype._schema), archetype._schema

    @contextlib.contextmanager
    def trying(self, archetype: Any) -> Iterator[tuple[Population, Schema]]:
        """As `find`, but an archetype that is new here is forgotten if the block is refused."""
        known = len(self)
        try:
            yield self.find(archetype)
        except TickfenceError:
            self.truncate(known)
            raise

    def declare(self, schema: Schema) -> Population:
        if schema.name in self._populations:
            _require_same(self._populations[schema.name].store.schema, schema)
            return self._populations[schema.name]
        if schema.dims not in (0, len(self.grid.lo)):
            dims = len(self.grid.lo)
            remedy = f"Use a Vec{dims}, or change the Grid."
            raise ConfigError(f"{schema.name}.pos is a Vec{schema.dims}, but the grid is {dims}D. {remedy}")
        if len(self) == MAX_ARCHETYPES:
            raise CapacityError(
                f"A world can have {MAX_ARCHETYPES} archetypes. Join some, and tell them apart by a field."
            )
        grid = dataclasses.replace(self.grid, cell_size=schema.cell_size) if schema.cell_size else self.grid
        store = Store(self.arena, schema, grid, len(self))
        store.tune(grid, self.margin if schema.margin is None else schema.margin)
        self._addresses[len(self)] = ctypes.addressof(store.table)
        self._populations[schema.name] = Population(store)
        self._shared.table_count = len(self)
        self.revision += 1
        return self._populations[schema.name]

    def truncate(self, count: int) -> None:
        """Forget all but the first archetypes."""
        self._shared.table_count = count
        self.revision += 1
        while len(self) > count:
            self._populations.popitem()[1].store.release()


def _require_same(known: Schema, other: Schema) -> None:
    """A second declaration may leave the options out, but may not contradict them."""
    if known.identity != other.identity:
        raise ConfigError(
            f"This world already has {known}, and this is {other}. Give it the same fields, or another name."
        )
    for option in _OPTIONS:
        if getattr(other, option) not in (getattr(known, option), False, None):
            raise ConfigError(
                f"This world already has {known.name} with {option}={getattr(known, option)}, and this declares "
                f"{option}={getattr(other, option)}. Declare it the same way, or give it another name."
            )

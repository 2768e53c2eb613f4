"""The archetypes that a world knows, by name, and the tables that other kinds of state keep beside them."""

import contextlib
import ctypes
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tickfence.errors import CapacityError, ConfigError, TickfenceError, suggest
from tickfence.model.declare import Archetype
from tickfence.model.signature import is_kind
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.settings import Grid, is_coarse, sides, wrapped_axes
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.storage.interned import Interned
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.storage.store import Store
from .population import Population

MAX_ARCHETYPES = 256
_OPTIONS = ("static", "swept", "cell_size", "margin")


class Registry:
    def __init__(self, arena: Arena, shared: SharedWorld, grid: Grid) -> None:
        self.arena, self._shared = arena, shared
        self._span(grid)
        self.interned = Interned()
        self.has_grid = True  # else that is a stand-in, and nothing may have a place
        self.margin: float | None = None
        self.revision = 0  # rises when an archetype comes or goes, or a raster takes another shape
        self.on_change: list[Callable[[], None]] = []  # called when an archetype of entities comes or goes
        self._populations: dict[str, Population] = {}
        self._agreed: dict[str, tuple[Schema, int]] = {}  # by name, the last declaration to pass, and the revision then
        # By `Schema.keeper`, what makes a table from a schema and a number. The fence never visits these tables.
        self.keepers: dict[str, Callable[[Schema, int], Rows]] = {}
        self.kept: dict[str, Rows] = {}
        self._block = block = arena.block(8 * MAX_ARCHETYPES)
        shared.tables, self._addresses = block.address, block.array(np.int64, MAX_ARCHETYPES)

    def _span(self, grid: Grid) -> None:
        self.grid = grid  # for archetypes still to come
        self.is_coarse, shared = is_coarse(grid), self._shared
        for axes in (shared.period, shared.per_period, shared.origin):
            ctypes.memset(axes, 0, ctypes.sizeof(axes))  # type: ignore[arg-type]
        for axis, (wraps, size) in enumerate(zip(wrapped_axes(grid), sides(grid), strict=True)):
            shared.period[axis], shared.per_period[axis] = size * wraps, wraps / size
            shared.origin[axis] = grid.origin[axis] if grid.origin else 0

    def __iter__(self) -> Iterator[Population]:
        return iter(self._populations.values())

    def __len__(self) -> int:
        return len(self._populations)

    def __getitem__(self, name: str) -> Population:
        if name in self.kept:
            raise ConfigError(self.kept[name].schema.refusal.format(name=name))
        if name not in self._populations:
            known = [*self._populations, *self.kept]
            raise ConfigError(f"This world has no archetype '{name}'. {suggest(name, known)}")
        return self._populations[name]

    def rows(self, name: str) -> Rows:
        """The table of anything that a system can name."""
        return self.kept[name] if name in self.kept else self[name].store

    def all_rows(self) -> list[Rows]:
        return [*(population.store for population in self), *self.kept.values()]

    def require_bank(self, name: str, column: int, bank: int) -> None:
        (self.kept[name] if name in self.kept else self[name].upkeep).require_bank(column, bank)

    def find(self, archetype: Any) -> tuple[Population, Schema]:
        """A class's or a name's entities, and the declaration whose defaults apply."""
        if isinstance(archetype, str):
            return self[archetype], self[archetype].store.schema
        if not is_kind(archetype, Archetype):
            raise ConfigError(f"{archetype!r} is not an archetype. Give a subclass of Archetype, or its name.")
        return self.declare(archetype._schema), archetype._schema

    @contextlib.contextmanager
    def trying(self, archetype: Any) -> Iterator[tuple[Population, Schema]]:
        """`find` an archetype for one block. If it is new here and the block is refused, it is forgotten again."""
        known = len(self)
        try:
            yield self.find(archetype)
        except TickfenceError:
            self.truncate(known)
            raise

    def in_world(self, schema: Schema) -> Schema:
        """A declaration as this world stores it."""
        return schema.in_world(len(self.grid.lo), self.is_coarse)

    def admit(self, schema: Schema) -> Rows:
        """Declare entities, or a table of another kind. Those take their numbers from the top."""
        if schema.keeper not in self.keepers:
            return self.declare(schema).store
        if self._is_agreed(given := schema):
            return self.kept[schema.name]
        if not self._knows(schema := self.in_world(schema)):
            number = MAX_ARCHETYPES - 1 - len(self.kept)
            rows = self.keepers[schema.keeper](schema, number)
            rows.interned = self.interned
            self._addresses[number], self.kept[schema.name] = ctypes.addressof(rows.table), rows
            self.revision += 1
        self._agreed[schema.name] = given, self.revision
        return self.kept[schema.name]

    def _is_agreed(self, schema: Schema) -> bool:
        last, revision = self._agreed.get(schema.name, (None, 0))
        return last is schema and revision == self.revision

    def adopt_defaults(self, declarations: Iterable[Schema]) -> None:
        """From now on, these declarations' defaults apply where an archetype is given by its name."""
        tables = {rows.schema.name: rows for rows in self.all_rows()}
        for schema in declarations:
            rows = tables.get(schema.name)
            if rows and rows.schema.identity == self.in_world(schema).identity:
                fields = [dataclasses.replace(f, default=schema.by_name[f.name].default) for f in rows.schema.fields]
                if any(new.default is not old.default for new, old in zip(fields, rows.schema.fields, strict=True)):
                    rows.schema = dataclasses.replace(rows.schema, fields=tuple(fields))

    def _knows(self, schema: Schema) -> bool:
        """Whether the archetype is declared. Raise if its name means something else, or if there is no room for it."""
        if schema.name in self._populations or schema.name in self.kept:
            _require_same(self.rows(schema.name).schema, schema)
            return True
        if schema.dims and not self.has_grid:
            remedy = "Make it with one, as in `World(Grid(lo=(0, 0), hi=(100, 100)))`."
            raise ConfigError(f"{schema.name} has a place, and this world has no grid. {remedy}")
        if len(self) + len(self.kept) == MAX_ARCHETYPES:
            raise CapacityError(
                f"A world can have {MAX_ARCHETYPES} archetypes. Join some, and tell them apart by a field."
            )
        return False

    def declare(self, schema: Schema) -> Population:
        if schema.refusal:
            raise ConfigError(schema.refusal.format(name=schema.name))
        if self._is_agreed(schema):
            return self._populations[schema.name]
        for needed in schema.ends:
            self.declare(needed)
        if self._knows(schema):
            self._agreed[schema.name] = schema, self.revision
            return self._populations[schema.name]
        if schema.dims not in (0, len(self.grid.lo)):
            dims = len(self.grid.lo)
            if schema.has_geometry:
                raise ConfigError(f"{schema.name} has a geometry, which is 2D, and the grid is 3D. Change the Grid.")
            remedy = f"Use a Vec{dims}, or change the Grid."
            raise ConfigError(f"{schema.name}.pos is a Vec{schema.dims}, but the grid is {dims}D. {remedy}")
        grid = dataclasses.replace(self.grid, cell_size=schema.cell_size) if schema.cell_size else self.grid
        store = Store(self.arena, self.in_world(schema), grid, len(self))
        store.interned = self.interned
        store.tune(grid, self.margin if schema.margin is None else schema.margin)
        self._addresses[len(self)] = ctypes.addressof(store.table)
        self._populations[schema.name] = Population(store)
        self._announce_change()
        return self._populations[schema.name]

    def _announce_change(self) -> None:
        self._shared.table_count, self.revision = len(self), self.revision + 1
        for listener in self.on_change:
            listener()

    @contextlib.contextmanager
    def renewed(self, grid: Grid) -> Iterator[None]:
        """Begin again with no archetype, on any grid. If the block fails, the old ones are back as they were."""
        old, addresses = (self.grid, self._populations, self.kept), self._addresses.copy()
        _, populations, kept = old

        def adopt(grid: Grid, populations: dict[str, Population], kept: dict[str, Rows]) -> None:
            self._span(grid)
            self._populations, self.kept = populations, kept
            self._announce_change()

        adopt(grid, {}, {})
        try:
            yield
        except BaseException:
            populations, kept, self._addresses[:] = self._populations, self.kept, addresses
            adopt(*old)
            raise
        finally:
            for unused in [*populations.values(), *kept.values()]:
                unused.release()  # type: ignore[attr-defined]

    def truncate(self, count: int) -> None:
        """Forget all but the first archetypes."""
        while len(self) > count:
            self._populations.popitem()[1].release()
        self._announce_change()

    def truncate_kept(self, count: int) -> None:
        """Forget all but the first tables of other kinds."""
        while len(self.kept) > count:
            self.revision += 1
            self.kept.popitem()[1].release()


def _require_same(known: Schema, other: Schema) -> None:
    """Refuse a second declaration that contradicts the first. It may leave the options out."""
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

"""The archetypes that a world knows, by name, and the tables that other kinds of state keep beside them."""

import contextlib
import ctypes
import dataclasses
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tickfence.errors import CapacityError, ConfigError, TickfenceError, suggest
from tickfence.model.declare import Archetype
from tickfence.model.loading.loader import name_of
from tickfence.model.signature import is_kind
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.spatial.settings import Grid, is_coarse, sides, wrapped_axes
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.storage.interned import Interned
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.storage.store import Store
from .population import Population
from .versions import Lineage, seen_by

MAX_ARCHETYPES = 256


def home_of(kind: Any) -> str:
    """The name of the module that defines a class."""
    return name_of(sys.modules.get(kind.__module__, kind.__module__))


class Registry:
    def __init__(self, arena: Arena, shared: SharedWorld, grid: Grid) -> None:
        self.arena, self._shared = arena, shared
        self._span(grid)
        self.interned = Interned()
        self.has_grid = True  # else that is a stand-in, and nothing may have a place
        self.margin: float | None = None
        self.revision = 0  # rises when an archetype comes or goes, or a raster takes another shape
        self.on_change: list[Callable[[], None]] = []  # called when an archetype of entities comes, goes or changes
        self._populations: dict[str, Population] = {}
        self.reforms = 0  # rises when the fields of an archetype or an event change
        self.lineages: dict[str, Lineage] = {}  # it is replaced, never edited
        self._seen: dict[str, tuple[Schema, Schema, Schema]] = {}  # by name: the last declaration, ours, and its view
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
        return self.declare(archetype._schema, archetype), self.view_of(archetype._schema)

    def view_of(self, declared: Schema) -> Schema:
        """A declaration as this world has it. One with other fields than the world's gets those, or is refused."""
        if declared.name not in self._populations and declared.name not in self.kept:
            ends = tuple(map(self.view_of, declared.ends))
            return declared if ends == declared.ends else dataclasses.replace(declared, ends=ends)
        known = self.rows(declared.name).schema
        if (last := self._seen.get(declared.name)) and last[0] is declared and last[1] is known:
            return last[2]
        ends, lineage = tuple(map(self.view_of, declared.ends)), self.lineages.get(declared.name, Lineage())
        view = seen_by(known, self.in_world(declared), lineage, ends)
        is_same = known.identity == self.in_world(declared).identity and not any(end.undeclared for end in ends)
        self._seen[declared.name] = declared, known, declared if is_same else view
        return self._seen[declared.name][2]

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

    def admit(self, schema: Schema, kind: Any = None) -> Rows:
        """Declare entities, or a table of another kind. Those take their numbers from the top."""
        if schema.keeper not in self.keepers:
            return self.declare(schema, kind).store
        if not self._knows(schema, kind):
            number = MAX_ARCHETYPES - 1 - len(self.kept)
            rows = self.keepers[schema.keeper](self.in_world(schema), number)
            rows.interned = self.interned
            self._addresses[number], self.kept[schema.name] = ctypes.addressof(rows.table), rows
            self.revision += 1
        return self.kept[schema.name]

    def adopt_defaults(self, declarations: Iterable[Schema]) -> None:
        """From now on, these declarations' defaults apply where an archetype is given by its name."""
        tables = {rows.schema.name: rows for rows in self.all_rows()}
        for schema in declarations:
            if rows := tables.get(schema.name):
                given = {(field.name, field.type): field.default for field in schema.fields}
                fields = [
                    dataclasses.replace(f, default=given.get((f.name, f.type), f.default)) for f in rows.schema.fields
                ]
                if any(new.default is not old.default for new, old in zip(fields, rows.schema.fields, strict=True)):
                    rows.schema = dataclasses.replace(rows.schema, fields=tuple(fields))

    def _knows(self, schema: Schema, kind: Any) -> bool:
        """Whether the archetype is declared. Raise if its name means something else, or if there is no room for it.

        One that is new belongs to the module of its class, `kind`, unless a module that is submitted has claimed it.
        """
        if schema.name in self._populations or schema.name in self.kept:
            self.view_of(schema)
            return True
        if schema.dims and not self.has_grid:
            remedy = "Make it with one, as in `World(Grid(lo=(0, 0), hi=(100, 100)))`."
            raise ConfigError(f"{schema.name} has a place, and this world has no grid. {remedy}")
        if len(self) + len(self.kept) == MAX_ARCHETYPES:
            raise CapacityError(
                f"A world can have {MAX_ARCHETYPES} archetypes. Join some, and tell them apart by a field."
            )
        if kind:
            self.lineages = {schema.name: Lineage(home_of(kind), serial=kind._serial)} | self.lineages
        return False

    def declare(self, schema: Schema, kind: Any = None) -> Population:
        if schema.refusal:
            raise ConfigError(schema.refusal.format(name=schema.name))
        for at, needed in enumerate(schema.ends):
            self.declare(needed, kind and kind._ends[at])
        if self._knows(schema, kind):
            return self._populations[schema.name]
        if schema.dims not in (0, len(self.grid.lo)):
            dims = len(self.grid.lo)
            if schema.has_geometry:
                raise ConfigError(f"{schema.name} has a geometry, which is 2D, and the grid is 3D. Change the Grid.")
            remedy = f"Use a Vec{dims}, or change the Grid."
            raise ConfigError(f"{schema.name}.pos is a Vec{schema.dims}, but the grid is {dims}D. {remedy}")
        grid = dataclasses.replace(self.grid, cell_size=schema.cell_size) if schema.cell_size else self.grid
        store = Store(self.arena, self._with_our_ends(self.in_world(schema)), grid, len(self))
        store.interned = self.interned
        store.tune(grid, self.margin if schema.margin is None else schema.margin)
        self._addresses[len(self)] = ctypes.addressof(store.table)
        self._populations[schema.name] = Population(store)
        self._announce_change()
        return self._populations[schema.name]

    def _with_our_ends(self, schema: Schema) -> Schema:
        ends = tuple(self[end.name].store.schema for end in schema.ends)
        return dataclasses.replace(schema, ends=ends) if ends else schema

    def note_reform(self) -> None:
        """After fields have changed. Every plan and all compiled code are then out of date."""
        for population in self:
            population.store.schema = self._with_our_ends(population.store.schema)
        self.reforms += 1
        self._announce_change()

    def _forget(self, name: str) -> None:
        self.lineages = {other: lineage for other, lineage in self.lineages.items() if other != name}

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
            has_views = any(view is not given for given, _, view in self._seen.values())
            self.reforms += bool(self.reforms or has_views or any(each.left for each in self.lineages.values()))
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
            name, population = self._populations.popitem()
            population.release()
            self._forget(name)
        self._announce_change()

    def truncate_kept(self, count: int) -> None:
        """Forget all but the first tables of other kinds."""
        while len(self.kept) > count:
            self.revision += 1
            name, rows = self.kept.popitem()
            rows.release()
            self._forget(name)

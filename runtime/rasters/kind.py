"""Rasters as a kind of state. Systems write spare banks, so a commit swaps pointers and an undo does nothing."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from tickfence.effects.compiled import names_read
from tickfence.effects.resources import Members
from tickfence.errors import ConfigError, TickfenceError, suggest
from tickfence.model.rasters import Raster
from tickfence.model.signature import is_kind
from tickfence.model.source.places import warn
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.clusters import commit_banks
from tickfence.shm_layout.storage.lattice import RasterSchema
from tickfence.shm_layout.storage.schema import Schema
from tickfence.workers.script import native, word_of
from ..archetypes.registry import Registry
from ..core.engine import Engine
from ..entities.reading import chosen_fields
from ..maps.shapes import Shapes
from ..plan.tick_plan import TickPlan
from ..state import manifest
from ..state.archive import Archive, require
from ..state.kind import KindActions, StateKind
from ..support.signals import uninterrupted
from .fusing import route_of
from .inputs import checked_fill, checked_rows, checked_write, files_among
from .store import RasterStore, Sides

if TYPE_CHECKING:
    from ..state.viewport import Inspection, Layer, Viewport

Fields = dict[str, NDArray[Any]]
_Copy = tuple[Schema, Sides, Fields]


class Rasters(StateKind):
    name = RasterSchema.keeper

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        registry.keepers[self.name] = lambda schema, number: RasterStore(registry.arena, schema, registry.grid, number)
        self._used: list[RasterStore] = []  # by the systems that are due
        self._needed: list[RasterStore] = []  # those of them that must be filled: debug mode plans for every raster
        self._savepoints: list[dict[RasterStore, _Copy]] = []  # for each open one, those edited since

    def __iter__(self) -> Iterator[RasterStore]:
        return (rows for rows in self.registry.kept.values() if isinstance(rows, RasterStore))

    @property
    def filled(self) -> list[RasterStore]:
        """The rasters that have a shape, in the order of their names."""
        return sorted((store for store in self if store.sides), key=lambda store: store.schema.name)

    # From Python

    def knows(self, kind: Any) -> bool:
        """Whether it is a raster's class, or the name of one of this world's."""
        return is_kind(kind, Raster) or (isinstance(kind, str) and any(store.schema.name == kind for store in self))

    @contextlib.contextmanager
    def _trying(self, raster: Any) -> Iterator[tuple[RasterStore, Schema]]:
        """The store, and the declaration whose defaults apply. One that is new is forgotten if the block is refused."""
        if not self.knows(raster):
            hint = suggest(raster, [store.schema.name for store in self]) if isinstance(raster, str) else ""
            name = getattr(raster, "__name__", raster)
            raise ConfigError(f"{name!r} is no raster of this world. {hint or 'For entities, use `spawn` or `write`.'}")
        known = len(self.registry.kept)
        schema = self.registry.kept[raster].schema if isinstance(raster, str) else raster._schema
        try:
            store = self.registry.admit(schema, None if isinstance(raster, str) else raster)
            yield cast(RasterStore, store), self.registry.view_of(schema)
        except TickfenceError:
            self.registry.truncate_kept(known)
            raise

    def find(self, raster: Any) -> RasterStore:
        with self._trying(raster) as (store, _):
            store.require_filled()
            return store

    def read(self, raster: Any, indices: Any, fields: Any) -> Fields:
        store = self.find(raster)
        names = chosen_fields(store.schema, fields)
        if indices is None:
            return {name: store.decoded(name, store.read(name)) for name in names}
        rows = checked_rows(store, indices)
        return {name: store.decoded(name, store.gather(name, rows)) for name in names}

    def write(self, raster: Any, indices: Any, fields: dict[str, Any]) -> None:
        store = self.find(raster)
        rows, values = checked_write(store, indices, fields)
        self._note_edit(store)
        for name, array in values.items():
            store.scatter(name, rows, array)

    def fill(self, raster: Any, shape: Any, fields: dict[str, Any]) -> None:
        with self._trying(raster) as (store, schema):
            files = files_among(store, schema, fields)
            with cast(Shapes, self.kinds[Shapes.name]).loading(file.layer for file in files.values()):
                self._fill(store, shape, fields, *checked_fill(store, schema, shape, fields, files))

    def _fill(self, store: RasterStore, shape: Any, fields: dict[str, Any], sides: Sides, values: Fields) -> None:
        if store.sides and not fields:
            message = "`fill` was given no field, so it changes nothing. Name each, as in `fill(R, food=1)`."
            if shape is None:
                raise ConfigError(message)
            warn(message)  # two modules may each make sure of its shape
        self._note_edit(store)
        with uninterrupted():
            self._set(store, sides, values)

    def _set(self, store: RasterStore, sides: Sides, values: Fields) -> None:
        if sides != store.sides:
            self.registry.revision += sides != store.laid_out  # so that plans drop the stages that were fused for it
            store.shape_as(sides)
        for name, array in values.items():
            store.write(name, array)

    def _put_back(self, store: RasterStore, schema: Schema, sides: Sides, values: Fields) -> None:
        if not store.schema.has_columns_of(schema):
            store.reform(schema, keeps_values=False)
        self._set(store, sides, values)

    def _note_edit(self, store: RasterStore) -> None:
        for saved in (saved for saved in self._savepoints if store not in saved):
            saved[store] = _copy_of(store)

    def start_afresh(self) -> None:
        for store in self:
            self._note_edit(store)
            store.empty()

    def snapshot(self) -> Callable[[], None]:
        kept = {store: _copy_of(store) for store in self}

        def put_back() -> None:
            for store, copy in kept.items():
                self._put_back(store, *copy)

        return put_back

    @contextlib.contextmanager
    def savepoint(self) -> Iterator[Callable[[], None]]:
        """Give a function that takes back the block's changes. A raster is copied only when it is first edited."""
        saved: dict[RasterStore, _Copy] = {}

        def roll_back() -> None:
            for store in (store for store in self if store in saved):
                self._put_back(store, *saved[store])

        self._savepoints.append(saved)
        try:
            yield roll_back
        finally:
            self._savepoints.pop()

    # The tick

    @property
    def is_unused(self) -> bool:
        return not self._used

    def attach(self, plan: TickPlan) -> None:
        named = names_read(plan.systems, Members, planned=True)
        self._used = [store for store in self if store.schema.name in named]
        self._needed = [store for store in self if store.schema.name in names_read(plan.systems, Members)]
        self._plan, self._routed = plan, list[Sides]()

    def before_ticks(self) -> None:
        for store in self._needed:
            store.require_filled()
        for store in self._used if self._savepoints else ():  # a `setup` is stepping the world
            self._note_edit(store)
        if (shapes := [store.sides for store in self._used]) != self._routed:
            self._plan.route, self._routed = route_of(self._plan, self.shared, self.filled), shapes

    def actions(self, run_jobs: Callable[[range], None]) -> KindActions:
        attempt = word_of(self.shared, "attempts")
        return KindActions(commit=[native(commit_banks, store.table, attempt) for store in self._used])

    # The whole state

    def save(self, archive: Archive) -> None:
        for store in self:
            entry = {**manifest.schema_entry(store.schema), "shape": list(store.sides)}
            entry |= {"hex": True} if store.schema.is_hex else {}
            archive.manifest.setdefault(self.name, []).append(entry)
            archive.arrays |= self._columns(store) if store.sides else {}

    def _columns(self, store: RasterStore) -> Fields:
        return {
            name: view
            for field in store.schema.stored
            for name, view in zip(
                field.type.column_names(f"{self.name}/{store.schema.name}/{field.name}", "."),
                store.views(field.name),
                strict=True,
            )
        }

    def restore(self, archive: Archive) -> None:
        for entry in archive.manifest.get(self.name, ()):
            schema = RasterSchema(manifest.text(entry["name"]), manifest.fields_from(entry), is_hex="hex" in entry)
            store = cast(RasterStore, self.registry.admit(schema))
            sides = tuple(manifest.whole(side, "a raster's side", 1) for side in entry["shape"])
            require(
                len(sides) in (0, store.schema.dims) and not store.sides, f"{schema.name} has a wrong shape, or two"
            )
            if sides:
                store.require_room(sides)
                store.shape_as(sides)
                for name, view in self._columns(store).items():
                    require(archive.seek(name) == (view.dtype, sides), f"'{name}' has the wrong type or shape")
                    archive.read_on(view)
                _check_members(store)

    def digest(self, hasher: Any) -> None:
        for store in self.filled:
            hasher.update(f"{'hexagonal ' * store.schema.is_hex}raster {store.schema.digested}{store.sides}".encode())
            for view in self._columns(store).values():
                hasher.update(view.data)

    def schemas(self) -> list[Schema]:
        return [store.schema for store in self]

    def reform(self, schema: Schema) -> None:
        self.registry.kept[schema.name].reform(schema)

    def codes(self) -> list[NDArray[Any]]:
        return [store.views(field.name)[0].ravel() for store in self.filled for field in store.schema.interned]

    def validate(self) -> None:
        for store in self.filled:
            _check_members(store)

    # Pictures

    def draw(self, viewport: "Viewport") -> list["Layer"]:
        from . import drawing

        stores = [store for store in self if store.sides]
        return [drawing.layer(store, viewport, store is stores[0]) for store in stores]

    def inspect(self, layer: str, key: tuple[int, ...], viewport: "Viewport") -> "Inspection | None":
        from . import drawing

        store = next((store for store in self.filled if store.schema.name == layer), None)
        return drawing.inspect(store, key, self.registry.grid.origin, viewport) if store else None


def _copy_of(store: RasterStore) -> _Copy:
    return store.schema, store.sides, {name: store.read(name) for name in store.schema.by_name if store.sides}


def _check_members(store: RasterStore) -> None:
    for field in (field for field in store.schema.fields if field.type.members):
        fault = f"{store.schema.name}.{field.name} holds a number that is no member of {field.type.item}"
        require([np.isin(view, list(field.type.names)).all() for view in store.views(field.name)], fault)


def rasters_of(engine: Engine) -> Rasters:
    return cast(Rasters, engine.kinds[Rasters.name])

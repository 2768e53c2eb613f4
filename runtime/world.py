"""`World`: the public face of a simulation. It checks arguments, and joins the features to the `Engine`."""

import contextlib
import hashlib
import inspect
import math
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tickfence.errors import ConfigError, suggest
from tickfence.model import loader
from tickfence.model.declare import Archetype
from tickfence.model.events import Event
from tickfence.model.places import warn
from tickfence.model.rasters import Raster
from tickfence.shm_layout import linux
from tickfence.shm_layout.spatial.settings import Grid, changed, lost_precision
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import NONE
from tickfence.workers.queries.catalog import QUERIES
from . import slips
from .contacts.kind import Contacts, contacts_of
from .engine import Backend, Engine, Options, compiled
from .entities import inputs
from .entities.destroy import destroy, living
from .entities.queries import QueryRunner
from .events.kind import Events, events_of
from .links.inputs import finders
from .links.kind import Links, links_of
from .modules.admission import warn_of_strangers
from .modules.launch import grid_of, parameters_of, split
from .rasters.kind import Rasters, rasters_of
from .report import TickReport
from .state.kind import StateKind

Kind: TypeAlias = type[Archetype] | str
Source: TypeAlias = str | os.PathLike[str] | ModuleType | Callable[..., Any]
Ids: TypeAlias = NDArray[np.int64]

W = TypeVar("W", bound="World")

MAX_WORKERS = 1024
_TO_COPY = "For a second world in the same state, use `world.save(path)` and `World.restore(path)`."
STATE_KINDS: list[type[StateKind]] = [Contacts, Events, Rasters, Links]  # what a world holds beside its entities


def _positive(value: Any, name: str) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) < math.inf:
        raise ConfigError(f"{name}={value!r} must be a finite number above zero.")
    return float(value)


def _backend(debug: bool) -> Backend:
    if not debug:
        return compiled
    from .debug import interpreted

    return interpreted


@contextlib.contextmanager
def _closed_on_failure(worlds: list[Any]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        for world in worlds:
            world.close()
        raise


class World:
    """A running simulation: its entities in shared memory, its workers, and the systems submitted to it.

    `workers=0` runs everything in this process; the default is one worker per usable core. A tick
    that takes over `tick_timeout` seconds fails. Use it as a context manager, or call `close`.
    """

    def __init__(
        self,
        grid: Grid,
        *,
        workers: int | None = None,
        seed: int = 0,
        dt: float = 1.0,
        name: str | None = None,
        debug: bool = False,
        tick_timeout: float | None = None,
    ) -> None:
        if not isinstance(grid, Grid):
            raise ConfigError(f"A World needs a Grid, such as Grid(lo=(0, 0), hi=(100, 100)), and was given {grid!r}.")
        if not isinstance(name, str | None):
            raise ConfigError(f"name={name!r} must be text.")
        count = linux.usable_cores() if workers is None else inputs.whole_number(workers, "workers", 0, MAX_WORKERS)
        endless = tick_timeout is None or (isinstance(tick_timeout, float) and tick_timeout == math.inf)
        timeout = None if endless else _positive(tick_timeout, "tick_timeout")
        options = Options(count, inputs.whole_number(seed, "seed", 0, 2**64 - 1), _positive(dt, "dt"), name, timeout)
        if doubt := lost_precision(grid):
            warn(doubt)
        self._engine = Engine(self, grid, options, STATE_KINDS, _backend(debug))
        self._finalizer = weakref.finalize(self, self._engine.close)
        self._queries, self._last_tick, self._last_dt = QueryRunner(), 0, options.dt
        with _closed_on_failure([self]):
            if name is not None:
                from .control.commands import listening

                self._engine.listeners.close.enter_context(listening(name, self._engine))
            self._engine.pool.start()

    @classmethod
    def load(cls, path: Source, *, params: Mapping[str, Any] | None = None, **options: Any) -> Self:
        """A world with a model's `grid`, after its `setup`, and with its systems and hooks. `options` are `World`'s."""
        if not isinstance(params, Mapping | None):
            raise ConfigError(f"params={params!r} must be a dict, such as params={{'count': 1000}}.")
        return launch(cls, loader.load(path), {str(k): v for k, v in (params or {}).items()}, options)

    @classmethod
    def restore(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """The world in a checkpoint. Submit its modules again, or remove them, before `step`."""
        from .checkpoint.reading import restore

        made: list[Self] = []

        def new_engine(grid: Grid, **options: Any) -> Engine:
            made.append(cls(grid, **options))
            return made[0]._engine

        with _closed_on_failure(made):
            restore(path, options, new_engine)
        return made[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint: all that the next tick depends on, but no code."""
        from .checkpoint.writing import save

        save(self._open, path)

    @property
    def _open(self) -> Engine:
        if not self._finalizer.alive:
            raise ConfigError("This world is closed. Use it inside its `with` block, or make a new one.")
        if os.getpid() != self._engine.owner:
            raise ConfigError("This world belongs to the process that made it. Make a new one after a fork.")
        return self._engine

    def close(self) -> None:
        """End the workers and free the memory. Closing twice is harmless."""
        if self._finalizer.alive:
            if self._engine.is_busy:
                raise ConfigError("A hook or `setup` cannot close its world. Call `world.stop()` to end the run.")
            self._last_tick, self._last_dt = self.tick, self.dt
            self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __setattr__(self, name: str, value: Any) -> None:
            is_ours = isinstance(getattr(type(self), name, None), property) or name.startswith("_")
            if "_engine" in vars(self) and not (is_ours or name in vars(self) or callable(value)):
                slips.warn_of_attribute(self._engine, name, type(self) is not World)
            super().__setattr__(name, value)

    def __copy__(self) -> Self:
        warn(f"`copy.copy(world)` is the same world under another name. {_TO_COPY}")
        return self

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise ConfigError(f"A world has processes and shared memory, so it cannot be pickled or copied. {_TO_COPY}")

    def __repr__(self) -> str:
        counts = (
            [f"{p.table.population:,} {p.name}" for p in self._engine.registry] if self._finalizer.alive else ["closed"]
        )
        return f"<World at tick {self.tick}: {', '.join(counts) or 'empty'}>"

    @property
    def tick(self) -> int:
        """The number of ticks done."""
        return self._engine.shared.tick if self._finalizer.alive else self._last_tick

    @property
    def dt(self) -> float:
        """The length of a step, which systems read as `ctx.dt`. Set it between ticks, as in a hook."""
        if "_engine" not in vars(self):  # a subclass has yet to call `__init__`
            return self._last_dt
        return self._engine.shared.dt if self._finalizer.alive else self._last_dt

    @dt.setter
    def dt(self, value: float) -> None:
        if "_engine" in vars(self):
            self._open.shared.dt = _positive(value, "dt")
        else:
            warn("`dt` is set before the world exists, so `World.__init__` will replace it. Give that `dt=`.")
            self._last_dt = value

    @property
    def rng(self) -> np.random.Generator:
        """A generator seeded with the world's seed, for `setup` and hooks."""
        return self._engine.rng

    @property
    def worker_pids(self) -> list[int]:
        return self._engine.pool.pids

    # Systems

    def submit(self, *sources: Source) -> None:
        """Add or replace systems, hooks, modules or the modules at paths. If it fails, nothing changes."""
        engine, modules = self._open, loader.load_all(sources)
        warn_of_strangers(engine.model.modules, modules)
        engine.submit(modules)

    def remove(self, name: Source) -> None:
        """Remove a module, a system or a hook. Its entities and parameters stay."""
        self._open.remove(loader.name_of(name))

    def set(self, /, **params: Any) -> None:
        """Change parameters. Nothing is compiled again."""
        self._open.set(params)
        slips.warn_of_spent_parameters(self._engine, params)

    def retune(self, *, archetype: Kind | None = None, **settings: Any) -> None:
        """Change any grid setting but `lo`, `hi` and `wrap`, or `margin`, for one archetype or for all."""
        engine = self._open
        engine.retune(None if archetype is None else [engine.registry.find(archetype)[0]], settings)

    def step(self, n: int = 1) -> TickReport:
        """Run `n` ticks, or fewer if a hook calls `stop`, and report on the last."""
        return self._open.step(inputs.whole_number(n, "n"))

    def stop(self) -> None:
        """From a hook: end the run after this tick."""
        if not self._open.is_stepping:
            warn("`world.stop()` ends the `step` that is running, and there is no run now. Call it from a hook.")
        self._engine.stopped = True

    # Entities

    def spawn(self, archetype: Kind, /, count: int | None = None, **fields: Any) -> Ids:
        """Make entities and return their ids. One value or one vector serves all rows."""
        engine = self._open
        first = engine.shared.next_id
        with engine.registry.trying(archetype) as (population, schema), engine.entities.editing(population):
            records = inputs.new_records(population.store, schema, count, fields, first)
            if len(records):
                links_of(engine).spawn(population, records)
            engine.shared.next_id += len(records)
        return np.arange(first, engine.shared.next_id)

    def spawn_from(
        self,
        archetype: Kind,
        path_or_table: Any,
        columns: Mapping[Any, str | None] | Sequence[str | None] | None = None,
        skip_rows: int | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
        key: str | tuple[str, str] | None = None,
    ) -> Ids:
        """Spawn the rows of a CSV or Parquet file, a recording, or a pandas, polars or Arrow table.

        `columns` renames (`{"lon": "x"}`), or as a list names the columns of a file with no header; None drops one.
        `skip_rows` counts the lines above the header, and `decimal` is "." or ",". What is given is not guessed.
        `key` is the field by which a link's `source` and `target` name its ends, if not by id.
        """
        from .data.loading import fields_from

        engine, options = self._open, inputs.LoadOptions(columns, skip_rows, delimiter, decimal)
        with engine.registry.trying(archetype) as (_, schema):
            ends = finders(engine.registry, schema, engine.shared.next_id, key)
            count, fields = fields_from(schema, path_or_table, options, ends)
            return self.spawn(archetype, count, **fields)

    def table(self, archetype: Kind) -> Any:
        """An Arrow table in id order, with `id` and a column per scalar, such as `pos_x`."""
        from .data.tables import table_of

        return table_of(self._store(archetype))

    def write(self, archetype: Kind, /, ids: ArrayLike, **fields: Any) -> None:
        """Set fields of living entities."""
        engine = self._open
        population, schema = engine.registry.find(archetype)
        for name in (name for name in schema.fixed if name in fields):
            raise ConfigError(f"A link's '{name}' cannot be written. Destroy the link, and spawn another.")
        wanted = inputs.id_array(ids, engine.shared.next_id)
        _, values = inputs.columns(schema, len(wanted), fields, "`ids` has")
        if not fields:
            warn("`write` was given no field, so it changes nothing. Name each, as in `write(A, ids, energy=1)`.")
        rows = population.rows_of(wanted)
        if (rows == NONE).any():
            row = int(np.argmax(rows == NONE))
            raise ConfigError(f"The id {wanted[row]} in row {row} is not a living {schema.name}. Take ids from `read`.")
        ordered = np.sort(wanted)
        if (twice := ordered[1:][ordered[1:] == ordered[:-1]]).size:
            raise ConfigError(f"The id {twice[0]} is given twice, so its value would be ambiguous. Give each once.")
        with engine.entities.editing(population):
            population.write(rows, values)

    def destroy(self, ids: ArrayLike) -> None:
        """Remove entities of any archetype, and their links. An id that is already dead is ignored."""
        engine = self._open
        found = living(engine.entities, inputs.id_array(ids, engine.shared.next_id))
        with links_of(engine).destroying(found):
            destroy(engine.entities, found)

    def _store(self, archetype: Kind) -> Store:
        return self._open.registry.find(archetype)[0].store

    def fill(self, raster: type[Raster] | str, /, shape: Sequence[int] | None = None, **fields: Any) -> None:
        """Set a raster's fields, each from one value or an array indexed `[x, y]`. The first call fixes its shape."""
        rasters_of(self._open).fill(raster, shape, fields)

    def count(self, archetype: Kind) -> int:
        rasters = rasters_of(self._open)
        return (rasters.find(archetype) if rasters.knows(archetype) else self._store(archetype)).table.population

    def read(self, archetype: Kind) -> dict[str, NDArray[Any]]:
        """Copies of `id` and every field, in id order. Vectors have shape (n, 2) or (n, 3).

        Of a raster, each field is an array of the raster's shape.
        """
        if (rasters := rasters_of(self._open)).knows(archetype):
            cells = rasters.find(archetype)
            return {name: cells.read(name) for name in cells.schema.by_name}
        store = self._store(archetype)
        rows = store.rows_by_id()
        return {name: store.gather(name, rows) for name in store.schema.by_name}

    # Queries

    def _query(self, name: str, archetype: Kind, *arguments: Any) -> Any:
        """The ids that a query finds, or a tuple of them and its details."""
        query, store = QUERIES[name], self._store(archetype)
        rows, details = self._queries.run(query, store, arguments)
        ids = store.column(0)[rows]
        return (ids, *(values[0] for values in details)) if details else ids if query.is_ordered else np.sort(ids)

    def within(self, archetype: Kind, center: ArrayLike, radius: float) -> Ids:
        """The ids within `radius` of a point, ascending."""
        return self._query("within", archetype, center, radius)

    def in_box(self, archetype: Kind, lo: ArrayLike, hi: ArrayLike) -> Ids:
        """The ids whose extent touches a box, ascending."""
        return self._query("in_box", archetype, lo, hi)

    def centers_in_box(self, archetype: Kind, lo: ArrayLike, hi: ArrayLike) -> Ids:
        """The ids whose centre is in a box, leaving out its maximum faces, ascending."""
        return self._query("centers_in_box", archetype, lo, hi)

    def nearest(self, archetype: Kind, center: ArrayLike, k: int, max_distance: float = math.inf) -> Ids:
        """The `k` nearest ids, nearest first; ties go to the lower id."""
        return self._query("nearest", archetype, center, k, max_distance)

    def in_frustum(self, archetype: Kind, planes: ArrayLike) -> Ids:
        """The ids not wholly outside any plane, ascending. A plane is `(normal..., offset)`."""
        return self._query("in_frustum", archetype, planes)

    def ray(
        self, archetype: Kind, origin: ArrayLike, direction: ArrayLike, max_distance: float = math.inf
    ) -> tuple[Ids, NDArray[np.float64]]:
        """The ids that a ray enters and the distance to each, nearest first."""
        return self._query("ray", archetype, origin, direction, max_distance)

    def contacts(self, first: Kind, second: Kind) -> NDArray[Any]:
        """What touched in the last tick's move: a structured array of `a`, `b`, `time` and `began`, by time."""
        return contacts_of(self._open).between(self._store(first), self._store(second))

    # Watching

    def events(self, event: type[Event] | str) -> dict[str, NDArray[Any]]:
        """The last tick's events: `sender`, `to` and every field, by system, then the sender's id, then call."""
        engine = self._open
        return events_of(engine).last(event, [kind for module in engine.model.modules for kind in module.classes])

    def history(self) -> dict[str, NDArray[Any]]:
        """Every total for the last 100,000 ticks. `"tick"` is the value that `world.tick` had after each."""
        engine = self._open
        return engine.model.history.read(engine.shared.tick, engine.model.totals)

    def digest(self) -> str:
        """A hash of every id and field, and the last tick's events. Layout and the workers do not change it."""
        hasher = hashlib.sha256()
        for kind in self._open.kinds.values():
            kind.digest(hasher)
        return hasher.hexdigest()

    def validate(self) -> None:
        """Check every internal invariant, or raise."""
        for kind in self._open.kinds.values():
            kind.validate()

    def advice(self) -> list[str]:
        """Sentences that each name a wrong setting and a value to try, from the last few dozen ticks."""
        return self._open.advice()


def engine_of(world: World) -> Engine:
    """The core under an open world. It is for Tickfence's own features and tests, and is not public."""
    return world._open


def launch(world_type: type[W], module: loader.Module, settings: dict[str, Any], options: dict[str, Any]) -> W:
    """A world that runs a module. `settings` are parameters, or such as `grid.budget_ms`; `options` are `World`'s."""
    known = [name for name in inspect.signature(world_type).parameters if name != "grid"]
    for name in options.keys() - known:
        remedy = f"a model's parameters go in params={{...}}. {suggest(name, known)}"
        raise ConfigError(f"A World takes no '{name}'; {remedy}")
    values, tuning = split(settings)
    margin = {"margin": tuning.pop("margin")} if "margin" in tuning else {}
    params = parameters_of(module, world_type)
    params.set(values)
    world = world_type(changed(grid_of(module, params), tuning), **options)
    with _closed_on_failure([world]):
        engine_of(world).model.params = params
        engine_of(world).submit([module])
        if margin:
            world.retune(**margin)
    return world

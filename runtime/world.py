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

from tickfence.errors import ConfigError, TickfenceError, suggest
from tickfence.kernel.float_mode import default_mode
from tickfence.model.events import Event
from tickfence.model.loading import loader
from tickfence.model.rasters import Raster
from tickfence.shm_layout import linux
from tickfence.shm_layout.spatial.settings import Grid, changed
from .checkpoint.snapshots import Snapshot, rewind
from .contacts.kind import Contacts
from .core import usage_checks
from .core.engine import Backend, Engine, Options, compiled
from .core.reforming import Changes
from .entities import inputs, reading
from .entities.destroy import destroy, living
from .events.kind import EventState, events_of
from .links.inputs import finders, require_own_ids
from .links.kind import Links
from .maps.interning import Interning
from .maps.routes import Routes
from .maps.shapes import Shapes, shapes_of
from .modules.admission import warn_of_strangers
from .modules.launch import grid_of, parameters_of, split
from .once import run_once
from .rasters.kind import Rasters, rasters_of
from .reports.report import TickReport
from .reset import attributes_as_given, reset
from .state.archive import Malformed
from .state.kind import StateKind
from .support.gate import gated
from .support.signals import uninterrupted
from .turns.kind import Turns
from .world_queries import Ids, Kind, _Queries

if TYPE_CHECKING:
    from .pictures.picture import Picture

Source: TypeAlias = str | os.PathLike[str] | ModuleType | Callable[..., Any]

W = TypeVar("W", bound="World")

MAX_WORKERS = 1024
_TO_COPY = "For a second world in the same state, use `world.save(path)` and `World.restore(path)`."
# What a world holds beside its entities. Turns make room for newborns before links size their lists.
STATE_KINDS: list[type[StateKind]] = [Contacts, EventState, Rasters, Turns, Links, Shapes, Routes, Interning]


class _Default(float):
    """A default argument that `is` can tell from the same number given by a caller."""


_DEFAULT_DT = _Default(1.0)


def _positive(value: Any, name: str) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) < math.inf:
        raise ConfigError(f"{name}={value!r} must be a finite number above zero.")
    return float(value)


def _settings(params: Any) -> dict[str, Any]:
    if not isinstance(params, Mapping | None):
        raise ConfigError(f"params={params!r} must be a dict, such as params={{'count': 1000}}.")
    settings = {str(name): value for name, value in (params or {}).items()}
    usage_checks.warn_of_nan(settings)
    return settings


def _seed(seed: Any) -> int | None:
    return None if seed is None else inputs.whole_number(seed, "seed", 0, 2**64 - 1)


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


@gated
class World(_Queries):
    """A running simulation: its entities in shared memory, its workers, and the systems submitted to it.

    It needs no `grid` if nothing has a place. `workers=0` runs everything in this process; the default is one
    worker per usable core, wherever they save time. A tick that takes over `tick_timeout` seconds fails. Use it in a
    `with`, or call `close`. `dt` is 1.0, unless it is given here or a subclass has assigned it already.
    """

    _last_dt = 1.0  # before the world is made, and after it is closed

    @default_mode()
    def __init__(
        self,
        grid: Grid | None = None,
        *,
        workers: int | None = None,
        seed: int = 0,
        dt: float = _DEFAULT_DT,
        name: str | None = None,
        debug: bool = False,
        tick_timeout: float | None = None,
    ) -> None:
        if not isinstance(grid, Grid | None):
            raise ConfigError(f"A World needs a Grid, such as Grid(lo=(0, 0), hi=(100, 100)), and was given {grid!r}.")
        if not isinstance(name, str | None):
            raise ConfigError(f"name={name!r} must be text.")
        count = linux.usable_cores() if workers is None else inputs.whole_number(workers, "workers", 0, MAX_WORKERS)
        endless = tick_timeout is None or (isinstance(tick_timeout, float) and tick_timeout == math.inf)
        timeout = None if endless else _positive(tick_timeout, "tick_timeout")
        seed, on_demand = inputs.whole_number(seed, "seed", 0, 2**64 - 1), workers is None and name is None and endless
        dt = self._last_dt if dt is _DEFAULT_DT else dt
        options = Options(count, seed, _positive(dt, "dt"), name, timeout, on_demand)
        self._given_attributes: dict[str, tuple[Any, ...]] = {}
        self._engine = Engine(self, grid or Grid((0, 0), (1, 1)), options, STATE_KINDS, _backend(debug))
        self._engine.registry.has_grid = grid is not None
        self._gate, self._addresses = self._engine.gate, dict[str, str]()
        self._finalizer = weakref.finalize(self, self._engine.close)
        self._last_tick, self._last_time, self._last_dt = 0, 0.0, options.dt
        with _closed_on_failure([self]):
            if name is not None:
                from .control.commands import listening

                self._engine.listeners.close.enter_context(listening(name, self._engine))
            self._engine.pool.open()

    @classmethod
    @default_mode()
    def load(cls, path: Source, *, params: Mapping[str, Any] | None = None, **options: Any) -> Self:
        """A world with a model's `grid`, after its `setup`, and with its systems and hooks. `options` are `World`'s."""
        settings = _settings(params)
        return launch(cls, loader.load(path), settings, options)

    @classmethod
    @default_mode()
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

    def snapshot(self) -> Snapshot:
        """All that a checkpoint holds, in memory, for `rewind`."""
        return Snapshot(self._open)

    def rewind(self, snapshot: Snapshot, seed: int | None = None) -> None:
        """Go back to a snapshot, with the same workers and systems. A new `seed` gives other draws from there on."""
        rewind(self._open, snapshot, _seed(seed))

    def reset(self, seed: int | None = None, params: Mapping[str, Any] | None = None) -> None:
        """Start again as a fresh `load` would, with the same workers and code. If it fails, nothing changes.

        Parameters, `dt` and grid settings are as the caller last gave them. With no `seed`, the run repeats.
        """
        with uninterrupted(), attributes_as_given(vars(self), self._given_attributes):
            reset(self._open, _seed(seed), _settings(params), type(self))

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
            self._last_tick, self._last_time, self._last_dt = self.tick, self.time, self.dt
            self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __setattr__(self, name: str, value: Any) -> None:
            is_ours = isinstance(getattr(type(self), name, None), property) or name.startswith("_")
            if "_engine" in vars(self) and not (is_ours or name in vars(self) or callable(value)):
                usage_checks.check_attribute(self._engine, type(self), name, type(self) is not World)
            if "_engine" in vars(self) and self._engine.is_in_model and name != "dt":
                self._given_attributes.setdefault(name, (vars(self)[name],) if name in vars(self) else ())
            elif "_engine" in vars(self):
                self._given_attributes.pop(name, None)
            super().__setattr__(name, value)

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise ConfigError(f"A world has processes and shared memory, so it cannot be pickled or copied. {_TO_COPY}")

    def __repr__(self) -> str:
        counts = (
            [f"{p.table.population:,} {p.name}" for p in self._engine.registry] if self._finalizer.alive else ["closed"]
        )
        return f"<World at tick {self.tick}: {', '.join(counts) or 'empty'}>"

    def _repr_html_(self) -> str | None:
        from .reports.html_tables import world_html

        engine = self._engine
        return (
            world_html(engine.options.name, self.tick, engine.registry, engine.model) if self._finalizer.alive else None
        )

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
        if "_engine" not in vars(self):
            self._last_dt = value
            return
        with uninterrupted():
            if (dt := _positive(value, "dt")) != self._open.shared.dt:
                self._engine.clock = dt, self._engine.time, self.tick
            self._engine.give(dt=dt)

    @property
    def time(self) -> float:
        """When the next tick starts: the time at the last change of `dt`, plus the ticks since times `dt`."""
        return self._engine.time if self._finalizer.alive else self._last_time

    @property
    def rng(self) -> np.random.Generator:
        """A generator seeded with the world's seed, for `setup` and hooks."""
        return self._engine.rng

    @property
    def worker_pids(self) -> list[int]:
        """The workers' process ids. Asking starts the default workers, and from then on they run every stage."""
        if self._finalizer.alive and os.getpid() == self._engine.owner:
            self._engine.pool.demand()
        return self._engine.pool.pids

    # Systems

    def submit(self, *sources: Source) -> Changes:
        """Add or replace systems, hooks, modules or the modules at paths. If it fails, nothing changes.

        A module may change the archetypes that it declared. The result names the fields that came, changed or went.
        """
        engine, modules = self._open, loader.load_all(sources)
        warn_of_strangers(engine.model.modules, modules)
        return engine.submit(modules)

    def remove(self, name: Source) -> None:
        """Remove a module, a system or a hook. Its entities and parameters stay."""
        self._open.remove(loader.name_of(name))

    def set(self, /, **params: Any) -> None:
        """Change parameters. Nothing is compiled again."""
        usage_checks.refuse_spent_parameters(self._open, params)
        usage_checks.warn_of_nan(params)
        self._engine.set(params)

    def retune(self, *, archetype: Kind | None = None, **settings: Any) -> None:
        """Change any grid setting but `lo`, `hi`, `wrap` and `origin`, or `margin`, for one archetype or for all."""
        engine = self._open
        engine.retune(None if archetype is None else [engine.registry.find(archetype)[0]], settings)

    def step(self, n: int = 1) -> TickReport:
        """Run `n` ticks, or fewer if a hook calls `stop`, and report on the last."""
        return self._open.step(inputs.whole_number(n, "n"))

    def run_once(self, *systems: Source) -> TickReport:
        """Run systems now, with a fence, whole or not at all. The tick does not advance, and no hook runs."""
        return run_once(self._open, systems, type(self))

    def stop(self) -> None:
        """From a hook: end the run after this tick."""
        if not self._open.is_stepping:
            raise ConfigError(
                "`world.stop()` ends the `step` that is running, and there is no run now. Call it from a hook, or "
                "leave your own loop with `break`."
            )
        self._engine.stopped = True

    # Entities

    def spawn(self, archetype: Kind, /, count: int | None = None, **fields: Any) -> Ids:
        """Make entities and return their ids. One value or one vector serves all rows."""
        engine = self._open
        first = engine.shared.next_id
        with uninterrupted(), engine.registry.trying(archetype) as (population, schema):
            with engine.entities.editing(population):
                records = inputs.new_records(population.store, schema, count, fields, first)
                if len(records):
                    for kind in engine.kinds.values():
                        kind.check_spawn(population, records)
                    population.add(records)
                    for kind in engine.kinds.values():
                        kind.spawned(population, records)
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
        """Spawn the rows of a CSV, Parquet or map's file, a recording, or a pandas, polars or Arrow table.

        `columns` renames (`{"lon": "x"}`), or as a list names the columns of a file with no header; None drops one.
        `skip_rows` counts the lines above the header, and `decimal` is "." or ",". What is given is not guessed.
        `key` is the field by which a link's `source` and `target` name its ends, if not by id.
        """
        from .data.loading import fields_from

        engine, options = self._open, inputs.LoadOptions(columns, skip_rows, delimiter, decimal)
        with engine.registry.trying(archetype) as (population, schema):
            require_own_ids(engine.registry, schema, key)
            ends = finders(engine.registry, schema, engine.shared.next_id, key)
            as_filed = inputs.on_map(schema) if engine.registry.grid.origin or engine.registry.is_coarse else schema
            loaded = fields_from(as_filed, path_or_table, options, ends)
            with uninterrupted(), shapes_of(engine).loading([loaded.layer]):
                ids = self.spawn(archetype, loaded.rows, **loaded.fields)
                population.had_other_ids |= loaded.has_ids
        return ids

    def table(self, archetype: Kind) -> Any:
        """An Arrow table in id order, with `id` and a column per scalar, such as `pos_x`."""
        from .data.tables import table_of

        return table_of(self._store(archetype), shapes_of(self._open).first_layer.crs)

    def write(self, archetype: Kind, /, ids: ArrayLike, **fields: Any) -> None:
        """Set fields of living entities, or of the cells of a raster: at one index, or at one in each row."""
        with uninterrupted():
            if (rasters := rasters_of(self._open)).knows(archetype):
                rasters.write(archetype, ids, fields)
            else:
                reading.write(self._engine.entities, archetype, ids, fields)

    def destroy(self, ids: ArrayLike) -> None:
        """Remove entities of any archetype, and their links. An id that is already dead is ignored."""
        engine = self._open
        found = living(engine.entities, inputs.id_array(ids, engine.shared.next_id))
        with uninterrupted(), contextlib.ExitStack() as told:
            for kind in engine.kinds.values():
                told.enter_context(kind.destroying(found))
            destroy(engine.entities, found)

    def fill(self, raster: type[Raster] | str, /, shape: Sequence[int] | None = None, **fields: Any) -> None:
        """Set a raster's fields, each from one value, an array indexed `[x, y]` or the path of a raster file.

        The first call fixes its shape.
        """
        with uninterrupted():
            rasters_of(self._open).fill(raster, shape, fields)

    def count(self, archetype: Kind) -> int:
        rasters = rasters_of(self._open)
        return (rasters.find(archetype) if rasters.knows(archetype) else self._store(archetype)).table.population

    def read(
        self, archetype: Kind, ids: ArrayLike | None = None, fields: Sequence[str] | None = None
    ) -> dict[str, NDArray[Any]]:
        """Copies of `id` and of every field or some: for all entities in id order, or for `ids` in theirs.

        Vectors have shape (n, 2) or (n, 3). Of a raster, each field is an array of the raster's shape; or
        `ids` are the index of one cell, or an index in each row.
        """
        if (rasters := rasters_of(self._open)).knows(archetype):
            return rasters.read(archetype, ids, fields)
        return reading.read(self._engine.entities, archetype, ids, fields)

    # Watching

    def events(self, event: type[Event] | str) -> dict[str, NDArray[Any]]:
        """The last tick's events: `sender`, `to` and every field, by system, then the sender's id, then call."""
        engine = self._open
        return events_of(engine).last(event, [kind for module in engine.model.modules for kind in module.classes])

    def history(self) -> dict[str, NDArray[Any]]:
        """Every total for the last 100,000 ticks. `"tick"` is the value that `world.tick` had after each."""
        engine = self._open
        engine.adopt_assignments()
        return engine.model.history.read(engine.shared.tick, engine.model.totals)

    def show(self, color: str | Sequence[str] | None = None) -> "Picture":
        """A picture of the world now, which a notebook displays and `.save(path)` writes as PNG.

        `color` is a field, such as "state", "Wolf.energy" or "vel.length", or several, or "archetype".
        """
        from .pictures.picture import show

        return show(self._open, color)

    def film(
        self, path: str | os.PathLike[str], ticks: int, every: int = 1, color: str | Sequence[str] | None = None
    ) -> None:
        """Run `ticks` ticks, and write what `show` would draw, now and after `every` so many, as a GIF or an MP4."""
        from .pictures.film import Film

        ticks, every = inputs.whole_number(ticks, "ticks"), inputs.whole_number(every, "every", 1)
        with Film(self._open, path, color) as film:
            for done in range(0, ticks, every):
                self.step(min(every, ticks - done))
                film.take()
                if self._engine.stopped:
                    break

    def view(self, port: int | None = None, url: str | None = None) -> str:
        """Serve the live page for this world until it closes, and return the page's address.

        `url` is the address under which a proxy serves that port. It may have `{port}` in it.
        """
        from .page.own_page import serve

        engine, given = self._open, (0 if port is None else inputs.whole_number(port, "port", 0, 65535), url)
        if not any(given) and self._addresses:
            return next(iter(self._addresses.values()))
        if repr(given) not in self._addresses:
            self._addresses[repr(given)] = serve(engine, *given)
        return self._addresses[repr(given)]

    def digest(self) -> str:
        """A hash of every id and field, and the last tick's events. Layout and the workers do not change it."""
        hasher = hashlib.sha256()
        for kind in self._open.kinds.values():
            kind.digest(hasher)
        return hasher.hexdigest()

    def validate(self) -> None:
        """Check every internal invariant, or raise."""
        try:
            for kind in self._open.kinds.values():
                kind.validate()
        except Malformed as fault:
            raise TickfenceError(f"An invariant is broken: {fault}. This is a bug in Tickfence.") from None

    def advice(self) -> list[str]:
        """Sentences that each name a wrong setting or a slow line, and what to try, from the last few dozen ticks."""
        return self._open.advice()


def engine_of(world: World) -> Engine:
    """The core under an open world. It is for Tickfence's own features and tests, and is not public."""
    return world._open


@default_mode()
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
        engine_of(world).give(sized_by=module.name, tuning=tuning)
        engine_of(world).submit([module])
        if margin:
            world.retune(**margin)
    return world

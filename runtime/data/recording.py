"""Stream a run to Parquet: a data set for each archetype and each event, and one of totals. Rasters are arrays.

Ticks gather in memory until they are many or old, and a thread then writes them while the run goes
on. The next flush waits for that thread, so memory holds two flushes at most.
"""

import logging
import os
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import CapacityError, ConfigError
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.schema import Schema
from ..checkpoint.durable import sync
from ..core.engine import Engine
from ..entities.inputs import whole_number
from ..events.kind import events_of
from ..rasters.kind import rasters_of
from ..rasters.store import RasterStore
from ..support.signals import uninterrupted
from . import frames, parts
from .names import scalars_of
from .tables import Columns, columns_from, columns_of, joined

TOTALS = "totals"
FLUSH_BYTES, FLUSH_TICKS, FLUSH_SECONDS = 2 << 20, 1_000, 1.0

Flush = dict[str, dict[int, Columns]]  # by data set, then by tick

_log = logging.getLogger("tickfence")


def _joined(pieces: list[Columns]) -> Columns:
    return {name: joined([each[name] for each in pieces]) for name in pieces[0]}


def _frame(store: RasterStore, name: str) -> NDArray[Any]:
    values = store.decoded(name, store.read(name))
    return values.astype(str) if values.dtype == object else values


class Recorder:
    """Records each tick whose number, as `world.tick` gives it after the fence, is a multiple of `every`.

    Events are recorded in every tick, as one that is left out could not be told from the state. Those of a hook's
    `run_once` follow the tick's own, under the same number.
    """

    def __init__(self, engine: Engine, directory: str | os.PathLike[str], every: int = 1, model: str = "") -> None:
        self._engine, self._folder, self._every = engine, Path(directory), whole_number(every, "every", 1)
        self._began = self._seen = self._heard = engine.shared.tick
        self._run = f"{model!r} with seed {engine.shared.seed % 2**64}"
        self._unwritten: Flush = {}
        self._events: dict[str, list[Columns]] = {}  # those that are in no flush yet, by data set
        self._rasters: dict[str, Schema] = {}  # the data sets that are no tables
        self._data_sets: dict[str, parts.DataSet] = {}
        self._bytes = self._ticks = 0
        self._sent_at = -FLUSH_SECONDS
        self._thread = ThreadPoolExecutor(1, "tickfence-recorder")
        self._writing: Future[None] | None = None
        self._unsynced: list[Path] = []
        for population in engine.registry:
            scalars_of(population.store.schema)
        for mailbox in events_of(engine).mailboxes.values():
            scalars_of(mailbox.schema)
        try:
            self._prepare_folder()
        except (OSError, ValueError) as error:
            raise ConfigError(self._failure(error)) from None
        engine.listeners.reform.append(self._before_reform)
        engine.listeners.before_once.append(self._hear_tick)
        engine.listeners.after_once.append(self._hear_run_once)

    def _failure(self, error: Exception) -> str:
        cause = str(getattr(error, "strerror", None) or error).rstrip(". ")
        return f"Cannot record in {self._folder}: {cause}. It needs a folder that you may write, with room."

    def _prepare_folder(self) -> None:
        """Check the folder. For a resumed run, cut off what was recorded after its checkpoint."""
        self._folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self._folder).close()
        found = [part for inner in self._folder.iterdir() if inner.is_dir() for part in parts.parts_in(inner)]
        if found and not self._began:
            raise ConfigError(f"{self._folder} already holds a recording. Choose another folder, or delete that one.")
        if found and (other := parts.run_of(found[0])) != self._run:
            raise ConfigError(
                f"{self._folder} holds a recording of {other}, not of {self._run}. Choose another folder."
            )
        for raster in (about.parent for about in self._folder.glob(f"*/{frames.ABOUT}")):
            frames.cut_frames_after(raster, self._began)
        if later := [part for part in found if part.last > self._began]:
            _log.warning("%s had ticks after %d, where this run resumes. They are replaced.", self._folder, self._began)
        end = max((part.last for part in found if part.path.parent.name == TOTALS), default=0)
        if found and end < self._began - self._began % self._every:
            _log.warning(
                "%s has a gap: it ends at tick %d, and this run resumes at %d.", self._folder, end, self._began
            )
        for part in later:
            parts.cut_after(part, self._began)

    def _add(self, tick: int, sets: dict[str, Columns]) -> None:
        for name, columns in sets.items():
            self._unwritten.setdefault(name, {})[tick] = columns
            self._bytes += sum(column.nbytes for column in columns.values())

    def _hear(self, events: list[tuple[EventSchema, dict[str, NDArray[Any]]]]) -> None:
        sets = {schema.name: columns_from(schema, fields, self._engine.registry.interned) for schema, fields in events}
        for name in sets.keys() & {TOTALS, *(rows.schema.name for rows in self._engine.registry.all_rows())}:
            raise ConfigError(f"The event '{name}' cannot be recorded, as another data set has its name. Rename it.")
        for name, columns in sets.items():
            self._events.setdefault(name, []).append(columns)

    def _hear_tick(self) -> None:
        """Take the last tick's events, once, before a `run_once` replaces them."""
        if (tick := self._engine.shared.tick) != self._heard and events_of(self._engine).mailboxes:
            with uninterrupted():
                self._hear(events_of(self._engine).of_last_tick())
                self._heard = tick

    def _hear_run_once(self) -> None:
        """Take the events of a `run_once`, unless its tick is the one resumed from, which is recorded already."""
        if self._engine.shared.tick != self._began:
            self._hear(events_of(self._engine).of_last_run())

    def _add_events(self) -> None:
        if self._events:
            with uninterrupted():
                self._add(self._engine.shared.tick, {name: _joined(pieces) for name, pieces in self._events.items()})
                self._events = {}

    def after_tick(self) -> None:
        engine, tick = self._engine, self._engine.shared.tick
        self._hear_tick()
        self._add_events()
        if tick != self._seen and tick % self._every == 0:
            sets = {population.name: columns_of(population.store) for population in engine.registry}
            for store in rasters_of(engine).filled:
                sets[store.schema.name] = {name: _frame(store, name) for name in store.schema.by_name}
                self._rasters[store.schema.name] = store.schema
            if TOTALS in sets:
                raise ConfigError(f"An archetype named '{TOTALS}' cannot be recorded beside the totals. Rename it.")
            sets[TOTALS] = {name: np.array([value]) for name, value in engine.model.totals.by_column().items()}
            with uninterrupted():
                self._add(tick, sets)
                self._seen, self._ticks = tick, self._ticks + 1
        is_full = self._bytes >= FLUSH_BYTES or self._ticks >= FLUSH_TICKS
        if is_full or (self._unwritten and time.monotonic() > self._sent_at + FLUSH_SECONDS):
            self._send()

    def _before_reform(self) -> None:
        """Send what has the old fields on its way."""
        self._hear_tick()
        self._add_events()
        self._send()

    def _write(self, flush: Flush, rasters: dict[str, Schema]) -> None:
        for name in sorted(flush, key=TOTALS.__eq__):  # the totals come last, and so show how far all is whole
            if name in rasters:
                written = frames.write_frames(self._folder / name, flush[name], self._about(rasters[name]))
                self._unsynced += [path for path in written if path not in self._unsynced]
            else:
                self._unsynced += parts.write_ticks(
                    self._data_sets.setdefault(name, parts.DataSet(self._folder / name, self._run)), flush[name]
                )

    def _about(self, raster: Schema) -> dict[str, Any]:
        """What a raster's arrays cannot say: where it lies, and the names of its enums' members."""
        grid, members = self._engine.registry.grid, {f.name: f.type.names for f in raster.fields if f.type.members}
        return {"lo": grid.lo, "hi": grid.hi, "members": members} | ({"hex": True} if raster.is_hex else {})

    def _wait(self) -> None:
        if error := self._writing and self._writing.exception():  # it stays, as a later flush would leave a gap
            raise CapacityError(self._failure(error)) if isinstance(error, OSError) else error

    def _send(self) -> None:
        self._wait()
        with uninterrupted():
            self._writing = self._thread.submit(self._write, self._unwritten, dict(self._rasters))
            self._unwritten, self._bytes, self._ticks, self._sent_at = {}, 0, 0, time.monotonic()

    def flush(self) -> None:
        """Return once every tick so far is in a file."""
        self.after_tick()
        self._send()
        self._wait()

    def before_save(self) -> None:
        """Make every tick so far durable, so that no checkpoint is ahead of the recording."""
        self._hear_tick()
        seen, events = self._seen, self._events
        self._send()
        self.flush()
        self._writing, self._unsynced = self._thread.submit(sync, self._unsynced), []
        self._wait()
        # If a hook is saving, then after the last hook this tick alone replaces its own files.
        if self._engine.is_stepping and (self._seen != seen or events):
            self._seen, self._events, self._ticks = seen, events, FLUSH_TICKS

    def close(self) -> None:
        self._engine.listeners.reform.remove(self._before_reform)
        self._engine.listeners.before_once.remove(self._hear_tick)
        self._engine.listeners.after_once.remove(self._hear_run_once)
        with self._thread:
            self.flush()
        if self._seen == self._began:
            what = "Nothing" if self._heard == self._began else "Nothing but events"
            _log.warning(
                "%s was recorded in %s: no tick's number was a multiple of %d.", what, self._folder, self._every
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

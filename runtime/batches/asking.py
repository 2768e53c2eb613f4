"""Check a batch of centres, have the workers answer it, and put the answers in the caller's order."""

import contextlib
import ctypes
import functools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import CapacityError, ConfigError
from tickfence.kernel import Ptr, kernel
from tickfence.kernel.ops import copy_bytes
from tickfence.model.values import as_numbers, warn_if_rounded
from tickfence.shm_layout.storage.arena import require_memory
from tickfence.shm_layout.storage.growable import SharedLog
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import NONE, Pair
from tickfence.workers import batches
from tickfence.workers.batches import Question, Questions
from tickfence.workers.commands.logs import PARTITIONS
from ..archetypes import cell_size
from ..archetypes.population import Population
from ..core.engine import Engine
from ..maps.shapes import shapes_of
from ..support.signals import uninterrupted
from ..tick.read_only_jobs import ReadOnlyJobs

Ids = NDArray[np.int64]
QUESTION = np.dtype(Question)
_PARALLEL_FROM = 256  # centres; fewer are answered before sleeping workers would wake
_KEPT_BYTES = 32 << 20  # of each block, for the next batch
_SLICE_NS = 100_000_000  # how long kernels answer questions before they return to Python
_LOG_BYTES = 9  # for each id found, with the log's spare room


@kernel
def _join(slices: Ptr[Pair], count: int, found: Ptr[int], starts: Ptr[int], ids: Ptr[int]) -> None:
    starts[0] = 0
    for number in range(count):
        copy_bytes(ids + starts[number], found + slices[number].key, 8 * slices[number].value)
        starts[number + 1] = starts[number] + slices[number].value


def require_place(store: Store, call: str) -> None:
    if not store.schema.dims:
        raise ConfigError(f"`{call}` needs positions, and {store.schema.name} has no field `pos`. Use `read`.")


def centres_for(store: Store, given: Any, call: str) -> NDArray[np.float32]:
    """Points on the map, as systems would see them."""
    require_place(store, call)
    points, dims = as_numbers(given, "`centers`"), store.schema.dims
    if points.shape[1:] != (dims,) and points.shape != (0,):
        raise ConfigError(f"`centers` has shape {points.shape}. Give (n, {dims}), as {store.schema.name} is {dims}D.")
    warn_if_rounded(given, store.grid.origin)
    with np.errstate(over="ignore"):
        centres = store.from_map(points.reshape(-1, dims)).astype(np.float32)
    if not np.isfinite(centres).all():
        row = int(np.argmin(np.isfinite(centres).all(axis=1)))
        raise ConfigError(f"The centre in row {row} is {points[row].tolist()}, which is not finite in float32.")
    return centres


def radii_for(count: int, given: Any, name: str) -> NDArray[np.float32]:
    radii = as_numbers(given, f"`{name}`")
    if radii.shape not in ((), (count,)):
        raise ConfigError(f"`{name}` has shape {radii.shape}. Give one number, or one for each of the {count} centres.")
    if not (is_sound := np.atleast_1d(radii >= 0)).all():
        place = f" in row {np.argmin(is_sound)}" if radii.shape else ""
        raise ConfigError(f"`{name}`{place} is {radii.flat[np.argmin(is_sound)]}. It must be zero or more.")
    with np.errstate(over="ignore"):
        return radii.astype(np.float32)


class Asker:
    """Owns the shared memory of one world's batches."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._jobs = engine, ReadOnlyJobs(engine.arena, engine.shared, engine.ticker, engine.pool)
        self._asked: Any = engine.arena.new(Questions)
        self._items, self._answers = engine.arena.block(), engine.arena.block()
        self._progress = progress = engine.arena.block(8 * PARTITIONS)
        self._asked.answered, self._answered = progress.address, progress.array(np.int64, PARTITIONS)
        self._found = SharedLog(engine.arena, self._asked.found, 8)

    @contextlib.contextmanager
    def _asking(self, population: Population, centres: Any, radii: Any, skip_rows: Any, each: int) -> Iterator[None]:
        """Put the questions in shared memory for one block, with room for `each` bytes of answer."""
        store, asked, count = population.store, self._asked, len(centres)
        shapes_of(self._engine).index(population)
        try:
            require_memory(count * (2 * each + 2 * QUESTION.itemsize), f"the answers to {count:,} queries")
            with uninterrupted():
                self._items.grow(count * QUESTION.itemsize)
                self._answers.grow(count * each)
            padded: Any = np.zeros((count, 4), np.float32)
            keys: Any = np.empty(count, np.int64)
            padded[:, : store.schema.dims] = centres
            batches.find_keys(store.shape, store.table, padded, count, keys)
            items = self._items.array(QUESTION, count)
            order, items["key"] = cell_size.key_order(keys)
            items["centre"], items["number"] = padded.take(order, axis=0), order
            for name, values in (("radius", radii), ("skip_row", skip_rows)):
                items[name] = values[order] if np.ndim(values) else values
            asked.table, asked.items, asked.count = ctypes.addressof(store.table), self._items.address, count
            yield
            population.sizing.asked += count
        except MemoryError:
            raise CapacityError(f"There is not enough memory for {count:,} queries. Ask fewer at a time.") from None
        finally:
            if max(self._items.size, self._answers.size, 8 * asked.found.capacity) > _KEPT_BYTES:
                with uninterrupted():
                    self._items.clear()
                    self._answers.clear()
                    self._found.release()

    def _run(self, task: Any, store: Store, bytes_per_id: int = 0) -> None:
        """Answer every question, in slices of time. Ids that the log lacks room for are counted, and then refused as
        soon as memory could not hold `bytes_per_id` for each."""
        asked = self._asked
        is_shared = asked.count >= _PARALLEL_FROM and self._engine.pool.count > 0
        asked.parts, asked.found.count, self._answered[:] = PARTITIONS if is_shared else 1, 0, 0
        while self._answered.sum() < asked.count:
            start = functools.partial(self._start_slice, self._answered.copy(), asked.found.count)
            self._jobs.run(self._engine.plan, (task, store.shape), asked, is_shared, start)
            if self._found.is_overfull:
                hits = asked.found.count
                require_memory(bytes_per_id * hits, f"{hits:,} or more ids within reach of {asked.count:,} centres")

    def _start_slice(self, answered: Ids, found: int) -> None:
        """Put back the progress that a slice began with, in case a worker died in an earlier attempt at it."""
        self._answered[:], self._asked.found.count = answered, found
        self._asked.deadline_ns = time.monotonic_ns() + _SLICE_NS

    def within(
        self, population: Population, centres: Any, radii: Any, skip_rows: Any = NONE, bytes_per_id: int = 8
    ) -> tuple[Ids, Ids]:
        """Each centre's first place in the ids found, and those ids. The caller will take `bytes_per_id` for each."""
        asked, count = self._asked, len(centres)
        with self._asking(population, centres, radii, skip_rows, ctypes.sizeof(Pair)):
            asked.k, asked.slices = 0, self._answers.address
            self._run(batches.within_each, population.store, _LOG_BYTES + bytes_per_id)
            if self._found.is_overfull:
                with uninterrupted():
                    self._found.reserve(asked.found.count + asked.found.count // 8)
                self._run(batches.within_each, population.store)
            answers: Any = np.empty(count + 1, np.int64), np.empty(asked.found.count, np.int64)
            _join(asked.slices, count, asked.found.data, answers[0], answers[1])
            return answers

    def nearest(self, population: Population, centres: Any, k: int, limits: Any) -> tuple[Ids, NDArray[np.float64]]:
        asked, size = self._asked, len(centres) * k
        with self._asking(population, centres, limits, NONE, 16 * k):
            asked.k, asked.ids, asked.distances = k, self._answers.address, self._answers.address + 8 * size
            self._run(batches.nearest_each, population.store)
            ids, distances = self._answers.array(np.int64, 2 * size).reshape(2, len(centres), k)
            return ids.copy(), distances.view(np.float64).copy()

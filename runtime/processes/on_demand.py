"""The default pool: workers start once a world has work worth sharing, and are woken only for the stages that do.

The coordinator runs any other stage itself. It looks up from one every few milliseconds, so a stage that proves long is
handed over half way. No result depends on who runs a chunk, so the clock may decide.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

from tickfence.errors import CapacityError
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.structs import NONE
from tickfence.workers.dispatch import ALREADY_CUT, HERE, UNSTARTED
from tickfence.workers.program import Code
from .pool import NEVER_NS, WorkerPool
from .worker import Interruption

WAKING_NS = 75_000  # what sharing a stage must save, with room for moving its data between cores
LEAST_AGE_S = 0.3  # of a world, before its workers start: that costs about a tenth of this
SLICE_NS = 2_000_000
_LONG_RUNS = 2  # in a row; a single one may only have been preempted


class OnDemandPool(WorkerPool):
    _LONG_AT_FIRST = -1  # unknown

    def __init__(self, arena: Arena, shared: SharedWorld, count: int) -> None:
        super().__init__(arena, shared, count)
        self._born = time.monotonic()
        self._is_demanded = self._is_closing = self._has_failed = False
        self._shipper: threading.Thread | None = None
        self._shipped: list[Code] | None = None  # the program that all workers hold

    def open(self) -> None:
        """Start nothing yet: workers start when a stage is worth sharing."""

    def demand(self) -> None:
        if not self._is_demanded:
            self.start()

    def start(self) -> None:
        """Start the workers, and be an ordinary pool from now on. A death does so too, so that deaths are counted."""
        self._await_shipper()
        if not self._is_demanded:
            self._is_demanded, self.is_ready = True, False
        super().start()

    def close(self) -> None:
        self._is_closing = True
        self._await_shipper()
        super().close()

    def prepare(self, should_stop: Callable[[], bool]) -> None:
        if self._is_demanded:
            return super().prepare(should_stop)
        self._local.load(self._codes)
        self._load_dispatch()
        self.is_ready = True

    def _await_shipper(self) -> None:
        if self._shipper and self._shipper is not threading.current_thread():  # garbage is collected in any thread
            self._shipper.join()

    def _ship_quietly(self, codes: list[Code]) -> None:
        """Start the workers in a thread, while ticks go on. One starts last, which leaves the coordinator a core."""
        try:
            for count in (self.count - 1, self.count)[bool(self._running) :]:
                if not self._is_closing:
                    self._launch(count)
                    self._ship(codes, lambda: self._is_closing)
            self._shipped = codes
        except (Interruption, CapacityError):
            self._has_failed = True

    def _has_workers(self) -> bool:
        """Whether the workers are ready for a stage. If not, they are on their way."""
        if self._is_demanded or (self._shipper and self._shipper.is_alive()):
            return False
        if self._has_failed:  # the next tick tries again as an ordinary pool, which says what is wrong
            self._is_demanded, self.is_ready = True, False
        elif self._shipped is not self._codes and time.monotonic() > self._born + LEAST_AGE_S:
            self._shipper = threading.Thread(target=self._ship_quietly, args=(self._codes,), daemon=True)
            self._shipper.start()
            return False
        return self._shipped is self._codes

    def _abort(self) -> None:
        self._shipped = None
        super()._abort()

    def _way(self) -> tuple[int, int, int]:
        if self._is_demanded:
            return super()._way()
        return HERE, SLICE_NS, WAKING_NS * self.count // (self.count - 1) if self.count > 1 else NEVER_NS

    def _run_jobs(self, jobs: tuple[int, int], should_stop: Callable[[], bool], was_long: Any, worked_ns: int) -> None:
        if self._is_demanded and self.is_ready:
            return super()._run_jobs(jobs, should_stop, was_long, worked_ns)
        cores, long_runs = self.count, was_long.value
        if long_runs == _LONG_RUNS and self._has_workers():
            worked_ns = self._run_on_workers(jobs, cores, should_stop)
        elif worked_ns == UNSTARTED:
            self._commit_ahead(jobs)
            worked_ns = self._local.run(jobs, should_stop, cores if long_runs else 1, SLICE_NS)
        while worked_ns == NONE:
            if cores > 1 and self._has_workers():
                worked_ns = self._run_on_workers(jobs, ALREADY_CUT, should_stop)
            else:
                worked_ns = self._local.run(jobs, should_stop, ALREADY_CUT, SLICE_NS)
        is_long = worked_ns - worked_ns // cores > WAKING_NS
        was_long.value = min(max(long_runs, 0) + 1, _LONG_RUNS) if is_long else 0

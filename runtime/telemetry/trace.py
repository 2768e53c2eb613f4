"""A trace for Perfetto, in Chrome's JSON format: a track for the ticks, one for the fence and one per worker.

Stages begin and end where they did. A worker takes each chunk through all of a stage's systems, and the
fence takes each archetype through all of its phases, so within those the parts are shown summed, end to end.

While the run lasts the file is an open array of whole events, the one form that Perfetto reads unclosed. Its first
line is padded, so that `close` can make it an object in place.
"""

import contextlib
import json
import logging
import os
import time
from pathlib import Path
from typing import Any

from tickfence.errors import ConfigError
from tickfence.shm_layout.shared_world import Job
from ..core.engine import Engine
from ..reports.report import OUTSIDE_FENCE, TickReport
from ..support.signals import uninterrupted

logger = logging.getLogger("tickfence")

_TICKS, _FENCE, _FIRST_WORKER = 1, 2, 3
_OBJECT, _ARRAY = b'{"displayTimeUnit": "ms", "traceEvents": [\n', b"["
_FIRST_EVENT = b'{"ph": "M", "name": "process_name"'


def _refuse_another_file(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(len(_OBJECT))
            if not (_OBJECT.startswith(head) or head.startswith(_ARRAY + _FIRST_EVENT)):
                raise ConfigError(f"{path} exists and is not a trace. Give another path, such as trace.json.")


class Trace:
    def __init__(self, engine: Engine, path: Path) -> None:
        self._engine, self._path, self._origin_ns, self._pid = engine, path, time.monotonic_ns(), os.getpid()
        self._events: list[dict[str, Any]] = []
        self._is_broken, self._tick = False, engine.shared.tick
        try:
            _refuse_another_file(path)
            self._file = path.open("wb", buffering=0)
        except OSError as error:
            raise ConfigError(f"The trace {path} cannot be written: {error.strerror}. Give another path.") from None
        process = self._naming("process_name", _TICKS, f"tickfence {engine.options.name or ''}".strip())
        first, self._size, self._can_rewrite = json.dumps(process).encode(), 0, path.is_file()
        self._closed_head = _OBJECT + first
        self._write((_ARRAY + first).ljust(len(self._closed_head)) if self._can_rewrite else self._closed_head)
        engine.pool.demand()
        workers = [f"worker {number + 1}" for number in range(engine.pool.count)] or ["systems"]
        for track, name in enumerate(["ticks", "fence", *workers], _TICKS):
            self._events.append(self._naming("thread_name", track, name))
        engine.pool.after_stage = self._add_stage
        engine.listeners.report.append(self._add_tick)

    def _naming(self, what: str, track: int, name: str) -> dict[str, Any]:
        return {"ph": "M", "name": what, "pid": self._pid, "tid": track, "args": {"name": name}}

    def _add(self, track: int, kind: str, name: str, began_ns: int, ns: int, **facts: Any) -> None:
        times = {"ts": (began_ns - self._origin_ns) / 1e3, "dur": ns / 1e3, "args": {"tick": self._tick, **facts}}
        self._events.append({"ph": "X", "cat": kind, "name": name, "pid": self._pid, "tid": track, **times})

    def _add_parts(self, track: int, kind: str, began_ns: int, parts: dict[str, int]) -> None:
        for name, ns in parts.items():
            self._add(track, kind, name, began_ns, ns)
            began_ns += ns

    def _add_stage(self, first_job: int, last_job: int) -> None:
        plan, self._tick = self._engine.plan, self._engine.shared.tick
        stage = next((n for n, run in enumerate(plan.route, 1) if run.first_job <= first_job < run.last_job), None)
        jobs = (Job * last_job).from_address(self._engine.shared.jobs)  # type: ignore[arg-type]
        tasks = range(jobs[first_job].first_task, jobs[last_job - 1].last_task)
        for track, worker in enumerate(self._engine.pool.worker_states, _FIRST_WORKER):
            parts: dict[str, int] = {}
            for task in tasks:
                work = plan.work[task]
                name = plan.labels[work.step.built.system.full_name] if work.step else work.phase.name
                parts[name] = parts.get(name, 0) + worker.spent_ns[task]
            if busy_ns := sum(parts.values()):
                track = _FENCE if first_job in plan.windows else track
                self._add(track, "stage", f"stage {stage}" if stage else f"{name} stage", worker.began_ns, busy_ns)
                self._add_parts(track, "task", worker.began_ns, parts)

    def _add_tick(self, report: TickReport) -> None:
        self._tick, ended_ns = self._engine.shared.tick - 1, self._engine.ticker.progress.ended_ns
        phases = {name: round(ms * 1e6) for name, ms in report.phases.items() if name not in OUTSIDE_FENCE}
        tick_ns, fence_ns = round(report.tick_ms * 1e6), round(report.fence_ms * 1e6)
        gaps = {f"{name}_ms": report.phases[name] for name in ("waiting", "retries", "dispatch")}
        self._add(_TICKS, "tick", "tick", ended_ns - tick_ns, tick_ns, **gaps, rows_run=report.rows_run)
        self._add(_FENCE, "fence", "fence", ended_ns - fence_ns, fence_ns)
        self._add_parts(_FENCE, "phase", ended_ns - fence_ns, phases)
        self._write_events()

    def _write_events(self) -> None:
        events, self._events = self._events, []
        if events:
            self._write(f",\n{json.dumps(events)[1:-1]}".encode())

    def _write(self, data: bytes) -> None:
        """Write all of some text, or else none of it and nothing more."""
        if self._is_broken:
            return
        try:
            unsent = memoryview(data)
            while unsent:
                unsent = unsent[self._file.write(unsent) :]
            self._size += len(data)
        except OSError as error:
            self._is_broken = True
            with contextlib.suppress(OSError):
                self._file.truncate(self._size)
            logger.warning("The trace %s ends here, and the run goes on: %s.", self._path, error.strerror)

    def close(self) -> None:
        with contextlib.suppress(OSError), self._file, uninterrupted():
            self._write_events()
            self._write(b"\n]}\n")
            if self._can_rewrite and not self._is_broken:
                os.pwrite(self._file.fileno(), self._closed_head, 0)

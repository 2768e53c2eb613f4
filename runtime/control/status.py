"""What a named world reports to `ps`, `top` and the page. Asking changes nothing."""

import collections
import dataclasses
import os
import time
from statistics import fmean
from typing import Any, NamedTuple

from tickfence.shm_layout.spatial.settings import FIXED_SETTINGS
from ..core.engine import Engine
from ..core.usage_checks import starting_parameters
from ..modules.launch import GRID_PREFIX
from ..reports.report import OUTSIDE_FENCE, TickReport
from ..telemetry.run_stats import WHOLES, spread
from .command_queue import CommandQueue
from .settings import as_text

_WINDOW_TICKS = 200
_RATE_WINDOW_S = 2.0


class _Seen(NamedTuple):
    tick: int
    at: float
    report: TickReport


def _rate(window: list[_Seen], now: float) -> float:
    """Ticks per second, over the last moments, or over the last two ticks if they are slow."""
    seen = [item for item in window if item.at > now - _RATE_WINDOW_S]
    seen = seen if len(seen) > 1 else window[-2:]
    if len(seen) < 2:
        return 0.0
    return (len(seen) - 1) / max(seen[-1].at - seen[0].at, now - seen[-1].at, 1e-9)


def _by_name(reports: list[TickReport], key: str) -> dict[str, list[float]]:
    """The times of the systems or phases that the last report has."""
    rows = [getattr(report, key) for report in reports]
    return {name: [row[name] for row in rows if name in row] for name in rows[-1]}


class Status:
    """A world's recent figures. Only `refresh` reads shared memory, so `read` is safe on any thread at any time."""

    def __init__(self, engine: Engine, queue: CommandQueue) -> None:
        self._engine, self._queue, self._began = engine, queue, time.monotonic()
        self._recent: collections.deque[_Seen] = collections.deque(maxlen=_WINDOW_TICKS)
        self._facts: dict[str, Any] = {"tick": 0, "at": self._began, "advice": [], "worked_ns": [], "archetypes": {}}
        engine.listeners.reset.append(self._recent.clear)
        engine.listeners.report.append(
            lambda report: self._recent.append(_Seen(engine.shared.tick, time.monotonic(), report))
        )

    def refresh(self) -> None:
        engine = self._engine
        self._facts = {
            "tick": engine.shared.tick,
            "at": time.monotonic(),
            "seed": str(engine.shared.seed % 2**64),
            "starting": starting_parameters(engine),
            "advice": engine.advice(),
            "worked_ns": [worker.worked_ns for worker in engine.pool.worker_states],
            "archetypes": {population.name: population.table.population for population in engine.registry},
        }

    def _state(self, window: list[_Seen], now: float) -> str:
        if ending := self._queue.audience.ending or self._queue.outcome:
            return ending["state"]
        if self._queue.paused:
            return "paused"
        if self._engine.is_busy:
            return "running" if window else "starting"
        return "running" if window and now - window[-1].at < 1 else "idle"

    def _settings(self) -> dict[str, Any]:
        params, registry = self._engine.model.params.copy(), self._engine.registry
        grid = {**dataclasses.asdict(registry.grid), "margin": registry.margin}
        waiting = {name: value for name, value in self._queue.restarter.waiting.items() if name in params.types}
        return {
            "waiting": {name: as_text(value, params.types[name]) for name, value in waiting.items()},
            "params": {name: as_text(value, params.types.get(name)) for name, value in params.values.items()},
            "grid": {GRID_PREFIX + name: as_text(value) for name, value in grid.items() if name not in FIXED_SETTINGS},
        }

    def read(self, since: int | None) -> dict[str, Any]:
        """The status as a dict. With `since`, it also has the mean times of the ticks after that one."""
        engine, facts, window, now = self._engine, dict(self._facts), list(self._recent), time.monotonic()
        reports = [seen.report for seen in window] or [TickReport()]
        last, state = reports[-1], self._state(window, now)
        if window and window[-1].at > facts["at"]:
            counts = {key.partition("."): value for key, value in last.counters.items() if key.endswith(".entities")}
            facts.update(tick=window[-1].tick, archetypes={name: count for (name, *_), count in counts.items()})
        status = {
            "name": engine.options.name,
            "pid": os.getpid(),
            "state": state,
            "uptime_s": now - self._began,
            "rate": _rate(window, now) if state == "running" else 0.0,
            "worker_pids": engine.pool.pids,
            "modules": [module.name for module in engine.model.modules],
            "suspended": self._queue.rollback.suspended,
            "refused": self._queue.rollback.refused,
            "outcome": self._queue.outcome,
            "no_restart": self._queue.restarter.refusal,
            "taken_back": self._queue.rollback.taken_back,
            **facts,
            **self._queue.summary(),
            **self._settings(),
            **{name: spread(getattr(report, name) for report in reports) for name in WHOLES},
            "serial_share": sum(r.serial_ms for r in reports) / (sum(r.tick_ms for r in reports) or 1),
            "outside_fence": OUTSIDE_FENCE,
            "counters": last.counters,
            "totals": last.totals,
        }
        for key in ("systems", "phases"):
            status[key] = {name: spread(times) for name, times in _by_name(reports, key).items()}
        if since is not None and (fresh := [seen.report for seen in window if seen.tick > since]):
            status["means"] = {
                key: {name: fmean(times) for name, times in _by_name(fresh, key).items()}
                for key in ("systems", "phases")
            }
        return status

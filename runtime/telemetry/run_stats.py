"""The timings and counters of any number of ticks, in bounded memory."""

import contextlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.engine import Engine
from ..reports.report import EVENTS, rows_of, times_of

WHOLES = ("tick_ms", "fence_ms", "upkeep_ms")
_BUCKETS_PER_DOUBLING = 128
_SHORTEST_MS = 1e-6
_TICKS_PER_FOLD = 512
_Columns = tuple[tuple[str | None, ...], tuple[str, ...]]  # the labels of a tick's tasks, and its phases


def spread(times: Iterable[float]) -> dict[str, float]:
    """The exact percentiles of a few times."""
    ordered = sorted(times) or [0.0]
    p50, p99 = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.99))
    return {"p50": p50, "p99": p99, "max": ordered[-1]}


class _Histogram:
    """A histogram of many times, whose percentiles are within 0.6% of the exact ones."""

    def __init__(self) -> None:
        self._counts = Counter[int]()
        self._longest = 0.0

    def add(self, times: NDArray[np.float64]) -> None:
        buckets = np.ceil(np.log2(np.maximum(times, _SHORTEST_MS)) * _BUCKETS_PER_DOUBLING).astype(int)
        self._counts.update(buckets.tolist())
        self._longest = max(self._longest, float(times.max()))

    def _percentile(self, share: float) -> float:
        buckets = sorted(self._counts)
        below = np.cumsum([self._counts[bucket] for bucket in buckets])
        top = 2 ** (buckets[np.searchsorted(below, share * below[-1])] / _BUCKETS_PER_DOUBLING)
        return min(float(f"{top:.5g}"), self._longest) if top > 2 * _SHORTEST_MS else 0.0

    def spread(self) -> dict[str, float]:
        if not self._counts:
            return spread([])
        return {"p50": self._percentile(0.5), "p99": self._percentile(0.99), "max": self._longest}


class RunStats:
    """The statistics of a whole run. A tick only adds a row of raw times, and rows are folded in later."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._begin()
        engine.listeners.tick.append(self.record)
        engine.listeners.reset.append(self._begin)

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Note the `seconds` of a block, or of its part since a reset, less those of compiling and pauses."""
        self._began = self._now()
        yield
        self.seconds = self._now() - self._began

    def _now(self) -> float:
        return time.perf_counter() - self._engine.ticker.preparing_ns / 1e9 - self._engine.driver.paused_s

    def _begin(self) -> None:
        self.ticks, self._tick_ns, self._began, self.seconds = 0, 0, self._now(), 0.0
        self._rows: dict[_Columns, list[tuple[int, ...]]] = defaultdict(list)
        self._wholes = {name: _Histogram() for name in WHOLES}
        self._parts: dict[str, dict[str, _Histogram]] = {key: defaultdict(_Histogram) for key in ("systems", "phases")}
        self._before, self._others = self._lifetime(), Counter[str]()
        self._rows_run, self._ticks_due = Counter[str](), Counter[str]()  # by system

    def _lifetime(self) -> dict[str, Any]:
        sums: dict[str, Any] = defaultdict(int)
        for population in self._engine.registry:
            lifetime = population.table.lifetime
            own = {name: getattr(lifetime.counters, name) for name in EVENTS}
            own["budget_used_ms"] = lifetime.spent_ns / 1e6
            for name, value in own.items():
                sums[name] += value
                sums[f"{population.name}.{name}"] = value
        return sums

    def record(self, tick_ns: int) -> None:
        engine = self._engine
        labels, phase_ns = engine.plan.task_labels, engine.ticker.phase_ns()
        if self.ticks % _TICKS_PER_FOLD == 0:
            self._settle()
        row = tick_ns, *engine.task_ns(), *engine.task_rows(), *phase_ns.values()
        self._rows[tuple(labels), tuple(phase_ns)].append(row)
        self.ticks, self._tick_ns = self.ticks + 1, tick_ns
        if counters := engine.ticker.counters():
            self._others.update(counters)

    def _settle(self) -> None:
        waiting, self._rows = self._rows, defaultdict(list)
        for (labels, phases), rows in waiting.items():
            self._add(list(labels), phases, rows)

    def _add(self, labels: list[str | None], phases: tuple[str, ...], rows: list[tuple[int, ...]]) -> None:
        """A system's times are those of the ticks in which it was due."""
        (tick_ns, *parts), tasks = np.array(rows, float).T, len(labels)
        phase_ns = dict(zip(phases, parts[2 * tasks :], strict=True))
        times = times_of(tick_ns, labels, parts[:tasks], phase_ns) | {"tick_ms": tick_ns / 1e6}
        for name, histogram in self._wholes.items():
            histogram.add(times[name])
        for key, histograms in self._parts.items():
            for name, values in times[key].items():
                histograms[name].add(values)
        self._rows_run.update(rows_of(labels, [counts.sum() for counts in parts[tasks : 2 * tasks]]))
        self._ticks_due.update(dict.fromkeys(times["systems"], len(rows)))

    def summary(self) -> dict[str, Any]:
        """Every time as `{"p50", "p99", "max"}`, and the counters of the last tick and of all."""
        self._settle()
        last = self._engine.report(self._tick_ns) if self.ticks else None
        sums = {name: value - self._before[name] for name, value in self._lifetime().items()} if last else {}
        return {
            **{name: histogram.spread() for name, histogram in self._wholes.items()},
            **{key: {name: part.spread() for name, part in parts.items()} for key, parts in self._parts.items()},
            "rows_run": {name: self._rows_run[name] / ticks for name, ticks in self._ticks_due.items()},
            "counters": last.counters if last else {},
            "counter_sums": sums | self._others,
            "totals": last.totals if last else {},
        }

"""The timings and counters of any number of ticks, in bounded memory."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..report import EVENTS, TickReport

WHOLES = ("tick_ms", "fence_ms", "upkeep_ms")
_BUCKETS_PER_DOUBLING = 128
_SHORTEST_MS = 1e-6
_BATCH = 256
# The counters that say what happened in one tick, and so add up. The others say how things stand.
_ADDITIVE = frozenset((*EVENTS, "budget_used_ms", "bin_changes", "pairs_tested", "contacts"))


def is_additive(counter: str) -> bool:
    return counter.rpartition(".")[2] in _ADDITIVE


def spread(times: Iterable[float]) -> dict[str, float]:
    """The exact percentiles of a few times."""
    ordered = sorted(times) or [0.0]
    p50, p99 = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.99))
    return {"p50": p50, "p99": p99, "max": ordered[-1]}


class _Histogram:
    """Its percentiles are within 0.6% of the exact ones."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = defaultdict(int)
        self._longest = 0.0

    def add(self, times: list[float]) -> None:
        buckets = np.ceil(np.log2(np.maximum(times, _SHORTEST_MS)) * _BUCKETS_PER_DOUBLING).astype(int)
        for bucket in buckets.tolist():
            self._counts[bucket] += 1
        self._longest = max(self._longest, *times)

    def _percentile(self, share: float) -> float:
        buckets = sorted(self._counts)
        below = np.cumsum([self._counts[bucket] for bucket in buckets])
        top = 2 ** (buckets[np.searchsorted(below, share * below[-1])] / _BUCKETS_PER_DOUBLING)
        return min(round(top, 6), self._longest) if top > 2 * _SHORTEST_MS else 0.0

    def spread(self) -> dict[str, float]:
        if not self._counts:
            return spread([])
        return {"p50": self._percentile(0.5), "p99": self._percentile(0.99), "max": self._longest}


class Ledger:
    """It takes reports one by one and works on them in batches, which costs a tick far less."""

    def __init__(self) -> None:
        self.ticks, self.last = 0, TickReport()
        self._waiting: list[TickReport] = []
        self._wholes = {name: _Histogram() for name in WHOLES}
        self._parts: dict[str, dict[str, _Histogram]] = {key: defaultdict(_Histogram) for key in ("systems", "phases")}
        self._sums: dict[str, Any] = defaultdict(int)

    def record(self, report: TickReport) -> None:
        self.ticks, self.last = self.ticks + 1, report
        self._waiting.append(report)
        if len(self._waiting) == _BATCH:
            self._settle()

    def _settle(self) -> None:
        reports, self._waiting = self._waiting, []
        for name, histogram in self._wholes.items() if reports else ():
            histogram.add([getattr(report, name) for report in reports])
        for key, histograms in self._parts.items():
            for name, times in columns([getattr(report, key) for report in reports]).items():
                histograms[name].add(times)
        for name, counts in columns([report.counters for report in reports]).items():
            if is_additive(name):
                self._sums[name] += sum(counts)

    def summary(self) -> dict[str, Any]:
        """Every time as `{"p50", "p99", "max"}`, and the counters of the last tick and of all."""
        self._settle()
        return {
            **{name: histogram.spread() for name, histogram in self._wholes.items()},
            **{key: {name: part.spread() for name, part in parts.items()} for key, parts in self._parts.items()},
            "counters": self.last.counters,
            "counter_sums": dict(self._sums),
            "totals": self.last.totals,
        }


def columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Each key's values, from the rows that have it."""
    if rows and all(len(row) == len(rows[0]) for row in rows) and all(list(row) == list(rows[0]) for row in rows):
        return dict(zip(rows[0], map(list, zip(*map(dict.values, rows), strict=True)), strict=True))
    return {name: [row[name] for row in rows if name in row] for name in {key: 0 for row in rows for key in row}}

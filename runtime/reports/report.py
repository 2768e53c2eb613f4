"""What a tick cost, and what the grid did in it."""

import ctypes
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tickfence.kernel import Struct, kernel, struct
from tickfence.kernel.calling import direct
from tickfence.kernel.ops import popcount
from tickfence.shm_layout.basics import set_bits
from tickfence.shm_layout.spatial.cells import extent_of, pokes_out
from tickfence.shm_layout.storage.clusters import pos_at
from tickfence.shm_layout.structs import SLOTS, Counters, Table
from ..archetypes.population import Population

EVENTS = tuple(name for name, *_ in Counters._fields_)
WORKER_PHASES = ("survey", "repack")  # these run in parallel, outside the fence
OUTSIDE_FENCE = (*WORKER_PHASES, "waiting", "retries", "dispatch")
_LEVELS = ("entities", "outside_world", "repair_queue_depth", "active_clusters", "occupied_cells", "promoted_cells")
_SUMMED = (*EVENTS, *_LEVELS, "budget_used_ms")
_EventArray = ctypes.c_int64 * len(EVENTS)


@dataclass(frozen=True)
class TickReport:
    """What one tick cost, in wall milliseconds, and what it did. `docs/reports.md` describes every key."""

    tick_ms: float = 0.0
    fence_ms: float = field(default_factory=float)
    upkeep_ms: float = field(default_factory=float)
    systems: dict[str, float] = field(default_factory=dict)
    phases: dict[str, float] = field(default_factory=dict)
    counters: dict[str, Any] = field(default_factory=dict)
    totals: dict[str, Any] = field(default_factory=dict)
    rows_run: dict[str, int] = field(default_factory=dict)
    serial_ms: float = field(default_factory=float)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self.__dataclass_fields__:
                raise AttributeError(f"A TickReport has no '{name}'")
            vars(self).update(self._raw.counters() if name == "counters" else self._raw.times())
            return vars(self)[name]

    def _repr_html_(self) -> str:
        from .html_tables import report_html

        return report_html(self, OUTSIDE_FENCE)

    def __reduce__(self) -> tuple[Any, ...]:
        return TickReport, tuple(getattr(self, name) for name in self.__dataclass_fields__)


def times_of(tick_ns: Any, labels: list[str | None], task_ns: Any, phase_ns: dict[str, Any]) -> Any:
    """A report's times. Each number may also be an array, with one for each of many ticks."""
    spent = dict.fromkeys((None, *labels), tick_ns * 0.0)
    for label, ns in zip(labels, task_ns, strict=True):
        spent[label] = spent[label] + ns / 1e6
    fence = {name: ns / 1e6 for name, ns in phase_ns.items()}
    outside = {name: fence.pop(name) for name in OUTSIDE_FENCE if name in fence}
    outside["survey"] = outside.get("survey", 0.0) + spent.pop(None)
    whole = {"fence_ms": sum(fence.values()), "upkeep_ms": tick_ns / 1e6 - sum(spent.values())}
    outside["dispatch"] = whole["upkeep_ms"] - whole["fence_ms"] - sum(outside.values())
    return {**whole, "systems": spent, "phases": outside | fence}


def rows_of(labels: list[str | None], task_rows: Any) -> dict[str, int]:
    """The rows that each system ran, over all of its passes and archetypes."""
    rows: dict[str, int] = {}
    for label, count in zip(labels, task_rows, strict=True):
        if label is not None:
            rows[label] = rows.get(label, 0) + int(count)
    return rows


class RawReport(NamedTuple):
    """A copy of a tick's numbers. Making dicts of them costs more than a small tick, so it waits for a reader."""

    tick_ns: int
    systems: Iterable[str]  # also those that were not due
    in_turns: list[str]  # the systems whose time is serial
    labels: list[str | None]  # per task: its system, or None for the survey
    task_ns: list[int]
    task_rows: list[int]
    phase_ns: dict[str, int]
    readings: list["Reading"]
    others: dict[str, Any]

    def report(self, totals: dict[str, Any]) -> TickReport:
        report = object.__new__(TickReport)
        vars(report).update(tick_ms=self.tick_ns / 1e6, totals=totals, _raw=self)
        return report

    def times(self) -> dict[str, Any]:
        times = times_of(self.tick_ns, self.labels, self.task_ns, self.phase_ns)
        rows_run = dict.fromkeys(self.systems, 0) | rows_of(self.labels, self.task_rows)
        times["serial_ms"] = times["fence_ms"] + sum(times["systems"][label] for label in self.in_turns)
        return times | {"systems": dict.fromkeys(self.systems, 0.0) | times["systems"], "rows_run": rows_run}

    def counters(self) -> dict[str, Any]:
        """Each counter in total, and then as `Archetype.counter`."""
        each = [_counters_of(reading) for reading in self.readings]
        counters = dict(each[0]) if len(each) == 1 else _in_total(each)
        counters.pop("cell_size", None)
        for (name, *_), own in zip(self.readings, each, strict=True):
            counters.update(zip(_keys_for(name, tuple(own)), own.values(), strict=True))
        return {"counters": counters | self.others}


@struct
class Gauges(Struct):
    changes: int  # of the table, when these were read
    extents: float  # in cells, summed over entities
    densest_cell: int
    outside_world: int


Reading = tuple[str, bytes, bytes]  # an archetype's name, its `Table` and its `Gauges`


@kernel
def read_gauges(table: Table, gauges: Gauges) -> None:
    geometry, extents, densest, outside = table.geometry, 0.0, 0, 0
    for cluster in range(table.cluster_pool.top if table.dims else 0):
        header = table.clusters[cluster]
        extent = float(extent_of(geometry, header.lo, header.hi)) * popcount(header.live)
        if table.boxes and header.live:
            extent /= 1 << 2 * table.spatial.cells[header.cell].coords[3]
        extents += extent
        if table.spatial.strayed and pokes_out(geometry, header.lo, header.hi):
            for slot in set_bits(header.live):
                place = pos_at(table, SLOTS * cluster + slot)
                outside += pokes_out(geometry, place, place)
    for index in range(table.spatial.cell_pool.top if table.dims else 0):
        densest = max(densest, table.spatial.cells[index].entities)
    gauges.changes, gauges.extents = table.changes, extents / geometry.cell_size
    gauges.densest_cell, gauges.outside_world = densest, outside


class Meter:
    """Reads one archetype's counters. What needs a pass over its clusters is read again only after a change."""

    def __init__(self, population: Population) -> None:
        self._table, self._name, self._gauges = population.table, population.name, Gauges()
        self._measure = functools.partial(direct(read_gauges), *map(ctypes.addressof, (self._table, self._gauges)))

    @property
    def gauges(self) -> Gauges:
        if self._gauges.changes != self._table.changes:
            self._measure()
        return self._gauges

    def read(self) -> Reading:
        return self._name, bytes(self._table), bytes(self.gauges)


@functools.lru_cache(maxsize=1024)
def _keys_for(archetype: str, names: tuple[str, ...]) -> list[str]:
    return [f"{archetype}.{name}" for name in names]


def _counters_of(reading: Reading) -> dict[str, Any]:
    table, gauges = Table.from_buffer_copy(reading[1]), Gauges.from_buffer_copy(reading[2])
    entities, clusters = table.population, table.cluster_pool.used
    return dict(
        zip(EVENTS, _EventArray.from_buffer(table.counters)[:], strict=True),
        outside_world=gauges.outside_world,
        repair_queue_depth=table.spatial.queued,
        budget_used_ms=table.budget.moves_made * table.budget.price_ns / 1e6,
        active_clusters=clusters,
        occupied_cells=table.spatial.cell_pool.used if table.dims else 0,
        promoted_cells=table.spatial.promoted,
        entities=entities,
        densest_cell=gauges.densest_cell,
        measured_ns_per_entity=table.budget.measured_ns,
        tightness=gauges.extents / max(entities, 1),
        slot_occupancy=entities / max(SLOTS * clusters, 1),
        cell_size=table.geometry.cell_size if table.dims else 0.0,
    )


def _in_total(readings: list[dict[str, Any]]) -> dict[str, Any]:
    def mean(name: str, weights: list[float]) -> float:
        weighted = sum(reading[name] * weight for reading, weight in zip(readings, weights, strict=True))
        return weighted / (sum(weights) or 1)

    total = {name: sum(reading[name] for reading in readings) for name in _SUMMED}
    total["densest_cell"] = max((reading["densest_cell"] for reading in readings), default=0)
    total["measured_ns_per_entity"] = mean("measured_ns_per_entity", [r["budget_used_ms"] + 1e-12 for r in readings])
    total["tightness"] = mean("tightness", [reading["entities"] * bool(reading["cell_size"]) for reading in readings])
    total["slot_occupancy"] = mean("slot_occupancy", [reading["active_clusters"] for reading in readings])
    return total

"""What a tick cost, and what the grid did in it."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

from ..shm_layout.basics import set_bits
from ..shm_layout.clusters import pos_at
from ..shm_layout.native import Struct, kernel, struct
from ..shm_layout.native.ops import popcount
from ..shm_layout.spatial.cells import edge_of, extent_of, pokes_out
from ..shm_layout.structs import SLOTS, Counters, Table
from .population import Population

EVENTS = tuple(name for name, *_ in Counters._fields_)
_LEVELS = ("entities", "outside_world", "repair_queue_depth", "active_clusters", "occupied_cells", "promoted_cells")
_SUMMED = (*EVENTS, *_LEVELS, "budget_used_ms")
_EventArray = ctypes.c_int64 * len(EVENTS)


@dataclass(frozen=True)
class TickReport:
    """Times are wall milliseconds. `docs/reports.md` describes every key."""

    tick_ms: float = 0.0
    fence_ms: float = 0.0
    upkeep_ms: float = 0.0
    systems: dict[str, float] = field(default_factory=dict)
    phases: dict[str, float] = field(default_factory=dict)
    counters: dict[str, Any] = field(default_factory=dict)
    totals: dict[str, Any] = field(default_factory=dict)


@struct
class Gauges(Struct):
    changes: int  # of the table, when these were read
    extents: float  # in cells, summed over entities
    densest_cell: int
    outside_world: int


@kernel
def read_gauges(table: Table, gauges: Gauges) -> None:
    geometry, extents, densest, outside = table.geometry, 0.0, 0, 0
    for cluster in range(table.cluster_pool.top if table.dims else 0):
        header = table.clusters[cluster]
        if not header.live:
            continue
        edge = edge_of(geometry, table.cells[header.cell]) if table.boxes else geometry.cell_size
        extents += extent_of(geometry, header.lo, header.hi) / edge * popcount(header.live)
        if table.strayed and pokes_out(geometry, header.lo, header.hi):
            for slot in set_bits(header.live):
                place = pos_at(table, SLOTS * cluster + slot)
                outside += pokes_out(geometry, place, place)
    for index in range(table.cell_pool.top if table.dims else 0):
        densest = max(densest, table.cells[index].entities)
    gauges.changes, gauges.extents, gauges.densest_cell, gauges.outside_world = table.changes, extents, densest, outside


class Meter:
    """Reads one archetype's counters. What needs a pass over its clusters is read again only after a change."""

    def __init__(self, population: Population) -> None:
        self._table, self._prefix = population.table, f"{population.name}."
        self._events = _EventArray.from_buffer(self._table.counters)
        self._gauges = Gauges()
        self._keys: list[str] = []

    @property
    def gauges(self) -> Gauges:
        if self._gauges.changes != self._table.changes:
            read_gauges(self._table, self._gauges)
        return self._gauges

    def read(self) -> dict[str, Any]:
        table, gauges = self._table, self.gauges
        entities, clusters = table.population, table.cluster_pool.used
        return dict(
            zip(EVENTS, self._events[:], strict=True),
            outside_world=gauges.outside_world,
            repair_queue_depth=table.queued,
            budget_used_ms=table.moves_made * table.price_ns / 1e6,
            active_clusters=clusters,
            occupied_cells=table.cell_pool.used if table.dims else 0,
            promoted_cells=table.promoted,
            entities=entities,
            densest_cell=gauges.densest_cell,
            measured_ns_per_entity=table.measured_ns,
            tightness=gauges.extents / max(entities, 1),
            slot_occupancy=entities / max(SLOTS * clusters, 1),
            cell_size=table.geometry.cell_size if table.dims else 0.0,
        )

    def labelled(self, counters: dict[str, Any]) -> Any:
        self._keys = self._keys or [self._prefix + name for name in counters]
        return zip(self._keys, counters.values(), strict=True)


def all_counters(meters: list[Meter]) -> dict[str, Any]:
    """Each counter in total, and then as `Archetype.counter`."""
    readings = [meter.read() for meter in meters]
    counters = dict(readings[0]) if len(readings) == 1 else _in_total(readings)
    counters.pop("cell_size", None)
    for meter, reading in zip(meters, readings, strict=True):
        counters.update(meter.labelled(reading))
    return counters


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

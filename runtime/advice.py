"""Watch an archetype's counters, and say which setting is wrong and what to try."""

import logging
import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from ..shm_layout.spatial.settings import sides
from . import cell_size
from .population import Population
from .report import EVENTS, Meter

logger = logging.getLogger("tickfence")

_STORM = 0.25  # of the entities migrate in a tick
_CALM = 0.10
_COARSE_CROWD, _FINE_CROWD, _FULLEST_ADVISED = 320, 6, 256
_ESCAPES = 0.10


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit) * unit:.2g}")


class Adviser:
    def __init__(self, population: Population, tick: int) -> None:
        self.population, self.meter = population, Meter(population)
        self._marks: deque[dict[str, float]] = deque(maxlen=4)
        self._told_of_strays = self._told_of_escapes = False
        self.restart(tick)

    def _lifetime(self, tick: int) -> dict[str, float]:
        table = self.population.table
        sums = {name: getattr(table.lifetime, name) for name in EVENTS}
        return sums | {"ticks": tick, "unpaid": table.unpaid_moves, "overshoot": table.overshoot}

    def restart(self, tick: int) -> None:
        """What happened under other settings says nothing about these."""
        self._marks.clear()
        self._told_of_escapes = False
        self.mark(tick)

    def mark(self, tick: int) -> None:
        """Move the window on. Advice is about the last few marks."""
        self._marks.append(self._lifetime(tick))

    def _recent(self, tick: int) -> dict[str, float]:
        """Each counter's mean per tick."""
        now, then = self._lifetime(tick), self._marks[0]
        return {name: (now[name] - then[name]) / max(tick - then["ticks"], 1) for name in now}

    def warn(self, tick: int) -> None:
        """Log, once each, what a user should hear without asking."""
        table = self.population.table
        if table.strayed and table.dims and not self._told_of_strays:
            for sentence in self._strays():
                self._told_of_strays = True
                logger.warning(sentence)
        if table.counters.fat_escapes and not self._told_of_escapes:
            for sentence in self._escapes(self._recent(tick)):
                self._told_of_escapes = True
                logger.warning(sentence)

    def advice(self, tick: int) -> list[str]:
        if not (self.population.table.dims and self.population.table.population):
            return []
        recent = self._recent(tick)
        return [*self._cells(recent), *self._upkeep(recent), *self._escapes(recent), *self._strays()]

    def _cells(self, recent: dict[str, float]) -> Iterator[str]:
        population, store = self.population, self.population.store
        name, edge, crowd = population.name, store.table.geometry.cell_size, population.crowd()
        wrong = crowd < _FINE_CROWD or (crowd > _COARSE_CROWD and not store.table.promoted)
        share = recent["migrations"] / store.table.population
        if not (share > _STORM or (wrong and not population.is_automatic)):
            return
        derived = cell_size.derive(store.grid, store.gather("pos", store.live_rows()))
        if share > _STORM:
            storm = f"{name} has a migration storm: {share:.0%} of its entities change cell every tick."
            fullest = min(
                derived * (_FULLEST_ADVISED / cell_size.TARGET_CROWD) ** (1 / store.schema.dims),
                sides(store.grid).max(),
            )
            calm = min(max(edge * -math.log(max(1 - share, 1e-3)) / _CALM, derived), fullest)
            if store.grid.hysteresis_ratio < 0.03:
                yield f"{storm} Those that tremble on a face would stay with a band around it. Try hysteresis_ratio=0.1."
            if calm > 1.5 * edge:
                fine = "too fine" if crowd < _FINE_CROWD else "small"
                yield f"{storm} Cells of {edge:.3g} are {fine} for its speed. Try cell_size={calm:.3g}."
                return
        if wrong and not population.is_automatic and not 1 / 1.5 < derived / edge < 1.5:
            fault = (
                "too fine, so clusters are nearly empty"
                if crowd < _FINE_CROWD
                else "too coarse, so queries test too many"
            )
            yield f"{name}'s cells are {fault}: an entity shares its cell of {edge:.3g} with {crowd - 1:,.0f} others. Try cell_size={derived:.3g}."

    def _upkeep(self, recent: dict[str, float]) -> Iterator[str]:
        name, table, grid = self.population.name, self.population.table, self.population.store.grid
        made, unpaid = recent["repaired_entities"] + recent["relocations"], recent["unpaid"]
        enough = _rounded_up(max(2 * (made + unpaid) * grid.ns_per_entity / 1e6, 2 * min(grid.budget_ms, 1e9), 0.01))
        if recent["repair_valve_fires"] > 0.3:
            fires = f"in {recent['repair_valve_fires']:.0%} of ticks a critical cell is repaired beyond the budget"
            yield f"{name}'s repair valve keeps firing (critical_extent_ratio): {fires}. Try budget_ms={enough:g}."
        if unpaid > max(0.05 * table.population, made / 4) or table.widening > 1.5:
            unmet = f"{grid.budget_ms:g} ms pays for {made:,.0f} moves a tick and leaves {unpaid:,.0f} undone, so clusters loosen"
            yield f"{name}'s budget is starved: {unmet}. Try budget_ms={enough:g}."
        if recent["repair_queue_evicted"]:
            room = 1 << (2 * int((self.population.store.cells["clusters"] > 1).sum())).bit_length()
            evicts = f"{recent['repair_queue_evicted']:,.1f} cells a tick lose their place"
            yield f"{name}'s repair queue evicts: {evicts}. Try repair_queue_max={max(room, 2 * grid.repair_queue_max)}."

    def _escapes(self, recent: dict[str, float]) -> Iterator[str]:
        escapes, margin = recent["fat_escapes"], self.population.table.tuning.margin
        if escapes > _ESCAPES * (escapes + recent["fat_absorbed"]):
            share = f"{escapes / (escapes + recent['fat_absorbed']):.0%} of its moved clusters escape their fat boxes"
            wider = _rounded_up(max(3 * margin, 20 * recent["overshoot"] / escapes))
            yield f"{self.population.name}'s margin of {margin:.3g} is too small: {share}. Try margin={wider:g}."

    def _strays(self) -> Iterator[str]:
        if outside := self.meter.gauges.outside_world:
            store = self.population.store
            live = store.clusters[store.clusters["live"] != 0]
            lo = np.minimum(np.floor(live["lo"].min(axis=0)[: store.schema.dims]), store.grid.lo)
            hi = np.maximum(np.ceil(live["hi"].max(axis=0)[: store.schema.dims]), store.grid.hi)
            corners = ", ".join(
                f"{name}=({', '.join(f'{v:.9g}' for v in corner)})" for name, corner in (("lo", lo), ("hi", hi))
            )
            yield (
                f"{outside:,} of {self.population.name} {'is' if outside == 1 else 'are'} outside the world. Queries find "
                f"them, but more slowly, in the edge cells. Try a Grid with {corners}, or wrap=True."
            )

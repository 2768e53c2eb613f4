"""Watch an archetype's counters, and say which setting is wrong and what to try."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from tickfence.shm_layout.spatial.settings import Grid, longest_side
from tickfence.shm_layout.structs import SLOTS
from ..archetypes import cell_size
from ..archetypes.population import Population
from ..reports.report import EVENTS, Meter
from .cues import Cues

logger = logging.getLogger("tickfence")

Means = dict[str, float]

_STORM, _CALM = 0.25, 0.10  # of the entities migrate in a tick
_THIN_BAND = 0.03
_COARSE_CROWD, _FINE_CROWD, _FULLEST_ADVISED = 320, 6, 256
_WORTH_CHANGING = 1.5  # a cell size closer than this to the one in use is not advised
_TOO_FEW_TO_MATTER = 2 * SLOTS
_FIRING = 0.3  # of the ticks
_LOOSE = 0.9
_ESCAPES, _FEWEST_ESCAPES = 0.10, 8


def _rounded_up(value: float) -> float:
    """A value rounded up to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit) * unit:.2g}")


def _corner(values: Any) -> str:
    return f"({', '.join(f'{value:.9g}' for value in values)})"


class Adviser:
    def __init__(self, population: Population, tick: int) -> None:
        self.population, self.meter = population, Meter(population)
        self._name, self._table, self._store = population.name, population.table, population.store
        self._marks: deque[Means] = deque(maxlen=4)
        self._told_of_strays = self._told_of_escapes = False
        self.cues = Cues()
        self.restart(tick)

    @property
    def _grid(self) -> Grid:
        return self._store.grid

    def _lifetime(self, tick: int) -> Means:
        sums = {name: getattr(self._table.lifetime.counters, name) for name in EVENTS}
        return sums | {
            "ticks": tick,
            "unpaid": self._table.lifetime.unpaid_moves,
            "overshoot": self._table.lifetime.overshoot,
        }

    def restart(self, tick: int) -> None:
        """Forget the counters so far: what happened under other settings says nothing about these."""
        self._marks.clear()
        self._told_of_escapes = False
        self.mark(tick)

    def mark(self, tick: int) -> None:
        """Move the window on. Advice is about the last few marks."""
        if self._table.dims:
            self._marks.append(self._lifetime(tick))

    def _recent(self, tick: int) -> Means:
        """Each counter's mean per tick, and the number of `ticks` that they cover."""
        now, then = self._lifetime(tick), self._marks[0]
        ticks = max(tick - then["ticks"], 1)
        return {name: (now[name] - then[name]) / ticks for name in now} | {"ticks": ticks}

    def brief(self) -> None:
        """Tell the tick's script what to call on it for."""
        cues, population = self.cues, self.population
        cues.boom = population.sizing.boom if population.is_automatic else 2**62
        cues.warns_of_strays, cues.warns_of_escapes = (
            self._table.dims and not self._told_of_strays,
            not self._told_of_escapes,
        )
        cues.is_large = self._store.is_oversized

    def warn(self, tick: int) -> None:
        """Log, once each, what a user should hear without asking."""
        if self._table.spatial.strayed and self._table.dims and not self._told_of_strays:
            for sentence in self._strays():
                self._told_of_strays = True
                logger.warning(sentence)
        if self._table.counters.fat_escapes and not self._told_of_escapes:
            for sentence in self._escapes(self._recent(tick)):
                self._told_of_escapes = True
                logger.warning(sentence)

    def advice(self, tick: int) -> list[str]:
        if not (self._table.dims and self._table.population):
            return []
        recent = self._recent(tick)
        cells = [*self._storm(recent)] or [*self._cells()]
        return [*cells, *self._budget(recent), *self._queue(recent), *self._escapes(recent), *self._strays()]

    def _derived_size(self) -> float:
        return cell_size.derive(self._grid, self._store.gather("pos", self._store.live_rows()))

    def _storm(self, recent: Means) -> Iterator[str]:
        share, edge = recent["migrations"] / self._table.population, self._table.geometry.cell_size
        if share <= _STORM or self._table.population < _TOO_FEW_TO_MATTER:
            return
        storm = f"{self._name} has a migration storm: {share:.0%} of its entities change cell every tick."
        if self._grid.hysteresis_ratio < _THIN_BAND:
            yield f"{storm} Those that tremble on a face would stay with a band around it. Try hysteresis_ratio=0.1."
        # Crossings come about as a Poisson process whose rate falls with the edge.
        calm, derived = edge * -math.log(max(1 - share, 1e-3)) / _CALM, self._derived_size()
        fullest = derived * (_FULLEST_ADVISED / cell_size.TARGET_CROWD) ** (1 / self._table.dims)
        advised = min(max(calm, derived), fullest, longest_side(self._grid))
        if advised > _WORTH_CHANGING * edge:
            yield f"{storm} Cells of {edge:.3g} are too fine for its speed. Try cell_size={advised:.3g}."

    def _cells(self) -> Iterator[str]:
        crowd, edge = self.population.crowd(), self._table.geometry.cell_size
        fine, coarse = crowd < _FINE_CROWD, crowd > _COARSE_CROWD and not self._table.spatial.promoted
        if self.population.is_automatic or self._table.population < _TOO_FEW_TO_MATTER or not (fine or coarse):
            return
        derived = self._derived_size()
        if (derived / edge if fine else edge / derived) > _WORTH_CHANGING:
            fault = "too fine, so clusters are nearly empty" if fine else "too coarse, so queries test too many"
            yield (
                f"{self._name}'s cells are {fault}: an entity shares its cell of {edge:.3g} "
                f"with {crowd - 1:,.0f} others. Try cell_size={derived:.3g}."
            )

    def _budget(self, recent: Means) -> Iterator[str]:
        table, budget_ms = self._table, self._grid.budget_ms
        if budget_ms == 0:
            loose = self.meter.gauges.extents > _LOOSE * table.population
            if loose and self.population.crowd() > _COARSE_CROWD and not self._store.schema.static:
                yield (
                    f"{self._name}'s budget is starved: at 0 ms nothing is repaired, "
                    "and its clusters are as wide as their cells. Try budget_ms=1."
                )
            return
        made, unpaid = recent["repaired_entities"] + recent["relocations"], recent["unpaid"]
        enough = _rounded_up(max(2 * (made + unpaid) * table.budget.price_ns / 1e6, 2 * min(budget_ms, 1e9), 0.01))
        if recent["repair_valve_fires"] > _FIRING:
            yield (
                f"{self._name}'s repair valve keeps firing: in {recent['repair_valve_fires']:.0%} of ticks a cell "
                f"passes critical_extent_ratio and is repaired beyond the budget. Try budget_ms={enough:g}."
            )
        if unpaid > max(0.05 * table.population, made / 4) or table.budget.widening > 1.5:
            widened = (
                f", with a drift target widened {table.budget.widening:.1f} times"
                if table.budget.widening > 1.05
                else ""
            )
            yield (
                f"{self._name}'s budget is starved: with {budget_ms:g} ms it makes {made:,.0f} moves a tick and leaves "
                f"{unpaid:,.0f} undone{widened}, so clusters loosen. Try budget_ms={enough:g}."
            )

    def _queue(self, recent: Means) -> Iterator[str]:
        if evicted := recent["repair_queue_evicted"]:
            room = 1 << (2 * int((self._store.cells["clusters"] > 1).sum())).bit_length()
            yield (
                f"{self._name}'s repair queue evicts: {evicted:,.1f} cells a tick lose their place. "
                f"Try repair_queue_max={max(room, 2 * self._grid.repair_queue_max)}."
            )

    def _escapes(self, recent: Means) -> Iterator[str]:
        escapes, margin = recent["fat_escapes"], self._table.tuning.margin
        moves = escapes + recent["fat_absorbed"]
        if escapes > _ESCAPES * moves and escapes * recent["ticks"] >= _FEWEST_ESCAPES:
            # A cluster cannot leave its cell, so a margin of a cell and its bands absorbs everything.
            ample = self._table.geometry.cell_size * (1 + 2 * self._grid.hysteresis_ratio)
            wider = _rounded_up(max(3 * margin, min(30 * recent["overshoot"] / escapes, ample)))
            yield (
                f"{self._name}'s margin of {margin:.3g} is too small: {escapes / moves:.0%} of its moved clusters "
                f"escape their fat boxes. Try margin={wider:g}."
            )

    def _strays(self) -> Iterator[str]:
        if outside := self.meter.gauges.outside_world:
            live, dims = self._store.clusters[self._store.clusters["live"] != 0], self._table.dims
            origin = np.array(self._grid.origin or 0.0)
            lo = np.minimum(np.floor(live["lo"].min(axis=0)[:dims] + origin), self._grid.lo)
            hi = np.maximum(np.ceil(live["hi"].max(axis=0)[:dims] + origin), self._grid.hi)
            yield (
                f"{self._name} has {outside:,} outside the world. Queries find them, "
                f"but more slowly, in the edge cells. Try a Grid with lo={_corner(lo)}, hi={_corner(hi)}, or wrap=True."
            )

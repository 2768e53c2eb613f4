"""Decide when an archetype's automatic cell size should change, and what crowd its cells should then hold.

Layout decides the order of float sums, so every decision here follows from what a checkpoint holds, never the clock.
"""

import math
from dataclasses import dataclass

from tickfence.shm_layout.structs import SLOTS
from .cell_size import FAR, TARGET_CROWD

STRIKES = 2  # after this many, the grid is laid out anew
_BOOM = 8  # a crowd or a population this many times too large cannot wait for a second review
_USUAL_RANGE, _COARSE_RANGE = (0.4, 1.6), (0.25, 4.0)  # of the target; outside it, and FAR from the last, is a strike

# A model of what an entity costs in a tick, in nanoseconds of one core, fitted to the `tuning` and `cruise` benchmarks.
_CROWDS = [TARGET_CROWD * 2**doublings for doublings in range(8)]
_MIGRATION_NS = 45.0
_QUERY_NS_PER_DOUBLING, _QUERY_NS_PER_CANDIDATE = 9.0, 0.15  # what a query costs more among a larger crowd
_HALF_CLUSTER_NS = 200.0  # a cell's last cluster is half empty, and lanes run its free slots too
_SLOW = 0.01  # if a smaller share migrates in a tick, those slots are not worth a new layout
_FEWEST_QUERIES = 0.001  # for each entity and tick: Python may query what no system does
_WORTH_NS = 1.0
_FEWEST_ENTITIES = 4096  # fewer migrate in no time


def _cost_ns(target: float, crowd: float, dims: int, migrating: float, queries: float) -> float:
    """What an entity would cost in a tick at a target crowd. Its crossings get rarer as the cell's edge grows."""
    share = 1 - max(1 - migrating, 1e-3) ** (crowd / target) ** (1 / dims)
    doublings, extra = math.log2(target / TARGET_CROWD), target - TARGET_CROWD
    query_ns = _QUERY_NS_PER_DOUBLING * doublings + _QUERY_NS_PER_CANDIDATE * extra
    return (
        _MIGRATION_NS * share
        + _HALF_CLUSTER_NS / target * (migrating > _SLOW and not queries)
        + max(queries, _FEWEST_QUERIES) * query_ns
    )


@dataclass
class Sizing:
    """What the automatic cell size remembers, so that it follows the world without flapping."""

    population: int = 0  # when it was last derived
    crowd: float = 0.0  # that the derived size gave
    strikes: int = 0  # reviews in a row that found the size wrong
    target: float = TARGET_CROWD  # the crowd that it aims for
    unqueried: int = 0  # the target is above the usual one, and the archetype had no part in a query when it was set

    asked: int = 0  # queries by batches and `run_once`, fading by an eighth at each review

    @property
    def boom(self) -> int:
        return _BOOM * (self.population + SLOTS)

    def _best_target(self, population: int, crowd: float, dims: int, migrations: int, queries: float) -> float:
        if population < _FEWEST_ENTITIES:
            return TARGET_CROWD
        now = crowd, dims, migrations / population, queries / population
        best, cost = min(_CROWDS, key=lambda target: _cost_ns(target, *now)), _cost_ns(self.target, *now)
        return best if _cost_ns(best, *now) < min(cost - _WORTH_NS, 0.75 * cost) else self.target

    def review(self, population: int, crowd: float, dims: int, migrations: int, queries: float) -> None:
        """Judge the last tick, in which systems may have made about this many queries of the archetype."""
        target = self._best_target(population, crowd, dims, migrations, queries)
        low, high = (self.target * bound for bound in (_USUAL_RANGE if self.target == TARGET_CROWD else _COARSE_RANGE))
        is_off = crowd > max(high, self.crowd * FAR) or crowd < min(low, self.crowd / FAR) or target != self.target
        is_sudden = population > self.boom or crowd > _BOOM * max(high, self.crowd)
        self.strikes = 0 if not is_off else STRIKES if is_sudden else self.strikes + 1
        if population > self.boom:
            self.population = population
        if self.strikes >= STRIKES and not is_sudden:  # one tick's migrations do not change the target
            self.target, self.unqueried = target, int(target > TARGET_CROWD and not queries)

    def expect_queries(self) -> None:
        """A system now queries the archetype, so cells that were made coarse for want of any go at once."""
        if self.unqueried:
            self.target, self.unqueried, self.strikes = TARGET_CROWD, 0, STRIKES

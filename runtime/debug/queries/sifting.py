"""Samples of filtered results, and weighted ones, in debug mode. They draw as `types/queries/sifting.py` does."""

from collections.abc import Callable
from typing import Any

from tickfence.effects.access import Access
from tickfence.operations.weights import require_weight, urn_for, weight_field
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE
from tickfence.workers.commands.events import sample_events
from tickfence.workers.queries.sample import sample_hits
from tickfence.workers.queries.sifting import rank_by_weight
from ...entities.queries import QueryRunner
from .. import kernels
from ..caller import DebugCaller, given
from ..entities import Entity
from ..numbers import Double, Whole

Found = list[tuple[int, Any]]  # each result in order, after its hit
Test = Callable[[Any], object]


class Sifter:
    """For the results of one query, which are of a schema, and whose kernel is given a table."""

    def __init__(self, c: DebugCaller, access: Access, schema: Schema, rows: Rows, at: Callable[[int], Any]) -> None:
        """`at` gives the entity of a row."""
        self._c, self._access, self.schema, self._rows, self._at = c, access, schema, rows, at
        self._is_event = isinstance(schema, EventSchema)

    def chosen(self, sampler: Any, found: Found, k: int, state: int) -> Found:
        """What a query's sampler keeps."""
        items, runner = dict(found), self._c.runner
        runner.set_hits([*items])
        count = sampler(self._rows.table, runner.site, len(items), Whole(k), state)
        return [(hit, items[hit]) for hit in runner.hits(count).tolist()]

    def _weight(self, hit: int, item: Any, name: str) -> tuple[Any, Any]:
        """What stands for a result's id, and its checked weight."""
        entity = item if isinstance(item, Entity) else item[0] if isinstance(item, tuple) else item.other
        identity, weight = Whole(hit if self._is_event else self._rows.id_at(hit)), Double(getattr(entity, name))
        require_weight(self._c, self.schema, name, weight, identity)
        return identity, weight

    def sample(self, found: Found, k: int, weight: Any) -> Found:
        state = self._c.draw()
        if weight is None:
            return self.chosen(sample_events if self._is_event else sample_hits, found, k, state)
        name, ranked = weight_field(self.schema, given(weight)), []
        for hit, item in found:
            if (both := self._weight(hit, item, name))[1] > 0:
                ranked.append((self._c.compute(rank_by_weight, int, state, *both), both[0], hit, item))
        return [(hit, item) for *_, hit, item in sorted(ranked, key=lambda each: each[:2])[: max(k, 0)]]

    def seek(self, test: Test, k: int, weight: Any) -> Found:
        """Test entities of the whole table at random, until `k` have passed or all are tested."""
        name = None if weight is None else weight_field(self.schema, given(weight))
        urn = self._c.word(urn_for(self._access.blank(), self.schema, name)) if name else 0
        sieve, state, passed = QueryRunner(), self._c.draw(), NONE
        while (row := kernels.next_candidate(self._rows.table, sieve.site, urn, Whole(k), state, passed)) != NONE:
            passed = row if test(self._at(row)) else NONE
            if name and passed != NONE:
                self._weight(row, self._at(row), name)
        found = [(row, self._at(row)) for row in sieve.hits(sieve.site.sifted).tolist()]
        return found if name else self.chosen(sample_hits, found, k, state)

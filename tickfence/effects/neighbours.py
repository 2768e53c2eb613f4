"""The binding of kept neighbours, and the coordinator's care of their memory."""

import contextlib
import ctypes
from dataclasses import dataclass
from typing import Any

from tickfence.errors import CapacityError
from tickfence.shm_layout.shared_world import NEVER_PLAN, WHERE_IT_CAN
from tickfence.workers.script import on_change, word_of
from tickfence.workers.search.kept import KeptLists
from .bindings import Binding, Scope

MOST_BYTES = 256 << 20  # of one query's pages. The clusters that get none search in every tick
_LEAST_STEP, _MOST_STEPS = 4 << 20, 16  # the bytes of pages that a tick may add, and the ticks that all may take
_LARGEST_PAGE, _FIRST_SHARED_PAGE = 1 << 17, 1 << 10


@dataclass(frozen=True)
class KeptNeighbours(Binding):
    """The pages of a loop over an archetype's own neighbours. Systems that make the same query have equal bindings."""

    archetype: str
    query: str  # its inputs, as far as they mean the same in any system
    is_listed: bool
    site: int | None  # None if `query` says it all

    def value(self, scope: Scope) -> int:
        if self.archetype in scope.step.stage.overlaid:  # an overlay does not last, so it gets no pages
            return ctypes.addressof(scope.new(KeptLists))
        key = self, None if self.site is None else scope.step.built.system
        pages = scope.shared_by_steps(key, lambda: Pages(scope, self))
        pages.lists.sharers += 1
        if pages.lists.sharers == 1 and scope.shared.kept_neighbours != NEVER_PLAN:
            words = word_of(pages.lists, "wanted_bytes"), word_of(pages.pool, "top")
            scope.before_stage(on_change(words, pages.fit, lambda: not pages.is_growing))
        return ctypes.addressof(pages.lists)


class Pages:
    def __init__(self, scope: Scope, binding: KeptNeighbours) -> None:
        rows = scope.rows(binding.archetype)
        self.lists: Any = scope.new(KeptLists)
        self.lists.is_forced = scope.shared.kept_neighbours == WHERE_IT_CAN
        self.pool, self._block, self._is_listed = rows.table.cluster_pool, rows.arena.block(), binding.is_listed
        self._fitted, self.is_growing = (0, 0), False
        scope.on_release(self._block.clear)

    def fit(self) -> None:
        """Give as many clusters a page as the bound allows, over some ticks, as fresh memory is slow to get.

        Where memory is short, none has one.
        """
        lists = self.lists
        if not self._is_listed and lists.sharers > 1:
            lists.wanted_bytes = max(lists.wanted_bytes, _FIRST_SHARED_PAGE)
        wanted = lists.wanted_bytes, self.pool.top
        if lists.wanted_bytes and (wanted != self._fitted or self.is_growing):
            size = min(wanted[0] + 63 & -64, _LARGEST_PAGE)
            if size != lists.page_bytes:
                self._block.clear()
            lists.page_count, lists.page_bytes, goal = 0, size, min(wanted[1], MOST_BYTES // size)
            count = min(goal, (self._block.size + max(_LEAST_STEP, goal * size // _MOST_STEPS)) // size)
            with contextlib.suppress(CapacityError):
                self._block.fit(count * size)
                lists.pages, lists.page_count = self._block.address, count
            self._fitted, self.is_growing = wanted, 0 < lists.page_count < goal

"""Links in debug mode: an entity's list, read from the same index as in compiled code."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tickfence.errors import ModelError
from tickfence.model import links as rules
from tickfence.model.context import Query
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.links import ENDS
from tickfence.workers.queries.links import pick
from ..entities.queries import QueryRunner
from ..links.network import HEAD, Side
from .arguments import Newborn
from .numbers import Whole, wrapped


class NewLink(Newborn):
    def _field(self, name: str) -> Any:
        if name in ENDS:
            raise ModelError(rules.READS_NEW_END.format(name=name))
        return super()._field(name)


def entries_of(side: Side, row: int) -> list[tuple[int, int]]:
    """The row of each of an entity's links, and of its far end."""
    lists, node = side.lists, int(side.near.at(np.array([row]))[0])
    start, count, _ = array_at(lists.heads, HEAD, node + 1)[node].tolist()
    links, others = (array_at(part + 4 * start, np.uint32, count) for part in (lists.links, lists.others))
    far = array_at(lists.far_rows, np.int32, side.far.count)[others] if lists.far_rows else others
    return list(zip(links.tolist(), far.tolist(), strict=True))


class LinkResults(Query[Any]):
    def __init__(self, items: list[Any], choose: Callable[[Any], list[int]], is_shuffled: bool = False) -> None:
        """`choose(k)` checks the size of a sample, and gives its places."""
        self._items, self._choose, self._is_shuffled = items, choose, is_shuffled

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __repr__(self) -> str:
        return f"<query of links: {self._items}>"

    def count(self) -> int:
        return Whole(len(self._items))

    def sample(self, k: int) -> "LinkResults":
        items = self._items[: max(k, 0)] if self._is_shuffled else [self._items[at] for at in self._choose(k)]
        return LinkResults(items, self._choose, True)


def places_in(runner: QueryRunner, side: Side, row: int, k: int, state: int) -> list[int]:
    return runner.hits(pick(runner.site, side.lists, row, wrapped(k), state)).tolist()

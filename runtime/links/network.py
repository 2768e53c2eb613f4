"""The index of one kind of link: its lists from either end. After anything unusual it is built again from the links."""

import contextlib
import ctypes
from collections.abc import Container, Iterator
from typing import Any, cast

import numpy as np

from tickfence.kernel.calling import direct
from tickfence.shm_layout.storage.arena import Arena, Block, array_at, require_memory
from tickfence.shm_layout.storage.links import ENDS, Adjacency, Ends, Head, LinkSchema
from ..archetypes.population import Population
from . import lists
from .nodes import Nodes, Numbers

_NULL: Any = 0
HEAD = np.dtype(Head)
_BYTES_TO_BUILD = 56  # a link, in the coordinator's own memory and in the lists


class Side:
    """The memory of an `Adjacency`."""

    def __init__(self, arena: Arena, near: Nodes, far: Nodes) -> None:
        self.lists: Any = arena.new(Adjacency)
        self.near, self.far = near, far
        self._heads, self._links, self._others, self._dead = (arena.block(1) for _ in range(4))

    def cover_nodes(self, opposite: "Side", counts_dead: bool) -> None:
        nodes = max(self.near.count, self.near.population.store.most_rows)
        self._heads.grow(HEAD.itemsize * nodes)
        if counts_dead:
            self._dead.grow(4 * nodes)
            self.lists.dead, self.lists.opposite = self._dead.address, ctypes.addressof(opposite.lists)
        self.lists.heads, self.lists.nodes = self._heads.address, self.near.node_address
        self.lists.far_rows, self.lists.node_count = self.far.row_address, nodes

    def reserve(self, entries: int) -> None:
        if entries > self.lists.capacity:
            entries += entries // 64 + 256
            for name, block in (("links", self._links), ("others", self._others)):
                block.grow(4 * entries)
                setattr(self.lists, name, block.address)
            self.lists.capacity = entries

    def clear(self) -> None:
        for block in (self._heads, self._links, self._others, self._dead):
            block.clear()
        ctypes.memset(ctypes.addressof(self.lists), 0, ctypes.sizeof(Adjacency))

    def links_of(self, rows: Numbers) -> Numbers:
        nodes: Any = self.near.at(rows)
        links: Any = np.empty(lists.list_links(self.lists, nodes, len(nodes), _NULL), np.int64)
        lists.list_links(self.lists, nodes, len(nodes), links)
        return links

    def entries(self) -> tuple[Numbers, Numbers, Numbers]:
        """Every entry, node by node, as three arrays: the node, the link's row and the far node."""
        heads = self._heads.array(HEAD, self.near.count)
        counts = heads["count"].astype(np.int64)
        places = np.arange(counts.sum()) + np.repeat(heads["start"] - (np.cumsum(counts) - counts), counts)
        links, others = (array_at(a, np.uint32, self.lists.top)[places] for a in (self.lists.links, self.lists.others))
        return np.repeat(np.arange(len(heads)), counts), links.astype(np.int64), others.astype(np.int64)


class Network:
    def __init__(self, population: Population, ends: list[Nodes], arena: Arena) -> None:
        self.population, self.store, self.ends = population, population.store, ends
        self.stores = self.store, *(end.population.store for end in ends)
        self.schema = cast(LinkSchema, self.store.schema)
        out = Side(arena, *ends)
        self.sides = out, out if self.schema.is_symmetric else Side(arena, *reversed(ends))
        self._builds = 0
        self._has_grown, self._refreshed = False, list[int]()
        self._built: tuple[int, ...] | None = None  # the numberings of rows and nodes that the lists hold
        self._arena, self.link_ends, self._end_nodes = arena, arena.new(Ends), list[Block]()

    def depends_on(self, names: Container[str]) -> bool:
        """Whether its links are among some archetypes, or end at them, also by way of other links."""
        return any(schema.name in names for schema in self.schema.with_ends)

    def kept_ends(self) -> Ends:
        """From now on, keep the nodes of each link's ends."""
        if not self._end_nodes:
            self._end_nodes = [self._arena.block(1) for _ in self.ends]
            self.forget()
        return self.link_ends

    def _cover_nodes(self) -> None:
        for side, opposite in zip(self.sides, reversed(self.sides), strict=True):
            side.cover_nodes(opposite, bool(self._end_nodes))
        self.link_ends.rows[0], self.link_ends.rows[1] = (end.row_address for end in self.ends)
        for end, block in enumerate(self._end_nodes):
            block.grow(4 * self.store.most_rows)
            self.link_ends.nodes[end] = block.address

    @property
    def _numberings(self) -> tuple[int, ...]:
        return self.store.layouts, *(end.numbering for end in self.ends)

    @property
    def is_current(self) -> bool:
        return self._built == self._numberings

    def is_ready(self, is_growing: bool) -> bool:
        """Whether nothing has happened since `refresh`."""
        return self._refreshed == self._changes and self.is_current and self._has_grown >= is_growing

    @property
    def _changes(self) -> list[int]:
        return [number for store in self.stores for number in (store.table.changes, store.most_clusters)]

    def forget(self) -> None:
        self._built = None

    def ends_of(self, links: Numbers) -> list[Numbers]:
        """The nodes of some links' sources, and of their targets."""
        return [end.of(self.store.gather(name, links)) for end, name in zip(self.ends, ENDS, strict=True)]

    def refresh(self, is_growing: bool = False) -> bool:
        """Between ticks: make the lists true, and say whether they had to be built. Systems may make new links."""
        if is_growing and not self._has_grown:
            self._has_grown, self._built = True, None
        for end in self.ends:
            end.follow()
        out, count = self.sides[0], self.store.table.population
        if self.is_current and out.lists.top < 32 * count + 4 * out.near.count + 65536:  # or most of them are gone
            self._cover_nodes()
            self._refreshed = self._changes
            return False
        self.forget()
        require_memory(_BYTES_TO_BUILD * count, f"the lists of {count:,} {self.schema.name} links")
        for side in dict.fromkeys(self.sides):
            side.clear()
        self._cover_nodes()
        links = self.store.rows_by_id()
        nodes: Any = self.ends_of(links)
        lists.count_links(out.lists, nodes[0], _NULL, count)
        lists.count_links(self.sides[1].lists, nodes[1], nodes[0] if self.schema.is_symmetric else _NULL, count)
        for side in dict.fromkeys(self.sides):
            mean = count * (1 + self.schema.is_symmetric) / max(side.near.count, 1)  # free nodes get a block too
            side.lists.least = int(mean + 3 * mean**0.5) if self._has_grown else 0  # as if the degrees were Poisson's
            lists.lay_out(side.lists, side.near.count)
            side.reserve(side.lists.top)
        self._insert(links, nodes)
        self._built, self._builds = self._numberings, self._builds + 1
        for side in self.sides:
            side.lists.builds = self._builds
        return True

    @contextlib.contextmanager
    def _editing(self) -> Iterator[None]:
        """A block that edits the lists. If it is cut short, they are left to be built again."""
        built, self._built = self._built, None
        yield
        self._built = built

    def _insert(self, links: Any, nodes: list[Any]) -> None:
        for end, block in enumerate(self._end_nodes):
            block.array(np.uint32, self.store.row_count)[links] = nodes[end]
        done, (out, into) = 0, self.sides
        while (done := lists.insert(out.lists, into.lists, links, nodes[0], nodes[1], done, len(links))) < len(links):
            for side in self.sides:
                side.reserve(side.lists.wanted)

    def add(self, links: Numbers) -> None:
        """Between ticks: list links that were just made, in the order of their ids."""
        if not self.is_current or 4 * len(links) > self.store.table.population + 4096:
            self.forget()
        elif len(links):
            with self._editing():
                for end in self.ends:
                    end.follow()
                self._cover_nodes()
                self._insert(np.ascontiguousarray(links), self.ends_of(links))

    def remove(self, links: Any) -> None:
        """Take links from current lists, while their ends can still be found. Twice is once."""
        with self._editing():
            gapped: Any = np.empty(len(links), np.int64)
            for side, nodes in zip(self.sides, self.ends_of(links), strict=True):
                ids: Any = self.store.column(0)
                if gaps := lists.remove(side.lists, ids, links, cast(Any, nodes), len(links), gapped):
                    hubs: Any = np.unique(gapped[:gaps])
                    lists.close_gaps(side.lists, hubs, len(hubs))

    def purge(self) -> None:
        """`remove` for the links that turns have destroyed. It needs `kept_ends`."""
        with self._editing():
            structs = *(side.lists for side in self.sides), self.link_ends, self.store.table
            direct(lists.purge)(*map(ctypes.addressof, structs))

    def links_of(self, population: Population, rows: Numbers) -> list[Numbers]:
        """The rows of the links that end at some entities, perhaps with repeats."""
        return [side.links_of(rows) for side in dict.fromkeys(self.sides) if side.near.population is population]

    def release(self) -> None:
        for side in self.sides:
            side.clear()
        for block in self._end_nodes:
            block.clear()

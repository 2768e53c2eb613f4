"""Turns as a kind of state, though no result depends on it: this makes room for their newborns, and undoes them."""

import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tickfence.errors import CapacityError
from tickfence.kernel import Struct, kernel, struct
from tickfence.kernel.calling import preload
from tickfence.shm_layout.basics import Buffer, free_buffer
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.arena import Block, array_at
from tickfence.shm_layout.storage.links import MOST_LINKS
from tickfence.shm_layout.structs import SLOTS, Table
from tickfence.workers.script import native, set_word, word_of
from ..archetypes.population import Population
from ..archetypes.registry import Registry
from ..fence.commit import undo_tick
from ..links.network import Network
from ..links.nodes import MovingNodes
from ..plan.tick_plan import TickPlan
from ..state.kind import KindActions, StateKind
from ..support.signals import uninterrupted
from .lives import BirthJournal, take_back
from .window import TurnWindow

_IN_DEBUG_MODE = 1024  # births that there is room for at first, since a second attempt would print again
_DECAY = 32  # room that was not needed shrinks by one part in so many, each tick


@kernel
def _free(buffer: Buffer) -> None:
    free_buffer(buffer)


@struct
class _Room(Struct):
    """What to keep free for the newborns of one archetype."""

    entities: int
    clusters: int  # and as many cells
    entries: int  # in each of its lists, if it is a link
    used: int  # the clusters that the tick began with


_LEAST_ROOM = SLOTS, 8, 16 * SLOTS


@kernel
def _lacks_room(table: Table, room: _Room, most_entities: int) -> bool:
    cells, roster, room.used = table.spatial.cell_pool, table.roster, table.cluster_pool.used
    is_full = room.used + room.clusters > table.cluster_pool.capacity or cells.used + room.clusters > cells.capacity
    is_full |= 0 < table.index.capacity < 2 * (table.population + room.entities)
    return is_full or 0 < roster.capacity < roster.count + room.entities or table.population >= most_entities


@kernel
def _follow_births(table: Table, room: _Room) -> None:
    born = table.counters.spawned
    room.entities = max(2 * born + SLOTS, room.entities - room.entities // _DECAY)
    room.clusters = max(born // 32 + 8, room.clusters - room.clusters // _DECAY)
    room.entries -= room.entries // (16 * _DECAY)


def _reserve(population: Population, room: _Room) -> None:
    table = population.table
    if population.store.schema.ends and table.population >= MOST_LINKS:
        raise CapacityError(population.store.schema.too_many)  # type: ignore[attr-defined]
    wanted = room.used + room.clusters, table.spatial.cell_pool.used + room.clusters
    with uninterrupted():
        population.store.reserve(*wanted, table.population + room.entities)


class Turns(StateKind):
    name = "turns"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self._windows: list[TurnWindow] = []
        self._networks: list[Network] = []  # whose lists the windows may change
        self._growing: dict[Population, _Room] = {}
        self._rooms: weakref.WeakKeyDictionary[Population, _Room] = weakref.WeakKeyDictionary()
        self._nodes: dict[Population, MovingNodes] = {}  # of those that grow
        self._laps: dict[Population, Block] = {}  # of the swept that may be wrapped: a column for each axis
        self._lap_blocks: weakref.WeakKeyDictionary[Population, Block] = weakref.WeakKeyDictionary()

    @functools.cached_property
    def _journal(self) -> Any:
        journal = BirthJournal()
        for buffer in (journal.entries, journal.rosters):
            weakref.finalize(self, _free, buffer).atexit = False
        preload(_free)
        return journal

    @property
    def is_unused(self) -> bool:
        return not (self._growing or self._networks or self._laps or any(each.ledgers for each in self._windows))

    def attach(self, plan: TickPlan) -> None:
        for population in self._growing:
            population.store.is_growing = False
        for population, block in self._laps.items():
            block.clear()
            population.table.move_ends[0] = 0
        self._windows, self._growing, self._networks, self._laps = [], {}, [], {}
        if plan.in_turns:
            self._adopt(plan)

    def _adopt(self, plan: TickPlan) -> None:
        links, registry = plan.scopes[0].state("links"), self.registry
        for stage, run in zip(plan.stages, plan.runs, strict=True):
            if stage.in_turns and run.first_job not in plan.windows:
                plan.windows[run.first_job] = TurnWindow(plan, stage, run, registry, ctypes.addressof(self._journal))
        self._windows = [*plan.windows.values()]
        for window in self._windows:
            window.know_links([*links.networks.values()])
        born, killed, placed = ({n for w in self._windows for n in getattr(w, s)} for s in ("born", "killed", "placed"))
        first = (_IN_DEBUG_MODE, _IN_DEBUG_MODE, 16 * _IN_DEBUG_MODE) if plan.is_interpreted else _LEAST_ROOM
        for population in map(registry.__getitem__, born):
            self._growing[population] = self._rooms.setdefault(population, _Room(*first))
            population.store.is_growing = True
        nodes = {population: links.nodes_of(population) for population in self._growing}
        self._nodes = {population: each for population, each in nodes.items() if isinstance(each, MovingNodes)}
        for network in links.networks.values():
            if network.depends_on(born | killed):
                self._networks.append(network)
            if network.depends_on(killed):
                network.kept_ends()
        swept = (p for p in map(registry.__getitem__, placed) if p.store.schema.swept and p.store.shape.wraps)
        self._laps = {
            population: self._lap_blocks.setdefault(population, registry.arena.block()) for population in swept
        }
        preload(*[take_back] * bool(born or killed))

    def actions(self, run_jobs: Callable[[range], None]) -> KindActions:
        """Only links, and swept bodies that wrap, need Python in every tick."""
        checks, commits = [], [native(set_word, word_of(self._journal, name), 0) for name in ("count", "saved")]
        for population, room in self._growing.items():
            most, reserve = (
                MOST_LINKS if population.store.schema.ends else 2**62,
                functools.partial(_reserve, population, room),
            )
            checks.append(native(_lacks_room, population.table, room, most, then=reserve))
            commits.append(native(_follow_births, population.table, room))
        has_lists = any(network.population in self._growing for network in self._networks)
        begin = [self.begin] * bool(has_lists or self._nodes or self._laps)
        prepare = [functools.partial(self.prepare, run_jobs)] * bool(self._laps)
        return KindActions(checks, begin, prepare=prepare, commit=commits)

    def begin(self) -> None:
        for network in self._networks:
            for side in network.sides if network.population in self._growing else ():
                with uninterrupted():
                    side.reserve(side.lists.top + self._growing[network.population].entries)
        for window in self._windows if self._nodes or self._laps else ():
            for population, ledger in window.ledgers.items():
                ledger.nodes[:] = self._nodes[population].addresses if population in self._nodes else [0] * 4
                if population in self._laps:
                    ledger.laps[: population.table.dims] = [each.ctypes.data for each in self._cleared_laps(population)]

    def _lap_columns(self, population: Population) -> Any:
        rows = population.store.row_capacity
        return self._laps[population].array(np.float32, population.table.dims * rows).reshape(-1, rows)

    def _cleared_laps(self, population: Population) -> Any:
        with uninterrupted():
            self._laps[population].grow(4 * population.table.dims * population.store.row_capacity)
        laps = self._lap_columns(population)
        laps.fill(0)
        return laps

    def prepare(self, run_jobs: Callable[[range], None]) -> None:
        """Give contacts the ends of the moves, as they would be had nothing wrapped."""
        for population in self._laps:
            store, laps = population.store, self._lap_columns(population)
            for axis, column in enumerate(store.schema.columns_of("pos")):
                with np.errstate(all="ignore"):  # a free slot may hold anything
                    laps[axis] += array_at(int(store.banks[store.final_bank[column], column]), "f4", laps.shape[1])
                store.table.move_ends[axis] = laps[axis].ctypes.data

    def _make_room(self, population: Population, is_overlaid: bool) -> None:
        """After a ledger was full. What the tick had used by then tells which of its stores that was."""
        table, overlay = population.table, population.overlay.table if is_overlaid else None
        if overlay and any(pool.used == pool.capacity for pool in (overlay.cluster_pool, overlay.spatial.cell_pool)):
            population.overlay.make_room()
        if room := self._growing.get(population):
            room.entities = max(4 * table.counters.spawned, room.entities)
            room.clusters = max(4 * (table.cluster_pool.used - room.used), room.clusters)
            sides = [side.lists for each in self._networks if each.population is population for side in each.sides]
            if any(lists.wanted > lists.capacity for lists in sides):
                room.entries = 4 * room.entries

    def abandon(self) -> None:
        """A cascade of births may have asked for more room than there is."""
        for room in self._growing.values():
            room.entities, room.clusters, room.entries = _LEAST_ROOM
        for population in (p for window in self._windows for p, ledger in window.ledgers.items() if ledger.overlay):
            population.overlay.forget_room()

    def undo(self) -> None:
        for population, ledger in ((p, each) for window in self._windows for p, each in window.ledgers.items()):
            if ledger.is_full:
                ledger.is_full = 0
                self._make_room(population, bool(ledger.overlay))
        has_births = bool(self._growing and self._journal.count)
        for network in self._networks:
            if has_births or network.store.table.dying:
                network.forget()
        if has_births or self._journal.saved:
            undo_tick(self.shared)  # first, as it brings back the dead and the migrants
            take_back(self.shared, self._journal)
            for nodes in self._nodes.values():
                nodes.forget()

"""Links as a kind of state. Entities hold, save and undo the links themselves; this keeps them true to their ends.

The lists follow each change as it is made. A tick that is undone after one leaves them to be built again.
"""

import contextlib
import ctypes
import functools
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from tickfence.effects.compiled import names_read, names_written
from tickfence.effects.resources import Births, Deaths, Members
from tickfence.errors import CapacityError
from tickfence.kernel.calling import preload
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.links import ENDS, MOST_LINKS, Adjacency, Ends, LinkSchema
from tickfence.workers.script import on_change, word_of
from ..archetypes.population import Population
from ..archetypes.registry import MAX_ARCHETYPES, Registry
from ..plan.tick_plan import StageJobs, TickPlan
from ..state.archive import Archive
from ..state.kind import KindActions, StateKind
from ..support.signals import uninterrupted
from . import births, lists
from .inputs import finders
from .network import Network
from .nodes import MovingNodes, Nodes, Numbers
from .validate import check_ends, check_lists

if TYPE_CHECKING:
    from ..state.viewport import Layer, Panel, Viewport
    from .diagram import Diagram


def _dying(population: Population) -> Numbers:
    rows: Any = np.empty(population.table.dying, np.int64)
    births.list_dying(population.table, rows)
    return rows


class Links(StateKind):
    name = "links"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self._networks: dict[Population, Network] = {}
        self._nodes: dict[Population, Nodes] = {}
        self._revision = 0  # of the registry, that those are for
        self._used: list[Network] = []  # by the systems that are due
        self._changing: list[Network] = []  # those that may gain or lose links by them
        self._new: Any = None  # a `NewLinks` for each archetype, if they may make links
        self._dead: Counter[Population] = Counter()  # how many of each this attempt has seen die
        self._born: list[Network] = []
        self._windows: Container[int] = ()  # the first job of each stage in turns
        self._ns = self._rebuilds = 0
        self._is_stale = ctypes.c_int64()  # rises when Python has left a list to be built
        registry.on_change.append(self._pin_rows)

    def _pin_rows(self) -> None:
        """Keep the fence from moving links, and ends that have no place: the lists know those by their rows."""
        links = [population.store.schema for population in self.registry if population.store.schema.ends]
        linked = {schema.name for link in links for schema in (link, *link.ends)}
        for population in self.registry:
            population.table.keeps_rows = population.name in linked and not population.table.dims

    @property
    def networks(self) -> dict[Population, Network]:
        """Each comes after any whose links it ends at, so one pass follows a death to its last effect."""
        if self._revision != self.registry.revision:
            known, arena = list(self.registry), self.registry.arena
            for holder in (self._networks, self._nodes):
                for population in holder.keys() - known:
                    holder.pop(population).release()
            for population in known:
                if isinstance(schema := population.store.schema, LinkSchema) and population not in self._networks:
                    ends = [self.registry[end.name] for end in schema.ends]
                    for end in (end for end in ends if end not in self._nodes):
                        self._nodes[end] = MovingNodes(end, arena) if end.table.dims else Nodes(end)
                    self._networks[population] = Network(population, [self._nodes[end] for end in ends], arena)
            self._revision = self.registry.revision
        return self._networks

    # From Python

    def check_spawn(self, population: Population, records: NDArray[Any]) -> None:
        """Require that the ends of new links are alive, and of the right archetypes."""
        schema = population.store.schema
        for name, find in finders(self.registry, schema, self.shared.next_id).items():
            find(np.ascontiguousarray(records[name]), f"{schema.name}.{name} in row {{}}".format)

    def spawned(self, population: Population, records: NDArray[Any]) -> None:
        if network := self.networks.get(population):
            self._list(network, records["$key"])
            if 2 * len(records) > population.table.population:
                population.store.fit()

    @staticmethod
    def _list(network: Network, links: Numbers) -> None:
        with contextlib.suppress(CapacityError, MemoryError):  # the tick that needs the lists reports it
            network.add(links)

    @contextlib.contextmanager
    def destroying(self, found: dict[Population, Numbers]) -> Iterator[None]:
        """Add to the rows that the block will destroy those of the links that end at them."""
        touched = [each for each in self.networks.values() if each.depends_on({end.name for end in found})]
        try:
            for network in (network for network in touched if network.store.table.population):
                with uninterrupted():
                    network.refresh()
                own = [found[network.population]] if network.population in found else []
                ended = [links for end, rows in found.items() for links in network.links_of(end, rows)]
                if len(links := np.unique(np.concatenate(own + ended))):
                    found[network.population] = links
                    network.remove(links)
            yield
        except BaseException:
            for network in touched:
                network.forget()
            raise

    # The tick

    def nodes_of(self, population: Population) -> Nodes | None:
        return self._nodes.get(population) if self.networks else None

    def lists_of(self, link: str, side: int) -> Adjacency:
        return self.networks[self.registry[link]].sides[side].lists

    def ends_of(self, link: str) -> Ends:
        return self.networks[self.registry[link]].kept_ends()

    @property
    def is_unused(self) -> bool:
        return not self.networks

    def attach(self, plan: TickPlan) -> None:
        self._used, self._changing, self._new, self._windows = [], [], None, plan.windows
        if not self.networks:
            return
        named = names_read(plan.systems, Members, planned=True)
        spawned, destroyed = (names_written(plan.systems, kind, planned=True) for kind in (Births, Deaths))
        for network in self.networks.values():
            schema, ends = network.schema, [end.population for end in network.ends]
            if schema.name in spawned or network.depends_on(destroyed):
                self._changing.append(network)
            if schema.name in named or network in self._changing or any(end.store.is_growing for end in ends):
                self._used.append(network)
            if schema.name in spawned:
                self._new = self._new or (births.NewLinks * MAX_ARCHETYPES)()
                words, tables = (schema.offset_of(name) // 8 for name in ENDS), (end.table.number for end in ends)
                self._new[network.store.table.number] = births.NewLinks(*words, *tables)
        if self._changing:
            preload(births.settle_ends, births.list_born, births.list_dying, births.destroy_rows)
            preload(lists.remove, lists.close_gaps, lists.list_links, *[lists.purge] * bool(plan.in_turns))

    def actions(self, run_jobs: Callable[[range], None]) -> KindActions:
        """Lists that no system changes need Python only when a table has changed."""
        if self._changing:
            return super().actions(run_jobs)
        tables = [store.table for network in self._used for store in network.stores]
        counts = [word for t in tables for word in (word_of(t, "changes"), word_of(t.cluster_pool, "capacity"))]
        return KindActions([on_change([self._is_stale, *counts], functools.partial(self.rearrange, run_jobs))])

    def before_ticks(self) -> None:
        self._ns = self._rebuilds = 0
        self._is_stale.value += not all(network.is_ready(False) for network in self._used)

    def rearrange(self, run_jobs: Callable[[range], None]) -> None:
        self._ns = self._rebuilds = 0
        for network in self._used:
            if not network.is_ready(self._may_make(network)):
                with self._timed(), uninterrupted():
                    try:
                        self._rebuilds += network.refresh(self._may_make(network))
                    except MemoryError:
                        raise CapacityError("There is not enough memory to list the links. Use fewer.") from None
        for end in (end for network in self._changing for end in network.ends):
            end.population.keep_index()  # one that was built later would lack this tick's dead

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.perf_counter_ns()
        yield
        self._ns += time.perf_counter_ns() - began

    def begin(self) -> None:
        self._dead.clear()
        self._born = []

    def _has_new_dead(self, population: Population) -> bool:
        return population.table.dying > self._dead[population]

    def merge(self, stage: StageJobs, run_jobs: Callable[[range], None]) -> bool:
        """Destroy the links of the dead, and take dead links from the lists, before a later system can find them."""
        if self._changing and stage.first_job in self._windows:
            with self._timed():
                self._follow_turns()
        elif self._changing:
            with self._timed():
                ends = {end.population for network in self._changing for end in network.ends}
                died = {end: _dying(end) for end in ends if self._has_new_dead(end)}
                for network in self._changing:
                    for links in (links for end, rows in died.items() for links in network.links_of(end, rows)):
                        births.destroy_rows(network.store.table, cast(Any, links), len(links))
                    if self._has_new_dead(network.population):
                        self._dead[network.population] = network.store.table.dying
                        died[network.population] = _dying(network.population)
                        network.remove(died[network.population])
                self._dead |= {end: len(rows) for end, rows in died.items()}
        return True

    def _follow_turns(self) -> None:
        """Turns have destroyed the links of their dead already."""
        for network in self._changing:
            has_losses = self._has_new_dead(network.population)
            for population in (network.population, *(end.population for end in network.ends)):
                self._dead[population] = population.table.dying
            if has_losses:
                network.purge()

    def prepare(self, run_jobs: Callable[[range], None]) -> None:
        if self._new:
            with self._timed():
                for network in self._changing:
                    self._new[network.store.table.number].made = 0
                births.settle_ends(self.shared, self._new)
                self._born = [network for network in self._changing if self._made(network)]
                for network in self._born:
                    if network.store.table.population - network.store.table.dying + self._made(network) > MOST_LINKS:
                        raise CapacityError(network.schema.too_many)

    def _may_make(self, network: Network) -> bool:
        return bool(self._new and self._new[network.store.table.number].source_word)

    def _made(self, network: Network) -> int:
        return self._new[network.store.table.number].made if self._new else 0

    def commit(self) -> None:
        self._dead.clear()
        if self._born:
            with self._timed(), uninterrupted():
                while self._born:
                    network = self._born.pop()
                    rows: Any = np.empty(self._made(network), np.int64)
                    births.list_born(self.shared, network.store.table.number, rows)
                    self._list(network, rows)

    def undo(self) -> None:
        for network in self._changing:
            if self._dead[network.population]:
                network.forget()
        self.begin()

    def phase_ns(self) -> dict[str, int]:
        return {self.name: self._ns} if self._networks else {}

    def counters(self) -> dict[str, int]:
        if not self._networks:
            return {}
        counts = [network.store.table.counters for network in self._networks.values()]
        made, removed = sum(each.spawned for each in counts), sum(each.destroyed for each in counts)
        return {"links_made": made, "links_removed": removed, "link_rebuilds": self._rebuilds}

    # The whole state

    def restore(self, archive: Archive) -> None:
        for network in self.networks.values():
            check_ends(network)

    def start_afresh(self) -> None:
        """The lists follow the entities."""

    def snapshot(self) -> Callable[[], None]:
        """Keep nothing: entities put the links back, and the lists are then built again."""
        return lambda: None

    @contextlib.contextmanager
    def savepoint(self) -> Iterator[Callable[[], None]]:
        yield self.snapshot()

    def validate(self) -> None:
        for network in self.networks.values():
            check_ends(network)
            check_lists(network)

    # Pictures

    @functools.cached_property
    def _diagram(self) -> "Diagram":
        from .diagram import Diagram

        return Diagram()

    def panels(self, subject: int) -> list["Panel"]:
        return self._diagram.panels(self.networks.values(), subject)

    def draw(self, viewport: "Viewport") -> list["Layer"]:
        from .drawing import layer

        return [layer(each, viewport, self._diagram.links.get(each)) for each in self.networks.values()]

"""The networks in a diagram: all of their nodes, or of large ones a snowball sample, with places from a layout.

A sample of nodes taken at random would have almost no links among them. This one grows along links from the oldest
nodes, and keeps each for as long as it has a link to another, or is being inspected.
"""

from collections.abc import Iterable

import numpy as np

from tickfence.shm_layout.storage.links import ENDS
from tickfence.shm_layout.structs import NONE
from ..archetypes.population import Population
from ..entities import sampling
from ..entities.sampling import NO_ROWS
from ..state.viewport import Panel, Places
from .drawing import has_places, links_at, thinned
from .forces import ForceDiagram
from .network import Network
from .nodes import Numbers, rows_of

MOST_NODES = 1_500
_FAMILIAR = 0.7  # a network at rest is laid out anew if a smaller share of its links were in the first layout
_FIRST_SEEDS = 16  # or the sample could lie in one community

Sample = dict[Population, Numbers]  # ascending ids


def _all_ids(sample: Sample) -> Numbers:
    return np.sort(np.concatenate(list(sample.values())))


class _Reach:
    """The links of one network that have an end in a sample."""

    def __init__(self, network: Network, sample: Sample) -> None:
        self.network = network
        rows = {end.population: rows_of(end.population, sample[end.population]) for end in network.ends}
        self.links = links_at(network, rows)
        self.ends = np.stack([network.store.gather(name, self.links) for name in ENDS])
        self.is_inside = np.isin(self.ends, _all_ids(sample))


def _with(sample: Sample, candidates: list[tuple[Population, Numbers]], room: int) -> Sample:
    """Add as many of the candidates as fit, taking them evenly."""
    everyone = np.unique(np.concatenate([ids for _, ids in candidates]))
    chosen = everyone[np.linspace(0, len(everyone) - 1, min(room, len(everyone))).astype(int)]
    grown = dict(sample)
    for population, ids in candidates:
        grown[population] = np.union1d(grown[population], ids[np.isin(ids, chosen)])
    return grown


def _seeds(sample: Sample, count: int) -> list[tuple[Population, Numbers]]:
    """Some entities of each archetype that are not in the sample yet."""
    found = []
    for population, ids in sample.items():
        masks = sampling.live(population.store)
        enough = np.searchsorted(np.bitwise_count(masks).cumsum(), len(ids) + count) + 1
        found.append((population, np.setdiff1d(population.store.column(0)[sampling.rows_in(masks[:enough])], ids)))
    return [(population, ids[:count]) for population, ids in found]


class Diagram:
    def __init__(self) -> None:
        self._sample: Sample = {}
        self._forces, self._subject = ForceDiagram(), 0
        self.links: dict[Network, Numbers] = {}  # the rows of those that the last panel has
        self._first_links = self._last_links = NO_ROWS  # the ids of those in the layout's first panel, and its last

    def _snowball(self, networks: list[Network], populations: list[Population]) -> Sample:
        kept = {population: self._sample.get(population, NO_ROWS) for population in populations}
        kept = {population: ids[rows_of(population, ids) != NONE] for population, ids in kept.items()}
        reaches = [_Reach(network, kept) for network in networks]
        linked = np.concatenate([reach.ends[:, reach.is_inside.all(axis=0)].ravel() for reach in reaches])
        linked = np.append(linked, self._subject)
        sample, seeds = {population: ids[np.isin(ids, linked)] for population, ids in kept.items()}, _FIRST_SEEDS
        while (room := MOST_NODES - len(_all_ids(sample))) > 0:
            beyond = [
                (end.population, reach.ends[side, ~reach.is_inside[side]])
                for reach in (_Reach(network, sample) for network in networks)
                for side, end in enumerate(reach.network.ends)
            ]
            if sum(len(ids) for _, ids in beyond) < seeds:  # more each time, or a long chain would take a round a node
                beyond += _seeds(sample, seeds)
                seeds *= 2
            sample, seeds = _with(sample, beyond, room), seeds + 1
        return sample

    def panels(self, networks: Iterable[Network], subject: int) -> list[Panel]:
        """One panel for all the networks that cannot be drawn on the map, but for those that end at links."""
        self._subject = subject
        plain = (network for network in networks if not any(end.ends for end in network.schema.ends))
        unplaced = [network for network in plain if not has_places(network)]
        if not unplaced:
            return []
        panel = self._panel(unplaced)
        if self._has_settled_anew():  # its old places would hide its new form
            self._sample = {each: ids[ids == subject] for each, ids in self._sample.items()}
            self._forces, self._first_links = ForceDiagram(), NO_ROWS
            panel = self._panel(unplaced)
        return [panel]

    def _has_settled_anew(self) -> bool:
        """Whether the links drawn are as in the last panel, and many are not those that were laid out."""
        ids = np.sort(np.concatenate([network.store.column(0).take(rows) for network, rows in self.links.items()]))
        is_still, self._last_links = np.array_equal(ids, self._last_links), ids
        self._first_links = self._first_links if len(self._first_links) else ids
        return is_still and bool(np.isin(ids, self._first_links).sum() < _FAMILIAR * len(ids))

    def _panel(self, networks: list[Network]) -> Panel:
        populations = list(dict.fromkeys(end.population for network in networks for end in network.ends))
        if sum(population.table.population for population in populations) > MOST_NODES:
            self._sample = self._snowball(networks, populations)
        else:
            self._sample = {each: each.store.column(0)[each.store.rows_by_id()] for each in populations}
        everyone, ends, self.links = _all_ids(self._sample), [], {}
        for network in networks:
            reach = _Reach(network, self._sample)
            self.links[network] = links = thinned(network, reach.links[reach.is_inside.all(axis=0)])
            ends.append(np.searchsorted(everyone, [network.store.gather(name, links) for name in ENDS]))
        pos = self._forces.place(everyone, np.hstack(ends))
        return {
            population.name: Places(ids, rows_of(population, ids), pos[:, np.searchsorted(everyone, ids)])
            for population, ids in self._sample.items()
        }

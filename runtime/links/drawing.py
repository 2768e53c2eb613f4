"""Links as layers of a picture: a line for each, between its ends' places on the map or in the diagram."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.spatial.settings import sides, wrapped_axes
from tickfence.shm_layout.storage.links import ENDS
from ..archetypes.population import Population
from ..entities import sampling
from ..entities.sampling import NO_ROWS
from ..state.colouring import usual_colouring
from ..state.viewport import Layer, Panel, Viewport
from ..support.signals import uninterrupted
from .network import Network
from .nodes import Numbers, rows_of

MOST_LINES = 12_000


def links_at(network: Network, rows: dict[Population, Numbers]) -> Numbers:
    """The rows of the links that have an end among some entities, each once."""
    if not network.store.table.population:
        return NO_ROWS
    if not network.is_ready(False):
        with uninterrupted():
            network.refresh()
    links = np.sort(np.concatenate([each for end, own in rows.items() for each in network.links_of(end, own)]))
    return links[np.diff(links, prepend=-1) != 0]


def thinned(network: Network, links: Numbers) -> Numbers:
    return links[sampling.is_chosen(network.store.column(0).take(links), sampling.share_for(len(links), MOST_LINES))]


def _in_sight(network: Network, viewport: Viewport) -> Numbers:
    """The rows of the links to draw: all or a sample, or those of the ends in a window that holds few enough."""
    store = network.store
    if viewport.window and store.table.population > MOST_LINES:
        ends = {end.population: sampling.in_sight(end.population.store, viewport) for end in network.ends}
        if sum(map(sampling.count_of, ends.values())) < 4 * MOST_LINES:
            return thinned(network, links_at(network, {end: sampling.rows_in(masks) for end, masks in ends.items()}))
    return sampling.sample(store, sampling.live(store), sampling.share_for(store.table.population, MOST_LINES))


def _on_map(network: Network, links: Numbers) -> tuple[Numbers, NDArray[Any], NDArray[Any]]:
    """Each line's link, start and stop. A link that is shorter across the seam is two lines, one from each end."""
    start, stop = (
        sampling.axes_of(end.population.store, "pos", rows_of(end.population, network.store.gather(name, links)))
        for end, name in zip(network.ends, ENDS, strict=True)
    )
    size, wraps = sides(network.store.grid)[:, None], np.array(wrapped_axes(network.store.grid))[:, None]
    lap = np.round((stop - start) / size) * size * wraps
    twice = lap.any(axis=0)
    starts, stops = np.hstack([start, (start + lap)[:, twice]]), np.hstack([stop - lap, stop[:, twice]])
    return np.concatenate([links, links[twice]]), starts, stops


def _in_diagram(network: Network, links: Numbers, diagram: Panel) -> list[NDArray[Any]]:
    places = [diagram[end.population.name] for end in network.ends]
    ids = [network.store.gather(name, links) for name in ENDS]
    return [each.pos[:, np.searchsorted(each.ids, own)] for each, own in zip(places, ids, strict=True)]


def has_places(network: Network) -> bool:
    return all(end.population.table.dims for end in network.ends)


def layer(network: Network, viewport: Viewport, in_diagram: Numbers | None) -> Layer:
    schema, store, rows = network.schema, network.store, NO_ROWS
    is_on = viewport.switches.get(schema.name, True)
    is_alone = has_places(network) and not any(usual_colouring(end, is_alone=True) for end in schema.ends)
    made = Layer(schema, "lines", store.table.population, usual_colouring(schema, is_alone), is_on)
    if is_on and viewport.diagram is None and has_places(network):
        links = _in_sight(network, viewport)
        rows, made.arrays["from"], made.arrays["to"] = _on_map(network, links)
    elif is_on and viewport.diagram is not None and in_diagram is not None:
        rows = links = in_diagram
        made.arrays["from"], made.arrays["to"] = _in_diagram(network, links, viewport.diagram)
    if made.arrays:
        made.note = f"{len(links):,} are drawn" if len(links) < made.count else ""
    elif is_on:
        made.note = "on the map" if has_places(network) else "an end has no place"
    made.paint = sampling.paint(store, viewport.colouring(schema, made.usual), rows)
    return made

"""Entities as layers of the live page, one for each archetype that has a place.

A layer's arrays are the positions, the half sizes of boxes, the values to colour by, and the corners of
its cells and of its clusters. Positions and half sizes are stored axis after axis.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.model.field_types import VectorType
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import SLOTS
from ..state.viewport import Layer, Viewport

MOST_ENTITIES = 40_000
MOST_OUTLINES = 8_000
_SCRAMBLE = np.uint32(0x9E3779B1)


def _live_in_sight(store: Store, viewport: Viewport) -> NDArray[np.uint64]:
    """Each cluster's live mask, or zero if it is out of sight."""
    clusters = store.clusters
    reach = np.maximum(clusters["pad"][:, 0], clusters["pad"][:, 1]) if store.schema.boxes else 0
    return np.where(viewport.meets(clusters["lo"], clusters["hi"], reach), clusters["live"], 0).astype(np.uint64)


def _rows(store: Store, live: NDArray[np.uint64], share: float) -> NDArray[np.int64]:
    """A sample is chosen by id, so that it holds the same entities from one picture to the next."""
    if share < 1:
        chosen = store.column(0).view(np.uint32)[::2] * _SCRAMBLE < np.uint32(share * 2**32)
        live = live & np.packbits(chosen, bitorder="little").view(np.uint64)
    used = np.flatnonzero(live)
    slots = np.flatnonzero(np.unpackbits(live[used].view(np.uint8), bitorder="little").view(bool))
    return used[slots // SLOTS] * SLOTS + slots % SLOTS


def _colourings(store: Store) -> list[str]:
    names = []
    for name, field in store.schema.by_name.items():
        if field.type.extent:
            names += [] if field.type.item.shape else field.type.column_names(name, ".")
        elif name != "pos":
            names += [f"{name}.direction", f"{name}.length"] if isinstance(field.type, VectorType) else [name]
    return names


def _axes(store: Store, name: str, rows: NDArray[np.int64]) -> list[NDArray[Any]]:
    return [store.column(column).take(rows) for column in store.schema.columns_of(name)]


def _values(store: Store, colour: str, rows: NDArray[np.int64]) -> NDArray[Any]:
    name, _, aspect = colour.partition(".")
    if (kind := store.schema.by_name[name].type).extent:
        return store.column(store.schema.columns_of(name)[kind.column_names(name, ".").index(colour)]).take(rows)
    axes = _axes(store, name, rows)
    if aspect == "direction":
        return np.arctan2(axes[1], axes[0])
    return np.sqrt(sum(axis * axis for axis in axes)) if aspect else axes[0]


def _cells(store: Store, viewport: Viewport) -> NDArray[Any]:
    cells, geometry, dims = store.cells, store.table.geometry, store.schema.dims
    coords = cells["coords"][cells["clusters"] > 0]
    edge = np.array(geometry.edge[:dims]) * 4.0 ** coords[:, 3:]
    lo = np.array(geometry.lo[:dims]) + coords[:, :dims] * edge
    return np.hstack([lo, lo + edge])[viewport.meets(lo, lo + edge)]


def _clusters(store: Store, live: NDArray[np.uint64]) -> NDArray[Any]:
    clusters, dims = store.clusters[live != 0], store.schema.dims
    return np.hstack([(clusters["lo"] - clusters["pad"])[:, :dims], (clusters["hi"] + clusters["pad"])[:, :dims]])


def _layer(store: Store, viewport: Viewport, live: NDArray[np.uint64], share: float) -> Layer:
    rows, colourings = _rows(store, live, share), _colourings(store)
    arrays = _axes(store, "pos", rows) + (_axes(store, "half", rows) if store.schema.boxes else [])
    arrays += [_values(store, viewport.colour, rows)] if viewport.colour in colourings else []
    layer = {
        "name": store.schema.name,
        "count": store.table.population,
        "shown": len(rows),
        "sampled": share < 1,
        "boxes": store.schema.boxes,
        "colourings": colourings,
        "coloured": viewport.colour in colourings,
        "crowded": False,
    }
    if layer["coloured"] and (names := store.schema.by_name[viewport.colour.partition(".")[0]].type.names):
        layer["members"] = list(names.items())
    cells = _cells(store, viewport) if viewport.cells else np.zeros(0)
    clusters = _clusters(store, live) if viewport.clusters else np.zeros(0)
    for key, corners in (("cells", cells), ("clusters", clusters)):
        if len(corners) > MOST_OUTLINES:
            layer["crowded"], corners = True, np.zeros(0)
        layer[key] = len(corners)
        arrays.append(corners)
    return layer, arrays


def _shares(counts: list[int]) -> list[float]:
    """The fraction of each archetype to draw: all of a rare one. Fractions are rounded, so samples do not flicker."""
    shares, room = [1.0] * len(counts), float(MOST_ENTITIES)
    for done, index in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        if counts[index] > (allowed := room / (len(counts) - done)):
            shares[index] = 2 ** (math.floor(4 * math.log2(allowed / counts[index])) / 4)
        room -= counts[index] * shares[index]
    return shares


def layers(stores: list[Store], viewport: Viewport) -> list[Layer]:
    masks = [_live_in_sight(store, viewport) for store in stores]
    shares = _shares([int(np.bitwise_count(live).sum()) for live in masks])
    return [_layer(store, viewport, live, share) for store, live, share in zip(stores, masks, shares, strict=True)]

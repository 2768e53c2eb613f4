"""Entities as layers of a picture, one for each archetype."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.storage.store import Store
from ..state.colouring import usual_colouring
from ..state.viewport import Inspection, Layer, Panel, Places, Viewport
from . import sampling
from .sampling import NO_ROWS, Masks

MOST_OUTLINES = 8_000
MOST_IN_A_BLOCK = 10_000


def _cells(store: Store, viewport: Viewport) -> NDArray[Any]:
    cells, geometry, dims = store.cells, store.table.geometry, store.schema.dims
    coords = cells["coords"][cells["clusters"] > 0]
    edge = np.array(geometry.edge[:dims]) * 4.0 ** coords[:, 3:]
    lo = np.array(geometry.lo[:dims]) + coords[:, :dims] * edge
    return np.hstack([lo, lo + edge])[viewport.meets(lo, lo + edge)]


def _clusters(store: Store, masks: Masks) -> NDArray[Any]:
    clusters, dims = store.clusters[masks != 0], store.schema.dims
    return np.hstack([(clusters["lo"] - clusters["pad"])[:, :dims], (clusters["hi"] + clusters["pad"])[:, :dims]])


def _put_on_map(layer: Layer, store: Store, viewport: Viewport, masks: Masks, share: float) -> NDArray[np.int64]:
    rows = sampling.sample(store, masks, share)
    layer.arrays = {name: sampling.axes_of(store, name, rows) for name in ("pos", "half")[: 1 + store.schema.boxes]}
    layer.facts = {"sampled": share < 1, "crowded": False}
    outlines = {"cells": _cells(store, viewport)} if viewport.cells else {}
    outlines |= {"clusters": _clusters(store, masks)} if viewport.clusters else {}
    for key, corners in outlines.items():
        if len(corners) > MOST_OUTLINES:
            layer.facts["crowded"] = True
        else:
            layer.arrays[key] = corners
    notes = [f"a sample of {len(rows):,} is drawn"] * (share < 1) + ["too many outlines"] * layer.facts["crowded"]
    layer.note = "; ".join(notes)
    return rows


def _shares(counts: dict[Store, int], room: float) -> dict[Store, float]:
    """The fraction of each archetype to draw: all of a rare one."""
    shares: dict[Store, float] = {}
    for store in sorted(counts, key=counts.__getitem__):
        shares[store] = sampling.share_for(counts[store], room / (len(counts) - len(shares)))
        room -= counts[store] * shares[store]
    return shares


def layers(stores: list[Store], viewport: Viewport, alone: Store | None) -> list[Layer]:
    """A layer for each archetype. `alone` is the one in a picture that has no other, and no raster."""
    on = [store for store in stores if viewport.switches.get(store.schema.name, True)]
    masks = {s: sampling.in_sight(s, viewport) for s in on if s.schema.dims and viewport.diagram is None}
    shares = _shares({store: sampling.count_of(each) for store, each in masks.items()}, viewport.most_entities)
    found = []
    for store in stores:
        schema, rows = store.schema, NO_ROWS
        layer = Layer(schema, "points", store.table.population, usual_colouring(schema, store is alone), store in on)
        if store in masks:
            rows = _put_on_map(layer, store, viewport, masks[store], shares[store])
        elif layer.is_on and (places := (viewport.diagram or {}).get(schema.name)):
            rows, layer.arrays = places.rows, {"pos": places.pos}
            notes = [f"{len(rows):,} are drawn"] * (len(rows) < layer.count)
            layer.note = "; ".join(notes if store.table.keeps_rows else ["no place: in id order", *notes])
        elif layer.is_on:
            layer.note = "on the map" if schema.dims else "no place"
        if layer.arrays:
            layer.arrays["ids"] = store.column(0).take(rows)
        layer.paint = sampling.paint(store, viewport.colouring(schema, layer.usual), rows)
        found.append(layer)
    return found


def block(store: Store) -> Panel:
    """Entities with no place and no links, side by side in id order, as a page is read."""
    rows = sampling.sample(store, sampling.live(store), sampling.share_for(store.table.population, MOST_IN_A_BLOCK))
    rows = rows[np.argsort(store.column(0).take(rows))]
    side = math.ceil(math.sqrt(len(rows))) or 1
    down, across = np.divmod(np.arange(len(rows)), side)
    pos = np.stack([across + 0.5, side - 0.5 - down]) / side
    return {store.schema.name: Places(store.column(0).take(rows), rows, pos)}


def inspect(store: Store, entity_id: int, viewport: Viewport) -> Inspection | None:
    """One entity's fields and place. It scans the ids, since keeping the id index would slow every tick."""
    rows = sampling.rows_in(sampling.live(store) & sampling.masks_of(store.column(0) == entity_id))
    if not len(rows):
        return None
    fields: dict[str, Any] = {
        name: (store.decoded(name, store.gather(name, rows))[0], f.type) for name, f in store.schema.by_name.items()
    }
    place = None
    if "pos" in fields:
        place, fields["pos"] = fields["pos"][0].tolist(), (store.on_map(fields["pos"][0]), None)
    if viewport.diagram is not None:
        places = viewport.diagram.get(store.schema.name)
        place = places.pos[:, places.ids == entity_id].ravel().tolist() if places else None
    return Inspection(fields, place or None)

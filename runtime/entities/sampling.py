"""Choose the entities that a picture draws, and read their colouring. Sets of rows are a mask for each cluster."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import SLOTS
from ..state.colouring import Colouring, Paint
from ..state.viewport import Viewport

Masks = NDArray[np.uint64]

NO_ROWS = np.zeros(0, np.int64)
_SCRAMBLE = np.uint32(0x9E3779B1)
_CLUSTERS_FOR_A_SCALE = 512


def live(store: Store) -> Masks:
    return store.clusters["live"].astype(np.uint64)


def in_sight(store: Store, viewport: Viewport) -> Masks:
    clusters = store.clusters
    reach = np.maximum(clusters["pad"][:, 0], clusters["pad"][:, 1]) if store.schema.boxes else 0
    return live(store) * viewport.meets(clusters["lo"], clusters["hi"], reach)


def count_of(masks: Masks) -> int:
    return int(np.bitwise_count(masks).sum())


def masks_of(flags: NDArray[np.bool_]) -> Masks:
    return np.packbits(flags, bitorder="little").view(np.uint64)


def rows_in(masks: Masks) -> NDArray[np.int64]:
    return np.flatnonzero(np.unpackbits(masks.view(np.uint8), bitorder="little").view(bool))


def share_for(count: int, room: float) -> float:
    """The fraction to draw. It is rounded, so that a sample does not flicker as the count changes."""
    return 2 ** (math.floor(4 * math.log2(room / count)) / 4) if count > room else 1.0


def is_chosen(ids: NDArray[np.int64], share: float) -> NDArray[np.bool_]:
    """Which ids are in a sample. It is chosen by id, so that it holds the same entities in the next picture."""
    return ids.view(np.uint32)[::2] * _SCRAMBLE <= np.uint32(min(share * 2**32, 2**32 - 1))


def sample(store: Store, masks: Masks, share: float) -> NDArray[np.int64]:
    return rows_in(masks & masks_of(is_chosen(store.column(0), share)) if share < 1 else masks)


def axes_of(store: Store, name: str, rows: NDArray[np.int64]) -> NDArray[Any]:
    return np.stack([store.column(column).take(rows) for column in store.schema.columns_of(name)])


def paint(store: Store, colouring: Colouring | None, rows: NDArray[np.int64]) -> Paint | None:
    if colouring is None:
        return None
    colouring = colouring.with_texts(store, lambda column: column.take(store.live_rows()))
    values, masks = colouring.values(store, lambda column: column.take(rows)), live(store)
    if colouring.members:
        column = colouring.values(store, lambda column: column)
        return Paint(colouring, values, [count_of(masks & masks_of(column == n)) for n in colouring.members], NO_ROWS)
    stride = len(masks) // _CLUSTERS_FOR_A_SCALE + 1
    clusters, slots = np.divmod(rows_in(masks[::stride].copy()), SLOTS)
    spread = clusters * stride * SLOTS + slots
    return Paint(colouring, values, [], colouring.values(store, lambda column: column.take(spread)))

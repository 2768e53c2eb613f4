"""What a picture of the world is asked to show, and the forms in which a kind of state answers.

A picture is the *map*, where everything is at its place, or the *diagram*, where entities are given places.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.storage.schema import FieldType, Schema
from .colouring import Colouring, Paint, colourings_of


class Places(NamedTuple):
    """Where the diagram has some entities of one archetype, in id order."""

    ids: NDArray[np.int64]
    rows: NDArray[np.int64]
    pos: NDArray[Any]  # axis after axis


Panel = dict[str, Places]  # a part of the diagram, in the unit square, by archetype


@dataclass(frozen=True)
class Viewport:
    window: tuple[float, ...] | None = None  # left, bottom, right and top, less the origin
    cells: bool = False  # whether to outline the index's cells,
    clusters: bool = False  # and its clusters
    colours: Mapping[str, str] = field(default_factory=dict)  # by layer, a colouring, or "" for the layer's own colour
    switches: Mapping[str, bool] = field(default_factory=dict)  # by layer, whether to draw it
    slices: Mapping[str, int] = field(default_factory=dict)  # by 3D raster, the index on the last axis
    subject: int = 0  # the id of the entity that is inspected, which no sample leaves out of the diagram
    most_entities: int = 125_000
    diagram: Panel | None = None  # None for the map

    def meets(self, lo: NDArray[Any], hi: NDArray[Any], reach: Any = 0) -> NDArray[np.bool_]:
        if self.window is None:
            return np.ones(len(lo), bool)
        left, bottom, right, top = self.window
        across = (hi[:, 0] + reach >= left) & (lo[:, 0] - reach <= right)
        return across & (hi[:, 1] + reach >= bottom) & (lo[:, 1] - reach <= top)

    def colouring(self, schema: Schema, usual: Colouring | None) -> Colouring | None:
        return colourings_of(schema).get(self.colours[schema.name]) if schema.name in self.colours else usual


@dataclass
class Layer:
    """One archetype, raster or kind of link. One with no `arrays` is listed in the legend, and not drawn.

    | form | arrays, each axis after axis |
    |---|---|
    | points | `pos` and `ids`; `half` for boxes; the corners of `cells` and `clusters`, box after box |
    | lines | `from` and `to` |
    | shapes | `vertices`; where each of the `rings` begins; by shape its `first_rings`, `areas` (or lines) and `ids` |
    | image | `corners`, the low one and then the high one. The paint's values are the pixels, indexed `[x, y]` |
    """

    schema: Schema
    form: Literal["image", "shapes", "lines", "points"]
    count: int
    usual: Colouring | None  # what it is coloured by until someone chooses
    is_on: bool
    paint: Paint | None = None
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    note: str = ""  # what is left out, and why
    facts: dict[str, Any] = field(default_factory=dict)  # anything else, as JSON can hold it


class Inspection(NamedTuple):
    """One entity or cell."""

    fields: dict[str, tuple[NDArray[Any], FieldType | None]]  # as `World.read` gives them
    place: list[float] | None  # in the picture

"""Build the scene that the page and `World.show` both draw. It changes the legends, and no simulated state."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.spatial.settings import corners, wrapped_axes
from ..core.engine import Engine
from ..state.viewport import Layer, Panel, Viewport
from .legends import Legend, Range, legends_of

_FORMS = ("image", "shapes", "lines", "points")  # from the bottom up
# A dot's width, as a share of the mean distance, if a layer of that form is drawn.
_FILLS = {"image": 0.55, "shapes": 0.4, "lines": 0.28, "points": 0.75}
_PANEL_MARGIN = 0.03
# How many widths of the picture all lines together may be long before they fade. A diagram's cross more than a map's.
_INK_ON_MAP, _INK_IN_DIAGRAM = 120, 30
_CLEAR_DOTS = 20_000


@dataclass(frozen=True)
class Shaded:
    """A layer with its legend, its shades and its place in the order of drawing."""

    layer: Layer
    legend: Legend
    shades: NDArray[np.uint8] | None  # None if all have the first colour
    height: int  # higher layers are drawn later
    mark: float  # the width of an entity's dot, in the scene's units
    opacity: float  # of its lines or dots


@dataclass(frozen=True)
class Scene:
    """The shaded layers of one picture, and the box that they lie in."""

    viewport: Viewport  # with the diagram's places, if it is the diagram
    lo: list[float]  # less the origin, as the layers' arrays are
    hi: list[float]
    wraps: bool  # if so, lines that cross a seam are to be cut at the edge
    layers: list[Shaded]  # in the order of their declarations


def spaces_of(engine: Engine) -> list[str]:
    """The pictures that this world has, the usual one first."""
    schemas = [rows.schema for rows in engine.registry.all_rows()]
    if not any(schema.dims for schema in schemas):
        return ["diagram"]
    return (
        ["map", "diagram"] if any(not (end.dims or end.ends) for schema in schemas for end in schema.ends) else ["map"]
    )


def _diagram(engine: Engine, subject: int) -> tuple[Panel, list[float]]:
    """The kinds' panels side by side, and the size of the whole."""
    panels = [panel for kind in engine.kinds.values() for panel in kind.panels(subject)]
    across = math.ceil(math.sqrt(len(panels))) or 1
    down, whole = math.ceil(len(panels) / across) or 1, Panel()
    for index, panel in enumerate(panels):
        corner = np.array([[index % across], [down - 1 - index // across]]) + _PANEL_MARGIN
        whole |= {name: each._replace(pos=corner + each.pos * (1 - 2 * _PANEL_MARGIN)) for name, each in panel.items()}
    return whole, [across, down]


def mutes_ground(layers: list[Layer]) -> bool:
    """Whether there are dots to stand out from it. A plain crowd fades instead."""
    dots = (layer for layer in layers if layer.form == "points" and layer.arrays)
    return any(layer.paint or layer.count < 2 * _CLEAR_DOTS for layer in dots)


def _height(layer: Layer) -> tuple[int, bool, float]:
    """The order of drawing. Boxes lie under dots. Rare boxes tend to be large, and rare dots to be lost."""
    size = round(math.log10(layer.count + 1)) if layer.form == "points" else layer.facts.get("area", 0)
    return _FORMS.index(layer.form), not layer.schema.boxes, size if layer.schema.boxes else -size


def _dot_width(layer: Layer, layers: list[Layer], sides: NDArray[np.float64], viewport: Viewport) -> float:
    """The width of a layer's dots. They fill a part of the picture, and those of a rare archetype are larger."""
    dots = [each for each in layers if "pos" in each.arrays]
    counts = {each.schema.name: len(each.arrays["ids"]) if viewport.diagram else each.count for each in dots}
    crowd = min(sum(counts.values()), 2 * viewport.most_entities) or 1
    spacing = math.sqrt(np.sort(sides)[-2:].prod() / crowd)
    fill = min((_FILLS[each.form] for each in layers if each.arrays), default=1)
    return fill * spacing * (sum(counts.values()) / (counts.get(layer.schema.name) or 1)) ** 0.15


def _opacity(layer: Layer, layers: list[Layer], sides: NDArray[np.float64], viewport: Viewport) -> float:
    """Lines fade as they add up, and so does a crowd of dots over a raster, so that neither hides the rest."""
    span = (viewport.window[2] - viewport.window[0]) if viewport.window else sides.max()
    if layer.form == "lines":
        ways = (each.arrays["to"] - each.arrays["from"] for each in layers if "from" in each.arrays)
        ink = _INK_ON_MAP if viewport.diagram is None else _INK_IN_DIAGRAM
        return float(np.clip(ink * span / (sum(np.linalg.norm(way, axis=0).sum() for way in ways) or 1), 0.03, 1))
    has_raster = layer.form == "points" and any(each.form == "image" and each.arrays for each in layers)
    return max(min(_CLEAR_DOTS / (len(layer.arrays.get("ids", ())) or 1), 1), 0.25) if has_raster else 1.0


def layers_of(engine: Engine, viewport: Viewport) -> list[Layer]:
    """Every kind of state's layers for a viewport. It reserves their usual colours in the legends."""
    layers = [layer for kind in engine.kinds.values() for layer in kind.draw(viewport)]
    legends_of(engine).reserve(layers)
    return layers


def undrawn_layers(engine: Engine) -> list[Layer]:
    """Every layer, with nothing drawn or counted."""
    names = [rows.schema.name for rows in engine.registry.all_rows()]
    return layers_of(engine, Viewport(colours=dict.fromkeys(names, ""), switches=dict.fromkeys(names, False)))


def total_colours(engine: Engine) -> dict[str, str]:
    undrawn_layers(engine)  # so that members and archetypes have theirs
    return legends_of(engine).total_colours(list(engine.model.totals.types))


def scene_of(engine: Engine, viewport: Viewport, space: str, pins: Mapping[str, Range]) -> Scene:
    """The scene that a viewport sees. `pins` fix the ends of some layers' scales."""
    lo, hi = corners(engine.registry.grid).tolist()
    with np.errstate(all="ignore"):
        if space == "diagram":
            (diagram, hi), lo = _diagram(engine, viewport.subject), [0, 0]
            viewport = dataclasses.replace(viewport, diagram=diagram, window=None)
        layers = layers_of(engine, viewport)
        is_backdrop = mutes_ground(layers)
        legends, is_whole, shaded = legends_of(engine), viewport.window is None, []
        heights = {each.schema.name: height for height, each in enumerate(sorted(layers, key=_height))}
        for layer in layers:
            legend, shades = legends.shade(layer, pins.get(layer.schema.name), is_whole, is_backdrop)
            mark = _dot_width(layer, layers, np.subtract(hi, lo), viewport)
            opacity = _opacity(layer, layers, np.subtract(hi, lo), viewport)
            shaded.append(Shaded(layer, legend, shades, heights[layer.schema.name], mark, opacity))
    return Scene(viewport, lo, hi, space == "map" and any(wrapped_axes(engine.registry.grid)), shaded)

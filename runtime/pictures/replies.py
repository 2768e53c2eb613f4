"""What the page's `picture` and `history` routes answer: a description, and its arrays end to end."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.storage.schema import FieldType
from ..core.engine import Engine
from ..modules.model import KEPT_TICKS
from ..modules.parameters import short_names
from ..state.colouring import colourings_of
from ..state.viewport import Viewport
from .curves import DASHES, bins_of, blank_of, curves_of, histograms_of
from .legends import Range
from .scene import Shaded, scene_of, spaces_of, total_colours

Subject = tuple[str, tuple[int, ...]]  # a layer, and an entity's id or a cell's index


class _Payload(list[NDArray[Any]]):
    def add(self, array: NDArray[Any], dtype: Any) -> dict[str, Any]:
        self.append(np.ascontiguousarray(array, dtype))
        return {"type": self[-1].dtype.name, "shape": array.shape}

    def joined(self) -> bytes:
        return b"".join(array.data for array in self if array.size)


def _described(shaded: Shaded, payload: _Payload) -> dict[str, Any]:
    layer, arrays = shaded.layer, {}
    for key, array in layer.arrays.items():
        is_wide = key == "corners" or (key == "ids" and array.max(initial=0) >= 2**32)
        arrays[key] = payload.add(
            array, np.float64 if is_wide else np.float32 if array.dtype.kind == "f" else np.uint32
        )
    if layer.arrays and shaded.shades is not None:
        arrays["shades"] = payload.add(shaded.shades, np.uint8)
    return {
        "name": layer.schema.name,
        "form": layer.form,
        "count": layer.count,
        "on": layer.is_on,
        "note": layer.note,
        "colourings": list(colourings_of(layer.schema)),
        "colouring": layer.paint.colouring.name if layer.paint else "",
        "legend": shaded.legend,
        "height": shaded.height,
        "mark": shaded.mark,
        "opacity": shaded.opacity,
        "arrays": arrays,
        **layer.facts,
    }


def _size(shape: Any) -> str:
    return f"area {shape.area:,.7g}" if shape.area else f"length {shape.length:,.7g}"


def _text(value: Any, kind: FieldType | None, is_inner: bool = False) -> str:
    """A value as text, with every digit, which a JSON number could lose."""
    if kind and kind.is_interned:
        return value if kind.is_text else f"{value.geom_type}, {_size(value)}"
    if np.ndim(value):
        items = ", ".join(_text(item, kind, is_inner=True) for item in value)
        return f"[{items}]" if is_inner else items
    return kind.names[int(value)] if kind and kind.members else str(np.asarray(value)[()])


def _inspected(engine: Engine, subject: Subject, viewport: Viewport) -> dict[str, Any] | None:
    for kind in engine.kinds.values():
        if found := kind.inspect(*subject, viewport):
            return {"fields": [(name, _text(*field)) for name, field in found.fields.items()], "place": found.place}
    return None


def picture(
    engine: Engine, viewport: Viewport, space: str | None, pins: Mapping[str, Range], subject: Subject | None
) -> dict[str, Any]:
    spaces, payload = spaces_of(engine), _Payload()
    space = space if space in spaces else spaces[0]
    scene = scene_of(engine, dataclasses.replace(viewport, subject=subject[1][0] if subject else 0), space, pins)
    return {
        "tick": engine.shared.tick,
        "space": space,
        "spaces": spaces,
        "lo": scene.lo,
        "hi": scene.hi,
        "wraps": scene.wraps,
        "origin": engine.registry.grid.origin if space == "map" else None,
        "layers": [_described(shaded, payload) for shaded in scene.layers],
        "subject": subject and _inspected(engine, subject, scene.viewport),
        "payload": payload.joined(),
    }


def history(engine: Engine, after: int, edition: str | None) -> dict[str, Any]:
    """The ticks after one. If the past or the totals have changed since that `edition`, all ticks and a `key`."""
    model, payload = engine.model, _Payload()
    now = str(hash((model.history.rewinds, *model.totals.types.items())))
    ticks, curves = curves_of(engine, after if edition == now else 0)
    histograms = histograms_of(engine)
    reply: dict[str, Any] = {"edition": now, "tick": engine.shared.tick, "ticks": len(ticks), "kept": KEPT_TICKS}
    reply["curves"] = [payload.add(curve.values, curve.values.dtype) for curve in curves]
    reply["histograms"] = [payload.add(values, values.dtype) for values in histograms.values()]
    if edition != now:
        colours, types = total_colours(engine), model.totals.types
        labels = short_names([curve.name for curve in curves]) | short_names(types)

        def entry(name: str, total: str, **more: Any) -> dict[str, Any]:
            blank = blank_of(types[total])
            looks = {"label": labels[name], "colour": colours[total]}
            return {"name": name, **looks, "blank": None if blank is None else str(blank), **more}

        reply["key"] = {
            "curves": [entry(curve.name, curve.total, dashes=DASHES[curve.element]) for curve in curves],
            "histograms": [entry(name, name, bins=bins_of(types[name])) for name in histograms],
        }
    return {**reply, "payload": payload.joined()}

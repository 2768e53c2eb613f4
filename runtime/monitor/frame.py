"""One picture of a world, for the page: a description of its layers, and their arrays end to end as float32."""

from typing import Any

import numpy as np

from ..engine import Engine
from ..state.viewport import Viewport


def frame(engine: Engine, viewport: Viewport) -> dict[str, Any]:
    grid = engine.registry.grid
    with np.errstate(all="ignore"):
        layers = [layer for kind in engine.kinds.values() for layer in kind.draw(viewport)]
        payload = b"".join(np.asarray(array, "<f4").tobytes() for _, arrays in layers for array in arrays)
    description = {"tick": engine.shared.tick, "lo": grid.lo, "hi": grid.hi, "layers": [layer for layer, _ in layers]}
    return {**description, "payload": payload}

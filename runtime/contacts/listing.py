"""`world.contacts`: the last tick's contacts between two archetypes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE
from ..entities.population import Population

LISTED = np.dtype([("a", np.int64), ("b", np.int64), ("time", np.float64), ("began", np.bool_)])


def why_not_swept(*schemas: Schema) -> str:
    """The error message for a query of these archetypes' contacts, or an empty string if all are swept."""
    for schema in schemas:
        if not schema.swept:
            return (
                f"Contacts need both archetypes to be swept, and {schema.name} is not. Declare it as "
                f"`class {schema.name}(Archetype, swept=True)`{'' if schema.dims else ', with a field `pos`'}."
            )
    return ""


def listing(touches: NDArray[Any], first: Population, second: Population) -> NDArray[Any]:
    """In time order, then by `a` and by `b`. As from any query, those destroyed since are gone."""
    if not len(touches):
        return np.zeros(0, LISTED)
    ids = touches["ids"]
    is_first, is_second = (side.rows_of(ids.ravel()).reshape(-1, 2) != NONE for side in (first, second))
    forward = is_first[:, 0] & is_second[:, 1]
    chosen = np.flatnonzero(forward | is_first[:, 1] & is_second[:, 0])
    side = forward[chosen].astype(np.intp)
    listed = np.empty(len(chosen), LISTED)
    listed["a"], listed["b"] = ids[chosen, 1 - side], ids[chosen, side]
    listed["time"], listed["began"] = touches["time"][chosen], touches["began"][chosen]
    return listed[np.lexsort((listed["b"], listed["a"], listed["time"]))]

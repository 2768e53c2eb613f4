"""The types that a model may give a field, a parameter or a total, by the annotation that names each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import f32, i32, u8
from tickfence.shm_layout.storage.schema import AXES, ID, FieldType
from .vectors import VECTORS


class VectorType(FieldType):
    """`Vec2` or `Vec3`: a column for each axis."""

    def column_names(self, name: str, separator: str = "_") -> list[str]:
        return [f"{name}{separator}{axis}" for axis in AXES[: self.width]]

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return VECTORS[self.width](*np.broadcast_to(array, self.shape))


TEXT = FieldType("str", str)
FIELD_TYPES: dict[Any, FieldType] = {
    float: FieldType("float", float),
    int: ID.type,
    bool: FieldType("bool", bool),
    f32: FieldType("f32", f32),
    i32: FieldType("i32", i32),
    u8: FieldType("u8", u8),
    **{vector: VectorType(vector.__name__, f32, (width,)) for width, vector in VECTORS.items()},
}
PARAMETER_TYPES = {**FIELD_TYPES, str: TEXT}
TOTAL_TYPES = {kind: FIELD_TYPES[kind] for kind in (int, float)}  # a total's scalars have 64 bits

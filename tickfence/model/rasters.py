"""`Raster`: a dense lattice of cells that tiles the world."""

import sys
from typing import TYPE_CHECKING, Any, Never

from tickfence.errors import ConfigError
from tickfence.shm_layout.storage.lattice import BUILT_IN, RasterSchema
from tickfence.shm_layout.storage.schema import Schema
from .declare import Archetype, _Declaration
from .field_types import FIELD_TYPES
from .rules import Refusal

SETS_PLACE = "A cell's '{name}' is read-only: cells never move."
_RESERVED = {
    **dict.fromkeys(BUILT_IN, "every cell has it"),
    **dict.fromkeys(("id", "half"), "a cell has no id, and its size follows from the raster's shape"),
    "shape": "`fill` has it",
}


class Raster(Archetype):
    """A kind of cell. Subclass it, and annotate its fields. `world.fill` gives it a shape, and sets them.

    With `hex=True` its cells are hexagons, in 2D: those with an odd `index[1]` lie half a cell to the right.
    """

    _to_change = "Use `world.fill({cls}, {name}=...)`."

    def __init_subclass__(cls, hex: Any = None, **options: Any) -> None:
        declaration = _Declaration(cls, sys._getframe(1))
        for name in options:
            raise declaration.refuse(f"A raster's only option is `hex`, and {cls.__name__} has '{name}'. Remove it.")
        if not isinstance(hex, bool | None):
            raise declaration.refuse(f"hex={hex!r} must be True or False.")
        declaration.refuse_systems()
        cls._fields, cls._place = declaration.fields(FIELD_TYPES), declaration.place
        for name in sorted(_RESERVED.keys() & {*declaration.annotations, *(field.name for field in cls._fields)}):
            raise declaration.refuse(f"'{name}' cannot name a raster's field: {_RESERVED[name]}. Remove or rename it.")
        is_hex = hasattr(cls, "_schema") and cls._schema.is_hex if hex is None else hex
        cls._schema = RasterSchema(cls.__name__, cls._fields, is_hex=is_hex)

    def __init__(self, *_: Any, **__: Any) -> None:
        raise ConfigError(f"Cells live in a world. Make them with `world.fill({type(self).__name__}, shape=...)`.")

    if TYPE_CHECKING:

        @property
        def pos(self) -> Any:
            """The cell's centre: a Vec2 or a Vec3, as the world is."""

        @property
        def index(self) -> tuple[int, ...]:
            """Its place on each axis, from 0 at the grid's `lo`."""

        id: Never


def is_raster(schema: Schema) -> bool:
    return isinstance(schema, RasterSchema)


def require_mortal(method: str, schema: Schema) -> None:
    if is_raster(schema):
        remedy = "Change a field that says whether it is there."
        raise Refusal(f"ctx.{method} cannot take a cell: all of the raster {schema.name} always exists. {remedy}")

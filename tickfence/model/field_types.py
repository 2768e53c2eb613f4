"""The types that a model may give a field, a parameter or a total, by the annotation that names each."""

import dataclasses
import enum
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError
from tickfence.kernel import f32, i32, u8
from tickfence.shm_layout.storage.reduction import MAX, MIN, SUM, Reduction
from tickfence.shm_layout.storage.schema import AXES, ID, FieldType
from .arrays import Array, ArrayParameter, ArrayTotal, ArrayType
from .maps.geometry import GEOMETRY_FIELD, Geometry
from .maps.text import TEXT_FIELD, TextParameter
from .vectors import VECTORS

_Number = TypeVar("_Number", bound=float)
# To a type checker, `Max[int]` is an int.
Min: TypeAlias = Annotated[_Number, MIN]
Max: TypeAlias = Annotated[_Number, MAX]

_LISTED_MEMBERS = 12


class VectorType(FieldType):
    """`Vec2` or `Vec3`: a column for each axis. A total sums its axes as float64."""

    @property
    def in_system(self) -> FieldType:
        return FIELD_TYPES[VECTORS[self.width]]

    def column_names(self, name: str, separator: str = "_") -> list[str]:
        return [f"{name}{separator}{axis}" for axis in AXES[: self.width]]

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return VECTORS[self.width](*np.broadcast_to(array, self.shape))


@dataclass(frozen=True, repr=False)
class EnumType(FieldType):
    """An `IntEnum`, stored as the narrowest integer that holds its members. Those identify it, and not its class."""

    cls: Any = field(default=None, compare=False)  # None if the type came from a checkpoint or from the cache

    @classmethod
    def of(cls, name: str, members: dict[str, int], declared: Any = None) -> "EnumType":
        if not members:
            raise ConfigError(f"{name} has no members. Give it some.")
        least, most = min(members.values()), max(members.values())
        for scalar in (u8, i32, int):
            limits = np.iinfo(np.dtype(scalar).name)
            if limits.min <= least and most <= limits.max:
                return cls(name, scalar, members=tuple(members.items()), cls=declared)
        raise ConfigError(f"{name} has a member beyond 64 bits. Give it a smaller number.")

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={number}' for name, number in self.members)})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cls": None}

    @property
    def holds(self) -> str:
        listed = ", ".join(f"{name} ({number})" for number, name in list(self.names.items())[:_LISTED_MEMBERS])
        more = len(self.names) - _LISTED_MEMBERS
        return f"only {listed}{f' and {more} more' * (more > 0)}"

    @property
    def zero(self) -> Any:
        return self.members[0][1]

    @property
    def as_stored(self) -> FieldType:
        return FIELD_TYPES[self.scalar]

    def for_python(self, value: Any) -> Any:
        return self.cls(value) if self.cls else value


@dataclass(frozen=True, repr=False)
class ExtremeType(FieldType):
    """`Min[T]` or `Max[T]`. Meeting a value twice changes no extreme, so its `start` can serve as the identity."""

    of: FieldType = ID.type
    start: Any = None  # None for the far end of `of`

    def __repr__(self) -> str:
        return self.name if self.start is None else f"{self.name} = {self.start}"

    @property
    def identity(self) -> Any:
        return self.reduction.identity(self.of.scalar) if self.start is None else self.start

    @property
    def zero(self) -> Any:
        return self.identity

    @property
    def in_system(self) -> FieldType:
        return self.of

    def starting_at(self, default: Any) -> FieldType:
        return dataclasses.replace(self, start=None if default == self.reduction.identity(self.of.scalar) else default)


def extreme_of(reduction: Reduction, of: FieldType) -> ExtremeType:
    scalar = float if of.dtype.kind == "f" else int
    return ExtremeType(f"{reduction.name.title()}[{of}]", scalar, reduction=reduction, of=of)


TEXT = TextParameter("str", str)
_NUMBERS: dict[Any, FieldType] = {
    float: FieldType("float", float),
    int: ID.type,
    bool: FieldType("bool", bool),
    f32: FieldType("f32", f32),
    i32: FieldType("i32", i32),
    u8: FieldType("u8", u8),
    **{vector: VectorType(vector.__name__, f32, (width,)) for width, vector in VECTORS.items()},
}
FIELD_TYPES = {**_NUMBERS, str: TEXT_FIELD, Geometry: GEOMETRY_FIELD}
PARAMETER_TYPES = {**_NUMBERS, str: TEXT}
# A total's scalars have 64 bits.
TOTAL_TYPES: dict[Any, FieldType] = {
    **{kind: FIELD_TYPES[kind] for kind in (int, float)},
    **{vector: VectorType(vector.__name__, float, (width,)) for width, vector in VECTORS.items()},
    **{
        (reduction, kind): extreme_of(reduction, FIELD_TYPES[kind])
        for reduction in (MIN, MAX)
        for kind in (int, float, f32, i32, u8)
    },
}


def array_of(of: FieldType, types: dict[Any, FieldType]) -> ArrayType:
    role = ArrayTotal if types is TOTAL_TYPES else ArrayParameter if types is PARAMETER_TYPES else ArrayType
    return role.holding(of)


def type_for(annotation: Any, types: dict[Any, FieldType]) -> FieldType | None:
    """The type that an annotation names, where `types` is one of the three tables. None if it cannot be used there."""
    if get_origin(annotation) is Annotated:
        kind, *notes = get_args(annotation)
        return types.get((notes[0], kind)) if notes in ([MIN], [MAX]) and isinstance(kind, type) else None
    if get_origin(annotation) is Array:
        of = type_for(get_args(annotation)[0], types) if len(get_args(annotation)) == 1 else None
        return array_of(of, types) if of and type(of) in (FieldType, VectorType, EnumType) else None
    if not isinstance(annotation, type):
        return None
    if issubclass(annotation, enum.IntEnum) and types is not TOTAL_TYPES:
        members = {name: int(member) for name, member in annotation.__members__.items()}
        return EnumType.of(annotation.__name__, members, annotation)
    return types.get(annotation)


def spelt(annotation: Any) -> str:
    """An annotation as a model writes it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated and isinstance(arguments[1], Reduction):
        return f"{arguments[1].name.title()}[{spelt(arguments[0])}]"
    if origin is Array:
        return f"Array[{', '.join(map(spelt, arguments))}]"
    return getattr(annotation, "__name__", str(annotation))


def choices(types: dict[Any, FieldType]) -> str:
    others = "Min[T], Max[T]" if types is TOTAL_TYPES else "an IntEnum"
    sums = [kind.name for kind in types.values() if kind.reduction is SUM]
    return ", ".join([*sums, others, f"or an array such as Array[{sums[0]}]"])

"""The types of the kernel language, and how each lies in memory."""

import ctypes
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeAlias, TypeVar, cast, get_args, get_origin

import numpy as np
from llvmlite import ir

if TYPE_CHECKING:
    f32: TypeAlias = float
    i32: TypeAlias = int
    u32: TypeAlias = int
    i16: TypeAlias = int
    i8: TypeAlias = int
    u8: TypeAlias = int
else:
    f32, i32, u32, i16, i8, u8 = np.float32, np.int32, np.uint32, np.int16, np.int8, np.uint8

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
F32, F64, ADDRESS = ir.FloatType(), ir.DoubleType(), ir.PointerType()


@dataclass(frozen=True)
class Scalar:
    """A number as it is stored. Integers of any width are loaded as 64 bits."""

    stored: Any
    ctype: Any
    signed: bool = True


SCALARS: dict[Any, Scalar] = {
    int: Scalar(I64, ctypes.c_int64),
    float: Scalar(F64, ctypes.c_double),
    bool: Scalar(I8, ctypes.c_bool, signed=False),
    f32: Scalar(F32, ctypes.c_float),
    i32: Scalar(I32, ctypes.c_int32),
    u32: Scalar(I32, ctypes.c_uint32, signed=False),
    i16: Scalar(ir.IntType(16), ctypes.c_int16),
    i8: Scalar(I8, ctypes.c_int8),
    u8: Scalar(I8, ctypes.c_uint8, signed=False),
}


@dataclass(frozen=True)
class Packed:
    """A short vector that is loaded and stored whole."""

    element: Any
    count: int


@dataclass(frozen=True)
class Pointer:
    """The address of an array of `target`."""

    target: Any


@dataclass(frozen=True)
class Embedded:
    """An array inside a struct, declared as `Annotated[Ptr[T], count]`."""

    target: Any
    count: int


Vec: TypeAlias = Any
F32x4: TypeAlias = Annotated[Any, Packed(f32, 4)]
F64x4: TypeAlias = Annotated[Any, Packed(float, 4)]
I32x4: TypeAlias = Annotated[Any, Packed(i32, 4)]
Const: TypeAlias = Annotated[T, "known when compiling"]


class Ptr(Generic[T]):
    """A pointer in a kernel. From Python, pass a numpy array or an address."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> T: ...
        def __setitem__(self, index: int, value: T) -> None: ...
        def __add__(self, count: int) -> "Ptr[T]": ...
        def __int__(self) -> int: ...


class Struct(ctypes.Structure):
    """A record with C layout that Python and kernels both use; a kernel holds it by reference."""


class Descriptor(Struct):
    """A struct that describes other memory. Its own is never used as another type, nor written with `store`.

    LLVM is told so, and may keep its fields in registers while a loop writes columns.
    """


def struct(cls: type[T]) -> type[T]:
    """Lay a `Struct` out from its annotations."""
    kinds = {name: kind_of(annotation) for name, annotation in inspect.get_annotations(cls).items()}
    record: Any = cls
    record._fields_ = [(name, ctype_of(kind)) for name, kind in kinds.items()]
    record._kinds_ = kinds
    return cls


def is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


def kind_of(annotation: Any) -> Any:
    """The kind that an annotation names, or None for a value that is fixed when compiling."""
    if get_origin(annotation) is Annotated:
        base, note = get_args(annotation)
        if isinstance(note, int):
            return Embedded(kind_of(base).target, note)
        return note if isinstance(note, Packed) else None
    if get_origin(annotation) is Ptr:
        return Pointer(kind_of(get_args(annotation)[0]))
    known = isinstance(annotation, Packed | Pointer) or annotation in SCALARS or is_struct(annotation)
    return annotation if known else None


def ctype_of(kind: Any) -> Any:
    if isinstance(kind, Packed):
        return ctype_of(kind.element) * kind.count
    if isinstance(kind, Embedded):
        return ctype_of(kind.target) * kind.count
    if isinstance(kind, Pointer):
        return ctypes.c_int64
    return kind if is_struct(kind) else SCALARS[kind].ctype


def size_of(kind: Any) -> int:
    return ctypes.sizeof(ctype_of(kind))


def register_type(kind: Any) -> Any:
    """The LLVM type in which a value of this kind is computed and passed."""
    if isinstance(kind, Packed):
        return ir.VectorType(SCALARS[kind.element].stored, kind.count)
    if isinstance(kind, Pointer) or is_struct(kind):
        return ADDRESS
    if kind is bool:
        return I1
    stored = SCALARS[kind].stored
    return I64 if isinstance(stored, ir.IntType) else stored


@dataclass(frozen=True)
class Ref:
    """A pointer or a struct while compiling: its address, and its kind."""

    address: Any
    kind: Any


@dataclass(frozen=True)
class Inline:
    function: Callable[..., Any]

    def __repr__(self) -> str:
        """Its module and name, which cache keys hold where it specialises a kernel."""
        return f"{self.function.__module__}.{self.function.__qualname__}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it by name, as its module holds it and not its function."""
        return pkgutil.resolve_name, (f"{self.function.__module__}:{self.function.__qualname__}",)


def inline(function: F) -> F:
    """A kernel that is expanded where it is called, for any argument types. It may be a generator."""
    return cast(F, Inline(function))

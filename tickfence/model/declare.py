"""What a model declares: archetypes, parameters and totals."""

import abc
import contextlib
import dataclasses
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from enum import Enum
from numbers import Real
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar, get_origin

import numpy as np

from tickfence.errors import ConfigError, ModelError, suggest
from tickfence.shm_layout.spatial.settings import checked_setting
from tickfence.shm_layout.storage.schema import GEOMETRY, Field, FieldType, Schema
from .arrays import is_array_default
from .field_types import FIELD_TYPES, PARAMETER_TYPES, TOTAL_TYPES, ExtremeType, VectorType, choices, spelt, type_for
from .maps.geometry import GEOMETRY_FIELD
from .marks import mark_of
from .source.late_annotations import IMPORT_IT, evaluate, written_annotations
from .source.places import Place, located
from .source.scopes import frames_around, locals_of
from .values import field_with
from .vectors import Vec2, Vec3

MAX_FIELDS = 256
_RESERVED = ("id", "ids", "count")
_serials = itertools.count()
_AS_STORED: ContextVar[Callable[[Schema], Schema] | None] = ContextVar("as_stored", default=None)


@contextlib.contextmanager
def stored_as(view_of: Callable[[Schema], Schema]) -> Iterator[None]:
    """While a system compiles or is interpreted, give each class the schema that its world stores it by."""
    token = _AS_STORED.set(view_of)
    try:
        yield
    finally:
        _AS_STORED.reset(token)


class _Declared(abc.ABCMeta):
    """The type of a model's classes. Their fields are read once, so it refuses a later assignment to the class.

    It derives from `ABCMeta` only so that a model's class may also have an abstract base.
    """

    __instancecheck__, __subclasscheck__ = type.__instancecheck__, type.__subclasscheck__

    def __init__(cls, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        cls._serial = next(_serials)  # of two classes with one name, the one defined later has the higher number

    if not TYPE_CHECKING:

        @property
        def _schema(cls) -> Schema:
            view_of = _AS_STORED.get()
            return view_of(cls._declared) if view_of else cls._declared

        @_schema.setter
        def _schema(cls, schema: Schema) -> None:
            cls._declared = schema

        def __setattr__(cls, name: str, value: Any) -> None:
            is_field = any(field.name == name for field in cls._fields)
            is_number = isinstance(value, Real | Vec2 | Vec3) and not (name.startswith("_") or hasattr(cls, name))
            if is_field or (is_number and all(name not in written_annotations(base) for base in cls.__mro__)):
                unknown = f"It has no field '{name}'. {suggest(name, [field.name for field in cls._fields])}"
                unknown += " Declare a number of the class's own as a `ClassVar`."
                remedy = cls._to_change.format(cls=cls.__name__, name=name) if is_field else unknown
                raise ConfigError(f"`{cls.__name__}.{name} = ...` would change no field in any world. {remedy}")
            super().__setattr__(name, value)


class _Declaration:
    """Reads the fields of an Archetype, Params or Totals class while it is being defined."""

    def __init__(self, cls: type, frame: FrameType, may_have_geometry: bool = False) -> None:
        self.may_have_geometry = may_have_geometry
        while frame.f_code.co_name == "__new__" and frame.f_back:  # a metaclass is making the class
            frame = frame.f_back
        self.cls, self.names, self.annotations = cls, frame.f_globals, written_annotations(cls)
        nested = {name: value for name, value in vars(cls).items() if isinstance(value, type)}
        self.scope = locals_of([frame, *frames_around(frame.f_code, self.names, frame)]) | nested
        self.place = Place(frame.f_code.co_filename, frame.f_lineno)

    def refuse(self, message: str) -> ModelError:
        return ModelError(located(self.place, message))

    def refuse_systems(self) -> None:
        for name in (name for name, value in vars(self.cls).items() if mark_of(value)):
            remedy = f"Move it out of the class, as `def {name}(me: {self.cls.__name__})`."
            raise self.refuse(f"A system or a hook cannot be a method of {self.cls.__name__}. {remedy}")

    def fields(self, types: dict[Any, FieldType]) -> tuple[Field, ...]:
        cls = self.cls
        fields = {field.name: field for base in reversed(cls.__mro__[1:]) for field in vars(base).get("_fields", ())}
        kinds = {name: field.type for name, field in fields.items()}
        for name, annotation in self.annotations.items():
            if isinstance(annotation, str) and re.match(r"(\w+\.)?ClassVar\b", annotation):
                continue
            try:
                resolved = evaluate(annotation, self.names, self.scope)
            except Exception as error:
                raise self.refuse(f"The type of {cls.__name__}.{name} is unknown: {error}. {IMPORT_IT}") from None
            if get_origin(resolved) is ClassVar:
                continue
            if name in ("_fields", "_schema", "_place", "_serial", "_to_change") or name.startswith("__"):
                raise self.refuse(f"'{name}' cannot name a field: the class itself needs it. Rename it.")
            kinds[name] = self.type_of(name, resolved, types)
        for name in sorted(vars(cls).keys() - kinds.keys() - self.annotations.keys()):
            value = vars(cls)[name]
            if is_array_default(value) and not name.startswith("_"):
                remedy = f"Write `{name}: Array[float] = ...`, or with another type of element."
                raise self.refuse(f"{cls.__name__}.{name} has no type, so it is not a field. {remedy}")
            if isinstance(value, int | float | Vec2 | Vec3) and not name.startswith("_"):
                kind = type(value).__name__
                remedy = f"Write `{name}: {kind} = {f'{kind}.{value.name}' if isinstance(value, Enum) else value}`."
                raise self.refuse(f"{cls.__name__}.{name} has no type, so it is not a field. {remedy}")
        if len(kinds) > MAX_FIELDS:
            raise self.refuse(f"{cls.__name__} has {len(kinds)} fields, and the limit is {MAX_FIELDS}. Split it.")
        return tuple(self.field(name, kind) for name, kind in kinds.items())

    def type_of(self, name: str, annotation: Any, types: dict[Any, FieldType]) -> FieldType:
        refusal = f"{self.cls.__name__}.{name} cannot be of type {spelt(annotation)}"
        try:
            kind = type_for(annotation, types)
        except ConfigError as error:
            raise self.refuse(f"{refusal}: {error}") from None
        if kind is None:
            raise self.refuse(f"{refusal}. Use one of: {choices(types)}.")
        return kind

    def _check_geometry(self, name: str, has_default: bool) -> None:
        if not self.may_have_geometry:
            raise ConfigError(
                f"{self.cls.__name__} cannot have a Geometry, which is for archetypes. Declare one for it."
            )
        if name != GEOMETRY or has_default:
            raise ConfigError(f"{self.cls.__name__}.{name} must be declared as `geometry: Geometry`, with no default.")

    def field(self, name: str, kind: FieldType) -> Field:
        try:
            given = [vars(base)[name] for base in self.cls.__mro__ if name in vars(base)]
            if kind is GEOMETRY_FIELD:
                self._check_geometry(name, bool(given))
            field = field_with(name, kind, [*given, kind.zero][0], f"The default of {self.cls.__name__}.{name}")
            return dataclasses.replace(field, declares_default=bool(given))
        except ConfigError as error:
            raise self.refuse(str(error)) from None


class Archetype(metaclass=_Declared):
    """A kind of entity. Subclass it, and annotate its fields.

    `static=True` promises that it never moves, `swept=True` gives it contacts, `cell_size=`
    overrides the grid's, and `margin=` is how far its fat boxes reach beyond its tight ones.
    """

    _fields: ClassVar[tuple[Field, ...]] = ()
    _to_change = "Use `world.spawn({cls}, {name}=...)` or `world.write({cls}, ids, {name}=...)`."
    _schema: ClassVar[Schema]
    _ends: ClassVar[tuple[type["Archetype"], ...]] = ()  # of a link: the classes that it joins

    @classmethod
    def _with_ends(cls) -> tuple[type["Archetype"], ...]:
        return cls, *(each for end in cls._ends for each in end._with_ends())

    _place: ClassVar[Place]

    def __init_subclass__(cls, **options: Any) -> None:
        if cls.__module__.startswith("tickfence.model."):  # a base of ours, which declares nothing
            return
        declaration = _Declaration(cls, sys._getframe(1), may_have_geometry=True)
        for name in _RESERVED:
            if name in declaration.annotations:
                raise declaration.refuse(
                    f"'{name}' cannot name a field: `spawn`, `write` or every entity has it. Rename it."
                )
        declaration.refuse_systems()
        cls._fields, cls._place = declaration.fields(FIELD_TYPES), declaration.place
        known = ("static", "swept", "cell_size", "margin")
        inherited = {name: getattr(cls._schema, name) for name in known} if hasattr(cls, "_schema") else {}
        try:
            for name, value in options.items():
                if name not in known:
                    raise ConfigError(f"An archetype has no option '{name}'. Choose from: {', '.join(known)}.")
                if name in known[:2] and not isinstance(value, bool):
                    raise ConfigError(f"{name}={value!r} must be True or False.")
                inherited[name] = value if name in known[:2] else checked_setting(name, value)
            if any(field.type is GEOMETRY_FIELD for field in cls._fields):
                cls._fields, inherited = _with_place(cls._fields), inherited | {"static": options.get("static", True)}
            cls._schema = Schema(cls.__name__, cls._fields, **inherited)
            check_spatial_fields(cls._schema)
        except ConfigError as error:
            raise declaration.refuse(str(error)) from None

    def __init__(self, *_: Any, **__: Any) -> None:
        raise ConfigError(f"Entities live in a world. Make them with `world.spawn({type(self).__name__}, ...)`.")

    @property
    def id(self) -> int:
        """Unique in the world, and never reused."""
        raise NotImplementedError


def _with_place(fields: tuple[Field, ...]) -> tuple[Field, ...]:
    is_declared = any(field.name == "pos" for field in fields)
    return fields if is_declared else (field_with("pos", FIELD_TYPES[Vec2], 0, ""), *fields)


def check_spatial_fields(schema: Schema) -> None:
    pos, half = schema.by_name.get("pos"), schema.by_name.get("half")
    if schema.has_geometry and (half or schema.swept or schema.dims != 2 or not schema.static):
        remedy = "Give it no `half`, `swept` or `static`, and as `pos` only a Vec2"
        raise ConfigError(f"{schema.name} has a geometry, which makes it static and 2D, and is its extent. {remedy}.")
    if pos and not isinstance(pos.type, VectorType):
        raise ConfigError(f"{schema.name}.pos is its position, so it must be a Vec2 or a Vec3.")
    if half and not (pos and half.type == pos.type):
        raise ConfigError(f"{schema.name}.half is half its size on each axis, so it needs a `pos` of the same type.")
    if not pos and (schema.swept or schema.cell_size or schema.margin):
        raise ConfigError(f"{schema.name} has a spatial option but no position. Add a field `pos`.")


class _Values(metaclass=_Declared):
    """A read-only view of named values, as Python code is given them."""

    _fields: ClassVar[tuple[Field, ...]] = ()
    _place: ClassVar[Place]

    def __init__(self, /, **values: Any) -> None:
        defaults = {field.name: field.type.for_python(field.default) for field in self._fields}
        for name in sorted(values.keys() - defaults.keys()):
            raise ConfigError(f"{type(self).__name__} has no field '{name}'. {suggest(name, defaults)}")
        vars(self).update(defaults | values)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Params(_Values):
    """A model's parameters. Subclass it, and annotate them with their defaults; `world.set` changes them."""

    _to_change = "Use `world.set({name}=...)`, or `World.load(path, params={{'{name}': ...}})`."

    def __init_subclass__(cls) -> None:
        declaration = _Declaration(cls, sys._getframe(1))
        cls._fields, cls._place = declaration.fields(PARAMETER_TYPES), declaration.place
        cls.__setattr__ = _refuse_assignment  # type: ignore[method-assign, assignment]


def _refuse_assignment(params: Params, name: str, value: Any) -> None:
    raise ConfigError(f"Parameters are read-only here. Use `world.set({name}=...)`.")


class Totals(_Values):
    """Sums and extremes over entities, which start afresh in each tick. Subclass it, and annotate them.

    A hook may assign one, and the tick's report and history then have that value.
    """

    _to_change = "Take the totals as an argument, as in `census: {cls}`, and change `census.{name}`."

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            known = [field.name for field in self._fields]
            if not (name in known or name.startswith("_") or isinstance(getattr(type(self), name, 0), property)):
                raise ConfigError(f"{type(self).__name__} has no total '{name}' to assign. {suggest(name, known)}")
            super().__setattr__(name, value)

    def __init_subclass__(cls) -> None:
        declaration = _Declaration(cls, sys._getframe(1))
        cls._fields, cls._place = declaration.fields(TOTAL_TYPES), declaration.place
        for field in cls._fields:
            if np.any(np.asarray(field.default)) and not isinstance(field.type, ExtremeType):
                remedy = "Give it `Array.zeros(...)`." if field.type.extent else "Remove its default."
                raise declaration.refuse(f"{cls.__name__}.{field.name} starts each tick at zero. {remedy}")

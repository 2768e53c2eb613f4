"""What a model declares: archetypes, parameters, totals, systems and hooks."""

import inspect
import sys
import traceback
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from types import FrameType, ModuleType
from typing import Any, ClassVar, TypeVar, get_origin

from tickfence.errors import ConfigError, ModelError, suggest
from tickfence.shm_layout.spatial.settings import checked_setting
from tickfence.shm_layout.storage.schema import Field, FieldType, Schema
from .field_types import FIELD_TYPES, PARAMETER_TYPES, TOTAL_TYPES, VectorType
from .places import Place, located
from .values import checked_value
from .vectors import Vec2, Vec3

F = TypeVar("F", bound=Callable[..., Any])

MAX_FIELDS = 256
_RESERVED = ("id", "ids", "count")


def evaluate(annotation: Any, names: dict[str, Any], scope: dict[str, Any]) -> Any:
    """An annotation as an object, also under `from __future__ import annotations`.

    Our own public names are always known, as they may have been imported only `if TYPE_CHECKING`.
    """
    while isinstance(annotation, str):
        annotation = eval(annotation, {}, ChainMap(scope, names, vars(sys.modules["tickfence"])))
    return annotation


def _types_around(frame: FrameType) -> dict[str, Any]:
    """The classes and modules among the locals of `frame` and its callers in that file, for string annotations."""
    callers = [caller for caller, _ in traceback.walk_stack(frame) if caller.f_globals is frame.f_globals]
    return {
        name: value
        for caller in reversed(callers)
        if caller.f_locals is not caller.f_globals
        for name, value in caller.f_locals.items()
        if isinstance(value, type | ModuleType) or get_origin(value)
    }


class _Declaration:
    """Reads the fields of an Archetype, Params or Totals class while it is being defined."""

    def __init__(self, cls: type, frame: FrameType) -> None:
        self.cls, self.names, self.scope = cls, frame.f_globals, _types_around(frame)
        self.place = Place(frame.f_code.co_filename, frame.f_lineno)

    def refuse(self, message: str) -> ModelError:
        return ModelError(located(self.place, message))

    def fields(self, types: dict[Any, FieldType]) -> tuple[Field, ...]:
        cls = self.cls
        fields = {field.name: field for base in reversed(cls.__mro__[1:]) for field in vars(base).get("_fields", ())}
        kinds = {name: field.type for name, field in fields.items()}
        for name, annotation in inspect.get_annotations(cls).items():
            try:
                resolved = evaluate(annotation, self.names, self.scope)
            except Exception as error:
                raise self.refuse(f"The type of {cls.__name__}.{name} is unknown: {error}. Import it.") from None
            if get_origin(resolved) is ClassVar:
                continue
            if name in ("_fields", "_schema", "_place") or name.startswith("__"):
                raise self.refuse(f"'{name}' cannot name a field: the class itself needs it. Rename it.")
            if not isinstance(resolved, type) or resolved not in types:
                shown, choices = getattr(resolved, "__name__", resolved), ", ".join(map(str, types.values()))
                raise self.refuse(f"{cls.__name__}.{name} cannot be of type {shown}. Use one of: {choices}.")
            kinds[name] = types[resolved]
        for name in sorted(vars(cls).keys() - kinds.keys() - inspect.get_annotations(cls).keys()):
            value = vars(cls)[name]
            if isinstance(value, int | float | Vec2 | Vec3) and not name.startswith("_"):
                remedy = f"Write `{name}: {type(value).__name__} = {value}`."
                raise self.refuse(f"{cls.__name__}.{name} has no type, so it is not a field. {remedy}")
        if len(kinds) > MAX_FIELDS:
            raise self.refuse(f"{cls.__name__} has {len(kinds)} fields, and the limit is {MAX_FIELDS}. Split it.")
        return tuple(Field(name, kind, self.default(name, kind)) for name, kind in kinds.items())

    def default(self, name: str, kind: FieldType) -> Any:
        try:
            given = next((vars(base)[name] for base in self.cls.__mro__ if name in vars(base)), kind.scalar())
            return checked_value(given, kind, f"The default of {self.cls.__name__}.{name}")
        except ConfigError as error:
            raise self.refuse(str(error)) from None


class Archetype:
    """A kind of entity. Subclass it, and annotate its fields.

    `static=True` promises that it never moves, `swept=True` gives it contacts, `cell_size=`
    overrides the grid's, and `margin=` is how far its fat boxes reach beyond its tight ones.
    """

    _fields: ClassVar[tuple[Field, ...]] = ()
    _schema: ClassVar[Schema]
    _place: ClassVar[Place]

    def __init_subclass__(cls, **options: Any) -> None:
        declaration = _Declaration(cls, sys._getframe(1))
        for name in _RESERVED:
            if name in inspect.get_annotations(cls):
                raise declaration.refuse(
                    f"'{name}' cannot name a field: `spawn`, `write` or every entity has it. Rename it."
                )
        for name, value in vars(cls).items():
            if mark_of(value):
                remedy = f"Move it out of the class, as `def {name}(me: {cls.__name__})`."
                raise declaration.refuse(f"A system or a hook cannot be a method of {cls.__name__}. {remedy}")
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


def check_spatial_fields(schema: Schema) -> None:
    pos, half = schema.by_name.get("pos"), schema.by_name.get("half")
    if pos and not isinstance(pos.type, VectorType):
        raise ConfigError(f"{schema.name}.pos is its position, so it must be a Vec2 or a Vec3.")
    if half and not (pos and half.type == pos.type):
        raise ConfigError(f"{schema.name}.half is half its size on each axis, so it needs a `pos` of the same type.")
    if not pos and (schema.swept or schema.cell_size or schema.margin):
        raise ConfigError(f"{schema.name} has a spatial option but no position. Add a field `pos`.")


class _Values:
    """A read-only view of named values, as Python code is given them."""

    _fields: ClassVar[tuple[Field, ...]] = ()
    _place: ClassVar[Place]

    def __init__(self, /, **values: Any) -> None:
        defaults = {field.name: field.default for field in self._fields}
        for name in sorted(values.keys() - defaults.keys()):
            raise ConfigError(f"{type(self).__name__} has no field '{name}'. {suggest(name, defaults)}")
        vars(self).update(defaults | values)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Params(_Values):
    """A model's parameters. Subclass it, and annotate them with their defaults; `world.set` changes them."""

    def __init_subclass__(cls) -> None:
        declaration = _Declaration(cls, sys._getframe(1))
        cls._fields, cls._place = declaration.fields(PARAMETER_TYPES), declaration.place
        cls.__setattr__ = _refuse_assignment  # type: ignore[method-assign, assignment]


def _refuse_assignment(params: Params, name: str, value: Any) -> None:
    raise ConfigError(f"Parameters are read-only here. Use `world.set({name}=...)`.")


class Totals(_Values):
    """Sums that systems add to, and that start each tick at zero. Subclass it, and annotate them as int or float."""

    def __init_subclass__(cls) -> None:
        declaration = _Declaration(cls, sys._getframe(1))
        cls._fields, cls._place = declaration.fields(TOTAL_TYPES), declaration.place
        for field in cls._fields:
            if field.default:
                raise declaration.refuse(f"{cls.__name__}.{field.name} starts each tick at zero. Remove its default.")


@dataclass(frozen=True)
class Mark:
    """What `@system` or `@every` stores on a function: its period, and the local names its annotations may use."""

    every: int | None  # None for a system
    scope: dict[str, Any]


def _marked(function: F, every: int | None, frame: FrameType) -> F:
    if not inspect.isfunction(function):
        place = Place(frame.f_code.co_filename, frame.f_lineno)
        raise ModelError(located(place, f"Only a plain function can be a system or a hook, not {function!r}."))
    vars(function)["_tickfence"] = Mark(every, _types_around(frame))
    return function


def mark_of(value: Any) -> Mark | None:
    return vars(value).get("_tickfence") if inspect.isfunction(value) else None


def system(function: F) -> F:
    """Run this function, compiled, once per tick for each entity of the archetype of its first argument."""
    return _marked(function, None, sys._getframe(1))


def every(ticks: int) -> Callable[[F], F]:
    """Run this function, as ordinary Python in the coordinator, after every so many fences."""
    if not isinstance(ticks, Integral) or isinstance(ticks, bool) or ticks < 1:
        place = Place(sys._getframe(1).f_code.co_filename, sys._getframe(1).f_lineno)
        raise ModelError(located(place, "`every` takes a whole number of ticks, at least 1: write `@every(10)`."))
    return lambda function: _marked(function, int(ticks), sys._getframe(1))

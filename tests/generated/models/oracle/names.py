"""What a model gets from `from tickfence import ...` when the oracle runs it."""

import builtins
import operator
import struct
from enum import IntEnum
from types import SimpleNamespace

import shapely


def single(value):
    """A number rounded to float32."""
    return struct.unpack("f", struct.pack("f", value))[0]


class Int64(int):
    """The value of an `int` field. A sum with one wraps, as guards' fields may hold the extremes."""

    def __add__(self, other):
        return _wrapped(int(self) + other)

    def __sub__(self, other):
        return _wrapped(int(self) - other)

    def __rsub__(self, other):
        return _wrapped(other - int(self))


def _wrapped(number):
    return (number + 2**63) % 2**64 - 2**63 if isinstance(number, int) else number


class Vector(tuple):
    def __new__(cls, *parts):
        return super().__new__(cls, map(single, parts))

    def __getnewargs__(self):
        return tuple(self)

    def __add__(self, other):
        return Vector(*map(operator.add, self, other))

    x, y = property(operator.itemgetter(0)), property(operator.itemgetter(1))


class Array(list):
    def __class_getitem__(cls, _):
        return cls

    @classmethod
    def zeros(cls, count):
        return cls([0] * count)

    def __setitem__(self, index, value):
        is_for_each = isinstance(index, slice) and not isinstance(value, list)
        super().__setitem__(index, [value] * len(self[index]) if is_for_each else value)


def _within(numbers):
    def checked(value):
        if value not in numbers:
            raise OverflowError(value)
        return value

    return checked


class Record:
    """An entity, a cell, an event, the parameters or the totals. A field converts what it is given, or refuses it."""

    window = None  # in turns, what must follow its changes

    def __init_subclass__(cls, **options):
        cls.options = options
        cls.arrays = [name for name, value in vars(cls).items() if isinstance(value, Array)]

    @classmethod
    def holding(cls, values):
        """A record with a copy of these values."""
        record = object.__new__(cls)
        vars(record).update(values)
        vars(record).update({name: Array(values[name]) for name in cls.arrays})
        return record

    @classmethod
    def defaults(cls, dims):
        def zero(kind):
            if kind is Vector:
                return Vector(*[0] * dims)
            return next(iter(kind)) if isinstance(kind, type) and issubclass(kind, IntEnum) else kind(0)

        return {
            name: vars(cls)[name] if name in vars(cls) else zero(kind) for name, kind in cls.__annotations__.items()
        }

    def __setattr__(self, name, value):
        kind = type(self).__annotations__[name]
        value = Vector(*value) if kind is Vector else Int64(value) if kind is int else kind(value)
        vars(self)[name] = self.window.assigning(self, name, value) if self.window else value

    def __eq__(self, other):
        return self.key == other.key


class Link(Record):
    def __class_getitem__(cls, _):
        return cls


class Turned:
    """An undirected link, as its target sees it."""

    def __init__(self, link):
        vars(self).update(link=link, source=link.target, target=link.source)

    def __getattr__(self, name):
        return getattr(self.link, name)

    def __setattr__(self, name, value):
        setattr(self.link, name, value)

    def __eq__(self, other):
        return self.key == other.key


class Max:
    def __class_getitem__(cls, kind):
        return kind


def system(**schedule):
    """The oracle is told the schedule by the generator."""
    return lambda function: function


_NAMES = SimpleNamespace(
    **dict.fromkeys(("Archetype", "Event", "Params", "Raster", "Totals"), Record),
    **{"Array": Array, "Context": object, "Link": Link, "Max": Max, "Vec2": Vector, "Vec3": Vector, "system": system},
    Geometry=lambda text: text and shapely.from_wkt(text),
    **{"f32": single, "i32": _within(range(-(2**31), 2**31)), "u8": _within(range(256))},
)


def run_source(source):
    """The names that a model's text defines."""

    def import_(name, *rest):
        return _NAMES if name == "tickfence" else __import__(name, *rest)

    names = {"__builtins__": {**vars(builtins), "__import__": import_}, "__name__": "model"}
    exec(source, names)
    return names

"""A world's parameters and totals, by their full names."""

import contextlib
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tickfence.errors import ConfigError, suggest
from tickfence.model.declare import Params
from tickfence.model.loading.loader import Module
from tickfence.model.values import checked_value
from tickfence.shm_layout.spatial.settings import FIXED_SETTINGS, SETTINGS
from tickfence.shm_layout.storage.converting import can_become, recast
from tickfence.shm_layout.storage.schema import FieldType

_NOT_PARAMETERS = {
    **{name: f"It is a grid setting: use `world.retune({name}=...)`." for name in SETTINGS[len(FIXED_SETTINGS) :]},
    "dt": "The step length is `world.dt`, which Python, `setup` or a hook may set.",
    "seed": "The seed is given when a world is made or reset, as `seed=` or --seed.",
    "workers": "Their number is given when a world is made, as `workers=` or --workers.",
}


def resolve(name: str, full_names: Collection[str], what: str) -> str:
    """The full name that a full or short one means. Python keeps names in NFKC, where the micro sign is a mu."""
    spellings = {name, unicodedata.normalize("NFKC", name)}
    found = [full for full in full_names if spellings & {full, full.rpartition(".")[2]}]
    if len(found) > 1:
        raise ConfigError(f"More than one {what} is named '{name}'. Say which: {' or '.join(found)}.")
    if not found and what == "parameter" and name in _NOT_PARAMETERS:
        raise ConfigError(f"There is no parameter '{name}'. {_NOT_PARAMETERS[name]}")
    if not found:
        raise ConfigError(f"There is no {what} '{name}'. {suggest(name, short_names(full_names).values())}")
    return found[0]


def short_names(full_names: Collection[str]) -> dict[str, str]:
    """For each name, its last part if that is unique."""
    ends = [name.rpartition(".")[2] for name in full_names]
    return {full: end if ends.count(end) == 1 else full for full, end in zip(full_names, ends, strict=True)}


def is_same(first: Any, second: Any) -> bool:
    """Whether two values of one parameter or total have the same shape and bits."""
    one, other = np.asarray(first), np.asarray(second)
    return one.shape == other.shape and one.tobytes() == other.tobytes()


class Values:
    """Named values with their types."""

    def __init__(self) -> None:
        self.types: dict[str, FieldType] = {}
        self.values: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}  # as first declared. This and the next are replaced, never edited
        self.given: dict[str, Any] = {}  # of those that a hook or a `setup` has set, the value that they had
        self._declared: dict[tuple[str, str], Any] = {}  # by the names of a module and a class, its latest version

    def copy(self) -> "Values":
        twin = Values()
        twin.types, twin.values, twin._declared = dict(self.types), dict(self.values), dict(self._declared)
        twin.defaults, twin.given = self.defaults, self.given
        return twin

    def forget(self, names: Collection[str]) -> None:
        self.types, self.values, self.defaults, self.given = (
            {name: each for name, each in known.items() if name not in names}
            for known in (self.types, self.values, self.defaults, self.given)
        )

    def as_given(self) -> "Values":
        """Only those in `given`, with those values."""
        given = Values()
        given.types, given.values = {name: self.types[name] for name in self.given}, self.given
        return given

    def is_set(self, name: str) -> bool:
        return name in self.values and not is_same(self.values[name], self.defaults.get(name))

    def as_type(self, name: str, kind: FieldType, default: Any) -> Any:
        """A value that was set, in another type; or `default`, if it was not set or would not survive."""
        if self.is_set(name) and can_become(old := self.types[name], kind):
            values, is_lost = recast(np.array([self.values[name]], old.dtype), old.item, kind.item)
            with contextlib.suppress(ConfigError):
                return default if is_lost.any() else checked_value(values[0], kind, name)
        return default

    def declare(self, cls: Any) -> None:
        """Add the fields of a class. A name that is known keeps its value, if a new type can hold it."""
        for field in cls._fields:
            name = f"{cls.__name__}.{field.name}"
            is_retyped = self.types.get(name, field.type) != field.type
            value = self.as_type(name, field.type, field.default) if is_retyped else field.default
            if self.types.get(name) != field.type or name not in self.defaults:
                self.defaults = self.defaults | {name: field.default}
            if self.types.get(name) != field.type:
                self.types[name], self.values[name] = field.type, value
                self.given = {other: value for other, value in self.given.items() if other != name}

    def follow_edits(self, cls: Any, module: Module) -> None:
        """After `declare`, give the new default to each parameter that still has its module's last one.

        A single function may hold an outdated class, which changes nothing. A whole module may go back to one.
        """
        old = self._declared.setdefault((module.name, cls.__name__), cls)
        if old is cls or (cls._serial < old._serial and not module.whole):
            return
        self._declared[module.name, cls.__name__] = cls
        self._replace_defaults(old, cls)

    def follow_edits_since(self, then: "Values") -> None:
        """After going back to the values of an earlier copy, apply the defaults that were edited since."""
        for key, old in then._declared.items():
            self._replace_defaults(old, self._declared[key])

    def _replace_defaults(self, old: Any, new: Any) -> None:
        before = {field.name: field for field in old._fields}
        for field in new._fields:
            name, was = f"{new.__name__}.{field.name}", before.get(field.name)
            if was and was.type == field.type == self.types.get(name):
                if is_same(self.values[name], was.default):
                    self.values[name] = field.default
                if name in self.given and is_same(self.given[name], was.default):
                    self.given = self.given | {name: field.default}

    def set(self, changes: Mapping[str, Any], by_model: bool = False) -> None:
        """Check every change, and then apply them all. Those of a hook or a `setup` are `by_model`."""
        names = {resolve(str(name), self.types, "parameter"): value for name, value in changes.items()}
        for name, value in names.items():
            if isinstance(value, bool | np.bool_) and self.types[name].scalar not in (bool, str):
                raise ConfigError(f"The parameter {name} is a number ({self.types[name]}), and was given {value}.")
        new = {name: checked_value(value, self.types[name], f"The parameter {name}") for name, value in names.items()}
        if by_model:
            self.given = {name: self.values[name] for name in new} | self.given
        elif self.given:
            self.given = {name: value for name, value in self.given.items() if name not in new}
        self.values |= new

    def by_column(self, values: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The values, or others of the same names, with a column for each number, such as `Census.flow_x`."""
        columns: dict[str, Any] = {}
        for name, value in (self.values if values is None else values).items():
            if (kind := self.types.get(name)) and kind.shape:
                columns |= zip(kind.column_names(name), np.ravel(value).tolist(), strict=True)
            else:
                columns[name] = value
        return columns

    def view(self, cls: type[Params]) -> Any:
        """The current values, as an instance of the user's class."""
        view = object.__new__(cls)  # the class may have an `__init__` of its own, as a dataclass does
        for field in cls._fields:
            vars(view)[field.name] = field.type.for_python(self.values[f"{cls.__name__}.{field.name}"])
        return view

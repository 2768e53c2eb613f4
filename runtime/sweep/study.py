"""What a sweep is to run: the product of some settings' values and the seeds, checked before anything starts."""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tickfence.errors import ConfigError, ModelError
from tickfence.model import loader
from tickfence.model.field_types import VectorType
from tickfence.model.sources import file_hash
from tickfence.shm_layout.spatial.settings import Grid, changed, checked_setting
from tickfence.shm_layout.storage.schema import FieldType
from ..control.array_text import MOST_SHOWN, is_file_name, split_outside_brackets
from ..control.settings import as_text, nan_warnings, pairs, parsed
from ..modules.launch import GRID_PREFIX, grid_of, parameters_of
from ..modules.parameters import Values, short_names
from ..rasters.kind import rasters_of
from ..world import World, engine_of, launch

MAX_RUNS = 1_000_000
# The columns after the settings and the seed; the totals come between the two groups.
LEADING: dict[str, type] = {"seed": int, "ticks": int}
TRAILING: dict[str, type] = {
    "entities": int,
    "digest": str,
    "ticks_run": int,
    "seconds": float,
    "error": str,
    "model": str,
}

Row = dict[str, Any]
Key = tuple[Any, ...]  # the cells that identify a run: a value of each axis, then the seed


@dataclass(frozen=True)
class Trial:
    """One run. It travels to another process, and perhaps to another machine."""

    model: Path
    sha256: str
    settings: dict[str, Any]
    seed: int
    ticks: int
    tick_timeout: float | None


@dataclass(frozen=True)
class _Axis:
    name: str  # as `World.load` takes it
    column: str
    kind: type
    values: dict[Any, Any]  # by the cell that stands for each in the table


def _split(text: str) -> list[str]:
    """At the commas outside brackets, so that `(1,0),(0,1)` is two vectors."""
    is_balanced = sum(map(text.count, "([")) == sum(map(text.count, ")]"))
    return split_outside_brackets(text) if is_balanced else [part.strip() for part in text.split(",")]


def _array_cell(key: str, text: str, value: Any, kind: FieldType) -> str:
    """An array that is large, or from a file, stands in the table with a hash, so that a change to it is noticed."""
    if not (is_file_name(text) or text.startswith(("(", "["))):
        raise ConfigError(f"The parameter {key} is an array. Put each value in brackets: '{key}=[1,2],[3,4]'.")
    if not is_file_name(text) and value.size <= MOST_SHOWN:
        return as_text(value, kind)
    digest = hashlib.sha256(repr(value.shape).encode() + value.tobytes()).hexdigest()
    return f"{Path(text).name if is_file_name(text) else 'array'}@{digest[:16]}"


def _grid_axis(key: str, texts: list[str]) -> _Axis:
    name, values = key.removeprefix(GRID_PREFIX), [parsed({key: text}, Values())[key] for text in texts]
    # The two repair ratios limit each other, so a pair of them can only be judged in its run.
    probe = Grid((0, 0), (1, 1), critical_extent_ratio=0, repair_extent_ratio=1e-9)
    values = [
        checked_setting(name, value)
        if name in ("margin", "cell_size")
        else getattr(changed(probe, {name: value}), name)
        for value in values
    ]
    kind = type(values[0]) if None not in values else str
    return _Axis(key, key, kind, {str(value).lower() if kind is str else value: value for value in values})


def _parameter_axis(key: str, texts: list[str], params: Values) -> _Axis:
    trial, values = params.copy(), {}
    for text in texts:
        ((name, value),) = parsed({key: text}, params).items()
        trial.set({name: value})
        if isinstance(params.types[name], VectorType) and not isinstance(value, tuple):
            raise ConfigError(f"The parameter {name} is a vector. Put each value in brackets: '{key}=(1,0),(0,1)'.")
        if nan_warnings({name: value}):
            raise ConfigError(f"The parameter {name} was given NaN, by which no row could be found. Give a number.")
        if params.types[name].extent:
            cell: Any = _array_cell(key, text, value, params.types[name])
        elif params.types[name].members:
            cell = as_text(trial.values[name], params.types[name])
        else:
            cell = str(tuple(map(float, value))) if params.types[name].shape else type(trial.values[name])(value)
        values[cell] = value
    short = short_names(params.types)[name]
    return _Axis(name, name if short in (*LEADING, *TRAILING) else short, type(cell), values)


def _axes(assignments: list[str], params: Values) -> list[_Axis]:
    axes: dict[str, _Axis] = {}
    for assignment in assignments:
        ((key, text),) = pairs([assignment]).items()
        texts = _split(text)
        axis = _grid_axis(key, texts) if key.startswith(GRID_PREFIX) else _parameter_axis(key, texts, params)
        if axes.setdefault(axis.name, axis) is not axis:
            raise ConfigError(f"--set {key} is given twice. Give it once, with commas between its values.")
    return list(axes.values())


class Study:
    def __init__(self, model: Path, assignments: list[str], seeds: int, ticks: int, tick_timeout: float | None) -> None:
        if tick_timeout is not None and not tick_timeout > 0:
            raise ConfigError(f"--tick-timeout {tick_timeout:g} must be a number of seconds above zero.")
        self.model, self.seeds, self.ticks, self._tick_timeout = model.absolute(), seeds, ticks, tick_timeout
        self.sha256, self._module = file_hash(self.model), loader.load(model)
        self.label = f"{self.model.name}@{self.sha256[:16]}"
        self._params = parameters_of(self._module, World)
        self.axes = _axes(assignments, self._params)
        self.size = seeds * math.prod(len(axis.values) for axis in self.axes)
        if self.size > MAX_RUNS:
            raise ConfigError(f"This sweep has {self.size:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
        self.key_columns = {**{axis.column: axis.kind for axis in self.axes}, "seed": int}

    def runs(self) -> Iterator[Key]:
        """The cells of `key_columns` for each run, in the table's order."""
        return itertools.product(*(axis.values for axis in self.axes), range(self.seeds))

    def _settings(self, cells: tuple[Any, ...]) -> dict[str, Any]:
        return {axis.name: axis.values[cell] for axis, cell in zip(self.axes, cells, strict=True)}

    def trial(self, key: Key) -> Trial:
        return Trial(self.model, self.sha256, self._settings(key[:-1]), key[-1], self.ticks, self._tick_timeout)

    def row(self, key: Key, outcome: Row) -> Row:
        return {**dict(zip(self.key_columns, key, strict=True)), "ticks": self.ticks, **outcome, "model": self.label}

    def _first_with_a_grid(self) -> dict[str, Any]:
        """Values for which `grid` fails are a failed run, unless it fails for all."""
        for cells in itertools.product(*(axis.values for axis in self.axes)):
            settings = {name: v for name, v in self._settings(cells).items() if not name.startswith(GRID_PREFIX)}
            params = self._params.copy()
            params.set(settings)
            try:
                grid_of(self._module, params)
            except ModelError as error:
                failure = error
            else:
                return settings
        raise failure

    def compile(self) -> dict[str, type]:
        """Fill the cache for every run, by one tick of a world with no entities, and return the table's columns."""
        bare = dataclasses.replace(
            self._module, setup=None, hooks=[dataclasses.replace(h, every=2) for h in self._module.hooks]
        )
        with launch(World, bare, self._first_with_a_grid(), {"workers": 0}) as world:
            for store in rasters_of(engine_of(world)):
                world.fill(store.schema.name, (1,) * store.schema.dims)
            world.step()
            totals = {name: type(value) for name, value in engine_of(world).model.totals.by_column().items()}
        return {**self.key_columns, **LEADING, **totals, **TRAILING}

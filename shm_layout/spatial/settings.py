"""`Grid`: the world's extent, and every setting of the index and the fence."""

import dataclasses
import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from tickfence.errors import ConfigError, suggest

PLACEMENTS = ("first_fit", "least_enlargement", "growth_cap")
FIRST_FIT, GROWTH_CAP = PLACEMENTS.index("first_fit"), PLACEMENTS.index("growth_cap")
FIXED_SETTINGS = ("lo", "hi", "wrap", "origin")
_LARGEST_EDGE = 1e18

# name: (lowest, whether the lowest is allowed, the bound above, why)
_RANGES: dict[str, tuple[float, bool, float, str]] = {
    "cell_size": (0, False, _LARGEST_EDGE, "it is the edge of a cell; None derives it from the density"),
    "margin": (0, True, _LARGEST_EDGE, "it is how far a fat box reaches beyond a tight one"),
    "hysteresis_ratio": (0, True, 1, "it is how far past a face, in cells, a centre may go before it migrates"),
    "target_extent_ratio": (0, False, math.inf, "it is the smallest width, in cells, that relocation aims for"),
    "packing_slack": (0, True, math.inf, "it multiplies the packing bound; 0 ignores the bound"),
    "drift_margin_ratio": (0, True, math.inf, "it is the overshoot, in cells, that relocation tolerates"),
    "repair_extent_ratio": (0, False, 1.2, "a cluster is hardly ever wider than 1.2 cells, so none would be repaired"),
    "critical_extent_ratio": (0, True, 1.2, "a cluster is hardly ever wider than 1.2 cells; 0 turns the valve off"),
    "budget_ms": (0, True, math.inf, "0 turns repair and relocation off, and inf never throttles them"),
    "ns_per_entity": (0, False, math.inf, "it is the price of one move"),
    "repair_unit_clusters": (0, True, 2**31, "it counts the clusters that one repair sorts; 0 is the whole cell"),
    "repair_aging_rate": (0, True, math.inf, "it is the rank that a cell gains per tick of waiting"),
    "repair_queue_max": (1, True, 2**31, "it counts the cells that may wait for repair"),
    "growth_cap_slack": (1, True, math.inf, "it multiplies the drift target, and a cap below the target cannot hold"),
    "max_open_clusters": (1, True, 2**31, "it counts the part-filled clusters that a cell may have"),
    "spawn_sort_threshold": (0, True, 2**63, "it is the smallest batch that is sorted; 0 sorts none"),
    "tree_threshold": (1, True, 2**31, "it counts the clusters that earn a cell a tree; None builds none"),
    "tree_tightness": (0, False, math.inf, "it is the tightness that a cell must have to get a tree"),
}
_WHOLE = ("repair_unit_clusters", "repair_queue_max", "max_open_clusters", "spawn_sort_threshold", "tree_threshold")
_OPTIONAL = ("cell_size", "margin", "tree_threshold")


def checked_setting(name: str, value: Any) -> Any:
    """A numeric setting as a plain number, or a `ConfigError` with the reason for its range."""
    if value is None and name in _OPTIONAL:
        return None
    lowest, closed, bound, reason = _RANGES[name]
    whole = name in _WHOLE
    if isinstance(value, Integral if whole else Real) and not isinstance(value, bool):
        number: Any = value.item() if isinstance(value, np.generic) else value
        below = number < min(bound, sys.float_info.max) or (name == "budget_ms" and number == math.inf)
        if (number >= lowest if closed else number > lowest) and below:
            return int(number) if whole else float(number)
    kind = "a whole number" if whole else "a number" if name == "budget_ms" else "a finite number"
    limits = f"{'at least' if closed else 'above'} {lowest}" + (f" and below {bound:.10g}" if bound < math.inf else "")
    raise ConfigError(f"{name}={value!r} must be {kind}, {limits}: {reason}.")


def _corner(name: str, value: Any) -> tuple[float, ...]:
    try:
        numbers = tuple(value)
    except TypeError:
        numbers = ()
    if len(numbers) not in (2, 3) or not all(isinstance(number, (int, float, Real)) for number in numbers):
        raise ConfigError(f"Grid {name}={value!r} must be two numbers for a 2D world, or three for 3D.")
    if not all(abs(number) < _LARGEST_EDGE for number in numbers):
        raise ConfigError(f"Grid {name}={value!r} must be finite and within ±1e18, for distances to fit a float32.")
    return tuple(map(float, numbers))


def _flags(value: Any, dims: int) -> tuple[bool, ...]:
    flags = list(value) if isinstance(value, tuple | list | np.ndarray) else [value] * dims
    if len(flags) != dims or not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise ConfigError(f"Grid wrap={value!r} must be True, False, or one of them for each of the {dims} axes.")
    return tuple(map(bool, flags))


@dataclass(frozen=True)
class Grid:
    """A world from corner `lo` to corner `hi`. The other settings are described in `docs/tuning.md`.

    With an `origin`, the corners and all positions outside systems are on a map, and systems see them less the origin.
    """

    lo: Sequence[float]
    hi: Sequence[float]
    wrap: bool | Sequence[bool] = False
    _: KW_ONLY
    origin: Sequence[float] | None = None
    cell_size: float | None = None
    hysteresis_ratio: float = 0.05
    target_extent_ratio: float = 0.25
    packing_slack: float = 1.5
    drift_margin_ratio: float = 0.05
    repair_extent_ratio: float = 0.75
    critical_extent_ratio: float = 1.0
    budget_ms: float = 1.0
    ns_per_entity: float = 30.0
    adaptive_budget: bool = False
    repair_unit_clusters: int = 8
    repair_aging_rate: float = 0.05
    repair_queue_max: int = 4096
    placement: Literal["first_fit", "least_enlargement", "growth_cap"] = "first_fit"
    growth_cap_slack: float = 1.25
    max_open_clusters: int = 4
    spawn_sort_threshold: int = 128
    tree_threshold: int | None = None
    tree_tightness: float = 0.10

    def __post_init__(self) -> None:
        given = vars(self)
        plain = {name: checked_setting(name, given[name]) for name, usual in _DEFAULTS if given[name] is not usual}
        for name, value in {**plain, "lo": _corner("lo", self.lo), "hi": _corner("hi", self.hi)}.items():
            object.__setattr__(self, name, value)
        if len(self.lo) != len(self.hi) or not all(a < b for a, b in zip(self.lo, self.hi, strict=True)):
            raise ConfigError(f"Grid hi={self.hi} must have the axes of lo={self.lo}, and lie above it on each.")
        if self.origin is not None:
            object.__setattr__(self, "origin", _corner("origin", self.origin))
            if len(self.origin) != len(self.lo):
                raise ConfigError(f"Grid origin={self.origin} must have the axes of lo={self.lo}.")
        flags = _flags(self.wrap, len(self.lo))
        object.__setattr__(self, "wrap", flags[0] if len(set(flags)) == 1 else flags)
        self._check_choices()
        self._check_precision()

    def _check_choices(self) -> None:
        if not isinstance(self.placement, str) or self.placement not in PLACEMENTS:
            raise ConfigError(f"placement={self.placement!r} is unknown. {suggest(str(self.placement), PLACEMENTS)}")
        if not isinstance(self.adaptive_budget, bool | np.bool_):
            raise ConfigError(f"adaptive_budget={self.adaptive_budget!r} must be True or False.")
        object.__setattr__(self, "adaptive_budget", bool(self.adaptive_budget))
        if self.repair_unit_clusters == 1:
            raise ConfigError("repair_unit_clusters=1 cannot tighten anything. Use 2 or more, or 0 for the whole cell.")
        if 0 < self.critical_extent_ratio <= self.repair_extent_ratio:
            raise ConfigError(
                f"critical_extent_ratio={self.critical_extent_ratio} must be above repair_extent_ratio="
                f"{self.repair_extent_ratio}, or every repair would be critical; 0 turns the valve off."
            )

    def _check_precision(self) -> None:
        if smallest_cell(self) > max(b - a for a, b in zip(self.lo, self.hi, strict=True)) or not min(sides(self)) > 0:
            raise too_coarse(self, min(b - a for a, b in zip(self.lo, self.hi, strict=True)))
        if self.cell_size is not None and self.cell_size < smallest_cell(self):
            raise too_coarse(self, self.cell_size)


SETTINGS = tuple(field.name for field in dataclasses.fields(Grid))
_DEFAULTS = [(field.name, field.default) for field in dataclasses.fields(Grid) if field.name in _RANGES]


def wrapped_axes(grid: Grid) -> tuple[bool, ...]:
    return grid.wrap if isinstance(grid.wrap, tuple) else (bool(grid.wrap),) * len(grid.lo)


class _Extent(NamedTuple):
    corners: Any
    sides: Any
    longest: float
    spacing: float
    is_coarse: bool


@functools.lru_cache(maxsize=64)
def _extent(lo: Any, hi: Any, origin: Any) -> _Extent:
    ends = np.subtract((lo, hi), origin or 0)
    sizes, farthest = np.diff(ends.astype(np.float32).astype(float), axis=0)[0], abs(ends).max()
    ends.flags.writeable = sizes.flags.writeable = False
    coarse = farthest > 2**14 or farthest > 4 * sizes.max()
    return _Extent(ends, sizes, float(sizes.max()), float(np.spacing(np.float32(farthest))), bool(coarse))


def corners(grid: Grid) -> Any:
    """`lo` and `hi` as systems see them: less the origin."""
    return _extent(grid.lo, grid.hi, grid.origin).corners


def sides(grid: Grid) -> Any:
    """The world's size on each axis, between its corners as float32 holds them."""
    return _extent(grid.lo, grid.hi, grid.origin).sides


def longest_side(grid: Grid) -> float:
    return _extent(grid.lo, grid.hi, grid.origin).longest


def spacing(grid: Grid) -> float:
    """The gap between float32 values at the world's far edge."""
    return _extent(grid.lo, grid.hi, grid.origin).spacing


def is_coarse(grid: Grid) -> bool:
    """Whether float32 may lose ordinary moves here: its steps pass a thousandth, or the world lies far from zero."""
    return _extent(grid.lo, grid.hi, grid.origin).is_coarse


def smallest_cell(grid: Grid) -> float:
    """The least cell size that a grid allows. It bounds an axis at 2^19 cells, so every cell has a 64-bit key."""
    return max(100 * spacing(grid), 1e-30)


def too_coarse(grid: Grid, cell_size: float) -> ConfigError:
    cells = math.prod(max((b - a) / cell_size, 1) for a, b in zip(grid.lo, grid.hi, strict=True))
    crowd = f" That would also be too many cells ({cells:.1e}) for a 64-bit key." if cells >= 2**63 else ""
    return ConfigError(
        f"Positions are float32, and {spacing(grid):.3g} apart at the edge of a world from {grid.lo} to {grid.hi}: "
        f"too coarse for cells of {cell_size:.3g}.{crowd} Shift the origin to the middle with `origin=`, "
        f"or use a cell_size of at least {smallest_cell(grid) * 1.01:.3g}."
    )


def changed(grid: Grid, settings: dict[str, Any]) -> Grid:
    """`grid` with other settings, for `retune`."""
    for name in settings:
        if name in FIXED_SETTINGS:
            raise ConfigError(f"'{name}' is fixed once a world exists. Change it where the Grid is made.")
        if name not in SETTINGS:
            raise ConfigError(
                f"There is no grid setting '{name}'. {suggest(name, [*SETTINGS[len(FIXED_SETTINGS) :], 'margin'])}"
            )
    return dataclasses.replace(grid, **settings) if settings else grid

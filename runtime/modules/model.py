"""All that has been submitted to a world: its modules, parameters and totals, and the totals of the last ticks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.errors import ConfigError, suggest
from tickfence.model.loading.loader import Module
from tickfence.shm_layout.storage.schema import FieldType
from .parameters import Values
from .pending import PendingModules
from .start import Start

KEPT_TICKS = 100_000
_PAGE_NUMBERS, _FEWEST_PAGE_TICKS = 512, 16

Pages = dict[int, NDArray[Any]]  # by the first tick of each


class HistoryKeyError(ConfigError, KeyError):
    """A name that the history lacks. Either base class catches it."""

    __str__ = Exception.__str__  # a KeyError would quote the message


class HistoryColumns(dict[str, NDArray[Any]]):
    """What `World.history` gives: a dict that explains a name that it lacks."""

    def __missing__(self, name: object) -> NDArray[Any]:
        full = [known for known in self if known.rpartition(".")[2] == name]
        remedy = f"Use its full name: {' or '.join(map(repr, full))}." if full else suggest(str(name), self)
        raise HistoryKeyError(f"The history has no total {name!r}. {remedy}")


def _page_ticks(kind: FieldType) -> int:
    return max(_PAGE_NUMBERS // kind.width, _FEWEST_PAGE_TICKS)


class History:
    """Each total's value after each tick, in pages that copies of the history share until one of them writes.

    Before its module was submitted, a total has its reduction's identity. One that is declared again with another type
    keeps its past, converted, unless it has another number of axes.
    """

    def __init__(self) -> None:
        self._pages: dict[tuple[str, tuple[int, ...]], Pages] = {}  # by name and shape; each is replaced, never edited
        self._open: dict[str, tuple[FieldType, int, int, NDArray[Any]]] = {}  # an unshared page, and its span of ticks
        self.first_tick = 0
        self.rewinds = 0  # by which a reader knows that the past has changed

    def copy(self) -> "History":
        """A copy at a cost that follows the number of totals, and not of ticks."""
        twin = History()
        twin._pages, twin.rewinds, self._open = dict(self._pages), self.rewinds, {}
        return twin

    def _open_page(self, name: str, kind: FieldType, tick: int) -> tuple[FieldType, int, int, NDArray[Any]]:
        """Make the page of a tick writable, and drop the pages that are too old to be read."""
        length, pages = _page_ticks(kind), self._pages.get((name, kind.shape), {})
        first, page = tick - tick % length, np.full((length, *kind.shape), kind.identity, kind.dtype)
        if first in pages:
            with np.errstate(invalid="ignore"):
                page[:] = pages[first]
        recent = {start: kept for start, kept in pages.items() if start + length > tick - KEPT_TICKS}
        self._pages[name, kind.shape] = recent | {first: page}
        self._open[name] = kind, first, first + length, page
        return self._open[name]

    def _page_of(self, name: str, kind: FieldType, tick: int) -> tuple[FieldType, int, int, NDArray[Any]]:
        held = self._open.get(name)
        return held if held and held[0] is kind and held[1] <= tick < held[2] else self._open_page(name, kind, tick)

    def record(self, tick: int, totals: Values) -> None:
        """Note each total's value when `tick` ticks are done."""
        for name, value in totals.values.items():
            held = self._page_of(name, totals.types[name], tick)
            held[3][tick - held[1]] = value

    def load(self, name: str, kind: FieldType, tick: int, values: NDArray[Any]) -> None:
        """Take in one total's values for some ticks. The last is that of `tick`."""
        start = at = tick + 1 - len(values)
        while at <= tick:
            _, first, end, page = self._page_of(name, kind, at)
            piece = values[at - start : end - start]
            page[at - first : at - first + len(piece)], at = piece, end

    def follow_shapes(self, tick: int, old: dict[str, FieldType], new: dict[str, FieldType]) -> None:
        """Give each total that has changed its length the past of the elements that it still has."""
        for name, was, kind in ((name, was, new[name]) for name, was in old.items() if name in new):
            if was.shape != kind.shape and len(was.shape) == len(kind.shape):
                start, shared = self._start(tick, 0), (slice(None), *map(slice, map(min, was.shape, kind.shape)))
                values = self._values(name, kind, start, tick)
                with np.errstate(invalid="ignore"):
                    values[shared] = self._values(name, was, start, tick)[shared]
                self.load(name, kind, tick, values)

    def _start(self, tick: int, after: int) -> int:
        return max(tick - KEPT_TICKS, self.first_tick, after) + 1

    def _values(self, name: str, kind: FieldType, start: int, tick: int) -> NDArray[Any]:
        values = np.full((max(tick + 1 - start, 0), *kind.shape), kind.identity, kind.dtype)
        with np.errstate(invalid="ignore"):
            for first, page in self._pages.get((name, kind.shape), {}).items():
                if (low := max(first, start)) < (high := min(first + len(page), tick + 1)):
                    values[low - start : high - start] = page[low - first : high - first]
        return values

    def read(self, tick: int, totals: Values, after: int = 0) -> dict[str, NDArray[Any]]:
        start = self._start(tick, after)
        columns = {name: self._values(name, kind, start, tick) for name, kind in totals.types.items()}
        return HistoryColumns({"tick": np.arange(start, tick + 1), **columns})


@dataclass
class Model:
    """A world's modules and values. Copies share its sets, `modules` and `first_values`, which are replaced whole."""

    start: Start
    modules: list[Module] = field(default_factory=list)  # in the order that they run
    params: Values = field(default_factory=Values)
    totals: Values = field(default_factory=Values)
    set_up: frozenset[str] = frozenset()  # the modules whose `setup` has run
    assigned: frozenset[str] = frozenset()  # the totals that keep what a hook or a `setup` assigned
    preset: frozenset[str] = frozenset()  # those to which a `setup` gave a starting value, which no system may change
    due_hooks: tuple[str, ...] = ()  # the full names of the last tick's hooks that have yet to begin
    first_values: dict[str, tuple[FieldType, Any]] = field(default_factory=dict)  # of parameters and totals
    history: History = field(default_factory=History)
    pending: PendingModules = field(default_factory=PendingModules)

    def copy(self) -> "Model":
        """A copy of all that ticks, hooks and submitting a module can change."""
        twin = object.__new__(Model)
        vars(twin).update(vars(self), params=self.params.copy(), totals=self.totals.copy(), history=self.history.copy())
        return twin

    def note_first_values(self) -> None:
        """Remember what each newly declared parameter and total starts at, for a rewind to a time before it."""
        self.first_values = self.first_values | {
            name: (kind, values.values[name])
            for values in (self.params, self.totals)
            for name, kind in values.types.items()
            if name not in self.first_values or self.first_values[name][0] != kind
        }

    def start_afresh(self) -> None:
        """Forget all that a run has done to the values."""
        self.params.values, self.params.given = self.params.values | self.params.given, {}
        self.totals.values = self.totals.values | self.totals.defaults
        self.set_up = self.assigned = self.preset = frozenset()
        self.due_hooks, rewinds, self.history = (), self.history.rewinds, History()
        self.history.rewinds = rewinds + 1

    def rewind(self, then: "Model", tick: int) -> None:
        """Take the state of an earlier copy, but keep the code. What was declared since is back at its first value."""
        for now, old in ((self.params, then.params), (self.totals, then.totals)):
            now.values = {
                name: old.values[name]
                if old.types.get(name) == kind
                else old.as_type(name, kind, self.first_values[name][1])
                for name, kind in now.types.items()
            }
        self.params.given = {
            name: value
            for name, value in then.params.given.items()
            if then.params.types[name] == self.params.types.get(name)
        }
        self.params.follow_edits_since(then.params)
        if self.start is not then.start:
            self.start = then.start._replace(modules=self.start.modules, is_extended=self.start.is_extended)
        self.set_up, self.assigned, self.preset = (
            then.set_up,
            then.assigned.intersection(self.totals.types),
            then.preset,
        )
        self.due_hooks, rewinds, self.history = then.due_hooks, self.history.rewinds, then.history.copy()
        self.history.rewinds = rewinds + 1
        self.history.follow_shapes(tick, then.totals.types, self.totals.types)

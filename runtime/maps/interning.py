"""The world's table of texts and geometries as a kind of state. Other kinds hold their codes."""

import bisect
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.growable import SharedMap
from tickfence.shm_layout.structs import Map
from ..archetypes.registry import Registry
from ..plan.tick_plan import TickPlan
from ..state.archive import Archive, require
from ..state.kind import KindActions, StateKind
from ..support.signals import uninterrupted

_FEW, _APART = 1_000, 2**32
_SORTS = {"texts": str, "geometries": bytes}  # by the beginning of their arrays' names in a checkpoint


class Interning(StateKind):
    name = "interned"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self._interned, registry.interned.in_use = registry.interned, self._in_use
        self._is_ordering = self._is_interpreted = False
        self._order: list[int] = []  # the texts' codes
        self._ranked: tuple[object, int] = None, 0  # the table that the ranks are of, and its size then

    def _in_use(self) -> list[int]:
        held = [np.unique(codes) for kind in self.kinds.values() for codes in kind.codes()]
        return np.unique(np.concatenate(held)).tolist() if held else []

    # The tick

    @functools.cached_property
    def ranks(self) -> SharedMap:
        """By its code, a number for each text that rises in the order of code points."""
        return SharedMap(self.registry.arena, self.registry.arena.new(Map))

    def _rank(self) -> None:
        """A few new texts go half way between their neighbours, while there is room."""
        values, (ranked, count) = self._interned.values, self._ranked
        if ranked is values and count == len(values):
            return
        with uninterrupted():
            self._ranked = None, 0
            self.ranks.reserve(len(values))
            is_few = ranked is values and len(values) - count < _FEW
            if not (is_few and all(map(self._insert, itertools.islice(reversed(values), len(values) - count)))):
                self._order = sorted(
                    (code for code, value in values.items() if isinstance(value, str)), key=values.__getitem__
                )
                self.ranks.empty()
                self.ranks.put(self._order, np.arange(len(self._order)) * _APART)
            self._ranked = values, len(values)

    def _insert(self, code: int) -> bool:
        values, order = self._interned.values, self._order
        if not isinstance(values[code], str):
            return True
        at = bisect.bisect(order, values[code], key=values.__getitem__)  # the empty text is always before it
        low, high = map(int, np.append(self.ranks.get(np.array(order[at - 1 : at + 1])), 2**62)[:2])
        order.insert(at, code)
        self.ranks.put([code], [min((low + high) // 2, low + _APART)])
        return high - low > 1

    def attach(self, plan: TickPlan) -> None:
        parts = [(built.system, part) for built in plan.systems for part in built.parts]
        for code in (code for _, part in parts for code in part.planned.texts):
            self._interned.pin(code)
        keys = (part.access.me.by_name[system.order_field] for system, part in parts if system.order_field)
        self._is_ordering, self._is_interpreted = any(key.type.is_text for key in keys), plan.is_interpreted

    @property
    def is_unused(self) -> bool:
        return not self._is_ordering

    def before_ticks(self) -> None:
        self._rank()

    def actions(self, run_jobs: Callable[[range], None]) -> KindActions:
        """Only debug mode can make a new text in a tick."""
        return KindActions(merge=lambda stage: [self._rank] * self._is_interpreted)

    # The whole state

    def save(self, archive: Archive) -> None:
        values = [self._interned.values[code] for code in self._in_use()]
        for name, sort in _SORTS.items():
            if own := [value.encode() if sort is str else value for value in values if isinstance(value, sort)]:
                archive.arrays[f"{name}/ends"] = np.cumsum([len(value) for value in own], dtype=np.int64)
                archive.arrays[f"{name}/bytes"] = np.frombuffer(b"".join(own), np.uint8)

    def restore(self, archive: Archive) -> None:
        for name, sort in ((name, sort) for name, sort in _SORTS.items() if archive.names(f"{name}/")):
            data, ends = archive.array(f"{name}/bytes").tobytes(), archive.array(f"{name}/ends").tolist()
            pieces = (data[start:end] for start, end in zip([0, *ends], ends, strict=False))
            self._interned.add(map(bytes.decode, pieces) if sort is str else pieces)
        self.validate()

    def start_afresh(self) -> None:
        """Values that nothing has do no harm, and are forgotten in time."""

    def snapshot(self) -> Callable[[], None]:
        return functools.partial(self._interned.regain, self._interned.values)

    @contextlib.contextmanager
    def savepoint(self) -> Iterator[Callable[[], None]]:
        yield self.snapshot()

    def validate(self) -> None:
        require(self._interned.values.keys() >= set(self._in_use()), "a code stands for no text or geometry")

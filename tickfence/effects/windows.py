"""The bindings of systems in turns. The world's kind of state `turns` fills the structs that they point to."""

import ctypes
from dataclasses import dataclass
from typing import Any

from tickfence.shm_layout.storage.summaries import column_bit
from tickfence.shm_layout.turns import Ledger, Seat, Window
from .bindings import Binding, Scope
from .compiled import Part
from .schedule import Step
from .summaries import AlarmOf


def _of_window(scope: Scope, kind: Any, *key: Any) -> Any:
    return scope.shared_by_steps((kind, scope.step.stage.steps[0].number, *key), lambda: scope.new(kind))


def window_of(scope: Scope) -> Any:
    return _of_window(scope, Window)


def ledger_of(scope: Scope, archetype: str) -> Any:
    return _of_window(scope, Ledger, archetype)


def seats_of(scope: Scope) -> list[tuple[Step, Part, Any]]:
    """Each part of each system of a step's window, with its `Seat`."""
    parts = [(step, part) for step in scope.step.stage.steps for part in step.built.parts]
    return [(*each, seat) for each, seat in zip(parts, _of_window(scope, Seat * len(parts)), strict=True)]


class WindowOf(Binding):
    def value(self, scope: Scope) -> int:
        return ctypes.addressof(window_of(scope))


@dataclass(frozen=True)
class LedgerOf(Binding):
    archetype: str

    def value(self, scope: Scope) -> int:
        return ctypes.addressof(ledger_of(scope, self.archetype))


@dataclass(frozen=True)
class SeatOf(Binding):
    archetype: str

    def _is_wanted(self, scope: Scope, step: Step, part: Part) -> bool:
        return step is scope.step

    def value(self, scope: Scope) -> int:
        seats = (each for each in seats_of(scope) if each[1].archetype == self.archetype)
        return next((ctypes.addressof(seat) for step, part, seat in seats if self._is_wanted(scope, step, part)), 0)


@dataclass(frozen=True)
class SeatWaitingFor(SeatOf):
    """The seat whose times are in a field, or 0."""

    field: str

    def _is_wanted(self, scope: Scope, step: Step, part: Part) -> bool:
        return step.built.system.when == self.field


@dataclass(frozen=True)
class SeatTesting(SeatOf):
    """The seat whose guard tests a field, or 0. In the order of a field, such a guard leaves nobody out."""

    field: str

    def is_tested(self, scope: Scope, part: Part) -> bool:
        columns = sum({column_bit(column) for column in scope.rows(self.archetype).schema.columns_of(self.field)})
        return part.archetype == self.archetype and any(each.followed & columns for each in part.access.bound(AlarmOf))

    def _is_wanted(self, scope: Scope, step: Step, part: Part) -> bool:
        return not step.built.system.order_field and self.is_tested(scope, part)


@dataclass(frozen=True)
class Template(Binding):
    """The record that a newborn starts from, in which a birth sets its place or its ends."""

    archetype: str
    record: bytes

    def value(self, scope: Scope) -> int:
        words = scope.shared_by_steps(self, lambda: scope.new(ctypes.c_char * len(self.record)))
        words.raw = self.record
        return ctypes.addressof(words)

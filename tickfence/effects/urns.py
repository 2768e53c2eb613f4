"""The bindings of an urn, from which a stage draws entities by weight, and the coordinator's care of its memory."""

import ctypes
from dataclasses import dataclass
from typing import Any

from tickfence.kernel.calling import direct
from tickfence.workers.commands.merges import stored_as
from tickfence.workers.queries.urn import FAN, WEIGHT_TYPES, Urn, fill
from .bindings import Bank, Binding, Scope


class _Memory:
    def __init__(self, scope: Scope, archetype: str, field: str) -> None:
        rows, self._in_turns = scope.rows(archetype), scope.step.stage.in_turns
        self.urn: Any = scope.new(Urn)
        self._table, self._block, self._fill = rows.table, rows.arena.block(), direct(fill)
        column = rows.schema.columns_of(field)[0]
        self.urn.column = scope.bank_word(Bank.OWN if self._in_turns else Bank.OTHER, archetype, column)
        self.urn.kind = WEIGHT_TYPES.index(stored_as(rows.schema.columns[column].scalar))
        scope.before_stage(self._prepare)
        scope.on_release(self._block.clear)

    def _prepare(self) -> None:
        """Turns may add to the roster, and fill the urn when they first draw."""
        urn, roster = self.urn, self._table.roster
        sums, urn.depth, urn.listed = max(roster.capacity if self._in_turns else roster.count, 2), 0, 0
        while sums > 1:
            sums = -(-sums // FAN)
            urn.starts[urn.depth + 1] = urn.starts[urn.depth] + FAN * sums
            urn.depth += 1
        self._block.grow(8 * urn.starts[urn.depth])
        urn.sums = self._block.address
        if not self._in_turns:
            self._fill(ctypes.addressof(self._table), ctypes.addressof(urn))


@dataclass(frozen=True)
class UrnOf(Binding):
    """The `Urn` of an archetype's weights. The systems of a stage share it."""

    archetype: str
    field: str

    def value(self, scope: Scope) -> int:
        key = Urn, self.archetype, self.field, scope.step.stage.steps[0].number
        return ctypes.addressof(scope.shared_by_steps(key, lambda: _Memory(scope, self.archetype, self.field)).urn)


class UrnIfAny(UrnOf):
    """The same for turns that assign the field, or 0 if none of their window draws by it."""

    def value(self, scope: Scope) -> int:
        parts = (part for built in scope.step.stage.systems for part in built.parts)
        is_drawn = any(UrnOf(self.archetype, self.field) in part.planned.bindings for part in parts)
        return super().value(scope) if is_drawn else 0

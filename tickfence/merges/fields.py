"""The merge of updates to one column of other entities, such as `ctx.add` makes.

Every update is logged, and but for an assignment applied as if in the order of the callers' ids.
"""

import ctypes
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tickfence.effects.bindings import Bank
from tickfence.effects.resources import Resource
from tickfence.errors import CapacityError, TickError
from tickfence.kernel.calling import address
from tickfence.model.source.places import located
from tickfence.shm_layout.storage.summaries import column_bit
from tickfence.shm_layout.structs import NONE
from tickfence.workers.commands.logs import OrderedCommand, element_bits
from tickfence.workers.commands.merges import Update, command_type, merge_updates, stored_as
from tickfence.workers.script import Action, copy_words, is_set, native, set_word, word_of
from .logs import PartitionedLog
from .merge import FEW, Merge, MergeActions, MergeKernel, MergeOrder, MergeScope, RunJobs
from .serial import note_updates, undo_updates


@dataclass(frozen=True)
class UpdatedField(Resource):
    """A field that is changed in other entities. Readers wait for `Members`, so this only informs `check`."""

    field: str
    update: Update

    @property
    def as_written(self) -> str:  # type: ignore[override]
        return self.update.heading

    def listed(self, is_written: bool) -> str:
        return f"{self.name}.{self.field}"


class LoggedUpdates(Merge):
    def __init__(self, scope: MergeScope, target: UpdatedField, column: int) -> None:
        self._scope, self._target, self._store = scope, target, scope.rows(target.name)
        self._kind = self._store.schema.columns[column]
        self._scalar, self._bits, update = stored_as(self._kind.scalar), element_bits(self._kind), target.update
        self.order = MergeOrder.ASSIGNMENTS if update.assigns else MergeOrder.FIELDS
        self.log = PartitionedLog(scope, command_type(update, self._scalar), self._target_count)
        self.log.commands.salt = scope.salt
        self.word = scope.holding(ctypes.addressof(self.log.commands))
        constants = update, self._scalar, self._bits
        self.kernels = (MergeKernel(f"{update.name} merge", self._store, merge_updates, *constants),)
        self._bank_word = ctypes.c_int64.from_address(scope.bank_word(Bank.OWN, target.name, column))
        # Only bank 0 needs its old values saved: any other is forgotten if the tick fails.
        self._keeps_old = ctypes.addressof(self._bank_word) == address(self._store.banks[0, column:])
        self._column, self._old_values, self._can_undo = column, scope.arena.block(), ctypes.c_int64()

    def _target_count(self) -> int:
        if (count := self._store.most_rows << self._bits) > 2**32:
            limit = f"the arrays of {2**32 >> self._bits:,} {self._target.name} slots"
            remedy = "Use a smaller array, or fewer."
            raise CapacityError(f"ctx.{self._target.update.name} can reach {limit}, and there are more. {remedy}")
        return count

    @functools.cached_property
    def _opening(self) -> list[Action]:
        commands, values = self.log.commands, word_of(self.log.commands, "values")
        if self._bits:
            pointing = native(set_word, values, ctypes.addressof(self._bank_word))
        else:
            pointing = native(copy_words, values, self._bank_word, 1)
        first = self._store.schema.columns_of(self._target.field)[0]
        noting = native(note_updates, self._store.table, commands, first, column_bit(self._column), self._bits)
        return [pointing, self.log.opening(), native(set_word, self._can_undo, int(self._keeps_old)), noting]

    def _make_room(self, saved_bytes: int) -> None:
        if self._keeps_old and saved_bytes > self._old_values.size:
            self._old_values.grow(saved_bytes + saved_bytes // 4)
            self.log.commands.old_values = self._old_values.address

    def _open(self, saved_bytes: int) -> None:
        self._make_room(saved_bytes)
        for action in self._opening:
            action()

    def _check(self) -> None:
        entries, commands = self.log.log, self.log.commands
        if commands.has_misfit:
            logged: Any = (OrderedCommand * entries.count).from_address(entries.data)
            misfits = (logged[index] for index in commands.misfit if index != NONE)
            raise self._overflow(min(misfits, key=lambda command: command.caller_id))

    def merge(self, run_jobs: RunJobs | None) -> None:
        if count := self.log.log.count:
            self._open(8 * count)
            self.kernels[0].run(self._scope.shared, self.log.commands, count, run_jobs)
            self._check()

    def merging_few(self) -> list[Action]:
        self._make_room(8 * FEW)
        check = native(is_set, word_of(self.log.commands, "has_misfit"), then=self._check)
        return [*self._opening, *self.kernels[0].running_here(self._scope.shared, self.log.commands), check]

    def actions(self, run_jobs: RunJobs) -> MergeActions:
        return super().actions(run_jobs)._replace(commit=[native(set_word, self._can_undo, 0)])

    def fitting(self) -> list[Action]:
        return [self.log.following([self._store])]

    def _overflow(self, command: OrderedCommand) -> TickError:
        scope, store, kind, built = self._scope, self._store, self._kind, self._scope.step.built
        own = max(scope.callers, key=lambda s: (s.table.first_key <= command.caller_id, s.table.first_key))
        row, element = divmod(command.row, 1 << self._bits)
        caller, target = own.label(command.caller_id, "entity"), store.label(store.id_at(row), "entity")
        index = list(map(int, np.unravel_index(element, kind.extent))) if kind.extent else ""
        field = f"{self._target.listed(True)}{index} of {target}"
        did = self._target.update.did.format(amount=command.value, field=field)
        message = (
            f"System '{built.system.name}' failed on {caller} in tick {scope.shared.tick}: it {did}, but {kind.item} "
            f"holds {kind.holds}. Use a wider type, or claims for what is scarce. "
            "The world is as it was before the tick."
        )
        return TickError(located(built.writes(UpdatedField)[self._target], message))

    def undo(self) -> None:
        if self._can_undo:
            undo_updates(self._target.update, self._scalar, self._bits, self.log.commands)
            self._can_undo.value = 0

    def release(self) -> None:
        super().release()
        self._old_values.clear()

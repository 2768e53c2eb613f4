"""`ctx.destroy`. Its merge hides the destroyed from later systems, and the fence frees their slots."""

import ctypes

from tickfence.effects.access import Access
from tickfence.effects.bindings import TableOf
from tickfence.effects.compiled import names_written
from tickfence.effects.resources import Deaths, Members
from tickfence.effects.windows import LedgerOf
from tickfence.merges.logs import PartitionedLog
from tickfence.merges.merge import Merge, Merged, MergeKernel, MergeOrder, MergeScope, RunJobs
from tickfence.merges.serial import hide_destroyed
from tickfence.model.rasters import require_mortal
from tickfence.shm_layout.structs import Table
from tickfence.workers.commands.logs import Command
from tickfence.workers.commands.merges import mark_destroyed
from tickfence.workers.script import Action, native
from tickfence.workers.systems.buffers import COMMANDS, append_command
from tickfence.workers.systems.frame import accessor, bound
from .interface.immediate import kill
from .interface.operation import Call, Caller, Entity, Value, living, operation


class _DeathsMerge(Merge):
    """The fence's `undo_destroys` takes it back."""

    order = MergeOrder.DEATHS

    def __init__(self, scope: MergeScope) -> None:
        self._shared = scope.shared
        self._targets = targets = [*map(scope.rows, sorted(names_written([scope.step.built], Deaths, planned=True)))]
        self.log = PartitionedLog(scope, Command, lambda: max(store.most_rows for store in targets))
        self.word = scope.holding(ctypes.addressof(self.log.commands))
        self.kernels = (MergeKernel("destroy merge", targets[0], mark_destroyed),)
        self._hiding = [native(hide_destroyed, store.table) for store in targets]

    def fitting(self) -> list[Action]:
        return [self.log.following(self._targets)]

    def merging_few(self) -> list[Action]:
        return [self.log.opening(), *self.kernels[0].running_here(self._shared, self.log.commands), *self._hiding]

    def merge(self, run_jobs: RunJobs | None) -> None:
        if self.log.log.count:
            self.log.open()
            self.kernels[0].run(self._shared, self.log.commands, self.log.log.count, run_jobs)
            for hide in self._hiding:
                hide()


class DestroyLog(Merged):
    buffering = COMMANDS

    def new_merge(self, scope: MergeScope) -> Merge:
        return _DeathsMerge(scope)


@accessor(is_pure=True)
def _table_number(table: int) -> int:
    return bound(table, Table).number


@operation
def destroy(access: Access, entity: Entity) -> Call:
    schema = living("destroy", entity)
    require_mortal("destroy", schema)
    access.write(Deaths(schema.name), Members(schema.name))
    if access.in_turns:
        return Call(None, lambda c, entity: c.call(kill, (LedgerOf(schema.name),), None, c.row_of(entity)))
    log = access.bind(DestroyLog())

    def run(c: Caller, entity: Value) -> None:
        table = c.call(_table_number, (TableOf(schema.name),), int)
        c.call(append_command, (log,), None, c.row(), c.row_of(entity), table)

    return Call(None, run)

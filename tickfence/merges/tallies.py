"""The merge of updates to one column, which in each tick are logged or tallied, whichever was cheaper in the last.

A tally forgets the order of the adds, so it stands only where no order could show: for an `int`, for a narrow integer
whose amounts have one sign and whose sums all fit, and for a float or an assignment whose amounts are all equal. If a
tick proves to be otherwise, it runs again with a log.
"""

import contextlib
import ctypes
import functools
import math

from tickfence.errors import CapacityError
from tickfence.kernel import kernel
from tickfence.shm_layout.shared_world import NEVER_PLAN, WHERE_IT_PAYS
from tickfence.workers.commands.logs import CommandLog
from tickfence.workers.commands.tallies import merge_tallies, undo_tallies
from tickfence.workers.script import Action, is_set, native, unless, word_of
from .fields import LoggedUpdates, UpdatedField
from .merge import MergeActions, MergeKernel, MergeScope, RunJobs, TryAgain
from .resting import Rest

MOST_BYTES = 256 << 20  # of one column's counters
# Rough nanoseconds: that a tally saves on an add; and that it costs for a counter, a byte of the column, and once.
_SAVED, _COUNTER, _BYTE, _FIXED = 4.0, 0.06, 0.06, 2000.0
_ROWS_A_COMMAND = 32  # so many rows are merged in the time of one logged add


@kernel
def _may_tally(log: CommandLog, least_adds: int) -> bool:
    return log.amounts.count >= least_adds or int(log.tally.counters) != 0


class TalliedUpdates(LoggedUpdates):
    def __init__(self, scope: MergeScope, target: UpdatedField, column: int) -> None:
        super().__init__(scope, target, column)
        self.kernels += (MergeKernel(self.kernels[0].name, self._store, merge_tallies, target.update, self._scalar),)
        self._amounts, self._tally = self.log.commands.amounts, self.log.commands.tally
        self._tally.counts_calls = self._kind.dtype.kind == "f" or target.update.assigns
        self._counters, self._rest = scope.arena.block(), Rest()
        self._least_adds = _FIXED / _SAVED if scope.shared.tallies == WHERE_IT_PAYS else 0
        self._most_bytes = 0 if scope.shared.tallies == NEVER_PLAN else MOST_BYTES

    @property
    def _is_orderless(self) -> bool:
        differing = self._amounts.ones & self._amounts.zeros
        if self._target.update.assigns:
            return not differing
        if self._tally.counts_calls:
            return not (differing or math.isnan(ctypes.c_double.from_buffer(self._amounts).value))
        return self._scalar is int or differing >= 0

    def _pays(self, rows: int) -> bool:
        """Whether a tally would have been quicker for the last attempt's adds."""
        each = _COUNTER * self._scope.shared.worker_count + _BYTE * self._kind.dtype.itemsize
        return not self._least_adds or _SAVED * self._amounts.count > _FIXED + each * rows

    def begin(self) -> None:
        tally = self._tally
        was_counting, tally.counters = tally.counters, 0
        if self._amounts.count >= self._least_adds and not self._rest.is_resting():
            size = (rows := self._store.most_rows) * self._scope.shared.worker_count
            if 0 < size <= self._most_bytes and self._is_orderless and self._pays(rows):
                with contextlib.suppress(CapacityError):
                    self._counters.fit(size)
                    tally.counters, tally.rows = self._counters.address, rows
        if was_counting and not tally.counters:
            self._counters.clear()
        super().begin()

    def merge(self, run_jobs: RunJobs | None) -> None:
        if not self._tally.counters:
            return super().merge(run_jobs)
        commands, rows = self.log.commands, self._tally.rows
        if self._amounts.count and self._is_orderless:
            self._open(rows * self._kind.dtype.itemsize)
            self.kernels[1].run(self._scope.shared, commands, rows // _ROWS_A_COMMAND, run_jobs)
        if self._amounts.count and (commands.has_misfit or not self._is_orderless):
            self._rest.begin()
            raise TryAgain
        if 4 * self.log.log.count > self._amounts.count and self._least_adds:  # the amounts are too large for a byte
            self._rest.begin()

    def actions(self, run_jobs: RunJobs) -> MergeActions:
        """A few adds are logged."""
        logged, counters = super().actions(run_jobs), word_of(self._tally, "counters")
        merging = unless(native(is_set, counters), logged.merge, functools.partial(self.merge, run_jobs))
        return logged._replace(merge=merging)

    def beginning(self) -> list[Action]:
        may_tally = native(_may_tally, self.log.commands, math.ceil(self._least_adds))
        return unless(may_tally, self.log.beginning(), self.begin)

    def undo(self) -> None:
        if not self._tally.counters:
            return super().undo()
        if self._can_undo:
            undo_tallies(self._scalar, self.log.commands)
            self._can_undo.value = 0
        ctypes.memset(self._counters.address, 0, self._tally.rows * self._scope.shared.worker_count)

    def release(self) -> None:
        super().release()
        self._counters.clear()
        self._tally.counters = 0

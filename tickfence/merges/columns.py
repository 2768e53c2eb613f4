"""The binding of the updates to one column, which chooses their merge."""

from dataclasses import dataclass

from tickfence.workers.commands.tallies import MOST_WORKERS
from tickfence.workers.systems.buffers import COMMANDS
from .fields import LoggedUpdates, UpdatedField
from .merge import Merge, Merged, MergeScope
from .tallies import TalliedUpdates


@dataclass(frozen=True)
class ColumnUpdates(Merged):
    """The updates to one column of a field, or to all the columns of an array field."""

    target: UpdatedField
    column: int
    buffering = COMMANDS

    def new_merge(self, scope: MergeScope) -> Merge:
        """Debug mode always logs, as a tally may make the tick run again, and so print twice."""
        is_array = scope.rows(self.target.name).schema.columns[self.column].extent
        is_compiled = all(part.code for part in scope.step.built.parts)
        update = self.target.update
        can_tally = (update.is_sum or update.assigns) and not is_array and scope.shared.worker_count <= MOST_WORKERS
        return (TalliedUpdates if can_tally and is_compiled else LoggedUpdates)(scope, self.target, self.column)

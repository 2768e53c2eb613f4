"""Migration: those who crossed a face enter their new cells.

Their values are in the survey's records and `bounds.adopt_findings` has freed their slots, so an
arrival may take a slot that another has just left. Clusters are served in order, whichever worker
surveyed them.
"""

from ...shm_layout.basics import entry_of
from ...shm_layout.clusters import marked
from ...shm_layout.native import kernel
from ...shm_layout.native.ops import popcount
from ...shm_layout.structs import SURVEYED, Record, Table
from .placement import admit


@kernel
def migrate(table: Table) -> None:
    table.counters.migrations = table.movers.count
    if not table.movers.count:
        return
    for cluster in marked(table, SURVEYED):
        finding = table.findings[cluster]
        for index in range(finding.first_record, finding.first_record + popcount(finding.crossing)):
            admit(table, entry_of(table.movers, index, Record), table.tuning.placement)

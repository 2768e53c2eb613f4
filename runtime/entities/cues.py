"""The tests by which a tick's script knows that an archetype's layout or its memory needs Python."""

from tickfence.kernel import Ptr, Struct, kernel, struct
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.structs import SLOTS, Table
from ..archetypes.population import FEW_CLUSTERS, RENUMBER_EVERY_TICKS, REVIEW_EVERY_TICKS
from ..fence.commit import tables_of

_SELDOM = 32 * REVIEW_EVERY_TICKS  # for so few entities that their layout cannot matter


@struct
class Cues(Struct):
    boom: int  # a population above this is reviewed at once
    is_large: int  # it has memory that may be worth giving back
    warns_of_strays: int
    warns_of_escapes: int
    # What `needs_review` found:
    sizing_is_due: int
    upkeep_is_due: int


@kernel
def needs_review(shared: SharedWorld, table: Table, cues: Cues) -> bool:
    """Whether the sizing is due follows only from what a checkpoint holds."""
    period = REVIEW_EVERY_TICKS if table.population > 2 * SLOTS else _SELDOM
    cues.sizing_is_due = table.dims != 0 and (shared.tick % period == 0 or table.population > cues.boom)
    is_large = cues.is_large != 0 or table.cluster_pool.top > 4 * FEW_CLUSTERS
    cues.upkeep_is_due = shared.tick % (REVIEW_EVERY_TICKS if is_large else _SELDOM) == 0
    has_strays = table.spatial.strayed != 0 and cues.warns_of_strays != 0
    has_escapes = table.counters.fat_escapes != 0 and cues.warns_of_escapes != 0
    return cues.sizing_is_due != 0 or cues.upkeep_is_due != 0 or has_strays or has_escapes


@kernel
def may_need_layout(shared: SharedWorld, must_look: Ptr[int]) -> bool:
    """A few clusters are never thin or out of order."""
    found = must_look[0] != 0
    for table in tables_of(shared):
        found |= table.cluster_pool.top > FEW_CLUSTERS and (
            shared.tick % RENUMBER_EVERY_TICKS == 0 or table.keeps_rows != 0
        )
    return found


@kernel
def may_lack_room(shared: SharedWorld, few: int) -> bool:
    """Whether a tick's births are many, or might not fit an id index or a roster."""
    born = 0
    for number in range(shared.birth_logs):
        born += shared.births[number].log[0].count
    found = born > few
    for table in tables_of(shared):
        found |= 0 < table.index.capacity < 2 * (table.population + born)
        found |= 0 < table.roster.capacity < table.roster.count + born
    return found and born != 0

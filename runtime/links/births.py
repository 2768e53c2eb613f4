"""The kernels by which links come and go in a tick: beside the births and deaths of all entities."""

from tickfence.kernel import Ptr, Struct, inline, kernel, struct
from tickfence.kernel.ops import view
from tickfence.shm_layout.basics import entry_of, set_bits
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.clusters import marked
from tickfence.shm_layout.structs import HAS_DEATHS, ID_WORD, NONE, SLOTS, Record, Table
from tickfence.workers.queries.by_id import is_live, row_of


@struct
class NewLinks(Struct):
    """What `settle_ends` knows of one archetype, and what it counts."""

    source_word: int  # in a record; 0 unless it is a link
    target_word: int
    source_table: int
    target_table: int
    made: int


@kernel
def settle_ends(shared: SharedWorld, kinds: Ptr[NewLinks]) -> None:
    """Before the fence: cancel each new link whose end has died, and give the rest the ids of their newborn ends.

    Until now such an end is the distance back to its record. Ids follow the order of births, so they are known.
    """
    next_id = shared.next_id
    for number in range(shared.birth_logs):
        births = shared.births[number]
        for index in range(births.log[0].count):
            record = entry_of(births.log[0], births.order[index].value, Record)
            kind, words, is_kept = kinds[record.table], view(record, int), True
            if kind.source_word:
                for word, table in ((kind.source_word, kind.source_table), (kind.target_word, kind.target_table)):
                    if words[word] < 0:
                        end = view(int(record) + words[word], Record)[0]
                        words[word], is_kept = view(end, int)[ID_WORD], is_kept & (end.table != NONE)
                    elif shared.tables[table][0].dying:
                        is_kept &= row_of(shared.tables[table][0], words[word]) != NONE
            words[ID_WORD], record.table = next_id, record.table if is_kept else NONE
            kind.made += is_kept
            next_id += is_kept


@kernel
def list_born(shared: SharedWorld, table: int, rows: Ptr[int]) -> None:
    """After the fence, list the rows of one archetype's newborn, in the order of their ids."""
    count = 0
    for number in range(shared.birth_logs):
        births = shared.births[number]
        for index in range(births.log[0].count):
            record = entry_of(births.log[0], births.order[index].value, Record)
            if record.table == table:
                rows[count] = record.key
                count += 1


@kernel
def list_dying(table: Table, rows: Ptr[int]) -> None:
    count = 0
    for cluster in marked(table, HAS_DEATHS):
        for slot in set_bits(table.extras[cluster].gone):
            rows[count] = SLOTS * cluster + slot
            count += 1


@inline
def destroy_row(table: Table, row: int) -> None:
    """Destroy an entity as a merge does, so that the fence frees it and an undo brings it back. Twice is once."""
    if is_live(table, row):
        table.clusters[row >> 6].live &= ~(1 << (row & 63))
        table.extras[row >> 6].gone |= 1 << (row & 63)
        table.marks[row >> 6] |= HAS_DEATHS
        table.dying, table.has_marks = table.dying + 1, 1


@kernel
def destroy_rows(table: Table, rows: Ptr[int], count: int) -> None:
    for index in range(count):
        destroy_row(table, rows[index])

"""The fence: the serial end of a tick, when the changes to structure that ordinary systems asked for are made.

It first reserves the cells and clusters that it needs, and then commits by phases that cannot fail. No worker runs.
"""

from collections.abc import Iterator

from tickfence.kernel import Ptr, inline, kernel
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import call_address, popcount, view, zero_bytes
from tickfence.shm_layout.linux import now_ns
from tickfence.shm_layout.shared_world import SharedWorld, Task
from tickfence.shm_layout.spatial.cells import clusters_of
from tickfence.shm_layout.spatial.hold import begin_era, is_held
from tickfence.shm_layout.storage.clusters import marked, swap_banks
from tickfence.shm_layout.storage.summaries import forget_all, forget_cluster, summaries_of
from tickfence.shm_layout.structs import NONE, RESHAPED, Counters, Inbox, Table
from tickfence.workers.movement.migrants import take_back
from tickfence.workers.queries.sample import check_row_order
from .apply import admit_births, expect_births, prune_roster, remove_dead, undo_destroys
from .bounds import adopt_surveys, tidy
from .budget import measure_price, open_budget
from .holding import advance_hold, wrap_straddlers
from .migrate import expect_migrants, migrate
from .refit import refit
from .relocate import relocate
from .repair import repair
from .reserve import begin_reservation, cancel_reservation, has_room

PHASES = ("apply", "migrate", "repair", "relocate", "bounds", "refit")
APPLY, MIGRATE, REPAIR, RELOCATE, BOUNDS, REFIT = range(len(PHASES))
# After their times come that of the migrants whom workers placed, and the moment of the last lap.
PLACING, CLOCK = len(PHASES), len(PHASES) + 1


@inline
def tables_of(shared: SharedWorld) -> Iterator[Table]:
    for number in range(shared.table_count):
        yield shared.tables[number][0]


@inline
def clear_marks(table: Table) -> None:
    for summary in summaries_of(table):
        for cluster in marked(table, RESHAPED):
            forget_cluster(summary, cluster)
    zero_bytes(table.marks, table.cluster_pool.top)
    if table.movers.count:
        zero_bytes(table.inboxes, size_of(Inbox) * table.cluster_pool.top)
        zero_bytes(table.unplaced, 8 * table.cluster_pool.top)
    table.has_marks, table.is_placing = 0, 0


@inline
def _count_entities(table: Table) -> int:
    """Count the live slots by way of each cell's list of clusters, and check the cell's own counts."""
    total = 0
    for index in range(table.spatial.cell_pool.top):
        cell, clusters, entities = table.spatial.cells[index], 0, 0
        if cell.key != NONE:
            for _, header in clusters_of(table, cell):
                assert header.cell == index and header.live
                clusters, entities = clusters + 1, entities + popcount(header.live)
            assert cell.clusters == clusters and cell.entities == entities
        total += entities
    return total


@inline
def finish(table: Table) -> None:
    """The last step of any structural change. No entity may have been lost or doubled."""
    assert _count_entities(table) == table.population
    refit(table)
    clear_marks(table)
    table.changes += 1


@kernel
def begin_tick(shared: SharedWorld, phase_ns: Ptr[int]) -> None:
    if phase_ns:
        zero_bytes(phase_ns, 8 * CLOCK)
    shared.failed, shared.waiting_ns, shared.attempts, shared.attempted = 0, 0, shared.attempts + 1, shared.tick
    for index in range(shared.worker_count):
        shared.worker_states[index].fault.kind = 0
    for table in tables_of(shared):
        zero_bytes(table.counters, size_of(Counters))
        table.movers.count = 0
        table.hold.step_bits = 0
        if table.hold.changes != table.changes:
            begin_era(table, shared.tick)
        check_row_order(table)


@kernel
def undo_tick(shared: SharedWorld) -> None:
    """Forget a failed tick. Systems wrote the living only in banks that are now never swapped in."""
    for table in tables_of(shared):
        if table.is_placing:
            take_back(table)
        undo_destroys(table)
        cancel_reservation(table)
        forget_all(table)
        begin_era(table, shared.tick)
        clear_marks(table)


@inline
def _lap(phase_ns: Ptr[int], phase: int) -> int:
    """Add the time since the last call to a phase."""
    now = now_ns()
    elapsed, phase_ns[CLOCK] = now - phase_ns[CLOCK], now
    phase_ns[phase] += elapsed
    return elapsed


@kernel
def start_lap(phase_ns: Ptr[int]) -> None:
    phase_ns[CLOCK] = now_ns()


@kernel
def end_lap(phase_ns: Ptr[int], phase: int) -> None:
    _lap(phase_ns, phase)


@kernel
def place_few(task: Task, place: int, most: int, phase_ns: Ptr[int]) -> bool:
    """Copy an archetype's migrants to their new cells, unless they are many. Say whether they are."""
    table = task.table[0]
    if table.movers.count:
        table.is_placing, phase_ns[CLOCK] = 1, now_ns()
        if table.movers.count < most:
            call_address(place, 0, 0, task, 0, table.cluster_pool.top)
            _lap(phase_ns, MIGRATE)
    return table.movers.count >= most


@inline
def _reshape(table: Table, phase_ns: Ptr[int]) -> None:
    migrate(table)
    _lap(phase_ns, MIGRATE)
    if not is_held(table):
        repair(table)
        table.budget.moving_ns = _lap(phase_ns, REPAIR)
        relocate(table)
        table.budget.moving_ns += _lap(phase_ns, RELOCATE)
        measure_price(table)
    tidy(table, not is_held(table))
    _lap(phase_ns, BOUNDS)
    finish(table)
    for index in range(size_of(Counters) // 8):
        view(table.lifetime.counters, int)[index] += view(table.counters, int)[index]
    _lap(phase_ns, REFIT)


@kernel
def fence(shared: SharedWorld, phase_ns: Ptr[int]) -> bool:
    """Commit the tick. If a pool is too small, change no entity and return False, with its `wanted` size set."""
    phase_ns[CLOCK] = now_ns()
    ready = True
    for table in tables_of(shared):
        begin_reservation(table)
        expect_migrants(table)
    _lap(phase_ns, MIGRATE)
    expect_births(shared)
    for table in tables_of(shared):
        ready &= has_room(table)
    if not ready:
        return False
    for table in tables_of(shared):
        swap_banks(table)
        open_budget(table)
        remove_dead(table)
        _lap(phase_ns, APPLY)
        if table.has_marks:
            adopt_surveys(table)
            if is_held(table):
                wrap_straddlers(table)
            _lap(phase_ns, BOUNDS)
    admit_births(shared)
    for table in tables_of(shared):
        prune_roster(table)
    _lap(phase_ns, APPLY)
    for table in tables_of(shared):
        if table.has_marks or table.spatial.queued:
            _reshape(table, phase_ns)
        if table.hold.is_wanted or table.hold.ticks_left:
            advance_hold(table)
    shared.tick += 1
    return True

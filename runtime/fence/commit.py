"""The fence as a whole: plan, then commit by steps that cannot fail."""

from collections.abc import Iterator

from tickfence.kernel import Ptr, inline, kernel
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import view, zero_bytes
from tickfence.shm_layout.linux import now_ns
from tickfence.shm_layout.shared_world import Board
from tickfence.shm_layout.storage.clusters import marked
from tickfence.shm_layout.structs import RESHAPED, STALE, Counters, Table
from .apply import admit_births, bury, expect_births, prune_roster, revive
from .bounds import adopt_findings, tidy
from .budget import measure_price, open_budget
from .migrate import migrate
from .refit import refit
from .relocate import relocate
from .repair import repair
from .reserve import abandon_plan, begin_plan, expect_all, has_room

PHASES = ("apply", "migrate", "repair", "relocate", "bounds", "refit")
APPLY, MIGRATE, REPAIR, RELOCATE, BOUNDS, REFIT = range(len(PHASES))


@inline
def tables_of(board: Board) -> Iterator[Table]:
    for number in range(board.table_count):
        yield board.tables[number][0]


@inline
def clear_marks(table: Table) -> None:
    for cluster in marked(table, RESHAPED | STALE):
        table.synced[cluster] = 0
    zero_bytes(table.marks, table.cluster_pool.top)
    table.stirred = 0


@kernel
def begin_tick(board: Board, phase_ns: Ptr[int]) -> None:
    if phase_ns:
        zero_bytes(phase_ns, 8 * len(PHASES))
    board.failed = 0
    for index in range(board.seat_count):
        board.seats[index].fault.kind = 0
    for table in tables_of(board):
        zero_bytes(table.counters, size_of(Counters))
        table.movers.count = 0


@kernel
def undo_tick(board: Board) -> None:
    """Forget a failed tick. The workers wrote only to banks that are now never swapped in."""
    for table in tables_of(board):
        revive(table)
        abandon_plan(table)
        zero_bytes(table.synced, 8 * table.cluster_pool.top)
        clear_marks(table)


@inline
def _swap_banks(table: Table) -> None:
    """What the systems wrote becomes the world. Until here, bank 0 was the undo copy."""
    for number in range(table.columns):
        final = table.final_bank[number] * table.columns + number
        table.banks[number], table.banks[final] = table.banks[final], table.banks[number]


@inline
def _lap(phase_ns: Ptr[int], phase: int) -> int:
    """Charge the time since the last lap, which is kept after the phases."""
    now = now_ns()
    elapsed = now - phase_ns[len(PHASES)]
    phase_ns[phase] += elapsed
    phase_ns[len(PHASES)] = now
    return elapsed


@inline
def _reshape(table: Table, phase_ns: Ptr[int]) -> None:
    migrate(table)
    _lap(phase_ns, MIGRATE)
    repair(table)
    table.moving_ns = _lap(phase_ns, REPAIR)
    relocate(table)
    table.moving_ns += _lap(phase_ns, RELOCATE)
    measure_price(table)
    tidy(table)
    _lap(phase_ns, BOUNDS)
    refit(table)
    clear_marks(table)
    table.changes += 1
    for index in range(size_of(Counters) // 8):
        view(table.lifetime, int)[index] += view(table.counters, int)[index]
    _lap(phase_ns, REFIT)


@kernel
def fence(board: Board, phase_ns: Ptr[int]) -> bool:
    """End the tick; or, with no entity touched, return False and leave what is wanted in the tables' pools."""
    phase_ns[len(PHASES)] = now_ns()
    ready = True
    for table in tables_of(board):
        begin_plan(table)
        expect_all(table, table.movers)
    _lap(phase_ns, MIGRATE)
    expect_births(board)
    for table in tables_of(board):
        ready &= has_room(table)
    if not ready:
        return False
    for table in tables_of(board):
        _swap_banks(table)
        open_budget(table)
        bury(table)
        _lap(phase_ns, APPLY)
        if table.stirred:
            adopt_findings(table)
            _lap(phase_ns, BOUNDS)
    admit_births(board)
    for table in tables_of(board):
        prune_roster(table)
    _lap(phase_ns, APPLY)
    for table in tables_of(board):
        if table.stirred or table.queued:
            _reshape(table, phase_ns)
    board.tick += 1
    return True

"""What the coordinator and the workers tell each other through shared memory.

A *task* is one kernel over one archetype. A *job* is the tasks of a stage that share an archetype:
a worker runs them one after another on a *chunk* of clusters, while it is in cache.
"""

from typing import Annotated

from tickfence.kernel import Ptr, Struct, i32, struct, u8
from .structs import Log, Pair, Table

LARGEST_CHUNK = 32  # clusters, if their rows are busy
LONGEST_CHUNK = 4096  # if they are mostly idle
MAX_TASKS = 1024
EXCEPTION_BYTES = 2048

# Why a task stopped.
RAISED = 1
MISPLACED = 2  # a position or a size that the grid cannot hold
BORN_MISPLACED = 3  # the same, of an entity that the task spawned
NAN_TIME = 4  # an entity's time on a clock
STOPPED = 5  # between two turns, for a timeout or Ctrl-C

# Which rows a system with a guard runs, and how. Any but the first is forced by `TICKFENCE_PLAN`.
ANY_PLAN, ALL_ROWS, CHOSEN_ROWS, PACKED_ROWS = range(4)
# When another plan is used, which is forced in the same way.
WHERE_IT_PAYS, NEVER_PLAN, WHERE_IT_CAN = range(3)
WITH_LANDMARKS = 3  # for `route_trees`: none, and landmarks at once

_Gap = Annotated[Ptr[u8], 64]


@struct
class Task(Struct):
    entry: int  # which of the program's kernels
    table: Ptr[Table]
    bindings: Ptr[Ptr[int]]  # the words that the kernel reads when it starts
    lag: int  # in a job of fused stages, how many come before its own


@struct
class Job(Struct):
    first_task: int
    last_task: int
    parts: int  # if not 0, its chunks are ranges of this many parts, and not of the archetype's clusters
    clusters: int
    counts_rows: int  # its tasks say how many rows they ran, and take chunks of any length
    idle_chunk: int  # clusters that held a busy chunk's rows, the last time
    chunk_clusters: int
    chunks: int
    reach: int  # if it fuses stages, how many tiles away a cell's neighbours may be. Its parts are then bands
    borders: Ptr[int]  # for each band, how many of it and the one before have finished


@struct
class BirthLog(Struct):
    """The log of one system's spawns, and the order in which they get their ids."""

    log: Ptr[Log]
    order: Ptr[Pair]


@struct
class Fault(Struct):
    kind: int
    task: int
    chunk: int
    cluster: int
    entity_id: int
    line: int  # RAISED: an index into the kernel's list of source lines, from 1
    number: int  # RAISED: what that line's message blames, such as an index
    slot: int  # MISPLACED: the entity's slot in `cluster`
    table: int  # BORN_MISPLACED: the number of the newborn's archetype
    exception_size: int
    exception: Annotated[Ptr[u8], EXCEPTION_BYTES]


@struct
class Share(Struct):
    """A range of a stage's chunks, which any worker may take from."""

    before: _Gap
    next: int
    end: int
    after: _Gap


@struct
class WorkerState(Struct):
    """While a stage runs, only its own worker writes this, except for `share`."""

    finished: int  # the last generation that it has done
    task: int  # the one that it is in, or NONE
    fault: Fault
    began_ns: int  # when it joined the last stage, on the monotonic clock
    clock_ns: int  # when it began its present task
    worked_ns: int  # in all stages so far
    lane_runs: int  # entities finished in vector lanes so far; it follows how chunks fell, so no report shows it
    has_numba: int
    busy_ns: Annotated[Ptr[int], MAX_TASKS]
    spent_ns: Annotated[Ptr[int], MAX_TASKS]  # what `busy_ns` was when the task's stage ended
    rows_run: Annotated[Ptr[int], MAX_TASKS]  # by each task of the running stage
    share: Share


@struct
class SharedWorld(Struct):
    tick: int
    attempts: int  # at ticks, so far
    attempted: int  # the number of the tick of the last
    seed: int
    dt: float
    time_base: float  # the time at the last change of `dt`,
    base_tick: int  # and the tick
    plan: int  # of rows
    tallies: int  # this and the next three say when they are used
    kept_neighbours: int
    fused_passes: int
    route_trees: int
    period: Annotated[Ptr[float], 3]
    per_period: Annotated[Ptr[float], 3]
    origin: Annotated[Ptr[float], 3]
    tables: Ptr[Ptr[Table]]
    table_count: int
    next_id: int
    births: Ptr[BirthLog]  # in the order of the systems
    birth_logs: int
    tasks: Ptr[Task]
    jobs: Ptr[Job]
    first_job: int  # of the running stage
    last_job: int
    merging: int  # the address of the struct that the tasks of a merge or of a batch work on
    worker_states: Ptr[WorkerState]
    worker_count: int
    spin_ns: int
    coordinator_spin_ns: int
    recalled: int  # this generation sends the workers back to Python
    should_stop: int  # while the coordinator runs a stage: the address of a function that a long loop asks
    failed: int
    wants_numba: int  # code that needs numba's runtime is on its way
    opened_ns: int  # when the running stage was cut into chunks; 0 once the coordinator has run all of it alone
    waiting_ns: int  # in this tick's stages of systems: their wall time, less their busiest workers' time in tasks
    task_ns: Annotated[Ptr[int], MAX_TASKS]
    task_rows: Annotated[Ptr[int], MAX_TASKS]  # the rows that each task of a system ran in its last stage
    generation: i32  # rises to start a stage
    sleepers: i32
    gap_1: _Gap
    pending: i32  # workers that have not reached the barrier
    coordinator_sleeps: i32
    gap_2: _Gap

"""Running a stage: the coordinator opens it, workers take chunks until none is left, and all meet at a barrier.

Either side first polls, yielding its core, and then sleeps on a futex. A sleeper announces itself
before it rechecks, and a waker changes the word before it looks for sleepers, so no wake-up is lost.
"""

from tickfence.kernel import Ptr, Struct, inline, kernel, struct
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import atomic_add, atomic_load, call_address, field, zero_bytes
from tickfence.shm_layout.linux import now_ns, sleep_while, wake_all, yield_core
from tickfence.shm_layout.shared_world import LARGEST_CHUNK, LONGEST_CHUNK, Job, SharedWorld, Task, WorkerState
from tickfence.shm_layout.structs import NONE, SLOTS
from .bands import band_ranges

# Workers end a stage half a chunk apart. A job that was slow the last time is cut finer, down to chunks this long.
_FEWEST_CHUNKS, _MOST_CHUNKS, _SHORTEST_CHUNK_NS = 8, 48, 40_000
ALREADY_CUT = 0  # in place of a number of sharers: go on with the chunks that are left


def most_chunks(clusters: int, workers: int) -> int:
    """A bound on the chunks that `_cut_stage` cuts a job into."""
    return max(clusters // LARGEST_CHUNK + 1, _MOST_CHUNKS * workers)


@inline
def number_of(shared: SharedWorld, worker: WorkerState) -> int:
    return (int(worker) - int(shared.worker_states[0])) // size_of(WorkerState)


@inline
def count_rows(shared: SharedWorld, worker: WorkerState, task: Task, rows: int) -> None:
    worker.rows_run[(int(task) - int(shared.tasks[0])) // size_of(Task)] += rows


@inline
def _run_task(shared: SharedWorld, worker: WorkerState, entries: Ptr[int], number: int, first: int, last: int) -> bool:
    """Run a task over some blocks, and say whether it failed."""
    worker.task, task = number, shared.tasks[number]
    kind, now = call_address(entries[task.entry], shared, worker, task, first, last), now_ns()
    worker.busy_ns[number] += now - worker.clock_ns
    worker.clock_ns = now
    if kind:
        worker.fault.kind, worker.fault.task = kind, number
        atomic_add(field(shared, "failed"), 1)
    return kind != 0


@inline
def _run_chunk(shared: SharedWorld, worker: WorkerState, entries: Ptr[int], job: Job, first: int) -> None:
    last, worker.clock_ns = min(first + job.chunk_clusters, job.clusters), now_ns()
    if job.reach:
        for number, start, end in band_ranges(shared, job, first):
            if start < end and _run_task(shared, worker, entries, number, start, end):
                break
    else:
        for number in range(job.first_task, job.last_task):
            if _run_task(shared, worker, entries, number, first, last):
                break
    worker.task = NONE


@inline
def _can_skip(shared: SharedWorld, chunk: int) -> bool:
    """Whether a failure makes a chunk needless. Earlier chunks still run, so the error names the first entity."""
    if not atomic_load(field(shared, "failed")):
        return False
    earlier = False
    for index in range(shared.worker_count):
        fault = shared.worker_states[index].fault
        if fault.kind and fault.chunk < chunk:
            return True
        earlier |= fault.kind != 0
    return not earlier


@kernel
def run_chunks(shared: SharedWorld, worker: WorkerState, entries: Ptr[int], deadline: int) -> bool:
    """Run this worker's share, which is the same each tick and so still in its cache; then steal from the others.

    False if it left some because the deadline had passed. 0 is no deadline.
    """
    own, is_late = number_of(shared, worker), False
    for away in range(shared.worker_count):
        share, number, passed = shared.worker_states[(own + away) % shared.worker_count].share, shared.first_job, 0
        while atomic_load(field(share, "next")) < share.end:
            if is_late:
                return False
            chunk = atomic_add(field(share, "next"), 1)
            if chunk >= share.end or _can_skip(shared, chunk):
                break
            while chunk >= passed + shared.jobs[number].chunks:
                passed += shared.jobs[number].chunks
                number += 1
            worker.fault.chunk = chunk
            job = shared.jobs[number]
            _run_chunk(shared, worker, entries, job, (chunk - passed) * job.chunk_clusters)
            if worker.fault.kind:
                return True
            is_late = deadline != 0 and now_ns() > deadline
    return True


@kernel
def serve(shared: SharedWorld, worker: WorkerState, entries: Ptr[int]) -> None:
    """A worker's loop over stages, until the coordinator recalls it to Python to load new code."""
    generation = field(shared, "generation")
    while True:
        deadline = now_ns() + shared.spin_ns
        while atomic_load(generation) == worker.finished:
            if now_ns() < deadline:
                yield_core()
            else:
                atomic_add(field(shared, "sleepers"), 1)
                sleep_while(generation, worker.finished, 60_000_000_000)
                atomic_add(field(shared, "sleepers"), -1)
        current = shared.generation
        if shared.recalled:
            return
        worker.began_ns = now_ns()
        run_chunks(shared, worker, entries, 0)
        worker.finished = current
        if atomic_add(field(shared, "pending"), -1) == 1 and atomic_load(field(shared, "coordinator_sleeps")):
            wake_all(field(shared, "pending"))


@kernel
def _cut_stage(shared: SharedWorld, first_job: int, last_job: int, sharers: int) -> None:
    """Cut the jobs into chunks that are small enough to keep this many processes evenly busy, and deal them out."""
    chunks = 0
    for number in range(first_job, last_job):
        job = shared.jobs[number]
        job.clusters = job.parts if job.parts else shared.tasks[job.first_task].table[0].cluster_pool.top
        lasted = 0
        for task in range(job.first_task, job.last_task):
            lasted += shared.task_ns[task]
        even = job.clusters // (min(max(lasted // _SHORTEST_CHUNK_NS, _FEWEST_CHUNKS), _MOST_CHUNKS) * sharers) + 1
        job.chunk_clusters = min(even, LARGEST_CHUNK) if sharers > 1 else LARGEST_CHUNK
        job.chunk_clusters = max(job.chunk_clusters, min(job.idle_chunk, even if sharers > 1 else LONGEST_CHUNK))
        if job.reach:
            job.chunk_clusters = 1
            zero_bytes(job.borders, 8 * job.parts)
        job.chunks = (job.clusters + job.chunk_clusters - 1) // job.chunk_clusters
        chunks += job.chunks
    for index in range(shared.worker_count):
        share = shared.worker_states[index].share
        share.next, share.end = chunks * index // shared.worker_count, chunks * (index + 1) // shared.worker_count
    shared.first_job, shared.last_job = first_job, last_job


@inline
def _call_workers(shared: SharedWorld, recalled: bool) -> None:
    shared.recalled, shared.pending = recalled, shared.worker_count
    atomic_add(field(shared, "generation"), 1)
    if atomic_load(field(shared, "sleepers")):
        wake_all(field(shared, "generation"))


@kernel
def idle(shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    """The task of a system that the coordinator runs apart: in turns, or in debug mode."""
    return 0


@kernel
def recall(shared: SharedWorld) -> None:
    """Send the workers back to Python, to load new code."""
    _call_workers(shared, True)


@kernel
def await_barrier(shared: SharedWorld, limit_ns: int) -> bool:
    """Wait, for no longer than the limit, and say whether every worker has arrived."""
    pending, began = field(shared, "pending"), now_ns()
    while atomic_load(pending) and now_ns() - began < shared.coordinator_spin_ns:
        yield_core()
    atomic_add(field(shared, "coordinator_sleeps"), 1)
    left = atomic_load(pending)
    while left and now_ns() - began < limit_ns:
        sleep_while(pending, left, limit_ns)
        left = atomic_load(pending)
    atomic_add(field(shared, "coordinator_sleeps"), -1)
    return left == 0


@inline
def _size_idle_chunks(shared: SharedWorld) -> None:
    """Sum each task's rows. A chunk has costs of its own, so a job that ran few rows next takes longer ones."""
    for number in range(shared.first_job, shared.last_job):
        job, most = shared.jobs[number], 1
        for task in range(job.first_task, job.last_task):
            rows = 0
            for index in range(shared.worker_count):
                rows += shared.worker_states[index].rows_run[task]
                shared.worker_states[index].rows_run[task] = 0
            most = max(most, rows)
            if job.counts_rows:
                shared.task_rows[task] = rows
        clusters = min(job.clusters * (SLOTS * LARGEST_CHUNK // 2) // most, LONGEST_CHUNK)
        job.idle_chunk = clusters if job.counts_rows and clusters > LARGEST_CHUNK else 0


@kernel
def time_stage(shared: SharedWorld) -> int:
    """Share the busiest worker's time among the stage's tasks, by the time that all spent in each. Return their sum."""
    first, last = shared.jobs[shared.first_job].first_task, shared.jobs[shared.last_job - 1].last_task
    longest, whole = 0, 1
    _size_idle_chunks(shared)
    for number in range(first, last):
        shared.task_ns[number] = 0
    for index in range(shared.worker_count):
        worker, own = shared.worker_states[index], 0
        for number in range(first, last):
            own += worker.busy_ns[number]
            shared.task_ns[number] += worker.busy_ns[number]
            worker.spent_ns[number] = worker.busy_ns[number]
            worker.busy_ns[number] = 0
        worker.worked_ns += own
        longest, whole = max(longest, own), whole + own
    for number in range(first, last):
        shared.task_ns[number] = int(shared.task_ns[number] * (longest / whole))
    if shared.opened_ns and shared.jobs[shared.first_job].counts_rows:  # other stages are within some phase's time
        shared.waiting_ns += now_ns() - shared.opened_ns - longest
    return whole


@kernel
def run_stage(shared: SharedWorld, first_job: int, last_job: int, sharers: int, limit_ns: int) -> int:
    """Run a short stage in one call. Give the time that the workers spent, or NONE if they are still at it."""
    if sharers != ALREADY_CUT:
        _cut_stage(shared, first_job, last_job, sharers)
        shared.opened_ns = now_ns()
    _call_workers(shared, False)
    return time_stage(shared) if await_barrier(shared, limit_ns) else NONE


@kernel
def run_alone(
    shared: SharedWorld, first_job: int, last_job: int, sharers: int, limit_ns: int, entries: Ptr[int], should_stop: int
) -> int:
    """A stage in the coordinator. It gives the time spent, or NONE if chunks are left after a limit other than 0."""
    worker, now = shared.worker_states[0], now_ns()
    if sharers != ALREADY_CUT:
        _cut_stage(shared, first_job, last_job, sharers)
        worker.began_ns, shared.opened_ns = now, now
    shared.should_stop = should_stop
    is_done = run_chunks(shared, worker, entries, now + limit_ns if limit_ns else 0)
    shared.should_stop = 0
    if not is_done:
        return NONE
    shared.opened_ns = 0
    return time_stage(shared)


# How a tick's script runs a stage.
HERE, ON_WORKERS, BY_PYTHON = range(3)
UNSTARTED = -2


@struct
class Crew(Struct):
    way: int
    sharers: int
    limit_ns: int
    short_ns: int  # a stage that takes longer needs a word with Python
    entries: Ptr[int]
    should_stop: int
    worked_ns: int  # what `run_stage` or `run_alone` gave, or UNSTARTED


@kernel
def try_stage(shared: SharedWorld, crew: Crew, first_job: int, last_job: int, was_long: Ptr[int]) -> bool:
    """Run a stage in the usual way. Say whether Python must begin it, or see it to its end."""
    crew.worked_ns = UNSTARTED
    if crew.way == ON_WORKERS:
        crew.worked_ns = run_stage(shared, first_job, last_job, crew.sharers, crew.limit_ns)
    elif crew.way == HERE and not was_long[0]:
        crew.worked_ns = run_alone(shared, first_job, last_job, 1, crew.limit_ns, crew.entries, crew.should_stop)
    return not 0 <= crew.worked_ns <= crew.short_ns

"""Running a stage: the coordinator opens it, workers take chunks until none is left, and all meet at a barrier.

Either side first polls, yielding its core, and then sleeps on a futex. A sleeper announces itself
before it rechecks, and a waker changes the word before it looks for sleepers, so no wake-up is lost.
"""

from tickfence.kernel import Ptr, inline, kernel
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import atomic_add, atomic_load, call_address, field
from tickfence.shm_layout.linux import now_ns, sleep_while, wake_all, yield_core
from tickfence.shm_layout.shared_world import LARGEST_CHUNK, Job, SharedWorld, WorkerState
from tickfence.shm_layout.structs import NONE

_CHUNKS_PER_WORKER = 8


def most_chunks(clusters: int, workers: int) -> int:
    """A bound on the chunks that `open_stage` cuts a job into."""
    return max(clusters // LARGEST_CHUNK + 1, _CHUNKS_PER_WORKER * workers)


@inline
def number_of(shared: SharedWorld, worker: WorkerState) -> int:
    return (int(worker) - int(shared.worker_states[0])) // size_of(WorkerState)


@inline
def _run_chunk(shared: SharedWorld, worker: WorkerState, entries: Ptr[int], job: Job, first: int) -> None:
    last = min(first + job.chunk_clusters, job.clusters)
    before = now_ns()
    for number in range(job.first_task, job.last_task):
        task = shared.tasks[number]
        worker.task = number
        kind = call_address(entries[task.entry], shared, worker, task, first, last)
        after = now_ns()
        worker.busy_ns[number] += after - before
        before = after
        if kind:
            worker.fault.kind, worker.fault.task = kind, number
            atomic_add(field(shared, "failed"), 1)
            break
    worker.task = NONE


@inline
def _can_skip(shared: SharedWorld, chunk: int) -> bool:
    """After a fault, only earlier chunks still run, so that the error can name the first entity that fails."""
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
def run_chunks(shared: SharedWorld, worker: WorkerState, entries: Ptr[int]) -> None:
    """Run this worker's share, which is the same each tick and so still in its cache; then steal from the others."""
    worker.began_ns, own = now_ns(), number_of(shared, worker)
    for turn in range(shared.worker_count):
        share, number, passed = shared.worker_states[(own + turn) % shared.worker_count].share, shared.first_job, 0
        while atomic_load(field(share, "next")) < share.end:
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
                return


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
        run_chunks(shared, worker, entries)
        worker.finished = current
        if atomic_add(field(shared, "pending"), -1) == 1 and atomic_load(field(shared, "coordinator_sleeps")):
            wake_all(field(shared, "pending"))


@kernel
def open_stage(shared: SharedWorld, first_job: int, last_job: int) -> None:
    """Cut the jobs into chunks and start the workers; with no jobs, recall them."""
    chunks = 0
    for number in range(first_job, last_job):
        job = shared.jobs[number]
        job.clusters = job.parts if job.parts else shared.tasks[job.first_task].table[0].cluster_pool.top
        job.chunk_clusters = min(job.clusters // (_CHUNKS_PER_WORKER * shared.worker_count) + 1, LARGEST_CHUNK)
        job.chunks = (job.clusters + job.chunk_clusters - 1) // job.chunk_clusters
        chunks += job.chunks
    for index in range(shared.worker_count):
        share = shared.worker_states[index].share
        share.next, share.end = chunks * index // shared.worker_count, chunks * (index + 1) // shared.worker_count
    shared.first_job, shared.last_job, shared.recalled = first_job, last_job, first_job == last_job
    shared.pending = shared.worker_count
    atomic_add(field(shared, "generation"), 1)
    if atomic_load(field(shared, "sleepers")):
        wake_all(field(shared, "generation"))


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


@kernel
def time_stage(shared: SharedWorld) -> None:
    """Share the busiest worker's time among the stage's tasks, by the time that all spent in each."""
    first, last = shared.jobs[shared.first_job].first_task, shared.jobs[shared.last_job - 1].last_task
    longest, whole = 0, 1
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


@kernel
def run_stage(shared: SharedWorld, first_job: int, last_job: int, limit_ns: int) -> bool:
    """All of a short stage in one call. If this returns False, the stage is still open, or was a recall."""
    open_stage(shared, first_job, last_job)
    if shared.recalled or not await_barrier(shared, limit_ns):
        return False
    time_stage(shared)
    return True


@kernel
def run_alone(shared: SharedWorld, first_job: int, last_job: int, entries: Ptr[int]) -> None:
    """All of a stage, in a world with no workers."""
    open_stage(shared, first_job, last_job)
    run_chunks(shared, shared.worker_states[0], entries)
    time_stage(shared)

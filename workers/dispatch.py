"""A stage's life: the coordinator opens it, workers take chunks until none is left, and all meet at a barrier.

Either side first polls, yielding its core, and then sleeps on a futex. A sleeper announces itself
before it rechecks, and a waker changes the word before it looks for sleepers, so no wake-up is lost.
"""

from tickfence.kernel import Ptr, inline, kernel
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import atomic_add, atomic_load, call_address, field
from tickfence.shm_layout.linux import now_ns, sleep_while, wake_all, yield_core
from tickfence.shm_layout.shared_world import LARGEST_CHUNK, Board, Job, Seat
from tickfence.shm_layout.structs import NONE

_CHUNKS_PER_WORKER = 8


@inline
def _run_chunk(board: Board, seat: Seat, entries: Ptr[int], job: Job, first: int) -> None:
    last = min(first + job.chunk_clusters, job.clusters)
    before = now_ns()
    for number in range(job.first_task, job.last_task):
        task = board.tasks[number]
        seat.task = number
        kind = call_address(entries[task.entry], board, seat, task, first, last)
        after = now_ns()
        seat.busy_ns[number] += after - before
        before = after
        if kind:
            seat.fault.kind, seat.fault.task = kind, number
            atomic_add(field(board, "failed"), 1)
            break
    seat.task = NONE


@inline
def _is_moot(board: Board, chunk: int) -> bool:
    """After a fault, only earlier chunks still run, so that the error can name the first entity that fails."""
    if not atomic_load(field(board, "failed")):
        return False
    earlier = False
    for index in range(board.seat_count):
        fault = board.seats[index].fault
        if fault.kind and fault.chunk < chunk:
            return True
        earlier |= fault.kind != 0
    return not earlier


@kernel
def run_chunks(board: Board, seat: Seat, entries: Ptr[int]) -> None:
    """Take one's own share, which is the same each tick and so still in this core's cache; then help the others."""
    seat.began_ns, own = now_ns(), (int(seat) - int(board.seats[0])) // size_of(Seat)
    for turn in range(board.seat_count):
        share, number, passed = board.seats[(own + turn) % board.seat_count].share, board.first_job, 0
        while atomic_load(field(share, "next")) < share.end:
            chunk = atomic_add(field(share, "next"), 1)
            if chunk >= share.end or _is_moot(board, chunk):
                break
            while chunk >= passed + board.jobs[number].chunks:
                passed += board.jobs[number].chunks
                number += 1
            seat.fault.chunk = chunk
            _run_chunk(board, seat, entries, board.jobs[number], (chunk - passed) * board.jobs[number].chunk_clusters)
            if seat.fault.kind:
                return


@kernel
def serve(board: Board, seat: Seat, entries: Ptr[int]) -> None:
    """A worker's loop, until it is recalled."""
    generation = field(board, "generation")
    while True:
        deadline = now_ns() + board.spin_ns
        while atomic_load(generation) == seat.finished:
            if now_ns() < deadline:
                yield_core()
            else:
                atomic_add(field(board, "sleepers"), 1)
                sleep_while(generation, seat.finished, 60_000_000_000)
                atomic_add(field(board, "sleepers"), -1)
        current = board.generation
        if board.recalled:
            return
        run_chunks(board, seat, entries)
        seat.finished = current
        if atomic_add(field(board, "pending"), -1) == 1 and atomic_load(field(board, "coordinator_sleeps")):
            wake_all(field(board, "pending"))


@kernel
def open_stage(board: Board, first_job: int, last_job: int) -> None:
    """Cut the jobs into chunks and start the workers; with no jobs, recall them."""
    chunks = 0
    for number in range(first_job, last_job):
        job = board.jobs[number]
        job.clusters = board.tasks[job.first_task].table[0].cluster_pool.top
        job.chunk_clusters = min(job.clusters // (_CHUNKS_PER_WORKER * board.seat_count) + 1, LARGEST_CHUNK)
        job.chunks = (job.clusters + job.chunk_clusters - 1) // job.chunk_clusters
        chunks += job.chunks
    for index in range(board.seat_count):
        share = board.seats[index].share
        share.next, share.end = chunks * index // board.seat_count, chunks * (index + 1) // board.seat_count
    board.first_job, board.last_job, board.recalled = first_job, last_job, first_job == last_job
    board.pending = board.seat_count
    atomic_add(field(board, "generation"), 1)
    if atomic_load(field(board, "sleepers")):
        wake_all(field(board, "generation"))


@kernel
def await_barrier(board: Board, limit_ns: int) -> bool:
    """Wait, for no longer than the limit, and say whether every worker has arrived."""
    pending, began = field(board, "pending"), now_ns()
    while atomic_load(pending) and now_ns() - began < board.coordinator_spin_ns:
        yield_core()
    atomic_add(field(board, "coordinator_sleeps"), 1)
    left = atomic_load(pending)
    while left and now_ns() - began < limit_ns:
        sleep_while(pending, left, limit_ns)
        left = atomic_load(pending)
    atomic_add(field(board, "coordinator_sleeps"), -1)
    return left == 0


@kernel
def time_stage(board: Board) -> None:
    """Share the busiest worker's time among the stage's tasks, by the time that all spent in each."""
    first, last = board.jobs[board.first_job].first_task, board.jobs[board.last_job - 1].last_task
    longest, whole = 0, 1
    for number in range(first, last):
        board.task_ns[number] = 0
    for index in range(board.seat_count):
        seat, own = board.seats[index], 0
        for number in range(first, last):
            own += seat.busy_ns[number]
            board.task_ns[number] += seat.busy_ns[number]
            seat.spent_ns[number] = seat.busy_ns[number]
            seat.busy_ns[number] = 0
        seat.worked_ns += own
        longest, whole = max(longest, own), whole + own
    for number in range(first, last):
        board.task_ns[number] = int(board.task_ns[number] * (longest / whole))


@kernel
def run_stage(board: Board, first_job: int, last_job: int, limit_ns: int) -> bool:
    """All of a short stage in one call. If this returns False, the stage is still open, or was a recall."""
    open_stage(board, first_job, last_job)
    if board.recalled or not await_barrier(board, limit_ns):
        return False
    time_stage(board)
    return True

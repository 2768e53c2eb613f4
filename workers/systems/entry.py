"""The loop around a system's body: over the rows of a chunk that its domain leaves to the scalar form.

It writes the columns that the system assigns in a bank other than the one that the tick began with, so a worker may
die at any instruction and lose nothing.
"""

from dataclasses import dataclass
from typing import Any

from tickfence.kernel import Ptr, i32, inline, kernel, u8
from tickfence.kernel.ops import call_c, copy_bytes, view
from tickfence.shm_layout.basics import free_buffer, up_to
from tickfence.shm_layout.shared_world import EXCEPTION_BYTES, RAISED, SharedWorld, Task, WorkerState
from tickfence.shm_layout.storage.clusters import id_at, known_id
from tickfence.shm_layout.storage.reduction import is_orderless, slots_for
from tickfence.shm_layout.storage.schema import FieldType
from tickfence.shm_layout.structs import Table
from ..dispatch import count_rows, number_of
from ..random.draws import first_state, stream_of
from ..search.site import free_site, open_site
from .banks import WrittenField
from .buffers import Buffering
from .frame import askers, buffer_of, local, site_at, word
from .lanes import LaneGroup, amounts_of
from .lists import free_list
from .scratch import free_scratch

# The symbols of the body. The scalar form gives 0 or its exception; the lane form, the bits of the lanes that finished.
BODY, INNER_BODY, LANES_BODY = "tf.body", "tf.inner", "tf.group"


@dataclass(frozen=True)
class KernelSpec:
    """The constants that specialise the loop for one system. Columns, buffers and the salt are indices of bindings."""

    domain: Any  # a `Domain`
    wrap: tuple[bool, ...]  # the axes of `me`; empty if it has no place
    words: int  # the number of bindings
    sites: int  # the number of places where it runs a query
    salt: int | None  # if it draws
    writes: tuple[tuple[int, int, Any], ...]  # the column before, the column to write, and its kind
    positions: tuple[tuple[int, int], ...]  # the columns of `pos`, before and after, if it writes that
    fields: tuple[WrittenField, ...]  # those that it writes
    written: int  # the `column_bit` of each column of theirs
    guard: Any  # a `Guard`, or None
    counts: tuple[tuple[int, FieldType], ...]  # the partials of one column of a total, and the total's type
    buffers: tuple[tuple[int, Buffering], ...]
    prefetches: tuple[tuple[Any, tuple[Any, ...]], ...]  # as `Caller.prefetch` takes them
    reads_adjacent: bool  # it runs over a raster, and looks at the cells beside `me`
    group: LaneGroup | None  # None if it has no lane form
    lanes_copy: bool  # the lane form writes every slot, so the columns need no copy first
    is_light: bool  # the lane form is short enough to compile twice
    ids: int | None  # the column of ids, if it reads that
    gathered: tuple[tuple[int, Any], ...]  # the columns that the lane form reads, with their kinds, if it takes packs
    searched: tuple[int, ...] = ()  # the tables of its spatial queries
    list_columns: int = 0
    allocates: bool = False  # from its scratch memory
    # In turns:
    turns: tuple[int, ...] = ()  # its `Window` and its `Seat`
    own_columns: tuple[tuple[int, Any, int], ...] = ()  # of `me`, to prefetch: each with its kind, and an array's width
    cells_under: tuple[tuple[int, ...], ...] = ()  # the rasters' columns, to prefetch where `me` is

    @property
    def arrays(self) -> tuple[WrittenField, ...]:
        return tuple(field for field in self.fields if field.is_array)

    @property
    def position(self) -> WrittenField:
        return next(field for field in self.fields if field.is_position)

    @property
    def writes_beside_position(self) -> tuple[tuple[int, int, Any], ...]:
        return tuple(write for write in self.writes if write[:2] not in self.positions)

    @property
    def packs_in_lanes(self) -> bool:
        return self.group is not None and self.group.takes_packs

    @property
    def lane_columns(self) -> tuple[tuple[int, Any], ...]:
        return *self.gathered, *((own, kind) for _, own, kind in self.writes)

    @property
    def withdrawn(self) -> tuple[tuple[int, Any], ...]:
        """The buffers that lanes append to entry by entry, each with its kernel that drops those of the retired."""
        return tuple((binding, kind.withdraw) for binding, kind in self.buffers if kind.withdraw)


@inline
def load_words(spec: KernelSpec, task: Task) -> None:
    for binding in up_to(spec.words):
        local(("word", binding))[0] = task.bindings[binding][0]


@inline
def begin_chunk(spec: KernelSpec, shared: SharedWorld, worker: WorkerState, task: Task) -> None:
    local("shared")[0], local("line")[0], local("lane_runs")[0], local("rows")[0] = int(shared), 0, 0, 0
    if spec.allocates and local("has_failed")[0]:
        local("has_failed")[0] = 0
        free_scratch()
    if spec.salt is not None:
        local("stream")[0] = stream_of(shared.seed, shared.tick, word(spec.salt))
    if spec.sites:
        askers().stage = worker.began_ns
    for number in up_to(spec.sites):
        open_site(site_at(number))
    for binding, kind in spec.buffers:
        buffer_of(binding).count = 0
        if kind.open:
            kind.open(binding, number_of(shared, worker))


@inline
def buffered_so_far(spec: KernelSpec) -> Any:
    """What `withdraw_retired` needs to know before lanes run."""
    return [buffer_of(binding).count for binding, _ in spec.withdrawn]


@inline
def withdraw_retired(spec: KernelSpec, counts: Any, retired: int, packed: Ptr[i32]) -> None:
    """After lanes have run, drop the commands of the slots that retired. The scalar form makes them again."""
    for index, (binding, withdraw) in enumerate(spec.withdrawn):
        withdraw(buffer_of(binding), counts[index], retired, packed)


@inline
def run_row(spec: KernelSpec, table: Table, row: int, place: int, body: str = BODY) -> int:
    """Run the scalar form for one row, at a place in its block, and give 0 or its exception."""
    local("row")[0], rows = row, spec.domain.rows_per_block
    if spec.salt is not None:
        local("draws")[0] = first_state(local("stream")[0], row if spec.domain.is_dense else known_id(table, row))
    for partials, kind in spec.counts:
        local(("subtotal", partials), kind.scalar)[0] = kind.identity
    exception = call_c(body, int)
    for partials, kind in spec.counts:
        amount = local(("subtotal", partials), kind.scalar)[0]
        slot = amounts_of(partials, kind.scalar) + (place & slots_for(kind, rows) - 1)
        slot[0] = kind.reduction.combine(slot[0], amount) if is_orderless(kind) else amount
    return exception


@inline
def report(worker: WorkerState, table: Table, row: int, exception: int) -> None:
    """Record a failure in `worker.fault`. numba's exception is the address of a pickle, then its length."""
    fault = worker.fault
    fault.cluster, fault.entity_id, fault.line = row >> 6, id_at(table, row), local("line")[0]
    fault.number, local("has_failed")[0] = local("blamed")[0], 1
    size = view(exception, i32)[2] if exception > 0 else 0
    fault.exception_size = size if size <= EXCEPTION_BYTES else 0
    if fault.exception_size:
        copy_bytes(fault.exception, view(exception, Ptr[u8])[0], size)


@inline
def post_buffers(spec: KernelSpec, shared: SharedWorld, worker: WorkerState, table: Table) -> int:
    """Give 0, or the kind of a fault."""
    for binding, buffering in spec.buffers:
        if buffering.post:
            fault = buffering.post(*buffering.constants, binding, shared, worker, table)
            if fault:
                return fault
    return 0


@kernel
def run_system(spec: KernelSpec, shared: SharedWorld, worker: WorkerState, task: Task, first: int, last: int) -> int:
    load_words(spec, task)
    begin_chunk(spec, shared, worker, task)
    table = task.table[0]
    for row, place in spec.domain.scalar_rows(spec, shared, table, first, last):
        exception = run_row(spec, table, row, place)
        if exception:
            report(worker, table, row, exception)
            return RAISED
    fault = post_buffers(spec, shared, worker, table)
    if fault:
        worker.fault.cluster = first
        return fault
    worker.lane_runs += local("lane_runs")[0]
    count_rows(shared, worker, task, local("rows")[0])
    return 0


@kernel
def release(spec: KernelSpec) -> None:
    """Free the private buffers and forget what it has learnt of the world, before the code is unloaded or reused."""
    for name in ("fallback_score", "scalar_left", "searching", "groups", "untested", "last_untested", "lately_lost"):
        local(name)[0] = 0
    for number in up_to(spec.sites):
        free_site(site_at(number))
    for binding, _ in spec.buffers:
        free_buffer(buffer_of(binding).buffer)
    for number in up_to(spec.list_columns):
        free_list(number)
    if spec.allocates:
        free_scratch()

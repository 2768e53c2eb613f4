"""`ctx.spawn`. A newborn is a record in a log until the fence, which gives it an id and a slot."""

import ctypes
from typing import Any

import numpy as np

from tickfence.effects.access import Access
from tickfence.effects.bindings import TableOf
from tickfence.effects.compiled import names_written
from tickfence.effects.resources import Births
from tickfence.kernel import Vec, f32, inline, kernel
from tickfence.kernel.calling import preload
from tickfence.kernel.ops import view, zero_bytes
from tickfence.merges.logs import SystemLog
from tickfence.merges.merge import FEW, Merge, Merged, MergeOrder, MergeScope, RunJobs
from tickfence.model.rasters import require_mortal
from tickfence.model.rules import Refusal, require_points
from tickfence.shm_layout.basics import entry_of
from tickfence.shm_layout.shared_world import BORN_MISPLACED, BirthLog, SharedWorld, WorkerState
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.storage.clusters import id_at
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import ID_WORD, NONE, Log, Record, Table
from tickfence.workers.commands.logs import new_entry, post
from tickfence.workers.movement.survey import locate
from tickfence.workers.script import Action, native
from tickfence.workers.systems.buffers import Buffering
from tickfence.workers.systems.frame import accessor, bound, buffer_of
from tickfence.workers.systems.lanes import LaneGroup
from tickfence.workers.systems.records import begin_in_lanes
from .interface.immediate import declare_immediate_birth, give_birth
from .interface.operation import (
    Call,
    Caller,
    Declared,
    EntityOf,
    OrNone,
    RecordOf,
    Scalar,
    Value,
    archetype_of,
    operation,
)


@inline
def _begin_in_lanes(group: LaneGroup, log: int, own_table: int, their_table: int, active: Vec, rows: Vec) -> Vec:
    return begin_in_lanes(group, _begin_newborn, (log, own_table, their_table), active, (rows,))


@accessor(_begin_in_lanes)
def _begin_newborn(log: int, own_table: int, their_table: int, own_row: int) -> int:
    """Append a zeroed record, whose id is its parent's until the fence, and give its offset."""
    records, stride = buffer_of(log), bound(log, Log).stride
    record = new_entry(records, stride, Record)
    zero_bytes(record, stride)
    record.cell, record.table = NONE, bound(their_table, Table).number
    view(record, int)[ID_WORD] = id_at(bound(own_table, Table), own_row)
    return (records.count - 1) * stride


@inline
def _post(log: int, shared: SharedWorld, worker: WorkerState, table: Table) -> int:
    """Give each newborn its cell first. One that has no place in the grid is a fault."""
    records = buffer_of(log)
    for index in range(records.count):
        record = view(records.buffer.data + index * bound(log, Log).stride, Record)[0]
        if not locate(shared.tables[record.table][0], record):
            worker.fault.entity_id, worker.fault.table = view(record, int)[ID_WORD], record.table
            return BORN_MISPLACED
    post(records, bound(log, Log))
    return 0


@kernel
def _order_births(births: BirthLog) -> None:
    """Sort one system's spawns by the parent's id, then in call order, so that ids do not depend on the workers."""
    log = births.log[0]
    for index in range(log.count):
        births.order[index].key, births.order[index].value = view(entry_of(log, index, Record), int)[ID_WORD], index
    sort_pairs(births.order, births.order + log.count, log.count)


class BirthsMerge(Merge):
    order = MergeOrder.BIRTHS
    births: Any  # its `BirthLog`, which the plan gives it from the list that the fence reads

    def __init__(self, scope: MergeScope) -> None:
        self.archetypes = names_written([scope.step.built], Births, planned=True)
        stride = max(scope.rows(name).schema.record.itemsize for name in self.archetypes)
        self.log, self._order = SystemLog(scope.arena, scope.new(Log), stride), np.zeros((2 * FEW, 2), np.int64)
        self.word = scope.holding(ctypes.addressof(self.log.log))
        preload(_order_births)

    def merging_few(self) -> list[Action]:
        self.births.order = self._order.ctypes.data
        return [native(_order_births, self.births)]

    def merge(self, run_jobs: RunJobs | None) -> None:
        if count := self.log.log.count:
            if len(self._order) < 2 * count:
                self._order = np.empty((3 * count, 2), np.int64)
            self.births.order = self._order.ctypes.data
            _order_births(self.births)


class SpawnLog(Merged):
    buffering = Buffering(post=_post, has_records=True)

    def new_merge(self, scope: MergeScope) -> Merge:
        return BirthsMerge(scope)


def declare_birth(access: Access, schema: Schema) -> RecordOf:
    access.write(Births(schema.name))
    return RecordOf(schema, access.bind(SpawnLog()))


def begin_birth(c: Caller, parent: Schema, schema: Schema) -> Scalar:
    """Begin a newborn's record, and give its offset."""
    return c.call(_begin_newborn, (SpawnLog(), TableOf(parent.name), TableOf(schema.name)), int, c.row())


@operation
def spawn(access: Access, archetype: Declared, pos: OrNone = None) -> Call:
    schema = access.declare(archetype_of("spawn", archetype))
    require_mortal("spawn", schema)
    if schema.has_geometry:
        raise Refusal(f"A {schema.name} has a geometry, which no system can make. Use `world.spawn`, in a hook.")
    if schema.ends:
        raise Refusal(f"{schema.name} is a link, and needs its ends. Use `ctx.link({schema.name}, source, target)`.")
    if pos:
        require_points("spawn(..., pos)", schema, pos=pos)
    elif schema.dims:
        raise Refusal(f"A new {schema.name} needs a position: `ctx.spawn({schema.name}, pos=...)`.")
    if access.in_turns:
        declare_immediate_birth(access, schema)
        kind = float if schema.has_remainder else f32
        born = EntityOf(schema, is_newborn=True)
        return Call(born, lambda c, _, place: give_birth(c, schema, c.vector_parts(place, kind) if pos else []))

    def run(c: Caller, _: Value, place: Value) -> tuple[Scalar, dict[str, Value]]:
        return begin_birth(c, access.me, schema), {"pos": place} if pos else {}

    return Call(declare_birth(access, schema), run)

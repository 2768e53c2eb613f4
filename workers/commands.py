"""Deferred commands, applied when a system ends: spawns, destroys, adds and claims.

A worker gathers them privately and appends them to the system's log after each chunk. One entity's
commands stay together and in order, so a stable sort by caller undoes the workers' interleaving.
"""

from typing import Any

from tickfence.kernel import Struct, inline, struct, u8
from tickfence.kernel.ops import view
from tickfence.shm_layout.basics import Buffer, append_entries, room_for
from tickfence.shm_layout.structs import Log, Table


@struct
class Command(Struct):
    caller_id: int
    caller: int  # a handle
    target: int  # a handle
    amount: int  # the bits of an int or a float


@struct
class CommandBuffer(Struct):
    buffer: Buffer
    count: int


@inline
def handle(table: Table, row: int) -> int:
    """An entity anywhere in the world, until the next fence."""
    return table.number << 32 | row


@inline
def row_in(entity: int) -> int:
    return entity & 0xFFFFFFFF


@inline
def table_in(entity: int) -> int:
    return entity >> 32


@inline
def new_entry(commands: CommandBuffer, log: Log, kind: Any) -> Any:
    commands.count += 1
    return view(room_for(commands.buffer, commands.count * log.stride, u8) + (commands.count - 1) * log.stride, kind)[0]


@inline
def post(commands: CommandBuffer, log: Log) -> None:
    append_entries(log, commands.buffer.data, commands.count)

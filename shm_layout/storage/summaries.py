"""Summaries: what is known of each cluster of a table, so that a tick can pass over it. No result depends on one.

An entry of zero means that nothing is known. So whoever changes a cluster may always *forget* it, and must unless it
keeps the summaries true itself, as systems do. There are two sorts.

- An *agreement* tells where a field is the same in banks 0 and 1. Its entry has a bit for each *octet* of eight slots.
- An *alarm* serves one system's guard. Its entry is the first tick at which a row of the cluster may pass that.
"""

import ctypes
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Ptr, Struct, i32, inline, kernel, struct, u8
from tickfence.kernel.ops import view, zero_bytes
from ..structs import NONE, Table
from .arena import Arena, Block, array_at

AGREED = 255
# A wide array's agreement is AGREED, PARTLY or 0. If PARTLY, its details have a byte of differing octets per column.
PARTLY = 1
WIDEST_NARROW = 16  # columns; the processor can follow a stream for each at once
NEVER = 2**31 - 1
EPOCH_BITS = 30  # an alarm's entries hold these low bits of a tick, and the others count among its inputs


@struct
class Summary(Struct):
    next: int  # the address of the table's next, or 0
    entries: Ptr[u8]
    details: Ptr[u8]  # more bytes for each cluster, in which a stale bit does no harm
    # Of an agreement:
    column: int  # the field's first; NONE in an alarm
    width: int
    # Of an alarm, whose details are the rows that something has arrived for:
    followed: int  # the `column_bit` of each column that the guard reads
    inputs: int  # a hash of the other numbers that it reads,
    changed_at: int  # and the last tick in which that changed
    wakes_all: int  # so much has arrived that the details do not list it


def column_bit(column: int) -> int:
    return 1 << column % 63


@inline
def summaries_of(table: Table) -> Iterator[Summary]:
    address = table.summaries
    while address:
        yield view(address, Summary)[0]
        address = view(address, Summary)[0].next


@inline
def agreement_of(table: Table, column: int) -> Ptr[u8]:
    """The entries of the agreement of the field that begins at a column; null if it has none."""
    entries = view(0, u8)
    for summary in summaries_of(table):
        if summary.column == column:
            entries = summary.entries
    return entries


@inline
def ticks_of(alarm: Summary) -> Ptr[i32]:
    return view(alarm.entries, i32)


@inline
def arrivals_of(alarm: Summary) -> Ptr[int]:
    return view(alarm.details, int)


@inline
def wake(alarm: Summary, row: int) -> None:
    """Note that something has arrived for a row."""
    ticks_of(alarm)[row >> 6] = 0
    arrivals_of(alarm)[row >> 6] |= 1 << (row & 63)


@inline
def is_crowded(alarm: Summary, table: Table, arrivals: int) -> bool:
    """Whether so much has arrived that the workers ask every row sooner than one process lists them. Then all wake."""
    alarm.wakes_all |= 8 * arrivals > table.population
    return alarm.wakes_all != 0


@inline
def octet_of(row: int) -> int:
    return 1 << (row >> 3 & 7)


@inline
def octets_in(slots: int) -> int:
    """A bit for each byte of a mask that is not zero."""
    low = 0x7F7F7F7F7F7F7F7F
    return ((((slots & low) + low | slots) & ~low) >> 7) * 0x0102040810204080 >> 56


@inline
def slots_in(octets: int) -> int:
    """The mask of all the slots of some octets."""
    return ((((octets * 0x0101010101010101 & 0x8040201008040201) + 0x7F7F7F7F7F7F7F7F) >> 7) & 0x0101010101010101) * 255


@inline
def note_element(agreement: Summary, row: int, element: int) -> None:
    """Note a write to one number of a wide array. The cluster's entry must not stay AGREED."""
    agreement.details[(row >> 6) * agreement.width + element] |= octet_of(row)


@inline
def forget_cluster(summary: Summary, cluster: int) -> None:
    if summary.column == NONE:
        ticks_of(summary)[cluster] = 0
    else:
        summary.entries[cluster] = 0


@inline
def forget_range(summary: Summary, first: int, last: int) -> None:
    size = 4 if summary.column == NONE else 1
    zero_bytes(summary.entries + size * first, size * (last - first))


@kernel
def forget_all(table: Table) -> None:
    for summary in summaries_of(table):
        forget_range(summary, 0, table.cluster_pool.top)


@dataclass
class _Kept:
    summary: Summary
    entries: Block
    details: Block
    detail_bytes: int
    holders: int = 0

    @property
    def entry_type(self) -> Any:
        return np.dtype(np.int32 if self.summary.column == NONE else np.uint8)

    def resize(self, clusters: int, resize: Callable[[Block, int], None]) -> None:
        resize(self.entries, (clusters + 64) * self.entry_type.itemsize)  # kernels read up to 64 at a time
        self.summary.entries = self.entries.address
        resize(self.details, clusters * self.detail_bytes + 64 * bool(self.detail_bytes))
        self.summary.details = self.details.address


class Summaries:
    """The coordinator's owner of one table's summaries. Each is made when a plan first asks for it."""

    def __init__(self, arena: Arena, table: Table) -> None:
        self._arena, self._table = arena, table
        self._kept: dict[Hashable, _Kept] = {}
        self._spare: list[_Kept] = []  # of alarms that no plan holds

    def _keep(self, key: Hashable, summary: Summary, detail_bytes: int) -> _Kept:
        if key not in self._kept:
            arena = self._arena
            kept = self._spare.pop() if self._spare else _Kept(arena.new(Summary), arena.block(), arena.block(), 0)
            ctypes.pointer(kept.summary)[0], kept.detail_bytes = summary, detail_bytes
            kept.resize(self._table.cluster_pool.capacity, Block.grow)
            self._kept[key] = kept
            self._chain()
        return self._kept[key]

    def _chain(self) -> None:
        address = 0
        for kept in self._kept.values():
            kept.summary.next, address = address, ctypes.addressof(kept.summary)
        self._table.summaries = address

    def agreement(self, columns: range) -> Summary:
        """That of the field with these columns, which lasts until the table's fields change."""
        first, width = columns[0], len(columns)
        return self._keep(first, Summary(column=first, width=width), width if width > WIDEST_NARROW else 0).summary

    def hold_alarm(self, key: Hashable, followed: int, has_arrivals: bool) -> Summary:
        """The alarm of this key, which lasts until each call is matched by `drop_alarm`."""
        kept = self._keep(key, Summary(column=NONE, followed=followed), 8 * has_arrivals)
        kept.holders += 1
        return kept.summary

    def drop_alarm(self, key: Hashable) -> None:
        if kept := self._kept.get(key):
            kept.holders -= 1
            if not kept.holders:
                self._drop(key)

    def _drop(self, key: Hashable) -> None:
        kept = self._kept.pop(key)
        self._chain()
        kept.entries.clear()
        kept.details.clear()
        self._spare.append(kept)

    def drop_agreements(self) -> None:
        """The columns have other numbers now."""
        for key in [key for key, kept in self._kept.items() if kept.summary.column != NONE]:
            self._drop(key)
        self.forget()

    def resize(self, clusters: int, resize: Callable[[Block, int], None]) -> None:
        for kept in self._kept.values():
            kept.resize(clusters, resize)

    def forget(self, clusters: NDArray[np.int64] | slice = slice(None)) -> None:
        for kept in self._kept.values():
            array_at(kept.entries.address, kept.entry_type, self._table.cluster_pool.capacity)[clusters] = 0

    def agreeing(self, rows: NDArray[np.int64]) -> Iterator[tuple[range, NDArray[np.int64]]]:
        """For each agreement that has any: some columns, and those of the rows in which they are said to agree."""
        clusters, octets = rows >> 6, rows >> 3 & 7
        for kept in (each for each in self._kept.values() if each.summary.column != NONE):
            first, width, top = kept.summary.column, kept.summary.width, self._table.cluster_pool.top
            entries = kept.entries.array(np.uint8, top)[clusters]
            if width <= WIDEST_NARROW:
                found = [(range(first, first + width), rows[entries >> octets & 1 != 0])]
            else:
                differing = kept.details.array(np.uint8, top * width).reshape(top, width)
                agree = [
                    (entries == AGREED) | (entries == PARTLY) & (each[clusters] >> octets & 1 == 0)
                    for each in differing.T
                ]
                found = [(range(first + at, first + at + 1), rows[chosen]) for at, chosen in enumerate(agree)]
            yield from (each for each in found if len(each[1]))

    def release(self) -> None:
        self._table.summaries = 0
        while self._kept:
            kept = self._kept.popitem()[1]
            kept.entries.clear()
            kept.details.clear()

"""The merges of totals: a partial for each block of rows, and for an array total a set of bins for each worker."""

import ctypes
from dataclasses import dataclass
from typing import Any

from tickfence.workers.commands.histograms import Bins, merge_bins, words_per_bin
from tickfence.workers.script import native, on_change, word_of, zero_words
from tickfence.workers.systems.buffers import Buffering
from tickfence.workers.systems.elements import open_bins
from .merge import Merge, MergeActions, Merged, MergeOrder, MergeScope, RunJobs
from .serial import merge_totals

_LINE = 16  # words between two workers' bins, so that they share no cache line


@dataclass(frozen=True)
class Partials(Merged):
    """For each block of an archetype, what a system adds to one column of a total."""

    name: str
    column: int
    archetype: str

    def new_merge(self, scope: MergeScope) -> Merge:
        return _PartialsMerge(scope, self)


class _PartialsMerge(Merge):
    order = MergeOrder.TOTALS

    def __init__(self, scope: MergeScope, binding: Partials) -> None:
        kind, columns = scope.total(binding.name)
        self._table, self._memory = scope.rows(binding.archetype).table, scope.arena.block()
        self._address, self._total = scope.new(ctypes.c_int64), columns[binding.column :].ctypes.data
        self._merge = merge_totals.loaded(kind)  # type: ignore[attr-defined]
        self.word = ctypes.addressof(self._address)

    def _fit(self) -> None:
        self._memory.grow(8 * (self._table.cluster_pool.capacity + 32))  # the merge reads 32 at a time
        self._address.value = self._memory.address

    def actions(self, run_jobs: RunJobs) -> MergeActions:
        fitting = on_change([word_of(self._table.cluster_pool, "capacity")], self._fit)
        return MergeActions([fitting], [native(self._merge, self.word, self._table, self._total)])

    def release(self) -> None:
        self._memory.clear()


@dataclass(frozen=True)
class BinsOf(Merged):
    """The `Bins` through which a system adds to an array total."""

    name: str
    buffering = Buffering(open=open_bins)

    def new_merge(self, scope: MergeScope) -> Merge:
        return _BinsMerge(scope, self.name)


class _BinsMerge(Merge):
    order = MergeOrder.TOTALS

    def __init__(self, scope: MergeScope, name: str) -> None:
        kind, self._total = scope.total(name)
        self._bins: Any = scope.new(Bins)
        self._bins.per_worker = kind.width * words_per_bin(kind.scalar) + _LINE
        self._workers, self._memory = scope.shared.worker_count, scope.arena.block()
        self._merge = merge_bins.loaded(kind.scalar)  # type: ignore[attr-defined]
        self.word = scope.holding(ctypes.addressof(self._bins))

    def actions(self, run_jobs: RunJobs) -> MergeActions:
        words = self._workers * self._bins.per_worker
        self._memory.grow(8 * words)
        self._bins.words = self._memory.address
        merging = native(self._merge, self._bins, self._workers, len(self._total), self._total)
        return MergeActions([native(zero_words, self._memory.address, words)], [merging])

    def release(self) -> None:
        self._memory.clear()

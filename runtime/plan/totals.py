"""The totals of a plan: their words in shared memory, and a journal of them for the ticks of one run."""

import ctypes
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Ptr, kernel
from tickfence.kernel.ops import copy_bytes
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.schema import FieldType
from tickfence.workers.script import Action, copy_words, native

_JOURNAL_WORDS, _MOST_TICKS = 1 << 14, 1 << 11


@kernel
def _note(shared: SharedWorld, first_tick: Ptr[int], journal: Ptr[int], words: Ptr[int], count: int) -> None:
    copy_bytes(journal + count * (shared.tick - first_tick[0]), words, 8 * count)


class PlanTotals:
    def __init__(self, types: dict[str, FieldType], new: Callable[[Any], Any]) -> None:
        ends = list(itertools.accumulate((kind.width for kind in types.values()), initial=0))
        self._spans = {
            name: (kind, slice(*span))
            for (name, kind), span in zip(types.items(), itertools.pairwise(ends), strict=True)
        }
        self._words, self._first_tick = np.frombuffer(new(ctypes.c_int64 * ends[-1]), np.int64), ctypes.c_int64()
        self.most_ticks = min(_JOURNAL_WORDS // (ends[-1] + 1) + 1, _MOST_TICKS)  # of one run
        self._starts, self._journal = np.zeros_like(self._words), np.empty((self.most_ticks, ends[-1]), np.int64)
        self.columns = self._columns_in(self._words)
        self._noted = self._columns_in(self._journal)
        self.kept: dict[str, Any] = {}
        self._has_kept = False  # in debug mode, a system may take one out
        self._start_at({})

    def _columns_in(self, words: NDArray[np.int64]) -> dict[str, tuple[FieldType, NDArray[Any]]]:
        return {name: (kind, words[..., span].view(kind.dtype)) for name, (kind, span) in self._spans.items()}

    def _start_at(self, kept: dict[str, Any]) -> None:
        for name, (kind, columns) in self._columns_in(self._starts).items():
            columns[:] = np.ravel(kept[name]) if name in kept else kind.identity

    def open(self, tick: int, kept: dict[str, Any]) -> None:
        """Begin a run. In each of its ticks, the totals in `kept` start at those values."""
        if kept or self._has_kept:
            self._start_at(kept)
        self.kept, self._has_kept, self._first_tick.value = kept, bool(kept), tick

    def starting(self) -> list[Action]:
        return [native(copy_words, self._words, self._starts, len(self._words))] * bool(self._spans)

    def noting(self, shared: SharedWorld) -> list[Action]:
        return [native(_note, shared, self._first_tick, self._journal, self._words, len(self._words))] * bool(
            self._spans
        )

    def now(self) -> dict[str, Any]:
        return {name: kind.from_numpy(columns) for name, (kind, columns) in self.columns.items()}

    def after(self, ticks: int) -> dict[str, Any]:
        """Their values after so many ticks of the run."""
        return {name: kind.from_numpy(rows[ticks - 1]) for name, (kind, rows) in self._noted.items()}

    def series(self, ticks: int) -> dict[str, NDArray[Any]]:
        return {name: rows[:ticks].reshape(ticks, *kind.shape) for name, (kind, rows) in self._noted.items()}

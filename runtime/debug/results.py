"""The value of a query in debug mode."""

import functools
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from tickfence.model.context import Query
from tickfence.model.source.bytecode import instructions_of
from tickfence.operations.interface.asking import SAMPLE_SIZE
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.store import Store
from .caller import given
from .numbers import Whole

Find = Callable[[], list[tuple[int, Any]]]  # gives each result in order, after its hit


class Results(Query[Any]):
    def __init__(
        self, name: str, find: Find, sample: Callable[["Results", int], "Results"], mortal: Rows | None
    ) -> None:
        """`sample(results, k)` draws from these results. `mortal` is their table, if turns can destroy any."""
        self._name, self.find, self._sample, self._mortal = name, find, sample, mortal
        self.sample_of_some = sample  # the same, for those that pass a test

    def _is_living(self, row: int) -> bool:
        return not isinstance(self._mortal, Store) or bool(self._mortal.clusters["live"][row >> 6] >> (row & 63) & 1)

    def __iter__(self) -> Iterator[Any]:
        return (item for hit, item in self.find() if self._is_living(hit))

    def __repr__(self) -> str:
        return f"<query of {self._name}: {list(self)}>"

    def count(self) -> int:
        return Whole(len(self.find()))

    def sample(self, k: int) -> "Results":
        SAMPLE_SIZE.check(given(k))
        return self._sample(self, k)

    def _of(self, kept: list[tuple[int, Any]]) -> "Results":
        def find() -> list[tuple[int, Any]]:
            return [(hit, item) for hit, item in kept if self._is_living(hit)]

        return Results(self._name, find, self.sample_of_some, self._mortal)

    def where(self, test: Callable[[Any], object]) -> "Results":
        return self._of([(hit, item) for hit, item in self.find() if test(item)])


@functools.cache
def _is_sampled_at_once(code: CodeType, call: int) -> bool:
    following = next(step for step in instructions_of(code) if step.offset > call and step.opname != "EXTENDED_ARG")
    return following.opname in ("LOAD_METHOD", "LOAD_ATTR") and following.argval == "sample"


class Everyone(Results):
    """`ctx.all`. As in compiled code, a sample does not list it, nor does `.where(test).sample(k)`."""

    draw: Callable[[int], Results]
    seek: Callable[[Callable[[Any], object], int], list[tuple[int, Any]]]

    def sample(self, k: int) -> Results:
        SAMPLE_SIZE.check(given(k))
        return self.draw(k)

    def where(self, test: Callable[[Any], object]) -> Results:
        caller = sys._getframe(1)
        if not _is_sampled_at_once(caller.f_code, caller.f_lasti):
            return super().where(test)
        return Results(self._name, list, lambda _, k: self._of(self.seek(test, k)).sample(k), self._mortal)

"""The value of a query in debug mode."""

import functools
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from tickfence.errors import ModelError
from tickfence.model.context import Query
from tickfence.model.rules import NO_TEST, NOTHING_NEXT
from tickfence.model.source.bytecode import instructions_of
from tickfence.operations.interface.asking import SAMPLE_SIZE
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.store import Store
from ..caller import given
from ..numbers import Whole
from .sifting import Found, Sifter, Test

Find = Callable[[], Found]
Sample = Callable[["Results", int], "Results"]


def require_test(test: Any, what: str = "`.where`", start: str = ".where(") -> None:
    if not callable(test):
        raise ModelError(NO_TEST.format(what=what, start=start))


class Results(Query[Any]):
    def __init__(self, sifter: Sifter, find: Find, sample: Sample | None, mortal: Rows | None) -> None:
        """`sample` is the query's own way to draw evenly. `mortal` is their table, if turns can destroy any."""
        self._sifter, self.find, self._sample, self._mortal = sifter, find, sample, mortal

    def _is_living(self, row: int) -> bool:
        return not isinstance(self._mortal, Store) or bool(self._mortal.clusters["live"][row >> 6] >> (row & 63) & 1)

    def __iter__(self) -> Iterator[Any]:
        return (item for hit, item in self.find() if self._is_living(hit))

    def __next__(self) -> Any:
        for item in self:
            return item
        raise StopIteration(NOTHING_NEXT)

    def __repr__(self) -> str:
        return f"<query of {self._sifter.schema.name}: {list(self)}>"

    def count(self) -> int:
        return Whole(len(self.find()))

    def _finder(self, kept: Found) -> Find:
        return lambda: [(hit, item) for hit, item in kept if self._is_living(hit)]

    def holding(self, kept: Found) -> "Results":
        return Results(self._sifter, self._finder(kept), None, self._mortal)

    def _sifted(self, k: int, weight: Any) -> Found:
        return self._sifter.sample(self.find(), k, weight)

    def sample(self, k: int, weight: Any = None) -> "Results":
        SAMPLE_SIZE.check(given(k))
        return self._sample(self, k) if self._sample and weight is None else self.holding(self._sifted(k, weight))

    def where(self, test: Test) -> "Results":
        require_test(test)
        return self.holding([(hit, item) for hit, item in self.find() if test(item)])


@functools.cache
def _is_refined_at_once(code: CodeType, call: int) -> bool:
    following = next(step for step in instructions_of(code) if step.offset > call and step.opname != "EXTENDED_ARG")
    return following.opname in ("LOAD_METHOD", "LOAD_ATTR") and following.argval in ("sample", "where")


class Everyone(Results):
    """`ctx.all`, or those of it that pass. A sample draws from the whole table, and tests only what it draws."""

    _passes: Test = staticmethod(lambda _: True)

    def _sifted(self, k: int, weight: Any) -> Found:
        return self._sifter.seek(self._passes, k, weight)

    def where(self, test: Test) -> Results:
        require_test(test)
        caller, some = sys._getframe(1), Everyone(self._sifter, list, None, self._mortal)
        some.find = lambda: [(hit, item) for hit, item in self.find() if test(item)]
        some._passes = lambda item: self._passes(item) and test(item)
        if not _is_refined_at_once(caller.f_code, caller.f_lasti):
            kept = some.find()
            some.find, some._passes = self._finder(kept), {item for _, item in kept}.__contains__
        return some

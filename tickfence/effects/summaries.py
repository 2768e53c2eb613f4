"""The bindings of a table's summaries, through which a system copies only what differs and passes over the idle."""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.storage.summaries import Summaries
from tickfence.workers.script import native, set_word, word_of
from .bindings import Binding, Scope


def _summaries(scope: Scope, archetype: str) -> Summaries:
    return cast(Store, scope.rows(archetype)).summaries


@dataclass(frozen=True)
class AgreementOf(Binding):
    """The `Summary` of where a field is the same in banks 0 and 1."""

    archetype: str
    field: str

    def value(self, scope: Scope) -> int:
        columns = scope.rows(self.archetype).schema.columns_of(self.field)
        return ctypes.addressof(_summaries(scope, self.archetype).agreement(columns))


class Arrivals(Binding):
    """What may give some rows work in a tick, such as their events. It is the first input of a query for those."""

    needs_ids = False  # whether `waker` looks rows up by their ids

    def waker(self) -> Callable[[int, int, int], object]:
        """A kernel of this word, a `Table` and an alarm, which wakes each row that may have work."""
        raise NotImplementedError


@dataclass(frozen=True)
class AlarmOf(Binding):
    """The `Summary` of when each cluster may next pass this system's guard."""

    archetype: str
    followed: int
    arrivals: tuple[Arrivals, ...]

    def value(self, scope: Scope) -> int:
        """A system's passes share one alarm, unless they would take each other's arrivals."""
        built, summaries = scope.step.built, _summaries(scope, self.archetype)
        key = id(built.parts), built.namesakes if self.arrivals else None
        alarm = summaries.hold_alarm(key, self.followed, bool(self.arrivals))
        scope.on_release(functools.partial(summaries.drop_alarm, key))
        addresses = ctypes.addressof(scope.rows(self.archetype).table), ctypes.addressof(alarm)
        if self.arrivals:
            scope.before_stage(native(set_word, word_of(alarm, "wakes_all"), 0))
        for source in self.arrivals:
            scope.before_stage(native(source.waker(), source.value(scope), *addresses))
        return addresses[1]

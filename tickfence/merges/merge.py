"""The interface of a merge, which applies a system's effects on others after its stage, and of its binding."""

import ctypes
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from tickfence.effects.bindings import Binding, Scope
from tickfence.effects.schedule import Step
from tickfence.kernel.calling import code_of
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.storage.rows import Rows
from tickfence.workers.commands.logs import PARTITIONS
from tickfence.workers.program import Code
from tickfence.workers.script import Action, Native, is_above, native, set_word, unless, word_of

RunJobs = Callable[[range], None]  # has the workers run some jobs of the tick's plan
PARALLEL_FROM = 8192  # commands; fewer are merged before sleeping workers would wake
FEW = 256  # commands, which every log has room for, and which a script merges without Python


class TryAgain(Exception):
    """Raised by a merge whose plan did not suit this tick, which is then undone and runs again."""


class MergeScope(Scope, Protocol):
    """What a new merge may use: its scheduled system, the arena, and the tables that the system runs over."""

    step: Step
    arena: Arena
    callers: list[Rows]  # the tables that the system runs over


class MergeKernel:
    """A kernel of a merge that workers can share by partitions. It finds its struct in `shared.merging`."""

    def __init__(self, name: str, store: Rows, kernel: Any, *constants: Any) -> None:
        """Load the kernel. `name` and `store` serve only to tell a user where a worker died."""
        self.name, self.store, self.code = name, store, Code(code_of(kernel, *constants))
        self.jobs = range(0)  # its job in the plan
        self._function = kernel.loaded(*constants)

    def run(self, shared: SharedWorld, subject: Any, commands: int, run_jobs: RunJobs | None) -> None:
        """Point `shared.merging` at `subject`, and run the kernel: on the workers if commands are many, or here."""
        shared.merging = ctypes.addressof(subject)
        if run_jobs and commands >= PARALLEL_FROM:
            run_jobs(self.jobs)
        else:
            self._function(ctypes.addressof(shared), 0, 0, 0, PARTITIONS)

    def running_here(self, shared: SharedWorld, subject: Any) -> list[Action]:
        pointing = native(set_word, word_of(shared, "merging"), ctypes.addressof(subject))
        return [pointing, native(self._function, shared, 0, 0, 0, PARTITIONS)]


def has_many(log: Any) -> Native:
    """Whether a `Log` has more than a few entries."""
    return native(is_above, word_of(log, "count"), ctypes.c_int64(min(FEW, PARALLEL_FROM - 1)))


class MergeOrder(enum.IntEnum):
    """The order of one system's merges. Rounds come after deaths, as they pass over the destroyed."""

    TOTALS = enum.auto()
    DEATHS = enum.auto()
    ASSIGNMENTS = enum.auto()
    FIELDS = enum.auto()
    ROUNDS = enum.auto()
    BIRTHS = enum.auto()


class MergeActions(NamedTuple):
    begin: Sequence[Action]
    merge: Sequence[Action]
    commit: Sequence[Action] = ()


class Merge:
    """The merge of one kind of effect of one scheduled system. It owns its memory, and runs in the coordinator."""

    order: MergeOrder
    word: int  # the address of the word that the system's kernel reads
    kernels: tuple[MergeKernel, ...] = ()  # those that workers can share
    log: Any = None  # a `SystemLog`, if it has one. If that overflows, it grows and the tick runs again

    def begin(self) -> None:
        """Make ready for an attempt at a tick."""
        if self.log:
            self.log.begin()

    def merge(self, run_jobs: RunJobs | None) -> None:
        """Apply the effects, once the system's stage has ended. Without `run_jobs`, all runs in this process."""
        raise NotImplementedError

    def actions(self, run_jobs: RunJobs) -> MergeActions:
        """`begin`, `merge` and `commit` as parts of a tick's script. Override it to keep more out of Python."""
        commit: list[Action] = [self.commit] * (type(self).commit is not Merge.commit)
        merging, few = functools.partial(self.merge, run_jobs), self.merging_few()
        begin = [*self.fitting(), *self.beginning()]
        return MergeActions(begin, unless(has_many(self.log.log), few, merging) if few else [merging], commit)

    def fitting(self) -> list[Action]:
        """What follows the sizes of tables. It is never skipped, or it would miss a change and the change back."""
        return []

    def beginning(self) -> list[Action]:
        is_plain = type(self).begin is Merge.begin and self.merging_few()
        return self.log.beginning() if is_plain else [self.begin]

    def merging_few(self) -> list[Action]:
        """What `merge` does if the log has at most `FEW` entries, if kernels alone can do it."""
        return []

    def commit(self) -> None:
        """Forget how to undo, as the tick stands."""

    def undo(self) -> None:
        """Take back `merge`, however far it came."""

    def release(self) -> None:
        if self.log:
            self.log.release()


class Merged(Binding):
    """A binding whose word belongs to a merge. The parts of one system share the merge of an equal binding."""

    def new_merge(self, scope: MergeScope) -> Merge:
        raise NotImplementedError

    def address(self, scope: Scope) -> int:
        return scope.merge_for(self).word

    def reserve(self, scope: Scope, entries: int) -> None:
        if log := scope.merge_for(self).log:
            log.reserve(log.log.count + entries)

"""Bindings. Each names one 64-bit word that a system's kernel reads when it starts.

So one kernel fits any schedule, and a change of schedule or of a parameter compiles nothing. The bindings of commands
are in `merges/`, and an operation may define its own.
"""

import ctypes
import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from numpy.typing import NDArray

from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import FieldType
from tickfence.workers.systems.buffers import Buffering
from .resources import Resource


class Bank(enum.Enum):
    """Which of a column's banks a system means."""

    OWN = "the one in which it reads `me`, and writes if it does"
    BEFORE = "the one that a written column was in when the system began"
    OTHER = "the one in which it reads other entities: as they were when it began"
    FENCE = "the one that the last fence left, or for a place that has changed since, the overlay's"


class Scope(Protocol):
    """One step of a tick's plan, as its bindings see it. The runtime implements this."""

    shared: SharedWorld
    salt: int  # the seed of the step's draws
    number: int  # the step's place in the tick
    step: Any  # a `Step`

    def rows(self, archetype: str) -> Rows: ...

    def searched(self, archetype: str) -> Rows:
        """What its queries search: the archetype's rows, or after a move their overlay."""

    def bank_word(self, bank: Bank, archetype: str, column: int) -> int:
        """The address of the word that holds the address of a column."""

    def parameter_word(self, name: str, column: int) -> int: ...

    def total(self, name: str) -> tuple[FieldType, NDArray[Any]]:
        """A total's type, and its columns in the running tick."""

    def state(self, kind: str) -> Any:
        """The world's kind of state of this name."""

    def merge_for(self, binding: Any) -> Any:
        """This step's merge for a `Merged` binding. It is made when it is first asked for."""

    def latest_writer(self, resource: Resource) -> "Scope | None":
        """The last step before this one that writes a resource."""

    def readers(self, resource: Resource) -> list[int]:
        """The numbers of the plan's steps that read a resource."""

    def new(self, kind: Any) -> Any:
        """A zeroed struct that lasts as long as the plan."""

    def shared_by_steps(self, key: Any, make: Callable[[], Any]) -> Any:
        """What `make` gave to the first step of the plan that asked for this key."""

    def holding(self, value: int) -> int:
        """The address of a new word with this value, which lasts as long as the plan."""

    def before_stage(self, call: Callable[[], object]) -> None:
        """Have the coordinator make a call in each tick, just before this step's stage."""

    def on_release(self, call: Callable[[], object]) -> None:
        """Have a call made when the plan is released."""


@dataclass(frozen=True)
class Binding:
    """One word that a kernel reads. Override `value` if it is fixed for a plan, or `address` if it lies somewhere."""

    buffering: ClassVar[Buffering | None] = None  # if workers gather entries for it privately

    def value(self, scope: Scope) -> int:
        return ctypes.c_int64.from_address(self.address(scope)).value

    def address(self, scope: Scope) -> int:
        return scope.holding(self.value(scope))

    def reserve(self, scope: Scope, entries: int) -> None:
        """Make room in its log for so many more entries. Debug mode does, since a second attempt would print again."""


@dataclass(frozen=True)
class Column(Binding):
    bank: Bank
    archetype: str
    column: int

    def address(self, scope: Scope) -> int:
        return scope.bank_word(self.bank, self.archetype, self.column)


@dataclass(frozen=True)
class ArrayColumns(Binding):
    """The addresses of all the columns of a field."""

    bank: Bank
    archetype: str
    field: str

    def value(self, scope: Scope) -> int:
        return scope.bank_word(self.bank, self.archetype, scope.rows(self.archetype).schema.columns_of(self.field)[0])


@dataclass(frozen=True)
class TableOf(Binding):
    archetype: str

    def value(self, scope: Scope) -> int:
        return ctypes.addressof(scope.rows(self.archetype).table)


class Searched(TableOf):
    """The table that a spatial query searches."""

    def value(self, scope: Scope) -> int:
        return ctypes.addressof(scope.searched(self.archetype).table)


@dataclass(frozen=True)
class TableWord(Binding):
    """A word of the struct that begins with an archetype's table."""

    archetype: str
    offset: int

    def address(self, scope: Scope) -> int:
        return ctypes.addressof(scope.rows(self.archetype).table) + self.offset


@dataclass(frozen=True)
class ParameterWord(Binding):
    """One column of a parameter. Of an array, the first is its address, and the others are its sizes."""

    name: str
    column: int

    def address(self, scope: Scope) -> int:
        return scope.parameter_word(self.name, self.column)


@dataclass(frozen=True)
class TotalWord(Binding):
    """One column of a total, as earlier stages left it."""

    name: str
    column: int

    def address(self, scope: Scope) -> int:
        return scope.total(self.name)[1][self.column :].ctypes.data


@dataclass(frozen=True)
class TotalArray(Binding):
    """The address of the numbers of an array total, as earlier stages left them."""

    name: str

    def value(self, scope: Scope) -> int:
        return scope.total(self.name)[1].ctypes.data


@dataclass(frozen=True)
class SharedWord(Binding):
    """A word of the `SharedWorld`."""

    field: str
    index: int = 0

    def address(self, scope: Scope) -> int:
        return ctypes.addressof(scope.shared) + getattr(SharedWorld, self.field).offset + 8 * self.index


class Salt(Binding):
    def value(self, scope: Scope) -> int:
        return scope.salt

"""The compiler's input and output. Reading them needs no numba."""

import enum
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from tickfence.domains.domain import Domain
from tickfence.model.signature import System
from tickfence.model.source.places import Place
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import Schema
from tickfence.workers.program import Code
from .access import Access, R
from .hints import Hint
from .resources import EntityField

BLAMED = "<number>"  # in the message of a failure, the place of a number that is known only then
CANCELLED = "it was still in this loop when the tick was stopped"


def blamed_in(archetype: str) -> str:
    """As `BLAMED`, for the id of an entity or the key of a cell. The message then names that one."""
    return f"<one of {archetype}>"


def with_blamed(message: str, number: int, rows_of: Callable[[str], Rows]) -> str:
    return re.sub(blamed_in(r"(\w+)"), lambda found: rows_of(found[1]).label(number), message).replace(
        BLAMED, str(number)
    )


@dataclass(frozen=True)
class CompileOptions:
    """What a system's code depends on besides its own source."""

    domain: Domain
    wrap: tuple[bool, ...]
    is_coarse: bool = False  # positions have remainders, and vectors are computed in float64
    moved: bool = False  # an earlier system of the tick may have moved `me`
    lanes: int = 0  # entities per vector; 0 keeps every loop on the mask walk

    def new_access(self, system: System, me: Schema) -> Access:
        """What a system does before its first line: on a clock, its time becomes infinite."""
        access = Access(me, self.wrap, self.is_coarse, Place.of(system.function), self.domain)
        access.write(*[EntityField(me.name, system.when)] * bool(system.when))
        return access


class LoopForm(enum.StrEnum):
    LANES = "lanes"
    MASK_WALK = "mask walk"
    MASK_COUNT = "mask count"


@dataclass(frozen=True)
class Obstacle:
    """Why a system or one of its loops does not run in a better way."""

    cause: str
    place: Place | None = None

    def __str__(self) -> str:
        return f"{self.cause} ({os.path.basename(self.place.file)}:{self.place.line})" if self.place else self.cause


@dataclass
class Loop:
    """A query in a system, and how it runs."""

    place: Place
    query: str  # as `tickfence check` shows it
    form: LoopForm
    obstacle: Obstacle | None = None


@dataclass(frozen=True)
class GuardFacts:
    """What a system's guard tests, or why it has none."""

    tests: tuple[str, ...] = ()  # as the model spells them
    sleeps: bool = False  # a cluster in which nobody passes can be left alone
    restless: Obstacle | None = None  # what keeps some or all from sleeping
    obstacle: Obstacle | None = None  # what prevents a guard, or a narrower one
    is_driven: bool = False  # it is over links, and finds them from the ends that pass


@dataclass
class Part:
    """A system, made ready to run over one archetype."""

    domain: Domain
    access: Access  # what it does
    planned: Access  # what a tick must make ready for it. In debug mode, that is all that it might do
    code: Code | None  # None if debug mode runs it as plain Python
    failures: list[tuple[Place, str]] = field(default_factory=list)  # where it can fail, and how if that is known
    loops: list[Loop] = field(default_factory=list)
    obstacle: Obstacle | None = None
    is_vectorised: bool = False
    guard: GuardFacts = field(default_factory=GuardFacts)
    packs_in_lanes: bool = False
    widenings: list[Place] = field(default_factory=list)  # where arithmetic takes a float32 to float64
    hints: list[Hint] = field(default_factory=list)
    tables: tuple[Any, ...] = ()  # the large arrays from outside that its code reads. The cache does not hold them

    @property
    def archetype(self) -> str:
        return self.access.me.name


def _joined(found: Iterable[dict[R, Place]]) -> dict[R, Place]:
    return {resource: place for each in found for resource, place in each.items()}


@dataclass(frozen=True)
class CompiledSystem:
    """A system with a part for each of its archetypes."""

    system: System
    parts: tuple[Part, ...]
    namesakes: int = 0  # the earlier passes of systems with its name, due or not; this seeds its draws

    def reads(self, kind: type[R], planned: bool = False) -> dict[R, Place]:
        """The resources of one class that it reads, or with `planned` that a tick must expect it to."""
        return _joined((part.planned if planned else part.access).read_of(kind) for part in self.parts)

    def writes(self, kind: type[R], planned: bool = False) -> dict[R, Place]:
        return _joined((part.planned if planned else part.access).written_of(kind) for part in self.parts)


def names_read(systems: Iterable[CompiledSystem], kind: type[R], planned: bool = False) -> set[str]:
    """The names of the resources of one class that any of the systems reads."""
    return {resource.name for built in systems for resource in built.reads(kind, planned)}


def names_written(systems: Iterable[CompiledSystem], kind: type[R], planned: bool = False) -> set[str]:
    return {resource.name for built in systems for resource in built.writes(kind, planned)}

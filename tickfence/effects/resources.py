"""Resources: the parts of a world that a system may read or write.

There is one rule of conflict. A system begins a new stage if it reads a resource that a system of the present stage
writes. So a resource that no system reads, or that none writes, only tells the world what to keep ready.
"""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Resource:
    name: str  # of an archetype, an event, a total or a parameter

    # The headings under which `tickfence check` lists it, if it does.
    as_read: ClassVar[str] = ""
    as_written: ClassVar[str] = ""
    needs_planning: ClassVar[bool] = False  # it can be read only if the tick's plan knew of the reader

    def __str__(self) -> str:
        return self.name

    def listed(self, is_written: bool) -> str:
        """How `tickfence check` spells it."""
        return self.name

    @property
    def reason_to_wait(self) -> str:
        """Why its reader begins a new stage, after the reader's name."""
        return f"reads {self}"


@dataclass(frozen=True)
class OwnField(Resource):
    """A field of `me`. One worker takes an entity through a whole stage, so reading this never waits."""

    field: str
    as_read = "reads"

    def listed(self, is_written: bool) -> str:
        return self.field


@dataclass(frozen=True)
class EntityField(Resource):
    """A field of an archetype. It is written by an assignment, and read in other entities."""

    field: str
    as_read, as_written = "reads", "writes"

    def __str__(self) -> str:
        return f"{self.name}.{self.field} of other entities"

    def listed(self, is_written: bool) -> str:
        return self.field if is_written else f"other {self.name}.{self.field}"


class Members(Resource):
    """An archetype's entities, as merges leave them. Whoever names the archetype reads this."""

    @property
    def reason_to_wait(self) -> str:
        return f"sees what was destroyed or added in {self.name}"


class Parameter(Resource):
    as_read = "params"


class Births(Resource):
    as_written = "spawns"


class Deaths(Resource):
    as_written = "destroys"


class Fleeting(Resource):
    """A resource that starts afresh in each tick, so that its reader must follow its writer."""

    too_early: ClassVar[str]  # what a reader is told otherwise, after "It reads ..."

    @property
    def lasting(self) -> Resource | None:
        """What a system writes if it makes some for later ticks, which a reader then finds wherever it stands."""
        return None


class Total(Fleeting):
    as_read, as_written = "sums", "counts"
    too_early = "before any system has added to it, and will find 0. Put it after the one that adds."

    def __str__(self) -> str:
        return f"the total {self.name}"


class Positions(Resource):
    """Where an archetype's entities are, and how large. Whoever moves one that is no newborn writes this."""

    def __str__(self) -> str:
        return f"where each {self.name} has moved to"


# What the world keeps for an archetype, if a system reads it.


class FarCells(Resource):
    """Any cells of a raster, and not only those adjacent to `me`."""


class SpatialIndex(Resource):
    """The grid. The number of queries on it steers the automatic cell size."""


class Neighbours(Resource):
    """Those of its own archetype within a radius, one by one. The layout is then held, so that lists of them last."""


class IdIndex(Resource):
    """The map from id to row."""

    needs_planning = True


class Roster(Resource):
    """The list of ids that `ctx.sample` draws from."""

    needs_planning = True

"""Hints: the lines of a system that have a much faster form, for `tickfence check` and `World.advice`."""

import os
from dataclasses import dataclass

from tickfence.model.source.places import Place

KEPT_WHERE = (
    "lists all that pass this `.where`, one at a time, as its results are passed on, or what its test reads changes "
    "before their last use. Use them in the same expression, or test with an `if` in the loop"
)
BUILDS = (
    "builds an array, or a list that it sorts, edits or passes on, so its queries run one entity at a time. Keep "
    "running values, as `sum(...)` and `min(..., key=...)` of a generator expression do, or use `.where` and `.sample`"
)
SAMPLES_MANY = (
    "draws a random order of up to {k:,} for each entity. If that is to visit every {name}, use ctx.all({name})"
)
DISCS = (
    "seeks discs of any size as far as the largest reaches. Give {name} a field `half` with its '{field}' on each "
    "axis, and ask for neighbors({name}, me.{field}): that finds each {name} by its own size"
)


@dataclass(frozen=True)
class Hint:
    place: Place
    text: str
    # It may hold only for some worlds: where a field of an archetype varies widely, or the archetype has so few.
    archetype: str = ""
    field: str = ""
    at_most: int = 0

    def __str__(self) -> str:
        return f"{os.path.basename(self.place.file)}:{self.place.line} {self.text}"

"""Hints: the lines of a system that have a much faster form, for `tickfence check` and `World.advice`."""

import os
from dataclasses import dataclass

from tickfence.model.source.places import Place

KEPT_WHERE = (
    "lists all that pass this `.where`, one at a time, as its results are passed on, or what its test reads may change "
    "before their last use, as a list may. Use them in the same expression, or test with an `if` in the loop"
)
BUILDS = (
    "builds an array, a dict, a set, or a list that it sorts, edits or passes on, for each entity. Use tuples, running "
    "values such as `sum` and `min` of a generator expression, `nearest`, or `.where` and `.sample`"
)
VISITS_ALL = (
    "goes through every {name} for each entity. For the closest use ctx.nearest, for a random one "
    "ctx.all({name}).where(...).sample(1), and for a sum or an extreme a total that an earlier system makes"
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
    # It may hold only for some worlds: where a field of an archetype varies widely, or it has so few or so many.
    archetype: str = ""
    field: str = ""
    at_most: int = 0
    at_least: int = 0

    def __str__(self) -> str:
        return f"{os.path.basename(self.place.file)}:{self.place.line} {self.text}"

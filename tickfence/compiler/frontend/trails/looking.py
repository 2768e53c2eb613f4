"""Find a system that can move `me`, and later in the same run ask for its neighbours of that same archetype."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tickfence.model.source.places import Place
from ...types.build import MOVES


@dataclass(frozen=True)
class Trails:
    """One function: by the label of each block, its `Build.trail`, and the blocks that may follow it."""

    steps: dict[int, list[Any]]
    successors: dict[int, list[int]]


class _Found(Exception):
    pass


def _may_have_moved(functions: Mapping[int, Trails], function: int, has_moved: bool) -> bool:
    """Whether `me` may have moved when a function returns."""
    own = functions[function]
    reached, at_exit = [(min(own.steps), has_moved)], False
    for label, moved in reached:  # the list grows
        for step in own.steps[label]:
            if isinstance(step, Place) and moved:
                raise _Found(step)
            moved = _may_have_moved(functions, step, moved) if isinstance(step, int) else moved or step == MOVES
        at_exit |= moved and not own.successors[label]
        reached += [(after, moved) for after in own.successors[label] if (after, moved) not in reached]
    return at_exit


def look_after_move(functions: Mapping[int, Trails], system: int) -> Place | None:
    """The line of such a query. Functions are known by the `id` of their typed states."""
    try:
        _may_have_moved(functions, system, False)
    except _Found as found:
        return found.args[0]
    return None

"""Check the tests of `where`: none may change anything, and one that is fused must not see a later change."""

from collections.abc import Iterator, Mapping
from typing import Any

from tickfence.effects.resources import EntityField, OwnField, Resource, Total
from tickfence.model.rules import TEST_CHANGES
from tickfence.model.source.places import Place
from ...types.build import DRAWS, Build, Mark, Touch, Where
from .looking import Trails

_Point = tuple[int, int]  # the label of a block, and an index in its trail


class _Function:
    def __init__(self, functions: Mapping[int, Trails], own: Trails) -> None:
        self._functions, self._own = functions, own
        self.steps = {(label, at): step for label, steps in own.steps.items() for at, step in enumerate(steps)}

    def points_of(self, mark: Mark) -> list[_Point]:
        return [point for point, step in self.steps.items() if step == mark]

    def between(self, starts: list[_Point], stop: Mark) -> set[_Point]:
        """The steps that may follow some others, before a mark."""
        waiting, seen = [(label, at + 1) for label, at in starts], set[_Point]()
        while waiting:
            label, at = point = waiting.pop()
            if point not in seen and self.steps.get(point) != stop:
                seen.add(point)
                waiting += (
                    [(label, at + 1)] if point in self.steps else [(each, 0) for each in self._own.successors[label]]
                )
        return seen & self.steps.keys()

    def touches(self, step: Any) -> Iterator[Touch]:
        """Those of a step, or of all that it calls."""
        if isinstance(step, int):
            for steps in self._functions[step].steps.values():
                yield from (touch for each in steps for touch in self.touches(each))
        elif isinstance(step, Touch):
            yield step


def _change(resource: Resource) -> str:
    if resource == DRAWS:
        return "draw, as that changes the draws that follow"
    if isinstance(resource, EntityField | Total):
        return f"change {resource.name}{f'.{resource.field}' if isinstance(resource, EntityField) else ''}"
    return "change anything"


def _is_stale(function: _Function, where: Where, reads: set[Resource], in_turns: bool) -> bool:
    """Whether something that a test reads may change between the line of its `where` and a call of it."""
    own = {EntityField(each.name, each.field) for each in reads if isinstance(each, OwnField)}
    line, seen = Mark(where, "line"), own | reads if in_turns else own
    changes = [
        point
        for point in function.between(function.points_of(line), line)
        if any(touch.is_write and touch.resource in seen for touch in function.touches(function.steps[point]))
    ]
    calls = function.points_of(Mark(where, "start"))
    return (where.reads_mutable and where.is_deferred) or not function.between(changes, line).isdisjoint(calls)


def stale_wheres(functions: Mapping[int, Trails], build: Build) -> set[Place]:
    """The lines of those that must not be fused. A test that changes anything is refused."""
    found = set()
    for function in (_Function(functions, own) for own in functions.values()):
        for where in {step.where: None for step in function.steps.values() if isinstance(step, Mark)}:
            inside = function.between(function.points_of(Mark(where, "start")), Mark(where, "end"))
            touches = [touch for point in sorted(inside) for touch in function.touches(function.steps[point])]
            for touch in (touch for touch in touches if touch.is_write):
                raise build.error(TEST_CHANGES.format(change=_change(touch.resource)), touch.place, in_debug_mode=True)
            if where.is_fused and _is_stale(
                function, where, {touch.resource for touch in touches}, build.access.in_turns
            ):
                found.add(where.place)
    return found

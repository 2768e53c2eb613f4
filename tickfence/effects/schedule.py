"""Put systems into stages, and choose the bank that each reads and writes.

Within a stage a worker takes a chunk through all of its archetype's systems in order, so reading
`me` after an earlier system wrote it needs no barrier. Only what crosses entities does.

A column has up to three banks. Bank 0 holds the tick's start and is never written by a worker. The
first writer fills bank 1; a later one writes in place, unless others are reading that bank. Turns always do.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tickfence.model.signature import System
from tickfence.shm_layout.storage.schema import PLACE_FIELDS
from .compiled import CompiledSystem, names_read, names_written
from .resources import Births, EntityField, Members, Positions, Resource, SpatialIndex


@dataclass
class Step:
    """A scheduled system, with the banks that it reads and writes."""

    built: CompiledSystem
    before: dict[EntityField, int]  # the bank of each field when it begins; 0 if not listed
    after: dict[EntityField, int]
    number: int  # its place in the tick
    stage: "Stage" = field(compare=False, repr=False)


@dataclass
class Stage:
    steps: list[Step] = field(default_factory=list)
    surveys: list[str] = field(default_factory=list)  # the archetypes to survey for movers, after the steps
    reason: str = ""  # why it could not join the stage before
    in_turns: bool = False  # it is a window: one pass of a system with an order, or all the systems on the clock
    overlaid: list[str] = field(default_factory=list)  # the archetypes whose overlays it searches

    @property
    def systems(self) -> list[CompiledSystem]:
        """Its systems, each once however often it repeats."""
        return list({step.built.system: step.built for step in self.steps}.values())


def in_passes(systems: Sequence[CompiledSystem]) -> list[CompiledSystem]:
    """The systems as if each were written `repeat` times in a row."""
    passes, seen = [], Counter[str]()
    for built in systems:
        for _ in range(built.system.repeat):
            passes.append(CompiledSystem(built.system, built.parts, seen[built.system.name]))
            seen[built.system.name] += 1
    return passes


def on_one_clock(systems: Sequence[System]) -> list[System]:
    """The systems in the order in which they run: all that have a `when` are at the place of the first."""
    first = next((number for number, system in enumerate(systems) if system.when), 0)
    return [*systems[:first], *sorted(systems[first:], key=lambda system: not system.when)]


def moved_by(systems: Iterable[CompiledSystem], planned: bool = False) -> list[str]:
    """The archetypes in which some systems assign `pos` or `half`."""
    fields = (each for built in systems for each in built.writes(EntityField, planned))
    return list(dict.fromkeys(each.name for each in fields if each.field in PLACE_FIELDS))


def _reason_to_wait(built: CompiledSystem, stage: Stage, written: set[Resource]) -> str:
    """Why a system cannot join a stage, if it cannot."""
    system, last = built.system, stage.steps[-1].built.system
    if system.when and last.when:
        return ""
    if system.in_turns or last.in_turns:
        return f"{system.name} takes turns" if system.in_turns else f"the turns of {last.name} have ended"
    conflicts = [resource for resource in built.reads(Resource, planned=True) if resource in written]
    return f"{system.name} {conflicts[-1].reason_to_wait}" if conflicts else ""


def _note_overlays(stages: list[Stage]) -> None:
    """Find the archetypes that each stage looks for, though they are no longer where the last fence filed them."""
    changed: set[str] = set()
    for stage in stages:
        systems, before = stage.systems, set(changed)
        changed |= {*moved_by(systems), *(names_written(systems, Births) if stage.in_turns else ())}
        wanted = names_read(systems, SpatialIndex if stage.in_turns else Positions)
        stage.overlaid = sorted(wanted & (changed if stage.in_turns else before))


def schedule(systems: Sequence[CompiledSystem]) -> list[Stage]:
    stages: list[Stage] = []
    banks: dict[EntityField, int] = {}
    written: set[Resource] = set()  # by the last stage
    watched: set[tuple[EntityField, int]] = set()  # the banks in which the last stage reads other entities
    for number, built in enumerate(systems):
        reason = _reason_to_wait(built, stages[-1], written) if stages else ""
        if reason or not stages:
            stages.append(Stage(reason=reason, in_turns=built.system.in_turns))
            written, watched = set(), set()
        stage, before = stages[-1], dict(banks)
        written.update(built.writes(Resource, planned=True))
        if not stage.in_turns:
            watched.update((each, banks.get(each, 0)) for each in built.reads(EntityField, planned=True))
        for each in built.writes(EntityField, planned=True):
            bank = banks.get(each, 0)
            banks[each] = 1 if bank == 0 else 3 - bank if (each, bank) in watched else bank
        stage.steps.append(Step(built, before, dict(banks), number, stage))
        for step in stage.steps if stage.in_turns else ():
            step.before, step.after = stage.steps[0].before, stage.steps[-1].after
    _note_overlays(stages)
    moved = moved_by(systems, planned=True)
    if moved and stages[-1].in_turns:
        stages.append(Stage(reason="the survey sees where turns have left everyone"))
    elif not written.isdisjoint(map(Members, moved)):
        stages.append(Stage(reason="the survey sees what was destroyed or added"))
    if stages:
        stages[-1].surveys = moved
    return stages

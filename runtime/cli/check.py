"""`tickfence check`: compile a model, and show what the compiler made of it."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from tickfence.domains.turns import Clock
from tickfence.effects.compiled import GuardFacts, Part
from tickfence.effects.resources import EntityField, Resource
from tickfence.effects.schedule import Stage
from tickfence.model.signature import System
from ..modules.launch import unit_grid
from ..support.text import counted, printable
from ..world import World, engine_of, launch
from .console import console
from .options import Model, Settings, model_with
from .overdrafts import overdrafts


def _listed(part: Part, resource: Resource, is_written: bool) -> str:
    is_others = is_written and isinstance(resource, EntityField) and resource.name != part.archetype
    return resource.listed(is_written and not is_others)


def _facts(part: Part) -> Iterator[tuple[str, str]]:
    """Each heading, with what is listed under it."""
    named: dict[str, list[str]] = {"reads": [], "writes": []}
    for is_written, resources in ((False, part.access.reads), (True, part.access.writes)):
        for resource in resources:
            if heading := resource.as_written if is_written else resource.as_read:
                named.setdefault(heading, []).append(_listed(part, resource, is_written))
    for heading, names in named.items():
        yield heading, ", ".join(sorted(names, key=lambda name: (" " in name, name))) or "nothing"
    for loop in part.loops:
        why = f", because {loop.obstacle}" if loop.obstacle else ""
        yield "loop", f"{Path(loop.place.file).name}:{loop.place.line} {loop.query}: {loop.form}{why}"
    why = f", because {part.obstacle}" if part.obstacle else ""
    yield "body", "vectorised" if part.is_vectorised else f"one entity at a time{why}"
    if isinstance(part.domain, Clock):
        yield "plan", f"only those whose {part.domain.field} has come run"
        return
    if part.is_vectorised and part.widenings:
        places = sorted({(Path(place.file).name, place.line) for place in part.widenings})
        files = itertools.groupby(places, lambda place: place[0])
        where = "; ".join(f"{file}:{', '.join(str(line) for _, line in own)}" for file, own in files)
        yield "float64", f"halves the lanes at {where}, where float32 meets a float, an int or `sum`. Try `f32(...)`"
    yield from _guard_facts(part.guard, part.packs_in_lanes)


def _guard_facts(guard: GuardFacts, packs_in_lanes: bool) -> Iterator[tuple[str, str]]:
    if guard.obstacle and not guard.tests:
        yield "guard", f"none, because {guard.obstacle}"
        yield "plan", "every row runs"
        return
    narrower = f"; it lets more pass, because {guard.obstacle}" if guard.obstacle else ""
    yield "guard", f"tests {', '.join(guard.tests) or 'nothing, as nobody acts'}{narrower}"
    running = "those who pass are packed into lanes" if packs_in_lanes else "only those who pass run"
    if guard.is_driven:
        yield "plan", "only the links of the ends that pass run, unless those are many"
    elif not guard.sleeps:
        yield "plan", f"{running}; no cluster sleeps, because {guard.restless}"
    else:
        yield "plan", f"{running}; idle clusters sleep{f', unless {guard.restless}' if guard.restless else ''}"


def _when(system: System) -> str:
    ways = {
        f"every {system.every:,} ticks": system.every > 1,
        f"{system.repeat:,} times": system.repeat > 1,
        f"in turns, by order={system.order!r}": system.order,
        f"on the clock, at {system.when}": system.when,
    }
    return "".join(f", {way}" for way, applies in ways.items() if applies)


def _cautions(system: System) -> Iterator[str]:
    for place, field in overdrafts(system):
        cause = f"{Path(place.file).name}:{place.line} subtracts from another's {field}, which it has tested"
        risk = "All see the same value, so together they may take more than there is"
        yield f'{cause}. {risk}. Use @system(order="random"), or ctx.claim'


def _lines(stages: list[Stage]) -> Iterator[tuple[str, str]]:
    """Each line with its style. A run of like stages, which a repeated system makes, is shown once."""
    shown, last = set[System](), 0
    for _, alike in itertools.groupby(stages, lambda s: (s.reason, [built.system for built in s.systems], s.surveys)):
        stage, *others = alike
        first, last = last + 1, last + 1 + len(others)
        title = f"stages {first} to {last}: each" if others else f"stage {first}:"
        yield f"\n{title} {f'begins because {stage.reason}' if stage.reason else 'begins the tick'}", "bold"
        if stage.in_turns:
            yield "  It is serial: the coordinator runs it, and no worker.", "dim"
        for built in stage.systems:
            if built.system in shown:
                yield f"  {built.system.name} again", "cyan"
                continue
            shown.add(built.system)
            for part in built.parts:
                yield f"  {built.system.name} on {part.archetype}{_when(built.system)}", "cyan"
                for label, text in _facts(part):
                    yield f"    {label:<9}{text}", ""
                for hint in (hint for hint in part.hints if not hint.at_least):
                    yield f"    {'slow':<9}{hint}", "yellow"
            for caution in _cautions(built.system):
                yield f"    {'caution':<9}{caution}", "yellow"
        if stage.surveys:
            yield f"  survey of {', '.join(stage.surveys)}", "dim"


def check(model: Model, settings: Settings = None) -> None:
    """Compile a model, and print its schedule, the form of each loop, and each system's guard."""
    module, values = model_with(model, settings)
    grid = unit_grid(module) if module.grid is None else module.grid
    with launch(World, dataclasses.replace(module, setup=None, grid=grid), values, {"workers": 0}) as world:
        stages = engine_of(world).timetable.whole.stages
    out = console()
    title = f"{model} compiles: {counted(len(module.systems), 'system')} in {counted(len(stages), 'stage')}"
    hooks = [(f"\nhook {hook.name}: after every {counted(hook.every, 'tick')}", "") for hook in module.hooks]
    notes = [("It has no `grid`, so it was checked on a unit grid.", "dim")] if module.grid is None else []
    if any(system.every > 1 for system in module.systems):
        notes.append(
            ("This is a tick in which all are due. Any other has only the stages that its systems need.", "dim")
        )
    for line, style in [(title, "green"), *notes, *_lines(stages), *hooks]:
        out.print(printable(line), style=style, soft_wrap=True)

"""`World.run_once`: some systems and a fence, between ticks."""

import time
from dataclasses import dataclass
from inspect import isfunction
from typing import Any, cast

from tickfence.effects.compiled import CompiledSystem, names_read, names_written
from tickfence.effects.resources import Fleeting, IdIndex, Roster, Total
from tickfence.errors import ConfigError, ModelError
from tickfence.model.loading import loader
from tickfence.model.loading.loader import Module
from tickfence.model.signature import refuse
from tickfence.model.source.places import located
from tickfence.shm_layout.basics import GOLDEN
from .core.engine import Engine
from .modules import admission
from .modules.parameters import Values
from .plan.tick_plan import TickPlan
from .reports.report import TickReport
from .support.signals import interruptible, uninterrupted


@dataclass(frozen=True)
class _Once:
    modules: list[Module]
    plan: TickPlan
    totals: Values
    counted: set[str]  # of the totals; the others are read as the last tick left them
    indexed: set[str]
    sampled: set[str]
    searches: list[tuple[str, str]]  # who asks, and about whom


def _refuse_reads_of_the_last_tick(systems: list[CompiledSystem]) -> None:
    """Refuse a reader of events, claims or pairs that no earlier system of the same `run_once` makes."""
    made: set[Fleeting] = set()
    for built in systems:
        own = built.writes(Fleeting, planned=True)
        made.update(own if built.system.repeat > 1 else ())
        for read, place in built.reads(Fleeting).items():
            if read not in made and not isinstance(read, Total):
                cause = f"System '{built.system.name}' reads {read}, but no earlier system of this `run_once` makes any"
                remedy = "Submit it, or give `run_once` the system that makes them first."
                raise ModelError(located(place, f"{cause}, and those of the last tick are out of reach. {remedy}"))
        made.update(own)


def _prepared(engine: Engine, sources: tuple[Any, ...], world_type: type) -> _Once:
    with interruptible():
        given = loader.load_all(sources)
    if not given or not all(module.systems for module in given):
        raise ConfigError("`run_once` takes systems, or modules that have some. Call a hook yourself, as a function.")
    for system in (system for module in given for system in module.systems if system.when):
        cause = f"System '{system.name}' waits for a time, and no time passes in `run_once`"
        raise refuse(system.function, f"{cause}. Submit it and call `step`, or give it an `order` instead.")
    modules = [module.with_parts([*module.systems]) for module in given]
    totals = engine.model.totals.copy()
    for module in modules:
        admission.declare_values(module, world_type, engine.model.params, totals)
        admission.declare_archetypes(module, engine.registry)
    engine.model.note_first_values()
    with interruptible():
        systems = engine.compiler.compile_all(modules, engine.model.params, totals)
    _refuse_reads_of_the_last_tick(systems)
    own, named = Values(), names_read(systems, Total, planned=True) | names_written(systems, Total, planned=True)
    own.types = {name: kind for name, kind in totals.types.items() if name in named}
    indexed, sampled = (names_read(systems, kind, planned=True) for kind in (IdIndex, Roster))
    searches = [(p.archetype, name) for built in systems for p in built.parts for name in p.access.served_by_layout]
    searches = [(asker, name) for asker, name in searches if name not in engine.registry.kept]
    counted = names_written(systems, Total)
    return _Once(modules, engine.timetable.plan_aside(systems, own), own, counted, indexed, sampled, searches)


def _run(engine: Engine, once: _Once) -> TickReport:
    shared, plan, registry, totals = engine.shared, once.plan, engine.registry, engine.model.totals
    began, tick, seed = time.monotonic_ns(), shared.tick, shared.seed
    for population in registry:
        if population.name in once.indexed:
            population.keep_index()
    known = (name for name, kind in once.totals.types.items() if totals.types.get(name) == kind)
    plan.totals.open(tick, {name: totals.values[name] for name in known if name not in once.counted})
    engine.follow_plan(plan)
    engine.entities.prepare_sampling(once.sampled)
    for listener in engine.listeners.before_once:
        listener()
    try:
        shared.seed = seed ^ (engine.calls + 1) * GOLDEN % 2**63
        tick_ns = engine.ticker.run(plan, 1, began)
    finally:
        engine.calls += shared.tick != tick
        shared.tick, shared.seed = tick, seed
    for asker, name in once.searches:
        registry[name].sizing.asked += registry.rows(asker).table.population
    for listener in engine.listeners.after_once:
        listener()
    results = {name: value for name, value in plan.totals.after(1).items() if name in once.counted}
    return engine.report(tick_ns, results)


def run_once(engine: Engine, sources: tuple[Any, ...], world_type: type) -> TickReport:
    """Run systems once. Functions are compiled again only if a constant of theirs changed; a file is read each time."""
    key = sources if all(map(isfunction, sources)) else None
    once = engine.timetable.asides.get(key) if key else None
    is_current = once and not engine.compiler.constants.changed(once.modules)
    engine.adopt_assignments()
    with uninterrupted():
        if not is_current:
            with engine.transaction():
                once = _prepared(engine, sources, world_type)
                engine.timetable.keep_aside(key, once, engine.model.params)
        return _run(engine, cast(_Once, once))

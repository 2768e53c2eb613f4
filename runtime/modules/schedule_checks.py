"""Orders and periods of systems that cannot be, or probably are not, what their author meant."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from tickfence.effects.compiled import CompiledSystem, names_written
from tickfence.effects.resources import Fleeting, Resource, Total
from tickfence.model.loading.idle_code import loaded_variable
from tickfence.model.loading.loader import Hook, Module
from tickfence.model.signature import annotations
from tickfence.model.source.bytecode import instructions_of
from tickfence.model.source.places import Place

_TO_REORDER = "A system keeps its place when it is submitted again, so `remove` it first if it is running."


class Doubt(NamedTuple):
    part: object  # the system or hook
    place: Place
    message: str
    may_be_meant: bool  # if so it gets a warning, and else a refusal


def doubts_about(systems: list[CompiledSystem], modules: list[Module]) -> Iterator[Doubt]:
    yield from _shared_times(systems)
    yield from _early_reads(systems)
    yield from _missed_sums(systems, modules)


def _shared_times(systems: list[CompiledSystem]) -> Iterator[Doubt]:
    waiting: dict[str, str] = {}  # by a field of times, the first system that waits for it
    for system, part in ((built.system, part) for built in systems if built.system.when for part in built.parts):
        time, name = f"{part.archetype}.{system.when}", system.full_name
        if (first := waiting.setdefault(time, name)) != name:
            cause = f"The systems '{first}' and '{name}' both wait for {time}, which the first turn would clear"
            remedy = "Join them in one system, or give each a field of its own."
            yield Doubt(system, Place.of(system.function), f"{cause}. {remedy}", may_be_meant=False)


def _early_reads(systems: list[CompiledSystem]) -> Iterator[Doubt]:
    """Readers of claims, events or a total that only later systems make."""
    made = {written for built in systems for written in built.writes(Resource)}
    unmade = {written for written in made if isinstance(written, Fleeting) and written.lasting not in made}
    on_clock = [written for built in systems if built.system.when for written in built.writes(Fleeting)]
    for built in systems:
        sees_own = built.system.repeat > 1 or built.system.order  # a pass reads the last, and a turn earlier ones
        unmade.difference_update(on_clock if built.system.when else built.writes(Fleeting) if sees_own else ())
        for read, place in built.reads(Fleeting).items():
            if read in unmade:
                message = f"System '{built.system.name}' reads {read} {read.too_early} {_TO_REORDER}"
                yield Doubt(built.system, place, message, may_be_meant=False)
        unmade.difference_update(built.writes(Fleeting))


def _missed_sums(systems: list[CompiledSystem], modules: list[Module]) -> Iterator[Doubt]:
    """Readers of a total that run in ticks when no system that adds to it is due."""
    periods: dict[str, set[int]] = {}
    for built in systems:
        for total in names_written([built], Total):
            periods.setdefault(total, set()).add(built.system.every)
    for built in systems:
        for total, place in ((read.name, place) for read, place in built.reads(Total).items()):
            if total in periods and all(built.system.every % period for period in periods[total]):
                cause = f"System '{built.system.name}' reads {total} in ticks when no system that adds to it is due"
                message = f"{cause}, and will find 0. Give it every={min(periods[total])} too."
                yield Doubt(built.system, place, message, may_be_meant=True)
    hooks = [hook for module in modules for hook in module.hooks] if periods else []
    assigned = {total for hook in hooks for total in _attributes_used(hook, "STORE_ATTR")}
    for hook in hooks:
        read = _attributes_used(hook, "LOAD_ATTR")
        for total, own in periods.items():
            if total in read and all(math.gcd(hook.every, period) > 1 for period in own):
                cause = (
                    f"The hook '{hook.name}' runs after ticks {hook.every - 1}, {2 * hook.every - 1} and so on, but "
                    f"{total} is added to in ticks 0, {min(own)} and so on, so the hook will always find 0"
                )
                remedy = f"Read `world.history()`, or use @every(1) and test `world.tick % {min(own)} == 1`."
                yield Doubt(hook, Place.of(hook.function), f"{cause}. {remedy}", may_be_meant=total in assigned)


def _attributes_used(hook: Hook, opname: str) -> set[str]:
    """The attributes of its arguments that a hook loads or stores, each as `Class.name`."""
    classes = {argument: getattr(kind, "__name__", "") for argument, kind in annotations(hook.function, "").items()}
    used = set()
    for owner, step in itertools.pairwise(instructions_of(hook.function.__code__)):
        if step.opname == opname and (argument := loaded_variable(owner)) in classes:
            used.add(f"{classes[argument]}.{step.argval}")
    return used

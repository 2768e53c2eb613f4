"""Orders and periods of systems that are allowed, but probably not what their author meant."""

import math
from collections.abc import Iterator

from tickfence.compiler.schedule import CompiledSystem, describe_round
from tickfence.model.loader import Module
from tickfence.model.places import Place
from tickfence.model.signature import annotations
from tickfence.workers.queries.claimed import is_pairing

Doubt = tuple[object, Place, str]  # the system or hook, the line, and the warning


def doubts_about(systems: list[CompiledSystem], changed: list[set[str]], modules: list[Module]) -> Iterator[Doubt]:
    """`changed` has the totals that each system adds to."""
    yield from _stale_positions(systems)
    yield from _early_prizes(systems)
    yield from _early_events(systems)
    yield from _early_sums(systems)
    yield from _missed_sums(systems, changed, modules)


def _stale_positions(systems: list[CompiledSystem]) -> Iterator[Doubt]:
    movers: dict[str, str] = {}
    for built in systems:
        name, moves = built.system.name, [part.archetype for part in built.parts if "pos" in part.access.writes]
        for archetype, place in (item for part in built.parts for item in part.access.queried.items()):
            if archetype in movers:
                cause = f"System '{name}' queries {archetype} after '{movers[archetype]}' has moved it in the same tick"
                remedy = f"Put '{name}' first if that is not what you want."
                yield built.system, place, f"{cause}, and will see the positions from before that move. {remedy}"
            elif archetype in moves and built.system.repeat > 1:
                cause = f"System '{name}' moves {archetype} and queries it, and each of its {built.system.repeat} turns"
                remedy = "To have them see each other's moves, take more ticks with a smaller dt."
                yield built.system, place, f"{cause} will see the positions that the tick began with. {remedy}"
        movers |= dict.fromkeys(moves, name)


def _early_prizes(systems: list[CompiledSystem]) -> Iterator[Doubt]:
    claimed: set[str] = set()
    for index, built in enumerate(systems):
        claimed |= built.settles if built.system.repeat > 1 else set()  # each turn reads the one before
        later = {name for other in systems[index:] for name in other.settles}
        for name in sorted(built.rounds & later - claimed):
            cause = f"System '{built.system.name}' reads {describe_round(name)} before any is settled"
            reads, makes = ("`partner`", "proposes") if is_pairing(name) else ("`won` and `claimed_by`", "claims")
            remedy = f"Read {reads} in a system after the one that {makes}."
            yield built.system, Place.of(built.system.function), f"{cause}, and will find none. {remedy}"
        claimed |= built.settles


def _early_events(systems: list[CompiledSystem]) -> Iterator[Doubt]:
    unsent = {event for built in systems for event in built.union("emits")}
    for built in systems:
        unsent -= built.union("emits") if built.system.repeat > 1 else set()
        for event, place in (item for part in built.parts for item in part.access.receives.items()):
            if event in unsent:
                cause = f"System '{built.system.name}' reads {event} events before any is sent, and will find none"
                yield built.system, place, f"{cause}: events last for one tick. Put it after the one that emits."
        unsent -= built.union("emits")


def _early_sums(systems: list[CompiledSystem]) -> Iterator[Doubt]:
    uncounted = {total for built in systems for total in built.union("counts")}
    for built in systems:
        uncounted -= built.union("counts")
        for total, place in (item for part in built.parts for item in part.access.sums.items()):
            if total in uncounted:
                cause = f"System '{built.system.name}' reads {total} before any system has added to it"
                yield built.system, place, f"{cause}, and will find 0. Put it after the one that adds."


def _missed_sums(systems: list[CompiledSystem], changed: list[set[str]], modules: list[Module]) -> Iterator[Doubt]:
    """Readers of a total that run in ticks when no system that adds to it is due."""
    periods: dict[str, set[int]] = {}
    for built, totals in zip(systems, changed, strict=True):
        for total in totals:
            periods.setdefault(total, set()).add(built.system.every)
    for built in systems:
        for total, place in (item for part in built.parts for item in part.access.sums.items()):
            is_read = total.partition(".")[2] in built.system.function.__code__.co_names
            if is_read and total in periods and all(built.system.every % period for period in periods[total]):
                cause = f"System '{built.system.name}' reads {total} in ticks when no system that adds to it is due"
                yield built.system, place, f"{cause}, and will find 0. Give it every={min(periods[total])} too."
    for hook in (hook for module in modules for hook in module.hooks):
        classes = {getattr(kind, "__name__", "") for kind in annotations(hook.function, "").values()}
        for total, own in periods.items():
            owner, _, name = total.partition(".")
            is_read = owner in classes and name in hook.function.__code__.co_names
            if is_read and all(math.gcd(hook.every, period) > 1 for period in own):
                cause = (
                    f"The hook '{hook.name}' runs after ticks {hook.every - 1}, {2 * hook.every - 1} and so on, but "
                    f"{total} is added to in ticks 0, {min(own)} and so on, so the hook will always find 0"
                )
                remedy = f"Read `world.history()`, or use @every(1) and test `world.tick % {min(own)} == 1`."
                yield hook, Place.of(hook.function), f"{cause}. {remedy}"

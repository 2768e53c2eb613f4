"""The modules that a world runs, in order; and the checks and compilation that admit them."""

import contextlib
import os
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tickfence.compiler.access import Compiled, CompileOptions
from tickfence.compiler.compile import compile_system, lane_width
from tickfence.compiler.schedule import CompiledSystem, moves
from tickfence.errors import CapacityError, ConfigError, ModelError, suggest
from tickfence.model.declare import Archetype, Params, Totals
from tickfence.model.loader import Module
from tickfence.model.places import Place, located
from tickfence.model.signature import System, annotations, is_kind, refuse
from tickfence.shm_layout.shared_world import MAX_TASKS
from tickfence.shm_layout.spatial.settings import wrapped_axes
from ..entities.registry import Registry
from .parameters import Values, resolve


def joined(modules: list[Module], new: Module) -> list[Module]:
    """A module or a function takes the place of its namesake, and else goes last."""
    old = next((module for module in modules if module.name == new.name), None)
    if old is None:
        return [*modules, new]
    if not new.whole:
        parts = {part.name: part for part in (*old.parts, *new.parts)}
        new = old.with_parts(list(parts.values()))
    return [new if module is old else module for module in modules]


def without(modules: list[Module], name: str) -> list[Module]:
    """The modules, less the module, system or hook with this name."""
    stem = os.path.basename(name).removesuffix(".py") if name.endswith(".py") else name
    parts = [f"{module.name}.{part.name}" for module in modules for part in module.parts]
    if any(module.name == stem for module in modules):
        return [module for module in modules if module.name != stem]
    if not any(name in (part, part.rpartition(".")[2]) for part in parts):
        known = [*(module.name for module in modules), *(part.rpartition(".")[2] for part in parts)]
        raise ConfigError(f"There is no module or system '{name}' to remove. {suggest(name, known)}")
    owner, _, gone = resolve(name, parts, "system").rpartition(".")
    return [m.with_parts([part for part in m.parts if part.name != gone]) if m.name == owner else m for m in modules]


def wanted_by(function: Callable[..., Any], world_type: type | None) -> list[Any]:
    """The classes of the arguments of a hook, a `setup` or (with no world yet) a `grid`."""
    example = f"def {function.__name__}({'world: World, ' if world_type else ''}p: Settings)"
    kinds = annotations(function, example)
    for name, kind in kinds.items():
        if world_type and kind in world_type.__mro__[:-1]:
            kinds[name] = kind = world_type
        if not (is_kind(kind, Params) or (world_type and (kind is world_type or is_kind(kind, Totals)))):
            allowed = "the World, Params and Totals" if world_type else "Params"
            raise refuse(function, f"'{function.__name__}' cannot take '{name}'. It may take {allowed}: `{example}`.")
    return list(kinds.values())


def declare_values(module: Module, world_type: type, params: Values, totals: Values) -> None:
    kinds = [*module.classes, *(kind for system in module.systems for kind in system.arguments)]
    for function in (module.setup, *(hook.function for hook in module.hooks)):
        kinds += wanted_by(function, world_type) if function else []
    for kind in kinds:
        if is_kind(kind, Params) or is_kind(kind, Totals):
            (params if is_kind(kind, Params) else totals).declare(kind)


@contextlib.contextmanager
def _blaming(place: Place) -> Iterator[None]:
    try:
        yield
    except (ConfigError, CapacityError) as error:
        raise (CapacityError if isinstance(error, CapacityError) else ModelError)(located(place, str(error))) from None


def declare_archetypes(module: Module, registry: Registry) -> None:
    for kind in (*module.classes, *(archetype for system in module.systems for archetype in system.archetypes)):
        if is_kind(kind, Archetype):
            with _blaming(kind._place):
                registry.declare(kind._schema)


class Compiler:
    """Remembers what it built, so that a change to one module compiles no other."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._parts: weakref.WeakKeyDictionary[System, dict[frozenset[str], tuple[Compiled, ...]]]
        self._parts = weakref.WeakKeyDictionary()
        self._warned: set[tuple[System, Place, str]] = set()

    def _compile(self, system: System, moved: frozenset[str]) -> CompiledSystem:
        wrap = wrapped_axes(self._registry.grid)
        parts = [
            compile_system(system, a, CompileOptions(wrap, a.__name__ in moved, lane_width()))
            for a in system.archetypes
        ]
        return CompiledSystem(system, tuple(parts))

    def build(self, modules: list[Module], params: Values, totals: Values) -> list[CompiledSystem]:
        if sum(len(system.archetypes) for module in modules for system in module.systems) > MAX_TASKS:
            limit = f"A world can run {MAX_TASKS:,} systems, each archetype of one counted apart."
            raise CapacityError(f"{limit} Join some.")
        built: list[CompiledSystem] = []
        moved: set[str] = set()
        for system in (system for module in modules for system in module.systems):
            known = self._parts.setdefault(system, {})
            key = frozenset(moved & {archetype.__name__ for archetype in system.archetypes})
            if key not in known:
                known[key] = self._compile(system, key).parts
            built.append(CompiledSystem(system, known[key]))
            self._check(built[-1], params, totals)
            moved |= {part.archetype for part in known[key] if "pos" in part.access.writes}
        doubts = list(dict.fromkeys((*_stale_positions(built), *_early_prizes(built), *_early_sums(built))))
        for system, place, message in doubts:
            if (system, place, message) not in self._warned:
                warnings.warn_explicit(message, UserWarning, place.file, place.line)
        self._warned = set(doubts)
        return built

    def _check(self, built: CompiledSystem, params: Values, totals: Values) -> None:
        system = built.system
        for part in built.parts:
            with _blaming(Place.of(system.function)):
                for schema in part.access.schemas.values():
                    self._registry.declare(schema)
            if moves(part.access) and self._registry[part.archetype].store.schema.static:
                place = part.access.writes.get("pos") or part.access.writes["half"]
                message = (
                    f"System '{system.name}' moves or resizes {part.archetype}, which is static. Remove static=True."
                )
                raise ModelError(located(place, message))
        for kind in system.arguments:
            known = params if is_kind(kind, Params) else totals
            for field in getattr(kind, "_fields", ()):
                if (now := known.types[f"{kind.__name__}.{field.name}"]) != field.type:
                    raise refuse(
                        system.function,
                        f"System '{system.full_name}' has {kind.__name__}.{field.name} as {field.type}, and another "
                        f"module has it as {now}. Give it one type, or rename one of the classes.",
                    )


def _stale_positions(systems: list[CompiledSystem]) -> Iterator[tuple[System, Place, str]]:
    movers: dict[str, str] = {}
    for built in systems:
        name = built.system.name
        for archetype, place in (item for part in built.parts for item in part.access.queried.items()):
            if archetype in movers:
                cause = f"System '{name}' queries {archetype} after '{movers[archetype]}' has moved it in the same tick"
                remedy = f"Put '{name}' first if that is not what you want."
                yield built.system, place, f"{cause}, and will see the positions from before that move. {remedy}"
        movers |= {part.archetype: name for part in built.parts if "pos" in part.access.writes}


def _early_prizes(systems: list[CompiledSystem]) -> Iterator[tuple[System, Place, str]]:
    claimed: set[str] = set()
    for index, built in enumerate(systems):
        later = {archetype for other in systems[index:] for archetype in other.union("claims")}
        for archetype in sorted(built.rounds & later - claimed):
            cause = f"System '{built.system.name}' reads the claims on {archetype} before any is settled"
            remedy = "Read `won` and `claimed_by` in a system after the one that claims."
            yield built.system, Place.of(built.system.function), f"{cause}, and will find none. {remedy}"
        claimed |= built.union("claims")


def _early_sums(systems: list[CompiledSystem]) -> Iterator[tuple[System, Place, str]]:
    uncounted = {total for built in systems for total in built.union("counts")}
    for built in systems:
        uncounted -= built.union("counts")
        for total, place in (item for part in built.parts for item in part.access.sums.items()):
            if total in uncounted:
                cause = f"System '{built.system.name}' reads {total} before any system has added to it"
                yield built.system, place, f"{cause}, and will find 0. Put it after the one that adds."

"""The modules that a world runs, in order; and the checks and compilation that admit them."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from ..shm_layout.errors import CapacityError, ConfigError, ModelError, suggest
from ..shm_layout.spatial.settings import wrapped_axes
from ..workers.compiler.compile import Target, compile_system, lane_width
from ..workers.compiler.schedule import Built, moves
from ..workers.model.declare import Archetype, Params, Totals
from ..workers.model.loader import Module
from ..workers.model.places import Place, located
from ..workers.model.signature import System, annotations, is_kind, refuse
from .parameters import Values, resolve
from .registry import Registry


def joined(modules: list[Module], new: Module) -> list[Module]:
    """A module or a function takes the place of its namesake, and else goes last."""
    old = next((module for module in modules if module.name == new.name), None)
    if old is None:
        return [*modules, new]
    if not new.whole:
        systems = {system.name: system for system in (*old.systems, *new.systems)}
        hooks = {hook.name: hook for hook in (*old.hooks, *new.hooks)}
        new = dataclasses.replace(old, systems=list(systems.values()), hooks=list(hooks.values()))
    return [new if module is old else module for module in modules]


def without(modules: list[Module], name: str) -> list[Module]:
    """Less one module, system or hook."""
    stem = os.path.basename(name).removesuffix(".py") if name.endswith(".py") else name
    parts = [f"{module.name}.{part.name}" for module in modules for part in (*module.systems, *module.hooks)]  # type: ignore[attr-defined]
    if any(module.name == stem for module in modules):
        return [module for module in modules if module.name != stem]
    if not any(name in (part, part.rpartition(".")[2]) for part in parts):
        known = [*(module.name for module in modules), *(part.rpartition(".")[2] for part in parts)]
        raise ConfigError(f"There is no module or system '{name}' to remove. {suggest(name, known)}")
    owner, _, part = resolve(name, parts, "system").rpartition(".")
    return [
        dataclasses.replace(
            m, systems=[s for s in m.systems if s.name != part], hooks=[h for h in m.hooks if h.name != part]
        )
        if m.name == owner
        else m
        for m in modules
    ]


def wanted_by(function: Callable[..., Any], world_type: type | None) -> list[Any]:
    """What a hook, `setup` or (with no world yet) `grid` takes."""
    example = f"def {function.__name__}({'world: World, ' if world_type else ''}p: Settings)"
    kinds = annotations(function, example)
    for name, kind in kinds.items():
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
        self._built: dict[tuple[int, Any], Built] = {}

    def _compile(self, system: System, moved: frozenset[str]) -> Built:
        wrap = wrapped_axes(self._registry.grid)
        parts = [compile_system(system, a, Target(wrap, a.__name__ in moved, lane_width())) for a in system.archetypes]
        return Built(system, tuple(parts))

    def build(self, modules: list[Module], params: Values, totals: Values) -> list[Built]:
        built: dict[tuple[int, Any], Built] = {}
        movers: dict[str, str] = {}
        for system in (system for module in modules for system in module.systems):
            moved = frozenset(archetype.__name__ for archetype in system.archetypes) & movers.keys()
            key = id(system), frozenset(moved)
            built[key] = self._built.get(key) or self._compile(system, key[1])
            self._check(built[key], params, totals)
            if key not in self._built:
                _warn_of_stale_positions(built[key], movers)
            movers |= {part.archetype: system.name for part in built[key].parts if "pos" in part.access.writes}
        self._built = built
        return list(built.values())

    def _check(self, built: Built, params: Values, totals: Values) -> None:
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


def _warn_of_stale_positions(built: Built, movers: dict[str, str]) -> None:
    for name, place in {name: place for part in built.parts for name, place in part.access.queried.items()}.items():
        if name in movers:
            warnings.warn_explicit(
                f"System '{built.system.name}' queries {name} after '{movers[name]}' has moved it in the same tick, and "
                f"will see the positions from before that move. Put '{built.system.name}' first if that is not what you want.",
                UserWarning,
                place.file,
                place.line,
            )

"""The modules that a world runs, in order; and the checks and compilation that admit them."""

import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tickfence.compiler.compile import compile_system, lane_width
from tickfence.domains.catalog import domain_for
from tickfence.effects.compiled import CompiledSystem, CompileOptions, Part
from tickfence.effects.resources import Positions
from tickfence.effects.schedule import moved_by, on_one_clock
from tickfence.errors import CapacityError, ConfigError, ModelError, suggest
from tickfence.merges.fields import UpdatedField
from tickfence.model.declare import Archetype, Params, Totals, stored_as
from tickfence.model.loading.loader import Hook, Module
from tickfence.model.rules import moves_static
from tickfence.model.signature import System, annotations, is_kind, refuse
from tickfence.model.source.late_annotations import make_inspectable
from tickfence.model.source.places import Place, located, warn
from tickfence.shm_layout.shared_world import MAX_TASKS
from tickfence.shm_layout.spatial.settings import wrapped_axes
from tickfence.shm_layout.storage.schema import Schema
from ..archetypes.registry import Registry
from ..archetypes.versions import clash
from .ahead import compile_ahead
from .constants import ConstantWatch
from .defaults import leading_declarations
from .parameters import Values, is_same, resolve
from .schedule_checks import Doubt, doubts_about


def joined(modules: list[Module], new: Module) -> list[Module]:
    """The modules with a new one, which takes the place of its namesake, and else goes last."""
    old = next((module for module in modules if module.name == new.name), None)
    if old is None:
        return [*modules, new]
    if not new.whole:
        parts = {part.name: part for part in (*old.parts, *new.parts)}
        new = old.with_parts(list(parts.values()))
    return [new if module is old else module for module in modules]


def warn_of_strangers(modules: list[Module], new: list[Module]) -> None:
    """Warn if a module from another file replaces a namesake with which it shares no system or hook."""
    for old, module in ((old, module) for old in modules for module in new if old.name == module.name):
        is_elsewhere = old.path and module.path and old.path.resolve() != module.path.resolve()
        if is_elsewhere and old.parts and {p.name for p in old.parts}.isdisjoint(p.name for p in module.parts):
            warn(f"{module.path} replaces {old.path}, as both are the module '{old.name}'. To run both, rename one.")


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


@functools.lru_cache(maxsize=4)
def wanted_by(function: Callable[..., Any], world_type: Any) -> list[Any]:
    """The classes of the arguments of a hook, a `setup` or (with no world yet) a `grid`."""
    example = f"def {function.__name__}({'world: World, ' if world_type else ''}p: Settings)"
    kinds = annotations(function, example)
    for name, kind in kinds.items():
        if world_type and kind in world_type.__mro__[:-1]:
            kinds[name] = kind = world_type
        if not (is_kind(kind, Params) or (world_type and (kind is world_type or is_kind(kind, Totals)))):
            if world_type and is_kind(kind, Archetype):
                remedy = "To run it for each entity, put @system above it; from Python, use `world.read`."
                raise refuse(function, f"'{function.__name__}' cannot take '{name}', as it is no system. {remedy}")
            allowed = "the World, Params and Totals" if world_type else "Params"
            raise refuse(function, f"'{function.__name__}' cannot take '{name}'. It may take {allowed}: `{example}`.")
    return list(kinds.values())


def declare_values(module: Module, world_type: type, params: Values, totals: Values) -> None:
    kinds = [*module.classes, *(kind for system in module.systems for kind in system.arguments)]
    for function in (module.setup, *(hook.function for hook in module.hooks)):
        kinds += wanted_by(function, world_type) if function else []
    by_age = sorted((kind for kind in kinds if is_kind(kind, Params)), key=lambda kind: kind._serial)
    newest = {kind.__name__: kind for kind in by_age}  # a class may derive from its namesake in another file
    before = params.copy()
    for kind in kinds:
        if is_kind(kind, Params):
            params.declare(newest[kind.__name__])
            params.declare(kind)
        elif is_kind(kind, Totals):
            totals.declare(kind)
    for kind in newest.values():
        params.follow_edits(kind, module)
    for name, kind in params.types.items():
        if before.types.get(name, kind) != kind and before.is_set(name) and before.as_type(name, kind, None) is None:
            warn(f"{name} was set to a value that its new type, {kind}, cannot hold. It now has its default.")


@contextlib.contextmanager
def blaming(place: Place) -> Iterator[None]:
    try:
        yield
    except (ConfigError, CapacityError) as error:
        raise (CapacityError if isinstance(error, CapacityError) else ModelError)(located(place, str(error))) from None


def declare_archetypes(module: Module, registry: Registry) -> None:
    for kind in (*module.classes, *(archetype for system in module.systems for archetype in system.archetypes)):
        if is_kind(kind, Archetype):
            with blaming(kind._place):
                registry.admit(kind._schema, kind)


def _refuse_mixed_sets(built: CompiledSystem) -> None:
    seen: dict[str, UpdatedField] = {}
    for each, place in built.writes(UpdatedField).items():
        if each.update.assigns and seen.setdefault(field := each.listed(True), each) != each:
            cause = f"System '{built.system.name}' calls ctx.set on {field} with more than one `keep`"
            raise ModelError(located(place, f"{cause}, so no value would be the right one. Use one, or two systems."))


class Compiler:
    """Compiles and checks a world's systems. It keeps what it built, so a change to one module compiles no other."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self._reforms = registry, registry.reforms
        self.view_of: Callable[[Schema], Schema] = registry.view_of  # the engine gives one that also knows events
        self._parts: weakref.WeakKeyDictionary[System, dict[Any, tuple[Part, ...]]]
        self._parts = weakref.WeakKeyDictionary()
        self._warned: set[Doubt] = set()
        self._admitted: weakref.WeakSet[System | Hook] = weakref.WeakSet()
        self.constants = ConstantWatch(is_compiled=type(self) is Compiler)

    def _part(self, system: System, archetype: type[Archetype], options: CompileOptions) -> Part:
        return compile_system(system, archetype, options, self.constants.tables_of(system))

    def _options(self, system: System, me: Schema, moved: frozenset[str]) -> CompileOptions:
        world = wrapped_axes(self._registry.grid), self._registry.is_coarse
        return CompileOptions(domain_for(system, me), *world, me.name in moved, lane_width())

    def _has_our_defaults(self, part: Part) -> bool:
        """A newborn takes from the world the defaults of the fields that its class lacks."""
        return all(
            is_same(schema.by_name[name].default, self._registry.rows(schema.name).schema.by_name[name].default)
            for schema in part.planned.schemas.values()
            for name in schema.undeclared
        )

    def _parts_of(self, system: System, moved: set[str]) -> tuple[Part, ...]:
        if self._reforms != self._registry.reforms:
            self._parts, self._reforms = weakref.WeakKeyDictionary(), self._registry.reforms
        known = self._parts.setdefault(system, {})
        own = frozenset(archetype.__name__ for archetype in system.archetypes)
        before = own if system.repeat > 1 else own & moved  # one kernel serves every pass, and the first may move `me`
        key = before, wrapped_axes(self._registry.grid), self._registry.is_coarse
        if key not in known or not all(map(self._has_our_defaults, known[key])):
            for helper in self.constants.of(system).functions:
                make_inspectable(helper)
            with self.constants.of(system).as_captured(), stored_as(self.view_of):
                known[key] = tuple(
                    self._part(system, a, self._options(system, a._schema, before)) for a in system.archetypes
                )
        return known[key]

    def compile_all(self, modules: list[Module], params: Values, totals: Values) -> list[CompiledSystem]:
        """Compile and check each system."""
        if sum(len(s.archetypes) * s.repeat for module in modules for s in module.systems) > MAX_TASKS:
            limit = f"A world can run {MAX_TASKS:,} systems, each archetype and each repeat of one counted apart."
            raise CapacityError(f"{limit} Join some.")
        built: list[CompiledSystem] = []
        moved: set[str] = set()
        systems = on_one_clock([system for module in modules for system in module.systems])
        if type(self)._part is Compiler._part:
            new = sum(system not in self._parts for system in systems)
            compile_ahead(list(systems), lambda system: self.constants.of(system).functions, self._parts_of, new)
        for system in systems:
            built.append(CompiledSystem(system, self._parts_of(system, moved)))
            self._check(built[-1], params, totals)
            moved.update(moved_by(built[-1:]))
        return built

    def build(self, modules: list[Module], params: Values, totals: Values) -> list[CompiledSystem]:
        """`compile_all` for the systems of the ticks, with a refusal or a warning for each new doubt about them.

        A removal, or the return of an earlier version, is never refused: a live world relies on those to recover.
        """
        declarations = leading_declarations(modules, self.constants)
        self._registry.adopt_defaults(declarations)
        built, parts = self.compile_all(modules, params, totals), [part for m in modules for part in m.parts]
        doubts = list(dict.fromkeys(doubts_about(built, modules)))
        new = [doubt for doubt in doubts if doubt not in self._warned]
        if any(part not in self._admitted for part in parts):
            for doubt in (doubt for doubt in new if not doubt.may_be_meant):
                raise ModelError(located(doubt.place, doubt.message))
        for doubt in new:
            warn(doubt.message, doubt.place)
        self._warned = set(doubts)
        self._admitted.update(parts)
        self._registry.adopt_defaults(declarations)  # also for those that compiling has declared
        self.constants.release()
        return built

    def _check(self, built: CompiledSystem, params: Values, totals: Values) -> None:
        system = built.system
        for part in built.parts:
            with blaming(Place.of(system.function)):
                for schema in part.planned.schemas.values():
                    known = self._registry.admit(schema).schema
                    if known.identity != self._registry.in_world(schema).identity:
                        raise clash(known, schema)
            for moved, place in part.planned.written_of(Positions).items():
                if (schema := self._registry[moved.name].store.schema).static:
                    raise ModelError(located(place, f"System '{system.name}' {moves_static(schema)}"))
        _refuse_mixed_sets(built)
        for kind in system.arguments:
            values = params if is_kind(kind, Params) else totals
            for field in getattr(kind, "_fields", ()):
                if (now := values.types[f"{kind.__name__}.{field.name}"]) != field.type:
                    raise refuse(
                        system.function,
                        f"System '{system.full_name}' has {kind.__name__}.{field.name} as {field.type!r}, and another "
                        f"module has it as {now!r}. Give it one type, and submit both together; or rename one class.",
                    )

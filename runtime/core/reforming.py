"""Changed archetypes: bring a world's tables and events to the versions that their modules now declare.

Only the module that first declared one may change it. The code of any other is compiled for the world's version.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from tickfence.errors import ConfigError
from tickfence.model.loading.loader import Module
from tickfence.model.signature import is_kind
from tickfence.model.source.places import Place
from tickfence.shm_layout.storage.schema import Schema
from ..archetypes.registry import Registry, home_of
from ..archetypes.versions import Lineage, holding_all, require_same_numbers, succeeded_by
from ..modules.admission import blaming, declare_archetypes
from ..modules.constants import ConstantWatch
from ..modules.defaults import classes_of
from ..state.kind import StateKind


class Changes(NamedTuple):
    """What a `submit` did to the fields that the world had. Each is named in full, as in "Ant.age"."""

    added: tuple[str, ...] = ()
    converted: tuple[str, ...] = ()
    left_behind: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(self[:])

    def __str__(self) -> str:
        forms = "Added {}.", "Converted {}.", "Left {} behind, with the values kept."
        return " ".join(form.format(", ".join(names)) for form, names in zip(forms, self, strict=True) if names)

    def _ipython_display_(self) -> None:
        print(self, end="\n" * bool(self))


def _full_names(schema: Schema, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{schema.name}.{name}" for name in names)


class Reformer:
    def __init__(
        self, registry: Registry, kinds: Mapping[str, StateKind], listeners: list[Callable[[], object]]
    ) -> None:
        self._registry, self._kinds, self._listeners = registry, kinds, listeners

    def schemas(self) -> list[Schema]:
        return [schema for kind in self._kinds.values() for schema in kind.schemas()]

    def _holder(self, name: str) -> tuple[StateKind, Schema] | None:
        return next(
            ((kind, each) for kind in self._kinds.values() for each in kind.schemas() if each.name == name), None
        )

    def view_of(self, declared: Schema) -> Schema:
        """A declaration as the world has it, or as it is if the two clash: that is refused where it can be placed."""
        held = self._holder(declared.name)
        with contextlib.suppress(ConfigError):
            return (held[0] if held else self._registry).view_of(declared)
        return declared

    def differs_from(self, schemas: Iterable[Schema]) -> bool:
        now = {schema.name: schema for schema in self.schemas()}
        return not all(now.get(schema.name, schema).has_columns_of(schema) for schema in schemas)

    def take(self, schemas: Iterable[Schema]) -> None:
        """Give these versions to those of the tables and events that the world has. Call it in a transaction."""
        try:
            for schema, held in ((schema, self._holder(schema.name)) for schema in schemas):
                if held and held[1] is not schema:
                    for field in (field for field in schema.interned if field.type.is_text):
                        self._registry.interned.pin(field.default)
                    held[0].reform(schema)
        finally:
            self._registry.note_reform()

    def declare(self, modules: list[Module], new: list[Module], constants: ConstantWatch, may_convert: bool) -> Changes:
        """Take the archetypes of the `new` among some modules, owners first. Refuse what the others cannot run with."""
        registry, found = self._registry, list[Changes]()
        reforms, before, owners = registry.reforms, self.schemas(), {each.owner for each in registry.lineages.values()}
        for module in sorted(new, key=lambda module: module.name not in owners):
            found += self._follow(module, classes_of(module, constants), may_convert)
            declare_archetypes(module, registry)
        if registry.reforms != reforms:
            for module in modules:
                declare_archetypes(module, registry)
            self._refuse_stale_enums(before, [module for module in modules if not any(module is n for n in new)])
        return Changes(*(sum(names, ()) for names in zip(*found, strict=True)))

    def _follow(self, module: Module, classes: Iterable[Any], may_convert: bool) -> list[Changes]:
        """Change what a module owns to its newest classes, and give it those that nobody has declared."""
        newest, found = {kind.__name__: kind for kind in sorted(classes, key=lambda kind: kind._serial)}, []
        for name, kind in newest.items():
            lineage, held = self._registry.lineages.get(name, Lineage()), self._holder(name)
            is_newer = kind._serial > lineage.serial
            is_owner = (lineage.owner in ("", module.name) and (module.whole or is_newer)) or (
                lineage.owner == home_of(kind) and is_newer
            )
            with blaming(kind._place):
                if held and is_owner:
                    found.append(
                        self._succeed(held[1], kind, lineage._replace(owner=lineage.owner or module.name), may_convert)
                    )
                elif held:
                    self._regain(held[1], kind._schema, lineage)
                elif not lineage.owner:
                    self._registry.lineages = self._registry.lineages | {
                        name: Lineage(module.name, serial=kind._serial)
                    }
        return found

    def _refuse_stale_enums(self, before: list[Schema], modules: list[Module]) -> None:
        """Refuse new numbers for an enum that one of these modules has among its names, though in no field."""
        now = {schema.name: schema for schema in self.schemas()}
        enums = [(now[s.name], field) for s in before for field in s.fields if field.type.members and s.name in now]
        for module in modules if enums else ():
            functions = [*(part.function for part in module.parts), *filter(None, [module.setup])]
            names = {id(function.__globals__): function.__globals__ for function in functions}
            for kind in (each for scope in names.values() for each in scope.values() if is_kind(each, IntEnum)):
                members = tuple((name, int(member)) for name, member in kind.__members__.items())
                for schema, field in ((s, field) for s, field in enums if field.type.item.name == kind.__name__):
                    if set(members) <= set(field.type.members):
                        with blaming(Place.of(functions[0])):
                            require_same_numbers(schema, schema.by_name[field.name], members, f"'{module.name}'")

    def _change(self, known: Schema, new: Schema) -> None:
        if not known.has_columns_of(new):
            for listener in self._listeners:
                listener()
        if [(field.name, field.type) for field in known.fields] != [(field.name, field.type) for field in new.fields]:
            self.take([new])

    def _succeed(self, known: Schema, kind: Any, lineage: Lineage, may_convert: bool) -> Changes:
        declared = self._registry.in_world(kind._schema)
        if not may_convert:
            fields = tuple(holding_all(known.by_name.get(field.name, field), field) for field in declared.fields)
            declared = dataclasses.replace(declared, fields=fields)
        new = succeeded_by(known, declared, known.name in self._registry.lineages)
        added = [field.name for field in new.fields if field.name not in known.by_name]
        converted = [field.name for field in known.fields if new.by_name[field.name].type != field.type]
        left = [field.name for field in known.fields if field.name not in declared.by_name]
        self._change(known, new)
        if known.name in self._registry.lineages or added or converted or not left:  # a part of it claims nothing
            former = lineage.former | {(f.name, repr(f.type)) for f in known.fields if f.name in (*converted, *left)}
            now = Lineage(lineage.owner, former, frozenset(left), kind._serial)
            self._registry.lineages = self._registry.lineages | {known.name: now}
        newly_left = [name for name in left if name not in lineage.left]
        return Changes(*(_full_names(known, names) for names in (added, converted, newly_left)))

    def _regain(self, known: Schema, declared: Schema, lineage: Lineage) -> None:
        """After a reset, an older module may have fields that the owner has left behind."""
        if lost := [field for field in declared.fields if field.name not in known.by_name and lineage.had(field)]:
            self._change(known, dataclasses.replace(known, fields=(*known.fields, *lost)))

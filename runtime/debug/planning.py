"""Make a system ready for debug mode, which needs to know two things of it before it runs.

What it *does* must be what the compiler would find, since layout, totals and rounds of claims follow that. So the
compiler is asked, without the statements that it refuses, such as a `breakpoint()`. Those count for the operations and
totals that they name. What it *might* do is every effect of every operation that its code names, on all that it can
reach. The tick is planned for that, so any Python can run.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from dis import Instruction
from typing import Any, get_args

from tickfence.compiler.compile import access_of
from tickfence.compiler.source.constants import Constants
from tickfence.effects.access import Access
from tickfence.effects.compiled import CompileOptions, Obstacle, Part
from tickfence.effects.resources import (
    Births,
    EntityField,
    Fleeting,
    IdIndex,
    Members,
    Parameter,
    Positions,
    SpatialIndex,
    Total,
)
from tickfence.effects.tables import Tables
from tickfence.errors import ModelError
from tickfence.merges.totals import BinsOf, Partials
from tickfence.model.declare import Archetype, Params, Totals
from tickfence.model.events import Event
from tickfence.model.rules import Given, Refusal
from tickfence.model.signature import System, is_kind
from tickfence.model.source.bytecode import codes_in, instructions_of
from tickfence.operations.catalog import OPERATIONS
from tickfence.operations.interface.operation import Declared, Entity, Extreme, FieldName, FieldOrNone, Operation
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.schema import PLACE_FIELDS
from ..modules.admission import Compiler
from .skipping import Span, skipping

_MOST_SKIPPED = 16  # statements of one system; the compiler starts again for each


class Reach:
    """The classes and the names that a system's code can reach."""

    def __init__(self, system: System, constants: Constants) -> None:
        self.constants = constants
        codes = [code for function in constants.functions for code in codes_in(function.__code__)]
        values = [*system.archetypes, *(each.captured for each in constants.all), *(code.co_consts for code in codes)]
        for value in values:  # the list grows
            if isinstance(value, tuple | frozenset):
                values += value
            elif is_kind(value, Archetype):
                values += value._ends
        declared = [value for value in values if is_kind(value, Archetype) or is_kind(value, Event)]
        self.classes = {kind.__name__: kind for kind in reversed(declared)}
        self.words = {name for code in codes for name in code.co_names} | {v for v in values if isinstance(v, str)}
        self.uses_is = any(step.opname == "IS_OP" for code in codes for step in instructions_of(code))


def _compiled(
    system: System, archetype: Any, options: CompileOptions, reach: Reach, tables: Tables
) -> tuple[Access, list[Span] | None]:
    """What the compiler finds, and the statements that it had to skip; None for those if it accepts no part."""
    refused: list[Any] = []
    while len(set(refused)) == len(refused) <= _MOST_SKIPPED:
        with skipping(refused, reach.constants.functions) as skipped:
            if skipped is None:
                break
            try:
                return access_of(system, archetype, options, tables), skipped
            except ModelError as error:
                if not error.uncompiled_at:
                    raise
                refused.append(error.uncompiled_at)
    return options.new_access(system, archetype._schema), None


def _instructions_in(skipped: list[Span] | None, reach: Reach) -> list[Instruction]:
    """The bytecode of some statements and of the helpers that they name, or with None of the whole system."""
    bodies = {
        function: [step for code in codes_in(function.__code__) for step in instructions_of(code)]
        for function in reach.constants.functions
    }

    def is_skipped(function: Any, step: Any) -> bool:
        place = function.__code__.co_filename, step.positions.lineno
        return skipped is None or any(file == place[0] and place[1] in lines for file, lines in skipped)

    found = [step for function, body in bodies.items() for step in body if is_skipped(function, step)]
    for step in found:  # the list grows
        for helper in [function for function in bodies if function.__name__ == step.argval]:
            found += bodies.pop(helper)
    return found


def _arguments_to_try(
    operation: Operation, classes: list[Any], words: set[str], dims: int
) -> Iterator[tuple[Any, ...]]:
    """Arguments of every sort that could give an operation other effects. `classes` are schemas, of events too."""
    events = [schema for schema in classes if isinstance(schema, EventSchema)]
    tables = [schema for schema in classes if not isinstance(schema, EventSchema)]
    fields = words & {name for schema in tables for name in schema.by_name}
    anything = Given(is_number=True, is_whole=True, length=dims, is_row_of_numbers=True)
    by_annotation: dict[Any, list[Given | None]] = {
        Declared: [*(Given(archetype=each) for each in tables), *(Given(event=each) for each in events)],
        Entity: [Given(entity=schema) for schema in tables],
        FieldName: [Given(literal=name) for name in sorted(fields)],
        FieldOrNone: [Given(literal=name) for name in sorted(fields)],
        Extreme: [Given(extreme=name) for name in ("min", "max") if name in words],
    }
    indices = [dataclasses.replace(anything, index_marks=("i",) * axes) for axes in (1, 2, 3)]
    choices = []
    for parameter in list(operation.signature.parameters.values())[1:]:
        is_optional = parameter.default is None
        annotations = parameter.annotation, *get_args(parameter.annotation)
        sort = next((each for each in annotations if each in by_annotation), None)
        choices.append([*by_annotation.get(sort, indices if is_optional else [anything]), *[None] * is_optional])
    return itertools.product(*choices)


def _possible_effects(planned: Access, classes: list[Any], words: set[str]) -> Access:
    """Every effect that the operations among some words could have, on some archetypes and events."""
    found = planned.blank()
    for operation in (operation for name, operation in OPERATIONS.items() if name in words):
        for arguments in _arguments_to_try(operation, classes, words, len(planned.wrap)):
            with contextlib.suppress(Refusal):
                operation.call(effects := planned.blank(), arguments)
                found.include(effects)
    return found


def _note_skipped(access: Access, planned: Access, system: System, steps: list[Instruction], named: list[Any]) -> None:
    """Add to `access` what later systems must know of skipped bytecode, on the classes that it names, or else any."""
    words = {step.argval for step in steps if isinstance(step.argval, str)}
    effects = _possible_effects(planned, [schema for schema in named if schema.name in words] or named, words)
    access.write(*effects.written_of(Fleeting), *effects.written_of(Births))
    access.read(*effects.read_of(SpatialIndex), *effects.read_of(Positions), *effects.read_of(Members))
    stored = {step.argval for step in steps if step.opname == "STORE_ATTR"}
    placed = [(s.name, name) for s in planned.schemas.values() for name in PLACE_FIELDS if name in s.stored_by_name]
    access.read(*(Positions(owner) for owner, name in placed if name in words))
    moved = [EntityField(owner, name) for owner, name in placed if name in stored]
    access.write(*(each for each in moved if each in planned.writes))
    indexed = words if any(step.opname == "STORE_SUBSCR" for step in steps) else set()
    for kind in (kind for kind in system.arguments if is_kind(kind, Totals)):
        changed = (field.name for field in kind._fields if field.name in (indexed if field.type.extent else stored))
        access.write(*(Total(f"{kind.__name__}.{name}") for name in changed))


class DebugCompiler(Compiler):
    def _part(self, system: System, archetype: type[Archetype], options: CompileOptions) -> Part:
        reach = Reach(system, self.constants.of(system))
        scalar = dataclasses.replace(options, moved=False, lanes=0)
        access, skipped = _compiled(system, archetype, scalar, reach, self.constants.tables_of(system))
        planned = options.new_access(system, archetype._schema)
        known = {rows.schema.name: rows.schema for rows in self._registry.all_rows()}
        named = {name: kind._schema for name, kind in reach.classes.items() if is_kind(kind, Archetype)}
        events = [kind._schema for kind in reach.classes.values() if is_kind(kind, Event)]
        for schema in map(planned.declare, (known | named).values()):
            planned.read(IdIndex(schema.name), *(EntityField(schema.name, name) for name in schema.by_name))
        me = planned.me
        for schema in planned.schemas.values() if system.in_turns else [me]:
            is_static = schema.static or known.get(schema.name, schema).static
            may_be_new = system.in_turns and "spawn" in reach.words
            fixed = "id", *schema.fixed, *(PLACE_FIELDS if is_static and not may_be_new else ())
            planned.write(*(EntityField(schema.name, name) for name in schema.stored_by_name if name not in fixed))
        for kind, field in [(each, field) for each in system.arguments for field in getattr(each, "_fields", ())]:
            name, columns = f"{kind.__name__}.{field.name}", range(field.type.width)
            planned.read((Parameter if is_kind(kind, Params) else Total)(name))
            if is_kind(kind, Totals):
                planned.write(Total(name))
                merged = [BinsOf(name)] if field.type.extent else [Partials(name, c, me.name) for c in columns]
                for binding in () if system.in_turns else merged:
                    planned.bind(binding)
        planned.include(_possible_effects(planned, [*planned.schemas.values(), *events], reach.words))
        own = [*(planned.schemas[name] for name in named), *events]
        _note_skipped(access, planned, system, _instructions_in(skipped, reach), own)
        obstacle = Obstacle("debug mode runs it as plain Python")
        return DebugPart(options.domain, access, planned, None, obstacle=obstacle, reach=reach)


@dataclasses.dataclass(kw_only=True)
class DebugPart(Part):
    reach: Reach

"""Arguments are supplied by their annotation. This reads what a system, a hook, `grid` or `setup` asks for."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin

from tickfence.errors import ModelError, suggest
from tickfence.shm_layout.storage.schema import GEOMETRY, Schema
from .context import Context
from .declare import Archetype, Params, Totals
from .marks import Mark, mark_of
from .source.late_annotations import IMPORT_IT, evaluate, pin_annotations
from .source.places import Place, located
from .source.scopes import definition_of


def is_kind(value: Any, base: type) -> bool:
    """Whether it is a model's own subclass of one of our bases."""
    return isinstance(value, type) and issubclass(value, base) and not value.__module__.startswith("tickfence.model.")


def refuse(function: Callable[..., Any], message: str) -> ModelError:
    return ModelError(located(Place.of(function), message))


def annotations(function: Callable[..., Any], example: str) -> dict[str, Any]:
    """Each argument's annotation, in order."""
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise refuse(function, f"'{function.__name__}' would never run: it is async, or yields. Make it a plain `def`.")
    mark, found = mark_of(function), {}
    scope = pin_annotations(function, mark.scope if mark else {})
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            raise refuse(function, f"'{function.__name__}' must take plain arguments, such as `{example}`.")
        if parameter.annotation is parameter.empty:
            raise refuse(function, f"Argument '{name}' has no annotation, so nothing can supply it. Write `{example}`.")
        try:
            found[name] = evaluate(parameter.annotation, function.__globals__, scope)
        except Exception as error:
            raise refuse(function, f"The annotation of '{name}' is unknown: {error}. {IMPORT_IT}") from None
    return found


@dataclass(frozen=True, eq=False)
class System:
    """One submission of a function. It equals no other, since the function's globals may have changed between."""

    module: str
    name: str
    function: Callable[..., Any]
    archetypes: tuple[type[Archetype], ...]
    arguments: tuple[Any, ...]  # those after `me`: Context, or a class of Params or Totals
    every: int = 1  # it runs in the ticks whose number this divides
    repeat: int = 1
    order: str = ""  # "random", "id", or a field with or without a minus
    when: str = ""  # the field that holds each entity's time

    @property
    def in_turns(self) -> bool:
        return bool(self.order or self.when)

    @property
    def order_field(self) -> str:
        return "" if self.order in ("random", "id") else self.order.removeprefix("-")

    @property
    def full_name(self) -> str:
        return f"{self.module}.{self.name}"


def _why_no_order(system: System, me: Schema) -> str | None:
    numbers = [field.name for field in me.by_name.values() if not field.type.shape]
    numbers = [name for name in numbers if not (name == GEOMETRY and me.has_geometry)]
    if (name := system.order_field) and name not in numbers:
        cause = f"{me.name}.{name} is not one number" if name in me.by_name else f"{me.name} has no field '{name}'"
        forms = 'Give "random", "id", or a field such as "price" for the lowest first, or "-price" for the highest.'
        hint = suggest(name, ["random", *numbers])
        return f"order={system.order!r} says nothing of who goes first: {cause}. {forms} {hint}"
    return None


def _adds_to_own_time(system: System) -> Place | None:
    """The line of a `me.due += delay`, if that is the first assignment to the field of the system's clock."""
    code, definition = system.function.__code__, definition_of(system.function) if system.when else None
    for node in sorted(ast.walk(definition), key=lambda node: getattr(node, "lineno", 0)) if definition else ():
        match node:
            case ast.AugAssign(target) | ast.Assign([target]) if getattr(target, "attr", "") == system.when:
                own = f"{code.co_varnames[0]}.{system.when}"
                adds = isinstance(node, ast.AugAssign) or ast.unparse(node.value).startswith(f"{own} + ")
                return Place(code.co_filename, node.lineno) if adds and ast.unparse(target) == own else None
    return None


def _why_no_time(system: System, me: Schema) -> str | None:
    name, field = system.when, me.by_name.get(system.when)
    if not name or (field and field.type.scalar is float and not field.type.shape and field.declares_default):
        return None
    if not field:
        cause = f"{me.name} has no field '{name}'"
    elif field.type.scalar is float and not field.type.shape:
        cause = f"{me.name}.{name} declares no default, so every new {me.name} would be due at once"
    else:
        cause = f"{me.name}.{name} is of type {field.type}"
    return f"when={name!r} needs a time, and {cause}. Declare `{name}: float = math.inf`, which is never due."


def read_system(module: str, name: str, function: Callable[..., Any]) -> System:
    example = f"def {function.__name__}(me: Boid, ctx: Context, p: Settings)"
    first, *rest = [*annotations(function, example).items()] or [("me", None)]
    archetypes = get_args(first[1]) if get_origin(first[1]) in (Union, UnionType) else (first[1],)
    if not all(is_kind(archetype, Archetype) for archetype in archetypes):
        raise refuse(function, f"A system's first argument names the archetype that it runs over: `{example}`.")
    for argument, kind in rest:
        if not (kind is Context or is_kind(kind, Params) or is_kind(kind, Totals)):
            shown = getattr(kind, "__name__", kind)
            remedy = "After `me` it may take a Context, Params and Totals; other entities come from queries."
            raise refuse(function, f"A system cannot take '{argument}: {shown}'. {remedy}")
    distinct = {archetype.__name__: archetype for archetype in archetypes}
    mark, arguments = mark_of(function) or Mark(), tuple(kind for _, kind in rest)
    schedule = mark.every, mark.repeat, mark.order, mark.when
    system = System(module, name, function, tuple(distinct.values()), arguments, *schedule)
    keys = [each._schema.by_name.get(system.order_field) for each in system.archetypes]
    if len({key.type.is_text for key in keys if key}) > 1:
        cause = f"'{system.order_field}' is text in one of its archetypes, and a number in another"
        raise refuse(function, f"System '{name}' has no order: {cause}. Give it one type.")
    for archetype in system.archetypes:
        if reason := _why_no_order(system, archetype._schema) or _why_no_time(system, archetype._schema):
            raise refuse(function, f"System '{name}': {reason}")
    if place := _adds_to_own_time(system):
        cause = f"System '{name}' adds to its time, which is infinite once the turn begins, so it would never act again"
        raise ModelError(located(place, f"{cause}. Write `me.{system.when} = ctx.time + delay`."))
    return system

"""The operation of a query, made from its description.

`ctx.within(...)` only gathers its inputs. The query's kernel runs where that value is looped over or counted.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tickfence.effects.access import Access
from tickfence.effects.resources import IdIndex, Positions, SpatialIndex
from tickfence.model.rules import NO_TEST, Given, Refusal
from tickfence.shm_layout.storage.schema import Schema
from .description import Description
from .inputs import Number
from .operation import Call, Caller, Declared, Operation, OrNone, Value, archetype_of

SAMPLE_SIZE = Number("k", int, "The size of a sample")


@dataclass(frozen=True)
class Finds:
    """The result of a query's operation, whose `run` returns the scalars of the description's inputs."""

    description: Description
    schema: Schema  # of what it finds
    table: Schema  # whose table its kernel is given


def ask(
    access: Access, query: Description, schema: Schema, arguments: dict[str, Any], result: type[Finds] = Finds
) -> Call:
    """Declare a query about an archetype. `arguments` has a `Given`, or None, for each of its named inputs."""
    query.check(schema, access.me, {name: given for name, given in arguments.items() if given})
    if query.index:
        access.read(query.index(schema.name), *([Positions(schema.name)] if query.index is SpatialIndex else []))
    if schema.has_geometry:
        access.read(IdIndex(schema.name))
    for item in query.inputs:
        item.declare(access, schema)

    def run(c: Caller, _: Value, *values: Value) -> list[Any]:
        named = dict(zip(arguments, values, strict=False))
        return [scalar for item in query.inputs for scalar in item.supply(c, named.get(item.name), access.me, schema)]

    return Call(result(query, schema, schema), run)


def query_operation(query: Description, serving: Callable[[Schema], Description] | None = None) -> Operation:
    """The operation of a query. `serving` gives the description for an archetype, if that is not always `query`."""
    named = [item for item in query.inputs if item.name]

    def declare(access: Access, archetype: Given, *givens: Given | None) -> Call:
        schema = access.declare(archetype_of(query.name, archetype))
        if any(givens[len(named) :]):  # the compiler and debug mode have taken any test that they can call
            raise Refusal(NO_TEST.format(what=f"`where` of ctx.{query.name}", start="where="))
        arguments = {item.name: given for item, given in zip(named, givens, strict=False)}
        return ask(access, serving(schema) if serving else query, schema, arguments)

    def parameter(name: str, **more: Any) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, **more)

    own = [parameter(item.name) if item.default is None else parameter(item.name, default=None) for item in named]
    own += [parameter("where", default=None, annotation=OrNone)] * query.takes_test
    signature = inspect.Signature([parameter("access"), parameter("archetype", annotation=Declared), *own])
    return Operation(query.name, declare, signature, source=query.kernel)

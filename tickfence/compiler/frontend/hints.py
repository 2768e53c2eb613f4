"""Recognise, in typed IR, the queries that have a much faster form."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import ir, types

from tickfence.effects.hints import DISCS, SAMPLES_MANY, VISITS_ALL, Hint
from tickfence.model.source.places import Place
from ..types.entities import Entity
from ..types.queries.base import Query
from .passes import definition

_MANY = 100


def _fields_added(function: Any, typeof: Callable[[str], Any], variable: Any) -> Iterator[str]:
    """The float fields of entities that are terms of a sum."""
    total = definition(function, variable)
    if getattr(total, "op", "") == "binop" and total.fn is operator.add:
        for side in (total.lhs, total.rhs):
            term, is_float = definition(function, side), isinstance(typeof(side.name), types.Float)
            if is_float and getattr(term, "op", "") == "getattr" and isinstance(typeof(term.value.name), Entity):
                yield term.attr
            yield from _fields_added(function, typeof, side)


def hints_at(function: Any, typeof: Callable[[str], Any], statement: Any, place: Place) -> Iterator[Hint]:
    op = getattr(statement.value, "op", "") if isinstance(statement, ir.Assign) else ""
    if (
        op == "getiter"
        and isinstance(query := typeof(statement.value.value.name), Query)
        and query.description.name == "all"
    ):
        yield Hint(place, VISITS_ALL.format(name=query.schema.name), query.schema.name, at_least=_MANY)
    if not (op == "call" and type(query := typeof(statement.target.name)) is Query):
        return
    call, name = statement.value, query.schema.name
    for variable in (*call.args, *dict(call.kws).values()):
        k = getattr(typeof(variable.name), "literal_value", None)
        if query.description.name == "sample" and type(k) is int and k >= _MANY:
            yield Hint(place, SAMPLES_MANY.format(k=k, name=name), name, at_most=k)
        if query.description.lanes == "radius" and not query.schema.boxes:
            for field in _fields_added(function, typeof, variable):
                yield Hint(place, DISCS.format(name=name, field=field), name, field)

"""`ctx.route`. The world's kind of state `routes` watches the fields that are costs."""

from dataclasses import dataclass

from tickfence.effects.access import Access
from tickfence.effects.bindings import TableOf
from tickfence.effects.compiled import blamed_in
from tickfence.effects.resources import EntityField, FarCells, IdIndex
from tickfence.effects.routers import RouterOf
from tickfence.kernel import Vec, inline
from tickfence.kernel.ops import rarely
from tickfence.model.rasters import is_raster
from tickfence.model.rules import Given, Refusal, require_number, require_points
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import Table
from tickfence.workers.maps import routes
from tickfence.workers.maps.graphs import Router, first_bad
from tickfence.workers.queries.by_id import row_of
from tickfence.workers.systems.frame import bound
from ..cells import checked_row_at
from ..interface.asking import Finds
from ..interface.description import Description
from ..interface.inputs import Input, Supplied
from ..interface.operation import Call, Caller, Declared, FieldOrNone, Scalar, Value, archetype_of, living, operation
from ..weights import number_field

ROUTE = Description("route", routes.route, (Supplied(Router), Input(), Input(), Input()), index=None)


@dataclass(frozen=True)
class FindsRoute(Finds):
    """The inputs are the `Router`, the rows of the start and the goal, and whether diagonals count."""


@inline
def _id_of_bad(table: int, router: int) -> int:
    own = bound(router, Router)
    return first_bad(bound(table, Table), own) if rarely(own.costs[0].may_be_bad != 0) else 0


@inline
def _is_someone(identity: Vec) -> Vec:
    return identity != 0


@inline
def _row_of_id(table: int, entity_id: int) -> int:
    return row_of(bound(table, Table), entity_id)


def _cost_field(schema: Schema, cost: Given | None) -> str:
    if cost and not isinstance(cost.literal, str):
        remedy = "For a formula, keep its value in a field."
        raise Refusal(f'`cost` takes the name of a field as a constant string, as in cost="minutes". {remedy}')
    return number_field(schema, str(cost.literal), "cost") if cost else ""


def _check_ends(access: Access, link: Schema, diagonal: Given | None, **ends: Given) -> None:
    if not link.ends:
        raise Refusal(f"ctx.route goes over a kind of link or a raster, and {link.name} is neither.")
    if (node := link.ends[0].name) != link.ends[1].name:
        raise Refusal(
            f"ctx.route needs links within one archetype, and {link.name} joins {node} to {link.ends[1].name}."
        )
    if diagonal:
        raise Refusal(f"`diagonal` of ctx.route is for a raster, and {link.name} is a link. Leave it out.")
    for name, given in ends.items():
        if not (given.is_whole or (given.entity and living("route", given).name == node)):
            raise Refusal(f"`{name}` of ctx.route({link.name}) is a {node} or its id, and not {given.text}.")
        access.read(*[IdIndex(node)] * (not given.entity))


@operation
def route(
    access: Access, over: Declared, start: Given, goal: Given, cost: FieldOrNone = None, diagonal: Given | None = None
) -> Call:
    schema = access.declare(archetype_of("route", over))
    if is_raster(schema):
        require_points("route", schema, start=start, goal=goal)
        require_number(diagonal or Given(is_whole=True), "`diagonal`", whole=True)
        access.read(FarCells(schema.name))
    else:
        _check_ends(access, schema, diagonal, start=start, goal=goal)
    router = access.bind(RouterOf(schema.name, _cost_field(schema, cost)))
    access.read(*[EntityField(schema.name, router.field)] * bool(cost))
    cause = f"'{router.field}' of {blamed_in(schema.name)} is negative or NaN, and so is no cost"

    def row(c: Caller, name: str, given: Given, value: Value) -> Scalar:
        if is_raster(schema):
            return checked_row_at(c, access, schema, value, f"the {name} of ctx.route")
        if given.entity:
            return c.row_of(value)
        return c.call(_row_of_id, (TableOf(schema.ends[0].name),), int, c.number(value, int))

    def run(c: Caller, _: Value, first: Value, last: Value, __: Value, flag: Value) -> list[Scalar]:
        if cost:
            bad = c.call(_id_of_bad, (TableOf(schema.name), router), int)
            c.fail_if(c.compute(_is_someone, bool, bad), f"{cause}. Clamp it, or bar the way with math.inf.", bad)
        ends = row(c, "start", start, first), row(c, "goal", goal, last)
        return [c.word(router), *ends, c.number(flag, int) if diagonal else c.constant(int(is_raster(schema)))]

    return Call(FindsRoute(ROUTE, schema, schema), run)

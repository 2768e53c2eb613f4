"""`ctx.sample`, and what all weighted samples share."""

from typing import Any

from tickfence.effects.access import Access
from tickfence.effects.bindings import TableOf
from tickfence.effects.compiled import blamed_in
from tickfence.effects.resources import EntityField, Roster
from tickfence.effects.urns import UrnOf
from tickfence.kernel import Vec, inline
from tickfence.model.rules import Given, Refusal, lookup
from tickfence.shm_layout.storage.clusters import id_at
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.queries.everyone import row_in_roster
from tickfence.workers.queries.sifting import sample_by_weight
from tickfence.workers.queries.urn import HEAVIEST, Urn, is_weight, next_bad, one_by_weight
from tickfence.workers.systems.frame import accessor, bound
from .interface.asking import SAMPLE_SIZE, Finds, ask
from .interface.description import Description, Single
from .interface.inputs import DRAW, Supplied
from .interface.operation import Call, Caller, Declared, FieldOrNone, Scalar, Value, archetype_of, operation
from .queries import QUERIES

_INPUTS = SAMPLE_SIZE, Supplied(Urn), DRAW
_BY_WEIGHT = Description("sample", sample_by_weight, _INPUTS, Roster, single=Single(one_by_weight, is_sized=True))


def number_field(schema: Schema, name: str, role: str) -> str:
    kind = lookup(schema.name, schema.by_name, name, Refusal).type
    if kind.shape or kind.members or kind.is_interned or name in ("id", *schema.fixed):
        raise Refusal(f"A {role} is a field of one number, and {schema.name}.{name} is none. Keep one in a field.")
    return name


def weight_field(schema: Schema, weight: Given) -> str:
    """The name of the field that an argument `weight` gives."""
    if not isinstance(name := weight.literal, str):
        remedy = "For a formula, keep its value in a field, or use ctx.choice on a list."
        raise Refusal(f'`weight` takes the name of a field as a constant string, as in weight="size". {remedy}')
    return number_field(schema, name, "weight")


def _no_weight(schema: Schema, name: str) -> str:
    owner = f"a {schema.name}" if isinstance(schema, EventSchema) else blamed_in(schema.name)
    cause = f"'{name}' of {owner} is negative, NaN or over {HEAVIEST:g}, and so is no weight"
    return f"{cause}. Clamp it, or leave such ones out with `.where`."


@inline
def _is_no_weight(weight: Vec) -> Vec:
    return ~is_weight(weight)


def require_weight(c: Caller, schema: Schema, name: str, weight: Scalar, identity: Scalar) -> None:
    c.fail_if(c.compute(_is_no_weight, bool, weight), _no_weight(schema, name), identity)


def urn_for(access: Access, schema: Schema, name: str) -> UrnOf:
    assert not isinstance(schema, EventSchema)
    access.read(Roster(schema.name), EntityField(schema.name, name))
    return access.bind(UrnOf(schema.name, name))


@accessor(is_pure=True)
def _id_of_bad(table: int, urn: int) -> int:
    own, place = bound(table, Table), next_bad(bound(table, Table), bound(urn, Urn), 0)
    return 0 if place == NONE else id_at(own, row_in_roster(own, place))


@inline
def _is_someone(identity: Vec) -> Vec:
    return identity != 0


@operation
def sample(access: Access, archetype: Declared, k: Given, weight: FieldOrNone = None) -> Call:
    schema = access.declare(archetype_of("sample", archetype))
    if not weight:
        returns, run = ask(access, QUERIES["sample"], schema, {"k": k})
        return Call(returns, lambda c, archetype, k, _: run(c, archetype, k))
    SAMPLE_SIZE.check(k)
    urn = urn_for(access, schema, weight_field(schema, weight))

    def run_weighted(c: Caller, _: Value, k: Value, __: Value) -> list[Any]:
        bad = c.call(_id_of_bad, (TableOf(schema.name), urn), int)
        c.fail_if(c.compute(_is_someone, bool, bad), _no_weight(schema, urn.field), bad)
        return [c.number(k, int), c.word(urn), c.draw()]

    return Call(Finds(_BY_WEIGHT, schema, schema), run_weighted)

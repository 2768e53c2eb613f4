"""`ctx.contacts` in compiled code. A contact is the other's row and a mark, through which the rest is read."""

from typing import Any

from numba.core import types

from tickfence.errors import suggest
from tickfence.kernel import f32, inline
from tickfence.kernel.ops import select, view
from tickfence.shm_layout.contacts.heap import ContactStore
from tickfence.shm_layout.storage.clusters import id_at
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import Pair, Table
from tickfence.workers.contacts import query
from tickfence.workers.queries.site import Site
from .. import accessors
from ..accessors import QueryCall, bound, site_at, word
from .base import ModelType, Operation
from .build import Arg, Emit, refusal
from .entities import Other
from .queries import Query
from .questions import spatial
from .vectors import VecType

_ATTRIBUTES = ("other", "time", "point", "normal", "began")


@inline
def ask_contacts(q: QueryCall, scene: int, tick: int, own_table: int, row: int) -> int:
    entity_id = id_at(bound(own_table, Table), row)
    return query.contacts(
        q.counting, bound(q.table, Table), site_at(q.site), bound(scene, ContactStore), word(tick), entity_id
    )


@inline
def contact_mark(site: int, index: int) -> int:
    return view(view(site, Site)[0].pairs.data, Pair)[index].key


@inline
def contact_time(mark: int) -> float:
    return query.touch_at(mark).time


@inline
def contact_began(mark: int) -> bool:
    return query.touch_at(mark).began


@inline
def contact_point(axis: int, mark: int) -> f32:
    return query.touch_at(mark).point[axis]


@inline
def contact_normal(axis: int, mark: int) -> f32:
    towards_second = query.touch_at(mark).normal[axis]
    return select(mark & 1 != 0, towards_second, 0.0 - towards_second)


class ContactType(ModelType):
    members = (types.int64, types.int64)

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        super().__init__(f"Contact[{schema.name}]", repr(schema.identity))

    def attribute(self, name: str) -> Operation:
        if name == "other":
            other = Other(self.schema)
            return other, lambda g, own: g.make(other, g.parts(own)[0].value)
        if name == "time":
            return types.float64, lambda g, own: g.call(contact_time, (), float, _mark(g, own))
        if name == "began":
            return types.boolean, lambda g, own: g.call(contact_began, (), bool, _mark(g, own))
        if name in ("point", "normal"):
            kind, part = VecType(self.schema.dims), contact_point if name == "point" else contact_normal
            axes = range(kind.dims)
            return kind, lambda g, own: g.make(kind, *(g.call(part, (axis,), f32, _mark(g, own)) for axis in axes))
        hint = f"Use `.other.{name}`." if name in self.schema.by_name else suggest(name, _ATTRIBUTES)
        raise refusal(f"A contact has no '{name}'. {hint}")


def _mark(g: Emit, contact: Arg) -> Any:
    return g.parts(contact)[1].value


def _ask(g: Emit, question: QueryCall) -> Any:
    """Whether both archetypes are swept is for the world to say, as a second declaration may leave the option out."""
    _, name = g.build.access.bindings[question.table]
    g.build.access.indexed.add(name)
    constants = question, g.build.bind("contacts", name), g.build.bind("shared", "tick", 0), g.build.table(g.build.me)
    return g.call(ask_contacts, constants, int, g.row())


def _fetch(g: Emit, kind: Any, site: Any, index: Any) -> Any:
    return g.make(kind, g.call(accessors.hit_row, (), int, site, index), g.call(contact_mark, (), int, site, index))


def contacts(ctx: Any, archetype: Any) -> Operation:
    schema = spatial(archetype, "contacts")
    kind = Query("contacts", schema, _ask, (), ContactType(schema), _fetch)
    return kind, lambda g, *_: g.make(kind)

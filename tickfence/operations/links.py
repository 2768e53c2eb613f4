"""`ctx.links`, `ctx.links_to` and `ctx.link`. The world's kind of state `links` keeps the lists that they read."""

import ctypes
from dataclasses import dataclass
from typing import Any

from tickfence.effects.access import Access
from tickfence.effects.bindings import Binding, Scope, TableOf
from tickfence.kernel import Vec, i32, inline, u32
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import (
    bit_length,
    bits,
    convert,
    field,
    gather,
    iota,
    lowest_bit,
    popcount,
    select,
    splat,
    total,
    view,
)
from tickfence.model.rules import Given, Refusal
from tickfence.shm_layout.storage.links import ENDS, Adjacency, Head, LinkSchema, head_of, node_of
from tickfence.shm_layout.structs import Table
from tickfence.workers.queries.links import close_up, dead_in, degree, fetch_lists, pick
from tickfence.workers.systems.frame import accessor, bound
from tickfence.workers.systems.lanes import LaneGroup, held
from .interface.asking import Finds
from .interface.description import Description
from .interface.immediate import declare_immediate_birth, give_birth
from .interface.inputs import Input, Number, Supplied
from .interface.operation import (
    Call,
    Caller,
    Declared,
    Entity,
    EntityOf,
    Scalar,
    Value,
    archetype_of,
    living,
    operation,
)
from .spawn import begin_birth, declare_birth

LINKS = Description("links", degree, (Supplied(Adjacency), Input()), index=None, lanes="count")
_MOST_MEANS = 3  # how many times the mean of all lanes a list may be
SOME_LINKS = Description("links", pick, (*LINKS.inputs, Number("k"), Input()), index=None)  # its hits are places


@dataclass(frozen=True)
class LinkLists(Binding):
    """The `Adjacency` from the sources (side 0) or the targets (side 1) of a kind of link."""

    link: str
    side: int

    def value(self, scope: Scope) -> int:
        return ctypes.addressof(scope.state("links").lists_of(self.link, self.side))


@inline
def _of_heads(lists: Adjacency, part: int, active: Vec, rows: Vec) -> Vec:
    """The number at an offset in the `Head` of each active lane's row."""
    nodes = gather(lists.nodes, convert(rows, i32), active) if lists.nodes else convert(rows, i32)
    return int(gather(view(lists.heads, u32) + part // 4, int(nodes) * (size_of(Head) // 4), active)) & 0xFFFFFFFF


@inline
def _start_in_lanes(group: LaneGroup, lists: int, active: Vec, rows: Vec) -> Vec:
    return _of_heads(bound(lists, Adjacency), Head.start.offset, active, rows)  # type: ignore[attr-defined]


@accessor(_start_in_lanes, is_pure=True)
def _list_start(lists: int, row: int) -> int:
    return head_of(bound(lists, Adjacency), row).start


@inline
def _degree_in_lanes(group: LaneGroup, call: Any, lists: int, active: Vec, rows: Vec) -> Vec:
    return _of_heads(bound(lists, Adjacency), Head.count.offset, active, rows)  # type: ignore[attr-defined]


@accessor(_degree_in_lanes, is_pure=True, fits=i32)
def _degree(call: Any, lists: int, row: int) -> int:
    """`call` is the `QueryCall` of the loop that it opens, if it opens one."""
    return degree(bound(lists, Adjacency), row)


@inline
def _is_lonely_in_lanes(group: LaneGroup, active: Vec, counts: Vec) -> Vec:
    return counts > _MOST_MEANS * total(select(active, counts, 0)) // group.width + _MOST_MEANS


@accessor(_is_lonely_in_lanes, is_harmless=True)
def is_lonely(count: int) -> bool:
    """Whether a lane would go through most of its list alone: it is a hub, or few others came to the loop."""
    return False


@inline
def _entry_in_lanes(group: LaneGroup, lists: int, part: str, active: Vec, places: Vec) -> Vec:
    """Behind a draw, as in an infection, most often one lane reads, or two."""
    entries, chosen = field(bound(lists, Adjacency), part)[0], bits(active)
    if popcount(chosen) > 2 or not chosen:
        return int(gather(entries, places, active))
    at, first = held(places, group.width, u32), lowest_bit(chosen)
    one, other = [splat(entries[at[lane]], i32, group.width) for lane in (first, bit_length(chosen) - 1)]
    return int(select(iota(group.width) == first, one, other))


@accessor(_entry_in_lanes, is_pure=True, walks_list=True, fits=i32)
def _list_entry(lists: int, part: str, place: int) -> int:
    return field(bound(lists, Adjacency), part)[0][place]


@inline
def _drop_dead(lists: int, links: int, row: int) -> None:
    if dead_in(bound(lists, Adjacency), row):
        close_up(bound(lists, Adjacency), bound(links, Table), node_of(bound(lists, Adjacency), row))


@inline
def _living_degree(lists: int, row: int) -> int:
    return degree(bound(lists, Adjacency), row) - dead_in(bound(lists, Adjacency), row)


@inline
def _sum(start: Vec, place: Vec) -> Vec:
    return start + place


@inline
def _prefetch_lists(lists: int, has_place: bool, table: Table, cluster: int, slots: int, is_sparse: bool) -> None:
    if has_place or is_sparse or bound(lists, Adjacency).least:
        fetch_lists(bound(lists, Adjacency), cluster, slots)


@dataclass(frozen=True)
class FindsLinks(Finds):
    """The links of one entity, which a loop reads in place. The inputs are the `Adjacency` and the entity's row."""

    schema: LinkSchema
    side: int  # which end of its links the entity is: 0 for `source`, as they were made

    @property
    def lists(self) -> LinkLists:
        return LinkLists(self.schema.name, self.side)

    def drop_dead(self, c: Caller, row: Scalar) -> None:
        """In turns, the destroyed may still be in an entity's list."""
        c.call(_drop_dead, (self.lists, TableOf(self.schema.name)), None, row)

    def count_living(self, c: Caller, row: Scalar) -> Scalar:
        return c.call(_living_degree, (self.lists,), int, row)

    def count(self, c: Caller, row: Scalar, loop: Any = None) -> Scalar:
        return c.call(_degree, (loop, self.lists), int, row)

    def start(self, c: Caller, row: Scalar) -> Scalar:
        """Where an entity's list begins."""
        return c.call(_list_start, (self.lists,), int, row)

    def entry(self, c: Caller, start: Scalar, place: Scalar) -> tuple[Scalar, Scalar]:
        """The row of the link at a place in the list, and that of its far end."""
        at = c.compute(_sum, int, start, place)
        link, far = (c.call(_list_entry, (self.lists, part), int, at) for part in ("links", "others"))
        return link, self.row_at(c, far)

    def row_at(self, c: Caller, far: Scalar) -> Scalar:
        """The row of a node at the far end."""
        has_place = self.schema.ends[1 - self.side].dims
        return c.call(_list_entry, (self.lists, "far_rows"), int, far) if has_place else far


def _link_of(access: Access, method: str, given: Given) -> LinkSchema:
    if not isinstance(schema := access.declare(archetype_of(method, given)), LinkSchema):
        raise Refusal(f"ctx.{method} takes a kind of link, and {schema.name} is none. Declare one with `Link[A, B]`.")
    return schema


def _describe(given: Given) -> str:
    return f"a {given.entity.name}" if given.entity else given.text


def _side_of(method: str, link: LinkSchema, asked: Given) -> int:
    sides = [side for side, end in enumerate(link.ends) if asked.entity and end.name == asked.entity.name]
    wanted = int(method == "links_to")
    if link.directed and wanted in sides:
        return wanted
    if sides and not link.directed:
        return sides[0]
    ends = link.ends[wanted].name if link.directed else " or a ".join(dict.fromkeys(end.name for end in link.ends))
    remedy = f"Use ctx.{'links' if wanted else 'links_to'}." if sides else "Give one as the second argument."
    raise Refusal(f"ctx.{method}({link.name}) asks about a {ends}, and this is {_describe(asked)}. {remedy}")


def _ask(access: Access, method: str, link: Given, entity: Given | None) -> Call:
    schema = _link_of(access, method, link)
    if entity and entity.is_newborn:
        living(method, entity)
    lists = LinkLists(schema.name, _side_of(method, schema, entity or Given(entity=access.me)))

    def run(c: Caller, _: Value, asked: Value) -> list[Scalar]:
        if not entity:
            c.prefetch(_prefetch_lists, lists, bool(access.me.dims))
        return [c.word(lists), c.row_of(asked) if entity else c.row()]

    return Call(FindsLinks(LINKS, schema, schema, lists.side), run)


@operation
def links(access: Access, link: Declared, entity: Entity | None = None) -> Call:
    return _ask(access, "links", link, entity)


@operation
def links_to(access: Access, link: Declared, entity: Entity | None = None) -> Call:
    return _ask(access, "links_to", link, entity)


@inline
def _distance_back(end: Vec, link: Vec) -> Vec:
    return end - link


@operation
def link(access: Access, link: Declared, source: Entity, target: Entity) -> Call:
    """`ctx.link`: spawn a link. Until the fence, a newborn end is held as the distance back to its record."""
    schema, ends = _link_of(access, "link", link), (source, target)
    for name, wanted, end in zip(ENDS, schema.ends, ends, strict=True):
        if not end.entity or end.entity.name != wanted.name:
            order, lookup = "Give the ends in the order of the link's declaration.", "For an id, use ctx.get first."
            cause = f"The {name} of {schema.name} is a {wanted.name}, and this is {_describe(end)}."
            raise Refusal(f"{cause} {order if end.entity else lookup}")
        access.declare(end.entity)
    if access.in_turns:
        declare_immediate_birth(access, schema)
        return Call(EntityOf(schema), lambda c, _, *values: give_birth(c, schema, [*map(c.row_of, values)]))

    def run(c: Caller, _: Value, *values: Value) -> tuple[Scalar, dict[str, Scalar]]:
        record = begin_birth(c, access.me, schema)
        return record, {
            name: c.compute(_distance_back, int, c.row_of(value), record) if end.is_newborn else c.id_of(value)
            for name, end, value in zip(ENDS, ends, values, strict=True)
        }

    return Call(declare_birth(access, schema), run)

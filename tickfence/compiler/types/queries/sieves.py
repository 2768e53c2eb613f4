"""The queries that hold results which have been found already: in a sieve, or if there is at most one, as a row."""

import functools
from typing import Any

from numba.core import types

from tickfence.effects.bindings import TableOf
from tickfence.kernel import Vec, inline
from tickfence.kernel.ops import view
from tickfence.operations.interface.asking import Finds
from tickfence.operations.interface.description import Description, Single
from tickfence.operations.interface.inputs import Fixed, Input, Supplied
from tickfence.operations.interface.query_calls import QueryCall, site_address
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.commands.events import sample_events
from tickfence.workers.queries import sifting
from tickfence.workers.queries.by_id import is_live, zero_or_one
from tickfence.workers.queries.sample import sample_hits
from tickfence.workers.search.site import Site
from tickfence.workers.systems.frame import bound
from ..base import Emitter
from ..build import Arg, Emit
from .base import Query
from .links import Found

_USED_LATE = (
    "the `.where` or the sample that gave these results has run again since. Use them before that, or keep them "
    "with `list(...)`."
)


@functools.cache
def _description_of(details: Any, record: Any, are_rows: bool) -> Description:
    inputs, sampler = (Fixed(are_rows), Supplied(Site)), sample_hits if are_rows else sample_events
    return Description("where", sifting.sifted, inputs, None, details=details, record=record, sampler=sampler)


@inline
def in_sieve(kernel: Any, sieve: int, *numbers: int) -> Any:
    return kernel(view(sieve, Site)[0], *numbers)


@inline
def with_table(kernel: Any, constants: Any, table: int, sieve: int, *numbers: int) -> Any:
    return kernel(*constants, bound(table, Table), view(sieve, Site)[0], *numbers)


@inline
def _is_reused(sieve: Site, stamp: int) -> bool:
    return sieve.stamp != stamp


@inline
def _copy(are_rows: bool, table: Table, sieve: Site, source: int) -> None:
    sieve.sifted = sifting.sifted(are_rows, table, sieve, view(source, Site)[0])


class Sifted(Query):
    """What a sieve holds: the address of its site, and its stamp. The key of a link holds the rows of its ends.

    One that `is_of_all` has all of a table that passed, in id order. A sample of it draws as one of that table would.
    """

    def __init__(self, of: Query, is_of_all: bool = False) -> None:
        self.item, self.is_of_all, self.are_rows = (
            of.iterator_type.yield_type,
            is_of_all,
            not isinstance(of.schema, EventSchema),
        )
        description = _description_of(of.description.details, of.description.record, self.are_rows)
        label = of.name if isinstance(of, Sifted) else f"{of}.where"
        super().__init__(Finds(description, of.schema, of.finds.table), (types.int64,) * 2, label)

    @property
    def key(self) -> Any:
        return super().key, self.item, self.is_of_all

    @property
    def link_type(self) -> Any:
        return self.item if isinstance(self.item, Found) else None

    def opened(self, g: Emit) -> tuple[Any, Any]:
        """The members of a new and empty one."""
        site = g.call(site_address, (self.new_site(g, counting=False).site,), int)
        return site, g.call(in_sieve, (sifting.open_sieve,), int, site)

    def site_of(self, g: Emit, members: list[Arg]) -> Any:
        g.fail_if(g.call(in_sieve, (_is_reused,), bool, *(member.value for member in members)), _USED_LATE)
        return members[0].value

    def call(self, g: Emit, kernel: Any, constants: tuple[Any, ...], returns: Any, *scalars: Any) -> Any:
        """Call `kernel(*constants, table, sieve, ...)`."""
        return g.call(with_table, (kernel, constants, TableOf(self.finds.table.name)), returns, *scalars)

    def run(self, g: Emit, call: QueryCall, members: list[Arg]) -> Any:
        self.site_of(g, members)
        return super().run(g, call, members[:1])

    def sampled(self) -> Emitter:
        kind = Sifted(self)

        def emit(g: Emit, query: Arg, k: Any) -> Any:
            source, (site, stamp), state = self.site_of(g, g.parts(query)), kind.opened(g), g.draw()
            if self.is_of_all:
                self.call(g, sifting.draw_among, (), None, site, source, k, state)
            else:
                self.call(g, _copy, (self.are_rows,), None, site, source)
            self.call(g, sifting.keep_drawn, (self.description.sampler,), None, site, k, state)
            return g.make(kind, site, stamp)

        return kind, emit


@inline
def _if_living(table: Table, row: int) -> int:
    return NONE if row == NONE or (table.dying and not is_live(table, row)) else row


@inline
def _in_lanes(width: int, table: Table, active: Vec, rows: Vec) -> Vec:
    return rows


@inline
def _listed(table: Table, site: Site, row: int) -> int:
    return zero_or_one(site, _if_living(table, row))


_PICKED = Description("where", _listed, (Input(),), None, "count", Single(_if_living, _in_lanes))


def picked(of: Query) -> Query:
    """The query of at most one of another's entities. Its member is the row, or NONE."""
    return Query(Finds(_PICKED, of.schema, of.schema), (types.int64,), f"one of {of}")

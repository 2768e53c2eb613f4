"""The loop over `ctx.adjacent` in compiled code.

A loop over adjacent cells has two forms, and a constant chooses between them. One entity at a time, a kernel lists the
cells, edges and all. Lanes take only cells that have every neighbour, so the iterations are known, and each adds one
offset to the row. That loop unrolls, and over a raster's own cells its reads become shifted vector loads. Turns
over a raster have such a form too, for the cells on no face.
"""

from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin

from tickfence.kernel.kinds import I1, I32, I64
from tickfence.operations.cells import by_parity, line_move, line_start
from tickfence.operations.interface.query_calls import hit_row, site_address
from tickfence.shm_layout.storage.rows import shape_of
from tickfence.workers.queries.cells import steps_in
from tickfence.workers.systems import accessors
from .. import lattice
from ..base import ModelType
from ..build import Arg, Emit
from ..entities import Other
from .base import Query


class Adjacent(Query):
    """The value of `ctx.adjacent`: the row of the cell in the middle, and whether diagonals count."""

    @property
    def most_iterations(self) -> int:
        return len(self.steps(True))

    def steps(self, choice: bool) -> tuple[tuple[int, ...], ...]:
        return steps_in(shape_of(self.schema, (False,) * self.schema.dims), choice)

    @property
    def iterator_type(self) -> Any:
        return AdjacentLoop(self)

    def is_own(self, g: Emit) -> bool:
        """Whether the middle is `me`. The loop around the system then gives lanes only cells with every neighbour."""
        return self.schema.name == g.build.me.name

    def is_shifted(self, g: Emit) -> Any:
        """Whether this form of the body finds the cells by offsets."""
        has_inner_form = self.is_own(g) and g.build.access.in_turns
        return g.call(accessors.in_inner_body if has_inner_form else accessors.in_lanes, (), bool)

    def full_count(self, g: Emit, diagonal: Any) -> Any:
        counts = (I64(len(self.steps(each))) for each in (True, False))
        return g.builder.select(g.builder.icmp_signed("!=", diagonal, I64(0)), *counts)

    def count(self, g: Emit, call: Any, members: list[Arg]) -> Any:
        b, (row, diagonal) = g.builder, members
        count = cgutils.alloca_once_value(b, self.full_count(g, diagonal.value))
        g.build.reads_adjacent |= self.is_own(g)
        is_whole = self.is_shifted(g)
        is_whole = is_whole if self.is_own(g) else b.and_(is_whole, lattice.is_interior(g, self.schema, row.value))
        with b.if_then(b.not_(is_whole)):
            g.call(accessors.leave_lanes, ("its cell is on a face of the raster",), None)
            b.store(self.run(g, call, members), count)
        return b.load(count)

    def shifted(self, g: Emit, middle: Any, diagonal: Any, iteration: Any) -> Any:
        """The row of one iteration. Along a line, hexagons have their neighbours on one side and the other by turns."""
        b = g.builder
        if not self.schema.is_hex:
            return b.add(middle, self._offset(g, diagonal, iteration))
        if self.is_own(g) and not g.build.access.in_turns:
            index = b.sub(b.trunc(middle, I32), b.trunc(g.call(line_start, (), int), I32))
        else:
            index = b.fptosi(lattice.indices(g, self.schema, middle)[1], I32)
        rows = (b.add(middle, self._offset(g, I64(is_odd), iteration)) for is_odd in (0, 1))
        return g.call(by_parity, (), int, b.trunc(index, I1), *rows)

    def _offset(self, g: Emit, choice: Any, iteration: Any) -> Any:
        """The step from the middle's row to one iteration's. Each axis has a constant with a bit per iteration."""
        b, total, is_chosen = g.builder, I64(0), g.builder.icmp_signed("!=", choice, I64(0))
        for axis in range(self.schema.dims):
            for way in (-1, 1):
                both = map(self.steps, (True, False))
                masks = [I64(sum(1 << at for at, step in enumerate(steps) if step[axis] == way)) for steps in both]
                steps = b.trunc(b.lshr(b.select(is_chosen, *masks), iteration), I1)
                total = b.add(total, b.select(steps, self._move(g, axis, way), I64(0)))
        return total

    def _move(self, g: Emit, axis: int, way: int) -> Any:
        if axis == self.schema.dims - 1:
            return I64(way)
        if self.is_own(g) and not g.build.access.in_turns:
            return g.call(line_move, (axis, way), int)
        return g.builder.mul(lattice.word(g, self.schema, "stride", axis), I64(way))


class AdjacentLoop(ModelType, types.IteratorType):
    """The state of the loop: the query, its site's address, the count and the next iteration."""

    def __init__(self, query: Adjacent) -> None:
        self.members = (query, types.int64, types.int64, types.EphemeralPointer(types.int64))
        super().__init__(f"loop over {query}", query)

    @property
    def yield_type(self) -> Any:
        return Other(self.members[0].schema)


@lower_builtin("getiter", Adjacent)
def _begin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    g, query = Emit(context, builder), sig.args[0]
    call = query.new_site(g, counting=False)
    g.build.unrolled_sites.add(call.site)
    count = query.count(g, call, g.parts(Arg(query, values[0])))
    site = g.call(site_address, (call.site,), int)
    return g.make(sig.return_type, values[0], site, count, cgutils.alloca_once_value(builder, I64(0)))


@lower_builtin("iternext", AdjacentLoop)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    g = Emit(context, builder)
    query, site, count, cursor = g.parts(Arg(sig.args[0], values[0]))
    (middle, diagonal), iteration = g.parts(query), builder.load(cursor.value)
    row = cgutils.alloca_once(builder, I64)
    with builder.if_else(query.type.is_shifted(g)) as (shifted, listed):
        with shifted:
            builder.store(query.type.shifted(g, middle.value, diagonal.value, iteration), row)
        with listed:
            builder.store(g.call(hit_row, (), int, site.value, iteration), row)
    result.set_valid(builder.icmp_signed("<", iteration, count.value))
    result.yield_(g.make(sig.args[0].yield_type, builder.load(row)))
    builder.store(builder.add(iteration, I64(1)), cursor.value)

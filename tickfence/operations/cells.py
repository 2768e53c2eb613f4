"""`ctx.at` and `ctx.adjacent`, which find the cells of a raster."""

import dataclasses
from typing import Any

from tickfence.effects.access import Access
from tickfence.effects.bindings import TableOf
from tickfence.effects.resources import FarCells
from tickfence.kernel import Vec, f32, i32, inline
from tickfence.kernel.ops import convert, popcount, select
from tickfence.model.rules import Given, Refusal, require_points
from tickfence.shm_layout.basics import F32_MAX
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.lattice import Lattice, RasterSchema, hexagon_holding, rows_holding
from tickfence.shm_layout.storage.rows import shape_of
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import Table
from tickfence.workers.queries import cells
from tickfence.workers.queries.sample import sample_places
from tickfence.workers.systems.frame import accessor, bound, local, word
from tickfence.workers.systems.lanes import LaneGroup
from .interface.asking import Finds
from .interface.description import Description
from .interface.inputs import Input, Number, OwnPosition
from .interface.operation import Call, Caller, Declared, EntityOf, Scalar, Value, archetype_of, operation

_DIAGONAL = Number("diagonal", default=1)
ADJACENT = Description("adjacent", cells.adjacent, (Input(), _DIAGONAL), index=None, lanes="count")
_IN_TURNS = dataclasses.replace(ADJACENT, sampler=sample_places)


class FindsAdjacent(Finds):
    """The cells around one. The inputs are its row, and whether diagonals count."""


@inline
def _cells_in_lanes(group: LaneGroup, raster: int, shape: Shape, active: Vec, *point: Vec) -> Vec:
    """A lane that is not active may hold anything, and asks for the origin instead."""
    arguments = shape.wrap, bound(raster, Lattice), [select(active, part, 0.0) for part in point]
    return int(convert(hexagon_holding(*arguments), i32) if shape.is_hex else rows_holding(*arguments))


@accessor(_cells_in_lanes, is_pure=True, fits=i32)
def _cell_at(raster: int, shape: Shape, *point: f32) -> int:
    return cells.cell_holding(shape, bound(raster, Lattice), point)


def row_at(c: Caller, access: Access, schema: Schema, parts: list[Scalar]) -> Scalar:
    return c.call(_cell_at, (TableOf(schema.name), shape_of(schema, access.wrap)), int, *parts)


def checked_row_at(c: Caller, access: Access, schema: Schema, point: Value, what: str) -> Scalar:
    parts = c.vector_parts(point, f32)
    c.fail_if(c.compute(_is_lost, bool, *parts), f"{what} is NaN or infinite, and lies in no cell")
    return row_at(c, access, schema, parts)


@inline
def _by_parity_in_lanes(group: LaneGroup, active: Vec, is_odd: Vec, even: Vec, odd: Vec) -> Vec:
    return select(is_odd, odd, even)


@accessor(_by_parity_in_lanes, is_pure=True, is_harmless=True, fits=i32)
def by_parity(is_odd: bool, even: int, odd: int) -> int:
    """One of two rows. Lanes know it, and read a run of cells at each."""
    return select(is_odd, odd, even)


@accessor(is_pure=True, is_harmless=True)
def line_start() -> int:
    """The first row of the current line of a raster."""
    return local("line_start")[0]


@accessor(is_pure=True, is_harmless=True)
def line_move(axis: int, way: int) -> int:
    """The rows from the current line of a raster to the next one along an axis."""
    return local(("move", axis, way))[0]


@inline
def _is_lost(*point: Vec) -> Vec:
    return ~all([abs(part) <= F32_MAX for part in point])


@inline
def prefetch_cells(columns: Any, table: Table, cluster: int, slots: int, is_sparse: bool) -> None:
    """Prefetch the raster's cells under a cluster, which its entities mostly read, and in no order.

    Each of `columns` is a raster's axes, the bindings of its table and of a column, and the bytes of one value.
    """
    header = table.clusters[cluster]
    if header.cell != local("fetched")[0] and slots == header.live:
        local("fetched")[0] = header.cell
        is_run = table.clusters[min(cluster + 1, table.cluster_pool.top - 1)].cell == header.cell
        most = table.spatial.cells[header.cell].entities if is_run else popcount(header.live)
        for dims, raster, column, width in columns:
            cells.fetch_under(dims, bound(raster, Lattice), word(column), width, header.lo, header.hi, most)


def _raster_of(access: Access, method: str, given: Given) -> Schema:
    if not isinstance(schema := access.declare(archetype_of(method, given)), RasterSchema):
        remedy = "Use ctx.neighbors or ctx.within."
        raise Refusal(f"ctx.{method} takes a raster, and {schema.name} is an archetype. {remedy}")
    return schema


@operation
def at(access: Access, raster: Declared, point: Given) -> Call:
    schema = _raster_of(access, "at", raster)
    require_points("at", schema, point=point)
    access.read(FarCells(schema.name))
    return Call(EntityOf(schema), lambda c, _, point: checked_row_at(c, access, schema, point, "the point of ctx.at"))


@operation
def adjacent(access: Access, raster: Declared, diagonal: Given | None = None) -> Call:
    schema = _raster_of(access, "adjacent", raster)
    OwnPosition(instead="at").check(Given(), "adjacent", schema, access.me)
    if diagonal:
        _DIAGONAL.check(diagonal)

    def run(c: Caller, _: Value, flag: Value) -> list[Scalar]:
        is_own = schema.name == access.me.name
        row = c.row() if is_own else row_at(c, access, schema, c.position())
        return [row, c.number(flag, int) if diagonal else c.constant(1)]

    return Call(FindsAdjacent(_IN_TURNS if access.in_turns else ADJACENT, schema, schema), run)

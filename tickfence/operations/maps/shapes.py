"""`ctx.containing`, `ctx.closest_point` and `ctx.point_in`."""

import functools
from typing import Any

from tickfence.effects.access import Access
from tickfence.effects.bindings import SharedWord, TableOf
from tickfence.effects.resources import Resource
from tickfence.kernel import Vec, f32, i32, inline
from tickfence.kernel.ops import convert, pack, reinterpret, rint
from tickfence.model.rasters import is_raster
from tickfence.model.rules import Given, Refusal, require_points
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.lattice import Lattice
from tickfence.shm_layout.storage.rows import shape_of
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import Table
from tickfence.workers.maps import shapes
from tickfence.workers.queries.cells import point_in_cell
from tickfence.workers.random.draws import uniform, within_draw
from tickfence.workers.systems.frame import accessor, bound
from ..interface.asking import query_operation
from ..interface.description import Description
from ..interface.inputs import Point
from ..interface.operation import Call, Caller, Entity, Scalar, Value, VectorOf, living, operation

_CONTAINING = Description("containing", shapes.containing, (Point("point"),), lanes="listed")


class Pieces(Resource):
    """What `ctx.point_in` draws from: the triangles of an archetype's thin polygons, and the edges of its lines."""

    needs_planning = True


def _serving(schema: Schema) -> Description:
    if not schema.has_geometry:
        remedy = "Use ctx.at." if is_raster(schema) else "For boxes, use ctx.within with a radius of 0."
        raise Refusal(f"ctx.containing finds polygons, and {schema.name} has no `geometry: Geometry`. {remedy}")
    return _CONTAINING


containing = query_operation(_CONTAINING, _serving)


@accessor(is_pure=True)
def squared_distance(shape: Shape, table: int, row: int, x: f32, y: f32) -> f32:
    return shapes.squared_distance(shape, bound(table, Table), row, pack((x, y), f32))


@accessor(is_pure=True)
def _closest_on_outline(shape: Shape, table: int, row: int, x: f32, y: f32) -> int:
    return shapes.closest_point(shape, bound(table, Table), row, pack((x, y), f32))


@accessor(is_pure=True)
def _point_in_outline(table: int, row: int, state: int) -> int:
    return shapes.point_in(bound(table, Table), row, state)


@accessor(is_pure=True)
def _point_in_cell(shape: Shape, raster: int, axis: int, row: int, state: int) -> f32:
    return point_in_cell(shape, bound(raster, Lattice), row, state)[axis]


@inline
def _half_of(word: Vec, shift: Vec) -> Vec:
    return float(reinterpret(convert(word >> shift, i32), f32))


@inline
def _clamped(point: Vec, centre: Vec, half: Vec) -> Vec:
    return min(centre + half, max(centre - half, point))


@inline
def _image_near(point: Vec, centre: Vec, period: Vec, per_period: Vec) -> Vec:
    return point - period * rint((point - centre) * per_period)


@inline
def _drawn_between(centre: Vec, half: Vec, state: Vec, axis: Vec) -> Vec:
    return centre + half * (2 * uniform(within_draw(state, axis)) - 1)


def _placed(access: Access, method: str, entity: Given) -> tuple[Schema, Any]:
    """The entity's archetype, and the kind of a vector's parts."""
    require_points(method, schema := access.declare(living(method, entity)))
    return schema, float if access.is_coarse else f32


def _unpacked(c: Caller, kind: Any, word: Scalar) -> list[Scalar]:
    return [c.compute(_as(kind), kind, c.compute(_half_of, float, word, c.constant(shift))) for shift in (0, 32)]


@inline
def _single(value: Vec) -> Vec:
    return f32(value)


@inline
def _double(value: Vec) -> Vec:
    return float(value)


def _as(kind: Any) -> Any:
    return _single if kind is f32 else _double


@operation
def closest_point(access: Access, entity: Entity, point: Given) -> Call:
    schema, kind = _placed(access, "closest_point", entity)
    require_points("closest_point", schema, point=point)

    def of_outline(c: Caller, entity: Value, point: Value) -> list[Scalar]:
        constants = shape_of(schema, access.wrap), TableOf(schema.name)
        return _unpacked(
            c, kind, c.call(_closest_on_outline, constants, int, c.row_of(entity), *c.vector_parts(point, f32))
        )

    def of_box(c: Caller, entity: Value, point: Value) -> list[Scalar]:
        centre, half = (c.vector_parts(c.field(entity, name), kind) for name in ("pos", "half"))
        parts = c.vector_parts(point, kind)
        for axis in (axis for axis, wraps in enumerate(access.wrap) if wraps):
            torus = (c.word(SharedWord(name, axis), float) for name in ("period", "per_period"))
            parts[axis] = c.compute(_as(kind), kind, c.compute(_image_near, float, parts[axis], centre[axis], *torus))
        return [c.compute(_clamped, kind, *each) for each in zip(parts, centre, half, strict=True)]

    own = functools.partial(_own_position, kind)
    return Call(VectorOf(schema.dims), of_outline if schema.has_geometry else of_box if schema.boxes else own)


def _own_position(kind: Any, c: Caller, entity: Value, *_: Value) -> list[Scalar]:
    return c.vector_parts(c.field(entity, "pos"), kind)


@operation
def point_in(access: Access, entity: Entity) -> Call:
    schema, kind = _placed(access, "point_in", entity)
    access.read(*[Pieces(schema.name)] * schema.has_geometry)
    table, axes = TableOf(schema.name), range(schema.dims)

    def run(c: Caller, entity: Value) -> list[Scalar]:
        state, row = c.draw(), c.row_of(entity)
        if schema.has_geometry:
            return _unpacked(c, kind, c.call(_point_in_outline, (table,), int, row, state))
        if is_raster(schema):
            parts = [c.call(_point_in_cell, (shape_of(schema, access.wrap), table, at), f32, row, state) for at in axes]
        elif schema.boxes:
            centre, half = (c.vector_parts(c.field(entity, name), kind) for name in ("pos", "half"))
            parts = [c.compute(_drawn_between, float, centre[at], half[at], state, c.constant(at)) for at in axes]
        else:
            return _own_position(kind, c, entity)
        return [c.compute(_as(kind), kind, part) for part in parts]

    return Call(VectorOf(schema.dims), run)

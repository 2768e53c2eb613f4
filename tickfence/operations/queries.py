"""The queries that find entities by their place or their id, or at random. `World` runs the spatial ones too."""

import functools
import math
from typing import Any, cast

from tickfence.effects.access import Access
from tickfence.effects.resources import FarCells, IdIndex, Roster
from tickfence.kernel import f32
from tickfence.model.rasters import is_raster
from tickfence.model.rules import Refusal
from tickfence.shm_layout.storage.schema import Schema
from tickfence.workers.maps import shapes
from tickfence.workers.queries import cells
from tickfence.workers.queries.box import in_box
from tickfence.workers.queries.by_id import get, row_of, rows_in_lanes
from tickfence.workers.queries.choosing import nearest_in_lanes, sample_in_lanes
from tickfence.workers.queries.everyone import everyone
from tickfence.workers.queries.frustum import in_frustum
from tickfence.workers.queries.nearest import nearest
from tickfence.workers.queries.ray import distance_in, ray
from tickfence.workers.queries.sample import (
    nth_drawn,
    open_drawn,
    sample,
    sample_one,
    sample_one_in_lanes,
    sample_within,
)
from tickfence.workers.search.sphere import within
from .interface.asking import SAMPLE_SIZE, Finds, ask, query_operation
from .interface.description import Description, Detail, Series, Single
from .interface.inputs import DRAW, SKIP_ME, SKIP_NOBODY, Direction, Fixed, Number, OwnPosition, Planes, Point
from .interface.operation import Call, Declared, archetype_of, operation

_RADIUS = Number("radius", f32, "A radius")
_LIMITS = Number("k"), Number("max_distance", f32, default=math.inf)
_RAY = Point("origin"), Direction("direction"), Number("max_distance", float)
_RANKED: dict[str, Any] = {"lanes": "listed", "together": nearest_in_lanes, "reach": "max_distance", "takes_test": True}
_DISTANCE = Detail("distance", float, distance_in, is_arithmetic=True)
_SAMPLE_OF_ONE = Single(sample_one, sample_one_in_lanes, is_sized=True)
_DRAWN = Series(open_drawn, nth_drawn)
_ALL = (
    Description("neighbors", within, (OwnPosition(instead="within"), _RADIUS, SKIP_ME), lanes="radius", reach="radius"),
    Description("within", within, (Point("center"), _RADIUS, SKIP_NOBODY), lanes="radius", reach="radius"),
    Description("in_box", in_box, (Fixed(False), Point("lo"), Point("hi")), lanes="count"),
    Description("centers_in_box", in_box, (Fixed(True), Point("lo"), Point("hi")), lanes="count"),
    Description("nearest", nearest, (Point("center"), *_LIMITS, SKIP_NOBODY), is_ordered=True, **_RANKED),
    Description("nearest_neighbors", nearest, (OwnPosition(instead="nearest"), *_LIMITS, SKIP_ME), **_RANKED),
    Description("ray", ray, _RAY, lanes="listed", is_ordered=True, details=(_DISTANCE,)),
    Description("in_frustum", in_frustum, (Planes("planes"),)),
    Description(
        "get", get, (Number("id", int, "An id"),), index=IdIndex, lanes="count", single=Single(row_of, rows_in_lanes)
    ),
)
_OF_ANY_TABLE = (
    Description("all", everyone, (), index=Roster, lanes="count"),
    Description("sample", sample, (SAMPLE_SIZE, DRAW), index=Roster, single=_SAMPLE_OF_ONE, series=_DRAWN),
)
QUERIES = {query.name: query for query in (*_ALL, *_OF_ANY_TABLE)}
# `.sample(k)` of a radius query.
SAMPLE_WITHIN = Description(
    "sample_within",
    sample_within,
    (Point("center"), _RADIUS, SKIP_ME, SAMPLE_SIZE, DRAW),
    lanes="listed",
    reach="radius",
    together=sample_in_lanes,
)
_ON_RASTERS = {
    **{
        name: Description(name, cells.within, QUERIES[name].inputs, FarCells, "count")
        for name in ("neighbors", "within")
    },
    "centers_in_box": Description(
        "centers_in_box", cells.centers_in_box, (Point("lo"), Point("hi")), FarCells, "count"
    ),
}


_ON_SHAPES = {
    name: Description(name, kernel, inputs, lanes=lanes, is_ordered=True, details=QUERIES[name].details)
    for name, kernel, inputs, lanes in cast(
        Any,
        (
            *((name, shapes.within, QUERIES[name].inputs, "listed") for name in ("neighbors", "within")),
            *((name, shapes.nearest, QUERIES[name].inputs, "listed") for name in ("nearest", "nearest_neighbors")),
            ("ray", shapes.ray, _RAY, "listed"),
            ("in_box", shapes.in_box, (Point("lo"), Point("hi")), "listed"),
            ("in_frustum", shapes.in_frustum, QUERIES["in_frustum"].inputs, None),
        ),
    )
}


def serving(query: Description, schema: Schema) -> Description:
    """The description that serves a query about this archetype or raster."""
    if not is_raster(schema):
        return _ON_SHAPES.get(query.name, query) if schema.has_geometry else query
    if query.name not in _ON_RASTERS:
        known = "ctx.at, adjacent, neighbors, within, centers_in_box, all or sample"
        raise Refusal(f"ctx.{query.name} finds entities, and {schema.name} is a raster. For its cells, use {known}.")
    return _ON_RASTERS[query.name]


QUERY_OPERATIONS = [query_operation(query, functools.partial(serving, query)) for query in _ALL]


class FindsEveryone(Finds):
    """A whole table, which cannot change while the system runs."""


@functools.partial(operation, name="all")
def all_of(access: Access, archetype: Declared) -> Call:
    schema = access.declare(archetype_of("all", archetype))
    return ask(access, QUERIES["all"], schema, {}, Finds if access.in_turns else FindsEveryone)

"""The geometry of a raster in compiled code: from a cell's row to its index and its centre."""

import functools
from typing import Any

from numba.core import types

from tickfence.effects.bindings import TableWord
from tickfence.kernel import f32
from tickfence.kernel.kinds import F64, I32, I64
from tickfence.shm_layout.storage import lattice
from tickfence.shm_layout.storage.schema import Schema
from .base import Emitter
from .build import Arg, Emit
from .vectors import VecType, from_singles


def word(g: Emit, schema: Schema, name: str, axis: int) -> Any:
    """One number of the raster's `Lattice`. They are read as the system runs, as `setup` gives the shape."""
    kind, offset = int if name == "stride" else float, getattr(lattice.Lattice, name).offset + 8 * axis
    return g.word(TableWord(schema.name, offset), kind)


def indices(g: Emit, schema: Schema, row: Any) -> list[Any]:
    """A cell's index on each axis, as floats."""
    b, found = g.builder, list[Any]()
    rest = b.sitofp(b.trunc(row, I32), F64)
    for axis in reversed(range(1, schema.dims)):
        line = g.compute(lattice.line_of, float, rest, word(g, schema, "per_count", axis))
        found.insert(0, b.fsub(rest, b.fmul(line, word(g, schema, "count", axis))))
        rest = line
    return [rest, *found]


def centre(g: Emit, schema: Schema, row: Any) -> list[Any]:
    places = indices(g, schema, row)
    if schema.is_hex:
        places[0] = g.builder.fadd(places[0], g.compute(lattice.shift_of, float, places[1]))
    return [
        g.compute(lattice.centre_of, f32, index, word(g, schema, "lo", axis), word(g, schema, "edge", axis))
        for axis, index in enumerate(places)
    ]


def is_interior(g: Emit, schema: Schema, row: Any) -> Any:
    """Whether a cell lies on no face of its raster."""
    b, tests = g.builder, []
    for axis, index in enumerate(indices(g, schema, row)):
        last = b.fsub(word(g, schema, "count", axis), F64(1))
        tests += [b.fcmp_ordered(">", index, F64(0)), b.fcmp_ordered("<", index, last)]
    return functools.reduce(b.and_, tests)


def built_in(schema: Schema, name: str) -> Emitter:
    """A cell's `pos` or `index`."""
    kind = VecType(schema.dims) if name == "pos" else types.UniTuple(types.int64, schema.dims)

    def emit(g: Emit, own: Arg) -> Any:
        row = own.type.row(g, own)
        if name == "pos":
            return from_singles(g, centre(g, schema, row))
        return g.make(kind, *(g.builder.sext(g.builder.fptosi(index, I32), I64) for index in indices(g, schema, row)))

    return kind, emit

"""Lay one archetype's geometries out in shared memory, with the R-Trees over them and over their edges."""

import ctypes
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickfence.kernel import Ptr, Struct, f32, inline, kernel, struct, u8
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import copy_bytes, pack, sqrt, view, zero_bytes
from tickfence.model.maps.extra import geo
from tickfence.shm_layout.basics import INF
from tickfence.shm_layout.spatial.outlines import FAN, LEAF, Branch, Outline, Outlines, Piece, branches_of, part_of
from tickfence.shm_layout.storage.growable import SharedMap
from tickfence.shm_layout.storage.schema import GEOMETRY
from tickfence.shm_layout.storage.store import Store
from tickfence.workers.maps.edges import closest_on
from tickfence.workers.systems.lanes import as_single

_THIN = 1 / 16  # a polygon that fills less of its box is cut into triangles to draw points from
_CURVE_BITS = 16


@struct
class _Vertex(Struct):
    x: float
    y: float
    ring: int  # the index of the first vertex of its ring, or line


@struct
class _Source(Struct):
    """Where one geometry is among many."""

    first: int
    count: int
    first_piece: int
    piece_count: int
    is_area: int
    offset: int  # in the heap


@inline
def _plan(outline: Outline, source: _Source) -> int:
    """Fill in where its parts lie, and give its size."""
    leaves, tree = (source.count + LEAF - 2) // LEAF, outline.tree
    tree.levels, width, nodes = 0, leaves, 0
    while width > 1:
        tree.levels, width = tree.levels + 1, (width + FAN - 1) // FAN
        tree.starts[tree.levels], nodes = nodes, nodes + width
    outline.xs = size_of(Outline) + nodes * size_of(Branch)
    outline.ys = outline.xs + 8 * (LEAF * leaves + 1)
    outline.pieces = outline.ys + 8 * (LEAF * leaves + 1)
    outline.edges = outline.pieces + source.piece_count * size_of(Piece)
    return outline.edges + leaves + 63 & -64


@kernel
def _place_all(sources: Ptr[_Source], count: int, top: int, spare: Outline) -> int:
    for index in range(count):
        sources[index].offset = top
        top += _plan(spare, sources[index])
    return top


@inline
def _extent(vertices: Ptr[_Vertex], first: int, last: int) -> tuple[f32, f32, f32, f32, f32]:
    """The box of a run, and how far it strays from its chord."""
    lo_x, lo_y, hi_x, hi_y, squared, a, b = INF, INF, -INF, -INF, 0.0, vertices[first], vertices[last]
    for index in range(first, last + 1):
        x, y = vertices[index].x, vertices[index].y
        near_x, near_y = closest_on(a.x - x, a.y - y, b.x - x, b.y - y)
        lo_x, lo_y, hi_x, hi_y = min(x, lo_x), min(y, lo_y), max(x, hi_x), max(y, hi_y)
        squared = max(near_x * near_x + near_y * near_y, squared)
    width = as_single(True, sqrt(squared) + (hi_x - lo_x + hi_y - lo_y) * 2.0**-40)
    return as_single(False, lo_x), as_single(False, lo_y), as_single(True, hi_x), as_single(True, hi_y), width


@inline
def _fill_branch(branch: Branch, everyone: Ptr[_Vertex], first: int, span: int, last: int) -> None:
    boxes = branch.boxes
    for point in range(FAN + 1):
        vertex = everyone[min(first + point * span, last)]
        branch.x[point], branch.y[point], branch.ring_y[point] = vertex.x, vertex.y, everyone[vertex.ring].y
    for child in range(FAN):
        start = first + child * span
        extent = _extent(everyone, min(start, last), min(start + span, last))
        for at, side in enumerate((boxes.lo_x, boxes.lo_y, boxes.hi_x, boxes.hi_y, branch.width)):
            side[child] = extent[at] if start < last else f32(math.nan)


@kernel
def _lay_out(heap: Ptr[u8], sources: Ptr[_Source], count: int, everyone: Ptr[_Vertex], pieces: Ptr[Piece]) -> None:
    for index in range(count):
        source = sources[index]
        outline, first, last = view(heap + source.offset, Outline)[0], source.first, source.first + source.count - 1
        _plan(outline, source)
        extent, leaves = _extent(everyone, first, last), (source.count + LEAF - 2) // LEAF
        outline.lo, outline.hi = pack(extent[:2], f32), pack(extent[2:4], f32)
        outline.is_area, outline.piece_count, outline.is_single = source.is_area, source.piece_count, 1
        zero_bytes(part_of(outline, outline.edges, u8), leaves)
        for at in range(LEAF * leaves + 1):
            vertex = everyone[min(first + at, last)]
            part_of(outline, outline.xs, float)[at], part_of(outline, outline.ys, float)[at] = vertex.x, vertex.y
            outline.is_single &= float(f32(vertex.x)) == vertex.x and float(f32(vertex.y)) == vertex.y
            if first + at < last and everyone[first + at + 1].ring == vertex.ring:
                part_of(outline, outline.edges, u8)[at // LEAF] |= 1 << at % LEAF
        span = LEAF
        for level in range(1, outline.tree.levels + 1):
            for node in range((source.count - 2) // (FAN * span) + 1):
                branch = branches_of(outline)[outline.tree.starts[level] + node]
                _fill_branch(branch, everyone, first + FAN * span * node, span, last)
            span *= FAN
        size = source.piece_count * size_of(Piece)
        copy_bytes(part_of(outline, outline.pieces, u8), pieces + source.first_piece, size)


def _along_curve(bounds: NDArray[Any]) -> NDArray[np.int64]:
    """Each box's place along a Hilbert curve through them all."""
    centres = bounds[:, :2] + bounds[:, 2:]
    scaled = (centres - centres.min(axis=0)) / (np.ptp(centres) or 1) * (2**_CURVE_BITS - 1)
    (x, y), places = scaled.astype(np.int64).T, np.zeros(len(bounds), np.int64)
    for bit in reversed(range(_CURVE_BITS)):
        right, up = x >> bit & 1, y >> bit & 1
        places = places << 2 | 3 * right ^ up
        x, y = np.where(up, x, y ^ -right), np.where(up, y, x ^ -right)
    return places


class Vertices(NamedTuple):
    """The rings and lines of some geometries, end to end."""

    points: NDArray[np.float64]  # less the origin
    rings: NDArray[np.int64]  # the first point of each, and then the end
    owners: NDArray[np.int64]  # of each ring
    is_area: NDArray[np.bool_]  # by geometry


def vertices_of(shapes: NDArray[Any], origin: Any) -> Vertices:
    """Within a geometry, rings that lie near each other follow each other."""
    shapely = geo("shapely")
    is_area = shapely.get_dimensions(shapes) == 2
    rings, owners = shapely.get_parts(np.where(is_area, shapely.boundary(shapes), shapes), return_index=True)
    rings, owners = rings[kept := ~shapely.is_empty(rings)], owners[kept]
    order = np.lexsort((_along_curve(shapely.bounds(rings) - np.tile(origin, 2)), owners))
    starts = np.concatenate([[0], np.cumsum(shapely.get_num_coordinates(rings[order]))])
    return Vertices(shapely.get_coordinates(rings[order]) - origin, starts, owners[order], is_area)


def _pieces_of(shapes: NDArray[Any], vertices: Vertices, origin: Any) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The edges of the lines and the triangles of the thin polygons, each with its geometry."""
    shapely, owners = geo("shapely"), np.repeat(vertices.owners, np.diff(vertices.rings))
    starts = np.setdiff1d(np.flatnonzero(~vertices.is_area[owners]), vertices.rings - 1)
    lines = vertices.points[starts[:, None] + (0, 1, 1)]
    thin = np.flatnonzero(vertices.is_area & (shapely.area(shapes) < _THIN * shapely.area(shapely.envelope(shapes))))
    parts, whose = shapely.get_parts(shapely.constrained_delaunay_triangles(shapes[thin]), return_index=True)
    corners = np.concatenate([lines, shapely.get_coordinates(parts).reshape(-1, 4, 2)[:, :3] - origin])
    sizes = np.concatenate([np.hypot(*(lines[:, 1] - lines[:, 0]).T), shapely.area(parts)])
    order = np.argsort(owners := np.concatenate([owners[starts], thin[whose]]), kind="stable")
    pieces, owners = np.zeros(len(order), Piece), owners[order]
    pieces["x"], pieces["y"] = corners[order].transpose(2, 0, 1)
    bounds = np.flatnonzero(np.diff(owners, prepend=-1, append=len(shapes)))
    for start, end in itertools.pairwise(bounds):  # one by one, so that no sum depends on other geometries
        sums = np.cumsum(sizes[order[start:end]])
        pieces["until"][start:end] = sums / sums[-1]
    return pieces, owners


class OutlineStore:
    """The memory of one archetype's `Outlines`. Each distinct geometry is laid out once, when it is first needed."""

    def __init__(self, store: Store) -> None:
        self.store, self.outlines = store, store.arena.new(Outlines)
        self._heap, self._nodes, self._entries = (store.arena.block(1) for _ in range(3))
        self._by_code = SharedMap(store.arena, self.outlines.by_code)
        self.outlines.column, self._origin = store.schema.columns_of(GEOMETRY)[0], np.array(store.grid.origin or (0, 0))
        self._sizes: dict[int, int] = {}  # by code, of those in the heap
        self._has_pieces, self._seen, self._listed = False, (-1, -1), np.zeros((2, 0), np.int64)
        store.table.outlines = ctypes.addressof(self.outlines)

    def refresh(self, needs_pieces: bool = False) -> None:
        """Between ticks: list the geometries that the archetype has now. A failure leaves that still to do."""
        store, now = self.store, (self.store.table.changes, self.store.edits)
        if now == self._seen and self._has_pieces >= needs_pieces:
            return
        column = store.column(self.outlines.column)
        if self._has_pieces >= needs_pieces and self._seen[0] >= 0 and self._only_lacks_some(column):
            self._seen = now
            return
        rows = store.rows_by_id()
        listed, self._seen = np.stack([store.gather(name, rows) for name in ("id", GEOMETRY)]), (-1, -1)
        codes = np.unique(listed[1]).tolist()
        kept = sum(self._sizes.get(code, 0) for code in codes)
        if self._has_pieces < needs_pieces or 2 * kept < sum(self._sizes.values()):
            self._sizes, self._has_pieces = {}, self._has_pieces or needs_pieces
        if not self._sizes or not np.array_equal(listed, self._listed):
            self._listed = listed[:, :0]
            self._add([code for code in codes if code not in self._sizes])
            self._list(*listed)
        self._seen, self._listed = now, listed
        self._rows = store.column(0).copy(), column.copy(), store.clusters["live"].copy()

    def _only_lacks_some(self, codes: NDArray[np.int64]) -> bool:
        """Whether no shape has come or changed since they were listed, and at most half have gone."""
        (ids, known, was_live), live = self._rows, self.store.clusters["live"]
        is_same = np.array_equal(codes, known) and np.array_equal(self.store.column(0), ids)
        return is_same and not (live & ~was_live).any() and 2 * self.store.table.population >= self._listed.shape[1]

    def _add(self, codes: list[int]) -> None:
        self._by_code.reserve(len(self._sizes) + len(codes))
        if not self._sizes:
            self._by_code.empty()
        if not codes:
            return
        shapes = self.store.decoded(GEOMETRY, np.array(codes))
        vertices, sources = vertices_of(shapes, self._origin), np.zeros(len(codes), _Source)
        pieces, owners = (
            _pieces_of(shapes, vertices, self._origin)
            if self._has_pieces
            else (np.zeros(0, Piece), np.zeros(0, np.int64))
        )
        everyone, numbers = np.empty(len(vertices.points), _Vertex), np.arange(len(codes) + 1)
        everyone["x"], everyone["y"] = vertices.points.T
        everyone["ring"] = np.repeat(vertices.rings[:-1], np.diff(vertices.rings))
        firsts, first_pieces = (
            vertices.rings[np.searchsorted(vertices.owners, numbers)],
            np.searchsorted(owners, numbers),
        )
        sources["first"], sources["count"], sources["is_area"] = firsts[:-1], np.diff(firsts), vertices.is_area
        sources["first_piece"], sources["piece_count"] = first_pieces[:-1], np.diff(first_pieces)
        arrays: Any = sources, everyone, pieces
        top = _place_all(arrays[0], len(codes), sum(self._sizes.values()), Outline())
        self._heap.fit(top)
        self.outlines.heap = self._heap.address
        _lay_out(self._heap.address, arrays[0], len(codes), arrays[1], arrays[2])
        self._by_code.put(codes, sources["offset"])
        self._sizes |= dict(zip(codes, np.diff(sources["offset"], append=top).tolist(), strict=True))

    def _list(self, ids: NDArray[np.int64], codes: NDArray[np.int64]) -> None:
        offsets, tree = self._by_code.get(codes), self.outlines.tree
        boxes = self._heap.array(np.float32, self._heap.size // 4)[offsets[:, None] // 4 + (0, 1, 4, 5)]
        order = np.argsort(_along_curve(boxes.astype(float)), kind="stable") if len(ids) else slice(None)
        boxes, levels = boxes[order], list[NDArray[Any]]()
        while len(boxes) > 1 or not levels:
            lacking = np.full((-len(boxes) % FAN if len(boxes) else FAN, 4), np.nan, np.float32)
            tree.starts[len(levels) + 1] = sum(map(len, levels))
            levels.append(nodes := np.concatenate([boxes, lacking]).reshape(-1, FAN, 4).transpose(0, 2, 1))
            boxes = np.hstack([np.fmin.reduce(nodes[:, :2], axis=2), np.fmax.reduce(nodes[:, 2:], axis=2)])
        for block, array in (
            (self._nodes, np.concatenate(levels)),
            (self._entries, np.column_stack([ids, offsets])[order]),
        ):
            block.fit(array.nbytes + 1)
            block.array(array.dtype, array.size)[:] = array.ravel()
        tree.levels, self.outlines.nodes, self.outlines.entries = (
            len(levels),
            self._nodes.address,
            self._entries.address,
        )

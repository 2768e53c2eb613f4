"""Polygons and lines in shared memory, under two packed R-Trees: one finds the shapes, and one in each its edges.

An *outline* is one geometry: its rings or lines end to end, as vertices in float64, less the origin. Edge `k` joins
vertex `k` to the next, unless it is the last of its ring. A *leaf* is eight edges in a row. So each child of a node is
a run of edges, and the node also has its *chord*, from the run's first vertex to its last (Ballard's strip tree, 1981):

- The run lies within `width` of its chord. On a smooth curve that bounds a distance far better than a box does.
- A ray from outside the run's box crosses it an odd number of times just if it passes between its loose ends. Those
  are the chord's ends, and the first vertices of the rings that these lie in.
"""

from collections.abc import Iterator
from typing import Annotated, Any

from tickfence.kernel import Descriptor, F32x4, Ptr, Struct, f32, inline, struct, u8
from tickfence.kernel.ops import bits, least, lowest_bit, stack, store, view
from ..basics import set_bits
from ..structs import Map, Pair, Table

FAN, LEAF = 16, 8
_MOST_LEVELS = 8
_INDEX = 0xFFFFFFFF


@struct
class Boxes(Struct):
    """The boxes of a node's children, rounded outwards. A child that it lacks has NaN."""

    lo_x: Annotated[Ptr[f32], FAN]
    lo_y: Annotated[Ptr[f32], FAN]
    hi_x: Annotated[Ptr[f32], FAN]
    hi_y: Annotated[Ptr[f32], FAN]


@struct
class Branch(Struct):
    """A node over edges. Child `i` runs from the node's point `i` to the next."""

    boxes: Boxes
    x: Annotated[Ptr[float], FAN + 1]
    y: Annotated[Ptr[float], FAN + 1]
    ring_y: Annotated[Ptr[float], FAN + 1]  # of the first vertex of each point's ring
    width: Annotated[Ptr[f32], FAN]
    spare: Annotated[Ptr[int], 5]  # to a whole cache line


@struct
class Tree(Struct):
    """Where the nodes of a packed tree lie. Leaves are level 0, and the children of node `i` begin at `FAN * i`."""

    levels: int
    starts: Annotated[Ptr[int], _MOST_LEVELS + 1]  # by level, its first node


@struct
class Piece(Struct):
    """A triangle of a polygon, or as its first two corners an edge of a line."""

    x: Annotated[Ptr[float], 3]
    y: Annotated[Ptr[float], 3]
    until: float  # the share of the area or the length in it and those before


@struct
class Outline(Descriptor):
    """The head of one geometry's bytes. Its nodes follow, then its vertices, the masks of its edges and its pieces."""

    lo: F32x4
    hi: F32x4
    tree: Tree
    xs: int  # this and the next three are offsets from the head
    ys: int
    edges: int  # for each leaf a byte, with a bit for each edge that there is
    pieces: int
    piece_count: int  # 0 if a random point of its box is often inside, or if no system draws points in it
    is_area: int
    is_single: int  # float32 holds every vertex
    spare: Annotated[Ptr[int], 3]


@struct
class Outlines(Descriptor):
    """The geometries of one archetype. It may list some that have been destroyed."""

    heap: Ptr[u8]
    by_code: Map  # each one's offset in the heap
    column: int  # of the codes
    tree: Tree
    nodes: Ptr[Boxes]
    entries: Ptr[Pair]  # the leaves: an id, and an offset


@inline
def outlines_of(table: Table) -> Outlines:
    return view(table.outlines, Outlines)[0]


@inline
def outline_at(outlines: Outlines, offset: int) -> Outline:
    return view(outlines.heap + offset, Outline)[0]


@inline
def branches_of(outline: Outline) -> Ptr[Branch]:
    return view(view(outline, Outline) + 1, Branch)


@inline
def part_of(outline: Outline, offset: int, kind: Any) -> Any:
    return view(view(outline, u8) + offset, kind)


@inline
def child_of(item: int, child: int) -> int:
    """An item is a node or a leaf: its level, shifted left by 32, and its index."""
    return (item >> 32) - 1 << 32 | FAN * (item & _INDEX) + child


@inline
def node_of(tree: Tree, nodes: Any, item: int) -> Any:
    return nodes[tree.starts[item >> 32] + (item & _INDEX)]


@inline
def leaves_passing(tree: Tree, nodes: Any, test: Any, probe: Any) -> Iterator[int]:
    """The leaves under the children whose bits `test(probe, node)` gives."""
    waiting, count = stack(int, FAN * _MOST_LEVELS), 1
    waiting[0] = tree.levels << 32
    while count:
        count -= 1
        item = waiting[count]
        if item >> 32:
            for child in set_bits(test(probe, node_of(tree, nodes, item))):
                waiting[count] = child_of(item, child)
                count += 1
        else:
            yield item


@inline
def leaves_nearest_first(tree: Tree, nodes: Any, bounds_of: Any, probe: Any, limit: Ptr[float]) -> Iterator[int]:
    """The leaves whose lower bounds, from `bounds_of(probe, node)`, are within a limit that the loop may lower."""
    waiting, below, own, count = stack(int, FAN * _MOST_LEVELS), stack(float, FAN * _MOST_LEVELS), stack(float, FAN), 1
    waiting[0], below[0] = tree.levels << 32, 0.0
    while count:
        count -= 1
        item = waiting[count]
        if below[count] > limit[0]:
            continue
        if item >> 32:
            bounds = bounds_of(probe, node_of(tree, nodes, item))
            near = bits(bounds <= limit[0])
            first = 1 << lowest_bit(bits(bounds <= least(min(bounds, limit[0]))) | 1 << FAN)
            store(own, bounds)
            for some in (near & ~first, near & first):
                for child in set_bits(some):
                    waiting[count], below[count] = child_of(item, child), own[child]
                    count += 1
        else:
            yield item

"""What a route goes over: links, or a raster. To the search both are *nodes*, and *steps* that lead from them.

A step over a link is its row plus one, shifted left by 32, and the next node. A step between cells has two bits for
each axis: 1 for down, and 2 for up. A step of 0 leads nowhere. A `Shape` with no axes stands for links.
"""

from collections.abc import Iterator
from typing import Any

from tickfence.kernel import Descriptor, Ptr, f32, i32, inline, kernel, struct, u8
from tickfence.kernel.ops import bits, lanes_of, least, load, prefetch, select, sqrt, store, view
from tickfence.shm_layout.basics import INF, low_bits
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.clusters import column, id_at
from tickfence.shm_layout.storage.lattice import Lattice, indices_of, lattice_of, shift_of
from tickfence.shm_layout.storage.links import Adjacency
from tickfence.shm_layout.structs import SLOTS, Table
from ..queries.by_id import is_live
from ..queries.cells import moved_axes, moves_along, steps_around

COST_TYPES = (float, f32, int, i32, u8)
NODE = 0xFFFFFFFF
_WIDTH = 16


@struct
class Costs(Descriptor):
    """What is known of one field that routes take as their cost."""

    version: int  # rises whenever a value may have changed
    lowest: float  # no value is below it
    may_be_bad: int  # a value may be negative or NaN
    is_suspect: int  # the values may have changed since they were copied
    is_written: int  # by the running plan
    has_moved: int  # turns have changed them, and so the copy tells nothing
    copy: Ptr[u8]
    copied_rows: int  # its room


@struct
class Router(Descriptor):
    """What one system's routes go over."""

    costs: Ptr[Costs]
    before: Ptr[int]  # points to the address of the costs' column, as it is before the stage
    values: Ptr[int]  # and as the system reads it
    kind: int  # of `COST_TYPES`; NONE if each step costs 1
    out: Ptr[Adjacency]
    into: Ptr[Adjacency]
    plan: int  # as `SharedWorld.route_trees`
    most_bytes: int  # of trees


def is_links(shape: Shape) -> bool:
    return not shape.axes


def step_kind(shape: Shape) -> Any:
    return int if is_links(shape) else u8


@inline
def cost_of(router: Router, row: int) -> float:
    cost = 1.0
    for number, kind in enumerate(COST_TYPES):
        if router.kind == number:
            cost = float(view(router.values[0], kind)[row])
    return cost


@inline
def node_count(shape: Shape, table: Table, router: Router) -> int:
    return router.into[0].node_count if is_links(shape) else table.population


# Changes


@inline
def _rows_in_use(table: Table) -> int:
    return table.population if table.is_dense else SLOTS * table.cluster_pool.top


@kernel
def review(table: Table, router: Router) -> bool:
    """Before a stage: raise the version if a cost has changed. Say whether the copy must grow first."""
    costs, rows = router.costs[0], _rows_in_use(table)
    if not (costs.is_suspect or costs.is_written):
        return False
    if rows + SLOTS > costs.copied_rows:
        return True
    changed, bad, lowest = costs.has_moved, 0, INF
    for number, kind in enumerate(COST_TYPES):
        values, copy = view(router.before[0], kind), view(costs.copy, kind)
        for row in range(0, rows if router.kind == number else 0, _WIDTH):
            live = low_bits(rows - row) if table.is_dense else table.clusters[row >> 6].live >> (row & 63)
            new = load(values + row, _WIDTH)
            reals = float(int(new) & 255) if kind is u8 else float(new)
            changed, bad = changed | bits(new != load(copy + row, _WIDTH)) & live, bad | bits(~(reals >= 0)) & live
            lowest = min(least(select(lanes_of(live & 0xFFFF, _WIDTH), reals, INF)), lowest)
            store(copy + row, new)
    costs.version, costs.lowest, costs.may_be_bad = costs.version + (changed != 0), lowest, bad != 0
    costs.is_suspect, costs.has_moved = costs.is_written, 0
    return False


@inline
def note_cost(costs: Costs, old: float, new: float) -> None:
    """A turn assigns a cost."""
    if old != new:
        costs.version, costs.lowest, costs.has_moved = costs.version + 1, min(new, costs.lowest), 1
        costs.may_be_bad |= not new >= 0


@kernel
def first_bad(table: Table, router: Router) -> int:
    """The lowest id whose cost is negative or NaN, or 0."""
    found = 0
    for row in range(_rows_in_use(table)):
        if is_live(table, row) and not cost_of(router, row) >= 0 and not 0 < found < id_at(table, row):
            found = id_at(table, row)
    router.costs[0].may_be_bad = found != 0
    return found


# Steps


@inline
def _moves(shape: Shape, lattice: Lattice, indices: Any) -> Any:
    return [moves_along(shape.wrap[axis], lattice, axis, indices[axis], 2) for axis in shape.axes]


def _back(step: tuple[int, ...]) -> int:
    return sum({-1: 2, 0: 0, 1: 1}[way] << 2 * axis for axis, way in enumerate(step))


def _corners_of(step: tuple[int, ...]) -> list[int]:
    """The places among all steps of those to the cells that a diagonal step passes."""
    others = enumerate(steps_around(len(step), True))
    return [at for at, other in others if other != step and all(way in (0, step[a]) for a, way in enumerate(other))]


@inline
def _length(shape: Shape, lattice: Lattice, step: tuple[int, ...]) -> float:
    if shape.is_hex and step[1]:
        return sqrt(lattice.edge[0] * lattice.edge[0] / 4 + lattice.edge[1] * lattice.edge[1])
    return sqrt(sum([lattice.edge[axis] * lattice.edge[axis] for axis in moved_axes(step)]))


@inline
def _cells_into(
    shape: Shape, table: Table, router: Router, row: int, diagonal: int
) -> Iterator[tuple[int, float, int]]:
    lattice, cost, steps = lattice_of(table), cost_of(router, row), steps_around(len(shape.axes), True)
    indices = indices_of(len(shape.axes), lattice, row)
    moves = _moves(shape, lattice, indices)
    taken = [[moves[axis][step[axis] > 0] for axis in moved_axes(step)] for step in steps]
    is_open = [cost_of(router, row + sum(each)) < INF for each in taken]
    for at, step in enumerate(steps):
        is_step = all([move != 0 for move in taken[at]]) & (cost < INF)
        if len(taken[at]) > 1 and shape.is_hex:
            is_step &= (shift_of(indices[1]) != 0) == (step[0] > 0)
        elif len(taken[at]) > 1:
            is_step &= (diagonal != 0) & all([is_open[corner] for corner in _corners_of(step)])
        if is_step:
            yield row + sum(taken[at]), cost * _length(shape, lattice, step), _back(step)


@inline
def steps_into(shape: Shape, table: Table, router: Router, node: int, choice: int) -> Iterator[tuple[int, float, int]]:
    """Each node with a step to this one, that step's cost, and the step.

    On a raster `choice` says whether diagonals count. On links it says whether to take each the wrong way.
    """
    if is_links(shape):
        lists = view(int(router.out) if choice else int(router.into), Adjacency)[0]
        head = lists.heads[node]
        for entry in range(head.start, head.start + head.count):
            link = int(lists.links[entry])
            if not table.dying or is_live(table, link):
                yield int(lists.others[entry]), cost_of(router, link), link + 1 << 32 | node
    else:
        for other, cost, step in _cells_into(shape, table, router, node, choice):  # noqa: UP028
            yield other, cost, step


@inline
def prefetch_around(table: Table, router: Router, labels: Ptr[int], row: int) -> None:
    """Fetch what the search will need of a cell. A front is too long to stay in the cache."""
    for near in (row - lattice_of(table).stride[0], row, row + lattice_of(table).stride[0]):
        prefetch(labels + near, True)
        for number, kind in enumerate(COST_TYPES):
            if router.kind == number:
                prefetch(view(router.values[0], kind) + near, False)


@inline
def link_of(step: int) -> int:
    return (step >> 32) - 1


@inline
def precedes(shape: Shape, table: Table, step: int, other: int) -> bool:
    """The rule among steps that are equally good."""
    if is_links(shape):
        return column(table, 0, int)[link_of(step)] < column(table, 0, int)[link_of(other)]
    return step < other


@inline
def node_after(shape: Shape, table: Table, node: int, step: int) -> int:
    if is_links(shape):
        return step & NODE
    moves = _moves(shape, lattice_of(table), indices_of(len(shape.axes), lattice_of(table), node))
    return node + sum([moves[a][0] * (step >> 2 * a & 1) + moves[a][1] * (step >> 2 * a + 1 & 1) for a in shape.axes])


@inline
def row_of_node(router: Router, node: int) -> int:
    rows = router.into[0].far_rows
    return int(rows[node]) if rows else node


@inline
def straight_cost(shape: Shape, table: Table, router: Router, one: int, other: int) -> float:
    """A lower bound of the cost between two cells."""
    lattice, dims = lattice_of(table), len(shape.axes)
    ends = [indices_of(dims, lattice, row) for row in (one, other)]
    spans = [abs(ends[0][axis] - ends[1][axis]) for axis in shape.axes]
    short = [min(spans[a], lattice.count[a] - spans[a]) if shape.wrap[a] else spans[a] for a in shape.axes]
    gaps = [max(short[a] - (0.5 if shape.is_hex and a == 0 else 0.0), 0.0) * lattice.edge[a] for a in shape.axes]
    return max(sqrt(sum([gap * gap for gap in gaps])) * router.costs[0].lowest * (1 - 2.0**-30), 0.0)

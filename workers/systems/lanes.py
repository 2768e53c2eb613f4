"""The kernels through which the lane form of a system reads and writes columns, for one group of lanes."""

from dataclasses import dataclass
from typing import Any

from tickfence.kernel import Vec, f32, i32, inline, ops, u8
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import bits, convert, load, reinterpret, select, store, view
from tickfence.kernel.shuffles import can_permute, pick, pick_lanes
from tickfence.shm_layout.basics import low_bits, set_bits, up_to
from tickfence.shm_layout.storage.clusters import column, consecutive_rows, known_id
from tickfence.shm_layout.storage.lattice import TILE
from tickfence.shm_layout.storage.reduction import is_orderless
from tickfence.shm_layout.structs import SLOTS, Table
from ..random.draws import first_state
from .accessors import get_other
from .frame import accessor, bound, local, word


@dataclass(frozen=True)
class LaneGroup:
    """How entities are assigned to lanes: slot after slot, or, for a system with a search, in spatial order."""

    width: int
    sorted_dims: int
    is_dense: bool = False  # a group is consecutive cells of a raster's tile
    takes_packs: bool = False  # it may be rows of several clusters, whose columns are copies

    @property
    def lanes(self) -> tuple[int, ...]:
        return tuple(range(self.width))


@inline
def slot_order() -> Any:
    return ops.static("order", u8, 2 * SLOTS)


@inline
def packed_rows() -> Any:
    return ops.static("packed rows", i32, SLOTS)


@inline
def slot_of(lane: int) -> int:
    return slot_order()[local("group")[0] + lane]


@inline
def is_reordered(group: LaneGroup) -> bool:
    return group.sorted_dims != 0 and local("reorder")[0] != 0


@inline
def load_lanes(group: LaneGroup, values: Any) -> Vec:
    """Load the current group's lanes from a cluster's part of a column."""
    if is_reordered(group):
        return pick(values, slot_order() + local("group")[0], group.width)
    return load(values + local("group")[0], group.width)


@inline
def store_lanes(group: LaneGroup, values: Any, lanes: Vec, finished: Vec, otherwise: Any, kind: Any) -> None:
    if is_reordered(group):
        kept = ops.stack(kind, group.width)
        store(kept, convert(lanes, kind) if kind is not bool else select(lanes, 1, 0))
        for lane in set_bits(bits(finished)):
            values[slot_of(lane)] = kept[lane]
    else:
        stored = convert(lanes, kind) if kind is not bool else convert(select(lanes, 1, 0), u8)
        store(values + local("group")[0], select(finished, stored, load(otherwise + local("group")[0], group.width)))


@inline
def _column(group: LaneGroup, binding: int, kind: Any) -> Any:
    return view(local(("lanes", binding))[0] if group.takes_packs else word(binding), kind) + local("first_row")[0]


@inline
def read_column(group: LaneGroup, binding: int, kind: Any) -> Vec:
    return widened(load_lanes(group, _column(group, binding, kind)), kind)


@inline
def widened(lanes: Vec, kind: Any) -> Vec:
    return lanes != 0 if kind is bool else int(lanes) & 255 if kind is u8 else lanes


@inline
def write_column(group: LaneGroup, before: int, own: int, kind: Any, lanes: Vec, finished: Vec) -> None:
    """A cell that lanes do not finish is left alone: it is done already, or the scalar form will copy it."""
    otherwise = _column(group, own if group.is_dense else before, kind)
    store_lanes(group, _column(group, own, kind), lanes, finished, otherwise, kind)


@inline
def write_positions(group: LaneGroup, columns: Any, moved: Vec, x: Vec, y: Vec, z: Vec) -> None:
    """Lanes that stay put, in slots where the banks already agree, leave their cache lines alone."""
    first = local("group")[0]
    local("moved")[0] |= bits(moved) << first
    if bits(moved) | (local("unsynced")[0] >> first) & low_bits(group.width):
        for axis, (before, own) in enumerate(columns):
            write_column(group, before, own, f32, (x, y, z)[axis], moved)


@inline
def prefetch_column(binding: int, kind: Any, cluster: int, for_writing: bool) -> None:
    for line in up_to(size_of(kind)):
        ops.prefetch(view(word(binding), kind) + (SLOTS * cluster + 64 // size_of(kind) * line), for_writing)


@inline
def amounts_of(partials: int, kind: Any) -> Any:
    """What each slot of the current block adds to a total."""
    return ops.static(("amounts", partials), kind, TILE)


@inline
def write_amounts(group: LaneGroup, partials: int, kind: Any, lanes: Vec, finished: Vec) -> None:
    """Store what each lane adds to a total of the type `kind`."""
    amounts = amounts_of(partials, kind.scalar)
    if is_orderless(kind):
        store(amounts, kind.reduction.combine(load(amounts, group.width), select(finished, lanes, kind.identity)))
    else:
        store_lanes(group, amounts, lanes, finished, amounts, kind.scalar)


@inline
def count_flags(group: LaneGroup, partials: int, lanes: Vec, finished: Vec) -> None:
    """`write_amounts` for a sum of integers, to which each lane adds 0 or 1."""
    amounts_of(partials, int)[0] += ops.popcount(bits(finished & (lanes != 0)))


@inline
def active_lanes(group: LaneGroup, mask: int) -> Vec:
    return ops.lanes_of(mask, group.width)


@inline
def lane_numbers(group: LaneGroup) -> Vec:
    return int(ops.iota(group.width))


@inline
def own_rows(group: LaneGroup) -> Vec:
    first, width = local("group")[0], group.width
    if group.takes_packs and local("is_packed")[0]:
        return int(load(packed_rows() + first, width))
    slots = convert(load(slot_order() + first, width), i32) if is_reordered(group) else ops.iota(width) + first
    return int(slots + local("first_row")[0])


@inline
def first_states(group: LaneGroup, ids: int) -> Vec:
    """The states of consecutive ids, or keys, are a constant apart."""
    if group.is_dense or (local("first_id")[0] and not is_reordered(group)):
        key = first_row(group) + local("first_key")[0] if group.is_dense else local("first_id")[0] + local("group")[0]
        return first_state(first_state(local("stream")[0], key), lane_numbers(group))
    return first_state(local("stream")[0], read_column(group, ids, int))


@inline
def first_row(group: LaneGroup) -> int:
    """Of the current group of cells."""
    return local("first_row")[0] + local("group")[0]


@inline
def read_run(group: LaneGroup, binding: int, kind: Any, row: int) -> Vec:
    """A column's values in consecutive cells, from this one on."""
    return widened(load(view(word(binding), kind) + row, group.width), kind)


@inline
def as_single(upwards: bool, exact: float) -> f32:
    """The nearest float32 on one side of a float64."""
    nearest = f32(exact)
    pattern = int(reinterpret(nearest, i32))
    beyond = reinterpret(convert(pattern + select((pattern >= 0) == upwards, 1, -1), i32), f32)
    return select(float(nearest) < exact if upwards else float(nearest) > exact, beyond, nearest)


@inline
def as_real(kind: Any, whole: Vec) -> Vec:
    """Convert int64 lanes to floats, through int32 if all fit: AVX2 converts 64-bit integers one at a time."""
    if bits(int(convert(whole, i32)) != whole):
        return convert(whole, kind)
    return convert(convert(whole, i32), kind)


@inline
def divide(name: str, left: Vec, right: Vec) -> Vec:
    return ops.divided(name, left, right)


# Other entities


@inline
def held(lanes: Vec, width: int, kind: Any = int) -> Any:
    """A vector put in memory, from where one lane is quickest to take."""
    values = ops.stack(kind, width)
    store(values, lanes)
    return values


@inline
def read_rows(group: LaneGroup, binding: int, kind: Any, active: Vec, rows: Vec) -> Vec:
    """A lane that is not active reads row 0, which every column has. Rows are int32."""
    valid = select(active, rows, 0)
    return widened(ops.pack([get_other(binding, kind, valid[lane]) for lane in group.lanes], kind, group.width), kind)


@inline
def read_few_rows(group: LaneGroup, binding: int, kind: Any, active: Vec, rows: Vec) -> Vec:
    """The same where the table may well be tiny. The first rows of a column are a few vectors."""
    values, valid = view(word(binding), i32), select(active, rows, 0)
    if size_of(kind) < 4 or not can_permute(i32, group.width) or bits(valid >= 4 * SLOTS // size_of(kind)):
        return read_rows(group, binding, kind, active, rows)
    if size_of(kind) == 4:
        return widened(pick_lanes(view(values, kind), valid), kind)
    low, high = [int(pick_lanes(values, 2 * valid + half)) for half in (0, 1)]
    return ops.reinterpret(low & 0xFFFFFFFF | high << 32, kind)


@inline
def _ids_in_lanes(group: LaneGroup, table: int, active: Vec, rows: Vec) -> Vec:
    ids, unknown = column(bound(table, Table), 0, int), active & (rows >= consecutive_rows(bound(table, Table)))
    return select(unknown, ops.gather(ids, rows, unknown), ids[0] + rows) if bits(unknown) else ids[0] + rows


@accessor(_ids_in_lanes, is_pure=True)
def other_id(table: int, row: int) -> int:
    """The id of an entity with no place. Such ids often follow their rows."""
    return known_id(bound(table, Table), row)

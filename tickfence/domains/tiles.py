"""The domain of a system over a raster: every cell, a tile at a time, and along each tile's lines.

Lanes take runs of consecutive cells. If the system looks at adjacent cells, a run stays within one line and leaves out
those that lack a neighbour. The scalar form then takes the rest of the tile, and whoever retired.
"""

from collections.abc import Iterator
from typing import Any

from tickfence.kernel import Ptr, i32, inline
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import bits, call_c, copy_bytes, load, popcount, splat, static, store, view, zero_bytes
from tickfence.model.rasters import is_raster
from tickfence.model.signature import System
from tickfence.shm_layout.basics import low_bits, set_bits, up_to
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.lattice import TILE, Lattice, indices_of, lattice_of
from tickfence.shm_layout.storage.reduction import fold_slots, slots_for
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import SLOTS, Table
from tickfence.workers.queries.cells import moves_along
from tickfence.workers.systems.elements import column_at
from tickfence.workers.systems.entry import LANES_BODY, buffered_so_far, withdraw_retired
from tickfence.workers.systems.frame import askers, local, word
from tickfence.workers.systems.lanes import LaneGroup, amounts_of
from .domain import Domain, LaneTraits

_WORDS = TILE // 64


@inline
def _pending() -> Ptr[int]:
    """A bit for each cell of the tile that is left to the scalar form."""
    return static("pending", int, _WORDS + 1)


@inline
def _leave(place: int, cells: int) -> None:
    """Leave some of 64 consecutive cells, given as bits."""
    _pending()[place >> 6] |= cells << (place & 63)
    _pending()[(place >> 6) + 1] |= cells >> 1 >> 63 - (place & 63)


@inline
def _leave_all(first: int, end: int) -> None:
    for place in range(first, end, 64):
        _leave(place, low_bits(end - place))


@inline
def _run_group(spec: Any, place: int, active: Any) -> None:
    counts = buffered_so_far(spec)
    local("group")[0] = place
    retired = active & ~call_c(LANES_BODY, int, active)
    if retired:
        _leave(place, retired)
        local("lane_runs")[0] -= popcount(retired)
    withdraw_retired(spec, counts, retired << (place & 63) | retired >> 1 >> 63 - (place & 63), view(0, i32))


@inline
def _run_lanes(spec: Any, first: int, end: int) -> None:
    """Groups are aligned. The first and the last overlap their neighbours, so no store touches another's cells."""
    width, place = spec.group.width, first
    local("lane_runs")[0] += end - first
    while place < end:
        start, following = min(place, end - width), min(place + width & -width if spec.is_light else place + width, end)
        _run_group(spec, start, low_bits(following - start) & -1 << place - start)
        place = following
        while spec.is_light and place + width <= end:  # a copy of the body in which no lane is masked off
            _run_group(spec, place, (1 << width) - 1)
            place += width


@inline
def _open_line(spec: Any, lattice: Lattice, row: int) -> tuple[int, int]:
    """Note the moves to the lines beside this one. Give the row's index, and the ends that lack a neighbour."""
    last, is_surrounded = len(spec.wrap) - 1, True
    indices = indices_of(last + 1, lattice, row)
    for axis in up_to(last):
        down, up = moves_along(spec.wrap[axis], lattice, axis, indices[axis])
        local(("move", axis, -1))[0], local(("move", axis, 1))[0] = down, up
        is_surrounded &= (down != 0) & (up != 0)
    local("line_start")[0] = row - int(indices[last])
    return int(indices[last]), 1 if is_surrounded else int(lattice.count[last])


@inline
def _run_lines(spec: Any, lattice: Lattice, first_row: int, cells: int) -> None:
    place, length = 0, int(lattice.count[len(spec.wrap) - 1])
    while place < cells:
        first, end, stop = place, cells, cells
        if spec.reads_adjacent:
            index, margin = _open_line(spec, lattice, first_row + place)
            stop = min(place - index + length, cells)
            first, end = max(place, place - index + margin), min(stop, place - index + length - margin)
        if end - first >= spec.group.width:
            _run_lanes(spec, first, end)
            _leave_all(place, first)
            _leave_all(end, stop)
        else:
            _leave_all(place, stop)
        place = stop


@inline
def _begin_tile(spec: Any, first_row: int, cells: int) -> None:
    local("first_row")[0] = first_row
    zero_bytes(_pending(), 8 * _WORDS)
    if spec.sites:
        askers().stamp += 1
    for array in spec.arrays:
        for column in range(array.width if word(array.before) != word(array.own) else 0):
            before, own = [column_at(bank, array.kind, column) + first_row for bank in (array.before, array.own)]
            copy_bytes(own, before, cells * size_of(array.kind))
    for partials, kind in spec.counts:
        for slot in range(0, slots_for(kind, TILE), SLOTS):
            store(amounts_of(partials, kind.scalar) + slot, splat(kind.identity, kind.scalar, SLOTS))


@inline
def _scalar_rows(spec: Any, shared: SharedWorld, table: Table, first: int, last: int) -> Iterator[tuple[int, int]]:
    for tile in range(first, last):
        cells, local("first_key")[0] = min(TILE, table.population - TILE * tile), table.first_key
        local("rows")[0] += cells
        _begin_tile(spec, TILE * tile, cells)
        if spec.group is not None:
            _run_lines(spec, lattice_of(table), TILE * tile, cells)
        else:
            _leave_all(0, cells)
        for number in set_bits(bits(load(_pending(), _WORDS) != 0)):
            for bit in set_bits(_pending()[number]):
                row = TILE * tile + 64 * number + bit
                for before, own, kind in spec.writes:
                    view(word(own), kind)[row] = view(word(before), kind)[row]
                yield row, row
        for partials, kind in spec.counts:
            amounts = amounts_of(partials, kind.scalar)
            view(word(partials), kind.scalar)[tile] = fold_slots(kind, amounts, slots_for(kind, TILE))


class Tiles(Domain):
    rows_per_block, scalar_rows = TILE, _scalar_rows
    has_consecutive_rows, has_arrays_in_lanes = True, False

    def applies(self, system: System, me: Schema) -> bool:
        return is_raster(me)

    def lane_group(self, traits: LaneTraits) -> LaneGroup:
        """A body with no search takes two vectors at a time, or four if it computes only in bytes.

        Over 16 lanes pay only for bytes, and for one long chain, whose halves keep the processor from waiting.
        """
        native = traits.native_width
        plain = min(4 * native, 32) if traits.is_all_bytes else min(2 * native, 32 if traits.is_one_chain else 16)
        return LaneGroup(super().lane_group(traits).width if traits.searches else plain, 0, is_dense=True)

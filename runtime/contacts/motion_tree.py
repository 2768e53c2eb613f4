"""Build the motion tree, and decide in which ticks it replaces the search of the bins.

The decision is counted in pairs and not by the clock, and both searches find the same contacts.
"""

import ctypes
from typing import Any

import numpy as np

from tickfence.kernel import F32x4, Ptr, Struct, f32, inline, kernel, struct
from tickfence.kernel.ops import bits, greatest, lowest_bit, pack, view
from tickfence.shm_layout.basics import INF, point
from tickfence.shm_layout.contacts.heap import ContactStore
from tickfence.shm_layout.contacts.motion_tree import MotionNode
from tickfence.shm_layout.contacts.tiling import ROUNDING
from tickfence.shm_layout.storage.arena import Arena
from tickfence.shm_layout.storage.clusters import half_at, live_rows, move_ends, pos_at
from tickfence.shm_layout.structs import SLOTS, Table
from ..support.signals import uninterrupted
from .surplus import Surplus

PAIRS_PER_BODY = 128  # the bins may always test this many
_PAIRS_PER_NODE = 8  # they test about this many in the time that the tree tests one node
_LONGEST_STAY_TICKS = 32
_DEEPEST = 48  # below this a node is halved by count, so that no spacing of the bodies makes the tree a list


@struct
class Move(Struct):
    start: F32x4
    end: F32x4
    tiling: int
    row: int


class MotionTree:
    """A tree of moves, for a tick in which the bins pass their budget. Each overrun in a row keeps it for longer."""

    def __init__(self, arena: Arena, contacts: ContactStore) -> None:
        self._contacts, self._nodes, self._surplus = contacts, arena.block(), Surplus()
        self._held_bytes = 0
        self.tested = 0  # by its last search, while that still says what the bins must beat
        self._ticks_left = 0
        self.overruns = 0  # in a row

    def budget(self, bodies: int) -> int:
        """How many pairs the bins may test in this tick; 0 if they are not to be tried."""
        return 0 if self._ticks_left else max(PAIRS_PER_BODY * bodies, _PAIRS_PER_NODE * self.tested)

    def build(self, bodies: int) -> None:
        size = 2 * bodies * ctypes.sizeof(MotionNode)
        with uninterrupted():
            self._nodes.grow(size)
            self._contacts.nodes, self._held_bytes = self._nodes.address, max(self._held_bytes, size)
        moves: Any = np.empty((bodies + 1) * ctypes.sizeof(Move), np.uint8)
        build_tree(self._contacts, moves.ctypes.data + -moves.ctypes.data % 16)

    def note(self, tick: int, bodies: int, tested: int, was_used: bool) -> None:
        """Learn from a tick's search, with the nodes that the tree tested or else the bins' work."""
        if not was_used:
            self.overruns, self.tested = 0, self.tested if tested > PAIRS_PER_BODY * bodies else 0
        elif self._ticks_left:
            self._ticks_left, self.tested = self._ticks_left - 1, tested
        else:
            self._ticks_left, self.tested = min(4 ** min(self.overruns, 4), _LONGEST_STAY_TICKS) - 1, tested
            self.overruns += 1
        if self._surplus.has_lasted(tick, self._held_bytes, was_used * 2 * bodies * ctypes.sizeof(MotionNode)):
            with uninterrupted():
                self._nodes.clear()
                self._held_bytes = 0


@inline
def _end_of(table: Table, row: int) -> F32x4:
    x, y = [move_ends(table, axis)[row] for axis in (0, 1)]
    return pack((x, y, move_ends(table, 2)[row] if table.dims == 3 else f32(0)), f32)


@inline
def _make_leaf(contacts: ContactStore, move: Move, index: int) -> None:
    """Write a move's leaf. Its boxes are rounded outwards, so that they hold all that the exact test could accept."""
    node, tiling = contacts.nodes[index], contacts.tilings[move.tiling][0]
    table = tiling.table[0]
    half, scale = half_at(table, move.row), max(abs(table.geometry.lo), abs(table.geometry.hi))
    reach = half + (max(abs(move.start), abs(move.end)) + half + scale) * ROUNDING
    node.start_lo, node.start_hi = move.start - reach, move.start + reach
    node.end_lo, node.end_hi = move.end - reach, move.end + reach
    node.after, node.tiling, node.row = index + 1, move.tiling, move.row
    tiling.sweeps[move.row >> 6].leaf[move.row & SLOTS - 1] = index


@inline
def _partition(moves: Ptr[Move], count: int) -> int:
    """Cut in the middle of the coordinate that varies most, of either end of the moves. Return how many are below."""
    start_lo, start_hi, end_lo, end_hi = point(INF), point(-INF), point(INF), point(-INF)
    for index in range(count):
        start_lo, start_hi = min(start_lo, moves[index].start), max(start_hi, moves[index].start)
        end_lo, end_hi = min(end_lo, moves[index].end), max(end_hi, moves[index].end)
    at_end = greatest(end_hi - end_lo) > greatest(start_hi - start_lo)
    lo, hi = end_lo if at_end else start_lo, end_hi if at_end else start_hi
    axis = lowest_bit(bits(hi - lo == greatest(hi - lo)))
    middle, below = lo[axis] * 0.5 + hi[axis] * 0.5, 0
    for index in range(count):
        own, other = moves[index], moves[below]
        is_below = view(own, f32)[4 * at_end + axis] < middle
        own.start, own.end, other.start, other.end = other.start, other.end, own.start, own.end
        own.tiling, own.row, other.tiling, other.row = other.tiling, other.row, own.tiling, own.row
        below += is_below
    return below


@kernel
def _build(contacts: ContactStore, moves: Ptr[Move], count: int, index: int, depth: int) -> None:
    """Write the `2 * count - 1` nodes over some moves, from `index` on."""
    if count == 1:
        _make_leaf(contacts, moves[0], index)
        return
    below = _partition(moves, count) if count > 2 and depth < _DEEPEST else 0
    below = below if 0 < below < count else count >> 1
    _build(contacts, moves, below, index + 1, depth + 1)
    _build(contacts, moves + below, count - below, index + 2 * below, depth + 1)
    node, left, right = contacts.nodes[index], contacts.nodes[index + 1], contacts.nodes[index + 2 * below]
    node.start_lo, node.start_hi = min(left.start_lo, right.start_lo), max(left.start_hi, right.start_hi)
    node.end_lo, node.end_hi = min(left.end_lo, right.end_lo), max(left.end_hi, right.end_hi)
    node.after = right.after


@kernel
def build_tree(contacts: ContactStore, moves: Ptr[Move]) -> None:
    """Read both ends of every body's move; write the nodes, and each body's leaf. `moves` is scratch space."""
    contacts.node_count = 0
    for is_static in range(2):
        count = 0
        for number in range(contacts.tiling_count):
            tiling = contacts.tilings[number][0]
            if tiling.is_static == is_static:
                for row in live_rows(tiling.table[0]):
                    move = moves[count]
                    move.start, move.end = pos_at(tiling.table[0], row), _end_of(tiling.table[0], row)
                    move.tiling, move.row = number, row
                    count += 1
        if count:
            _build(contacts, moves, count, contacts.node_count, 0)
            contacts.node_count += 2 * count - 1

"""The interface of a domain. To add one, subclass `Domain` or one of its subclasses, and list it in `catalog.py`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tickfence.model.signature import System
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import Schema
from tickfence.workers.systems.entry import run_system
from tickfence.workers.systems.lanes import LaneGroup


@dataclass(frozen=True)
class LaneTraits:
    """What the lane compiler found in a system's body, from which its domain chooses the groups of lanes."""

    native_width: int  # as many float32 as the processor's vectors hold
    dims: int  # of `me`
    searches: bool  # it loops over a query in lanes
    is_all_bytes: bool  # its vectors are all flags and small integers
    is_one_chain: bool  # each of its instructions waits for the one before, as in a draw
    takes_packs: bool  # it has a guard, and needs nothing of a cluster but copies of its columns


@dataclass(frozen=True)
class Domain:
    """Which rows of a table a system runs over. Workers take them in blocks, and a chunk is a range of blocks."""

    rows_per_block: ClassVar[int]
    # An inline generator of `(spec, shared, table, first, last)`, for a range of blocks. It makes the written columns
    # ready, runs what it can in lanes, and yields each row that is left to the scalar form, with its place among the
    # block's amounts. It gives each block its partial of each total.
    scalar_rows: ClassVar[Any]
    entry: ClassVar[Any] = run_system  # the kernel around a system's body
    in_turns: ClassVar[bool] = False  # the coordinator runs its rows one at a time, and what each does is done at once
    is_dense: ClassVar[bool] = False  # it is over a raster, and its stream of draws counts from the first cell
    has_summaries: ClassVar[bool] = False  # it copies only what differs, and passes over rows that a guard finds idle
    has_consecutive_rows: ClassVar[bool] = False  # each lane's row is one more than the last's
    has_arrays_in_lanes: ClassVar[bool] = True  # whether lanes can assign to an array field

    def applies(self, system: System, me: Schema) -> bool:
        raise NotImplementedError

    def fitted(self, system: System, me: Schema) -> "Domain":
        """The domain with all that a system's code depends on. Its `repr` goes into the key of that code."""
        return self

    def lane_group(self, traits: LaneTraits) -> LaneGroup:
        """The group of lanes for a body. One long chain gets sixteen, as eight would leave the processor waiting."""
        width = 16 if traits.native_width == 8 and traits.is_one_chain else traits.native_width
        if traits.is_all_bytes and not traits.searches:
            width = min(4 * traits.native_width, 32)
        return LaneGroup(width, traits.dims if traits.searches else 0, takes_packs=traits.takes_packs)

    def rows_by_id(self, store: Rows) -> NDArray[np.int64]:
        """All of its rows, in the order in which debug mode runs them."""
        return store.rows_by_id()

"""The records that describe one archetype in shared memory.

A *slot* is one of a cluster's 64 places, and a *row* is `64 * cluster + slot`: the index of an
entity in every column. Points and boxes are four floats, with zero on the axes that a world lacks.
"""

from typing import Annotated

from tickfence.kernel import Descriptor, F32x4, F64x4, I32x4, Ptr, Struct, f32, i32, struct, u8

SLOTS = 64
NONE = -1
BANKS = 3
MAX_LEVELS = 12
FANOUT = 8
MOST_ARRIVALS = 256  # that one era notes

# What happened to a cluster since the last fence: the bits of `Table.marks`.
SURVEYED = 1  # its survey result is valid
LOOSE = 2  # it may be wide enough to need repair
DRIFTING = 4  # its survey result has drifters
SHRUNK = 8  # it lost entities
STALE = 16  # its box is larger than its entities need
RESHAPED = 32  # the fence changed its box
HAS_DEATHS = 64  # a system destroyed some of its entities


@struct
class Cluster(Struct):
    """One cache line: all that a query reads before it opens the cluster."""

    lo: F32x4  # the box around the centres
    hi: F32x4
    pad: F32x4  # the largest `half` on each axis
    live: int
    cell: i32
    next: i32  # in its cell, or among the free clusters


@struct
class ClusterExtra(Struct):
    """The rest of a cluster, which no query reads."""

    previous: i32
    node: i32  # the R-Tree leaf that holds it
    gone: int  # the slots that systems destroyed in this tick


@struct
class SurveyResult(Struct):
    """What the survey saw in one cluster."""

    lo: F32x4  # the box of the entities that stay in the cell
    hi: F32x4
    pad: F32x4
    crossing: int  # the slots of the entities that leave the cell
    drifters: int  # the slots of those that stay, but far from the cluster's centre
    first_record: int  # where the leavers' records start in `Table.movers`
    arrived: int  # the slots that migrants were copied into, whom the box then holds too


@struct
class Inbox(Struct):
    """The migrants to one cell in this tick."""

    last: i32  # the head of their list: a number in the log of movers, plus one
    placed: i32  # how many the workers found a slot for


@struct
class Cell(Struct):
    coords: I32x4  # x, y, z at its level, then the level
    key: int
    first: i32  # its clusters are a linked list; for a free cell, the next free one
    open: i32  # where the search for a free slot starts
    clusters: i32
    entities: i32
    incoming: i32  # reserved arrivals, valid while `stamp` is the table's
    stamp: i32
    root: i32  # its R-Tree
    nodes: i32
    waiting: i32  # ticks in the repair queue; NONE outside it
    worst: f32  # the widest cluster that queued it, over the cell edge


@struct
class Node(Struct):
    """An R-Tree node. A leaf's children are clusters, under fat boxes."""

    lo: Annotated[Ptr[F32x4], FANOUT]
    hi: Annotated[Ptr[F32x4], FANOUT]
    children: Annotated[Ptr[i32], FANOUT]
    count: i32
    height: i32
    parent: i32  # for a free node, the next free one
    spare: i32


ID_WORD = 2  # where a record has its id, after the header. A newborn's is its parent's, until the fence


@struct
class Record(Struct):
    """The head of an entity on its way into a cluster; its values follow."""

    key: int  # of its cell; once it is in a cluster, its row
    cell: i32
    table: i32  # NONE if its birth is cancelled


@struct
class Pair(Struct):
    key: int
    value: int


@struct
class Map(Descriptor):
    """An open-addressed hash table of non-negative integers."""

    entries: Ptr[Pair]
    capacity: int  # a power of two; 0 while the map is not kept
    shift: int
    direct: int  # every key is below the capacity, and so is its own hash


@struct
class Log(Descriptor):
    """Entries that workers append. `count` may pass `capacity`: then the log grows and the tick runs again."""

    data: Ptr[u8]
    capacity: int
    stride: int
    before: Annotated[Ptr[u8], 64]
    count: int
    after: Annotated[Ptr[u8], 64]


@struct
class IndexPool(Descriptor):
    """An array with a free list."""

    top: int
    free: int
    used: int
    capacity: int
    wanted: int  # what the fence needs before it can commit


@struct
class Geometry(Descriptor):
    lo: F32x4
    hi: F32x4
    least: F32x4  # the range of a stored position: the world on a wrapped axis, else any finite float
    most: F32x4
    period: F32x4  # 0 on an open axis
    per_period: F32x4
    edge: F64x4
    per_edge: F64x4
    band: F64x4  # the hysteresis, in world units
    slack: F64x4  # covers float32 rounding anywhere in the world
    last: I32x4  # the highest coordinate on level 0
    cell_size: float
    # A box too large for the cells of one level is filed on a higher one, with cells four times as wide.
    levels: int
    first_key: Annotated[Ptr[int], MAX_LEVELS]
    cells_on: Annotated[Ptr[int], MAX_LEVELS]


@struct
class Tuning(Struct):
    """The grid settings that kernels read; see `Grid`."""

    target_extent_ratio: float
    packing_slack: float
    drift_margin_ratio: float
    repair_extent_ratio: float
    critical_extent_ratio: float
    budget_ms: float
    ns_per_entity: float
    adaptive_budget: int
    repair_unit_clusters: int
    repair_aging_rate: float
    repair_queue_max: int
    placement: int
    growth_cap_slack: float
    max_open_clusters: int
    tree_threshold: int
    tree_tightness: float
    margin: float


@struct
class Counters(Struct):
    """What happened in one tick."""

    migrations: int
    hysteresis_absorbed: int
    drifters_detected: int
    drift_absorbed: int
    drifters_unplaced: int
    relocations: int
    relocations_throttled: int
    relocations_superseded: int
    repair_units: int
    repaired_entities: int
    repair_units_refused: int
    repair_valve_fires: int
    repair_queue_evicted: int
    fat_absorbed: int
    fat_escapes: int
    spawned: int
    destroyed: int


@struct
class Lifetime(Struct):
    """Sums over every tick so far."""

    counters: Counters
    spent_ns: float  # of the budget
    unpaid_moves: int  # repair and relocation that the budget put off
    overshoot: float  # how far escaping boxes passed their fat ones


@struct
class Columns(Descriptor):
    """Where an archetype's values are. The first columns are 8 bytes wide, the next 4, and the rest 1."""

    count: int
    wide: int  # how many are 8 bytes wide
    narrow_start: int  # the first that is 1 byte wide
    pos: int  # the first column of `pos`
    half: int
    pos_offset: int  # in a record
    half_offset: int
    # The address of each column in each bank, at `bank * count + column`. Bank 0 is as the last fence left it.
    banks: Ptr[int]
    final_bank: Ptr[u8]  # per column, the bank that the tick's last writer fills


@struct
class SpatialIndex(Descriptor):
    """The occupied cells of an archetype's grid, their R-Trees, and the queue of those that wait for repair."""

    cells: Ptr[Cell]
    cell_pool: IndexPool
    cell_map: Map  # from key to cell
    nodes: Ptr[Node]
    node_pool: IndexPool
    promoted: int  # cells that have a tree
    queue: Ptr[Pair]
    queued: int
    stamp: int  # rises with each reservation; see `Cell.incoming`
    strayed: int  # something has been seen outside an open world


@struct
class Budget(Struct):
    """The throttle on repair and relocation. It counts moves, not time, so that results do not depend on the clock."""

    widening: float  # multiplies the drift target while relocation is throttled
    throttled_ticks: int
    measured_ns: float  # what a move has cost lately
    price_ns: float  # what a move is charged in this tick
    moves_left: int
    moves_made: int
    moving_ns: int
    fresh_left: int  # clusters that relocation may still open


@struct
class RowOrder(Descriptor):
    """What is known of the order of the ids in the rows, which spares `sample` and `get` their lookups."""

    changes: int  # of the table, when the rest was set
    is_checked: int
    follows_roster: int
    consecutive: int  # so many rows from the first are alive, and each has the id after that of the one before


@struct
class Hold(Descriptor):
    """How long the layout stays as it is, and what lists of neighbours must know of it. See `spatial/hold.py`."""

    is_wanted: int  # a system loops over these entities' neighbours
    ticks_left: int  # until the end of the next tick that is strict; 0 if there is no hold
    has_straddlers: int  # some entity has stayed in its cell as it crossed a seam
    step_bits: int  # the square of the running tick's longest step, as the bits of a float32
    step: f32  # the last tick's
    travelled: f32  # in this era, no entity has gone farther
    era: int
    began: int  # the tick in which it did
    changes: int  # of the table. Any that the fence has not added here end the era
    arrival_count: int
    arrivals: Annotated[Ptr[F32x4], MOST_ARRIVALS]  # where entities were born in this era, or migrated to


@struct
class Overlay(Descriptor):
    """How the slots of an overlay stand for the rows of its archetype. See `storage/overlay.py`."""

    source: int  # the address of the archetype's own table, in which all of this is zero
    home_rows: int  # each slot below this is its entity's row
    has_displaced: int  # some entity is in a slot from there on
    is_packed: int  # all were displaced to one cell, as they are so few that a search had best test each
    farthest: float  # in cell edges, that anyone may be outside its cell
    rows: Ptr[i32]  # by the slot of one who is displaced
    slots: Ptr[i32]  # by its row


@struct
class Table(Descriptor):
    """One archetype. Workers write its columns' spare banks and free slots, the values of `index`, `surveys`,
    `inboxes`, `unplaced`, `marks`, `summaries`, `movers` and `counters`, and in a merge `gone` and the columns that are
    added to; all else is the coordinator's."""

    number: int
    dims: int
    boxes: int
    population: int
    dying: int  # how many of those systems have destroyed in this tick
    changes: int  # rises whenever the structure or a box changes
    columns: Columns
    clusters: Ptr[Cluster]
    cluster_pool: IndexPool
    extras: Ptr[ClusterExtra]
    surveys: Ptr[SurveyResult]
    inboxes: Ptr[Inbox]  # each cell's is under its first cluster
    unplaced: Ptr[int]  # per cluster, the slots of the leavers that the fence must insert itself
    is_placing: int  # workers may have overwritten the slots of leavers
    marks: Ptr[u8]
    has_marks: int
    summaries: int  # the address of the first `Summary` in a list
    scratch: Ptr[u8]
    index: Map  # from id to row, kept only while something uses it
    roster: Log  # for `sample`: every living id and at most as many dead ones, ascending; else no capacity
    row_order: RowOrder
    hold: Hold
    movers: Log  # a record of each entity that leaves its cell in this tick
    geometry: Geometry
    tuning: Tuning
    spatial: SpatialIndex
    budget: Budget
    counters: Counters
    lifetime: Lifetime
    overlay: Overlay
    move_ends: Annotated[Ptr[int], 3]  # if turns have wrapped `pos`, the addresses of its columns as if they had not
    outlines: int  # if it has a geometry, the address of its `Outlines`
    keeps_rows: int  # it has no place, and links know its rows, so thin clusters are not merged
    is_dense: int  # it has no ids or headers, and every row is alive, as in a raster
    first_key: int  # of a dense table: this plus a row stands for the row's id
